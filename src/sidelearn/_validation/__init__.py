"""Checks of what users pass: numeric tables, labels, outcomes, weights, groups and parameters."""
