"""How the models of release 0.4 and before read new data.

They stored too little to know the one format of a column, and determined the rest anew from
each table. These classes go on doing so. No new fit makes them.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from dateutil import parser

from sidelearn._storage import register
from sidelearn._typing import Array
from sidelearn._validation import numerals, spelling, time_formats
from sidelearn._validation.numerals import TypedNumber
from sidelearn.preprocessing._columns import Column
from sidelearn.preprocessing._dates import Dates, TimesOfDay, parse_cells
from sidelearn.preprocessing._text import CHANCE, Categories, Tags

# Three numbers that do not show by themselves which is the day, as 03/04/2021.
_FIELDS = re.compile(r"(?<![\d:])(\d\d?) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?![\d:])")
_PACKED = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")  # 20210304, also with a time
_YEARS = range(1678, 2262)  # dateutil would find other years in codes such as "5-40"
_SEPARATORS = str.maketrans("年月日년월일_", "-- -- -")
_SAS_COLON = re.compile(r"(?<=[A-Za-z]\d{4}):")  # 04MAR2021:10:30


@register
class NumberFormat(NamedTuple):
    """Stands in for a `Notation`. The decimal mark that new data shows overrules its own."""

    decimal: str = ""
    unit: str = ""
    small_share: float = np.nan  # of the training values, between -1 and 1

    @property
    def written_unit(self) -> str:
        return self.unit

    def read(self, cells: Array, label: str, remedy: str) -> Array:
        cells = numerals.with_nan(cells)
        texts = numerals.distinct_texts(cells)
        if self.decimal != "," and all(map(numerals.is_number, texts)):
            return self._on_scale_of_fit(numerals.as_floats(cells, {}, label, remedy), "")

        numbers = {}
        for text in texts:
            numbers[text] = numerals.require_number(spelling.plain_spelling(text), label, remedy)

        units = {number.unit for number in numbers.values()} - {""}
        with_own_unit = (units | {self.unit}) - {""}
        if len(with_own_unit) > 1:
            raise ValueError(f"{label} has another unit than in fit. Convert {units} to that.")

        decimal = self._decimal_mark(numbers, label)
        by_text = {}
        for text, number in numbers.items():
            by_text[text] = number.values.get(decimal, max(number.values.values()))

        values = numerals.as_floats(cells, by_text, label, remedy)
        return self._on_scale_of_fit(values, max(units, default=""))

    def _decimal_mark(self, numbers: dict[str, TypedNumber], label: str) -> str:
        """Return the mark that the numbers show, or else that of the fit, or else the likeliest."""
        shown: set[str] = set()
        ambiguous = []
        for text, number in numbers.items():
            if len(number.values) == 1:
                shown.update(number.values)
            elif len(set(number.values.values())) > 1:
                ambiguous.append(text)

        if len(shown) == 1:
            return shown.pop()
        if not ambiguous or (self.decimal and not shown):
            return self.decimal

        if not shown:
            likeliest = _likeliest_mark(ambiguous, list(numbers.values()))
            if likeliest:
                return likeliest
        raise ValueError(
            f"{label} has numbers such as {ambiguous[0]!r}, whose separator could be a decimal "
            "mark or group the thousands. Convert it, as with decimal= or thousands= in "
            "pd.read_csv."
        )

    def _on_scale_of_fit(self, values: Array, unit: str) -> Array:
        """Reconcile "40%" in one table with 40 or 0.4 in the other, by the sizes of the values."""
        if unit == "%" and self.unit != "%" and self.small_share > 0.9:
            return values / 100

        if self.unit == "%" and unit != "%":
            sizes = np.abs(values[~np.isnan(values)])
            if (sizes <= 1).all() and self.small_share ** len(sizes) < CHANCE:
                return values * 100
        return values


def _likeliest_mark(ambiguous: list[str], numbers: list[TypedNumber]) -> str | None:
    """Guess the decimal mark of a column in which no number shows it."""
    has_point = any("." in text.rstrip(". ") for text in ambiguous)
    has_comma = any("," in text for text in ambiguous)
    if has_point == has_comma:
        return None

    # Beside "950", three digits after every mark are thousands.
    sizes = [max(abs(value) for value in number.values.values()) for number in numbers]
    if any(100 <= size < 1000 for size in sizes):
        if has_comma:
            return "."
        return ","

    if has_point or any(number.unit in ("$", "£") for number in numbers):
        return "."
    return None


class DatesByDateutil(Dates):
    """Reads text by dateutil, in the ``order_`` of fit if that suits the new data."""

    order_: str  # "dmy", "mdy", "ymd", or "" if no training cell needed one
    span_ = (-np.inf, np.inf)
    has_placeholders_ = False

    def _moments(self, column: Column) -> list[Any]:
        parse = partial(_as_moment, order=self._order(column))
        return parse_cells(column, parse, "dates")

    def _order(self, column: Column) -> str:
        texts = numerals.distinct_texts(column.cells)
        matches = [match for match in map(_FIELDS.search, texts) if match]
        if not matches:
            return self.order_

        first, second, third = np.array([match.group(1, 3, 4) for match in matches], dtype=int).T
        days_and_months = {"dmy": (first, second), "mdy": (second, first), "ymd": (third, second)}
        orders = []
        for order, (days, months) in days_and_months.items():
            if days.max() <= 31 and months.max() <= 12:
                orders.append(order)

        if self.order_ in orders:
            return self.order_

        is_ambiguous = "dmy" in orders and "mdy" in orders and (first != second).any()
        if is_ambiguous or not orders:
            raise ValueError(
                f"{column.label} holds dates such as {matches[0].string!r}, and does not show "
                "whether they are day-first or month-first. Convert it with pd.to_datetime."
            )

        # Years vary less than days.
        if "ymd" in orders and np.ptp(first) < np.ptp(third):
            return "ymd"
        return orders[0]


def _as_moment(cell: Any, order: str) -> datetime | None:
    if not isinstance(cell, str | Real):
        return time_formats.date_readings(cell).get("")

    text = str(cell).strip()
    if not isinstance(cell, str):
        text = text.removesuffix(".0")

    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)

    text = _SAS_COLON.sub(" ", text.translate(_SEPARATORS))
    text = " ".join(text.split())
    if numerals.parse_number(text) and not _PACKED.fullmatch(text):
        return None

    if not _FIELDS.search(text):
        order = ""
    try:
        moment = parser.parse(
            text,
            default=datetime(4, 1, 1),  # a leap year outside _YEARS
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset,
        )
    except (ValueError, ArithmeticError):
        return None

    if moment.year not in _YEARS:
        return None
    if str(moment.year) in text:
        return moment

    # A year of two digits counts only beside a day and a month.
    numbers_and_words = re.findall(r"\d+|[^\W\d]{3,}", text)
    if len(numbers_and_words) < 3:
        return None
    last = time_formats.LAST_SHORT_YEAR
    return moment.replace(year=last - (last - moment.year) % 100)


class TimesByDateutil(TimesOfDay):
    """Reads text by dateutil."""

    def _parse(self, cell: Any) -> float | None:
        if isinstance(cell, str) and re.match(r"\s*\d?\d(:\d\d| ?[ap]\.?m)", cell, re.IGNORECASE):
            with suppress(ValueError, ArithmeticError):
                cell = parser.parse(cell, ignoretz=True).time()
        return super()._parse(cell)


class CategoriesInAnyCase(Categories):
    """Matches "Co" to a known "CO", since its fit may have merged them."""

    def _known_spellings(self, texts: Iterable[str]) -> dict[str, str]:
        return spelling.known_spellings(texts, self.codes_)


class TagsInAnyCase(Tags):
    """Does the same for tags, which its fit kept in plain spelling."""

    def _known_spellings(self, texts: Iterable[str]) -> dict[str, str]:
        tags = {text: spelling.plain_spelling(text) for text in texts}
        return {text: tag for text, tag in tags.items() if tag in self.codes_}
