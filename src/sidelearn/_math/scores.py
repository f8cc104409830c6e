"""Class scores, which have one column per class. A binary decision value s is the pair (-s, s)."""

import numpy as np

from sidelearn._typing import Array


def class_scores(decision: Array) -> Array:
    """Return decision values, one column or one per class, as class scores."""
    decision = decision[:, None] if decision.ndim == 1 else decision
    return np.concatenate([-decision, decision], axis=-1) if decision.shape[-1] == 1 else decision


def signed_targets(codes: Array, n_classes: int) -> Array:
    """Return one-against-rest targets of +1 and -1: a single column for two classes."""
    return np.where(codes[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def safe_log(proba: Array) -> Array:
    """Return the logarithm, held finite at 0."""
    return np.log(np.maximum(proba, np.finfo(proba.dtype).tiny))


def spread_columns(values: Array, seen: Array, classes: Array) -> Array:
    """Lay the columns of the classes ``seen`` out by ``classes``, with 0 for the others."""
    spread = np.zeros((len(values), len(classes)))
    spread[:, np.searchsorted(classes, seen)] = values
    return spread
