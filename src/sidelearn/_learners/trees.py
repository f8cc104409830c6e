"""Trees that scikit-learn grew, kept as plain arrays: small, quick on one row, and safe to load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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


class TreeSum(Learner):
    """A learner that adds up the leaves of some trees."""

    def _store(self, trees: Sequence[Tree]) -> None:
        self.roots_ = np.cumsum([0, *(len(tree.left) for tree in trees[:-1])])
        pairs = zip(trees, self.roots_, strict=True)
        children = [np.column_stack([tree.left, tree.right]) + root for tree, root in pairs]
        self.children_ = np.vstack(children).astype(np.int32)
        self.features_ = np.concatenate([tree.features for tree in trees]).astype(np.int32)
        self.thresholds_ = np.concatenate([tree.thresholds for tree in trees])
        self.values_ = np.vstack([tree.values for tree in trees])

    def _sum_leaves(self, Z: Array) -> Array:
        from sidelearn._math.trees import add_leaves

        nodes = (self.roots_, self.children_, self.features_, self.thresholds_, self.values_)
        totals = np.zeros((len(Z), self.values_.shape[1]))
        for block in row_blocks(len(Z), 8 * Z.shape[1], megabytes=0.25):
            add_leaves(np.ascontiguousarray(Z[block], np.float64), *nodes, totals[block])
        return totals
