"""The fits of the user's estimator: the first stage, and a `Step` for each test that follows.

The first stage reads X. The model g_k of step k also reads the results v_k of all tests so far.
From the first stage's prediction p_0, a row that has the step's test moves on to

    p_k = p_(k-1) + w_k (g_k(x, v_k) - p_(k-1)).

The weight w_k is the least-squares slope on held-out rows, shrunk to 0 where it could be chance.
So a useless test changes nothing.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from sidelearn._base.held_out import pool_held_out, predict_held_out
from sidelearn._base.rows import Rows
from sidelearn._meta import children
from sidelearn._meta.all_features import FittedModel, for_rows
from sidelearn._meta.inspection import (
    final_estimator,
    needs_labels,
    privileged_parts,
    reads_raw_tables,
    steps_and_model,
)
from sidelearn._meta.privileged_cells import training_rows
from sidelearn._meta.raw_tables import fit_all_features, fit_model
from sidelearn._meta.searches import add_unlabeled
from sidelearn._solvers.arrays import spread_columns
from sidelearn._storage import Part
from sidelearn._targets.base import Target
from sidelearn._typing import Array, Data
from sidelearn._validation.features import as_raw_table, take_rows
from sidelearn._validation.privileged import measured_means
from sidelearn.exceptions import TableWarning
from sidelearn.preprocessing._imputation import N_DRAWS, Imputer
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.synergy._held_out import held_out_predictions
from sidelearn.synergy._synergy import Synergy
from sidelearn.two_stage._selection import Support, correct_selection

_RARELY_MISSING = 0.05  # as a share of the tested rows, too few to learn what that means
_ENOUGH_COMPLETE_ROWS = 300
_ENOUGH_COMPLETE_SHARE = 0.25

# The error of a mean over imputed values, as a share of their variance: a tenth from the number of
# draws, and as much from the imputation model.
_IMPUTATION_ERROR = 0.2


@dataclass(frozen=True)
class StageFitter:
    """Fits clones of the user's estimator, and cross-validates them.

    ``new_estimator(rows, verbose)`` returns an unfitted one.
    """

    new_estimator: Callable[[Rows, int], Any]
    n_jobs: int | None

    def fit(self, rows: Rows, *, join: bool, verbose: int = 0) -> Any:
        """Return a stage. With ``join``, it reads the encoded ``X_priv`` as further columns."""
        fit, used = self._plan(rows, join, verbose)
        return fit(self._visible(rows, used, join))

    def held_out(self, model: Any, rows: Rows, *, join: bool, verbose: int = 0) -> Array:
        """Return each row's held-out prediction by such a stage, or NaN if no split tests it."""
        held_out = np.full((len(rows), rows.n_classes or 1), np.nan)
        fit, used = self._plan(rows, join, verbose=0)
        rows = self._visible(rows, used, join)

        transformers, final = steps_and_model(model)
        if isinstance(model, FittedModel):
            transformers = list(model.transformers)
            final = model.final

        if isinstance(final, Synergy) and not any(map(needs_labels, transformers)):
            tested, found = held_out_predictions(final)
            if rows.n_classes:
                found = spread_columns(found, model.classes_, rows.classes)
        else:
            splits = add_unlabeled(rows[rows.labeled].splits(), rows)
            predict = partial(_fit_and_predict, fit)
            by_split = predict_held_out(predict, rows, splits, self.n_jobs, verbose)
            pooled, tested = pool_held_out(by_split, splits, len(rows))
            found = pooled[tested]

        held_out[used[tested]] = found
        return held_out

    def takes_weights(self, rows: Rows) -> bool:
        return children.weight_argument(final_estimator(self.new_estimator(rows, 0))) is not None

    def reads_missing(self, rows: Rows) -> bool:
        return reads_raw_tables(final_estimator(self.new_estimator(rows, 0)))

    def _plan(self, rows: Rows, join: bool, verbose: int) -> tuple[Callable[[Rows], Any], Array]:
        """Return the function that fits a clone, and the rows that it can learn from."""
        learner = final_estimator(self.new_estimator(rows, 0))
        is_semi_supervised = children.learns_from_unlabeled(learner)
        used = np.flatnonzero(rows.labeled | is_semi_supervised)

        estimator = self.new_estimator(_some(rows, used), verbose)
        return partial(_fit_clone, estimator, join, is_semi_supervised), used

    def _visible(self, rows: Rows, used: Array, join: bool) -> Rows:
        rows = _some(rows, used)
        if join or privileged_parts(self.new_estimator(rows, 0)):
            return rows
        return rows.with_features(rows.X)


def _some(rows: Rows, used: Array) -> Rows:
    """Select rows only if some are left out, so that the estimator gets the user's own table."""
    if len(used) < len(rows):
        return rows[used]
    return rows


def _fit_clone(estimator: Any, join: bool, semi_supervised: bool, rows: Rows) -> Any:
    if join:
        estimator = clone(estimator)
        return fit_all_features(estimator, rows, semi_supervised=semi_supervised, is_encoded=True)
    return fit_model(clone(estimator), rows, semi_supervised=semi_supervised)


