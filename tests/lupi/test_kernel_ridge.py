import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

from sidelearn._learners import kernel_ridge
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._solvers.ridge import held_out_residuals


def problem(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    Y = np.c_[np.sin(3 * X[:, 0]), 100 + 5 * X[:, 1]] + 0.1 * rng.normal(size=(n_rows, 2))
    return X, Y, rng.uniform(0.5, 2, n_rows)


def centered_ridge(X, y, weights, C, gamma, new):
    mean = np.average(y, weights=weights)
    return mean + KernelRidge(1 / C, kernel="rbf", gamma=gamma).fit(X, y - mean, weights).predict(
        new
    )


@pytest.mark.parametrize("cv", [None, KFold(4)])
def test_choice_score_and_fit_match_brute_force(cv):
    X, Y, weights = problem(30)
    model = TunedKernelRidge([1, 100], gamma=[0.02, 1], cv=cv).fit(X, Y, weights)
    for k, y in enumerate(Y.T):
        errors = {}
        for cell in [(1, 0.02), (1, 1), (100, 0.02), (100, 1)]:
            guess = np.empty(30)
            for train, test in (cv or LeaveOneOut()).split(X):
                guess[test] = centered_ridge(X[train], y[train], weights[train], *cell, X[test])
            errors[cell] = weights @ (y - guess) ** 2
        best = min(errors, key=errors.get)
        assert (model.C_[k], model.gamma_[k]) == best
        total = weights @ (y - np.average(y, weights=weights)) ** 2
        assert model.held_out_r2_[k] == pytest.approx(1 - errors[best] / total)
        assert_allclose(model.predict(X + 0.1)[:, k], centered_ridge(X, y, weights, *best, X + 0.1))


def test_nystrom_fit_is_close_to_the_exact_one(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MAX_CENTERS", 150)
    X, Y, weights = problem(600)
    model = TunedKernelRidge(1, gamma=0.2).fit(X, Y[:, 0], weights)
    assert len(model.centers_) == 150
    inside = X / 2  # the far tails lie beyond the sampled centers
    exact = centered_ridge(X, Y[:, 0], weights, 1, 0.2, inside)
    assert_allclose(model.predict(inside), exact, atol=0.01)


@pytest.mark.parametrize(
    "cv", [KFold(4), ShuffleSplit(2, train_size=20, test_size=9, random_state=0)]
)
def test_residuals_on_splits_equal_refits(cv):
    rng = np.random.default_rng(0)
    K, Y, weights = (
        rbf_kernel(rng.normal(size=(40, 3))),
        rng.normal(size=(40, 2)),
        rng.uniform(1, 3, 40),
    )
    Cs, splits = np.array([0.01, 1, 1e5]), list(cv.split(Y))
    found = held_out_residuals(K, Y, weights, Cs, splits)
    for (train, test), (_, residuals) in zip(splits, found, strict=True):
        centered = Y - np.average(Y[train], axis=0, weights=weights[train])
        for C, of_C in zip(Cs, residuals, strict=True):
            model = KernelRidge(1 / C, kernel="precomputed")
            model.fit(K[np.ix_(train, train)], centered[train], weights[train])
            assert_allclose(of_C, centered[test] - model.predict(K[np.ix_(test, train)]), atol=1e-6)


def test_averaged_model_is_the_weighted_mean_of_each_widths_best():
    X, Y, weights = problem(40)
    y, gammas = Y[:, 0], [0.5, 1, 2, 1000]
    alone = [TunedKernelRidge(gamma=gamma).fit(X, y, weights) for gamma in gammas]
    errors = np.array([1 - model.held_out_r2_[0] for model in alone])
    shares = np.exp(-(errors / errors.min() - 1) * 40 / 20)
    shares[shares <= 0.05] = 0
    assert np.count_nonzero(shares) > 1
    predictions = [centered_ridge(X, y, weights, **m.best_params_, new=X + 0.1) for m in alone]
    model = TunedKernelRidge(gamma=gammas, averaged=True).fit(X, y, weights)
    assert_allclose(model.predict(X + 0.1), np.average(predictions, 0, shares), atol=1e-6)
    assert model.best_params_ == alone[errors.argmin()].best_params_
