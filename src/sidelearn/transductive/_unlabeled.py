"""The handling of unlabelled rows that T-ELM and the T-SVM share, none of it from their papers.

Before the search for the missing labels, extreme outliers are left out and ``C_unlabeled`` is
chosen. After it, probabilities are calibrated and any rows that took no part are labelled. A
"guess" is the class that the search gives an unlabelled row.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._base.estimators import GROUPS_REQUESTED, ProbabilisticClassifier
from sidelearn._base.rows import Rows, read_rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import full_columns, or_ones, safe_log
from sidelearn._solvers.platt import PlattScaler, caution
from sidelearn._splitting.splits import DEFAULT_FOLDS
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation.parameters import check_grid
from sidelearn.transductive._balance import Balance, class_balance, is_given
from sidelearn.transductive._shares import Expectation, expect_shares

MAX_UNLABELED = 30_000  # rows that shape a T-ELM; more are only predicted

_OUTLIER_SHARE = 0.02
_FAR = 5  # widths of a column's usual range
_QUANTILE_ROWS = 20_000


class TransductiveClassifier(ProbabilisticClassifier):
    """Base of the classifiers that search for the missing labels."""

    _takes_unlabeled = True
    __metadata_request__fit = GROUPS_REQUESTED

    C_unlabeled: Grid
    class_balance: Any
    class_weight: ClassWeight
    unlabeled: Any

    def fit_predict(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        groups: Data = None,
    ) -> Array:
        """Fit, and return ``transduction_``: the given or found label of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            Labels, with unlabelled rows missing or marked as ``unlabeled`` says.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.
        groups : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.fit(X, y, sample_weight, groups=groups).transduction_

    def _read_rows(self, X: Data, y: Data, weights: Data, groups: Data, **options: Any) -> Rows:
        return read_rows(
            X,
            y,
            target=Classes(allow_unlabeled=True, unlabeled=self.unlabeled, is_transductive=True),
            sample_weight=weights,
            groups=groups,
            class_weight=self.class_weight,
            **options,
        )

    def _expect_shares(self, rows: Rows) -> Expectation:
        return expect_shares(
            rows,
            setting=self.class_balance,
            class_weight=self.class_weight,
            C_unlabeled=self.C_unlabeled,
        )

    def _choose_C_unlabeled(
        self,
        default: float,
        rows: Rows,
        balance: Balance,
        guess: Callable[[Rows, Balance, float], Array],
    ) -> float:
        """Search a grid by withholding folds of labels. Ties go to the value nearest the default.

        ``guess(rows, balance, C_unlabeled)`` returns the class scores of the unlabelled rows.
        """
        grid = np.unique(check_grid(self.C_unlabeled, "C_unlabeled", default, allow_zero=True))
        if len(grid) == 1:
            return float(grid[0])

        labeled = np.flatnonzero(rows.labeled)
        errors = np.zeros(len(grid))
        for train, test in replace(rows[labeled], cv=DEFAULT_FOLDS).splits():
            withheld = labeled[np.setdiff1d(test, train)]
            if not len(withheld):
                continue

            masked = rows.without_labels(withheld)
            wider_balance = balance.with_more_rows(len(withheld))
            positions = np.searchsorted(np.flatnonzero(~masked.labeled), withheld)
            for k, value in enumerate(grid.tolist()):
                scores = guess(masked, wider_balance, value)[positions]
                is_wrong = scores.argmax(axis=1) != rows.y[withheld]
                errors[k] += rows.weights[withheld] @ is_wrong

        best = np.lexsort((np.abs(grid - default), errors))[0]
        return float(grid[best])

    def _calibrate(self, completed: Rows, scores: Array, labeled: Rows, held_out: Array) -> None:
        """Fit Platt scaling to all rows and their guesses, and its temperature to labelled rows.

        A few labels place the boundary badly, so all rows place it. But a model is always sure of
        its own guesses. So the likelihood ratio, which is the posterior over the prior, is tempered
        on the ``held_out`` scores of labelled rows. Without signal the prior is then what is left.
        """
        # A few labels cannot show a ratio large enough to overcome a prior, so it is weakened.
        trust = len(labeled) / (len(labeled) + 5) * (1 - caution(labeled.y, 0))

        def log_prior(rows: Rows) -> Array:
            return trust * safe_log(np.bincount(rows.y, rows.weights, rows.n_classes))

        self._platt_ = PlattScaler().fit(scores, completed.y, completed.weights)
        self._platt_.intercepts_ -= log_prior(completed)
        self._platt_.temper(held_out, labeled.y, labeled.weights)

        if is_given(self.class_balance):
            self._platt_.intercepts_ += log_prior(completed)
        else:
            self._platt_.intercepts_ += log_prior(labeled)

    def _complete_labels(
        self,
        rows: Rows,
        used: Array,
        guesses: Array | None,
        proba: Array | None = None,
    ) -> None:
        """Set ``transduction_`` and ``label_distributions_``.

        Parameters
        ----------
        rows : Rows
        used : ndarray of bool
            The rows that shaped the model. The others are predicted.
        guesses : ndarray or None
            Of the unlabelled rows among those used, or None without a search.
        proba : ndarray, optional
            Of the rows used, if they have better probabilities than the predicted ones.
        """
        distributions = np.zeros((len(rows), rows.n_classes))
        predicted = ~rows.labeled
        if proba is not None:
            distributions[used] = proba
            predicted &= ~used
        if predicted.any():
            distributions[predicted] = self._proba(rows.X[predicted])

        codes = np.where(rows.labeled, rows.y, distributions.argmax(axis=1))
        if guesses is not None:
            codes[used & ~rows.labeled] = guesses

            # Given shares also hold for the rows beyond the sample.
            beyond = ~used & ~rows.labeled & (rows.weights > 0)
            if is_given(self.class_balance) and beyond.any():
                balance = class_balance(self.class_balance, rows.with_features(rows.X_priv)[beyond])
                codes[beyond] = balance.assign(distributions[beyond])

        distributions = with_best_class(distributions, codes)
        distributions[rows.labeled] = rows.y[rows.labeled, None] == np.arange(rows.n_classes)

        self.transduction_ = rows.by_given_row(replace(rows, y=codes).labels)
        self.label_distributions_ = rows.by_given_row(distributions)


