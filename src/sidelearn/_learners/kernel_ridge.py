"""RBF kernel ridge regression that chooses its width and ridge for each target.

For a kernel matrix K, row weights W and centred targets Y, the prediction at x is ``k(x) @ coef``
with ``coef = (K + inv(W) / C)^-1 Y``. One decomposition of K gives the held-out error of every C
and target (`sidelearn._solvers.ridge`).
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import (
    CandidateRegressor,
    HeldOutRows,
    Scoring,
    UserTable,
    keep_user_table,
)
from sidelearn._learners.ridge import TunedRidge
from sidelearn._runtime import progress
from sidelearn._solvers import kernels
from sidelearn._solvers.arrays import as_columns
from sidelearn._solvers.ridge import held_out_residuals, solve_exact, solve_nystrom
from sidelearn._solvers.scaling import Standardizer
from sidelearn._splitting.splits import check_cv, subsample, typical_weight
from sidelearn._typing import Array, Grid, Splits
from sidelearn._validation.parameters import check_grid

MAX_TUNING_ROWS = 1000  # the search decomposes a kernel of this size for each gamma
MAX_CENTERS = 2000  # the rank of the fit to more rows

DEFAULT_C = 10.0 ** np.arange(-2, 5.1, 0.5)
DEFAULT_GAMMA = 2.0 ** np.arange(-7, 4, 2)  # times the reference gamma

_TEMPERATURE = 20  # a width whose error is this / rows above the least has 1 / e of its share
_MIN_SHARE = 0.05  # of the greatest; a width with less is not worth its kernel

_MAX_ROUNDED_CENTERS = 300  # a rounded fit is refitted on every split, so it must be quick
_ROWS_PER_COMPONENT = 5  # with more components, all of them would need coarse rounding


class TunedKernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Kernel ridge regression on centred targets, with ridge 1 / C.

    Past 1,000 rows, a sample of that size is searched. Past 2,000, a sample of that size serves
    as the centers of a Nyström fit to all rows.

    Parameters
    ----------
    C, gamma : float, sequence of float or None
        A value, a grid to search, or None for a default grid.
    cv : int, splitter, list of splits or None
        None is leave-one-out, or folds where there are groups or copies of rows.
    scoring : str, scorer or None
        None is squared error. Any other needs one target.
    averaged : bool
        On few rows, very different widths have nearly the same error, and which wins is chance.
        This predicts a weighted mean over the widths, each with its best C. The shares fall
        exponentially with the held-out error. It needs one target and squared error.
    verbose : int

    Attributes
    ----------
    C_, gamma_ : ndarray of shape (n_targets,)
        The settings chosen for each target, or with ``averaged`` those of each model in the mean.
    held_out_r2_ : ndarray of shape (n_targets,)
        Their held-out R², unless ``scoring`` chose them.
    """

    def __init__(
        self,
        C: Grid = None,
        *,
        gamma: Grid = None,
        cv: Any = None,
        scoring: Scoring = None,
        averaged: bool = False,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.averaged = averaged
        self.verbose = verbose

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
    ) -> Self:
        rows = Rows.from_arrays(
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            cv=check_cv(self.cv),
        )
        rows, table = keep_user_table(rows, X, scoring=self.scoring)
        return self.fit_rows(rows, table)

    def fit_rows(self, rows: Rows, table: UserTable) -> Self:
        """Fit to checked rows, by their own splits. ``table`` is what a scorer sees of them."""
        if rows.groups is not None and np.ptp(rows.groups) == 0:  # it could not be held out
            rows = replace(rows, groups=None, copies=None)

        weights = rows.weights
        default_Cs = DEFAULT_C / typical_weight(weights)
        default_gammas = DEFAULT_GAMMA * kernels.reference_gamma(rows.X, weights)
        Cs = check_grid(self.C, "C", default_Cs)
        gammas = check_grid(self.gamma, "gamma", default_gammas)

        self._target_shape_ = rows.y.shape[1:]
        self._target_scaler_ = Standardizer().fit(as_columns(rows.y), weights)
        Y = self._standardized(rows)

        losses = self._search(rows, Cs, gammas, table)
        by_cell = losses.reshape(-1, Y.shape[1])
        best_C, best_gamma = np.divmod(by_cell.argmin(axis=0), len(gammas))
        self.C_ = Cs[best_C]
        self.gamma_ = gammas[best_gamma]
        self.held_out_r2_ = np.where(Y.any(axis=0), 1 - by_cell.min(axis=0), np.nan)
        self.best_params_ = {
            "C": self.C_.squeeze().tolist(),
            "gamma": self.gamma_.squeeze().tolist(),
        }

        if self.averaged and losses.min() > 0:
            errors = losses[..., 0] / losses.min()
            shares = _width_shares(errors.min(axis=0), int(np.count_nonzero(weights)))
            kept = shares > _MIN_SHARE
            self.C_ = Cs[errors.argmin(axis=0)[kept]]
            self.gamma_ = gammas[kept]
            Y = Y * shares[kept] / shares[kept].sum()  # each model learns its share of the target

        self._solve(rows.X, Y, weights)
        return self

    def predict(self, X: Array) -> Array:
        Y = np.empty((X.shape[0], len(self.gamma_)))
        for gamma in np.unique(self.gamma_):
            models = self.gamma_ == gamma
            coef = self.dual_coef_[:, models]
            Y[:, models] = kernels.expansion(X, self.centers_, gamma, coef)

        if self.averaged:
            Y = Y.sum(axis=1, keepdims=True)
        Y = self._target_scaler_.inverse_transform(Y)
        return Y.reshape(X.shape[0], *self._target_shape_)

    def _standardized(self, rows: Rows) -> Array:
        return self._target_scaler_.transform(as_columns(rows.y))

    def _solve(self, X: Array, Y: Array, weights: Array) -> None:
        """Fit each column of ``Y`` at its own settings."""
        centers, _ = subsample(weights, MAX_CENTERS)
        is_exact = len(centers) == np.count_nonzero(weights)
        self.centers_ = X[centers]
        distances = kernels.squared_distances(self.centers_)

        self.dual_coef_ = np.empty((len(centers), Y.shape[1]))
        for gamma in np.unique(self.gamma_):
            models = self.gamma_ == gamma
            targets = Y[:, models]
            Cs = self.C_[models]
            K = kernels.rbf(distances, gamma)
            if is_exact:
                coef = solve_exact(K, targets[centers], weights[centers], Cs)
            else:
                coef = solve_nystrom(K, self.centers_, gamma, X, targets, weights, Cs)
            self.dual_coef_[:, models] = coef

    def _search(self, rows: Rows, Cs: Array, gammas: Array, table: UserTable) -> Array:
        """Return the held-out loss by C, gamma and target."""
        positions, weights = subsample(rows.weights, MAX_TUNING_ROWS)
        sample = rows[positions]
        if rows.is_weighted:
            sample = replace(sample, sample_weight=weights)

        splits = None  # leave-one-out
        if self.cv is not None or sample.groups_or_copies() is not None:
            splits = sample.splits()

        Y = self._standardized(sample)
        distances = kernels.squared_distances(sample.X)

        losses = []
        for gamma in progress(gammas, len(gammas), "Tuning", self.verbose):
            K = kernels.rbf(distances, gamma)
            folds = list(held_out_residuals(K, Y, sample.weights, Cs, splits))
            tested, residuals = _pooled(folds)

            if self.scoring is None or np.ptp(sample.y[tested]) == 0:
                loss = np.average(residuals**2, axis=1, weights=sample.weights[tested])
            else:
                scores = self._mean_scores(sample, splits, folds, Cs, gamma, table)
                loss = np.nan_to_num(-scores, nan=np.inf)[:, None]
            losses.append(loss)
        return np.stack(losses, axis=1)

    def _mean_scores(
        self,
        rows: Rows,
        splits: Splits | None,
        folds: list[tuple[Array, Array]],
        Cs: Array,
        gamma: float,
        table: UserTable,
    ) -> Array:
        """Return what ``scoring`` makes of each C, given each fold's test rows and residuals."""
        has_constant_fold = any(np.ptp(rows.y[test]) == 0 for test, _ in folds)
        if splits is None or has_constant_fold:  # R² needs two values, so the folds are pooled
            folds = [_pooled(folds)]
            training_sets = [np.arange(len(rows))]
        else:
            training_sets = [train for train, _ in splits]

        scores = []
        for train, (test, residuals) in zip(training_sets, folds, strict=True):
            tested = rows[test]
            shown = HeldOutRows(
                tested,
                weights=tested.sample_weight,
                scoring=self.scoring,
                table=table,
            )
            standardized = self._standardized(tested) - residuals
            predictions = self._target_scaler_.inverse_transform(standardized)[..., 0]

            of_fold = []
            for C, outputs in zip(Cs, predictions, strict=True):
                refit = partial(_fit_predict, rows, train, C, gamma)
                of_fold.append(shown.score(CandidateRegressor(shown, outputs, refit)))
            scores.append(of_fold)
        return np.mean(scores, axis=0)


