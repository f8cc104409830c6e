"""What the estimators are built from: `Rows`, the base classes, and the search among settings."""
