"""Confidence intervals for cross-validated scores, their differences, and calibration.

The splits of a cross-validation share training rows, so their scores are not independent, and a
plain t-test finds gains that are not there. There are two corrected tests:

- `difference_by_split` takes one score from each split, and suits any metric.
- `RowScores.difference` takes a score from each test row. It has more power, and suits metrics
  that are a mean over rows.
"""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit

from sidelearn._solvers.arrays import or_ones, take
from sidelearn._storage import Stored, register
from sidelearn._targets.base import CalibrationData
from sidelearn._typing import Array

_LEVEL = 0.05
# Each row also trains the models that other rows test, which can double the variance of the rows'
# mean. Even then, this factor holds false claims of a gain to 5%.
_SHARED_TRAINING = 1.4
_UP_TO_ONE = {"accuracy", "balanced_accuracy", "average_precision", "roc_auc", "r2", "concordance"}
_UP_TO_ONE |= {"f1", "f1_macro", "precision", "recall"}
_ROUNDING = 1e-12  # relative to the size of the scores
_MIN_PROBABILITY = 1e-6  # keeps the logit of a certain prediction finite
_MIN_INFORMATION = 1e-8  # the Fisher information under which a coefficient is not defined


@register
class Difference(NamedTuple):
    """A mean paired difference, its 95% interval, and its two-sided p-value.

    Differences that do not vary are no evidence, and have p = 1. If they are all 0, so are the
    interval's ends; else it is infinite.
    """

    mean: float
    low: float
    high: float
    p_value: float


@register
class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    mean: float
    low: float
    high: float


def has_spread(estimate: Difference | Interval) -> bool:
    """Tell whether the values behind an interval varied, without which it says nothing."""
    return estimate.high - estimate.low not in (0, np.inf)


def as_interval(score: Difference, metric: str) -> Interval:
    """Return a score's interval, cut at the best value that a metric of that name can have."""
    best = 0.0 if metric.startswith("neg_") else 1.0 if metric in _UP_TO_ONE else np.inf
    if not has_spread(score):
        return Interval(score.mean, -np.inf, np.inf)
    return Interval(score.mean, score.low, min(score.high, max(best, score.mean)))


def difference_by_split(
    first: Array, second: Array, test_to_train: float, shares: Array | None = None
) -> Difference:
    """Run the t-test of Nadeau and Bengio, "Inference for the Generalization Error".

    Splits share training rows, so the variance of their mean is not ``1 / n`` of one split's
    but about ``1 / n + test rows / training rows`` of it. Splits count by their ``shares``.
    """
    differences = first - second
    shares = np.full(len(first), 1 / len(first)) if shares is None else shares
    n = 1 / (shares @ shares)  # Kish's effective number of splits
    mean = shares @ differences
    variance = (1 / n + test_to_train) * (shares @ (differences - mean) ** 2) * n / (n - 1)
    return _t_test(mean, variance, n - 1, np.abs(second).mean())


@dataclass
class RowScores(Stored):
    """Each arm's score on each test row of each split, in arrays of one length.

    Attributes
    ----------
    values : dict of str to ndarray
        The scores, by arm.
    splits, groups, rows : ndarray
        For each score the number of its split, of its group, and of its row in the user's table.
        Without groups, a row and its copies form one.
    weights : ndarray or None
        The sample weight of that row.
    """

    values: dict[str, Array]
    splits: Array
    groups: Array
    rows: Array | None = None
    weights: Array | None = None

    def subset(self, kept: Array) -> "RowScores":
        """Return the scores at some positions, with their splits numbered anew."""
        values = {arm: values[kept] for arm, values in self.values.items()}
        splits = np.unique(self.splits[kept], return_inverse=True)[1]
        others = (take(field, kept) for field in (self.rows, self.weights))
        return RowScores(values, splits, self.groups[kept], *others)

    def difference(
        self, first: str, second: str | None, split_shares: Array | None = None
    ) -> Difference:
        """Test the rows' paired differences, or without a ``second`` arm the scores themselves.

        After Bayle, Bayle, Janson and Mackey, "Cross-validation Confidence Intervals for Test
        Error". A group counts once however often it is tested. What the splits vary by beyond their
        test rows comes from the fits, and is added.
        """
        reference = 0.0 if second is None else self.values[second]
        differences = self.values[first] - reference
        sizes = np.bincount(self.splits, self.weights)
        shares = (1 / len(sizes) if split_shares is None else split_shares) / sizes
        shares = shares[self.splits] * or_ones(self.weights, len(differences))
        mean = float(shares @ differences)
        residuals = shares * (differences - mean)
        of_groups, n_groups = _clustered_variance(residuals, self.groups)
        of_splits, n_splits = _clustered_variance(residuals, self.splits)
        of_both, _ = _clustered_variance(residuals, self.groups * n_splits + self.splits)
        of_fits = max(of_splits - of_both, 0.0)
        variance = _SHARED_TRAINING * of_groups + of_fits
        # Satterthwaite's degrees of freedom.
        share = of_fits / (variance or 1.0)
        if self.weights is not None:  # Kish's effective number of groups
            n_groups = round(1 / (np.bincount(self.groups, shares) ** 2).sum())
        freedom = 1 / ((1 - share) ** 2 / max(n_groups - 1, 1) + share**2 / max(n_splits - 1, 1))
        return _t_test(mean, variance, freedom, np.abs(self.values[second or first]).mean())


