"""The correction for records in which the tests were not given at random.

Let R say whether a row has a column, p be its prediction before that column, and y its outcome.

- Testing by p, as a policy does, leaves the chance of y given the features as it is.
- Testing by y, as when mostly the sick get a biopsy, does not. A model would overstate the risk,
  and read a missing value as health. A weight in proportion to ``1 / P(R | p, y)`` undoes that.
  It is stabilised by the mean of that chance over all outcomes, so it is 1 if y plays no part.
  After Robins, Hernán and Brumback, "Marginal Structural Models and Causal Inference in
  Epidemiology".

Each column may have been measured for other rows, so each gets such a factor, given the columns
before it. Both chances are logistic regressions.

Where rows with some p were never tested, no weight can help. `Support` marks those predictions.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from sidelearn._base.rows import Rows
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._splitting.splits import typical_weight
from sidelearn._storage import Part
from sidelearn._typing import Array

_C = 30.0  # of the logistic regressions, which hardly shrinks them but keeps them finite
_ROWS_PER_KNOT = 15  # on the rarer side of R
_MAX_KNOTS = 8

# An effect on R counts from this likelihood-ratio statistic for each of its terms. Chance gives 1.
_CHANCE_STATISTIC = 4.0
_OUTCOME_QUANTILES = np.linspace(0.05, 0.95, 10)
_MAX_EARLIER_COLUMNS = 10  # on whose presence a column's own may depend

_MAX_BINS = 10
_TESTED_PER_BIN = 7  # on average, so that a bin is seldom empty by chance
_LEAST_TESTED = 0.3  # of its expected number, with which a bin is supported


class Support(Part):
    """Tells for which predictions a test was ever given, by their quantiles in training."""

    def __init__(self) -> None:
        self.edges = np.empty(0)
        self.is_supported = np.ones(1, dtype=bool)

    def fit(self, predictions: Array, tested: Array) -> Self:
        scores = _scores(predictions)
        n_bins = int(np.clip(tested.sum() // _TESTED_PER_BIN, 1, _MAX_BINS))
        self.edges = np.unique(np.quantile(scores, np.arange(1, n_bins) / n_bins))

        bins = np.searchsorted(self.edges, scores)
        n_tested = np.bincount(bins, tested, len(self.edges) + 1)
        expected = np.bincount(bins, minlength=len(n_tested)) * tested.mean()

        # However low the rate, as many tested rows as a bin is meant to have will do.
        is_rare = n_tested < np.minimum(_LEAST_TESTED * expected, _TESTED_PER_BIN / 2)
        self.is_supported = ~is_rare | (expected < _TESTED_PER_BIN - 1)
        return self

    def holds(self, predictions: Array) -> Array:
        return self.is_supported[np.searchsorted(self.edges, _scores(predictions))]


class Correction(NamedTuple):
    """Weights for each row, which are 0 where it was not tested.

    Attributes
    ----------
    fit_weights : ndarray
        Under which a model learns the right risks.
    counts : ndarray
        How many rows each stands for, under which a mean is that of all rows.
    """

    fit_weights: Array
    counts: Array


def correct_selection(rows: Rows, predictions: Array, V: Array, tested: Array) -> Correction:
    """Weigh labelled rows, given their held-out ``predictions`` before the encoded columns V."""
    with_any, with_own = _chances(rows, tested, predictions, covariates=[])

    of_columns = np.zeros(len(rows))
    of_columns[tested] = _column_weights(rows[tested], predictions[tested], V[tested])

    counts = of_columns / np.where(tested, with_own, 1)
    return Correction(fit_weights=counts * with_any, counts=counts)


def _column_weights(rows: Rows, predictions: Array, V: Array) -> Array:
    """Return weights under which it says nothing of the outcome which columns a row has."""
    is_present = ~np.isnan(V)
    patterns = np.unique(is_present, axis=1).T
    patterns = patterns[np.argsort(-patterns.sum(axis=1), kind="stable")]
    patterns = patterns[~patterns.all(axis=1)]

    weights = np.ones(len(rows))
    for k, present in enumerate(patterns):
        # A column may have been ordered for the result of others that all such rows have.
        known_before = is_present[present].all(axis=0) & is_present[~present].any(axis=0)
        updated = _updated_predictions(rows, predictions, V[:, known_before])

        earlier = patterns[max(k - _MAX_EARLIER_COLUMNS, 0) : k].T.astype(float)
        with_any, with_own = _chances(rows, present, updated, covariates=[earlier])
        weights *= with_any / with_own
    return weights


def _updated_predictions(rows: Rows, predictions: Array, V: Array) -> Array:
    """Return rough predictions that also use these columns."""
    if not V.shape[1]:
        return predictions

    # The ridge keeps the fit from repeating each row's own outcome.
    Z = np.nan_to_num(RobustScaler().fit(V).transform(V))
    residuals = -rows.target.residuals(predictions, rows.y)
    changes = Ridge(alpha=Z.shape[1] ** 2).fit(Z, residuals).predict(Z)
    return predictions + changes.reshape(predictions.shape)


def _chances(
    rows: Rows,
    present: Array,
    predictions: Array,
    covariates: list[Array],
) -> tuple[Array, Array]:
    """Return each row's chance of its own R: with a random outcome, and with its own."""
    n_rarer = min(present.sum(), (~present).sum())
    if n_rarer < 2:
        return np.ones(len(rows)), np.ones(len(rows))

    n_knots = int(np.clip(n_rarer // _ROWS_PER_KNOT, 3, _MAX_KNOTS))
    known = [_hat_functions(_scores(predictions), n_knots), *covariates]
    if predictions.shape[1] > 2:
        known.append(predictions)

    outcomes = _outcome_functions(rows, n_knots)
    weights = rows.weights / typical_weight(rows.weights)
    share = np.average(present, weights=weights)
    constant = np.full(len(rows), np.log(share / (1 - share)))

    Z = np.hstack(known)
    with_outcomes = np.hstack([Z, outcomes])
    by_prediction = _fit_logistic(Z, present, weights).decision_function(Z)
    full_model = _fit_logistic(with_outcomes, present, weights)
    by_outcome = full_model.decision_function(with_outcomes)

    # Each effect is shrunk to 0 where it could be chance, since noisy weights do harm.
    signs = np.where(present, 1, -1)
    of_prediction = _evidence(constant, by_prediction, signs, weights, n_terms=n_knots / 2)
    of_outcome = _evidence(by_prediction, by_outcome, signs, weights, outcomes.shape[1] - 1)
    logits = constant + of_prediction * (by_prediction - constant)
    logits += of_outcome * (by_outcome - by_prediction)

    # Give each row a range of other rows' outcomes in place of its own.
    effects = of_outcome * outcomes @ full_model.coef_[0, Z.shape[1] :]
    others = np.quantile(effects, _OUTCOME_QUANTILES)
    with_others = (logits - effects)[:, None] + others
    return expit(signs[:, None] * with_others).mean(axis=1), expit(signs * logits)


def _outcome_functions(rows: Rows, n_knots: int) -> Array:
    if rows.n_classes:
        return np.eye(rows.n_classes)[rows.y]
    return _hat_functions(rows.y, n_knots)


def _fit_logistic(Z: Array, present: Array, weights: Array) -> LogisticRegression:
    """C scales the weights, since scikit-learn's releases name that parameter differently."""
    return LogisticRegression(solver="newton-cholesky").fit(Z, present, _C * weights)


def _evidence(before: Array, after: Array, signs: Array, weights: Array, n_terms: float) -> float:
    """Return the share of a change in the logits that chance does not explain."""
    losses_before = np.logaddexp(0, -signs * before)
    losses_after = np.logaddexp(0, -signs * after)
    statistic = 2 * weights @ (losses_before - losses_after)

    by_chance = _CHANCE_STATISTIC * max(n_terms, 1)
    return float(1 - (by_chance / max(statistic, by_chance)) ** 2)


def _scores(predictions: Array) -> Array:
    """Return the one number by which rows are chosen: the value, the risk, or the confidence."""
    if predictions.shape[1] > 2:
        return predictions.max(axis=1)
    return predictions[:, -1]


def _hat_functions(values: Array, n_knots: int) -> Array:
    """Return a basis of the piecewise linear functions with knots at the quantiles."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, n_knots)))
    return np.column_stack([np.interp(values, knots, heights) for heights in np.eye(len(knots))])
