"""Predicting from ``X`` where that is safe, and measuring ``X_priv`` for the other rows."""
