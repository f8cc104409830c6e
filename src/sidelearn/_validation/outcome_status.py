"""Reading how each row's follow-up ended: by censoring, or by an event of some cause.

To take censoring for a cause, or a cause for censoring, changes every curve. So a status is read
only if it shows plainly which rows are censored. A boolean "event" beside a column "cause" always
does, and is the remedy that the errors offer.
"""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from sidelearn._typing import Array
from sidelearn._validation import spelling
from sidelearn._validation.numerals import is_number
from sidelearn._validation.spelling import GAP_MARKS, is_missing, plain_spelling

# A code, a name in its usual spelling, or None if the cell is missing.
Status: TypeAlias = int | str | None

# All words are in `plain_spelling`, which has no spaces.
_TRUTH_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_TRUTH_LETTERS = {"y": 1, "n": 0}  # beside any other text, these could be initials of causes
_CENSORED_WORDS = {"censored", "censor", "censoring", "cens", "rightcensored", "noevent", "none"}
# Beside one other name these are censoring. Beside more, some of those may be so too.
_ALIVE_WORDS = {"alive", "living"}
# A name with one of these parts may be a cause, a second kind of censoring, or no status at all.
_DOUBTFUL_PARTS = (
    "censor",
    "alive",
    "lost",
    "ltfu",
    "follow",
    "withdr",
    "study",
    "unknown",
    "miss",
)
_MAX_LISTED = 6  # values in a message, which must stay readable

_HOW_TO_CHOOSE = (
    'name this column "cause", and add a boolean column "event" that is False in just the '
    "censored rows"
)


def read_statuses(cells: Array, heading: str) -> list[Status]:
    """Return each cell as a code or a name. Booleans, "yes" and "no" are the codes 1 and 0."""
    texts = spelling.texts_in(cells.tolist())
    keys = {text: plain_spelling(text) for text in set(texts)}
    words = _TRUTH_WORDS
    if set(keys.values()) - GAP_MARKS <= _TRUTH_LETTERS.keys():
        words = _TRUTH_LETTERS
    names = spelling.usual_spellings(texts, declared=False)

    statuses: list[Status] = []
    for cell, missing in zip(cells.tolist(), is_missing(cells), strict=True):
        is_text = isinstance(cell, str)
        if missing or (is_text and keys[cell] in GAP_MARKS):
            statuses.append(None)
        elif is_text and keys[cell] in words:
            statuses.append(words[keys[cell]])
        elif is_text and not is_number(cell):
            statuses.append(names[cell])
        else:
            statuses.append(_as_code(cell, heading))
    return statuses


def _as_code(cell: Any, heading: str) -> int:
    if is_number(cell) and float(cell) >= 0 and float(cell).is_integer():
        return int(float(cell))
    raise ValueError(
        f"y's column {heading!r} has {cell!r}, which is no code of an event. Write 0 for a "
        "censored row, and 1 for the event, or 1, 2, ... or names for competing causes. If that "
        "is a time, y has its event and time swapped."
    )


def status_key(status: Status) -> str:
    """Return a text that is the same for all spellings of a status."""
    return plain_spelling(str(status))


def says_censored(status: Status) -> bool:
    """Tell whether a status can only mean that there was no event."""
    if isinstance(status, str):
        return plain_spelling(status) in _CENSORED_WORDS
    return status == 0


def find_censored_status(
    values: set[Status], heading: str, *, are_causes: bool, fitted_causes: Collection[Any]
) -> Status:
    """Return the one of the labelled rows' statuses that means censored, or None if none does.

    Parameters
    ----------
    are_causes : bool
        Whether the heading says that the codes are causes.
    fitted_causes : collection
        Those of a fit, if these are its test rows. Few of those may well all have an event.
    """
    marks = {value for value in values if says_censored(value)}
    if not marks and len(values) == 2:
        marks = {value for value in values if status_key(value) in _ALIVE_WORDS}
    fitted = {status_key(cause) for cause in fitted_causes}
    new_causes = {value for value in values - marks if status_key(value) not in fitted}

    if not marks:
        if new_causes:
            _require_that_none_is_censored(values, heading, are_causes)
        return None

    doubtful = set(marks)
    if len(values) > 2:
        doubtful |= {value for value in new_causes if _may_be_censoring(value)}
    if len(doubtful) > 1:
        raise ValueError(
            f"y's column {heading!r} has {_listed(doubtful)}, each of which may mean censored, or "
            f"be a cause. Write one of them for all censored rows, or {_HOW_TO_CHOOSE}."
        )
    return marks.pop()


def _may_be_censoring(status: Status) -> bool:
    key = status_key(status)
    return key in _ALIVE_WORDS or any(part in key for part in _DOUBTFUL_PARTS)


def _require_that_none_is_censored(values: set[Status], heading: str, are_causes: bool) -> None:
    """Refuse statuses of which none says "censored", and yet one could mean it."""
    if any(isinstance(value, str) for value in values):
        raise ValueError(
            f"y's column {heading!r} has {_listed(values)}, so either one of them means censored, "
            f'or no row is censored. Write "censored" in those rows, or {_HOW_TO_CHOOSE}.'
        )

    # One code alone is an event, since rows that are all censored have nothing to show.
    if len(values) > 1 and not are_causes:
        raise ValueError(
            f"y's column {heading!r} has the codes {_listed(values)}, and no 0. If one of them "
            "means censored, write 0 for it; for R's coding by 1 and 2, pass event == 2. If they "
            'are all competing risks and no row is censored, name the column "cause".'
        )


def number_causes(statuses: list[Status], heading: str) -> tuple[Array, Array]:
    """Return the sorted causes of some events, and each event's position among them, from 1."""
    values = set(statuses)
    names = spelling.texts_in(values)
    if 0 < len(names) < len(values):
        raise ValueError(
            f"y's column {heading!r} mixes codes and names of causes: {_listed(values)}. Give all "
            "causes a code, or all a name. If a status is unknown, leave it and the time missing."
        )

    by_key: dict[str, Status] = {}
    for name in sorted(names):
        other = by_key.setdefault(plain_spelling(name), name)
        if other != name:
            raise ValueError(
                f"y's column {heading!r} has {other!r} and {name!r}. If they are one cause, spell "
                "them alike. If they are two, give them names that differ in more than letter case."
            )

    causes, positions = np.unique(np.array(statuses), return_inverse=True)
    return causes, positions + 1


def _listed(values: set[Status]) -> str:
    ordered = sorted(values, key=lambda value: (isinstance(value, str), value))
    shown = [repr(value) for value in ordered[:_MAX_LISTED]]
    if len(ordered) > _MAX_LISTED:
        shown.append("...")
    return ", ".join(shown)
