"""RBF kernel ridge regression that chooses its width and ridge for each target."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import get_scorer

from sidelearn._base import Stored
from sidelearn._kernels import expansion, rbf, reference_gamma, squared_distances
from sidelearn._parameters import check_grid
from sidelearn._resources import eigh, row_blocks
from sidelearn._scaling import Standardizer
from sidelearn._splits import check_cv, inner_splits, restrict_cv, subsample
from sidelearn._typing import Array, Grid, Splits
from sidelearn._validation import or_ones, take

MAX_CENTERS = 2000
DEFAULT_C = 10.0 ** np.arange(-2, 5.1, 0.5)
DEFAULT_GAMMA = 2.0 ** np.arange(-7, 4, 2)  # times the reference gamma


class TunedKernelRidge(MultiOutputMixin, RegressorMixin, Stored):
    """Kernel ridge regression on centred targets, with ridge 1 / C.

    One eigendecomposition per gamma gives the leave-one-out error of every C and target. Given
    ``cv`` or groups, there is one per gamma and split. Past 2,000 rows, a sample of that size is
    searched, and serves as the centers of a Nyström fit to all rows.

    Attributes
    ----------
    C_, gamma_ : ndarray of shape (n_targets,)
        The settings chosen for each target.
    held_out_r2_ : ndarray of shape (n_targets,)
        Their held-out R², unless ``scoring``, which needs ``cv`` and one target, chose them.
    """

    def __init__(
        self, C: Grid = None, *, gamma: Grid = None, cv: Any = None, scoring: Any = None
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        weights = or_ones(sample_weight, len(X))
        Cs = check_grid(self.C, "C", DEFAULT_C / weights[weights > 0].mean())
        gammas = check_grid(self.gamma, "gamma", DEFAULT_GAMMA * reference_gamma(X, weights))
        self._target_shape_ = y.shape[1:]
        self._target_scaler_ = Standardizer().fit(y.reshape(len(y), -1), weights)
        Y = self._target_scaler_.transform(y.reshape(len(y), -1))
        strata = np.zeros(len(X), dtype=int)
        rows, _ = subsample(strata, weights, MAX_CENTERS, np.random.RandomState(0))
        self.centers_, splits = X[rows], None
        if self.cv is not None or groups is not None:
            cv = restrict_cv(check_cv(self.cv), rows, len(X))
            splits = inner_splits(cv, X[rows], strata[rows], take(groups, rows))

        distances = squared_distances(self.centers_)
        search = partial(_held_out_errors, Y[rows], weights[rows], Cs, splits)
        if self.scoring is not None:
            search = partial(self._held_out_losses, y[rows], take(sample_weight, rows), Cs, splits)
        errors = np.stack([search(rbf(distances, g)) for g in gammas], 1)
        errors = np.nan_to_num(errors.reshape(-1, Y.shape[1]), nan=np.inf)
        best_C, best_gamma = np.divmod(errors.argmin(axis=0), len(gammas))
        self.C_, self.gamma_ = Cs[best_C], gammas[best_gamma]
        self.best_params_ = {
            "C": self.C_.squeeze().tolist(),
            "gamma": self.gamma_.squeeze().tolist(),
        }
        self.held_out_r2_ = np.where(Y.any(axis=0), 1 - errors.min(axis=0), np.nan)

        self.dual_coef_ = np.empty((len(rows), Y.shape[1]))
        for gamma in np.unique(self.gamma_):
            mine, K = self.gamma_ == gamma, rbf(distances, gamma)
            if len(rows) == np.count_nonzero(weights):
                coef = _solve_exact(K, Y[rows][:, mine], weights[rows], self.C_[mine])
            else:
                coef = _solve_nystrom(
                    K, self.centers_, gamma, X, Y[:, mine], weights, self.C_[mine]
                )
            self.dual_coef_[:, mine] = coef
        return self

    def _held_out_losses(
        self, y: Array, weights: Array | None, Cs: Array, splits: Splits | None, K: Array
    ) -> Array:
        """Return by C the negative of the mean score that ``scoring`` gives."""
        scorer, scores = get_scorer(self.scoring), []
        for test, residuals in held_out_residuals(
            K, y[:, None], or_ones(weights, len(y)), Cs, splits
        ):
            options = {} if weights is None else {"sample_weight": weights[test]}
            with config_context(enable_metadata_routing=False):
                replays = (_Replay(y[test] - residual[:, 0]) for residual in residuals)
                scores.append([scorer(r, self.centers_[test], y[test], **options) for r in replays])
        return -np.mean(scores, axis=0)[:, None]

    def predict(self, X: Array) -> Array:
        Y = np.empty((len(X), len(self.gamma_)))
        for gamma in np.unique(self.gamma_):
            mine = self.gamma_ == gamma
            Y[:, mine] = expansion(X, self.centers_, gamma, self.dual_coef_[:, mine])
        return self._target_scaler_.inverse_transform(Y).reshape(len(X), *self._target_shape_)


class _Replay(RegressorMixin, BaseEstimator):
    """Shows a scorer stored predictions."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Array) -> Array:
        return self.predictions


