"""Reading times to an event, as people hold them."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._data import dates, features, labels
from sidelearn._data.numerals import is_number, read_numbers
from sidelearn._data.spelling import GAP_MARKS, NUMBER_GAPS, is_missing, plain_spelling
from sidelearn._typing import Array, Data

_FORMS = (
    'Pass a table with the columns "event" (or "cause"), "time" (or "duration") and optionally '
    '"entry", or a structured array with a boolean field and then the time.'
)
_SYNONYMS = {"cause": "event", "duration": "time"}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0} | dict.fromkeys(GAP_MARKS, np.nan)
_MAX_CAUSES = 10  # more codes than this, and than there are distinct times, are times


class Outcomes(NamedTuple):
    """Each row's follow-up. The time and the event are NaN for an unlabelled row."""

    time: Array
    event: Array  # 0 if the row was censored, and else its cause: 1, 2, ...
    entry: Array | None  # when the row came under observation; None if all were from the start
    is_in_days: bool  # whether the times came as durations


def is_outcome(y: Data) -> bool:
    """Tell whether ``y`` is meant as times to an event."""
    return bool(_field_names(y)) or {"event", "time"} <= set(map(_role, _labels(y)))


def by_row(y: Data) -> dict[str, Data]:
    """Return ``y`` as an argument of `refuse_other_order`. A dict's first Series stands for it."""
    columns = y.values() if isinstance(y, Mapping) else ()
    return {"y": next((column for column in columns if hasattr(column, "iloc")), y)}


def read_outcomes(y: Data, n_rows: int) -> Outcomes:
    """Check and convert ``y``. A row without a time is unlabelled, and its entry is 0."""
    names, cells = _columns(y)
    for column in cells.values():
        features.check_length("y", len(column), n_rows)
    event = _codes(cells["event"])
    _refuse_swapped(event, _codes(cells["time"]))
    time, unit = _times_and_unit(cells["time"], "The time in y")
    known = ~np.isnan(time)
    if not _field_names(y):  # whose unlabelled rows cannot leave the event out
        _refuse_blank_censoring(event, known)
    event[~known] = np.nan
    _check_events(event, cells["event"], known, plain_spelling(names["event"]) == "cause")
    entry = _read_entry(cells["entry"], time, unit) if "entry" in cells else None
    return Outcomes(time, event, entry, unit == "day")


def read_times(times: Data, name: str) -> tuple[Array, bool]:
    """Return times as floats, with NaN for a gap, and whether they were durations, now days.

    Another unit is refused, since the caller could not tell it from the unit of the fit.
    """
    values, unit = _times_and_unit(_cells(times), name)
    if unit not in ("", "day"):
        raise ValueError(f"{name} has the unit {unit!r}. Pass plain numbers in the unit of y.")
    return values, unit == "day"


def _times_and_unit(cells: Array, name: str) -> tuple[Array, str]:
    """Return times as floats, and their unit: "day" for durations, and "" for plain numbers."""
    if cells.dtype.kind == "m":
        cells = cells.astype("m8[us]").astype(object)
    is_gap = [isinstance(c, str) and plain_spelling(c) in NUMBER_GAPS for c in cells]
    known = ~(is_missing(cells) | np.array(is_gap, dtype=bool))
    given = cells[known]
    if cells.dtype.kind == "M" or any(isinstance(c, date | np.datetime64) for c in given[:1]):
        raise ValueError(f"{name} is a date. Subtract the start of each row's follow-up.")
    values, unit = np.full(len(cells), np.nan), "day"
    if (days := list(map(dates.as_duration, given))) and None not in days:
        values[known] = days
    else:
        values[known], (_, unit, _) = read_numbers(given, name, "Give all as numbers or durations.")
    for fault, rows in (("infinite", np.isinf(values)), ("negative", values < 0)):
        if rows.any():
            raise ValueError(
                f"{name} is {fault} at position {rows.argmax()}: {values[rows][0]:g}. Give the "
                "finite time since the start of follow-up; for a row without an event, to its end."
            )
    return values, unit


