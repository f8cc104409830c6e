"""Held-out rows must be independent of the training rows, and stand for new ones."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from sidelearn import (
    ELMClassifier,
    ELMRegressor,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SynergyRegressor,
    TSVMClassifier,
    TunedSVC,
)
from sidelearn._solvers.ridge import ridge_path
from sidelearn._splitting.copies import find_copies
from sidelearn._splitting.splits import subsample
from sidelearn.elm import _summary
from sidelearn.model_selection._compare import compare_privileged
from tests.estimators import CLASSIFIERS, PREDICTORS, answers, ensembles_slow, fit, quick

SEARCH = {"C": None, "gamma": None, "n_hidden": 300}


def searching(cls, **params):
    """Return an instance that is free to overfit, and otherwise quick."""
    known = cls().get_params()
    free = {name: value for name, value in SEARCH.items() if name in known}
    fewer = {"n_folds": 2} if "n_folds" in known else {}
    return quick(cls, **free | fewer | params)


def noise(n_rows, seed=10):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 6)), rng.permutation(n_rows) % 2


def assert_learned_nothing(model):
    if isinstance(model, SynergyRegressor):  # its forest scatters on any noise; chance is -0.25
        assert max(model.held_out_scores_.values()) < -0.22
        return
    predicted = answers(model, noise(300, seed=1)[0])
    assert np.abs(predicted - 0.5).mean() < 0.17  # memorising gives 0.25 to 0.5


@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize(
    "copies", [np.arange(180) % 60, np.arange(180) // 3], ids=["tiled", "runs"]
)
def test_copies_do_not_make_noise_look_learnable(cls, copies):
    X, y = noise(60)
    assert_learned_nothing(fit(searching(cls), X[copies], y[copies]))


@pytest.mark.parametrize("cls", ensembles_slow(PREDICTORS))
def test_groups_do_the_same_for_near_copies(cls):
    (X, y), groups = noise(60), np.arange(180) % 60
    X = X[groups] + 0.01 * noise(180, seed=2)[0]
    assert_learned_nothing(fit(searching(cls), X, y[groups], groups=groups))


@pytest.mark.parametrize("cls", [ELMClassifier, ELMRegressor])
@pytest.mark.parametrize("grouped", [False, True])
def test_copies_and_groups_beyond_the_elms_sample(cls, grouped, monkeypatch):
    monkeypatch.setattr(_summary, "SAMPLE_ROWS", 200)
    (X, y), groups = noise(100), np.arange(800) % 100
    X = X[groups] + grouped * 0.01 * noise(800, seed=2)[0]
    model = cls(150, random_state=0).fit(X, y[groups], groups=groups if grouped else None)
    assert_learned_nothing(model)


def test_copies_stay_together_in_a_childs_folds_and_in_a_comparison():
    (X, y), copies = noise(40), np.arange(120) % 40
    child = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]})
    model = KTLUPIClassifier(classifier=child)
    assert fit(model, X[copies], y[copies]).classifier_.best_score_ < 0.75
    result = compare_privileged(model, X[copies], y[copies], X_priv=X[copies, 0], cv=3)
    assert result.scores["lupi"].mean() < 0.75


@pytest.mark.parametrize("cls", ensembles_slow(PREDICTORS))
@pytest.mark.parametrize("n_columns", [3, 5])
def test_rows_equal_by_nature_are_still_learned(cls, n_columns):
    patterns = np.array(list(itertools.product([0.0, 1.0], repeat=n_columns)))
    X = patterns[np.random.default_rng(0).integers(len(patterns), size=8 * len(patterns))]
    model = fit(searching(cls), X, X.sum(axis=1) % 2)  # no pattern follows from the others
    assert np.mean(np.round(model.predict(patterns)) == patterns.sum(axis=1) % 2) > 0.9


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_which_equal_rows_are_copies(container):
    rng = np.random.default_rng(0)
    twice = np.arange(200) % 100
    for distinct in (rng.normal(size=(100, 1)), 1.0 * (rng.random((100, 300)) < 0.05)):
        assert_array_equal(find_copies(container(distinct[twice]), twice % 2), twice)
    categories = rng.integers(30, size=200)
    assert find_copies(container(np.eye(30)[categories]), categories % 2) is None
    replicates = container(rng.normal(size=(100, 3))[twice])
    assert find_copies(replicates, rng.normal(size=200)) is None


@pytest.mark.parametrize("n_hidden", [8, 60], ids=["primal", "dual"])
@pytest.mark.parametrize("Cs", [[3.0], [0.1, 30.0]])
def test_leaving_out_a_group_in_closed_form_equals_refitting(n_hidden, Cs):
    rng = np.random.default_rng(0)
    H, T = rng.normal(size=(30, n_hidden)), rng.normal(size=(30, 2))
    weights, groups = rng.uniform(0.5, 2, 30), rng.integers(12, size=30)
    held_out = ridge_path(H, T, weights, np.array(Cs), groups).held_out
    for (k, C), group in itertools.product(enumerate(Cs), set(groups)):
        rest = groups != group
        ridge = Ridge(1 / C, fit_intercept=False).fit(H[rest], T[rest], weights[rest])
        assert_allclose(held_out[k, ~rest], ridge.predict(H[~rest]), atol=1e-8)


@pytest.mark.parametrize("cls", [TunedSVC, KTLUPIClassifier, SKTLUPIClassifier, TSVMClassifier])
def test_rows_sorted_by_cluster(cls):
    X, y = make_classification(
        600,
        6,
        n_informative=6,
        n_redundant=0,
        n_clusters_per_class=6,
        class_sep=3,
        flip_y=0,
        shuffle=False,
        random_state=1,
    )
    assert fit(searching(cls), X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("cls", [ELMRegressor, ELMClassifier, KTLUPIRegressor, TunedSVC])
def test_recency_weights_do_as_well_as_the_recent_rows(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_000, 4))
    y = X[:, 0] + rng.normal(size=13_000)
    y = y > 0 if cls in CLASSIFIERS else y
    weights = 0.98 ** np.arange(12_000)[::-1]
    narrow = {"gamma": [0.03, 1]} if "gamma" in cls().get_params() else {}
    weighted = fit(searching(cls, **narrow), X[:12_000], y[:12_000], sample_weight=weights)
    recent = fit(searching(cls), X[11_900:12_000], y[11_900:12_000])
    new = X[12_000:], y[12_000:]
    assert weighted.score(*new) > recent.score(*new) - 0.06


def test_sample_stands_for_the_weights_and_the_classes():
    rng = np.random.RandomState(0)
    strata, weights = 1 * (rng.rand(20_000) < 0.001), rng.lognormal(sigma=2, size=20_000)
    rows, kept = subsample(weights, 2000, strata, rng)
    assert strata[rows].sum() == strata.sum()
    for values in (strata, weights > 10):
        expected = np.average(values, weights=weights)
        assert np.average(values[rows], weights=kept) == pytest.approx(expected, rel=0.05)
