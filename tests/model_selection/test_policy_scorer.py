"""`policy_scorer` against a loop over the splits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sidelearn import TwoStageClassifier, TwoStageRegressor
from sidelearn.model_selection import policy_scorer

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(180, 2)), columns=["age", "pulse"], index=rng.permutation(180))
X_priv = pd.DataFrame(rng.normal(size=(180, 2)), columns=["TSH", "T3"], index=X.index)
VALUES = (X.age + X_priv.TSH + 0.5 * X_priv.T3).to_numpy()
y = (VALUES > 0).astype(int)
NAMES = np.where(y, "cancer", "healthy")
WEIGHTS = rng.uniform(0.2, 3, 180)
TESTS = {"TSH": 2.0, "T3": 1.0}
CV = KFold(2)


@pytest.fixture(autouse=True)
def _routing():
    with config_context(enable_metadata_routing=True):
        yield


def classifier(**params):
    model = TwoStageClassifier(LogisticRegression(), tests=TESTS, budget=0.4, cv=3, random_state=0)
    return model.set_params(**params)


def fitted(target=y, **params):
    return classifier(**params).fit(X, target, X_priv=X_priv)


def under_policy(model, method="predict", rows=slice(None)):
    bought = model.apply_policy(X.iloc[rows], X_priv.iloc[rows])
    return getattr(model, method)(X.iloc[rows], X_priv=bought)


def by_hand(model, target, metric, method="predict"):
    scores = []
    for train, test in CV.split(X):
        copy = clone(model).fit(X.iloc[train], target[train], X_priv=X_priv.iloc[train])
        scores.append(metric(target[test], under_policy(copy, method, test)))
    return scores


def cross_validated(model, target, scoring, **params):
    params["X_priv"] = X_priv
    scorer = policy_scorer(scoring)
    return cross_val_score(
        model, X, target, scoring=scorer, cv=CV, params=params, error_score="raise"
    )


@pytest.mark.parametrize(
    ("scoring", "metric", "method"),
    [
        ("accuracy", metrics.accuracy_score, "predict"),
        ("roc_auc", metrics.roc_auc_score, "decision_function"),
        ("neg_log_loss", lambda *pair: -metrics.log_loss(*pair), "predict_proba"),
    ],
)
def test_cross_validation_scores_the_policy(scoring, metric, method):
    expected = by_hand(classifier(), y, metric, method)
    assert_allclose(cross_validated(classifier(), y, scoring), expected)


def test_a_regressor_is_scored_on_its_labelled_rows():
    target = np.where(np.arange(180) % 5, VALUES, np.nan)
    model = TwoStageRegressor(Ridge(), tests=TESTS, budget=0.5, cv=3, random_state=0)

    def r2(truth, predicted):
        known = ~np.isnan(truth)
        return metrics.r2_score(truth[known], predicted[known])

    assert_allclose(cross_validated(model, target, "r2"), by_hand(model, target, r2))


def test_a_search_sees_each_budget():
    budgets = [0, 0.4, 1]
    search = GridSearchCV(classifier(), {"budget": budgets}, scoring=policy_scorer("f1"), cv=CV)
    search.fit(X, y, X_priv=X_priv)

    scores = search.cv_results_["mean_test_score"]
    expected = [by_hand(classifier(budget=budget), y, metrics.f1_score) for budget in budgets]
    assert_allclose(scores, np.mean(expected, axis=1))
    assert scores[0] < scores[1] < scores[2]

    best = metrics.f1_score(y, under_policy(search.best_estimator_))
    search = pickle.loads(pickle.dumps(search))
    assert_allclose(search.score(X, y, X_priv=X_priv), best)
    assert_allclose(policy_scorer("f1")(search, X, y, X_priv=X_priv), best)


def test_it_works_beside_an_ordinary_scorer():
    scoring = {"policy": policy_scorer("accuracy"), "first": "accuracy"}
    found = cross_validate(classifier(), X, y, scoring=scoring, cv=CV, params={"X_priv": X_priv})
    assert_allclose(found["test_policy"], by_hand(classifier(), y, metrics.accuracy_score))
    assert (found["test_policy"] > found["test_first"]).all()


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_transforms_the_rows_first(output):
    pipeline = make_pipeline(StandardScaler().set_output(transform=output), classifier())

    expected = []
    for train, test in CV.split(X):
        pipeline.fit(X.iloc[train], y[train], X_priv=X_priv.iloc[train])
        scaled = pipeline[0].transform(X.iloc[test])
        bought = pipeline[-1].apply_policy(scaled, X_priv.iloc[test])
        expected.append(np.mean(pipeline.predict(X.iloc[test], X_priv=bought) == y[test]))

    assert_allclose(cross_validated(pipeline, y, "accuracy"), expected)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_pipeline_may_take_texts(container):
    texts = container(["old and tired" if age > 0 else "young" for age in X.age])
    results = X_priv.reset_index(drop=True)
    pipeline = make_pipeline(CountVectorizer(), classifier()).fit(texts, y, X_priv=results)

    bought = pipeline[-1].apply_policy(pipeline[0].transform(texts), results)
    expected = np.mean(pipeline.predict(texts, X_priv=bought) == y)
    assert_allclose(policy_scorer("accuracy")(pipeline, texts, y, X_priv=results), expected)


def test_weights_reach_the_metric_unless_its_scorer_declines_them():
    model = classifier().set_fit_request(sample_weight=False)
    weighted = []
    for train, test in CV.split(X):
        model.fit(X.iloc[train], y[train], X_priv=X_priv.iloc[train])
        is_right = under_policy(model, rows=test) == y[test]
        weighted.append(np.average(is_right, weights=WEIGHTS[test]))
    assert_allclose(cross_validated(model, y, "accuracy", sample_weight=WEIGHTS), weighted)

    model.set_fit_request(sample_weight=True)
    declining = metrics.get_scorer("accuracy").set_score_request(sample_weight=False)
    unweighted = cross_validated(model, y, declining, sample_weight=WEIGHTS)
    assert_allclose(90 * unweighted, np.round(90 * unweighted))


def test_unlabelled_rows_and_their_weights_are_left_out():
    known = np.arange(180) % 3 > 0
    target = np.where(known, NAMES, None)
    model = fitted(target)

    score = policy_scorer("accuracy")(model, X, target, X_priv=X_priv, sample_weight=WEIGHTS)
    is_right = under_policy(model) == NAMES
    assert_allclose(score, np.average(is_right, weights=WEIGHTS * known))


@pytest.mark.parametrize("pos_label", ["cancer", "healthy"])
def test_a_named_metric_is_about_the_models_pos_label(pos_label):
    model = fitted(NAMES, cutoff=0.3, pos_label=pos_label)
    is_positive = pos_label == NAMES
    risks = under_policy(model, "predict_proba")[:, list(model.classes_).index(pos_label)]

    for scoring, expected in {
        "recall": metrics.recall_score(is_positive, risks >= 0.3),
        "average_precision": metrics.average_precision_score(is_positive, risks),
        "roc_auc": metrics.roc_auc_score(is_positive, risks),
        "neg_brier_score": -metrics.brier_score_loss(is_positive, risks),
    }.items():
        assert_allclose(policy_scorer(scoring)(model, X, NAMES, X_priv=X_priv), expected)


def test_a_scorer_keeps_its_own_pos_label():
    model = fitted(NAMES, cutoff=0.3, pos_label="cancer")
    scorer = policy_scorer(metrics.make_scorer(metrics.recall_score, pos_label="healthy"))
    expected = metrics.recall_score(NAMES, under_policy(model), pos_label="healthy")
    assert_allclose(scorer(model, X, NAMES, X_priv=X_priv), expected)


def test_a_function_may_predict_only_its_own_rows():
    model = fitted()
    whole = policy_scorer(lambda model, X, y: model.score(X, y))
    assert_allclose(whole(model, X, y, X_priv=X_priv), np.mean(under_policy(model) == y))

    reversed_rows = policy_scorer(lambda model, X, y: model.score(X[::-1], y[::-1]))
    with pytest.raises(ValueError, match="another table"):
        reversed_rows(model, X, y, X_priv=X_priv)


def test_without_routing_the_error_names_the_remedy():
    remedy = r"set_config\(enable_metadata_routing=True\)"
    with config_context(enable_metadata_routing=False), pytest.raises(ValueError, match=remedy):
        cross_validated(classifier(), y, "accuracy")


def test_wrong_arguments_are_refused():
    with pytest.raises(TypeError, match="scoring must be one name"):
        policy_scorer(["accuracy", "f1"])
    with pytest.raises(ValueError, match="not a valid scoring"):
        policy_scorer("acuracy")

    scorer = policy_scorer("accuracy")
    with pytest.raises(TypeError, match="LogisticRegression, which has no policy"):
        scorer(LogisticRegression().fit(X, y), X, y, X_priv=X_priv)
    with pytest.raises(NotFittedError):
        scorer(classifier(), X, y, X_priv=X_priv)
    with pytest.raises(ValueError, match="index of X_priv"):
        scorer(fitted(), X, y, X_priv=X_priv.sort_index())
