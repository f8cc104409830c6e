"""The policy: which rows go on to the next test.

Take a row's unknown outcome as normal, with the spread s_k after step k. If its prediction lies h
such spreads from the point where the decision changes, the tests up to step j remove in expectation

    1/pi * integral of exp(-h² / (2 sin² t)) dt,   for t from 0 to arccos(s_j / s_k),

wrong decisions. The spreads come from the held-out losses. Without a cutoff, a regression gains the
square of the change in its prediction instead, which a kernel model estimates from X.

A row's *priority* is the logarithm of that gain over its price, for the best later step j. The row
takes the next step while its priority passes one threshold, which the budget sets.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special

from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._learners.kernels import KernelAverage
from sidelearn._solvers.kernels import expansion, reference_gamma
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._selection import Support
from sidelearn.two_stage._stages import NumericX

_MIN_REMOVED = 0.01  # of the variance, so that even a useless test ranks the rows by their doubt
_MAX_DISTANCE = 30.0  # h, which keeps a priority far above that of an unsupported row
_N_NODES = 8  # of the quadrature
_MIN_CHANGE = 1e-3  # over the mean change
_UNSUPPORTED = 1e5  # taken off the priority of a row unlike any that was tested
_TIE_BREAK = 1e-6
_MIXING = 100.0  # so that the order follows no column
_DECIMALS = 10  # so that equal rows tie, in whatever batch they come

_N_BUDGETS = 401  # at which a threshold is kept
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Thresholds(Part):
    """For each budget, the least priority that is served, and the share served of rows at it."""

    def fit(self, entries: Array, costs: Array, weights: Array) -> Self:
        """Fit to the priority with which each row would enter each step, and the steps' costs."""
        masses = np.outer(weights / weights.sum(), costs)
        is_paid = masses > 0
        levels, codes = np.unique(-entries[is_paid], return_inverse=True)
        spent = np.cumsum(np.bincount(codes, masses[is_paid]))

        # A grid of budgets will do, and keeps no single row's priority that the others hide.
        kept = np.unique(np.searchsorted(spent[:-1], np.linspace(0, 1, _N_BUDGETS)))
        kept = kept[kept < len(levels)]
        self.levels_ = -levels[kept]
        self.spent_before_ = np.append(0, spent)[kept]
        self.spent_after_ = spent[kept]
        return self

    def chances(self, priorities: Array, budget: float) -> Array:
        """Return each row's chance of being served: 0 or 1, but for a tie with the threshold."""
        if budget == 1 or not len(self.levels_):
            return np.ones(priorities.shape)
        if budget == 0:
            return np.isposinf(priorities).astype(float)

        k = np.searchsorted(self.spent_after_[:-1], budget)
        left = budget - self.spent_before_[k]
        of_ties = np.clip(left / (self.spent_after_[k] - self.spent_before_[k]), 0, 1)
        return np.where(priorities == self.levels_[k], of_ties, priorities > self.levels_[k])


def lottery(n_rows: int) -> Array:
    """Return a number from 0 to 1 for each row. A tied row is served if its chance is higher.

    Equal rows can share a budget only by lot. In a batch, the lots are spread evenly over the
    positions. A row that comes alone gets a fresh draw, or every such row would fare alike.
    """
    if n_rows == 1:
        return np.random.default_rng().random(1)
    return (0.5 + _GOLDEN_RATIO * np.arange(n_rows)) % 1


class ExpectedChange(Part):
    """Estimates from ``X`` how far the tests move a regression, over the mean of that.

    The stored fit is rounded, since each row's change is a function of its privileged values.
    """

    def fit_held_out(self, rows: Rows, changes: Array, known: Array) -> Array:
        """Fit to rows with a numeric ``X``, and return their held-out estimates."""
        self.scaler = RobustScaler().fit(rows.X)
        Z = self.scaler.transform(rows.X)
        self.gamma = reference_gamma(Z)

        # The roots of the changes are regressed, so that one large change cannot decide the fit.
        roots = np.sqrt(np.abs(changes[known]))
        roots = roots / (roots.mean() or 1.0)
        training = replace(rows[known], X=Z[known])
        centers, self.coef, self.intercept = rounded_kernel_ridge(training, self.gamma, roots)
        self.centers = training.X[centers]

        held_out = self._roots(Z)
        held_out[known] = KernelAverage().fit_held_out(Problem.of(training, training.X, roots))
        return _as_changes(held_out)

    def predict(self, X: Array) -> Array:
        return _as_changes(self._roots(self.scaler.transform(X)))

    def _roots(self, Z: Array) -> Array:
        return expansion(Z, self.centers, self.gamma, self.coef) + self.intercept


