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


@jit
def add_packed_leaves(
    Z: Array,
    starts: Array,
    roots: Array,
    children: Array,
    features: Array,
    thresholds: Array,
    values: Array,
    totals: Array,
) -> None:
    """Do the same for the arrays of `sidelearn._learners.trees.PackedTrees`."""
    for tree in range(len(roots)):
        for i in range(len(Z)):
            node = roots[tree]
            while node >= 0:
                fork = starts[tree, 0] + node
                node = children[fork, 1 if Z[i, features[fork]] > thresholds[fork] else 0]
            for k in range(values.shape[1]):
                totals[i, k] += values[starts[tree, 1] - 1 - node, k]
