"""A policy's cost and decisions on other rows, beside testing nobody and testing everybody.

Every measure is the weighted mean of a number for each row, so one method gives all intervals, and
those of the paired differences too. The net benefit at the cutoff c is

    (true positives - false positives * c / (1 - c)) / rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._runtime import import_extra
from sidelearn._typing import Array
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._evaluation_plot import plot_evaluation
from sidelearn.two_stage._intervals import mean_with_interval

ARMS = ("nobody", "policy", "everybody")

# The measures that judge all rows. The first that applies is the one to judge by.
_COMPARED: tuple[str, ...] = ("net_benefit", "wrong", "squared_error")

_TITLES = {
    "cost": "cost for a row",
    "wrong": "share of wrong decisions",
    "net_benefit": "net benefit",
    "squared_error": "mean squared error",
}


@dataclass(repr=False, eq=False)
class PolicyEvaluation(Report):
    """The result of ``evaluate``: a policy on other rows, beside testing nobody and everybody.

    The intervals are at 95%, and are for the fitted model on further rows like these. Weights
    count as sampling weights, so their scale does not matter.

    Attributes
    ----------
    measures : dict of dict of ndarray of shape (3,)
        By measure and arm, the estimate and its lower and upper limits. The arms are "nobody",
        "policy" and "everybody". The measures are "cost", "wrong" (the share of wrong decisions),
        "sensitivity", "specificity" and "net_benefit". With more than two classes there is no net
        benefit, and each class has its "sensitivity for <class>" and "specificity for <class>". A
        regressor has no net benefit, and without a cutoff only "cost" and "squared_error".
    differences : dict of dict of ndarray of shape (3,)
        The same for the policy less "nobody" and less "everybody", in the measures that judge all
        rows. They are paired, and so surer than the arms' own intervals suggest.
    bought : dict of float
        For each test, the share of the rows for which the policy buys it.
    n_rows : int
        The number of rows that were scored.
    sentences : list of str
        The conclusions.
    """

    measures: dict[str, dict[str, Array]]
    differences: dict[str, dict[str, Array]]
    bought: dict[str, float]
    n_rows: int
    sentences: list[str]

    def _tables(self) -> list[Table]:
        measures = [["tested, with 95% intervals", *ARMS]]
        for name, by_arm in self.measures.items():
            cells = [_as_cell(by_arm[arm]) for arm in ARMS]
            measures.append([_TITLES.get(name, name), *cells])

        tests = [["test", "bought for"]]
        tests += [[str(name), f"{share:.1%}"] for name, share in self.bought.items()]
        return [measures, tests]

    def _conclusions(self) -> list[str]:
        return self.sentences

    def to_frame(self) -> Any:
        """Return a pandas table by arm, with each measure, "<measure>_low" and "<measure>_high"."""
        pandas = import_extra("pandas", "examples")

        columns = {}
        for name, by_arm in self.measures.items():
            estimates, lows, highs = np.transpose([by_arm[arm] for arm in ARMS])
            columns[name] = estimates
            columns[f"{name}_low"] = lows
            columns[f"{name}_high"] = highs
        return pandas.DataFrame(columns, pandas.Index(ARMS, name="arm"))

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's net benefit, or else its loss, against its cost. Return the axes."""
        name = next(iter(self.differences))
        return plot_evaluation(
            costs=self.measures["cost"],
            outcomes=self.measures[name],
            outcome_name=_TITLES[name],
            n_rows=self.n_rows,
            ax=ax,
        )


@dataclass(frozen=True)
class _Measure:
    """By arm, a number for each row. Its mean is taken over all rows, or over those ``among``."""

    values: dict[str, Array]
    bounds: tuple[float, float] = (0.0, 1.0)
    among: Array | None = None
    largest_change: float = 1.0  # between two arms, in one row


