"""The transfer: regressions from the standard features to the privileged ones."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sidelearn._base import Stored
from sidelearn._delegation import fit_delegate, seeded_clone
from sidelearn._parameters import check_option, check_regressor
from sidelearn._scaling import Standardizer
from sidelearn._splits import inner_splits
from sidelearn._targets import or_ones, take
from sidelearn._typing import Array, Seed
from sidelearn.lupi._kernel_ridge import TunedKernelRidge

_NAMED = {"linear": LinearRegression, "kernel_ridge": TunedKernelRidge, "drop": LinearRegression}


def make_regressor(regressor: Any, random_state: Seed) -> Any:
    """Return a fresh estimator for the ``regressor`` parameter."""
    if isinstance(regressor, str):
        check_option(regressor, "regressor", _NAMED)
        return _NAMED[regressor]()
    check_regressor(regressor, "regressor")
    return seeded_clone(regressor, random_state)


class Transfer(Stored):
    """Estimates each privileged column from the rows in which it was measured.

    Attributes
    ----------
    estimators_ : list of regressors
        One for each set of columns measured in the same rows, or one for each column if the
        regressor takes a single target.
    columns_ : list of ndarray
        The privileged columns that each estimates.
    learned_ : ndarray of bool
        Which columns had the two measured values that a regression needs.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, X: Array, priv: Array, weights: Array | None, groups: Array | None) -> Self:
        measured = ~np.isnan(priv) if weights is None else ~np.isnan(priv) & (weights > 0)[:, None]
        self.learned_ = measured.sum(axis=0) >= 2
        accepts = get_tags(self.regressor).target_tags
        # A pipeline's tags speak for its last step alone.
        jointly = accepts.multi_output and not isinstance(self.regressor, Pipeline)
        batches: dict[Any, list[int]] = {}
        for column in np.flatnonzero(self.learned_).tolist():
            key = measured[:, column].tobytes() if jointly else column
            batches.setdefault(key, []).append(column)
        self.columns_ = [np.array(columns) for columns in batches.values()]
        self.estimators_ = []
        for columns in self.columns_:
            rows = measured[:, columns[0]]
            targets = priv[np.ix_(rows, columns)]
            targets = targets[:, 0] if len(columns) == 1 and accepts.single_output else targets
            options = take(weights, rows), take(groups, rows)
            with np.errstate(over="ignore"):  # least squares also sums residuals, which go unused
                self.estimators_.append(
                    fit_delegate(clone(self.regressor), X[rows], targets, *options)
                )
        return self

    def predict(self, X: Array) -> Array:
        """Return the estimates for standardised rows, NaN in the columns that were not learned."""
        estimates = np.full((len(X), len(self.learned_)), np.nan)
        for estimator, columns in zip(self.estimators_, self.columns_, strict=True):
            with np.errstate(over="ignore"):  # standardising brings an infinite estimate back
                estimates[:, columns] = np.asarray(estimator.predict(X)).reshape(len(X), -1)
        return estimates


def cross_validate_transfer(
    fitted: Transfer, X: Array, priv: Array, weights: Array | None, groups: Array | None, cv: Any
) -> Array:
    """Return the held-out R² of each column, for a transfer that was fitted to all rows."""
    if isinstance(fitted.regressor, TunedKernelRidge):  # its own search has measured this
        scores = np.full(priv.shape[1], np.nan)
        for estimator, columns in zip(fitted.estimators_, fitted.columns_, strict=True):
            scores[columns] = estimator.held_out_r2_
        return scores

    def estimate(train: Array, test: Array) -> tuple[Array, Array]:
        options = take(weights, train), take(groups, train)
        return test, clone(fitted).fit(X[train], priv[train], *options).predict(X[test])

    splits = inner_splits(cv, X, np.zeros(len(X), dtype=int), groups)
    return pooled_r2(priv, weights, (estimate(*split) for split in splits))


def pooled_r2(priv: Array, weights: Array | None, held_out: Iterable[tuple[Array, Array]]) -> Array:
    """Return each column's R² over pairs of rows and their estimates; NaN where undefined."""
    weights = or_ones(weights, len(priv))
    counted = weights[:, None] * ~np.isnan(priv)
    scalers = [
        Standardizer(shares.any()).fit(column[:, None], shares)
        for column, shares in zip(priv.T, counted.T, strict=True)
    ]
    errors, totals = np.zeros((2, priv.shape[1]))
    for rows, estimates in held_out:
        for k, scaler in enumerate(scalers):
            truth, guess = scaler.transform(priv[rows, k]), scaler.transform(estimates[:, k])
            known = ~np.isnan(truth - guess)
            errors[k] += counted[rows[known], k] @ (truth - guess)[known] ** 2
            totals[k] += counted[rows[known], k] @ truth[known] ** 2
    return 1 - errors / np.where(totals > 0, totals, np.nan)
