"""A comparison's scores among the rows of each value of a column."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._typing import Array, Data
from sidelearn._validation import features, spelling
from sidelearn.model_selection._results.formatting import as_frame, interval_text
from sidelearn.model_selection._statistics import Difference, Interval, RowScores, as_interval

_MAX_SUBGROUPS = 50  # a column with more values is a quantity or an id


@dataclass(repr=False, eq=False)
class SubgroupScores(Report):
    """The result of a comparison's ``by_subgroup``. Each dict is by the column's value.

    Attributes
    ----------
    sizes : dict of int
        The number of tested rows.
    intervals : dict of dict of str to (mean, low, high)
        Each arm's score, with its 95% interval.
    gains : dict of (mean, low, high, p_value)
        The paired gain from the side data.
    metric : str
        The name of the score.
    """

    sizes: dict[Any, int]
    intervals: dict[Any, dict[str, Interval]]
    gains: dict[Any, Difference]
    metric: str

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score and interval, by subgroup and arm."""
        rows = {}
        for value, by_arm in self.intervals.items():
            for arm, interval in by_arm.items():
                rows[value, arm] = (self.sizes[value], *interval)
        return as_frame(rows, index=["subgroup", "arm"], columns=["rows", *Interval._fields])

    def _tables(self) -> list[Table]:
        arms = next(iter(self.intervals.values()))
        table = [[self.metric, "rows", *arms, "gain", "95% interval"]]

        for value, gain in self.gains.items():
            row = [str(value), str(self.sizes[value])]
            row += [f"{score.mean:.4g}" for score in self.intervals[value].values()]
            row += [f"{gain.mean:+.3g}", interval_text(gain)]
            table.append(row)
        return [table]

    def _conclusions(self) -> list[str]:
        return ["The intervals are not corrected for the number of subgroups."]


def read_column(column: Data, n_rows: int) -> Array:
    """Check the user's column, and return its cells, with "missing" for each missing value."""
    cells = np.asarray(column).astype(object)
    if cells.ndim != 1:
        raise ValueError(
            f'column has shape {cells.shape}. Pass a value for each row, as X["site"].'
        )

    features.check_length("column", len(cells), n_rows)
    return np.where(spelling.is_missing(cells), "missing", cells)


def score_subgroups(
    scores: RowScores,
    cells: Array,
    *,
    metric: str,
    candidate: str,
    reference: str,
) -> SubgroupScores:
    """Divide the scores by the ``cells`` of their rows, and test the candidate's gain in each."""
    tested_cells = cells[scores.rows]
    values = sorted(set(tested_cells), key=_sort_key)
    if len(values) > _MAX_SUBGROUPS:
        raise ValueError(
            f"column has {len(values):,} values, and a table takes at most {_MAX_SUBGROUPS}. Merge "
            "them, or cut a quantity into ranges."
        )

    result = SubgroupScores(sizes={}, intervals={}, gains={}, metric=metric)
    for value in values:
        part = scores.subset(np.flatnonzero([cell == value for cell in tested_cells]))
        split_weights = np.bincount(part.splits, part.weights)
        shares = split_weights / split_weights.sum()

        intervals = {}
        for arm in part.values:
            intervals[arm] = as_interval(part.difference(arm, None, shares), metric)

        result.sizes[value] = len(np.unique(np.asarray(part.rows)))
        result.intervals[value] = intervals
        result.gains[value] = part.difference(candidate, reference, shares)
    return result


def _sort_key(value: Any) -> tuple[float, str]:
    """Numbers and the ranges that pandas cuts come first, by size, and then words."""
    start = getattr(value, "left", value)
    if isinstance(start, Real):
        return float(start), ""
    return np.inf, str(value)
