"""Intervals as the cells of a report."""

from sidelearn._core.report import Table
from sidelearn.model_selection._statistics import Difference, Interval, has_spread


def range_text(interval: Interval) -> str:
    if not has_spread(interval):
        return "no variation"
    return f"{interval.low:.3g} to {interval.high:.3g}"


def interval_text(difference: Difference) -> str:
    if not has_spread(difference):
        return "no variation"
    return f"{difference.low:+.3g} to {difference.high:+.3g}"


def difference_table(heading: str, differences: dict[str, Difference]) -> Table:
    return [[heading, "mean", "95% interval", "p"]] + [
        [name, f"{d.mean:+.3g}", interval_text(d), f"{d.p_value:.3f}"]
        for name, d in differences.items()
    ]
