"""Cox regression as a learner. Its ``Y`` holds each row's time and event."""

import numpy as np
from scipy.special import softmax

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._math.cox import RiskSets, held_out_scores, relative_hazards, solve_cox
from sidelearn._math.glm import principal_axes
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array

# Over the total variance of the columns: from a nearly constant fit to a nearly free one.
_PENALTIES = 10.0 ** np.arange(1.5, -3.1, -0.5)
_EVIDENCE = 0.5  # a fit's share is its held-out likelihood to this power, as that is noisy
_HOPELESS = 5.0  # the fall in the held-out log likelihood at which no smaller penalty is tried
_TOLERANCE = 0.5  # a Newton step that promises less ends next to the solution


class CoxAverage(LeaveOutLearner):
    """Cox's model, averaged over ridge penalties by its leave-one-out likelihood.

    It predicts the chance of no event at the start, and by each of ``times``.
    """

    def __init__(self, times: Array) -> None:
        self.times = times

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        self.origin_ = np.average(Z, axis=0, weights=weights)
        sets = RiskSets(Y[:, 0], Y[:, 1], weights)
        A = (Z - self.origin_)[sets.order]
        axes = principal_axes(A) if A.shape[1] > min(len(A), 300) else np.eye(A.shape[1])
        ridges = _PENALTIES / reference_gamma(Z, weights)
        groups = None if groups is None else groups[sets.order]
        coef, scores = _average_path(A @ axes, sets, ridges, groups)
        self.coef_ = axes @ coef
        self.baseline_ = np.append(0.0, sets.baseline(A @ self.coef_, self.times))
        return self._curves(scores[np.argsort(sets.order)])

    def _curves(self, scores: Array) -> Array:
        return np.exp(-np.outer(relative_hazards(scores), self.baseline_))

    def predict(self, Z: Array) -> Array:
        return self._curves((Z - self.origin_) @ self.coef_)


def _average_path(
    A: Array, sets: RiskSets, ridges: Array, groups: Array | None
) -> tuple[Array, Array]:
    """Return the mean coefficients and held-out scores of the fits under some falling ridges."""
    coefs = [np.zeros(A.shape[1])]
    scores = []
    likelihoods = []
    for ridge in ridges:
        fit = solve_cox(A, sets, ridge, coefs[-1], _TOLERANCE)
        coefs.append(fit.coef)
        scores.append(held_out_scores(A, sets, ridge, fit, groups))
        likelihoods.append(float(sets.log_likelihood(scores[-1])))
        if likelihoods[-1] < max(likelihoods) - _HOPELESS:
            break
    shares = softmax(_EVIDENCE * np.array(likelihoods))
    return shares @ coefs[1:], shares @ scores
