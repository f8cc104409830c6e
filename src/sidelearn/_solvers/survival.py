"""Survival curves, which hold for each of some rising times the chance of no event by then.

Harrell's concordance of risks with censored times.

Cox's proportional hazards model, with Efron's ties, row weights and a ridge penalty.

Row i has the hazard h(t) exp(s_i), for its score s_i. With r = weight * exp(s), the d events at one
time add to the log likelihood

    sum of their weight * s  -  their mean weight * sum over l < d of log(R - l / d * D),

where R is the sum of r over the rows at risk, and D that over the events themselves. After Efron,
"The Efficiency of Cox's Likelihood Function for Censored Data".
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from sidelearn._runtime import row_blocks
from sidelearn._solvers.glm import step_without_rows
from sidelearn._typing import Array

_MAX_STEPS = 30
_MAX_MOVE = 3.0  # of any row's score in one step, so that Newton's method cannot overshoot
_MAX_SCORE = 30.0  # the exponentials of larger ones would swamp the sums


def kaplan_meier(time: Array, event: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the distinct times, and by each the chances of no event and of no censoring.

    At one time the events come first, so a row that is censored then has outlived them.
    """
    times, codes = np.unique(time, return_inverse=True)
    events = np.bincount(codes, weights * event)
    censored = np.bincount(codes, weights * (1 - event))
    later = np.append(np.cumsum((events + censored)[::-1])[::-1][1:], 0)
    surviving = (later + censored) / (later + censored + events)
    staying = np.divide(later, later + censored, out=np.ones(len(times)), where=censored > 0)
    return times, np.cumprod(surviving), np.cumprod(staying)


def step_values(steps: Array, values: Array, times: Array, *, before: bool = False) -> Array:
    """Read a curve that falls from 1 at its steps: at the times, or just ``before`` them."""
    return np.append(1.0, values)[np.searchsorted(steps, times, "left" if before else "right")]


def mean_curve(time: Array, event: Array, weights: Array, times: Array) -> Array:
    """Return Kaplan-Meier's chance of no event at the start, and by each of ``times``."""
    steps, surviving, _ = kaplan_meier(time, event, weights)
    return np.append(1.0, step_values(steps, surviving, times))


def as_curves(values: Array) -> Array:
    """Return curves near some estimates of them: between 0 and 1, starting at 1, never rising."""
    values = values.clip(0, 1)
    below = np.minimum.accumulate(values, axis=1)
    above = np.maximum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
    curves = (below + above) / 2
    curves[:, 0] = 1
    return curves


def interpolate(curves: Array, knots: Array, points: Array) -> Array:
    """Read each line of ``curves`` linearly between its rising knots, and level beyond them."""
    places = np.interp(points, knots, np.arange(len(knots)))
    left = places.astype(int)
    right = np.minimum(left + 1, len(knots) - 1)
    values = curves[:, left] + (places - left) * (curves[:, right] - curves[:, left])
    return values.clip(curves[:, right], curves[:, left])  # so that rounding cannot make it rise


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


def relative_hazards(scores: Array) -> Array:
    return np.exp(scores.clip(-_MAX_SCORE, _MAX_SCORE))


class RiskSets:
    """Who is at risk at each event. Its methods take the rows in the order ``order``.

    That is the latest first, and at one time the censored rows first. So the rows at risk at an
    event are a run from the start, which ends with the events of that time.
    """

    def __init__(self, time: Array, event: Array, weights: Array) -> None:
        self.order = np.lexsort((event, -time))
        self.time = time[self.order]
        self.event = event[self.order]
        self.weights = weights[self.order]
        self.events = np.flatnonzero(self.event)
        _, first, ties, counts = np.unique(
            -self.time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        # For each event: the rows of its tie, its l / d, and the tie's mean weight.
        self.ties = ties
        self.starts = self.events[first][ties]
        self.stops = self.starts + counts[ties]
        self.fractions = (self.events - self.starts) / counts[ties]
        self.mean_weights = (np.bincount(ties, self.weights[self.events]) / counts)[ties]

    def sums(self, values: Array) -> Array:
        """Return R - l / d * D for each event, along the last axis of the rows' values."""
        totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=totals[..., 1:])
        before, through = totals[..., self.starts], totals[..., self.stops]
        return self.fractions * before + (1 - self.fractions) * through

    def log_likelihood(self, scores: Array) -> Array:
        """Return the partial log likelihood of each line of scores."""
        at_risk = self.sums(self.weights * relative_hazards(scores))
        held = scores.clip(-_MAX_SCORE, _MAX_SCORE)
        return held @ (self.weights * self.event) - np.log(at_risk) @ self.mean_weights

    def baseline(self, scores: Array, times: Array) -> Array:
        """Return the cumulative hazard of a row whose score is 0."""
        steps = self.mean_weights / self.sums(self.weights * relative_hazards(scores))
        return (self.time[self.events] <= times[:, None]) @ steps

    def exposure(self, steps: Array) -> Array:
        """Return each row's sum of the events' steps, as far as it was at risk of them."""
        n_rows = len(self.time)
        ending = np.bincount(self.stops - 1, (1 - self.fractions) * steps, n_rows)
        ending += np.bincount(self.starts, self.fractions * steps, n_rows + 1)[1:]
        return np.cumsum(ending[::-1])[::-1]


class CoxFit(NamedTuple):
    """A solution, with each row's expected number of events, times its weight."""

    coef: Array
    expected: Array


def solve_cox(A: Array, sets: RiskSets, ridge: float, coef: Array, tolerance: float) -> CoxFit:
    """Maximise the log likelihood less ``ridge * |coef|^2 / 2``, by Newton's method from ``coef``.

    It ends with the step that promises less than the ``tolerance``.
    """
    observed = sets.weights * sets.event
    for _ in range(_MAX_STEPS):
        risks = sets.weights * relative_hazards(A @ coef)
        at_risk = sets.sums(risks)
        expected = risks * sets.exposure(sets.mean_weights / at_risk)
        means = sets.sums(A.T * risks) * (np.sqrt(sets.mean_weights) / at_risk)
        weighted = A.T * np.sqrt(expected)
        hessian = weighted @ weighted.T - means @ means.T + ridge * np.eye(len(coef))
        gradient = (observed - expected) @ A - ridge * coef
        step = cho_solve((np.linalg.cholesky(hessian), True), gradient, check_finite=False)
        coef = coef + step / max(1, np.abs(A @ step).max() / _MAX_MOVE)
        if step @ gradient < tolerance:
            break
    risks = sets.weights * relative_hazards(A @ coef)
    return CoxFit(coef, risks * sets.exposure(sets.mean_weights / sets.sums(risks)))


def held_out_scores(
    A: Array, sets: RiskSets, ridge: float, fit: CoxFit, groups: Array | None
) -> Array:
    """Return about each row's score by the fit without its group.

    Given the shape of the baseline, the events are a Poisson regression with an intercept.
    """
    root = np.sqrt(np.maximum(fit.expected, 1e-10))[:, None]
    weighted = root * (A - fit.expected @ A / max(fit.expected.sum(), 1e-10))
    factor = np.linalg.cholesky(weighted.T @ weighted + ridge * np.eye(A.shape[1]))
    slopes = fit.expected - sets.weights * sets.event
    return step_without_rows(A @ fit.coef, slopes, root, weighted, factor, groups)
