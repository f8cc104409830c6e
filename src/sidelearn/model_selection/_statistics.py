"""Intervals for the scores of models on the same splits, and for their differences."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from sidelearn._data.labels import or_ones, take
from sidelearn._storage import Stored, register
from sidelearn._typing import Array

_LEVEL = 0.05
# Each row also trains the models that other rows test, which can double the variance of the rows'
# mean. Even then, this factor holds false claims of a gain to 5%.
_SHARED_TRAINING = 1.4
_UP_TO_ONE = {"accuracy", "balanced_accuracy", "average_precision", "roc_auc", "r2", "concordance"}
_UP_TO_ONE |= {"f1", "f1_macro", "precision", "recall"}
_ROUNDING = 1e-12  # of the scores' size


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
    return 0 < estimate.high - estimate.low < np.inf


def difference_by_split(
    first: Array, second: Array, test_to_train: float, shares: Array | None = None
) -> Difference:
    """Run the t-test of Nadeau and Bengio, "Inference for the Generalization Error".

    Splits share training rows, so the variance of their mean is not ``1 / n`` of one split's
    but about ``1 / n + test rows / training rows`` of it. Splits count by their ``shares``.
    """
    differences = first - second
    shares = np.full(len(first), 1 / len(first)) if shares is None else shares
    n = 1 / (shares @ shares)  # as many equal splits would tell as much
    mean = shares @ differences
    variance = (1 / n + test_to_train) * (shares @ (differences - mean) ** 2) * n / (n - 1)
    return _t_test(mean, variance, n - 1, np.abs(second).mean())


@dataclass
class RowScores(Stored):
    """Each arm's score on each test row of each split, side by side.

    The other fields say for each of those cells its split, its row or group, its row alone, and
    that row's weight.
    """

    values: dict[str, Array]
    splits: Array
    units: Array
    rows: Array | None = None
    weights: Array | None = None

    def of_cells(self, cells: Array) -> "RowScores":
        """Return the scores of some cells."""
        return RowScores(
            {arm: values[cells] for arm, values in self.values.items()},
            splits=np.unique(self.splits[cells], return_inverse=True)[1],
            units=self.units[cells],
            rows=take(self.rows, cells),
            weights=take(self.weights, cells),
        )

    def split_weights(self) -> Array:
        return np.bincount(self.splits, self.weights)

    def difference(
        self, first: str, second: str | None, split_shares: Array | None = None
    ) -> Difference:
        """Test the rows' paired differences, or without a ``second`` arm the scores themselves.

        After Bayle, Bayle, Janson and Mackey, "Cross-validation Confidence Intervals for Test
        Error". A unit counts once however often it is tested. What the splits vary by beyond their
        test rows comes from the fits, and is added.
        """
        reference = 0.0 if second is None else self.values[second]
        differences = self.values[first] - reference
        sizes = self.split_weights()
        shares = (1 / len(sizes) if split_shares is None else split_shares) / sizes
        shares = shares[self.splits] * or_ones(self.weights, len(differences))
        mean = float(shares @ differences)
        residuals = shares * (differences - mean)
        of_units, n_units = _clustered_variance(residuals, self.units)
        of_splits, n_splits = _clustered_variance(residuals, self.splits)
        of_cells, _ = _clustered_variance(residuals, self.units * n_splits + self.splits)
        of_fits = max(of_splits - of_cells, 0.0)
        variance = _SHARED_TRAINING * of_units + of_fits
        # Satterthwaite's degrees of freedom.
        share = of_fits / (variance or 1.0)
        if self.weights is not None:  # as many equal units would tell as much
            n_units = round(1 / (np.bincount(self.units, shares) ** 2).sum())
        freedom = 1 / ((1 - share) ** 2 / max(n_units - 1, 1) + share**2 / max(n_splits - 1, 1))
        return _t_test(mean, variance, freedom, np.abs(self.values[second or first]).mean())


def as_interval(score: Difference, metric: str) -> Interval:
    """Return a score's interval, cut at the best value that a metric of that name can have."""
    best = 0.0 if metric.startswith("neg_") else 1.0 if metric in _UP_TO_ONE else np.inf
    if not has_spread(score):
        return Interval(score.mean, -np.inf, np.inf)
    return Interval(score.mean, score.low, min(score.high, max(best, score.mean)))


def _clustered_variance(residuals: Array, clusters: Array) -> tuple[float, int]:
    """Return the variance of a sum over independent clusters, and their number."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], residuals)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums)


def _t_test(mean: float, variance: float, freedom: float, size: float) -> Difference:
    mean = float(mean)
    error = float(np.sqrt(variance))
    if error <= _ROUNDING * size:
        tied = abs(mean) <= _ROUNDING * size
        return Difference(0.0, 0.0, 0.0, 1.0) if tied else Difference(mean, -np.inf, np.inf, 1.0)
    reach = float(stats.t.isf(_LEVEL / 2, freedom)) * error
    p_value = 2 * stats.t.sf(abs(mean) / error, freedom)
    return Difference(mean, mean - reach, mean + reach, float(p_value))
