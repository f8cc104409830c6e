"""How the models of release 0.4 and before read later tables.

They stored too little to know the one format of a column, and settled the rest anew from each
table. These classes go on doing so. No new fit makes them.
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
    """Stands in for a `Notation`. The decimal mark that a later table shows overrules its own."""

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
        if len(units | {self.unit} - {""}) > 1:
            raise ValueError(f"{label} has another unit than in fit. Convert {units} to that.")

        decimal = self._decimal_mark(numbers, label)
        found = {text: n.values.get(decimal, max(n.values.values())) for text, n in numbers.items()}
        values = numerals.as_floats(cells, found, label, remedy)
        return self._on_scale_of_fit(values, max(units, default=""))

    def _decimal_mark(self, numbers: dict[str, TypedNumber], label: str) -> str:
        shown = {mark for n in numbers.values() if len(n.values) == 1 for mark in n.values}
        doubtful = [text for text, n in numbers.items() if len(set(n.values.values())) > 1]
        if len(shown) == 1:
            return shown.pop()
        if not doubtful or (self.decimal and not shown):
            return self.decimal

        marks = {mark for text in doubtful for mark in ".," if mark in text.rstrip(". ")}
        if not shown and len(marks) == 1:
            # Beside "950", three digits after every mark are thousands.
            if any(100 <= max(map(abs, n.values.values())) < 1000 for n in numbers.values()):
                return "." if marks == {","} else ","
            if marks == {"."} or any(n.unit in ("$", "£") for n in numbers.values()):
                return "."
        raise ValueError(
            f"{label} has numbers such as {doubtful[0]!r}, whose separator could be a decimal mark "
            "or group the thousands. Convert it, as with decimal= or thousands= in pd.read_csv."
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


class DatesByDateutil(Dates):
    """Reads text by dateutil, in the ``order_`` of fit if that suits the later table."""

    order_: str  # "dmy", "mdy", "ymd", or "" if no training cell needed one
    span_ = (-np.inf, np.inf)
    has_placeholders_ = False

    def _moments(self, column: Column) -> list[Any]:
        return parse_cells(column, partial(_as_moment, order=self._order(column)), "dates")

    def _order(self, column: Column) -> str:
        texts = numerals.distinct_texts(column.cells)
        matches = [match for match in map(_FIELDS.search, texts) if match]
        if not matches:
            return self.order_

        first, second, third = np.array([match.group(1, 3, 4) for match in matches], dtype=int).T
        fields = {"dmy": (first, second), "mdy": (second, first), "ymd": (third, second)}
        orders = [order for order, (d, m) in fields.items() if d.max() <= 31 and m.max() <= 12]
        if self.order_ in orders:
            return self.order_
        if ({"dmy", "mdy"} <= set(orders) and (first != second).any()) or not orders:
            raise ValueError(
                f"{column.label} holds dates such as {matches[0].string!r}, and does not show "
                "whether they are day-first or month-first. Convert it with pd.to_datetime."
            )
        if "ymd" in orders and np.ptp(first) < np.ptp(third):
            return "ymd"
        return orders[0]


def _as_moment(cell: Any, order: str) -> datetime | None:
    if not isinstance(cell, str | Real):
        return time_formats.date_readings(cell).get("")

    text = str(cell).strip() if isinstance(cell, str) else str(cell).removesuffix(".0")
    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)

    text = " ".join(_SAS_COLON.sub(" ", text.translate(_SEPARATORS)).split())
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
    if len(re.findall(r"\d+|[^\W\d]{3,}", text)) < 3:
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
        return {
            text: tag for text in texts if (tag := spelling.plain_spelling(text)) in self.codes_
        }
