"""Reading the arguments of ``fit`` into `Rows`."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from sidelearn._checks.features import (
    check_compact_features,
    check_features,
    count_rows,
    feature_names,
)
from sidelearn._checks.parameters import check_estimator_parameter
from sidelearn._checks.privileged import (
    Privileged,
    check_alignment,
    column_names,
    encode_privileged,
)
from sidelearn._checks.targets import (
    check_groups,
    encode_known_labels,
    encode_labels,
    read_labels,
    read_targets,
)
from sidelearn._checks.unlabeled import encode_partial_labels, has_target, resolve_marker
from sidelearn._checks.weights import (
    check_sample_weight,
    require_two_weighted_classes,
    require_weight,
)
from sidelearn._core.children import seeded_clone
from sidelearn._core.nesting import name_dense_only
from sidelearn._core.rows import Header, Rows
from sidelearn._core.splits import check_cv, restrict_cv
from sidelearn._typing import Array, ClassWeight, Data, Seed


def read_rows(
    X: Data,
    y: Data,
    *,
    target: Literal["labels", "value", "values"],
    X_priv: Data = None,
    sample_weight: Data = None,
    groups: Data = None,
    cv: Any = None,
    class_weight: ClassWeight = None,
    priv_transformer: Any = None,
    random_state: Seed = None,
    allow_unlabeled: bool = False,
    unlabeled: Any = np.nan,
    allow_nan: bool = False,
    form: Literal["compact", "stored", "raw"] = "compact",
    children: Mapping[str, Any] = MappingProxyType({}),
    classes: Array | None = None,
    is_part: bool = False,
) -> Rows:
    """Check the arguments of a fit. Those not described here are the estimators' own.

    Parameters
    ----------
    target : {"labels", "value", "values"}
        Whether ``y`` holds classes, one number for each row, or possibly several.
    allow_unlabeled : bool
        Whether ``y`` may be missing, or equal to the marker that ``unlabeled`` stands for.
    allow_nan : bool
        Whether ``X`` may have gaps.
    form : {"compact", "stored", "raw"}
        ``X`` becomes float64, and dense unless it is large and mostly zeros; or stays any numeric
        array or sparse matrix; or, like ``X_priv``, stays the table that the user holds.
    children : dict
        By name, the parameters that may be estimators which get ``X``, and may need it dense.
    classes : ndarray, optional
        The sorted classes, if they are known beforehand.
    is_part : bool
        Whether these are only some rows of the fit, which may then all have weight 0.
    """
    if form == "compact":
        needs_dense = name_dense_only(children) if sparse.issparse(X) else None
        features = check_compact_features(X, allow_nan=allow_nan, needs_dense=needs_dense)
    elif form == "stored":
        features = check_features(X, as_stored=True, allow_nan=allow_nan)
    else:
        features = indexable(X)[0]
    n_rows = count_rows(features)
    marker = None
    if target != "labels":
        several = target == "values"
        values = read_targets(y, n_rows, multi_output=several, allow_missing=allow_unlabeled)
        has_target(values)
    elif classes is not None:
        values = encode_known_labels(read_labels(y, n_rows), classes)
    elif allow_unlabeled:
        labels = read_labels(y, n_rows)
        marker = resolve_marker(labels, unlabeled)
        classes, values = encode_partial_labels(labels, marker)
    else:
        classes, values = encode_labels(read_labels(y, n_rows))

    rows = Rows(
        features,
        values,
        np.empty((n_rows, 0)),
        sample_weight=check_sample_weight(sample_weight, n_rows),
        groups=check_groups(groups, n_rows),
        classes=classes,
        cv=restrict_cv(check_cv(cv), np.arange(n_rows), n_rows),
        header=Header(None if form == "raw" else feature_names(X), marker=marker),
    )
    if not is_part:
        require_weight(rows.weights.sum())
    rows = rows.with_class_weight(class_weight)
    if not is_part:
        _require_weighted_labels(rows)
    if X_priv is None or X_priv is Privileged.WITHHELD:
        return rows
    table = check_alignment(X_priv, X, y, n_rows)
    if form == "raw":
        return replace(rows, X_priv=table)
    return _with_privileged(rows, table, clone_priv_transformer(priv_transformer, random_state))


def clone_priv_transformer(transformer: Any, random_state: Seed) -> Any:
    """Return an unfitted, seeded copy of the ``priv_transformer`` parameter, or None."""
    if transformer is None:
        return None
    check_estimator_parameter(transformer, "priv_transformer", "transform", "OneHotEncoder()")
    return seeded_clone(transformer, random_state)


def _require_weighted_labels(rows: Rows) -> None:
    labeled = rows.labeled
    weights = rows.weights[labeled]
    if rows.groups is not None and np.ptp(rows.groups[labeled]) == 0:
        raise ValueError(
            "groups puts all labelled rows in one group, so none can be held out. Omit it, or "
            "label rows of other groups."
        )
    if rows.classes is not None:
        require_two_weighted_classes(np.bincount(rows.y[labeled], weights))
    elif not weights.any():
        raise ValueError("Every labelled row has sample_weight zero. Give some a weight.")


def _with_privileged(rows: Rows, table: Data, transformer: Any) -> Rows:
    columns = column_names(table)
    values, names = encode_privileged(table, rows.labels[rows.labeled], transformer, rows.labeled)
    header = replace(
        rows.header, priv_columns=columns, priv_names=names, priv_transformer=transformer
    )
    return replace(rows, X_priv=values, header=header)
