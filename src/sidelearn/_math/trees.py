"""Compiled prediction by trees that are stored as arrays of nodes."""

from sidelearn._runtime.jit import jit
from sidelearn._typing import Array


@jit
def add_leaves(
    Z: Array,
    roots: Array,
    children: Array,
    features: Array,
    thresholds: Array,
    values: Array,
    totals: Array,
) -> None:
    """Add to each row's ``totals`` the values of its leaves. A leaf has a negative feature."""
    for root in roots:
        for i in range(len(Z)):
            node = root
            while features[node] >= 0:
                node = children[node, 1 if Z[i, features[node]] > thresholds[node] else 0]
            for k in range(values.shape[1]):
                totals[i, k] += values[node, k]
