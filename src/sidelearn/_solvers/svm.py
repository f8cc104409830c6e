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
from sidelearn._solvers.svm_limits import MAX_STEPS
from sidelearn._typing import Array

ABSENT = -1e6  # the score of a class that has no weight
_MAX_QUICK_ROWS = 500  # whose whole path is solved in one compiled call


class DualSolver:
    """Solves the problem of `sidelearn._solvers.smo` for one float32 kernel matrix."""

    def __init__(self, K: Array) -> None:
        from sidelearn._solvers import smo

        self.smo = smo
        self.K = K
        self.scratch = np.empty(len(K) * (len(K) + 32), dtype=np.float32)
        self.budget = min(MAX_STEPS, 100_000_000 // (len(K) + 200))  # steps in about 0.1 seconds

    def solve(self, target: Array, lower: Array, upper: Array, beta: Array, fitted: Array) -> float:
        """Take a feasible ``beta`` and its ``fitted`` to the optimum, and return the intercept."""
        dual = (self.K, target, lower, upper, beta, fitted)
        for _ in range(MAX_STEPS // self.budget):
            if not self.smo.descend(dual, self.budget, self.scratch):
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
        problem = (self.K, labels, weights, (Cs, states, intercepts))
        stride = len(Cs) if len(labels) <= _MAX_QUICK_ROWS else 1
        k = 1
        while k < len(Cs):
            span = (k, min(k + stride, len(Cs)))
            k, unfinished = self.smo.follow_path(*problem, span, self.budget, self.scratch)
            if unfinished:
                intercepts[k] = self.solve_svm(labels, Cs[k] * weights, *states[k])
                k += 1
        return states[1:, 0], states[1:, 1] + intercepts[1:, None]


def warn_unconverged() -> None:
    warnings.warn(
        "The SVM solver stopped at its iteration limit, so the model may be inexact. Use "
        "scale=True, or a smaller C.",
        ConvergenceWarning,
        stacklevel=2,
    )


def worst_decisions(
    K: Array, train: Array, codes: Array, weights: Array, test: Array, Cs: Array, n_classes: int
) -> Array:
    """Return by rising C, test row and class that class's least decision value against another.

    ``train`` and ``test`` index the float32 kernel ``K``. A training row may recur, each time with
    its own entry in ``codes`` and ``weights``.
    """
    from sidelearn._solvers.smo import against_later_classes

    used = np.flatnonzero(weights)
    # Classes go in order of appearance, so that their names cannot change the result.
    names, first, inverse = np.unique(codes[used], return_index=True, return_inverse=True)
    ranks = first.argsort().argsort()[inverse]
    used = used[np.argsort(ranks, kind="stable")]
    starts = np.append(0, np.bincount(ranks).cumsum())
    found = np.full((len(names), len(Cs), len(test)), np.inf)
    problem = (K, K.take(test, axis=1), train[used], weights[used], starts, np.append(0.0, Cs))
    for a in range(len(names) - 1):
        if not interruptibly(partial(against_later_classes, a, problem, found), len(used)):
            warn_unconverged()
    scores = np.full((len(Cs), len(test), n_classes), ABSENT)
    scores[..., names[first.argsort()]] = found.transpose(1, 2, 0)
    return scores
