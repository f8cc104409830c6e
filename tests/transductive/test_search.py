import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.preprocessing import label_binarize

from problems.transductive import moons
from sidelearn import TELMClassifier
from sidelearn.transductive import _telm
from sidelearn.transductive._balance import Balance

PLAIN = {"manifold": 0, "sharpen": 0}


def random_problem(seed, n_unlabeled, n_classes=2):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(2 * n_classes) % n_classes, np.full(n_unlabeled, -1)]
    return rng.normal(size=(len(y), rng.integers(2, 6))), y


def primal(H, labels, costs, n_classes):
    """Return the least primal objective for these labels, and its weights."""
    T = label_binarize(labels, classes=range(n_classes), neg_label=-1)
    coef = np.atleast_2d(Ridge(1, fit_intercept=False).fit(H, T, costs).coef_)
    return ((coef**2).sum() + (costs @ (H @ coef.T - T) ** 2).sum()) / 2, coef


@pytest.mark.parametrize("solver", ["genetic", "plain_genetic", "exact"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_hidden", [8, 40])
def test_objective_is_the_primal_at_the_fitted_weights(solver, n_classes, n_hidden):
    X, y = random_problem(0, 8, n_classes)
    weights = np.linspace(0.5, 2, len(y))
    model = TELMClassifier(n_hidden, C=4, C_unlabeled=0.7, solver=solver, **PLAIN).fit(
        X, y, weights
    )
    costs = weights * np.where(y < 0, 0.7, 4)
    value, coef = primal(model.hidden_layer_.transform(X), model.transduction_, costs, n_classes)
    assert model.objective_ == pytest.approx(value)
    assert_allclose(model.coef_, coef, atol=1e-8)


@pytest.mark.parametrize(("n_unlabeled", "n_classes"), [(6, 2), (4, 3)])
def test_exact_is_brute_force(n_unlabeled, n_classes):
    X, y = random_problem(1, n_unlabeled, n_classes)
    model = TELMClassifier(20, C=4, C_unlabeled=2, solver="exact", class_balance=None, **PLAIN).fit(
        X, y
    )
    H, costs = model.hidden_layer_.transform(X), np.where(y < 0, 2, 4)
    guesses = itertools.product(range(n_classes), repeat=n_unlabeled)
    least = min(primal(H, np.r_[y[y >= 0], guess], costs, n_classes)[0] for guess in guesses)
    assert model.objective_ == pytest.approx(least)


@pytest.mark.slow
def test_genetic_finds_the_exact_optimum():
    found = 0
    for seed in range(100):
        rng, n_classes = np.random.default_rng(seed), 2 + (seed % 5 == 0)
        X, y = random_problem(seed, rng.integers(8, 19) if n_classes == 2 else 9, n_classes)
        C, C_unlabeled = 10 ** rng.uniform(-1, 2, 2)
        balance = ["auto", None, np.full(n_classes, 1 / n_classes)][seed % 3]
        model = TELMClassifier(
            20, C=C, C_unlabeled=C_unlabeled, class_balance=balance, random_state=seed, **PLAIN
        )
        genetic, exact = (
            model.set_params(solver=s).fit(X, y).objective_ for s in ("genetic", "exact")
        )
        assert genetic >= exact * (1 - 1e-9)
        found += genetic <= exact * (1 + 1e-9)
    assert found >= 98


def test_genetic_beats_a_far_longer_plain_search():
    X, _, y = moons(0)
    guided = TELMClassifier(random_state=0).fit(X, y)
    plain = TELMClassifier(
        solver="plain_genetic", max_generations=300, n_iter_no_change=None, random_state=0
    )
    history = plain.fit(X, y).search_history_
    assert len(history) == 300
    assert (np.diff(history) <= 0).all()
    assert guided.objective_ <= history[-1] < history[0]
    assert len(guided.search_history_) < guided.max_generations


def test_search_of_the_doubtful_rows_finds_what_that_of_all_does(monkeypatch):
    X, _, y = moons(0, sizes=(300, 300))
    dense = TELMClassifier(300, random_state=0).fit(X, y)
    monkeypatch.setattr(_telm, "_SEARCH_SIZE", 120)
    assert_array_equal(
        TELMClassifier(300, random_state=0).fit(X, y).transduction_, dense.transduction_
    )


@pytest.mark.parametrize("seed", range(30))
def test_assignment_keeps_any_balance(seed):
    rng = np.random.default_rng(seed)
    n_classes, n_rows = rng.integers(2, 7), rng.integers(1, 60)
    balance = Balance.around(rng.dirichlet(np.ones(n_classes)), rng.choice([0, 0.1]), n_rows)
    labels = balance.assign(rng.normal(size=(n_rows, n_classes)) + 3 * rng.normal(size=n_classes))
    counts = np.bincount(labels, minlength=n_classes)
    assert ((balance.lower <= counts) & (counts <= balance.upper)).all()
