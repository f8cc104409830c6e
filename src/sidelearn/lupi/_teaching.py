"""The steps of distillation. In these rows, ``X_priv`` is all that the teacher sees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from sidelearn._core.children import (
    fit_child,
    fit_probabilistic,
    learns_from_unlabeled,
    named_columns,
    takes_listed_splits,
    with_probabilities,
)
from sidelearn._core.search import Search
from sidelearn._data import held_out as teaching
from sidelearn._data.features import densify
from sidelearn._data.held_out import pool_held_out, predict_held_out, with_unlabeled
from sidelearn._data.labels import or_ones
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import resolve_scale
from sidelearn._data.splits import TUNING_FOLDS, check_cv, restrict_cv
from sidelearn._data.targets import Classes
from sidelearn._solvers.arrays import safe_log
from sidelearn._typing import Array
from sidelearn.svm._grid import MAX_TUNING_ROWS, held_out_scores
from sidelearn.svm._tuned import TunedSVC

_MIN_SHARE = 1e-12  # of a row's weight, for a class to get a copy of that row
_MIN_PROBABILITY = 1e-6


def fix_settings(model: Any, rows: Rows) -> Any:
    """Tune a `TunedSVC` once, and fix its settings for the many fits that follow."""
    if not isinstance(model, TunedSVC):
        return model
    tuned = fit_child(clone(model), rows[rows.labeled])
    scale = resolve_scale(model.scale, model.gamma)
    return clone(model).set_params(scale=scale, **tuned.best_params_)


def teacher_view(rows: Rows) -> Rows:
    return rows.with_features(rows.X_priv).with_class_weight(None)


class _ClassifierTeacher:
    """A classifier as a teacher. The default one is an SVM with fixed settings."""

    def __init__(self, classifier: Any, is_default: bool, all_rows: Rows) -> None:
        self.classifier = classifier
        self.is_default = is_default
        self.all_rows = all_rows
        self.labeled = np.flatnonzero(all_rows.labeled)
        self.unlabeled = np.flatnonzero(~all_rows.labeled & learns_from_unlabeled(classifier))

    def fit_held_out(self, rows: Rows) -> Array:
        if self.is_default and len(rows) <= MAX_TUNING_ROWS:
            held_out, tested = _calibrate_held_out(self.classifier, rows)
        else:
            splits = rows.splits()
            widened = with_unlabeled(splits, self.labeled, self.unlabeled, self.all_rows)
            by_split = predict_held_out(
                lambda train, test: self._fit_predict(train, test.X), self.all_rows, widened
            )
            held_out, tested = pool_held_out(by_split, splits, len(rows))
        # A row that cv never holds out keeps its label.
        held_out[~tested] = np.eye(rows.n_classes)[rows.y[~tested]]
        return held_out

    def predict(self, X: Array) -> Array:
        return self._fit_predict(self.all_rows[np.append(self.labeled, self.unlabeled)], X)

    def _fit_predict(self, train: Rows, X: Array) -> Array:
        model = fit_probabilistic(clone(self.classifier), train.with_plain_folds(TUNING_FOLDS))
        return train.target.predictions_of(model, named_columns(model, X))


def soft_labels(teacher: Any, rows: Rows, *, is_default: bool) -> Array:
    """Return for each row the probabilities of teachers that were trained without it.

    They are NaN for a row that has neither a label nor a privileged value.
    """
    taught = ~np.isnan(densify(rows.X_priv[:, -1:])[:, 0])
    seen = teacher_view(rows[taught])
    proba = np.full((len(rows), rows.n_classes), np.nan)
    proba[taught] = teaching.teach(_ClassifierTeacher(teacher, is_default, seen), seen)
    return proba / proba.sum(axis=1, keepdims=True)


def _calibrate_held_out(svm: TunedSVC, rows: Rows) -> tuple[Array, Array]:
    """Return an SVM's held-out probabilities from one kernel, and which rows have them."""
    search = Search.plan(rows, len(rows))
    by_split = held_out_scores(search, np.array([svm.C]), np.array([svm.gamma]))
    scores, was_held_out = search.pool(by_split, 0)
    proba = np.zeros((len(rows), rows.n_classes))
    proba[search.positions] = search.calibrate(by_split, 0, None).predict_proba(scores)
    return proba, np.isin(np.arange(len(rows)), search.positions[was_held_out])


def mixed_copies(
    rows: Rows, teacher_proba: Array, imitation: float, temperature: float, keep_all: bool = False
) -> tuple[Array, Rows]:
    """Return which row each copy is of, and the copies: one for each class with a share of it.

    The shares mix the true label and the teacher's probabilities. An unlabelled row has the
    teacher's part alone. If that is nothing, ``keep_all`` gives it one copy without a label.
    """
    mix = imitation * softmax(safe_log(teacher_proba) / temperature, axis=1)
    mix[rows.labeled, rows.y[rows.labeled]] += 1 - imitation
    mix = np.column_stack([keep_all & ~(mix > _MIN_SHARE).any(axis=1), mix])
    origins, codes = np.nonzero(mix > _MIN_SHARE)
    weights = or_ones(rows.sample_weight, len(rows))[origins] * mix[origins, codes]
    return origins, replace(rows[origins], y=codes - 1, sample_weight=weights)


def fit_student(
    student: Any, rows: Rows, teacher_proba: Array | None, imitation: float, temperature: float
) -> Any:
    """Fit a student to the `mixed_copies` of the rows."""
    rows = rows.with_features(rows.X)
    student = with_probabilities(clone(student), rows.cv)
    keep_all = learns_from_unlabeled(student)
    if not imitation or teacher_proba is None:
        used = np.flatnonzero(rows.labeled | keep_all)
        for part in takes_listed_splits(student):
            part.cv = restrict_cv(part.cv, used, len(rows))
        return fit_probabilistic(student, rows[used])
    origins, copies = mixed_copies(rows, teacher_proba, imitation, temperature, keep_all)
    labeled = np.flatnonzero(rows.labeled)
    unlabeled = np.flatnonzero(~rows.labeled)
    # The copies of a row must stay together in any split that the student makes.
    for part in takes_listed_splits(student):
        if not (part.cv is None or isinstance(part.cv, int)):
            splits = replace(rows, cv=check_cv(part.cv))[labeled].splits()
            splits = with_unlabeled(splits, labeled, unlabeled, rows)
            part.cv = [
                tuple(np.flatnonzero(np.isin(origins, side)) for side in split) for split in splits
            ]
    units = rows.groups_or_copies()
    copies = replace(copies, groups=origins if units is None else units[origins])
    return fit_probabilistic(student, copies, warn=rows.groups is not None)


def score_students(
    student: Any,
    candidates: list[dict[str, float]],
    teach: Callable[[Rows], Array],
    train: Rows,
    test: Rows,
) -> Array:
    """Return each candidate's class scores for the test rows, which no teacher saw either."""
    teacher_proba = teach(train)
    train = train.with_plain_folds(TUNING_FOLDS)
    students = (fit_student(student, train, teacher_proba, **settings) for settings in candidates)
    return np.array([student_scores(model, test.X, test.classes) for model in students])


def student_scores(student: Any, X: Array, classes: Any) -> Array:
    """Return a student's log probabilities, centred and kept from running to minus infinity."""
    return centered_logs(Classes(classes).predictions_of(student, X))


def centered_logs(proba: Array) -> Array:
    logs = np.log(proba + _MIN_PROBABILITY)
    return logs - logs.mean(axis=1, keepdims=True)
