"""Telling what a training column holds. One that would be misread is refused."""

import re
from dataclasses import replace
from itertools import compress

import numpy as np

from sidelearn._checks.features import is_row_number
from sidelearn._checks.numbers import GAP_WORDS, NUMBER_GAPS, is_number, parse_number
from sidelearn._checks.spelling import GAP_MARKS, marks_that_are_values, plain_spelling, texts_in
from sidelearn._checks.targets import read_groups
from sidelearn._core.rows import Rows
from sidelearn._tables.categories import MAX_INDICATORS, Categories, category_texts
from sidelearn._tables.columns import Column, as_texts, split_columns
from sidelearn._tables.readers import LeftOut, Numbers, Reader
from sidelearn._tables.tags import Tags, are_tags
from sidelearn._tables.text import Text, is_free_text
from sidelearn._tables.times import time_reader
from sidelearn._typing import Array

ID = "it looks like an id"
ROW_NUMBERS = "it looks like saved row numbers"

_ID_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]")  # "id", "patient_id", "PatientID"
_MAX_NUMBERED_CATEGORIES = 5  # as in stages 1 to 4 and "other"; more are a measurement
_MIN_ROWS_FOR_IDS = 10
_ID_SHARE = 0.9  # of its values are distinct, in a column of ids
_MIN_REPEATED_IDS = 25  # so many numbered values that each come about twice are ids too
_COMMON_COUNT = 8  # rows of one value, which ids that come about twice seldom reach
_MAX_GROUP_SHARE = 0.95  # with fewer repeats, the search for copies of rows matters more
_ROWS_PER_CODE = 5  # on average, for a pandas category of numbers to be codes and no measurement


def choose_reader(column: Column) -> Reader:
    """Return the unfitted reader that suits a column."""
    kept = marks_that_are_values(set(texts_in(column.cells)), column.is_coded)
    reader = _choose(column.without(GAP_MARKS - set(kept)))
    if isinstance(reader, Categories | Text):
        reader.kept_marks_ = kept
    return reader


def _choose(column: Column) -> Reader:
    if not len(column.values):
        return LeftOut("it has no value")
    if column.is_list:
        return Tags()
    if reader := time_reader(column.without(NUMBER_GAPS)):
        return reader
    if not any(isinstance(c, str) or not is_number(c) for c in column.values):
        return _reader_of_numbers(column)
    texts = as_texts(column)[~column.blank]
    is_listed = are_tags(texts)
    if not column.is_coded and _is_measurement(set(texts), is_listed):
        return LeftOut(ID) if _are_serial_numbers(column, texts) else Numbers()
    if is_listed and not column.is_coded:
        return Tags()
    texts = category_texts(column)[~column.blank]
    if is_free_text(texts):
        return Text()
    return LeftOut(ID) if _are_ids(texts, column.is_coded) else Categories()


def _reader_of_numbers(column: Column) -> Reader:
    values = column.values.astype(np.float64)
    if is_row_number(column.title, values):
        return LeftOut(ROW_NUMBERS)
    may_be_id = _ID_NAME.fullmatch(str(column.title)) and (values == values.round()).all()
    if may_be_id and _are_ids(values.astype(str), column.is_coded):
        return LeftOut(ID)
    n_values = len(set(values.tolist())) if column.is_coded else 0
    return Categories() if 2 < n_values <= len(values) / _ROWS_PER_CODE else Numbers()


def _is_measurement(distinct: set[str], is_listed: bool) -> bool:
    """Tell whether texts are numbers, or numbers with a few others that the user has to settle."""
    words = set(map(plain_spelling, distinct)) & GAP_WORDS
    parsed = {t: parse_number(t) for t in distinct if plain_spelling(t) not in NUMBER_GAPS}
    numbers = [number for number in parsed.values() if number]
    others = [text for text, number in parsed.items() if not number]
    units = {number.unit for number in numbers}
    if len({max(number.values.values()) for number in numbers}) <= _MAX_NUMBERED_CATEGORIES:
        is_odd = others or len(words) > 1 or len(units) > 1 or any(n.is_bound for n in numbers)
        return bool(numbers) and not is_odd
    # Tickets, diagnoses and addresses mix letters and digits in many ways.
    codes = [text for text in others if re.search(r"\d", text) and re.search(r"[^\W\d]", text)]
    is_coded = len(codes) > 2 or len(units) > _MAX_NUMBERED_CATEGORIES
    return len(numbers) > len(others) and not is_coded and not (is_listed and others)


def _are_ids(texts: Array, declared: bool) -> bool:
    values, counts = np.unique(texts, return_counts=True)
    if len(values) > _ID_SHARE * len(texts):
        return len(texts) >= _MIN_ROWS_FOR_IDS
    if declared or counts[counts >= _COMMON_COUNT].sum() > (1 - _ID_SHARE) * len(texts):
        return False
    are_numbered = all(re.search(r"\d", value) for value in values)
    most = _MIN_REPEATED_IDS if are_numbered else MAX_INDICATORS
    return len(values) > max(_ID_SHARE * len(texts) / 2, most)


def _are_serial_numbers(column: Column, texts: Array) -> bool:
    """Tell ids in digits from amounts: by their name, by leading zeros, or by their close run."""
    if not (all(text.strip().isdecimal() for text in texts) and _are_ids(texts, False)):
        return False
    values = texts.astype(np.float64)
    is_padded = any(re.match(r"0\d", text) for text in texts)
    is_run = np.ptp(values) < 2 * len(values) and values.min() >= 10_000
    is_named = _ID_NAME.fullmatch(str(column.title)) or is_row_number(column.title, values)
    return bool(is_named or is_padded or is_run)


def with_id_groups(rows: Rows, readers: list[Reader] | None) -> Rows:
    """Return raw rows with a left-out column of repeated ids as their groups, if they have none.

    A splitter or a list of splits is the user's own word on what to hold out.
    """
    is_id = [isinstance(reader, LeftOut) and reader.reason == ID for reader in readers or []]
    if rows.groups is not None or not isinstance(rows.cv, int) or not any(is_id):
        return rows
    candidates = []
    for column in compress(split_columns(rows.X, "X"), is_id):
        texts = as_texts(column.without(GAP_MARKS))
        without_id = texts == ""
        candidates.append(read_groups(texts, len(rows), ignored=without_id)[1])
    groups = min(candidates, key=np.max)
    has_repeats = groups.max() < _MAX_GROUP_SHARE * len(rows) - 1
    return replace(rows, groups=groups) if has_repeats and np.ptp(groups[rows.labeled]) else rows
