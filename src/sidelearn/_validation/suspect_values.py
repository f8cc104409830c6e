"""Regression targets that can be fitted, but look like a code for a missing value, or an error."""

import re
import warnings
from itertools import product

import numpy as np

from sidelearn._typing import Array

# A value is wild if it lies so many times the range of all others beyond them. The largest of 100
# log-normal values with a deviation of 1 does that once in 500 samples.
_WILD_WIDTHS = 5
_MIN_OTHERS = 15  # rows, whose range says something
_MAX_WILD_VALUES = 3  # as 997, 998 and 999 may each mark a kind of missing value

_CODE = re.compile(r"-[789]|-?(9+[789]|77+|88+)(\.9+)?")  # as surveys write for "not answered"
# A code is so many times as common as each of so many nearest values, or as many steps apart.
_CODE_CONTRAST = 5


def warn_of_suspect_values(y: Array) -> None:
    """Warn of a marker, a typing error or a row of totals in a column of regression targets."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)

    for describe in (_lone_negative, _wild_value, _repeated_code, _total):
        found = describe(values, counts)
        if found is not None:
            warnings.warn(
                f"y has {found}. If it marks a missing value or is no true one, write NaN for it, "
                "or drop its rows.",
                stacklevel=2,
            )
            return


# Each of these takes the sorted distinct values and their counts, and describes what it finds.


def _lone_negative(values: Array, counts: Array) -> str | None:
    if len(values) > 3 and np.count_nonzero(values < 0) == 1 and counts[0] > 1:
        return f"{values[0]:g} in {counts[0]} rows, and no other negative value"
    return None


def _wild_value(values: Array, counts: Array) -> str | None:
    """Set aside ever more of the extreme values, until all of them lie far from the rest."""
    min_others = max(_MIN_OTHERS, counts.sum() / 4)
    halves = values / 2  # whose differences cannot overflow
    numbers_at_ends = sorted(product(range(_MAX_WILD_VALUES + 1), repeat=2), key=sum)

    for n_low, n_high in numbers_at_ends[1:]:
        start, stop = n_low, len(values) - n_high
        if stop - start < 3 or counts[start:stop].sum() < min_others:
            continue

        low, high = halves[start], halves[stop - 1]
        reach = _WILD_WIDTHS * (high - low)
        if n_low and low - halves[start - 1] <= reach:
            continue
        if n_high and halves[stop] - high <= reach:
            continue

        wild = values[stop] if n_high else values[start - 1]
        return f"the value {wild:.12g}, far from all others, which will decide the fit"
    return None


def _repeated_code(values: Array, counts: Array) -> str | None:
    """Find a value such as -9 or 999 that is far commoner than its neighbours, or lies apart."""
    if len(values) <= _CODE_CONTRAST:
        return None

    for k in np.flatnonzero(counts > 1):
        value = values[k]
        if not _CODE.fullmatch(f"{value:.12g}"):
            continue

        nearest = np.argsort(np.abs(values - value))[1 : _CODE_CONTRAST + 1]
        is_heaped = counts[k] >= _CODE_CONTRAST * counts[nearest].max()

        others = np.delete(values, k)
        distance = max(others[0] - value, value - others[-1])
        lies_apart = distance > _CODE_CONTRAST * np.median(np.diff(others))

        if is_heaped or lies_apart:
            return f"{value:g} in {counts[k]} rows, which looks like a code"
    return None


def _total(values: Array, counts: Array) -> str | None:
    # Among fewer numbers, one is often the sum of the others by chance.
    if len(values) < 5 or counts.sum() < 6 or values[0] < 0 or counts[-1] > 1:
        return None

    if np.isclose(values[-1], values[:-1] @ counts[:-1], rtol=1e-6, atol=0):
        return f"the value {values[-1]:.12g}, which is the sum of all others"
    return None
