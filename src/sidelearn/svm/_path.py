"""The SVM's solutions along a rising sequence of C, each started from those before it."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sidelearn._typing import Array

TOLERANCE = 1e-3  # on the optimality gap, as in libsvm
MAX_STEPS = 10_000_000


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

        # Compiled code cannot see Ctrl-C, so it comes back every tenth of a second or so.
        budget = min(MAX_STEPS, 100_000_000 // (len(beta) + 200))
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
        lower, upper = np.minimum(signed, 0), np.maximum(signed, 0)
        _smo.project(self.K, labels, lower, upper, beta, fitted)
        return self.solve(labels, lower, upper, beta, fitted)

    def path(self, labels: Array, weights: Array, Cs: Array) -> tuple[Array, Array]:
        """Return the signed multipliers and the decision values of all rows, for each rising C.

        ``labels`` are +1 and -1. Rows of weight 0 are held out.
        """
        # Position 0 is C = 0, where everything is 0. A state is (beta, K @ beta).
        states = np.zeros((len(Cs) + 1, 2, len(labels)))
        Cs = np.append(0.0, Cs)
        intercepts = np.zeros(len(Cs))
        limits = np.where(weights > 0, weights, np.inf)
        for k in range(1, len(Cs)):
            # The path is piecewise linear in C, so the line through two solutions aims well.
            last, before = states[k - 1], states[max(k - 2, 0)]
            reach = (Cs[k] - Cs[k - 1]) / (Cs[k - 1] - Cs[k - 2]) if k > 1 else 0.0
            states[k] = last + min(reach, 100.0) * (last - before)
            intercepts[k] = self.solve_svm(labels, Cs[k] * weights, *states[k])
            if (np.abs(states[k, 0]) < Cs[k] * limits).all():  # no larger C changes anything
                states[k:] = states[k]
                intercepts[k:] = intercepts[k]
                break
        return states[1:, 0], states[1:, 1] + intercepts[1:, None]


def warn_unconverged() -> None:
    warnings.warn(
        "The SVM solver stopped at its iteration limit, so the model may be inexact. Use "
        "scale=True, or a smaller C.",
        ConvergenceWarning,
        stacklevel=2,
    )
