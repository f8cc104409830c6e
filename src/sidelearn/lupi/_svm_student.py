"""The default student of distillation: an SVM on the weighted copies of the rows.

With many classes those copies are many, and every pair of classes has two of each row. They are
then solved as soft labels (`sidelearn._solvers.soft_svm`), which gives the same SVM sooner.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows, read_rows
from sidelearn._base.scorers import UserTable, takes_weights
from sidelearn._base.search import HeldOut, Search, Settings
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._runtime import row_blocks
from sidelearn._solvers import kernels
from sidelearn._solvers.arrays import join_rows
from sidelearn._solvers.scaling import Standardizer, fit_scaler
from sidelearn._solvers.svm import worst_decisions
from sidelearn._splitting.copies import number_equal_rows
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.parameters import resolve_scale
from sidelearn.lupi._base import fit_default_svm
from sidelearn.lupi._soft_labels import centered_logs, training_rows, weighted_copies
from sidelearn.svm._grid import check_search_size
from sidelearn.svm._scaled import worst_of_pairs
from sidelearn.svm._tuned import MAX_TUNING_ROWS, TunedSVC

_MAX_FULL_SEARCH_COPIES = 1000  # with more, the student tries only two widths
_MANY_CLASSES = 10  # with fewer, the pairs of classes take little of the time


def _solves_soft_labels(rows: Rows) -> bool:
    """Tell whether that solver pays. It needs the whole kernel matrix of the rows."""
    return rows.n_classes >= _MANY_CLASSES and len(rows) <= MAX_TUNING_ROWS


def round_probabilities(trial: TunedSVC, rows: Rows, teacher_proba: Array) -> Array:
    """Return what ``X`` predicts of the teacher's probabilities, with the student's kernel.

    An SVM's multipliers at their bound are C times its rows' weights, which are the soft labels.
    The teacher's own would thus be stored, and each is a function of a row's privileged values.
    """
    gamma: Any = trial.gamma
    X = fit_scaler(trial.scale, rows.X, rows.sample_weight).transform(rows.X)
    scaled = rows.with_features(X).with_class_weight(None)

    centers, coef, intercept = rounded_kernel_ridge(scaled, gamma, centered_logs(teacher_proba))
    logits = kernels.expansion(X, X[centers], gamma, coef) + intercept
    return softmax(logits, axis=1)


def score_svm_students(
    trial: Any,
    candidates: list[Settings],
    train: Rows,
    teacher_proba: Array,
    X: Array,
) -> Array:
    """Return each candidate's uncalibrated class scores for ``X``, from one kernel matrix.

    ``trial`` is an SVM with C and gamma fixed.
    """
    scaler = fit_scaler(trial.scale, train.X, train.sample_weight)
    K = kernels.gram(scaler.transform(join_rows([train.X, X])), trial.gamma)
    test = np.arange(len(train), len(K))
    Cs = np.array([trial.C], dtype=float)
    labels = train.with_features(np.empty((len(train), 0)))  # quick to copy

    scores = []
    for settings in candidates:
        origins, copies = weighted_copies(labels, teacher_proba, settings)
        if settings["imitation"] and _solves_soft_labels(train):
            from sidelearn._solvers.soft_svm import soft_worst_decisions

            weights = _weight_table(copies, origins, len(K))
            found = soft_worst_decisions(K, weights, test, Cs)
        else:
            found = worst_decisions(K, origins, copies.y, copies.weights, test, Cs, train.n_classes)
        scores.append(found)
    return np.concatenate(scores)


def fit_svm_student(
    student: TunedSVC,
    trial: Any,
    rows: Rows,
    teacher_proba: Array | None,
    settings: Settings,
    table: UserTable,
) -> Any:
    """Tune and fit the student on the soft labels. ``trial`` has the best plain SVM's settings."""
    params = student.get_params() | {"cv": rows.cv}
    kind: type[TunedSVC] = TunedSVC

    if settings["imitation"]:
        if not takes_weights(student.scoring):  # without weights, a row would be of every class
            params.update(C=trial.C, gamma=trial.gamma, scale=trial.scale, scoring=None)
        elif len(rows) * rows.n_classes > _MAX_FULL_SEARCH_COPIES:
            params.update(gamma=np.array([0.25, 1]) * trial.gamma, scale=trial.scale)
        if _solves_soft_labels(rows):
            kind = SoftLabelSVC

    student = kind(**params)
    training = training_rows(student, rows, teacher_proba, settings)
    if training.is_weighted:
        training = replace(training, sample_weight=training.weights, class_weights=None)
    return fit_default_svm(student, replace(training, cv=student.cv), table)


