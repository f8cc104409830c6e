"""Reading times to an event from the columns of ``y``.

This module finds the columns, and checks them against each other. `outcome_times` and
`outcome_status` read their cells.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sidelearn._solvers.survival import START
from sidelearn._typing import Array, Data
from sidelearn._validation import features, labels
from sidelearn._validation.outcome_status import (
    Status,
    find_censored_status,
    number_causes,
    read_statuses,
    says_censored,
    status_key,
)
from sidelearn._validation.outcome_times import DAYS, read_entry, read_time_cells
from sidelearn._validation.spelling import plain_spelling

_FORMS = (
    'Pass a table with the columns "event" (or "status", or "cause"), "time" (or "duration") and '
    'optionally "entry", or a structured array with a boolean field and then the time.'
)
# The role of a column, by its heading in plain spelling.
_ROLES = {
    "event": "event",
    "status": "event",
    "cause": "cause",
    "time": "time",
    "duration": "time",
    "entry": "entry",
}
# True in such a field is an event by its place, and the opposite by its name.
_CENSORED_HEADINGS = {"censored", "is_censored", "iscensored"}
_MAX_USUAL_CAUSES = 10  # more codes than this, and than there are distinct times, may be the times


class Outcomes(NamedTuple):
    """Each row's follow-up. The time and the event are NaN for an unlabelled row."""

    time: Array
    event: Array  # 0 if the row was censored, and else its position among the causes, from 1
    entry: Array  # when the row came under observation; 0 for the start
    causes: Array  # the codes or names that occur, sorted
    is_in_days: bool  # whether the times came as durations

    def as_matrix(self) -> Array:
        """Return the columns that `_solvers.survival` takes."""
        entry = np.where(self.entry > 0, self.entry, START)
        return np.column_stack([self.time, self.event, entry])


class _Column(NamedTuple):
    heading: str
    cells: Array


class _Events(NamedTuple):
    """How the labelled rows ended."""

    causes: Array
    positions: Array  # 0 for a censored row, and else that of its cause, from 1
    censored_status: Status  # None if no row has it


def is_outcome(y: Data) -> bool:
    """Tell whether ``y`` is meant as times to an event."""
    if _field_names(y):
        return True
    roles = {_role(heading) for heading in _headings(y)}
    return "time" in roles and ("event" in roles or "cause" in roles)


def indexed_part(y: Data) -> Data:
    """Return what of ``y`` may have a pandas index: itself, or a dict's first Series."""
    if isinstance(y, Mapping):
        for column in y.values():
            if hasattr(column, "iloc"):
                return column
    return y


def as_structured(**columns: Array) -> Array:
    """Return a structured array with these fields."""
    fields = [(name, column.dtype) for name, column in columns.items()]
    table = np.empty(len(columns["time"]), fields)
    for name, column in columns.items():
        table[name] = column
    return table


def read_outcomes(y: Data, n_rows: int, fitted_causes: Array | None = None) -> Outcomes:
    """Check and convert ``y``. A row without a time is unlabelled.

    For test rows, pass the ``fitted_causes``: the fit has shown how its status is to be read.
    """
    columns = _find_columns(y)
    for column in columns.values():
        features.check_length("y", len(column.cells), n_rows)

    _refuse_swapped_flags(columns)
    time, unit = read_time_cells(columns["time"].cells, "The time in y")
    labeled = ~np.isnan(time)
    entry = np.zeros(n_rows)
    if "entry" in columns:
        entry = read_entry(columns["entry"].cells, time, unit)

    status_column = _status_column(columns)
    rows = np.flatnonzero(labeled)
    statuses = _read_labeled_statuses(status_column, rows)
    is_for_fit = fitted_causes is None
    if is_for_fit and "cause" not in columns:
        _refuse_swapped_codes(statuses, time[rows])

    if "event" in columns and "cause" in columns:
        events = _events_by_flag(statuses, columns["cause"], rows)
    else:
        events = _events_by_status(statuses, columns, fitted_causes)

    # The fields of a structured array cannot be missing, so there the time alone decides.
    if is_for_fit and labeled.any() and not _field_names(y):
        _refuse_blank_censoring(status_column, labeled, events)

    event = np.full(n_rows, np.nan)
    event[rows] = events.positions
    return Outcomes(time, event, entry, events.causes, is_in_days=unit == DAYS)


def read_times(times: Data, name: str) -> tuple[Array, bool]:
    """Return times as floats, with NaN where missing, and whether they were durations, now days.

    Another unit is refused, since the caller could not tell it from the unit of the fit.
    """
    values, unit = read_time_cells(_cells(times), name)
    if unit not in ("", DAYS):
        raise ValueError(f"{name} has the unit {unit!r}. Pass plain numbers in the unit of y.")
    return values, unit == DAYS


# Finding the columns


def _field_names(y: Data) -> tuple[str, ...]:
    dtype = getattr(y, "dtype", None)
    return getattr(dtype, "names", None) or ()


def _headings(y: Data) -> list[Any]:
    if isinstance(y, Mapping):
        return list(y)
    return list(_field_names(y)) or features.column_labels(y)


def _role(heading: Any) -> str | None:
    return _ROLES.get(plain_spelling(str(heading)))


