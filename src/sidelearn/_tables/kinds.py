"""Telling what a training column holds. One that would be misread is refused, or gets a warning."""

import re
import warnings

import numpy as np

from sidelearn._checks.targets import warn_of_respellings
from sidelearn._tables.categories import Categories
from sidelearn._tables.columns import Column, as_floats, as_texts, is_number
from sidelearn._tables.readers import LeftOut, Numbers, Reader
from sidelearn._tables.text import Text, is_free_text
from sidelearn._tables.times import time_reader
from sidelearn._typing import Array

# A number as laboratories and spreadsheets write it: "<0.1", "1,5", "12 mg", "40%", "(3)".
_WRITTEN_NUMBER = re.compile(
    r"[(<>≤≥=~$€£ ]*[-+\N{MINUS SIGN}]?\d*[.,]?\d[\d.,' ]*(e[-+]?\d+)?( ?%| [a-zµ/°]+|[-)])?", re.I
)
_MAX_NUMBERED_CATEGORIES = 5  # as in stages 1 to 4 and "unknown"; more are a measurement
_MIN_ROWS_FOR_IDS = 10
_ID_SHARE = 0.9  # of its values are distinct, in a column of ids
_MIN_REPEATED_IDS = 25  # so many values that each come about twice are ids too
_MIN_ID_DIGITS = 5
_NO_VALUE = {"n/a", "na", "nd", "none", "null", "missing", "unknown", "?", "-", "."}
_ROWS_PER_CODE = 5  # on average, for a pandas category of numbers to be codes and no measurement


def choose_reader(column: Column) -> Reader:
    """Return the unfitted reader that suits a column."""
    cells = column.values
    if not len(cells):
        return LeftOut("it has no value")
    if cells.dtype != object or not any(isinstance(c, str) or not is_number(c) for c in cells):
        n_values = len(set(cells.tolist())) if column.is_coded else 0
        return Categories() if 2 < n_values <= len(cells) / _ROWS_PER_CODE else Numbers()
    texts = as_texts(column)[~column.blank]
    all_numbers = all(map(is_number, cells))
    if all_numbers and not (column.is_coded or _are_serial_numbers(texts)):
        return Numbers()
    if not all_numbers:
        if reader := time_reader(column):
            return reader
        _report_spoiled_numbers(column, texts)
    if is_free_text(texts):
        return Text()
    if _are_ids(texts):
        warnings.warn(
            f"{column.label} has another text in nearly every row, like an id, and is left out. "
            "Drop it, or if it names patients or batches, pass it as groups.",
            UserWarning,
            stacklevel=2,
        )
        return LeftOut("it looks like an id")
    warn_of_respellings(np.unique(texts), column.label, "categories")
    return Categories()


def _are_ids(texts: Array) -> bool:
    n_values = len(set(texts))
    unique = n_values > _ID_SHARE * len(texts) and len(texts) >= _MIN_ROWS_FOR_IDS
    return unique or n_values > max(_ID_SHARE * len(texts) / 2, _MIN_REPEATED_IDS)


def _are_serial_numbers(texts: Array) -> bool:
    same_length = len({len(text) for text in texts}) == 1 and len(texts[0]) >= _MIN_ID_DIGITS
    return (
        same_length
        and all(map(str.isdigit, texts))
        and len(set(texts)) == len(texts) >= _MIN_ROWS_FOR_IDS
    )


def _report_spoiled_numbers(column: Column, texts: Array) -> None:
    """Refuse a measurement with some text in it, and warn of what may be one."""
    values = [text.strip() for text in texts if text.strip().lower() not in _NO_VALUE]
    numbers = [text for text in values if is_number(text) or _WRITTEN_NUMBER.fullmatch(text)]
    n_numbers = len(set(numbers))
    if n_numbers <= 2 or len(numbers) <= len(values) / 2:
        return
    if n_numbers > _MAX_NUMBERED_CATEGORIES and not column.is_coded:
        as_floats(column)  # raises, naming a text
    if any(is_number(text.replace(",", ".")) for text in numbers):
        odd = next(text for text in texts if not is_number(text))
        warnings.warn(
            f"{column.label} holds numbers, but also text such as {odd!r}, so it is read as "
            "categories. To keep their order, write each as a plain number or as NaN.",
            UserWarning,
            stacklevel=2,
        )
