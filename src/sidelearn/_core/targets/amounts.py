"""Values that may be amounts: prices, doses or counts, which are never negative."""

from typing import Any

import numpy as np
from scipy.stats import skew

from sidelearn._core.targets.base import Calibration, Source
from sidelearn._core.targets.values import Values
from sidelearn._typing import Array

_MIN_SKEW = 0.5  # that of a log-normal target whose standard deviation is a sixth of its mean
_MAX_LEAST_COUNT = 100  # whole numbers that are all larger, as prices are, have no counting noise


class NotNegative(Calibration):
    """Raises negative answers to 0."""

    def transform(self, answers: Array) -> Array:
        return np.maximum(answers, 0)


class Amounts(Values):
    """Values of the ``kind`` "real", "positive" or "count". `settle` resolves "auto"."""

    def __init__(self, kind: str = "auto") -> None:
        super().__init__(allow_unlabeled=True)
        self.kind = kind

    def settle(self, y: Array, weights: Array) -> None:
        if self.kind == "auto":
            self.kind = _recognize(y)
        elif self.kind != "real" and y.min() < 0:
            raise ValueError(
                f"target is {self.kind!r}, but y has the negative value {y.min():g}. Correct it, "
                "write NaN if it marks a missing one, or pass target='real'."
            )
        self.variance_power = {"count": 1.0, "positive": 1.5}.get(self.kind, 0.0) * y.any()

    def calibration(self, source: Source) -> Any:
        return Calibration() if self.kind == "real" else NotNegative()


def _recognize(y: Array) -> str:
    if y.min() < 0 or len(np.unique(y)) <= 2:
        return "real"
    skewness = skew((y - y.min()) / np.ptp(y))
    if skewness > 0 and y.min() < _MAX_LEAST_COUNT and not (y % 1).any():
        return "count"
    return "positive" if skewness > _MIN_SKEW else "real"