def _decompose(K: Array, weights: Array) -> tuple[Array, Array]:
    """Return s and V such that inv(K + diag(1 / weights) / C) = V diag(1 / (s + 1 / C)) V'."""
    root = np.sqrt(weights)[:, None]
    values, vectors = eigh(root * K * root.T)
    return np.maximum(values, 0), root * vectors


def _dual_path(values: Array, vectors: Array, Y: Array, Cs: Array) -> Array:
    """Return the dual coefficients by C, row and target."""
    return vectors @ ((vectors.T @ Y) / (values + 1 / Cs[:, None])[:, :, None])


def held_out_residuals(
    K: Array, Y: Array, weights: Array, Cs: Array, splits: Splits | None
) -> Iterator[tuple[Array, Array]]:
    """Yield test rows and their residuals by C, row and target; leave-one-out with no splits."""
    if splits is None:
        values, vectors = _decompose(K, weights)
        diagonals = (1 / (values + 1 / Cs[:, None])) @ (vectors**2).T
        # The targets were centred on a mean that includes the row left out: take its part back.
        dual = _dual_path(values, vectors, np.column_stack([Y, np.ones(len(Y))]), Cs)
        shift = Y * (weights / np.maximum(weights.sum() - weights, 1e-300))[:, None]
        yield np.arange(len(Y)), (dual[..., :-1] + dual[..., -1:] * shift) / diagonals[:, :, None]
        return
    for train, test in splits:
        centered = Y - np.average(Y[train], axis=0, weights=weights[train])
        dual = _dual_path(*_decompose(K[np.ix_(train, train)], weights[train]), centered[train], Cs)
        yield test, centered[test] - K[np.ix_(test, train)] @ dual


def _held_out_errors(Y: Array, weights: Array, Cs: Array, splits: Splits | None, K: Array) -> Array:
    """Return the mean squared held-out error by C and target."""
    tests, residuals = zip(*held_out_residuals(K, Y, weights, Cs, splits), strict=True)
    return np.average(np.concatenate(residuals, 1) ** 2, 1, weights[np.concatenate(tests)])


def _solve_exact(K: Array, Y: Array, weights: Array, Cs: Array) -> Array:
    coef = np.empty_like(Y)
    for C in np.unique(Cs):
        coef[:, Cs == C] = np.linalg.solve(K + np.diag(1 / (C * weights)), Y[:, Cs == C])
    return coef


def _solve_nystrom(
    K: Array, centers: Array, gamma: float, X: Array, Y: Array, weights: Array, Cs: Array
) -> Array:
    """Solve the ridge problem on all rows within the span of the centers, whose kernel is K."""
    values, vectors = eigh(K)
    kept = values > 1e-10 * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    gram, moments = np.zeros((kept.sum(), kept.sum())), np.zeros((kept.sum(), Y.shape[1]))
    for block in row_blocks(len(X), 24 * len(K)):
        root = np.sqrt(weights[block])[:, None]
        features = root * (rbf(squared_distances(X[block], centers), gamma) @ basis)
        gram += features.T @ features
        moments += features.T @ (root * Y[block])
    return basis @ _solve_exact(gram, moments, np.ones(len(gram)), Cs)
