"""The SVM for soft labels, where each row counts for both classes, with weights p and q.

Written out, the row has one multiplier for each class. Their difference beta is all that the
decision needs, and at the optimum one of the two is at its bound. So the dual problem is::

    maximize    -sum |beta - C (p - q)| - beta @ K @ beta / 2
    subject to  -C q <= beta <= C p  and  sum(beta) = 0

On either side of the *kink* ``C (p - q)``, this is the problem of `sidelearn._solvers.smo`, with a
target of +1 below the kink and -1 above. So we fix each row's side, solve, and move the rows that
end at their kink to the side that they press towards, until none presses hard enough to move.

That has half the variables of the repeated rows, most of which start at their optimum. And all
pairs of classes share one kernel matrix.

Importing this module loads numba, which is slow, so import it inside the function that needs it.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from sidelearn._solvers.compiled import jit
from sidelearn._solvers.smo import Dual, Path, descend, gradient_range, intercept, project
from sidelearn._solvers.svm import ABSENT, warn_unconverged
from sidelearn._solvers.svm_limits import MAX_STEPS, TOLERANCE
from sidelearn._typing import Array

_MAX_ROUNDS = 100  # of moving rows to their other side; a handful is usual
_ROUNDING = 1e-9  # a smaller share of a weight or a bound is lost in the solver's sums


def present_classes(weights: Array) -> Array:
    """Return the classes that count, of (classes, rows) weights."""
    totals = weights.sum(axis=1)
    return np.flatnonzero(totals > _ROUNDING * totals.max())


def solve_pairs(K: Array, weights: Array, Cs: Array) -> Iterator[tuple[int, int, Path]]:
    """Yield each pair of the `present_classes`, and its solutions for the rising ``Cs``.

    ``K`` is a float32 kernel matrix. A positive decision value favours the first class.
    """
    n_rows = len(K)
    scratch = np.empty(n_rows * (n_rows + 32), dtype=np.float32)
    weights = np.ascontiguousarray(weights)
    kernel_sums = weights @ K

    for first, second in combinations(present_classes(weights).tolist(), 2):
        states = np.empty((len(Cs), 2, n_rows))
        states[0, 0] = Cs[0] * (weights[first] - weights[second])
        states[0, 1] = Cs[0] * (kernel_sums[first] - kernel_sums[second])

        path = (Cs, states, np.empty(len(Cs)))
        if not _follow_path(K, weights[first], weights[second], path, scratch):
            warn_unconverged()
        yield first, second, path


def soft_worst_decisions(K: Array, weights: Array, test: Array, Cs: Array) -> Array:
    """Return by rising C, test row and class that class's least decision value against another.

    ``weights`` is a (classes, rows) array, which is 0 for a row that is held out.
    """
    scores = np.full((len(weights), len(Cs), len(test)), ABSENT)
    scores[present_classes(weights)] = np.inf

    for first, second, (_, states, intercepts) in solve_pairs(K, weights, Cs):
        decisions = states[:, 1, test] + intercepts[:, None]
        np.minimum(scores[first], decisions, out=scores[first])
        np.minimum(scores[second], -decisions, out=scores[second])
    return scores.transpose(1, 2, 0)


@jit
def _follow_path(K: Array, p: Array, q: Array, path: Path, scratch: Array) -> bool:
    """Solve for each C, from a first state at the kinks. Return whether all converged."""
    Cs, states, intercepts = path
    n_rows = len(p)
    lower = np.empty(n_rows)
    upper = np.empty(n_rows)

    # The sum of beta must come to 0, so all rows start on the side that lets it.
    sides = np.ones(n_rows)
    if p.sum() < q.sum():
        sides[:] = -1.0

    converged = True
    for k in range(len(Cs)):
        dual = (K, sides, lower, upper, states[k, 0], states[k, 1])
        _set_bounds(dual, p, q, Cs[k])

        room = min(upper.sum(), -lower.sum())
        has_room = room > _ROUNDING * Cs[k] * (p.sum() + q.sum())
        if k == 0:
            project(dual)
        elif k > 1 and has_room:
            # The path is piecewise linear in C, so the line through two solutions aims well.
            reach = (Cs[k] - Cs[k - 1]) / (Cs[k - 1] - Cs[k - 2])
            _mix_states(states, k, 1 + reach, -reach)
            project(dual)
        else:
            # The bounds grow with C, so the last solution stays feasible if it does too.
            _mix_states(states, k, Cs[k] / Cs[k - 1], 0.0)

        converged &= _solve(dual, p, q, Cs[k], scratch)
        intercepts[k] = intercept(dual)
    return converged


@jit
def _mix_states(states: Array, k: int, of_last: float, of_previous: float) -> None:
    """Make state k a combination of the two before it."""
    previous = max(k - 2, 0)
    for part in range(2):
        for t in range(states.shape[2]):
            last = states[k - 1, part, t]
            states[k, part, t] = of_last * last + of_previous * states[previous, part, t]


@jit
def _set_bounds(dual: Dual, p: Array, q: Array, C: float) -> None:
    _, sides, lower, upper, _, _ = dual
    for t in range(len(sides)):
        kink = C * (p[t] - q[t])
        if sides[t] > 0:
            lower[t] = -C * q[t]
            upper[t] = kink
        else:
            lower[t] = kink
            upper[t] = C * p[t]


@jit
def _solve(dual: Dual, p: Array, q: Array, C: float, scratch: Array) -> bool:
    """Take a feasible ``beta`` to the optimum, and return whether that succeeded."""
    _, sides, _, _, beta, fitted = dual
    budget = np.int64(MAX_STEPS)  # not a literal, for which numba would compile the solver again

    for _round in range(_MAX_ROUNDS):
        descend(dual, budget, scratch)
        top, bottom = gradient_range(dual)
        if top - bottom >= TOLERANCE:
            return False
        offset = intercept(dual)

        is_optimal = True
        for t in range(len(sides)):
            from_kink = abs(beta[t] - C * (p[t] - q[t]))
            margin = sides[t] * (fitted[t] + offset)
            if margin < 0 and from_kink <= _ROUNDING * C * (p[t] + q[t]):
                sides[t] = -sides[t]
                is_optimal &= margin > -1 - TOLERANCE or p[t] + q[t] == 0

        _set_bounds(dual, p, q, C)
        if is_optimal:
            return True
    return False
