"""One knowledge transfer rule: standardise, transfer, append, and learn the final model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sidelearn._base import fresh_fit, takes_only_X
from sidelearn._parameters import check_option
from sidelearn._scaling import Standardizer
from sidelearn._splits import check_cv, restrict_cv
from sidelearn._targets import check_groups, check_sample_weight, take
from sidelearn._tuning import check_scoring
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import check_features, check_new_rows
from sidelearn.lupi._privileged import PrivilegedEstimator
from sidelearn.lupi._transfer import Transfer, cross_validate_transfer, make_regressor


@dataclass
class TrainingSet:
    """The checked arguments of ``fit``."""

    X: Array
    y: Array
    strata: Array
    priv: Array
    priv_names: list[str]
    sample_weight: Array | None
    groups: Array | None
    cv: Any

    def subset(self, rows: Array) -> "TrainingSet":
        return TrainingSet(
            self.X[rows],
            self.y[rows],
            self.strata[rows],
            self.priv[rows],
            self.priv_names,
            take(self.sample_weight, rows),
            take(self.groups, rows),
            restrict_cv(self.cv, rows, len(self.X)),
        )

    def by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.priv_names, values.tolist(), strict=True))


class TransferEstimator(PrivilegedEstimator):
    """What KT and SKT share, in classification and in regression."""

    regressor: Any
    cv: Any
    scoring: Any
    scale: bool
    random_state: Seed

    def _read_target(
        self, y: Data, n_rows: int, sample_weight: Array | None
    ) -> tuple[Array, Array]:
        """Check the final model's parameters, and return the target and its strata."""
        raise NotImplementedError

    def _estimate_privileged(self, X: Array) -> Array:
        raise NotImplementedError

    def _ignores_privileged(self) -> bool:
        return isinstance(self.regressor, str) and self.regressor == "drop"

    def _fit_checked(self, data: TrainingSet) -> None:
        raise NotImplementedError

    @fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Learn the transfer and the final model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the final model.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.

        Returns
        -------
        self
        """
        check_option(self.scale, "scale", (True, False))
        check_scoring(self.scoring)
        make_regressor(self.regressor, None)
        features = check_features(self, X, reset=True)
        n_rows = len(features)
        weights, groups = check_sample_weight(sample_weight, n_rows), check_groups(groups, n_rows)
        target, strata = self._read_target(y, n_rows, weights)
        priv, names = self._read_privileged(X_priv, X, y, n_rows)
        cv = restrict_cv(check_cv(self.cv), np.arange(n_rows), n_rows)
        self._fit_checked(TrainingSet(features, target, strata, priv, names, weights, groups, cv))
        return self

    @takes_only_X
    def predict_privileged(self, X: Data) -> Array:
        """Estimate the privileged features of new rows, in their own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples, n_privileged)
            Columns in the order of ``transfer_scores_``. SKT averages its rules. A column is
            NaN if no transfer had two measured values of it to learn from.
        """
        return self._estimate_privileged(check_new_rows(self, X))


class Rule(TransferEstimator):
    """A single transfer, and a final model on the features that it augments."""

    def _fit_final(self, X: Array, data: TrainingSet) -> None:
        raise NotImplementedError

    def _fit_checked(self, data: TrainingSet) -> None:
        self._fit_rule(data, data)
        self.transfer_scores_: dict[str, float] = {}
        if data.priv_names:
            X, weights = self.scaler_.transform(data.X), data.sample_weight
            # A stratified splitter means nothing for a regression, so only a count carries over.
            cv = data.cv if isinstance(data.cv, int) else 5
            scores = cross_validate_transfer(self.transfer_, X, data.priv, weights, data.groups, cv)
            self.transfer_scores_ = data.by_name(scores)

    def _fit_rule(self, source: TrainingSet, data: TrainingSet) -> None:
        """Learn the transfer from ``source``, and the final model from ``data``."""
        self.scaler_ = Standardizer(self.scale).fit(data.X, data.sample_weight)
        self.transfer_ = Transfer(make_regressor(self.regressor, self.random_state)).fit(
            self.scaler_.transform(source.X), source.priv, source.sample_weight, source.groups
        )
        estimates = self._estimate_privileged(data.X)[:, self.transfer_.learned_]
        self._estimate_scaler_ = Standardizer(self.scale).fit(estimates, data.sample_weight)
        self._fit_final(self._augment(data.X), data)

    def _estimate_privileged(self, X: Array) -> Array:
        return self.transfer_.predict(self.scaler_.transform(X))

    def _augment(self, X: Array) -> Array:
        X = self.scaler_.transform(X)
        estimates = self.transfer_.predict(X)[:, self.transfer_.learned_]
        return np.hstack([X, self._estimate_scaler_.transform(estimates)])
