"""The evaluation of a policy: its measures, their intervals, and what it says."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, mean_squared_error, recall_score

from sidelearn import TwoStageClassifier
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._evaluation import ARMS, evaluate_policy
from sidelearn.two_stage._intervals import mean_with_interval

CLASSES = np.array(["cancer", "healthy"])
NOISE = {"nobody": 2.0, "policy": 0.9, "everybody": 0.4}


def evaluate(y, predictions, decision, classes=None, *, weights=None, groups=None, test="TSH"):
    """Evaluate a policy that buys one test of price 10, for every fourth row."""
    bought = np.arange(len(y)) % 4 == 0
    if weights is None:
        weights = np.ones(len(y))

    return evaluate_policy(
        y=y,
        weights=weights,
        groups=groups,
        predictions=predictions,
        costs={"nobody": 0.0 * bought, "policy": 10.0 * bought, "everybody": np.full(len(y), 10.0)},
        bought={test: bought},
        decision=decision,
        classes=classes,
    )


def classification(n_classes=2, n_rows=400):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)

    predictions = {}
    for arm, noise in NOISE.items():
        scores = np.exp(np.eye(n_classes)[y] + noise * rng.normal(size=(n_rows, n_classes)))
        predictions[arm] = scores / scores.sum(axis=1, keepdims=True)
    return y, predictions, rng.uniform(0.2, 3, n_rows)


def regression():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    predictions = {arm: y[:, None] + s * rng.normal(size=(400, 1)) for arm, s in NOISE.items()}
    return y, predictions, rng.uniform(0.2, 3, 400)


# The measures


@pytest.mark.parametrize(("cutoff", "positive"), [(None, 1), (0.2, 1), (0.2, 0), (0.8, 0)])
def test_two_classes_match_the_metrics_and_the_formula_of_net_benefit(cutoff, positive):
    y, predictions, weights = classification()
    decision = Decision(True, cutoff, positive)
    result = evaluate(y, predictions, decision, CLASSES, weights=weights)
    frame = result.to_frame()
    assert list(frame.index) == ["nobody", "policy", "everybody"]

    threshold = cutoff or 0.5
    is_sick = y == positive
    for arm, row in frame.iterrows():
        flagged = predictions[arm][:, positive] >= threshold
        true_positives = weights[flagged & is_sick].sum()
        false_positives = weights[flagged & ~is_sick].sum()
        benefit = true_positives - false_positives * threshold / (1 - threshold)

        assert_allclose(row.net_benefit, benefit / weights.sum())
        assert_allclose(row.wrong, 1 - accuracy_score(is_sick, flagged, sample_weight=weights))
        assert_allclose(row.sensitivity, recall_score(is_sick, flagged, sample_weight=weights))
        assert_allclose(row.specificity, recall_score(~is_sick, ~flagged, sample_weight=weights))

    share = weights[::4].sum() / weights.sum()
    assert_allclose(frame.cost, [0, 10 * share, 10])
    assert_allclose(result.bought["TSH"], share)
    assert f"positive class is '{CLASSES[positive]}'" in repr(result)

    gain = frame.net_benefit["policy"] - frame.net_benefit["nobody"]
    assert_allclose(result.differences["net_benefit"]["nobody"][0], gain)


def test_several_classes_have_rates_for_each_and_no_net_benefit():
    y, predictions, weights = classification(3)
    classes = np.array(["a", "b", "c"])
    frame = evaluate(y, predictions, Decision(True, None), classes, weights=weights).to_frame()
    row = frame.loc["policy"]
    chosen = predictions["policy"].argmax(axis=1)

    recalls = recall_score(y, chosen, average=None, sample_weight=weights)
    assert_allclose([row[f"sensitivity for {label}"] for label in classes], recalls)
    specificity = recall_score(y != 2, chosen != 2, sample_weight=weights)
    assert_allclose(row["specificity for c"], specificity)
    assert_allclose(row.wrong, 1 - accuracy_score(y, chosen, sample_weight=weights))
    assert "net_benefit" not in frame


def test_a_regressor_is_judged_by_its_side_of_the_cutoff():
    y, predictions, weights = regression()
    frame = evaluate(y, predictions, Decision(False, 0.5), weights=weights).to_frame()
    flagged = predictions["policy"][:, 0] > 0.5

    sensitivity = recall_score(y > 0.5, flagged, sample_weight=weights)
    assert_allclose(frame.sensitivity["policy"], sensitivity)
    assert list(frame.columns[::3]) == ["cost", "wrong", "sensitivity", "specificity"]


def test_a_regressor_without_a_cutoff_is_judged_by_its_squared_error():
    y, predictions, weights = regression()
    frame = evaluate(y, predictions, Decision(False, None), weights=weights).to_frame()

    errors = [mean_squared_error(y, predictions[arm], sample_weight=weights) for arm in ARMS]
    assert_allclose(frame.squared_error, errors)
    assert list(frame.columns[::3]) == ["cost", "squared_error"]
    assert (frame.squared_error_high < 1.3 * frame.squared_error).all()


def test_rows_without_weight_and_the_scale_of_the_weights_change_nothing():
    y, predictions, weights = regression()
    first = {arm: values[:200] for arm, values in predictions.items()}
    expected = evaluate(y[:200], first, Decision(False, None), weights=weights[:200])

    y[200:] = 1e6
    weights[200:] = 0
    found = evaluate(y, predictions, Decision(False, None), weights=1000 * weights)
    assert_allclose(found.to_frame(), expected.to_frame())
    assert repr(found) == repr(expected)


def test_an_absent_class_has_no_sensitivity():
    y, predictions, _ = classification()
    result = evaluate(0 * y, predictions, Decision(True, None), CLASSES)
    assert result.to_frame().sensitivity.isna().all()
    assert "lack the outcome to estimate: sensitivity." in repr(result)


def test_a_model_is_evaluated_on_what_its_public_methods_give():
    rng = np.random.default_rng(0)
    X, X_priv = rng.normal(size=(2, 400, 2))
    y = np.where(X[:, 0] + X_priv.sum(axis=1) > 1, "cancer", "healthy")
    tests = {"TSH": (3.0, [0]), "T3": (1.0, [1])}
    model = TwoStageClassifier(LogisticRegression(), tests=tests, cutoff=0.3, pos_label="cancer")
    model.fit(X[:200], y[:200], X_priv=X_priv[:200])

    X, X_priv, y = X[200:], X_priv[200:], y[200:]
    weights = rng.uniform(0.2, 3, 200)
    frame = model.evaluate(X, y, X_priv=X_priv, budget=0.4, sample_weight=weights).to_frame()

    bought = model.apply_policy(X, X_priv, budget=0.4)
    cost = np.average(~np.isnan(bought) @ [3.0, 1.0], weights=weights)
    assert_allclose(frame.cost, [0, cost, 4])

    for arm, results in zip(ARMS, [None, bought, X_priv], strict=True):
        predicted = model.predict(X, X_priv=results)
        expected = recall_score(y, predicted, pos_label="cancer", sample_weight=weights)
        assert_allclose(frame.sensitivity[arm], expected)


# The intervals


def interval(values, bounds=(0, 1), *, weights=None, groups=None):
    if weights is None:
        weights = np.ones(len(values))
    if groups is None:
        groups = np.arange(len(values))
    return mean_with_interval(1.0 * values, weights=weights, groups=groups, bounds=bounds)[1:]


@pytest.mark.parametrize(("events", "n_rows"), [(0, 12), (1, 12), (12, 12), (40, 300), (0, 1)])
def test_independent_events_get_the_interval_of_clopper_and_pearson(events, n_rows):
    expected = stats.binomtest(events, n_rows).proportion_ci()
    assert_allclose(interval(np.arange(n_rows) < events), expected, atol=1e-9)


@pytest.mark.parametrize("events", [0, 10])
def test_copies_in_one_group_add_no_certainty(events):
    values = np.arange(40) < events
    copies = interval(np.repeat(values, 5), groups=np.repeat(np.arange(40), 5))
    assert_allclose(copies, interval(values), atol=0.01)


def rare_events(rng):
    return interval(rng.random(40) < 0.03), 0.03


def events_with_unequal_weights(rng):
    weights = rng.choice([1.0, 9.0], 150)
    return interval(rng.random(150) < 0.02 * weights, weights=weights), 0.02 * 82 / 10


def events_in_groups(rng):
    groups = np.repeat(np.arange(15), rng.integers(2, 30, 15))
    risks = rng.beta(1, 4, 15)
    return interval(rng.random(len(groups)) < risks[groups], groups=groups), 0.2


def few_changed_decisions(rng):
    return interval(rng.choice([-1, 0, 1], 100, p=[0.05, 0.94, 0.01]), (-1, 1)), -0.04


def net_benefits(rng):
    return interval(rng.choice([-0.25, 0, 1], 100, p=[0.2, 0.72, 0.08]), (-0.25, 1)), 0.03


def squared_errors(rng):
    errors = rng.normal(size=100) ** 2
    return interval(errors, (0, np.inf)), 1.0


@pytest.mark.parametrize(
    "draw",
    [
        rare_events,
        events_with_unequal_weights,
        events_in_groups,
        few_changed_decisions,
        net_benefits,
        squared_errors,
    ],
)
def test_intervals_cover_the_truth_and_are_not_much_wider_than_needed(draw):
    rng = np.random.default_rng(0)
    limits, truths = zip(*(draw(rng) for _ in range(600)), strict=True)
    low, high = np.transpose(limits)

    coverage = np.mean((low <= truths) & (truths <= high))
    assert coverage >= 0.93  # two standard errors of the simulation under 95%

    needed = 2 * 1.96 * np.std((low + high) / 2)
    assert np.mean(high - low) < 1.7 * needed


def test_groups_widen_the_intervals_of_every_measure():
    y, predictions, _ = classification()
    rows = np.repeat(np.arange(40), 10)
    copies = {arm: values[rows] for arm, values in predictions.items()}
    alone = evaluate(y[rows], copies, Decision(True, None), CLASSES)
    grouped = evaluate(y[rows], copies, Decision(True, None), CLASSES, groups=rows)

    for name in ("wrong", "sensitivity", "specificity", "net_benefit"):
        assert np.ptp(grouped.measures[name]["policy"]) > 2 * np.ptp(alone.measures[name]["policy"])
    widths = [np.ptp(result.differences["wrong"]["nobody"]) for result in (grouped, alone)]
    assert widths[0] > 2 * widths[1]


# What it shows


@pytest.mark.parametrize("cutoff", [None, 0.3])
def test_the_sentences_tell_a_gain_from_a_loss(cutoff):
    y, predictions, _ = classification(n_rows=2000)
    *_, nobody, everybody = evaluate(y, predictions, Decision(True, cutoff), CLASSES).sentences
    assert nobody.startswith("Against testing nobody")
    assert nobody.endswith("the policy is better.")
    assert everybody.endswith("the policy is worse.")


def test_equal_decisions_on_few_rows_are_no_proof_of_no_gain():
    y, predictions, _ = classification(n_rows=12)
    same = dict.fromkeys(ARMS, predictions["nobody"])
    result = evaluate(y, same, Decision(True, None), CLASSES)

    mean, low, high = result.differences["wrong"]["nobody"]
    assert low < -0.15 < mean == 0 < 0.15 < high
    assert result.sentences[-1].endswith("leave open which is better.")


def test_it_is_shown_and_stored_with_the_users_text_as_text():
    y, predictions, _ = classification()
    classes = np.array(["$a_$", "<i>b"])
    result = evaluate(y, predictions, Decision(True, 0.3), classes, test="<b>$x^$")

    assert "<b>$x^$" in repr(result)
    assert "<b>" not in result._repr_html_()
    assert "<i>" not in result._repr_html_()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)

    ax = Figure().subplots()
    assert result.plot(ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_ylabel() == "net benefit"

    points = np.array([bars.lines[0].get_xydata()[0] for bars in ax.containers], dtype=float)
    assert_allclose(points, result.to_frame()[["cost", "net_benefit"]])
