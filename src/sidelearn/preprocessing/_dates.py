"""The readers of dates, times of day and durations. `time_formats` reads their cells."""

from collections.abc import Callable, Iterable
from datetime import MAXYEAR, MINYEAR, date, datetime, timedelta, timezone
from functools import cache
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from sidelearn._typing import Array
from sidelearn._validation.time_formats import (
    COLUMN_FORMATS,
    DAY,
    LAST_SHORT_YEAR,
    as_duration,
    as_time_of_day,
    date_readings,
)
from sidelearn.preprocessing._columns import Column, Reader

_MONDAY = datetime(2001, 1, 1)  # the day 0, on which a year began too
# By name, the days of each cycle, and how many of them the rows must span to tell it from a trend.
_CYCLES = {"day": (1.0, 2), "week": (7.0, 2), "year": (365.2425, 1.5)}

# What databases, spreadsheets and pandas write for "no start" or "no end".
_PLACEHOLDERS = {date.min, date(1753, 1, 1), date(1899, 12, 30), date(1899, 12, 31)}
_PLACEHOLDERS |= {date(1900, 1, 1), date(1970, 1, 1), date(2099, 12, 31), date(2262, 4, 11)}
_FIRST_PLACEHOLDER_YEAR = 2999
# Nearer to the other dates, 1900-01-01 may be a real one, and does their trend no harm.
_PLACEHOLDER_DISTANCE = 25 * 365


def parse_cells(column: Column, parse: Callable[[Any], Any], kind: str) -> list[Any]:
    """Return the parsed cells that are not blank. ``parse`` gives None for one of another kind."""
    parse_text = cache(parse)
    parsed = []
    for cell in column.values:
        value = parse_text(cell) if isinstance(cell, str) else parse(cell)
        if value is None:
            raise ValueError(
                f"{column.label} holds {kind}, but also {cell!r}. Write them all alike, and leave "
                "a missing one empty. If they are categories, fit with a categorical dtype."
            )
        parsed.append(value)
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
        return _with_gaps(column, parse_cells(column, as_duration, "durations"))[:, None]

    def describe(self) -> str:
        return "durations"


class TimesOfDay(Reader):
    """Reads a time as the share of the day gone, and as a point on the clock's circle."""

    def read(self, column: Column, *, fill: bool) -> Array:
        shares = _with_gaps(column, parse_cells(column, self._parse, "times such as 13:45"))
        return np.column_stack([shares, *_circle(shares)])

    def suffixes(self) -> list[str]:
        return ["", " day sine", " day cosine"]

    def describe(self) -> str:
        return "times of day"

    def _parse(self, cell: Any) -> float | None:
        return as_time_of_day(cell)


