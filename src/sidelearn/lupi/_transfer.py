"""The transfer: regressions from the standard features to the privileged ones."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sidelearn._checks.parameters import check_grid, check_option, check_regressor, check_scoring
from sidelearn._checks.weights import or_ones
from sidelearn._core.base import Estimator
from sidelearn._core.children import fit_child, named_columns, seeded_clone
from sidelearn._core.held_out import predict_held_out
from sidelearn._core.rows import Rows
from sidelearn._core.scaling import Standardizer, affine_scaler
from sidelearn._core.splits import DEFAULT_FOLDS, fold_count
from sidelearn._math.moments import column_moments
from sidelearn._typing import Array, Grid, Seed
from sidelearn.lupi._kernel_ridge import TunedKernelRidge

# Under scale=False, an estimate that varies so many times more than all of X would drown it.
_MAX_SPREAD_RATIO = 10
_RANK_TOLERANCE = 1e-12


def _least_squares() -> LinearRegression:
    model = LinearRegression()
    # Since scikit-learn 1.9, the default tol drops directions below 1e-6 of the largest.
    return model.set_params(tol=_RANK_TOLERANCE) if "tol" in model.get_params() else model


_NAMED = {"linear": _least_squares, "kernel_ridge": TunedKernelRidge, "drop": _least_squares}


def make_regressor(regressor: Any, random_state: Seed) -> Any:
    """Return a fresh estimator for the ``regressor`` parameter."""
    if isinstance(regressor, str):
        check_option(regressor, "regressor", _NAMED)
        return _NAMED[regressor]()
    check_regressor(regressor, "regressor")
    return seeded_clone(regressor, random_state)


def drops_privileged(regressor: Any) -> bool:
    return isinstance(regressor, str) and regressor == "drop"


def check_rule_parameters(regressor: Any, scale: Any, scoring: Any, C: Grid, gamma: Grid) -> None:
    """Check the parameters that KT and SKT share, in classification and in regression."""
    make_regressor(regressor, None)
    check_option(scale, "scale", (True, False))
    check_scoring(scoring)
    check_grid(C, "C", 1)
    check_grid(gamma, "gamma", 1)


class Transfer(Estimator):
    """Estimates each privileged column from the rows in which it was measured, and appends it.

    Attributes
    ----------
    estimators_ : list of regressors
        One for each set of columns measured in the same rows, or one for each column if the
        regressor takes a single target.
    columns_ : list of ndarray
        The privileged columns that each estimates.
    learned_ : ndarray of bool
        Which columns had the two measured values that a regression needs.
    scaler_, estimate_scaler_ : transformer
        The standardisations of ``X`` and of the estimates.
    """

    def __init__(self, regressor: Any, *, scale: bool = True) -> None:
        self.regressor = regressor
        self.scale = scale

    def fit(self, source: Rows, rows: Rows) -> Self:
        """Learn the regressions from ``source``, and the scales from the final model's ``rows``."""
        self.scaler_ = Standardizer(self.scale).fit(rows.X, rows.sample_weight)
        self._fit_regressions(self._as_regression(source))
        estimates = self.estimate(rows.X)[:, self.learned_]
        if self.scale:
            self.estimate_scaler_ = Standardizer().fit(estimates, rows.sample_weight)
        else:
            self.estimate_scaler_ = _shrink_huge_columns(estimates, rows)
        return self

    def _inputs(self, X: Array) -> Array:
        """Return what the regressors read: standardised rows, but raw ones for a frozen one."""
        return X if isinstance(self.regressor, FrozenEstimator) else self.scaler_.transform(X)

    def _as_regression(self, rows: Rows) -> Rows:
        X = self._inputs(rows.X)
        return Rows(X, rows.X_priv, X[:, :0], rows.sample_weight, rows.groups)

    def _fit_regressions(self, rows: Rows) -> Self:
        if isinstance(self.regressor, FrozenEstimator) and rows.y.size:
            self.learned_ = np.ones(rows.y.shape[1], dtype=bool)
            self.columns_ = [np.arange(rows.y.shape[1])]
            self.estimators_ = [self.regressor]
            return self
        measured = ~np.isnan(rows.y) & (rows.weights > 0)[:, None]
        self.learned_ = measured.sum(axis=0) >= 2
        accepts = get_tags(self.regressor).target_tags
        regressor = self.regressor
        # A pipeline's tags speak for its last step alone.
        jointly = accepts.multi_output and not isinstance(regressor, Pipeline)
        if rows.groups is not None and getattr(regressor, "alpha_per_target", False):
            # RidgeCV has that option only without splits. Column by column it needs none.
            regressor = clone(regressor).set_params(alpha_per_target=False)
            jointly = False
        batches: dict[Any, list[int]] = {}
        for column in np.flatnonzero(self.learned_).tolist():
            key = measured[:, column].tobytes() if jointly else column
            batches.setdefault(key, []).append(column)
        self.columns_ = [np.array(columns) for columns in batches.values()]
        self.estimators_ = []
        for columns in self.columns_:
            single = len(columns) == 1 and accepts.single_output
            problem = replace(rows, y=rows.y[:, columns[0] if single else columns])
            with np.errstate(over="ignore"):  # least squares also sums residuals, which go unused
                self.estimators_.append(
                    fit_child(clone(regressor), problem[measured[:, columns[0]]])
                )
        return self

    def predict(self, X: Array) -> Array:
        """Return the estimates for the regressors' inputs, NaN where a column was not learned."""
        estimates = np.full((len(X), len(self.learned_)), np.nan)
        for estimator, columns in zip(self.estimators_, self.columns_, strict=True):
            with np.errstate(over="ignore"):  # standardising brings an infinite estimate back
                predicted = np.asarray(estimator.predict(named_columns(estimator, X)))
            if predicted.size != len(X) * len(columns):
                raise ValueError(
                    f"regressor predicts {predicted.size // len(X)} columns, but X_priv has "
                    f"{len(columns)}. Fit a frozen regressor to all columns of X_priv, in order."
                )
            estimates[:, columns] = predicted.reshape(len(X), -1)
        return estimates

    def estimate(self, X: Array) -> Array:
        """Return the estimates for raw rows."""
        return self.predict(self._inputs(X))

    def augment(self, X: Array) -> Array:
        """Return the final model's features for raw rows."""
        standardized = self.scaler_.transform(X)
        inputs = X if isinstance(self.regressor, FrozenEstimator) else standardized
        estimates = self.predict(inputs)[:, self.learned_]
        return np.hstack([standardized, self.estimate_scaler_.transform(estimates)])

    def cross_validate(self, rows: Rows) -> dict[str, float]:
        """Return the held-out R² of each column, given the rows that this was fitted to."""
        if not rows.has_privileged:
            return {}
        if isinstance(self.regressor, TunedKernelRidge):  # its own search has measured this
            scores = np.full(len(self.learned_), np.nan)
            for estimator, columns in zip(self.estimators_, self.columns_, strict=True):
                scores[columns] = estimator.held_out_r2_
            return dict(zip(rows.header.priv_names, scores.tolist(), strict=True))

        def fit_predict(train: Rows, test: Rows) -> Array:
            return clone(self)._fit_regressions(train).predict(test.X)

        # A stratified splitter means nothing for a regression, so only a count carries over.
        problem = replace(self._as_regression(rows), cv=fold_count(rows.cv, DEFAULT_FOLDS))
        splits = problem.splits()
        estimates = predict_held_out(fit_predict, problem, splits)
        return pooled_r2(rows, zip((test for _, test in splits), estimates, strict=True))


