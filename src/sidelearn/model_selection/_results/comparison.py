"""A comparison of arms on the same splits, and its verdict on the side data."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._solvers.arrays import as_columns, take
from sidelearn._targets.base import CalibrationData, Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.survival import Survival
from sidelearn._typing import Array, Data
from sidelearn.model_selection import _plots
from sidelearn.model_selection._results.calibration import CalibrationLines, calibration_line
from sidelearn.model_selection._results.formatting import as_frame, difference_table, interval_text
from sidelearn.model_selection._results.subgroups import (
    SubgroupScores,
    read_column,
    score_subgroups,
)
from sidelearn.model_selection._statistics import Difference, PairedScores, RowScores, has_spread
from sidelearn.model_selection._study import Study, Trials

_NEGLIGIBLE = 0.01  # a gain under this share of the reference's score counts as no effect
# Their values by row refer to the spread or the error of the whole test set.
_NO_MEAN_IN_A_SUBGROUP = ("r2", "neg_root_mean_squared_error")
_MIN_ROWS_FOR_AN_OUTLIER = 15  # among fewer, chance often gives one row half of the error
_MAX_LISTED_COLUMNS = 10  # so that the verdict stays on the screen


@dataclass(repr=False, eq=False)
class Comparison(PairedScores, Report):
    """What both comparisons share. They ask whether the arm ``_candidate`` beats ``_reference``."""

    _: KW_ONLY
    predictions: dict[str, Array] | None = None
    y: Array | None = None
    classes: Array | None = None
    baselines: tuple[str, ...] = ()
    further: tuple[Self, ...] = ()  # the same comparison under the other metrics
    _target: Target = field(default_factory=Classes, init=False)  # the kind of y
    _losses: RowScores | None = field(default=None, init=False)  # negated, of each test row

    _candidate: ClassVar[str]
    _reference: ClassVar[str]
    _pairs: ClassVar[tuple[tuple[str, str], ...]]  # to report; candidate and reference first
    _subject: ClassVar[str]  # this and the next two are words of the verdict
    _if_helps: ClassVar[str]
    _if_hurts: ClassVar[str]

    @classmethod
    def _from_trials(cls, study: Study, trials: Trials, baselines: Any, **own_fields: Any) -> Self:
        """Return the result under the first metric, which holds those under the others."""
        rows = study.rows
        y = rows.by_given_row(rows.labels_with_missing).copy()
        predictions = {arm: study.mean_predictions(trials[arm]) for arm in trials}
        losses = study.losses(trials)

        results = []
        for metric in study.metrics:
            paired = study.paired_scores(trials, metric)
            result = cls(
                scores=paired.scores,
                test_to_train=paired.test_to_train,
                metric=paired.metric,
                row_scores=paired.row_scores,
                shares=paired.shares,
                predictions=predictions,
                y=y,
                classes=rows.classes,
                baselines=tuple(baselines or ()),
                **own_fields,
            )
            result._target = rows.target
            result._losses = losses
            results.append(result)

        first, *further = results
        first.further = tuple(further)
        return first

    @property
    def by_metric(self) -> dict[str, Self]:
        """The same comparison under each metric. The first is this one."""
        return {result.metric: result for result in (self, *self.further)}

    @property
    def differences(self) -> dict[str, Difference]:
        """Paired differences, named "first - second": ``mean, low, high, p_value``.

        The intervals have 95% confidence, and the p-values are two-sided.
        """
        pairs = list(self._pairs)
        pairs += [(self._candidate, baseline) for baseline in self.baselines]
        return {f"{first} - {second}": self.difference(first, second) for first, second in pairs}

    @property
    def times(self) -> Array | None:
        """For survival curves, the time of each column of the predictions."""
        if not isinstance(self._target, Survival):
            return None
        return np.append(0.0, self._target.times)

    # The verdict

    @property
    def helps(self) -> bool:
        """Whether the arm with the side data significantly beats each control.

        That is "lupi" against "standard" and "shuffled", or "semi_supervised" against "supervised".
        """
        controls = [second for first, second in self._pairs if first == self._candidate]
        return all(self.difference(self._candidate, arm).low > 0 for arm in controls)

    @property
    def verdict(self) -> str:
        """The conclusion, under the first metric."""
        gain = self.difference(self._candidate, self._reference)
        change = f"{gain.mean:+.3g} (95% interval {interval_text(gain)})"

        if self.helps:
            return f"{self._if_helps} {change}."
        if gain.low > 0:
            return (
                f"No evidence that {self._subject} helps: the gain of {change} is not clearly more "
                "than shuffled rows give."
            )
        if gain.high < 0:
            return f"{self._if_hurts} {change}."
        return self._verdict_on_predictions() or self._verdict_without_gain(gain, change)

    def _verdict_on_predictions(self) -> str | None:
        """Say why no metric could have shown a gain, if the predictions tell."""
        if self.predictions is None or self._has_hard_predictions():
            return None

        candidate = self.predictions[self._candidate]
        reference = self.predictions[self._reference]
        if np.array_equal(candidate, reference, equal_nan=True):
            return (
                "No evidence of a gain: this model predicts exactly the same with and without "
                f"{self._subject}, so it found no use for that. Another model might."
            )

        if self._target.is_unbounded:
            return _outlier_verdict(reference, self.y)
        return None

    def _verdict_without_gain(self, gain: Difference, change: str) -> str:
        """Tell a null result from a test that could not have found a gain."""
        reference_score, _ = self._mean_and_deviation(self._reference)
        is_negligible = gain.high <= _NEGLIGIBLE * abs(reference_score)
        is_tied = self.scores[self._candidate] == self.scores[self._reference]
        is_mostly_tied = np.mean(is_tied) >= 0.5

        if not has_spread(gain) or (is_negligible and is_mostly_tied):
            return (
                f"No evidence either way: {self.metric} cannot tell the arms apart, as their "
                f"difference is the same on most splits. {self._advice_on_ties()}"
            )
        if is_negligible:
            return f"No effect: the change of {change} rules out a gain of even 1% of the score."
        return f"No evidence either way: the change of {change} may be nothing or a useful gain."

    def _advice_on_ties(self) -> str:
        if self._has_hard_predictions():
            return 'Use a model with predict_proba, and scoring="neg_brier_score".'

        finer_metric = self._target.loss_metric
        if finer_metric == self.metric:
            return "Use more rows."
        return f'Use scoring="{finer_metric}", which can.'

    def _has_hard_predictions(self) -> bool:
        """Tell whether the candidate is a classifier whose probabilities are all 0 or 1."""
        if self.predictions is None or self.classes is None:
            return False

        proba = np.nan_to_num(self.predictions[self._candidate])
        return bool(np.isin(proba, (0, 1)).all())

    # Tables and plots

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score, and its gain over the first arm.

        With several metrics, the index is the metric and then the arm.
        """
        no_gain = Difference(mean=0.0, low=0.0, high=0.0, p_value=1.0)

        rows = {}
        for metric, result in self.by_metric.items():
            gains = result._gains()
            for arm in self.scores:
                mean, deviation = result._mean_and_deviation(arm)
                rows[metric, arm] = (mean, deviation, *gains.get(arm, no_gain))

        frame = as_frame(
            rows,
            index=["metric", "arm"],
            columns=["mean", "std", "gain", "low", "high", "p_value"],
        )
        if self.further:
            return frame
        return frame.droplevel("metric")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's gain over the first, by split and with its interval; return the axes."""
        reference = self.scores[self._reference]
        return _plots.plot_differences(
            self._gains(),
            by_split={arm: scores - reference for arm, scores in self.scores.items()},
            label=f"gain in {self.metric} over the {self._reference} model",
            colors=_plots.arm_colors(list(self.scores)),
            ax=ax,
        )

    def _gains(self) -> dict[str, Difference]:
        """Return each other arm's gain over the reference."""
        others = [arm for arm in self.scores if arm != self._reference]
        return {arm: self.difference(arm, self._reference) for arm in others}

    def _mean_and_deviation(self, arm: str) -> tuple[float, float]:
        """Return them for an arm's scores on the splits."""
        scores = self.scores[arm]
        mean = float(np.average(scores, weights=self.shares))
        if len(scores) < 2:
            return mean, np.nan

        variance = np.cov(scores, aweights=self.shares)
        return mean, float(np.sqrt(variance))

    def _tables(self) -> list[Table]:
        tables = [self._score_table()]
        for metric, result in self.by_metric.items():
            heading = "difference"
            if self.further:
                heading = f"difference in {metric}"
            tables.append(difference_table(heading, result.differences))
        return tables

    def _score_table(self) -> Table:
        """Return a row for each arm, with three columns for each metric."""
        heading = ["arm"]
        rows = {arm: [arm] for arm in self.scores}

        for metric, result in self.by_metric.items():
            heading += [metric, "std. dev.", "95% interval"]
            for arm, interval in result.intervals.items():
                mean, deviation = result._mean_and_deviation(arm)
                rows[arm] += [f"{mean:.4g}", f"{deviation:.2g}", interval_text(interval)]
        return [heading, *rows.values()]

    def _conclusions(self) -> list[str]:
        sentences = []
        for baseline in self.baselines:
            if self.difference(self._candidate, baseline).high < 0:
                sentences.append(f"The baseline {baseline!r} beats {self._candidate!r}.")

        sentences.append(self.verdict)
        return sentences

    # Subgroups and calibration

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

        if self.row_scores is None or self.metric in _NO_MEAN_IN_A_SUBGROUP:
            scores = self._losses
            metric = self._target.loss_metric
        else:
            scores = self.row_scores
            metric = self.metric

        return score_subgroups(
            scores,
            read_column(column, len(self.y)),
            metric=metric,
            candidate=self._candidate,
            reference=self._reference,
        )

    def calibration(self, horizon: Any = None) -> CalibrationLines:
        """Return each arm's calibration slope and intercept, from its held-out predictions.

        Parameters
        ----------
        horizon : float or duration, optional
            For survival curves, the time whose risk is checked. None is the median event's.
        """
        by_arm, groups = self._calibration_data(horizon)

        slopes = {}
        intercepts = {}
        for arm, data in by_arm.items():
            slopes[arm], intercepts[arm] = calibration_line(data, groups[arm])

        subject, _ = next(iter(by_arm.values())).titles
        return CalibrationLines(slopes, intercepts, subject)

    def plot_calibration(self, ax: Any = None, *, horizon: Any = None) -> Any:
        """Draw each arm's held-out predictions against what was observed, and return the axes.

        Two classes show the risk of the second, more classes the confidence in the likeliest, a
        regression the target, and survival curves the risk by the ``horizon`` of `calibration`.
        """
        by_arm, _ = self._calibration_data(horizon)
        return _plots.plot_calibration(by_arm, ax)

    def _calibration_data(
        self,
        horizon: Any,
    ) -> tuple[dict[str, CalibrationData], dict[str, Array]]:
        """Return by arm the predicted and observed values of the tested rows, and their groups."""
        if self.predictions is None or self.y is None:
            raise ValueError("This result holds no predictions. Run the comparison again.")
        if horizon is not None and self.times is None:
            raise ValueError("horizon is for survival curves, and these are none. Leave it out.")

        groups, weights = _groups_and_weights(self._losses, len(self.y))

        data_by_arm = {}
        groups_by_arm = {}
        for arm, values in self.predictions.items():
            predictions = as_columns(values)
            if not self._target.is_complete(predictions):
                continue

            tested = ~np.isnan(predictions[:, 0])
            data = self._target.calibration_data(
                predictions[tested],
                self.y[tested],
                horizon=horizon,
                rows=tested,
            )

            known = data.weights > 0  # not censored before the horizon
            groups_by_arm[arm] = groups[tested][known]
            data_by_arm[arm] = data._replace(
                predicted=data.predicted[known],
                observed=data.observed[known],
                weights=(data.weights * weights[tested])[known],
            )
        return data_by_arm, groups_by_arm


