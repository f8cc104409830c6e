import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from sidelearn._solvers.kernels import gram
from sidelearn._solvers.soft_svm import soft_worst_decisions
from sidelearn._solvers.svm import ABSENT

CS = np.array([0.01, 0.5, 1, 2, 30, 200])


def soft_labels(kind, rng, n_rows):
    p = rng.random(n_rows)
    if kind == "hard":
        p = np.arange(n_rows) % 2
    elif kind == "mixed":
        p = np.where(np.arange(n_rows) % 3, p, p.round())
    elif kind == "lopsided":
        p = p / 100
    return np.array([p, 1 - p]) * rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gamma", [0.01, 0.3, 10])
@pytest.mark.parametrize("kind", ["soft", "hard", "mixed", "lopsided"])
def test_decisions_equal_those_of_libsvm_on_two_copies_of_each_row(kind, gamma, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 3))
    weights = soft_labels(kind, rng, 50)
    weights[:, 40:] = 0
    found = soft_worst_decisions(gram(X, gamma), weights, np.arange(50), CS)

    codes, rows = np.nonzero(weights)
    for C, scores in zip(CS, found, strict=True):
        svc = SVC(C=C, gamma=gamma, tol=1e-6).fit(X[rows], codes, weights[codes, rows])
        assert_allclose(scores[:, 1], svc.decision_function(X), atol=0.03)


def test_equal_weights_decide_nothing_and_a_class_without_weight_is_absent():
    X = np.random.default_rng(0).normal(size=(30, 2))
    weights = np.outer([1, 0, 1], np.linspace(0.1, 1e3, 30))
    found = soft_worst_decisions(gram(X, 0.5), weights, np.arange(30), CS)
    # Any constant within the margin is optimal.
    assert_allclose(np.ptp(found[..., 0], axis=1), 0, atol=1e-3)
    assert np.abs(found[..., 0]).max() < 1 + 1e-3
    assert (found[..., 1] == ABSENT).all()
