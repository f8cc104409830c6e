"""Features that the unlabelled rows reshape: linear maps of the hidden layer's outputs H.

Ridge regression on ``H @ mapping`` has the kernel that the map stands for, and its weights are
carried back to H by the same map.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sidelearn._math.linalg import eigh
from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array
from sidelearn.elm._layers import hidden_features
from sidelearn.transductive._graph import Graph


class FeatureSpace:
    """A fitted hidden layer with its outputs on all rows."""

    def __init__(self, layer: Any, X: Array) -> None:
        self.layer = layer
        self.H = hidden_features(layer, X).astype(np.float64, copy=False)
        self.variance = self.variance_under(None)

    def variance_under(self, mapping: Array | None) -> float:
        """Return the mean squared distance of a row's features from their center.

        This is the natural unit of 1 / C. A few hundred rows measure it well enough.
        """
        F = self.H[:: 1 + len(self.H) // 500]
        F = F if mapping is None else F @ mapping
        variance = F.var(axis=0).sum()
        return float(variance) if variance > 1e-20 * (F[0] @ F[0]) else 1.0

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """Return the rising eigenvalues of H'H that are not rounding error, and their vectors."""
        H = self.H
        wide = len(H) < H.shape[1]
        blocks = (H[rows] for rows in row_blocks(len(H), H[0].nbytes))
        values, vectors = eigh(H @ H.T if wide else np.asarray(sum(B.T @ B for B in blocks)))
        kept = values > 1e-15 * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        return values, np.linalg.qr(H.T @ vectors[:, ::-1])[0][:, ::-1] if wide else vectors

    def sharpened(self, power: float) -> Array:
        """Return the map that raises the kernel HH' to ``1 + power``, keeping its trace.

        The leading direction is the units' common mean. It is left as it is, or it would
        swamp all others.
        """
        values, vectors = self._spectrum
        if not power or len(values) < 2:
            return vectors
        gains = (values[:-1] / values[-2]) ** power
        gains *= values[:-1].sum() / (values[:-1] @ gains)
        return vectors * np.sqrt(np.append(gains, 1.0))

    def smoothed(self, mapping: Array, graph: Graph, strengths: Array) -> Iterator[Array]:
        """Yield for each m the map under which a ridge also costs ``m f'Sf`` for outputs f."""
        roughness = mapping.T @ graph.roughness(self.H) @ mapping
        values, vectors = eigh(roughness)
        rotated = mapping @ vectors
        for strength in strengths:
            yield rotated / np.sqrt(1 + strength * np.maximum(values, 0))
