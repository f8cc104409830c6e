"""Reading curves, which are predicted on a grid of times, at any other time.

The grid ends at the last event. Up to there, each cause's incidence rises between two times of the
grid in step with the Aalen-Johansen estimate of all rows. From there to the end of follow-up it is
level, since no event was seen. Only past the follow-up is it extrapolated, at a constant hazard.

Throughout, ``F`` holds cumulative incidences by row, cause and time of the grid, from the start on.
"""

from typing import Self

import numpy as np

from sidelearn._runtime import row_blocks
from sidelearn._solvers import survival
from sidelearn._solvers.survival import CAUSE, START, TIME, TINY, step_values
from sidelearn._storage import Stored
from sidelearn._typing import Array

_N_TIMES = 20  # quantiles of the events' times, so that a curve falls by about 5% between two
# The last twentieth of the events spans a long time, so it is divided further.
_EVENTS_PER_LATE_TIME = 10  # fewer show no difference between rows
_MAX_LATE_TIMES = 6  # each costs every member a column
_TAIL = 0.75  # the last quarter of the events is recent, and enough to estimate a hazard
# Where no event is seen, at most this many are expected, with 95% confidence: the rule of three.
_MAX_UNSEEN_EVENTS = 3.0
_MIN_SURVIVAL = 1e-12  # that we divide by


class Timeline(Stored):
    """The times of a fit, and the course of the events among all its rows.

    Attributes
    ----------
    grid : ndarray
        The times at which curves are predicted.
    steps : ndarray
        The distinct times of the labelled rows. The last is the end of follow-up.
    pooled : ndarray of shape (causes, steps)
        The Aalen-Johansen incidences.
    tail_start, tail_span : int, float
        A curve's cumulative hazard from this place in ``F`` on, over this time, is its last hazard.
    level_until : float
        The time after which that hazard acts.
    """

    def __init__(
        self,
        *,
        grid: Array,
        steps: Array,
        pooled: Array,
        tail_start: int,
        tail_span: float,
        level_until: float,
    ) -> None:
        self.grid = grid
        self.steps = steps
        self.pooled = pooled
        self.tail_start = tail_start
        self.tail_span = tail_span
        self.level_until = level_until

    @classmethod
    def of(cls, y: Array, weights: Array, n_causes: int) -> Self:
        """Determine it from labelled rows."""
        steps, pooled = survival.aalen_johansen(y, weights, n_causes)
        grid = _choose_grid(y[y[:, CAUSE] > 0, TIME])
        tail_start = int(_TAIL * len(grid))
        return cls(
            grid=grid,
            steps=steps,
            pooled=pooled,
            tail_start=tail_start,
            tail_span=_tail_span(y, weights, start=np.append(START, grid)[tail_start]),
            level_until=steps[-1],
        )

    def incidences_at(self, F: Array, times: Array) -> Array:
        """Return the cumulative incidences by row, cause and each of the times."""
        hazards = self._last_hazards(F)[:, :, None]
        total = np.maximum(hazards.sum(axis=1, keepdims=True), TINY)
        remaining = (1 - F[:, :, -1:].sum(axis=1, keepdims=True)).clip(0)
        time_beyond = (times - self.level_until).clip(0)
        ended_beyond = remaining * -np.expm1(-total * time_beyond)

        return self.interpolate(F, times[None]) + ended_beyond * (hazards / total)

    def interpolate(self, F: Array, times: Array) -> Array:
        """Read incidences at the times of a (1, m) or (rows, 1) array, without extrapolating."""
        left = np.searchsorted(self.grid, times, "right")
        right = np.minimum(left + 1, len(self.grid))

        # How far each cause's pooled incidence has come between those two places.
        on_grid = step_values(self.steps, self.pooled, np.append(START, self.grid), start=0.0)
        so_far = step_values(self.steps, self.pooled, times, start=0.0) - on_grid[:, left]
        whole = on_grid[:, right] - on_grid[:, left]
        progress = np.divide(so_far, whole, out=np.zeros_like(so_far), where=whole > 0)

        low = np.take_along_axis(F, left[:, None], axis=2)
        high = np.take_along_axis(F, right[:, None], axis=2)
        between = low + progress.swapaxes(0, 1) * (high - low)
        return np.minimum(between, high)  # rounding must not pass it

    def given_no_event(self, F: Array, until: Array, later: Array) -> Array:
        """Return the ``later`` incidences, given that each row has no event until its own time."""
        reached = self.interpolate(F, until[:, None])
        surviving = np.maximum(1 - reached.sum(axis=1, keepdims=True), _MIN_SURVIVAL)
        return ((later - reached) / surviving).clip(0, 1)

    def time_of_risk(self, F: Array, risk: float) -> Array:
        """Return when each row's chance of any event first reaches the ``risk``, or infinity."""
        found = np.full(len(F), np.inf)

        hazards = self._last_hazards(F).sum(axis=1)
        goes_on = hazards > 0
        remaining = np.maximum(1 - F[goes_on, :, -1].sum(axis=1), 1 - risk)
        found[goes_on] = self.level_until + np.log(remaining / (1 - risk)) / hazards[goes_on]

        steps = self.steps[self.steps <= self.grid[-1]]
        bytes_per_row = 32 * F.shape[1] * len(steps)  # four floats for each cause and step
        for block in row_blocks(len(F), bytes_per_row):
            is_reached = self.interpolate(F[block], steps[None]).sum(axis=1) >= risk
            first = steps[is_reached.argmax(axis=1)]
            found[block] = np.where(is_reached.any(axis=1), first, found[block])
        return found

    def extrapolates(self, times: Array) -> bool:
        """Tell whether the curves at any of these times rest on the last hazard alone."""
        return bool(np.isfinite(self.tail_span) and (times > self.steps[-1]).any())

    def _last_hazards(self, F: Array) -> Array:
        """Return the hazard of each row and cause that goes on past the follow-up."""
        before = F[:, :, self.tail_start]
        after = F[:, :, -1]
        surviving_before = np.maximum(1 - before.sum(axis=1), _MIN_SURVIVAL)
        surviving_after = np.maximum(1 - after.sum(axis=1), _MIN_SURVIVAL)
        total = np.log(surviving_before / surviving_after) / self.tail_span

        rises = after - before
        shares = rises / np.maximum(rises.sum(axis=1, keepdims=True), TINY)
        return shares * total[:, None]


