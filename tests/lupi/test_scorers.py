"""A user's scorer sees the user's rows, a model that predicts them, and weights if it takes any."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from sklearn.svm import SVC

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    SVMPlusClassifier,
    TunedSVC,
)
from sidelearn._base.scorers import reads_rows, takes_weights
from sidelearn.svm import _tuned
from tests.helpers import make_problem

X, X_priv, y = make_problem(60)
TABLE = pd.DataFrame(50 + 10 * X, columns=list("abcd"))
GRID = {"C": [1, 10], "gamma": 0.1, "cv": 3}

each_model = pytest.mark.parametrize(
    "make",
    [
        lambda scoring: TunedSVC(**GRID, scoring=scoring),
        lambda scoring: SVMPlusClassifier(**GRID, priv_gamma=1, priv_penalty=1, scoring=scoring),
        lambda scoring: SVMPlusClassifier(1, priv_gamma=1, priv_penalty=0, cv=2, scoring=scoring),
        lambda scoring: KTLUPIClassifier(**GRID, scoring=scoring),
        lambda scoring: KTLUPIClassifier("linear", **GRID, scoring=scoring),
        lambda scoring: KTLUPIRegressor(**GRID, scoring=scoring),
        lambda scoring: SKTLUPIClassifier(**GRID, n_folds=2, scoring=scoring, random_state=0),
        lambda scoring: SKTLUPIRegressor(**GRID, n_folds=2, scoring=scoring, random_state=0),
        lambda scoring: DistillationClassifier(imitation=[0.5, 1], cv=2, scoring=scoring),
    ],
)


def fit(model, **arguments):
    if not isinstance(model, TunedSVC):
        arguments["X_priv"] = X_priv
    return model.fit(TABLE, y, **arguments)


def outputs(model, rows):
    if is_classifier(model):
        return model.decision_function(rows)
    return model.predict(rows)


@each_model
def test_a_scorer_gets_the_users_rows_and_a_model_that_predicts_any(make):
    calls = []

    def scorer(model, rows, truth):
        pd.testing.assert_frame_equal(rows, TABLE.loc[rows.index])
        assert_allclose(truth, y[rows.index])
        held_out = outputs(model, rows)
        assert_allclose(outputs(model, rows[::-2]), held_out[::-2])
        assert_allclose(outputs(model, rows + 1e-3), held_out, atol=0.05)
        assert not np.allclose(outputs(model, rows + 20), held_out)
        calls.append(1)
        return model.score(rows, truth)

    fit(make(scorer))
    assert calls


@each_model
def test_a_metric_without_weights_is_called_without_them(make):
    scorer = make_scorer(lambda truth, guess: -np.abs(truth - guess).mean())
    assert fit(make(scorer)).score(TABLE, y) > 0.4
    with pytest.warns(UserWarning, match="takes no sample_weight") as caught:
        fit(make(scorer), sample_weight=np.linspace(1, 2, 60))
    assert [warning.filename for warning in caught] == [__file__]


def training_accuracy(model, rows, truth):
    return model.score(X, y)


def test_a_scorer_of_other_rows_matches_grid_search():
    grid = {"C": [0.1, 10], "gamma": [0.01, 1]}
    ours = TunedSVC(**grid, cv=KFold(3), scale=False, scoring=training_accuracy).fit(X, y)
    theirs = GridSearchCV(SVC(), grid, cv=KFold(3), scoring=training_accuracy).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_pooled_test_rows_keep_their_held_out_predictions():
    def every_other_row(model, rows, truth):
        return model.score(rows[::2], truth[::2])

    noise = np.random.default_rng(0).integers(2, size=60)
    model = TunedSVC(100, gamma=5, cv=LeaveOneOut(), scoring=every_other_row).fit(X, noise)
    assert model.best_score_ < 0.75


def test_a_model_does_not_keep_the_rows_that_its_scorer_saw():
    model = KTLUPIClassifier(**GRID, scoring=training_accuracy).fit(X, y, X_priv=X_priv)
    assert X[0].tobytes() not in pickle.dumps(model)


def test_a_metric_without_weights_sees_the_true_class_shares_of_a_sample(monkeypatch):
    monkeypatch.setattr(_tuned, "MAX_TUNING_ROWS", 200)
    rows, labels = make_classification(3000, 4, weights=[0.99], flip_y=0, random_state=0)
    share = make_scorer(lambda truth, guess: truth.mean())
    model = TunedSVC(1, gamma=0.1, cv=3, scoring=share).fit(rows, labels)
    assert model.best_score_ == pytest.approx(labels.mean(), rel=0.1)


def test_the_metric_in_a_scorer_of_scikit_learn_is_found():
    assert takes_weights("f1")
    assert not takes_weights("neg_max_error")
    assert not reads_rows(make_scorer(np.dot))
    assert reads_rows(training_accuracy)