def _pooled(folds: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Join the test rows of all folds, and their (C, rows, targets) residuals."""
    tests, residuals = zip(*folds, strict=True)
    return np.concatenate(tests), np.concatenate(residuals, axis=1)


def _width_shares(relative_errors: Array, n_rows: int) -> Array:
    """Return each width's share in the mean, relative to that of the best, whose error is 1."""
    return np.exp((1 - relative_errors) * n_rows / _TEMPERATURE)


def _fit_predict(rows: Rows, train: Array, C: float, gamma: float, X: Array) -> Array:
    """Fit one setting to some rows with one target, and predict ``X``."""
    rows = rows[train]
    mean = np.average(rows.y, weights=rows.weights)
    K = kernels.gram(rows.X, gamma, np.float64)
    coef = solve_exact(K, as_columns(rows.y - mean), rows.weights, np.array([C]))
    return mean + kernels.expansion(X, rows.X, gamma, coef)[:, 0]


def rounded_kernel_ridge(rows: Rows, gamma: float, Y: Array) -> tuple[Array, Array, Array]:
    """Regress Y on the rows by a rounded `TunedRidge` on the leading Nyström features.

    Return the row numbers of the centers, their coefficients by target, and the intercepts.
    """
    used = rows.weights > 0
    centers, _ = subsample(rows.weights, _MAX_ROUNDED_CENTERS)
    K = kernels.gram(rows.X[centers], gamma, np.float64)

    n_components = 1 + used.sum() // _ROWS_PER_COMPONENT
    basis = kernels.nystrom_basis(K, 1e-8)[:, -n_components:]
    features = kernels.expansion(rows.X[used], rows.X[centers], gamma, basis)

    ridge = TunedRidge(clip=False, rounded=True).fit(
        features,
        Y[used],
        sample_weight=rows.weights[used],
        groups=rows[used].groups_or_copies(),
    )
    return centers, basis @ ridge.coef_.T, ridge.intercept_