def _shrink_huge_columns(estimates: Array, rows: Rows) -> Standardizer:
    """Leave estimates in their units, but give those that would drown X a column's spread."""
    mean, spread = column_moments(estimates, rows.sample_weight)
    total = np.hypot.reduce(column_moments(rows.X, rows.sample_weight)[1])
    huge = (spread > _MAX_SPREAD_RATIO * total) & (total > 0)
    units = spread / (total or 1.0) * np.sqrt(rows.X.shape[1])
    return affine_scaler(np.where(huge, mean, 0.0), np.where(huge, units, 1.0))


def pooled_r2(rows: Rows, held_out: Iterable[tuple[Array, Array]]) -> dict[str, float]:
    """Return each privileged column's R² over pairs of row numbers and their estimates.

    It is NaN where undefined.
    """
    priv = rows.X_priv
    counted = or_ones(rows.sample_weight, len(rows))[:, None] * ~np.isnan(priv)
    scalers = [
        Standardizer(shares.any()).fit(column[:, None], shares)
        for column, shares in zip(priv.T, counted.T, strict=True)
    ]
    errors, totals = np.zeros((2, priv.shape[1]))
    for test, estimates in held_out:
        for k, scaler in enumerate(scalers):
            truth = scaler.transform(priv[test, k])
            residuals = truth - scaler.transform(estimates[:, k])
            known = ~np.isnan(residuals)
            errors[k] += counted[test[known], k] @ residuals[known] ** 2
            totals[k] += counted[test[known], k] @ truth[known] ** 2
    scores = 1 - errors / np.where(totals > 0, totals, np.nan)
    return dict(zip(rows.header.priv_names, scores.tolist(), strict=True))
