"""Teaching a pool: a teacher labels the unlabelled rows from ``X_priv``, and a student learns them.

This joins the two papers. It serves where labels are too few to tune distillation by, and a view
such as an embedding is affordable for the training pool but not for every new row::

    1. A transductive teacher guesses the class of each row that has privileged values.
    2. A trial student learns four fifths of the guesses from X, and is tested on the rest.
    3. If it passes, the student learns all guesses. If not, it learns the labels alone.

The test needs no label. A useless view gives guesses that X cannot predict, and a weak one leaves
T-ELM less sure than X does. Where labels can be held out, the student must also promise to do
about as well as one that learns from them alone.

The student gets classes and no probabilities. So it tells of a row's privileged values only what a
label would.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sidelearn._base.held_out import sole_rows
from sidelearn._base.rows import Header, Rows
from sidelearn._learners.words import WordClassifier, holds_words
from sidelearn._meta.children import (
    fit_child,
    fit_probabilistic,
    learns_from_unlabeled,
    named_columns,
)
from sidelearn._solvers.arrays import class_scores, has_nan, spread_columns
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.softmax import fit_softmax
from sidelearn._splitting.splits import DEFAULT_FOLDS, TUNING_FOLDS
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Seed
from sidelearn.elm._elm import ELMClassifier
from sidelearn.lupi._soft_labels import centered_logs
from sidelearn.lupi._teacher import teacher_features
from sidelearn.transductive._telm import TELMClassifier

_FEW_LABELS = 8  # a class, on average; with fewer, a search among settings is mostly chance
_MIN_POOL = 50  # rows, of which a fifth can still show that a view is useful
_TEST_SHARE = 0.2
_STUDENT_UNITS = 500

# The student must agree with the teacher by so much more than chance, as Cohen's kappa and in
# standard errors.
_MIN_KAPPA = 0.15
_MIN_STANDARD_ERRORS = 2.5

# Words can learn a share of almost any guesses. So where no held-out label can judge the teacher,
# they must learn most: useful embeddings gave over 0.7, and views that did harm at most 0.51.
_MIN_KAPPA_OF_WORDS = 0.55

_MIN_HELD_OUT_LABELS = 10  # whose accuracy says anything
_FULL_CONFIDENCE = 0.85  # about the most that T-ELM gives clear clusters, without those
_TEACHERS_MODESTY = 0.05  # by which its confidence tends to fall short of its accuracy
_MIN_SLOPE = 0.01


class Student(NamedTuple):
    """A fitted student, and the calibration of its `student_scores`.

    Attributes
    ----------
    teacher_proba : ndarray of shape (n_rows, n_classes) or None
        NaN for a row without privileged values. None if the student learned the labels alone.
    """

    model: Any
    platt: PlattScaler | None = None
    teacher_proba: Array | None = None


def has_few_labels(rows: Rows) -> bool:
    n_labels = np.count_nonzero(rows.labeled & (rows.weights > 0))
    return bool(n_labels < _FEW_LABELS * rows.n_classes)


def has_pool(rows: Rows) -> bool:
    """Tell whether there is a pool to teach, and ordinary distillation is ill suited to it."""
    measured = rows.measured & (rows.weights > 0)
    known = rows.y[measured & rows.labeled]
    n_pool = int(np.count_nonzero(measured & ~rows.labeled))

    is_teachable = len(np.unique(known)) == rows.n_classes and n_pool >= max(len(known), _MIN_POOL)
    return is_teachable and (has_few_labels(rows) or holds_words(rows.X))


def teach_pool(
    rows: Rows,
    *,
    teacher: Any = None,
    student: Any = None,
    with_X: bool = False,
    random_state: Seed = None,
) -> Student | None:
    """Return the taught student, or None if it fails the test.

    Parameters
    ----------
    rows : Rows
        For which `has_pool` holds.
    teacher, student : classifier, optional
        The user's, which are cloned. The default teacher is T-ELM on ``X_priv`` alone.
    with_X : bool
        Whether the user's teacher sees ``X`` beside ``X_priv``.
    """
    used = rows.weights > 0
    teacher_proba = np.full((len(rows), rows.n_classes), np.nan)
    measured = used & rows.measured
    teacher_proba[measured] = _teacher_proba(rows[measured], teacher, with_X, random_state)

    pool = np.flatnonzero(measured & ~rows.labeled)
    codes = rows.y.copy()
    codes[pool] = teacher_proba[pool].argmax(axis=1)
    taught = replace(rows.with_features(rows.X), y=codes)
    is_taught = used & taught.labeled

    # Test a trial student on rows of the pool.
    test = _test_rows(rows, pool)
    is_trained = is_taught.copy()
    is_trained[test] = False
    trial = _fit_student(student, taught[is_trained], random_state)
    scores = student_scores(trial, rows.classes, rows.X[test])
    predicted = scores.argmax(axis=1)
    if not _agree_beyond_chance(predicted, codes[test], rows.n_classes, _least_kappa(rows)):
        return None

    # Our teacher is calibrated, so its probabilities tell how often the student is right.
    if teacher is None:
        if not _rivals_standard_view(teacher_proba[pool], rows[measured], random_state):
            return None

        expected_accuracy = teacher_proba[test, predicted].mean()
        if not _rivals_labels_alone(expected_accuracy, rows, student, random_state):
            return None

    model = _fit_student(student, taught[is_taught], random_state)
    return Student(model, _calibration(scores, teacher_proba[test]), teacher_proba)


def learn_labels_alone(rows: Rows, *, student: Any = None, random_state: Seed = None) -> Student:
    """Return the student that learns from ``X`` and the labels, as if there were no teacher.

    By default it is logistic regression on words, and on other columns T-ELM.
    """
    if student is None:
        student = TELMClassifier(unlabeled=None, random_state=random_state)
        if holds_words(rows.X):
            student = WordClassifier(loss="log")

    used = rows.weights > 0
    if not learns_from_unlabeled(student):
        used &= rows.labeled
    training = rows.with_features(rows.X)[used].with_plain_folds(TUNING_FOLDS)
    return Student(fit_probabilistic(clone(student), training))


def student_scores(model: Any, classes: Array, X: Array) -> Array:
    """Return a fitted student's class scores, which need not be probabilities."""
    if hasattr(model, "predict_proba") or not hasattr(model, "decision_function"):
        return centered_logs(Classes(classes).predictions_of(model, X))
    return class_scores(model.decision_function(X))