@dataclass(repr=False, eq=False)
class PrivilegedComparison(Comparison):
    """The result of `compare_privileged`.

    Attributes
    ----------
    scores : dict of str to ndarray
        The score on each split, by arm and baseline.
    test_to_train : float
        The ratio of test to labelled training rows, which corrects the test by split.
    metric : str
        The name of the score. `by_metric` has any others.
    transfer_scores : dict of str to float
        For KT and SKT, the mean held-out R² of each privileged column.
    predictions : dict of str to ndarray of shape (n_samples, n_classes) or (n_samples,)
        By arm, each row's probabilities or target, averaged over the splits that held it out. NaN
        where none did.
    y : ndarray of shape (n_samples,)
        What they predict. For times to an event, they are curves with a column for each of `times`.
    classes : ndarray or None
        The labels of their columns.
    """

    transfer_scores: dict[str, float] = field(default_factory=dict)

    _candidate = "lupi"
    _reference = "standard"
    _pairs = (
        ("lupi", "standard"),
        ("lupi", "shuffled"),
        ("shuffled", "standard"),
        ("all_features", "standard"),
    )
    _subject = "the privileged data"
    _if_helps = "The privileged data helps: it beats both controls, and adds"
    _if_hurts = "The privileged data hurts this model: it adds"

    @property
    def gap_recovered(self) -> float:
        """The share of the all-features gain that "lupi" gets; NaN if that is within noise."""
        gap = self.difference("all_features", "standard")
        if gap.low > 0:
            return self.difference("lupi", "standard").mean / gap.mean
        return np.nan

    def _tables(self) -> list[Table]:
        tables = super()._tables()
        if self.transfer_scores:
            tables.append(_transfer_table(self.transfer_scores))
        return tables

    def _conclusions(self) -> list[str]:
        share = self.gap_recovered
        recovered = f"{share:.0%}"
        if np.isnan(share):
            recovered = "undefined, as that gap is within noise"

        sentence = f"Share of the gap to all features recovered: {recovered}."
        return [sentence, *super()._conclusions()]


