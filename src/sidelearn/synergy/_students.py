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
from sidelearn._learners.kernels import MAX_CENTERS, KernelAverage, WeightedKernels
from sidelearn._learners.linear import LogisticAverage, RidgeAverage
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import Standardizer
from sidelearn._storage import Part
from sidelearn._targets.base import Coding
from sidelearn._typing import Array
from sidelearn.synergy._learners.gaussian_process import GaussianProcess
from sidelearn.synergy._learners.trees import Forest
from sidelearn.synergy._privacy import mask, safe_rank, scaled_privileged
from sidelearn.synergy._training import FittedMember, Task, TrainingSet, label_task, rank_scaler

N_TREES = 150
# A member that is fitted on a split is only scored and calibrated, so a coarser fit will do.
N_TREES_ON_SPLITS = 20
_CENTERS_ON_SPLITS = 110
_EFFORT_ON_SPLITS = 0.6
_MANY_FOREST_ROWS = 300  # with more, trees are slower and agree better, so fewer are grown
# The held-out R² of y on X_priv, times the number of rows, at which the evidence starts to rise
# from 0, and at which it reaches 1. Shuffled rows seldom reach the first.
_EVIDENCE_RANGE = (3.0, 8.0)


def linear_learner(rows: Rows) -> LeaveOutLearner:
    return LogisticAverage() if rows.n_classes == 2 else RidgeAverage()


def new_process(training: TrainingSet, block_rows: int = 500, **options: Any) -> GaussianProcess:
    """Return a Gaussian process. On a split, where it is only scored, its search is shorter."""
    if training.is_final:
        return GaussianProcess(block_rows, **options)
    return GaussianProcess(min(block_rows, 250), effort=_EFFORT_ON_SPLITS, **options)


def new_forest(training: TrainingSet, *, extra: bool = False) -> Forest:
    n_trees = N_TREES if training.is_final else N_TREES_ON_SPLITS
    if len(training.rows) > _MANY_FOREST_ROWS:
        n_trees = n_trees * 2 // 3
    classify = training.rows.n_classes > 0
    return Forest(n_trees, classify=classify, extra=extra, random_state=training.seed)


def privileged_evidence(rows: Rows) -> float:
    """Return from 0 to 1 how sure it is that ``X_priv`` has to do with ``y``."""
    rows = rows[rows.labeled & rows.measured]
    if len(rows) <= _EVIDENCE_RANGE[0]:
        return 0.0
    Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    problem = Problem.of(rows, scaled_privileged(rows), Y)
    errors = ((KernelAverage().fit_held_out(problem) - Y) ** 2).sum(axis=1)
    r2 = 1 - np.average(errors, weights=problem.weights) * reference_gamma(Y, problem.weights)
    return float(np.interp(r2 * problem.weights.sum(), _EVIDENCE_RANGE, (0, 1)))


class Teacher:
    """A linear and a kernel model, weighed by their leave-one-out errors."""

    def __init__(self, coding: Coding, kernel_model: LeaveOutLearner) -> None:
        self.coding = coding
        self.kernel_model = kernel_model

    def fit_held_out(self, rows: Rows) -> Array:
        problem = Problem.of(rows, rows.X, self.coding.encode(rows.y))
        self.learners = [linear_learner(rows), self.kernel_model]
        held_out = np.array([learner.fit_held_out(problem) for learner in self.learners])
        errors = np.average(((held_out - problem.Y) ** 2).sum(axis=2), 1, problem.weights)
        self.shares = softmax(-np.sqrt(len(rows)) * np.log(errors + 1e-300))
        scores = np.tensordot(self.shares, held_out, 1)
        self.platt = None
        if rows.n_classes > 2:  # least squares on indicators is far from probabilities
            self.platt = PlattScaler().fit(scores, problem.Y.argmax(axis=1), problem.weights)
        return self._calibrated(scores)

    def predict(self, X: Array) -> Array:
        scores = [learner.predict(X) for learner in self.learners]
        return self._calibrated(np.tensordot(self.shares, scores, 1))

    def _calibrated(self, scores: Array) -> Array:
        return scores if self.platt is None else self.platt.predict_proba(scores)


class _DistillationData(NamedTuple):
    """The rows that have a label, or can get a soft target from a teacher."""

    task: Task  # of their labels, which some lack
    X: Array  # their unscaled columns
    measured: Array  # marks those that have privileged values, if any labelled row has
    rows: Rows  # the measured ones, with z as their X
    V: Array  # their v


def _distillation_data(training: TrainingSet) -> _DistillationData:
    rows = training.rows
    measured = rows.measured & (rows.labeled & rows.measured).any()
    kept = rows.labeled | measured
    task = label_task(training, rank_scaler(training), rows[kept])
    Z = task.problem.Z[measured[kept]]
    V = scaled_privileged(rows[measured]) if measured.any() else Z
    # Both blocks get the same variance, or a few privileged columns would count for nothing.
    V = V * np.sqrt(reference_gamma(V) / reference_gamma(Z))
    return _DistillationData(task, rows.X[kept], measured[kept], replace(rows[measured], X=Z), V)


