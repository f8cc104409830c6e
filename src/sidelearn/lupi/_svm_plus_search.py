"""SVM+ at given settings: its kernels, its machines, and its scores on held-out rows."""

from itertools import chain
from typing import Any

import numpy as np

from sidelearn._core.rows import Rows
from sidelearn._core.search import Search
from sidelearn._math.kernels import LINEAR, gram
from sidelearn._math.scores import class_scores, signed_targets
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Splits
from sidelearn.lupi._svm_plus_folds import held_out_decisions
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
    _check_penalty(P, penalty)
    machines = SOLVERS[loss](K, P if penalty else None, targets, settings["C"] * weights, penalty)
    return Machine._make(map(np.array, zip(*machines, strict=True)))


def _check_penalty(P: Array | None, penalty: float) -> None:
    if penalty and P is not None and not P.diagonal().max() / penalty < _MAX_KERNEL_RATIO:
        raise ValueError(
            f"The kernel of X_priv reaches {P.diagonal().max():.2g}, which makes the problem "
            f"singular at priv_penalty={penalty:.2g}. Use scale=True, or a larger priv_penalty."
        )


def score_candidates(
    loss: str, candidates: list[dict[str, float]], search: Search, n_jobs: int | None, verbose: int
) -> list[Array]:
    """Return per split the (candidates, test rows, classes) scores."""
    # Free slacks ignore priv_gamma, so several candidates can be one problem.
    problems = [
        (
            _widths(c if c.get("priv_penalty") else c | {"priv_gamma": np.inf}),
            c.get("priv_penalty", 0.0),
            c["C"],
        )
        for c in candidates
    ]
    batches: dict[Any, list[dict[str, float]]] = {}
    distinct = sorted(set(problems))
    for problem in distinct:
        batches.setdefault(problem[0], []).append(candidates[problems.index(problem)])
    tasks = [(loss, batch, search.rows, search.splits) for batch in batches.values()]
    results = parallel_map(_score_batch, tasks, n_jobs=n_jobs, verbose=verbose, label="Tuning")
    decisions = dict(zip(distinct, chain.from_iterable(results), strict=True))
    return [
        np.array([class_scores(decisions[problem][k]) for problem in problems])
        for k in range(len(search.splits))
    ]


def _score_batch(
    loss: str, batch: list[dict[str, float]], rows: Rows, splits: Splits
) -> list[list[Array]]:
    """Return by candidate and split the decision values, for candidates that share kernels."""
    K, P = kernel_matrices(
        rows if batch[0].get("priv_penalty") else rows.with_features(rows.X), batch[0]
    )
    targets = signed_targets(rows.y, rows.n_classes)
    if loss == "squared_hinge" and all(len(set(train)) == len(train) for train, _ in splits):
        settings = [(c["C"], c.get("priv_penalty", 0.0)) for c in batch]
        _check_penalty(P, min(penalty for _, penalty in settings))
        return list(held_out_decisions(K, P, targets, rows.weights, settings, splits))
    decisions: list[list[Array]] = [[] for _ in batch]
    for train, test in splits:
        within = np.ix_(train, train)
        kernels = (K[within], None if P is None else P[within])
        across = K[np.ix_(test, train)].astype(np.float64)
        for found, candidate in zip(decisions, batch, strict=True):
            machines = solve_machines(
                loss, *kernels, targets[train], rows.weights[train], candidate
            )
            found.append(across @ machines.coef.T + machines.intercept)
    return decisions


def _widths(settings: dict[str, float]) -> tuple[float, float]:
    return settings.get("gamma", LINEAR), settings.get("priv_gamma", LINEAR)
