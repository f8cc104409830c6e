"""Confidence intervals for cross-validated scores and their differences.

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

from sidelearn._solvers.arrays import or_ones, take
from sidelearn._storage import Stored, register
from sidelearn._typing import Array

_LEVEL = 0.05  # of the two-sided tests, so that the intervals have 95% confidence
# Each row also trains the models that other rows test, which can double the variance of the rows'
# mean. Even then, this factor holds false claims of a gain to 5%.
_SHARED_TRAINING = 1.4
_ROUNDING = 1e-12  # relative to the size of the scores

_METRICS_UP_TO_ONE = {
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "concordance",
    "f1",
    "f1_macro",
    "precision",
    "r2",
    "recall",
    "roc_auc",
}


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
    width = estimate.high - estimate.low
    return width not in (0, np.inf)


def as_interval(score: Difference, metric: str) -> Interval:
    """Return a score's interval, cut at the best value that a metric of that name can have."""
    if not has_spread(score):
        return Interval(score.mean, -np.inf, np.inf)

    ceiling = max(_best_score(metric), score.mean)
    return Interval(score.mean, score.low, min(score.high, ceiling))


def _best_score(metric: str) -> float:
    if metric.startswith("neg_"):
        return 0.0
    if metric in _METRICS_UP_TO_ONE:
        return 1.0
    return np.inf


def difference_by_split(
    first: Array,
    second: Array,
    test_to_train: float,
    shares: Array | None = None,
) -> Difference:
    """Run the t-test of Nadeau and Bengio, "Inference for the Generalization Error".

    Splits share training rows, so the variance of their mean is not ``1 / n`` of one split's
    but about ``1 / n + test rows / training rows`` of it. Splits count by their ``shares``.
    """
    if shares is None:
        shares = np.full(len(first), 1 / len(first))
    n = 1 / (shares @ shares)  # Kish's effective number of splits

    differences = first - second
    mean = shares @ differences
    mean_square = shares @ (differences - mean) ** 2
    variance = (1 / n + test_to_train) * mean_square * n / (n - 1)
    return _t_test(mean, variance, freedom=n - 1, size=np.abs(second).mean())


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
        _, splits = np.unique(self.splits[kept], return_inverse=True)
        return RowScores(
            values={arm: values[kept] for arm, values in self.values.items()},
            splits=splits,
            groups=self.groups[kept],
            rows=take(self.rows, kept),
            weights=take(self.weights, kept),
        )

    def difference(
        self,
        first: str,
        second: str | None,
        split_shares: Array | None = None,
    ) -> Difference:
        """Test the rows' paired differences, or without a ``second`` arm the scores themselves.

        After Bayle, Bayle, Janson and Mackey, "Cross-validation Confidence Intervals for Test
        Error". A group counts once however often it is tested. What the splits vary by beyond their
        test rows comes from the fits, and is added.
        """
        differences = self.values[first]
        if second is not None:
            differences = differences - self.values[second]

        shares = self._shares(split_shares)
        mean = float(shares @ differences)
        residuals = shares * (differences - mean)

        of_groups, n_groups = _clustered_variance(residuals, self.groups)
        of_splits, n_splits = _clustered_variance(residuals, self.splits)
        of_both, _ = _clustered_variance(residuals, self.groups * n_splits + self.splits)
        of_fits = max(of_splits - of_both, 0.0)
        variance = _SHARED_TRAINING * of_groups + of_fits

        if self.weights is not None:  # Kish's effective number of groups
            group_shares = np.bincount(self.groups, shares)
            n_groups = round(1 / (group_shares**2).sum())

        # Satterthwaite's degrees of freedom.
        share_of_fits = of_fits / (variance or 1.0)
        by_groups = (1 - share_of_fits) ** 2 / max(n_groups - 1, 1)
        by_splits = share_of_fits**2 / max(n_splits - 1, 1)
        freedom = 1 / (by_groups + by_splits)

        size = np.abs(self.values[second or first]).mean()
        return _t_test(mean, variance, freedom, size)

    def _shares(self, split_shares: Array | None) -> Array:
        """Return each score's share in the mean, in which by default the splits count alike."""
        split_weights = np.bincount(self.splits, self.weights)
        if split_shares is None:
            split_shares = np.full(len(split_weights), 1 / len(split_weights))

        per_weight = split_shares / split_weights
        return per_weight[self.splits] * or_ones(self.weights, len(self.splits))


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
        if self.row_scores is None:
            return "splits"
        return "rows"

    def difference(self, first: str, second: str | None) -> Difference:
        """Return by how much one arm beats another: ``mean, low, high, p_value``.

        With None as the second, it is the first arm's own score.
        """
        if self.row_scores is not None:
            return self.row_scores.difference(first, second, self.shares)

        reference = np.zeros(len(self.scores[first]))
        if second is not None:
            reference = self.scores[second]
        return difference_by_split(self.scores[first], reference, self.test_to_train, self.shares)

    @property
    def intervals(self) -> dict[str, Interval]:
        """Each arm's own score, with its 95% interval: ``mean, low, high``.

        They overlap even where a paired difference is clear, so compare arms by that.
        """
        return {arm: as_interval(self.difference(arm, None), self.metric) for arm in self.scores}


def cluster_sums(values: Array, clusters: Array) -> Array:
    """Return the sum of the values in each cluster that occurs."""
    _, codes = np.unique(clusters, return_inverse=True)
    return np.bincount(codes, values)


def half_width(error: float, freedom: float) -> float:
    """Return half the width of a 95% interval, from a standard error."""
    return float(stats.t.isf(_LEVEL / 2, freedom) * error)


def _clustered_variance(residuals: Array, clusters: Array) -> tuple[float, int]:
    """Return the variance of a sum over independent clusters, and their number."""
    sums = cluster_sums(residuals, clusters)
    n_clusters = len(sums)
    variance = float(sums @ sums) * n_clusters / max(n_clusters - 1, 1)
    return variance, n_clusters


def _t_test(mean: float, variance: float, freedom: float, size: float) -> Difference:
    """Test a mean against 0, given its variance and the ``size`` of the scores behind it."""
    mean = float(mean)
    error = float(np.sqrt(variance))

    rounding = _ROUNDING * size
    if error <= rounding and abs(mean) <= rounding:
        return Difference(mean=0.0, low=0.0, high=0.0, p_value=1.0)
    if error <= rounding:
        return Difference(mean=mean, low=-np.inf, high=np.inf, p_value=1.0)

    margin = half_width(error, freedom)
    p_value = 2 * stats.t.sf(abs(mean) / error, freedom)
    return Difference(mean, mean - margin, mean + margin, float(p_value))
