"""The nearest-neighbour graph of all rows, labelled or not.

Each distinct row is a node, joined to its ten nearest with weights ``exp(-2 d^2 / (r_i r_j))``.
Here r is a node's distance to the last of them, so the weights follow the local density (Zelnik-
Manor and Perona, "Self-Tuning Spectral Clustering").

With the weights W and the degrees D, a random walk steps by ``P = inv(D) W``. Values are spread
along the graph by polynomials in P, so the cost is linear in the number of rows.
"""

from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import sparse
from sklearn.neighbors import KDTree
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import densify, is_mostly_zero
from sidelearn._solvers.scaling import RobustScaler, Standardizer, varying_columns
from sidelearn._splitting.copies import number_equal_rows
from sidelearn._typing import Array
from sidelearn.elm._layers import options_for_shape

_NEIGHBORS = 10
_MAX_TREE_COLUMNS = 10  # with more, a tree is slower than comparing all pairs
_DECAY = 2.0  # of an edge's weight with its squared length
_LONGEST_EDGE = 4.0  # a cap on that squared length keeps an isolated row attached

_RANGE_POWER = 3.0
_RANGE_NOISE = 0.08  # the standard deviation of the log ranges of normal columns
_FLAG_STEP = 0.5  # of the distance to the last neighbour, so that some neighbours lie across it
_FLAG_ROWS = 1000  # whose neighbours judge a flag
_MIN_FLAG_CORRELATION = 0.06  # with its value in neighbours; chance gives 0 ± 0.025 in 300 rows

_REACH_RESTART = 0.003
_MIN_VISITS = 0.02  # where their mean over all rows is 1

_RESOLVENT_ERROR = 0.005  # of the polynomial that stands for an inverse
_DIFFUSED_TOGETHER = 32  # sources; more take memory, and outgrow the processor's cache


