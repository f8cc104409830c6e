"""Estimators for censored times: Aalen-Johansen curves, Harrell's concordance, and Cox's model.

The columns of an outcome ``y`` are the time, the cause (0 if censored), and the entry time. A row
is at risk at the times t with ``entry < t <= time``.
Curves are laid out as in `sidelearn._data.survival`.

Cox's model has Efron's ties, row weights and a ridge penalty.
Row i has the hazard h(t) exp(s_i), for its score s_i. With r = weight * exp(s), the d events at one
time add to the log likelihood

    sum of their weight * s  -  their mean weight * sum over l < d of log(R - l / d * D),

where R is the sum of r over the rows at risk, and D that over the events themselves. After Efron,
"The Efficiency of Cox's Likelihood Function for Censored Data".
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import softmax

from sidelearn._runtime import row_blocks
from sidelearn._solvers import glm, kernels
from sidelearn._typing import Array

_MAX_STEPS = 30
_MAX_MOVE = 3.0  # of any row's score in one step, so that Newton's method cannot overshoot
_MAX_SCORE = 30.0  # the exponentials of larger ones would swamp the sums
_PENALTIES = 10.0 ** np.arange(1.5, -3.1, -0.5)  # times the columns' total variance
_EVIDENCE = 0.5  # a fit's share is its held-out likelihood to this power, as that is noisy
_HOPELESS = 5.0  # the fall in the held-out log likelihood at which no smaller penalty is tried
_TOLERANCE = 0.5  # a Newton step that promises less ends next to the solution


def at_risk(times: Array, y: Array, weights: Array) -> Array:
    """Return the weight of the rows that are at risk at each of the times."""

    def weight_from(values: Array) -> Array:
        order = np.argsort(values)
        totals = np.append(np.cumsum(weights[order][::-1])[::-1], 0)
        return totals[np.searchsorted(values[order], times)]

    return weight_from(y[:, 0]) - weight_from(y[:, 2])


def aalen_johansen(y: Array, weights: Array, n_causes: int) -> tuple[Array, Array]:
    """Return the distinct times, and by each the cumulative incidence of each cause."""
    steps, codes = np.unique(y[:, 0], return_inverse=True)
    events = np.array([np.bincount(codes, weights * (y[:, 1] == k + 1)) for k in range(n_causes)])
    hazards = events / np.maximum(at_risk(steps, y, weights), events.sum(axis=0) + 1e-300)
    # Where all at risk have an event before others have entered, the curve must not end.
    hazards[:, :-1] *= np.where(hazards[:, :-1].sum(axis=0) > 1 - 1e-9, 0.5, 1)
    before = np.append(1, np.cumprod(1 - hazards.sum(axis=0))[:-1])
    return steps, np.cumsum(before * hazards, axis=1)


def log_chance_of_no_censoring(y: Array, weights: Array) -> Array:
    """Return it by each distinct time, at a relative hazard of 1. The rows' own is exp(y[:, 3]).

    At one time the events come first, so a row that is censored then has outlived them.
    """
    steps, codes = np.unique(y[:, 0], return_inverse=True)
    risks = weights * relative_hazards(y[:, 3])
    censored = np.bincount(codes, weights * (y[:, 1] == 0))
    staying = at_risk(steps, y, risks) - np.bincount(codes, risks * (y[:, 1] > 0))
    # The product-limit factor is applied to the mean relative hazard of the rows at risk.
    count = at_risk(steps, y, weights) - np.bincount(codes, weights * (y[:, 1] > 0))
    shares = np.minimum(censored / np.maximum(count, 1e-300), 1 - 1e-9)
    staying = np.maximum(staying, 1e-12 * risks.max())
    return np.cumsum(np.log1p(-shares) * np.maximum(count, 0) / staying)


def step_values(steps: Array, values: Array, times: Array) -> Array:
    """Read at the times a curve that falls from 1 at its steps."""
    return np.append(1.0, values)[np.searchsorted(steps, times, "right")]


def incidences_of(curves: Array, n_times: int) -> Array:
    """Return the cumulative incidences by row, cause and time, from the start on."""
    return 1 - curves.reshape(len(curves), -1, n_times + 1)


def as_curves(values: Array, n_times: int) -> Array:
    """Return curves near some estimates: the incidences rise from 0, and sum to at most 1."""
    F = incidences_of(values, n_times).clip(0, 1)
    least_later = np.minimum.accumulate(F[..., ::-1], axis=2)[..., ::-1]
    F = (np.maximum.accumulate(F, axis=2) + least_later) / 2
    F[:, :, 0] = 0
    if F.shape[1] > 1:
        total = F.sum(axis=1, keepdims=True)
        kept = np.diff(np.minimum(total, 1)) / np.maximum(np.diff(total), 1e-300)
        F[:, :, 1:] = np.cumsum(np.diff(F) * kept, axis=2)
    return 1 - F.reshape(len(F), -1)


def concordance(risks: Array, y: Array, weights: Array) -> float:
    """Return the share of pairs whose earlier event has the higher risk, or NaN without any.

    A pair counts if one row has an event while the other is at risk and outlives it. Equal risks
    count half.
    """
    time, event, entry = y.T[:3]
    events = np.flatnonzero(event)
    right = total = 0.0
    for block in row_blocks(len(events), 32 * len(time), megabytes=8):
        first = events[block, None]
        outlives = (time > time[first]) | ((time == time[first]) & (event == 0))
        pairs = (outlives & (entry < time[first])) * weights * weights[first]
        right += (pairs * (1 + np.sign(risks[first] - risks))).sum() / 2
        total += pairs.sum()
    return right / total if total else np.nan


def relative_hazards(scores: Array) -> Array:
    return np.exp(scores.clip(-_MAX_SCORE, _MAX_SCORE))


class RiskSets:
    """Who is at risk at each event. Its methods take the rows in the order ``order``.

    That is the latest first, and at one time the censored rows first. So the rows at risk at an
    event are a run from the start, which ends with the events of that time, less the rows that
    have not entered yet. The cause must be 0 or 1.
    """

    def __init__(self, y: Array, weights: Array) -> None:
        time, event, entry = y.T[:3]
        self.order = np.lexsort((event, -time))
        self.time = time[self.order]
        self.event = event[self.order]
        self.weights = weights[self.order]
        self.events = np.flatnonzero(self.event)
        _, first, ties = np.unique(-self.time[self.events], return_index=True, return_inverse=True)
        counts = np.bincount(ties)
        # For each event: the rows of its tie, its l / d, and the tie's mean weight.
        self.ties = ties
        self.starts = self.events[first][ties]
        self.stops = self.starts + counts[ties]
        self.fractions = (self.events - self.starts) / counts[ties]
        self.mean_weights = (np.bincount(ties, self.weights[self.events]) / counts)[ties]
        # The rows that enter late, the latest first; and for each event, how many are yet to come.
        self.entry = entry[self.order]
        self.late = np.argsort(-self.entry)[: np.sum(self.entry >= self.time.min())]
        self.n_to_come = np.searchsorted(-self.entry[self.late], -self.time[self.events], "right")

    def sums(self, values: Array) -> Array:
        """Return R - l / d * D for each event, along the last axis of the rows' values."""
        totals = _running_totals(values)
        before, through = totals[..., self.starts], totals[..., self.stops]
        sums = self.fractions * before + (1 - self.fractions) * through
        if len(self.late):
            sums -= _running_totals(values[..., self.late])[..., self.n_to_come]
        return sums

    def risk_totals(self, risks: Array) -> Array:
        """Return the sums of positive values, which rounding must not take to 0."""
        return np.maximum(self.sums(risks), 1e-9 * risks[self.events])

    def log_likelihood(self, scores: Array) -> Array:
        """Return the partial log likelihood."""
        at_risk = self.risk_totals(self.weights * relative_hazards(scores))
        held = scores.clip(-_MAX_SCORE, _MAX_SCORE)
        return held @ (self.weights * self.event) - np.log(at_risk) @ self.mean_weights

    def baseline(self, scores: Array, times: Array) -> Array:
        """Return the cumulative hazard of a row whose score is 0."""
        steps = self.mean_weights / self.risk_totals(self.weights * relative_hazards(scores))
        return (self.time[self.events] <= times[:, None]) @ steps

    def exposure(self, steps: Array) -> Array:
        """Return each row's sum of the events' steps, as far as it was at risk of them."""
        n_rows = len(self.time)
        ending = np.bincount(self.stops - 1, (1 - self.fractions) * steps, n_rows)
        ending += np.bincount(self.starts, self.fractions * steps, n_rows + 1)[1:]
        exposure = np.cumsum(ending[::-1])[::-1]
        if len(self.late):
            before_entry = np.searchsorted(self.time[self.events][::-1], self.entry, "right")
            exposure = (exposure - _running_totals(steps[::-1])[before_entry]).clip(0)
        return exposure


