import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.svm import SVC

from sidelearn._meta import probabilities
from sidelearn._solvers.arrays import class_scores
from sidelearn._solvers.platt import PlattScaler
from tests.helpers import logistic_regression, make_problem


def test_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    truth = softmax(1.7 * scores + [0.5, 0, -1], axis=1)
    codes = (rng.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    scaler = PlattScaler().fit(scores, codes, np.ones(len(codes)))
    assert_allclose(scaler.predict_proba(scores), truth, atol=0.03)


def test_scores_that_point_the_wrong_way_are_not_reversed():
    scores = class_scores(np.linspace(-1, 1, 20))
    proba = PlattScaler().fit(scores, np.repeat([1, 0], 10), np.ones(20)).predict_proba(scores)
    assert (np.diff(proba[:, 1]) > 0).all()
    assert_allclose(proba, 0.5, atol=0.01)


def test_unequal_classes_give_logistic_regression_on_softened_labels():
    codes = np.repeat([0, 1], [30, 10])
    decision = np.random.default_rng(0).normal(2.0 * codes)
    targets, both = np.where(codes, 21 / 22, 1 / 22), np.tile(decision, 2)[:, None]
    reference = logistic_regression(1e12)
    reference.fit(both, np.repeat([0, 1], 40), np.r_[1 - targets, targets])
    scaler = PlattScaler().fit(class_scores(decision), codes, np.ones(40))
    expected = reference.predict_proba(decision[:, None])
    assert_allclose(scaler.predict_proba(class_scores(decision)), expected, atol=1e-6)


def test_small_classes_get_the_most_probable_fit_under_the_prior():
    codes = np.repeat([0, 1, 2], [4, 2, 1])
    scores = np.random.default_rng(0).normal(np.eye(3)[codes]) + np.array([0.5, 0, -1])
    smoothing = 1 / (7 / 3 + 2)
    targets = np.where(np.eye(3)[codes], 1 - smoothing, smoothing / 2)

    def loss(theta):
        logs = log_softmax(np.exp(theta[0]) * scores + theta[1:], axis=1)
        return -(targets * logs).sum() + 15 * (theta[1:] ** 2).sum() - np.log(3) * theta[0]

    best = minimize(loss, np.zeros(4), tol=1e-10).x
    expected = softmax(np.exp(best[0]) * scores + best[1:], axis=1)
    found = PlattScaler().fit(scores, codes, np.ones(7)).predict_proba(scores)
    assert_allclose(found, expected, atol=1e-5)


def test_tempering_many_small_classes_is_as_sure_as_they_are_right():
    codes = np.arange(56) % 7
    scores = np.eye(7)[codes]
    platt = PlattScaler().fit(scores, codes, np.ones(56))
    platt.temper(scores, codes, np.ones(56))
    assert platt.predict_proba(scores).max(axis=1) == pytest.approx(57 / 58, abs=1e-3)


def test_platt_classifier_refits_on_every_weighted_row(monkeypatch):
    monkeypatch.setattr(probabilities, "_MAX_CALIBRATION_ROWS", 30)
    X, _, y = make_problem(100)
    model = probabilities.PlattClassifier(SVC()).fit(X, y, 1.0 * (np.arange(100) > 0))
    assert model.estimator_.shape_fit_ == (99, 4)
