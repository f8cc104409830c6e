"""The only code that fits an estimator which the user passed."""
