"""RBF kernel ridge regression that chooses its width and ridge for each target."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import get_scorer

from sidelearn import _runtime
from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers import kernels
from sidelearn._solvers.arrays import as_columns, or_ones
from sidelearn._solvers.ridge import held_out_residuals, solve_exact, solve_nystrom
from sidelearn._solvers.scaling import Standardizer
from sidelearn._splitting.splits import check_cv, subsample, typical_weight
from sidelearn._typing import Array, Grid
from sidelearn._validation.parameters import check_grid

MAX_TUNING_ROWS = 1000  # the search decomposes a kernel of this size for each gamma
MAX_CENTERS = 2000  # the rank of the fit to more rows
_MAX_ROUNDED_CENTERS = 300
_ROWS_PER_COMPONENT = 5  # with more components, all of them would need coarse rounding
_TEMPERATURE = 20  # a width whose error is this / rows above the least has 1 / e of its share
_MIN_SHARE = 0.05  # of the greatest; a width with less is not worth its kernel
DEFAULT_C = 10.0 ** np.arange(-2, 5.1, 0.5)
DEFAULT_GAMMA = 2.0 ** np.arange(-7, 4, 2)  # times the reference gamma


class TunedKernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Kernel ridge regression on centred targets, with ridge 1 / C.

    One decomposition per gamma gives the held-out error of every C and target: leave-one-out, or
    on folds given ``cv``, groups or copies of rows. Past 1,000 rows, a sample of that size is
    searched. Past 2,000, a sample of that size serves as the centers of a Nyström
    fit to all rows.

    On few rows, very different widths have nearly the same error, and which wins is chance. With
    ``averaged``, for one target and squared error, the prediction is a weighted mean over the
    widths, each with its best C. The shares fall exponentially with the held-out error.

    Attributes
    ----------
    C_, gamma_ : ndarray of shape (n_targets,)
        The settings chosen for each target, or with ``averaged`` those of each model in the mean.
    held_out_r2_ : ndarray of shape (n_targets,)
        Their held-out R², unless ``scoring``, which needs ``cv`` and one target, chose them.
    """

    def __init__(
        self,
        C: Grid = None,
        *,
        gamma: Grid = None,
        cv: Any = None,
        scoring: Any = None,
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
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        weights = or_ones(sample_weight, X.shape[0])
        Cs = check_grid(self.C, "C", DEFAULT_C / typical_weight(weights))
        default_gammas = DEFAULT_GAMMA * kernels.reference_gamma(X, weights)
        gammas = check_grid(self.gamma, "gamma", default_gammas)
        self._target_shape_ = y.shape[1:]
        self._target_scaler_ = Standardizer().fit(as_columns(y), weights)
        Y = self._target_scaler_.transform(as_columns(y))
        data = Rows(X, y, X[:, :0], sample_weight, groups, cv=check_cv(self.cv))
        errors = self._search(data, Cs, gammas).reshape(-1, Y.shape[1])
        best_C, best_gamma = np.divmod(errors.argmin(axis=0), len(gammas))
        chosen = {"C": Cs[best_C], "gamma": gammas[best_gamma]}
        self.best_params_ = {name: values.squeeze().tolist() for name, values in chosen.items()}
        self.C_, self.gamma_ = chosen["C"], chosen["gamma"]
        self.held_out_r2_ = np.where(Y.any(axis=0), 1 - errors.min(axis=0), np.nan)
        if self.averaged and errors.min() > 0:
            errors = errors.reshape(len(Cs), len(gammas)) / errors.min()
            shares = np.exp((1 - errors.min(axis=0)) * np.count_nonzero(weights) / _TEMPERATURE)
            kept = shares > _MIN_SHARE
            self.C_, self.gamma_ = Cs[errors.argmin(axis=0)[kept]], gammas[kept]
            Y = Y * shares[kept] / shares[kept].sum()  # each model learns its share of the target

        rows, _ = subsample(weights, MAX_CENTERS)
        self.centers_ = X[rows]
        distances = kernels.squared_distances(X[rows])
        self.dual_coef_ = np.empty((len(rows), Y.shape[1]))
        for gamma in np.unique(self.gamma_):
            mine = self.gamma_ == gamma
            K = kernels.rbf(distances, gamma)
            if len(rows) == np.count_nonzero(weights):
                coef = solve_exact(K, Y[rows][:, mine], weights[rows], self.C_[mine])
            else:
                coef = solve_nystrom(K, self.centers_, gamma, X, Y[:, mine], weights, self.C_[mine])
            self.dual_coef_[:, mine] = coef
        return self

    def _search(self, data: Rows, Cs: Array, gammas: Array) -> Array:
        """Return the held-out loss by C, gamma and target."""
        positions, weights = subsample(data.weights, MAX_TUNING_ROWS)
        rows = replace(data[positions], sample_weight=weights if data.is_weighted else None)
        splits = None if self.cv is None and rows.groups_or_copies() is None else rows.splits()
        Y = self._target_scaler_.transform(as_columns(rows.y))
        distances = kernels.squared_distances(rows.X)
        losses = []
        for gamma in _runtime.progress(gammas, len(gammas), "Tuning", self.verbose):
            folds = held_out_residuals(kernels.rbf(distances, gamma), Y, rows.weights, Cs, splits)
            tests, residuals = zip(*folds, strict=True)
            tested = np.concatenate(tests)
            pooled = np.concatenate(residuals, axis=1)
            if self.scoring is None or np.ptp(rows.y[tested]) == 0:
                losses.append(np.average(pooled**2, 1, rows.weights[tested]))
                continue
            if any(np.ptp(rows.y[test]) == 0 for test in tests):  # R² needs two values
                tests, residuals = (tested,), (pooled,)
            scores = [self._score(rows[t], Y[t] - r) for t, r in zip(tests, residuals, strict=True)]
            losses.append(np.nan_to_num(-np.mean(scores, axis=0), nan=np.inf)[:, None])
        return np.stack(losses, axis=1)

    def _score(self, test: Rows, standardized: Array) -> list[float]:
        """Return what ``scoring`` makes of the predictions for some rows, by C."""
        scorer = get_scorer(self.scoring)
        options = {"sample_weight": test.weights} if test.is_weighted else {}
        predictions = self._target_scaler_.inverse_transform(standardized)[..., 0]
        with config_context(enable_metadata_routing=False):
            return [scorer(_Replay(guess), test.X, test.y, **options) for guess in predictions]

    def predict(self, X: Array) -> Array:
        Y = np.empty((X.shape[0], len(self.gamma_)))
        for gamma in np.unique(self.gamma_):
            mine = self.gamma_ == gamma
            Y[:, mine] = kernels.expansion(X, self.centers_, gamma, self.dual_coef_[:, mine])
        Y = Y.sum(axis=1, keepdims=True) if self.averaged else Y
        return self._target_scaler_.inverse_transform(Y).reshape(X.shape[0], *self._target_shape_)


def rounded_kernel_ridge(rows: Rows, gamma: float, Y: Array) -> tuple[Array, Array, Array]:
    """Regress Y on the rows by a rounded `TunedRidge` on the leading Nyström features.

    Return the row numbers of the centers, their coefficients by target, and the intercepts.
    """
    centers, _ = subsample(rows.weights, _MAX_ROUNDED_CENTERS)
    basis = kernels.nystrom_basis(kernels.gram(rows.X[centers], gamma, np.float64), 1e-8)
    used = rows.weights > 0
    basis = basis[:, -1 - used.sum() // _ROWS_PER_COMPONENT :]
    features = kernels.expansion(rows.X[used], rows.X[centers], gamma, basis)
    ridge = TunedRidge(clip=False, rounded=True)
    ridge.fit(features, Y[used], rows.weights[used], rows[used].groups_or_copies())
    return centers, basis @ ridge.coef_.T, ridge.intercept_


class _Replay(RegressorMixin, BaseEstimator):
    """A regressor that returns stored predictions, since a scorer needs an estimator to call."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Array) -> Array:
        return self.predictions
