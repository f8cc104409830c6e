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
_LEAST_COUNT = 1e-9  # in place of counts that are all 0, which scikit-learn refuses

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
        is_fork = ~is_leaf
        forks_before: Array = np.cumsum(is_fork) - is_fork
        leaves_before: Array = np.cumsum(is_leaf) - is_leaf
        self.starts_ = np.column_stack([forks_before, leaves_before])[trees.roots_]

        tree_of_node = np.searchsorted(trees.roots_, np.arange(len(is_leaf)), "right") - 1
        fork_numbers = forks_before - self.starts_[tree_of_node, 0]
        leaf_numbers = leaves_before - self.starts_[tree_of_node, 1]
        numbers = np.where(is_leaf, -1 - leaf_numbers, fork_numbers).astype(np.int16)
        self.roots_ = numbers[trees.roots_]
        self.children_ = numbers[trees.children_[is_fork]]

        feature_type = np.min_scalar_type(trees.features_.max())
        self.features_ = trees.features_[is_fork].astype(feature_type)
        self.thresholds_ = _rounded_down(trees.thresholds_[is_fork], precision)
        self.values_ = trees.values_[is_leaf]
        return self

    def add_leaves(self, Z: Array, totals: Array) -> None:
        from sidelearn._solvers.compiled import add_packed_leaves

        add_packed_leaves(
            Z,
            self.starts_,
            self.roots_,
            self.children_,
            self.features_,
            self.thresholds_,
            self.values_,
            totals,
        )


def _rounded_down(thresholds: Array, precision: type) -> Array:
    """Rounded down, a threshold still sends every number of that precision the same way."""
    rounded: Array = thresholds.astype(precision)
    next_lower = np.nextafter(rounded, -np.inf)
    return np.where(rounded > thresholds, next_lower, rounded)


class TreeSum(Learner):
    """A learner that adds up the leaves of some trees, each of under 32,768 leaves.

    Attributes
    ----------
    roots_ : ndarray of shape (n_trees,)
        The first node of each tree.
    children_, features_, thresholds_, values_ : ndarray
        The nodes of all trees, one after the other.
    packed_ : PackedTrees or None
        It takes their place in a `compact` copy.
    """

    precision: type = np.float64  # in which the trees saw the features
    packed_: PackedTrees | None = None

    def compact(self) -> Self:
        if self.packed_ is not None:
            return self

        small = copy(self)
        small.packed_ = PackedTrees().fit(self, self.precision)
        del small.children_, small.features_, small.thresholds_, small.values_
        return small

    def _store(self, trees: Sequence[Tree]) -> None:
        sizes = [len(tree.left) for tree in trees]
        self.roots_ = np.cumsum([0, *sizes[:-1]])

        children = []
        for tree, root in zip(trees, self.roots_, strict=True):
            children.append(root + np.column_stack([tree.left, tree.right]))

        self.children_ = np.vstack(children).astype(np.int32)
        self.features_ = np.concatenate([tree.features for tree in trees]).astype(np.int32)
        self.thresholds_ = np.concatenate([tree.thresholds for tree in trees])
        self.values_ = np.vstack([tree.values for tree in trees])

    def _sum_leaves(self, Z: Array, start: Array | float = 0.0) -> Array:
        """Return for each row and target the sum of ``start`` and the row's leaves."""
        nodes = self.packed_ or self
        n_targets = nodes.values_.shape[1]
        totals = np.full((len(Z), n_targets), start, dtype=np.float64)

        # Each block stays in the processor's cache while all trees pass over it.
        for block in _runtime.row_blocks(len(Z), 8 * Z.shape[1], megabytes=0.25):
            rounded: Array = Z[block].astype(self.precision)
            nodes.add_leaves(np.ascontiguousarray(rounded, np.float64), totals[block])
        return totals

    def add_leaves(self, Z: Array, totals: Array) -> None:
        from sidelearn._solvers.compiled import add_leaves

        add_leaves(
            Z,
            self.roots_,
            self.children_,
            self.features_,
            self.thresholds_,
            self.values_,
            totals,
        )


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
        grower = self._new_grower(rng)
        Z = Z.astype(np.float32)
        targets = np.round(Y / _TARGET_GRID) * _TARGET_GRID

        trees = []
        with config_context(skip_parameter_validation=True):
            for rows in self._draw_rows(weights, rng):
                grower.fit(Z[rows], targets[rows], check_input=False)
                trees.append(_grown_tree(grower))

        self._store(trees)
        return self

    def _new_grower(self, rng: np.random.RandomState) -> DecisionTreeRegressor:
        """Return a tree that tries Breiman's share of the columns at each fork."""
        grower = DecisionTreeRegressor(max_features=1 / 3, min_samples_leaf=3, random_state=rng)
        if self.classify:
            grower.set_params(max_features="sqrt", min_samples_leaf=2)
        if self.extra:
            grower.set_params(splitter="random", min_samples_leaf=2)
        return grower

    def _draw_rows(self, weights: Array, rng: np.random.RandomState) -> Array:
        """Return each tree's rows: a bootstrap by weight. Extra trees take few rows whole."""
        n_rows = len(weights)
        has_equal_weights = np.ptp(weights) < 1e-9
        if self.extra and has_equal_weights and n_rows <= _MAX_TREE_ROWS:
            return np.tile(np.arange(n_rows), (self.n_trees, 1))

        shape = (self.n_trees, min(n_rows, _MAX_TREE_ROWS))
        return rng.choice(n_rows, shape, p=weights / weights.sum())

    def predict(self, Z: Array) -> Array:
        return self._sum_leaves(Z) / len(self.roots_)


