"""Checks of a ``y`` that can be fitted, but is probably not what the user means."""

import re
import warnings

import numpy as np

from sidelearn._checks.features import is_lazy
from sidelearn._typing import Array, Data

# A value is wild if it lies so many times the range of all others beyond them. The largest of 100
# log-normal values with a deviation of 1 does that once in 500 samples.
_WILD_WIDTHS = 5
_MIN_OTHERS = 15  # rows, whose range says something
_MAX_WILD_VALUES = 3  # as 997, 998 and 999 may each mark a kind of gap
_CODE = re.compile(r"-[789]|-?(9+[789]|77+|88+)(\.9+)?")  # as surveys write for "not answered"


def warn_of_suspect_values(y: Array) -> None:
    """Warn of a marker, a slip or a row of totals among one column of regression targets."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    remedy = "If it marks a missing value or is no true one, write NaN for it, or drop its rows."
    n_negative = np.count_nonzero(values < 0)
    if len(values) > 3 and n_negative == 1 and counts[0] > 1:
        _warn(f"y has {values[0]:g} in {counts[0]} rows, and no other negative value. {remedy}")
    elif (wild := _wild_value(values, counts)) is not None:
        _warn(
            f"y has the value {wild:.12g}, far from all others, which will decide the fit. {remedy}"
        )
    elif (k := _repeated_code(values, counts)) is not None:
        _warn(f"y has {values[k]:g} in {counts[k]} rows, which looks like a code. {remedy}")
    elif counts.sum() > 5 and values[0] >= 0 and _is_total(values, counts):
        _warn(f"y has the value {values[-1]:.12g}, which is the sum of all others. {remedy}")


def _wild_value(values: Array, counts: Array) -> float | None:
    """Return the first of a few extreme values that lie far from the rest."""
    for n_low, n_high in sorted(np.ndindex(_MAX_WILD_VALUES + 1, _MAX_WILD_VALUES + 1), key=sum)[
        1:
    ]:
        others = slice(n_low, max(len(values) - n_high, 0))
        if len(values[others]) < 3 or counts[others].sum() < max(_MIN_OTHERS, counts.sum() / 4):
            continue
        low, high = values[others][[0, -1]]
        ends = [values[n_low - 1]] * bool(n_low) + [values[-n_high]] * bool(n_high)
        reach = _WILD_WIDTHS * (high / 2 - low / 2)  # in halves, which cannot overflow
        if all(max(low / 2 - end / 2, end / 2 - high / 2) > reach for end in ends):
            return float(ends[-1])
    return None


def _repeated_code(values: Array, counts: Array) -> int | None:
    """Find a value such as -9 or 999 that is far commoner than its neighbors, or lies apart."""
    for k in np.flatnonzero(counts > 1) if len(values) > 5 else []:
        if _CODE.fullmatch(f"{values[k]:.12g}"):
            nearest = np.argsort(np.abs(values - values[k]))[1:6]
            is_heaped = counts[k] >= 5 * counts[nearest].max()
            others = np.delete(values, k)
            distance = max(others[0] - values[k], values[k] - others[-1])
            if is_heaped or distance > 5 * np.median(np.diff(others)):
                return int(k)
    return None


def _is_total(values: Array, counts: Array) -> bool:
    rest = values[:-1] @ counts[:-1]
    return bool(len(values) > 4 and counts[-1] == 1 and np.isclose(values[-1], rest, 1e-6, 0))


def refuse_other_order(X: Data, **columns: Data) -> None:
    """Refuse a pandas argument whose index has the labels of ``X``'s, in another order.

    Either could be right: the index, or the position of rows that were numbered anew. If ``X``
    has no index, the first argument with one stands in.
    """
    given = ({"X": X} | columns).items()
    indexed = [
        (name, part.index) for name, part in given if hasattr(part, "iloc") and not is_lazy(part)
    ]
    for name, index in indexed[1:]:
        first, reference = indexed[0]
        if len(index) != len(reference) or index.equals(reference):
            continue
        if set(index) == set(reference):
            raise ValueError(
                f"The index of {name} is that of {first} in another order. Pass "
                f"{name}.loc[{first}.index] to match the rows by label, or {name}.to_numpy() if "
                "they already match by position."
            )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
