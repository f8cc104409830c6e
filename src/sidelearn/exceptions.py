"""Warnings that sidelearn raises."""

__all__ = ["MissingPrivilegedWarning"]


class MissingPrivilegedWarning(UserWarning):
    """A LUPI estimator was fitted without ``X_priv``, and learned from ``X`` alone."""
