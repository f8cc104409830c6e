"""Trees that scikit-learn grew, kept as plain arrays: small, quick on one row, and safe to load."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._learners.base import Learner
from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array


class Tree(NamedTuple):
    """The nodes of one tree. A row goes right if its feature is above the threshold."""

    left: Array
    right: Array
    features: Array  # negative in a leaf
    thresholds: Array
    values: Array  # (nodes, targets)


class PackedTrees(Estimator):
    """Trees in a third of the bytes: only forks have a test, and only leaves a value.

    Attributes
    ----------
    starts_ : ndarray of shape (n_trees, 2)
        The numbers of forks and of leaves in the trees before each.
    roots_, children_ : ndarray
        Nodes, numbered within their tree: the forks from 0 up, and the leaves from -1 down.
    """

    def fit(self, trees: "TreeSum", precision: type) -> Self:
        is_leaf = trees.features_ < 0
        before = np.cumsum([~is_leaf, is_leaf], axis=1).T - np.column_stack([~is_leaf, is_leaf])
        self.starts_ = before[trees.roots_]
        owners = np.searchsorted(trees.roots_, np.arange(len(is_leaf)), "right") - 1
        forks, leaves = (before - self.starts_[owners]).T
        numbers = np.where(is_leaf, -1 - leaves, forks).astype(np.int16)
        self.roots_ = numbers[trees.roots_]
        self.children_ = numbers[trees.children_[~is_leaf]]
        self.features_ = trees.features_[~is_leaf].astype(np.min_scalar_type(trees.features_.max()))
        self.values_ = trees.values_[is_leaf]
        # Rounded down, a threshold sends every number of that precision the same way.
        exact = trees.thresholds_[~is_leaf]
        rounded: Array = exact.astype(precision)
        self.thresholds_ = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        return self

    def add_leaves(self, Z: Array, totals: Array) -> None:
        from sidelearn._math.trees import add_packed_leaves

        forks = (self.children_, self.features_, self.thresholds_)
        add_packed_leaves(Z, self.starts_, self.roots_, *forks, self.values_, totals)


class TreeSum(Learner):
    """A learner that adds up the leaves of some trees, each of under 32,768 leaves."""

    precision: type = np.float64  # in which the trees saw the features
    packed_: PackedTrees | None = None

    def _store(self, trees: Sequence[Tree]) -> None:
        self.roots_ = np.cumsum([0, *(len(tree.left) for tree in trees[:-1])])
        pairs = zip(trees, self.roots_, strict=True)
        children = [np.column_stack([tree.left, tree.right]) + root for tree, root in pairs]
        self.children_ = np.vstack(children).astype(np.int32)
        self.features_ = np.concatenate([tree.features for tree in trees]).astype(np.int32)
        self.thresholds_ = np.concatenate([tree.thresholds for tree in trees])
        self.values_ = np.vstack([tree.values for tree in trees])

    def compact(self) -> Self:
        if self.packed_ is not None:
            return self
        small = copy(self)
        small.packed_ = PackedTrees().fit(self, self.precision)
        del small.children_, small.features_, small.thresholds_, small.values_
        return small

    def _add_leaves(self, Z: Array, totals: Array) -> None:
        from sidelearn._math.trees import add_leaves

        nodes = (self.roots_, self.children_, self.features_, self.thresholds_, self.values_)
        add_leaves(Z, *nodes, totals)

    def _sum_leaves(self, Z: Array) -> Array:
        add = self._add_leaves if self.packed_ is None else self.packed_.add_leaves
        totals = np.zeros((len(Z), (self.packed_ or self).values_.shape[1]))
        for block in row_blocks(len(Z), 8 * Z.shape[1], megabytes=0.25):
            add(np.ascontiguousarray(Z[block].astype(self.precision), np.float64), totals[block])
        return totals