def _teacher_proba(rows: Rows, teacher: Any, with_X: bool, random_state: Seed) -> Array:
    """Fit the teacher to rows that have privileged values, and return their probabilities."""
    features = teacher_features(
        rows.X,
        rows.X_priv,
        sample_weight=rows.sample_weight,
        with_X=with_X and teacher is not None,
        balance=False,
    )
    seen = rows.with_features(features).with_class_weight(None).with_plain_folds(TUNING_FOLDS)

    if teacher is None:
        return _label_distributions(seen, random_state)

    training = seen
    if not learns_from_unlabeled(teacher):
        training = seen[seen.labeled]
    fitted = fit_probabilistic(clone(teacher), training)

    if isinstance(fitted, TELMClassifier):
        return spread_columns(fitted.label_distributions_, fitted.classes_, rows.classes)
    return rows.target.predictions_of(fitted, named_columns(fitted, features))


def _label_distributions(rows: Rows, random_state: Seed) -> Array:
    """Guess the true classes. Weights say what an error costs, so they are for the student."""
    rows = replace(rows, sample_weight=None, class_weights=None, header=Header(), sources=None)
    telm = TELMClassifier(unlabeled=None, random_state=random_state)
    return telm.fit_rows(rows).label_distributions_


def _rivals_standard_view(pool_proba: Array, rows: Rows, random_state: Seed) -> bool:
    """Tell whether T-ELM is surer of the pool from ``X_priv`` than from ``X``.

    Its confidence estimates its accuracy even with one label a class. On words it is too slow, so
    they have a stricter test of agreement instead.
    """
    if holds_words(rows.X) or has_nan(rows.X):
        return True

    standard = rows.with_features(rows.X)
    from_standard = _label_distributions(standard, random_state)[~rows.labeled]
    to_beat = from_standard.max(axis=1).mean()
    if _count_held_out(rows) < _MIN_HELD_OUT_LABELS:
        to_beat = min(to_beat, _FULL_CONFIDENCE)
    return bool(pool_proba.max(axis=1).mean() > to_beat)


