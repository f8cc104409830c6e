"""The columns of a raw table: which hold numbers, which categories, and which need mending."""

import datetime
import re
import warnings
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from sidelearn._checks.features import is_missing, refuse_times
from sidelearn._checks.targets import warn_of_respellings
from sidelearn._typing import Array, Data

# A number as laboratories and spreadsheets write it: "<0.1", "1,5", "12 mg", "40%".
_WRITTEN_NUMBER = re.compile(
    r"[<>≤≥=~$€£ ]*[-+\N{MINUS SIGN}]?\d*[.,]?\d[\d.,' ]*(e[-+]?\d+)?( ?%| [a-zµ/°]+)?", re.I
)
_WRITTEN_DATE = re.compile(
    r"(\d{1,4}[-/.](\d{1,2}|[a-z]{3})[-/.]\d{2,4}"  # 2020-01-31, 31/01/20, 31-Jan-2020
    r"|(19|20)\d\d[-/](0\d|1[0-2])|(0\d|1[0-2])[-/](19|20)\d\d"  # 2020-01, 01/2020
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]\d{4}"  # Jan 2020
    r"|(\d{1,2} [a-z]{3,9}|[a-z]{3,9} \d{1,2},) \d{4})"  # 31 January 2020, Jan 31, 2020
    r"([ T].*)?",
    re.I,
)
_MAX_NUMBERED_CATEGORIES = 5  # as in stages 1 to 4 and "unknown"; more are a measurement
_MIN_ROWS_FOR_IDS = 10
_ID_SHARE = 0.9  # of its values are distinct, in a column of ids
_MIN_REPEATED_IDS = 25  # so many values that each come about twice are ids too
_MIN_ID_DIGITS = 5
_NO_VALUE = {"n/a", "na", "nd", "none", "null", "missing", "unknown", "?", "-", "."}
_ROWS_PER_CODE = 5  # on average, for a pandas category of numbers to be codes and no measurement


class Column(NamedTuple):
    """One column of a raw table."""

    label: str  # such as "Column 'age' of X"
    cells: Array
    is_coded: bool = False  # whether the user declared it a category, and if of numbers, unordered


def split_columns(table: Data, name: str) -> list[Column]:
    """Return the columns of a pandas or polars table, or of a two-dimensional array."""
    refuse_times(table, name)
    columns = []
    for k, title in enumerate(getattr(table, "columns", range(table.shape[1]))):
        series = table.iloc[:, k] if hasattr(table, "iloc") else table[:, k]
        cells = np.asarray(series)
        if cells.dtype.kind not in "biuf":
            cells = np.array(
                series.to_list() if hasattr(series, "to_list") else cells, dtype=object
            )
        declared = str(series.dtype).lower().startswith(("categor", "enum"))
        ordered_numbers = cells.dtype != object and getattr(series.dtype, "ordered", False)
        columns.append(
            Column(f"Column {title!r} of {name}", cells, declared and not ordered_numbers)
        )
    return columns


def _is_blank(cells: Array) -> Array:
    if cells.dtype != object:
        return is_missing(cells)
    return is_missing(cells) | [isinstance(cell, str) and not cell.strip() for cell in cells]


def _parses(cell: Any) -> bool:
    try:
        return isinstance(cell, Real | Decimal | np.bool_) or (
            "_" not in cell and not np.isinf(float(cell))
        )
    except (TypeError, ValueError):
        return False


def as_floats(column: Column) -> Array:
    """Return a column's numbers, with NaN for its gaps."""
    known = ~_is_blank(column.cells)
    if column.cells.dtype == object:
        texts = [cell for cell in column.cells[known] if not _parses(cell)]
        if texts:
            raise ValueError(
                f"{column.label} holds numbers, but also text such as {texts[0]!r}. Write each as "
                "a plain number with a decimal point, or as NaN if it is missing. If they are "
                "codes, give the column a categorical dtype."
            )
    values = np.full(len(known), np.nan)
    values[known] = column.cells[known]
    if np.isinf(values).any():
        raise ValueError(f"{column.label} contains infinity. Use NaN for 'not measured'.")
    return values


def as_texts(column: Column) -> Array:
    """Return a column's categories as text: "" for a gap, and "1" for both 1 and 1.0."""
    cells = np.where(_is_blank(column.cells), "", column.cells.astype(object))
    return np.array(
        [str(c).removesuffix(".0") if isinstance(c, Real) else str(c) for c in cells], dtype=object
    )


def column_kind(column: Column) -> Literal["number", "category", "ids"]:
    """Tell what a training column holds. Refuse or warn of one that would be misread."""
    cells = column.cells[~_is_blank(column.cells)]
    if cells.dtype != object or not any(isinstance(c, str) or not _parses(c) for c in cells):
        n_values = len(set(cells.tolist())) if column.is_coded else 0
        return "category" if 2 < n_values <= len(cells) / _ROWS_PER_CODE else "number"
    texts = as_texts(column._replace(cells=cells))
    all_numbers = all(map(_parses, cells))
    if all_numbers and not (column.is_coded or _are_serial_numbers(texts)):
        return "number"
    _refuse_dates(column, cells[0], texts)
    if not all_numbers:
        _report_spoiled_numbers(column, texts)
    n_values = len(set(texts))
    unique = n_values > _ID_SHARE * len(texts) and len(texts) >= _MIN_ROWS_FOR_IDS
    if unique or n_values > max(_ID_SHARE * len(texts) / 2, _MIN_REPEATED_IDS):
        warnings.warn(
            f"{column.label} has another text in nearly every row, like an id, and is left out. "
            "Drop it, or turn free text into numbers first.",
            UserWarning,
            stacklevel=2,
        )
        return "ids"
    warn_of_respellings(np.unique(texts), column.label, "categories")
    return "category"


def _are_serial_numbers(texts: Array) -> bool:
    same_length = len({len(text) for text in texts}) == 1 and len(texts[0]) >= _MIN_ID_DIGITS
    return (
        same_length
        and all(map(str.isdigit, texts))
        and len(set(texts)) == len(texts) >= _MIN_ROWS_FOR_IDS
    )


def _refuse_dates(column: Column, first: Any, texts: Array) -> None:
    n_dates = sum(bool(_WRITTEN_DATE.fullmatch(text.strip())) for text in texts)
    if n_dates > len(texts) / 2 or isinstance(
        first, datetime.date | datetime.time | datetime.timedelta
    ):
        raise TypeError(
            f"{column.label} is not numeric, but holds dates such as {texts[0]!r}. Convert it to "
            "a number of days or seconds, or drop it."
        )


def _report_spoiled_numbers(column: Column, texts: Array) -> None:
    """Refuse a measurement with some text in it, and warn of what may be one."""
    values = [text.strip() for text in texts if text.strip().lower() not in _NO_VALUE]
    numbers = [text for text in values if _parses(text) or _WRITTEN_NUMBER.fullmatch(text)]
    n_numbers = len(set(numbers))
    if n_numbers <= 2 or len(numbers) <= len(values) / 2:
        return
    if n_numbers > _MAX_NUMBERED_CATEGORIES and not column.is_coded:
        as_floats(column)  # raises, naming a text
    if any(_parses(text.replace(",", ".")) for text in numbers):
        odd = next(text for text in texts if not _parses(text))
        warnings.warn(
            f"{column.label} holds numbers, but also text such as {odd!r}, so it is read as "
            "categories. To keep their order, write each as a plain number or as NaN.",
            UserWarning,
            stacklevel=2,
        )
