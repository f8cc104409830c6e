"""Calibration of a member that is nearly right already, from few held-out rows."""

from typing import Self

import numpy as np
from scipy.special import softmax

from sidelearn._core.base import Estimator
from sidelearn._math.logistic import fit_softmax, log_probabilities
from sidelearn._typing import Array

# How many held-out labels a member's own answers count as. Our members' probabilities need little
# mending, a user's may need much, and least-squares scores of several classes are none at all.
_PRIOR_ROWS = {"ours": 2000, "foreign": 30, "scores": 3}
_PRIOR_SLOPE = 5.0  # from least-squares scores of several classes to logits
_FLOOR = 0.02  # of the rarest class's share, the least probability that a member is believed
_MIN_SLOPE = 0.05


class Calibrator(Estimator):
    """Platt scaling, pulled towards leaving the member as it is.

    On 100 rows a free slope and intercept add more noise than they remove bias.
    """

    def __init__(self, kind: str = "ours") -> None:
        self.kind = kind

    def fit(self, scores: Array, codes: Array, weights: Array) -> Self:
        shares = weights / weights.sum()
        labels = codes == np.arange(scores.shape[1])[:, None]
        self.floor_ = _FLOOR * (labels @ shares)[labels.any(axis=1)].min()
        logits = self._logits(scores)
        trust = len(codes) / (len(codes) + _PRIOR_ROWS[self.kind])
        targets = trust * labels + (1 - trust) * softmax(logits[0], axis=0)
        self.theta_ = fit_softmax(logits, targets, shares, min_slope=_MIN_SLOPE)
        return self

    def _logits(self, scores: Array) -> Array:
        logits = (
            np.log(scores.clip(self.floor_, 1)) if self.kind != "scores" else _PRIOR_SLOPE * scores
        )
        return np.ascontiguousarray(logits.T)[np.newaxis]

    def predict_proba(self, scores: Array) -> Array:
        return np.exp(log_probabilities(self.theta_, self._logits(scores)))[0].T
