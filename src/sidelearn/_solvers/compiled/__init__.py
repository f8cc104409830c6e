"""The inner loops that numba compiles, and the `jit` decorator that compiles them.

Importing numba is slow, so import this package inside the function that needs it.
"""

from sidelearn._solvers.compiled.compiler import at_least, at_most, jit
from sidelearn._solvers.compiled.kernels import (
    KERNEL_KINDS,
    decay,
    gaussian,
    sigmoid,
    stack_kernels,
    to_kernel,
    to_slopes,
)
from sidelearn._solvers.compiled.trees import add_leaves, add_packed_leaves
from sidelearn._solvers.compiled.tridiagonal import tridiagonalize, whiten

__all__ = [
    "KERNEL_KINDS",
    "add_leaves",
    "add_packed_leaves",
    "at_least",
    "at_most",
    "decay",
    "gaussian",
    "jit",
    "sigmoid",
    "stack_kernels",
    "to_kernel",
    "to_slopes",
    "tridiagonalize",
    "whiten",
]
