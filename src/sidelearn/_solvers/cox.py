"""Cox's model with a ridge penalty: maximise the partial log likelihood less ridge * |coef|² / 2.

`risk_sets` has that likelihood, and `survival` the layout of outcomes and curves.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import softmax

from sidelearn._solvers import glm, kernels
from sidelearn._solvers.arrays import take
from sidelearn._solvers.risk_sets import RiskSets, relative_hazards
from sidelearn._solvers.survival import CAUSE, ENTRY, START, TIME, TINY, curves_of
from sidelearn._typing import Array

_MAX_STEPS = 30  # a safeguard: from the last ridge's solution, Newton's method needs a few
_MAX_MOVE = 3.0  # of any row's score in one step, so that Newton's method cannot overshoot
_TOLERANCE = 0.5  # a Newton step that promises less ends next to the solution
_PENALTIES = 10.0 ** np.arange(1.5, -3.1, -0.5)  # times the columns' total variance
_EVIDENCE = 0.5  # a fit's share is its held-out likelihood to this power, as that is noisy
_HOPELESS = 5.0  # the fall in the held-out log likelihood at which no smaller penalty is tried
_MAX_COLUMNS = 300  # more than this, or than the rows, are solved faster on their principal axes
_MIN_EXPECTED = 1e-10  # events of a row that was never at risk, as we divide by them


class CoxFit(NamedTuple):
    """A solution, with each row's expected number of events, times its weight."""

    coef: Array
    expected: Array


def solve_cox(
    A: Array,
    sets: RiskSets,
    ridge: float,
    coef: Array,
    tolerance: float,
    offsets: Array | float = 0.0,
) -> CoxFit:
    """Solve for one ridge by Newton's method, from ``coef``.

    It ends with the step that promises less than the ``tolerance``.
    """
    observed = sets.weights * sets.event
    for _ in range(_MAX_STEPS):
        risks = sets.weights * relative_hazards(A @ coef + offsets)
        totals = sets.risk_totals(risks)
        expected = risks * sets.exposure(sets.mean_weights / totals)
        gradient = (observed - expected) @ A - ridge * coef

        # The Hessian sums the columns' covariance in each risk set.
        weighted = A.T * np.sqrt(expected)
        means = sets.sums(A.T * risks) * (np.sqrt(sets.mean_weights) / totals)
        hessian = weighted @ weighted.T - means @ means.T + ridge * np.eye(len(coef))

        factor = np.linalg.cholesky(hessian)
        step = cho_solve((factor, True), gradient, check_finite=False)
        largest_move = np.abs(A @ step).max()
        coef = coef + step / max(1, largest_move / _MAX_MOVE)
        if step @ gradient < tolerance:
            break

    risks = sets.weights * relative_hazards(A @ coef + offsets)
    expected = risks * sets.exposure(sets.mean_weights / sets.risk_totals(risks))
    return CoxFit(coef, expected)


def held_out_scores(
    A: Array, sets: RiskSets, ridge: float, fit: CoxFit, groups: Array | None
) -> Array:
    """Return about each row's score by the fit without its group.

    Given the shape of the baseline, the events are a Poisson regression with an intercept.
    """
    center = fit.expected @ A / max(fit.expected.sum(), _MIN_EXPECTED)
    root = np.sqrt(np.maximum(fit.expected, _MIN_EXPECTED))[:, None]
    weighted = root * (A - center)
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
    n_rows, n_columns = Z.shape
    if not y[:, CAUSE].any():
        return AveragedCox(np.zeros(n_columns), np.zeros(n_rows), 0.0)
    if offsets is None:
        offsets = np.zeros(n_rows)

    sets = RiskSets(y, weights)
    A = (Z - np.average(Z, axis=0, weights=weights))[sets.order]
    offsets = offsets[sets.order]
    if groups is not None:
        groups = groups[sets.order]

    axes = np.eye(n_columns)
    if n_columns > min(n_rows, _MAX_COLUMNS):
        axes = glm.principal_axes(A)
    A = A @ axes

    coef = np.zeros(A.shape[1])
    coefs = []
    scores = []
    likelihoods = []
    for ridge in _PENALTIES / kernels.reference_gamma(Z, weights):
        fit = solve_cox(A, sets, ridge, coef, _TOLERANCE, offsets)
        coef = fit.coef
        coefs.append(coef)
        scores.append(held_out_scores(A, sets, ridge, fit, groups))
        likelihoods.append(sets.log_likelihood(scores[-1] + offsets))
        if likelihoods[-1] < max(likelihoods) - _HOPELESS:
            break

    shares = softmax(_EVIDENCE * np.array(likelihoods))
    return AveragedCox(
        coef=axes @ (shares @ coefs),
        held_out=(shares @ scores)[np.argsort(sets.order)],
        gain=max(likelihoods) - sets.log_likelihood(offsets),
    )


