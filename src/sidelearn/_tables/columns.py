"""The columns of a raw table, and their cells as numbers or as text."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from sidelearn._checks.features import (
    column_labels,
    is_lazy,
    is_missing,
    refuse_lazy,
    refuse_repeated_labels,
    with_plain_types,
)
from sidelearn._checks.spelling import plain_spelling, replace_texts, texts_in
from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array, Data


@dataclass
class Column:
    """One column of a raw table."""

    title: Any
    table_name: str
    cells: Array  # numbers, or Python objects
    is_coded: bool = False  # whether the user declared it a category, and if of numbers, unordered
    is_list: bool = False  # whether its cells were lists of tags, which are now joined by ";"

    @property
    def label(self) -> str:
        return f"Column {self.title!r} of {self.table_name}"

    def without(self, marks: Collection[str]) -> "Column":
        """Return the column with a gap for each text whose plain spelling is one of the marks."""
        texts = set(texts_in(self.cells)) if self.cells.dtype == object else ()
        gaps = dict.fromkeys(text for text in texts if plain_spelling(text) in marks)
        return replace(self, cells=replace_texts(self.cells, gaps)) if gaps else self

    @cached_property
    def blank(self) -> Array:
        """Whether each cell is missing, or only spaces."""
        if self.cells.dtype != object:
            return is_missing(self.cells)
        return is_missing(self.cells) | [isinstance(c, str) and not c.strip() for c in self.cells]

    @property
    def values(self) -> Array:
        return self.cells[~self.blank]


def as_raw_table(X: Data, name: str = "X") -> Data:
    """Return a table as it is, a sparse matrix as CSR, and anything else as an array."""
    refuse_lazy(X, name)
    if is_lazy(X):
        raise TypeError(f"{name} is a Dask collection. Pass {name}.compute(), or use an ELM.")
    if isinstance(X, Mapping) and not hasattr(X, "shape"):
        X = import_extra("pandas", "examples").DataFrame(X)
    X = with_plain_types(X)
    if hasattr(X, "columns"):
        refuse_repeated_labels(column_labels(X), name)
        if not all(X.shape):
            check_array(np.empty(X.shape), input_name=name)  # has the message
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, dtype=object)  # numbers beside text stay numbers
    options = {"dtype": None, "ensure_all_finite": False, "input_name": name}
    return check_array(X, accept_sparse="csr", **options)


def column_titles(table: Data) -> list[Any]:
    return column_labels(table) or list(range(table.shape[1]))


def split_columns(table: Data, name: str) -> list[Column]:
    """Return the columns of a table, or of a two-dimensional array."""
    titles = column_titles(table)
    if nw.dependencies.is_pandas_dataframe(table) and len(table) == 1:
        # Taking out a column costs pandas more than a whole row does.
        (row,) = table.to_numpy(dtype=object)
        return [_from_cells(t, name, [cell]) for t, cell in zip(titles, row, strict=True)]
    if isinstance(table, np.ndarray):
        return [_from_array(t, name, cells) for t, cells in zip(titles, table.T, strict=True)]
    columns = nw.from_native(table, eager_only=True).iter_columns()
    return [_from_series(t, name, series) for t, series in zip(titles, columns, strict=True)]


def _from_array(title: Any, name: str, cells: Array) -> Column:
    if cells.dtype.kind in "biuf":
        return Column(title, name, cells)
    if cells.dtype.kind in "mM":  # at a finer unit, Python would get integers
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    return _from_cells(title, name, cells.tolist())


def _from_series(title: Any, name: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return Column(title, name, series.to_numpy())
    column = _from_cells(title, name, series.to_list())
    is_ordered_text = dtype == nw.Enum and any(isinstance(cell, str) for cell in column.cells)
    column.is_coded = dtype == nw.Categorical or is_ordered_text
    return column


def _from_cells(title: Any, name: str, cells: list[Any]) -> Column:
    if len(cells) == 1 and type(cells[0]) in (int, float):
        return Column(title, name, np.array(cells))
    column = Column(title, name, np.fromiter(cells, dtype=object, count=len(cells)))
    for k, cell in enumerate(cells):
        if not isinstance(cell, list | tuple | dict | set | np.ndarray):
            continue
        if isinstance(cell, dict) or not all(isinstance(tag, str | None) for tag in cell):
            raise TypeError(
                f"{column.label} is nested: its cells are of type {type(cell).__name__}, and no "
                "lists of text. Give each of their parts a column of its own, or drop it."
            )
        column.cells[k], column.is_list = ";".join(texts_in(cell)), True
    return column


def as_texts(column: Column) -> Array:
    """Return a column's categories as text: "" for a gap, and "1" for both 1 and 1.0."""
    cells = np.where(column.blank, "", column.cells.astype(object))
    return np.array(
        [str(c).removesuffix(".0") if isinstance(c, Real) else str(c) for c in cells], dtype=object
    )
