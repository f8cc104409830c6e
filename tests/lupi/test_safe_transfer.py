"""The default transfer, and the guards that keep any transfer from doing harm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
)
from sidelearn._learners.ridge import TunedRidge
from tests.estimators import quick
from tests.helpers import SpyRegressor, make_problem


@pytest.mark.parametrize("n_columns", [3, 40], ids=["tall", "wide"])
@pytest.mark.parametrize("grouped", [False, True])
def test_ridge_and_its_score_equal_refitting(n_columns, grouped):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(2, 1, (24, n_columns)), rng.uniform(0.5, 2, 24)
    Y = X[:, :2] * [1, 100] + rng.normal(size=(24, 2)) + 50
    groups = np.arange(24) // (3 if grouped else 1)
    model = TunedRidge().fit(X, Y, weights, groups if grouped else None)

    def held_out_r2(y, alpha):
        options = {"groups": groups, "cv": LeaveOneGroupOut(), "params": {"sample_weight": weights}}
        return r2_score(y, cross_val_predict(Ridge(alpha), X, y, **options), sample_weight=weights)

    for k, (y, alpha) in enumerate(zip(Y.T, model.alpha_, strict=True)):
        assert_allclose(model.predict(X + 1)[:, k], Ridge(alpha).fit(X, y, weights).predict(X + 1))
        assert model.held_out_r2_[k] == pytest.approx(held_out_r2(y, alpha), abs=1e-6)
        assert held_out_r2(y, alpha * 10) < model.held_out_r2_[k] + 1e-3
        if n_columns < len(X):  # else a fit that interpolates is distrusted
            assert held_out_r2(y, alpha / 10) < model.held_out_r2_[k] + 1e-3


@pytest.mark.parametrize("n_columns", [3, 40], ids=["tall", "wide"])
def test_least_squares_is_fitted_once_and_scored_in_closed_form(n_columns, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, n_columns))
    priv = X[:, 0] + rng.normal(size=24)
    expected = r2_score(priv, cross_val_predict(LinearRegression(), X, priv, cv=LeaveOneOut()))
    fits, plain_fit = [], LinearRegression.fit
    monkeypatch.setattr(LinearRegression, "fit", lambda *a: fits.append(1) or plain_fit(*a))
    model = quick(KTLUPIRegressor, regressor="linear", scale=False).fit(X, priv, X_priv=priv)
    assert model.transfer_scores_["priv0"] == pytest.approx(expected, abs=1e-4)
    assert len(fits) == 1


@pytest.mark.parametrize("cls", [KTLUPIRegressor, SKTLUPIRegressor])
@pytest.mark.parametrize("regressor", ["ridge", "linear", "kernel_ridge", ExtraTreesRegressor(10)])
def test_proxy_of_the_target_does_no_harm_with_as_many_columns_as_rows(cls, regressor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1060, 60))
    y = X[:, :10].sum(axis=1) / 3 + rng.normal(size=1060)
    proxy = y[:60] + 0.1 * rng.normal(size=60)
    ours, plain = (
        cls(name, random_state=0).fit(X[:60], y[:60], X_priv=proxy).score(X[60:], y[60:])
        for name in (regressor, "drop")
    )
    assert ours > plain - 0.08


def test_memorized_estimates_do_not_reach_the_final_model():
    X, _, y = make_problem(100)
    proxy = y + X[:, 2] + 0.01 * np.arange(100)
    model = KTLUPIRegressor(DecisionTreeRegressor(), final_regressor=SpyRegressor(), scale=False)
    weighed = model.fit(X, y, X_priv=proxy).final_regressor_.X_[:, -1:]
    seen = model.transfer_.estimate_scaler_.inverse_transform(weighed)[:, 0]
    assert_allclose(model.predict_privileged(X)[:, 0], proxy)
    assert r2_score(proxy, seen) == pytest.approx(model.transfer_scores_["priv0"], abs=1e-9)


def test_estimate_that_X_cannot_support_fades():
    X, X_priv, y = make_problem(100)
    X_priv[:, 1] = np.random.default_rng(1).normal(size=100)
    model = KTLUPIRegressor(final_regressor=SpyRegressor()).fit(X, y, X_priv=X_priv)
    signal, noise = model.final_regressor_.regressor.X_[:, -2:].std(axis=0)
    assert signal > 0.9
    assert noise < 0.05


@pytest.mark.parametrize(
    ("model", "accepts"),
    [
        (KTLUPIClassifier(DecisionTreeRegressor(), classifier=DecisionTreeClassifier()), True),
        (SKTLUPIClassifier("drop", classifier=DecisionTreeClassifier()), True),
        (
            KTLUPIRegressor(
                make_pipeline(SimpleImputer(), Ridge()), final_regressor=DecisionTreeRegressor()
            ),
            True,
        ),
        (SKTLUPIRegressor(DecisionTreeRegressor(), final_regressor=DecisionTreeRegressor()), True),
        (DistillationClassifier(DecisionTreeClassifier(), teacher_input="privileged"), True),
        (KTLUPIClassifier(classifier=DecisionTreeClassifier()), False),
        (KTLUPIClassifier(DecisionTreeRegressor()), False),
        (KTLUPIRegressor("drop", final_regressor=make_pipeline(StandardScaler(), Ridge())), False),
    ],
)
def test_gaps_in_X_follow_the_children(model, accepts):
    X, X_priv, y = make_problem(200)
    X[::7, 1] = X[::3, 2] = np.nan
    assert get_tags(model).input_tags.allow_nan == accepts
    if accepts:
        model.fit(X[:100], y[:100], X_priv=X_priv[:100])
        assert np.mean(np.round(model.predict(X[100:])) == y[100:]) > 0.85
    else:
        with pytest.raises(ValueError, match="X contains NaN"):
            model.fit(X, y, X_priv=X_priv)


@pytest.mark.parametrize("kind", [KTLUPIRegressor, SKTLUPIRegressor])
def test_a_privileged_copy_of_the_target_does_no_harm(kind):
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(580, 45))
        y = X[:, :4].sum(axis=1) + rng.normal(0, 1.5, 580)
        copy = y[:80] + rng.normal(0, 0.05, 80)
        models = kind(random_state=0), kind("drop", random_state=0)
        scores.append([m.fit(X[:80], y[:80], X_priv=copy).score(X[80:], y[80:]) for m in models])
    with_copy, without = np.mean(scores, axis=0)
    assert with_copy > without - 0.02
