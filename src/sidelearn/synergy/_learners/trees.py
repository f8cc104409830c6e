"""Random forests, extra trees and boosted trees.

scikit-learn grows them. They are stored as plain arrays of nodes, which are small, quick to predict
one row from, and safe to load.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state

from sidelearn import _runtime
from sidelearn._base.estimators import Estimator
from sidelearn._learners.base import Learner, Problem
from sidelearn._typing import Array, Seed

_TARGET_GRID = 2.0**-10  # sums of such targets are exact, so rounding cannot decide a tied split
_MAX_TREE_ROWS = 1500  # that one tree draws, which bounds its time and size

# With the settings below, this is too bold alone on a noisy target, and best in a blend: the smooth
# members make up for its variance, and could not for its bias.
N_ROUNDS = 130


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
        from sidelearn._solvers.compiled import add_packed_leaves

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
        from sidelearn._solvers.compiled import add_leaves

        nodes = (self.roots_, self.children_, self.features_, self.thresholds_, self.values_)
        add_leaves(Z, *nodes, totals)

    def _sum_leaves(self, Z: Array, start: Array | float = 0.0) -> Array:
        add = self._add_leaves if self.packed_ is None else self.packed_.add_leaves
        totals = start + np.zeros((len(Z), (self.packed_ or self).values_.shape[1]))
        for block in _runtime.row_blocks(len(Z), 8 * Z.shape[1], megabytes=0.25):
            add(np.ascontiguousarray(Z[block].astype(self.precision), np.float64), totals[block])
        return totals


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


class Boosting(TreeSum):
    """Boosts each target apart: by squared error, by log loss for labels, or with a log link.

    ``rate_multiplier`` divides the number of rounds, and multiplies their rate.

    Attributes
    ----------
    models_ : list of estimator, or None
        scikit-learn's model of each target. `compact` replaces them by their nodes.
    """

    def __init__(
        self,
        loss: Literal["squared_error", "log_loss", "poisson"] = "squared_error",
        random_state: Seed = None,
        rate_multiplier: int = 1,
    ) -> None:
        self.loss = loss
        self.random_state = random_state
        self.rate_multiplier = rate_multiplier

    def fit(self, problem: Problem) -> Self:
        Z, Y, weights, _ = problem
        if self.loss == "poisson":  # a split's counts may all be 0
            Y = Y + 1e-9 * ~Y.any(axis=0)
        given = weights if np.ptp(weights) else None
        self.models_: list[Any] | None = [self._new_model(len(Z)).fit(Z, y, given) for y in Y.T]
        return self

    def compact(self) -> Self:
        """Copy the trees. scikit-learn has no public view of them, so only this reads them."""
        small = copy(self)
        if self.models_ is not None:
            small.models_ = None
            small.intercept_ = np.array([m._baseline_prediction.item() for m in self.models_])
            pairs = zip(self.models_, np.eye(len(self.models_)), strict=True)
            trees = [_as_tree(p.nodes, column) for m, column in pairs for (p,) in m._predictors]
            small._store(trees)
        return TreeSum.compact(small)

    def _new_model(self, n_rows: int) -> Any:
        is_classifier = self.loss == "log_loss"
        kind = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
        return kind(
            self.loss,
            learning_rate=0.1 * self.rate_multiplier,
            max_iter=N_ROUNDS // self.rate_multiplier,
            max_leaf_nodes=int(np.clip(np.sqrt(n_rows) / 2.5, 4, 48)),  # more rows fill more leaves
            min_samples_leaf=5,
            max_features=0.4,
            l2_regularization=2.0,
            early_stopping=False,
            random_state=self.random_state,
        )

    def predict(self, Z: Array) -> Array:
        if self.models_ is not None and self.loss == "log_loss":
            return np.column_stack([model.predict_proba(Z)[:, 1] for model in self.models_])
        if self.models_ is not None:
            return np.column_stack([model.predict(Z) for model in self.models_])
        scores = self._sum_leaves(Z, self.intercept_)
        if self.loss == "log_loss":
            return expit(scores)
        return np.exp(scores) if self.loss == "poisson" else scores


def _as_tree(nodes: Array, column: Array) -> Tree:
    features = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
    values = nodes["value"][:, None] * column
    return Tree(nodes["left"], nodes["right"], features, nodes["num_threshold"], values)
