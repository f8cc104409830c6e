"""Class shares that differ between the labelled and the unlabelled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer

from sidelearn import TELMClassifier, TSVMClassifier
from sidelearn._base.rows import read_rows
from sidelearn._targets.classes import Classes
from sidelearn.transductive import _unlabeled
from sidelearn.transductive._shares import estimate_shares, robustly_scaled

each = pytest.mark.parametrize("cls", [TELMClassifier, TSVMClassifier])


def clouds(labeled, unlabeled, distance=4.0, seed=0):
    """Return normal classes with these counts of rows, each out along its own axis."""
    classes = np.arange(len(labeled))
    truth = np.r_[np.repeat(classes, labeled), np.repeat(classes, unlabeled)]
    X = np.random.default_rng(seed).normal(distance * np.eye(len(labeled))[truth])
    return X, truth, np.where(np.arange(len(truth)) < sum(labeled), truth, -1)


def estimate(X, y, groups=None):
    target = Classes(allow_unlabeled=True, unlabeled=-1)
    rows = read_rows(X, y, target=target, groups=groups, form="stored")
    return estimate_shares(robustly_scaled(rows))


@each
@pytest.mark.parametrize(
    ("labeled", "unlabeled"),
    [([20, 20], [20, 280]), ([6, 6], [270, 30]), ([30, 15], [45, 255]), ([12] * 3, [240, 45, 15])],
)
def test_labels_and_predictions_follow_the_unlabeled_rows(cls, labeled, unlabeled):
    X, truth, y = clouds(labeled, unlabeled)
    model = cls(random_state=0).fit(X, y)
    assert np.mean((model.transduction_ == truth)[y < 0]) > 0.96
    assert model.score(*clouds(labeled, unlabeled, seed=1)[:2]) > 0.95


@each
def test_probabilities_are_near_the_true_posterior(cls):
    X, _, y = clouds([40, 40], [360, 40], distance=1.8)
    posterior = softmax(1.8 * X[y < 0] + np.log([0.9, 0.1]), axis=1)
    proba = cls(random_state=0).fit(X, y).predict_proba(X[y < 0])
    assert np.abs(proba - posterior).mean() < 0.06


@each
def test_rare_tumors(cls):
    X, truth = load_breast_cancer(return_X_y=True)
    rows = np.r_[np.flatnonzero(truth == 0)[:50], np.flatnonzero(truth == 1)]
    X, truth = X[rows], truth[rows]
    y = np.where(np.isin(np.arange(len(rows)), np.r_[:20, 50:70]), truth, -1)
    assert np.mean((cls(random_state=0).fit(X, y).transduction_ == truth)[y < 0]) > 0.94


@pytest.mark.parametrize("counts", [[270, 30], [30, 210, 60]])
def test_estimate_is_within_its_errors(counts):
    problems = [clouds([20] * len(counts), counts, 2.0, seed) for seed in range(30)]
    means, errors = np.stack([estimate(X, y) for X, _, y in problems], axis=1)
    assert_allclose(means.mean(axis=0), np.divide(counts, 300), atol=0.03)
    assert np.mean(np.abs(means - np.divide(counts, 300)) < 2 * errors) > 0.9


@pytest.mark.parametrize(
    ("labeled", "unlabeled", "distance"),
    [([20, 20], [150, 150], 1.5), ([28, 12], [240, 60], 1.5), ([20, 20], [270, 30], 0.0)],
    ids=["equal classes", "a random sample", "no signal"],
)
def test_shares_of_the_labels_stand_without_evidence(labeled, unlabeled, distance):
    problems = [clouds(labeled, unlabeled, distance, seed) for seed in range(30)]
    assert sum(estimate(X, y) is not None for X, _, y in problems) <= 1


def test_rows_of_a_group_are_no_more_evidence_than_one():
    alarms = 0
    for seed in range(20):
        X, _, y = clouds([5, 5], [100, 100], 1.0, seed)
        groups = np.r_[np.repeat(np.arange(10), 10), 10:210]
        visits = np.random.default_rng(seed).normal(X[groups], 0.05)
        alarms += estimate(visits, y[groups], groups) is not None
    assert alarms <= 1


def test_estimate_is_the_same_for_sparse_rows_and_any_units():
    X, _, y = clouds([10, 10], [180, 20])
    assert_allclose(estimate(sparse.csr_array(X * [1e-6, 1e6]), y), estimate(X, y), atol=1e-6)


@each
def test_given_shares_overrule_the_estimate(cls):
    X, _, y = clouds([10, 10], [180, 20])
    assert cls(class_balance=[0.5, 0.5], random_state=0).fit(X, y).transduction_[20:].sum() == 100


@each
def test_no_weight_on_the_unlabeled_rows_means_no_estimate(cls):
    X, _, y = clouds([10, 10], [180, 20])
    auto, free = (cls(C_unlabeled=0, class_balance=b, random_state=0) for b in ("auto", None))
    assert_array_equal(auto.fit(X, y).predict_proba(X), free.fit(X, y).predict_proba(X))


@each
def test_balanced_class_weight_still_finds_the_rare_class(cls):
    X, truth, y = clouds([40, 40], [360, 40], distance=1.5)
    model = cls(class_weight="balanced", random_state=0).fit(X, y)
    assert min(model.score(X[truth == k], truth[truth == k]) for k in (0, 1)) > 0.75


def test_rows_beyond_the_sample_follow_the_estimate(monkeypatch):
    monkeypatch.setattr(_unlabeled, "MAX_UNLABELED", 200)
    X, truth, y = clouds([20, 20], [900, 100])
    assert np.mean(TELMClassifier(50, random_state=0).fit(X, y).transduction_ == truth) > 0.98
