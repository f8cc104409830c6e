"""The plot of a budget curve, drawn with matplotlib."""

from typing import Any

from sidelearn._runtime import import_extra
from sidelearn._typing import Array

_BLUE = "#0072b2"
_ORANGE = "#e69f00"
_GRAY = "#555555"


def plot_budget(
    shares: Array,
    *,
    loss: Array,
    low: Array,
    high: Array,
    random: Array,
    panel: Array | None,
    metric: str,
    ax: Any,
) -> Any:
    """Draw the ``loss`` between ``low`` and ``high``, and those of simpler rules, by budget."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")

    ax.fill_between(shares, low, high, color=_BLUE, alpha=0.15, linewidth=0)
    ax.plot(shares, loss, color=_BLUE, label="by priority, with its 95% interval")
    ax.plot(shares, random, color=_GRAY, linestyle="--", label="a random choice")

    spending = "share of rows measured"
    if panel is not None:
        spending = "mean cost, over the price of all tests"
        ax.step(shares, panel, where="post", color=_ORANGE, label="the best fixed panel")
    ax.legend(frameon=False)

    ax.set_title("What measuring gains, on held-out rows", fontsize="medium")
    ax.set(xlabel=spending, ylabel=metric, xlim=(0, 1), ylim=(0, None))
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax
