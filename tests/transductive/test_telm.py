import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

from problems.transductive import chapelle, circles, hide_labels, mean_error, moons
from sidelearn import (
    ELMClassifier,
    TELMClassifier,
    TELMRegressor,
    TSVMClassifier,
)
from sidelearn.transductive import _start, _unlabeled
from sidelearn.transductive._graph import Graph
from tests.helpers import make_problem


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "runs", "limit"),
    [
        (moons, 100, 3),
        (lambda s: moons(s, 50), 10, 1),
        (circles, 5, 3),
        (lambda s: moons(s, sizes=(150, 50)), 30, 6),
    ],
)
def test_error_with_default_settings(problem, runs, limit):
    assert mean_error(TELMClassifier, problem, runs) <= limit


@pytest.mark.slow
@pytest.mark.parametrize(("name", "graph"), [("Digit1", True), ("g241c", False)])
def test_graph_is_used_where_it_fits_the_data(name, graph):
    X, truth, y = chapelle(name, 0)
    model = TELMClassifier(random_state=0).fit(X, y)
    plain = ELMClassifier(random_state=0).fit(X[y >= 0], y[y >= 0])
    assert (model.best_params_["manifold"] > 0) == graph
    assert model.score(X, truth) > plain.score(X, truth) + 0.03


@pytest.mark.slow
@pytest.mark.parametrize(("name", "split"), [("USPS", 0), ("USPS", 3), ("Digit1", 7)])
def test_probabilities_are_as_good_as_the_labels_found(name, split):
    X, truth, y = chapelle(name, split)
    model = TELMClassifier(random_state=split).fit(X, y)
    brier = np.mean((model.predict_proba(X)[:, 1] - truth) ** 2)
    assert brier < np.mean(model.transduction_ != truth) < 0.05


def test_several_classes_and_new_rows():
    X, truth = load_wine(return_X_y=True)
    model = TELMClassifier(random_state=0).fit(X[::2], hide_labels(X, truth[::2], 3, 0)[2])
    assert np.mean(model.transduction_ == truth[::2]) > 0.88
    assert model.score(X[1::2], truth[1::2]) > 0.88


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"C": 3, "n_hidden": 20, "class_weight": "balanced"}])
def test_without_unlabeled_rows_it_is_the_elm(n_classes, settings):
    X, _, y = make_problem(61, n_classes)
    ours = TELMClassifier(manifold=0, sharpen=0, random_state=0, **settings).fit(X, y)
    plain = ELMClassifier(random_state=0, **settings).fit(X, y)
    assert_allclose(ours.coef_, plain.coef_, atol=1e-9)
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=1e-7)


def test_graph_term_adds_the_squared_laplacian():
    X, _, y = moons(0, 3, sizes=(20, 20))
    model = TELMClassifier(30, C=5, C_unlabeled=0.2, manifold=7, random_state=0).fit(X, y)
    W, H = Graph(X)._firm_edges.toarray(), model.hidden_layer_.transform(X)
    rough = (np.diag(W.sum(axis=1)) - W) / W.sum(axis=1).mean() @ H
    costs, t = np.where(y < 0, 0.2, 5), 2 * model.transduction_ - 1
    coef = np.linalg.solve(np.eye(30) + 7 * rough.T @ rough + H.T * costs @ H, H.T @ (costs * t))
    assert_allclose(model.coef_[0], coef, atol=1e-8)
    value = coef @ coef + 7 * np.sum((rough @ coef) ** 2) + costs @ (H @ coef - t) ** 2
    assert model.objective_ == pytest.approx(value / 2)


