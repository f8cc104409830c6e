"""Compiled paths of the SVMs between all pairs of classes, each on the rows of its pair alone."""

from functools import partial

import numpy as np

from sidelearn._runtime import interruptibly
from sidelearn._solvers.compiled import jit
from sidelearn._typing import Array
from sidelearn.svm._path import ABSENT, MAX_STEPS, TOLERANCE, warn_unconverged
from sidelearn.svm._smo import add_row, follow_path, intercept


def worst_decisions(
    K: Array, train: Array, codes: Array, weights: Array, test: Array, Cs: Array, n_classes: int
) -> Array:
    """Return by rising C, test row and class that class's least decision value against another.

    ``train`` and ``test`` index the float32 kernel ``K``. A training row may recur, each time with
    its own entry in ``codes`` and ``weights``.
    """
    used = np.flatnonzero(weights)
    # Classes go in order of appearance, so that their names cannot change the result.
    names, first, inverse = np.unique(codes[used], return_index=True, return_inverse=True)
    ranks = first.argsort().argsort()[inverse]
    used = used[np.argsort(ranks, kind="stable")]
    starts = np.append(0, np.bincount(ranks).cumsum())
    found = np.full((len(names), len(Cs), len(test)), np.inf)
    arguments = (K, K.take(test, axis=1), train[used], weights[used], starts, np.append(0.0, Cs))
    for a in range(len(names) - 1):
        if not interruptibly(partial(_against_later_classes, a, *arguments, found), len(used)):
            warn_unconverged()
    scores = np.full((len(Cs), len(test), n_classes), ABSENT)
    scores[..., names[first.argsort()]] = found.transpose(1, 2, 0)
    return scores


@jit
def _against_later_classes(
    a: int,
    K: Array,
    K_test: Array,
    rows: Array,
    weights: Array,
    starts: Array,
    Cs: Array,
    scores: Array,
) -> bool:
    """Lower the (classes, C, test rows) ``scores`` by the pairs of ``a``. Tell if all converged."""
    converged = True
    n_first = starts[a + 1] - starts[a]
    decisions = np.empty(K_test.shape[1])
    for b in range(a + 1, len(starts) - 1):
        size = n_first + starts[b + 1] - starts[b]
        members = np.empty(size, np.uint32)
        labels = np.empty(size)
        costs = np.empty(size)
        for t in range(size):
            position = starts[a] + t if t < n_first else starts[b] + t - n_first
            members[t] = rows[position]
            costs[t] = weights[position]
            labels[t] = 1.0 if t < n_first else -1.0
        states = np.zeros((len(Cs), 2, size))
        intercepts = np.zeros(len(Cs))
        converged &= _solve_path(_cut(K, members), labels, costs, Cs, states, intercepts)
        for k in range(1, len(Cs)):
            if k == 1 or _differ(states[k, 0], states[k - 1, 0]):
                decisions[:] = 0
                for t in range(size):
                    if states[k, 0, t] != 0:
                        add_row(decisions, K_test[members[t]], states[k, 0, t])
            _lower(scores[a, k - 1], decisions, intercepts[k], 1.0)
            _lower(scores[b, k - 1], decisions, intercepts[k], -1.0)
    return converged


@jit
def _cut(K: Array, members: Array) -> Array:
    part = np.empty((len(members), len(members)), np.float32)
    for i in range(len(members)):
        row = K[members[i]]
        for j in range(len(members)):
            part[i, j] = row[members[j]]
    return part


@jit
def _solve_path(
    K: Array, labels: Array, weights: Array, Cs: Array, states: Array, intercepts: Array
) -> bool:
    scratch = np.empty(len(K) * (len(K) + 32), np.float32)
    converged = True
    k = np.int64(1)
    while k < len(Cs):
        k, unfinished = follow_path(
            K,
            labels,
            weights,
            Cs,
            states,
            intercepts,
            k,
            len(Cs),
            TOLERANCE,
            np.int64(MAX_STEPS),
            scratch,
        )
        if unfinished:
            signed = labels * weights * Cs[k]
            lower = np.minimum(signed, 0.0)
            upper = np.maximum(signed, 0.0)
            intercepts[k] = intercept(labels, lower, upper, states[k, 0], states[k, 1])
            converged = False
            k += 1
    return converged


@jit
def _differ(first: Array, second: Array) -> bool:
    count = 0
    for t in range(len(first)):
        count += first[t] != second[t]
    return count > 0


@jit
def _lower(scores: Array, decisions: Array, offset: float, sign: float) -> None:
    for t in range(len(scores)):
        value = sign * (decisions[t] + offset)
        scores[t] = value if value < scores[t] else scores[t]