class Dates(Reader):
    """Reads a date as a trend, and as a point on each cycle that the training rows span.

    Cycles follow the local clock. A later row from another zone is moved to that of training.
    A placeholder such as 9999-12-31 is moved to the nearest real training date.

    Attributes
    ----------
    formats_ : list of str
        Those of the `COLUMN_FORMATS` that the training rows allow.
    short_years_ : list of int
        The years that they wrote in two digits.
    zone_ : str or None
        The name of their zone, if it has one.
    offsets_ : list of float
        Their distances from UTC, in seconds. Text has only these.
    span_ : tuple of float
        The first and the last of their days, without placeholders.
    has_placeholders_ : bool
        Whether they had placeholders, which then get an indicator.
    cycles_ : list of str
    """

    def fit(self, column: Column) -> Self:
        readings = _readings(column)
        self.formats_ = _common_formats(column, readings)
        self.short_years_ = _short_years(readings, self.formats_)
        moments = self._moments(column)

        names = {getattr(m.tzinfo, "key", getattr(m.tzinfo, "zone", None)) for m in moments}
        self.zone_ = names.pop() if len(names) == 1 else None
        offsets = {moment.utcoffset() for moment in moments} - {None}
        self.offsets_ = sorted(offset.total_seconds() for offset in offsets)

        days = self._days(moments)
        is_real = ~_may_be_placeholders(moments)
        real = days[is_real] if is_real.any() else days
        self.span_ = (float(real.min()), float(real.max()))
        is_placeholder = self._are_placeholders(moments, days)
        self.has_placeholders_ = bool(is_placeholder.any())
        self.cycles_ = _visible_cycles(days[~is_placeholder])
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        moments = self._moments(column)
        days = self._days(moments)
        is_placeholder = self._are_placeholders(moments, days)
        days = _with_gaps(column, np.where(is_placeholder, days.clip(*self.span_), days))

        parts = [days]
        for name in self.cycles_:
            parts += _circle(days / _CYCLES[name][0] % 1)
        if "week" in self.cycles_:
            parts.append(np.heaviside(days % 7 - 5, 1))
        if self.has_placeholders_:
            parts.append(_with_gaps(column, is_placeholder))
        return np.column_stack(parts)

    def suffixes(self) -> list[str]:
        suffixes = [""]
        for name in self.cycles_:
            suffixes += [f" {name} sine", f" {name} cosine"]
        if "week" in self.cycles_:
            suffixes.append(" weekend")
        if self.has_placeholders_:
            suffixes.append(" is a placeholder")
        return suffixes

    def describe(self) -> str:
        parts = ["dates: a trend", *(f"time of {name}" for name in self.cycles_)]
        if self.has_placeholders_:
            parts.append("placeholders")
        return ", ".join(parts)

    def _moments(self, column: Column) -> list[Any]:
        """Return the one moment that each cell is, in the formats of fit."""
        readings = _readings(column)
        moments = []
        for cell, by_format in zip(column.values, readings, strict=True):
            found = set(_allowed(by_format, self.formats_).values())
            if not found:
                raise ValueError(
                    f"{column.label} has the date {cell!r}, but its format in fit was "
                    f"{self.formats_[0]!r}. Write it so, or convert it with pd.to_datetime."
                )
            if len(found) > 1:
                days = " or ".join(sorted(str(moment.date()) for moment in found))
                raise ValueError(
                    f"{column.label} holds dates such as {cell!r}, which could be {days}. Say "
                    "whether they are day-first or month-first, or begin with the year: convert "
                    "them with pd.to_datetime(column, format=...)."
                )
            moments.append(found.pop())

        _check_century(column, self.short_years_ + _short_years(readings, self.formats_))
        return moments

    def _days(self, moments: list[datetime]) -> Array:
        return np.array([(self._on_local_clock(moment) - _MONDAY) / DAY for moment in moments])

    def _on_local_clock(self, moment: datetime) -> datetime:
        offset = moment.utcoffset()
        if offset is None or moment.year in (MINYEAR, MAXYEAR):  # where a move could overflow
            return moment.replace(tzinfo=None)

        if self.zone_ is not None:
            moment = moment.astimezone(ZoneInfo(self.zone_))
        elif self.offsets_ and offset.total_seconds() not in self.offsets_:
            moment = moment.astimezone(timezone(timedelta(seconds=self.offsets_[0])))
        return moment.replace(tzinfo=None)

    def _are_placeholders(self, moments: list[datetime], days: Array) -> Array:
        distances = np.abs(days - days.clip(*self.span_))
        return _may_be_placeholders(moments) & (distances > _PLACEHOLDER_DISTANCE)


def _readings(column: Column) -> list[dict[str, datetime]]:
    return parse_cells(column, lambda cell: date_readings(cell) or None, "dates")


def _common_formats(column: Column, readings: list[dict[str, datetime]]) -> list[str]:
    """Return those of the `COLUMN_FORMATS` that read every cell which needs one."""
    common = list(COLUMN_FORMATS)
    example = None  # the last cell that ruled a format out
    for cell, by_format in zip(column.values, readings, strict=True):
        if by_format.keys().isdisjoint(COLUMN_FORMATS):
            continue
        remaining = [form for form in common if form in by_format]
        if not remaining:
            raise ValueError(
                f"{column.label} holds dates such as {example!r} and {cell!r}, and no one format "
                "reads them all. Write them all alike, best as 2021-01-31."
            )
        if remaining != common:
            common, example = remaining, cell
    return common


def _allowed(by_format: dict[str, datetime], formats: list[str]) -> dict[str, datetime]:
    """Return a cell's readings, without those in the `COLUMN_FORMATS` that are ruled out."""
    return {
        form: moment
        for form, moment in by_format.items()
        if not form or form in formats or form not in COLUMN_FORMATS
    }


def _short_years(readings: list[dict[str, datetime]], formats: list[str]) -> list[int]:
    years = set()
    for by_format in readings:
        for form, moment in _allowed(by_format, formats).items():
            if "%y" in form:
                years.add(moment.year)
    return sorted(years)


def _check_century(column: Column, short_years: Iterable[int]) -> None:
    """Refuse years such as "35" beside "45", which would lie 90 years apart in the wrong order."""
    decades = {year // 10 for year in short_years}
    if LAST_SHORT_YEAR // 10 in decades and min(decades) < 200:
        raise ValueError(
            f"{column.label} has years of two digits that could be in the 1930s or the 2030s. "
            "Write its years in four digits."
        )


def _may_be_placeholders(moments: list[datetime]) -> Array:
    found = [m.year >= _FIRST_PLACEHOLDER_YEAR or m.date() in _PLACEHOLDERS for m in moments]
    return np.array(found, dtype=bool)


def _visible_cycles(days: Array) -> list[str]:
    """Return the cycles that the days span often enough, and in steps of less than one turn."""
    step = np.diff(np.unique(days)).min(initial=np.inf)
    return [
        name
        for name, (length, n_turns) in _CYCLES.items()
        if np.ptp(days) >= n_turns * length and step < 0.9 * length
    ]
