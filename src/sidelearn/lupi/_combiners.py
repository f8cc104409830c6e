"""The ways in which SKT combines the predictions of its rules, which lie along the first axis.

The mean of the rules' probabilities is the paper's "synergy method". The others are our additions.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from sidelearn._typing import Array
from sidelearn._validation.parameters import check_option

Combiner: TypeAlias = Callable[[Array], Array]


def _mean(predictions: Array) -> Array:
    return predictions.mean(axis=0)


def _median(predictions: Array) -> Array:
    return np.median(predictions, axis=0)


def _vote(probabilities: Array) -> Array:
    n_classes = probabilities.shape[2]
    votes = probabilities.argmax(axis=2)[..., None] == np.arange(n_classes)

    # The small term breaks a tied vote by the evidence, not by the order of the labels.
    return votes.mean(axis=0) + 1e-12 * probabilities.mean(axis=0)


FOR_PROBABILITIES: dict[str, Combiner] = {
    "mean": _mean,
    "vote": _vote,
}
FOR_VALUES: dict[str, Combiner] = {
    "mean": _mean,
    "median": _median,
}


def find_combiner(combiner: str | Combiner, named: Mapping[str, Combiner]) -> Combiner:
    """Return the function that the ``combiner`` parameter stands for, or refuse its name."""
    if callable(combiner):
        return combiner
    check_option(combiner, "combiner, unless a callable,", named)
    return named[combiner]


def combine_values(predictions: Array, combiner: str | Combiner) -> Array:
    """Reduce (rules, rows) predictions to one for each row."""
    return _combine(predictions, find_combiner(combiner, FOR_VALUES))


def combine_probabilities(probabilities: Array, combiner: str | Combiner) -> Array:
    """Reduce (rules, rows, classes) probabilities to (rows, classes) ones."""
    combined = _combine(probabilities, find_combiner(combiner, FOR_PROBABILITIES))
    if not (np.isfinite(combined) & (combined >= 0)).all():
        raise ValueError("combiner gave negative or non-finite values. Return probabilities.")

    # A row of zeros, which only a user's combiner can give, becomes uniform.
    has_some_class = combined.any(axis=1, keepdims=True)
    combined = np.where(has_some_class, combined, 1.0)
    return combined / combined.sum(axis=1, keepdims=True)


def _combine(predictions: Array, combiner: Combiner) -> Array:
    combined = np.asarray(combiner(predictions), dtype=float)
    if combined.shape != predictions.shape[1:]:
        raise ValueError(
            f"combiner returned shape {combined.shape}, not {predictions.shape[1:]}. Reduce over "
            "axis 0, as np.median(predictions, axis=0) does."
        )
    return combined
