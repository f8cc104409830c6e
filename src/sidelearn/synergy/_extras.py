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
from sidelearn.synergy._fitted import ExternalMember
from sidelearn.synergy._training import Member, TrainingSet, fit_guard

_SUSPECT_LOSS = 0.5  # as a share of the next member's; honest members seldom lead by so much


def check_extras(extras: Any, target: Target, parameters: Collection[str]) -> list[tuple[str, Any]]:
    """Return ``extra_estimators`` as a list. No extra may be named as one of the ``parameters``."""
    if extras is None:
        return []

    if not isinstance(extras, list | tuple) or not all(_is_named(pair) for pair in extras):
        raise ValueError(
            "extra_estimators must be a list of (name, estimator) pairs, such as "
            f'[("knn", KNeighborsClassifier())], not {extras!r}.'
        )

    names = [name for name, _ in extras]
    for name, estimator in extras:
        if name in parameters or names.count(name) > 1 or "__" in name:
            raise ValueError(
                f"extra_estimators uses the name {name!r}, which is taken or has '__'. Give each "
                "a name that no other extra or parameter has."
            )
        target.check_estimator(estimator, f"{name!r} in extra_estimators")
    return list(extras)


def named_extras(extras: Any) -> dict[str, Any]:
    """Return the extra estimators by name. Anything else in the parameter is left for ``fit``."""
    if not isinstance(extras, list | tuple):
        return {}

    named = {}
    for name, estimator in filter(_is_named, extras):
        if hasattr(estimator, "get_params") and not isinstance(estimator, type):
            named[name] = estimator
    return named


def _is_named(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def warn_of_frozen_leaders(extras: list[tuple[str, Any]], scores: dict[str, float]) -> None:
    """Warn of a frozen member that is so far ahead that it has probably seen these rows."""
    for name, estimator in extras:
        if not isinstance(estimator, FrozenEstimator):
            continue

        best_other = max(score for other, score in scores.items() if other != name)
        if scores[name] > _SUSPECT_LOSS * best_other:
            warnings.warn(
                f"The frozen {name!r} in extra_estimators has under half the loss of any other "
                "member. If it was fitted on these rows, its score and its weight are far too "
                "high: pass it unfrozen.",
                stacklevel=2,
            )


def as_member(estimator: Any) -> Member:
    _, last = last_step(estimator)
    member = Member(
        fit=partial(_fit_extra, estimator),
        takes_unlabeled=children.learns_from_unlabeled(last),
    )
    if has_fit_parameter(last, "X_priv"):
        return member._replace(privileged="optional")
    return member


def _fit_extra(estimator: Any, training: TrainingSet) -> ExternalMember:
    model = seeded_clone(estimator, training.seed)
    _, last = last_step(model)
    raw = training.raw
    rows = training.rows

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
    elif not children.learns_from_unlabeled(last):
        rows = rows[rows.labeled]

    if not _reads_raw_privileged(model):  # a split may have no value in some column
        has_values = ~np.isnan(rows.X_priv).all(axis=0)
        rows = replace(rows, X_priv=rows.X_priv[:, has_values])

    if rows.n_classes:
        model = children.fit_probabilistic(model, rows)
    else:
        model = children.fit_child(model, rows)
    return ExternalMember(model, rows.target, reads_raw, guard=training.shared(fit_guard))


def _reads_raw_table(estimator: Any) -> bool:
    """Tell whether an estimator picks its own columns of ``X``, or was fitted beforehand."""
    if isinstance(estimator, FrozenEstimator):
        return True

    # The parts of a priv_transformer pick columns of X_priv instead.
    ignored = set()
    if _reads_raw_privileged(estimator):
        _, last = last_step(estimator)
        ignored = {id(part) for part in nested_estimators(last.priv_transformer)}

    parts = [part for part in nested_estimators(estimator) if id(part) not in ignored]
    return any(_picks_columns(part) for part in parts)


def _picks_columns(estimator: Any) -> bool:
    lists_categories = np.ndim(getattr(estimator, "categorical_features", "none")) > 0
    return lists_categories or isinstance(estimator, ColumnTransformer)


def _reads_raw_privileged(estimator: Any) -> bool:
    _, last = last_step(estimator)
    return getattr(last, "priv_transformer", None) is not None
