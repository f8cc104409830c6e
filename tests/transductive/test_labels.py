"""How every transductive classifier reads labels and balances classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.utils.class_weight import compute_sample_weight

from sidelearn import SynergyClassifier, TELMClassifier, TSVMClassifier
from tests.estimators import TRANSDUCTIVE, quick
from tests.helpers import make_problem

each = pytest.mark.parametrize("cls", TRANSDUCTIVE)
each_marking = pytest.mark.parametrize("cls", [*TRANSDUCTIVE, SynergyClassifier])
X, _, truth = make_problem(50)
y = np.where(np.arange(50) < 10, truth, -1)


def spelled(first, second, marker):
    return [[first, second, marker][code] for code in y]


@pytest.mark.parametrize(
    ("labels", "unlabeled", "classes"),
    [
        (spelled(-1, 1, np.nan), "auto", [-1, 1]),
        (spelled("a", "b", None), "auto", ["a", "b"]),
        (spelled("a", "b", np.nan), "auto", ["a", "b"]),
        (spelled("a", "b", -1), "auto", ["a", "b"]),
        (spelled(3, 7, None), None, [3, 7]),
        (spelled(-1, 1, 0), 0, [-1, 1]),
        (np.array(spelled("a", "b", "-1")), "-1", ["a", "b"]),
        (pd.Series(spelled("a", "b", None), dtype="category"), "auto", ["a", "b"]),
        (pd.Series(spelled("a", "b", None), dtype="string"), "auto", ["a", "b"]),
        (pd.Series(spelled(3, 7, None), dtype="Int64"), "auto", [3, 7]),
        (pd.Series(spelled(False, True, None), dtype="boolean"), "auto", [False, True]),
    ],
)
@each_marking
def test_every_spelling_gives_the_same_model(cls, labels, unlabeled, classes):
    model, reference = (
        quick(cls, unlabeled=unlabeled).fit(X, labels),
        quick(cls, unlabeled=-1).fit(X, y),
    )
    assert model.classes_.tolist() == classes
    assert_allclose(model.predict_proba(X), reference.predict_proba(X))
    assert_array_equal(model.transduction_, np.array(classes)[reference.transduction_])
    assert model.score(X, labels) == np.mean(reference.predict(X[:10]) == truth[:10])


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (np.full(50, -1), {}, "no labelled row"),
        (np.full(50, np.nan), {}, "no labelled row"),
        (spelled(0, 0, -1), {}, "only one class among its labelled rows"),
        (spelled("a", "a", None), {}, "only one class among its labelled rows"),
        (np.array(spelled("a", "b", -1)), {}, "pass unlabeled='-1'"),
        (np.array(spelled("a", "b", -1)), {"unlabeled": -1}, "but y has '-1'"),
        (y, {"class_balance": [0.5, 0.6]}, "sum to 1"),
        (y, {"class_balance": {0: 0.5, 2: 0.5}}, "Name the classes"),
        (y, {"class_balance": "equal"}, "class_balance must be 'auto'"),
    ],
)
@each
def test_bad_labels(cls, labels, params, message):
    with pytest.raises(ValueError, match=message):
        quick(cls, **params).fit(X, labels)


@each
def test_given_shares_are_kept(cls):
    model = quick(cls, class_balance={1: 0.25, 0: 0.75}).fit(X, y)
    assert model.transduction_[10:].sum() == 10
    assert_array_equal(model.transduction_[:10], truth[:10])


@pytest.mark.parametrize(
    "rows",
    [np.r_[X[:-1], [[1e6] * 4]], X[np.arange(50) % 2], X + 100 * truth[:, None], np.ones((50, 2))],
    ids=["isolated point", "duplicates", "disconnected graph", "one point"],
)
@each_marking
def test_degenerate_geometry_gives_probabilities(cls, rows):
    proba = cls(unlabeled=-1, random_state=0).fit(rows, y).predict_proba(rows)
    assert_allclose(proba.sum(axis=1), 1)


@each_marking
def test_rows_of_weight_zero_are_only_predicted(cls):
    used = np.arange(50) < 40
    model = quick(cls, unlabeled=-1).fit(X, y, sample_weight=used)
    without = quick(cls, unlabeled=-1).fit(X[used], y[used])
    assert_allclose(model.predict_proba(X), without.predict_proba(X))
    assert_array_equal(model.transduction_[~used], without.predict(X[~used]))


@pytest.mark.parametrize("cls", TRANSDUCTIVE)
def test_sample_weights_leave_the_expected_class_shares(cls):
    rows, truth = make_blobs([270, 30], centers=[[0, 0], [7, 7]], random_state=0)
    weights = np.r_[compute_sample_weight("balanced", truth[:60]), np.ones(240)]
    model = quick(cls).fit(rows, np.where(np.arange(300) < 60, truth, -1), sample_weight=weights)
    assert np.mean(model.transduction_ == truth) > 0.98


@pytest.mark.parametrize("cls", [TELMClassifier, TSVMClassifier])
@pytest.mark.parametrize("seed", range(3))
def test_without_signal_the_mean_risk_is_the_prevalence(cls, seed):
    X = np.random.default_rng(seed).normal(size=(300, 8))
    y = np.where(np.arange(300) < 100, np.arange(300) % 5 == 0, np.nan)
    risks = cls(random_state=seed).fit(X, y).predict_proba(X[100:])[:, 1]
    assert risks.mean() == pytest.approx(0.2, abs=0.04)


def test_two_labels_overcome_given_shares_of_three_to_one():
    X, truth = make_moons((150, 50), noise=0.05, shuffle=False, random_state=0)
    y = np.where(np.isin(np.arange(200), [0, 199]), truth, np.nan)
    model = TELMClassifier(class_balance=[0.75, 0.25], random_state=0).fit(X, y)
    assert model.score(X, truth) > 0.98
