"""Reading dates, times of day and durations."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from functools import cache, partial
from numbers import Real
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from sidelearn._data.columns import Column, Reader
from sidelearn._data.numerals import is_number, parse_number
from sidelearn._data.spelling import texts_in
from sidelearn._typing import Array

_DAY = timedelta(days=1)
_MONDAY = datetime(2001, 1, 1)  # the day 0, on which a year began too
# By name, the days of each cycle, and how many of them the rows must span to tell it from a trend.
_CYCLES = {"day": (1.0, 2), "week": (7.0, 2), "year": (365.2425, 1.5)}
_DURATION = re.compile(r"(-?\d+) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
# Three numbers that do not show by themselves which is the day, as 03/04/2021.
_FIELDS = re.compile(r"(?<![\d:])(\d\d?) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?![\d:])")
_PACKED = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")  # 20210304, also with a time
_YEARS = range(1678, 2262)  # as in pandas; dateutil would find other years in codes such as "5-40"
_LAST_SHORT_YEAR = 2039  # so "40" is 1940. dateutil's own choice would move with today's date.
_SEPARATORS = str.maketrans("年月日년월일_", "-- -- -")
_SAS_COLON = re.compile(r"(?<=[A-Za-z]\d{4}):")  # 04MAR2021:10:30


def as_moment(cell: Any, order: str = "") -> datetime | None:
    """Return the moment that a cell stands for, or None if it is no date.

    ``order`` is that of day, month and year where they are all numbers: "dmy", "mdy" or "ymd".
    """
    if isinstance(cell, Real) and not isinstance(cell, np.timedelta64):
        cell = f"{cell:.0f}" if cell % 1 == 0 else ""
    if isinstance(cell, str):
        return _parse_date(cell.strip(), order)
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    cell = getattr(cell, "start_time", cell)  # of a pandas Period
    if isinstance(cell, datetime):  # not as a pandas Timestamp, whose differences can overflow
        return datetime.combine(cell.date(), cell.timetz())
    return datetime.combine(cell, time()) if isinstance(cell, date) else None


def _parse_date(text: str, order: str) -> datetime | None:
    if text[4:5] == "-":
        with suppress(ValueError):  # fifty times as fast as dateutil
            return datetime.fromisoformat(text)
    text = " ".join(_SAS_COLON.sub(" ", text.translate(_SEPARATORS)).split())
    if not _PACKED.fullmatch(text) and (parse_number(text) or not re.search(r"\d\d", text)):
        return None
    order = order if _FIELDS.search(text) else ""
    try:
        moment = parser.parse(
            text,
            default=datetime(4, 1, 1),  # a leap year outside _YEARS
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset,  # a zone's abbreviation says nothing certain
        )
    except (ValueError, ArithmeticError):
        return None
    if str(moment.year) in text:
        return moment if moment.year in _YEARS else None
    if len(re.findall(r"\d+|[^\W\d]{3,}", text)) < 3 or moment.year not in _YEARS:
        return None
    return moment.replace(year=_LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - moment.year) % 100)


def _field_order(column: Column, known: str) -> str:
    """Return the one order of day, month and year that suits a whole column, or the known one."""
    matches = [m for text in dict.fromkeys(texts_in(column.cells)) if (m := _FIELDS.search(text))]
    if not matches:
        return known
    first, second, third = np.array([match.group(1, 3, 4) for match in matches], dtype=int).T
    fields = {"dmy": (first, second), "mdy": (second, first), "ymd": (third, second)}
    orders = [order for order, (d, m) in fields.items() if d.max() <= 31 and m.max() <= 12]
    if known in orders:
        return known
    if ({"dmy", "mdy"} <= set(orders) and (first != second).any()) or not orders:
        raise ValueError(
            f"{column.label} holds dates such as {matches[0].string!r}, and does not show whether "
            "they are day-first or month-first. Convert it, as with pd.to_datetime(column, "
            "dayfirst=True or False)."
        )
    # Of two numbers that could both be the year, it is the one that varies less.
    return "ymd" if "ymd" in orders and np.ptp(first) < np.ptp(third) else orders[0]


def as_duration(cell: Any) -> float | None:
    """Return a duration in days, or None if the cell is none."""
    if isinstance(cell, str) and (match := _DURATION.fullmatch(cell.strip())):
        days, hours, minutes, seconds = map(float, match.groups(default="0"))
        cell = timedelta(days, seconds, minutes=minutes, hours=hours)
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("m8[us]").item()
    return cell / _DAY if isinstance(cell, timedelta) else None


def _as_time_of_day(cell: Any) -> float | None:
    """Return a time as a share of the day, or None if the cell is none."""
    if isinstance(cell, str) and re.match(r"\s*\d?\d(:\d\d| ?[ap]\.?m)", cell, re.I):
        with suppress(ValueError, ArithmeticError):
            cell = parser.parse(cell, ignoretz=True).time()
    if not isinstance(cell, time):
        return None
    return (datetime.combine(_MONDAY, cell, None) - _MONDAY) / _DAY


def time_reader(column: Column) -> Reader | None:
    """Return the reader for a column of times, or None."""
    sample = column.values[:: 1 + len(column.values) // 200]

    def mostly(parse: Callable[[Any], Any]) -> bool:
        return sum(parse(cell) is not None for cell in sample) > len(sample) / 2

    if all(map(is_number, sample)):  # dates only if every one is, as 20210304
        return Dates() if len(set(sample)) > 2 and all(map(as_moment, column.values)) else None
    if mostly(as_moment):
        return Dates()
    if mostly(as_duration):
        return Durations()
    if mostly(_as_time_of_day) and None not in map(_as_time_of_day, column.values):
        return TimesOfDay()
    return None


def _parse_all(column: Column, parse: Callable[[Any], Any], kind: str) -> list[Any]:
    """Return the parsed cells that are not blank."""
    once = cache(parse)
    parsed = [once(cell) if isinstance(cell, str) else parse(cell) for cell in column.values]
    if None in parsed:
        raise ValueError(
            f"{column.label} holds {kind}, but also {column.values[parsed.index(None)]!r}. Write "
            "them all alike, and leave a missing one empty."
        )
    return parsed


def _with_gaps(column: Column, values: Any) -> Array:
    spread = np.full(len(column.cells), np.nan)
    spread[~column.blank] = values
    return spread


def _circle(turns: Array) -> list[Array]:
    return [np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]


class Durations(Reader):
    """Reads a duration as a number of days."""

    def read(self, column: Column, *, fill: bool) -> Array:
        return _with_gaps(column, _parse_all(column, as_duration, "durations"))[:, None]

    def describe(self) -> str:
        return "durations"


class TimesOfDay(Reader):
    """Reads a time as the share of the day gone, and as a point on the clock's circle."""

    def read(self, column: Column, *, fill: bool) -> Array:
        shares = _with_gaps(column, _parse_all(column, _as_time_of_day, "times such as 13:45"))
        return np.column_stack([shares, *_circle(shares)])

    def suffixes(self) -> list[str]:
        return ["", " day sine", " day cosine"]

    def describe(self) -> str:
        return "times of day"


