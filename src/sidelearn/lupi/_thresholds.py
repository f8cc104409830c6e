"""The decision threshold of a user's classifier, as from ``FixedThresholdClassifier``.

KT has one classifier, and lets it decide. SKT averages the probabilities of several, and
distillation recalibrates its student's. Those two apply a fixed threshold to the result.
"""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from sidelearn._typing import Array
from sidelearn.lupi._regressors import search_space


def has_threshold(classifier: Any) -> bool:
    """Tell whether a classifier decides by a threshold, also at the end of a pipeline or search."""
    deciding = _deciding_step(classifier)
    if search_space(deciding) is not None:
        return has_threshold(deciding.estimator)
    return isinstance(deciding, FixedThresholdClassifier | TunedThresholdClassifierCV)


def check_threshold(classifier: Any, name: str) -> None:
    """Refuse a threshold that holds only for the one fit that it belongs to."""
    if has_threshold(classifier) and not _is_fixed_probability(_deciding_step(classifier)):
        raise ValueError(
            f"{name} has a threshold that is tuned, or is not on its probabilities, so it does "
            "not apply to the probabilities of this estimator. Pass the classifier without it, "
            "and wrap this whole estimator in TunedThresholdClassifierCV or "
            "FixedThresholdClassifier."
        )


def apply_threshold(classifier: Any, proba: Array, classes: Array) -> Array:
    """Return the labels that a classifier which passed `check_threshold` gives to probabilities."""
    fixed = _deciding_step(classifier)
    threshold = fixed.threshold
    if threshold == "auto":
        threshold = 0.5

    positive = 1
    if fixed.pos_label is not None:
        positive = classes.tolist().index(fixed.pos_label)

    is_positive = proba[:, positive] >= threshold
    return classes[np.where(is_positive, positive, 1 - positive)]


def _deciding_step(classifier: Any) -> Any:
    if isinstance(classifier, Pipeline):
        return _deciding_step(classifier[-1])
    if isinstance(classifier, FrozenEstimator):
        return _deciding_step(classifier.estimator)
    return classifier


def _is_fixed_probability(classifier: Any) -> bool:
    return (
        isinstance(classifier, FixedThresholdClassifier)
        and classifier.response_method != "decision_function"
        and hasattr(classifier, "predict_proba")
    )
