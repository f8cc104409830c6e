"""Changing the columns of a raw ``X_priv``: an array, or a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._data.columns import split_columns
from sidelearn._data.features import column_labels, is_missing, take_rows
from sidelearn._data.privileged import column_names
from sidelearn._typing import Array, Data


def _cells(table: Data) -> Array:
    """Return the cells, also of a table whose columns have no type in common."""
    if isinstance(table, np.ndarray):
        return table
    return np.column_stack(
        [column.cells.astype(object) for column in split_columns(table, "X_priv")]
    )


def empty_columns(table: Data) -> list[int]:
    return np.flatnonzero(is_missing(_cells(table)).all(axis=0)).tolist()


def drop_columns(table: Data, columns: Sequence[int]) -> Data:
    kept = [k for k in range(table.shape[1]) if k not in columns]
    if not kept:
        return np.empty((table.shape[0], 0))
    return nw.to_native(nw.from_native(table, pass_through=True)[:, kept], pass_through=True)


def fill_empty_columns(part: Data, whole: Data) -> Data:
    """Give each column with no value in some rows one value of the whole table's, in all of them.

    A constant tells nothing, and keeps the column's place and kind.
    """
    for k in empty_columns(part):
        first = is_missing(_cells(whole)[:, k]).argmin()
        part = _with_column(part, k, take_rows(whole, np.full(part.shape[0], first)))
    return part


def shuffle_columns(table: Data, columns: Sequence[int], order: Array) -> Data:
    shuffled = take_rows(table, order)
    for k in columns:
        table = _with_column(table, k, shuffled)
    return table


def _with_column(table: Data, k: int, source: Data) -> Data:
    """Return a copy of the table with column k from another like it."""
    if isinstance(table, np.ndarray):
        table = table.copy()
        table[:, k] = source[:, k]
    elif hasattr(table, "iloc"):  # narwhals would align the rows by their index
        table = table.copy()
        table.isetitem(k, source.iloc[:, k].array)
    else:
        table = nw.from_native(table).with_columns(nw.from_native(source)[:, k]).to_native()
    return table


def name_groups(columns: Any, table: Data) -> dict[str, list[int]]:
    """Return the ``columns`` argument as a dict of name to positions."""
    names = column_names(table)
    labels = column_labels(table) or names

    def position(column: Any) -> int:
        if not isinstance(column, bool | np.bool_):  # a mask would pass for positions
            for known in (labels, names, list(range(len(names)))):
                if column in known:
                    return known.index(column)
        raise ValueError(
            f"columns has {column!r}, which is no column of X_priv. Use {names} or their "
            'positions, and for groups a dict such as {"blood": ["urea", "sodium"]}.'
        )

    def positions(group: Any) -> list[int]:
        return [
            position(column)
            for column in (group if np.iterable(group) and not isinstance(group, str) else [group])
        ]

    if isinstance(columns, Mapping):
        groups = {str(name): positions(group) for name, group in columns.items()}
    else:
        groups = {names[k]: [k] for k in positions(names if columns is None else columns)}
    if not (groups and all(groups.values())):
        raise ValueError("columns is empty, or has an empty group. Name columns of X_priv.")
    return groups
