"""Reading the arguments of ``fit`` into `Rows`."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from sidelearn._checks.features import (
    Formats,
    check_compact_features,
    check_features,
    count_rows,
    empty_rows,
    feature_names,
    refuse_lazy,
    take_rows,
    with_plain_types,
)
from sidelearn._checks.privileged import Privileged, check_alignment, column_names
from sidelearn._checks.suspects import refuse_other_order
from sidelearn._checks.targets import check_groups
from sidelearn._checks.weights import check_sample_weight, require_weight
from sidelearn._core.nesting import name_dense_only
from sidelearn._core.rows import Header, Rows
from sidelearn._core.splits import check_cv, restrict_cv
from sidelearn._core.targets.base import Target
from sidelearn._core.transformers import clone_priv_transformer, encode_privileged
from sidelearn._typing import Array, ClassWeight, Data, Seed


def read_rows(
    X: Data,
    y: Data,
    *,
    target: Target,
    X_priv: Data = None,
    sample_weight: Data = None,
    groups: Data = None,
    cv: Any = None,
    class_weight: ClassWeight = None,
    priv_transformer: Any = None,
    random_state: Seed = None,
    allow_nan: bool = False,
    form: Literal["compact", "stored", "raw"] = "compact",
    children: Mapping[str, Any] = MappingProxyType({}),
    is_part: bool = False,
) -> Rows:
    """Check the arguments of a fit. Those not described here are the estimators' own.

    Parameters
    ----------
    target : Target
        Reads ``y``.
    allow_nan : bool
        Whether ``X`` may have gaps.
    form : {"compact", "stored", "raw"}
        ``X`` becomes float64, and dense unless it is large and mostly zeros; or stays any numeric
        array or sparse matrix; or, like ``X_priv``, stays the table that the user holds.
    children : dict
        By name, the parameters that may be estimators which get ``X``, and may need it dense.
    is_part : bool
        Whether these are only some rows of the fit, which may then all have weight 0.
    """
    formats: Formats = {}
    if form == "compact":
        needs_dense = name_dense_only(children) if sparse.issparse(X) else None
        features = check_compact_features(
            X, allow_nan=allow_nan, needs_dense=needs_dense, formats=formats
        )
    elif form == "stored":
        options: dict[str, Any] = {"formats": formats, "is_fit": not is_part}  # parts read alike
        features = check_features(X, as_stored=True, allow_nan=allow_nan, **options)
    else:
        refuse_lazy(X, "X")
        features = with_plain_types(X)
        features = features if hasattr(X, "columns") else indexable(features)[0]
    n_rows = count_rows(features)
    refuse_other_order(X, y=y, sample_weight=sample_weight, groups=groups)
    targets = target.read(y, n_rows)
    has_privileged = X_priv is not None and X_priv is not Privileged.WITHHELD
    table = check_alignment(X_priv, X, y, n_rows) if has_privileged else np.empty((n_rows, 0))
    empty = _empty_rows([features, table], ~target.is_labeled(targets)) if form == "raw" else None
    if empty is not None and sample_weight is None:
        sample_weight = 1.0
    rows = Rows(
        features,
        targets,
        np.empty((n_rows, 0)),
        sample_weight=check_sample_weight(sample_weight, n_rows, ignored=empty),
        groups=check_groups(groups, n_rows, ignored=empty),
        target=target,
        cv=restrict_cv(check_cv(cv), np.arange(n_rows), n_rows),
        header=Header(None if form == "raw" else feature_names(X), formats=formats),
    )
    if not is_part:
        require_weight(rows.weights.sum())
    rows = rows.with_class_weight(class_weight)
    if not is_part:
        _require_weighted_labels(rows)
    if has_privileged and form == "raw":
        rows = replace(rows, X_priv=table)
    elif has_privileged:
        rows = _with_privileged(rows, table, clone_priv_transformer(priv_transformer, random_state))
    return rows if is_part else rows.written_out()


def _empty_rows(tables: list[Data], unlabeled: Array) -> Array | None:
    """Mark the rows with no label and no value, as a spreadsheet's blank ones, if there are any."""
    empty = unlabeled & (not sparse.issparse(tables[0]))
    for table in tables:
        if empty.any():
            empty[empty] = empty_rows(take_rows(table, np.flatnonzero(empty)))
    return empty if empty.any() else None


def _require_weighted_labels(rows: Rows) -> None:
    labeled = rows.labeled
    if rows.groups is not None and np.ptp(rows.groups[labeled]) == 0:
        raise ValueError(
            "groups puts all labelled rows in one group, so none can be held out. Omit it, or "
            "label rows of other groups."
        )
    rows.target.require_weights(rows.y[labeled], rows.weights[labeled])


def _with_privileged(rows: Rows, table: Data, transformer: Any) -> Rows:
    columns = column_names(table)
    values, names = encode_privileged(table, rows.labels[rows.labeled], transformer, rows.labeled)
    header = replace(
        rows.header, priv_columns=columns, priv_names=names, priv_transformer=transformer
    )
    return replace(rows, X_priv=values, header=header)
