"""The synergy of several rules: one set of probabilities from theirs.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from typing import Any

import numpy as np

from sidelearn._parameters import check_option
from sidelearn._typing import Array


def _mean(probabilities: Array) -> Array:
    return probabilities.mean(axis=0)


def _vote(probabilities: Array) -> Array:
    votes = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
    # The small term settles a tied vote by the evidence, not by the order of the labels.
    return votes.mean(axis=0) + 1e-12 * _mean(probabilities)


_COMBINERS = {"mean": _mean, "vote": _vote}


def check_combiner(combiner: Any) -> None:
    if not callable(combiner):
        check_option(combiner, "combiner, unless a callable,", _COMBINERS)


def combine(probabilities: Array, combiner: Any) -> Array:
    """Reduce a (rules, rows, classes) array to rows of probabilities that sum to 1."""
    check_combiner(combiner)
    function = combiner if callable(combiner) else _COMBINERS[combiner]
    combined = np.asarray(function(probabilities), dtype=np.float64)
    if combined.shape != probabilities.shape[1:]:
        raise ValueError(
            f"combiner returned shape {combined.shape}, not (rows, classes) = "
            f"{probabilities.shape[1:]}. Reduce over axis 0, as np.median(p, axis=0) does."
        )
    if not (np.isfinite(combined) & (combined >= 0)).all():
        raise ValueError("combiner returned negative or non-finite values. Return probabilities.")
    combined = np.where(combined.any(axis=1, keepdims=True), combined, 1.0)
    return combined / combined.sum(axis=1, keepdims=True)
