"""The user's own members, each given what it accepts."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from sidelearn._meta import children
from sidelearn._meta.inspection import last_step, nested_estimators, seeded_clone
from sidelearn._meta.raw_tables import fit_model
from sidelearn._targets.base import Target
from sidelearn.synergy._training import ExternalMember, Member, TrainingSet, fit_guard

_SUSPECT_LOSS = 0.5  # as a share of the next member's; honest members seldom lead by so much


def check_extras(extras: Any, target: Target, parameters: Collection[str]) -> list[tuple[str, Any]]:
    pairs = [] if extras is None else extras
    if not (isinstance(pairs, list | tuple) and all(_is_named(pair) for pair in pairs)):
        raise ValueError(
            "extra_estimators must be a list of (name, estimator) pairs, such as "
            f'[("knn", KNeighborsClassifier())], not {extras!r}.'
        )
    names = [name for name, _ in pairs]
    for name, estimator in pairs:
        if name in parameters or names.count(name) > 1 or "__" in name:
            raise ValueError(
                f"extra_estimators uses the name {name!r}, which is taken or has '__'. Give each "
                "a name that no other extra or parameter has."
            )
        target.check_estimator(estimator, f"{name!r} in extra_estimators")
    return list(pairs)


def _is_named(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def _reads_raw_table(estimator: Any) -> bool:
    """Tell whether an estimator picks its own columns of ``X``, or was fitted beforehand."""
    if isinstance(estimator, FrozenEstimator):
        return True
    parts = list(nested_estimators(estimator))
    if _reads_raw_privileged(estimator):
        of_priv = list(nested_estimators(last_step(estimator)[1].priv_transformer))
        parts = [part for part in parts if not any(part is other for other in of_priv)]
    names_columns = (np.ndim(getattr(part, "categorical_features", 0)) for part in parts)
    return any(isinstance(part, ColumnTransformer) for part in parts) or any(names_columns)


def _reads_raw_privileged(estimator: Any) -> bool:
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
                stacklevel=2,
            )


def as_member(estimator: Any) -> Member:
    _, last = last_step(estimator)
    privileged: Any = "optional" if has_fit_parameter(last, "X_priv") else "hidden"
    return Member(partial(_fit_extra, estimator), privileged, children.learns_from_unlabeled(last))


def _fit_extra(estimator: Any, training: TrainingSet) -> ExternalMember:
    model = seeded_clone(estimator, training.seed)
    _, last = last_step(model)
    raw, rows = training.raw, training.rows
    reads_raw = _reads_raw_table(model)
    if reads_raw:
        rows = replace(rows, X=raw.X)
    if children.weight_argument(model) is None:
        rows = replace(rows, sample_weight=None, class_weights=None)
    if isinstance(last, children.SEMI_SUPERVISED):
        rows = replace(rows, sample_weight=None, class_weights=None)
        return ExternalMember(fit_model(model, rows, semi_supervised=True), rows.target, reads_raw)

    if rows.has_privileged and _reads_raw_privileged(model):
        rows = replace(rows, X_priv=raw.X_priv)
    if "unlabeled" in last.get_params(deep=False):
        last.unlabeled = None  # the marker has become a missing label
    elif not getattr(last, "_takes_unlabeled", False):
        rows = rows[rows.labeled]
    if not _reads_raw_privileged(model):  # a split may have no value in some column
        rows = replace(rows, X_priv=rows.X_priv[:, ~np.isnan(rows.X_priv).all(axis=0)])
    fit = children.fit_probabilistic if rows.n_classes else children.fit_child
    guard = training.shared(fit_guard)
    return ExternalMember(fit(model, rows), rows.target, reads_raw, guard=guard)


def nested_params(extras: Any) -> dict[str, Any]:
    """Return the extra estimators by name, and their parameters as ``name__parameter``."""
    params = {}
    for pair in extras if isinstance(extras, list | tuple) else []:
        if _is_named(pair) and hasattr(pair[1], "get_params") and not isinstance(pair[1], type):
            name, estimator = pair
            params[name] = estimator
            params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
    return params
