import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from sidelearn import RandomHiddenLayer
from sidelearn._solvers.compiled import sigmoid

X = np.random.default_rng(0).normal(size=(40, 5)).clip(0) * [1, 10, 1e3, 1e-3, 1]
FORMULAS = {"sigmoid": expit, "tanh": np.tanh, "relu": lambda Z: Z.clip(0)}


@pytest.mark.parametrize("activation", FORMULAS)
def test_units_follow_their_formula_and_turn_inside_the_data(activation):
    layer = RandomHiddenLayer(30, activation=activation, random_state=0).fit(X)
    inputs = scale(X) @ layer.weights_ + layer.biases_
    assert_allclose(layer.transform(X), FORMULAS[activation](inputs), atol=1e-12)
    assert_allclose(np.abs(inputs).min(axis=0), 0, atol=1e-12)
    assert np.mean(layer.weights_**2) == pytest.approx(layer.weight_scale**2 / 5)


def test_rbf_units_are_gaussians():
    layer = RandomHiddenLayer(30, activation="rbf", weight_scale=3, random_state=0).fit(X)
    assert_allclose(layer.transform(X), rbf_kernel(scale(X), layer.weights_.T * 2.5, gamma=0.2))


def test_uniform_layer_never_looks_at_the_data():
    one, two = (RandomHiddenLayer(30, init="uniform", random_state=0).fit(A) for A in (X, X + 9))
    assert_allclose(one.transform(X), expit(X @ two.weights_ + two.biases_), atol=1e-12)
    assert 0.9 < np.abs(one.weights_).max() <= 1


@pytest.mark.parametrize("activation", [*FORMULAS, "rbf"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_sparse_and_single_precision_agree_with_dense(activation, dtype, container):
    layer = RandomHiddenLayer(30, activation=activation, random_state=0)
    H = layer.fit_transform(container(X.astype(dtype)))
    assert H.dtype == dtype
    assert_allclose(H, layer.fit_transform(X), atol=1e-4 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_sigmoid_is_exact_to_rounding(dtype):
    values = np.r_[np.linspace(-50, 50, 100_001), -np.inf, np.inf].astype(dtype)
    expected = expit(values.astype(np.float64))
    sigmoid(values)
    assert_allclose(values, expected, rtol=0, atol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("density", [1.0, 0.05])
def test_span_layer_keeps_the_geometry_of_wide_rows(density):
    rng = np.random.default_rng(0)
    wide = rng.lognormal(size=(20, 600)) * (rng.random((20, 600)) < density)
    layer = RandomHiddenLayer(30, init="span", weight_scale=2, random_state=0).fit(wide)
    projected = layer.scaler_.transform(wide) @ layer.weights_
    Z = scale(wide) if density == 1 else layer.scaler_.transform(wide)
    assert_allclose(projected @ projected.T / 30, 4 * Z @ Z.T / Z.var(axis=0).sum(), atol=1e-9)
    assert_allclose(
        clone(layer).fit_transform(sparse.csr_array(wide)).std(),
        layer.transform(wide).std(),
        rtol=0.1,
    )


def test_the_span_of_wide_rows_does_not_depend_on_the_output_setting():
    wide = np.random.default_rng(0).normal(size=(20, 90))
    layer = RandomHiddenLayer(15, init="span", random_state=0)
    with config_context(transform_output="polars"):
        weights = clone(layer).fit(wide).weights_
    assert_allclose(weights, layer.fit(wide).weights_)
