"""The columns of a raw table, and their cells as numbers or as text.

A reader turns one kind of column into numbers.

Signs in the names of columns that a CSV file was read with the wrong options.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from sidelearn._data.cells import (
    NUMBER_GAPS,
    NumberFormat,
    is_number,
    plain_spelling,
    read_numbers,
    replace_texts,
    texts_in,
)
from sidelearn._data.features import (
    column_labels,
    is_lazy,
    is_missing,
    missing_as_nan,
    refuse_lazy,
    refuse_repeated_labels,
    with_plain_types,
)
from sidelearn._runtime import import_extra
from sidelearn._storage import Part
from sidelearn._typing import Array, Data

TRUTHS = {"true": True, "yes": True, "y": True, "t": True}
TRUTHS |= {"false": False, "no": False, "n": False, "f": False}
_REMEDY = (
    "Write each cell as a plain number, or as NaN if it is missing. If they are codes, give the "
    "column a categorical dtype."
)

_NAMELESS = re.compile(r"Unnamed: \d+")  # as pandas calls a column whose heading is blank
_JOINED_NAMES = re.compile(r"[^;\t|]*([;\t|])[^;\t|]*\1.*")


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


class Reader(Part):
    """Learns from a training column how to read it, without seeing a label."""

    # Whether a gap takes the medians of the outputs. Other readers can write gaps themselves.
    is_measurement: ClassVar[bool] = True
    # Whether it has more detail than columns could hold, from which the labels make a score.
    is_target_encoded = False
    # The texts that stand for a missing value, but for those that named a category in fit.
    gap_marks: ClassVar[set[str]] = NUMBER_GAPS
    kept_marks_: Sequence[str] = ()

    def with_gaps(self, column: Column) -> Column:
        """Return the column as the other methods take it: with a gap for each mark of one."""
        return column.without(self.gap_marks.difference(self.kept_marks_))

    def fit(self, column: Column) -> Self:
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        """Return a line for each cell. Unless it is to ``fill``, a gap's line is NaN."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """Return what each output's name adds to the column's."""
        return [""]

    def describe(self) -> str:
        """Say in a few words how the column is read."""
        raise NotImplementedError

    def sparse_features(self, column: Column) -> Any:
        """Return the sparse features that a scored column's score is linear in."""
        raise NotImplementedError

    def fit_encoding(self, features: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the coefficients and intercepts that estimate the targets from the features."""
        raise NotImplementedError


class LeftOut(Reader):
    """Reads nothing, whatever the column later holds."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def read(self, column: Column, *, fill: bool) -> Array:
        return np.empty((len(column.cells), 0))

    def suffixes(self) -> list[str]:
        return []

    def describe(self) -> str:
        return f"left out: {self.reason}"


class Numbers(Reader):
    """Reads numbers. If they were all 0 or 1, they may later come as "no" and "yes"."""

    is_flag_ = False
    format_ = NumberFormat()

    def fit(self, column: Column) -> Self:
        values, self.format_ = read_numbers(missing_as_nan(column.cells), column.label, _REMEDY)
        self.is_flag_ = bool(np.isin(values[~column.blank], (0, 1)).all())
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        cells = missing_as_nan(column.cells)
        if self.is_flag_ and cells.dtype == object:
            # Single letters could mean anything, as "F" does for a sex.
            words = {text: text.strip().lower() for text in texts_in(cells)}
            truths = {t: TRUTHS[word] for t, word in words.items() if word in TRUTHS and word[1:]}
            cells = replace_texts(cells, truths)
        values, _ = read_numbers(cells, column.label, _REMEDY, self.format_)
        if np.isinf(values).any():
            raise ValueError(f"{column.label} contains infinity. Use NaN for 'not measured'.")
        return values[:, None]

    def describe(self) -> str:
        unit = self.format_.unit
        return "yes or no" if self.is_flag_ else f"numbers in {unit}" if unit else "numbers"


def check_header(table: Data, name: str) -> None:
    titles = [str(title) for title in column_labels(table)]
    if len(titles) == 1 and (joined := _JOINED_NAMES.fullmatch(titles[0])):
        raise ValueError(
            f"{name} has the one column {titles[0]!r}, so its file seems to have another "
            f"separator. Read it with sep={joined[1]!r}."
        )
    nameless = [k for k, title in enumerate(titles) if _NAMELESS.fullmatch(title)]
    if not nameless:
        return
    columns = split_columns(table, name)
    firsts = [columns[k].values[0] for k in nameless if len(columns[k].values)]
    if len(firsts) >= len(titles) / 2 and all(map(_is_word, firsts)):
        raise ValueError(
            f"{name} has columns without a name, whose first cells are text such as {firsts[0]!r}. "
            "Its file seems to have a title above the header: read it with skiprows. Or name them."
        )


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not is_number(cell)
