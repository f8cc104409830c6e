"""Platt scaling: from class scores to probabilities."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sidelearn._core.base import Estimator
from sidelearn._typing import Array

# The least slope, per standard deviation of the scores. On a few rows or on noise the best
# slope can be negative, which would reverse the classifier; a slope of 0 would lose its ranking.
_MIN_SLOPE = 5e-3


class PlattScaler(Estimator):
    """Fit ``softmax(slope * scores + intercepts)``, which for two classes is Platt's sigmoid.

    One slope serves all classes, so that a class of a few rows needs only its intercept. A
    class with no weight gets probability 0.
    """

    def fit(self, scores: Array, codes: Array, weights: Array) -> Self:
        n_classes = scores.shape[1]
        used = weights > 0
        seen, codes = np.unique(codes[used], return_inverse=True)
        scores = scores[used][:, seen]
        shares = weights[used] / weights.sum()
        self.slope_, self.intercepts_ = 1.0, np.full(n_classes, -np.inf)
        self.intercepts_[seen] = 0.0
        if len(seen) < 2:
            return self
        center = shares @ scores
        spread = max(np.sqrt(shares @ ((scores - center) ** 2).mean(axis=1)), 1e-9)
        theta = _maximize_likelihood((scores - center) / spread, codes, shares, (None, None))
        self.slope_ = float(theta[0] / spread)
        self.intercepts_[seen] = theta[1:] - self.slope_ * center
        return self

    def temper(self, scores: Array, codes: Array, weights: Array) -> None:
        """Refit how confident the probabilities are to other rows, keeping the boundary."""
        seen = np.isfinite(self.intercepts_)
        logits = (self.slope_ * scores + self.intercepts_)[:, seen]
        spread = max(logits.std(axis=1).mean(), 1e-9)
        shares = weights / weights.sum()
        codes = np.searchsorted(np.flatnonzero(seen), codes)
        factor = _maximize_likelihood(logits / spread, codes, shares, (0, 0))[0] / spread
        self.slope_, self.intercepts_ = float(factor * self.slope_), factor * self.intercepts_

    def predict_proba(self, scores: Array) -> Array:
        # Class by class, since numpy is slow to reduce rows as short as these.
        logits = self.slope_ * np.array(scores.T, np.float64, order="C") + self.intercepts_[:, None]
        return softmax(logits, axis=0).T.copy()


def _maximize_likelihood(
    scores: Array, codes: Array, shares: Array, intercept_bounds: tuple[float | None, float | None]
) -> Array:
    """Return the slope, followed by the intercepts."""
    n_classes = scores.shape[1]
    # Platt trusts a class of n rows (n + 1) / (n + 2), so that slopes stay finite. Here n is the
    # mean class size: doubting a small class more would push the boundary into it.
    doubt = 1 / (len(codes) / n_classes + 2)
    targets = np.where(codes[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

    def cross_entropy(theta: Array) -> tuple[float, Array]:
        logs = log_softmax(theta[0] * scores + theta[1:], axis=1)
        residuals = shares[:, None] * (np.exp(logs) - targets)
        gradient = np.append((residuals * scores).sum(), residuals.sum(axis=0))
        return -shares @ (targets * logs).sum(axis=1), gradient

    return minimize(
        cross_entropy,
        np.append(1.0, np.zeros(n_classes)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(_MIN_SLOPE, None)] + [intercept_bounds] * n_classes,
        options={"ftol": 1e-15, "gtol": 1e-9},
    ).x
