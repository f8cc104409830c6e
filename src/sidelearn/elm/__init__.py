"""Extreme learning machines: ridge regression on a random hidden layer."""
