"""Intervals and differences as text, and rows as pandas tables."""

from collections.abc import Sequence
from typing import Any

from sidelearn._base.report import Table
from sidelearn._runtime import import_extra
from sidelearn.model_selection._statistics import Difference, Interval, has_spread


def interval_text(estimate: Difference | Interval) -> str:
    """Return the ends of an interval, with their signs if it is that of a difference."""
    if not has_spread(estimate):
        return "no variation"
    if isinstance(estimate, Difference):
        return f"{estimate.low:+.3g} to {estimate.high:+.3g}"
    return f"{estimate.low:.3g} to {estimate.high:.3g}"


def difference_table(heading: str, differences: dict[str, Difference]) -> Table:
    table = [[heading, "mean", "95% interval", "p"]]
    for name, difference in differences.items():
        mean = f"{difference.mean:+.3g}"
        p_value = f"{difference.p_value:.3f}"
        table.append([name, mean, interval_text(difference), p_value])
    return table


def as_frame(rows: dict[Any, Any], *, index: list[str], columns: Sequence[str]) -> Any:
    """Return a pandas table from a dict of rows. Their keys are tuples if ``index`` names two."""
    pandas = import_extra("pandas", "examples")
    labels = pandas.Index(list(rows)).set_names(index)
    return pandas.DataFrame(list(rows.values()), index=labels, columns=list(columns))
