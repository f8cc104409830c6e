"""The results of the comparisons: their tables, verdicts and plots.

Each is a `Report`, which prints as its ``_tables`` followed by its ``_conclusions``.
"""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import as_columns, take
from sidelearn._targets.base import CalibrationData, Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.survival import Survival
from sidelearn._typing import Array, Data
from sidelearn._validation import features, spelling
from sidelearn.model_selection import _plots as plots
from sidelearn.model_selection import _statistics
from sidelearn.model_selection._statistics import Difference, Interval, PairedScores, RowScores
from sidelearn.model_selection._study import Study, Trials

_NEGLIGIBLE = 0.01  # a gain under this share of the reference's score counts as no effect
# Their values by row refer to the spread or the error of the whole test set.
_NO_MEAN_IN_A_SUBGROUP = ("r2", "neg_root_mean_squared_error")
_MIN_ROWS_FOR_AN_OUTLIER = 15  # among fewer, chance often gives one row half of the error
_MAX_SUBGROUPS = 50
_MAX_LISTED_COLUMNS = 10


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
    def _from_trials(cls, study: Study, trials: Trials, baselines: Any, **fields: Any) -> Self:
        """Return the result under the first metric, which holds those under the others."""
        rows, losses = study.rows, study.losses(trials)
        fields["predictions"] = {arm: study.mean_predictions(trials[arm]) for arm in trials}
        fields["y"] = rows.by_given_row(rows.labels_with_gaps).copy()
        fields |= {"classes": rows.classes, "baselines": tuple(baselines or ())}
        results = [cls(**vars(study.paired_scores(trials, m)), **fields) for m in study.metrics]
        for result in results:
            result._target, result._losses = rows.target, losses
        results[0].further = tuple(results[1:])
        return results[0]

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
    def helps(self) -> bool:
        """Whether the arm with the side data significantly beats each control.

        That is "lupi" against "standard" and "shuffled", or "semi_supervised" against "supervised".
        """
        controls = (second for first, second in self._pairs if first == self._candidate)
        return all(self.difference(self._candidate, arm).low > 0 for arm in controls)

    @property
    def verdict(self) -> str:
        """The conclusion, under the first metric."""
        gain = self.difference(self._candidate, self._reference)
        change = f"{gain.mean:+.3g} (95% interval {_interval_text(gain)})"
        if self.helps:
            return f"{self._if_helps} {change}."
        if gain.low > 0:
            return (
                f"No evidence that {self._subject} helps: the gain of {change} is not clearly more "
                "than shuffled rows give."
            )
        if gain.high < 0:
            return f"{self._if_hurts} {change}."
        return self._verdict_without_gain(gain, f"the change of {change}")

    @property
    def times(self) -> Array | None:
        """For survival curves, the time of each column of the predictions."""
        if not isinstance(self._target, Survival):
            return None
        return np.append(0.0, self._target.times)

    def _gains(self) -> dict[str, Difference]:
        """Return each other arm's gain over the reference."""
        others = (arm for arm in self.scores if arm != self._reference)
        return {arm: self.difference(arm, self._reference) for arm in others}

    def _mean_and_deviation(self, arm: str) -> tuple[float, float]:
        scores = self.scores[arm]
        variance = np.cov(scores, aweights=self.shares) if len(scores) > 1 else np.nan
        return float(np.average(scores, weights=self.shares)), float(np.sqrt(variance))

    def _verdict_without_gain(self, gain: Difference, change: str) -> str:
        """Tell a null result from a test that could not have found a gain."""
        finer = self._target.loss_metric
        advice = "Use more rows." if finer == self.metric else f'Use scoring="{finer}", which can.'
        if self.predictions is not None:
            candidate, reference = (self.predictions[arm] for arm in self._pairs[0])
            if self.classes is not None and np.isin(np.nan_to_num(candidate), (0, 1)).all():
                advice = 'Use a model with predict_proba, and scoring="neg_brier_score".'
            elif np.array_equal(candidate, reference, equal_nan=True):
                return (
                    "No evidence of a gain: this model predicts exactly the same with and without "
                    f"{self._subject}, so it found no use for that. Another model might."
                )
            if self._target.is_unbounded and (verdict := _outlier_verdict(reference, self.y)):
                return verdict
        is_negligible = gain.high <= _NEGLIGIBLE * abs(self._mean_and_deviation(self._reference)[0])
        ties = np.mean(self.scores[self._candidate] == self.scores[self._reference])
        if not _statistics.has_spread(gain) or (is_negligible and ties >= 0.5):
            return (
                f"No evidence either way: {self.metric} cannot tell the arms apart, as their "
                f"difference is the same on most splits. {advice}"
            )
        if is_negligible:
            return f"No effect: {change} rules out a gain of even 1% of the score."
        return f"No evidence either way: {change} may be nothing or a useful gain."

    def _tables(self) -> list[Table]:
        scores = [["arm"], *([arm] for arm in self.scores)]
        differences = []
        for metric, result in self.by_metric.items():
            scores[0] += [metric, "std. dev.", "95% interval"]
            for row, (arm, interval) in zip(scores[1:], result.intervals.items(), strict=True):
                mean, deviation = result._mean_and_deviation(arm)
                row += [f"{mean:.4g}", f"{deviation:.2g}", _interval_text(interval)]
            heading = f"difference in {metric}" if self.further else "difference"
            differences.append(_difference_table(heading, result.differences))
        return [scores, *differences]

    def _conclusions(self) -> list[str]:
        better = [arm for arm in self.baselines if self.difference(self._candidate, arm).high < 0]
        warnings = [f"The baseline {arm!r} beats {self._candidate!r}." for arm in better]
        return [*warnings, self.verdict]

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score, and its gain over the first arm.

        With several metrics, the index is the metric and then the arm.
        """
        rows = {}
        for metric, result in self.by_metric.items():
            gains = {self._reference: Difference(0.0, 0.0, 0.0, 1.0)} | result._gains()
            for arm in self.scores:
                rows[metric, arm] = (*result._mean_and_deviation(arm), *gains[arm])
        frame = _frame(rows, ["metric", "arm"], ["mean", "std", "gain", "low", "high", "p_value"])
        return frame if self.further else frame.droplevel("metric")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's gain over the first, by split and with its interval; return the axes."""
        reference = self.scores[self._reference]
        gains = {arm: (self.scores[arm] - reference, gain) for arm, gain in self._gains().items()}
        label = f"gain in {self.metric} over the {self._reference} model"
        return plots.plot_differences(gains, label, plots.arm_colors(list(self.scores)), ax)

    def by_subgroup(self, column: Data) -> "SubgroupScores":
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
        scores, metric = self._losses, self._target.loss_metric
        if self.row_scores is not None and self.metric not in _NO_MEAN_IN_A_SUBGROUP:
            scores, metric = self.row_scores, self.metric
        result = SubgroupScores({}, {}, {}, metric)
        for value, positions in _subgroups(column, len(self.y), scores.rows).items():
            part = scores.subset(positions)
            weights = np.bincount(part.splits, part.weights)
            shares = weights / weights.sum()
            result.sizes[value] = len(np.unique(np.asarray(part.rows)))
            own = {arm: part.difference(arm, None, shares) for arm in part.values}
            result.intervals[value] = {a: _statistics.as_interval(own[a], metric) for a in own}
            result.gains[value] = part.difference(self._candidate, self._reference, shares)
        return result

    def calibration(self, horizon: Any = None) -> "CalibrationLines":
        """Return each arm's calibration slope and intercept, from its held-out predictions.

        Parameters
        ----------
        horizon : float or duration, optional
            For survival curves, the time whose risk is checked. None is the median event's.
        """
        slopes, intercepts = {}, {}
        for arm, (data, groups) in self._calibration_data(horizon).items():
            slopes[arm], intercepts[arm] = _statistics.calibration_line(data, groups)
        return CalibrationLines(slopes, intercepts, data.titles[0])

    def plot_calibration(self, ax: Any = None, *, horizon: Any = None) -> Any:
        """Draw each arm's held-out predictions against what was observed, and return the axes.

        Two classes show the risk of the second, more classes the confidence in the likeliest, a
        regression the target, and survival curves the risk by the ``horizon`` of `calibration`.
        """
        return plots.plot_calibration(self._calibration_data(horizon), ax)

    def _calibration_data(self, horizon: Any) -> dict[str, tuple[CalibrationData, Array]]:
        """Return by arm the predicted and observed values of the tested rows, and their groups."""
        if self.predictions is None or self.y is None:
            raise ValueError("This result holds no predictions. Run the comparison again.")
        if horizon is not None and self.times is None:
            raise ValueError("horizon is for survival curves, and these are none. Leave it out.")
        groups, weights = np.arange(len(self.y)), np.ones(len(self.y))
        if (losses := self._losses) is not None:
            groups[losses.rows] = losses.groups
            # A row of a frequency table was tested as many samples, and each sample counts once.
            pairs, first = np.unique(np.c_[losses.rows, losses.groups], axis=0, return_index=True)
            weights[:] = np.bincount(pairs[:, 0], take(losses.weights, first), len(self.y))
        found: dict[str, tuple[CalibrationData, Array]] = {}
        for arm, values in self.predictions.items():
            predictions = as_columns(values)
            if self._target.is_complete(predictions):
                tested = ~np.isnan(predictions[:, 0])
                y = self.y[tested]
                data = self._target.calibration_data(predictions[tested], y, horizon, tested)
                known = data.weights > 0  # not censored before the horizon
                data = data._replace(predicted=data.predicted[known], observed=data.observed[known])
                data = data._replace(weights=(data.weights * weights[tested])[known])
                found[arm] = (data, groups[tested][known])
        return found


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
        return self.difference("lupi", "standard").mean / gap.mean if gap.low > 0 else np.nan

    def _tables(self) -> list[Table]:
        columns = [[name, f"{r2:.2f}"] for name, r2 in self.transfer_scores.items()]
        if (n_others := len(columns) - _MAX_LISTED_COLUMNS) > 1:
            columns.sort(key=lambda row: -np.nan_to_num(float(row[1]), nan=-np.inf))
            others = [f"{n_others} more, in transfer_scores", f"<= {columns[-n_others][1]}"]
            columns[-n_others:] = [others]
        transfers = [[["privileged column", "held-out R2"], *columns]] if columns else []
        return super()._tables() + transfers

    def _conclusions(self) -> list[str]:
        share = self.gap_recovered
        recovered = "undefined, as that gap is within noise" if np.isnan(share) else f"{share:.0%}"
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

    def _means(self) -> dict[str, Array]:
        return {arm: np.average(scores, 1, self.shares) for arm, scores in self.scores.items()}

    def _tables(self) -> list[Table]:
        sizes = list(map(str, self.train_sizes))
        columns = [[f"{mean:.4g}" for mean in means] for means in self._means().values()]
        rows = [list(row) for row in zip(sizes, *columns, strict=True)]
        gains = dict(zip(sizes, map(Difference._make, self.gains["lupi"]), strict=True))
        heading = [f"{self.metric} by training rows", *self.scores]
        return [[heading, *rows], _difference_table("lupi - standard", gains)]

    def to_frame(self) -> Any:
        """Return a pandas table of mean scores, by training size and arm."""
        frame = import_extra("pandas", "examples").DataFrame(self._means(), index=self.train_sizes)
        return frame.rename_axis("train_size")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's mean score against the training size, and return those axes.

        Without ``ax``, the new figure has `plot_gain` below.
        """
        if ax is None:
            ax, below = plots.subplots(2, 6, sharex=True)
            self.plot_gain(below).get_legend().remove()
        return plots.plot_scores(self.train_sizes, self._means(), self.metric, ax)

    def plot_gain(self, ax: Any = None) -> Any:
        """Draw each arm's paired gain over "standard", with its interval; return the axes."""
        return plots.plot_gains(self.train_sizes, self.gains, self.metric, ax)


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

    def _ranked(self) -> dict[str, Difference]:
        return dict(sorted(self.importances.items(), key=lambda item: -item[1].mean))

    def _tables(self) -> list[Table]:
        return [_difference_table(f"{self.metric} lost without", self._ranked())]

    def _conclusions(self) -> list[str]:
        needed = [name for name, loss in self._ranked().items() if loss.low > 0]
        if needed:
            return [f"The model is significantly worse without: {', '.join(needed)}."]
        return ["None is clearly needed by itself. Group the columns that stand in for each other."]

    def to_frame(self) -> Any:
        """Return a pandas table of each column's or group's mean, low, high and p_value."""
        return _frame(self.importances, ["column"], Difference._fields)

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses, largest first, by split and with their intervals; return the axes."""
        losses = {name: (self.losses[name], loss) for name, loss in self._ranked().items()}
        return plots.plot_differences(losses, f"{self.metric} lost without it", {}, ax)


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
            cells = [str(self.sizes[value]), *scores, f"{gain.mean:+.3g}", _interval_text(gain)]
            rows.append([str(value), *cells])
        return [rows]

    def _conclusions(self) -> list[str]:
        return ["The intervals are not corrected for the number of subgroups."]

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's score and interval, by subgroup and arm."""
        rows: dict[Any, Any] = {}
        for value, scores in self.intervals.items():
            rows |= {(value, arm): (self.sizes[value], *scores[arm]) for arm in scores}
        return _frame(rows, ["subgroup", "arm"], ["rows", *Interval._fields])