def _distill(training: TrainingSet, kernel_model: LeaveOutLearner, inputs: Array) -> Task:
    """Fit a teacher to its inputs, and return the task of predicting its soft targets."""
    task, X, measured, rows, _ = training.shared(_distillation_data)
    if not measured.any():
        return task
    soft = teach(Teacher(task.coding, kernel_model), rows.with_features(inputs))
    # The errors of a label and of the teacher differ, so their mean is less noisy than either.
    soft[rows.labeled] = (soft[rows.labeled] + task.coding.encode(rows.y[rows.labeled])) / 2
    targets = task.problem.Y.copy()
    targets[measured] = mask(soft, rows, training)
    if task.guard is None or rows.labeled.all():
        return task.with_targets(targets)
    # The unlabelled rows widen the range that the data supports.
    guard = Guard().fit(X, task.coding.decode(targets)[:, 0], task.problem.weights)
    guard.bounds_ = np.sort(np.append(guard.bounds_, task.guard.bounds_))[[0, -1]]
    return task.with_targets(targets)._replace(guard=guard)


def _soft_target_task(training: TrainingSet) -> Task:
    data = training.shared(_distillation_data)
    return _distill(training, new_process(training), np.hstack([data.rows.X, data.V]))


def _kernels(training: TrainingSet) -> WeightedKernels:
    """RBF kernels suffice where most targets are a teacher's alone, since those are smooth."""
    if not (training.rows.has_privileged and training.profile.has_unlabeled_privileged):
        return WeightedKernels()
    is_coarse = not training.is_final and len(training.rows) > MAX_CENTERS
    return WeightedKernels("rbf", _CENTERS_ON_SPLITS if is_coarse else MAX_CENTERS)


def kernel_student(training: TrainingSet) -> FittedMember:
    return training.shared(_soft_target_task).fit(_kernels(training))


def gaussian_student(training: TrainingSet) -> FittedMember:
    """Search on blocks of at least 170 rows. Soft targets of unlabelled rows add little detail."""
    block_rows = int(np.clip(training.profile.n_labels / 2, 170, 500))
    return training.shared(_soft_target_task).fit(new_process(training, block_rows))


def privileged_student(training: TrainingSet) -> FittedMember:
    """Learn from a teacher that sees v alone, so that its errors are not the student's."""
    data = training.shared(_distillation_data)
    return _distill(training, KernelAverage(), data.V).fit(_kernels(training))


def ridge_transfer(training: TrainingSet) -> FittedMember:
    """Fit extra trees to the soft targets, on z and on ridge estimates of v."""
    task = training.shared(_soft_target_task)
    if len(rows := training.shared(_distillation_data).rows):
        ridge = TunedRidge(clip=False, rounded=training.is_final)
        problem = Problem.of(rows, rows.X, training.shared(_relevant_privileged))
        ridge.fit(*problem[:3], problem.row_groups)
        task = _with_estimates(task, ridge)
    return task.fit(new_forest(training, extra=True))


def gaussian_transfer(training: TrainingSet) -> FittedMember:
    """Fit kernels to the soft targets, on z and on a Gaussian process's estimates of v."""
    task = training.shared(_soft_target_task)
    if len(rows := training.shared(_distillation_data).rows):
        process = new_process(training, 125, rank=safe_rank(rows, training))
        process.fit(Problem.of(rows, rows.X, training.shared(_relevant_privileged)))
        task = _with_estimates(task, process)
    return task.fit(_kernels(training))


def _relevant_privileged(training: TrainingSet) -> Array:
    """Return v, each column with its squared correlation with ``y`` as its standard deviation."""
    task, _, measured, rows, V = training.shared(_distillation_data)
    weights = rows.weights[rows.labeled]
    Y = task.problem.Y[measured][rows.labeled]
    V = Standardizer().fit(V, rows.weights).transform(V)
    covariances = (weights * V[rows.labeled].T) @ (Y - np.average(Y, axis=0, weights=weights))
    return V * ((covariances / weights.sum()) ** 2).sum(axis=1)


def _with_estimates(task: Task, model: Any) -> Task:
    """Append a model's estimates, with half the variance of the other columns together."""
    Z = task.problem.Z
    estimates = model.predict(Z)
    factor = np.sqrt(reference_gamma(estimates) / reference_gamma(Z) / 2)
    problem = task.problem._replace(Z=np.hstack([Z, factor * estimates]))
    return task._replace(features=WithEstimates(task.features, model, factor), problem=problem)


class WithEstimates(Part):
    """Scales ``X``, and appends a fitted model's estimates of the privileged columns."""

    def __init__(self, scaler: Any, model: Any, factor: float) -> None:
        self.scaler = scaler
        self.model = model
        self.factor = factor

    def transform(self, X: Array) -> Array:
        Z = self.scaler.transform(X)
        return np.hstack([Z, self.factor * self.model.predict(Z)])
