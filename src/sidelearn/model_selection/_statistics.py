"""Intervals for the difference between two models that were scored on the same splits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from sidelearn._typing import Array

_LEVEL = 0.05
# Each row also trains the models that other rows test, which can double the variance of the rows'
# mean. Even then, this factor holds false claims of a gain to 5%.
_SHARED_TRAINING = 1.4
_ROUNDING = 1e-12  # of the scores' size


class Difference(NamedTuple):
    """A mean paired difference, its 95% interval, and its two-sided p-value.

    Differences that do not vary are no evidence, and have p = 1. If they are all 0, so are the
    interval's ends; else it is infinite.
    """

    mean: float
    low: float
    high: float
    p_value: float


def has_spread(difference: Difference) -> bool:
    return 0 < difference.high - difference.low < np.inf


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
class RowScores:
    """Each arm's score on each test row of each split, side by side.

    ``splits`` and ``units`` say for each of those cells its split, and its row or group.
    """

    values: dict[str, Array]
    splits: Array
    units: Array

    def difference(self, first: str, second: str, split_shares: Array | None = None) -> Difference:
        """Test the rows' paired differences.

        After Bayle, Bayle, Janson and Mackey, "Cross-validation Confidence Intervals for Test
        Error". A unit counts once however often it is tested. What the splits vary by beyond their
        test rows comes from the fits, and is added.
        """
        differences = self.values[first] - self.values[second]
        sizes = np.bincount(self.splits)
        shares = (1 / len(sizes) if split_shares is None else split_shares) / sizes
        shares = shares[self.splits]
        mean = shares @ differences
        residuals = shares * (differences - mean)
        of_units, n_units = _clustered_variance(residuals, self.units)
        of_splits, n_splits = _clustered_variance(residuals, self.splits)
        of_cells, _ = _clustered_variance(residuals, self.units * n_splits + self.splits)
        of_fits = max(of_splits - of_cells, 0.0)
        variance = _SHARED_TRAINING * of_units + of_fits
        # Satterthwaite's degrees of freedom.
        share = of_fits / (variance or 1.0)
        freedom = 1 / ((1 - share) ** 2 / max(n_units - 1, 1) + share**2 / (n_splits - 1))
        return _t_test(mean, variance, freedom, np.abs(self.values[second]).mean())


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
