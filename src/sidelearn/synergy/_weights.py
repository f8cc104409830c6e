"""The members' weights, from their held-out errors."""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import softmax

from sidelearn._typing import Array

# The cost of the squared distance from the first guess, in units of the best member's loss on one
# row. It outweighs the chance differences between members that 100 labels show.
_PULL = 40.0
_SUM_WEIGHT = 1e4  # of the equation that makes the weights sum to 1
_MIN_WEIGHT = 1e-3  # below which a member is not worth its time in a prediction


def weigh(residuals: Array, priors: Array, n_labels: float) -> Array:
    """Return weights that are not negative and sum to 1.

    Each row of ``residuals`` is a member's, scaled so that its squares sum to that member's loss.
    Freely fitted weights would chase the noise of few labels. So they minimise the blend's loss
    plus their distance from a first guess: the priors, times the loss to the power
    -0.75 sqrt(labels).
    """
    allowed = priors > 0
    residuals = residuals[allowed] / (np.abs(residuals[allowed]).max() or 1.0)
    losses = np.maximum((residuals**2).sum(axis=1), 1e-24)
    guess = softmax(np.log(priors[allowed]) - 0.75 * np.sqrt(n_labels) * np.log(losses))
    fit = np.sqrt(n_labels / losses.min()) * np.linalg.qr(residuals.T, mode="r")
    system = np.vstack([fit, np.sqrt(_PULL) * np.eye(len(guess)), np.full(len(guess), _SUM_WEIGHT)])
    target = np.concatenate([np.zeros(len(fit)), np.sqrt(_PULL) * guess, [_SUM_WEIGHT]])
    weights = np.zeros(len(priors))
    # Not nnls, which in scipy 1.12 to 1.14 raises where rounding keeps it from converging.
    weights[allowed] = lsq_linear(system, target, (0, np.inf), "bvls", tol=1e-14).x
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
