"""Platt scaling: from class scores to probabilities."""

from typing import Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._math.logistic import fit_softmax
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
        slopes, intercepts = fit_platt(scores[np.newaxis], codes, weights)
        self.slope_ = float(slopes[0])
        self.intercepts_ = intercepts[0]
        return self

    def temper(self, scores: Array, codes: Array, weights: Array) -> None:
        """Refit how confident the probabilities are to other rows, keeping the boundary."""
        seen = np.isfinite(self.intercepts_)
        logits = (self.slope_ * scores + self.intercepts_)[:, seen]
        spread = max(logits.std(axis=1).mean(), 1e-9)
        shares = weights / weights.sum()
        codes = np.searchsorted(np.flatnonzero(seen), codes)
        # One factor is fitted, as for two classes, so many classes need no more doubt than two.
        targets = _softened(codes, logits.shape[1], class_size=len(codes) / 2)
        theta = fit_softmax(
            logits.T[np.newaxis] / spread, targets, shares, min_slope=_MIN_SLOPE, intercepts=False
        )
        factor = theta[0, 0] / spread
        self.slope_ = float(factor * self.slope_)
        self.intercepts_ = factor * self.intercepts_

    def predict_proba(self, scores: Array) -> Array:
        # Class by class, since numpy is slow to reduce rows as short as these.
        logits = self.slope_ * np.array(scores.T, np.float64, order="C") + self.intercepts_[:, None]
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T.copy()


def fit_platt(scores: Array, codes: Array, weights: Array) -> tuple[Array, Array]:
    """Return the slope and the intercepts of each model, from (models, rows, classes) scores."""
    used = weights > 0
    seen, codes = np.unique(codes[used], return_inverse=True)
    intercepts = np.full((len(scores), scores.shape[2]), -np.inf)
    intercepts[:, seen] = 0.0
    if len(seen) < 2:
        return np.ones(len(scores)), intercepts
    shares = weights[used] / weights.sum()
    scores = np.array(scores[:, used][..., seen].transpose(0, 2, 1), np.float64, order="C")
    centers = scores @ shares
    scores -= centers[..., None]
    spreads = np.maximum(np.sqrt((scores**2).mean(axis=1) @ shares), 1e-9)
    scores /= spreads[:, None, None]
    # The mean class size: doubting a small class more would push the boundary into it.
    targets = _softened(codes, len(seen), class_size=len(codes) / len(seen))
    theta = fit_softmax(scores, targets, shares, min_slope=_MIN_SLOPE)
    slopes = theta[:, 0] / spreads
    intercepts[:, seen] = theta[:, 1:] - slopes[:, None] * centers
    return slopes, intercepts


def _softened(codes: Array, n_classes: int, class_size: float) -> Array:
    """Return the (classes, rows) probabilities that the labels stand for."""
    # Platt trusts a class of n rows (n + 1) / (n + 2), so that slopes stay finite.
    doubt = 1 / (class_size + 2)
    return np.where(codes == np.arange(n_classes)[:, None], 1 - doubt, doubt / (n_classes - 1))
