"""The outer splits of a comparison. They test labelled rows, and train on the unlabelled too."""

from typing import Any

import numpy as np

from sidelearn._data.held_out import fold_groups, with_unlabeled
from sidelearn._data.rows import Rows
from sidelearn._data.splits import check_cv, deal_folds, folds_as_splits, restrict_cv
from sidelearn._typing import Splits

_DEFAULT_REPEATS = 3


def outer_splits(cv: Any, rows: Rows, rng: np.random.RandomState) -> Splits:
    """Return the splits. A row of weight 0 is never tested."""
    counts = rows.weights > 0
    splits = [(train, test[counts[test]]) for train, test in _all_splits(cv, rows, rng)]
    splits = [(train, test) for train, test in splits if len(test)]
    if len(splits) < 2:
        raise ValueError("cv gives one split, which shows no spread. Use at least two.")
    return splits


def _all_splits(cv: Any, rows: Rows, rng: np.random.RandomState) -> Splits:
    repeats = _DEFAULT_REPEATS if cv is None else 1
    cv = check_cv(cv)
    if isinstance(cv, int):
        known = rows[rows.labeled]
        groups = known.groups
        count, unit = (len(known), "rows") if groups is None else (len(set(groups)), "groups")
        if count < cv:
            raise ValueError(f"cv has {cv} folds, more than the {count} {unit}. Lower it.")
        units = fold_groups(known, cv)
        dealt = [deal_folds(known.strata, units, cv, rng) for _ in range(repeats)]
        return lend_unlabeled([split for folds in dealt for split in folds_as_splits(folds)], rows)
    splits = given_splits(cv, rows)
    if rows.groups is not None and any(
        np.isin(rows.groups[test], rows.groups[train]).any() for train, test in splits
    ):
        raise ValueError("cv puts rows of one group on both sides. Pass a number, or GroupKFold.")
    return splits


def given_splits(cv: Any, rows: Rows) -> Splits:
    """Apply a splitter to the labelled rows. A list of splits numbers all rows.

    A list that trains on some unlabelled rows is left to say which.
    """
    if hasattr(cv, "split"):
        known = rows[rows.labeled]
        return lend_unlabeled(list(cv.split(known.X, known.split_labels, known.groups)), rows)
    numbers = np.arange(len(rows))
    listed = [
        (numbers[train], numbers[test]) for train, test in restrict_cv(cv, numbers, len(rows))
    ]
    labeled = rows.labeled
    listed = [(train, test[labeled[test]]) for train, test in listed if labeled[test].any()]
    if all(labeled[train].all() for train, _ in listed):
        return with_unlabeled(listed, numbers, np.flatnonzero(~labeled), rows)
    return listed


def lend_unlabeled(splits: Splits, rows: Rows) -> Splits:
    """Turn splits of the labelled rows into splits of all rows."""
    return with_unlabeled(splits, np.flatnonzero(rows.labeled), np.flatnonzero(~rows.labeled), rows)
