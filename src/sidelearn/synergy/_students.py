"""The members that learn from privileged columns, by distillation and by knowledge transfer.

A teacher t sees the scaled columns z of ``X``, and v of ``X_priv``. Each row gets a soft target,

    s = (y + t(z, v)) / 2   for a labelled row, where t was fitted without that row, and
    s = t(z, v)             for an unlabelled one.

A student regresses s on z. A transfer member regresses it on z and on an estimate of v from z.
After Lopez-Paz, Bottou, Schölkopf and Vapnik, "Unifying Distillation and Privileged Information".
`sidelearn.synergy._privacy` keeps each row's v out of what is stored.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from sidelearn._base.held_out import teach
from sidelearn._base.rows import Rows
from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._learners.guard import Guard
from sidelearn._learners.kernels import MAX_CENTERS, KernelAverage
from sidelearn._learners.linear import LogisticAverage
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import Standardizer
from sidelearn._storage import Part
from sidelearn._targets.base import Coding
from sidelearn._typing import Array
from sidelearn.synergy._fitted import FittedMember
from sidelearn.synergy._learners.gaussian_process import GaussianProcess
from sidelearn.synergy._learners.kernels import WeightedKernels
from sidelearn.synergy._learners.linear import RidgeAverage
from sidelearn.synergy._learners.trees import Forest
from sidelearn.synergy._privacy import mask, safe_rank, scaled_privileged
from sidelearn.synergy._training import Task, TrainingSet, label_task, rank_scaler

# A member that is fitted on a split is only scored and calibrated, so a coarser fit will do.
N_TREES = 150
N_TREES_ON_SPLITS = 20
BLOCK_ROWS = 500  # that one step of a Gaussian process's search sees
BLOCK_ROWS_ON_SPLITS = 250
_CENTERS_ON_SPLITS = 110
_EFFORT_ON_SPLITS = 0.6

_MANY_FOREST_ROWS = 300  # with more, trees are slower and agree better, so fewer are grown
_MIN_STUDENT_BLOCK_ROWS = 170  # more soft targets of unlabelled rows would add little detail
_TRANSFER_BLOCK_ROWS = 125  # a step then takes a sixteenth of the usual time

# The held-out R² of y on X_priv, times the number of rows, at which the evidence starts to rise
# from 0, and at which it reaches 1. Shuffled rows seldom reach the first.
_NO_EVIDENCE = 3.0
_FULL_EVIDENCE = 8.0
_TINY = 1e-300  # added to an error, of which we take the logarithm


# The learners


def linear_learner(rows: Rows) -> LeaveOutLearner:
    if rows.n_classes == 2:
        return LogisticAverage()
    return RidgeAverage()


def new_forest(training: TrainingSet, *, extra: bool = False) -> Forest:
    n_trees = N_TREES_ON_SPLITS
    if training.is_final:
        n_trees = N_TREES
    if len(training.rows) > _MANY_FOREST_ROWS:
        n_trees = n_trees * 2 // 3

    return Forest(
        n_trees,
        classify=training.rows.n_classes > 0,
        extra=extra,
        random_state=training.seed,
    )


def _new_process(
    training: TrainingSet,
    block_rows: int = BLOCK_ROWS,
    rank: int | None = None,
) -> GaussianProcess:
    if training.is_final:
        return GaussianProcess(block_rows, rank)

    block_rows = min(block_rows, BLOCK_ROWS_ON_SPLITS)
    return GaussianProcess(block_rows, rank, effort=_EFFORT_ON_SPLITS)


def _new_kernels(training: TrainingSet) -> WeightedKernels:
    """RBF kernels suffice where most targets are a teacher's alone, since those are smooth."""
    teaches_unlabeled = training.rows.has_privileged and training.profile.has_unlabeled_privileged
    if not teaches_unlabeled:
        return WeightedKernels()

    if training.is_final or len(training.rows) <= MAX_CENTERS:
        return WeightedKernels("rbf")
    return WeightedKernels("rbf", _CENTERS_ON_SPLITS)


# The teacher and its soft targets


