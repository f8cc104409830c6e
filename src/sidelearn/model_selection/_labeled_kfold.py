"""Folds that test labelled rows only."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from sidelearn._solvers.arrays import take
from sidelearn._splitting.copies import find_copies
from sidelearn._splitting.splits import deal_folds
from sidelearn._storage import Stored
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import class_labels, labels, outcomes, parameters
from sidelearn._validation.features import count_rows, take_rows


class LabeledKFold(Stored, BaseCrossValidator):
    """Stratified folds of the labelled rows, with the unlabelled rows in every training set.

    Given ``groups``, each group's labelled rows lie in one fold, and its unlabelled rows stay
    out of that fold's training set. Without, the copies of a row lie in one fold. A continuous
    target is not stratified, and times to an event are stratified by the event.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds.
    unlabeled : "auto", None or label, default="auto"
        The label that, besides a missing one, marks an unlabelled row. "auto" is -1, unless the
        labels are -1 and 1, or missing or other negative ones occur. Pass the estimator's value.
    random_state : int, RandomState or None, default=0
        Seeds the assignment of rows to folds.

    Examples
    --------
    >>> from sidelearn.model_selection import LabeledKFold
    >>> y = [0, 0, 1, 1, -1]
    >>> for train, test in LabeledKFold(2).split(y, y):
    ...     print(train, test)
    [0 3 4] [1 2]
    [1 2 4] [0 3]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        unlabeled: Any = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_splits = parameters.check_count(n_splits, "n_splits", 2)
        self.unlabeled = unlabeled
        self.random_state = random_state

    def get_n_splits(self, X: Data = None, y: Data = None, groups: Data = None) -> int:
        """Return the number of folds, whatever the arguments."""
        return self.n_splits

    def split(self, X: Data, y: Data = None, groups: Data = None) -> Iterator[tuple[Array, Array]]:
        """Yield the row numbers of each training and test set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels, some of them missing or marked.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of each split.

        Yields
        ------
        train, test : ndarray
        """
        given = self._read_labels(y, count_rows(X))
        labels.refuse_other_order(X, y=y, groups=groups)

        marker = class_labels.find_marker(
            given,
            self.unlabeled,
            minus_one="marker",
            declared=labels.is_declared(y),
        )
        unlabeled = class_labels.is_unlabeled(given, marker)
        labeled = np.flatnonzero(~unlabeled)
        groups = labels.check_groups(groups, len(given), ignored=unlabeled)

        folds = self._deal_folds(take_rows(X, labeled), given[labeled], take(groups, labeled))

        if groups is None:
            groups = np.arange(len(given))
        for k in range(self.n_splits):
            test = labeled[folds == k]
            train = np.flatnonzero(~np.isin(groups, groups[test]))
            yield train, test

    def _read_labels(self, y: Data, n_rows: int) -> Array:
        if outcomes.is_outcome(y):
            return outcomes.read_outcomes(y, n_rows).event
        if self.unlabeled == "auto":
            return class_labels.read_labels(y, n_rows)
        return class_labels.read_labels(y, n_rows, marker=self.unlabeled)

    def _deal_folds(self, X: Data, y: Array, groups: Array | None) -> Array:
        """Return a fold number for each labelled row."""
        count, noun = len(y), "rows"
        if groups is not None:
            count, noun = len(np.unique(groups)), "groups"
        if count < self.n_splits:
            raise ValueError(f"n_splits is more than the {count} labelled {noun}. Lower it.")

        is_continuous = any(isinstance(label, Real) and label % 1 for label in y)
        if is_continuous:
            targets = y.astype(float)
            strata = np.zeros(len(y), dtype=np.intp)
        else:
            _, strata = np.unique(y, return_inverse=True)
            targets = strata

        if groups is None:
            copies = find_copies(X, targets)
            if copies is not None and len(np.unique(copies)) >= self.n_splits:
                groups = copies

        return deal_folds(strata, groups, self.n_splits, check_random_state(self.random_state))
