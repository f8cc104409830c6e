"""Pictures of a comparison."""

from typing import Any

import numpy as np

from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array

_COLORS = {
    "standard": "#555555",
    "lupi": "#0072b2",
    "shuffled": "#e69f00",
    "all_features": "#009e73",
}


def _axes(ax: Any, height: float) -> Any:
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def plot_differences(gains: dict[str, tuple[Array, float, float]], metric: str, ax: Any) -> Any:
    """Draw by arm the gain on each split, and the ends of its interval."""
    ax = _axes(ax, 2.8)
    ax.axvline(0, color=_COLORS["standard"], linewidth=1)
    for k, (arm, (by_split, low, high)) in enumerate(gains.items()):
        heights = k + np.linspace(0.15, 0.35, len(by_split))
        ax.scatter(by_split, heights, s=10, alpha=0.4, color=_COLORS[arm], linewidths=0)
        ax.errorbar(
            by_split.mean(), k, xerr=(high - low) / 2, fmt="o", capsize=4, color=_COLORS[arm]
        )
    ax.set_yticks(range(len(gains)), list(gains))
    ax.set(ylim=(len(gains) - 0.4, -0.4), xlabel=f"gain in {metric} over the standard model")
    ax.set_title("Mean with 95% interval, and single splits", fontsize="medium")
    return ax


def plot_curve(sizes: Array, scores: dict[str, Array], metric: str, ax: Any) -> Any:
    """Draw by arm the mean score at each size, in a band between the splits' quartiles."""
    ax = _axes(ax, 4)
    for arm, values in scores.items():
        ax.plot(sizes, values.mean(axis=1), marker="o", color=_COLORS[arm], label=arm)
        ax.fill_between(
            sizes, *np.percentile(values, [25, 75], axis=1), color=_COLORS[arm], alpha=0.1, lw=0
        )
    ax.set(xlabel="training rows", ylabel=metric)
    ax.set_title("Mean over splits, with the middle half shaded", fontsize="medium")
    ax.legend()
    return ax
