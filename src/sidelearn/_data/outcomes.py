"""Reading times to an event, as people hold them."""

from collections.abc import Mapping
from datetime import date, timedelta
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._data.features import check_length, column_labels, with_plain_types
from sidelearn._data.spelling import is_missing
from sidelearn._typing import Array, Data

_FORMS = (
    'Pass a table with the two columns "event" and "time", or a structured array with a boolean '
    "field and then the time."
)


class Outcomes(NamedTuple):
    """Each row's follow-up. The time and the event are NaN for an unlabelled row."""

    time: Array
    event: Array  # 0 if the row was censored, and else its cause: 1, 2, ...
    entry: Array | None  # when the row came under observation; None if all were from the start
    is_in_days: bool  # whether the times came as durations


def is_outcome(y: Data) -> bool:
    """Tell whether ``y`` is meant as times to an event."""
    return bool(_field_names(y)) or {"event", "time"} <= set(_labels(y))


def read_outcomes(y: Data, n_rows: int) -> Outcomes:
    events, times = _columns(y)
    check_length("y", len(times), n_rows)
    check_length("y", len(events), n_rows)
    known = ~is_missing(times)
    if known.any() and _are_flags(times[known]) and not _are_flags(events[known]):
        raise ValueError(
            "y seems to have its columns swapped: its times are all 0 or 1, and its events are "
            f"not. {_FORMS}"
        )
    time, is_in_days = read_times(times, "The time in y")
    known = ~np.isnan(time)
    event = np.full(n_rows, np.nan)
    event[known] = _read_events(events[known], np.flatnonzero(known))
    return Outcomes(time, event, None, is_in_days)


def read_times(times: Data, name: str) -> tuple[Array, bool]:
    """Return times as floats, with NaN for a gap, and whether they were durations, now days."""
    cells = _cells(times)
    if cells.dtype.kind == "m":
        cells = cells.astype("m8[us]").astype(object)
    known = ~is_missing(cells)
    given = cells[known]
    if cells.dtype.kind == "M" or any(isinstance(c, date | np.datetime64) for c in given[:1]):
        raise ValueError(f"{name} is a date. Subtract the start of each row's follow-up.")
    is_in_days = len(given) > 0 and all(isinstance(c, timedelta | np.timedelta64) for c in given)
    values = np.full(len(cells), np.nan)
    try:
        values[known] = [_days(c) for c in given] if is_in_days else given
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is not numeric ({error}). Give durations, or numbers with a decimal point."
        ) from None
    for fault, rows in (("infinite", np.isinf(values)), ("negative", values < 0)):
        if rows.any():
            raise ValueError(
                f"{name} is {fault} at position {rows.argmax()}: {values[rows][0]:g}. Give the "
                "finite time since the start of follow-up; for a row without an event, to its end."
            )
    return values, is_in_days


def _days(duration: Any) -> float:
    day = timedelta(days=1) if isinstance(duration, timedelta) else np.timedelta64(1, "D")
    return float(duration / day)


def _field_names(y: Data) -> tuple[str, ...]:
    return getattr(getattr(y, "dtype", None), "names", None) or ()


def _labels(y: Data) -> list[Any]:
    return list(y) if isinstance(y, Mapping) else column_labels(y)


def _columns(y: Data) -> tuple[Array, Array]:
    """Return the cells of the events and of the times."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = with_plain_types(y, "y")
    names = _field_names(y) or _labels(y)
    if len(names) > 2:
        raise ValueError(
            f"y has the columns {list(names)}. {_FORMS} Late entry and competing risks are not "
            "supported."
        )
    if len(_field_names(y)) == 2:
        return _cells(y[names[0]]), _cells(y[names[1]])
    if set(names) != {"event", "time"}:
        found = f"the columns {names}" if names else "no named columns"
        raise ValueError(f"y has {found}, so its events cannot be told from its times. {_FORMS}")
    return _cells(y["event"]), _cells(y["time"])


def _cells(column: Data) -> Array:
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    cells = np.atleast_1d(with_plain_types(column))
    if cells.ndim > 1:
        raise ValueError(f"Times and events must be one-dimensional, not of shape {cells.shape}.")
    return cells


def _are_flags(cells: Array) -> bool:
    numbers = cells.dtype.kind in "biufO" and all(isinstance(c, Real | np.bool_) for c in cells)
    return numbers and bool(np.isin(cells.astype(float), (0, 1)).all())


def _read_events(cells: Array, rows: Array) -> Array:
    if (missing := is_missing(cells)).any():
        raise ValueError(
            f"y has a time but no event in row {rows[missing][0]}. Write 0 if it is censored, or "
            "leave its time missing too, which marks an unlabelled row."
        )
    if _are_flags(cells):
        return cells.astype(float)
    codes = list(dict.fromkeys(cells.tolist()))
    if set(codes) <= {0, 1, 2}:
        raise ValueError(
            f"y codes its events as {sorted(codes)}, not as booleans or 0 and 1. In R's coding, 1 "
            "is censored and 2 the event: then pass event == 2. If they are competing risks, "
            "which are not supported, choose what counts as the event."
        )
    raise ValueError(
        f"y codes its events as {codes[:5]}, not as booleans or 0 and 1. Write True or 1 for the "
        "event, and False or 0 for a censored row. Competing risks are not supported."
    )
