"""The weights of a blend's members, from their held-out residuals.

With n labels, let L(w) be the blend's held-out loss, and L_m that of member m alone. Free weights
would follow the noise of few labels, so they are pulled towards a first guess g:

    minimise   n L(w) / min_m L_m + 40 |w - g|²   over w >= 0 with sum(w) = 1,
    where      g_m is in proportion to prior_m L_m^(-0.75 sqrt(n)).
"""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import softmax

from sidelearn._splitting.splits import typical_weight
from sidelearn._typing import Array

_PULL = 40.0  # outweighs the chance differences between members that 100 labels show
_EVIDENCE = 0.75  # times sqrt(n), since a loss is uncertain by about 1 / sqrt(n) of itself
_SUM_WEIGHT = 1e4  # of the equation that makes the weights sum to 1
_MIN_LOSS = 1e-24  # of a member without error, since we take its logarithm
_MIN_WEIGHT = 1e-3  # below which a member is not worth its time in a prediction


def best_weights(residuals: Array, row_weights: Array, priors: Array) -> Array:
    """Return the members' weights, from their residuals by member, row and column."""
    total = row_weights.sum()
    scaled = residuals * np.sqrt(row_weights / total)[:, None]
    by_member = scaled.reshape(len(scaled), -1)
    return weigh(by_member, priors, n_labels=total / typical_weight(row_weights))


def weigh(residuals: Array, priors: Array, n_labels: float) -> Array:
    """Return the weights. Each row of ``residuals`` is a member's, and its squares sum to L_m."""
    allowed = priors > 0
    residuals = residuals[allowed]
    residuals = residuals / (np.abs(residuals).max() or 1.0)  # so that no square overflows
    n_members = len(residuals)

    losses = np.maximum((residuals**2).sum(axis=1), _MIN_LOSS)
    exponent = _EVIDENCE * np.sqrt(n_labels)
    guess = softmax(np.log(priors[allowed]) - exponent * np.log(losses))

    # As least squares, with rows for the loss, the pull and the sum. L(w) is |R w|².
    R = np.linalg.qr(residuals.T, mode="r")
    of_loss = np.sqrt(n_labels / losses.min()) * R
    of_pull = np.sqrt(_PULL) * np.eye(n_members)
    of_sum = np.full(n_members, _SUM_WEIGHT)
    system = np.vstack([of_loss, of_pull, of_sum])
    target = np.concatenate([np.zeros(len(R)), np.sqrt(_PULL) * guess, [_SUM_WEIGHT]])

    # Not nnls, which in scipy 1.12 to 1.14 raises where rounding keeps it from converging.
    solution = lsq_linear(system, target, bounds=(0, np.inf), method="bvls", tol=1e-14)

    weights = np.zeros(len(priors))
    weights[allowed] = solution.x
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
