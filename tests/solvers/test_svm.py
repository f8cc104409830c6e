import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sidelearn._solvers import svm as _path
from sidelearn._solvers.kernels import expansion, rbf, squared_distances


def problem(seed, gamma):
    X, y = make_classification(120, 6, flip_y=0.1, random_state=seed)
    return rbf_kernel(X, gamma=gamma), 2.0 * y - 1


@pytest.mark.parametrize("gamma", [0.003, 0.1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_dual_objective_and_held_out_decisions_match_libsvm(seed, gamma):
    K, labels = problem(seed, gamma)
    weights = np.random.default_rng(seed).uniform(0.2, 2, 120) * (np.arange(120) < 100)
    Cs = np.array([0.01, 0.3, 0.31, 1, 4, 100, 1000])
    betas, decisions = _path.DualSolver(K.astype(np.float32)).path(labels, weights, Cs)
    for C, beta, decision in zip(Cs, betas, decisions, strict=True):
        svc = SVC(C=C, kernel="precomputed", tol=1e-6).fit(
            K[:100, :100], labels[:100], weights[:100]
        )
        reference = np.zeros(120)
        reference[svc.support_] = svc.dual_coef_[0]
        ours, theirs = (labels @ b - b @ K @ b / 2 for b in (beta, reference))
        assert ours == pytest.approx(theirs, rel=1e-5)
        assert abs(beta.sum()) < 1e-7
        assert ((labels * beta >= 0) & (labels * beta <= C * weights)).all()
        assert_allclose(decision, svc.decision_function(K[:, :100]), atol=0.02)


def test_iteration_limit_warns(monkeypatch):
    monkeypatch.setattr(_path, "MAX_STEPS", 3)
    K, labels = problem(0, 0.1)
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        _path.DualSolver(K.astype(np.float32)).path(labels, np.ones(120), np.ones(1))


def test_kernels_match_scikit_learn_far_from_the_origin():
    rng = np.random.default_rng(0)
    X, centers, coef = rng.normal(size=(3000, 3)), rng.normal(size=(40, 3)), rng.normal(size=40)
    expected = rbf_kernel(X, centers, gamma=0.7)
    assert_allclose(rbf(squared_distances(X + 1e6, centers + 1e6), 0.7), expected, atol=1e-8)
    assert_allclose(expansion(X, centers, 0.7, coef), expected @ coef, atol=1e-10)


def test_kernel_values_are_never_denormal():
    K = rbf(np.linspace(0, 1000, 5000, dtype=np.float32), 1.0)
    assert K.min() > np.finfo(np.float32).tiny
