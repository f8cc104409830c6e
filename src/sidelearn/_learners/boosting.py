"""Boosted trees, by scikit-learn's histogram gradient boosting."""

from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from sidelearn._learners.base import Problem
from sidelearn._learners.trees import Tree, TreeSum
from sidelearn._typing import Array, Seed

# With the settings below, this is too bold alone on a noisy target, and best in a blend: the smooth
# members make up for its variance, and could not for its bias.
N_ROUNDS = 130


class Boosting(TreeSum):
    """Boosts each target apart: by squared error, by log loss for labels, or with a log link.

    ``haste`` divides the number of rounds, and multiplies their rate.
    """

    def __init__(
        self,
        loss: Literal["squared_error", "log_loss", "poisson"] = "squared_error",
        random_state: Seed = None,
        haste: int = 1,
    ) -> None:
        self.loss = loss
        self.random_state = random_state
        self.haste = haste

    def fit(self, problem: Problem) -> Self:
        Z, Y, weights, _ = problem
        trees = []
        self.intercept_ = np.zeros(Y.shape[1])
        for k, y in enumerate(Y.T):
            if self.loss == "poisson" and not y.any():  # a split's counts may all be 0
                y = y + 1e-9
            model = self._new_model(len(Z)).fit(Z, y, weights if np.ptp(weights) else None)
            # scikit-learn has no public view of these trees. A test holds the copy to the model.
            self.intercept_[k] = model._baseline_prediction.item()
            column = np.arange(Y.shape[1]) == k
            trees += [_as_tree(predictor.nodes, column) for (predictor,) in model._predictors]
        self._store(trees)
        return self

    def _new_model(self, n_rows: int) -> Any:
        is_classifier = self.loss == "log_loss"
        kind = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
        return kind(
            self.loss,
            learning_rate=0.1 * self.haste,
            max_iter=N_ROUNDS // self.haste,
            max_leaf_nodes=int(np.clip(np.sqrt(n_rows) / 2.5, 4, 48)),  # more rows fill more leaves
            min_samples_leaf=5,
            max_features=0.4,
            l2_regularization=2.0,
            early_stopping=False,
            random_state=self.random_state,
        )

    def predict(self, Z: Array) -> Array:
        scores = self._sum_leaves(Z) + self.intercept_
        if self.loss == "log_loss":
            return expit(scores)
        return np.exp(scores) if self.loss == "poisson" else scores


def _as_tree(nodes: Array, column: Array) -> Tree:
    features = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
    values = nodes["value"][:, None] * column
    return Tree(nodes["left"], nodes["right"], features, nodes["num_threshold"], values)
