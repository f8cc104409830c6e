"""T-ELM's objective as a function of the missing labels alone.

With a weight c_i on each row's squared error, targets T of +1 and -1, and any ``penalty`` of the
graph, the best output weights are ``B = inv(R) Z'T``. Here ``R'R = I + penalty + H' diag(c) H`` and
``Z = diag(c) H inv(R)``. That is the paper's B, from a system the size of the layer. Substituted,
it leaves

    J(T) = (sum_i c_i |T_i|^2 - |Z'T|^2) / 2.

`Objective` holds R, and `LabelObjective` evaluates J for labellings of the rows that are searched.
"""

from functools import cached_property

import numpy as np
from scipy import linalg

from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.ridge import leave_out
from sidelearn._typing import Array
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._features import Features, ridge_factor, whiten


class Objective:
    """The regularised squared loss of all rows. A row with the code -1 has the target 0.

    Parameters
    ----------
    features : Features
    costs : ndarray of shape (n_rows,)
        Each row's weight c.
    n_classes : int
    penalty : ndarray or None
    """

    def __init__(
        self,
        features: Features,
        costs: Array,
        n_classes: int,
        penalty: Array | None,
    ) -> None:
        self.features = features
        self.costs = costs
        self.n_classes = n_classes

        system = features.weighted_gram(costs)
        if penalty is not None:
            system += penalty
        self._factor = ridge_factor(system, 1.0)  # R'

    def whitened(self, rows: Array) -> Array:
        """Return some rows of ``H inv(R)``."""
        return whiten(self._factor, self.features.take(rows))

    def projections(self, codes: Array) -> Array:
        """Return Z'T, by feature and target column."""
        T = signed_targets(codes, self.n_classes)
        T[codes < 0] = 0
        products = self.features.weighted_products(self.costs, T)
        return whiten(self._factor, products.T).T

    def coef(self, codes: Array) -> Array:
        """Return the best weights B for these classes."""
        return linalg.solve_triangular(self._factor.T, self.projections(codes), check_finite=False)

    def scores(self, codes: Array) -> Array:
        """Return the class scores of all rows under those weights."""
        return class_scores(self.features.outputs(self.coef(codes)))

    def held_out_scores(self, codes: Array, rows: Array, groups: Array | None) -> Array:
        """Return the class scores that some rows would have without their group's targets.

        At a large cost a residual is tiny, and so is the 1 - leverage that divides it. Both must
        come from the same factors, or their ratio is rounding error.
        """
        root = np.sqrt(self.costs[rows, None])
        factors = root * self.whitened(rows)
        T = signed_targets(codes[rows], self.n_classes)

        others = codes.copy()
        others[rows] = -1
        projections = self.projections(others) + factors.T @ (root * T)

        residuals = root * T - factors @ projections
        return class_scores(T - leave_out(factors, residuals, groups) / root)


class LabelObjective:
    """Scores and improves labellings: integer arrays with a class for each row that is searched.

    Parameters
    ----------
    objective : Objective
    codes : ndarray of shape (n_rows,)
        Each row's class, or -1 where that is searched.
    balance : Balance
        The class counts that a labelling must keep.
    """

    def __init__(self, objective: Objective, codes: Array, balance: Balance) -> None:
        self.balance = balance
        self.n_classes = objective.n_classes

        free = np.flatnonzero(codes < 0)
        self.n_rows = len(free)
        self._costs = objective.costs[free]
        Z = self._costs[:, None] * objective.whitened(free)
        given = objective.projections(codes)  # the other rows' part of Z'T
        self._constant = objective.costs.sum() * given.shape[1]

        # Only the span of the searched rows matters, so few rows make a small problem.
        if 0 < self.n_rows < Z.shape[1]:
            basis, triangle = linalg.qr(Z.T, mode="economic", check_finite=False)
            within = basis.T @ given
            self._constant -= ((given - basis @ within) ** 2).sum()
            Z = triangle.T
            given = within

        self._Z = Z
        self._given = given.T

    def _projections(self, labelings: Array) -> Array:
        """Return Z'T by labelling, target column and feature."""
        n_labelings = len(labelings)
        n_targets, n_features = self._given.shape

        targets = signed_targets(labelings.ravel(), self.n_classes)
        targets = targets.reshape(n_labelings, self.n_rows, n_targets).transpose(0, 2, 1)
        stacked = targets.reshape(n_labelings * n_targets, self.n_rows) @ self._Z
        return stacked.reshape(n_labelings, n_targets, n_features) + self._given

    def _scores(self, projections: Array) -> Array:
        """Return the class scores, by labelling and row, of the weights ``inv(R) projections``."""
        stacked = projections.reshape(-1, self._Z.shape[1])
        outputs = stacked @ self._Z.T / self._costs
        outputs = outputs.reshape(len(projections), -1, self.n_rows)
        return class_scores(outputs.transpose(0, 2, 1))

    def values(self, labelings: Array) -> Array:
        """Return J for each row of ``labelings``."""
        squares = (self._projections(labelings) ** 2).sum(axis=(1, 2))
        return (self._constant - squares) / 2

    def decisions(self, labelings: Array) -> Array:
        """Return the searched rows' class scores under the best weights for each labelling."""
        return self._scores(self._projections(labelings))

    def random_decisions(self, count: int, rng: np.random.RandomState) -> Array:
        """Return the class scores of random functions that the model finds smooth."""
        scores = self._scores(rng.standard_normal((count, *self._given.shape)))
        return scores - scores.mean(axis=1, keepdims=True)

    def refine(self, labelings: Array) -> Array:
        """Return balanced labellings improved until no flip or swap helps."""
        from sidelearn._solvers.flips import flip_and_swap

        labelings = labelings.copy()
        rows = np.arange(self.n_rows)
        self_couplings = np.einsum("ij,ij->i", self._Z, self._Z)

        # A field holds what each row would gain in each class, as `flip_and_swap` defines it.
        fields = self.decisions(labelings) * (self._costs[:, None] / 2)
        for labels, field in zip(labelings, fields, strict=True):
            field[rows, labels] -= self_couplings
            flip_and_swap(
                self._couplings,
                field.T.copy(),
                labels,
                np.bincount(labels, minlength=self.n_classes),
                self.balance.lower,
                self.balance.upper,
                1e-12 * np.abs(field).max(),
            )
        return labelings

    @cached_property
    def _couplings(self) -> Array:
        """ZZ' with a zero diagonal: how much each pair of rows gains from a common label."""
        couplings = self._Z @ self._Z.T
        np.fill_diagonal(couplings, 0)
        return couplings
