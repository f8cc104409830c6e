"""Random forests and extra trees."""

from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state

from sidelearn._learners.base import Problem
from sidelearn._learners.trees import Tree, TreeSum
from sidelearn._typing import Array, Seed

_TARGET_GRID = 2.0**-10  # sums of such targets are exact, so rounding cannot decide a tied split
_MAX_TREE_ROWS = 1500  # that one tree draws, which bounds its time and size


class Forest(TreeSum):
    """A random forest, or extra trees. For class indicators it splits as a classifier does."""

    precision = np.float32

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
        """Grow the trees one by one. On few rows, scikit-learn's forests take far longer."""
        Z, Y, weights, _ = problem
        rng = check_random_state(self.random_state)
        grower = DecisionTreeRegressor(
            splitter="random" if self.extra else "best",
            max_features="sqrt" if self.classify else 1 / 3,
            min_samples_leaf=2 if self.extra or self.classify else 3,
            random_state=rng,
        )
        Z = Z.astype(np.float32)
        targets = np.round(Y / _TARGET_GRID) * _TARGET_GRID
        trees = []
        with config_context(skip_parameter_validation=True):
            for rows in self._draw_rows(weights, rng):
                tree = grower.fit(Z[rows], targets[rows], check_input=False).tree_
                sides = (tree.children_left, tree.children_right)
                trees.append(Tree(*sides, tree.feature, tree.threshold, tree.value[:, :, 0]))
        self._store(trees)
        return self

    def _draw_rows(self, weights: Array, rng: np.random.RandomState) -> Array:
        """Return each tree's rows: a bootstrap by weight. Extra trees take few rows whole."""
        n_rows = len(weights)
        if self.extra and n_rows <= _MAX_TREE_ROWS and np.ptp(weights) < 1e-9:
            return np.tile(np.arange(n_rows), (self.n_trees, 1))
        shape = (self.n_trees, min(n_rows, _MAX_TREE_ROWS))
        return rng.choice(n_rows, shape, p=weights / weights.sum())

    def predict(self, Z: Array) -> Array:
        return self._sum_leaves(Z) / len(self.roots_)
