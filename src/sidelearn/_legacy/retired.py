"""Classes that only the models of earlier releases hold."""

from typing import Any, NoReturn

import numpy as np

from sidelearn._learners.base import Learner
from sidelearn._solvers.risk_sets import relative_hazards
from sidelearn._storage import Part
from sidelearn._targets.base import Calibration
from sidelearn._typing import Array


class TargetCoding(Part):
    """Receives a coding of format 2, which served both classes and values."""


class NoReference(Part):
    """Leaves intervals of format 3 centred on the prediction, and never widens them."""

    def predict(self, X: Array, predictions: Array) -> tuple[Array, float]:
        return predictions, 1.0


class Census(Part):
    """Receives the counts of rows from which a model of format 3 made its summary."""


class NoHeldOutErrors(Part):
    """Stands for the intervals or sets that a model of format 2 lacks."""

    def predict(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "Intervals and sets need the held-out errors, which this model from release 0.2 did "
            "not keep. Refit it: call fit again."
        )


class LogLinearAverage(Learner):
    """The member "log_linear" of format 3: a mean of ridge regressions with a log link."""

    coef_: Array
    intercept_: Array
    shares_: Array
    limit_: float

    def predict(self, Z: Array) -> Array:
        logs = Z @ self.coef_ + self.intercept_
        bounded = logs.clip(self.limit_ - 30, self.limit_)
        return np.exp(bounded) @ self.shares_[:, None]


class CoxAverage(Learner):
    """The Cox model of format 3, which had one cause and one period."""

    origin_: Array
    coef_: Array
    baseline_: Array

    def predict(self, Z: Array) -> Array:
        hazards = relative_hazards((Z - self.origin_) @ self.coef_)
        return np.exp(-np.outer(hazards, self.baseline_))


class CurvesFromRisks(Calibration):
    """The Cox model by which format 3 turned an extra estimator's risks into curves."""

    scaler_: Any
    coef_: Array
    baseline_: Array

    def transform(self, predictions: Array) -> Array:
        if predictions.shape[1] > 1:
            return predictions

        hazards = relative_hazards(self.scaler_.transform(predictions) @ self.coef_)
        return np.exp(-np.outer(hazards, self.baseline_))
