"""Supervised models on arrays, which the public estimators are built from."""
