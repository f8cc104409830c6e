"""SVM+ at given settings: its kernels, its machines, and its scores on held-out rows."""

from itertools import chain, groupby
from typing import Any, NamedTuple, Self

import numpy as np

from sidelearn._core.search import Search
from sidelearn._data.rows import Rows
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.kernels import LINEAR, gram
from sidelearn._typing import Array, Splits
from sidelearn.lupi._svm_plus_folds import held_out_decisions
from sidelearn.lupi._svm_plus_solver import SOLVERS, Machine

_MAX_KERNEL_RATIO = 1e9  # beyond, the kernel of X is lost in the rounding of P / priv_penalty


class Problem(NamedTuple):
    """The settings that matter. Free slacks ignore ``priv_gamma``, so candidates can share one."""

    gamma: float
    priv_gamma: float
    priv_penalty: float
    C: float

    @classmethod
    def of(cls, settings: dict[str, float]) -> Self:
        penalty = settings.get("priv_penalty", 0.0)
        priv_gamma = settings.get("priv_gamma", LINEAR) if penalty else np.inf
        return cls(settings.get("gamma", LINEAR), priv_gamma, penalty, settings["C"])

    def kernels(self) -> tuple[float, float]:
        return self.gamma, self.priv_gamma


def kernel_matrices(rows: Rows, settings: dict[str, float]) -> tuple[Array, Array | None]:
    """Return the kernel of ``X``, and that of ``X_priv`` if there is one."""
    gamma = settings.get("gamma", LINEAR)
    priv_gamma = settings.get("priv_gamma", LINEAR)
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


def round_machines(machines: Any, plain: Any, K: Array, rows: Rows, gamma: float) -> Any:
    """Return the plain SVM's machines, plus a rounded fit to what SVM+ adds to their decisions.

    The margin of a support vector of SVM+ is 1 less the correcting function of its privileged
    values, so the exact decisions sort the rows by those values.
    """
    exact, known = (K @ m.coef.T + m.intercept for m in (machines, plain))
    slopes = (exact * known).sum(axis=0) / np.maximum((known**2).sum(axis=0), 1e-300)
    centers, added, offsets = rounded_kernel_ridge(rows, gamma, exact - slopes * known)
    coef = slopes[:, None] * plain.coef
    coef[:, centers] += added.T
    return machines._replace(coef=coef, intercept=slopes * plain.intercept + offsets)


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
    problems = [Problem.of(candidate) for candidate in candidates]
    distinct = sorted(set(problems))
    batches = [list(batch) for _, batch in groupby(distinct, Problem.kernels)]
    tasks = [(loss, batch, search.rows, search.splits) for batch in batches]
    results = parallel_map(_score_batch, tasks, n_jobs=n_jobs, verbose=verbose, label="Tuning")
    decisions = dict(zip(distinct, chain.from_iterable(results), strict=True))
    return [
        np.array([class_scores(decisions[problem][k]) for problem in problems])
        for k in range(len(search.splits))
    ]


def _score_batch(loss: str, batch: list[Problem], rows: Rows, splits: Splits) -> list[list[Array]]:
    """Return by problem and split the decision values, for problems that share kernels."""
    if not batch[0].priv_penalty:
        rows = rows.with_features(rows.X)
    K, P = kernel_matrices(rows, batch[0]._asdict())
    targets = signed_targets(rows.y, rows.n_classes)
    if loss == "squared_hinge" and all(len(set(train)) == len(train) for train, _ in splits):
        settings = [(problem.C, problem.priv_penalty) for problem in batch]
        _check_penalty(P, batch[0].priv_penalty)
        return list(held_out_decisions(K, P, targets, rows.weights, settings, splits))
    decisions: list[list[Array]] = [[] for _ in batch]
    for train, test in splits:
        within = np.ix_(train, train)
        kernels = (K[within], None if P is None else P[within])
        across = K[np.ix_(test, train)].astype(np.float64)
        for found, problem in zip(decisions, batch, strict=True):
            machines = solve_machines(
                loss, *kernels, targets[train], rows.weights[train], problem._asdict()
            )
            found.append(across @ machines.coef.T + machines.intercept)
    return decisions
