"""Tests with prices, on a normal model in which the worth of each test is known."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sidelearn import TwoStageClassifier, TwoStageRegressor
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._policy import Policy
from sidelearn.two_stage._selection import Support
from tests.estimators import quick
from tests.lupi import test_privacy as lupi_privacy
from tests.synergy import test_privacy as synergy_privacy

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 2))
LAB = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["strip", "scan", "white", "red"])
value = (X[:, 0] + LAB["strip"] + LAB["scan"] + 0.3 * rng.normal(size=3000)).to_numpy()
y = (value > 0).astype(int)
TESTS = {"count": (5, ["white", "red"]), "scan": 14, "strip": 1}
OLD, NEW = slice(600), slice(600, None)


def fit(estimator=None, target=y, lab=LAB, **options):
    model = TwoStageClassifier(estimator or LogisticRegression(), **options)
    return model.fit(X[OLD], target[OLD], X_priv=lab[OLD])


@cache
def priced():
    return fit(tests=TESTS)


def error(model, budget):
    bought = model.apply_policy(X[NEW], LAB[NEW], budget)
    return 1 - model.score(X[NEW], y[NEW], X_priv=bought)


def test_the_order_is_by_gain_over_price():
    assert priced().test_order_ == ["strip", "scan", "count"]
    assert priced().prices_ == {"count": 5, "scan": 14, "strip": 1}


@pytest.mark.parametrize("budget", [0, 0.03, 0.1, 0.3, 1])
def test_the_cost_on_new_rows_is_the_budget(budget):
    bought = priced().apply_policy(X[NEW], LAB[NEW], budget).notna().mean()
    assert bought["white"] == bought["red"]
    assert bought @ [1, 14, 5, 0] / 20 == pytest.approx(budget, abs=0.03 * (0 < budget < 1))


def test_buying_test_by_test_beats_all_or_nothing_and_the_curve_says_by_how_much():
    assert error(priced(), 0.2) < error(fit(), 0.2) - 0.05

    table = priced().budget_curve().to_frame()
    assert table.loc[0.2, "low"] < error(priced(), 0.2) < table.loc[0.2, "high"]
    assert table.loc[0.2, "loss"] < table.loc[0.2, "panel"] < table.loc[0.2, "random"]

    shares = table[["bought strip", "bought scan", "bought count"]]
    assert_allclose(shares @ [1, 14, 5] / 20, table.index, atol=0.005)
    assert "best fixed panel" in str(priced().budget_curve())


def test_ordering_one_test_after_another_buys_what_the_replay_does():
    many = pd.concat([LAB, LAB[::-1].set_axis(LAB.index).add_prefix("other ")], axis=1)
    model = fit(lab=many, tests=dict.fromkeys(many, 1), budget=0.6)
    results = pd.DataFrame(np.nan, many.index[:300], many.columns)
    for _ in many:
        ordered = model.next_test(X[:300], X_priv=results)
        results = results.mask(ordered[:, None] == many.columns.to_numpy(), many[:300])

    assert set(model.next_test(X[:300], X_priv=results)) == {None}
    assert results.notna().all(axis=1).any()
    pd.testing.assert_frame_equal(results, model.apply_policy(X[:300], many[:300]))


def test_the_policy_goes_on_without_an_unavailable_test_as_in_a_replay():
    records = LAB[:200].assign(strip=np.nan)
    ordered = priced().next_test(X[:200], budget=0.5, unavailable=["strip"])
    replayed = priced().apply_policy(X[:200], records, budget=0.5)["scan"].notna()
    assert replayed.any()
    assert (ordered[replayed] == "scan").all()
    assert "lack 33.3% of" in str(priced().evaluate(X[:200], y[:200], X_priv=records))


def test_new_prices_ask_for_a_refit():
    model = fit(tests=dict(TESTS))
    model.tests["scan"] = 1
    with pytest.raises(ValueError, match="Refit"):
        model.next_test(X)


def test_one_patient_gets_the_answer_of_the_batch():
    results = LAB[:20].assign(scan=np.nan, white=np.nan, red=np.nan)
    batch = priced().next_test(X[:20], X_priv=results)
    alone = [priced().next_test(X[[k]], X_priv=results[k : k + 1])[0] for k in range(20)]
    assert alone == batch.tolist()
    assert set(alone) == {"scan", None}


def test_a_row_with_the_first_test_alone_gets_its_true_risk():
    results = LAB[NEW].assign(scan=np.nan, white=np.nan, red=np.nan)
    risks = priced().predict_proba(X[NEW], X_priv=results)[:, 1]
    truth = norm.cdf((X[NEW, 0] + results["strip"]) / np.sqrt(1.09))
    assert np.abs(risks - truth).mean() < 0.04


def test_one_priced_test_is_the_default():
    model = fit(tests={"all": (7.5, list(LAB))})
    assert_array_equal(model.should_measure(X), fit().should_measure(X))
    assert_array_equal(model.predict_proba(X, X_priv=LAB), fit().predict_proba(X, X_priv=LAB))


def test_a_free_test_is_always_ordered():
    model = fit(tests=TESTS | {"strip": 0}, budget=0)
    assert set(model.next_test(X[NEW])) == {"strip"}
    assert model.apply_policy(X, LAB).notna().mean().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("form", [np.array, pl.from_pandas])
def test_other_tables_are_blanked_alike_and_not_changed(form):
    lab = form(LAB)
    model = fit(lab=lab, tests={"count": (5, [2, 3]), "scan": (14, [1]), "strip": (1, 0)})
    bought = model.apply_policy(X, lab)
    assert type(bought) is type(lab)
    assert_array_equal(np.array(bought), priced().apply_policy(X, LAB))
    assert_array_equal(np.array(lab), LAB)


def test_the_expected_gain_is_that_of_a_simulation():
    """The outcome has the variance 1 before the test and 0.36 after it."""
    decision = Decision(classify=False, cutoff=0.0)
    policy = Policy(decision, np.ones(1), np.array([1, 0.36]), [Support()], None, None)
    before = np.array([[0.0], [0.5], [1.5]])

    draws = np.random.default_rng(0).normal(size=(2, 200_000))
    after = before + 0.8 * draws[0]
    outcomes = after + 0.6 * draws[1] > 0
    gains = np.mean((before > 0) != outcomes, axis=1) - np.mean((after > 0) != outcomes, axis=1)
    assert_allclose(np.exp(policy.rank(0, before, before, None)), gains, atol=0.004)


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (TESTS | {"scan": -1}, "price of the test 'scan'"),
        (TESTS | {"scan": np.nan}, "price of the test 'scan'"),
        (TESTS | {"scan": None}, "price of the test 'scan'"),
        (TESTS | {"count": ["white", "red"]}, "price of the test 'count'"),
        (TESTS | {"MRI": 3}, "column 'MRI', which X_priv lacks"),
        (TESTS | {"red": 3}, "column 'red' in both 'count' and 'red'"),
        ({"scan": 1, "strip": 1}, r"no price for the columns \['white', 'red'\]"),
        (["scan"], "tests must be None, or a dict"),
    ],
)
def test_bad_tests(tests, message):
    with pytest.raises(ValueError, match=message):
        fit(tests=tests)


def test_a_cutoff_is_the_risk_of_pos_label():
    rare = (value > 2).astype(int)
    names = np.array(["healthy", "cancer"])[rare]
    coded = fit(target=rare, cutoff=0.1)
    named = fit(target=names, cutoff=0.1, pos_label="cancer")

    assert_array_equal(named.predict(X) == "cancer", coded.predict(X) == 1)
    assert_array_equal(named.decision_function(X) > 0, named.predict(X) == "healthy")
    assert np.mean(named.should_measure(X) == coded.should_measure(X)) > 0.98
    with pytest.raises(ValueError, match="pos_label"):
        fit(target=names, cutoff=0.1)
    with pytest.raises(ValueError, match="not a class of y"):
        fit(target=names, cutoff=0.1, pos_label="sick")


@pytest.mark.parametrize("method", ["predict", "should_measure", "next_test"])
def test_a_new_cutoff_asks_for_a_refit(method):
    model = fit(cutoff=0.5).set_params(cutoff=0.1)
    with pytest.raises(ValueError, match="Refit"):
        getattr(model, method)(X)


@pytest.mark.parametrize("estimator", [LogisticRegression(), DecisionTreeClassifier(max_depth=1)])
@pytest.mark.parametrize("cheap", [X, 1.0 * (X[:, :1] > 0)], ids=["distinct rows", "equal rows"])
def test_a_budget_holds_under_ties(estimator, cheap):
    model = TwoStageClassifier(estimator, budget=0.1).fit(cheap[OLD], y[OLD], X_priv=LAB[OLD])
    assert model.should_measure(cheap[NEW]).mean() == pytest.approx(0.1, abs=0.04)


def test_a_budget_holds_for_equal_rows_that_come_one_at_a_time():
    model = TwoStageClassifier(LogisticRegression(), budget=0.5)
    model.fit(np.ones((600, 1)), y[OLD], X_priv=LAB[OLD])
    assert {model.should_measure([[1.0]])[0] for _ in range(40)} == {False, True}


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_the_privileged_columns_reach_the_pipelines_scaler(scaler):
    lab = LAB * [0.001, 1000, 1, 1]
    pipeline = make_pipeline(scaler, LogisticRegression())
    model = fit(pipeline, lab=lab)
    expected = pipeline.fit(np.c_[X, lab][OLD], y[OLD])
    assert_allclose(model.second_stage_.coef_, expected[-1].coef_, atol=1e-6)


def test_the_copy_to_hand_over_predicts_and_says_whom_to_test_first():
    lab = LAB.assign(white=np.where(LAB["white"] > 0, "elevated", "ordinary"))
    model = fit(lab=lab, tests=TESTS)
    small = model.without_second_stage()

    assert_array_equal(small.predict_proba(X), model.predict_proba(X))
    assert_array_equal(small.next_test(X, budget=0.03), model.next_test(X, budget=0.03))
    assert b"elevated" in pickle.dumps(model)
    assert b"elevated" not in pickle.dumps(small)
    with pytest.raises(ValueError, match="without_second_stage"):
        small.predict(X, X_priv=lab)


@pytest.mark.parametrize("cls", [TwoStageClassifier, TwoStageRegressor])
def test_privileged_values_cannot_be_recovered_from_that_copy(cls):
    cheap, costly, target = lupi_privacy.study()
    estimator = LogisticRegression() if cls is TwoStageClassifier else LinearRegression()
    model = cls(estimator).fit(cheap, target, X_priv=costly)
    small = model.without_second_stage()

    for secret in costly.T:
        assert lupi_privacy.recovered(model, cheap, target, secret) > 0.9
        assert lupi_privacy.recovered(small, cheap, target, secret) < 0.35
    assert abs(np.corrcoef(small.priority(cheap), abs(costly[:, 0] - cheap[:, 0]))[0, 1]) < 0.35


@pytest.mark.slow
def test_nor_from_that_of_the_default_estimator():
    cheap, costly, target = synergy_privacy.study(TwoStageRegressor)
    small = quick(TwoStageRegressor).fit(cheap, target, X_priv=costly).without_second_stage()
    held = [part for part in lupi_privacy.parts(small, {}) if isinstance(part, np.ndarray)]
    assert not any(np.isin(costly[:, 0], part).any() for part in held if part.dtype.kind == "f")
    assert synergy_privacy.recovered(small.first_stage_, cheap, target, costly[:, 1]) < 0.2
