"""The nearest-neighbour graph of the rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from sidelearn._data.features import densify
from sidelearn._data.scaling import Standardizer
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import is_mostly_zero
from sidelearn._typing import Array
from sidelearn.elm._layers import options_for_shape
from sidelearn.transductive import _constants


class Graph:
    """Joins each row to its ten nearest, with weights exp(-4 d^2 / (r_i r_j)).

    r is a row's distance to the last of them, so the weights follow the local density.
    """

    def __init__(self, X: Array) -> None:
        if options_for_shape(*X.shape) and is_mostly_zero(X):  # words or fingerprints
            X = normalize(X) * np.sqrt(X.shape[1])
        else:
            X = _weigh_by_range(Standardizer().fit(X).rescale(X))
        n_rows, self.n_features = X.shape
        k = min(_constants.N_NEIGHBORS, n_rows - 1)
        index = NearestNeighbors(n_neighbors=k + 1).fit(X)
        # In blocks, between which Ctrl-C is seen.
        found = [index.kneighbors(X[rows]) for rows in row_blocks(n_rows, X.size, megabytes=1000)]
        distances, neighbors = (np.concatenate(part) for part in zip(*found, strict=True))
        radii = distances[:, -1]
        apart = radii > 1e-6  # not a row with ten copies
        self.radius = float(np.median(radii[apart])) if apart.any() else 1.0
        radii = np.where(apart, radii, self.radius)
        # The floor keeps an isolated row attached to its neighbours.
        weights = np.exp(
            -_constants.EDGE_DECAY
            * np.minimum(distances**2 / (radii[:, None] * radii[neighbors]), 4)
        )
        rows = np.repeat(np.arange(n_rows), k + 1)
        weights = weights.ravel() * (rows != neighbors.ravel())
        edges = sparse.csr_array((weights, (rows, neighbors.ravel())), shape=(n_rows, n_rows))
        self.edges: Any = edges.maximum(edges.T)
        self.degrees = self.edges.sum(axis=1)

    def roughness(self, H: Array) -> Array:
        """Return H'SH, S being the square of the Laplacian over the mean degree."""
        laplacian = sparse.csr_array(
            (sparse.diags(self.degrees) - self.edges) / self.degrees.mean()
        )
        total = np.zeros((H.shape[1], H.shape[1]))
        for block in row_blocks(len(H), 8 * H.shape[1]):
            differences = laplacian[block] @ H
            total += differences.T @ differences
        return total

    def cut(self, codes: Array) -> float:
        """Return the normalised cut: the mean share of a class's edge weight that leaves it."""
        members = (codes[:, None] == np.unique(codes)).astype(float)
        inside = (members * (self.edges @ members)).sum(axis=0)
        volumes = self.degrees @ members
        return float(np.mean(1 - inside / volumes))


def _weigh_by_range(Z: Any) -> Any:
    """Shrink standardised columns by their range, keeping their total variance."""
    ranges = np.ravel(densify(Z.max(axis=0) - Z.min(axis=0)))
    factors = 1 / np.where(ranges > 0, ranges, np.inf) ** _constants.RANGE_POWER
    return Z @ sparse.diags(factors / (np.sqrt(np.mean(factors**2)) or 1.0))
