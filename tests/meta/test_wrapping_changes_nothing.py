"""With no ``X_priv`` to add, a part inside one of our estimators predicts as it does alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV, TweedieRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from sidelearn import (
    DistillationClassifier,
    ELMClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SynergyClassifier,
    TableEncoder,
    TwoStageClassifier,
    TwoStageRegressor,
)
from sidelearn.model_selection import compare_privileged
from tests.estimators import quick
from tests.helpers import make_problem

pytestmark = pytest.mark.filterwarnings("ignore::sidelearn.exceptions.MissingPrivilegedWarning")

X, X_priv, y = make_problem(90)
X[:, 0] /= 3
AMOUNTS = np.exp(X[:, 0] + 0.2 * X[:, 1])
WEIGHTS = np.where(X[:, 1] > 0, 4.0, 1.0)
LOGISTIC = LogisticRegression()
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)
DEPTHS = {"max_depth": [1, 2, 4]}

CLASSIFIERS = {
    "plain": LOGISTIC,
    "pipeline": make_pipeline(StandardScaler(), "passthrough", SelectKBest(k=2), LOGISTIC),
    "nested pipeline": make_pipeline(StandardScaler(), make_pipeline(SelectKBest(k=2), TREE)),
    "ours in a pipeline": make_pipeline(TableEncoder(), ELMClassifier(10, random_state=0)),
    "search": GridSearchCV(TREE, DEPTHS, cv=3),
    "search in a pipeline": make_pipeline(StandardScaler(), GridSearchCV(TREE, DEPTHS, cv=3)),
    "search of steps": GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", LOGISTIC)]),
        {"scale": ["passthrough", StandardScaler()], "model": [TREE, LOGISTIC]},
        cv=3,
    ),
    "several metrics": RandomizedSearchCV(
        TREE, DEPTHS, n_iter=2, scoring=["accuracy", "f1"], refit="f1", random_state=0
    ),
    "boosting": make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3, random_state=0)),
    "calibrated": CalibratedClassifierCV(SVC(), cv=3),
    "one against the rest": OneVsRestClassifier(LOGISTIC),
    "stack": StackingClassifier([("tree", TREE)], LOGISTIC, cv=3),
    "vote": VotingClassifier([("tree", TREE), ("line", LOGISTIC)], voting="soft"),
}
REGRESSORS = {
    "plain": SVR(),
    "own search": RidgeCV(),
    "pipeline": make_pipeline(StandardScaler(), SVR()),
    "search": GridSearchCV(TweedieRegressor(), {"power": [1.2, 1.5]}, cv=3),
    "logarithm": TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
}


def inside_kt(part, X, y, **params):
    return KTLUPIClassifier("drop", classifier=part, scale=False).fit(X, y, **params)


def inside_distillation(part, X, y, **params):
    return DistillationClassifier(part).fit(X, y, **params).student_


def inside_two_stages(part, X, y, **params):
    return TwoStageClassifier(part).fit(X, y, **params)


each_host = pytest.mark.parametrize("host", [inside_kt, inside_distillation, inside_two_stages])


def assert_same_probabilities(found, expected):
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@each_host
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier(host, name, routing):
    part = CLASSIFIERS[name]
    assert_same_probabilities(host(part, X, y), clone(part).fit(X, y))


def test_synergys_extra_members():
    extras = [(name.replace(" ", "_"), part) for name, part in CLASSIFIERS.items()]
    model = quick(SynergyClassifier, extra_estimators=extras).fit(X, y)
    for name, part in extras:
        assert_same_probabilities(model.estimators_[name], clone(part).fit(X, y))


def test_a_comparisons_baselines():
    cv = KFold(2)
    result = compare_privileged(
        quick(KTLUPIClassifier), X, y, X_priv=X_priv, cv=cv, baselines=CLASSIFIERS
    )
    for name, part in CLASSIFIERS.items():
        expected = cross_val_predict(part, X, y, cv=cv, method="predict_proba")
        assert_allclose(result.predictions[name], expected)


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor(name, routing):
    part = REGRESSORS[name]
    expected = clone(part).fit(X, AMOUNTS).predict(X)
    for model in (
        KTLUPIRegressor("drop", final_regressor=part, scale=False),
        TwoStageRegressor(part),
    ):
        assert_allclose(model.fit(X, AMOUNTS).predict(X), expected)


def with_requests(scaler_in_columns, search):
    """Return a pipeline whose every part requests weights. Routing must be on."""
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    if scaler_in_columns:
        scaler = make_column_transformer((scaler, [0, 1]), remainder="passthrough")

    model = LogisticRegression().set_fit_request(sample_weight=True)
    if search:
        model.set_score_request(sample_weight=True)
        model = GridSearchCV(model, {"fit_intercept": [True, False]}, cv=3)
    return make_pipeline(scaler, model)


@each_host
@pytest.mark.parametrize("scaler_in_columns", [False, True])
@pytest.mark.parametrize("search", [False, True])
def test_steps_that_request_weights(host, scaler_in_columns, search, routing):
    with config_context(enable_metadata_routing=True):
        part = with_requests(scaler_in_columns, search)
        expected = clone(part).fit(X, y, sample_weight=WEIGHTS)
    assert_same_probabilities(host(part, X, y, sample_weight=WEIGHTS), expected)


@each_host
def test_a_step_that_requests_no_weights_gets_none(host):
    part = CLASSIFIERS["boosting"]
    expected = clone(part).fit(X, y, adaboostclassifier__sample_weight=WEIGHTS)
    assert_same_probabilities(host(part, X, y, sample_weight=WEIGHTS), expected)


@pytest.mark.parametrize("n_labels", [90, 60])
def test_a_pipelines_transform_input(n_labels):
    labels = np.where(np.arange(90) < n_labels, y, np.nan)
    priv = 300 * X + 500
    steps = [("scale", StandardScaler()), ("kt", quick(KTLUPIClassifier))]
    part = Pipeline(steps, transform_input=["X_priv"])
    with config_context(enable_metadata_routing=True):
        expected = clone(part).fit(X, labels, X_priv=priv)

    model = TwoStageClassifier(part, cv=2).fit(X, labels, X_priv=priv)
    stage = model.first_stage_
    assert_allclose(stage[-1].predict_privileged(X), expected[-1].predict_privileged(X))
    assert TwoStageClassifier(part).fit(X, labels).score(X, y) > 0.6

    # The second stage gets the columns through a scaler of their own, in fit and in predict alike.
    assert_allclose(model.second_stage_.scaler_.mean_[-4:], 0, atol=0.5)
    rescaled = TwoStageClassifier(part, cv=2).fit(X, labels, X_priv=priv / 1000)
    second_stages = (fit._plan_.steps[0]._predict for fit in (model, rescaled))
    assert_allclose(next(second_stages)(X, priv), next(second_stages)(X, priv / 1000), atol=0.01)


def recall_of_zero(truth, guess, pos_label=0):
    return np.mean(guess[truth == 0] == 0) - 0.5 * np.mean(guess == 0)


@pytest.mark.parametrize(
    "part",
    [
        FixedThresholdClassifier(LOGISTIC, threshold=0.1),
        FixedThresholdClassifier(LOGISTIC, threshold=0.1, pos_label=0),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(LOGISTIC, threshold=0.8)),
        GridSearchCV(FixedThresholdClassifier(LOGISTIC), {"threshold": [0.05, 0.9]}, cv=2),
        TunedThresholdClassifierCV(LOGISTIC, scoring="recall", cv=2),
        TunedThresholdClassifierCV(LOGISTIC, scoring=make_scorer(recall_of_zero), cv=2),
    ],
)
def test_the_two_stages_decide_by_a_classifiers_own_threshold(part):
    expected = clone(part).fit(X, y).predict(X)
    assert (expected != clone(LOGISTIC).fit(X, y).predict(X)).any()

    model = TwoStageClassifier(part, cv=2).fit(X, y, X_priv=X_priv)
    assert_array_equal(model.predict(X), expected)


def test_a_threshold_on_decision_values_is_refused_unless_there_is_a_cutoff():
    model = TwoStageClassifier(FixedThresholdClassifier(SVC(), threshold=0.5), cv=2)
    with pytest.raises(ValueError, match=r"threshold of FixedThresholdClassifier.*set cutoff"):
        model.fit(X, y, X_priv=X_priv)
    model.set_params(cutoff=0.3).fit(X, y, X_priv=X_priv)


def test_a_search_on_row_numbers_leaves_an_ordinary_search():
    search = GridSearchCV(TREE, DEPTHS, scoring=["accuracy", "f1"], refit="f1", cv=KFold(3))
    fitted = inside_kt(search, X, y, sample_weight=np.full(90, 2.0)).classifier_
    expected = clone(search).fit(X, y)

    assert_allclose(fitted.cv_results_["mean_test_f1"], expected.cv_results_["mean_test_f1"])
    assert fitted.score(X, y) == expected.score(X, y)
    assert repr(fitted) == repr(expected)
    assert b"sidelearn" not in pickle.dumps(fitted)


@pytest.mark.parametrize("scoring", [make_scorer(recall_of_zero), lambda model, X, y: 1.0])
def test_a_search_whose_scorer_takes_no_weights_warns(scoring):
    search = GridSearchCV(TREE, DEPTHS, scoring=scoring, cv=2)
    with pytest.warns(UserWarning, match="takes no sample_weight, so its scores are not weighted"):
        inside_kt(search, X, y, sample_weight=WEIGHTS)


@each_host
@pytest.mark.parametrize(
    "part",
    [
        make_pipeline(StandardScaler(), ELMClassifier(10)),
        GridSearchCV(ELMClassifier(10), {"C": [1, 10]}, cv=2),
        CalibratedClassifierCV(ELMClassifier(10), cv=2),
    ],
)
@pytest.mark.parametrize("names", [["CO", "Co"], ["null", "wt"]])
def test_declared_labels_reach_an_estimator_of_ours(host, part, names):
    labels = pd.Series(np.take(names, y), dtype="category")
    predicted = host(part, X, labels).predict(X)
    assert np.mean(predicted == labels) > 0.6
    assert type(predicted) is np.ndarray
