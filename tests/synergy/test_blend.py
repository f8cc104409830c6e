import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from sidelearn import (
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIRegressor,
    SynergyClassifier,
    SynergyRegressor,
    TSVMClassifier,
)
from sidelearn.synergy import _blend
from sidelearn.synergy._weights import weigh
from tests.estimators import SYNERGY, answers, quick
from tests.helpers import SpyRegressor, logistic_regression, make_problem

each = pytest.mark.parametrize("cls", SYNERGY)
X, X_priv, truth = make_problem(80)
known = np.arange(80) < 40
partial = np.where(known, truth, np.nan)
PLAIN = {"linear", "kernel", "index_kernel", "gaussian_process", "forest"}
TAUGHT = {"student", "transfer", "gaussian_student", "gaussian_transfer"}


@each
@pytest.mark.parametrize(
    ("y", "priv", "more"),
    [
        (truth, None, set()),
        (truth, X_priv, TAUGHT),
        (partial, None, {"telm"}),
        (partial, np.where(known[:, None], X_priv, np.nan), TAUGHT | {"telm"}),
        (partial, np.where(known[:, None], np.nan, X_priv), TAUGHT | {"privileged_student"}),
        (partial, X_priv, TAUGHT | {"privileged_student"}),
    ],
)
def test_members_are_those_whose_data_is_there(cls, y, priv, more):
    model = quick(cls).fit(X, y, X_priv=priv)
    more = more | {"standard_linear"} if cls is SynergyRegressor else more
    assert (
        set(model.estimators_) == set(model.weights_) == set(model.held_out_scores_) == PLAIN | more
    )
    assert min(model.weights_.values()) >= 0
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert_array_equal(model.transduction_[known], truth[known])
    assert_allclose(model.transduction_[np.isnan(y)], model.predict(X)[np.isnan(y)])
    assert model.score(X, truth) > 0.7


def test_prediction_is_the_weighted_sum_and_scores_are_cross_validation():
    cv, y, weights = KFold(4, shuffle=True, random_state=0), X_priv[:, 1], np.linspace(1, 3, 80)
    model = SynergyRegressor([("ridge", Ridge(30))], cv=cv).fit(X, y, sample_weight=weights)
    parts = [model.weights_[name] * member.predict(X) for name, member in model.estimators_.items()]
    assert_allclose(model.predict(X), np.sum(parts, axis=0))
    held_out = cross_val_predict(Ridge(30), X, y, cv=cv, params={"sample_weight": weights})
    assert -model.held_out_scores_["ridge"] == pytest.approx(
        mean_squared_error(y, held_out, sample_weight=weights)
    )


@each
def test_held_out_scores_stay_at_chance_on_random_labels_that_X_priv_reveals(cls):
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows, labels = rng.normal(size=(90, 30)), rng.permutation(90) % 2
        priv = labels[:, None] + 2 * rows[:, :1] + 0.1 * rng.normal(size=(90, 2))
        model = cls(random_state=seed).fit(
            rows, np.where(np.arange(90) < 60, labels, np.nan), X_priv=priv
        )
        scores.append(list(model.held_out_scores_.values()))
    assert np.mean(scores, axis=0).max() < -0.23  # chance is -0.25, and a leak gives about 0


@each
def test_shuffled_privileged_rows_get_no_weight(cls):
    model = quick(cls).fit(X, truth, X_priv=np.random.default_rng(0).permutation(X_priv))
    assert_allclose(answers(model, X), answers(quick(cls).fit(X, truth), X))


def test_held_out_groups_lend_no_row_to_any_member():
    rows, groups = np.c_[np.arange(80), X], np.arange(80) % 8
    SpyRegressor.log.clear()
    spy = KTLUPIRegressor(SpyRegressor(), final_regressor=DummyRegressor(), scale=False, cv=2)
    SynergyRegressor([("spy", spy)], cv=4).fit(rows, partial, X_priv=X_priv[:, 0], groups=groups)
    seen = [groups[features[:, 0].astype(int)] for features, _ in SpyRegressor.log]
    assert {len(set(names)) for names in seen} >= {6, 8}
    assert all(set(np.unique(names, return_counts=True)[1]) == {10} for names in seen)


def test_extra_estimators_get_what_they_accept():
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=["north", "south"] * 40)
    labels = pd.Series(np.array(["no", "yes"])[truth]).mask(~known)
    picky = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    extras = [
        ("knn", KNeighborsClassifier()),
        ("svc", SVC()),
        ("kt", quick(KTLUPIClassifier)),
        ("tsvm", quick(TSVMClassifier)),
        ("spreading", LabelSpreading(gamma=1)),
        ("picky", picky),
    ]
    model = quick(SynergyClassifier, extra_estimators=extras)
    model.fit(table, labels, X_priv=X_priv, sample_weight=np.linspace(1, 2, 80))
    assert model.estimators_["knn"].n_samples_fit_ == 40
    assert len(model.estimators_["kt"].transfer_scores_) == 2
    assert len(model.estimators_["tsvm"].transduction_) == 80
    assert all(model.held_out_scores_[name] > -0.12 for name, _ in extras)
    assert np.mean((model.predict(table) == "yes") == truth) > 0.9


