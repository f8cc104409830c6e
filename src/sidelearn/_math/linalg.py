"""Matrix decompositions that Ctrl-C need not wait for."""

import numpy as np

from sidelearn._runtime.parallel import interruptibly
from sidelearn._typing import Array


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))
