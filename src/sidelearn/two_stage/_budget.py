"""Which rows are worth measuring, and what a budget of measurements gains.

The user's decision is the action with the highest *utility score*: for a class, the logarithm of
its probability times the cost of missing it; for a number, its signed distance from the cutoff. A
row's *margin* is the lead of its best action under the first stage. The smaller the margin, the
likelier a measurement changes the decision, so the priority is the negated margin.

Without a cutoff, a regression gains the square of the change in its prediction. The priority is
then the size of that change, as a kernel model estimates it from the two stages' held-out
predictions. For decisions, such estimates rank no better than the margin, and only break its ties.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from sidelearn._base.report import Report, Table
from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import KernelAverage
from sidelearn._runtime import import_extra
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._storage import Part
from sidelearn._typing import Array
from sidelearn.two_stage._plots import plot_budget

_SHARES = np.arange(21) / 20


class Decision(Part):
    """What the user does with a prediction, and what that costs if it is wrong."""

    def __init__(self, classify: bool, cutoff: float | None) -> None:
        self.classify = classify
        self.cutoff = cutoff

    @property
    def is_estimate(self) -> bool:
        """Whether the prediction itself is used, and nothing is decided."""
        return not self.classify and self.cutoff is None

    @property
    def loss_name(self) -> str:
        if self.is_estimate:
            return "mean squared error"
        has_costs = self.classify and self.cutoff not in (None, 0.5)
        return "mean cost of wrong decisions" if has_costs else "share of wrong decisions"

    def _costs(self, n_classes: int) -> Array:
        """Return the cost of missing each class. They make acting best from the cutoff on."""
        if self.cutoff is None:
            return np.ones(n_classes)
        return 2 * np.array([self.cutoff, 1 - self.cutoff])

    def margins(self, predictions: Array) -> Array:
        if not self.classify:
            return np.abs(predictions[:, 0] - (self.cutoff or 0.0))
        costs = self._costs(predictions.shape[1])
        scores = np.sort(np.log(predictions * costs + 1e-6 * costs.min()), axis=1)
        return scores[:, -1] - scores[:, -2]

    def choose(self, predictions: Array) -> Array:
        """Return the position of the chosen class; for a number, 1 if it is above the cutoff."""
        if self.cutoff is None:
            return predictions.argmax(axis=1)
        beyond = predictions[:, -1] - self.cutoff
        return (beyond >= 0 if self.classify else beyond > 0).astype(np.intp)

    def losses(self, predictions: Array, y: Array) -> Array:
        if self.is_estimate:
            return (predictions[:, 0] - y) ** 2
        if not self.classify:
            return 1.0 * (self.choose(predictions) != self.choose(y[:, None]))
        return (self.choose(predictions) != y) * self._costs(predictions.shape[1])[y]


class Priority(Part):
    """Ranks rows by the worth of measuring them, from their encoded ``X`` and first predictions."""

    def __init__(self, decision: Decision) -> None:
        self.decision = decision

    def fit_held_out(self, rows: Rows, first: Array, second: Array) -> Array:
        """Fit, and return each row's held-out priority. ``second`` is NaN where unmeasured."""
        self.scaler_ = RobustScaler().fit(rows.X)
        known = ~np.isnan(second[:, 0])
        # The roots of the changes are regressed, so that one large change cannot decide the fit.
        roots = np.sqrt(np.abs(second - first)[known].sum(axis=1, keepdims=True))
        Z = self.scaler_.transform(rows.X)
        self.model_ = KernelAverage()
        problem = Problem.of(rows[known], Z[known], roots / (roots.mean() or 1.0))
        held_out = self.model_.fit_held_out(problem)
        changes = self.model_.predict(Z)
        changes[known] = held_out
        self.unit_ = float(np.mean(self.decision.margins(first))) or 1.0
        return self._combine(first, changes)

    def predict(self, X: Array, first: Array) -> Array:
        return self._combine(first, self.model_.predict(self.scaler_.transform(X)))

    def _combine(self, first: Array, changes: Array) -> Array:
        if self.decision.is_estimate:
            return changes[:, 0]
        return 1e-3 * changes[:, 0] - self.decision.margins(first) / self.unit_