@dataclass(repr=False, eq=False)
class UnlabeledComparison(Comparison):
    """The result of `compare_unlabeled`.

    Attributes
    ----------
    scores : dict of str to ndarray
        The score on each split, by arm and baseline.
    test_to_train : float
        The ratio of test to labelled training rows, which corrects the test by split.
    metric : str
        The name of the score. `by_metric` has any others.
    predictions : dict of str to ndarray of shape (n_samples, n_classes) or (n_samples,)
        By arm, each row's probabilities or target, averaged over the splits that held it out. NaN
        where none did, as for an unlabelled row.
    y : ndarray of shape (n_samples,)
        What they predict. For times to an event, they are curves with a column for each of `times`.
    classes : ndarray or None
        The labels of their columns.
    """

    _candidate = "semi_supervised"
    _reference = "supervised"
    _pairs = (("semi_supervised", "supervised"),)
    _subject = "the unlabelled data"
    _if_helps = "The unlabelled rows help: they add"
    _if_hurts = "The unlabelled rows hurt this model: they add"


def _outlier_verdict(predictions: Array, y: Any) -> str | None:
    """Name a row whose squared error outweighs that of all others, and so decides a score."""
    losses = np.nan_to_num(predictions - y) ** 2
    if np.count_nonzero(losses) < _MIN_ROWS_FOR_AN_OUTLIER:
        return None

    row = int(losses.argmax())
    if losses[row] <= losses.sum() / 2:
        return None

    share = losses[row] / losses.sum()
    return (
        f"No evidence either way: row {row}, whose target is {y[row]:.12g}, has {share:.0%} of the "
        "squared error, and decides the scores. Check it, and compare again without it."
    )