def _choose_grid(event_times: Array) -> Array:
    n_in_last_part = len(event_times) / _N_TIMES
    n_late = int(np.clip(n_in_last_part / _EVENTS_PER_LATE_TIME, 1, _MAX_LATE_TIMES))
    early = np.arange(1, _N_TIMES)
    late = _N_TIMES - np.arange(n_late) / n_late

    levels: Array = np.append(early, late) / _N_TIMES
    return np.unique(np.quantile(event_times, levels, method="inverted_cdf"))


def _tail_span(y: Array, weights: Array, start: float) -> float:
    """Return the cumulative hazard of all rows after ``start``, over their last hazard.

    That hazard is the events over the time at risk, but no more than a final plateau allows.
    """
    is_late = (y[:, TIME] > start) & (y[:, CAUSE] > 0)
    late_times = y[is_late, TIME]
    late_weights = weights[is_late]
    cumulative_hazard = late_weights @ (1 / survival.at_risk(late_times, y, weights))

    time_per_event = survival.exposure(y, weights, max(start, 0)) / late_weights.sum()
    on_plateau = survival.exposure(y, weights, late_times.max())
    least_time_per_event = on_plateau / (_MAX_UNSEEN_EVENTS * late_weights.mean())

    span = cumulative_hazard * max(time_per_event, least_time_per_event)
    if span == 0:  # every time is 0, which shows no rate
        return np.inf
    return float(span)
