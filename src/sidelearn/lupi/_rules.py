"""What KT and SKT share, in classification and in regression."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.utils import Tags, get_tags

from sidelearn._core.base import PRIVILEGED_REQUESTED, takes_only_X
from sidelearn._core.children import learns_from_unlabeled
from sidelearn._data.features import check_new_rows
from sidelearn._data.parameters import (
    allows_nan,
    check_grid,
    check_option,
    check_regressor,
    check_scoring,
    check_unused,
    seeded_clone,
)
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.scaling import resolve_scale
from sidelearn._data.targets import Target
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._learners.markers import check_minus_one
from sidelearn._learners.ridge import RANK_TOLERANCE, TunedRidge
from sidelearn._typing import Array, Data, Seed
from sidelearn.lupi._transfer import Transfer, by_name


def _least_squares() -> LinearRegression:
    model = LinearRegression()
    # Since scikit-learn 1.9, the default tol drops directions below 1e-6 of the largest.
    return model.set_params(tol=RANK_TOLERANCE) if "tol" in model.get_params() else model


_NAMED: dict[str, Any] = {
    "ridge": partial(TunedRidge, rounded=True),
    "linear": _least_squares,
    "kernel_ridge": TunedKernelRidge,
    "drop": _least_squares,
}


def make_regressor(regressor: Any, random_state: Seed) -> Any:
    """Return a fresh estimator for the ``regressor`` parameter."""
    if isinstance(regressor, str):
        check_option(regressor, "regressor", _NAMED)
        return _NAMED[regressor]()
    check_regressor(regressor, "regressor")
    return seeded_clone(regressor, random_state)


class TransferMixin:
    """Reads the parameters and the rows of an estimator that has a transfer and a final model."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = PRIVILEGED_REQUESTED
    _takes_unlabeled: ClassVar[bool] = True
    _final_parameter: ClassVar[str]  # the name of the parameter that holds the final model

    def __sklearn_tags__(self: Any) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        final = getattr(self, self._final_parameter)
        tags.input_tags.allow_nan = allows_nan(final) and (
            self.regressor == "drop" or allows_nan(self.regressor)
        )
        return tags

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Learn the transfer and the final model: once, or in SKT once for each fold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target. A missing value marks an unlabelled row, from which the transfer learns, and
            a semi-supervised final model too.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the final model.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        raise NotImplementedError

    def _read(self: Any, X: Data, y: Data, X_priv: Data, target: Target, **arguments: Any) -> Rows:
        """Check the parameters and the arguments of ``fit``, and record the columns."""
        make_regressor(self.regressor, None)
        resolve_scale(self.scale, self.gamma)
        check_scoring(self.scoring)
        check_grid(self.C, "C", 1)
        check_grid(self.gamma, "gamma", 1)
        final = getattr(self, self._final_parameter)
        if final is not None:
            target.check_estimator(final, self._final_parameter)
            check_unused(self._final_parameter, C=self.C, gamma=self.gamma)
        rows = read_rows(
            X,
            y,
            target=target,
            X_priv=None if self.regressor == "drop" else X_priv,
            cv=self.cv,
            priv_transformer=self.priv_transformer,
            children={"regressor": self.regressor, self._final_parameter: final},
            allow_nan=get_tags(self).input_tags.allow_nan,
            random_state=self.random_state,
            **arguments,
        )
        if self.regressor != "drop":
            self._warn_if_missing(X_priv, stacklevel=5)
        check_minus_one(rows)
        self._record_inputs(rows)
        self._record_privileged(rows)
        return rows

    def _is_as_published(self: Any) -> bool:
        """Tell whether the arguments name the papers' method, which has no guards."""
        return self.regressor in ("linear", "kernel_ridge") and self.scale in (True, False)

    def _has_own_defaults(self: Any) -> bool:
        """Tell whether the final model and its scaling are ours, not the papers' or a user's."""
        is_robust = resolve_scale(self.scale, self.gamma) == "robust"
        return is_robust and getattr(self, self._final_parameter) is None

    def _fit_transfer(
        self: Any, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Array | None
    ) -> Rows:
        """Fit one rule's transfer, and return what `Transfer.fit_augment` does."""
        if learns_from_unlabeled(getattr(self, self._final_parameter)):
            final_rows = final_rows | ~rows.labeled
        self.transfer_ = Transfer(
            make_regressor(self.regressor, self.random_state),
            scale=resolve_scale(self.scale, self.gamma),
            guarded=not self._is_as_published(),
        )
        augmented = self.transfer_.fit_augment(rows, transfer_rows, final_rows, test_rows)
        self.scaler_ = self.transfer_.scaler_
        self.transfer_scores_ = by_name(rows, self.transfer_.scores_)
        return augmented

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
            Columns in the order of ``transfer_scores_``. SKT averages its rules. A column is NaN
            if no transfer had two measured values of it to learn from.
        """
        X = check_new_rows(self, X)
        transfers = [rule.transfer_ for rule in getattr(self, "estimators_", [self])]
        total = sum(np.where(transfer.learned_, transfer.estimate(X), 0) for transfer in transfers)
        counts = np.sum([transfer.learned_ for transfer in transfers], axis=0)
        return total / np.where(counts > 0, counts, np.nan)
