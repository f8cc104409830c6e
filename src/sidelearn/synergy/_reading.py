"""The arguments of a Synergy fit: its raw rows, and the same rows encoded."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sidelearn._checks.features import feature_names, take_rows
from sidelearn._checks.privileged import Privileged, column_names
from sidelearn._checks.weights import or_ones
from sidelearn._core.reader import read_rows
from sidelearn._core.rows import Rows
from sidelearn._tables.columns import as_raw_table, split_columns
from sidelearn._tables.encoder import TableEncoder
from sidelearn._tables.headers import check_header
from sidelearn._tables.scores import Details, LabelScores
from sidelearn._typing import Array, Data
from sidelearn.synergy._training import Tables

MAX_LABELED = 50_000  # the most that time and memory were designed for
_MANY_LABELS = 2500  # past which three folds weigh the members as well as five, and sooner
MAX_CLASSES = 100  # each is a column for every learner


def read_tables(X: Data, y: Data, X_priv: Data, **arguments: Any) -> tuple[Tables, TableEncoder]:
    """Return the rows, and the encoder of ``X``.

    ``arguments`` are those of `read_rows`.
    """
    table = as_raw_table(X)
    check_header(table, "X")
    raw = read_rows(table, y, X_priv=X_priv, form="raw", **arguments)
    raw = replace(raw, header=replace(raw.header, feature_names=feature_names(table)))
    raw = _without_empty_rows(raw)
    _check_size(raw)
    used = np.flatnonzero(raw.weights)
    known = used[raw.labeled[used]]
    if arguments["cv"] is None and len(known) > _MANY_LABELS:
        raw = replace(raw, cv=3)
    raw.target.settle(raw.y[known], raw.weights[known])
    encoder = TableEncoder().fit(take_rows(table, used))
    rows = raw.with_features(encoder.transform(table))
    details = encoder.details(table)
    if details:
        encoder.scores_ = LabelScores().fit(details, rows)
    if X_priv is None or X_priv is Privileged.WITHHELD:
        return Tables(raw, rows, details), encoder
    priv, priv_details, readings = _encode_privileged(raw.X_priv, used)
    rows = replace(rows, header=replace(rows.header, priv_readings=readings))
    return Tables(raw, replace(rows, X_priv=priv), details, priv_details), encoder


def _without_empty_rows(raw: Rows) -> Rows:
    """Give the weight 0 to rows with no label and no value, as a spreadsheet's blank ones."""
    unlabeled = np.flatnonzero(~raw.labeled)
    if sparse.issparse(raw.X) or not len(unlabeled):
        return raw
    part = raw[unlabeled]
    columns = split_columns(part.X, "X") + split_columns(part.X_priv, "X_priv")
    empty = unlabeled[np.all([column.blank for column in columns], axis=0)]
    if not len(empty):
        return raw
    weights = or_ones(raw.sample_weight, len(raw)).copy()
    weights[empty] = 0
    return replace(raw, sample_weight=weights)


def _encode_privileged(table: Data, used: Array) -> tuple[Array, list[Details], dict[str, str]]:
    column_names(table)  # refuses repeated names
    if not table.shape[1]:
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")
    encoder = TableEncoder("X_priv", fill=False).fit(take_rows(table, used))
    priv = encoder.transform(table)
    measured = ~np.isnan(priv[used]).all(axis=0)
    if not measured.any():
        raise ValueError("X_priv has no value in the rows given to fit. Leave it out.")
    return priv[:, measured], encoder.details(table), encoder.describe()


def _check_size(rows: Rows) -> None:
    n_labeled = np.count_nonzero(rows.weights * rows.labeled)
    if n_labeled > MAX_LABELED:
        raise ValueError(
            f"y has {n_labeled:,} labelled rows, and Synergy takes at most {MAX_LABELED:,}. Pass "
            "a sample, or use an ELM, which takes millions."
        )
    if rows.n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {rows.n_classes:,} classes, and Synergy takes at most {MAX_CLASSES}. Merge "
            "rare ones; if y is a quantity, use SynergyRegressor."
        )