@dataclass(frozen=True)
class _Sample:
    """The weights and the group codes of the rows."""

    weights: Array
    groups: Array

    def share(self, marked: Array) -> float:
        return float(np.average(marked, weights=self.weights))

    def mean(self, values: Array, bounds: tuple[float, float], among: Array | None = None) -> Array:
        """Return the mean and the limits of its interval."""
        counted = self.weights > 0
        if among is not None:
            counted &= among

        return mean_with_interval(
            values[counted].astype(float),
            weights=self.weights[counted],
            groups=self.groups[counted],
            bounds=bounds,
        )

    def by_arm(self, measure: _Measure) -> dict[str, Array]:
        return {arm: self.mean(measure.values[arm], measure.bounds, measure.among) for arm in ARMS}

    def differences(self, measure: _Measure) -> dict[str, Array]:
        """Return the policy's mean less that of each other arm."""
        bounds = (-measure.largest_change, measure.largest_change)
        policy = measure.values["policy"].astype(float)
        others = ("nobody", "everybody")
        return {arm: self.mean(policy - measure.values[arm], bounds) for arm in others}


def evaluate_policy(
    *,
    y: Array,
    weights: Array,
    groups: Array | None,
    predictions: dict[str, Array],
    costs: dict[str, Array],
    bought: dict[str, Array],
    decision: Decision,
    classes: Array | None,
) -> PolicyEvaluation:
    """Judge each arm's ``predictions`` and ``costs``. ``y`` holds class codes, or values."""
    if groups is None:
        groups = np.arange(len(y))
    sample = _Sample(weights, groups)

    if decision.is_estimate:
        outcomes = {"squared_error": _squared_errors(y, predictions)}
    else:
        outcomes = _decision_measures(y, predictions, decision, classes)

    measures = {"cost": _mean_costs(costs, sample)}
    for name, measure in outcomes.items():
        measures[name] = sample.by_arm(measure)

    compared = [name for name in _COMPARED if name in outcomes]
    differences = {name: sample.differences(outcomes[name]) for name in compared}

    n_rows = int(np.count_nonzero(weights))
    sentences = [_cost_sentence(measures["cost"], n_rows)]
    if "sensitivity" in outcomes:
        sentences.append(_positive_sentence(outcomes["sensitivity"], sample, decision, classes))
    sentences += _difference_sentences(differences, decision)

    undefined = [name for name, by_arm in measures.items() if np.isnan(by_arm["policy"][0])]
    if undefined:
        sentences.append(f"These rows lack the outcome to estimate: {', '.join(undefined)}.")

    shares = {name: sample.share(marked) for name, marked in bought.items()}
    return PolicyEvaluation(measures, differences, shares, n_rows, sentences)


# The measures


def _mean_costs(costs: dict[str, Array], sample: _Sample) -> dict[str, Array]:
    """Only the policy's cost is left to chance: for a row, it is between those of the others."""
    means = {}
    for arm in ARMS:
        possible = costs[arm]
        if arm == "policy":
            possible = np.concatenate(list(costs.values()))
        means[arm] = sample.mean(costs[arm], (possible.min(), possible.max()))
    return means


def _squared_errors(y: Array, predictions: dict[str, Array]) -> _Measure:
    errors = {arm: (predictions[arm][:, 0] - y) ** 2 for arm in ARMS}
    return _Measure(errors, bounds=(0.0, np.inf), largest_change=np.inf)


def _decision_measures(
    y: Array,
    predictions: dict[str, Array],
    decision: Decision,
    classes: Array | None,
) -> dict[str, _Measure]:
    chosen = {arm: decision.choose(predictions[arm]) for arm in ARMS}
    truth = y
    if classes is None:
        truth = decision.choose(y[:, None])
    measures = {"wrong": _Measure({arm: chosen[arm] != truth for arm in ARMS})}

    if classes is None:
        return measures | _rates(chosen, truth, positive=1)

    if len(classes) == 2:
        measures |= _rates(chosen, truth, positive=decision.positive)
        measures["net_benefit"] = _net_benefits(chosen, truth, decision)
        return measures

    for code, label in enumerate(classes):
        for name, rate in _rates(chosen, truth, positive=code).items():
            measures[f"{name} for {label}"] = rate
    return measures