@dataclass(repr=False, eq=False)
class BudgetCurve(Report):
    """The result of ``budget_curve``: the held-out loss at each share of the rows measured.

    Attributes
    ----------
    shares : ndarray of shape (21,)
        From 0 to 1.
    loss, low, high : ndarray of shape (21,)
        The loss if the rows of highest priority are measured, and its 95% interval.
    random : ndarray of shape (21,)
        The loss if as many rows are chosen at random.
    metric : str
        What the loss is.
    sentences : list of str
        The conclusions. They test paired differences, which are surer than the intervals suggest.
    """

    shares: Array
    loss: Array
    low: Array
    high: Array
    random: Array
    metric: str
    sentences: list[str]

    def _columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("loss", "low", "high", "random")}

    def _tables(self) -> list[Table]:
        table = [["measured", self.metric, "low", "high", "with a random choice"]]
        for k in (0, 2, 4, 6, 8, 12, 20):
            cells = [f"{values[k]:.3g}" for values in self._columns().values()]
            table.append([f"{self.shares[k]:.0%}", *cells])
        return [table]

    def _conclusions(self) -> list[str]:
        return self.sentences

    def to_frame(self) -> Any:
        """Return a pandas table by share measured, of "loss", "low", "high" and "random"."""
        pandas = import_extra("pandas", "examples")
        return pandas.DataFrame(self._columns(), pandas.Index(self.shares, name="measured"))

    def plot(self, ax: Any = None) -> Any:
        """Draw the loss with its interval, beside a random choice, and return the axes."""
        return plot_budget(
            self.shares,
            loss=self.loss,
            low=self.low,
            high=self.high,
            random=self.random,
            metric=self.metric,
            ax=ax,
        )


def budget_curve(
    losses: Array, gains: Array, priorities: Array, rows: Rows, metric: str
) -> BudgetCurve:
    """Return the curve, from each held-out row's first loss and its gain from being measured."""
    weights = rows.weights / rows.weights.sum()
    # Rows of equal priority are measured in equal parts.
    levels = np.unique(-priorities, return_inverse=True)[1]
    sizes = np.bincount(levels, weights)
    chosen = ((_SHARES[:, None] - (sizes.cumsum() - sizes)) / sizes).clip(0, 1)[:, levels]
    loss, reach = _mean_and_reach(losses - chosen * gains, rows)
    gain, gain_reach = _mean_and_reach(chosen * gains, rows)
    lead, lead_reach = _mean_and_reach((chosen - _SHARES[:, None]) * gains, rows)

    if gain[-1] <= gain_reach[-1]:
        sentences = [
            f"As far as these rows show, no budget helps: measuring all of them lowers the "
            f"{metric} by {gain[-1]:.3g}, with a 95% interval from "
            f"{gain[-1] - gain_reach[-1]:.3g} to {gain[-1] + gain_reach[-1]:.3g}."
        ]
    else:
        k = np.argmax(gain >= 0.9 * gain[-1])
        sentences = [
            f"Measuring {_SHARES[k]:.0%} of the rows gets nine tenths of the gain: the {metric} "
            f"falls from {loss[0]:.3g} to {loss[k]:.3g}, and with all rows to {loss[-1]:.3g}."
        ]
    verdict = "clearly beats" if lead[4] > lead_reach[4] else "does not clearly beat"
    sentences.append(f"With a fifth of the rows measured, the ranking {verdict} a random choice.")
    random = loss[0] - _SHARES * gain[-1]
    low = np.minimum(np.maximum(loss - reach, 0), loss)
    return BudgetCurve(_SHARES.copy(), loss, low, loss + reach, random, metric, sentences)


def _mean_and_reach(values: Array, rows: Rows) -> tuple[Array, Array]:
    """Return the weighted mean of each line of values, and the half-width of its 95% interval."""
    weights, codes = rows.weights / rows.weights.sum(), rows.group_codes()
    means = values @ weights
    sums = np.array([np.bincount(codes, line) for line in (values - means[:, None]) * weights])
    freedom = max(codes.max(), 1)
    return means, stats.t.ppf(0.975, freedom) * np.sqrt((sums**2).sum(axis=1) * (1 + 1 / freedom))
