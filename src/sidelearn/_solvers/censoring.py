"""The hazard of censoring, which under late entry runs on two clocks.

Follow-up may end at some time from the origin, such as an age, or at some time from the row's
entry, or at whichever comes first. So a row that entered at e is censored at t with the hazard

    a(t) + b(t - e).

The data do not say which clock censored a row. `share_of_origin_clock` divides each censored row
between the two. Each clock then has a Cox model and a product-limit estimate of its own, to which
the other clock is a competing risk. Without late entry the two clocks are one.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sidelearn._solvers.cox import averaged_cox
from sidelearn._solvers.risk_sets import relative_hazards
from sidelearn._solvers.survival import CAUSE, ENTRY, START, TIME, TINY, at_risk, exposure
from sidelearn._typing import Array

_DIGITS = 6  # of the longest time, which single precision keeps through a subtraction
_ROWS_PER_BIN = 10  # censored ones, which give a bin's hazard to within a third
_MAX_BINS = 20  # they only divide the rows; the estimate itself has a step for each
_N_ROUNDS = 200  # of EM, by which a clock that censors nobody has lost nearly all its share
_MIN_SHARE = 0.01  # a smaller part of a row would slow the Cox model, and not move it
_MIN_EVIDENCE = 2.0  # the held-out log likelihood that the columns must add, or they are noise
_MAX_CENSORED = 1 - 1e-9  # the share of a risk set, which keeps its logarithm finite
_MIN_RISK = 1e-12  # as a share of the largest; a smaller sum of risks is rounding error


class Clock(NamedTuple):
    """The rows as one clock sees them."""

    y: Array  # with the times on this clock
    censored: Array  # the share of each row that this clock censors
    exempt: Array  # the share that ends just before that, and so is at no risk of it then


def clocks(y: Array, weights: Array) -> list[Clock]:
    """Return the origin's clock and, if a row enters late, that of the entry.

    At one time the events come first, then censoring by the origin's clock, and then the other.
    """
    has_event = (y[:, CAUSE] > 0).astype(float)
    is_censored = 1 - has_event
    if not (y[:, ENTRY] > 0).any() or not is_censored.any():
        return [Clock(y, is_censored, has_event)]

    duration = since_entry(y[:, TIME], y[:, ENTRY], longest=y[:, TIME].max())
    from_entry = np.column_stack([duration, y[:, CAUSE], np.full(len(y), START)])
    by_origin = share_of_origin_clock(y, from_entry, weights)
    return [
        Clock(y, censored=by_origin, exempt=has_event),
        Clock(from_entry, censored=is_censored - by_origin, exempt=has_event + by_origin),
    ]


def since_entry(times: Array, entry: Array, longest: float) -> Array:
    """Return times from the entry, rounded so that equal lengths of follow-up stay equal."""
    durations = times - np.maximum(entry, 0)
    decimals = _DIGITS - int(np.ceil(np.log10(longest)))
    return np.round(durations, decimals)


def share_of_origin_clock(y: Array, from_entry: Array, weights: Array) -> Array:
    """Return for each row the chance that the origin's clock censored it: a / (a + b), or 0.

    The hazards a and b are constant within bins. They maximise the likelihood, by EM.
    """
    is_censored = y[:, CAUSE] == 0
    censored_weights = weights[is_censored]
    moments = np.unique(np.append(y[:, TIME], np.maximum(y[:, ENTRY], 0)))
    resolution = float(np.median(np.diff(moments)))
    origin_bins, origin_exposures = _bin_censored_rows(y, weights, resolution)
    entry_bins, entry_exposures = _bin_censored_rows(from_entry, weights, resolution)

    shares = np.full(len(censored_weights), 0.5)
    for _ in range(_N_ROUNDS):
        origin_counts = np.bincount(origin_bins, censored_weights * shares)
        entry_counts = np.bincount(entry_bins, censored_weights * (1 - shares))
        a = origin_counts[origin_bins] / origin_exposures[origin_bins]
        b = entry_counts[entry_bins] / entry_exposures[entry_bins]
        shares = a / (a + b)

    shares[shares < _MIN_SHARE] = 0
    shares[shares > 1 - _MIN_SHARE] = 1
    by_row = np.zeros(len(y))
    by_row[is_censored] = shares
    return by_row


def _bin_censored_rows(y: Array, weights: Array, resolution: float) -> tuple[Array, Array]:
    """Return the bin of each censored row's time, and the time that all rows spent in each bin.

    The bins hold equally many censored rows. A time at which many are censored, such as the end of
    the study, gets a bin of its own, as narrow as the ``resolution`` of the times.
    """
    times = y[y[:, CAUSE] == 0, TIME]
    n_bins = int(np.clip(len(times) // _ROWS_PER_BIN, 1, _MAX_BINS))
    levels = np.arange(1, n_bins + 1) / n_bins
    quantiles = np.quantile(times, levels, method="inverted_cdf")

    values, counts = np.unique(times, return_counts=True)
    half_a_bin = len(times) / n_bins / 2
    common = values[counts > max(half_a_bin, 1)]
    edges = np.concatenate([[values[0] - resolution], quantiles, common - resolution, common])
    edges = np.unique(edges)

    exposures = np.array([exposure(y, weights, start, end) for start, end in pairwise(edges)])
    bins = np.searchsorted(edges[1:], times)
    return bins, np.maximum(exposures, _MIN_RISK * exposures.max())


def log_relative_hazards(Z: Array, clock: Clock, weights: Array) -> Array:
    """Return each row's held-out score in a Cox model of this clock's censoring, or zeros."""
    # A row that the clock censors in part becomes two, which are held out together.
    is_divided = (clock.censored > 0) & (clock.censored < 1)
    divided = np.flatnonzero(is_divided)
    rows = np.append(np.arange(len(Z)), divided)
    is_censored = np.append(clock.censored > 0, np.zeros(len(divided), dtype=bool))
    shares = np.append(np.where(is_divided, clock.censored, 1), 1 - clock.censored[divided])

    groups = None
    if len(divided):
        groups = rows

    # Ranks of the times leave room to end the exempt rows before the censored ones.
    steps = np.unique(clock.y[:, TIME])
    ends = 2 * np.searchsorted(steps, clock.y[rows, TIME], "right")
    entries = 2 * np.searchsorted(steps, clock.y[rows, ENTRY], "right")
    is_exempt = (clock.exempt[rows] > 0) & ~is_censored
    outcomes = np.column_stack([ends - is_exempt, is_censored, entries])

    fit = averaged_cox(Z[rows], outcomes, shares * weights[rows] / weights.mean(), groups)
    if fit.gain < _MIN_EVIDENCE:
        return np.zeros(len(Z))
    return fit.held_out[: len(Z)]


def log_chance_of_no_censoring(clock: Clock, weights: Array, scores: Array) -> tuple[Array, Array]:
    """Return the clock's distinct times, and that logarithm by each, for a row whose score is 0."""
    steps, step_of_row = np.unique(clock.y[:, TIME], return_inverse=True)
    risks = weights * relative_hazards(scores)

    def total_at_risk(values: Array) -> Array:
        return at_risk(steps, clock.y, values) - np.bincount(step_of_row, values * clock.exempt)

    total_weight = np.maximum(total_at_risk(weights), TINY)
    total_risk = np.maximum(total_at_risk(risks), _MIN_RISK * risks.max())
    censored = np.bincount(step_of_row, weights * clock.censored)
    censored_share = np.minimum(censored / total_weight, _MAX_CENSORED)

    # The product-limit factor holds for the mean relative hazard of the rows at risk.
    log_factors = np.log1p(-censored_share) * total_weight / total_risk
    return steps, np.cumsum(log_factors)