def _rates(chosen: dict[str, Array], truth: Array, *, positive: int) -> dict[str, _Measure]:
    flagged = {arm: chosen[arm] == positive for arm in ARMS}
    cleared = {arm: chosen[arm] != positive for arm in ARMS}
    return {
        "sensitivity": _Measure(flagged, among=truth == positive),
        "specificity": _Measure(cleared, among=truth != positive),
    }


def _net_benefits(chosen: dict[str, Array], truth: Array, decision: Decision) -> _Measure:
    harm = _harm_of_false_positive(decision)
    if_flagged = np.where(truth == decision.positive, 1.0, -harm)
    benefits = {arm: if_flagged * (chosen[arm] == decision.positive) for arm in ARMS}
    return _Measure(benefits, bounds=(-harm, 1.0), largest_change=max(harm, 1.0))


def _risk_cutoff(decision: Decision) -> float:
    if decision.cutoff is None:
        return 0.5
    return decision.cutoff


def _harm_of_false_positive(decision: Decision) -> float:
    """Return the odds of the cutoff: what a false positive costs, in true positives."""
    cutoff = _risk_cutoff(decision)
    return cutoff / (1 - cutoff)


# The words


def _as_number(value: float) -> str:
    """Write three digits, and a price in the thousands without an exponent."""
    if 999.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.3g}"  # the sum turns -0 into 0


def _as_cell(estimate: Array) -> str:
    mean, low, high = estimate
    if np.isnan(mean) or low == high:
        return _as_number(mean)
    return f"{_as_number(mean)} ({_as_number(low)} to {_as_number(high)})"


def _cost_sentence(costs: dict[str, Array], n_rows: int) -> str:
    paid = costs["policy"][0]
    full = costs["everybody"][0]

    sentence = f"Over the rows scored ({n_rows}), the policy pays {_as_number(paid)} for a row"
    if full == 0:
        return f"{sentence}."
    return f"{sentence}, or {paid / full:.0%} of the price of all tests."


def _positive_sentence(
    sensitivity: _Measure,
    sample: _Sample,
    decision: Decision,
    classes: Array | None,
) -> str:
    """Say what counts as positive, and what the net benefit has to beat."""
    assert sensitivity.among is not None
    prevalence = sample.share(sensitivity.among)
    if classes is None:
        return f"A value above {decision.cutoff:g} is positive, as in {prevalence:.1%} of the rows."

    label = classes.tolist()[decision.positive]
    acting_on_all = prevalence - (1 - prevalence) * _harm_of_false_positive(decision)
    return (
        f"The positive class is {label!r}, with {prevalence:.1%} of the rows. At the cutoff of "
        f"{_risk_cutoff(decision):.3g}, acting on all rows has a net benefit of "
        f"{_as_number(acting_on_all)}, and acting on none has 0."
    )


def _difference_sentences(
    differences: dict[str, dict[str, Array]],
    decision: Decision,
) -> list[str]:
    name = next(iter(differences))
    if name == "net_benefit" and _risk_cutoff(decision) == 0.5:
        name = "wrong"  # which then changes by as much, and is plainer

    sentences = []
    for arm, (mean, low, high) in differences[name].items():
        verdict = _verdict(low, high, higher_is_better=name == "net_benefit")
        sentences.append(
            f"Against testing {arm}, the policy changes the {_TITLES[name]} by {mean:+.3g} "
            f"(95% interval {low:+.3g} to {high:+.3g}): {verdict}."
        )
    return sentences


def _verdict(low: float, high: float, *, higher_is_better: bool) -> str:
    if low == high == 0:
        return "their errors on these rows are the same"
    if low <= 0 <= high:
        return "these rows leave open which is better"
    if (low > 0) == higher_is_better:
        return "the policy is better"
    return "the policy is worse"
