"""What each budget gains, on the held-out rows of the fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from sidelearn._base.report import Report, Table
from sidelearn._base.rows import Rows
from sidelearn._runtime import import_extra
from sidelearn._typing import Array
from sidelearn.two_stage._plots import plot_budget
from sidelearn.two_stage._policy import Thresholds

_SHARES = np.arange(21) / 20
_PRINTED = (0, 2, 4, 6, 8, 12, 20)  # positions among those
_FIFTH = 4


@dataclass(repr=False, eq=False)
class BudgetCurve(Report):
    """The result of ``budget_curve``: the held-out loss at each budget.

    Attributes
    ----------
    shares : ndarray of shape (21,)
        The budgets, from 0 to 1: a row's mean cost, over the price of all tests. With one test,
        that is the share of the rows measured.
    loss, low, high : ndarray of shape (21,)
        The loss under the policy, and its 95% interval.
    random : ndarray of shape (21,)
        The loss if all tests go to rows that are chosen at random.
    metric : str
        What the loss is.
    sentences : list of str
        The conclusions. They test paired differences, which are surer than the intervals suggest.
    panel : ndarray of shape (21,) or None
        With several tests, the loss of the best fixed panel: the same first tests of the order for
        every row.
    bought : dict of ndarray of shape (21,), or None
        With several tests, the share of the rows that get each.
    """

    shares: Array
    loss: Array
    low: Array
    high: Array
    random: Array
    metric: str
    sentences: list[str]
    panel: Array | None = None
    bought: dict[Any, Array] | None = None

    @property
    def _axis_name(self) -> str:
        if self.bought is None:
            return "measured"
        return "budget"

    def _columns(self) -> dict[str, Array]:
        columns = {"loss": self.loss, "low": self.low, "high": self.high, "random": self.random}
        if self.panel is not None:
            columns["panel"] = self.panel
        return columns

    def _tables(self) -> list[Table]:
        losses = [[self._axis_name, self.metric, "low", "high", "with a random choice"]]
        if self.panel is not None:
            losses[0].append("with the best fixed panel")
        for k in _PRINTED:
            cells = [f"{values[k]:.3g}" for values in self._columns().values()]
            losses.append([f"{self.shares[k]:.0%}", *cells])

        if self.bought is None:
            return [losses]

        bought = [["rows tested, by budget", *(f"{self.shares[k]:.0%}" for k in _PRINTED)]]
        for name, shares in self.bought.items():
            bought.append([str(name), *(f"{shares[k]:.0%}" for k in _PRINTED)])
        return [losses, bought]

    def _conclusions(self) -> list[str]:
        return self.sentences

    def to_frame(self) -> Any:
        """Return a pandas table by budget, of "loss", "low", "high" and "random".

        With several tests it also has "panel", and "bought <name>" for each test.
        """
        pandas = import_extra("pandas", "examples")

        columns = self._columns()
        for name, shares in (self.bought or {}).items():
            columns[f"bought {name}"] = shares
        return pandas.DataFrame(columns, pandas.Index(self.shares, name=self._axis_name))

    def plot(self, ax: Any = None) -> Any:
        """Draw the loss with its interval, beside the simpler rules, and return the axes."""
        return plot_budget(
            self.shares,
            loss=self.loss,
            low=self.low,
            high=self.high,
            random=self.random,
            panel=self.panel,
            metric=self.metric,
            ax=ax,
        )


def budget_curve(
    rows: Rows,
    *,
    losses: Array,
    gains: Array,
    entries: Array,
    costs: Array,
    names: list[list[Any]],
    metric: str,
    unsupported: float,
) -> BudgetCurve:
    """Return the curve.

    Parameters
    ----------
    rows : Rows
        The held-out rows.
    losses : ndarray of shape (n_rows,)
        Without any test.
    gains, entries : ndarray of shape (n_rows, n_steps)
        What each step takes off a row's loss, and the priority with which the row enters it.
    costs : ndarray of shape (n_steps,)
    names : list of list
        The tests of each step.
    metric : str
    unsupported : float
        The share of rows unlike any that was tested.
    """
    weights = rows.weights / rows.weights.sum()
    thresholds = Thresholds().fit(entries, costs, rows.weights)
    chosen = np.array([thresholds.chances(entries, share) for share in _SHARES])

    by_policy = (chosen * gains).sum(axis=2)
    by_chance = np.outer(_SHARES, gains.sum(axis=1))
    loss, reach = _mean_and_reach(losses - by_policy, rows)

    has_several_tests = len(names) > 1
    sentences = [
        _gain_sentence(loss, *_mean_and_reach(by_policy, rows), metric, has_several_tests),
        _lead_sentence(*_mean_and_reach(by_policy - by_chance, rows), has_several_tests),
    ]
    if unsupported:
        sentences.append(
            f"Rows like {unsupported:.0%} of these lack some test in all but a few records, so "
            "nothing is known of its worth for them. It does not change their predictions, and "
            "the curve counts no gain."
        )

    curve = BudgetCurve(
        shares=_SHARES.copy(),
        loss=loss,
        low=np.minimum(np.maximum(loss - reach, 0), loss),
        high=loss + reach,
        random=(losses - by_chance) @ weights,
        metric=metric,
        sentences=sentences,
    )
    if has_several_tests:
        of_panels = weights @ losses - np.append(0, np.cumsum(weights @ gains))
        is_affordable = np.append(0, np.cumsum(costs)) <= _SHARES[:, None] + 1e-9
        curve.panel = np.where(is_affordable, of_panels, np.inf).min(axis=1)

        by_step = (weights @ chosen).T
        curve.bought = {name: by_step[k] for k, step in enumerate(names) for name in step}
    return curve


def _gain_sentence(loss: Array, gain: Array, reach: Array, metric: str, is_priced: bool) -> str:
    if gain[-1] <= reach[-1]:
        return (
            f"These rows give no evidence of a gain, which does not rule one out: measuring all "
            f"of them lowers the {metric} by {gain[-1]:.3g}, with a 95% interval from "
            f"{gain[-1] - reach[-1]:.3g} to {gain[-1] + reach[-1]:.3g}."
        )

    k = np.argmax(gain >= 0.9 * gain[-1])
    spending = f"Measuring {_SHARES[k]:.0%} of the rows"
    everything = "all rows"
    if is_priced:
        spending = f"Spending {_SHARES[k]:.0%} of the full price"
        everything = "all tests"
    return (
        f"{spending} gets nine tenths of the gain: the {metric} falls from {loss[0]:.3g} to "
        f"{loss[k]:.3g}, and with {everything} to {loss[-1]:.3g}."
    )


def _lead_sentence(lead: Array, reach: Array, is_priced: bool) -> str:
    verdict = "does not clearly beat"
    if lead[_FIFTH] > reach[_FIFTH]:
        verdict = "clearly beats"

    if is_priced:
        return f"At a fifth of the full price, the policy {verdict} a random choice."
    return f"With a fifth of the rows measured, the ranking {verdict} a random choice."


def _mean_and_reach(values: Array, rows: Rows) -> tuple[Array, Array]:
    """Return the weighted mean of each line of values, and the half-width of its 95% interval."""
    weights = rows.weights / rows.weights.sum()
    codes = rows.group_codes()
    means = values @ weights

    deviations = (values - means[:, None]) * weights
    by_group = np.array([np.bincount(codes, line) for line in deviations])
    freedom = max(codes.max(), 1)
    variances = (by_group**2).sum(axis=1) * (1 + 1 / freedom)
    return means, stats.t.ppf(0.975, freedom) * np.sqrt(variances)