def _running_totals(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, ... values, along the last axis."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals


class CoxFit(NamedTuple):
    """A solution, with each row's expected number of events, times its weight."""

    coef: Array
    expected: Array


def solve_cox(
    A: Array, sets: RiskSets, ridge: float, coef: Array, tolerance: float, offsets: Any = 0.0
) -> CoxFit:
    """Maximise the log likelihood less ``ridge * |coef|^2 / 2``, by Newton's method from ``coef``.

    It ends with the step that promises less than the ``tolerance``.
    """
    observed = sets.weights * sets.event
    for _ in range(_MAX_STEPS):
        risks = sets.weights * relative_hazards(A @ coef + offsets)
        at_risk = sets.risk_totals(risks)
        expected = risks * sets.exposure(sets.mean_weights / at_risk)
        means = sets.sums(A.T * risks) * (np.sqrt(sets.mean_weights) / at_risk)
        weighted = A.T * np.sqrt(expected)
        hessian = weighted @ weighted.T - means @ means.T + ridge * np.eye(len(coef))
        gradient = (observed - expected) @ A - ridge * coef
        step = cho_solve((np.linalg.cholesky(hessian), True), gradient, check_finite=False)
        coef = coef + step / max(1, np.abs(A @ step).max() / _MAX_MOVE)
        if step @ gradient < tolerance:
            break
    risks = sets.weights * relative_hazards(A @ coef + offsets)
    return CoxFit(coef, risks * sets.exposure(sets.mean_weights / sets.risk_totals(risks)))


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
    return glm.step_without_rows(A @ fit.coef, slopes, root, weighted, factor, groups)


class AveragedCox(NamedTuple):
    """The mean of fits along a path of ridges. The scores are of the centred columns."""

    coef: Array
    held_out: Array  # each row's score by the fits without its group
    gain: float  # what those scores add to the log likelihood


def averaged_cox(
    Z: Array, y: Array, weights: Array, groups: Array | None = None, offsets: Array | None = None
) -> AveragedCox:
    """Average over the ridges by held-out likelihood. ``offsets`` are added to the rows' scores."""
    if not y[:, 1].any():
        return AveragedCox(np.zeros(Z.shape[1]), np.zeros(len(Z)), 0.0)
    sets = RiskSets(y, weights)
    A = (Z - np.average(Z, axis=0, weights=weights))[sets.order]
    axes = glm.principal_axes(A) if A.shape[1] > min(len(A), 300) else np.eye(A.shape[1])
    A = A @ axes
    groups = None if groups is None else groups[sets.order]
    offsets = np.zeros(len(A)) if offsets is None else offsets[sets.order]
    coefs = [np.zeros(A.shape[1])]
    scores = []
    likelihoods = []
    for ridge in _PENALTIES / kernels.reference_gamma(Z, weights):
        fit = solve_cox(A, sets, ridge, coefs[-1], _TOLERANCE, offsets)
        coefs.append(fit.coef)
        scores.append(held_out_scores(A, sets, ridge, fit, groups))
        likelihoods.append(float(sets.log_likelihood(scores[-1] + offsets)))
        if likelihoods[-1] < max(likelihoods) - _HOPELESS:
            break
    shares = softmax(_EVIDENCE * np.array(likelihoods))
    gain = max(likelihoods) - float(sets.log_likelihood(offsets))
    return AveragedCox(axes @ (shares @ coefs[1:]), (shares @ scores)[np.argsort(sets.order)], gain)


def cox_by_cause(
    Z: Array,
    y: Array,
    weights: Array,
    groups: Array | None,
    times: Array,
    n_causes: int,
    n_periods: int = 1,
) -> tuple[Array, Array, Array, Array]:
    """Fit a Cox model to each cause's hazard, with the other causes as censoring.

    With several periods of the grid ``times``, each period's coefficients may differ from the
    common ones, under a ridge of their own. The hazards then need not be proportional.

    Returns
    -------
    coef : ndarray of shape (columns, causes, periods)
    intercept : ndarray of shape (causes, periods)
    baseline : ndarray of shape (causes, periods, times)
        The rise of the cumulative hazard up to each time, at a score of 0; 0 in other periods.
    held_out : ndarray of shape (rows, causes, periods)
        Each row's scores by the fits without its group.
    """
    origin = np.average(Z, axis=0, weights=weights)
    ends = [part[-1] for part in np.array_split(times, min(n_periods, len(times)))]
    coef = np.empty((Z.shape[1], n_causes, len(ends)))
    baseline = np.zeros((n_causes, len(ends), len(times)))
    held_out = np.empty((len(Z), n_causes, len(ends)))
    for k in range(n_causes):
        outcomes = np.column_stack([y[:, 0], y[:, 1] == k + 1, y[:, 2]])
        common = averaged_cox(Z, outcomes, weights, groups)
        for j, (start, end) in enumerate(pairwise([-1, *ends])):
            rows = np.flatnonzero((y[:, 0] > start) & (y[:, 2] < end))
            part = outcomes[rows]
            part[:, 1] *= part[:, 0] <= end
            coef[:, k, j], held_out[:, k, j] = common.coef, common.held_out
            if not part[:, 1].any():
                continue
            if len(ends) > 1:
                own_groups = None if groups is None else groups[rows]
                own = averaged_cox(Z[rows], part, weights[rows], own_groups, common.held_out[rows])
                changes = (Z - origin) @ own.coef
                changes[rows] = own.held_out + np.average(changes[rows], weights=weights[rows])
                coef[:, k, j] += own.coef
                held_out[:, k, j] += changes
            sets = RiskSets(part, weights[rows])
            scores = ((Z[rows] - origin) @ coef[:, k, j])[sets.order]
            baseline[k, j] = np.diff(sets.baseline(scores, times), prepend=0)
    return coef, -np.tensordot(origin, coef, 1), baseline, held_out


def cox_curves(scores: Array, baseline: Array) -> Array:
    """Return the curves of rows with these (rows, causes, periods) scores."""
    hazards = np.einsum("ikj,kjt->ikt", relative_hazards(scores), baseline)
    total = np.maximum(hazards.sum(axis=1, keepdims=True), 1e-300)
    falls = -np.diff(np.exp(-np.cumsum(total, axis=2)), prepend=1)
    F = np.pad(np.cumsum(falls * (hazards / total), axis=2), [(0, 0), (0, 0), (1, 0)])
    return 1 - F.reshape(len(F), -1)
