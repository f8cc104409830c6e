"""Warnings that sidelearn raises."""

__all__ = [
    "ExtrapolationWarning",
    "MissingPrivilegedWarning",
    "TableWarning",
]


class MissingPrivilegedWarning(UserWarning):
    """A LUPI estimator was fitted without ``X_priv``, and learned from ``X`` alone."""


class ExtrapolationWarning(UserWarning):
    """A survival curve was read past the end of follow-up, where it rests on an assumption."""


class TableWarning(UserWarning):
    """A column of a table was left out, or holds other values than it did in ``fit``."""
