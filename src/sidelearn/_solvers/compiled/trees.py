"""Prediction by trees that are stored as arrays of nodes."""

from sidelearn._solvers.compiled.compiler import jit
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
                goes_right = Z[i, features[node]] > thresholds[node]
                node = children[node, int(goes_right)]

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
    """Do the same for the arrays of `sidelearn.synergy._learners.trees.PackedTrees`."""
    for tree in range(len(roots)):
        first_fork = starts[tree, 0]
        first_leaf = starts[tree, 1]

        for i in range(len(Z)):
            node = roots[tree]
            while node >= 0:
                fork = first_fork + node
                goes_right = Z[i, features[fork]] > thresholds[fork]
                node = children[fork, int(goes_right)]

            leaf = first_leaf - 1 - node
            for k in range(values.shape[1]):
                totals[i, k] += values[leaf, k]
