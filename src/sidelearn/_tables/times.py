"""Reading dates, times of day and durations."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from sidelearn._tables.columns import Column
from sidelearn._tables.readers import Reader
from sidelearn._typing import Array

_DAY = timedelta(days=1)
_MONDAY = datetime(2001, 1, 1)  # the day 0, on which a year began too
# By name, the days of each cycle, and how many of them the rows must span to tell it from a trend.
_CYCLES = {"day": (1.0, 2), "week": (7.0, 2), "year": (365.2425, 1.5)}
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d)(?:[-/](\d\d)([T ].+)?)?")
_DURATION = re.compile(r"(-?\d+) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_DAY_OR_MONTH_FIRST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)([ T,].*)?")
_OTHER_DATE = re.compile(
    r"(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.][a-z]{3}[-/.]\d{2,4}"  # 2020.1.31, 31-Jan-20
    r"|(0\d|1[0-2])[-/](19|20)\d\d"  # 01/2020
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]\d{4}"  # Jan 2020
    r"|(\d{1,2} [a-z]{3,9}|[a-z]{3,9} \d{1,2},) \d{4})"  # 31 January 2020, Jan 31, 2020
    r"([ T][\d:. ]*([ap]m)?)?",
    re.I,
)


def as_moment(cell: Any) -> datetime | None:
    """Return the moment that a cell stands for, or None if it is no date."""
    if isinstance(cell, str):
        if match := _ISO_DATE.fullmatch(cell.strip()):
            year, month, day, clock = match.groups(default="")
            clock = clock.replace(" UTC", "Z")
            with suppress(ValueError):
                return datetime.fromisoformat(f"{year}-{month}-{day or '01'}{clock}")
        return None
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    cell = getattr(cell, "start_time", cell)  # of a pandas Period
    if isinstance(cell, datetime):  # not as a pandas Timestamp, whose differences can overflow
        return datetime.combine(cell.date(), cell.timetz())
    return datetime.combine(cell, time()) if isinstance(cell, date) else None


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
    if isinstance(cell, str) and re.match(r"\d?\d:\d\d", text := cell.strip()):
        with suppress(ValueError):
            cell = time.fromisoformat(text if text[2] == ":" else f"0{text}")
    if not isinstance(cell, time):
        return None
    return (datetime.combine(_MONDAY, cell, None) - _MONDAY) / _DAY


def time_reader(column: Column) -> Reader | None:
    """Return the reader for a column of times, or None. Refuse dates that could be misread."""
    sample = column.values[:: 1 + len(column.values) // 200]

    def mostly(parse: Callable[[Any], Any]) -> bool:
        return sum(parse(cell) is not None for cell in sample) > len(sample) / 2

    if mostly(as_moment):
        return Dates()
    if mostly(as_duration):
        return Durations()
    if mostly(_as_time_of_day) and None not in map(_as_time_of_day, column.values):
        return TimesOfDay()
    if mostly(lambda cell: _DAY_OR_MONTH_FIRST.fullmatch(str(cell).strip())):
        raise TypeError(
            f"{column.label} holds dates such as {sample[0]!r}, a spelling that can be day-first "
            "or month-first. Convert it, as with pd.to_datetime(column, dayfirst=True or False)."
        )
    if mostly(lambda cell: _OTHER_DATE.fullmatch(str(cell).strip())):
        raise TypeError(
            f"{column.label} holds dates such as {sample[0]!r}, which are not written as "
            "2020-01-31 is. Convert it, as with pd.to_datetime(column)."
        )
    return None


def _parse_all(column: Column, parse: Callable[[Any], Any], kind: str) -> list[Any]:
    """Return the parsed cells that are not blank."""
    parsed = list(map(parse, column.values))
    if None in parsed:
        raise ValueError(
            f"{column.label} holds {kind}, but also {column.values[parsed.index(None)]!r}. Write "
            "them all in that way, and leave a missing one empty."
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
    """

    def fit(self, column: Column) -> Self:
        moments = self._moments(column)
        names = {getattr(m.tzinfo, "key", getattr(m.tzinfo, "zone", None)) for m in moments}
        self.zone_ = names.pop() if len(names) == 1 else None
        offsets = {moment.utcoffset() for moment in moments} - {None}
        self.offsets_ = sorted(offset.total_seconds() for offset in offsets)
        days = self._days(moments)
        # Rows that come once in a turn or less, as monthly ones in a week, cannot show a cycle.
        step = np.diff(np.unique(days)).min(initial=np.inf)
        self.cycles_ = [
            name
            for name, (length, turns) in _CYCLES.items()
            if np.ptp(days) >= turns * length and step < 0.9 * length
        ]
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
        return _parse_all(column, as_moment, "dates such as 2020-01-31")

    def _days(self, moments: list[Any]) -> Array:
        return np.array([(self._on_local_clock(moment) - _MONDAY) / _DAY for moment in moments])

    def _on_local_clock(self, moment: datetime) -> datetime:
        offset = moment.utcoffset()
        if offset is not None and self.zone_ is not None:
            moment = moment.astimezone(ZoneInfo(self.zone_))
        elif offset is not None and self.offsets_ and offset.total_seconds() not in self.offsets_:
            moment = moment.astimezone(timezone(timedelta(seconds=self.offsets_[0])))
        return moment.replace(tzinfo=None)
