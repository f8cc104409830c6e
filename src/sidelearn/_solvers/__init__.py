"""Numerical methods, as functions on arrays. They know nothing of estimators or tables."""
