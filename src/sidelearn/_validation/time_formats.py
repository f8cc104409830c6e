"""The formats in which one cell can be a date, a time of day or a duration.

A date's time of day is taken out first, since that has one reading. ``strptime`` reads the rest by
a short list of formats. `date_readings` returns all that succeed, and `dates` chooses among them.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from sidelearn._validation.spelling import cased_spelling

DAY = timedelta(days=1)
LAST_SHORT_YEAR = 2039  # so "40" is 1940, whatever today's date is

# These show their order, so a column may mix them. Their separators have become spaces, and the
# name of a month "M" and its number, since %b would follow the locale.
_CLEAR_FORMATS = [
    *("%Y %m %d", "%Y M%m %d", "%d M%m %Y", "M%m %d %Y"),
    *("%d M%m %y", "M%m %d %y", "M%m %Y", "%Y M%m"),
]
# Of these, one must read a whole column.
_ORDERS = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]
COLUMN_FORMATS = [order.replace("/", separator) for separator in "/-._ " for order in _ORDERS]
COLUMN_FORMATS += ["%y年%m月%d日", "%y년%m월%d일"]
COLUMN_FORMATS += ["%Y-%m", "%Y/%m", "%Y_%m", "%m-%Y", "%m/%Y", "%Y年%m月", "%Y년%m월"]
_YEARS_OF_MONTHS = range(1700, 2100)  # without a day, "1042-07" is a code

_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_FIELD = re.compile(r"\d+|[a-z]+|[^-/._,:' 年月日년월일]")
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b"
    r"|(?<=\d)(st|nd|rd|th)\b|\b(the|of|at)\b|(?<![a-z])t(?=\d)"
)

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_MAX_CHARACTERS = 100  # JavaScript's dates, which name their zone, have about 70

# A day of three fields, and what parts it from the time.
_WHOLE_FIELD = r"(?:\d+(?!\d)|[a-z]{3,}(?![a-z]))"
_BEFORE_TIME = rf"^((?:{_WHOLE_FIELD}[^\d:]{{0,6}}?){{2}}{_WHOLE_FIELD}[.日일]?)[_ ]+"
# What is written without separators or colons, as in a file's name, and its usual spelling.
_RESPELLINGS = [
    (re.compile(r"^(19\d\d|20\d\d|9999)(\d\d)(\d\d)"), r"\1-\2-\3 "),  # 20210304
    (re.compile(_BEFORE_TIME + r"(\d\d)([-._]?)(\d\d)\3(\d\d)(?!\d)"), r"\1 \2:\4:\5"),  # 10-30-00
    (re.compile(_BEFORE_TIME + r"(\d\d)(\d\d)$"), r"\1 \2:\3"),  # 1030
    (re.compile(_BEFORE_TIME + r"(\d\d?)[-._h時时](\d\d)分?$"), r"\1 \2:\3"),  # 10-30, 10h30
    (re.compile(r"^(\d{4}-\d\d-\d\d)[_ ]+(\d\d)$"), r"\1 \2:00"),
]
_PACKED = re.compile(r"\d{8}(\d{4}|\d{6})?")
_CLOCK = re.compile(
    r"(?<!\d)(?P<hour>\d\d?)"
    r"(:(?P<minute>[0-5]\d(\.\d+$)?)(:(?P<second>[0-5]\d([.,]\d+)?))?(?![:\d])"
    r"|(?= ?[ap]\.?m\b))"
    r"( ?(?P<half>[ap])\.?m\b\.?)?"
    r"( ?(?P<utc>z|utc|gmt)\b)?"
    r"( ?(?P<sign>[-+])(?P<hours_ahead>[01]?\d)(:?(?P<minutes_ahead>[0-5]\d))?(?![:\d]))?"
    r"( (?!oct|sept)([a-z]{1,3}t|utc|msk)\b)?"  # "CST" names several zones, so it says nothing
    r"( ?[(\[].*[)\]])?"
)
_DAYS_AND_CLOCK = re.compile(
    r"(?=.)((?P<days>-?\d+) days?(,? \+?(?=\d)|$))?"
    r"((?P<minus>-)?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(\.\d+)?))?"
)


def date_readings(cell: Any) -> dict[str, datetime]:
    """Return the moment that a cell is in each format that reads it. "" stands for no format."""
    if isinstance(cell, str):
        return _text_readings(cell.strip())
    if isinstance(cell, Real) and not isinstance(cell, np.timedelta64):
        return _text_readings(str(cell).removesuffix(".0"))

    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    cell = getattr(cell, "start_time", cell)  # of a pandas Period
    if isinstance(cell, datetime):  # not as a pandas Timestamp, whose differences can overflow
        return {"": datetime.combine(cell.date(), cell.timetz())}
    if isinstance(cell, date):
        return {"": datetime.combine(cell, time())}
    return {}


def _text_readings(text: str) -> dict[str, datetime]:
    if len(text) > _MAX_CHARACTERS:
        return {}
    if _ISO.fullmatch(text):
        with suppress(ValueError):  # ten times as fast as what follows
            return {"": datetime.fromisoformat(text)}

    text = _FILLER.sub(" ", _in_lower_case(text)).strip(" ,'")
    if text.replace(".", "", 1).isdecimal() and not _PACKED.fullmatch(text):
        return {}
    for pattern, usual in _RESPELLINGS:
        text = pattern.sub(usual, text)

    clock = _CLOCK.search(text)
    if clock is None:
        return dict(_day_readings(text))
    elapsed = _since_midnight(clock)
    if elapsed is None:
        return {}

    days = _day_readings(f"{text[: clock.start()]} {text[clock.end() :]}")
    zone = _zone(clock)
    with suppress(OverflowError):  # 24:00 on the last day of the year 9999
        return {form: day.replace(tzinfo=zone) + elapsed for form, day in days.items()}
    return {}


def _in_lower_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


@lru_cache(maxsize=10_000)  # the days of 27 years: many rows share one
def _day_readings(text: str) -> dict[str, datetime]:
    fields = [_as_month(field) for field in _FIELD.findall(text)]
    if not 2 <= len(fields) <= 3 or not all(f.removeprefix("M").isdecimal() for f in fields):
        return {}

    for form in _CLEAR_FORMATS:
        day = _parse_day(" ".join(fields), form)
        if day:
            return {form: day}

    text = cased_spelling(text).strip(".,:_-'")
    separators = set(re.findall(r"\D", text))
    formats = [form for form in COLUMN_FORMATS if separators <= set(form)]
    days = {form: _parse_day(text, form) for form in formats}
    return {form: day for form, day in days.items() if day}


def _as_month(field: str) -> str:
    """Return "M3" for "mar" or "march", and any other field as it is."""
    for number, name in enumerate(_MONTHS, start=1):
        if len(field) >= 3 and name.startswith(field):
            return f"M{number}"
    return field


def _parse_day(text: str, form: str) -> datetime | None:
    try:
        day = datetime.strptime(text, form)
    except ValueError:
        return None
    if "%d" not in form and day.year not in _YEARS_OF_MONTHS:
        return None
    if "%y" in form and day.year > LAST_SHORT_YEAR:
        return day.replace(year=day.year - 100)
    return day


def _since_midnight(clock: re.Match[str]) -> timedelta | None:
    hour = int(clock["hour"])
    if clock["half"] == "a" and hour > 12:
        return None
    if clock["half"] == "a" and hour == 12:
        hour = 0
    if clock["half"] == "p" and hour < 12:
        hour += 12

    seconds = float((clock["second"] or "0").replace(",", "."))
    elapsed = timedelta(hours=hour, minutes=float(clock["minute"] or 0), seconds=seconds)
    if elapsed > DAY:
        return None
    return elapsed


def _zone(clock: re.Match[str]) -> timezone | None:
    if clock["sign"]:
        ahead = timedelta(hours=int(clock["hours_ahead"]), minutes=int(clock["minutes_ahead"] or 0))
        if clock["sign"] != "+":
            ahead = -ahead
        return timezone(ahead)

    if clock["utc"]:
        return UTC
    return None


def as_time_of_day(cell: Any) -> float | None:
    """Return a time as a share of the day, or None if the cell is none."""
    if isinstance(cell, time):
        cell = cell.isoformat()
    if not isinstance(cell, str):
        return None

    clock = _CLOCK.fullmatch(_in_lower_case(cell))
    if clock is None or (clock["sign"] == "-" and not clock["second"]):  # "9:00-11:00" is a range
        return None

    elapsed = _since_midnight(clock)
    if elapsed is None:
        return None
    return elapsed / DAY


def as_duration(cell: Any) -> float | None:
    """Return a duration in days, or None if the cell is none."""
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("m8[us]").item()
    if isinstance(cell, timedelta):
        return cell / DAY
    if not isinstance(cell, str):
        return None

    match = _DAYS_AND_CLOCK.fullmatch(cell.strip())
    if match is None:
        return None

    parts = match.groupdict(default="0")
    seconds = 3600 * float(parts["hours"]) + 60 * float(parts["minutes"]) + float(parts["seconds"])
    if match["minus"]:
        seconds = -seconds
    return float(parts["days"]) + seconds / DAY.total_seconds()
