"""The SVM, SVM+ and the T-SVM at the corners and the middle of their grids, and beyond them."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from sidelearn import SVMPlusClassifier, TSVMClassifier
from sidelearn._solvers.svm import DualSolver
from tests.helpers import make_problem, solve_qp

N = 20
X, X_priv, labels = make_problem(N)
X = (X - X.mean(axis=0)) / X.std(axis=0)
y = 2.0 * labels - 1
CS = [1e-5, 1e-3, 0.5, 16, 256]
GAMMAS = np.array([2.0**-5, 1, 2.0**9]) / X.shape[1]


def best_svm_dual(K, signs, bounds):
    Q = K * np.outer(signs, signs)
    return -solve_qp(Q, np.ones(N), signs[None], 0, np.zeros(N), upper=bounds)


@pytest.mark.parametrize("gamma", GAMMAS)
def test_svm(gamma):
    K = rbf_kernel(X, gamma=gamma)
    betas, _ = DualSolver(K.astype(np.float32)).path(y, np.ones(N), np.array(CS))
    for C, beta in zip(CS, betas, strict=True):
        best = best_svm_dual(K, y, np.full(N, C))
        assert y @ beta - beta @ K @ beta / 2 == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("gamma", GAMMAS)
def test_transductive_svm(gamma):
    K = rbf_kernel(X, gamma=gamma)
    few = np.where(np.arange(N) < 8, labels, -1)
    for C, share in product(CS, [0.01, 1]):
        model = TSVMClassifier(C, C_unlabeled=C * share, gamma=gamma, scale=False).fit(X, few)
        bounds = np.where(few < 0, C * share, C)
        best = best_svm_dual(K, 2.0 * model.transduction_ - 1, bounds)
        beta = model.dual_coef_[0]
        norm = beta @ rbf_kernel(model.support_vectors_, gamma=gamma) @ beta
        assert np.abs(beta).sum() - norm / 2 == pytest.approx(best, rel=1e-3)


def best_hinge_dual(K, P, C, g):
    costs = np.full(N, C)
    Q = np.tile(P / g, (2, 2))
    Q[:N, :N] += K * np.outer(y, y)
    linear = np.r_[np.ones(N), np.zeros(N)] + np.tile(P @ costs / g, 2)
    A = np.array([np.r_[y, np.zeros(N)], np.ones(2 * N)])
    least = solve_qp(Q, linear, A, [0, costs.sum()], np.r_[np.zeros(N), costs])
    return -least - costs @ P @ costs / g / 2


def best_squared_dual(K, P, C, g):
    G = (P + 1) @ np.linalg.inv(g * np.eye(N) + C * (P + 1))
    Q = (K + 1) * np.outer(y, y) + G
    return solve_qp(Q, np.zeros(N), np.ones((1, N)), 1, np.full(N, 1 / N))


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(
    ("loss", "best_dual"), [("hinge", best_hinge_dual), ("squared_hinge", best_squared_dual)]
)
def test_svm_plus(loss, best_dual, gamma):
    K = rbf_kernel(X, gamma=gamma)
    for C, priv_gamma, g in product(CS, [0.1, 2], [0.1, 100]):
        model = SVMPlusClassifier(
            C, gamma=gamma, priv_gamma=priv_gamma, priv_penalty=g, loss=loss, scale=False
        ).fit(X, labels, X_priv=X_priv)
        best = best_dual(K, rbf_kernel(X_priv, gamma=priv_gamma), C, g)
        assert model.dual_objective_[0] == pytest.approx(best, rel=2e-3), (C, priv_gamma, g)
