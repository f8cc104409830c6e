"""Calibration of a member that is nearly right already, from few held-out rows."""

from typing import Self

import numpy as np
from scipy.special import softmax

from sidelearn._core.targets.base import Calibration
from sidelearn._math.logistic import fit_softmax, log_probabilities
from sidelearn._typing import Array

# The weight, in held-out labels, of leaving a model's answers as they are. Our probabilities
# are nearly calibrated, a user's may not be, and least-squares scores of several classes never are.
_PRIOR_ROWS = {"ours": 2000, "foreign": 30, "scores": 3}
_PRIOR_SLOPE = 5.0  # from least-squares scores of several classes to logits
_FLOOR = 0.02  # of the rarest class's share, the least probability that a member is believed
_MIN_SLOPE = 0.05  # keeps a model's ranking where noise would reverse it


class Calibrator(Calibration):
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
        if self.kind == "scores":
            logits = _PRIOR_SLOPE * scores
        else:
            logits = np.log(scores.clip(self.floor_, 1))
        return np.ascontiguousarray(logits.T)[np.newaxis]

    def transform(self, scores: Array) -> Array:
        return np.exp(log_probabilities(self.theta_, self._logits(scores)))[0].T
