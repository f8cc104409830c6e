"""Scores of several arms on the same splits, and what all comparisons of arms share."""

from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.report import Report, Table
from sidelearn._data.survival import Survival
from sidelearn._data.targets import CalibrationData, Classes, Target, Values
from sidelearn._runtime import import_extra
from sidelearn._typing import Array, Data
from sidelearn.model_selection._calibration import CalibrationLines, fit_lines, held_out_claims
from sidelearn.model_selection._plots import arm_colors, plot_calibration, plot_differences
from sidelearn.model_selection._report import difference_table, interval_text, range_text
from sidelearn.model_selection._statistics import (
    Difference,
    Interval,
    RowScores,
    as_interval,
    difference_by_split,
    has_spread,
)
from sidelearn.model_selection._subgroups import SubgroupScores, score_subgroups

_NEGLIGIBLE = 0.01  # a gain under this share of the reference's score counts as no effect
# Their values by row refer to the spread or the error of the whole test set.
_NO_MEAN_IN_A_SUBGROUP = ("r2", "neg_root_mean_squared_error")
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

    @property
    def intervals(self) -> dict[str, Interval]:
        """Each arm's own score, with its 95% interval: ``mean, low, high``.

        They overlap even where a paired difference is clear, so compare arms by that.
        """
        return {arm: as_interval(self._own_score(arm), self.metric) for arm in self.scores}

    def _own_score(self, arm: str) -> Difference:
        if self.row_scores is not None:
            return self.row_scores.difference(arm, None, self.shares)
        scores = self.scores[arm]
        return difference_by_split(scores, 0 * scores, self.test_to_train, self.shares)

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
    _predicted: Target | None = None
    _losses: RowScores | None = None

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
        if self._predicted is not None:
            return self._predicted
        is_regression = self.predictions is not None and self.classes is None
        return Values() if is_regression else Classes(self.classes)

    @property
    def times(self) -> Array | None:
        """For survival curves, the time of each column of the predictions."""
        target = self._target()
        return np.append(0.0, target.times) if isinstance(target, Survival) else None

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

    def _score_cells(self, arm: str) -> list[str]:
        mean, deviation = self._spread(arm)
        interval = as_interval(self._own_score(arm), self.metric)
        return [f"{mean:.4g}", f"{deviation:.2g}", range_text(interval)]

    def _tables(self) -> list[Table]:
        results = self.by_metric.values()
        heading = [
            cell for result in results for cell in (result.metric, "std. dev.", "95% interval")
        ]
        scores = [["arm", *heading]]
        for arm in self.scores:
            scores.append([arm, *chain(*(result._score_cells(arm) for result in results))])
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

    def by_subgroup(self, column: Data) -> SubgroupScores:
        """Return the scores and the gain among the rows of each value of a column, with no new fit.

        A metric that is no plain mean over rows, such as AUC or R², gives way to the negated loss:
        the Brier score or the squared error.

        Parameters
        ----------
        column : array-like of shape (n_samples,)
            Such as the site or the sex, row for row with ``X``. It may have up to 50 values.
        """
        if self._losses is None or self.y is None:
            raise ValueError("This result holds no scores by row. Run the comparison again.")
        scores, metric = self._losses, self._target().loss_metric
        if self.row_scores is not None and self.metric not in _NO_MEAN_IN_A_SUBGROUP:
            scores, metric = self.row_scores, self.metric
        pair = (self._candidate, self._reference)
        return score_subgroups(scores, metric, pair, column, len(self.y))

    def calibration(self, horizon: Any = None) -> CalibrationLines:
        """Return each arm's calibration slope and intercept, from its held-out predictions.

        Parameters
        ----------
        horizon : float or duration, optional
            For survival curves, the time whose risk is checked. None is the median event's.
        """
        return fit_lines(self._claims(horizon))

    def plot_calibration(self, ax: Any = None, *, horizon: Any = None) -> Any:
        """Draw each arm's held-out predictions against what observed, and return the axes.

        Two classes show the risk of the second, more classes the confidence in the likeliest, a
        regression the target, and survival curves the risk by the ``horizon`` of `calibration`.
        """
        return plot_calibration(self._claims(horizon), ax)

    def _claims(self, horizon: Any) -> dict[str, tuple[CalibrationData, Array]]:
        if self.predictions is None or self.y is None:
            raise ValueError("This result holds no predictions. Run the comparison again.")
        if horizon is not None and self.times is None:
            raise ValueError("horizon is for survival curves, and these are none. Leave it out.")
        return held_out_claims(self.predictions, self.y, self._target(), self._losses, horizon)