def _as_changes(roots: Array) -> Array:
    return np.maximum(roots[:, 0], np.sqrt(_MIN_CHANGE)) ** 2


class Policy(Part):
    """Ranks the rows before each step. It knows nothing of any row's privileged values.

    Parameters
    ----------
    decision : Decision
    costs : ndarray of shape (n_steps,)
        Each step's share of the price of all tests.
    losses : ndarray of shape (n_steps + 1,)
        The held-out squared loss before any step, and after each.
    supports : list of Support
        Of each step.
    expected_change : ExpectedChange or None
        For a regression without a cutoff.
    numeric_X : NumericX

    Attributes
    ----------
    thresholds : Thresholds
    """

    thresholds: Thresholds

    def __init__(
        self,
        decision: Decision,
        costs: Array,
        losses: Array,
        supports: list[Support],
        expected_change: ExpectedChange | None,
        numeric_X: NumericX,
    ) -> None:
        self.decision = decision
        self.costs = costs
        self.losses = np.maximum(losses, 1e-6 * losses[0] or 1.0)
        self.supports = supports
        self.expected_change = expected_change
        self.numeric_X = numeric_X

    def priorities(self, step: int, X: Data, predictions: Array) -> Array:
        """Return the priority of rows that have taken all steps before this one."""
        numeric = self.numeric_X.transform(X)

        changes = None
        if self.expected_change is not None:
            changes = self.expected_change.predict(numeric)
        return self.rank(step, numeric, predictions, changes)

    def rank(self, step: int, X: Array, predictions: Array, changes: Array | None) -> Array:
        """Return the same, given a numeric ``X`` and any expected changes."""
        if not self.costs[step]:
            return np.full(len(predictions), np.inf)

        # The share of the variance that each later step removes. A squared error is a variance, and
        # a Brier score is in proportion to the spread itself.
        left = self.losses[step + 1 :] / self.losses[step]
        if self.decision.classify:
            left = left**2
        removed = np.maximum(1 - left, _MIN_REMOVED)

        if changes is None:
            log_gains = _log_gains(self._distances(step, predictions), removed)
        else:
            variance = self.losses[step] / self.losses[0]
            log_gains = np.log(changes[:, None] ** 2 * variance * removed)

        prices = np.cumsum(self.costs[step:])
        priorities = (log_gains - np.log(prices)).max(axis=1)
        priorities[~self.supports[step].holds(predictions)] -= _UNSUPPORTED

        # Rows that differ are put in an arbitrary but fixed order, where their predictions tie.
        arbitrary = np.sin((X * np.sqrt(2 + np.arange(X.shape[1]))).sum(axis=1) * _MIXING)
        return np.round(priorities + _TIE_BREAK * arbitrary, _DECIMALS)

    def _distances(self, step: int, predictions: Array) -> Array:
        """Return h: for classes, that at which a normal outcome has the runner-up's chance."""
        margins = self.decision.margins(predictions)
        if self.decision.classify:
            return -special.ndtri(special.expit(-margins))
        return np.minimum(margins / np.sqrt(self.losses[step]), _MAX_DISTANCE)


def _log_gains(h: Array, removed: Array) -> Array:
    """Return by row and step the logarithm of the integral above, which itself may underflow."""
    nodes, weights = special.roots_sh_legendre(_N_NODES)
    ends = np.arcsin(np.sqrt(removed))
    sines = np.sin(np.outer(ends, nodes))

    exponents = -((h[:, None, None] / sines) ** 2) / 2
    return special.logsumexp(exponents, axis=2, b=weights) + np.log(ends / np.pi)
