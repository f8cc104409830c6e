"""Platt scaling, from class scores to the probabilities ``softmax(slope * scores + intercepts)``.

After Platt, "Probabilistic Outputs for Support Vector Machines and Comparisons to Regularized
Likelihood Methods". For two classes this is his sigmoid. One slope serves all classes, so that a
class of a few rows needs only its intercept.

The scores should be held out. A row that is its class's only one cannot be, since the model would
then not know that class. Such a row brings the score of the fit to all rows.

The held-out scores of very small classes say little. By chance they give a slope near 0 or
intercepts far apart, and the likeliest class is then no longer the one with the best score. So
while a class is small, the fit has a prior that trusts the scores as they are. It minimises

    cross-entropy + caution * (precision * |intercepts|^2 / 2 - shape * log(slope)),

which is a normal prior on the intercepts and a gamma prior on the slope. The `caution` falls from 1
to 0 as the smallest class grows.
"""

from typing import Self

import numpy as np

from sidelearn._solvers.softmax import SoftmaxPrior, fit_softmax
from sidelearn._storage import Part
from sidelearn._typing import Array

# The least slope, per standard deviation of the scores. On noise the best slope can be negative,
# which would reverse the classifier. A slope of 0 would lose its ranking.
_MIN_SLOPE = 5e-3

# These three were chosen with ``benchmarks.accuracy.few_labels``.
_ENOUGH_ROWS = 8  # of every class, for the held-out scores to decide alone
_INTERCEPT_PRECISION = 30.0
_SLOPE_SHAPE = 1.0  # times log(classes): more rivals need a wider margin for the same confidence

_MAX_INTERCEPTS = 1000  # more classes have too few rows in any sample to fit them


class PlattScaler(Part):
    """Turns class scores into probabilities. A class with no weight gets probability 0."""

    def fit(
        self,
        scores: Array,
        codes: Array,
        weights: Array,
        known: Array | None = None,
        class_size: float | None = None,
    ) -> Self:
        """Fit to (rows, classes) scores.

        ``known`` marks classes that count even without a row. Labels are softened as those of a
        class of ``class_size`` rows, by default the mean size.
        """
        slopes, intercepts = fit_platt(scores[np.newaxis], codes, weights, known, class_size)
        self.slope_ = float(slopes[0])
        self.intercepts_ = intercepts[0]
        return self

    def temper(self, scores: Array, codes: Array, weights: Array) -> None:
        """Refit how confident the probabilities are, to other rows with their classes balanced."""
        seen = np.isfinite(self.intercepts_)
        logits = (self.slope_ * scores + self.intercepts_)[:, seen]
        spread = max(logits.std(axis=1).mean(), 1e-9)
        shares = weights / np.bincount(codes, weights)[codes]
        codes = np.searchsorted(np.flatnonzero(seen), codes)

        # One factor is fitted to all rows, so they are smoothed as one class of that size.
        targets = _softened(codes, logits.shape[1], class_size=len(codes))
        prior = cautious_prior(codes, logits.shape[1])
        prior = prior._replace(slope_shape=prior.slope_shape / 2)  # the smoothing is lighter here
        theta = fit_softmax(
            logits.T[np.newaxis] / spread,
            targets,
            shares / shares.sum(),
            min_slope=_MIN_SLOPE,
            intercepts=False,
            prior=prior,
        )

        factor = theta[0, 0] / spread
        self.slope_ = float(factor * self.slope_)
        self.intercepts_ = factor * self.intercepts_

    def predict_proba(self, scores: Array) -> Array:
        # Class by class, since numpy is slow to reduce rows as short as these.
        logits = self.slope_ * np.array(scores.T, np.float64, order="C") + self.intercepts_[:, None]
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T.copy()


def caution(codes: Array, n_classes: int) -> float:
    """Return 1 if some class has at most one row, falling to 0 where all have enough."""
    return caution_at(int(np.bincount(codes, minlength=n_classes).min()))


def caution_at(class_size: float) -> float:
    """Return the caution that a class of so many rows calls for."""
    return float(np.interp(class_size, [1, _ENOUGH_ROWS], [1, 0])) ** 2


def cautious_prior(codes: Array, n_classes: int) -> SoftmaxPrior:
    """Return the prior of a calibration to rows of these classes."""
    strength = caution(codes, n_classes) / len(codes)
    return SoftmaxPrior(
        slope_shape=strength * _SLOPE_SHAPE * np.log(n_classes),
        intercept_precision=strength * _INTERCEPT_PRECISION,
    )


def fit_platt(
    scores: Array,
    codes: Array,
    weights: Array,
    known: Array | None = None,
    class_size: float | None = None,
) -> tuple[Array, Array]:
    """Return the slope and the intercepts of each model, from (models, rows, classes) scores."""
    n_models, _, n_classes = scores.shape
    used = weights > 0
    seen = np.unique(codes[used])
    if known is not None:
        seen = np.flatnonzero(known)
    codes = np.searchsorted(seen, codes[used])

    intercepts = np.full((n_models, n_classes), -np.inf)
    intercepts[:, seen] = 0.0
    if len(seen) < 2:
        return np.ones(n_models), intercepts

    shares = weights[used] / weights.sum()
    scores = np.array(scores[:, used][..., seen].transpose(0, 2, 1), np.float64, order="C")
    has_intercepts = len(seen) <= _MAX_INTERCEPTS

    # Newton's method gets standardised scores.
    centers = scores @ shares
    spreads = np.sqrt(((scores - centers[..., None]) ** 2).mean(axis=1) @ shares)
    spreads = np.maximum(spreads, 1e-9)
    if not has_intercepts:
        centers[:] = 0
    scores -= centers[..., None]
    scores /= spreads[:, None, None]

    # The mean class size: smoothing a small class more would push the boundary into it.
    targets = _softened(codes, len(seen), class_size or len(codes) / len(seen))
    prior = cautious_prior(codes, len(seen))._replace(offsets=centers / spreads[:, None])
    theta = fit_softmax(
        scores,
        targets,
        shares,
        min_slope=_MIN_SLOPE,
        intercepts=has_intercepts,
        prior=prior,
    )

    slopes = theta[:, 0] / spreads
    intercepts[:, seen] = theta[:, 1:] - slopes[:, None] * centers
    return slopes, intercepts


def _softened(codes: Array, n_classes: int, class_size: float) -> Array:
    """Return the (classes, rows) probabilities that the labels stand for."""
    # Platt trusts a class of n rows (n + 1) / (n + 2), so that slopes stay finite.
    is_own = codes == np.arange(n_classes)[:, None]
    smoothing = 1 / (class_size + 2)
    return np.where(is_own, 1 - smoothing, smoothing / (n_classes - 1))
