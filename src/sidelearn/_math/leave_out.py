"""The step that turns a ridge fit's residuals into those of fits without a row, or its group."""

from collections.abc import Iterator

import numpy as np

from sidelearn._typing import Array

_MIN_SLACK = 1e-12  # of a row that its own target decides


def solve_by_group(
    factors: Array, gains: Array, values: Array, groups: Array | None, *, from_identity: bool
) -> Array:
    """Return ``inv(M[g, g]) @ values[k, g]`` for each row k of ``gains`` and each group g.

    M is ``factors @ diag(gains[k]) @ factors.T``, or with ``from_identity`` I less that. Without
    ``groups``, each row is a group. ``values`` has the shape (len(gains), rows, targets).
    """
    diagonals = gains @ (factors**2).T
    if from_identity:
        diagonals = np.maximum(1 - diagonals, _MIN_SLACK)
    solved = values / diagonals[:, :, None]
    for members in _groups_by_size(groups):
        blocks = factors[members].astype(np.float64, copy=False)
        identity = np.eye(members.shape[1])
        for k, gain in enumerate(gains):
            matrices = (blocks * gain) @ blocks.transpose(0, 2, 1)
            if from_identity:
                matrices = identity - matrices
            matrices += _MIN_SLACK * np.abs(matrices).max() * identity
            solved[k, members] = np.linalg.solve(matrices, values[k, members])
    return solved


def solve_diagonal_blocks(M: Array, values: Array, groups: Array | None) -> Array:
    """Return ``inv(M[g, g]) @ values[g]`` for each group g, for a matrix that is at hand."""
    solved = values / M.diagonal()[:, None]
    for members in _groups_by_size(groups):
        solved[members] = np.linalg.solve(M[members[:, :, None], members[:, None]], values[members])
    return solved


def _groups_by_size(groups: Array | None) -> Iterator[Array]:
    """Yield for each size above 1 the (groups, size) array of row numbers."""
    if groups is None:
        return
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    sizes = counts[codes[order]]
    for size in np.unique(sizes[sizes > 1]):
        yield order[sizes == size].reshape(-1, size)