@dataclass(repr=False, eq=False)
class CalibrationLines(Report):
    """The result of a comparison's ``calibration``. Probabilities are on the logit scale.

    Attributes
    ----------
    slopes : dict of str to (mean, low, high)
        By arm, the slope of the outcome on the prediction. Under 1, predictions are too extreme.
    intercepts : dict of str to (mean, low, high)
        What must be added to every prediction, with the slope held at 1. Under 0, they are too
        high.
    subject : str
        What was checked.
    """

    slopes: dict[str, Interval]
    intercepts: dict[str, Interval]
    subject: str

    def _tables(self) -> list[Table]:
        rows = [["arm", "slope", "95% interval", "intercept", "95% interval"]]
        for arm, slope in self.slopes.items():
            intercept = self.intercepts[arm]
            cells = [f"{slope.mean:.2f}", _interval_text(slope)]
            rows.append([arm, *cells, f"{intercept.mean:.3g}", _interval_text(intercept)])
        return [rows]

    def _conclusions(self) -> list[str]:
        return [f"Of the {self.subject}. Perfect is a slope of 1 and an intercept of 0."]

    def to_frame(self) -> Any:
        """Return a pandas table of each arm's slope and intercept, with their intervals."""
        rows = {arm: (*slope, *self.intercepts[arm]) for arm, slope in self.slopes.items()}
        columns = [name + end for name in ("slope", "intercept") for end in ("", "_low", "_high")]
        return _frame(rows, ["arm"], columns)


