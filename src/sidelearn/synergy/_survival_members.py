"""The built-in members for times to an event.

A Cox model learns from the times and events themselves. The other learners regress each row's own
curves, which a Cox model has completed for the times at which the row was not observed.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler, VaryingColumns
from sidelearn._data.survival import CurveCoding, Uncoded
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import MAX_CENTERS, KernelComponents, WeightedKernels
from sidelearn._learners.linear import Cox, LassoAverage
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.survival import RiskSets
from sidelearn._typing import Array
from sidelearn.synergy import _privacy, _students
from sidelearn.synergy._training import DataProfile, FittedMember, Member, Task, TrainingSet

_N_CURVE_COLUMNS = 4  # with one cause; each further cause adds half as many
_N_COMPONENTS = 40
_TEACHER_SHARE = 0.75  # in the curve of a labelled row, whose own is one noisy step
_EVENTS_PER_PERIOD = 50  # that can show a change in the coefficients
_MAX_PERIODS = 5


def survival_members(data: DataProfile) -> dict[str, Member]:
    """Return by name the members that suit the data."""
    members = {"linear": Member(_linear), "kernel_cox": Member(_kernel_cox)}
    if _count_periods(data.target) > 1:
        members["varying_cox"] = Member(_varying_cox)
    if data.is_wide:
        members["lasso"] = Member(_lasso)
    members["kernel"] = Member(partial(_kernels, _own_curves_task))
    members["forest"] = Member(_forest)
    if len(data.priv_r2):
        members["student"] = Member(partial(_kernels, _teacher_task), "required")
    return members


def _count_periods(target: Any) -> int:
    return int(np.clip(target.n_events // _EVENTS_PER_PERIOD, 1, _MAX_PERIODS))


def _new_cox(target: Any, n_periods: int = 1) -> Cox:
    return Cox(target.times, len(target.causes), n_periods)


def _new_coding(rows: Rows) -> CurveCoding:
    target: Any = rows.target
    n_columns = _N_CURVE_COLUMNS * (1 + len(target.causes)) // 2
    return CurveCoding(target.times, n_columns).fit(target, rows.y, rows.weights)


def _outcome_task(training: TrainingSet) -> Task:
    rows = training.labeled
    scaler = VaryingColumns(RobustScaler()).fit(rows.X, rows.sample_weight)
    return Task(scaler, Problem.of(rows, scaler.transform(rows.X), rows.y), Uncoded(), None)


def _fit_cox(training: TrainingSet) -> tuple[FittedMember, Array]:
    """Return the most flexible Cox model that the events allow, and its held-out curves."""
    features, problem, coding, _ = training.shared(_outcome_task)
    cox = _new_cox(training.rows.target, _count_periods(training.rows.target))
    return FittedMember(features, cox, coding), cox.fit_held_out(problem)


def _varying_cox(training: TrainingSet) -> FittedMember:
    return training.shared(_fit_cox)[0]


def _linear(training: TrainingSet) -> FittedMember:
    if _count_periods(training.rows.target) == 1:
        return training.shared(_fit_cox)[0]
    return training.shared(_outcome_task).fit(_new_cox(training.rows.target))


def _kernel_cox(training: TrainingSet) -> FittedMember:
    rows, task = training.labeled, training.shared(_outcome_task)
    components = KernelComponents(_N_COMPONENTS).fit(rows.X, rows.weights)
    problem = task.problem._replace(Z=components.transform(rows.X))
    return task._replace(features=components, problem=problem).fit(_new_cox(rows.target))


def _lasso(training: TrainingSet) -> FittedMember:
    """Fit a sparse Cox model in two steps. The first finds a risk score for each cause.

    It is a lasso on the deviance residuals of the model without columns. The blend's calibration
    is the second, a Cox model of the held-out scores.
    """
    rows, task = training.labeled, training.shared(_outcome_task)
    time, event, entry, _ = rows.y.T
    residuals = []
    for cause in 1 + np.arange(len(rows.target.causes)):
        observed = 1.0 * (event == cause)
        sets = RiskSets(np.column_stack([time, observed, entry]), rows.weights)
        hazards = sets.mean_weights / sets.sums(sets.weights)
        expected = sets.exposure(hazards)[np.argsort(sets.order)]
        deviances = 2 * (expected - observed - observed * np.log(np.maximum(expected, 1e-12)))
        residuals.append(np.sign(observed - expected) * np.sqrt(deviances.clip(0)))
    return task.with_targets(np.column_stack(residuals)).fit(LassoAverage())


def _own_curves_task(training: TrainingSet) -> Task:
    coding = _new_coding(training.labeled)
    curves = coding.target_.own_curves(training.labeled.y, training.shared(_fit_cox)[1])
    return training.shared(_outcome_task).with_targets(coding.project(curves), coding)


def _count_centers(training: TrainingSet) -> int:
    """Return the rank of the kernels. Censored times show less detail than their number of rows."""
    return int(np.clip(training.profile.n_labels // 4, _N_COMPONENTS, MAX_CENTERS))


def _kernels(task: Any, training: TrainingSet) -> FittedMember:
    return training.shared(task).fit(WeightedKernels("rbf", _count_centers(training)))


def _forest(training: TrainingSet) -> FittedMember:
    return training.shared(_own_curves_task).fit(_students.new_forest(training))


def _teacher_task(training: TrainingSet) -> Task:
    """Return the task of predicting the curves of a teacher that sees ``X`` and ``X_priv``.

    The teacher is the mean of a Cox model and a kernel model. A labelled row's target is its
    held-out prediction, mixed with the row's own curves.
    """
    rows = training.rows[training.rows.labeled | training.rows.measured]
    labeled = rows.labeled
    scaler = VaryingColumns(RobustScaler()).fit(rows.X, rows.sample_weight)
    Z = scaler.transform(rows.X)
    V = _privacy.scaled_privileged(rows) if rows.has_privileged else Z
    inputs = np.hstack([Z, V * np.sqrt(reference_gamma(V) / reference_gamma(Z))])  # equal variances
    coding = _new_coding(rows[labeled])
    own_curves = partial(coding.target_.own_curves, rows.y[labeled])

    problem = Problem.of(rows[labeled], inputs[labeled], rows.y[labeled])
    cox, kernels = _new_cox(rows.target), WeightedKernels("rbf", _count_centers(training))
    by_cox = cox.fit_held_out(problem)
    by_kernels = kernels.fit_held_out(problem._replace(Y=coding.project(own_curves(by_cox))))
    held_out = (by_cox + coding.decode(by_kernels)) / 2
    curves = (cox.predict(inputs) + coding.decode(kernels.predict(inputs))) / 2
    curves[labeled] = _TEACHER_SHARE * held_out + (1 - _TEACHER_SHARE) * own_curves(held_out)

    targets = coding.project(curves)
    if rows.has_privileged:
        targets = _privacy.mask(targets, replace(rows, X=Z), training)
    return Task(scaler, Problem.of(rows, Z, targets), coding, None)