@dataclass(repr=False, eq=False)
class PairedScores:
    """The scores of several arms on the same splits, and the test of their differences."""

    scores: dict[str, Array]
    test_to_train: float
    metric: str = "score"
    _: KW_ONLY
    row_scores: RowScores | None = None  # None for the test by split
    shares: Array | None = None  # of the splits, where their test sets differ much in size

    @property
    def test(self) -> str:
        """The test behind the intervals: "rows" or "splits"."""
        return "splits" if self.row_scores is None else "rows"

    def difference(self, first: str, second: str | None) -> Difference:
        """Return by how much one arm beats another: ``mean, low, high, p_value``.

        With None as the second, it is the first arm's own score.
        """
        if self.row_scores is not None:
            return self.row_scores.difference(first, second, self.shares)
        reference = 0 * self.scores[first] if second is None else self.scores[second]
        return difference_by_split(self.scores[first], reference, self.test_to_train, self.shares)

    @property
    def intervals(self) -> dict[str, Interval]:
        """Each arm's own score, with its 95% interval: ``mean, low, high``.

        They overlap even where a paired difference is clear, so compare arms by that.
        """
        return {arm: as_interval(self.difference(arm, None), self.metric) for arm in self.scores}


def calibration_line(data: CalibrationData, groups: Array) -> tuple[Interval, Interval]:
    """Return the calibration slope and intercept.

    The slope is b in the regression ``observed ~ a + b * predicted``, and the intercept is a with b
    held at 1. For probabilities the regression is logistic, on the logit of the prediction.
    """
    scores = data.predicted
    if data.are_chances:
        scores = logit(scores.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    ones = np.ones((len(scores), 1))
    spread = float(scores.std()) or 1.0
    standardized = np.column_stack([ones, (scores - scores.mean()) / spread])
    slope = _last_coefficient(standardized, np.zeros(len(scores)), data, groups)
    intercept = _last_coefficient(ones, scores, data, groups)
    return Interval(*(value / spread for value in slope)), intercept


def _last_coefficient(A: Array, offsets: Array, data: CalibrationData, groups: Array) -> Interval:
    """Regress the outcomes on ``A``. The interval has cluster-robust standard errors."""
    shares = data.weights / data.weights.sum()
    if data.are_chances:
        coef = _fit_logistic(A, offsets, data.observed, shares)
        fitted = expit(A @ coef + offsets)
        curvatures = shares * fitted * (1 - fitted)
    else:
        weighted = shares * A.T
        coef = np.linalg.lstsq(weighted @ A, weighted @ (data.observed - offsets), rcond=None)[0]
        fitted = A @ coef + offsets
        curvatures = shares
    information = (curvatures * A.T) @ A
    if np.linalg.eigvalsh(information)[0] < _MIN_INFORMATION:  # as where classes are separated
        return Interval(np.nan, -np.inf, np.inf)
    influence = shares * (data.observed - fitted) * (A @ np.linalg.inv(information)[-1])
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    freedom = max(len(by_group) - len(coef), 1)
    error = np.sqrt(by_group @ by_group * len(by_group) / freedom)
    half_width = stats.t.isf(_LEVEL / 2, freedom) * error
    return Interval(*map(float, coef[-1] + np.array([0, -half_width, half_width])))


def _fit_logistic(A: Array, offsets: Array, outcomes: Array, shares: Array) -> Array:
    def loss(coef: Array) -> tuple[float, Array]:
        scores = A @ coef + offsets
        value = shares @ (np.logaddexp(0, scores) - outcomes * scores)
        return value, (shares * (expit(scores) - outcomes)) @ A

    return minimize(loss, np.zeros(A.shape[1]), jac=True, tol=1e-10).x


def _clustered_variance(residuals: Array, clusters: Array) -> tuple[float, int]:
    """Return the variance of a sum over independent clusters, and their number."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], residuals)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums)


def _t_test(mean: float, variance: float, freedom: float, size: float) -> Difference:
    """Test a mean against 0, given its variance and the ``size`` of the scores behind it."""
    mean, error = float(mean), float(np.sqrt(variance))
    if error <= _ROUNDING * size:
        tied = abs(mean) <= _ROUNDING * size
        return Difference(0.0, 0.0, 0.0, 1.0) if tied else Difference(mean, -np.inf, np.inf, 1.0)
    half_width = float(stats.t.isf(_LEVEL / 2, freedom)) * error
    p_value = 2 * stats.t.sf(abs(mean) / error, freedom)
    return Difference(mean, mean - half_width, mean + half_width, float(p_value))
