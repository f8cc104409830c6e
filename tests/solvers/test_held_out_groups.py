"""Leaving out groups of rows in closed form, against fits without each group."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sidelearn._solvers import ridge

N_FEATURES = 8
SIZES = {
    "small": [1, 2, 2, 5, 7, 7, 3, 3],
    "about the number of features": [7, 8, 9, 9],
    "large": [40, 40, 40],
    "mixed": [1, 1, 4, 8, 30, 30, 61],
    "nearly all rows": [100, 3],
    "fewer rows than features": [1, 2, 4],
}


def problem(sizes):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    H = rng.normal(size=(len(groups), N_FEATURES))
    T = rng.normal(size=(len(groups), 3))
    weights = rng.uniform(0.2, 3, len(groups))
    return H, T, weights, groups


def refits(H, T, weights, C, groups):
    """Return each row's prediction by a fit to the other groups."""
    predictions = np.empty_like(T)
    for group in np.unique(groups):
        kept = groups != group
        weighted = H[kept].T * weights[kept]
        system = weighted @ H[kept] + np.eye(H.shape[1]) / C
        predictions[~kept] = H[~kept] @ np.linalg.solve(system, weighted @ T[kept])
    return predictions


@pytest.mark.parametrize("Cs", [[2.0], [0.01, 1.0, 100.0]], ids=["one C", "a path"])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_held_out_predictions_are_those_of_refits(sizes, Cs):
    H, T, weights, groups = problem(sizes)
    path = ridge.ridge_path(H, T, weights, np.array(Cs), groups)

    for C, held_out in zip(Cs, path.held_out, strict=True):
        assert_allclose(held_out, refits(H, T, weights, C, groups), atol=1e-6)


def test_large_groups_with_dependent_columns_of_unequal_scale():
    H, T, weights, groups = problem(SIZES["mixed"])
    H[:, 0] = H[:, 1]
    H[:, 2] = 0
    H[:, 3] *= 1000
    H[:, 4] = groups == 6  # no other group tells this column's coefficient
    path = ridge.ridge_path(H, T, weights, np.array([1.0, 100.0]), groups)

    assert_allclose(path.held_out[1], refits(H, T, weights, 100.0, groups), atol=1e-5)


def test_large_groups_in_single_precision():
    H, T, _, groups = problem(SIZES["large"])
    basis = np.linalg.qr(H)[0]
    residuals = T - basis @ (basis.T @ T)
    left_out = ridge.leave_out(basis.astype(np.float32), residuals.astype(np.float32), groups)

    assert_allclose(T - left_out, refits(H, T, np.ones(len(H)), np.inf, groups), atol=1e-5)


def test_a_large_group_that_alone_determines_the_fit_stays_finite():
    factors = np.eye(20)[:, :3]
    left_out = ridge.leave_out(factors, np.ones((20, 1)), np.zeros(20))

    assert np.isfinite(left_out).all()


def test_memory_is_linear_in_the_size_of_a_group():
    H, T, weights, groups = problem([3000, 3000])

    tracemalloc.start()
    try:
        ridge.ridge_path(H, T, weights, np.array([1.0, 10.0]), groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 30 * H.nbytes  # a group's own matrix would be 187 times H
