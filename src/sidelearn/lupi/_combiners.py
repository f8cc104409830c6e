"""The synergy of several rules: one answer from theirs.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from typing import Any

import numpy as np

from sidelearn._data.parameters import check_option
from sidelearn._typing import Array


def _mean(probabilities: Array) -> Array:
    return probabilities.mean(axis=0)


def _vote(probabilities: Array) -> Array:
    votes = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
    # The small term settles a tied vote by the evidence, not by the order of the labels.
    return votes.mean(axis=0) + 1e-12 * _mean(probabilities)


FOR_PROBABILITIES = {"mean": _mean, "vote": _vote}
FOR_VALUES = {"mean": _mean, "median": lambda values: np.median(values, axis=0)}


def check_combiner(combiner: Any, named: dict[str, Any]) -> None:
    if not callable(combiner):
        check_option(combiner, "combiner, unless a callable,", named)


def combine_values(answers: Array, combiner: Any, named: dict[str, Any] = FOR_VALUES) -> Array:
    """Reduce the rules' answers, which are stacked along the first axis, to one."""
    check_combiner(combiner, named)
    combined = np.asarray((combiner if callable(combiner) else named[combiner])(answers), float)
    if combined.shape != answers.shape[1:]:
        raise ValueError(
            f"combiner returned shape {combined.shape}, not {answers.shape[1:]}. Reduce over "
            "axis 0, as np.median(answers, axis=0) does."
        )
    return combined


def combine(probabilities: Array, combiner: Any) -> Array:
    """Reduce a (rules, rows, classes) array to rows of probabilities that sum to 1."""
    combined = combine_values(probabilities, combiner, FOR_PROBABILITIES)
    if not (np.isfinite(combined) & (combined >= 0)).all():
        raise ValueError("combiner returned negative or non-finite values. Return probabilities.")
    combined = np.where(combined.any(axis=1, keepdims=True), combined, 1.0)
    return combined / combined.sum(axis=1, keepdims=True)
