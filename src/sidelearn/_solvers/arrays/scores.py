"""Scores with one column for each class. A binary decision value s is the pair (-s, s)."""

import numpy as np

from sidelearn._solvers.arrays.optional import as_columns
from sidelearn._typing import Array


def class_scores(decision: Array) -> Array:
    """Return decision values, one column or one per class, as class scores."""
    decision = as_columns(decision)
    if decision.shape[-1] == 1:
        return np.concatenate([-decision, decision], axis=-1)
    return decision


def signed_targets(codes: Array, n_classes: int) -> Array:
    """Return one-against-rest targets of +1 and -1: a single column for two classes."""
    positive_classes = np.arange(n_classes)
    if n_classes == 2:
        positive_classes = positive_classes[1:]
    return np.where(codes[:, None] == positive_classes, 1.0, -1.0)


def safe_log(proba: Array) -> Array:
    """Return the logarithm, held finite at 0."""
    tiny = np.finfo(proba.dtype).tiny
    return np.log(np.maximum(proba, tiny))


def spread_columns(values: Array, seen: Array, classes: Array) -> Array:
    """Lay the columns of the classes ``seen`` out by ``classes``, with 0 for the others."""
    spread = np.zeros((len(values), len(classes)))
    spread[:, np.searchsorted(classes, seen)] = values
    return spread