def _outlier_verdict(predictions: Array, y: Any) -> str | None:
    """Name a row whose squared error outweighs that of all others, and so decides a score."""
    losses = np.nan_to_num(predictions - y) ** 2
    row = int(losses.argmax())
    if losses[row] <= losses.sum() / 2 or np.count_nonzero(losses) < _MIN_ROWS_FOR_AN_OUTLIER:
        return None
    return (
        f"No evidence either way: row {row}, whose target is {y[row]:.12g}, has "
        f"{losses[row] / losses.sum():.0%} of the squared error, and decides the scores. Check "
        "it, and compare again without it."
    )


def _subgroups(column: Data, n_rows: int, tested: Array | None) -> dict[Any, Array]:
    """Return for each of a column's values, in order, its positions among the ``tested`` rows."""
    cells = np.asarray(column).astype(object)
    if cells.ndim != 1:
        raise ValueError(
            f'column has shape {cells.shape}. Pass a value for each row, as X["site"].'
        )
    features.check_length("column", len(cells), n_rows)
    cells = np.where(spelling.is_missing(cells), "missing", cells)[tested]
    values = sorted(set(cells), key=_order)
    if len(values) > _MAX_SUBGROUPS:
        raise ValueError(
            f"column has {len(values):,} values, and a table takes at most {_MAX_SUBGROUPS}. Merge "
            "them, or cut a quantity into ranges."
        )
    return {value: np.flatnonzero([cell == value for cell in cells]) for value in values}


def _order(value: Any) -> tuple[float, str]:
    start = getattr(value, "left", value)  # of a range that pandas cut
    return (float(start), "") if isinstance(start, Real) else (np.inf, str(value))


def _interval_text(estimate: Difference | Interval) -> str:
    form = "+.3g" if isinstance(estimate, Difference) else ".3g"
    text = f"{estimate.low:{form}} to {estimate.high:{form}}"
    return text if _statistics.has_spread(estimate) else "no variation"


def _difference_table(heading: str, found: dict[str, Difference]) -> Table:
    rows = [[k, f"{d.mean:+.3g}", _interval_text(d), f"{d.p_value:.3f}"] for k, d in found.items()]
    return [[heading, "mean", "95% interval", "p"], *rows]


def _frame(rows: dict[Any, Any], index: list[str], columns: Any) -> Any:
    """Return a pandas table from a dict of rows. Their keys are tuples if ``index`` names two."""
    pandas = import_extra("pandas", "examples")
    labels = pandas.Index(list(rows)).set_names(index)
    return pandas.DataFrame(list(rows.values()), labels, list(columns))
