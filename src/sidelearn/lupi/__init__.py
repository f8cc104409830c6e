"""Learning using privileged information."""
