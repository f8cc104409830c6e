import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

from sidelearn._learners.base import Problem
from sidelearn._solvers.gaussian_process import Settings, likelihood_gradient
from sidelearn.synergy._learners import gaussian_process
from sidelearn.synergy._learners.gaussian_process import GaussianProcess
from tests.helpers import make_problem

X, Y, _ = make_problem(40)
WEIGHTS, GROUPS = np.linspace(0.5, 2, 40), np.arange(40) // 4
each_grouping = pytest.mark.parametrize("groups", [None, GROUPS])


def their_kernel(settings):
    return (
        settings.rough * Matern(1 / settings.reach, nu=0.5)
        + settings.smooth * Matern(np.sqrt(5) / settings.reach, nu=2.5)
        + settings.linear * DotProduct(1e-9)
        + 1
    )


def covariance(settings, A, groups):
    K = their_kernel(settings)(A) + np.diag(settings.row_noise(WEIGHTS))
    return K if groups is None else K + settings.group * (groups[:, None] == groups)


@each_grouping
def test_gradient_is_that_of_the_normal_density(groups):
    def loss(logs):
        settings = Settings.from_logs(logs)
        K = covariance(settings, X * settings.relevances, groups)
        return -multivariate_normal(cov=K).logpdf(Y.T).sum()

    logs = np.random.default_rng(0).normal(-1, 0.5, 10)
    found = likelihood_gradient(Settings.from_logs(logs), X, Y, WEIGHTS, groups)
    assert_allclose(found, approx_fprime(logs, loss, 1e-6), atol=2e-3)


def test_prediction_is_scikit_learns_at_the_same_settings():
    model = GaussianProcess().fit(Problem(X, Y, WEIGHTS))
    noise = model.settings.row_noise(WEIGHTS)
    theirs = GaussianProcessRegressor(their_kernel(model.settings), alpha=noise, optimizer=None)
    theirs.fit(model.centers_, Y - model.intercept_)
    expected = theirs.predict((X + 0.3 - model.origin_) * model.factors_) + model.intercept_
    assert_allclose(model.predict(X + 0.3), expected, atol=1e-6)


@each_grouping
def test_held_out_answers_are_those_of_a_fit_without_the_group(groups):
    model = GaussianProcess()
    held_out = model.fit_held_out(Problem(X, Y, WEIGHTS, groups))
    K = covariance(model.settings, model.centers_, groups)
    rest = np.arange(40) >= (1 if groups is None else 4)
    dual = np.linalg.solve(K[rest][:, rest], (Y - model.intercept_)[rest])
    assert_allclose(held_out[~rest], model.intercept_ + K[~rest][:, rest] @ dual, atol=1e-6)


def test_approximation_with_every_center_is_the_exact_fit(monkeypatch):
    exact, spanned = GaussianProcess(), GaussianProcess()
    expected = exact.fit_held_out(Problem(X, Y, WEIGHTS))
    monkeypatch.setattr(gaussian_process, "MAX_EXACT_ROWS", 10)
    assert_allclose(spanned.fit_held_out(Problem(X, Y, WEIGHTS)), expected, atol=1e-4)
    assert_allclose(spanned.predict(X + 0.3), exact.predict(X + 0.3), atol=1e-4)


@pytest.mark.parametrize("n_rows", [200, 600])
def test_finds_two_columns_that_act_only_together(n_rows):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(n_rows, 12))
    y = rows[:, [3]] * rows[:, [7]] + 0.3 * rng.normal(size=(n_rows, 1))
    relevances = GaussianProcess().fit(Problem(rows, y, np.ones(n_rows))).settings.relevances
    assert relevances[[3, 7]].min() > 4 * np.delete(relevances, [3, 7]).max()


def test_copies_do_not_pass_for_a_rough_function():
    rng = np.random.default_rng(0)
    rows, noise = (np.tile(rng.normal(size=(50, k)), (2, 1)) for k in (3, 1))
    model = GaussianProcess().fit(Problem(rows, noise, np.ones(100), np.arange(100) % 50))
    assert model.predict(rng.normal(size=(200, 3))).std() < 0.25
