"""A forest that scikit-learn grows, kept as plain arrays so that skops can store it."""

from typing import Self

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from sidelearn._learners.base import Learner, Problem
from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array, Seed

_TARGET_GRID = 2.0**-10  # sums of such targets are exact, so rounding cannot decide a tied split
_ROWS_PER_LEAF_ROW = 1000  # leaves grow by a row for so many rows, which bounds a tree's size


class Forest(Learner):
    """A random forest, or extra trees. For class indicators it splits as a classifier does."""

    def __init__(
        self,
        n_trees: int = 100,
        *,
        classify: bool = False,
        extra: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_trees = n_trees
        self.classify = classify
        self.extra = extra
        self.random_state = random_state

    def fit(self, problem: Problem) -> Self:
        Z, Y, weights, _ = problem
        smallest_leaf = 1 if self.classify and not self.extra else 2
        forest = (ExtraTreesRegressor if self.extra else RandomForestRegressor)(
            self.n_trees,
            max_features="sqrt" if self.classify else 1 / 3,
            min_samples_leaf=max(smallest_leaf, len(Z) // _ROWS_PER_LEAF_ROW),
            random_state=self.random_state,
        )
        targets = np.round(Y / _TARGET_GRID) * _TARGET_GRID
        forest.fit(
            Z, targets[:, 0] if Y.shape[1] == 1 else targets, weights if np.ptp(weights) else None
        )

        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.roots_ = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
        self.children_ = np.vstack(
            [pair + root for pair, root in zip(children, self.roots_, strict=True)]
        )
        self.features_ = np.concatenate([tree.feature for tree in trees])  # negative in a leaf
        self.thresholds_ = np.concatenate([tree.threshold for tree in trees])
        self.values_ = np.vstack([tree.value[:, :, 0] for tree in trees])
        return self

    def predict(self, Z: Array) -> Array:
        Y = np.empty((len(Z), self.values_.shape[1]))
        n_trees = len(self.roots_)
        for block in row_blocks(len(Z), 8 * n_trees * (Y.shape[1] + 6), megabytes=4):
            rows = Z[block].astype(np.float32)  # as the trees saw them
            nodes = np.tile(self.roots_, len(rows))  # one for each row and tree
            moving = np.flatnonzero(self.features_[nodes] >= 0)
            while len(moving):
                at = nodes[moving]
                right = rows[moving // n_trees, self.features_[at]] > self.thresholds_[at]
                nodes[moving] = self.children_[at, right.astype(np.intp)]
                moving = moving[self.features_[nodes[moving]] >= 0]
            Y[block] = self.values_[nodes].reshape(len(rows), n_trees, -1).mean(axis=1)
        return Y
