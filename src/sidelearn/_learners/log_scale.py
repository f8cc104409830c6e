"""Learners for one target that is not negative. They work on a log scale, and estimate its mean.

The target must be scaled to a mean of about 1.
"""

from typing import Self

import numpy as np
from sklearn.base import clone

from sidelearn._learners.base import Learner, LeaveOutLearner, Problem
from sidelearn._math.glm import glm_path
from sidelearn._typing import Array

_PENALTIES = 10.0 ** np.arange(2, -4.1, -0.5)  # from a constant fit to a nearly free one
# Predictions stay under this multiple of the largest target. An exponential runs away so fast that
# nothing beyond is supported by the data.
MAX_EXCESS = 2.0
# Added before the logarithm. It admits zeros, and keeps the small targets, which count least in a
# squared error, from deciding the fit.
_OFFSET = 0.5


class LogLinearAverage(Learner):
    """Ridge regressions with a log link, averaged.

    The variance is taken to grow as the mean to the ``power``: 1 is Poisson's, and 2 the gamma's.
    """

    def __init__(self, power: float = 1.0) -> None:
        self.power = power

    def fit(self, problem: Problem) -> Self:
        Z, Y, weights, groups = problem
        y = Y[:, 0]
        self.limit_ = np.log(MAX_EXCESS * max(y.max(), 1e-100))

        def derivatives(logs: Array) -> tuple[Array, Array]:
            mean = self._exp(logs)
            factor = mean ** (1 - self.power)
            curvature = (2 - self.power) * mean + (self.power - 1) * y
            return factor * (mean - y), factor * curvature

        self.coef_, self.intercept_, logs = glm_path(Z, derivatives, weights, _PENALTIES, groups)
        means = self._exp(logs)
        self.shares_ = problem.shares((means - y) ** 2 / (means / 2 + y / 2) ** self.power)
        return self

    def _exp(self, logs: Array) -> Array:
        return np.exp(logs.clip(self.limit_ - 30, self.limit_))

    def predict(self, Z: Array) -> Array:
        return self._exp(Z @ self.coef_ + self.intercept_) @ self.shares_[:, None]


class OnLogScale(Learner):
    """Fits another learner to the logarithms of the targets.

    The exponential of its prediction would estimate their geometric mean. One factor turns that
    into the mean: the one that makes the held-out predictions sum to the targets' sum.
    """

    def __init__(self, learner: LeaveOutLearner) -> None:
        self.learner = learner

    def fit(self, problem: Problem) -> Self:
        Y = problem.Y
        shifted = Y + _OFFSET
        self.limit_ = np.log(MAX_EXCESS * shifted.max())
        self.learner_ = clone(self.learner)
        held_out = self._exp(self.learner_.fit_held_out(problem._replace(Y=np.log(shifted))))
        self.factor_ = (problem.weights @ shifted) / (problem.weights @ held_out)
        return self

    def _exp(self, logs: Array) -> Array:
        return np.exp(np.minimum(logs, self.limit_))

    def predict(self, Z: Array) -> Array:
        return self.factor_ * self._exp(self.learner_.predict(Z)) - _OFFSET
