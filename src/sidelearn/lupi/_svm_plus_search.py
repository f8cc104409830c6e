"""SVM+ at given settings: its kernels, its machines, and its scores on held-out rows."""

from typing import Any

import numpy as np

from sidelearn._core.rows import Rows
from sidelearn._math.kernels import LINEAR, expansion, gram
from sidelearn._math.scores import class_scores, signed_targets
from sidelearn._typing import Array
from sidelearn.lupi._svm_plus_solver import SOLVERS, Machine

_MAX_KERNEL_RATIO = 1e9  # beyond, the kernel of X is lost in the rounding of P / priv_penalty


def kernel_matrices(rows: Rows, settings: dict[str, float]) -> tuple[Array, Array | None]:
    """Return the kernel of ``X``, and that of ``X_priv`` if there is one."""
    gamma, priv_gamma = _widths(settings)
    P = gram(rows.X_priv, priv_gamma, np.float64) if rows.has_privileged else None
    return gram(rows.X, gamma), P


def solve_machines(
    loss: str, K: Array, P: Array | None, targets: Array, weights: Array, settings: dict[str, float]
) -> Any:
    """Return a `Machine` whose fields are stacked over the target columns."""
    penalty = settings.get("priv_penalty", 0.0)
    if penalty and P is not None and not P.diagonal().max() / penalty < _MAX_KERNEL_RATIO:
        raise ValueError(
            f"The kernel of X_priv reaches {P.diagonal().max():.2g}, which makes the problem "
            f"singular at priv_penalty={penalty:.2g}. Use scale=True, or a larger priv_penalty."
        )
    machines = SOLVERS[loss](K, P if penalty else None, targets, settings["C"] * weights, penalty)
    return Machine._make(map(np.array, zip(*machines, strict=True)))


def score_candidates(
    loss: str, candidates: list[dict[str, float]], train: Rows, test: Rows
) -> Array:
    """Return each candidate's class scores for the test rows."""
    by_widths: dict[tuple[float, float], list[int]] = {}
    for k, settings in enumerate(candidates):
        by_widths.setdefault(_widths(settings), []).append(k)
    targets = signed_targets(train.y, train.n_classes)
    scores = np.empty((len(candidates), len(test), train.n_classes))
    for (gamma, _), members in by_widths.items():
        K, P = kernel_matrices(train, candidates[members[0]])
        for k in members:
            machines = solve_machines(loss, K, P, targets, train.weights, candidates[k])
            decisions = expansion(test.X, train.X, gamma, machines.coef.T)
            scores[k] = class_scores(decisions + machines.intercept)
    return scores


def _widths(settings: dict[str, float]) -> tuple[float, float]:
    return settings.get("gamma", LINEAR), settings.get("priv_gamma", LINEAR)
