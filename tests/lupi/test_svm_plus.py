import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import ShuffleSplit
from sklearn.svm import SVC

from sidelearn import SVMPlusClassifier, TunedSVC
from sidelearn._base.rows import read_rows
from sidelearn._base.search import Search, list_candidates
from sidelearn._solvers import svm_plus as _svm_plus_solver
from sidelearn._targets.classes import Classes
from sidelearn.datasets import make_diagonal
from sidelearn.exceptions import MissingPrivilegedWarning
from sidelearn.lupi._svm_plus_grid import score_candidates
from tests.helpers import make_problem, solve_qp

X, X_priv, labels = make_problem(24)
X[:, 0] /= 3
y, WEIGHTS = 2.0 * labels - 1, np.linspace(0.5, 2, 24)
cases = pytest.mark.parametrize(("C", "g"), [(1, 1), (10, 0.05), (0.1, 30), (30, 10)])
kernels = pytest.mark.parametrize(
    ("kernel", "priv_kernel"),
    [("rbf", "rbf"), ("linear", "rbf"), ("rbf", "linear"), ("linear", "linear")],
)


def fit(loss, C, g, kernel, priv_kernel):
    model = SVMPlusClassifier(
        C,
        gamma=0.3,
        priv_gamma=0.3,
        priv_penalty=g,
        loss=loss,
        kernel=kernel,
        priv_kernel=priv_kernel,
        scale=False,
        keep_privileged=True,
    ).fit(X, labels, X_priv=X_priv, sample_weight=WEIGHTS)
    K, P = (
        pairwise_kernels(A, metric=metric, filter_params=True, gamma=0.3)
        for A, metric in ((X, kernel), (X_priv, priv_kernel))
    )
    margins = y * (K[:, model.support_] @ model.dual_coef_[0] + model.intercept_)
    return model, K, P, margins


@cases
@kernels
def test_hinge_form_matches_a_general_solver(C, g, kernel, priv_kernel):
    model, K, P, margins = fit("hinge", C, g, kernel, priv_kernel)
    costs, Q = C * WEIGHTS, np.tile(P / g, (2, 2))
    Q[:24, :24] += K * np.outer(y, y)
    linear = np.r_[np.ones(24), np.zeros(24)] + np.tile(P @ costs / g, 2)
    A = np.array([np.r_[y, np.zeros(24)], np.ones(48)])
    least = solve_qp(Q, linear, A, [0, costs.sum()], np.r_[np.zeros(24), costs])
    assert model.dual_objective_[0] == pytest.approx(-least - costs @ P @ costs / g / 2, rel=1e-4)
    slack = model.correcting_function(X_priv)
    assert min(slack.min(), (margins + slack - 1).min()) > -5e-3
    assert_allclose((margins + slack)[model.support_], 1, atol=5e-3)


@cases
@kernels
def test_squared_form_matches_a_general_solver(C, g, kernel, priv_kernel):
    model, K, P, margins = fit("squared_hinge", C, g, kernel, priv_kernel)
    G = (P + 1) @ np.linalg.inv(g * np.eye(24) + C * WEIGHTS[:, None] * (P + 1))
    Q = (K + 1) * np.outer(y, y) + G
    least = solve_qp(Q, np.zeros(24), np.ones((1, 24)), 1, np.full(24, 1 / 24))
    assert model.dual_objective_[0] == pytest.approx(least, rel=1e-4)
    reached = margins + model.correcting_function(X_priv)
    assert reached.min() > 1 - 5e-3
    assert_allclose(reached[model.support_], 1, atol=5e-3)


def test_hinge_form_without_privileged_data_is_the_svm():
    with pytest.warns(MissingPrivilegedWarning):
        model = SVMPlusClassifier(2, gamma=0.3, loss="hinge", scale=False).fit(X, labels)
    assert_allclose(
        model._scores(X)[:, 1], SVC(C=2, gamma=0.3).fit(X, y).decision_function(X), atol=5e-3
    )


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_coarse_privileged_flag_does_no_harm_and_shows_in_the_correcting_function(loss):
    X, _, y = make_problem(120)
    flipped = np.arange(120) < 20
    model = SVMPlusClassifier(loss=loss, keep_privileged=True).fit(X, y ^ flipped, X_priv=flipped)
    easy, hard = model.correcting_function([False, True])
    assert hard > 1 > easy
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_several_classes(loss):
    X, X_priv, y = make_problem(200, 3)
    X_priv = pd.DataFrame(X_priv, columns=["a", "b"])
    model = SVMPlusClassifier(loss=loss, keep_privileged=True).fit(
        X[:60], y[:60], X_priv=X_priv[:60]
    )
    assert model.score(X[60:], y[60:]) > 0.8
    assert model.correcting_function(X_priv).shape == (200, 3)
    with pytest.raises(ValueError, match="Pass those of fit"):
        model.correcting_function(X_priv[["b", "a"]])


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0)])
def test_held_out_scores_equal_fits_to_each_training_set(loss, n_classes, cv):
    X, X_priv, y = make_problem(60, n_classes)
    weights = 1.0 + np.arange(60) % 3
    rows = read_rows(X, y, target=Classes(), X_priv=X_priv, sample_weight=weights, cv=cv)
    search = Search.plan(rows, 100)
    grids = {
        "C": [0.1 if loss == "hinge" else 1e-3, 1, 100],
        "gamma": [0.3],
        "priv_gamma": [0.1, 30],
        "priv_penalty": [0, 0.1, 50],
    }
    candidates = list_candidates({name: np.array(grid) for name, grid in grids.items()})
    found = score_candidates(loss, candidates, search)
    for (train, test), by_candidate in zip(search.splits, found, strict=True):
        for settings, scores in zip(candidates, by_candidate, strict=True):
            model = SVMPlusClassifier(**settings, loss=loss, scale=False, cv=2)
            model.fit(X[train], y[train], X_priv=X_priv[train], sample_weight=weights[train])
            assert_allclose(scores, model._scores(X[test]), atol=0.02)


def test_the_inverse_in_blocks_equals_the_direct_one(monkeypatch):
    X, X_priv, y = make_problem(60)
    model = SVMPlusClassifier(1, gamma=0.3, priv_gamma=1, priv_penalty=1)
    expected = model.fit(X, y, X_priv=X_priv).decision_function(X)
    monkeypatch.setattr(_svm_plus_solver, "MAX_CHOLESKY_ROWS", 0)
    with config_context(working_memory=0.01):
        assert_allclose(model.fit(X, y, X_priv=X_priv).decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_default_kernel_width_is_that_of_the_tuned_svm(seed):
    X, X_priv, y = make_diagonal(40, random_state=seed)
    chosen = SVMPlusClassifier().fit(X, y, X_priv=X_priv).best_params_["gamma"]
    assert chosen == pytest.approx(TunedSVC().fit(X, y).best_params_["gamma"])


def test_linear_kernels_are_tuned_without_a_gamma():
    X, X_priv, y = make_problem(40)
    model = SVMPlusClassifier(kernel="linear", priv_kernel="linear").fit(X, y, X_priv=X_priv)
    assert list(model.best_params_) == ["C", "priv_penalty"]
