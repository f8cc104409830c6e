"""The ways of teaching survival curves.

A Cox model learns from times and events. Any other learner regresses each row's own curve, which
another model has completed where the row was censored.
"""

from dataclasses import replace

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.survival import CurveCoding, Uncoded, complete_curves
from sidelearn._learners.kernels import MAX_CENTERS, KernelComponents, WeightedKernels
from sidelearn._learners.linear import CoxAverage
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.synergy._lessons import Lesson
from sidelearn.synergy._masking import mask
from sidelearn.synergy._teacher import scaled_privileged
from sidelearn.synergy._training import TrainingSet, pose

_N_CURVE_COLUMNS = 4
_N_COMPONENTS = 40
_TEACHER_SHARE = 0.75  # in the curve of a labelled row, whose own is one noisy step


def times_of(training: TrainingSet) -> Array:
    return training.supply.target.times


def n_centers(training: TrainingSet) -> int:
    """Return the rank of the kernels. Censored times show less detail than their number of rows."""
    return int(np.clip(training.supply.n_labels // 4, _N_COMPONENTS, MAX_CENTERS))


def _labeled(training: TrainingSet) -> Rows:
    return training.rows[training.rows.labeled]


def by_outcomes(training: TrainingSet) -> Lesson:
    """Teach times and events, on robustly scaled columns."""
    rows = _labeled(training)
    scaler = RobustScaler().fit(rows.X, rows.sample_weight)
    return Lesson(scaler, pose(rows, scaler.transform(rows.X), rows.y), Uncoded(), None)


def by_outcomes_on_components(training: TrainingSet) -> Lesson:
    """Teach the same on kernel components."""
    rows = _labeled(training)
    components = KernelComponents(_N_COMPONENTS).fit(rows.X, rows.weights)
    lesson = training.shared(by_outcomes)
    problem = lesson.problem._replace(Z=components.transform(rows.X))
    return lesson._replace(features=components, problem=problem)


def by_own_curves(training: TrainingSet) -> Lesson:
    """Teach each row's own curve, completed by a Cox model that did not see its outcome."""
    lesson = training.shared(by_outcomes)
    _, y, weights, _ = lesson.problem
    times = times_of(training)
    curves = complete_curves(y, times, CoxAverage(times).fit_held_out(lesson.problem))
    coding = CurveCoding(times, _N_CURVE_COLUMNS).fit(y, weights)
    return lesson._replace(problem=lesson.problem._replace(Y=coding.project(curves)), coding=coding)


def by_teacher(training: TrainingSet) -> Lesson:
    """Teach the curves of a teacher that sees ``X`` and ``X_priv``, mixed with the rows' own."""
    rows = training.rows
    rows = rows[rows.labeled | rows.measured]
    labeled = rows.labeled
    times = times_of(training)
    scaler = RobustScaler().fit(rows.X, rows.sample_weight)
    Z = scaler.transform(rows.X)
    priv = scaled_privileged(rows) if rows.has_privileged else Z
    balance = np.sqrt(reference_gamma(priv) / reference_gamma(Z))  # gives both the same variance
    y = rows.y[labeled]
    coding = CurveCoding(times, _N_CURVE_COLUMNS).fit(y, rows.weights[labeled])
    curves = _teachers_curves(rows, np.hstack([Z, balance * priv]), coding, n_centers(training))
    own = complete_curves(y, times, curves[labeled])
    curves[labeled] = _TEACHER_SHARE * curves[labeled] + (1 - _TEACHER_SHARE) * own
    targets = coding.project(curves)
    if rows.has_privileged:
        targets = mask(targets, replace(rows, X=Z), training)
    return Lesson(scaler, pose(rows, Z, targets), coding, None)


def _teachers_curves(rows: Rows, inputs: Array, coding: CurveCoding, rank: int) -> Array:
    """Return the mean of a Cox model and a kernel model. A labelled row's curve is held out."""
    labeled = rows.labeled
    problem = pose(rows[labeled], inputs[labeled], rows.y[labeled])
    cox = CoxAverage(coding.times)
    by_cox = cox.fit_held_out(problem)
    own = complete_curves(problem.Y, coding.times, by_cox)
    kernels = WeightedKernels("rbf", rank)
    by_kernels = coding.decode(kernels.fit_held_out(problem._replace(Y=coding.project(own))))
    curves = (cox.predict(inputs) + coding.decode(kernels.predict(inputs))) / 2
    curves[labeled] = (by_cox + by_kernels) / 2
    return curves
