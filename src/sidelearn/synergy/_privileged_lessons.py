"""The ways of teaching a learner with the privileged columns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import Standardizer
from sidelearn._learners.base import Problem
from sidelearn._learners.gaussian_process import GaussianProcess
from sidelearn._learners.guard import Guard
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.synergy._lessons import Lesson, rank_scaler, scaled_lesson
from sidelearn.synergy._masking import mask, safe_rank
from sidelearn.synergy._teacher import Teacher, scaled_privileged, soft_targets
from sidelearn.synergy._training import TrainingSet, pose

_N_DRAWS = 3  # pairs of imagined privileged values for each row
_MAX_IMAGINED_ROWS = 1000  # enough for a student of answers that have no noise


class _Classroom(NamedTuple):
    """The rows that have a label or can get one from a teacher, and their lesson by the labels."""

    lesson: Lesson
    X: Array  # unscaled
    seen: Array  # marks those that have privileged values, if any labelled row has
    rows: Rows  # the seen ones, with X scaled
    Z: Array  # their scaled X
    V: Array  # their scaled X_priv

    def with_targets(self, Y: Array) -> Lesson:
        """Return the lesson with other targets for the seen rows."""
        targets = self.lesson.problem.Y.copy()
        targets[self.seen] = Y
        lesson = self.lesson._replace(problem=self.lesson.problem._replace(Y=targets))
        if lesson.guard is None or self.rows.labeled.all():
            return lesson
        # The unlabelled rows widen what the data supports.
        y = lesson.coding.decode(targets)[:, 0]
        guard = Guard().fit(self.X, y, lesson.problem.weights)
        guard.bounds_ = np.sort(np.append(guard.bounds_, lesson.guard.bounds_))[[0, -1]]
        return lesson._replace(guard=guard)


def _classroom(training: TrainingSet) -> _Classroom:
    rows = training.rows
    seen = rows.measured & (rows.labeled & rows.measured).any()
    kept = rows.labeled | seen
    lesson = scaled_lesson(training, rows[kept], rank_scaler(training))
    Z = lesson.problem.Z[seen[kept]]
    V = scaled_privileged(rows[seen]) if seen.any() else Z
    # Both blocks get the same variance, or a few privileged columns drown among many others.
    V = V * np.sqrt(reference_gamma(V) / reference_gamma(Z))
    return _Classroom(lesson, rows.X[kept], seen[kept], replace(rows[seen], X=Z), Z, V)


def _taught(training: TrainingSet) -> tuple[Teacher, Lesson]:
    room = training.shared(_classroom)
    teacher = Teacher(room.lesson.coding, training.new_process())
    if not room.seen.any():
        return teacher, room.lesson
    targets = soft_targets(teacher, room.rows, np.hstack([room.Z, room.V]))
    return teacher, room.with_targets(mask(targets, room.rows, training))


def by_teacher(training: TrainingSet) -> Lesson:
    """Teach the soft targets of a teacher that sees ``X`` and ``X_priv``."""
    return training.shared(_taught)[1]


def by_blind_teacher(training: TrainingSet) -> Lesson:
    """Teach those of one that sees ``X_priv`` alone, so that its errors are not the student's."""
    room = training.shared(_classroom)
    if not room.seen.any():
        return room.lesson
    # With so many labels that a thorough search would be slow, its students get no weight.
    teacher = Teacher(room.lesson.coding, GaussianProcess(block_rows=100))
    targets = soft_targets(teacher, room.rows, room.V)
    return room.with_targets(mask(targets, room.rows, training))


def by_mean_teacher(training: TrainingSet) -> Lesson:
    """Teach the teacher's mean answer over the privileged values that a row might have had.

    What ``X_priv`` adds to ``y`` beyond ``X`` is noise to a student. The teacher can tell it from
    the effect of ``X``, and the mean takes it out. The values are a row's ridge estimates, plus and
    minus other rows' residuals.
    """
    room = training.shared(_classroom)
    teacher, lesson = training.shared(_taught)
    if not room.seen.any():
        return lesson
    expected = TunedRidge(clip=False).fit(room.Z, room.V, room.rows.weights).predict(room.Z)
    rng = np.random.RandomState(0)
    rows = rng.permutation(len(room.Z))[:_MAX_IMAGINED_ROWS]
    answers = []
    for _ in range(_N_DRAWS):
        residuals = (room.V - expected)[rng.permutation(rows)]
        for imagined in (expected[rows] + residuals, expected[rows] - residuals):
            answers.append(teacher.predict(np.hstack([room.Z[rows], imagined])))
    targets = mask(np.mean(answers, axis=0), room.rows[rows], training)
    return lesson._replace(problem=Problem(room.Z[rows], targets, np.ones(len(rows))))


class WithEstimates(Estimator):
    """Scales ``X``, and appends a fitted model's estimates of the privileged columns."""

    def __init__(self, scaler: Any, model: Any, factor: float) -> None:
        self.scaler = scaler
        self.model = model
        self.factor = factor

    def transform(self, X: Array) -> Array:
        Z = self.scaler.transform(X)
        return np.hstack([Z, self.factor * self.model.predict(Z)])


def _relevant_privileged(training: TrainingSet) -> Array:
    """Return the privileged columns, each with its squared correlation with ``y`` as its spread."""
    room = training.shared(_classroom)
    labeled = room.rows.labeled
    weights = room.rows.weights[labeled]
    Y = room.lesson.problem.Y[room.seen][labeled]
    V = Standardizer().fit(room.V, room.rows.weights).transform(room.V)
    covariances = (weights * V[labeled].T) @ (Y - np.average(Y, axis=0, weights=weights))
    return V * ((covariances / weights.sum()) ** 2).sum(axis=1)


def _widened(lesson: Lesson, model: Any, estimates: Array) -> Lesson:
    """Append the estimates, with half the variance of the other columns together."""
    Z = lesson.problem.Z
    factor = np.sqrt(reference_gamma(estimates) / reference_gamma(Z) / 2)
    problem = lesson.problem._replace(Z=np.hstack([Z, factor * estimates]))
    return lesson._replace(features=WithEstimates(lesson.features, model, factor), problem=problem)


def by_transfer(training: TrainingSet) -> Lesson:
    """Teach the soft targets, on ``X`` and its ridge estimates of the privileged columns."""
    room = training.shared(_classroom)
    lesson = training.shared(by_teacher)
    if not room.seen.any():
        return lesson
    V = training.shared(_relevant_privileged)
    ridge = TunedRidge(clip=False, rounded=training.is_final)
    ridge.fit(room.Z, V, room.rows.weights, room.rows.groups)
    return _widened(lesson, ridge, ridge.predict(lesson.problem.Z))


def by_curved_transfer(training: TrainingSet) -> Lesson:
    """Teach the same on a Gaussian process's estimates, whose metric those columns choose."""
    room = training.shared(_classroom)
    lesson = training.shared(by_teacher)
    if not room.seen.any():
        return lesson
    V = training.shared(_relevant_privileged)
    process = GaussianProcess(block_rows=125, rank=safe_rank(room.rows, training))
    process.fit(pose(room.rows, room.Z, V))
    return _widened(lesson, process, process.predict(lesson.problem.Z))