def _fit_student(student: Any, rows: Rows, random_state: Seed) -> Any:
    """Fit a student to labels and guesses. It is calibrated afterwards, so it is not wrapped."""
    if student is None:
        student = ELMClassifier(_STUDENT_UNITS, random_state=random_state)
        if holds_words(rows.X):
            student = WordClassifier(loss="squared")

    rows = rows.with_plain_folds(TUNING_FOLDS)
    if learns_from_unlabeled(student):
        return fit_probabilistic(clone(student), rows)
    return fit_child(clone(student), rows)


def _test_rows(rows: Rows, pool: Array) -> Array:
    """Draw a share of the pool, in whole groups if there are enough of those."""
    units = np.arange(len(pool))
    if rows.groups is not None and len(np.unique(rows.groups[pool])) >= 1 / _TEST_SHARE:
        _, units = np.unique(rows.groups[pool], return_inverse=True)

    ranks = np.random.default_rng(0).permutation(units.max() + 1)
    return pool[ranks[units] < _TEST_SHARE * len(ranks)]


def _least_kappa(rows: Rows) -> float:
    if holds_words(rows.X) and _count_held_out(rows) < _MIN_HELD_OUT_LABELS:
        return _MIN_KAPPA_OF_WORDS
    return _MIN_KAPPA


def _count_held_out(rows: Rows) -> int:
    """Count the labels that can be held out, as they are not their class's only one."""
    return int(np.count_nonzero(rows.labeled & (rows.weights > 0) & ~sole_rows(rows)))


def _agree_beyond_chance(first: Array, second: Array, n_classes: int, kappa: float) -> bool:
    n_rows = len(first)
    first_shares = np.bincount(first, minlength=n_classes) / n_rows
    second_shares = np.bincount(second, minlength=n_classes) / n_rows
    by_chance = first_shares @ second_shares

    excess = np.mean(first == second) - by_chance
    standard_error = np.sqrt(by_chance * (1 - by_chance) / n_rows)
    least = max(kappa * (1 - by_chance), _MIN_STANDARD_ERRORS * standard_error)
    return bool(excess > least)


def _rivals_labels_alone(accuracy: float, rows: Rows, student: Any, random_state: Seed) -> bool:
    """Compare an accuracy with the cross-validated one of the student without a teacher.

    With few labels the teacher gets the benefit of the doubt. With many it must be clearly better,
    since ordinary distillation is then the alternative.
    """
    if _count_held_out(rows) < _MIN_HELD_OUT_LABELS:
        return True

    labeled = rows.with_features(rows.X)[rows.labeled & (rows.weights > 0)]
    can_be_held_out = ~sole_rows(labeled)
    are_right = []
    for train, test in replace(labeled, cv=DEFAULT_FOLDS).splits():
        test = test[can_be_held_out[test]]
        if len(test) and len(np.unique(labeled.y[train])) == rows.n_classes:
            model = _fit_student(student, labeled[train], random_state)
            scores = student_scores(model, rows.classes, labeled.X[test])
            are_right += (scores.argmax(axis=1) == labeled.y[test]).tolist()
    if not are_right:
        return True

    # By Laplace's rule of succession, so that a perfect score has a standard error too.
    alone = (sum(are_right) + 1) / (len(are_right) + 2)
    standard_error = np.sqrt(alone * (1 - alone) / len(are_right))
    if has_few_labels(rows):
        return bool(accuracy + _TEACHERS_MODESTY > alone - standard_error)
    return bool(accuracy > alone + standard_error)


def _calibration(scores: Array, teacher_proba: Array) -> PlattScaler:
    """Fit the temperature at which held-out scores best match the teacher's probabilities."""
    n_rows, n_classes = scores.shape
    spread = scores.std(axis=1).mean() or 1.0
    theta = fit_softmax(
        scores.T[np.newaxis].astype(np.float64) / spread,
        teacher_proba.T,
        np.full(n_rows, 1 / n_rows),
        min_slope=_MIN_SLOPE,
        intercepts=False,
    )

    platt = PlattScaler()
    platt.slope_ = float(theta[0, 0] / spread)
    platt.intercepts_ = np.zeros(n_classes)
    return platt