def _fit_and_predict(fit: Any, train: Rows, test: Rows) -> Array:
    return test.target.predictions_of(for_rows(fit(train), test), test.X)


class NumericX(Part):
    """Gives ``X`` as numbers, after the transformers of the user's pipeline.

    It has no target encodings, which would reveal labels. The stages give any warning about ``X``.
    """

    def __init__(self, transformers: list[Any], encoding: TableEncoding) -> None:
        self.transformers = transformers
        self.encoding = encoding

    def fit(self, X: Data) -> Self:
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            self.encoding.fit(self._table(X))
        return self

    def transform(self, X: Data) -> Array:
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            encoded, _ = self.encoding.read_with_medians(self._table(X), with_labels=False)
        return encoded

    def _table(self, X: Data) -> Data:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return as_raw_table(X)


class HeldOutStep(NamedTuple):
    """What a step does to the held-out rows.

    Attributes
    ----------
    predictions : ndarray
        After the step. A row that lacks its test keeps the earlier one.
    counts : ndarray
        How many rows each stands for; 0 if it lacks the test, or no split tested it.
    is_supported : ndarray of bool
    """

    predictions: Array
    counts: Array
    is_supported: Array


class Step(Part):
    """One or more tests, and the model of all results up to theirs.

    Parameters
    ----------
    tests : list of int
    columns : ndarray of int
        The encoded privileged columns that the model reads.
    target : Target
    numeric_X : NumericX

    Attributes
    ----------
    model : FittedModel
    weight : float
    support : Support
    is_unseen : ndarray of bool
        The classes of which no row was tested.
    is_imputed : ndarray of bool
        The columns whose missing values were too rare for the model to learn from.
    """

    def __init__(
        self,
        tests: list[int],
        columns: Array,
        target: Target,
        numeric_X: NumericX,
    ) -> None:
        self.tests = tests
        self.columns = columns
        self.target = target
        self.numeric_X = numeric_X

    def fit(
        self,
        fitter: StageFitter,
        rows: Rows,
        *,
        X: Array,
        earlier: Array,
        tested: Array,
        n_rivals: int,
    ) -> HeldOutStep:
        """Fit the model and its weight.

        Parameters
        ----------
        fitter : StageFitter
        rows : Rows
            The labelled rows, with all encoded privileged columns as their ``X_priv``.
        X : ndarray
            Their numeric standard features.
        earlier : ndarray
            Their held-out predictions before this step, or NaN if no split tests them.
        tested : ndarray of bool
            Whether each has a result of this step's tests.
        n_rivals : int
            Among how many tests this one was chosen, by these rows.
        """
        # A row that no split tests, as the first of a time series, serves only to train.
        is_held_out = ~np.isnan(earlier[:, 0])
        filled = np.where(is_held_out[:, None], earlier, earlier[is_held_out].mean(axis=0))
        V = rows.X_priv[:, self.columns]
        rows = replace(rows, X_priv=V)

        # The model, corrected for testing rows by their outcome.
        correction = correct_selection(rows, filled, V, tested)
        self.support = Support().fit(filled[is_held_out], tested[is_held_out])
        factors = correction.fit_weights
        if not fitter.reads_missing(rows):
            factors = factors * _complete_if_enough(V, tested)
        kept, training = _weighted(rows, factors, fitter.takes_weights(rows))
        self.model = fitter.fit(training, join=True)
        self._fit_imputer(X[kept], V[kept])

        self.is_unseen = np.zeros(earlier.shape[1], dtype=bool)
        if rows.n_classes:
            self.is_unseen = ~np.isin(np.arange(rows.n_classes), training.y)

        # Its held-out predictions. Rows that were left out are held out from the whole model.
        found = np.full_like(earlier, np.nan)
        found[kept] = fitter.held_out(self.model, training, join=True)
        thinned = np.setdiff1d(np.flatnonzero(tested), kept)
        if len(thinned):
            found[thinned] = self._predict(take_rows(rows.X, thinned), V[thinned])

        is_supported = self.support.holds(filled)
        is_known = is_held_out & is_supported & ~np.isnan(found[:, 0])
        found = np.where(is_known[:, None], self._with_unseen(found, filled), filled)
        counts = np.where(is_known, correction.counts, 0.0)

        # Its weight. Each held-out row is scored under the weight that the other rows give.
        residuals = -self.target.residuals(filled, rows.y)
        changes = residuals + self.target.residuals(found, rows.y)
        self.weight, weights = _shrunk_slopes(changes, residuals, counts, rows, n_rivals)
        return HeldOutStep(earlier + weights[:, None] * (found - filled), counts, is_supported)

    def update(self, X: Data, V: Array, earlier: Array) -> Array:
        """Return the predictions after this step, for rows that have its tests."""
        if not self.weight:
            return earlier

        # The first stage has warned of X, and an empty privileged column is no fault.
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            changes = self._changes(X, V[:, self.columns], earlier)
        weights = self.weight * self.support.holds(earlier)
        return earlier + weights[:, None] * changes

    def _predict(self, X: Data, V: Array) -> Array:
        return self.target.predictions_of(replace(self.model, priv=V), X)

    def _with_unseen(self, found: Array, earlier: Array) -> Array:
        """Keep the earlier probabilities of the classes about which the test can say nothing."""
        kept = earlier * self.is_unseen
        return kept + found * (1 - kept.sum(axis=1, keepdims=True))

    def _fit_imputer(self, X: Array, V: Array) -> None:
        self.means = measured_means(V, None)
        self.is_imputed = np.isnan(V).mean(axis=0) < _RARELY_MISSING

        filled = np.where(np.isnan(V), self.means, V)
        self.imputer = Imputer().fit(np.hstack([X, filled]))

    def _changes(self, X: Data, V: Array, earlier: Array) -> Array:
        changes = self._with_unseen(self._predict(X, V), earlier) - earlier

        missing = np.isnan(V) & self.is_imputed
        rows = np.flatnonzero(missing.any(axis=1))
        if len(rows):
            part = take_rows(X, rows)
            changes[rows] = self._imputed_changes(part, V[rows], missing[rows], earlier[rows])
        return changes

    def _imputed_changes(self, X: Data, V: Array, missing: Array, earlier: Array) -> Array:
        """Average over draws of the missing cells, given the row's other cells in both tables."""
        numeric = self.numeric_X.transform(X)
        n_rows, n_standard = numeric.shape
        filled = np.hstack([numeric, np.where(np.isnan(V), self.means, V)])

        draws = np.repeat(filled[None], N_DRAWS, axis=0)
        self.imputer.fill(draws, np.hstack([np.zeros(numeric.shape, dtype=bool), missing]))
        drawn = np.where(missing, draws[:, :, n_standard:], V).reshape(N_DRAWS * n_rows, -1)

        repeats = np.tile(np.arange(n_rows), N_DRAWS)
        found = self._with_unseen(self._predict(take_rows(X, repeats), drawn), earlier[repeats])
        changes = found.reshape(N_DRAWS, n_rows, -1) - earlier

        # A change that is no larger than the error of that average is shrunk.
        means = changes.mean(axis=0)
        signal = (means**2).sum(axis=1, keepdims=True)
        error = _IMPUTATION_ERROR * changes.var(axis=0).sum(axis=1, keepdims=True)
        return means * signal / np.maximum(signal + error, np.finfo(float).tiny)


