"""The order in which tests are offered: forward selection by held-out gain over price.

Each step of the order costs a fit of the user's estimator. So the selection itself uses ridge
regression of what the first stage leaves unexplained, whose leave-one-out error has a closed form.
"""

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._solvers.ridge import ridge_path
from sidelearn._solvers.scaling import RankScaler, Standardizer
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array
from sidelearn.two_stage._priced_tests import PricedTests

_MAX_SINGLE_STEPS = 5  # the other tests share the last step
_MAX_ROWS = 2000
_RANK_SHARE = 0.5  # laboratory values are skewed, and often matter most in one tail
_CS = np.array([0.003, 0.03, 0.3])
_MIN_PRICE = 1e-9  # of a free test, over the total


def order_tests(tests: PricedTests, rows: Rows, first: Array, V: Array) -> list[list[int]]:
    """Return the tests of each step, given labelled rows and their held-out predictions."""
    remaining = list(range(len(tests.names)))
    if len(remaining) == 1:
        return [remaining]

    sample, _ = subsample(rows.weights, _MAX_ROWS)
    rows = rows[sample]
    residuals = -rows.target.residuals(first[sample], rows.y)
    known = Standardizer().fit(first).transform(first[sample])
    Z = np.nan_to_num(RankScaler(_RANK_SHARE).fit(V).transform(V[sample]))
    Z -= Z.mean(axis=0)

    problem = Problem.of(rows, known, residuals - residuals.mean(axis=0))
    prices = np.maximum(tests.prices / (tests.prices.sum() or 1.0), _MIN_PRICE)
    error = _held_out_error(problem, known)

    steps: list[list[int]] = []
    while len(remaining) > 1 and len(steps) < _MAX_SINGLE_STEPS:
        candidates = [np.hstack([known, Z[:, tests.owners == test]]) for test in remaining]
        errors = np.array([_held_out_error(problem, columns) for columns in candidates])

        # Among tests that gain nothing, a high price must not make the loss look small.
        gains = error - errors
        merits = np.where(gains > 0, gains / prices[remaining], gains * prices[remaining])
        best = int(merits.argmax())

        steps.append([remaining.pop(best)])
        known = candidates[best]
        error = errors[best]
    return [*steps, remaining]


def _held_out_error(problem: Problem, Z: Array) -> float:
    path = ridge_path(Z, problem.Y, problem.weights, _CS, problem.groups)
    squares = ((path.held_out - problem.Y) ** 2).sum(axis=2)
    return float((squares @ problem.weights).min())
