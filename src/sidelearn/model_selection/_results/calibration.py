"""The calibration slope and intercept of held-out predictions.

The slope is b in the regression ``observed ~ a + b * predicted``, and the intercept is a with b
held at 1. For probabilities the regression is logistic, on the logit of the prediction.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sidelearn._base.report import Report, Table
from sidelearn._targets.base import CalibrationData
from sidelearn._typing import Array
from sidelearn.model_selection._results.formatting import as_frame, interval_text
from sidelearn.model_selection._statistics import Interval, cluster_sums, half_width

_MIN_PROBABILITY = 1e-6  # keeps the logit of a certain prediction finite
_MIN_INFORMATION = 1e-8  # the Fisher information under which a coefficient is not defined


@dataclass(repr=False, eq=False)
class CalibrationLines(Report):
    """The result of a comparison's ``calibration``. Probabilities are on the logit scale.

    Attributes
    ----------
    slopes : dict of str to (mean, low, high)
        By arm, the slope of the outcome on the prediction. Under 1, predictions are too extreme.
    intercepts : dict of str to (mean, low, high)
        What must be added to every prediction, with the slope held at 1. Under 0, they are too
        high.
    subject : str
        What was checked.
    """

    slopes: dict[str, Interval]
    intercepts: dict[str, Interval]
    subject: str

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's slope and intercept, with their intervals."""
        rows = {arm: (*slope, *self.intercepts[arm]) for arm, slope in self.slopes.items()}
        columns = ["slope", "slope_low", "slope_high"]
        columns += ["intercept", "intercept_low", "intercept_high"]
        return as_frame(rows, index=["arm"], columns=columns)

    def _tables(self) -> list[Table]:
        table = [["arm", "slope", "95% interval", "intercept", "95% interval"]]
        for arm, slope in self.slopes.items():
            intercept = self.intercepts[arm]
            row = [arm, f"{slope.mean:.2f}", interval_text(slope)]
            row += [f"{intercept.mean:.3g}", interval_text(intercept)]
            table.append(row)
        return [table]

    def _conclusions(self) -> list[str]:
        return [f"Of the {self.subject}. Perfect is a slope of 1 and an intercept of 0."]


def calibration_line(data: CalibrationData, groups: Array) -> tuple[Interval, Interval]:
    """Return the slope and the intercept. The rows of one of the ``groups`` are not independent."""
    scores = data.predicted
    if data.are_chances:
        scores = logit(scores.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    ones = np.ones((len(scores), 1))
    intercept = _last_coefficient(ones, scores, data, groups)

    spread = float(scores.std()) or 1.0
    standardized = np.column_stack([ones, (scores - scores.mean()) / spread])
    mean, low, high = _last_coefficient(standardized, np.zeros(len(scores)), data, groups)
    slope = Interval(mean / spread, low / spread, high / spread)
    return slope, intercept


def _last_coefficient(A: Array, offsets: Array, data: CalibrationData, groups: Array) -> Interval:
    """Regress the outcomes on ``A``. The interval has cluster-robust standard errors."""
    shares = data.weights / data.weights.sum()
    if data.are_chances:
        coef = _fit_logistic(A, offsets, data.observed, shares)
        fitted = expit(A @ coef + offsets)
        curvatures = shares * fitted * (1 - fitted)
    else:
        coef = _fit_linear(A, data.observed - offsets, shares)
        fitted = A @ coef + offsets
        curvatures = shares

    information = (curvatures * A.T) @ A
    if np.linalg.eigvalsh(information)[0] < _MIN_INFORMATION:  # as where classes are separated
        return Interval(np.nan, -np.inf, np.inf)

    # The sandwich estimate: the squares of each group's influence on the coefficient.
    sensitivities = A @ np.linalg.inv(information)[-1]
    influence = shares * (data.observed - fitted) * sensitivities
    by_group = cluster_sums(influence, groups)
    freedom = max(len(by_group) - len(coef), 1)
    error = np.sqrt(by_group @ by_group * len(by_group) / freedom)

    estimate = float(coef[-1])
    margin = half_width(error, freedom)
    return Interval(estimate, estimate - margin, estimate + margin)


def _fit_linear(A: Array, outcomes: Array, shares: Array) -> Array:
    weighted = shares * A.T
    return np.linalg.lstsq(weighted @ A, weighted @ outcomes, rcond=None)[0]


def _fit_logistic(A: Array, offsets: Array, outcomes: Array, shares: Array) -> Array:
    def loss_and_gradient(coef: Array) -> tuple[float, Array]:
        scores = A @ coef + offsets
        loss = shares @ (np.logaddexp(0, scores) - outcomes * scores)
        gradient = (shares * (expit(scores) - outcomes)) @ A
        return loss, gradient

    return minimize(loss_and_gradient, np.zeros(A.shape[1]), jac=True, tol=1e-10).x
