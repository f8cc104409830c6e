"""The ways of teaching a learner. Each turns a training set into a regression problem."""

from typing import Any, NamedTuple

import numpy as np

from sidelearn._core.rows import Rows
from sidelearn._core.scaling import RobustScaler, Standardizer
from sidelearn._core.targets.base import Coding
from sidelearn._learners.base import Problem
from sidelearn._learners.ridge import TunedRidge
from sidelearn._teaching.transfer import Transfer
from sidelearn.synergy._teacher import soft_targets
from sidelearn.synergy._training import TrainingSet, pose


class Lesson(NamedTuple):
    """A problem, with what turns new rows into its features and its outputs into answers."""

    features: Any
    problem: Problem
    coding: Coding


def by_labels(training: TrainingSet) -> Lesson:
    """Teach the labels, on robustly scaled columns."""
    return _scaled(training, training.rows[training.rows.labeled], RobustScaler())


def by_labels_unsquashed(training: TrainingSet) -> Lesson:
    """Teach the labels, on standardised columns. A target may be in proportion to a skewed one."""
    return _scaled(training, training.rows[training.rows.labeled], Standardizer())


def by_transfer(training: TrainingSet) -> Lesson:
    """Teach the labels, on ``X`` and its estimates of ``X_priv``, which all rows improve."""
    rows = training.rows
    transfer = Transfer(TunedRidge(), scale="robust", guarded=True)
    augmented = transfer.fit_augment(rows, np.ones(len(rows), dtype=bool), rows.labeled)
    coding = training.shared(_coding)
    return Lesson(transfer, pose(augmented, augmented.X, coding.encode(augmented.y)), coding)


def by_teacher(training: TrainingSet) -> Lesson:
    """Teach the soft targets of a teacher that sees ``X`` and ``X_priv``."""
    return _softened(training, sees_X=True)


def by_blind_teacher(training: TrainingSet) -> Lesson:
    """Teach those of one that sees ``X_priv`` alone, so that its errors are not the student's."""
    return _softened(training, sees_X=False)


def _coding(training: TrainingSet) -> Coding:
    rows = training.rows
    return rows.target.fit_coding(rows.y[rows.labeled], rows.weights[rows.labeled])


def _scaled(training: TrainingSet, rows: Rows, scaler: Standardizer) -> Lesson:
    coding = training.shared(_coding)
    Z = scaler.fit(rows.X, rows.sample_weight).transform(rows.X)
    return Lesson(scaler, pose(rows, Z, coding.encode(rows.y)), coding)


def _students_rows(training: TrainingSet) -> tuple[Rows, Lesson]:
    """Return the rows that have a label or can get one from a teacher, and their lesson so far."""
    rows = training.rows
    can_teach = (rows.labeled & rows.measured).any()
    rows = rows[rows.labeled | (rows.measured & can_teach)]
    return rows, _scaled(training, rows, RobustScaler())


def _softened(training: TrainingSet, *, sees_X: bool) -> Lesson:
    rows, lesson = training.shared(_students_rows)
    Y = lesson.problem.Y.copy()
    if rows.measured.any():
        Y[rows.measured] = soft_targets(rows[rows.measured], lesson.coding, sees_X=sees_X)
    return lesson._replace(problem=lesson.problem._replace(Y=Y))
