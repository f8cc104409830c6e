"""Synergy's privileged teacher, and the test of whether ``X_priv`` has anything to teach."""

import numpy as np
from scipy.special import softmax

from sidelearn._core.search import PlattScaler
from sidelearn._data.held_out import teach
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.targets import Coding
from sidelearn._learners.base import LeaveOutLearner
from sidelearn._learners.gaussian_process import GaussianProcess
from sidelearn._learners.kernels import KernelAverage
from sidelearn._learners.linear import LogisticAverage, RidgeAverage
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.synergy._training import pose

# A labelled row is taught by the teacher and by its label in equal parts. Their errors differ, so
# the mean is less noisy than either.
_TEACHER_SHARE = 0.5
# The held-out R² of y on X_priv, times the number of rows, at which the evidence starts to rise
# from 0, and at which it reaches 1. Shuffled rows seldom reach the first.
_EVIDENCE_RANGE = (3.0, 8.0)


def linear_learner(rows: Rows) -> LeaveOutLearner:
    return LogisticAverage() if rows.n_classes == 2 else RidgeAverage()


class Teacher:
    """A linear model and a Gaussian process, weighed by their leave-one-out errors."""

    def __init__(self, coding: Coding, process: GaussianProcess) -> None:
        self.coding = coding
        self.process = process

    def fit_held_out(self, rows: Rows) -> Array:
        problem = pose(rows, rows.X, self.coding.encode(rows.y))
        self.learners = [linear_learner(rows), self.process]
        held_out = np.array([learner.fit_held_out(problem) for learner in self.learners])
        errors = np.average(((held_out - problem.Y) ** 2).sum(axis=2), 1, problem.weights)
        self.shares = softmax(-np.sqrt(len(rows)) * np.log(errors + 1e-300))
        answers = np.tensordot(self.shares, held_out, 1)
        self.platt = None
        if rows.n_classes > 2:  # least squares on indicators is far from probabilities
            self.platt = PlattScaler().fit(answers, problem.Y.argmax(axis=1), problem.weights)
        return self._calibrated(answers)

    def predict(self, X: Array) -> Array:
        answers = [learner.predict(X) for learner in self.learners]
        return self._calibrated(np.tensordot(self.shares, answers, 1))

    def _calibrated(self, answers: Array) -> Array:
        return answers if self.platt is None else self.platt.predict_proba(answers)


def soft_targets(teacher: Teacher, rows: Rows, inputs: Array) -> Array:
    """Fit the teacher to its ``inputs``, and return the coded targets that it gives the rows."""
    answers = teach(teacher, rows.with_features(inputs))
    labels = teacher.coding.encode(rows.y[rows.labeled])
    answers[rows.labeled] = _TEACHER_SHARE * answers[rows.labeled] + (1 - _TEACHER_SHARE) * labels
    return answers


def privileged_evidence(rows: Rows) -> float:
    """Return from 0 to 1 how sure it is that ``X_priv`` has to do with ``y``."""
    rows = rows[rows.labeled & rows.measured]
    if len(rows) <= _EVIDENCE_RANGE[0]:
        return 0.0
    Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    problem = pose(rows, scaled_privileged(rows), Y)
    errors = ((KernelAverage().fit_held_out(problem) - Y) ** 2).sum(axis=1)
    r2 = 1 - np.average(errors, weights=problem.weights) * reference_gamma(Y, problem.weights)
    return float(np.interp(r2 * problem.weights.sum(), _EVIDENCE_RANGE, (0, 1)))


def scaled_privileged(rows: Rows) -> Array:
    """Return ``X_priv`` robustly scaled, with a gap at its column's median."""
    return np.nan_to_num(RobustScaler().fit(rows.X_priv, rows.sample_weight).transform(rows.X_priv))
