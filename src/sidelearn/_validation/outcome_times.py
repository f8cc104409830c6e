"""Reading the times of survival outcomes, and those at which curves are asked for."""

from datetime import date

import numpy as np

from sidelearn._typing import Array
from sidelearn._validation.numerals import read_numbers
from sidelearn._validation.spelling import NUMBER_GAPS, is_missing, plain_spelling
from sidelearn._validation.time_formats import as_duration

DAYS = "day"  # the unit of durations


def read_time_cells(cells: Array, name: str) -> tuple[Array, str]:
    """Return times as floats, with NaN where missing, and their unit: "" for plain numbers."""
    if cells.dtype.kind == "m":
        cells = cells.astype("m8[us]").astype(object)

    is_marked = [isinstance(cell, str) and plain_spelling(cell) in NUMBER_GAPS for cell in cells]
    known = ~(is_missing(cells) | np.array(is_marked, dtype=bool))
    given = cells[known]
    if any(isinstance(cell, date | np.datetime64) for cell in given):
        raise ValueError(f"{name} is a date. Subtract the start of each row's follow-up.")

    times = np.full(len(cells), np.nan)
    days = [as_duration(cell) for cell in given]
    if days and None not in days:
        times[known] = days
        unit = DAYS
    else:
        times[known], number_format = read_numbers(given, name, "Give all as numbers or durations.")
        unit = number_format.unit

    _refuse_times(times, np.isinf(times), f"{name} is infinite")
    _refuse_times(times, times < 0, f"{name} is negative")
    return times, unit


def _refuse_times(times: Array, is_wrong: Array, fault: str) -> None:
    if is_wrong.any():
        position = is_wrong.argmax()
        raise ValueError(
            f"{fault} at position {position}: {times[position]:g}. Give the finite time since the "
            "start of follow-up; for a row without an event, to its end."
        )


def read_entry(cells: Array, time: Array, time_unit: str) -> Array:
    """Return when each row came under observation. That is 0 for a row without a time."""
    entry, unit = read_time_cells(cells, "The entry in y")
    entry[np.isnan(time)] = 0

    if np.isnan(entry).any():
        raise ValueError(
            f"y has a time but no entry in row {np.isnan(entry).argmax()}. If the row was observed "
            "from the start, write 0. If its entry is unknown, drop it, or leave its time and "
            "event missing too."
        )

    is_late = entry > 0
    if is_late.any() and unit != time_unit:
        raise ValueError(
            "y's entry and time differ in unit. Give both as durations, or both as plain numbers."
        )

    is_never_followed = is_late & (entry >= time)
    if is_never_followed.any():
        row = is_never_followed.argmax()
        raise ValueError(
            f"y's entry in row {row} is {entry[row]:g}, at or after its time of {time[row]:g}. "
            "Count both from the same start, or drop a row that was never followed."
        )
    return entry