def test_best_params_refit_to_the_same_model():
    X, _, y = moons(1, 20)
    grids = {"C": [0.1, 10], "C_unlabeled": [0, 0.01], "manifold": [0, 10], "sharpen": [0, 1]}
    model = TELMClassifier(100, random_state=0, **grids).fit(X, y)
    assert all(model.best_params_[name] in grid for name, grid in grids.items())
    again = TELMClassifier(100, random_state=0, **model.best_params_).fit(X, y)
    assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_two_labels_give_modest_confidence():
    X, _, y = moons(0)
    assert (
        0.55
        < np.median(TELMClassifier(random_state=0).fit(X, y).predict_proba(X).max(axis=1))
        < 0.9
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"solver": "exact"}, "at most 22 unlabelled rows, not 200"),
        ({"solver": "anneal"}, "solver must be one of"),
        ({"manifold": -1}, "manifold must be a non-negative"),
        ({"mutation_rate": 2}, "between 0 and 1"),
        ({"population_size": 1}, "population_size must be an integer"),
    ],
)
def test_bad_parameters(params, message):
    X, _, y = moons(0)
    with pytest.raises(ValueError, match=message):
        TELMClassifier(**params).fit(X, y)


@pytest.mark.parametrize("cls", [ELMClassifier, TELMClassifier])
def test_wide_rows_with_a_linear_signal(cls):
    X, truth = np.random.default_rng(0).normal(size=(200, 8000)), np.arange(200) % 2
    X[:, :150] += 1.2 * truth[:, None]
    y = np.where(np.arange(100) < 60, truth[:100], -1) if cls is TELMClassifier else truth[:100]
    assert cls(300, random_state=0).fit(X[:100], y).score(X[100:], truth[100:]) > 0.95


def two_clouds():
    X, truth = np.random.default_rng(0).normal(size=(1250, 60)), np.arange(1250) % 2
    X[:, :10] += truth[:, None]
    return X, np.where(np.arange(1050) < 60, truth[:1050], -1)


def test_single_precision_gives_the_model_of_double_precision(monkeypatch):
    X, y = two_clouds()
    single = TELMClassifier(random_state=0).fit(X[:1050], y)
    monkeypatch.setattr(_start, "_MIN_SINGLE_COLUMNS", 1000)
    double = TELMClassifier(random_state=0).fit(X[:1050], y)
    assert_allclose(single.predict_proba(X), double.predict_proba(X), atol=0.01)
    assert single.objective_ != double.objective_
    assert single.objective_ == pytest.approx(double.objective_, rel=0.01)


def test_of_many_labels_a_sample_spans_the_kernel(monkeypatch):
    X, _, y = make_problem(300)
    exact = TELMClassifier(40, C=3, random_state=0).fit(X, y)
    monkeypatch.setattr(_start, "_MAX_CENTERS", 100)
    sampled = TELMClassifier(40, C=3, random_state=0).fit(X, y)
    assert_allclose(sampled.predict_proba(X), exact.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("cls", [TELMClassifier, TELMRegressor])
def test_many_unlabeled_rows_are_sampled_and_all_get_an_answer(cls, monkeypatch):
    monkeypatch.setattr(_unlabeled, "MAX_UNLABELED", 200)
    X, _, truth = make_problem(20_000)
    model = cls(100, random_state=0).fit(X, np.where(np.arange(20_000) < 40, truth, np.nan))
    assert np.mean(np.round(model.transduction_) == truth) > 0.95


def test_rows_beyond_the_sample_keep_the_class_balance(monkeypatch):
    monkeypatch.setattr(_unlabeled, "MAX_UNLABELED", 200)
    X, _, truth = make_problem(1040)
    model = TELMClassifier(50, class_balance=[0.75, 0.25], random_state=0)
    assert model.fit(X, np.where(np.arange(1040) < 40, truth, -1)).transduction_[40:].sum() == 250


@pytest.mark.parametrize("cls", [TELMClassifier, TSVMClassifier])
def test_confidence_matches_accuracy_on_overlapping_classes(cls):
    gaps = []
    for seed in range(12):
        truth = np.arange(240) % 2
        X = np.random.default_rng(seed).normal(0.5 * truth[:, None], 1, (240, 8))
        model = cls(random_state=0).fit(X, np.where(np.arange(240) < 40, truth, -1))
        gaps.append(
            model.predict_proba(X[40:]).max(axis=1).mean() - model.score(X[40:], truth[40:])
        )
    assert abs(np.mean(gaps)) < 0.06