def _groups_and_weights(losses: RowScores | None, n_rows: int) -> tuple[Array, Array]:
    """Return the group and the weight of each row that the user gave."""
    groups = np.arange(n_rows)
    if losses is None:
        return groups, np.ones(n_rows)
    groups[losses.rows] = losses.groups

    # A row of a frequency table was tested as many samples, and each sample counts once.
    samples = np.c_[losses.rows, losses.groups]
    distinct, first_tests = np.unique(samples, axis=0, return_index=True)
    weights = np.bincount(distinct[:, 0], take(losses.weights, first_tests), n_rows)
    return groups, weights


def _transfer_table(scores: dict[str, float]) -> Table:
    """List the privileged columns with their R², or of very many the best."""
    heading = ["privileged column", "held-out R2"]
    rows = [[name, f"{r2:.2f}"] for name, r2 in scores.items()]
    n_others = len(rows) - _MAX_LISTED_COLUMNS
    if n_others <= 1:
        return [heading, *rows]

    # Columns that print alike keep their order.
    rows.sort(key=lambda row: -np.nan_to_num(float(row[1]), nan=-np.inf))
    _, best_of_others = rows[_MAX_LISTED_COLUMNS]
    others = [f"{n_others} more, in transfer_scores", f"<= {best_of_others}"]
    return [heading, *rows[:_MAX_LISTED_COLUMNS], others]
