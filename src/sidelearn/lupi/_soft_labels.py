"""Soft labels, and how any classifier that takes weights can learn from them.

A row's soft label mixes its true label with the teacher's softened probabilities p::

    (1 - imitation) * one_hot(y) + imitation * softmax(log(p) / temperature)

The student gets one copy of the row for each class, weighted by that class's share.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from sidelearn._base.held_out import with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._base.search import Settings
from sidelearn._meta.children import (
    fit_probabilistic,
    learns_from_unlabeled,
    takes_listed_splits,
    with_probabilities,
)
from sidelearn._solvers.arrays import or_ones, safe_log
from sidelearn._splitting.splits import TUNING_FOLDS, check_cv, restrict_cv
from sidelearn._typing import Array, Splits

_MIN_SHARE = 1e-12  # of a row's weight, for a class to get a copy of that row
_MIN_PROBABILITY = 1e-6  # which keeps the logarithm of a tree's 0 within reach of the others


def centered_logs(proba: Array) -> Array:
    """Return log probabilities as class scores: finite, and with a mean of 0 in each row."""
    logs = np.log(proba + _MIN_PROBABILITY)
    return logs - logs.mean(axis=1, keepdims=True)


def weighted_copies(
    rows: Rows,
    teacher_proba: Array,
    settings: Settings,
    *,
    keep_unlabeled: bool = False,
) -> tuple[Array, Rows]:
    """Return which row each copy is of, and the copies: one for each class with a share of it.

    An unlabelled row has the teacher's part alone. If that is nothing, ``keep_unlabeled`` gives
    it one copy without a label.
    """
    imitation = settings["imitation"]
    softened = softmax(safe_log(teacher_proba) / settings["temperature"], axis=1)
    shares = imitation * softened
    labeled = rows.labeled
    shares[labeled, rows.y[labeled]] += 1 - imitation

    # A first column stands for "no label", whose code is -1.
    unlabeled_share = np.zeros(len(rows))
    if keep_unlabeled:
        has_share = (shares > _MIN_SHARE).any(axis=1)
        unlabeled_share[~has_share] = 1
    shares = np.column_stack([unlabeled_share, shares])

    origins, columns = np.nonzero(shares > _MIN_SHARE)
    weights = or_ones(rows.sample_weight, len(rows))[origins] * shares[origins, columns]
    return origins, replace(rows[origins], y=columns - 1, sample_weight=weights)


def training_rows(
    student: Any,
    rows: Rows,
    teacher_proba: Array | None,
    settings: Settings,
) -> Rows:
    """Return what an unfitted student learns from, and renumber its ``cv`` to match."""
    rows = rows.with_features(rows.X)
    keep_unlabeled = learns_from_unlabeled(student)

    if teacher_proba is None or not settings["imitation"]:
        used = np.flatnonzero(rows.labeled | keep_unlabeled)
        for part in takes_listed_splits(student):
            part.cv = restrict_cv(part.cv, used, len(rows))
        return rows[used]

    # The copies of a row must stay together in any split that the student makes.
    origins, copies = weighted_copies(rows, teacher_proba, settings, keep_unlabeled=keep_unlabeled)
    for part in takes_listed_splits(student):
        if not isinstance(part.cv, int | None):
            part.cv = _splits_of_copies(part.cv, rows, origins)

    groups = rows.groups_or_copies()
    if groups is None:
        return replace(copies, groups=origins)
    return replace(copies, groups=groups[origins])


def _splits_of_copies(cv: Any, rows: Rows, origins: Array) -> Splits:
    """Split the rows by ``cv``, and put every copy where its row is."""
    labeled = np.flatnonzero(rows.labeled)
    unlabeled = np.flatnonzero(~rows.labeled)
    of_labeled = replace(rows, cv=check_cv(cv))[labeled].splits()

    splits = []
    for train, test in with_unlabeled(of_labeled, labeled, unlabeled, rows):
        in_train = np.isin(origins, train)
        in_test = np.isin(origins, test)
        splits.append((np.flatnonzero(in_train), np.flatnonzero(in_test)))
    return splits


def fit_student(student: Any, rows: Rows, teacher_proba: Array | None, settings: Settings) -> Any:
    """Fit a clone of the user's student to the soft labels."""
    student = with_probabilities(clone(student), rows.cv)
    training = training_rows(student, rows, teacher_proba, settings)

    # The groups that only hold copies together are ours, so they are no cause for a warning.
    return fit_probabilistic(student, training, warn=rows.groups is not None)


def score_students(
    student: Any,
    candidates: list[Settings],
    train: Rows,
    teacher_proba: Array,
    X: Array,
) -> Array:
    """Fit the user's student for each candidate, and return its class scores for ``X``."""
    train = train.with_plain_folds(TUNING_FOLDS)
    scores = []
    for settings in candidates:
        fitted = fit_student(student, train, teacher_proba, settings)
        scores.append(centered_logs(train.target.predictions_of(fitted, X)))
    return np.array(scores)
