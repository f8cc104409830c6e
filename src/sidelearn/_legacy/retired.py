"""Classes that only the models of earlier releases hold."""

from sidelearn._core.base import Estimator
from sidelearn._typing import Array


class TargetCoding(Estimator):
    """Receives a coding of format 2, which served both classes and values."""


class NoReference(Estimator):
    """Leaves intervals of format 3 centred on the prediction, and never widens them."""

    def predict(self, X: Array, predictions: Array) -> tuple[Array, float]:
        return predictions, 1.0
