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
from sidelearn.model_selection._statistics import Difference, cluster_sums

# The colors are Okabe and Ito's, which the colorblind can tell apart.
_GRAY = "#555555"
_BLUE = "#0072b2"
_ARM_COLORS = {
    "standard": _GRAY,
    "lupi": _BLUE,
    "shuffled": "#e69f00",
    "all_features": "#009e73",
    "supervised": _GRAY,
    "semi_supervised": _BLUE,
}
_BASELINE_COLORS = ("#cc79a7", "#d55e00", "#56b4e9", "#000000")

_ROWS_PER_BIN = 30  # whose observed share has a standard error under 0.1
_MIN_BINS = 3
_MAX_BINS = 10


def arm_colors(arms: list[str]) -> dict[str, str]:
    """Return a color for each arm. Baselines get theirs in order."""
    spare = cycle(_BASELINE_COLORS)
    return {arm: _ARM_COLORS.get(arm) or next(spare) for arm in arms}


def subplots(n_panels: int, height: float, *, sharex: bool = False) -> Any:
    """Return the axes of a new figure, whose panels lie below each other."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    _, axes = pyplot.subplots(
        n_panels,
        figsize=(6.4, height),
        layout="constrained",
        sharex=sharex,
    )
    return axes


def _label(ax: Any, title: str, x: str, y: str = "") -> Any:
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def _legend_beside(ax: Any, handles: dict[str, Any]) -> None:
    # The names go in afterwards, since a legend hides those that start with an underscore.
    blanks = [" "] * len(handles)
    legend = ax.legend(
        handles.values(),
        blanks,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for text, name in zip(legend.get_texts(), handles, strict=True):
        text.set(text=name, parse_math=False)


def _error_bars(mean: Any, high: Any) -> Array:
    """Return the half-widths of intervals, with NaN for those that are infinite."""
    half_widths = high - mean
    return np.where(np.isfinite(half_widths), half_widths, np.nan)


def plot_differences(
    differences: dict[str, Difference],
    *,
    by_split: dict[str, Array],
    label: str,
    colors: dict[str, str],
    ax: Any,
) -> Any:
    """Draw by name a difference's mean and interval, and below that its value on each split."""
    n_lines = len(differences)
    if ax is None:
        ax = subplots(n_panels=1, height=1.3 + 0.5 * n_lines)
    ax.axvline(0, color=_GRAY, linewidth=1)

    for line, (name, difference) in enumerate(differences.items()):
        color = colors.get(name, _BLUE)
        values = by_split[name]
        heights = line + np.linspace(0.15, 0.35, len(values))
        ax.scatter(values, heights, s=10, alpha=0.4, color=color, linewidths=0)

        error = _error_bars(difference.mean, difference.high)
        ax.errorbar(difference.mean, line, xerr=error, fmt="o", capsize=4, color=color)

    ax.set_yticks(range(n_lines), list(differences), parse_math=False)
    ax.set_ylim(n_lines - 0.4, -0.4)
    ax.locator_params("x", nbins=6)
    return _label(ax, "Mean with 95% interval, and single splits", x=label)


def plot_scores(sizes: Array, means: dict[str, Array], metric: str, ax: Any) -> Any:
    """Draw each arm's mean score against the training size."""
    colors = arm_colors(list(means))

    lines = {}
    for arm, mean in means.items():
        style = "o-"
        if arm == "shuffled":  # it often lies right on the standard arm
            style = "x--"
        lines[arm] = ax.plot(sizes, mean, style, color=colors[arm], label=arm)[0]

    _legend_beside(ax, lines)
    return _label(ax, "Mean over splits", x="labelled training rows", y=metric)


def plot_gains(sizes: Array, gains: dict[str, Array], metric: str, ax: Any) -> Any:
    """Draw by arm a gain against the training size, from rows of ``mean, low, high, p_value``."""
    if ax is None:
        ax = subplots(n_panels=1, height=3.5)
    ax.axhline(0, color=_GRAY, linewidth=1)
    colors = arm_colors(list(gains))
    shift = 0.008 * np.ptp(sizes)  # between the arms, so that no interval hides another

    bars = {}
    for k, (arm, gain) in enumerate(gains.items()):
        mean, _, high, _ = gain.T
        bars[arm] = ax.errorbar(
            sizes + shift * (k - 1),
            mean,
            yerr=_error_bars(mean, high),
            marker="o",
            capsize=3,
            color=colors[arm],
        )

    _legend_beside(ax, bars)
    title = "Paired gain over the standard model, with 95% intervals"
    return _label(ax, title, x="labelled training rows", y=f"gain in {metric}")


def plot_calibration(by_arm: dict[str, CalibrationData], ax: Any) -> Any:
    """Draw by arm the mean outcome against the mean prediction, in bins of equally many rows."""
    if ax is None:
        ax = subplots(n_panels=1, height=4.2)
    colors = arm_colors(list(by_arm))

    lines = {}
    for arm, data in by_arm.items():
        predicted, observed = _binned_means(data)
        lines[arm] = ax.plot(predicted, observed, marker="o", markersize=4, color=colors[arm])[0]

    start = min(line.get_xdata()[0] for line in lines.values())
    ax.axline((start, start), slope=1, color="lightgray", linestyle="--", zorder=0)

    _legend_beside(ax, lines)
    x, y = next(iter(by_arm.values())).titles
    return _label(ax, "Held-out calibration: the dashed line is perfect", x=x, y=y)


def _binned_means(data: CalibrationData) -> tuple[Array, Array]:
    """Return each bin's mean prediction and mean outcome. Equal predictions share a bin."""
    n_bins = np.clip(len(data.predicted) // _ROWS_PER_BIN, _MIN_BINS, _MAX_BINS)
    edges = np.quantile(data.predicted, np.arange(1, n_bins) / n_bins)
    bins = np.searchsorted(edges, data.predicted)

    totals = cluster_sums(data.weights, bins)
    predicted = cluster_sums(data.weights * data.predicted, bins) / totals
    observed = cluster_sums(data.weights * data.observed, bins) / totals
    return predicted, observed