def _grown_tree(grower: DecisionTreeRegressor) -> Tree:
    nodes = grower.tree_
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        features=nodes.feature,
        thresholds=nodes.threshold,
        values=nodes.value[:, :, 0],
    )


class Boosting(TreeSum):
    """Boosts each target apart: by squared error, by log loss for labels, or with a log link.

    ``rate_multiplier`` divides the number of rounds, and multiplies their rate.

    Attributes
    ----------
    models_ : list of estimator, or None
        scikit-learn's model of each target. `compact` replaces them by their nodes.
    intercept_ : ndarray of shape (n_targets,)
        The score to which those nodes add.
    """

    intercept_: Array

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
        if self.loss == "poisson":
            Y = np.where(Y.any(axis=0), Y, _LEAST_COUNT)

        sample_weight = None
        if np.ptp(weights) > 0:
            sample_weight = weights

        models = [self._new_model(len(Z)).fit(Z, y, sample_weight) for y in Y.T]
        self.models_: list[Any] | None = models
        return self

    def predict(self, Z: Array) -> Array:
        if self.models_ is None:
            return self._predict_from_nodes(Z)

        if self.loss == "log_loss":
            return np.column_stack([model.predict_proba(Z)[:, 1] for model in self.models_])
        return np.column_stack([model.predict(Z) for model in self.models_])

    def compact(self) -> Self:
        if self.models_ is None:
            return super().compact()

        copied = copy(self)
        copied.models_ = None
        copied.intercept_, trees = _boosted_trees(self.models_)
        copied._store(trees)
        return copied.compact()

    def _predict_from_nodes(self, Z: Array) -> Array:
        scores = self._sum_leaves(Z, start=self.intercept_)
        if self.loss == "log_loss":
            return expit(scores)
        if self.loss == "poisson":
            return np.exp(scores)
        return scores

    def _new_model(self, n_rows: int) -> Any:
        booster = HistGradientBoostingRegressor
        if self.loss == "log_loss":
            booster = HistGradientBoostingClassifier

        n_leaves = int(np.clip(np.sqrt(n_rows) / 2.5, 4, 48))  # more rows fill more leaves
        return booster(
            self.loss,
            learning_rate=0.1 * self.rate_multiplier,
            max_iter=N_ROUNDS // self.rate_multiplier,
            max_leaf_nodes=n_leaves,
            min_samples_leaf=5,
            max_features=0.4,
            l2_regularization=2.0,
            early_stopping=False,
            random_state=self.random_state,
        )


def _boosted_trees(models: list[Any]) -> tuple[Array, list[Tree]]:
    """Return the intercepts and the trees of scikit-learn's models, which have one target each.

    scikit-learn has no public view of them, so this reads two private attributes. Only ``compact``
    depends on it, and a test compares the copies' predictions with the models' own.
    """
    intercepts = np.zeros(len(models))
    trees = []
    for target, model in enumerate(models):
        intercepts[target] = model._baseline_prediction.item()

        for (predictor,) in model._predictors:
            nodes = predictor.nodes
            values = np.zeros((len(nodes), len(models)))
            values[:, target] = nodes["value"]
            tree = Tree(
                left=nodes["left"],
                right=nodes["right"],
                features=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
                thresholds=nodes["num_threshold"],
                values=values,
            )
            trees.append(tree)
    return intercepts, trees