def test_an_extra_estimator_that_knows_the_truth_takes_the_weight():
    y = np.sin(40 * X[:, 0])
    oracle = make_pipeline(FunctionTransformer(lambda A: np.sin(40 * A[:, :1])), LinearRegression())
    assert (
        quick(SynergyRegressor, extra_estimators=[("oracle", oracle)]).fit(X, y).weights_["oracle"]
        == 1
    )


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        (LogisticRegression(), "list of .name, estimator. pairs"),
        ([LogisticRegression()], "list of .name, estimator. pairs"),
        ([("cv", LogisticRegression())], "'cv', which is taken"),
        ([("a", SVC()), ("a", SVC())], "'a', which is taken"),
        ([("a", Ridge())], "'a' in extra_estimators is a regressor"),
    ],
)
def test_bad_extra_estimators(extras, message):
    with pytest.raises(ValueError, match=message):
        SynergyClassifier(extras).fit(X, truth)


def test_nested_parameters_of_extra_estimators():
    model = SynergyRegressor([("ridge", Ridge())]).set_params(ridge__alpha=7, cv=2)
    assert model.get_params()["ridge__alpha"] == 7
    assert clone(model).fit(X, truth).estimators_["ridge"].alpha == 7


def test_tiny_and_constant_problems():
    rows = np.array([[0.0], [0.2], [5], [5.2], [10], [2.4]])
    for labels in ([0, 0, 1, 1], [0, 0, 1, 1, 2], [0, 0, 1, 1, 2, None]):
        model = SynergyClassifier().fit(rows[: len(labels)], labels, X_priv=rows[: len(labels)])
        assert model.predict(rows[:4]).tolist() == [0, 0, 1, 1]
    constant = SynergyRegressor().fit(X, np.where(known, 3.5, np.nan), X_priv=X_priv)
    assert_allclose(constant.predict(X), 3.5, atol=1e-6)


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="at most 50,000"):
        SynergyRegressor().fit(np.zeros((50_001, 1)), np.zeros(50_001))
    with pytest.raises(ValueError, match="101 classes"):
        SynergyClassifier().fit(np.zeros((202, 1)), np.arange(202) // 2)
    monkeypatch.setattr(_blend, "MAX_UNLABELED", 10)
    model = quick(SynergyClassifier).fit(X, partial)
    assert len(model.estimators_["telm"].transduction_) == 50
    assert np.mean(model.transduction_ == truth) > 0.9


@pytest.mark.slow
@pytest.mark.full_size
def test_risks_of_a_rare_outcome_are_calibrated():
    slopes = []
    for seed in range(5):  # some 30 events leave each slope very uncertain
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(6000, 6))
        y = rng.random(6000) < expit(rows[:, 0] + rows[:, 1] - 3.6)
        model = SynergyClassifier(cv=3, random_state=0).fit(rows[:600], y[:600])
        logits = model.decision_function(rows[600:])
        assert expit(logits).mean() == pytest.approx(y[:600].mean(), abs=0.015)
        slopes.append(logistic_regression(1e9).fit(logits[:, None], y[600:]).coef_[0, 0])
    assert 0.8 < np.median(slopes) < 1.25


def test_weights_of_many_labels_are_the_best_convex_blend():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(4, 3)) @ rng.normal(size=(3, 50)) + rng.normal(size=(4, 50))
    best = minimize(
        lambda w: np.sum((w @ residuals) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert_allclose(weigh(residuals, np.ones(4), 1e6), best.x, atol=2e-3)
    assert_allclose(weigh(residuals[[0, 0, 1]], np.array([1, 1, 0]), 50), [0.5, 0.5, 0])


def test_unlabeled_copy_of_a_held_out_row_does_not_reveal_its_label():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(50, 20)), rng.permutation(50) % 2
    priv = labels + 0.1 * rng.normal(size=50)
    model = quick(SynergyClassifier).fit(
        np.r_[rows, rows], np.r_[labels, [np.nan] * 50], X_priv=np.r_[priv, priv]
    )
    assert max(model.held_out_scores_.values()) < -0.2


def test_labels_within_one_group_are_refused():
    with pytest.raises(ValueError, match="all labelled rows in one group"):
        SynergyClassifier().fit(X, partial, groups=np.arange(80) // 40)


def test_extras_that_read_raw_tables_or_lack_privileged_values():
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=["north", "south"] * 40)
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    extras = [
        ("svc", make_pipeline(encode, SVC())),
        ("kt", quick(KTLUPIClassifier, priv_transformer=encode)),
    ]
    model = quick(SynergyClassifier, extra_estimators=extras).fit(table, truth, X_priv=table)
    assert min(model.held_out_scores_[name] for name, _ in extras) > -0.1
    model.set_params(extra_estimators=[("kt", quick(KTLUPIClassifier))])
    once = np.where(np.arange(80) == 0, 1.0, np.nan)
    assert model.fit(X, truth, X_priv=once).held_out_scores_["kt"] > -0.1


def test_frozen_extra_that_saw_the_rows_is_reported():
    y = np.random.default_rng(0).normal(size=80)
    frozen = FrozenEstimator(KNeighborsRegressor(1).fit(X, y))
    with pytest.warns(UserWarning, match="frozen 'old'.*fitted on these rows"):
        SynergyRegressor([("old", frozen)], cv=2).fit(X, y)


@pytest.mark.parametrize("cls", [SynergyRegressor, KTLUPIRegressor, SKTLUPIRegressor])
def test_target_in_proportion_to_skewed_columns(cls):
    rng = np.random.RandomState(2)
    rows = np.exp(1.2 * rng.randn(250, 3))
    y = rows @ [1, 2, 1] + 0.5 * rng.randn(250)
    model = cls(random_state=0).fit(rows[:100], y[:100], X_priv=y[:100] + rng.randn(100))
    assert model.score(rows[100:], y[100:]) > 0.9
