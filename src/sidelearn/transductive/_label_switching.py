"""The transductive SVM's solver: alternate between machines and labels, at a rising weight.

After Joachims, "Transductive Inference for Text Classification Using Support Vector Machines".
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sidelearn._runtime import progress
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._typing import Array
from sidelearn.svm._path import DualSolver
from sidelearn.transductive._balance import Balance

MAX_SWITCHES = 200


def anneal(
    K: Array,
    codes: Array,
    weights: Array,
    balance: Balance,
    C: float,
    C_unlabeled: float,
    verbose: int = 0,
) -> tuple[Array, Array, Array]:
    """Return the completed codes, and the one-against-rest coefficients and intercepts.

    ``codes`` is -1 for unlabelled rows. While their weight is small the machines cannot fit
    wrong guesses, so those can still be switched. Each switch lowers the objective.
    """
    free = codes < 0
    n_classes = len(balance.lower)
    solver = DualSolver(K)
    codes = np.maximum(codes, 0)
    states = np.zeros((signed_targets(codes, n_classes).shape[1], 2, len(codes)))
    intercepts = np.zeros(len(states))

    def refit(cost: float) -> Array:
        bounds = weights * np.where(free, cost, C)
        for k, labels in enumerate(signed_targets(codes, n_classes).T.copy()):
            intercepts[k] = solver.solve_svm(labels, bounds, *states[k])
        return states[:, 1, free].T + intercepts

    def loss(guesses: Array, decisions: Array) -> float:
        hinges = np.maximum(1 - signed_targets(guesses, n_classes) * decisions, 0)
        return float((weights[free] @ hinges).sum())

    decisions = refit(0.0)
    if not (C_unlabeled and free.any()):
        return codes, states[:, 0], intercepts
    # Until the unlabelled rows outweigh the labelled ones, the decisions are too biased towards
    # the larger class to move the shares, which stay at their expected values.
    held = Balance.around(balance.shares, 0.0, int(free.sum()))
    parity = np.abs(states[:, 0]).sum(axis=1).mean() / weights[free].sum()
    n_stages = max(0, int(np.ceil(np.log2(C_unlabeled / (0.05 * parity)))))
    codes[free] = held.assign(class_scores(decisions))
    for stage in progress(range(n_stages, -1, -1), n_stages + 1, "Annealing", verbose):
        cost = C_unlabeled / 2.0**stage
        for _ in range(MAX_SWITCHES):
            decisions = refit(cost)
            limits = held if cost < parity and stage else balance
            guesses = limits.assign(class_scores(decisions))
            if loss(guesses, decisions) > loss(codes[free], decisions) - 1e-2 * weights[free].min():
                break
            codes[free] = guesses
        else:
            refit(cost)
            warnings.warn(
                "The transductive SVM stopped switching labels at its iteration limit. Use "
                "scale=True, or a smaller C_unlabeled.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return codes, states[:, 0], intercepts
