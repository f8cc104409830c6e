"""The ``best_estimator_`` of `TunedSVC`: libsvm's classifier, behind the search's scaling."""

from itertools import pairwise
from typing import Self

import numpy as np
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows, read_rows
from sidelearn._solvers.arrays import class_scores, densify
from sidelearn._solvers.kernels import expansion
from sidelearn._solvers.scaling import Standardizer, fit_scaler
from sidelearn._storage import Stored
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data
from sidelearn._validation.features import check_new_rows


class InputColumns(Estimator):
    """Remembers the columns of a fit, and checks new data against them."""

    def fit(self, rows: Rows) -> Self:
        self._record_inputs(rows)
        return self

    def check(self, X: Data) -> Array:
        return check_new_rows(self, X)


class ScaledSVC(Stored, SVC):
    """An RBF ``SVC`` that reads and scales its rows as `TunedSVC` does, also when refitted."""

    pair_biases_: Array | float = 0.0  # which `TunedSVC` may set, for `worst_decisions` alone

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        scale: bool | str = "robust",
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
    ) -> None:
        super().__init__(
            C=C,
            gamma=gamma,
            max_iter=max_iter,
            decision_function_shape=decision_function_shape,
        )
        self.scale = scale

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        rows = read_rows(X, y, target=Classes(), sample_weight=sample_weight)
        scaler = fit_scaler(self.scale, rows.X, rows.sample_weight)
        scaled = rows.with_features(scaler.transform(rows.X))
        return self.fit_scaled(scaled, scaler)

    def fit_scaled(self, rows: Rows, scaler: Standardizer) -> Self:
        """Fit to rows that have been through ``scaler``."""
        # The column names are kept apart: with them, SVC would warn of each scaled array.
        self.columns_ = InputColumns().fit(rows)
        self.scaler_ = scaler
        return super().fit(rows.X, rows.labels, rows.weights)

    def predict(self, X: Data) -> Array:
        return super().predict(self._scaled(X))

    def decision_function(self, X: Data) -> Array:
        return super().decision_function(self._scaled(X))

    def worst_decisions(self, X: Array) -> Array:
        """Return for scaled rows each class's least decision value against another.

        Matrix products give these several times sooner than libsvm does.
        """
        n_classes = len(self.classes_)
        dual_coef = densify(self.dual_coef_)
        if n_classes == 2:
            decisions = expansion(X, self.support_vectors_, self.gamma, dual_coef.T)
            # Here a positive value favours the second class.
            return class_scores(decisions + self.intercept_ + self.pair_biases_)

        # sums[a, b] is what the support vectors of class a add to the decision between a and b.
        sums = np.zeros((n_classes, n_classes, X.shape[0]))
        bounds = np.append(0, self.n_support_.cumsum())
        for a, (start, stop) in enumerate(pairwise(bounds)):
            vectors = self.support_vectors_[start:stop]
            coef = dual_coef[:, start:stop].T
            others = np.arange(n_classes) != a
            sums[a, others] = expansion(X, vectors, self.gamma, coef).T

        first, second = np.triu_indices(n_classes, 1)
        decisions = sums[first, second] + sums[second, first] + self.intercept_[:, None]
        decisions -= np.reshape(self.pair_biases_, (-1, 1))
        return worst_of_pairs(decisions, first, second)

    def _scaled(self, X: Data) -> Array:
        check_is_fitted(self)
        return self.scaler_.transform(self.columns_.check(X))


def worst_of_pairs(decisions: Array, first: Array, second: Array) -> Array:
    """Return by row each class's least decision value, from (pairs, rows) values.

    ``first`` and ``second`` hold the classes of each pair. A positive value favours the first.
    """
    n_classes = second.max() + 1
    table = np.full((n_classes, n_classes, decisions.shape[1]), np.inf)
    table[first, second] = decisions
    table[second, first] = -decisions
    return table.min(axis=1).T
