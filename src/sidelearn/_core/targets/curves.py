"""Survival curves as columns for a learner, and curves for a model that gives only risks."""

from typing import Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._core.scaling import RobustScaler
from sidelearn._core.targets.base import Calibration
from sidelearn._math.cox import RiskSets, relative_hazards, solve_cox
from sidelearn._math.curves import as_curves, mean_curve
from sidelearn._typing import Array


def complete_curves(y: Array, times: Array, expected: Array) -> Array:
    """Return each row's own curve: 1 while it was followed, and 0 from its event.

    A censored row's goes on as the ``expected`` curve does, given that it came so far. So the mean
    of these curves over like rows is their true curve, as far as the expected one is right.
    """
    time, event = y[:, :1], y[:, 1:]
    knots = np.append(0.0, times)
    expected = np.broadcast_to(expected, (len(y), len(knots)))
    places = np.interp(time, knots, np.arange(len(knots)))
    nearness = np.maximum(1 - np.abs(places - np.arange(len(knots))), 0)
    reached = (nearness * expected).sum(axis=1, keepdims=True)
    onward = np.minimum(expected[:, 1:] / np.maximum(reached, 1e-12), 1)
    own = np.where(event == 1, times < time, np.where(times <= time, 1, onward))
    return np.column_stack([np.ones(len(y)), own])


class CurveCoding(Estimator):
    """Writes curves as their leading principal components, which are few and smooth."""

    def __init__(self, times: Array, n_columns: int) -> None:
        self.times = times
        self.n_columns = n_columns

    def fit(self, y: Array, weights: Array) -> Self:
        self.mean_ = mean_curve(y[:, 0], y[:, 1], weights, self.times)
        deviations = complete_curves(y, self.times, self.mean_) - self.mean_
        variances, axes = np.linalg.eigh((weights * deviations.T) @ deviations / weights.sum())
        axes = axes[:, ::-1][:, : self.n_columns]
        self.axes_ = axes * np.where(axes[1] < 0, -1, 1)
        self.unit_ = np.sqrt(max(variances[-1], 1e-12))
        return self

    def encode(self, y: Array) -> Array:
        return self.project(complete_curves(y, self.times, self.mean_))

    def project(self, curves: Array) -> Array:
        return (curves - self.mean_) @ self.axes_ / self.unit_

    def decode(self, Y: Array) -> Array:
        return as_curves(self.mean_ + self.unit_ * Y @ self.axes_.T)


class Uncoded(Estimator):
    """The coding of a learner that takes times and events as they are, and gives curves."""

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, Y: Array) -> Array:
        return Y


class CurvesFromRisks(Calibration):
    """Turns one column of risks into curves, by a Cox model. It leaves curves as they are."""

    def __init__(self, times: Array) -> None:
        self.times = times

    def fit(self, answers: Array, y: Array, weights: Array) -> Self:
        if answers.shape[1] == 1:
            self.scaler_ = RobustScaler().fit(answers, weights)
            sets = RiskSets(y[:, 0], y[:, 1], weights / weights.mean())
            A = self.scaler_.transform(answers)[sets.order]
            self.coef_ = solve_cox(A, sets, ridge=1.0, coef=np.zeros(1), tolerance=1e-8).coef
            self.baseline_ = np.append(0.0, sets.baseline(A @ self.coef_, self.times))
        return self

    def transform(self, answers: Array) -> Array:
        if answers.shape[1] > 1:
            return answers
        hazards = relative_hazards(self.scaler_.transform(answers) @ self.coef_)
        return np.exp(-np.outer(hazards, self.baseline_))
