"""The two stages, against a normal model whose true risks are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from sidelearn import (
    KTLUPIClassifier,
    SKTLUPIClassifier,
    SynergyClassifier,
    TwoStageClassifier,
    TwoStageRegressor,
)
from sidelearn.exceptions import MissingPrivilegedWarning
from tests.estimators import quick

rng = np.random.default_rng(0)
X, own = rng.normal(size=(3400, 2)), rng.normal(size=(3400, 2))
priv = own + 0.5 * X[:, :1]
# Given X, the value has the variance 1.25 + 0.09; given the first privileged column too, 0.34.
value = 1.5 * X[:, 0] + own @ [1, 0.5] + 0.3 * rng.normal(size=3400)
y = 1 * (value > 0)
OLD, NEW = slice(400), slice(400, None)


def logistic(target=y, X_priv=priv[OLD], **options):
    model = TwoStageClassifier(LogisticRegression(), **options)
    return model.fit(X[OLD], target[OLD], X_priv=X_priv)


def only(chosen):
    return np.where(chosen[:, None], priv[NEW], np.nan)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        quick(KTLUPIClassifier),
        quick(SKTLUPIClassifier, n_folds=2),
        make_pipeline(StandardScaler(), SVC()),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 15]}, cv=2),
    ],
)
def test_measuring_the_chosen_rows_beats_a_random_choice(estimator):
    model = quick(TwoStageClassifier, estimator=estimator, cv=3)
    model.fit(X[:200], y[:200], X_priv=priv[:200])
    chosen = model.should_measure(X[NEW])
    assert chosen.mean() == pytest.approx(0.2, abs=0.08)
    none, random, ours = (
        1 - model.score(X[NEW], y[NEW], X_priv=only(rows))
        for rows in (0 * chosen, np.roll(chosen, 1), chosen)
    )
    assert ours < random - 0.015 < none - 0.015
    found = model.predict_proba(X[NEW], X_priv=only(chosen))
    assert_array_equal(found[~chosen], model.first_stage_.predict_proba(X[NEW])[~chosen])
    assert_array_equal([model.should_measure(X[[k]])[0] for k in range(400, 420)], chosen[:20])


def test_the_default_first_stage_is_synergy_and_is_fitted_twice_only(monkeypatch):
    fits, fit = [], SynergyClassifier._fit
    monkeypatch.setattr(SynergyClassifier, "_fit", lambda *a, **k: fits.append(fit(*a, **k)))
    few = np.where(np.arange(120) < 60, y[:120], np.nan)
    model = quick(TwoStageClassifier).fit(X[:120], few, X_priv=priv[:120])
    assert len(fits) == 2
    alone = quick(SynergyClassifier, cv=2).fit(X[:120], few, X_priv=priv[:120])
    assert_array_equal(model.predict_proba(X), alone.predict_proba(X))


def test_the_budget_changes_without_a_refit():
    model = logistic()
    for budget in (0, 0.1, 0.5, 1):
        chosen = model.should_measure(X[NEW], budget)
        assert chosen.mean() == pytest.approx(budget, abs=0.04 * (0 < budget < 1))
        assert_array_equal(model.set_params(budget=budget).should_measure(X[NEW]), chosen)


def test_a_cutoff_sets_the_decision_its_costs_and_the_doubtful_rows():
    rare = 1 * (value > 2.4)
    model = logistic(rare, cutoff=0.1)
    risks = model.predict_proba(X[NEW])[:, 1]
    assert_array_equal(model.predict(X[NEW]), risks >= 0.1)
    assert_array_equal(model.decision_function(X[NEW]) > 0, risks > 0.1)
    assert 0.05 < np.median(risks[model.should_measure(X[NEW])]) < 0.2
    acted = model.predict(X[NEW])
    cost = 2 * np.mean(0.1 * (acted > rare[NEW]) + 0.9 * (acted < rare[NEW]))
    curve = model.budget_curve()
    assert curve.low[0] < cost < curve.high[0]


def test_the_curve_is_the_cross_validated_loss_and_holds_on_new_rows():
    cv = KFold(4)
    model = logistic(cv=cv)
    table = model.budget_curve().to_frame()
    held_out = cross_val_predict(LogisticRegression(), X[OLD], y[OLD], cv=cv)
    assert table.loc[0, "loss"] == pytest.approx(np.mean(held_out != y[OLD]))
    assert table.loc[0.5, "random"] == pytest.approx(table.loc[[0, 1], "loss"].mean())
    for share in (0.2, 0.6, 1):
        chosen = model.should_measure(X[NEW], share)
        error = 1 - model.score(X[NEW], y[NEW], X_priv=only(chosen))
        assert table.loc[share, "low"] < error < table.loc[share, "high"]
    text = str(model.budget_curve())
    assert "gets nine tenths of the gain" in text
    assert "clearly beats a random choice" in text
    assert_allclose(model.budget_curve().plot().lines[0].get_ydata(), table["loss"])


def test_useless_columns_do_no_harm_and_the_curve_says_so():
    model = logistic(X_priv=rng.normal(size=(400, 30)))
    found = model.predict_proba(X[NEW], X_priv=rng.normal(size=(3000, 30)))
    assert_allclose(found, model.predict_proba(X[NEW]), atol=0.02)
    assert "no evidence of a gain" in str(model.budget_curve())


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_row_measured_in_part_gets_its_true_risk(estimator):
    model = quick(TwoStageClassifier, estimator=estimator).fit(X[OLD], y[OLD], X_priv=priv[OLD])
    for k, (slope, variance) in enumerate([(1, 0.34), (0.5, 1.09)]):
        part = np.where(np.arange(2) == k, priv[NEW], np.nan)
        risks = model.predict_proba(X[NEW], X_priv=part)[:, 1]
        truth = norm.cdf((1.5 * X[NEW, 0] + slope * own[NEW, k]) / np.sqrt(variance))
        assert np.abs(risks - truth).mean() < 0.06
        first = model.predict_proba(X[NEW])[:, 1]
        assert np.mean((risks - y[NEW]) ** 2) < np.mean((first - y[NEW]) ** 2)


@pytest.mark.parametrize("estimator", [LogisticRegression(), KNeighborsClassifier(15)])
@pytest.mark.parametrize("by", ["outcome", "doubt"])
def test_risks_are_unbiased_where_training_rows_were_measured_selectively(estimator, by):
    is_favored = y[:1500] == 1 if by == "outcome" else np.abs(X[:1500, 0]) < 0.7
    measured = np.random.default_rng(1).random(1500) < np.where(is_favored, 0.9, 0.2)
    model = TwoStageClassifier(estimator, cv=3)
    model.fit(X[:1500], y[:1500], X_priv=np.where(measured[:, None], priv[:1500], np.nan))
    risks = model.predict_proba(X[1500:], X_priv=priv[1500:])[:, 1]
    assert risks.mean() == pytest.approx(y[1500:].mean(), abs=0.025)
    error = 1 - model.score(X[1500:], y[1500:], X_priv=priv[1500:])
    assert model.budget_curve().loss[-1] == pytest.approx(error, abs=0.04)


def test_a_regressor_ranks_by_the_cutoff_or_else_by_the_expected_change():
    model = TwoStageRegressor(LinearRegression(), cutoff=2).fit(
        X[OLD], value[OLD], X_priv=priv[OLD]
    )
    assert np.median(model.predict(X[NEW])[model.should_measure(X[NEW])]) == pytest.approx(
        2, abs=0.4
    )
    assert model.score(X[NEW], value[NEW], X_priv=priv[NEW]) > 0.96
    model.set_params(cutoff=None).fit(X[OLD], value[OLD], X_priv=priv[OLD])
    assert "does not clearly beat a random choice" in str(model.budget_curve())
    varied = own[:, 0] * np.where(X[:, 1] > 0.5, 2, 0.2)
    model.fit(X[OLD], (X[:, 0] + varied)[OLD], X_priv=varied[OLD])
    assert (X[NEW, 1][model.should_measure(X[NEW])] > 0.5).mean() > 0.9


TABLE = pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] > 0, "north", "south")})
TESTS = pd.DataFrame({"assay": priv[:, 0], "scan": np.where(own[:, 1] > 0, "dark", "clear")})
LABELS = pd.Series(np.where(y, "sick", "well"))
ONE_HOT = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")


@pytest.mark.parametrize("estimator", [None, make_pipeline(ONE_HOT, LogisticRegression())])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_raw_tables_with_weights_groups_and_gaps(estimator, frame):
    given = TESTS[:200].where(pd.Series(np.arange(200) % 5 > 0), axis=0)
    by_row = {"groups": np.arange(200) // 2, "sample_weight": np.linspace(0, 2, 200)}
    model = quick(TwoStageClassifier, estimator=estimator)
    model.fit(
        frame(TABLE[:200]), LABELS[:200].mask(np.arange(200) < 20), X_priv=frame(given), **by_row
    )
    new, tests = frame(TABLE[NEW]), frame(TESTS[NEW])
    assert model.score(new, LABELS[NEW], X_priv=tests) > model.score(new, LABELS[NEW]) + 0.05
    data = skops.io.dumps(model)
    for copy in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)),
    ):
        assert_array_equal(copy.predict(new, X_priv=tests), model.predict(new, X_priv=tests))
        assert_array_equal(copy.priority(new), model.priority(new))
    assert b"dark" not in pickle.dumps(model.first_stage_)


def test_cross_validation_and_pipelines_with_and_without_routing(routing):
    model = TwoStageClassifier(LogisticRegression(), cv=2)
    found = cross_val_score(model, X[OLD], y[OLD], params={"X_priv": priv[OLD]}, cv=3)
    assert_allclose(found, cross_val_score(LogisticRegression(), X[OLD], y[OLD], cv=3))
    name = "X_priv" if routing else "twostageclassifier__X_priv"
    pipeline = make_pipeline(StandardScaler(), model).fit(X[OLD], y[OLD], **{name: priv[OLD]})
    assert np.mean(pipeline.predict(X[NEW], X_priv=priv[NEW]) == y[NEW]) > 0.92
    if routing:
        model.set_score_request(X_priv=True)
        assert cross_val_score(model, X[OLD], y[OLD], params={"X_priv": priv[OLD]}).mean() > 0.9


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (TESTS[:10], "X_priv has 10 rows"),
        (TESTS[:20][::-1], "index of X_priv differs"),
        (TESTS[:20][["scan", "assay"]], r"Pass those of fit, \['assay', 'scan'\]"),
    ],
)
def test_misaligned_or_changed_privileged_columns(tests, message):
    model = TwoStageClassifier(LogisticRegression()).fit(
        TABLE[["x"]][:60], y[:60], X_priv=TESTS[:60]
    )
    with pytest.raises(ValueError, match=message):
        model.predict(TABLE[["x"]][:20], X_priv=tests)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 20}, "budget must be a share"),
        ({"cutoff": 10}, "cutoff must be None or a risk"),
        ({"cutoff": 0.2, "target": np.arange(400) % 3}, "cutoff is for two classes"),
        ({"X_priv": np.where(y[OLD, None], priv[OLD], np.nan)}, "only in rows of the class 1"),
        ({"X_priv": np.where(np.arange(400) < 2, 1.0, np.nan)}, "values for 2 labelled rows"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        logistic(**options)


def test_without_privileged_columns_there_is_only_a_first_stage():
    with pytest.warns(MissingPrivilegedWarning):
        model = logistic(X_priv=None)
    assert model.score(X, y) > 0.75
    with pytest.raises(ValueError, match="fit got no X_priv"):
        model.should_measure(X)
    with pytest.raises(TypeError, match="TwoStageClassifier"):
        SynergyClassifier().predict(X, X_priv=priv)


def test_rows_that_no_split_tests_still_train_the_second_stage():
    rng = np.random.default_rng(0)
    cheap, costly = rng.normal(size=(2, 120, 1))
    target = (cheap + costly + rng.normal(size=(120, 1)))[:, 0]
    model = TwoStageRegressor(LinearRegression(), cv=TimeSeriesSplit(3))
    model.fit(cheap, target, X_priv=costly)
    expected = LinearRegression().fit(np.c_[cheap, costly], target)
    assert_allclose(model.second_stage_.predict([[1, 0]]), expected.predict([[1, 0]]), atol=0.1)
    assert_allclose(model.second_stage_.coef_[0], expected.coef_[0])
