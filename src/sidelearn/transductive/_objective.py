"""The T-ELM objective as a function of the unknown labels alone.

With a weight c_i on each row's squared error and targets T of +1 and -1, the best output weights
leave ``J(T) = (sum_i c_i |T_i|^2 - |Z'T|^2) / 2``, where ``Z = diag(c) F inv(R)`` and
``R'R = I + F' diag(c) F`` for the features F.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.ridge import solve_by_group
from sidelearn._typing import Array
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._features import cholesky

_MAX_DENSE_ROWS = 3000  # up to here the couplings ZZ' of all unlabelled rows are kept
_DOUBTFUL_ROWS = 400  # beyond, only so many rows are flipped and swapped one by one


class LabelObjective:
    """Scores and improves labellings: integer arrays with a class for each unlabelled row.

    Parameters
    ----------
    F : ndarray
        The features of all rows.
    costs : ndarray
        Each row's weight c, positive.
    codes : ndarray
        Each row's class, or -1 where that is to be found.
    balance : Balance
        The class counts that a labelling must keep.
    """

    def __init__(self, F: Array, costs: Array, codes: Array, balance: Balance) -> None:
        self.balance = balance
        self.n_classes = len(balance.lower)
        known = codes >= 0
        free = np.flatnonzero(~known)
        self.n_rows = int((~known).sum())
        moments = np.zeros((F.shape[1], F.shape[1]))
        for block in row_blocks(len(F), 8 * F.shape[1]):
            weighted = np.sqrt(costs[block])[:, None] * F[block]
            moments += weighted.T @ weighted
        self._factor = cholesky(moments, 1.0)  # R'
        self._Z = np.empty((self.n_rows, F.shape[1]))
        for block in row_blocks(self.n_rows, 8 * F.shape[1]):
            self._Z[block] = costs[free[block], None] * self._whiten(F[free[block]])
        self._labeled = np.sqrt(costs[known, None]) * self._whiten(F[known])
        self._labeled_costs = costs[known, None]
        self._costs = costs[free]
        self._self_coupling = np.einsum("ij,ij->i", self._Z, self._Z)
        targets = signed_targets(codes[known], self.n_classes)
        self._given = self._labeled.T @ (np.sqrt(self._labeled_costs) * targets)
        self._constant = costs.sum() * targets.shape[1]

    def _whiten(self, F: Array) -> Array:
        return solve_triangular(self._factor, F.T, lower=True, check_finite=False).T

    def _projections(self, labelings: Array) -> Array:
        """Return Z'T by labelling, target column and feature."""
        targets = signed_targets(labelings.ravel(), self.n_classes).reshape(*labelings.shape, -1)
        stacked = targets.transpose(0, 2, 1).reshape(-1, self.n_rows) @ self._Z
        return stacked.reshape(len(labelings), -1, self._Z.shape[1]) + self._given.T

    def _outputs(self, projections: Array) -> Array:
        """Return the class scores, by labelling and row, of the weights ``inv(R) projections``."""
        outputs = projections.reshape(-1, self._Z.shape[1]) @ self._Z.T / self._costs
        return class_scores(outputs.reshape(len(projections), -1, self.n_rows).transpose(0, 2, 1))

    def values(self, labelings: Array) -> Array:
        """Return J for each row of ``labelings``."""
        return (self._constant - (self._projections(labelings) ** 2).sum(axis=(1, 2))) / 2

    def decisions(self, labelings: Array) -> Array:
        """Return the unlabelled rows' class scores under the best weights for each labelling."""
        return self._outputs(self._projections(labelings))

    def first_decisions(self) -> Array:
        """Return the unlabelled rows' class scores when their own targets are all 0."""
        return self._outputs(self._given.T[None])[0]

    def random_decisions(self, count: int, rng: np.random.RandomState) -> Array:
        """Return the class scores of random functions that the model finds smooth."""
        outputs = self._outputs(rng.standard_normal((count, *self._given.T.shape)))
        return outputs - outputs.mean(axis=1, keepdims=True)

    def coef(self, labels: Array) -> Array:
        """Return the best weights, by feature and target column."""
        return solve_triangular(self._factor.T, self._projections(labels[None])[0].T)

    def held_out_residuals(self, residuals: Array, units: Array | None) -> Array:
        """Return the residuals that the labelled rows would have without their unit's targets."""
        root = np.sqrt(self._labeled_costs)
        gains = np.ones((1, self._Z.shape[1]))
        weighted = (root * residuals)[None]
        return solve_by_group(self._labeled, gains, weighted, units, from_identity=True)[0] / root

    def refine(self, labelings: Array) -> Array:
        """Return balanced labellings improved until no flip or swap helps."""
        from sidelearn.transductive._flips import polish

        labelings = labelings.copy() if self.n_rows <= _MAX_DENSE_ROWS else self._relabel(labelings)
        fields = self.decisions(labelings) * (self._costs[:, None] / 2)
        lower, upper, _ = self.balance
        for labels, field in zip(labelings, fields, strict=True):
            field[np.arange(self.n_rows), labels] -= self._self_coupling
            rows, couplings = self._movable(field, labels)
            moved = labels[rows].copy()
            counts = np.bincount(labels, minlength=self.n_classes)
            tol = 1e-12 * np.abs(field).max()
            polish(couplings, np.ascontiguousarray(field[rows].T), moved, counts, lower, upper, tol)
            labels[rows] = moved
        return labelings

    def _movable(self, field: Array, labels: Array) -> tuple[Array | slice, Array]:
        if self.n_rows <= _MAX_DENSE_ROWS:
            return slice(None), self._all_couplings
        rivals = np.where(labels[:, None] == np.arange(self.n_classes), -np.inf, field).max(axis=1)
        order = np.argsort(field[np.arange(self.n_rows), labels] - rivals)
        each = _DOUBTFUL_ROWS // self.n_classes + 1
        rows = np.concatenate([order[labels[order] == k][:each] for k in range(self.n_classes)])
        return rows, _couplings(self._Z[rows])

    @cached_property
    def _all_couplings(self) -> Array:
        return _couplings(self._Z)

    def _relabel(self, labelings: Array) -> Array:
        """Relabel all rows at once by their decisions. J is concave in T, so that lowers it."""
        for _ in range(5):
            decisions = self.decisions(labelings) * self._costs[:, None]
            labelings = np.array([self.balance.assign(scores) for scores in decisions])
        return labelings


def _couplings(Z: Array) -> Array:
    couplings = Z @ Z.T
    np.fill_diagonal(couplings, 0)
    return couplings