class Graph:
    """The graph of a table's rows. Equal rows share a node, or they would crowd out all neighbours.

    Attributes
    ----------
    nodes : ndarray of shape (n_rows,)
        Each row's node.
    edges : sparse matrix of shape (n_nodes, n_nodes)
        The symmetric weights, scaled to a mean degree of 1.
    n_columns : int
        The number of columns that vary.
    radius : float
        The usual distance to the last neighbour, over the spread of all rows. It is near 1 or more
        for clouds in many dimensions, and small where the rows trace out curves or surfaces.
    """

    def __init__(self, X: Any) -> None:
        _, self._first_rows, self.nodes = np.unique(
            number_equal_rows(X),
            return_index=True,
            return_inverse=True,
        )
        Z = _coordinates(X[self._first_rows])
        n_nodes, self.n_columns = Z.shape
        distances, neighbors = _nearest(Z, Z)

        radii = distances.max(axis=1)
        is_apart = radii > 1e-6
        usual_radius = float(np.median(radii[is_apart])) if is_apart.any() else 1.0
        radii = np.where(is_apart, radii, usual_radius)
        self.radius = usual_radius / np.sqrt(Z.shape[1])

        lengths = distances**2 / (radii[:, None] * radii[neighbors])
        weights = np.exp(-_DECAY * np.minimum(lengths, _LONGEST_EDGE))
        sources = np.repeat(np.arange(n_nodes), neighbors.shape[1])
        if n_nodes > 1:  # a node is its own nearest; a lone node keeps that loop
            weights[neighbors == np.arange(n_nodes)[:, None]] = 0

        directed = sparse.csr_array(
            (weights.ravel(), (sources, neighbors.ravel())),
            shape=(n_nodes, n_nodes),
        )
        self.edges = _with_unit_degree(directed + directed.T)

        # Between shapes that nearly touch, the few long edges must count for far less.
        self._firm_edges = _with_unit_degree(directed.maximum(directed.T).power(2))

        self._degrees = self.edges.sum(axis=1)
        self._walk = sparse.csr_array(sparse.diags(1 / self._degrees) @ self.edges)

        n_rows = len(self.nodes)
        self._sum_by_node = sparse.csr_array((np.ones(n_rows), (self.nodes, np.arange(n_rows))))
        self._sizes = np.bincount(self.nodes)

    def smooth(self, values: Array, share: float, n_steps: int) -> Array:
        """Mix each row's values with the mean of its neighbours', which gets the ``share``."""
        own = self._sum_by_node @ values / self._sizes[:, None]
        own = own.astype(values.dtype)
        walk = self._walk.astype(values.dtype)

        smoothed = own
        for _ in range(n_steps):
            smoothed = (1 - share) * own + share * (walk @ smoothed)
        return smoothed[self.nodes]

    def diffuse(self, rows: Array, sources: Array, polynomials: list[Chebyshev]) -> list[Array]:
        """Spread ``sources`` from some rows to all, as ``p(P) inv(D) sources`` for each p."""
        twice_walk = (2 * self._walk).astype(sources.dtype)
        to_nodes = self._sum_by_node[:, rows]

        spread = [np.empty((len(self.nodes), sources.shape[1]), sources.dtype) for _ in polynomials]
        for block in gen_batches(sources.shape[1], _DIFFUSED_TOGETHER):
            start = to_nodes @ sources[:, block] / self._degrees[:, None]
            totals = _chebyshev_sums(twice_walk, start.astype(sources.dtype), polynomials)
            for result, total in zip(spread, totals, strict=True):
                result[:, block] = total[self.nodes]
        return spread

    def roughness(self, H: Array) -> Array:
        """Return H'L'LH over the nodes, for the Laplacian ``L = D - W``."""
        edges = self._firm_edges
        laplacian = sparse.csr_array(sparse.diags(edges.sum(axis=1)) - edges)
        if len(self._first_rows) < len(H):
            H = H[self._first_rows]

        total = np.zeros((H.shape[1], H.shape[1]))
        for block in row_blocks(len(H), 8 * H.shape[1]):
            differences = laplacian[block] @ H
            total += differences.T @ differences
        return total

    def is_reached(self, rows: Array) -> Array:
        """Mark the rows that random walks from these ``rows`` visit more than rarely."""
        sources = np.full((len(rows), 1), len(self._degrees) / len(rows))
        [visits] = self.diffuse(rows, sources, [_REACH_RESTART * resolvent(_REACH_RESTART)])
        return visits[:, 0] > _MIN_VISITS

    def cut(self, codes: Array) -> float:
        """Return the normalised cut: the mean share of a class's edge weight that leaves it."""
        node_codes = codes[self._first_rows]
        cells = self._firm_edges.tocoo()
        is_cut = node_codes[cells.row] != node_codes[cells.col]

        n_classes = codes.max() + 1
        leaving = np.bincount(node_codes[cells.row], cells.data * is_cut, n_classes)
        volumes = np.bincount(node_codes[cells.row], cells.data, n_classes)
        shares = np.divide(leaving, volumes, out=np.ones(n_classes), where=volumes > 0)
        return float(shares.mean())


def resolvent(restart: float) -> Chebyshev:
    """Return a polynomial near ``1 / (1 + restart - x)`` on [-1, 1], which holds P's eigenvalues.

    It sums the visits of a walk that takes about ``1 / restart`` steps.
    """
    rate = np.arccosh(1 + restart)  # at which the error falls with the degree
    degree = int(np.ceil(-np.log(_RESOLVENT_ERROR) / rate))
    return Chebyshev.interpolate(lambda x: 1 / (1 + restart - x), degree)


def _chebyshev_sums(twice_walk: Any, start: Array, polynomials: list[Chebyshev]) -> list[Array]:
    """Return ``p(P) start`` for each p, given 2P.

    Chebyshev's recurrence is T[k + 1] = 2 P T[k] - T[k - 1], where T[-1] equals T[1].
    """
    current = start
    previous = twice_walk @ current / 2
    totals = [np.zeros_like(current) for _ in polynomials]

    for k in range(1 + max(polynomial.degree() for polynomial in polynomials)):
        for polynomial, total in zip(polynomials, totals, strict=True):
            if k <= polynomial.degree():
                total += float(polynomial.coef[k]) * current

        following = twice_walk @ current
        following -= previous
        previous, current = current, following
    return totals


