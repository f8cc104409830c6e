"""The columns of a raw table, and their cells as numbers or as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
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
    unmasked,
)
from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array, Data


@dataclass
class Column:
    """One column of a raw table."""

    label: str  # such as "Column 'age' of X"
    cells: Array  # numbers, or Python objects
    is_coded: bool = False  # whether the user declared it a category, and if of numbers, unordered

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
    if hasattr(X, "columns"):
        refuse_repeated_labels(column_labels(X), name)
        if not all(X.shape):
            check_array(np.empty(X.shape), input_name=name)  # has the message
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, dtype=object)  # numbers beside text stay numbers
    options = {"dtype": None, "ensure_all_finite": False, "input_name": name}
    return check_array(unmasked(X), accept_sparse="csr", **options)


def column_titles(table: Data) -> list[Any]:
    return column_labels(table) or list(range(table.shape[1]))


def split_columns(table: Data, name: str) -> list[Column]:
    """Return the columns of a table, or of a two-dimensional array."""
    labels = [f"Column {title!r} of {name}" for title in column_titles(table)]
    if nw.dependencies.is_pandas_dataframe(table) and len(table) == 1:
        # Taking out a column costs pandas more than a whole row does.
        (row,) = table.to_numpy(dtype=object)
        return [_from_cells(label, [cell]) for label, cell in zip(labels, row, strict=True)]
    if isinstance(table, np.ndarray):
        return [Column(*pair) for pair in zip(labels, map(_plain_cells, table.T), strict=True)]
    columns = nw.from_native(table, eager_only=True).iter_columns()
    return [_from_series(*pair) for pair in zip(labels, columns, strict=True)]


def _plain_cells(cells: Array) -> Array:
    if cells.dtype.kind in "mM":  # at a finer unit, Python would get integers
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    return cells if cells.dtype.kind in "biuf" else cells.astype(object)


def _from_series(label: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return Column(label, series.to_numpy())
    column = _from_cells(label, series.to_list())
    is_ordered_text = dtype == nw.Enum and any(isinstance(cell, str) for cell in column.cells)
    column.is_coded = dtype == nw.Categorical or is_ordered_text
    return column


def _from_cells(label: str, cells: list[Any]) -> Column:
    if len(cells) == 1 and type(cells[0]) in (int, float):
        return Column(label, np.array(cells))
    for cell in cells:
        if isinstance(cell, list | tuple | dict | set | np.ndarray):
            raise TypeError(
                f"{label} is nested: its cells are of type {type(cell).__name__}. Give each of "
                "their parts a column of its own, or drop it."
            )
    return Column(label, np.fromiter(cells, dtype=object, count=len(cells)))


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number, or a finite one written as text."""
    try:
        return isinstance(cell, Real | Decimal | np.bool_) or (
            "_" not in cell and not np.isinf(float(cell))
        )
    except (TypeError, ValueError):
        return False


def as_floats(column: Column) -> Array:
    """Return a column's numbers, with NaN for its gaps."""
    cells = column.cells
    if cells.dtype == object:
        texts = [cell for cell in column.values if not is_number(cell)]
        if texts:
            raise ValueError(
                f"{column.label} holds numbers, but also text such as {texts[0]!r}. Write each as "
                "a plain number with a decimal point, or as NaN if it is missing. If they are "
                "codes, give the column a categorical dtype."
            )
        cells = np.where(column.blank, np.nan, cells)
    values = cells.astype(np.float64)
    if np.isinf(values).any():
        raise ValueError(f"{column.label} contains infinity. Use NaN for 'not measured'.")
    return values


def as_texts(column: Column) -> Array:
    """Return a column's categories as text: "" for a gap, and "1" for both 1 and 1.0."""
    cells = np.where(column.blank, "", column.cells.astype(object))
    return np.array(
        [str(c).removesuffix(".0") if isinstance(c, Real) else str(c) for c in cells], dtype=object
    )
