"""Synergy's privileged teacher, and the test of whether ``X_priv`` has anything to teach."""

import numpy as np

from sidelearn._core.platt import PlattScaler
from sidelearn._core.rows import Rows
from sidelearn._core.scaling import RobustScaler
from sidelearn._core.targets.base import Coding
from sidelearn._learners.kernel_average import KernelAverage
from sidelearn._learners.kernel_views import WeightedKernels
from sidelearn._learners.logistic_average import LogisticAverage
from sidelearn._math.kernels import reference_gamma
from sidelearn._teaching.teacher import teach
from sidelearn._typing import Array
from sidelearn.synergy._training import pose

# A labelled row is taught by the teacher and by its label in equal parts. Their errors differ, so
# the mean is less noisy than either.
_TEACHER_SHARE = 0.5
# The held-out R² of y on X_priv, times the number of rows, at which the evidence starts to rise
# from 0, and at which it reaches 1. Shuffled rows seldom reach the first.
_EVIDENCE_RANGE = (3.0, 8.0)


class _AveragedTeacher:
    """The mean of a smooth model and a column-weighted kernel model, on the coded targets."""

    def __init__(self, coding: Coding) -> None:
        self.coding = coding

    def fit_held_out(self, rows: Rows) -> Array:
        problem = pose(rows, rows.X, self.coding.encode(rows.y))
        smooth = LogisticAverage() if rows.n_classes == 2 else KernelAverage()
        self.learners = [smooth, WeightedKernels()]
        answers = np.mean([learner.fit_held_out(problem) for learner in self.learners], axis=0)
        self.platt = None
        if rows.n_classes > 2:  # least squares on indicators is far from probabilities
            self.platt = PlattScaler().fit(answers, problem.Y.argmax(axis=1), problem.weights)
        return self._calibrated(answers)

    def predict(self, X: Array) -> Array:
        return self._calibrated(np.mean([learner.predict(X) for learner in self.learners], axis=0))

    def _calibrated(self, answers: Array) -> Array:
        return answers if self.platt is None else self.platt.predict_proba(answers)


def soft_targets(rows: Rows, coding: Coding, *, sees_X: bool) -> Array:
    """Return the coded targets that the teacher gives rows which have privileged values."""
    inputs = _scaled_privileged(rows)
    if sees_X:
        # Both blocks get the same variance, or a few privileged columns drown among many others.
        blocks = [RobustScaler().fit(rows.X, rows.sample_weight).transform(rows.X), inputs]
        inputs = np.hstack([block * np.sqrt(reference_gamma(block)) for block in blocks])
    answers = teach(_AveragedTeacher(coding), rows.with_features(inputs))
    labeled = rows.labeled
    answers[labeled] += (1 - _TEACHER_SHARE) * (coding.encode(rows.y[labeled]) - answers[labeled])
    return answers


def privileged_evidence(rows: Rows) -> float:
    """Return from 0 to 1 how sure it is that ``X_priv`` has to do with ``y``."""
    rows = rows[rows.labeled & rows.measured]
    if len(rows) <= _EVIDENCE_RANGE[0]:
        return 0.0
    Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    problem = pose(rows, _scaled_privileged(rows), Y)
    errors = ((KernelAverage().fit_held_out(problem) - Y) ** 2).sum(axis=1)
    r2 = 1 - np.average(errors, weights=problem.weights) * reference_gamma(Y, problem.weights)
    return float(np.interp(r2 * problem.weights.sum(), _EVIDENCE_RANGE, (0, 1)))


def _scaled_privileged(rows: Rows) -> Array:
    """Return ``X_priv`` robustly scaled, with a gap at its column's median."""
    return np.nan_to_num(RobustScaler().fit(rows.X_priv, rows.sample_weight).transform(rows.X_priv))