def _with_unit_degree(edges: Any) -> Any:
    return edges * (edges.shape[0] / edges.sum())


def _nearest(Z: Any, queries: Any) -> tuple[Array, Array]:
    """Return the distances and numbers of the nearest rows of Z, a row itself among them."""
    n_rows, n_columns = Z.shape
    count = min(_NEIGHBORS + 1, n_rows)

    # Single precision drops the rounding errors by which a column's unit would break ties.
    Z = Z.astype(np.float32)
    queries = queries.astype(np.float32)
    if n_columns <= _MAX_TREE_COLUMNS:
        return KDTree(densify(Z)).query(densify(queries), count)

    # Products in single precision are twice as fast as scikit-learn's search, which widens them.
    half_squares = row_norms(Z, squared=True) / 2

    neighbors = np.empty((queries.shape[0], count), dtype=np.intp)
    squares = np.empty(neighbors.shape)
    for block in row_blocks(len(neighbors), 12 * n_rows, megabytes=128):
        closeness = densify(queries[block] @ Z.T)
        closeness -= half_squares
        neighbors[block] = np.argpartition(closeness, -count, axis=1)[:, -count:]
        squares[block] = -2 * np.take_along_axis(closeness, neighbors[block], axis=1)

    squares += row_norms(queries, squared=True)[:, None]
    return np.sqrt(np.maximum(squares, 0)), neighbors


def _coordinates(X: Any) -> Any:
    """Return the rows in the units in which distances are measured, about 1 for each column."""
    X = X[:, varying_columns(X)].astype(np.float64, copy=False)

    # A wide table of mostly zeros holds words or fingerprints, whose angles matter.
    is_wide = options_for_shape(*X.shape)["init"] == "span"
    if is_wide and is_mostly_zero(X):
        X = sparse.csr_matrix(X)
        return normalize(RobustScaler().fit(X).transform(X)) * np.sqrt(X.shape[1])

    X = densify(X)
    Z = Standardizer().fit(X).transform(X)
    return _with_short_flags(_weigh_by_range(Z))


def _weigh_by_range(Z: Array) -> Array:
    """Divide standardised columns by the cube of their range, keeping their total variance.

    That favours shapes and clusters over bell-shaped noise and near-blank pixels. The log ranges
    are first shrunk where chance explains much of their variance, as in an embedding.
    """
    ranges = np.ptp(Z, axis=0)
    if not ranges.all():
        return Z

    logs = np.log(ranges)
    logs -= logs.mean()
    by_chance = _RANGE_NOISE**2 / max(logs.var(), _RANGE_NOISE**2)
    logs *= 1 - by_chance**2

    factors = np.exp(-_RANGE_POWER * logs)
    factors /= np.sqrt(np.mean(factors**2))
    return Z * factors


def _with_short_flags(Z: Array) -> Array:
    """Shorten the steps of two-valued columns that have nothing to do with the other columns.

    Such a flag would cut the graph into two copies of itself. It is known by the neighbours in the
    other columns, which then share its value no more often than any two rows do.
    """
    least = Z.min(axis=0)
    most = Z.max(axis=0)
    is_flag = ((least == Z) | (most == Z)).all(axis=0)
    if is_flag.all() or not is_flag.any():
        return Z

    sample = np.arange(0, len(Z), 1 + len(Z) // _FLAG_ROWS)
    others = Z[:, ~is_flag]
    distances, neighbors = _nearest(others, others[sample])
    longest = _FLAG_STEP * np.median(distances.max(axis=1))
    if not longest:  # the other columns are discrete too
        return Z

    flags = Z[:, is_flag] / Z[:, is_flag].std(axis=0)
    is_other = neighbors != sample[:, None]
    of_neighbors = (flags[neighbors] * is_other[..., None]).sum(axis=1) / _NEIGHBORS
    correlations = (flags[sample] * of_neighbors).mean(axis=0)
    is_flag[is_flag] = correlations < _MIN_FLAG_CORRELATION

    Z = Z * np.where(is_flag, np.minimum(longest / (most - least), 1), 1)
    return Z / np.sqrt(Z.var(axis=0).mean())
