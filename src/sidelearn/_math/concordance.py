"""Harrell's concordance of risks with censored times."""

import numpy as np

from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array


def concordance(risks: Array, time: Array, event: Array, weights: Array) -> float:
    """Return the share of pairs whose earlier event has the higher risk, or NaN without any.

    A pair counts if one row has its event while the other is still followed. Equal risks count
    half.
    """
    events = np.flatnonzero(event)
    right = total = 0.0
    for block in row_blocks(len(events), 32 * len(time), megabytes=8):
        first = events[block, None]
        outlives = (time > time[first]) | ((time == time[first]) & (event == 0))
        pairs = outlives * weights * weights[first]
        right += (pairs * (1 + np.sign(risks[first] - risks))).sum() / 2
        total += pairs.sum()
    return right / total if total else np.nan
