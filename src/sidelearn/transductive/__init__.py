"""Learning with the unlabelled rows that are to be predicted."""
