"""The built-in members for times to an event.

A Cox model learns from the times and events themselves. The other learners regress each row's own
curves, which a Cox model has completed for the times at which the row was not observed.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import MAX_CENTERS
from sidelearn._solvers.cox import deviance_residuals, one_cause
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.scaling import RobustScaler, VaryingColumns
from sidelearn._targets.survival import Survival
from sidelearn._targets.survival_coding import CurveCoding, Uncoded
from sidelearn._typing import Array
from sidelearn.synergy import _privacy, _students
from sidelearn.synergy._fitted import FittedMember
from sidelearn.synergy._learners.cox import Cox
from sidelearn.synergy._learners.kernels import KernelComponents, WeightedKernels
from sidelearn.synergy._learners.linear import LassoAverage
from sidelearn.synergy._training import DataProfile, Member, Task, TrainingSet

_N_CURVE_COLUMNS = 4  # components, past which one cause's curves vary by little but noise
_N_COLUMNS_PER_FURTHER_CAUSE = 2  # fewer, since the causes share the course of survival
_N_COMPONENTS = 40  # of a kernel: enough for smooth effects, and few enough for Newton's method
_LABELS_PER_CENTER = 4  # censored times show less detail than their number of rows
_TEACHER_SHARE = 0.75  # in the curve of a labelled row, whose own is one noisy step
_EVENTS_PER_PERIOD = 50  # that can show a change in the coefficients
_MAX_PERIODS = 5  # each costs a Cox fit, and five let curves cross and part again


def survival_members(data: DataProfile) -> dict[str, Member]:
    """Return by name the members that suit the data."""
    members = {"linear": Member(_linear), "kernel_cox": Member(_kernel_cox)}
    if _count_periods(_target_of(data)) > 1:
        members["varying_cox"] = Member(_varying_cox)
    if data.is_wide:
        members["lasso"] = Member(_lasso)

    members["kernel"] = Member(_kernel)
    members["forest"] = Member(_forest)
    if data.has_privileged:
        members["student"] = Member(_student, privileged="required")
    return members


def _target_of(data: DataProfile | Rows) -> Survival:
    return cast(Survival, data.target)


# Members that learn from the times and events


def _count_periods(target: Survival) -> int:
    return int(np.clip(target.n_events // _EVENTS_PER_PERIOD, 1, _MAX_PERIODS))


def _new_cox(target: Survival, n_periods: int = 1) -> Cox:
    return Cox(target.times, len(target.causes), n_periods)


def _outcome_task(training: TrainingSet) -> Task:
    rows = training.labeled
    scaler = VaryingColumns(RobustScaler()).fit(rows.X, rows.sample_weight)
    problem = Problem.of(rows, scaler.transform(rows.X), rows.y)
    return Task(scaler, problem, Uncoded(), guard=None)


class _FlexibleCox(NamedTuple):
    member: FittedMember
    held_out_curves: Array


def _flexible_cox(training: TrainingSet) -> _FlexibleCox:
    """Fit the Cox model with as many periods as the events allow."""
    task = training.shared(_outcome_task)
    target = _target_of(training.rows)
    cox = _new_cox(target, _count_periods(target))
    held_out_curves = cox.fit_held_out(task.problem)
    return _FlexibleCox(FittedMember(task.features, cox, task.coding), held_out_curves)


def _varying_cox(training: TrainingSet) -> FittedMember:
    return training.shared(_flexible_cox).member


def _linear(training: TrainingSet) -> FittedMember:
    target = _target_of(training.rows)
    if _count_periods(target) == 1:
        return training.shared(_flexible_cox).member
    return training.shared(_outcome_task).fit(_new_cox(target))


def _kernel_cox(training: TrainingSet) -> FittedMember:
    rows = training.labeled
    components = KernelComponents(_N_COMPONENTS).fit(rows.X, rows.weights)

    task = training.shared(_outcome_task).with_features(components, components.transform(rows.X))
    return task.fit(_new_cox(_target_of(rows)))


def _lasso(training: TrainingSet) -> FittedMember:
    """Fit a sparse Cox model in two steps. The first finds a risk score for each cause.

    It is a lasso on the deviance residuals of the model without columns. The blend's calibration
    is the second, a Cox model of the held-out scores.
    """
    rows = training.labeled
    n_causes = len(_target_of(rows).causes)
    residuals = np.empty((len(rows), n_causes))
    for k in range(n_causes):
        residuals[:, k] = deviance_residuals(one_cause(rows.y, k + 1), rows.weights)

    task = training.shared(_outcome_task).with_targets(residuals)
    return task.fit(LassoAverage())


# Members that regress curves


def _new_coding(rows: Rows) -> CurveCoding:
    target = _target_of(rows)
    n_columns = _N_CURVE_COLUMNS + _N_COLUMNS_PER_FURTHER_CAUSE * (len(target.causes) - 1)
    return CurveCoding(target.times, n_columns).fit(target, rows.y, rows.weights)


def _new_kernels(training: TrainingSet) -> WeightedKernels:
    n_centers = training.profile.n_labels // _LABELS_PER_CENTER
    return WeightedKernels("rbf", int(np.clip(n_centers, _N_COMPONENTS, MAX_CENTERS)))


def _own_curves_task(training: TrainingSet) -> Task:
    rows = training.labeled
    expected = training.shared(_flexible_cox).held_out_curves
    curves = _target_of(rows).own_curves(rows.y, expected)

    coding = _new_coding(rows)
    return training.shared(_outcome_task).with_targets(coding.project(curves), coding)


def _kernel(training: TrainingSet) -> FittedMember:
    return training.shared(_own_curves_task).fit(_new_kernels(training))


def _forest(training: TrainingSet) -> FittedMember:
    return training.shared(_own_curves_task).fit(_students.new_forest(training))


def _student(training: TrainingSet) -> FittedMember:
    """Regress on ``X`` the curves of a teacher that also sees ``X_priv``."""
    rows = training.rows[training.rows.labeled | training.rows.measured]
    scaler = VaryingColumns(RobustScaler()).fit(rows.X, rows.sample_weight)
    Z = scaler.transform(rows.X)

    privileged = Z
    if rows.has_privileged:
        privileged = _privacy.scaled_privileged(rows)
    to_equal_variance = np.sqrt(reference_gamma(privileged) / reference_gamma(Z))
    inputs = np.hstack([Z, privileged * to_equal_variance])

    coding = _new_coding(rows[rows.labeled])
    targets = coding.project(_teacher_curves(training, rows, inputs, coding))
    if rows.has_privileged:
        targets = _privacy.mask(targets, replace(rows, X=Z), training)

    task = Task(scaler, Problem.of(rows, Z, targets), coding, guard=None)
    return task.fit(_new_kernels(training))


def _teacher_curves(training: TrainingSet, rows: Rows, inputs: Array, coding: CurveCoding) -> Array:
    """Return each row's curves by the mean of a Cox model and a kernel model of the ``inputs``.

    A labelled row gets its held-out prediction, mixed with its own curves.
    """
    target = _target_of(rows)
    labeled = rows.labeled
    y = rows.y[labeled]
    problem = Problem.of(rows[labeled], inputs[labeled], y)

    cox = _new_cox(target)
    by_cox = cox.fit_held_out(problem)

    kernels = _new_kernels(training)
    coded_curves = coding.project(target.own_curves(y, by_cox))
    by_kernels = coding.decode(kernels.fit_held_out(problem._replace(Y=coded_curves)))

    held_out = (by_cox + by_kernels) / 2
    own = target.own_curves(y, held_out)
    curves = (cox.predict(inputs) + coding.decode(kernels.predict(inputs))) / 2
    curves[labeled] = _TEACHER_SHARE * held_out + (1 - _TEACHER_SHARE) * own
    return curves
