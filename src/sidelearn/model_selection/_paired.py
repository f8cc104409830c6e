"""Scores of several arms on the same splits, and what all comparisons of arms share."""

from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.targets.base import Target
from sidelearn._core.targets.classes import Classes
from sidelearn._core.targets.values import Values
from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array
from sidelearn.model_selection._plots import arm_colors, plot_calibration, plot_differences
from sidelearn.model_selection._report import Report, Table, difference_table, interval_text
from sidelearn.model_selection._statistics import (
    Difference,
    RowScores,
    difference_by_split,
    has_spread,
)

_NEGLIGIBLE = 0.01  # a gain under this share of the reference's score counts as no effect
_MIN_ROWS_FOR_A_WILD_ONE = 15  # among fewer, chance often gives one row half of the error


@dataclass(repr=False, eq=False)
class PairedScores(Report):
    """The scores of several arms on the same splits, and the test of their differences."""

    scores: dict[str, Array]
    test_to_train: float
    metric: str = "score"
    _: KW_ONLY
    row_scores: RowScores | None = None
    shares: Array | None = None  # of the splits, where their test sets differ much in size

    @property
    def test(self) -> str:
        """The test behind the intervals: "rows" or "splits"."""
        return "splits" if self.row_scores is None else "rows"

    def difference(self, first: str, second: str) -> Difference:
        """Return by how much one arm beats another: ``mean, low, high, p_value``."""
        if self.row_scores is not None:
            return self.row_scores.difference(first, second, self.shares)
        scores = (self.scores[first], self.scores[second])
        return difference_by_split(*scores, self.test_to_train, self.shares)

    def _spread(self, arm: str) -> tuple[float, float]:
        """Return the mean and the standard deviation of an arm's scores."""
        scores = self.scores[arm]
        variance = np.cov(scores, aweights=self.shares)
        return float(np.average(scores, weights=self.shares)), float(np.sqrt(variance))