def _complete_if_enough(V: Array, tested: Array) -> Array:
    """Mark the rows for a model that would get a column's mean in place of a missing value.

    Many such rows flatten its fit, so they are left out if enough complete ones remain.
    """
    is_complete = np.count_nonzero(np.isnan(V), axis=1) == 0
    if is_complete.sum() >= max(_ENOUGH_COMPLETE_ROWS, _ENOUGH_COMPLETE_SHARE * tested.sum()):
        return is_complete
    return tested


def _weighted(rows: Rows, factors: Array, takes_weights: bool) -> tuple[Array, Rows]:
    """Return the positions of the rows with a positive factor, and those rows weighted by it.

    For an estimator that takes no weights, the rows are thinned in proportion instead.
    """
    factors = factors / factors.max()
    if not takes_weights:
        is_drawn = np.random.RandomState(0).random_sample(len(rows)) < factors
        factors = is_drawn.astype(float)

    kept = np.flatnonzero(factors)
    part = training_rows(rows, kept)
    if np.ptp(factors[kept]) > 1e-9:
        part = replace(part, sample_weight=part.weights * factors[kept] / factors[kept].mean())
    return kept, part


def _shrunk_slopes(
    changes: Array,
    residuals: Array,
    counts: Array,
    rows: Rows,
    n_rivals: int,
) -> tuple[float, Array]:
    """Return the slope of the residuals on the changes, and for each row that without its group.

    A slope b with the standard error s becomes ``b - t s² / b``, within 0 and 1. For t = 1 that is
    the positive-part James-Stein estimate. The best of n useless tests looks better than one does,
    so it has ``t = 1 + log(n)``.
    """
    codes = rows.group_codes()
    weights = counts * rows.weights
    products = np.bincount(codes, weights * (changes * residuals).sum(axis=1))
    squares = np.bincount(codes, weights * (changes**2).sum(axis=1))

    # The first entry is for all groups, and the others each lack one.
    totals = np.maximum(squares.sum() - np.append(0, squares), np.finfo(float).tiny ** 0.25)
    slopes = (products.sum() - np.append(0, products)) / totals
    variances = ((products - slopes[0] * squares) ** 2).sum() / totals**2

    shrinkage = (1 + np.log(n_rivals)) * variances / np.maximum(slopes, 1e-6)
    shrunk = (slopes - shrinkage).clip(0, 1)
    return float(shrunk[0]), shrunk[1:][codes]
