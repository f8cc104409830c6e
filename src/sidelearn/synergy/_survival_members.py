"""The ways of teaching survival curves.

A Cox model learns from times and events. Any other learner regresses each row's own curve, which
another model has completed where the row was censored.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.survival import CurveCoding, Uncoded, complete_curves
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import MAX_CENTERS, IndexKernels, KernelComponents, WeightedKernels
from sidelearn._learners.linear import CoxAverage
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.synergy._privacy import mask, scaled_privileged
from sidelearn.synergy._students import new_forest
from sidelearn.synergy._training import DataProfile, FittedMember, Member, Task, TrainingSet

_N_CURVE_COLUMNS = 4
_N_COMPONENTS = 40
_TEACHER_SHARE = 0.75  # in the curve of a labelled row, whose own is one noisy step


def times_of(training: TrainingSet) -> Array:
    return training.profile.target.times


def n_centers(training: TrainingSet) -> int:
    """Return the rank of the kernels. Censored times show less detail than their number of rows."""
    return int(np.clip(training.profile.n_labels // 4, _N_COMPONENTS, MAX_CENTERS))


def survival_members(data: DataProfile) -> dict[str, Member]:
    """Return by name the members that suit the data."""
    members = {
        "linear": Member(partial(_fit_cox, by_outcomes)),
        "kernel_cox": Member(partial(_fit_cox, by_outcomes_on_components)),
        "kernel": Member(partial(_fit_kernels, WeightedKernels, by_own_curves)),
        "forest": Member(_fit_forest),
    }
    if len(data.priv_r2):
        members["student"] = Member(partial(_fit_kernels, WeightedKernels, by_teacher), "required")
    if data.has_unlabeled_privileged:
        members["index_student"] = Member(
            partial(_fit_kernels, IndexKernels, by_teacher), "required"
        )
    return members


def _fit_cox(task: Any, training: TrainingSet) -> FittedMember:
    return training.shared(task).fit(CoxAverage(times_of(training)))


def _fit_kernels(kind: Any, task: Any, training: TrainingSet) -> FittedMember:
    return training.shared(task).fit(kind("rbf", n_centers(training)))


def _fit_forest(training: TrainingSet) -> FittedMember:
    return training.shared(by_own_curves).fit(new_forest(training))


def by_outcomes(training: TrainingSet) -> Task:
    """Teach times and events, on robustly scaled columns."""
    rows = training.labeled
    scaler = RobustScaler().fit(rows.X, rows.sample_weight)
    return Task(scaler, Problem.of(rows, scaler.transform(rows.X), rows.y), Uncoded(), None)


def by_outcomes_on_components(training: TrainingSet) -> Task:
    """Teach the same on kernel components."""
    rows = training.labeled
    components = KernelComponents(_N_COMPONENTS).fit(rows.X, rows.weights)
    task = training.shared(by_outcomes)
    problem = task.problem._replace(Z=components.transform(rows.X))
    return task._replace(features=components, problem=problem)


def by_own_curves(training: TrainingSet) -> Task:
    """Teach each row's own curve, completed by a Cox model that did not see its outcome."""
    task = training.shared(by_outcomes)
    _, y, weights, _ = task.problem
    times = times_of(training)
    curves = complete_curves(y, times, CoxAverage(times).fit_held_out(task.problem))
    coding = CurveCoding(times, _N_CURVE_COLUMNS).fit(y, weights)
    return task._replace(problem=task.problem._replace(Y=coding.project(curves)), coding=coding)


def by_teacher(training: TrainingSet) -> Task:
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
    return Task(scaler, Problem.of(rows, Z, targets), coding, None)


def _teachers_curves(rows: Rows, inputs: Array, coding: CurveCoding, rank: int) -> Array:
    """Return the mean of a Cox model and a kernel model. A labelled row's curve is held out."""
    labeled = rows.labeled
    problem = Problem.of(rows[labeled], inputs[labeled], rows.y[labeled])
    cox = CoxAverage(coding.times)
    by_cox = cox.fit_held_out(problem)
    own = complete_curves(problem.Y, coding.times, by_cox)
    kernels = WeightedKernels("rbf", rank)
    by_kernels = coding.decode(kernels.fit_held_out(problem._replace(Y=coding.project(own))))
    curves = (cox.predict(inputs) + coding.decode(kernels.predict(inputs))) / 2
    curves[labeled] = (by_cox + by_kernels) / 2
    return curves
