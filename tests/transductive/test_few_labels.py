"""A few labels, chosen as people choose them, on the tables that people have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from problems.transductive import hide_labels, moons
from sidelearn import TELMClassifier, TELMRegressor, TSVMClassifier
from tests.helpers import logistic_regression

each = pytest.mark.parametrize("cls", [TELMClassifier, TSVMClassifier])


def clouds(sizes, n_labels, n_columns=50, noise=0.7, seed=1):
    """Return round classes of these sizes, of which the first rows have labels."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(rng.normal(size=(len(sizes), n_columns))[truth], noise)

    rank = np.concatenate([np.arange(size) for size in sizes])
    is_labeled = rank < np.broadcast_to(n_labels, len(sizes))[truth]
    return X, truth, np.where(is_labeled, truth, -1)


def accuracy(cls, X, truth, y):
    return np.mean((cls(random_state=0).fit_predict(X, y) == truth)[y < 0])


@each
@pytest.mark.parametrize(
    ("sizes", "n_labels"),
    [([60, 60, 60], [12, 12, 1]), ([200, 40, 8, 8], 1), ([90, 1, 1], 1), ([200, 10], 3)],
    ids=["a class with one label", "a long tail", "a pool of one class", "a rare class"],
)
def test_separate_classes_outweigh_the_labels_shares(cls, sizes, n_labels):
    assert accuracy(cls, *clouds(sizes, n_labels)) > 0.97


@each
def test_overlapping_classes_are_not_left_to_a_lopsided_pair_of_labels(cls):
    X = np.random.default_rng(0).normal(size=(200, 2)) + np.arange(200)[:, None] % 2 * 2
    X[:2] = [[2, 2], [6, 6]]  # nearly all rows are nearer to the first
    y = np.r_[0, 1, np.full(198, -1)]
    assert cls(random_state=0).fit_predict(X, y).mean() > 0.2


@pytest.mark.parametrize("seed", range(4))
def test_circles_show_no_shift(seed):
    X, truth = make_circles(200, noise=0.05, factor=0.5, random_state=1)
    assert accuracy(TELMClassifier, *hide_labels(X, truth, 5, seed)) > 0.98


@each
def test_a_class_without_labels_is_doubtful(cls):
    X, truth, y = clouds([50] * 5, [4, 4, 4, 4, 0])
    model = cls(random_state=0).fit(X, y)
    for proba in (model.predict_proba(X), model.label_distributions_):
        confidence = proba.max(axis=1)
        assert confidence[truth == 4].mean() < 0.65
        assert confidence[truth < 4].mean() > 0.8


@pytest.mark.parametrize(("n_labels", "tolerance"), [(1, 0.2), (5, 0.06)])
def test_digits(n_labels, tolerance):
    X, truth = load_digits(return_X_y=True)
    X, truth, y = hide_labels(X[:900], truth[:900], n_labels, 0)
    model = TELMClassifier(random_state=0).fit(X, y)
    right = np.mean((model.transduction_ == truth)[y < 0])
    logistic = logistic_regression(100, tol=1e-4).fit(X[y >= 0] / 16, y[y >= 0])

    assert right > logistic.score(X / 16, truth) + 0.05
    assert model.score(X[y < 0], truth[y < 0]) > right - 0.015
    confidence = model.label_distributions_[y < 0].max(axis=1).mean()
    assert confidence == pytest.approx(right, abs=tolerance)


def test_a_heavy_class_gains_rows_but_does_not_take_them_all():
    X, truth, y = clouds([50] * 8, 2, noise=1.8)
    plain, weighted = (
        TELMClassifier(class_weight={0: weight}, random_state=0).fit_predict(X, y)
        for weight in (1, 10)
    )
    assert np.sum(plain == 0) < np.sum(weighted == 0) < 2 * np.sum(truth == 0)


def test_an_irrelevant_flag_does_not_cut_the_graph():
    found = []
    for seed in range(4):
        X, truth, y = moons(seed, noise=0.07)
        flag = np.random.default_rng(seed).integers(2, size=len(X))
        found.append(accuracy(TELMClassifier, np.c_[X, flag], truth, y))
    assert np.median(found) > 0.95


@pytest.mark.parametrize("n_labels", [5, 20])
def test_a_flag_that_is_the_class_still_counts(n_labels):
    X = np.random.default_rng(0).normal(size=(200, 2))
    truth = np.arange(200) % 2
    assert accuracy(TELMClassifier, *hide_labels(np.c_[X, truth], truth, n_labels, 0)) > 0.98


def test_repeated_rows():
    X, truth, y = hide_labels(*make_moons(120, noise=0.06, random_state=5), 2, 0)
    y = np.r_[y, np.full(14 * 120, -1)]
    assert accuracy(TELMClassifier, np.tile(X, (15, 1)), np.tile(truth, 15), y) > 0.97


def test_a_second_batch_without_labels():
    X, truth, y = clouds([80] * 3, 5)
    X[np.arange(240) % 80 >= 40] += np.random.default_rng(2).normal(size=50)
    assert accuracy(TELMClassifier, X, truth, y) > 0.95


@each
def test_tied_rows_are_not_labeled_by_their_order(cls):
    truth = np.arange(300) // 150
    X = np.random.default_rng(0).integers(2, size=(300, 1))
    _, _, y = hide_labels(X, truth, 10, 0)
    found = cls(class_balance=[0.25, 0.75], random_state=0).fit_predict(X, y)
    assert found[truth == 0].mean() == pytest.approx(found[truth == 1].mean(), abs=0.12)


@each
@pytest.mark.parametrize("balance", ["auto", [0.2, 0.3, 0.5]])
def test_label_distributions_agree_with_the_transduction(cls, balance):
    X, _, y = clouds([40] * 3, 4, n_columns=12, noise=2)
    model = cls(class_balance=balance, random_state=0).fit(X, y)
    distributions = model.label_distributions_
    assert_allclose(distributions.sum(axis=1), 1)
    assert_array_equal(distributions.argmax(axis=1), model.transduction_)
    assert_array_equal(distributions[y >= 0], np.eye(3)[y[y >= 0]])


@pytest.mark.parametrize("cls", [TELMClassifier, TSVMClassifier, TELMRegressor])
def test_fit_predict_in_a_pipeline(cls):
    X, _, y = clouds([20, 20], 4, n_columns=4)
    y = np.where(y < 0, np.nan, y)
    pipeline = make_pipeline(StandardScaler(), cls(random_state=0))
    assert_array_equal(pipeline.fit_predict(X, y), pipeline[-1].transduction_)
