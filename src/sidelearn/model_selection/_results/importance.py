"""The score that is lost without each privileged column."""

from dataclasses import dataclass
from typing import Any

from sidelearn._base.report import Report, Table
from sidelearn._typing import Array
from sidelearn.model_selection import _plots
from sidelearn.model_selection._results.formatting import as_frame, difference_table
from sidelearn.model_selection._statistics import Difference


@dataclass(repr=False, eq=False)
class PrivilegedImportance(Report):
    """The result of `privileged_importance`.

    Attributes
    ----------
    importances : dict of str to (mean, low, high, p_value)
        By column or group, the score that is lost without it, with its 95% interval.
    losses : dict of str to ndarray
        The same loss on each split.
    metric : str
        The name of the score.
    """

    importances: dict[str, Difference]
    losses: dict[str, Array]
    metric: str = "score"

    def to_frame(self) -> Any:
        """Return a pandas table of each column's or group's mean, low, high and p_value."""
        return as_frame(self.importances, index=["column"], columns=Difference._fields)

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses, largest first, by split and with their intervals; return the axes."""
        return _plots.plot_differences(
            self._ranked(),
            by_split=self.losses,
            label=f"{self.metric} lost without it",
            colors={},
            ax=ax,
        )

    def _ranked(self) -> dict[str, Difference]:
        largest_first = sorted(self.importances.items(), key=lambda item: -item[1].mean)
        return dict(largest_first)

    def _tables(self) -> list[Table]:
        return [difference_table(f"{self.metric} lost without", self._ranked())]

    def _conclusions(self) -> list[str]:
        needed = [name for name, loss in self._ranked().items() if loss.low > 0]
        if needed:
            return [f"The model is significantly worse without: {', '.join(needed)}."]
        return ["None is clearly needed by itself. Group the columns that stand in for each other."]
