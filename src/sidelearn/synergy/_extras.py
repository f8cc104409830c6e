"""The user's own members, each given what it accepts."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from sidelearn._checks.parameters import check_classifier, check_regressor
from sidelearn._core.base import Estimator
from sidelearn._core.children import fit_child, seeded_clone, weight_argument
from sidelearn._core.nesting import last_step, nested_estimators
from sidelearn._core.probabilities import fit_probabilistic
from sidelearn._core.rows import Rows
from sidelearn._core.semi_supervised import CodedClassifier
from sidelearn.synergy._families import Budget

_SUSPECT_LOSS = 0.5


def check_extras(extras: Any, classify: bool, reserved: Collection[str]) -> list[tuple[str, Any]]:
    pairs = [] if extras is None else extras
    if not (isinstance(pairs, list | tuple) and all(_is_named(pair) for pair in pairs)):
        raise ValueError(
            "extra_estimators must be a list of (name, estimator) pairs, such as "
            f'[("knn", KNeighborsClassifier())], not {extras!r}.'
        )
    names = [name for name, _ in pairs]
    for name, estimator in pairs:
        if name in reserved or names.count(name) > 1 or "__" in name:
            raise ValueError(
                f"extra_estimators uses the name {name!r}, which is taken or has '__'. Give each "
                "a name that no other member or parameter has."
            )
        (check_classifier if classify else check_regressor)(
            estimator, f"{name!r} in extra_estimators"
        )
    return list(pairs)


def _is_named(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def reads_raw_table(estimator: Any) -> bool:
    """Tell whether an estimator picks its own columns of ``X``, or was fitted beforehand."""
    if isinstance(estimator, FrozenEstimator):
        return True
    parts = list(nested_estimators(estimator))
    if reads_raw_privileged(estimator):
        of_priv = list(nested_estimators(last_step(estimator)[1].priv_transformer))
        parts = [part for part in parts if not any(part is other for other in of_priv)]
    names_columns = (
        isinstance(getattr(part, "categorical_features", None), list) for part in parts
    )
    return any(isinstance(part, ColumnTransformer) for part in parts) or any(names_columns)


def reads_raw_privileged(estimator: Any) -> bool:
    return getattr(last_step(estimator)[1], "priv_transformer", None) is not None


def warn_of_frozen_leaders(extras: list[tuple[str, Any]], scores: dict[str, float]) -> None:
    """Warn of a frozen member that is so far ahead that it has probably seen these rows."""
    for name, estimator in extras:
        best_other = max(score for other, score in scores.items() if other != name)
        if isinstance(estimator, FrozenEstimator) and scores[name] > _SUSPECT_LOSS * best_other:
            warnings.warn(
                f"The frozen {name!r} in extra_estimators has under half the loss of any other "
                "member. If it was fitted on these rows, its score and its weight are far too "
                "high: pass it unfrozen.",
                UserWarning,
                stacklevel=2,
            )


def extra_members(name: str, estimator: Any, rows: Rows, budget: Budget) -> dict[str, Any]:
    model = seeded_clone(estimator, budget.seed)
    _, last = last_step(model)
    if not has_fit_parameter(last, "X_priv"):
        rows = rows.with_features(rows.X)
    if weight_argument(model) is None:
        rows = replace(rows, sample_weight=None, class_weights=None)
    if type(last).__module__.startswith("sklearn.semi_supervised"):  # these want -1 among codes
        return {name: CodedClassifier(model).fit(rows)}
    if "unlabeled" in last.get_params(deep=False):
        last.unlabeled = None
    elif not getattr(last, "_takes_unlabeled", False):
        rows = rows[rows.labeled]
    if rows.has_privileged and not reads_raw_privileged(model):  # a split may lack a column
        rows = replace(rows, X_priv=rows.X_priv[:, ~np.isnan(rows.X_priv).all(axis=0)])
    return {
        name: fit_child(model, rows) if rows.classes is None else fit_probabilistic(model, rows)
    }


def nested_params(extras: Any) -> dict[str, Any]:
    """Return the extra estimators by name, and their parameters as ``name__parameter``."""
    params = {}
    for pair in extras if isinstance(extras, list | tuple) else []:
        if _is_named(pair) and hasattr(pair[1], "get_params") and not isinstance(pair[1], type):
            name, estimator = pair
            params[name] = estimator
            params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
    return params


class SynergyMixin(Estimator):
    """Lets a search reach the extra estimators by name, as in scikit-learn's own ensembles."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"X_priv": True}
    _takes_unlabeled = True
    extra_estimators: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | (nested_params(self.extra_estimators) if deep else {})

    def set_params(self, **params: Any) -> Self:
        self.extra_estimators = params.pop("extra_estimators", self.extra_estimators)
        if any(
            "__" not in name and name in params for name in nested_params(self.extra_estimators)
        ):
            self.extra_estimators = [
                (name, params.pop(name, old)) for name, old in self.extra_estimators
            ]
        return super().set_params(**params)
