"""Logistic regression, averaged over penalties by leave-one-out likelihood."""

import numpy as np
from scipy.special import expit, softmax

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._math.glm import glm_path
from sidelearn._typing import Array

_PENALTIES = 10.0 ** np.arange(2, -3.1, -0.5)  # from a constant fit to a nearly free one


class LogisticAverage(LeaveOutLearner):
    """Ridge logistic regressions of one column of labels or probabilities, averaged."""

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        y = Y[:, 0].clip(0, 1)

        def derivatives(logits: Array) -> tuple[Array, Array]:
            proba = expit(logits)
            return proba - y, proba * (1 - proba)

        self.coef_, self.intercept_, logits = glm_path(Z, derivatives, weights, _PENALTIES, groups)
        losses = (np.logaddexp(0, logits) - y * logits) @ weights
        self.shares_ = softmax(-losses * (1 if groups is None else len(np.unique(groups)) / len(y)))
        return (self.shares_ @ expit(logits))[:, None]

    def predict(self, Z: Array) -> Array:
        return expit(Z @ self.coef_ + self.intercept_) @ self.shares_[:, None]
