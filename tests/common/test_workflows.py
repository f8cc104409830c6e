"""Every estimator inside scikit-learn's tools. Warnings are errors, so X_priv cannot go astray."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    ParameterGrid,
    StratifiedGroupKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    learning_curve,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from sidelearn import KTLUPIClassifier, SKTLUPIClassifier
from sidelearn.model_selection import compare_privileged
from tests.estimators import (
    ALL,
    CLASSIFIERS,
    LUPI,
    PREDICTORS,
    TAKE_PRIVILEGED,
    answers,
    ensembles_slow,
    fit,
    quick,
    slow_if_ensemble,
    target_for,
)
from tests.helpers import make_problem


def each_of(classes, lupi_routings=(False, True)):
    """Run each class, with metadata routing on and off only where it has X_priv to route."""
    cases = [
        pytest.param(cls, routing, marks=slow_if_ensemble(cls))
        for cls in classes
        for routing in (lupi_routings if cls in LUPI else [False])
    ]
    return pytest.mark.parametrize(("cls", "routing"), cases, indirect=["routing"])


# These tools pass fit arguments on only under metadata routing, or the same way with it or without.
each = each_of(PREDICTORS, [True])
each_classifier = each_of(CLASSIFIERS, [True])
each_both_ways = each_of(PREDICTORS)
X, X_priv, LABELS = make_problem(60)
GROUPS, GOOD = np.arange(60) // 4, 0.75


def problem(cls, prefix=""):
    """Return a model, its target and its fit arguments."""
    y = LABELS if cls in CLASSIFIERS else X[:, 0] + X[:, 1] / 2
    params = {f"{prefix}X_priv": X_priv} if cls in TAKE_PRIVILEGED else {}
    return quick(cls), target_for(cls(), y), params


def grid(model):
    grids = {"C": [1.0, 10.0], "imitation": [0.3, 0.6], "cv": [2, 3]}
    return next({name: values} for name, values in grids.items() if name in model.get_params())


@each_both_ways
def test_pipeline_with_column_transformer_and_pandas_output(cls, routing):
    model, y, params = problem(cls, "" if routing else "model__")
    index = np.random.default_rng(0).permutation(60)
    table = pd.DataFrame(X, index, list("abcd")).assign(site=np.tile(["north", "south"], 30))
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["site"]), remainder=StandardScaler()
    )
    pipeline = Pipeline([("encode", encode), ("model", model)]).set_output(transform="pandas")
    pipeline.fit(table, y, **{name: pd.DataFrame(value, index) for name, value in params.items()})
    features = pipeline[0].transform(table).to_numpy()
    assert_allclose(
        answers(pipeline, table), answers(fit(quick(cls), features, y, X_priv), features), atol=1e-6
    )


def score_by_hand(model, y, train, test):
    return fit(clone(model), X[train], y[train], X_priv[train]).score(X[test], y[test])


@each_both_ways
def test_nested_cross_validation_equals_loops(cls, routing):
    model, y, params = problem(cls)
    cv, outer = KFold(2), np.split(np.arange(60), [40])
    search = GridSearchCV(model, grid(model), cv=cv)
    (found,) = cross_val_score(search, X, y, cv=[outer], params=params)
    candidates = [clone(model).set_params(**cell) for cell in ParameterGrid(grid(model))]
    inner = [sum(score_by_hand(c, y, *split) for split in cv.split(outer[0])) for c in candidates]
    assert found == pytest.approx(score_by_hand(candidates[np.argmax(inner)], y, *outer))


@pytest.mark.parametrize("cls", [cls for cls in LUPI if "regressor" in cls().get_params()])
def test_search_over_nested_parameters(cls, routing):
    _, y, params = problem(cls)
    name, final, key = (
        ("classifier", LogisticRegression(), "tol")
        if cls in CLASSIFIERS
        else ("final_regressor", Ridge(), "alpha")
    )
    nested = {"regressor__alpha": [7.0], f"{name}__{key}": [0.3]}
    best = (
        GridSearchCV(cls(Ridge(), **{name: final}), nested, cv=2)
        .fit(X, y, **params)
        .best_estimator_
    )
    rule = getattr(best, "estimators_", [best])[0]
    assert rule.transfer_.estimators_[0].regressor.alpha == 7
    fitted = rule.classifier_ if cls in CLASSIFIERS else rule.final_regressor_.regressor
    assert getattr(fitted, key) == 0.3


@each
def test_halving_search(cls, routing):
    model, y, params = problem(cls)
    search = HalvingGridSearchCV(
        model, grid(model), cv=2, factor=2, min_resources=30, random_state=0
    )
    assert search.fit(X, y, **params).score(X, y) > GOOD


@pytest.mark.parametrize("cls", ensembles_slow(PREDICTORS))
def test_cross_val_predict_by_group_equals_a_loop(cls, routing):
    model, y, params = problem(cls)
    cv, inner = GroupKFold(2), has_fit_parameter(model, "groups")
    if routing and inner:
        model.set_fit_request(groups=True)
    params |= {"groups": GROUPS} if routing or inner else {}
    found = cross_val_predict(model, X, y, cv=cv, params=params, groups=None if routing else GROUPS)
    for train, test in cv.split(X, y, GROUPS):
        fitted = fit(
            quick(cls),
            X[train],
            y[train],
            X_priv[train],
            **{"groups": GROUPS[train]} if inner else {},
        )
        assert_array_equal(found[test], fitted.predict(X[test]))


@each
def test_learning_curve_equals_a_loop(cls, routing):
    model, y, params = problem(cls)
    train, test = np.split(np.arange(60), [30])
    scores = learning_curve(model, X, y, train_sizes=[20, 30], cv=[(train, test)], params=params)[2]
    assert_allclose(scores[:, 0], [score_by_hand(model, y, train[:n], test) for n in (20, 30)])


@each_of(CLASSIFIERS, [False])
def test_calibration(cls, routing):
    model, y, params = problem(cls)
    assert CalibratedClassifierCV(model, cv=2).fit(X, y, **params).score(X, y) > GOOD


@each_classifier
def test_tuned_threshold(cls, routing):
    model, y, params = problem(cls)
    assert TunedThresholdClassifierCV(model, cv=2).fit(X, y, **params).score(X, y) > GOOD


@each_classifier
def test_one_vs_rest(cls, routing):
    X, X_priv, y = make_problem(60, 3)
    params = {"X_priv": X_priv} if cls in LUPI else {}
    assert OneVsRestClassifier(quick(cls)).fit(X, y, **params).score(X, y) > GOOD


@each
def test_bagging(cls, routing):
    model, y, params = problem(cls)
    bagging = BaggingClassifier if is_classifier(model) else BaggingRegressor
    assert bagging(model, 3, random_state=0).fit(X, y, **params).score(X, y) > GOOD


@each
def test_voting(cls, routing):
    model, y, params = problem(cls)
    if is_classifier(model):
        voting = VotingClassifier([("ours", model), ("other", LogisticRegression())], voting="soft")
    else:
        voting = VotingRegressor([("ours", model), ("other", Ridge())])
    voting.fit(X, y, **params)
    assert_allclose(answers(voting.estimators_[0], X), answers(model.fit(X, y, **params), X))


@each_classifier
def test_stacking_with_a_final_estimator_that_drops_privileged_data(cls, routing):
    model, y, params = problem(cls)
    final = KTLUPIClassifier("drop", classifier=LogisticRegression())
    assert StackingClassifier([("ours", model)], final, cv=2).fit(X, y, **params).score(X, y) > GOOD


@each
def test_permutation_importance(cls, routing):
    model, y, params = problem(cls)
    result = permutation_importance(model.fit(X, y, **params), X, y, n_repeats=2, random_state=0)
    assert result.importances_mean.argmax() == 0


def through_joblib(model):
    buffer = io.BytesIO()
    joblib.dump(model, buffer)
    return joblib.load(io.BytesIO(buffer.getvalue()))


def through_skops(model):
    data = skops.io.dumps(model)
    ours = [
        name for name in skops.io.get_untrusted_types(data=data) if name.startswith("sidelearn.")
    ]
    return skops.io.loads(data, trusted=ours)


@pytest.mark.parametrize("cls", ALL)
def test_clone_and_storage(cls):
    model, y, params = problem(cls)
    expected = answers(model.fit(X, y, **params), X)
    refitted = clone(model).fit(X, y, **params)
    for copy in (
        refitted,
        pickle.loads(pickle.dumps(model)),
        through_joblib(model),
        through_skops(model),
    ):
        assert_array_equal(answers(copy, X), expected)


@pytest.mark.slow
def test_a_clinical_study(routing):
    rng = np.random.default_rng(0)
    patient = np.repeat([f"P{k:03}" for k in range(100)], 2)
    risk = np.repeat(rng.normal(size=100), 2)
    table = pd.DataFrame(
        {
            "age": pd.array(
                np.where(rng.random(200) < 0.05, None, rng.integers(30, 90, 200)), "Int64"
            ),
            "marker": 40 + 10 * risk + 5 * rng.normal(size=200),
            "smoker": np.where(risk + rng.normal(size=200) > 0, "yes", "no"),
            "lesion": np.where(rng.random(200) < 0.3, np.nan, risk + 0.2 * rng.normal(size=200)),
            "grade": pd.Series(np.where(risk > 0.5, "high", "low")).mask(rng.random(200) < 0.2),
            "outcome": np.where(risk > np.quantile(risk, 0.92), "relapse", "free"),
            "patient": patient,
        }
    ).sample(frac=1, random_state=0)
    X, X_priv, y = table[["age", "marker", "smoker"]], table[["lesion", "grade"]], table["outcome"]
    lupi = SKTLUPIClassifier(
        n_folds=3,
        C=[1, 10],
        gamma=[0.03, 0.1],
        scoring="roc_auc",
        class_weight="balanced",
        priv_transformer=make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["grade"]), remainder="passthrough"
        ),
        random_state=0,
    )
    encode = make_column_transformer((OneHotEncoder(), ["smoker"]), remainder=SimpleImputer())
    search = GridSearchCV(
        Pipeline([("encode", encode), ("lupi", lupi)]),
        {"lupi__regressor": ["drop", "linear"]},
        scoring="roc_auc",
        cv=StratifiedGroupKFold(3),
    )
    params = {"X_priv": X_priv, "groups": table["patient"]}
    if routing:
        lupi.set_fit_request(groups=True)
    else:
        params = {f"lupi__{name}": value for name, value in params.items()} | {
            "groups": table["patient"]
        }
    assert search.fit(X, y, **params).best_score_ > 0.85

    result = compare_privileged(
        search, X, y, X_priv=X_priv, groups=table["patient"], cv=3, random_state=0
    )
    assert result.metric == "roc_auc"
    assert min(scores.mean() for scores in result.scores.values()) > 0.8
