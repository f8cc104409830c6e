"""Every hidden layer comes with an intercept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

from sidelearn import ELMClassifier, ELMRegressor, RandomHiddenLayer, TELMClassifier, TELMRegressor
from tests.helpers import make_problem

X, Y, _ = make_problem(120)
LAYERS = {
    "kernel": Nystroem(gamma=0.05, n_components=40, random_state=0),
    "ours": RandomHiddenLayer(40, activation="tanh", weight_scale=1, random_state=0),
    "small constant": RandomHiddenLayer(40, weight_scale=1, constant=1, random_state=0),
    "frozen": FrozenEstimator(RandomHiddenLayer(40, weight_scale=1, random_state=0).fit(X)),
}


def whole(layer, y):
    return ELMRegressor(hidden_layer=layer).fit(X[:80], y[:80])


def streamed(layer, y):
    return (
        ELMRegressor(hidden_layer=layer).partial_fit(X[:50], y[:50]).partial_fit(X[50:80], y[50:80])
    )


def lazy(layer, y):
    arrays = pytest.importorskip("dask.array")
    return ELMRegressor(hidden_layer=layer).fit(arrays.from_array(X[:80], chunks=(30, -1)), y[:80])


def transductive(layer, y):
    return TELMRegressor(hidden_layer=layer).fit(X, np.where(np.arange(120) < 80, y, np.nan))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("fit", [whole, streamed, lazy, transductive])
def test_predictions_follow_the_offset_and_unit_of_the_target(fit, name):
    y = Y[:, 0]
    plain = fit(LAYERS[name], y)
    assert plain.score(X[80:], y[80:]) > 0.8
    for offset, unit in [(5, 1), (1e6, 1e-3), (-1e9, 1e6)]:
        moved = fit(LAYERS[name], (y + offset) * unit).predict(X) / unit - offset
        assert_allclose(moved, plain.predict(X), atol=5e-3)


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("columns", [0, slice(None)], ids=["one", "several"])
def test_linear_layer_of_any_size_gives_ridge_with_an_intercept(columns, size):
    rows = size * (X + 3)
    weights = 1 + np.arange(120) % 3
    model = ELMRegressor(C=size**-2, hidden_layer=FunctionTransformer())
    model.fit(rows, Y[:, columns], weights)
    ridge = Ridge(size**2).fit(rows, Y[:, columns], weights)
    assert_allclose(size * model.coef_, size * ridge.coef_, atol=1e-5)
    assert_allclose(model.intercept_, ridge.intercept_, atol=1e-5, strict=True)
    assert_allclose(model.predict(rows), ridge.predict(rows), atol=1e-5)


@pytest.mark.parametrize("cls", [ELMClassifier, TELMClassifier])
def test_linear_layer_finds_a_small_class_away_from_the_origin(cls):
    truth = (np.arange(300) % 10 == 0).astype(int)
    rows = np.random.default_rng(0).normal(size=(300, 4)) + 8 + np.outer(truth, [5, 0, 0, 0])
    y = np.where(np.arange(300) < 150, truth, -1) if cls is TELMClassifier else truth
    model = cls(hidden_layer=FunctionTransformer(), random_state=0).fit(rows, y)
    assert model.score(rows, truth) > 0.98
