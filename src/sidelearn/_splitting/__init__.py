"""Folds and samples of rows, and the copies of a row that they must keep together."""
