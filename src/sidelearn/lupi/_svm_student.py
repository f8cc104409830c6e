"""Distillation's default student, an SVM, whose many trial fits need only held-out scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from sidelearn._core.search import PlattScaler
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import fit_scaler
from sidelearn._data.splits import subsample
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._solvers.arrays import join_rows
from sidelearn._solvers.kernels import expansion, gram
from sidelearn._typing import Array
from sidelearn.lupi._teaching import centered_logs, fix_settings, mixed_copies
from sidelearn.svm._tuned import TunedSVC

_MAX_SETTING_ROWS = 600  # that choose C and gamma for the teacher and for the trial students
_MAX_FULL_SEARCH_COPIES = 1000


def tune_on_sample(svm: TunedSVC, rows: Rows) -> TunedSVC:
    """Return a copy of a default SVM, with C and gamma fixed for the many fits that follow."""
    rows = rows[rows.labeled]
    sample, weights = subsample(rows.weights, _MAX_SETTING_ROWS, rows.y)
    return fix_settings(svm, replace(rows[sample], sample_weight=weights, class_weights=None))


def rounded_soft_labels(svm: TunedSVC, teach: Callable[[Rows], Array], rows: Rows) -> Array:
    """Return what ``X`` predicts of the teacher's probabilities, with the student's kernel.

    An SVM's multipliers at their bound are C times its rows' weights, which are the soft labels.
    The teacher's own would thus be stored, and each is a function of a row's privileged values.
    """
    proba = teach(rows)
    X = fit_scaler(svm.scale, rows.X, rows.sample_weight).transform(rows.X)
    scaled = rows.with_features(X).with_class_weight(None)
    gamma = cast(float, svm.gamma)
    centers, coef, intercept = rounded_kernel_ridge(scaled, gamma, centered_logs(proba))
    return softmax(expansion(X, X[centers], gamma, coef) + intercept, axis=1)


def score_svm_students(
    svm: TunedSVC,
    candidates: list[dict[str, Any]],
    teach: Callable[[Rows], Array],
    train: Rows,
    test: Rows,
) -> Array:
    """Return each candidate's uncalibrated class scores for the test rows, from one kernel."""
    from sidelearn.svm._one_vs_one import worst_decisions

    teacher_proba = teach(train)
    scaler = fit_scaler(svm.scale, train.X, train.sample_weight)
    K = gram(scaler.transform(join_rows([train.X, test.X])), cast(float, svm.gamma))
    tested = len(train) + np.arange(len(test))
    Cs = np.array([svm.C], dtype=float)
    labels = train.with_features(np.empty((len(train), 0)))  # quick to copy
    scores = []
    for settings in candidates:
        origins, copies = mixed_copies(labels, teacher_proba, **settings)
        scores.append(
            worst_decisions(K, origins, copies.y, copies.weights, tested, Cs, train.n_classes)
        )
    return np.concatenate(scores)


def as_student_scores(
    scores: Array, rows: Rows, teacher_proba: Array | None, settings: dict[str, Any]
) -> Array:
    """Turn held-out SVM scores into those of a student that is calibrated on its soft labels."""
    if teacher_proba is None:
        teacher_proba = np.ones_like(scores)
    origins, copies = mixed_copies(rows, teacher_proba, **settings)
    platt = PlattScaler().fit(scores[origins], copies.y, copies.weights)
    return centered_logs(platt.predict_proba(scores))


def narrow_search(svm: TunedSVC, trial: TunedSVC, rows: Rows) -> None:
    """Keep a student of many soft labels to the trial students' kernel, and one wider."""
    if len(rows) * rows.n_classes > _MAX_FULL_SEARCH_COPIES:
        svm.set_params(gamma=np.array([0.25, 1]) * trial.gamma, scale=trial.scale)
