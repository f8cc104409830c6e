"""The plot of a policy's evaluation, drawn with matplotlib."""

from typing import Any

from sidelearn._runtime import import_extra
from sidelearn._typing import Array

# Each arm's label, color and marker. The colorblind can tell these colors apart.
_STYLES = {
    "nobody": ("testing nobody", "#555555", "s"),
    "policy": ("the policy", "#0072b2", "o"),
    "everybody": ("testing everybody", "#009e73", "D"),
}


def plot_evaluation(
    *,
    costs: dict[str, Array],
    outcomes: dict[str, Array],
    outcome_name: str,
    n_rows: int,
    ax: Any,
) -> Any:
    """Draw each arm's outcome against its cost. Both come as an estimate and its two limits."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")

    ends = ("nobody", "everybody")
    ax.plot(
        [costs[arm][0] for arm in ends],
        [outcomes[arm][0] for arm in ends],
        color="#999999",
        linestyle="--",
        label="all tests for random rows",
    )

    for arm, (label, color, marker) in _STYLES.items():
        ax.errorbar(
            costs[arm][0],
            outcomes[arm][0],
            xerr=_bar_lengths(costs[arm]),
            yerr=_bar_lengths(outcomes[arm]),
            color=color,
            fmt=marker,
            label=label,
        )

    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"The policy on {n_rows} rows, with 95% intervals", fontsize="medium")
    ax.set(xlabel="cost for a row", ylabel=outcome_name)
    return ax


def _bar_lengths(estimate: Array) -> list[list[float]]:
    mean, low, high = estimate
    return [[mean - low], [high - mean]]
