"""The kernels among which T-ELM chooses its start.

The paper's kernel is HH'. The rows, labelled or not, can shape others:

- A *sharpened* kernel is ``(HH')^(1 + sharpen)``, for the centred H. It favours the directions in
  which the rows vary most.
- A *manifold* kernel is ``H inv(I + manifold R) H'``, where B'RB is the roughness of the outputs HB
  on the neighbour graph. It is the kernel of the objective with that penalty added.
- A *diffusion* kernel is ``(I - P + restart)^-2``, for the graph's random walk P. It is not bound
  to the span of H, so it can follow finer detail.

A fit to the labelled rows needs a kernel only between all rows and the labelled ones, here called
its centers. So no kernel is ever held whole, and none is decomposed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from sidelearn._solvers import arrays
from sidelearn._typing import Array
from sidelearn.transductive._features import Features, ridge_factor, whiten
from sidelearn.transductive._graph import Graph, resolvent

# The long walk must reach from label to label, so it restarts less often where labels are sparse.
_SHORT_RESTART = 1.0
_LONG_RESTARTS = (0.004, 0.03)
_RESTART_BY_DENSITY = 1.5  # times the labelled share of the rows

_VARIANCE_ROWS = 150  # enough to measure a variance


@dataclass(frozen=True, eq=False)
class Kernel:
    """The kernel between all rows and the centers: ``H @ weights + columns + offsets``.

    Attributes
    ----------
    variance : float
        The rows' mean squared distance from their center, as the kernel measures it.
    manifold, sharpen : float
        The settings that it stands for.
    weights : ndarray of shape (n_features, n_centers) or None
    columns : ndarray of shape (n_rows, n_centers) or None
    offsets : ndarray of shape (n_centers,) or float
    penalty : ndarray of shape (n_features, n_features) or None
        ``manifold R``, of a manifold kernel.
    """

    features: Features
    variance: float
    manifold: float = 0.0
    sharpen: float = 0.0
    weights: Array | None = None
    columns: Array | None = None
    offsets: Array | float = 0.0
    penalty: Array | None = None

    def at(self, rows: Array) -> Array:
        """Return the kernel between some rows and the centers."""
        if self.weights is not None:
            return self.features.take(rows) @ self.weights + self.offsets
        assert self.columns is not None
        return self.columns[rows].astype(np.float64) + self.offsets

    def outputs(self, dual_coef: Array) -> Array:
        """Return the outputs of all rows, for coefficients on the centers."""
        intercept = np.broadcast_to(self.offsets, len(dual_coef)) @ dual_coef
        if self.weights is not None:
            return self.features.outputs(self.weights @ dual_coef) + intercept
        assert self.columns is not None
        return self.columns @ dual_coef.astype(self.columns.dtype) + intercept

    def layer_fit(self, dual_coef: Array) -> tuple[Array, Array]:
        """Return the weights on H and the intercepts that give those outputs, or come nearest."""
        if self.weights is None:
            return self.features.imitate(self.outputs(dual_coef))

        intercept = np.broadcast_to(self.offsets, len(dual_coef)) @ dual_coef
        return self.weights @ dual_coef, intercept


def layer_kernels(
    features: Features,
    centers: Array,
    powers: list[float],
    manifold: float = 0.0,
    roughness: Array | None = None,
) -> list[Kernel]:
    """Return the plain kernel or a manifold one, sharpened by each of some rising powers."""
    penalty = None
    factor = None
    variance = features.variance
    if roughness is not None:
        penalty = manifold * roughness
        factor = ridge_factor(penalty, 1.0)
        sample = features.centered[:: 1 + len(features.centered) // _VARIANCE_ROWS]
        variance = float(whiten(factor, sample).var(axis=0).sum()) or 1.0

    kernels = []
    for power in powers:
        # With L L' = I + penalty, the weights are inv(L') G^power inv(L) H'.
        at_centers = features.centered[centers]
        if not power:
            at_centers = features.take(centers)
        if factor is not None:
            at_centers = whiten(factor, at_centers)

        weights = _times_gram_power(features, at_centers.T, power).astype(np.float64)
        if factor is not None:
            weights = solve_triangular(factor.T, weights, check_finite=False)

        offsets: Array | float = 0.0
        if power:
            self_products = np.einsum("ij,ji->i", features.centered[centers], weights)
            weights *= _factor_for_variance(variance, self_products)
            offsets = features.mean @ features.mean - features.mean @ weights

        kernel = Kernel(
            features,
            variance,
            manifold=manifold,
            sharpen=power,
            weights=weights,
            offsets=offsets,
            penalty=penalty,
        )
        kernels.append(kernel)
    return kernels


def diffusion_kernels(features: Features, centers: Array, graph: Graph) -> list[Kernel]:
    """Return the kernels of a short and a long walk, in the units of the plain kernel."""
    n_centers = len(centers)
    density = n_centers / graph.edges.shape[0]
    restarts = [_SHORT_RESTART, float(np.clip(_RESTART_BY_DENSITY * density, *_LONG_RESTARTS))]

    sources = np.eye(n_centers, dtype=np.float32)  # the polynomials are far less exact than that
    polynomials = [resolvent(restart) ** 2 for restart in restarts]
    diffused = graph.diffuse(centers, sources, polynomials)

    kernels = []
    for restart, polynomial, columns in zip(restarts, polynomials, diffused, strict=True):
        columns -= polynomial(1.0) / graph.edges.shape[0]  # the walk's stationary part
        self_products = columns[centers, np.arange(n_centers)]
        columns *= _factor_for_variance(features.variance, self_products)

        # The inverse kernel weighs the outputs' roughness 1 / restart^2 times their size.
        manifold = 1 / (restart**2 * features.variance)
        offsets = float(features.mean @ features.mean)
        kernel = Kernel(features, features.variance, manifold, columns=columns, offsets=offsets)
        kernels.append(kernel)
    return kernels


def _times_gram_power(features: Features, values: Array, power: float) -> Array:
    """Return ``G^power @ values``, for the Gram matrix G, at a size that cannot overflow."""
    if not power:
        return values

    gram = features.gram
    if power % 1:
        eigenvalues, vectors = arrays.eigh(gram / (np.linalg.norm(gram) or 1.0))
        gains = np.maximum(eigenvalues, 0) ** power
        return (vectors * gains) @ (vectors.T @ values)

    for _ in range(int(power)):
        values = gram @ values
        values /= np.abs(values).max() or 1.0
    return values


def _factor_for_variance(variance: float, self_products: Array) -> float:
    """Return the factor that gives a centred kernel, of which this is the diagonal, a variance."""
    found = float(self_products.mean())
    if found < 1e-10:  # all rows are equal
        return 0.0
    return variance / found
