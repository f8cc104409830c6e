"""All that follows the first stage: the tests in their order, their models, and the policy."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import steps_and_model
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation.features import take_rows
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.two_stage._curve import BudgetCurve, budget_curve
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._order import order_tests
from sidelearn.two_stage._policy import ExpectedChange, Policy, Thresholds, lottery
from sidelearn.two_stage._priced_tests import ALL_COLUMNS, PricedTests
from sidelearn.two_stage._stages import HeldOutStep, NumericX, StageFitter, Step

_MIN_TESTED = 4  # labelled rows, of which each split must leave some to learn from
_ROWS_PER_LEVEL = 10  # with more rows to each distinct priority, a model is coarse
_MAX_REPLAYED_ROWS = 2000


class Plan(Part):
    """Orders tests for rows, and predicts from their results.

    Attributes
    ----------
    tests : PricedTests
    order : list of list of int
        The tests of each step.
    steps : list of Step
        Empty in a plan that was handed over.
    policy : Policy
    curve : BudgetCurve
    """

    order: list[list[int]]
    steps: list[Step]
    policy: Policy
    curve: BudgetCurve

    def __init__(self, tests: PricedTests) -> None:
        self.tests = tests

    # Fitting

    def fit(
        self,
        fitter: StageFitter,
        rows: Rows,
        *,
        first_stage: Any,
        first: Array,
        decision: Decision,
    ) -> Self:
        """Fit to the labelled rows, given the first stage and its held-out predictions."""
        V = self.tests.fit_encode(fitter.new_estimator(rows, 0), rows)
        have_results = self.tests.have_results(V)
        for name, tested in zip(self.tests.names, have_results.T, strict=True):
            _check_tested(rows, tested, name)

        transformers, _ = steps_and_model(first_stage)
        numeric_X = NumericX(transformers, TableEncoding()).fit(rows.X)
        X = numeric_X.transform(rows.X)
        rows = replace(rows, X_priv=V).with_copies()

        # Order the tests, and fit a model for each step.
        is_held_out = ~np.isnan(first[:, 0])
        self.order = order_tests(self.tests, rows[is_held_out], first[is_held_out], V[is_held_out])
        self.steps = []
        held_out = []
        predictions = first
        so_far: list[int] = []
        for tests in self.order:
            n_rivals = (len(self.tests.names) - len(so_far)) // len(tests)
            so_far += tests
            columns = np.flatnonzero(np.isin(self.tests.owners, so_far))

            step = Step(tests, columns, rows.target, numeric_X)
            tested = np.count_nonzero(have_results[:, tests], axis=1) > 0
            found = step.fit(
                fitter, rows, X=X, earlier=predictions, tested=tested, n_rivals=n_rivals
            )
            predictions = found.predictions

            self.steps.append(step)
            held_out.append(HeldOutStep(*(part[is_held_out] for part in found)))

        # Rank the held-out rows, for the thresholds and the curve.
        numeric_rows = rows.with_features(X)[is_held_out]
        entries = self._fit_policy(numeric_rows, first[is_held_out], held_out, decision, numeric_X)
        self._fit_thresholds(rows[is_held_out], first_stage, first[is_held_out], entries)
        return self

    def _fit_policy(
        self,
        rows: Rows,
        first: Array,
        held_out: list[HeldOutStep],
        decision: Decision,
        numeric_X: NumericX,
    ) -> Array:
        """Fit the ranking and the curve. Return each row's priority on entering each step."""
        predictions = [first, *(step.predictions for step in held_out)]
        weights = rows.weights / rows.weights.sum()

        squares = [(rows.target.residuals(found, rows.y) ** 2).sum(axis=1) for found in predictions]
        removed = weights @ _gains(squares, held_out, weights)
        mean_squares = weights @ squares[0] - np.append(0, np.cumsum(removed))

        expected_change = None
        changes = None
        if decision.is_estimate:
            expected_change = ExpectedChange()
            is_known = held_out[0].counts > 0
            changes = expected_change.fit_held_out(rows, predictions[-1] - first, is_known)

        prices = np.array([self.tests.prices[tests].sum() for tests in self.order])
        costs = prices / (prices.sum() or 1.0)
        supports = [step.support for step in self.steps]
        self.policy = Policy(decision, costs, mean_squares, supports, expected_change, numeric_X)

        # A row enters a step only if it has passed all earlier ones.
        ranks = [
            self.policy.rank(k, rows.X, predictions[k], changes) for k in range(len(self.steps))
        ]
        entries = np.minimum.accumulate(ranks).T

        losses = [decision.losses(found, rows.y) for found in predictions]
        is_supported = np.all([step.is_supported for step in held_out], axis=0)
        self.curve = budget_curve(
            rows,
            losses=losses[0],
            gains=_gains(losses, held_out, weights),
            entries=entries,
            costs=costs,
            names=[[self.tests.names[test] for test in tests] for tests in self.order],
            metric=decision.loss_name,
            unsupported=float(weights @ ~is_supported),
        )
        return entries

    def _fit_thresholds(self, rows: Rows, first_stage: Any, first: Array, entries: Array) -> None:
        """Set the thresholds from the held-out priorities, or from the final models' own.

        A flexible model is too sure of its training rows, so held-out priorities are the usual
        choice. But a coarse model, such as a shallow tree, has a few levels that differ from fit to
        fit. The expected change of a regression is a smooth fit, which does not flatter its rows.
        """
        weights = rows.weights
        rows = rows[np.arange(0, len(rows), 1 + len(rows) // _MAX_REPLAYED_ROWS)]
        predictions = rows.target.predictions_of(first_stage, rows.X)

        has_few_levels = len(np.unique(predictions, axis=0)) * _ROWS_PER_LEVEL <= len(rows)
        has_own_levels = np.isin(first[:, -1], predictions[:, -1]).mean() < 0.5
        if (has_few_levels and has_own_levels) or self.policy.expected_change is not None:
            ranks = [self.policy.priorities(0, rows.X, predictions)]
            for k, step in enumerate(self.steps[:-1]):
                predictions = self._take_step(step, rows.X, rows.X_priv, predictions)
                ranks.append(self.policy.priorities(k + 1, rows.X, predictions))
            entries = np.minimum.accumulate(ranks).T
            weights = rows.weights

        self.policy.thresholds = Thresholds().fit(entries, self.policy.costs, weights)

    # Using it

    def predict(self, X: Data, V: Array, first: Array) -> Array:
        """Return the predictions from whatever results the rows have."""
        predictions = first
        for step in self.steps:
            predictions = self._take_step(step, X, V, predictions)
        return predictions

    def next_tests(self, X: Data, have_results: Array, predictions: Array, budget: float) -> Array:
        """Return the number of each row's next test, or -1 if it is time to decide."""
        lots = lottery(len(predictions))
        chosen = np.full(len(predictions), -1)
        is_waiting = np.ones(len(predictions), dtype=bool)

        for k, tests in enumerate(self.order):
            have = have_results[:, tests]
            rows = np.flatnonzero(is_waiting & ~have.all(axis=1))
            is_waiting[rows] = False

            # The tests of one step are bought together, so a row that has one gets the others.
            goes_on = self._goes_on(k, X, predictions, rows, lots, budget) | have[rows].any(axis=1)
            rows = rows[goes_on]
            chosen[rows] = np.take(tests, have[rows].argmin(axis=1))
        return chosen

    def replay(self, X: Data, V: Array, first: Array, budget: float) -> tuple[Array, Array]:
        """Follow the policy on records. Return by row which tests it buys, and the predictions."""
        lots = lottery(len(first))
        bought = np.zeros((len(first), len(self.tests.names)), dtype=bool)
        rows = np.arange(len(first))

        predictions = first
        for k, step in enumerate(self.steps):
            rows = rows[self._goes_on(k, X, predictions, rows, lots, budget)]
            bought[rows[:, None], step.tests] = True

            visible = np.where(bought[:, self.tests.owners], V, np.nan)
            predictions = self._take_step(step, X, visible, predictions)
        return bought, predictions

    def handed_over(self) -> "Plan":
        """Return a plan that can only choose the first test, and holds no privileged value."""
        plan = Plan(self.tests.without_encoders())
        plan.order = self.order
        plan.steps = []
        plan.policy = self.policy
        plan.curve = self.curve
        return plan

    def _goes_on(
        self,
        step: int,
        X: Data,
        predictions: Array,
        rows: Array,
        lots: Array,
        budget: float,
    ) -> Array:
        """Tell for some of the rows whether they take a step."""
        if not len(rows):
            return np.zeros(0, dtype=bool)

        priorities = self.policy.priorities(step, take_rows(X, rows), predictions[rows])
        return self.policy.thresholds.chances(priorities, budget) > lots[rows]

    def _take_step(self, step: Step, X: Data, V: Array, predictions: Array) -> Array:
        """Update the predictions of the rows that have a result of the step's tests."""
        rows = np.flatnonzero(self.tests.have_results(V)[:, step.tests].any(axis=1))
        if not len(rows):
            return predictions

        updated = predictions.copy()
        updated[rows] = step.update(take_rows(X, rows), V[rows], predictions[rows])
        return updated


def _gains(losses: list[Array], held_out: list[HeldOutStep], weights: Array) -> Array:
    """Return by row and step the fall in a loss, such that its mean is that of all rows.

    The tested rows show which share of the loss a step removes, and all rows show that loss.
    """
    gains = []
    remaining = losses[0]
    for before, after, step in zip(losses[:-1], losses[1:], held_out, strict=True):
        of_all = weights @ (step.is_supported * remaining)
        of_tested = weights @ (step.counts * before)

        gain = step.counts * (before - after)
        if of_tested:
            gain *= max(of_all, 0.0) / of_tested
        gains.append(gain)
        remaining = remaining - gain
    return np.column_stack(gains)


def _check_tested(rows: Rows, tested: Array, name: Any) -> None:
    subject = f"The test {name!r} of X_priv"
    if name == ALL_COLUMNS:
        subject = ALL_COLUMNS

    if tested.sum() < min(_MIN_TESTED, len(rows)):
        raise ValueError(
            f"{subject} has values for {tested.sum()} labelled rows, and the second stage needs at "
            f"least {_MIN_TESTED}. Measure more of them."
        )
    if rows.n_classes and np.ptp(rows.y[tested]) == 0:
        raise ValueError(
            f"{subject} has values only in rows of the class {rows.labels[tested].tolist()[0]!r}, "
            "so the second stage has nothing to learn. Measure some rows of another class."
        )
