"""Records in which the tests were not given at random, against the true risks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from sidelearn import TwoStageClassifier, TwoStageRegressor

rng = np.random.default_rng(1)
X, V = rng.normal(size=(2, 8000, 2))
risk = expit(-2 + X[:, 0] + 1.5 * V[:, 0] + 1.5 * V[:, 1])
y = (rng.random(8000) < risk).astype(int)
lots = rng.random(8000)
OLD, NEW = slice(4000), slice(4000, None)

SECOND_TEST_CHANCES = {
    "at random": np.full(8000, 0.4),
    "for the sick": np.where(y, 0.9, 0.15),
    "for a high first result": expit(3 * V[:, 0]),
    "for a high cheap value": expit(2 * X[:, 0]),
}


def fit(given, target=y, **options):
    model = TwoStageClassifier(LogisticRegression(), cv=3, **options)
    return model.fit(X[OLD], target[OLD], X_priv=given[OLD])


@pytest.mark.parametrize("how", SECOND_TEST_CHANCES)
@pytest.mark.parametrize("tests", [None, {0: 1, 1: 10}], ids=["one test", "two"])
def test_one_column_that_only_some_rows_had(how, tests):
    given = V.copy()
    given[lots > SECOND_TEST_CHANCES[how], 1] = np.nan
    model = fit(given, tests=tests)

    found = model.predict_proba(X[NEW], X_priv=V[NEW])[:, 1]
    assert found.mean() == pytest.approx(risk[NEW].mean(), abs=0.02)
    assert np.abs(found - risk[NEW]).mean() < 0.05
    assert 1 - model.score(X[NEW], y[NEW], X_priv=V[NEW]) < model.budget_curve().high[-1] + 0.01


def test_all_cases_and_few_controls():
    given = np.where(((y == 1) | (lots < 0.03))[:, None], V, np.nan)
    found = fit(given).predict_proba(X[NEW], X_priv=V[NEW])[:, 1]
    assert found.mean() == pytest.approx(risk[NEW].mean(), abs=0.04)


def test_a_random_sample_gets_no_weights():
    tested = lots < 0.3
    model = fit(np.where(tested[:, None], V, np.nan))
    expected = LogisticRegression().fit(np.c_[X, V][OLD][tested[OLD]], y[OLD][tested[OLD]])
    assert_allclose(model.second_stage_.coef_, expected.coef_)
    assert "nothing is known" not in str(model.budget_curve())


def test_nothing_is_extrapolated_to_rows_unlike_any_that_was_tested():
    model = fit(np.where(X[:, :1] > 0.5, V, np.nan))
    unlike = X[:, 0] < 0
    with_results = model.predict_proba(X[unlike], X_priv=V[unlike])

    assert_array_equal(with_results, model.predict_proba(X[unlike]))
    assert not model.should_measure(X[unlike], budget=0.25).any()

    curve = model.budget_curve()
    assert "nothing is known of its worth" in str(curve)
    assert curve.loss[-1] == pytest.approx(curve.loss[10])
    assert curve.low[-1] < 1 - model.score(X[NEW], y[NEW], X_priv=V[NEW]) < curve.high[-1]


def test_a_class_that_was_never_tested_keeps_its_probability():
    grades = np.digitize(X[:, 0] + V[:, 0], [-1, 0, 2])
    model = fit(np.where(grades[:, None] == 3, np.nan, V), grades)
    found = model.predict_proba(X[NEW], X_priv=V[NEW])
    assert_allclose(found[:, 3], model.predict_proba(X[NEW])[:, 3])
    assert_allclose(found.sum(axis=1), 1)


def test_extreme_values_that_were_tested_more_often():
    value = X[:, 0] + V[:, 0] + V[:, 1]
    given = np.where(lots < np.where(abs(value) > 2, 1, 0.15), V[:, 0], np.nan)
    model = TwoStageRegressor(LinearRegression(), cv=3).fit(X[OLD], value[OLD], X_priv=given[OLD])
    assert_allclose(model.second_stage_.coef_, [1, 0, 1], atol=0.08)
    assert model.budget_curve().loss[-1] == pytest.approx(1, abs=0.12)
