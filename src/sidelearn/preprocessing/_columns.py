"""The columns of a raw table, and the readers that turn one column into numbers.

`split_columns` gives a table of any library as a list of `Column`. A `Reader` is fitted to a
training column, without its labels, and then reads that column of any table. The readers of
categories and text are in `_text`, and those of times in `_dates`.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation import spelling
from sidelearn._validation.features import column_labels
from sidelearn._validation.numerals import Notation, is_number, read_numbers
from sidelearn._validation.spelling import is_missing, plain_spelling, replace_texts, texts_in

TRUTHS = {"true": True, "yes": True, "y": True, "t": True}
TRUTHS |= {"false": False, "no": False, "n": False, "f": False}
_REMEDY = "Write plain numbers, and NaN for a missing one. For codes, fit with a categorical dtype."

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
        """Return the column with None for each text whose plain spelling is one of the marks."""
        if self.cells.dtype != object:
            return self

        missing = [text for text in set(texts_in(self.cells)) if plain_spelling(text) in marks]
        if not missing:
            return self
        return replace(self, cells=replace_texts(self.cells, dict.fromkeys(missing)))

    @cached_property
    def blank(self) -> Array:
        """Whether each cell is missing. `without` has turned blank text into such cells."""
        return is_missing(self.cells)

    @property
    def values(self) -> Array:
        return self.cells[~self.blank]


def split_columns(table: Data, name: str) -> list[Column]:
    """Return the columns of a table, or of a two-dimensional array."""
    titles = column_labels(table) or list(range(table.shape[1]))

    if isinstance(table, np.ndarray):
        return _from_array(titles, name, table)

    if nw.dependencies.is_pandas_dataframe(table) and len(table) == 1:
        # Taking out a column costs pandas more than a whole row does.
        (row,) = table.to_numpy(dtype=object)
        return [_from_cells(title, name, [cell]) for title, cell in zip(titles, row, strict=True)]

    columns = zip(titles, nw.from_native(table, eager_only=True).iter_columns(), strict=True)
    return [_from_series(title, name, series) for title, series in columns]


def _from_array(titles: list[Any], name: str, table: Array) -> list[Column]:
    if table.dtype.kind in "biuf":
        return [Column(title, name, cells) for title, cells in zip(titles, table.T, strict=True)]

    if table.dtype.kind in "mM":  # at a finer unit, Python would get integers
        table = table.astype(f"{table.dtype.kind}8[us]")
    columns = zip(titles, table.T.tolist(), strict=True)
    return [_from_cells(title, name, cells) for title, cells in columns]


def _from_series(title: Any, name: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return Column(title, name, series.to_numpy())

    column = _from_cells(title, name, series.to_list())
    is_ordered_text = dtype == nw.Enum and any(texts_in(column.cells))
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

        column.cells[k] = ";".join(texts_in(cell))
        column.is_list = True
    return column


def as_texts(column: Column) -> Array:
    """Return a column's categories as text: "" if missing, and "1" for both 1 and 1.0."""
    cells = np.where(column.blank, "", column.cells.astype(object))
    return np.array([_as_text(cell) for cell in cells], dtype=object)


def _as_text(cell: Any) -> str:
    if isinstance(cell, Real):
        return str(cell).removesuffix(".0")
    return str(cell)


class Reader(Part):
    """Learns from a training column how to read it, without seeing a label."""

    # Whether a missing value takes the medians of the outputs. Other readers encode it themselves.
    is_measurement: ClassVar[bool] = True
    # Whether it has more detail than columns could hold, and so is target encoded too.
    is_target_encoded = False
    # The texts that stand for a missing value, but for those that named a category in fit.
    gap_marks: ClassVar[set[str]] = spelling.NUMBER_GAPS
    kept_marks_: Sequence[str] = ()  # `choose_reader` sets it for categories and text

    def with_missing(self, column: Column) -> Column:
        """Return the column as the other methods take it: with None for each mark of no value."""
        return column.without(self.gap_marks.difference(self.kept_marks_))

    def fit(self, column: Column) -> Self:
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        """Return a line for each cell. Unless it is to ``fill``, a missing one's is NaN."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """Return what each output's name adds to the column's."""
        return [""]

    def describe(self) -> str:
        """Say in a few words how the column is read."""
        raise NotImplementedError

    def sparse_features(self, column: Column) -> Any:
        """Return the sparse features that the column's target encoding is linear in."""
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

    # An unfitted reader serves the columns of an array that was numeric in fit.
    is_flag_ = False
    format_ = Notation()

    def fit(self, column: Column) -> Self:
        values, self.format_ = read_numbers(column.cells, column.label, _REMEDY)
        self.is_flag_ = bool(np.isin(values[~column.blank], (0, 1)).all())
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        cells = column.cells
        if self.is_flag_ and cells.dtype == object:
            cells = _with_truth_values(cells)

        values = self.format_.read(cells, column.label, _REMEDY)
        if np.isinf(values).any():
            raise ValueError(f"{column.label} contains infinity. Use NaN for 'not measured'.")
        return values[:, None]

    def describe(self) -> str:
        if self.is_flag_:
            return "yes or no"
        if self.format_.unit:
            return f"numbers in {self.format_.written_unit}"
        return "numbers"


def _with_truth_values(cells: Array) -> Array:
    truths = {}
    for text in set(texts_in(cells)):
        word = text.strip().lower()
        if word in TRUTHS and len(word) > 1:  # a letter could mean anything, as "F" does for a sex
            truths[text] = TRUTHS[word]
    return replace_texts(cells, truths)


def check_header(table: Data, name: str) -> None:
    """Refuse a table whose column names show that its file was misread."""
    titles = [str(title) for title in column_labels(table)]
    if len(titles) == 1:
        _refuse_joined_names(titles[0], name)
    if any(map(_NAMELESS.fullmatch, titles)):
        _refuse_names_as_cells(split_columns(table, name), name)


def _refuse_joined_names(title: str, name: str) -> None:
    joined = _JOINED_NAMES.fullmatch(title)
    if joined:
        raise ValueError(
            f"{name} has the one column {title!r}, so its file seems to have another "
            f"separator. Read it with sep={joined[1]!r}."
        )


def _refuse_names_as_cells(columns: list[Column], name: str) -> None:
    first_cells = [
        column.values[0]
        for column in columns
        if _NAMELESS.fullmatch(str(column.title)) and len(column.values)
    ]
    are_words = all(isinstance(cell, str) and not is_number(cell) for cell in first_cells)

    if are_words and len(first_cells) >= len(columns) / 2:
        raise ValueError(
            f"{name} has columns without a name, whose first cells are text such as "
            f"{first_cells[0]!r}. Its file seems to have a title above the header: read it with "
            "skiprows. Or name them."
        )