class SoftLabelSVC(TunedSVC):
    """A `TunedSVC` for rows that recur with each of many classes."""

    def _held_out_scores(self, search: Search, Cs: Array, gammas: Array) -> HeldOut:
        from sidelearn._solvers.soft_svm import soft_worst_decisions

        check_search_size(search, n_cells=len(Cs) * len(gammas))
        X, origins = _distinct_rows(search.rows.X)
        distances = kernels.squared_distances(X, dtype=np.float32)
        by_gamma = [kernels.rbf(distances, gamma) for gamma in gammas]
        rising, position = np.unique(Cs, return_inverse=True)

        held_out = []
        for train, test in search.splits:
            weights = _weight_table(search.rows[train], origins[train], len(distances))
            tested, of_copy = np.unique(origins[test], return_inverse=True)

            found = [soft_worst_decisions(K, weights, tested, rising) for K in by_gamma]
            scores = np.stack(found, axis=1)[position]  # by C, gamma, test row and class
            held_out.append(scores.reshape(-1, *scores.shape[2:])[:, of_copy])
        return held_out

    def _refit(self, rows: Rows) -> "PairwiseSVM":
        winner = PairwiseSVM(
            C=self.best_params_["C"],
            gamma=self.best_params_["gamma"],
            scale=resolve_scale(self.scale, self.gamma),
        )
        return winner.fit_scaled(rows[rows.weights > 0], self.scaler_)


class PairwiseSVM(ClassifierMixin, Estimator):
    """The ``best_estimator_`` of `SoftLabelSVC`: an RBF SVM for each pair of classes.

    Attributes
    ----------
    support_vectors_ : ndarray of shape (n_rows, n_features)
        The distinct training rows, scaled.
    dual_coef_ : ndarray of shape (n_pairs, n_rows)
    intercept_ : ndarray of shape (n_pairs,)
    """

    def __init__(self, *, C: float = 1.0, gamma: float = 1.0, scale: bool | str = "robust") -> None:
        self.C = C
        self.gamma = gamma
        self.scale = scale

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        rows = read_rows(X, y, target=Classes(), sample_weight=sample_weight)
        scaler = fit_scaler(self.scale, rows.X, rows.sample_weight)
        scaled = rows.with_features(scaler.transform(rows.X))
        return self.fit_scaled(scaled, scaler)

    def fit_scaled(self, rows: Rows, scaler: Standardizer) -> Self:
        """Fit to rows that have been through ``scaler``."""
        from sidelearn._solvers.soft_svm import present_classes, solve_pairs

        self._record_inputs(rows)
        self.scaler_ = scaler
        self.support_vectors_, origins = _distinct_rows(rows.X)
        K = kernels.gram(self.support_vectors_, self.gamma)

        weights = _weight_table(rows, origins, len(K))
        self.classes_ = rows.classes[present_classes(weights)]

        coef = []
        intercepts = []
        for _, _, (_, states, offsets) in solve_pairs(K, weights, np.array([float(self.C)])):
            coef.append(states[0, 0])
            intercepts.append(offsets[0])
        self.dual_coef_ = np.array(coef)
        self.intercept_ = np.array(intercepts)
        return self

    def worst_decisions(self, X: Array) -> Array:
        """Return for scaled rows each class's least decision value against another."""
        sums = kernels.expansion(X, self.support_vectors_, self.gamma, self.dual_coef_.T)
        first, second = np.triu_indices(len(self.classes_), 1)
        return worst_of_pairs((sums + self.intercept_).T, first, second)

    def decision_function(self, X: Data) -> Array:
        X = check_new_rows(self, X)
        X = self.scaler_.transform(X)
        blocks = row_blocks(X.shape[0], 24 * len(self.classes_) ** 2)
        return np.vstack([self.worst_decisions(X[block]) for block in blocks])

    def predict(self, X: Data) -> Array:
        best = self.decision_function(X).argmax(axis=1)
        return self.classes_[best]


def _distinct_rows(X: Array) -> tuple[Array, Array]:
    """Return the distinct rows, and which of them each row is."""
    origins = number_equal_rows(X)
    _, first = np.unique(origins, return_index=True)
    return X[first], origins


def _weight_table(copies: Rows, origins: Array, n_rows: int) -> Array:
    """Return the total weight of the copies, by class and by the row that they are of."""
    table = np.zeros((copies.n_classes, n_rows))
    np.add.at(table, (copies.y, origins), copies.weights)
    return table
