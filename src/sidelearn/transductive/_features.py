"""The hidden layer's outputs on all rows, and the priors that those rows put on their weights.

A prior is the covariance S of the output weights, so ridge regression under it has the kernel
F S F'. With a root, S = R R', it is plain ridge regression on the features F R.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from sidelearn._solvers.arrays import eigh, lower_root
from sidelearn._typing import Array
from sidelearn.elm._layers import hidden_features

_VARIANCE_ROWS = 150  # measure the variance of the features well enough
_MIN_EIGENVALUE = 1e-15  # of the largest; below is rounding error
_JITTER = 1e-13  # of the largest diagonal entry, so that rounding cannot break a factorisation


class FeatureSpace:
    """A fitted layer's outputs H, as ``F = H @ axes`` for the rising principal ``axes`` of H'H."""

    def __init__(self, layer: Any, X: Array) -> None:
        self.layer = layer
        H = hidden_features(layer, X).astype(np.float64, copy=False)
        wide = len(H) < H.shape[1]
        values, vectors = eigh(H @ H.T if wide else H.T @ H)
        kept = values > _MIN_EIGENVALUE * values[-1]
        self.values = values[kept]
        self._vectors = vectors[:, kept.argmax() :]
        self._H = H if wide else None
        self.F = self._vectors * np.sqrt(self.values) if wide else H @ self._vectors
        self.sample = self.F[:: 1 + len(self.F) // _VARIANCE_ROWS]
        self.variance = total_variance(self.sample)

    def unit_weights(self, coef: Array) -> Array:
        """Return ``axes @ coef``: the weights on H that give the outputs ``F @ coef``."""
        if self._H is None:
            return self._vectors @ coef
        return self._H.T @ (self._vectors @ (coef / np.sqrt(self.values)[:, None]))

    def gains(self, power: float) -> Array:
        """Return the factors on F that raise the kernel FF' to ``1 + power``, keeping its trace.

        The leading direction is the units' common mean. It is left as it is, or it would swamp
        all others.
        """
        if not power or len(self.values) < 2:
            return np.ones(len(self.values))
        others = self.values[:-1]
        squares = (others / others[-1]) ** power
        squares *= others.sum() / (others @ squares)
        return np.sqrt(np.append(squares, 1.0))


@dataclass
class Prior:
    """A root R, which is ``diag(gains)`` times ``inv(L')``, or times M for a mixture of priors."""

    sharpen: float
    manifold: float
    gains: Array
    L: Array | None = None  # lower triangular, like M
    M: Array | None = None

    @classmethod
    def build(
        cls, space: FeatureSpace, sharpen: float, manifold: float, roughness: Array | None
    ) -> Self:
        """Sharpen the kernel, and make weights w on F cost ``manifold * w' roughness w``."""
        gains = space.gains(sharpen)
        if roughness is None or not manifold:
            return cls(sharpen, 0.0, gains)
        penalty = roughness * manifold
        if sharpen:
            penalty *= np.outer(gains, gains)
        return cls(sharpen, manifold, gains, L=cholesky(penalty, 1.0))

    def features(self, F: Array) -> Array:
        """Return ``F @ R``."""
        scaled = F * self.gains
        if self.L is not None:
            return solve_triangular(
                self.L, scaled.T, lower=True, overwrite_b=True, check_finite=False
            ).T
        if self.M is not None:
            return blas.dtrmm(1.0, self.M.T, scaled.T, overwrite_b=True).T
        return scaled

    def weights(self, coef: Array) -> Array:
        """Return ``R @ coef``."""
        if self.L is not None:
            coef = solve_triangular(self.L.T, coef, check_finite=False)
        return self.gains[:, None] * (coef if self.M is None else self.M @ coef)


def mix_priors(priors: list[Prior], shares: Array, leading: Prior) -> Prior:
    """Return the weighted sum of some priors' covariances, under the settings of one of them."""
    pairs = list(zip(priors, shares, strict=True))
    ones = np.ones(len(leading.gains))
    diagonal = sum((share * prior.gains**2 for prior, share in pairs if prior.L is None), 0 * ones)
    if all(prior.L is None for prior in priors):
        return Prior(leading.sharpen, leading.manifold, np.sqrt(diagonal))
    lower = np.diag(diagonal)  # the only half that a Cholesky factorisation reads
    for prior, share in pairs:
        if prior.L is not None:
            covariance = lapack.dpotri(prior.L.T)[0].T
            covariance *= share * np.outer(prior.gains, prior.gains) if prior.sharpen else share
            lower += covariance
    return Prior(leading.sharpen, leading.manifold, ones, M=cholesky(lower, 0.0))


def cholesky(matrix: Array, ridge: float) -> Array:
    """Return the lower root of a semi-definite matrix plus a ridge. It overwrites the matrix."""
    diagonal = matrix.diagonal() + ridge
    for jitter in (0.0, _JITTER * len(matrix) * diagonal.max()):
        np.fill_diagonal(matrix, diagonal + jitter)
        with suppress(np.linalg.LinAlgError):
            return lower_root(matrix)
    raise ValueError(
        "The T-ELM problem is singular at these settings. Use a smaller C or manifold."
    )


def total_variance(features: Array) -> float:
    """Return the mean squared distance of rows from their center: the natural unit of 1 / C."""
    variance = features.var(axis=0).sum()
    return float(variance) if variance > 1e-20 * (features[0] @ features[0]) else 1.0
