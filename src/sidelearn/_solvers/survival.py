"""Censored times without a model: Aalen-Johansen curves, and Harrell's concordance.

An outcome ``y`` has the columns `TIME`, `CAUSE` and `ENTRY`, and may have more after them. A row is
at risk at the times t with ``entry < t <= time``.

A prediction has one curve for each cause, side by side. The curve of cause k is ``1 - F_k(t)`` at
the start and at each time of a grid, where F_k is the cumulative incidence: the chance of an event
of that cause by t. With one cause it is the survival curve.
"""

import numpy as np

from sidelearn._runtime import row_blocks
from sidelearn._typing import Array

TIME = 0  # of the event, or of censoring
CAUSE = 1  # 0 if the row was censored, and else the position of its cause, from 1
ENTRY = 2  # when the row came under observation

# The entry of a row that was observed from the start. It is under 0, where an event can occur.
START = -1.0
TINY = 1e-300  # a denominator that makes 0 / 0 equal 0
_ROUNDING = 1e-9  # a sum of hazards this near to 1 is 1


def at_risk(times: Array, y: Array, weights: Array) -> Array:
    """Return the weight of the rows that are at risk at each of the times."""
    not_yet_ended = _weight_from(times, y[:, TIME], weights)
    not_yet_entered = _weight_from(times, y[:, ENTRY], weights)
    return not_yet_ended - not_yet_entered


def _weight_from(times: Array, values: Array, weights: Array) -> Array:
    """Return for each time the weight of the rows whose value is at least that."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order][::-1])[::-1]
    n_earlier = np.searchsorted(values[order], times)
    return np.append(totals, 0)[n_earlier]


def exposure(y: Array, weights: Array, start: float, end: float = np.inf) -> float:
    """Return the weighted time that the rows spent at risk between two times."""
    first = np.maximum(y[:, ENTRY], start)
    last = np.minimum(y[:, TIME], end)
    return float(weights @ (last - first).clip(0))


def aalen_johansen(y: Array, weights: Array, n_causes: int) -> tuple[Array, Array]:
    """Return the distinct times, and the cumulative incidences by cause and time."""
    steps, step_of_row = np.unique(y[:, TIME], return_inverse=True)
    events = np.empty((n_causes, len(steps)))
    for k in range(n_causes):
        events[k] = np.bincount(step_of_row, weights * (y[:, CAUSE] == k + 1))

    hazards = events / np.maximum(at_risk(steps, y, weights), events.sum(axis=0) + TINY)

    # Where all at risk have an event before others have entered, the curve must not end: those
    # others show that some survive. Half is midway between no information and certainty.
    is_fatal = hazards.sum(axis=0) > 1 - _ROUNDING
    is_fatal[-1] = False
    hazards[:, is_fatal] /= 2

    surviving = np.cumprod(1 - hazards.sum(axis=0))
    surviving_before = np.append(1, surviving[:-1])
    return steps, np.cumsum(surviving_before * hazards, axis=1)


def step_values(steps: Array, values: Array, times: Array, start: float) -> Array:
    """Read step functions, along the last axis of ``values``. At first they are ``start``."""
    first = np.full((*values.shape[:-1], 1), start)
    padded = np.concatenate([first, values], axis=-1)
    return padded[..., np.searchsorted(steps, times, "right")]


def incidences_of(curves: Array, n_times: int) -> Array:
    """Return the cumulative incidences by row, cause and time, from the start on."""
    return 1 - curves.reshape(len(curves), -1, n_times + 1)


def curves_of(incidences: Array) -> Array:
    """Undo `incidences_of`."""
    return 1 - incidences.reshape(len(incidences), -1)


def as_curves(values: Array, n_times: int) -> Array:
    """Return curves near some estimates: the incidences rise from 0, and sum to at most 1."""
    F = incidences_of(values, n_times).clip(0, 1)
    greatest_earlier = np.maximum.accumulate(F, axis=2)
    least_later = np.minimum.accumulate(F[..., ::-1], axis=2)[..., ::-1]
    F = (greatest_earlier + least_later) / 2
    F[:, :, 0] = 0

    n_causes = F.shape[1]
    if n_causes > 1:
        total = F.sum(axis=1, keepdims=True)
        kept_share = np.diff(np.minimum(total, 1)) / np.maximum(np.diff(total), TINY)
        F[:, :, 1:] = np.cumsum(np.diff(F) * kept_share, axis=2)
    return curves_of(F)


def concordance(risks: Array, y: Array, weights: Array) -> float:
    """Return the share of pairs whose earlier event has the higher risk, or NaN without any.

    A pair counts if one row has an event while the other is at risk and outlives it. Equal risks
    count half.
    """
    time = y[:, TIME]
    is_censored = y[:, CAUSE] == 0
    events = np.flatnonzero(~is_censored)
    bytes_per_event = 32 * len(y)  # four floats for each pair

    concordant = 0.0
    total = 0.0
    for block in row_blocks(len(events), bytes_per_event, megabytes=8):
        first = events[block, None]
        has_entered = y[:, ENTRY] < time[first]
        outlives = (time > time[first]) | ((time == time[first]) & is_censored)
        pair_weights = (has_entered & outlives) * weights * weights[first]
        credit = (1 + np.sign(risks[first] - risks)) / 2
        concordant += (pair_weights * credit).sum()
        total += pair_weights.sum()

    if total == 0:
        return np.nan
    return concordant / total
