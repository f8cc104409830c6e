"""Checks of what users pass: features, targets, privileged features and parameters."""
