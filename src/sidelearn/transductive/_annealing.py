"""Deterministic annealing of the missing labels.

After Chapelle, Sindhwani and Keerthi, "Optimization Techniques for Semi-Supervised Support Vector
Machines". Labels are soft, as probabilities Q, and harden from step to step. Each step

1. turns the class scores S into ``Q = softmax(hardness * S + b)``, where b pulls the classes'
   shares part of the way to those expected (damped steps of Sinkhorn's scaling);
2. fits the ELM to Q on all rows, and takes each row's leave-one-out output, since a row's own guess
   would otherwise confirm itself;
3. smooths those outputs on the neighbour graph, and mixes them with the start, to give the next S.

It stops early if those outputs begin to miss the classes of the labelled rows.

Scores are kept `standardized`, so that one hardness suits every problem.
"""

import numpy as np

from sidelearn._typing import Array
from sidelearn.transductive._features import Features, ridge_factor, whiten
from sidelearn.transductive._graph import Graph

_N_STEPS = 6
_SINKHORN_STEPS = 10
_NEIGHBORS_SHARE = 0.6
_SMOOTHING_STEPS = 3

# The fit to the labelled rows may fall to this share of its best. A few labels a class have shaped
# the start around themselves, so that their fit falls even where annealing helps.
_LEAST_FITS = (0.0, 0.9)
_LABELS_A_CLASS = (5, 20)

_EQUALIZING_POWER = 0.6  # 1 would give every class's own rows the same mean output


def anneal(
    scores: Array,
    codes: Array,
    *,
    features: Features,
    graph: Graph | None,
    C_unlabeled: float,
    hardness: Array,
    bias: Array,
    kept: float,
    shares: Array,
    pull: float,
) -> Array:
    """Return the class scores of all rows after annealing.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_classes)
        The standardised scores of the start.
    codes : ndarray of shape (n_rows,)
        Each row's class, or -1 where that is to be found.
    features, graph
        Of all rows. Without a graph, nothing is smoothed.
    C_unlabeled : float
        The weight of a row's squared error.
    hardness : ndarray of shape (2,)
        Of the first and the last step.
    bias : ndarray of shape (n_classes,)
        Added to the logits.
    kept : float
        The start's share of the scores.
    shares, pull
        As in `pulled`.
    """
    known = codes >= 0
    start = scores.astype(features.centered.dtype)
    given = np.eye(start.shape[1])[codes[known]]

    # The hat matrix of the ridge regression is ZZ'.
    Z = whiten(ridge_factor(features.gram, 1 / C_unlabeled), features.centered)
    leverages = np.einsum("ij,ij->i", Z, Z)[:, None]
    slack = np.maximum(1 - leverages, 1e-6)

    scores = start
    best_fit = 0.0
    least_fit = np.interp(len(given) / start.shape[1], _LABELS_A_CLASS, _LEAST_FITS)
    for beta in np.linspace(hardness[0], hardness[1], _N_STEPS).tolist():
        logits = beta * scores + bias.astype(start.dtype)
        Q = probabilities(pulled(logits, ~known, shares, pull))
        Q[known] = given

        targets = Q - Q.mean(axis=0)
        outputs = (Z @ (Z.T @ targets) - leverages * targets) / slack

        # The ridge shrinks a small class's outputs most, so that large classes would swallow it.
        own_outputs = (outputs * Q).sum(axis=0) / Q.sum(axis=0)
        outputs /= np.maximum(own_outputs, 1e-3) ** _EQUALIZING_POWER

        if graph is not None:
            outputs = graph.smooth(outputs, _NEIGHBORS_SHARE, _SMOOTHING_STEPS)
        outputs = standardized(outputs)

        # Clusters that cut across the classes draw the guesses away from the labels.
        fit = float((outputs[known] * given).sum(axis=1).mean())
        if least_fit and fit < least_fit * best_fit:
            break
        best_fit = max(best_fit, fit)

        scores = kept * start + (1 - kept) * outputs
    return scores


def standardized(scores: Array) -> Array:
    """Shift each row's scores to a mean of 0, and scale all so that the best is 1 on average."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    return scores / (float(scores.max(axis=1).mean()) or 1.0)


def probabilities(logits: Array) -> Array:
    """Return the softmax of each row, without the tiny values that slow a processor down."""
    below_best = logits - logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(below_best, -30))
    return odds / odds.sum(axis=1, keepdims=True)


def pulled(logits: Array, counted: Array, shares: Array, pull: float) -> Array:
    """Shift each class's logits so that its share of the ``counted`` rows nears an expected one.

    A ``pull`` of 1 reaches the expected ``shares``, and one of 0 changes nothing.
    """
    odds = probabilities(logits[counted]).astype(np.float64)
    factors = np.ones(len(shares))
    for _ in range(_SINKHORN_STEPS):
        found = factors * ((1 / (odds @ factors)) @ odds) / len(odds)
        factors = (factors * (shares + 1e-9) / found) ** pull
    return logits + np.log(factors).astype(logits.dtype)
