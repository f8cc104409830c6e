"""Raw tables of privileged features in a split, whose training rows may lack a whole column."""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._typing import Array, Data
from sidelearn._validation.features import take_rows
from sidelearn._validation.spelling import is_missing
from sidelearn.preprocessing._columns import split_columns


def training_rows(rows: Rows, train: Array) -> Rows:
    """Return some of the rows, in which no privileged column is left without a value.

    Such a column is filled with one value from the other rows. A constant carries no information,
    and keeps the column's position and type.
    """
    part = rows[train]
    is_empty = missing_cells(part.X_priv).all(axis=0)

    for k in np.flatnonzero(is_empty).tolist():
        donor = missing_cells(rows.X_priv)[:, k].argmin()
        repeated = take_rows(rows.X_priv, np.full(len(part), donor))
        part = replace(part, X_priv=with_column(part.X_priv, k, repeated))
    return part


def missing_cells(X_priv: Data) -> Array:
    """Return which cells are missing, also in a table whose columns have no type in common."""
    if isinstance(X_priv, np.ndarray):
        return is_missing(X_priv)

    columns = split_columns(X_priv, "X_priv")
    return np.column_stack([column.blank for column in columns])


def with_column(table: Data, k: int, source: Data) -> Data:
    """Return a copy of the table with column k from another like it."""
    if isinstance(table, np.ndarray):
        table = table.copy()
        table[:, k] = source[:, k]
        return table

    if hasattr(table, "iloc"):  # narwhals would align the rows by their index
        table = table.copy()
        table.isetitem(k, source.iloc[:, k].array)
        return table

    column = nw.from_native(source)[:, k]
    return nw.from_native(table).with_columns(column).to_native()
