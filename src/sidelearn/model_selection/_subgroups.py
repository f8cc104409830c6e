"""A comparison's scores among the rows of each value of a column."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sidelearn._core.report import Report, Table
from sidelearn._data.features import check_length, is_missing
from sidelearn._runtime import import_extra
from sidelearn._typing import Array, Data
from sidelearn.model_selection._report import interval_text
from sidelearn.model_selection._statistics import Difference, Interval, RowScores, as_interval

_MAX_SUBGROUPS = 50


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

    def _tables(self) -> list[Table]:
        arms = next(iter(self.intervals.values()))
        rows = [[self.metric, "rows", *arms, "gain", "95% interval"]]
        for value, gain in self.gains.items():
            scores = [f"{score.mean:.4g}" for score in self.intervals[value].values()]
            cells = [str(self.sizes[value]), *scores, f"{gain.mean:+.3g}", interval_text(gain)]
            rows.append([str(value), *cells])
        return [rows]

    def _conclusions(self) -> list[str]:
        return ["The intervals are not corrected for the number of subgroups."]

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score and interval, by subgroup and arm."""
        pandas = import_extra("pandas", "examples")
        rows = [
            (value, arm, self.sizes[value], *score)
            for value, scores in self.intervals.items()
            for arm, score in scores.items()
        ]
        columns = ["subgroup", "arm", "rows", *Interval._fields]
        return pandas.DataFrame(rows, columns=columns).set_index(columns[:2])


def score_subgroups(
    scores: RowScores, metric: str, pair: tuple[str, str], column: Data, n_rows: int
) -> SubgroupScores:
    """Return the table, whose gain is that of the first arm of the pair over the second."""
    cells = _read_column(column, n_rows)[scores.rows]
    values = sorted(set(cells), key=_order)
    if len(values) > _MAX_SUBGROUPS:
        raise ValueError(
            f"column has {len(values):,} values, and a table takes at most {_MAX_SUBGROUPS}. Merge "
            "them, or cut a quantity into ranges."
        )
    result = SubgroupScores({}, {}, {}, metric)
    for value in values:
        part = scores.of_cells(np.flatnonzero([cell == value for cell in cells]))
        weights = part.split_weights()
        shares = weights / weights.sum()
        result.sizes[value] = len(np.unique(np.asarray(part.rows)))
        result.intervals[value] = {
            arm: as_interval(part.difference(arm, None, shares), metric) for arm in part.values
        }
        result.gains[value] = part.difference(*pair, shares)
    return result


def _read_column(column: Data, n_rows: int) -> Array:
    cells = np.asarray(column).astype(object)
    if cells.ndim != 1:
        raise ValueError(
            'column must hold a value for each row, such as X["site"], not be of shape '
            f"{cells.shape}."
        )
    check_length("column", len(cells), n_rows)
    return np.where(is_missing(cells), "missing", cells)


def _order(value: Any) -> tuple[float, str]:
    start = getattr(value, "left", value)  # of a range that pandas cut
    return (float(start), "") if isinstance(start, Real) else (np.inf, str(value))
