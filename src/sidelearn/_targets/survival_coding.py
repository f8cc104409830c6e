"""Between survival curves and what learners give: columns to regress, or mere risks."""

from typing import TYPE_CHECKING, Self

import numpy as np

from sidelearn._solvers.cox import cox_by_cause, cox_curves
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._solvers.survival import as_curves
from sidelearn._storage import Part
from sidelearn._targets.base import Calibration
from sidelearn._typing import Array

if TYPE_CHECKING:
    from sidelearn._targets.survival import Survival

_MIN_VARIANCE = 1e-12  # that we divide by, if all rows have one outcome


class CurveCoding(Part):
    """Writes curves as their leading principal components, which are few and smooth."""

    def __init__(self, times: Array, n_columns: int) -> None:
        self.times = times
        self.n_columns = n_columns

    def fit(self, target: "Survival", y: Array, weights: Array) -> Self:
        self.target_ = target
        self.mean_ = target.constant(y, weights)
        deviations = target.own_curves(y, self.mean_) - self.mean_
        covariance = (weights * deviations.T) @ deviations / weights.sum()

        variances, axes = np.linalg.eigh(covariance)  # the largest come last
        leading = axes[:, ::-1][:, : self.n_columns]
        signs = np.where(leading.sum(axis=0) < 0, -1, 1)  # which eigh leaves open
        self.axes_ = leading * signs
        self.unit_ = np.sqrt(max(variances[-1], _MIN_VARIANCE))
        return self

    def encode(self, y: Array) -> Array:
        return self.project(self.target_.own_curves(y, self.mean_))

    def project(self, curves: Array) -> Array:
        return (curves - self.mean_) @ self.axes_ / self.unit_

    def decode(self, Y: Array) -> Array:
        estimates = self.mean_ + self.unit_ * Y @ self.axes_.T
        return as_curves(estimates, len(self.times))


class Uncoded(Part):
    """The coding of a learner that takes ``y`` as it is, and gives curves or risks."""

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, Y: Array) -> Array:
        return Y


class CoxCalibration(Calibration):
    """Turns risks into curves, by a Cox model of them. It leaves curves as they are."""

    def __init__(self, times: Array, n_causes: int) -> None:
        self.times = times
        self.n_causes = n_causes

    def fit(self, predictions: Array, y: Array, weights: Array) -> Self:
        if self._are_curves(predictions):
            return self

        self.scaler_ = RobustScaler().fit(predictions, weights)
        Z = self.scaler_.transform(predictions)
        fit = cox_by_cause(
            Z,
            y,
            weights / weights.mean(),
            groups=None,
            times=self.times,
            n_causes=self.n_causes,
        )
        self.coef_ = fit.coef
        self.intercept_ = fit.intercept
        self.baseline_ = fit.baseline
        return self

    def transform(self, predictions: Array) -> Array:
        if self._are_curves(predictions):
            return predictions

        Z = self.scaler_.transform(predictions)
        scores = np.tensordot(Z, self.coef_, axes=1) + self.intercept_
        return cox_curves(scores, self.baseline_)

    def _are_curves(self, predictions: Array) -> bool:
        return predictions.shape[1] > self.n_causes