class Dates(Reader):
    """Reads a date as a trend, and as a point on each cycle that the training rows span.

    Cycles follow the local clock. A later row from another zone is moved to that of training.

    Attributes
    ----------
    zone_ : str or None
        The name of the training rows' zone, if it has one.
    offsets_ : list of float
        Their distances from UTC, in seconds. Text has only these.
    cycles_ : list of str
    order_ : {"dmy", "mdy", "ymd", ""}
        How the training rows wrote a date in three numbers, if they did.
    """

    def fit(self, column: Column) -> Self:
        self.order_ = _field_order(column, "")
        moments = self._moments(column)
        names = {getattr(m.tzinfo, "key", getattr(m.tzinfo, "zone", None)) for m in moments}
        self.zone_ = names.pop() if len(names) == 1 else None
        offsets = {moment.utcoffset() for moment in moments} - {None}
        self.offsets_ = sorted(offset.total_seconds() for offset in offsets)
        days = self._days(moments)
        # Rows that come once in a turn or less, as monthly ones in a week, cannot show a cycle.
        step = np.diff(np.unique(days)).min(initial=np.inf)
        spanned = [name for name, (n, turns) in _CYCLES.items() if np.ptp(days) >= turns * n]
        self.cycles_ = [name for name in spanned if step < 0.9 * _CYCLES[name][0]]
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        days = _with_gaps(column, self._days(self._moments(column)))
        parts = [days]
        for name in self.cycles_:
            parts += _circle(days / _CYCLES[name][0] % 1)
        if "week" in self.cycles_:
            parts.append(np.heaviside(days % 7 - 5, 1))
        return np.column_stack(parts)

    def suffixes(self) -> list[str]:
        waves = [f" {name} {wave}" for name in self.cycles_ for wave in ("sine", "cosine")]
        return ["", *waves, *[" weekend"] * ("week" in self.cycles_)]

    def describe(self) -> str:
        return ", ".join(["dates: a trend", *(f"time of {name}" for name in self.cycles_)])

    def _moments(self, column: Column) -> list[Any]:
        parse = partial(as_moment, order=_field_order(column, self.order_))
        return _parse_all(column, parse, "dates")

    def _days(self, moments: list[Any]) -> Array:
        return np.array([(self._on_local_clock(moment) - _MONDAY) / _DAY for moment in moments])

    def _on_local_clock(self, moment: datetime) -> datetime:
        offset = moment.utcoffset()
        if offset is not None and self.zone_ is not None:
            moment = moment.astimezone(ZoneInfo(self.zone_))
        elif offset is not None and self.offsets_ and offset.total_seconds() not in self.offsets_:
            moment = moment.astimezone(timezone(timedelta(seconds=self.offsets_[0])))
        return moment.replace(tzinfo=None)
