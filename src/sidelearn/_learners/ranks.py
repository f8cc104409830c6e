"""A scaling that spreads skewed columns more evenly, for kernels."""

from typing import Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._core.scaling import RobustScaler
from sidelearn._math.moments import column_quantiles
from sidelearn._typing import Array

_LEVELS = np.linspace(0, 1, 31)
_UNIT_RANGE = np.sqrt(12)  # of a uniform column with a variance of 1


class RankScaler(Estimator):
    """Mixes each robustly scaled column with its ranks, which get the ``share``.

    A kernel has one width for a whole column. Ranks make it narrow where values crowd, and wide
    where they are scarce. The rest of the mix keeps distances in the tails.
    """

    def __init__(self, share: float) -> None:
        self.share = share

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        self.scaler_ = RobustScaler().fit(X, weights)
        self.curves_ = []
        if self.share:
            quantiles = column_quantiles(self.scaler_.transform(X), weights, _LEVELS.tolist())
            for k, column in enumerate(quantiles.T):
                knots, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
                if len(knots) > 3:  # a flag has two values, and perhaps a quantile between them
                    ranks = np.bincount(codes, _LEVELS) / counts
                    self.curves_.append((k, knots, (ranks - 0.5) * _UNIT_RANGE))
        return self

    def transform(self, X: Array) -> Array:
        Z = self.scaler_.transform(X)
        for k, knots, ranks in self.curves_:
            Z[:, k] += self.share * (np.interp(Z[:, k], knots, ranks) - Z[:, k])
        return Z
