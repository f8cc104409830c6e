"""Ridge logistic regression, averaged over its penalties by leave-one-out likelihood."""

import numpy as np
from scipy.special import expit, softmax

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._solvers.glm import glm_path
from sidelearn._typing import Array

_PENALTIES = 10.0 ** np.arange(2, -3.1, -0.5)  # from a constant fit to a nearly free one


class LogisticAverage(LeaveOutLearner):
    """Regresses one column of labels or probabilities.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns, n_penalties)
    intercept_, shares_ : ndarray of shape (n_penalties,)
    """

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        y = Y[:, 0].clip(0, 1)

        def derivatives(logits: Array) -> tuple[Array, Array]:
            proba = expit(logits)
            return proba - y, proba * (1 - proba)

        self.coef_, self.intercept_, logits = glm_path(Z, derivatives, weights, _PENALTIES, groups)

        losses = (np.logaddexp(0, logits) - y * logits) @ weights
        if groups is not None:  # a group is no more evidence than one row
            losses *= len(np.unique(groups)) / len(y)
        self.shares_ = softmax(-losses)

        held_out = self.shares_ @ expit(logits)
        return held_out[:, None]

    def predict(self, Z: Array) -> Array:
        by_penalty = expit(Z @ self.coef_ + self.intercept_)
        return by_penalty @ self.shares_[:, None]
