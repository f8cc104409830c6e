"""The SVM's solutions along a rising sequence of C, each started from those before it.

For labels y of +1 and -1, row weights w and a kernel matrix K, the SVM's dual problem is::

    maximize    y @ beta - beta @ K @ beta / 2
    subject to  0 <= y * beta <= C * w  and  sum(beta) = 0

The decision values are ``K @ beta + intercept``. This module drives the compiled solver of
`sidelearn._solvers.smo`, in calls that are short enough for Ctrl-C to be noticed between them.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sidelearn._runtime import interruptibly
from sidelearn._solvers.svm_limits import MAX_STEPS, PADDING
from sidelearn._typing import Array

ABSENT = -1e6  # the score of a class that has no weight

_MAX_QUICK_ROWS = 500  # whose whole path is solved in one compiled call
# A step passes over every row, and has an overhead that costs as much as some more.
_ROWS_PER_CALL = 100_000_000  # in about 0.1 seconds
_OVERHEAD_ROWS = 200


class DualSolver:
    """Solves the problem of `sidelearn._solvers.smo` for one float32 kernel matrix.

    Attributes
    ----------
    K : ndarray
        The matrix. Its entries may be overwritten between two solves.
    budget : int
        The steps of one compiled call.
    """

    def __init__(self, K: Array) -> None:
        from sidelearn._solvers import smo

        n_rows = len(K)
        self.smo = smo
        self.K = K
        self.scratch = np.empty(n_rows * (n_rows + PADDING), dtype=np.float32)
        self.budget = min(MAX_STEPS, _ROWS_PER_CALL // (n_rows + _OVERHEAD_ROWS))

    def solve(self, target: Array, lower: Array, upper: Array, beta: Array, fitted: Array) -> float:
        """Take a feasible ``beta`` and its ``fitted`` to the optimum, and return the intercept."""
        dual = (self.K, target, lower, upper, beta, fitted)
        for _ in range(MAX_STEPS // self.budget):
            is_optimal = self.smo.descend(dual, self.budget, self.scratch)
            if is_optimal:
                break
        else:
            warn_unconverged()
        return self.smo.intercept(dual)

    def solve_svm(self, labels: Array, bounds: Array, beta: Array, fitted: Array) -> float:
        """Solve the SVM whose penalties are ``bounds`` from any guess, returning the intercept."""
        lower = np.minimum(labels * bounds, 0)
        upper = np.maximum(labels * bounds, 0)

        self.smo.project((self.K, labels, lower, upper, beta, fitted))
        return self.solve(labels, lower, upper, beta, fitted)

    def path(self, labels: Array, weights: Array, Cs: Array) -> tuple[Array, Array]:
        """Return the signed multipliers and the decision values of all rows, for each rising C.

        ``labels`` are +1 and -1. Rows of weight 0 are held out.
        """
        # Position 0 is C = 0, where everything is 0. A state is (beta, K @ beta).
        Cs = np.append(0.0, Cs)
        states = np.zeros((len(Cs), 2, len(labels)))
        intercepts = np.zeros(len(Cs))

        positions_per_call = 1
        if len(labels) <= _MAX_QUICK_ROWS:
            positions_per_call = len(Cs)

        k = 1
        while k < len(Cs):
            stop = min(k + positions_per_call, len(Cs))
            k, unfinished = self.smo.follow_path(
                self.K,
                labels,
                weights,
                (Cs, states, intercepts),
                (k, stop),
                self.budget,
                self.scratch,
            )
            if unfinished:
                beta, fitted = states[k]
                intercepts[k] = self.solve_svm(labels, Cs[k] * weights, beta, fitted)
                k += 1

        betas = states[1:, 0]
        decisions = states[1:, 1] + intercepts[1:, None]
        return betas, decisions


def warn_unconverged() -> None:
    warnings.warn(
        "The SVM solver stopped at its iteration limit, so the model may be inexact. Use "
        "scale=True, or a smaller C.",
        ConvergenceWarning,
        stacklevel=2,
    )


def worst_decisions(
    K: Array,
    train: Array,
    codes: Array,
    weights: Array,
    test: Array,
    Cs: Array,
    n_classes: int,
) -> Array:
    """Return by rising C, test row and class that class's least decision value against another.

    ``train`` and ``test`` index the float32 kernel ``K``. A training row may recur, each time with
    its own entry in ``codes`` and ``weights``.
    """
    from sidelearn._solvers.smo import against_later_classes

    # Classes go in order of appearance, so that their names cannot change the result.
    used = np.flatnonzero(weights)
    seen, first_rows, positions = np.unique(codes[used], return_index=True, return_inverse=True)
    order = first_rows.argsort()
    ranks = order.argsort()[positions]

    by_class = used[np.argsort(ranks, kind="stable")]
    rows = train[by_class]
    row_weights = weights[by_class]
    starts = np.append(0, np.bincount(ranks).cumsum())

    K_test = K.take(test, axis=1)
    Cs_from_zero = np.append(0.0, Cs)
    worst = np.full((len(seen), len(Cs), len(test)), np.inf)
    for a in range(len(seen) - 1):
        solve = partial(
            against_later_classes,
            a,
            K,
            K_test,
            rows,
            row_weights,
            starts,
            Cs_from_zero,
            worst,
        )
        converged = interruptibly(solve, len(rows))
        if not converged:
            warn_unconverged()

    scores = np.full((len(Cs), len(test), n_classes), ABSENT)
    scores[..., seen[order]] = worst.transpose(1, 2, 0)
    return scores
