"""The scores and gains at several sizes of the training set."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._runtime import import_extra
from sidelearn._typing import Array
from sidelearn.model_selection import _plots
from sidelearn.model_selection._results.formatting import difference_table
from sidelearn.model_selection._statistics import Difference


@dataclass(repr=False, eq=False)
class PrivilegedLearningCurve(Report):
    """The result of `privileged_learning_curve`.

    Attributes
    ----------
    train_sizes : ndarray of shape (n_sizes,)
        The numbers of labelled training rows.
    scores : dict of str to ndarray of shape (n_sizes, n_splits)
        The scores, by arm.
    metric : str
        The name of the score.
    gains : dict of str to ndarray of shape (n_sizes, 4)
        By arm, its paired gain over "standard": ``mean, low, high, p_value``.
    shares : ndarray of shape (n_splits,) or None
        The splits' weights in a mean, if their test sets differ much in size.
    """

    train_sizes: Array
    scores: dict[str, Array]
    metric: str
    gains: dict[str, Array]
    shares: Array | None = field(default=None, kw_only=True)

    def to_frame(self) -> Any:
        """Return a pandas table of mean scores, by training size and arm."""
        pandas = import_extra("pandas", "examples")
        frame = pandas.DataFrame(self._means(), index=self.train_sizes)
        return frame.rename_axis("train_size")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's mean score against the training size, and return those axes.

        Without ``ax``, the new figure has `plot_gain` below.
        """
        if ax is not None:
            return _plots.plot_scores(self.train_sizes, self._means(), self.metric, ax)

        above, below = _plots.subplots(n_panels=2, height=6, sharex=True)
        self.plot(above)
        above.set_xlabel("")

        self.plot_gain(below)
        below.get_legend().remove()
        return above

    def plot_gain(self, ax: Any = None) -> Any:
        """Draw each arm's paired gain over "standard", with its interval; return the axes."""
        return _plots.plot_gains(self.train_sizes, self.gains, self.metric, ax)

    def _means(self) -> dict[str, Array]:
        means = {}
        for arm, scores in self.scores.items():
            means[arm] = np.average(scores, axis=1, weights=self.shares)
        return means

    def _tables(self) -> list[Table]:
        means = self._means()
        scores = [[f"{self.metric} by training rows", *means]]
        gains = {}

        for k, size in enumerate(self.train_sizes):
            cells = [f"{by_size[k]:.4g}" for by_size in means.values()]
            scores.append([str(size), *cells])
            gains[str(size)] = Difference._make(self.gains["lupi"][k])
        return [scores, difference_table("lupi - standard", gains)]