class CauseSpecificCox(NamedTuple):
    """A Cox model for each cause and period.

    Attributes
    ----------
    coef : ndarray of shape (columns, causes, periods)
    intercept : ndarray of shape (causes, periods)
    baseline : ndarray of shape (causes, periods, times)
        The rise of the cumulative hazard up to each time, at a score of 0; 0 in other periods.
    held_out : ndarray of shape (rows, causes, periods)
        Each row's scores by the fits without its group.
    """

    coef: Array
    intercept: Array
    baseline: Array
    held_out: Array


def cox_by_cause(
    Z: Array,
    y: Array,
    weights: Array,
    groups: Array | None,
    times: Array,
    n_causes: int,
    n_periods: int = 1,
) -> CauseSpecificCox:
    """Fit a Cox model to each cause's hazard, with the other causes as censoring.

    With several periods of the grid ``times``, each period's coefficients may differ from the
    common ones, under a ridge of their own. The hazards then need not be proportional.
    """
    n_periods = min(n_periods, len(times))
    ends = [part[-1] for part in np.array_split(times, n_periods)]
    origin = np.average(Z, axis=0, weights=weights)
    centered = Z - origin

    coef = np.empty((Z.shape[1], n_causes, n_periods))
    baseline = np.zeros((n_causes, n_periods, len(times)))
    held_out = np.empty((len(Z), n_causes, n_periods))
    for k in range(n_causes):
        outcomes = one_cause(y, k + 1)
        common = averaged_cox(Z, outcomes, weights, groups)

        for period, (start, end) in enumerate(pairwise([START, *ends])):
            coef[:, k, period] = common.coef
            held_out[:, k, period] = common.held_out
            rows, part = _within_period(outcomes, start, end)
            if not part[:, CAUSE].any():
                continue

            if n_periods > 1:
                own_groups = take(groups, rows)
                own = averaged_cox(Z[rows], part, weights[rows], own_groups, common.held_out[rows])
                # Its held-out scores are centred on the period's rows, and the others on all.
                changes = centered @ own.coef
                changes[rows] = own.held_out + np.average(changes[rows], weights=weights[rows])
                coef[:, k, period] += own.coef
                held_out[:, k, period] += changes

            sets = RiskSets(part, weights[rows])
            scores = centered[rows] @ coef[:, k, period]
            cumulative = sets.baseline(scores[sets.order], times)
            baseline[k, period] = np.diff(cumulative, prepend=0)

    intercept = -np.tensordot(origin, coef, axes=1)
    return CauseSpecificCox(coef, intercept, baseline, held_out)


def one_cause(y: Array, cause: int) -> Array:
    """Return the outcomes with an event of any other cause as censoring."""
    return np.column_stack([y[:, TIME], y[:, CAUSE] == cause, y[:, ENTRY]])


def _within_period(y: Array, start: float, end: float) -> tuple[Array, Array]:
    """Return the rows at risk during a period, and their outcomes without any later event."""
    rows = np.flatnonzero((y[:, TIME] > start) & (y[:, ENTRY] < end))
    part = y[rows]
    part[part[:, TIME] > end, CAUSE] = 0
    return rows, part


def cox_curves(scores: Array, baseline: Array) -> Array:
    """Return the curves of rows with these (rows, causes, periods) scores."""
    hazards = np.einsum("ikj,kjt->ikt", relative_hazards(scores), baseline)
    total = np.maximum(hazards.sum(axis=1, keepdims=True), TINY)
    surviving = np.exp(-np.cumsum(total, axis=2))

    # Each fall of the survival curve is divided among the causes as their hazards are.
    falls = -np.diff(surviving, prepend=1)
    incidences = np.cumsum(falls * (hazards / total), axis=2)
    at_start = np.zeros((*incidences.shape[:2], 1))
    return curves_of(np.concatenate([at_start, incidences], axis=2))


def deviance_residuals(y: Array, weights: Array) -> Array:
    """Return each row's residual under the model without columns. The cause must be 0 or 1."""
    sets = RiskSets(y, weights)
    hazards = sets.mean_weights / sets.sums(sets.weights)
    expected = sets.exposure(hazards)[np.argsort(sets.order)]
    observed = y[:, CAUSE]

    log_expected = np.log(np.maximum(expected, _MIN_EXPECTED))
    deviances = 2 * (expected - observed - observed * log_expected)
    return np.sign(observed - expected) * np.sqrt(deviances.clip(0))
