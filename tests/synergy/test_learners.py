import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from sidelearn._learners import kernel_average, logistic_average
from sidelearn._learners.base import Problem
from sidelearn._learners.forest import Forest
from sidelearn._learners.kernel_average import KernelAverage
from sidelearn._learners.logistic_average import LogisticAverage
from tests.helpers import make_problem

X, Y, labels = make_problem(40)
WEIGHTS = np.linspace(0.5, 2, 40)


@pytest.mark.parametrize("metric", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("groups", [None, np.arange(40) // 4])
def test_one_kernel_and_ridge_is_kernel_ridge_regression(metric, groups, monkeypatch):
    monkeypatch.setattr(kernel_average, "_CS", np.array([3.0]))
    monkeypatch.setattr(KernelAverage, "_list_kernels", lambda *_: [(metric, 0.2)])
    model = KernelAverage()
    held_out = model.fit_held_out(Problem(X, Y, WEIGHTS, groups))
    Z, mean = X - np.average(X, axis=0, weights=WEIGHTS), np.average(Y, axis=0, weights=WEIGHTS)
    K = 10 + (
        0.2 * Z @ Z.T if metric == "linear" else pairwise_kernels(Z, metric=metric, gamma=0.2)
    )
    ridge = KernelRidge(1 / 3, kernel="precomputed")
    assert_allclose(model.predict(X), mean + ridge.fit(K, Y - mean, WEIGHTS).predict(K), atol=1e-7)
    rest = np.arange(40) >= (1 if groups is None else 4)
    ridge.fit(K[rest][:, rest], (Y - mean)[rest], WEIGHTS[rest])
    assert_allclose(held_out[~rest], mean + ridge.predict(K[~rest][:, rest]), atol=1e-7)


def test_nystrom_average_is_close_to_the_exact_one(monkeypatch):
    rows, targets, _ = make_problem(300)
    exact, approximate = KernelAverage(), KernelAverage()
    exact.fit_held_out(Problem(rows, targets, np.ones(300), None))
    monkeypatch.setattr(kernel_average, "MAX_CENTERS", 100)
    approximate.fit_held_out(Problem(rows, targets, np.ones(300), None))
    assert len(approximate.centers_) == 100
    assert np.abs(approximate.predict(X) - exact.predict(X)).mean() < 0.04


def test_one_penalty_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(logistic_average, "_PENALTIES", np.array([1.0]))
    monkeypatch.setattr(logistic_average, "_INTERCEPT_PENALTY", 0.0)
    model = LogisticAverage()
    held_out = model.fit_held_out(Problem(X, 1.0 * labels[:, None], np.ones(40), None))
    reference = LogisticRegression(C=1 / X.var(axis=0).sum(), tol=1e-10)
    assert_allclose(model.predict(X), reference.fit(X, labels).predict_proba(X)[:, 1:], atol=1e-6)
    exact = cross_val_predict(reference, X, labels, cv=LeaveOneOut(), method="predict_proba")
    assert_allclose(held_out, exact[:, 1:], atol=0.005)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_stored_forest_predicts_as_scikit_learns(columns):
    targets, new = np.round(8 * Y[:, columns]) / 8, make_problem(seed=1)[0]
    ours = Forest(10, classify=True, random_state=0).fit(Problem(X, targets, WEIGHTS))
    theirs = RandomForestRegressor(10, max_features="sqrt", random_state=0).fit(
        X, targets.squeeze(), WEIGHTS
    )
    assert_allclose(ours.predict(new).squeeze(), theirs.predict(new))
