"""Warnings that sidelearn raises."""

__all__ = ["ExtrapolationWarning", "MissingPrivilegedWarning"]


class MissingPrivilegedWarning(UserWarning):
    """A LUPI estimator was fitted without ``X_priv``, and learned from ``X`` alone."""


class ExtrapolationWarning(UserWarning):
    """A survival curve was read past the end of follow-up, where it rests on an assumption."""
