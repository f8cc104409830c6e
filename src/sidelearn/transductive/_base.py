"""How the transductive classifiers read labels and score themselves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score

from sidelearn._base import ProbabilisticClassifier
from sidelearn._parameters import check_grid
from sidelearn._platt import PlattScaler
from sidelearn._splits import inner_splits
from sidelearn._targets import (
    check_sample_weight,
    class_factors,
    encode_labels,
    loss_weights,
    or_ones,
    read_labels,
    settle_labels,
    take,
)
from sidelearn._typing import Array, ClassWeight, Data, Grid
from sidelearn._unlabeled import is_unlabeled, settle_marker
from sidelearn.transductive._balance import Balance, class_balance


class PartialLabels(NamedTuple):
    """The labels of a fit. All but the first two fields cover the ``used`` rows alone."""

    all_codes: Array
    used: Array  # whether a row has any weight
    codes: Array  # -1 where the row has no label
    sample_weight: Array
    class_weights: Array
    balance: Balance

    @property
    def labeled(self) -> Array:
        return np.flatnonzero(self.codes >= 0)

    @property
    def unlabeled(self) -> Array:
        return np.flatnonzero(self.codes < 0)

    @property
    def weights(self) -> Array:
        """The sample weights, times the class weight where the class is known."""
        return self.sample_weight * np.append(self.class_weights, 1.0)[self.codes]

    def hiding(self, rows: Array) -> "PartialLabels":
        """Return the same problem with some labels withheld."""
        codes = self.codes.copy()
        codes[rows] = -1
        lower, upper, shares = self.balance
        added = Balance.around(shares, 0.0, len(rows))
        return self._replace(
            codes=codes, balance=Balance(lower + added.lower, upper + added.upper, shares)
        )


class TransductiveClassifier(ProbabilisticClassifier):
    """Base of the classifiers that are given the rows to predict."""

    C_unlabeled: Grid
    unlabeled: Any
    class_balance: Any
    class_weight: ClassWeight

    def _read_labels(self, y: Data, sample_weight: Data, n_rows: int) -> PartialLabels:
        labels = read_labels(y, n_rows)
        self._marker_ = settle_marker(labels, self.unlabeled)
        known = ~is_unlabeled(labels, self._marker_)
        if not known.any():
            raise ValueError("y has no labelled row. Label at least one row of each class.")
        if not known.all() and len(set(labels[known].tolist())) == 1:
            raise ValueError(
                f"y has only one class among its labelled rows, {labels[known].tolist()[0]!r}. "
                "Label a row of each class; if -1 is a class, pass unlabeled=None."
            )
        codes = np.full(n_rows, -1)
        self.classes_, codes[known] = encode_labels(labels[known])
        given = or_ones(check_sample_weight(sample_weight, n_rows), n_rows)
        used = given > 0
        used[known] = loss_weights(self.class_weight, self.classes_, codes[known], given[known]) > 0
        totals = np.bincount(codes[known & used], given[known & used], len(self.classes_))
        factors = class_factors(self.class_weight, self.classes_, totals)
        counts = (known & used).sum(), (~known & used).sum()
        balance = class_balance(self.class_balance, self.classes_, totals, *counts)
        return PartialLabels(codes, used, codes[used], given[used], factors, balance)

    def _choose_C_unlabeled(
        self, rows: PartialLabels, default: float, guess: Callable[[PartialLabels, float], Array]
    ) -> float:
        """Search a grid by withholding folds of labels. ``guess`` scores the unlabelled rows."""
        grid = np.unique(check_grid(self.C_unlabeled, "C_unlabeled", default, allow_zero=True))
        errors, labeled = np.zeros(len(grid)), rows.labeled
        splits = inner_splits(5, labeled, rows.codes[labeled], None) if len(grid) > 1 else []
        for train, test in splits:
            withheld = labeled[np.setdiff1d(test, train)]
            hidden = rows.hiding(withheld)
            for k, value in enumerate(grid.tolist() if len(withheld) else []):
                guesses = guess(hidden, value)[np.searchsorted(hidden.unlabeled, withheld)]
                errors[k] += rows.weights[withheld] @ (
                    guesses.argmax(axis=1) != rows.codes[withheld]
                )
        return float(grid[np.lexsort((np.abs(grid - default), errors))[0]])

    def _calibrate(self, rows: PartialLabels, guesses: Array, fitted: Array) -> None:
        """Set the boundary from the scores of all rows, since a few labels place it badly.

        A model is always sure of its own guesses, so the caller must then temper ``_platt_``
        with held-out scores of labelled rows.
        """
        codes = rows.codes.copy()
        codes[rows.unlabeled] = guesses
        weights = rows.sample_weight * rows.class_weights[codes]
        self._platt_ = PlattScaler().fit(fitted, codes, weights)

    def _transduce(self, X: Array, rows: PartialLabels, guesses: Array | None) -> None:
        """Store each row's given label, else its guess, else its prediction."""
        codes = rows.all_codes.copy()
        if guesses is not None:
            codes[np.flatnonzero(rows.used)[rows.unlabeled]] = guesses
        if (codes < 0).any():
            codes[codes < 0] = self._proba(X[codes < 0]).argmax(axis=1)
        self.transduction_ = self.classes_[codes]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy on the labelled rows, read as ``fit`` read them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            Their labels. Unlabelled rows are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        labels = read_labels(y, len(predicted))
        known = ~is_unlabeled(labels, self._marker_)
        if not known.any():
            raise ValueError("y has no labelled row to score. In a search, use cv=LabeledKFold().")
        weights = take(check_sample_weight(sample_weight, len(labels)), known)
        truth = settle_labels(labels[known])
        return float(accuracy_score(truth, predicted[known], sample_weight=weights))