def _read_entry(cells: Array, time: Array, time_unit: str) -> Array | None:
    entry, unit = _times_and_unit(cells, "The entry in y")
    is_late = (entry > 0) & ~np.isnan(time)
    if not is_late.any():
        return None
    if unit != time_unit and ("day" in (unit, time_unit) or (unit and time_unit)):
        raise ValueError("y's entry and time differ in unit. Give both as durations or as numbers.")
    if (rows := np.flatnonzero(is_late & (entry >= time))).size:
        raise ValueError(
            f"y's entry in row {rows[0]} is {entry[rows[0]]:g}, at or after its time of "
            f"{time[rows[0]]:g}. Count both from the same start, or drop a row never followed."
        )
    return np.where(is_late, entry, 0.0)


def _field_names(y: Data) -> tuple[str, ...]:
    return getattr(getattr(y, "dtype", None), "names", None) or ()


def _labels(y: Data) -> list[Any]:
    return list(y) if isinstance(y, Mapping) else features.column_labels(y)


def _role(label: Any) -> str:
    heading = plain_spelling(str(label))
    return _SYNONYMS.get(heading, heading)


def _columns(y: Data) -> tuple[dict[str, str], dict[str, Array]]:
    """Return the headings and the cells of the event, the time and, if there is one, the entry."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = features.with_plain_types(y, "y")
    names = list(_field_names(y) or _labels(y))
    roles = list(map(_role, names))
    if sorted(roles) not in (["event", "time"], ["entry", "event", "time"]):
        if len(_field_names(y)) != 2:
            found = f"the columns {names}" if names else "no named columns"
            raise ValueError(f"y has {found}, so its events and times are unclear. {_FORMS}")
        roles = ["event", "time"]
    labels.refuse_other_order(None, **{f"y[{name!r}]": y[name] for name in names})
    headings = dict(zip(roles, names, strict=True))
    return headings, {role: _cells(y[name]) for role, name in headings.items()}


def _cells(column: Data) -> Array:
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    cells = np.atleast_1d(features.with_plain_types(column))
    if cells.ndim > 1:
        raise ValueError(f"Times and events must be one-dimensional, not of shape {cells.shape}.")
    return cells


def _codes(cells: Array) -> Array:
    """Return cells as the codes of events: NaN for a gap, and -1 for what is no code."""
    read = [_WORDS.get(plain_spelling(c), c) if isinstance(c, str) else c for c in cells]
    numbers = [c if is_number(c) and not isinstance(c, np.timedelta64) else -1 for c in read]
    codes = np.where(is_missing(cells), np.nan, list(map(float, numbers)))
    return np.where((codes < 0) | np.isinf(codes) | (np.floor(codes) < codes), -1, codes)


def _refuse_swapped(event: Array, time: Array) -> None:
    """Refuse times that look more like codes than the events do. Both come as `_codes`."""
    known = ~np.isnan(time + event)
    events, times = set(event[known]), set(time[known])
    are_too_many = -1 not in times and len(events) > max(len(times), _MAX_CAUSES)
    if are_too_many or (times <= {0, 1} and not events <= {0, 1}):
        raise ValueError(f"y seems to have its event and time swapped. {_FORMS}")


def _refuse_blank_censoring(event: Array, known: Array) -> None:
    """Refuse times left blank for just the censored rows, which would all count as unlabelled."""
    blank, timed = event[~known & (event >= 0)], event[known]
    if not blank.any() and np.sum(timed == 0) < min(len(blank), 0.05 * len(timed)):
        raise ValueError(
            f"y has no time in {len(blank)} rows without an event, and hardly a censored row has "
            "one. Give each censored row the time to the end of its follow-up. If these rows are "
            "unlabelled, leave their event missing too."
        )


def _check_events(event: Array, cells: Array, known: Array, are_causes: bool) -> None:
    if (missing := known & np.isnan(event)).any():
        raise ValueError(
            f"y has a time but no event in row {missing.argmax()}. Write 0 if it is censored, or "
            "leave its time missing too, which marks an unlabelled row."
        )
    if others := cells[event == -1].tolist():
        raise ValueError(
            f"y codes events as {others[0]!r}, not as booleans or 0 and 1. Write 0 for a censored "
            "row, and 1 for the event, or 1, 2, ... for the causes of competing risks."
        )
    if set(event[known]) == {1, 2} and not are_causes:
        raise ValueError(
            "y codes its events as 1 and 2. In R's coding, 1 is censored and 2 the event: then "
            'pass event == 2. If they are competing risks, name the column "cause".'
        )
