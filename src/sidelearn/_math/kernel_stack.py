"""Several kernels between the same rows, in one compiled call: numpy's are slow for one row."""

import numpy as np

from sidelearn._runtime.jit import jit
from sidelearn._typing import Array

_FLOOR = -700.0  # of an exponent; smaller ones give subnormal numbers, which are slow


@jit
def stack_kernels(
    Z: Array, centers: Array, products: Array, kinds: Array, coefficients: Array, intercept: float
) -> Array:
    """Return (rows, kernels, centers). The kinds are 0 for linear, 1 for RBF, 2 for Laplacian."""
    K = np.empty((len(Z), len(kinds), len(centers)))
    center_norms = (centers * centers).sum(axis=1)
    for i in range(len(Z)):
        norm = (Z[i] * Z[i]).sum()
        for k in range(len(kinds)):
            for j in range(len(centers)):
                if kinds[k] == 0:
                    K[i, k, j] = coefficients[k] * products[i, j] + intercept
                    continue
                distance = 0.0
                if kinds[k] == 1:
                    distance = max(norm + center_norms[j] - 2 * products[i, j], 0.0)
                else:
                    for column in range(Z.shape[1]):
                        distance += abs(Z[i, column] - centers[j, column])
                K[i, k, j] = np.exp(max(-coefficients[k] * distance, _FLOOR)) + intercept
    return K
