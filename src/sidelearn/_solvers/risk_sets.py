"""The sums over risk sets in Cox's partial likelihood, with Efron's ties and row weights.

Row i has the hazard h(t) exp(s_i), for its score s_i. With r = weight * exp(s), the d events at one
time add to the log likelihood

    sum of their weight * s  -  their mean weight * sum over l < d of log(R - l / d * D),

where R is the sum of r over the rows at risk, and D that over the events themselves. After Efron,
"The Efficiency of Cox's Likelihood Function for Censored Data".
"""

import numpy as np

from sidelearn._solvers.survival import CAUSE, ENTRY, TIME
from sidelearn._typing import Array

_MAX_SCORE = 30.0  # the exponentials of larger ones would swamp the sums
_MIN_SHARE = 1e-9  # of an event's own risk; a sum under that is rounding error


def relative_hazards(scores: Array) -> Array:
    return np.exp(scores.clip(-_MAX_SCORE, _MAX_SCORE))


class RiskSets:
    """Who is at risk at each event. Its methods take the rows in the order ``order``.

    That is the latest first, and at one time the censored rows first. So the rows at risk at an
    event are a run from the start, which ends with the events of that time, less the rows that
    have not entered yet. The cause must be 0 or 1.
    """

    def __init__(self, y: Array, weights: Array) -> None:
        self.order = np.lexsort((y[:, CAUSE], -y[:, TIME]))
        self.time = y[self.order, TIME]
        self.event = y[self.order, CAUSE]
        self.entry = y[self.order, ENTRY]
        self.weights = weights[self.order]
        self.events = np.flatnonzero(self.event)
        self.event_times = self.time[self.events]

        # For each event: the run of rows that are tied with it, its l / d, and their mean weight.
        _, first, tie = np.unique(-self.event_times, return_index=True, return_inverse=True)
        n_tied = np.bincount(tie)[tie]
        self.starts = self.events[first][tie]
        self.stops = self.starts + n_tied
        self.fractions = (self.events - self.starts) / n_tied
        self.mean_weights = np.bincount(tie, self.weights[self.events])[tie] / n_tied

        # The rows that enter late, the latest first; and for each event, how many are yet to come.
        n_late = np.sum(self.entry >= self.time.min())
        self.late = np.argsort(-self.entry)[:n_late]
        self.n_to_come = np.searchsorted(-self.entry[self.late], -self.event_times, "right")

    def sums(self, values: Array) -> Array:
        """Return R - l / d * D for each event, along the last axis of the rows' values."""
        totals = _running_totals(values)
        without_tie = totals[..., self.starts]
        with_tie = totals[..., self.stops]
        sums = self.fractions * without_tie + (1 - self.fractions) * with_tie

        if len(self.late):
            sums -= _running_totals(values[..., self.late])[..., self.n_to_come]
        return sums

    def risk_totals(self, risks: Array) -> Array:
        """Return the sums of positive values, which rounding must not take to 0."""
        return np.maximum(self.sums(risks), _MIN_SHARE * risks[self.events])

    def log_likelihood(self, scores: Array) -> float:
        """Return the partial log likelihood."""
        totals = self.risk_totals(self.weights * relative_hazards(scores))
        of_events = scores.clip(-_MAX_SCORE, _MAX_SCORE) @ (self.weights * self.event)
        return float(of_events - np.log(totals) @ self.mean_weights)

    def baseline(self, scores: Array, times: Array) -> Array:
        """Return the cumulative hazard of a row whose score is 0."""
        totals = self.risk_totals(self.weights * relative_hazards(scores))
        has_come = self.event_times <= times[:, None]
        return has_come @ (self.mean_weights / totals)

    def exposure(self, steps: Array) -> Array:
        """Return each row's sum of the events' steps, as far as it was at risk of them."""
        # A step reaches the rows before its tie in full, and the tied events by 1 - l / d.
        n_rows = len(self.time)
        through_tie = np.bincount(self.stops - 1, (1 - self.fractions) * steps, n_rows)
        before_tie = np.bincount(self.starts, self.fractions * steps, n_rows + 1)[1:]
        exposure = np.cumsum((through_tie + before_tie)[::-1])[::-1]

        if len(self.late):
            n_before_entry = np.searchsorted(self.event_times[::-1], self.entry, "right")
            before_entry = _running_totals(steps[::-1])[n_before_entry]
            exposure = (exposure - before_entry).clip(0)
        return exposure


def _running_totals(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, ... values, along the last axis."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals
