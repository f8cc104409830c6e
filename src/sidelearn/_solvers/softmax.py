"""Newton's method for ``softmax(slope * scores + intercepts)``, for many models at once.

A model's parameters theta are its slope and then its intercepts. Scores are (models, classes, rows)
arrays, since numpy is slow to reduce a last axis as short as the classes.
"""

from typing import NamedTuple

import numpy as np

from sidelearn._typing import Array

_MAX_STEPS = 100
_MAX_HALVINGS = 30
_TOLERANCE = 1e-13  # on the fall in the loss that a Newton step promises
_DAMPING = 1e-10  # a common shift of the intercepts changes nothing, so the Hessian is singular


class SoftmaxPrior(NamedTuple):
    """A penalty that is added to the mean cross-entropy::

    intercept_precision * |intercepts - slope * offsets|^2 / 2 - slope_shape * log(slope)

    The (models, classes) ``offsets`` are what was subtracted from the scores, so that the penalty
    falls on the intercepts of the scores as they were.
    """

    slope_shape: float = 0.0
    intercept_precision: float = 0.0
    offsets: Array | float = 0.0


def fit_softmax(
    scores: Array,
    targets: Array,
    shares: Array,
    *,
    min_slope: float,
    intercepts: bool = True,
    prior: SoftmaxPrior | None = None,
) -> Array:
    """Return each model's theta of the least cross-entropy.

    ``targets`` holds (classes, rows) probabilities, and the rows' ``shares`` sum to 1. Without
    ``intercepts``, those stay 0.
    """
    n_models, n_classes, _ = scores.shape
    prior = prior or SoftmaxPrior()
    prior = prior._replace(offsets=np.broadcast_to(prior.offsets, (n_models, n_classes)))
    problem = _Problem(scores, targets, shares, prior)

    theta = np.zeros((n_models, 1 + n_classes))
    if prior.slope_shape:
        theta[:, 0] = 1 / (1 + np.abs(prior.offsets).max(axis=1))

    n_free = 1
    if intercepts:
        theta[:, 1:] = np.log(targets @ shares)
        n_free += n_classes
    theta = _newton(problem, theta, slice(0, n_free))

    too_low = theta[:, 0] < min_slope
    if too_low.any():  # the problem is convex, so the bound is active
        theta[too_low, 0] = min_slope
        if intercepts:
            theta[too_low] = _newton(problem.select(too_low), theta[too_low], slice(1, n_free))
    return theta


def log_probabilities(theta: Array, scores: Array) -> Array:
    logits = theta[:, :1, None] * scores
    logits += theta[:, 1:, None]
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


class _Problem(NamedTuple):
    scores: Array
    targets: Array
    shares: Array
    prior: SoftmaxPrior

    def select(self, models: Array) -> "_Problem":
        offsets = np.asarray(self.prior.offsets)[models]
        return self._replace(scores=self.scores[models], prior=self.prior._replace(offsets=offsets))

    def loss(self, theta: Array, logs: Array) -> Array:
        """Return each model's penalised cross-entropy, given its `log_probabilities`."""
        shape, precision, offsets = self.prior
        loss = -np.einsum("mkr,kr->mr", logs, self.targets) @ self.shares
        if precision:
            loss += precision * ((theta[:, 1:] - theta[:, :1] * offsets) ** 2).sum(axis=1) / 2
        if shape:
            with np.errstate(divide="ignore"):  # a slope that is not positive has no chance
                loss -= shape * np.log(np.maximum(theta[:, 0], 0))
        return loss

    def derivatives(self, theta: Array, logs: Array, size: int) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of the loss, in the first ``size`` parameters."""
        shape, precision, offsets = self.prior
        proba = np.exp(logs)
        centered = self.scores - np.einsum("mkr,mkr->mr", proba, self.scores)[:, None]
        crossed = proba * centered
        gradient = np.empty((len(theta), size))
        hessian = np.empty((len(theta), size, size))

        gradient[:, 0] = -np.einsum("mkr,kr->mr", centered, self.targets) @ self.shares
        hessian[:, 0, 0] = np.einsum("mkr,mkr->mr", crossed, centered) @ self.shares
        if shape:
            gradient[:, 0] -= shape / theta[:, 0]
            hessian[:, 0, 0] += shape / theta[:, 0] ** 2
        if size == 1:
            return gradient, hessian

        intercepts = theta[:, 1:] - theta[:, :1] * offsets
        totals = proba @ self.shares
        gradient[:, 0] -= precision * (intercepts * offsets).sum(axis=1)
        gradient[:, 1:] = totals - self.targets @ self.shares + precision * intercepts
        hessian[:, 0, 0] += precision * np.square(offsets).sum(axis=1)
        hessian[:, 0, 1:] = hessian[:, 1:, 0] = crossed @ self.shares - precision * offsets
        hessian[:, 1:, 1:] = -(proba * self.shares) @ proba.transpose(0, 2, 1)
        diagonal = np.arange(1, size)
        hessian[:, diagonal, diagonal] += totals + precision
        return gradient, hessian


def _newton(problem: _Problem, theta: Array, free: slice) -> Array:
    """Take damped Newton steps in the ``free`` parameters, until each model has converged."""
    result = theta.copy()
    active = np.arange(len(theta))
    logs = log_probabilities(theta, problem.scores)
    for _ in range(_MAX_STEPS):
        gradient, hessian = problem.derivatives(theta, logs, free.stop)
        gradient = gradient[:, free]
        system = hessian[:, free, free] + _DAMPING * np.eye(gradient.shape[1])
        step = np.zeros_like(theta)
        step[:, free] = np.linalg.solve(system, gradient[..., None])[..., 0]

        going = (step[:, free] * gradient).sum(axis=1) > _TOLERANCE
        if not going.any():
            break
        if not going.all():
            problem = problem.select(going)
            active = active[going]
            theta = theta[going]
            step = step[going]
            logs = logs[going]

        before = problem.loss(theta, logs)
        for _ in range(_MAX_HALVINGS):
            logs = log_probabilities(theta - step, problem.scores)
            worse = problem.loss(theta - step, logs) > before + _TOLERANCE
            if not worse.any():
                break
            step[worse] /= 2
        theta = theta - step
        result[active] = theta
    return result