def privileged_evidence(rows: Rows) -> float:
    """Return from 0 to 1 how sure it is that ``X_priv`` has to do with ``y``."""
    rows = rows[rows.labeled & rows.measured]
    if len(rows) <= _NO_EVIDENCE:
        return 0.0

    Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    problem = Problem.of(rows, scaled_privileged(rows), Y)
    held_out = KernelAverage().fit_held_out(problem)

    error = _mean_squared_error(held_out, problem)
    inverse_variance = reference_gamma(Y, problem.weights)
    r2 = 1 - error * inverse_variance

    evidence = r2 * problem.weights.sum()
    return float(np.interp(evidence, xp=(_NO_EVIDENCE, _FULL_EVIDENCE), fp=(0, 1)))


def _mean_squared_error(predictions: Array, problem: Problem) -> Array:
    """Return the error of (rows, columns) predictions, or of each in a stack of them."""
    squares = ((predictions - problem.Y) ** 2).sum(axis=-1)
    return np.average(squares, axis=-1, weights=problem.weights)


class Teacher:
    """A linear and a kernel model, weighed by their leave-one-out errors."""

    def __init__(self, coding: Coding, kernel_model: LeaveOutLearner) -> None:
        self.coding = coding
        self.kernel_model = kernel_model

    def fit_held_out(self, rows: Rows) -> Array:
        problem = Problem.of(rows, rows.X, self.coding.encode(rows.y))
        self.learners = [linear_learner(rows), self.kernel_model]
        held_out = np.array([learner.fit_held_out(problem) for learner in self.learners])

        errors = _mean_squared_error(held_out, problem)
        self.shares = softmax(-np.sqrt(len(rows)) * np.log(errors + _TINY))
        scores = np.tensordot(self.shares, held_out, axes=1)

        self.platt = None
        if rows.n_classes > 2:  # least squares on indicators is far from probabilities
            codes = problem.Y.argmax(axis=1)
            self.platt = PlattScaler().fit(scores, codes, problem.weights)
        return self._calibrated(scores)

    def predict(self, X: Array) -> Array:
        by_learner = [learner.predict(X) for learner in self.learners]
        scores = np.tensordot(self.shares, by_learner, axes=1)
        return self._calibrated(scores)

    def _calibrated(self, scores: Array) -> Array:
        if self.platt is None:
            return scores
        return self.platt.predict_proba(scores)


class _DistillationData(NamedTuple):
    """The rows that have a label, or can get a soft target from a teacher."""

    task: Task  # of their labels, which some lack
    X: Array  # their unscaled columns
    measured: Array  # marks those that have privileged values, if any labelled row has
    rows: Rows  # the measured ones, with z as their X
    V: Array  # their v


def _distillation_data(training: TrainingSet) -> _DistillationData:
    rows = training.rows
    measured = rows.measured
    if not measured[rows.labeled].any():  # no teacher can be fitted
        measured = np.zeros(len(rows), dtype=bool)

    kept = rows.labeled | measured
    task = label_task(training, rank_scaler(training), rows[kept])
    Z = task.problem.Z[measured[kept]]

    V = Z
    if measured.any():
        V = scaled_privileged(rows[measured])
        # Both blocks get the same variance, or a few privileged columns would count for nothing.
        V = V * np.sqrt(reference_gamma(V) / reference_gamma(Z))

    return _DistillationData(
        task=task,
        X=rows.X[kept],
        measured=measured[kept],
        rows=replace(rows[measured], X=Z),
        V=V,
    )


def _distill(training: TrainingSet, kernel_model: LeaveOutLearner, inputs: Array) -> Task:
    """Fit a teacher to its inputs, and return the task of predicting its soft targets."""
    data = training.shared(_distillation_data)
    task = data.task
    rows = data.rows
    if not data.measured.any():
        return task

    teacher = Teacher(task.coding, kernel_model)
    soft = teach(teacher, rows.with_features(inputs))

    # The errors of a label and of the teacher differ, so their mean is less noisy than either.
    labeled = rows.labeled
    soft[labeled] = (soft[labeled] + task.coding.encode(rows.y[labeled])) / 2

    targets = task.problem.Y.copy()
    targets[data.measured] = mask(soft, rows, training)
    task = task.with_targets(targets)
    if task.guard is None or labeled.all():
        return task

    # The unlabelled rows widen the range that the data supports.
    values = task.coding.decode(targets)[:, 0]
    guard = Guard().fit(data.X, values, task.problem.weights)
    both_bounds = np.append(guard.bounds_, task.guard.bounds_)
    guard.bounds_ = np.array([both_bounds.min(), both_bounds.max()])
    return task._replace(guard=guard)


