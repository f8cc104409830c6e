"""Softmax regression on class scores, with one slope and an intercept for each class."""

import numpy as np

from sidelearn._typing import Array

_MAX_STEPS = 100
_MAX_HALVINGS = 30
_TOLERANCE = 1e-13  # on the fall in cross-entropy that a Newton step promises
_DAMPING = 1e-10  # a common shift of the intercepts changes nothing, so the Hessian is singular


def fit_softmax(
    scores: Array, targets: Array, shares: Array, *, min_slope: float, intercepts: bool = True
) -> Array:
    """Minimise the cross-entropy of ``softmax(slope * scores + intercepts)``, for many models.

    ``scores`` is (models, classes, rows), ``targets`` holds (classes, rows) probabilities, and
    the rows' ``shares`` sum to 1. Each row of the result is a slope and then the intercepts.
    """
    n_models, n_classes, _ = scores.shape
    theta = np.zeros((n_models, 1 + n_classes))
    if intercepts:
        theta[:, 1:] = np.log(targets @ shares)
    free = np.append(True, np.full(n_classes, intercepts))
    theta = _newton(theta, free, scores, targets, shares)
    if (low := theta[:, 0] < min_slope).any():  # the problem is convex, so the bound is active
        theta[low, 0] = min_slope
        theta[low] = _newton(theta[low], np.append(False, free[1:]), scores[low], targets, shares)
    return theta


def log_probabilities(theta: Array, scores: Array) -> Array:
    logits = theta[:, :1, None] * scores + theta[:, 1:, None]
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _newton(theta: Array, free: Array, scores: Array, targets: Array, shares: Array) -> Array:
    """Take damped Newton steps in the ``free`` coordinates, until each model has converged."""
    result = theta.copy()
    active = np.arange(len(theta))
    logs = log_probabilities(theta, scores)
    for _ in range(_MAX_STEPS):
        gradient, hessian = _derivatives(np.exp(logs), scores, targets, shares)
        system = hessian * np.outer(free, free) + _DAMPING * np.eye(len(free))
        step = np.linalg.solve(system, (gradient * free)[..., None])[..., 0]
        going = (step * gradient).sum(axis=1) > _TOLERANCE
        if not going.any():
            break
        if not going.all():
            active, theta, scores, logs, step = (
                a[going] for a in (active, theta, scores, logs, step)
            )
        before = (logs * targets).sum(axis=1) @ shares
        for _ in range(_MAX_HALVINGS):
            logs = log_probabilities(theta - step, scores)
            worse = (logs * targets).sum(axis=1) @ shares < before - _TOLERANCE
            if not worse.any():
                break
            step[worse] /= 2
        theta = theta - step
        result[active] = theta
    return result


def _derivatives(proba: Array, scores: Array, targets: Array, shares: Array) -> tuple[Array, Array]:
    residuals = (proba - targets) * shares
    gradient = np.column_stack([(residuals * scores).sum(axis=(1, 2)), residuals.sum(axis=2)])
    weighted = proba * shares
    centered = scores - (proba * scores).sum(axis=1, keepdims=True)
    crossed = weighted * centered
    hessian = np.empty((len(proba), gradient.shape[1], gradient.shape[1]))
    hessian[:, 0, 0] = (crossed * centered).sum(axis=(1, 2))
    hessian[:, 0, 1:] = hessian[:, 1:, 0] = crossed.sum(axis=2)
    hessian[:, 1:, 1:] = -weighted @ proba.transpose(0, 2, 1)
    diagonal = np.arange(1, gradient.shape[1])
    hessian[:, diagonal, diagonal] += weighted.sum(axis=2)
    return gradient, hessian