@dataclass(repr=False, eq=False)
class Comparison(PairedScores):
    """Asks whether the arm ``_candidate`` beats the arm ``_reference``."""

    _: KW_ONLY
    predictions: dict[str, Array] | None = None
    y: Array | None = None
    classes: Array | None = None
    baselines: tuple[str, ...] = ()
    further: tuple[Self, ...] = ()

    _candidate: ClassVar[str]
    _reference: ClassVar[str]
    _pairs: ClassVar[tuple[tuple[str, str], ...]]

    @property
    def by_metric(self) -> dict[str, Self]:
        """The same comparison under each metric. The first is this one."""
        return {result.metric: result for result in (self, *self.further)}

    @property
    def differences(self) -> dict[str, Difference]:
        """Paired differences, named "first - second": ``mean, low, high, p_value``.

        The intervals have 95% confidence, and the p-values are two-sided.
        """
        pairs = [*self._pairs, *((self._candidate, name) for name in self.baselines)]
        return {f"{a} - {b}": self.difference(a, b) for a, b in pairs}

    @property
    def verdict(self) -> str:
        """The conclusion, under the first metric."""
        raise NotImplementedError

    def _target(self) -> Target:
        """Return what was predicted. A result that holds no predictions passes for classes."""
        is_regression = self.predictions is not None and self.classes is None
        return Values() if is_regression else Classes(self.classes)

    def _change(self) -> str:
        gain = self.difference(self._candidate, self._reference)
        return f"{gain.mean:+.3g} (95% interval {interval_text(gain)})"

    def _verdict_without_gain(self, subject: str) -> str:
        """Tell a null result from a test that could not have found a gain."""
        gain = self.difference(self._candidate, self._reference)
        if self._predict_alike():
            return (
                "No evidence of a gain: this model predicts exactly the same with and without "
                f"{subject}, so it found no use for that. Another model might."
            )
        if doubt := self._deciding_row():
            return doubt
        change = f"the change of {self._change()}"
        is_negligible = gain.high <= _NEGLIGIBLE * abs(self._spread(self._reference)[0])
        ties = np.mean(self.scores[self._candidate] == self.scores[self._reference])
        if not has_spread(gain) or (is_negligible and ties >= 0.5):
            return (
                f"No evidence either way: {self.metric} cannot tell the arms apart, as their "
                f"difference is the same on most splits. {self._finer_metric()}"
            )
        if is_negligible:
            return f"No effect: {change} rules out a gain of even 1% of the score."
        return f"No evidence either way: {change} may be nothing or a useful gain."

    def _deciding_row(self) -> str | None:
        """Name a row whose squared error outweighs that of all others, and so decides a score."""
        if self.predictions is None or self.y is None or not self._target().is_unbounded:
            return None
        losses = np.nan_to_num(self.predictions[self._reference] - self.y) ** 2
        row = int(losses.argmax())
        if losses[row] <= losses.sum() / 2 or np.count_nonzero(losses) < _MIN_ROWS_FOR_A_WILD_ONE:
            return None
        return (
            f"No evidence either way: row {row}, whose target is {self.y[row]:.12g}, has "
            f"{losses[row] / losses.sum():.0%} of the squared error, and decides the scores. Check "
            "it, and compare again without it."
        )

    def _gives_mere_labels(self) -> bool:
        if self.predictions is None or self.classes is None:
            return False
        values = self.predictions[self._candidate]
        return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())

    def _predict_alike(self) -> bool:
        """Tell whether the two arms agree on every row, in more than a mere label."""
        if self.predictions is None or self._gives_mere_labels():
            return False
        first = self.predictions[self._candidate]
        return np.array_equal(first, self.predictions[self._reference], equal_nan=True)

    def _finer_metric(self) -> str:
        if self._gives_mere_labels():
            return 'Use a model with predict_proba, and scoring="neg_brier_score".'
        finer = self._target().loss_metric
        return "Use more rows." if finer == self.metric else f'Use scoring="{finer}", which can.'

    def _tables(self) -> list[Table]:
        results = self.by_metric.values()
        heading = [cell for result in results for cell in (result.metric, "std. dev.")]
        scores = [["arm", *heading]]
        for arm in self.scores:
            spreads = (result._spread(arm) for result in results)
            pairs = [(f"{mean:.4g}", f"{deviation:.2g}") for mean, deviation in spreads]
            scores.append([arm, *chain(*pairs)])
        titles = [f"difference in {r.metric}" if self.further else "difference" for r in results]
        return [scores, *map(difference_table, titles, (r.differences for r in results))]

    def _conclusions(self) -> list[str]:
        better = [
            name for name in self.baselines if self.difference(self._candidate, name).high < 0
        ]
        return [
            *(f"The baseline {name!r} beats {self._candidate!r}." for name in better),
            self.verdict,
        ]

    def _gains(self) -> dict[str, Difference]:
        others = (arm for arm in self.scores if arm != self._reference)
        return {arm: self.difference(arm, self._reference) for arm in others}

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score, and its gain over the first arm.

        With several metrics, the index is the metric and then the arm.
        """
        pandas = import_extra("pandas", "examples")
        frames = {}
        for metric, result in self.by_metric.items():
            gains = {self._reference: Difference(0.0, 0.0, 0.0, 1.0)} | result._gains()
            rows = [(*result._spread(arm), *gains[arm]) for arm in result.scores]
            columns = ["mean", "std", "gain", "low", "high", "p_value"]
            frames[metric] = pandas.DataFrame(
                rows, pandas.Index(list(result.scores), name="arm"), columns
            )
        return pandas.concat(frames, names=["metric"]) if self.further else frames[self.metric]

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's gain over the first, by split and with its interval; return the axes."""
        reference = self.scores[self._reference]
        gains = {arm: (self.scores[arm] - reference, gain) for arm, gain in self._gains().items()}
        label = f"gain in {self.metric} over the {self._reference} model"
        return plot_differences(gains, label, arm_colors(list(self.scores)), ax)

    def plot_calibration(self, ax: Any = None) -> Any:
        """Draw each arm's held-out predictions against what happened, and return the axes.

        Two classes show the risk of the second, more classes the confidence in the likeliest, and
        a regression the target.
        """
        if self.predictions is None or self.y is None:
            raise ValueError("This result holds no predictions. Run the comparison again.")
        return plot_calibration(self.predictions, self.y, self._target(), ax)
