"""One estimator that blends rules from whatever data there is."""
