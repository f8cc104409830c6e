"""The transfer of KT and SKT: regressions from the standard features to the privileged ones.

Each privileged column is regressed on X, and the estimates are appended to X. A `Transfer` works on
arrays, and needs no labels. The safeguards that we add to it are in `sidelearn.lupi._guards`.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._learners.ridge import TunedRidge
from sidelearn._meta.children import fit_regressor, learns_from_unlabeled, named_columns
from sidelearn._solvers.arrays import join_columns
from sidelearn._solvers.scaling import Standardizer, fit_scaler
from sidelearn._typing import Array
from sidelearn.lupi._regressors import takes_one_target, takes_several_targets


class RowRoles(NamedTuple):
    """Masks of the rows that each step of a rule uses."""

    transfer: Array  # the transfer learns from these
    final: Array  # the final model learns from these
    test: Array | None = None  # the transfer is scored on these, or else by cross-validation


class Transfer(Estimator):
    """Estimates each privileged column from the rows in which it was measured, and appends it.

    This is the papers' Phi = (phi_1, ..., phi_m). `estimate` gives Phi(X), and `transform` the
    augmented matrix [X, Phi(X)], scaled for the final model.

    `fit` takes three steps on the same rows. KT and SKT do not call it: `BaseKT._fit_transfer`
    takes the steps one by one, each on its own rows, with the guards between them.

    Parameters
    ----------
    regressor : regressor
    scale : bool or "robust"
        The scaling of ``X``, and of the estimates.
    guarded : bool
        Whether the safeguards apply. The regressor then learns standardised columns, also where
        nothing else is scaled.

    Attributes
    ----------
    estimators_ : list of regressors
        One for each set of columns measured in the same rows, or one for each column if the
        regressor takes a single target.
    columns_ : list of ndarray
        The privileged columns that each estimates.
    learned_ : ndarray of bool
        Which columns had the two measured values that a regression needs.
    scaler_, input_scaler_, estimate_scaler_ : transformer
        The scalings of ``X`` for the final model and for the regressors, and of the estimates.
        The guards weigh an estimate through its ``scale_``, which is infinite for a weight of 0.
    """

    def __init__(
        self,
        regressor: Any,
        *,
        scale: bool | Literal["robust"] = True,
        guarded: bool = False,
    ) -> None:
        self.regressor = regressor
        self.scale = scale
        self.guarded = guarded

    def fit(
        self,
        X: Array,
        X_priv: Array,
        *,
        sample_weight: Array | None = None,
        groups: Array | None = None,
    ) -> Self:
        """Learn from checked arrays. NaN in ``X_priv`` means "not measured"."""
        self.fit_scalers(X, sample_weight)
        self.fit_regressions(X, X_priv, sample_weight=sample_weight, groups=groups)
        self.fit_estimate_scaler(self.estimate(X), sample_weight)
        return self

    def fit_scalers(self, X: Array, sample_weight: Array | None) -> None:
        """Fit the scalings of ``X``."""
        self.scaler_ = fit_scaler(self.scale, X, sample_weight)

        is_builtin_ridge = isinstance(self.regressor, TunedRidge | TunedKernelRidge)
        if isinstance(self.regressor, FrozenEstimator):  # it was fitted to raw rows
            self.input_scaler_ = Standardizer(enabled=False).fit(X)
        elif self.scale == "robust" and not is_builtin_ridge:
            # Robust scaling compresses the tails, so a linear fit would not be linear in X.
            self.input_scaler_ = fit_scaler(True, X, sample_weight)
        else:
            self.input_scaler_ = self.scaler_

    def fit_regressions(
        self,
        X: Array,
        X_priv: Array,
        *,
        sample_weight: Array | None = None,
        groups: Array | None = None,
    ) -> None:
        """Regress each column of ``X_priv`` on the rows of ``X`` in which it was measured."""
        n_columns = X_priv.shape[1]
        if isinstance(self.regressor, FrozenEstimator) and n_columns:  # it is already fitted
            self.learned_ = np.ones(n_columns, dtype=bool)
            self.columns_ = [np.arange(n_columns)]
            self.estimators_ = [self.regressor]
            return

        inputs = self.input_scaler_.transform(X)
        rows = Rows.from_arrays(inputs, X_priv, sample_weight=sample_weight, groups=groups)
        measured = ~np.isnan(X_priv) & (rows.weights > 0)[:, None]
        self.learned_ = measured.sum(axis=0) >= 2

        # Columns that were measured in the same rows share one fit, if the regressor allows it.
        regressor = self.regressor
        jointly = takes_several_targets(regressor)
        if groups is not None and getattr(regressor, "alpha_per_target", False):
            # RidgeCV has that option only without splits. Column by column it needs none.
            regressor = clone(regressor).set_params(alpha_per_target=False)
            jointly = False

        learned = np.flatnonzero(self.learned_)
        if jointly:
            self.columns_ = _measured_together(measured, learned)
        else:
            self.columns_ = [np.array([column]) for column in learned]

        self.estimators_ = []
        for columns in self.columns_:
            targets = X_priv[:, columns]
            if len(columns) == 1 and takes_one_target(regressor):
                targets = targets[:, 0]

            # To a semi-supervised regressor, a row without a measurement is an unlabelled row.
            problem = replace(rows, y=targets)
            if not learns_from_unlabeled(regressor):
                problem = problem[measured[:, columns[0]]]
            self.estimators_.append(self._fit_regressor(regressor, problem))

    def fit_estimate_scaler(self, estimates: Array, sample_weight: Array | None) -> None:
        """Scale the estimates as ``X`` is scaled."""
        self.estimate_scaler_ = fit_scaler(self.scale, estimates[:, self.learned_], sample_weight)

    def estimate(self, X: Array) -> Array:
        """Return the estimates of the privileged columns, NaN where one was not learned."""
        return self.predict(self.input_scaler_.transform(X))

    def append(self, X: Array, estimates: Array) -> Array:
        """Return the final model's features: the scaled ``X``, beside the scaled estimates."""
        return self._append_to_scaled(self.scaler_.transform(X), estimates)

    def transform(self, X: Array) -> Array:
        """Return ``append(X, estimate(X))``."""
        scaled = self.scaler_.transform(X)
        if self.input_scaler_ is self.scaler_:  # one scaling serves both
            return self._append_to_scaled(scaled, self.predict(scaled))
        return self._append_to_scaled(scaled, self.estimate(X))

    def predict(self, inputs: Array) -> Array:
        """Return the estimates for rows that have been through ``input_scaler_``."""
        n_rows = inputs.shape[0]
        estimates = np.full((n_rows, len(self.learned_)), np.nan)

        for estimator, columns in zip(self.estimators_, self.columns_, strict=True):
            with np.errstate(over="ignore"):  # standardising brings an infinite estimate back
                predicted = np.asarray(estimator.predict(named_columns(estimator, inputs)))
            if predicted.size != n_rows * len(columns):
                raise ValueError(
                    f"regressor predicts {predicted.size // n_rows} columns, but X_priv has "
                    f"{len(columns)}. Fit a frozen regressor to all columns of X_priv, in order."
                )
            estimates[:, columns] = predicted.reshape(n_rows, -1)
        return estimates

    def _fit_regressor(self, regressor: Any, rows: Rows) -> Any:
        standardize = self.guarded or bool(self.scale)
        with np.errstate(over="ignore"):  # least squares also sums residuals, which go unused
            return fit_regressor(clone(regressor), rows, standardize=standardize)

    def _append_to_scaled(self, scaled: Array, estimates: Array) -> Array:
        estimates = estimates[:, self.learned_]
        has_no_weight = np.isinf(self.estimate_scaler_.scale_)
        estimates[:, has_no_weight] = 0  # which an infinite estimate would turn into NaN
        return join_columns([scaled, self.estimate_scaler_.transform(estimates)])


def _measured_together(measured: Array, columns: Array) -> list[Array]:
    """Divide the columns into sets that were measured in the same rows."""
    by_pattern: dict[bytes, list[int]] = {}
    for column in columns.tolist():
        pattern = measured[:, column].tobytes()
        by_pattern.setdefault(pattern, []).append(column)
    return [np.array(together) for together in by_pattern.values()]
