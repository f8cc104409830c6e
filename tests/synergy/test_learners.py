import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

from sidelearn._learners import kernels
from sidelearn._learners import linear as logistic
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import KernelAverage
from sidelearn._learners.linear import LogisticAverage
from sidelearn._solvers import glm
from sidelearn._solvers.scaling import RankScaler
from sidelearn.synergy._learners import linear
from sidelearn.synergy._learners.gaussian_process import OnLogScale
from sidelearn.synergy._learners.trees import Boosting, Forest
from tests.helpers import logistic_regression, make_problem

X, Y, labels = make_problem(40)
WEIGHTS = np.linspace(0.5, 2, 40)


@pytest.mark.parametrize("metric", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("groups", [None, np.arange(40) // 4])
def test_one_kernel_and_ridge_is_kernel_ridge_regression(metric, groups, monkeypatch):
    monkeypatch.setattr(kernels, "CS", np.array([3.0]))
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


def test_nystrom_average_is_close_to_the_exact_one():
    rows, targets, _ = make_problem(300)
    exact, approximate = KernelAverage(n_centers=300), KernelAverage(n_centers=100)
    exact.fit_held_out(Problem(rows, targets, np.ones(300), None))
    approximate.fit_held_out(Problem(rows, targets, np.ones(300), None))
    assert len(approximate.centers_) == 100
    assert np.abs(approximate.predict(X) - exact.predict(X)).mean() < 0.04


def test_one_penalty_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(logistic, "_PENALTIES", np.array([1.0]))
    monkeypatch.setattr(glm, "_INTERCEPT_PENALTY", 0.0)
    model = LogisticAverage()
    held_out = model.fit_held_out(Problem(X, 1.0 * labels[:, None], np.ones(40), None))
    reference = logistic_regression(1 / X.var(axis=0).sum())
    assert_allclose(model.predict(X), reference.fit(X, labels).predict_proba(X)[:, 1:], atol=1e-6)
    exact = cross_val_predict(reference, X, labels, cv=LeaveOneOut(), method="predict_proba")
    assert_allclose(held_out, exact[:, 1:], atol=0.005)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_stored_forest_predicts_as_scikit_learns_trees(columns, monkeypatch):
    targets, new, grown = np.round(8 * Y[:, columns]) / 8, make_problem(seed=1)[0], []
    fit = DecisionTreeRegressor.fit

    def spy(tree, *args, **options):
        grown.append(fit(tree, *args, **options).predict(new))
        return tree

    monkeypatch.setattr(DecisionTreeRegressor, "fit", spy)
    forest = Forest(10, random_state=0).fit(Problem(X, targets, WEIGHTS))
    assert_allclose(forest.predict(new).squeeze(), np.mean(grown, axis=0))
    assert len({answers.tobytes() for answers in grown}) == 10


@pytest.mark.parametrize("extra", [False, True])
def test_forest_follows_the_weights(extra):
    problem = Problem(np.zeros((40, 1)), 1.0 * labels[:, None], 1 + 3.0 * labels)
    assert_allclose(
        Forest(200, extra=extra, random_state=0).fit(problem).predict(X), 0.8, atol=0.02
    )


@pytest.mark.parametrize("weights", [np.ones(40), WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "poisson"])
def test_compact_boosting_predicts_as_scikit_learns(loss, weights):
    """It copies the trees from private attributes, which any release of scikit-learn may change."""
    targets = (Y > 0).astype(float)
    boosting = Boosting(loss, random_state=0).fit(Problem(X, targets, weights))
    compact = boosting.compact()
    assert compact.models_ is None

    # A row that equals a threshold shows which side the threshold belongs to.
    at_thresholds = np.tile(np.unique(compact.packed_.thresholds_)[:, None], X.shape[1])
    new = np.vstack([make_problem(seed=1)[0], at_thresholds])

    for found, model in zip(compact.predict(new).T, boosting.models_, strict=True):
        expected = model.predict_proba(new)[:, 1] if loss == "log_loss" else model.predict(new)
        assert np.ptp(expected) > 0.1
        assert_allclose(found, expected, atol=1e-12)


def test_one_ridge_is_ridge_regression(monkeypatch):
    monkeypatch.setattr(linear, "CS", np.array([3.0]))
    monkeypatch.setattr(linear, "INTERCEPT", 1e7)
    model, reference = linear.RidgeAverage(), Ridge(X.var(axis=0).sum() / 3)
    held_out = model.fit_held_out(Problem(X, Y, np.ones(40)))
    assert_allclose(model.predict(X + 1), reference.fit(X, Y).predict(X + 1), atol=1e-5)
    assert_allclose(held_out, cross_val_predict(reference, X, Y, cv=LeaveOneOut()), atol=1e-5)


def test_one_penalty_is_the_lasso(monkeypatch):
    monkeypatch.setattr(linear, "_LASSO_PENALTIES", np.array([0.1]))
    y, shares = Y[:, 0], WEIGHTS / WEIGHTS.sum()
    largest = np.abs((shares * (y - shares @ y)) @ X).max()
    model = linear.LassoAverage().fit(Problem(X, y[:, None], WEIGHTS))
    assert_allclose(
        model.predict(X)[:, 0], Lasso(0.1 * largest).fit(X, y, WEIGHTS).predict(X), atol=0.01
    )


def test_a_model_of_logarithms_still_estimates_the_mean():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 1))
    y = np.exp(rows / 4 + rng.normal(size=(4000, 1)))
    model = OnLogScale(linear.RidgeAverage()).fit(Problem(rows, y, np.ones(4000)))
    assert model.predict(np.zeros((1, 1))).item() == pytest.approx(np.exp(0.5), rel=0.06)


def test_ranks_spread_a_skewed_column_and_leave_a_flag():
    rows = np.c_[np.random.default_rng(0).lognormal(size=1000), np.arange(1000) % 2]
    ranked, half, plain = (RankScaler(share).fit(rows).transform(rows) for share in (1, 0.5, 0))
    assert kstest(ranked[:, 0] / np.sqrt(12) + 0.5, "uniform").statistic < 0.03
    assert_allclose(half, (ranked + plain) / 2)
    assert_allclose(ranked[:, 1], plain[:, 1])
