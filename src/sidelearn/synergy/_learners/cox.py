"""Cox regression, as a learner."""

import numpy as np

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._solvers.cox import cox_by_cause, cox_curves
from sidelearn._typing import Array


class Cox(LeaveOutLearner):
    """Cox's model of each cause, which predicts curves at the ``times``. See `cox_by_cause`."""

    def __init__(self, times: Array, n_causes: int, n_periods: int = 1) -> None:
        self.times = times
        self.n_causes = n_causes
        self.n_periods = n_periods

    def fit_held_out(self, problem: Problem) -> Array:
        fit = cox_by_cause(
            problem.Z,
            problem.Y,
            problem.weights,
            problem.groups,
            times=self.times,
            n_causes=self.n_causes,
            n_periods=self.n_periods,
        )
        self.coef_ = fit.coef
        self.intercept_ = fit.intercept
        self.baseline_ = fit.baseline
        return cox_curves(fit.held_out, self.baseline_)

    def predict(self, Z: Array) -> Array:
        scores = np.tensordot(Z, self.coef_, axes=1) + self.intercept_
        return cox_curves(scores, self.baseline_)