def _find_columns(y: Data) -> dict[str, _Column]:
    """Return the columns by their roles: the time, the event or the cause or both, any entry."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = features.with_plain_types(y, "y")
    headings = _headings(y)
    roles = [_role(heading) for heading in headings]
    if len(_field_names(y)) == 2:
        roles = _roles_of_two_fields(headings)

    by_role = {role: heading for role, heading in zip(roles, headings, strict=True) if role}
    has_status = "event" in by_role or "cause" in by_role
    if not (has_status and "time" in by_role and len(by_role) == len(headings)):
        found = f"the columns {headings}" if headings else "no named columns"
        raise ValueError(f"y has {found}, so its events and times are unclear. {_FORMS}")

    labels.refuse_other_order(None, **{f"y[{heading!r}]": y[heading] for heading in headings})
    return {role: _Column(heading, _cells(y[heading])) for role, heading in by_role.items()}


def _roles_of_two_fields(headings: list[str]) -> list[str | None]:
    """Return the event and then the time, as in scikit-survival, unless a heading says else."""
    for heading in headings:
        if plain_spelling(heading) in _CENSORED_HEADINGS:
            raise ValueError(
                f"y has the field {heading!r}, whose True may mean censored or an event. Name it "
                '"event", and make it True for an event and False for a censored row.'
            )

    first, second = (_role(heading) for heading in headings)
    if first == "time" or second in ("event", "cause"):
        return [first or "time", second or "event"]
    return [first or "event", second or "time"]


def _cells(column: Data) -> Array:
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return np.fromiter(series.to_list(), dtype=object, count=len(series))

    cells = np.atleast_1d(features.with_plain_types(column))
    if cells.ndim > 1:
        raise ValueError(f"Times and events must be one-dimensional, not of shape {cells.shape}.")
    return cells


def _status_column(columns: dict[str, _Column]) -> _Column:
    """Return the column that says which rows are censored."""
    if "event" in columns:
        return columns["event"]
    return columns["cause"]


# Reading the events


def _read_labeled_statuses(column: _Column, rows: Array) -> list[Status]:
    statuses = read_statuses(column.cells[rows], column.heading)
    if None in statuses:
        raise ValueError(
            f"y has a time but no event in row {rows[statuses.index(None)]}. If the row is "
            'censored, write 0 or "censored". If its outcome is unknown, leave its time missing '
            "too, which marks an unlabelled row."
        )
    return statuses


def _events_by_status(
    statuses: list[Status], columns: dict[str, _Column], fitted_causes: Array | None
) -> _Events:
    """Read one column that marks both the censored rows and the causes."""
    heading = _status_column(columns).heading
    censored_status = find_censored_status(
        set(statuses),
        heading,
        are_causes="cause" in columns,
        fitted_causes=[] if fitted_causes is None else fitted_causes.tolist(),
    )
    has_event = np.array([status != censored_status for status in statuses], dtype=bool)
    of_events = [status for status in statuses if status != censored_status]

    positions = np.zeros(len(statuses))
    causes, positions[has_event] = number_causes(of_events, heading)
    return _Events(causes, positions, censored_status)


def _events_by_flag(flags: list[Status], cause_column: _Column, rows: Array) -> _Events:
    """Read a boolean event beside its cause. The cause of a censored row is ignored."""
    heading, cells = cause_column
    if not set(flags) <= {0, 1}:
        raise ValueError(
            f"Beside the column {heading!r}, y's event must be True for an event and False for a "
            "censored row. Make it so, or drop one of the two columns."
        )

    has_event = np.array(flags, dtype=bool)
    of_events = read_statuses(cells[rows[has_event]], heading)
    for row, cause in zip(rows[has_event], of_events, strict=True):
        if cause is None or says_censored(cause):
            raise ValueError(
                f"y has an event in row {row}, but {heading!r} gives it no cause. Name one, such "
                'as "other", or if the row is censored, make its event False.'
            )

    positions = np.zeros(len(flags))
    causes, positions[has_event] = number_causes(of_events, heading)
    return _Events(causes, positions, censored_status=0)


# Input that has a second reading


def _refuse_swapped_flags(columns: dict[str, _Column]) -> None:
    """Refuse times that are all booleans or the words for them."""
    heading, cells = columns["time"]
    texts = {plain_spelling(str(cell)) for cell in cells}
    if texts and texts <= {"true", "false", "yes", "no"}:
        raise ValueError(
            f"y's column {heading!r} should hold times, but holds booleans. It may have its event "
            f"and time swapped. {_FORMS}"
        )


def _refuse_swapped_codes(statuses: list[Status], times: Array) -> None:
    """Refuse times that could be the codes of events, beside codes that could be the times."""
    codes = {status for status in statuses if isinstance(status, int)}
    if not codes or (times % 1).any():
        return

    times_are_flags = times.max() <= 1 and max(codes) > 1
    are_too_many = len(codes) > max(len(np.unique(times)), _MAX_USUAL_CAUSES)
    if times_are_flags or are_too_many:
        raise ValueError(
            f"y has events with codes up to {max(codes)}, and whole times up to {times.max():g}. "
            "If its event and time are swapped, swap them back. If the codes are causes, name "
            'their column "cause".'
        )


def _refuse_blank_censoring(column: _Column, labeled: Array, events: _Events) -> None:
    """Refuse a time that is missing only in censored rows, as to drop them raises every risk."""
    try:
        statuses = set(read_statuses(column.cells[~labeled], column.heading)) - {None}
    except ValueError:  # a placeholder such as -1, which says nothing of censoring
        return

    keys = {status_key(status) for status in statuses if not says_censored(status)}
    if events.censored_status is None:  # then a status that no event has may be the one
        of_events = keys & {status_key(cause) for cause in events.causes.tolist()}
    else:
        of_events = keys - {status_key(events.censored_status)}

    if statuses and not of_events:
        raise ValueError(
            "y has rows without a time, and none of them has an event. If they are censored, give "
            "each censored row the time to the end of its follow-up. If they are unlabelled, "
            "leave their event missing too."
        )
