"""The ways of teaching survival curves.

A Cox model learns from times and events. Any other learner regresses each row's own curve, which a
Cox model has completed where the row was censored.
"""

import numpy as np

from sidelearn._core.rows import Rows
from sidelearn._core.scaling import RobustScaler
from sidelearn._core.targets.curves import CurveCoding, Uncoded, complete_curves
from sidelearn._learners.components import KernelComponents
from sidelearn._learners.cox import CoxAverage
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.synergy._lessons import Lesson
from sidelearn.synergy._teacher import TEACHER_SHARE, scaled_privileged
from sidelearn.synergy._training import TrainingSet, pose

_N_CURVE_COLUMNS = 4
_N_COMPONENTS = 40


def times_of(training: TrainingSet) -> Array:
    return training.supply.target.times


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
    """Teach the curves of a Cox model that sees ``X`` and ``X_priv``, mixed with the rows' own."""
    rows = training.rows
    rows = rows[rows.labeled | rows.measured]
    labeled = rows.labeled
    times = times_of(training)
    scaler = RobustScaler().fit(rows.X, rows.sample_weight)
    Z = scaler.transform(rows.X)
    priv = scaled_privileged(rows)
    balance = np.sqrt(reference_gamma(priv) / reference_gamma(Z))  # gives both the same variance
    inputs = np.hstack([Z, balance * priv])
    teacher = CoxAverage(times)
    y = rows.y[labeled]
    held_out = teacher.fit_held_out(pose(rows[labeled], inputs[labeled], y))
    curves = teacher.predict(inputs)
    own = complete_curves(y, times, held_out)
    curves[labeled] = TEACHER_SHARE * held_out + (1 - TEACHER_SHARE) * own
    coding = CurveCoding(times, _N_CURVE_COLUMNS).fit(y, rows.weights[labeled])
    return Lesson(scaler, pose(rows, Z, coding.project(curves)), coding, None)
