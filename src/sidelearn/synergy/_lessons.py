"""Teaching a learner by the labels. A lesson turns a training set into a regression problem."""

from typing import Any, NamedTuple

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RankScaler, RobustScaler, Standardizer, affine_scaler
from sidelearn._data.targets import Coding, ValueCoding
from sidelearn._learners.base import Problem
from sidelearn._learners.guard import Guard
from sidelearn.synergy._training import TrainingSet, pose


class Lesson(NamedTuple):
    """A problem, with what turns new rows into its features and its outputs into answers."""

    features: Any
    problem: Problem
    coding: Coding
    guard: Guard | None


def by_labels(training: TrainingSet) -> Lesson:
    """Teach the labels, on robustly scaled columns."""
    return scaled_lesson(training, training.rows[training.rows.labeled], RobustScaler())


def by_labels_unsquashed(training: TrainingSet) -> Lesson:
    """Teach the labels, on standardised columns. A target may be in proportion to a skewed one."""
    return scaled_lesson(training, training.rows[training.rows.labeled], Standardizer())


def by_labels_ranked(training: TrainingSet) -> Lesson:
    """Teach the labels, on columns that are spread more evenly."""
    return scaled_lesson(training, training.rows[training.rows.labeled], rank_scaler(training))


def by_amounts(training: TrainingSet) -> Lesson:
    """Teach amounts, on robustly scaled columns."""
    return _as_amounts(training, training.shared(by_labels))


def by_amounts_ranked(training: TrainingSet) -> Lesson:
    """Teach amounts, on columns that are spread more evenly."""
    return _as_amounts(training, training.shared(by_labels_ranked))


def _as_amounts(training: TrainingSet, lesson: Lesson) -> Lesson:
    """Code the targets as multiples of their mean, so that 0 stays 0 for a log scale."""
    y = training.rows.y[training.rows.labeled]
    coding = ValueCoding()
    coding.scaler_ = affine_scaler(np.zeros(1), np.array([y.mean() or 1.0]))
    return lesson._replace(problem=lesson.problem._replace(Y=coding.encode(y)), coding=coding)


def rank_scaler(training: TrainingSet) -> RankScaler:
    """Mix in up to half of the ranks. Those of few rows are ragged, and bend straight relations."""
    return RankScaler(float(np.interp(training.supply.n_labels, (150, 500), (0, 0.5))))


def coding_of(training: TrainingSet) -> Coding:
    rows = training.rows
    return rows.target.fit_coding(rows.y[rows.labeled], rows.weights[rows.labeled])


def guard_of(training: TrainingSet) -> Guard | None:
    rows = training.rows[training.rows.labeled]
    return Guard().fit(rows.X, rows.y, rows.weights) if rows.target.is_unbounded else None


def scaled_lesson(training: TrainingSet, rows: Rows, scaler: Any) -> Lesson:
    """Fit a scaler to some of the training rows, and return the lesson of their labels."""
    coding = training.shared(coding_of)
    Z = scaler.fit(rows.X, rows.sample_weight).transform(rows.X)
    return Lesson(scaler, pose(rows, Z, coding.encode(rows.y)), coding, training.shared(guard_of))
