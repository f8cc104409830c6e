"""The plots of the comparisons, drawn with matplotlib.

Each function draws on the given axes, or on a new figure, and returns the axes. The user's names
of arms, columns and metrics are drawn as plain text, never as formulas.
"""

from itertools import cycle
from typing import Any

import numpy as np

from sidelearn._runtime import import_extra
from sidelearn._targets.base import CalibrationData
from sidelearn._typing import Array
from sidelearn.model_selection._statistics import Difference

_GRAY = "#555555"
_BLUE = "#0072b2"
_ARM_COLORS = {"standard": _GRAY, "lupi": _BLUE, "shuffled": "#e69f00", "all_features": "#009e73"}
_ARM_COLORS |= {"supervised": _GRAY, "semi_supervised": _BLUE}
_BASELINE_COLORS = ("#cc79a7", "#d55e00", "#56b4e9", "#000000")
_ROWS_PER_BIN = 30
_BIN_RANGE = (3, 10)


def arm_colors(arms: list[str]) -> dict[str, str]:
    spare = cycle(_BASELINE_COLORS)
    return {arm: _ARM_COLORS.get(arm) or next(spare) for arm in arms}


def subplots(n_panels: int, height: float, **options: Any) -> Any:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(n_panels, figsize=(6.4, height), layout="constrained", **options)[1]


def _label(ax: Any, title: str, x: str, y: str = "") -> Any:
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def _legend_beside(ax: Any, handles: dict[str, Any]) -> None:
    # The names go in afterwards, since a legend hides those that start with an underscore.
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = ax.legend(handles.values(), [" "] * len(handles), frameon=False, **place)
    for text, name in zip(legend.get_texts(), handles, strict=True):
        text.set(text=name, parse_math=False)


def _finite(error: Any) -> Array:
    """Return the half-widths of intervals, with none where they are unknown."""
    return np.where(np.isfinite(error), error, np.nan)


def plot_differences(
    differences: dict[str, tuple[Array, Difference]], label: str, colors: dict[str, str], ax: Any
) -> Any:
    """Draw by name a difference on each split, and its mean and interval."""
    ax = ax or subplots(1, 1.3 + 0.5 * len(differences))
    ax.axvline(0, color=_GRAY, linewidth=1)
    for k, (name, (by_split, found)) in enumerate(differences.items()):
        color = colors.get(name, _BLUE)
        heights = k + np.linspace(0.15, 0.35, len(by_split))
        ax.scatter(by_split, heights, s=10, alpha=0.4, color=color, linewidths=0)
        error = _finite(found.high - found.mean)
        ax.errorbar(found.mean, k, xerr=error, fmt="o", capsize=4, color=color)
    ax.set_yticks(range(len(differences)), list(differences), parse_math=False)
    ax.set_ylim(len(differences) - 0.4, -0.4)
    ax.locator_params("x", nbins=6)
    return _label(ax, "Mean with 95% interval, and single splits", label)


def plot_scores(sizes: Array, means: dict[str, Array], metric: str, ax: Any) -> Any:
    """Draw each arm's mean score against the training size."""
    colors = arm_colors(list(means))
    lines = {}
    for arm, mean in means.items():
        style = "x--" if arm == "shuffled" else "o-"  # it often lies right on the standard arm
        (lines[arm],) = ax.plot(sizes, mean, style, color=colors[arm], label=arm)
    _legend_beside(ax, lines)
    return _label(ax, "Mean over splits", "labelled training rows", metric)


def plot_gains(sizes: Array, gains: dict[str, Array], metric: str, ax: Any) -> Any:
    """Draw by arm a gain against the training size, from rows of ``mean, low, high, p_value``."""
    ax = ax or subplots(1, 3.5)
    ax.axhline(0, color=_GRAY, linewidth=1)
    colors = arm_colors(list(gains))
    bars = {}
    for k, (arm, gain) in enumerate(gains.items()):
        apart = sizes + 0.008 * np.ptp(sizes) * (k - 1)  # so that no interval hides another
        mean, error = gain[:, 0], _finite(gain[:, 2] - gain[:, 0])
        bars[arm] = ax.errorbar(apart, mean, error, marker="o", capsize=3, color=colors[arm])
    _legend_beside(ax, bars)
    title = "Paired gain over the standard model, with 95% intervals"
    return _label(ax, title, "labelled training rows", f"gain in {metric}")


def plot_calibration(by_arm: dict[str, tuple[CalibrationData, Array]], ax: Any) -> Any:
    """Draw by arm the mean outcome against the mean prediction, in bins of equally many rows."""
    ax = ax or subplots(1, 4.2)
    colors = arm_colors(list(by_arm))
    lines = {}
    for arm, (found, _) in by_arm.items():
        n_bins = np.clip(len(found.predicted) // _ROWS_PER_BIN, *_BIN_RANGE)
        # Equal predictions share a bin.
        edges = np.quantile(found.predicted, np.arange(1, n_bins) / n_bins)
        bins = np.unique(np.searchsorted(edges, found.predicted), return_inverse=True)[1]
        totals = np.bincount(bins, found.weights)
        means = (np.bincount(bins, found.weights * part) / totals for part in found[:2])
        lines[arm] = ax.plot(*means, marker="o", markersize=4, color=colors[arm])[0]
    start = min(line.get_xdata()[0] for line in lines.values())
    ax.axline((start, start), slope=1, color="lightgray", linestyle="--", zorder=0)
    _legend_beside(ax, lines)
    return _label(ax, "Held-out calibration: the dashed line is perfect", *found.titles)