def _soft_target_task(training: TrainingSet) -> Task:
    data = training.shared(_distillation_data)
    inputs = np.hstack([data.rows.X, data.V])
    return _distill(training, _new_process(training), inputs)


# The students


def kernel_student(training: TrainingSet) -> FittedMember:
    task = training.shared(_soft_target_task)
    return task.fit(_new_kernels(training))


def gaussian_student(training: TrainingSet) -> FittedMember:
    half_of_labels = training.profile.n_labels / 2
    block_rows = int(np.clip(half_of_labels, _MIN_STUDENT_BLOCK_ROWS, BLOCK_ROWS))

    task = training.shared(_soft_target_task)
    return task.fit(_new_process(training, block_rows))


def privileged_student(training: TrainingSet) -> FittedMember:
    """Learn from a teacher that sees v alone, so that its errors are not the student's."""
    data = training.shared(_distillation_data)
    task = _distill(training, KernelAverage(), data.V)
    return task.fit(_new_kernels(training))


# Knowledge transfer


def ridge_transfer(training: TrainingSet) -> FittedMember:
    """Fit extra trees to the soft targets, on z and on ridge estimates of v."""
    task = training.shared(_soft_target_task)
    data = training.shared(_distillation_data)

    if data.measured.any():
        problem = training.shared(_transfer_problem)
        ridge = TunedRidge(clip=False, rounded=training.is_final)
        ridge.fit(problem.Z, problem.Y, problem.weights, problem.row_groups)
        task = _with_estimates(task, ridge)

    return task.fit(new_forest(training, extra=True))


def gaussian_transfer(training: TrainingSet) -> FittedMember:
    """Fit kernels to the soft targets, on z and on a Gaussian process's estimates of v."""
    task = training.shared(_soft_target_task)
    data = training.shared(_distillation_data)

    if data.measured.any():
        rank = safe_rank(data.rows, training)
        process = _new_process(training, _TRANSFER_BLOCK_ROWS, rank)
        process.fit(training.shared(_transfer_problem))
        task = _with_estimates(task, process)

    return task.fit(_new_kernels(training))


def _transfer_problem(training: TrainingSet) -> Problem:
    """Return the regression of v on z.

    Each column of v gets its squared correlation with ``y`` as its standard deviation.
    """
    data = training.shared(_distillation_data)
    rows = data.rows
    V = Standardizer().fit(data.V, rows.weights).transform(data.V)

    labeled = rows.labeled
    weights = rows.weights[labeled]
    Y = data.task.problem.Y[data.measured][labeled]
    centered = Y - np.average(Y, axis=0, weights=weights)
    covariances = (weights * V[labeled].T) @ centered / weights.sum()

    relevances = (covariances**2).sum(axis=1)
    return Problem.of(rows, rows.X, V * relevances)


def _with_estimates(task: Task, model: TunedRidge | GaussianProcess) -> Task:
    """Append a model's estimates, with half the variance of the other columns together."""
    Z = task.problem.Z
    estimates = model.predict(Z)
    factor = np.sqrt(reference_gamma(estimates) / reference_gamma(Z) / 2)

    features = WithEstimates(task.features, model, factor)
    return task.with_features(features, np.hstack([Z, factor * estimates]))


class WithEstimates(Part):
    """Scales ``X``, and appends a fitted model's estimates of the privileged columns."""

    def __init__(self, scaler: Any, model: Any, factor: float) -> None:
        self.scaler = scaler
        self.model = model
        self.factor = factor

    def transform(self, X: Array) -> Array:
        Z = self.scaler.transform(X)
        estimates = self.model.predict(Z)
        return np.hstack([Z, self.factor * estimates])
