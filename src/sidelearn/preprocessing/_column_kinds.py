"""What a training column holds, and so which reader it gets.

In order:

1. A categorical dtype is the user's word that the column holds categories.
2. Dates, times of day, durations or numbers, if that kind reads every cell.
3. A few repeated levels are categories, whatever some of them resemble.
4. Else, if one of those kinds reads most levels, its reader refuses the others by name. As
   categories, measurements would lose their order without a word.
5. What is left is lists of tags, free text, ids or categories.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sidelearn._typing import Array
from sidelearn._validation import features, spelling
from sidelearn._validation.numerals import are_one_unit, is_number, parse_number
from sidelearn._validation.spelling import plain_spelling, texts_in
from sidelearn._validation.time_formats import as_duration, as_time_of_day, date_readings
from sidelearn.preprocessing._columns import Column, LeftOut, Numbers, Reader, as_texts
from sidelearn.preprocessing._dates import Dates, Durations, TimesOfDay
from sidelearn.preprocessing._text import MAX_INDICATORS, Categories, Tags, Text, category_texts

ID = "it looks like an id"
ROW_NUMBERS = "it looks like saved row numbers"

# Whether a cell is of each kind. Of two kinds that read equally many cells, the first is taken.
_KINDS: dict[type[Reader], Callable[[Any], bool]] = {
    Dates: lambda cell: bool(date_readings(cell)),
    TimesOfDay: lambda cell: as_time_of_day(cell) is not None,
    Durations: lambda cell: as_duration(cell) is not None,
    Numbers: lambda cell: is_number(cell) or parse_number(str(cell)) is not None,
}
_SAMPLE_SIZE = 200  # levels, from which most kinds are ruled out at little cost
_FIRST_PACKED_DATE = 19000101

_FEW_LEVELS = 30  # the human chromosomes are 25; ages in years are usually more
_VERY_FEW_LEVELS = 5  # which need not repeat, as stages 1 to 4 and "other" in a tiny table
_VERSION = re.compile(r"[1-9]\d?([-._ ])[1-9]\d?\1[1-9]\d")  # "3.9.12", but not "03.09.12"
_WITH_SUFFIX = re.compile(r"\d+[A-Za-z]|\d{5}-\d{4}")  # the family "136A", or a long ZIP code
_MAX_UNITS = 5  # more endings, as in "12C" to "12K", are the letters of codes

_ID_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]")  # "id", "patient_id", "PatientID"
_MIN_ROWS_FOR_IDS = 10
_ID_SHARE = 0.9  # of its values are distinct, in a column of ids
_MIN_REPEATED_IDS = 25  # so many numbered values that each come about twice are ids too
_COMMON_COUNT = 8  # rows of one value, which ids that come about twice seldom reach


def choose_reader(column: Column) -> Reader:
    """Return the unfitted reader that suits a column."""
    kept = spelling.marks_that_are_values(set(texts_in(column.cells)), column.is_coded)
    reader = _choose(column.without(spelling.GAP_MARKS - set(kept)))
    if isinstance(reader, Categories | Text):
        reader.kept_marks_ = kept
    return reader


def _choose(column: Column) -> Reader:
    if not len(column.values):
        return LeftOut("it has no value")
    if column.is_list:
        return Tags()
    if column.is_coded:
        return Categories()

    kind = _kind_of_measurement(column)
    if kind is Numbers:
        return _reader_of_numbers(column)
    if kind is not None:
        return kind()

    if Tags.suits(as_texts(column)[~column.blank]):
        return Tags()
    texts = category_texts(column)[~column.blank]
    if Text.suits(texts):
        return Text()
    if _are_ids(texts):
        return LeftOut(ID)
    return Categories()


# Measurements


def _kind_of_measurement(column: Column) -> type[Reader] | None:
    """Return the class that is to read a column as dates, times or numbers, if any is."""
    if column.cells.dtype != object:
        may_be_dates = column.values.min() >= _FIRST_PACKED_DATE
        if may_be_dates and all(map(date_readings, column.values)):
            return Dates
        return Numbers

    cells = column.without(spelling.NUMBER_GAPS).values
    by_text = {str(cell).strip(): cell for cell in cells}
    texts = sorted(by_text)
    kind, n_read = _commonest_kind([by_text[text] for text in texts])
    if kind is None or not texts_in(column.values):
        return kind

    are_repeated = len(texts) <= min(_FEW_LEVELS, len(cells) / 2)
    if are_repeated or len(texts) <= _VERY_FEW_LEVELS:
        if n_read < len(texts) or all(map(_VERSION.fullmatch, texts)):
            return None
        if kind is Numbers and not _are_levels_of_one_quantity(column, texts):
            return None
    elif kind is Numbers and _are_codes(texts):
        return None
    return kind


def _commonest_kind(levels: list[Any]) -> tuple[type[Reader] | None, int]:
    """Return the kind that reads the most levels, and their count. None if none reads over half."""
    sample = levels[:: 1 + len(levels) // _SAMPLE_SIZE]
    best, most = None, 0
    for kind, reads in _KINDS.items():
        if most == len(levels) or sum(map(reads, sample)) <= len(sample) / 2:
            continue
        count = sum(map(reads, levels))
        if count > most:
            best, most = kind, count
    return best, most


def _are_levels_of_one_quantity(column: Column, texts: list[str]) -> bool:
    """Tell whether a few levels, which all look like numbers, would stay apart as numbers."""
    words = set(map(plain_spelling, texts_in(column.values))) & spelling.GAP_WORDS
    if len(words) > 1:  # "none" is not "unknown"
        return False

    numbers = [number for number in map(parse_number, texts) if number]
    has_open_range = any(re.fullmatch(r"\d+-", text) for text in texts)  # as the age group "65-"
    if has_open_range or any(number.is_bound for number in numbers):
        return False
    units = {number.unit for number in numbers if number.unit or any(number.values.values())}
    if not are_one_unit(units):
        return False

    # The versions "3.1" and "3.10" would be one number, and so would the codes "1" and "01".
    plain = {re.sub(r"\.0*$", "", text) for text in texts if re.fullmatch(r"\d+\.?\d*", text)}
    return len(set(map(float, plain))) == len(plain)


def _are_codes(texts: list[str]) -> bool:
    """Tell tickets, diagnoses and lists, of which most are numbers, from spoiled measurements."""
    if all(map(is_number, texts)):
        return False
    numbers = {text: parse_number(text) for text in texts}
    if len({number.unit for number in numbers.values() if number}) > _MAX_UNITS:
        return True

    others = [text for text, number in numbers.items() if number is None]
    if not others:
        return False
    is_padded = any(re.match(r"0\d", text) for text in texts)
    have_suffixes = all(map(_WITH_SUFFIX.fullmatch, others))
    lettered = [text for text in others if re.search(r"\d", text) and re.search(r"[^\W\d]", text)]
    return is_padded or have_suffixes or len(lettered) > 2 or Tags.suits(np.array(texts, object))


# Ids


def _reader_of_numbers(column: Column) -> Reader:
    """Leave out whole numbers that are ids or row numbers by their name, or by leading zeros."""
    is_named = _ID_NAME.fullmatch(str(column.title))
    is_padded = any(re.match(r"0\d", text) for text in texts_in(column.values))
    may_be_left_out = is_named or is_padded or features.is_row_number_name(column.title)
    if not may_be_left_out or not all(map(is_number, column.values)):
        return Numbers()

    values = column.values.astype(np.float64)
    if features.is_row_number(column.title, values):
        return LeftOut(ROW_NUMBERS)
    are_whole = (values == values.round()).all()
    if (is_named or is_padded) and are_whole and _are_ids(as_texts(column)[~column.blank]):
        return LeftOut(ID)
    return Numbers()


def _are_ids(texts: Array) -> bool:
    """Tell whether a column's values have too few rows each to learn anything about them."""
    values, counts = np.unique(texts, return_counts=True)
    if len(values) > _ID_SHARE * len(texts):
        return len(texts) >= _MIN_ROWS_FOR_IDS
    if counts[counts >= _COMMON_COUNT].sum() > (1 - _ID_SHARE) * len(texts):
        return False

    are_numbered = all(re.search(r"\d", value) for value in values)
    most = _MIN_REPEATED_IDS if are_numbered else MAX_INDICATORS
    return len(values) > max(_ID_SHARE * len(texts) / 2, most)
