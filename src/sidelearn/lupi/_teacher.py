"""The teacher of distillation: what it sees, and its probabilities for the training rows.

Unlike the paper's, each row's probabilities come from a teacher that was fitted without that row.
One that had seen the label would only repeat it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from sidelearn._base.held_out import pool_held_out, predict_held_out, with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search
from sidelearn._meta.children import fit_probabilistic, learns_from_unlabeled, named_columns
from sidelearn._solvers.arrays import join_columns
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._splitting.splits import TUNING_FOLDS
from sidelearn._typing import Array
from sidelearn._validation.privileged import measured_means
from sidelearn.lupi._base import fit_default_svm
from sidelearn.svm._grid import held_out_scores
from sidelearn.svm._tuned import MAX_TUNING_ROWS


def teacher_features(
    X: Array,
    X_priv: Array,
    *,
    sample_weight: Array | None,
    with_X: bool,
    balance: bool,
) -> Array:
    """Return what the teacher sees. A missing privileged value takes its column's mean.

    ``balance`` gives ``X`` and ``X_priv`` the same total variance, so that many standard columns
    cannot dominate a kernel.
    """
    means = measured_means(X_priv, sample_weight)
    blocks = [np.where(np.isnan(X_priv), means, X_priv)]
    if with_X:
        blocks.insert(0, X)

    if balance:
        blocks = [_with_unit_variance(block, sample_weight) for block in blocks]
    return join_columns(blocks)


def _with_unit_variance(X: Array, sample_weight: Array | None) -> Array:
    scaled = RobustScaler().fit(X, sample_weight).transform(X)
    return scaled * np.sqrt(reference_gamma(scaled, sample_weight))


@dataclass
class Teacher:
    """A classifier, and the rows that it can teach.

    Attributes
    ----------
    model : classifier
        Unfitted.
    is_default : bool
        Whether it is our own SVM, with C and gamma fixed and no scaling.
    rows : Rows
        All training rows, with the `teacher_features` as their ``X``.
    measured : ndarray of bool
        Which of them have a privileged value.
    """

    model: Any
    is_default: bool
    rows: Rows
    measured: Array

    def probabilities(self, positions: Array) -> Array:
        """Learn from the rows at these positions alone, and return their held-out probabilities.

        They are NaN for a row that has neither a label nor a privileged value.
        """
        rows = self.rows[positions]
        labeled = np.flatnonzero(rows.labeled)
        unlabeled = np.flatnonzero(~rows.labeled & self.measured[positions])

        lent = np.array([], dtype=int)
        if learns_from_unlabeled(self.model):
            lent = unlabeled

        # A row that cv never holds out keeps its label.
        proba = np.full((len(rows), rows.n_classes), np.nan)
        proba[labeled] = np.eye(rows.n_classes)[rows.y[labeled]]

        if self.is_default and len(labeled) <= MAX_TUNING_ROWS:
            tested, held_out = self._cross_validate_svm(rows[labeled])
        else:
            tested, held_out = self._cross_validate(rows, labeled, lent)
        proba[labeled[tested]] = held_out

        if len(unlabeled):
            train = rows[np.append(labeled, lent)]
            proba[unlabeled] = self._fit_predict(train, rows[unlabeled])
        return proba / proba.sum(axis=1, keepdims=True)

    def _cross_validate(self, rows: Rows, labeled: Array, lent: Array) -> tuple[Array, Array]:
        """Return which of the labelled rows were held out, and their probabilities."""
        splits = rows[labeled].splits()
        widened = with_unlabeled(splits, labeled, lent, rows)
        by_split = predict_held_out(self._fit_predict, rows, widened)

        proba, is_tested = pool_held_out(by_split, splits, len(labeled))
        return np.flatnonzero(is_tested), proba[is_tested]

    def _cross_validate_svm(self, rows: Rows) -> tuple[Array, Array]:
        """Return the same for labelled rows, from one kernel matrix for all splits."""
        search = Search.plan(rows, len(rows))
        held_out = held_out_scores(search, np.array([self.model.C]), np.array([self.model.gamma]))

        scores, is_tested = search.pool(held_out, 0)
        proba = search.calibrate(held_out, 0, None).predict_proba(scores)
        return search.positions[is_tested], proba[is_tested]

    def _fit_predict(self, train: Rows, test: Rows) -> Array:
        model = clone(self.model)
        if self.is_default:
            model = fit_default_svm(model, replace(train, cv=model.cv))
        else:
            model = fit_probabilistic(model, train.with_plain_folds(TUNING_FOLDS))
        return train.target.predictions_of(model, named_columns(model, test.X))
