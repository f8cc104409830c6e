"""The arguments of a Synergy fit: its raw rows, and the same rows encoded."""

from dataclasses import replace
from typing import Any

import numpy as np

from sidelearn._data.columns import as_raw_table, check_header
from sidelearn._data.encoder import TableEncoder, with_id_groups
from sidelearn._data.features import feature_names, take_rows
from sidelearn._data.privileged import Privileged, column_names
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.target_encoding import SparseColumn, TargetEncoding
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
    table = raw.X
    _check_size(raw)
    used = np.flatnonzero(raw.weights)
    known = used[raw.labeled[used]]
    if arguments["cv"] is None and len(known) > _MANY_LABELS:
        raw = replace(raw, cv=3)
    raw.target.settle(raw.y[known], raw.weights[known])
    encoder = TableEncoder().fit(take_rows(table, used), raw.labeled[used])
    raw = with_id_groups(raw, encoder.readers_)
    rows = raw.with_features(encoder.transform(table)).with_copies()
    details = encoder.sparse_columns(table)
    if details:
        encoder.target_encoding_ = TargetEncoding().fit(details, rows)
    if X_priv is None or X_priv is Privileged.WITHHELD:
        return Tables(raw, rows, details), encoder
    priv, priv_details, readings = _encode_privileged(raw.X_priv, used)
    rows = replace(rows, header=replace(rows.header, priv_readings=readings))
    return Tables(raw, replace(rows, X_priv=priv), details, priv_details), encoder


def _encode_privileged(
    table: Data, used: Array
) -> tuple[Array, list[SparseColumn], dict[str, str]]:
    column_names(table)  # refuses repeated names
    if not table.shape[1]:
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")
    encoder = TableEncoder("X_priv", fill=False).fit(take_rows(table, used))
    priv = encoder.transform(table)
    measured = ~np.isnan(priv[used]).all(axis=0)
    if not measured.any():
        raise ValueError("X_priv has no value in the rows given to fit. Leave it out.")
    return priv[:, measured], encoder.sparse_columns(table), encoder.describe()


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
