"""Warnings of a ``y`` that can be fitted, but is probably not what the user means."""

import warnings

import numpy as np

from sidelearn._typing import Array, Data

# A value is wild if it lies so many times the range of all others beyond them. The largest of 100
# log-normal values with a deviation of 1 does that once in 500 samples.
_WILD_WIDTHS = 5
_MIN_OTHERS = 15  # rows, whose range says something
_MAX_WILD_VALUES = 3  # as 997, 998 and 999 may each mark a kind of gap


def warn_of_suspect_values(y: Array) -> None:
    """Warn of a marker, a slip or a row of totals among one column of regression targets."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    remedy = "If it marks a missing value or is no true one, write NaN for it, or drop its rows."
    if len(values) > 3 and values[0] == -1 and values[1] >= 0 and counts[0] > 1:
        _warn(f"y has -1 in {counts[0]} rows, and no other negative value. {remedy}")
    elif (wild := _wild_value(values, counts)) is not None:
        _warn(
            f"y has the value {wild:.12g}, far from all others, which will decide the fit. {remedy}"
        )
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


def _is_total(values: Array, counts: Array) -> bool:
    rest = values[:-1] @ counts[:-1]
    return bool(len(values) > 4 and counts[-1] == 1 and np.isclose(values[-1], rest, 1e-6, 0))


def warn_of_other_order(X: Data, **columns: Data) -> None:
    """Warn of a pandas argument whose index has the labels of ``X``'s, in another order."""
    for name, column in columns.items():
        if not all(hasattr(part, "iloc") and hasattr(part, "to_numpy") for part in (X, column)):
            continue
        same_labels = len(column) == len(X) and column.index.isin(X.index).all()
        if same_labels and not column.index.equals(X.index):
            _warn(
                f"The index of {name} is that of X in another order, but rows are matched by "
                f"position. Pass {name}.loc[X.index] to match them by label, or {name}.to_numpy() "
                "if they already match."
            )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
