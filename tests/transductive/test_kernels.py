"""The graph and the kernels of the start, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power
from sklearn.datasets import make_moons
from sklearn.neighbors import NearestNeighbors

from sidelearn import RandomHiddenLayer
from sidelearn.transductive._annealing import probabilities, pulled
from sidelearn.transductive._features import Features
from sidelearn.transductive._graph import Graph, _nearest, resolvent
from sidelearn.transductive._kernels import layer_kernels

X, _ = make_moons(40, noise=0.1, random_state=0)
ALL = np.arange(40)
CENTERS = np.arange(0, 40, 5)


@pytest.mark.parametrize("n_columns", [3, 30])
def test_neighbors_are_scikit_learns(n_columns):
    Z = np.random.default_rng(0).normal(size=(80, n_columns))
    _, neighbors = _nearest(Z, Z)
    expected = NearestNeighbors(n_neighbors=11).fit(Z).kneighbors(Z, return_distance=False)
    assert_array_equal(np.sort(neighbors), np.sort(expected))


@pytest.mark.parametrize("restart", [1, 0.03])
def test_diffusion_inverts_the_laplacian(restart):
    graph = Graph(X)
    W = graph.edges.toarray()
    expected = np.linalg.inv((1 + restart) * np.diag(W.sum(axis=1)) - W)[:, CENTERS]
    [found] = graph.diffuse(CENTERS, np.eye(len(CENTERS)), [resolvent(restart)])
    assert_allclose(found, expected, atol=0.01 * expected.max())


def test_repeated_rows_leave_the_graph_as_it_is():
    repeated = Graph(np.tile(X, (12, 1)))
    assert_allclose(repeated.edges.toarray(), Graph(X).edges.toarray())


@pytest.mark.parametrize("n_hidden", [12, 200], ids=["tall", "wide"])
def test_plain_and_manifold_kernels(n_hidden):
    layer = RandomHiddenLayer(n_hidden, random_state=0).fit(X)
    H = layer.transform(X)
    features = Features(layer, X)
    graph = Graph(X)

    [plain] = layer_kernels(features, CENTERS, [0.0])
    assert_allclose(plain.at(ALL), H @ H[CENTERS].T)

    [smooth] = layer_kernels(features, CENTERS, [0.0], 5.0, graph.roughness(features.centered))
    precision = np.eye(n_hidden) + 5 * graph.roughness(H)
    assert_allclose(smooth.at(ALL), H @ np.linalg.solve(precision, H[CENTERS].T))


@pytest.mark.parametrize("power", [0.5, 1.0, 3.0])
def test_sharpened_kernel_is_a_power_of_the_centered_one(power):
    layer = RandomHiddenLayer(12, random_state=0).fit(X)
    H = layer.transform(X)
    mean = H.mean(axis=0)
    expected = fractional_matrix_power((H - mean) @ (H - mean).T, 1 + power).real[:, CENTERS]

    [kernel] = layer_kernels(Features(layer, X), CENTERS, [power])
    found = kernel.at(ALL) - mean @ mean
    assert_allclose(found / found.max(), expected / expected.max(), atol=1e-6)


def test_weighted_sums():
    layer = RandomHiddenLayer(12, random_state=0).fit(X)
    H = layer.transform(X)
    weights = np.r_[0.1, 7, np.full(38, 2.0)]
    features = Features(layer, X)
    assert_allclose(features.weighted_gram(weights), H.T * weights @ H)
    assert_allclose(features.weighted_products(weights, X), H.T * weights @ X)


def test_a_pull_goes_from_no_change_to_the_expected_shares():
    logits = np.random.default_rng(0).normal(size=(40, 3))
    shares = np.array([0.7, 0.2, 0.1])
    first = [probabilities(pulled(logits, ALL, shares, pull))[:, 0].mean() for pull in (0, 0.3, 1)]
    assert first[0] == pytest.approx(probabilities(logits)[:, 0].mean())
    assert first[0] < first[1] < first[2]
    assert first[2] == pytest.approx(0.7, abs=1e-4)
