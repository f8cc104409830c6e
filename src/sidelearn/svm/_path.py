"""The SVM's solutions along a rising sequence of C, each started from those before it."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sidelearn._typing import Array

TOLERANCE = 1e-3  # on the optimality gap, as in libsvm
MAX_STEPS = 10_000_000
ABSENT = -1e6  # the score of a class that has no weight
_MAX_QUICK_ROWS = 500  # whose whole path is solved in one compiled call


@dataclass
class DualSolver:
    """Solves the problem of `sidelearn.svm._smo` for one float32 kernel matrix."""

    K: Array
    tol: float = TOLERANCE
    scratch: Array = field(init=False)

    def __post_init__(self) -> None:
        self.scratch = np.empty(len(self.K) * (len(self.K) + 32), dtype=np.float32)

    def solve(self, target: Array, lower: Array, upper: Array, beta: Array, fitted: Array) -> float:
        """Take a feasible ``beta`` and its ``fitted`` to the optimum, and return the intercept."""
        from sidelearn.svm import _smo

        budget = _budget(len(beta))
        for _ in range(MAX_STEPS // budget):
            if not _smo.descend(
                self.K, target, lower, upper, beta, fitted, self.tol, budget, self.scratch
            ):
                break
        else:
            warn_unconverged()
        return _smo.intercept(target, lower, upper, beta, fitted)

    def solve_svm(self, labels: Array, bounds: Array, beta: Array, fitted: Array) -> float:
        """Solve the SVM whose penalties are ``bounds`` from any guess, returning the intercept."""
        from sidelearn.svm import _smo

        signed = labels * bounds
        lower = np.minimum(signed, 0)
        upper = np.maximum(signed, 0)
        _smo.project(self.K, labels, lower, upper, beta, fitted)
        return self.solve(labels, lower, upper, beta, fitted)

    def path(self, labels: Array, weights: Array, Cs: Array) -> tuple[Array, Array]:
        """Return the signed multipliers and the decision values of all rows, for each rising C.

        ``labels`` are +1 and -1. Rows of weight 0 are held out.
        """
        from sidelearn.svm import _smo

        # Position 0 is C = 0, where everything is 0. A state is (beta, K @ beta).
        states = np.zeros((len(Cs) + 1, 2, len(labels)))
        Cs = np.append(0.0, Cs)
        intercepts = np.zeros(len(Cs))
        stride = len(Cs) if len(labels) <= _MAX_QUICK_ROWS else 1
        budget = _budget(len(labels))
        k = 1
        while k < len(Cs):
            stop = min(k + stride, len(Cs))
            problem = (self.K, labels, weights, Cs, states, intercepts)
            k, unfinished = _smo.follow_path(*problem, k, stop, self.tol, budget, self.scratch)
            if unfinished:
                intercepts[k] = self.solve_svm(labels, Cs[k] * weights, *states[k])
                k += 1
        return states[1:, 0], states[1:, 1] + intercepts[1:, None]


def _budget(n_rows: int) -> int:
    """Return the steps of about a tenth of a second. Compiled code cannot see Ctrl-C."""
    return min(MAX_STEPS, 100_000_000 // (n_rows + 200))


def warn_unconverged() -> None:
    warnings.warn(
        "The SVM solver stopped at its iteration limit, so the model may be inexact. Use "
        "scale=True, or a smaller C.",
        ConvergenceWarning,
        stacklevel=2,
    )
