"""The held-out scores of SVM+ for a grid of settings, with each kernel computed once."""

from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._base.search import HeldOut, Search, Settings
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.kernels import LINEAR, expansion, gram
from sidelearn._solvers.svm_plus import held_out_decisions, solve_machines
from sidelearn._typing import Array, Splits

_MAX_KERNEL_RATIO = 1e9  # beyond, the kernel of X is lost in the rounding of P / priv_penalty


class Problem(NamedTuple):
    """The settings that matter. Free slacks ignore ``priv_gamma``, so candidates can share one."""

    gamma: float
    priv_gamma: float
    priv_penalty: float
    C: float

    @classmethod
    def of(cls, settings: Settings) -> Self:
        penalty = settings.get("priv_penalty", 0.0)
        priv_gamma = np.inf
        if penalty:
            priv_gamma = settings.get("priv_gamma", LINEAR)

        return cls(
            gamma=settings.get("gamma", LINEAR),
            priv_gamma=priv_gamma,
            priv_penalty=penalty,
            C=settings["C"],
        )

    def kernels(self, rows: Rows) -> tuple[Array, Array | None]:
        """Return the kernel matrix of ``X``, and unless the slacks are free that of ``X_priv``."""
        if not self.priv_penalty:
            return gram(rows.X, self.gamma), None

        P = gram(rows.X_priv, self.priv_gamma, np.float64)
        largest = P.diagonal().max()
        if not largest / self.priv_penalty < _MAX_KERNEL_RATIO:  # also if it is NaN
            raise ValueError(
                f"The kernel of X_priv reaches {largest:.2g}, which makes the problem singular at "
                f"priv_penalty={self.priv_penalty:.2g}. Use scale=True, or a larger priv_penalty."
            )
        return gram(rows.X, self.gamma), P


def score_candidates(
    loss: str,
    candidates: list[Settings],
    search: Search,
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> HeldOut:
    """Return per split the (candidates, test rows, classes) scores."""
    problems = [Problem.of(candidate) for candidate in candidates]
    by_kernels = groupby(sorted(set(problems)), key=attrgetter("gamma", "priv_gamma"))
    batches = [list(batch) for _, batch in by_kernels]

    results = parallel_map(
        _score_batch,
        [(loss, batch, search.rows, search.splits) for batch in batches],
        n_jobs=n_jobs,
        verbose=verbose,
        label="Tuning",
    )
    decisions: dict[Problem, list[Array]] = {}
    for batch, of_batch in zip(batches, results, strict=True):
        decisions.update(zip(batch, of_batch, strict=True))

    held_out = []
    for split in range(len(search.splits)):
        scores = [class_scores(decisions[problem][split]) for problem in problems]
        held_out.append(np.array(scores))
    return held_out


def refit_candidate(
    loss: str,
    candidates: list[Settings],
    search: Search,
    candidate: int,
    split: int,
    X: Array,
) -> Array:
    """Fit one candidate to the training rows of one split, and return its scores for ``X``."""
    problem = Problem.of(candidates[candidate])
    train = search.rows[search.splits[split][0]]
    targets = signed_targets(train.y, train.n_classes)

    K, P = problem.kernels(train)
    machines = solve_machines(loss, K, P, targets, problem.C * train.weights, problem.priv_penalty)
    decisions = expansion(X, train.X, problem.gamma, machines.coef.T)
    return class_scores(decisions + machines.intercept)


def _score_batch(loss: str, batch: list[Problem], rows: Rows, splits: Splits) -> list[list[Array]]:
    """Return by problem and split the decision values, for problems that share kernels."""
    K, P = batch[0].kernels(rows)
    targets = signed_targets(rows.y, rows.n_classes)
    weights = rows.weights

    # The squared form shares its work among the splits, unless one of them repeats a row.
    repeats_rows = any(len(set(train)) < len(train) for train, _ in splits)
    if loss == "squared_hinge" and not repeats_rows:
        settings = [(problem.C, problem.priv_penalty) for problem in batch]
        return list(held_out_decisions(K, P, targets, weights, settings, splits))

    decisions: list[list[Array]] = [[] for _ in batch]
    for train, test in splits:
        within = np.ix_(train, train)
        K_train = K[within]
        K_test = K[np.ix_(test, train)].astype(np.float64)
        P_train = None
        if P is not None:
            P_train = P[within]

        for problem, of_problem in zip(batch, decisions, strict=True):
            costs = problem.C * weights[train]
            machines = solve_machines(
                loss,
                K_train,
                P_train,
                targets[train],
                costs,
                problem.priv_penalty,
            )
            of_problem.append(K_test @ machines.coef.T + machines.intercept)
    return decisions