def with_best_class(scores: Array, labels: Array) -> Array:
    """Return a copy in which each row's best score has changed places with that of its label."""
    rows = np.arange(len(scores))
    best = scores.argmax(axis=1)

    swapped = scores.copy()
    swapped[rows, best] = scores[rows, labels]
    swapped[rows, labels] = scores[rows, best]
    return swapped


def limit_unlabeled(rows: Rows, random_state: Seed, most: int | None = None) -> Array:
    """Mark the rows that shape the model: those with weight, but of many unlabelled a sample."""
    most = most or MAX_UNLABELED
    used = rows.weights > 0
    unlabeled = np.flatnonzero(used & ~rows.labeled)
    if len(unlabeled) > most:
        shuffled = check_random_state(random_state).permutation(unlabeled)
        used[shuffled[most:]] = False
    return used


def with_guesses(rows: Rows, guesses: Array) -> Rows:
    """Return the rows with the guesses in place of the missing labels."""
    codes = rows.y.copy()
    codes[~rows.labeled] = guesses
    return replace(rows, y=codes)


def without_outliers(rows: Rows) -> Rows:
    """Give weight 0 to the unlabelled rows that lie far outside all others in some column.

    One such value would squeeze that column's other values together when it is scaled. A column's
    usual range holds all labelled rows, and all rows but 2% at either end. Far is five times its
    width beyond it. At most 2% of the rows are left out.
    """
    used = rows.weights > 0
    candidates = used & ~rows.labeled
    if not candidates.any():
        return rows

    _, X = full_columns(rows.X)
    sample = X[np.flatnonzero(used)[:: 1 + len(X) // _QUANTILE_ROWS]]
    ordered = np.sort(np.ascontiguousarray(sample.T), axis=1)
    n_ignored = int(np.ceil(_OUTLIER_SHARE * (len(sample) - 1)))

    labeled = X[used & rows.labeled]
    low = np.minimum(ordered[:, n_ignored], labeled.min(axis=0), dtype=float)
    high = np.maximum(ordered[:, -1 - n_ignored], labeled.max(axis=0), dtype=float)
    widths = np.where(high > low, high - low, np.inf)  # a rare flag is no outlier

    distances = np.empty(len(X))
    for block in row_blocks(len(X), 32 * X.shape[1]):
        with np.errstate(over="ignore"):
            beyond = np.maximum(low - X[block], X[block] - high) / widths
        distances[block] = beyond.max(axis=1, initial=0)

    outliers = np.flatnonzero(candidates & (distances > _FAR))
    if not len(outliers):
        return rows

    farthest_first = outliers[np.argsort(-distances[outliers])]
    weights = or_ones(rows.sample_weight, len(rows)).copy()
    weights[farthest_first[: 1 + int(_OUTLIER_SHARE * len(X))]] = 0
    return replace(rows, sample_weight=weights)
