"""How well a transfer estimates each privileged column, on rows that it did not learn from."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression

from sidelearn._base.held_out import pool_held_out
from sidelearn._base.rows import Rows
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._learners.ridge import TunedRidge, least_squares_r2
from sidelearn._solvers.arrays import or_ones, take
from sidelearn._solvers.scaling import Standardizer
from sidelearn._typing import Array, Splits
from sidelearn.lupi._transfer import Transfer


def column_r2(
    X_priv: Array,
    estimates: Array,
    sample_weight: Array | None = None,
    tested: Array | None = None,
) -> Array:
    """Return by column the R² of estimates of ``X_priv[tested]``; NaN where it is undefined.

    The baseline is the mean over all rows, and values that were not measured do not count.
    """
    scaler = Standardizer().fit(X_priv, sample_weight)
    weights = or_ones(sample_weight, len(X_priv))
    if tested is not None:
        X_priv = X_priv[tested]
        weights = weights[tested]

    with np.errstate(invalid="ignore"):
        truth = scaler.transform(X_priv)
        residuals = truth - scaler.transform(estimates)

    known = ~np.isnan(residuals)
    errors = weights @ np.where(known, residuals, 0) ** 2
    totals = weights @ np.where(known, truth, 0) ** 2
    return 1 - errors / np.where(totals > 0, totals, np.nan)


class TransferValidation:
    """Cross-validates a fitted transfer on its own training rows, but only where it must."""

    def __init__(
        self,
        transfer: Transfer,
        X: Array,
        X_priv: Array,
        *,
        sample_weight: Array | None,
        groups: Array | None,
        cv: int | Splits,
    ) -> None:
        self.transfer = transfer
        self.X = X
        self.X_priv = X_priv
        self.sample_weight = sample_weight
        self.groups = groups
        self.cv = cv

    @cached_property
    def regression(self) -> Rows:
        """The rows as the regressors saw them: scaled, and with ``X_priv`` as their target."""
        return Rows.from_arrays(
            self.transfer.input_scaler_.transform(self.X),
            self.X_priv,
            sample_weight=self.sample_weight,
            groups=self.groups,
            cv=self.cv,
        )

    @cached_property
    def estimates(self) -> Array:
        """Each row's estimates by regressors that did not learn from it."""
        splits = self.regression.splits()
        by_split = []
        for train, test in splits:
            refitted = copy(self.transfer)  # with the same scalers
            refitted.fit_regressions(
                self.X[train],
                self.X_priv[train],
                sample_weight=take(self.sample_weight, train),
                groups=take(self.groups, train),
            )
            by_split.append(refitted.estimate(self.X[test]))

        pooled, _ = pool_held_out(by_split, splits, len(self.X_priv))
        return pooled

    def r2(self) -> Array:
        """Return each column's held-out R²: in closed form for the built-in regressors."""
        transfer = self.transfer
        scores = np.full(len(transfer.learned_), np.nan)

        for model, columns in zip(transfer.estimators_, transfer.columns_, strict=True):
            if isinstance(model, TunedRidge | TunedKernelRidge):
                scores[columns] = model.held_out_r2_
            elif _is_least_squares(model):
                rows = replace(self.regression, y=self.X_priv[:, columns])
                scores[columns] = least_squares_r2(rows[rows.labeled & (rows.weights > 0)])
            else:
                return column_r2(self.X_priv, self.estimates, self.sample_weight)
        return scores


def _is_least_squares(model: Any) -> bool:
    return type(model) is LinearRegression and model.fit_intercept and not model.positive
