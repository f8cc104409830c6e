"""The calibration slope and intercept of held-out predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit

from sidelearn._core.report import Report, Table
from sidelearn._data.labels import as_columns, take
from sidelearn._data.targets import CalibrationData, Target
from sidelearn._runtime import import_extra
from sidelearn._typing import Array
from sidelearn.model_selection._report import range_text
from sidelearn.model_selection._statistics import Interval, RowScores

_LEAST_CHANCE = 1e-6  # keeps the logit of a certain prediction finite
_MIN_INFORMATION = 1e-8  # under which a coefficient is not defined
_UNDEFINED = Interval(np.nan, -np.inf, np.inf)


@dataclass(repr=False, eq=False)
class CalibrationLines(Report):
    """The result of a comparison's ``calibration``. Chances are on the logit scale.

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

    def _tables(self) -> list[Table]:
        rows = [["arm", "slope", "95% interval", "intercept", "95% interval"]]
        for arm, slope in self.slopes.items():
            intercept = self.intercepts[arm]
            cells = [f"{slope.mean:.2f}", range_text(slope)]
            rows.append([arm, *cells, f"{intercept.mean:.3g}", range_text(intercept)])
        return [rows]

    def _conclusions(self) -> list[str]:
        return [f"Of the {self.subject}. Perfect is a slope of 1 and an intercept of 0."]

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's slope and intercept, with their intervals."""
        pandas = import_extra("pandas", "examples")
        rows = [(*slope, *self.intercepts[arm]) for arm, slope in self.slopes.items()]
        columns = [name + end for name in ("slope", "intercept") for end in ("", "_low", "_high")]
        return pandas.DataFrame(rows, pandas.Index(list(self.slopes), name="arm"), columns)


def held_out_claims(
    predictions: dict[str, Array], y: Array, target: Target, cells: RowScores | None, horizon: Any
) -> dict[str, tuple[CalibrationData, Array]]:
    """Return by arm its claims about the tested rows whose outcome is known, and their units."""
    units, weights = np.arange(len(y)), np.ones(len(y))
    if cells is not None:
        units[cells.rows] = cells.units
        # A row of a frequency table was tested as many samples, and each sample counts once.
        first = np.unique(np.c_[cells.rows, cells.units], axis=0, return_index=True)[1]
        weights[:] = np.bincount(np.asarray(cells.rows)[first], take(cells.weights, first), len(y))
    found = {}
    for arm, values in predictions.items():
        answers = as_columns(values)
        if not target.is_complete(answers):
            continue
        tested = ~np.isnan(answers[:, 0])
        claims = target.calibration_data(answers[tested], y[tested], horizon)
        known = claims.weights > 0
        claims = claims._replace(
            predicted=claims.predicted[known],
            observed=claims.observed[known],
            weights=(claims.weights * weights[tested])[known],
        )
        found[arm] = (claims, units[tested][known])
    return found


def fit_lines(claims: dict[str, tuple[CalibrationData, Array]]) -> CalibrationLines:
    slopes, intercepts = {}, {}
    for arm, (found, units) in claims.items():
        scores = found.predicted
        if found.are_chances:
            scores = logit(scores.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        ones = np.ones((len(scores), 1))
        intercepts[arm] = _last_coefficient(ones, scores, found, units)
        slopes[arm] = _UNDEFINED
        if spread := scores.std():
            A = np.column_stack([ones, (scores - scores.mean()) / spread])
            slope = _last_coefficient(A, np.zeros(len(A)), found, units)
            slopes[arm] = Interval(*(float(value / spread) for value in slope))
    return CalibrationLines(slopes, intercepts, found.titles[0])


def _last_coefficient(A: Array, offsets: Array, claims: CalibrationData, units: Array) -> Interval:
    """Regress the outcomes on ``A``. The interval is the sandwich one, for independent units."""
    shares = claims.weights / claims.weights.sum()
    if claims.are_chances:
        coef = _fit_logistic(A, offsets, claims.observed, shares)
        fitted = expit(A @ coef + offsets)
        curvatures = shares * fitted * (1 - fitted)
    else:
        weighted = shares * A.T
        coef = np.linalg.lstsq(weighted @ A, weighted @ (claims.observed - offsets), rcond=None)[0]
        fitted = A @ coef + offsets
        curvatures = shares
    information = (curvatures * A.T) @ A
    if np.linalg.eigvalsh(information)[0] < _MIN_INFORMATION:  # as where classes are separated
        return _UNDEFINED
    influence = shares * (claims.observed - fitted) * (A @ np.linalg.inv(information)[-1])
    by_unit = np.bincount(np.unique(units, return_inverse=True)[1], influence)
    freedom = max(len(by_unit) - len(coef), 1)
    reach = stats.t.isf(0.025, freedom) * np.sqrt(by_unit @ by_unit * len(by_unit) / freedom)
    return Interval(float(coef[-1]), float(coef[-1] - reach), float(coef[-1] + reach))


def _fit_logistic(A: Array, offsets: Array, outcomes: Array, shares: Array) -> Array:
    def loss(coef: Array) -> tuple[float, Array]:
        scores = A @ coef + offsets
        value = shares @ (np.logaddexp(0, scores) - outcomes * scores)
        return value, (shares * (expit(scores) - outcomes)) @ A

    return minimize(loss, np.zeros(A.shape[1]), jac=True, tol=1e-10).x
