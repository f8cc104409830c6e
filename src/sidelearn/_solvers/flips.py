"""The compiled local search over labels, by flips of one label and swaps of two.

It maximises ``sum_ij G_ij [labels_i == labels_j] / 2 + sum_i outside[i, labels_i]`` over i != j.
``field[k, i]`` is what row i would add to that in class k. This file stands apart from `_search`
so that numba is imported only when a search runs.
"""

import numpy as np

from sidelearn._solvers.compiled import jit
from sidelearn._typing import Array


@jit
def _move(G: Array, field: Array, labels: Array, counts: Array, i: int, to: int) -> None:
    old = field[labels[i]]
    new = field[to]
    row = G[i]
    for t in range(len(row)):
        old[t] -= row[t]
        new[t] += row[t]
    counts[labels[i]] -= 1
    counts[to] += 1
    labels[i] = to


@jit
def flip_and_swap(
    G: Array, field: Array, labels: Array, counts: Array, lower: Array, upper: Array, tol: float
) -> None:
    """Make the best flip, or failing that swap, until none gains ``tol``. G has a 0 diagonal."""
    n_classes, n_rows = field.shape
    gains = np.empty((n_classes, n_classes))
    movers = np.zeros((n_classes, n_classes), np.int64)
    for _ in range(10 * n_rows):
        gains[:] = -np.inf  # of the best row to move from one class to another
        for k in range(n_classes):
            for t in range(n_rows):
                own = labels[t]
                gain = field[k, t] - field[own, t]
                if gain > gains[own, k]:
                    gains[own, k] = gain
                    movers[own, k] = t
            gains[k, k] = -np.inf  # to skip own == k above would cost a mispredicted branch
        best = tol
        i = -1
        j = -1
        to = -1
        for own in range(n_classes):
            for k in range(n_classes):
                if gains[own, k] > best and counts[own] > lower[own] and counts[k] < upper[k]:
                    best = gains[own, k]
                    i = movers[own, k]
                    to = k
        if i < 0:  # swap row t with the best row to move the other way
            for t in range(n_rows):
                own = labels[t]
                for k in range(n_classes):
                    gain = gains[k, own] + field[k, t] - field[own, t] - 2 * G[movers[k, own], t]
                    if gain > best:
                        best = gain
                        i = movers[k, own]
                        j = t
                        to = own
        if i < 0:
            return
        if j >= 0:
            _move(G, field, labels, counts, j, labels[i])
        _move(G, field, labels, counts, i, to)
