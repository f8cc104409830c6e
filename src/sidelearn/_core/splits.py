"""Folds and subsamples that cope with tiny classes and honour groups.

``strata`` holds each row's class code, or one value for all rows in regression.
"""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

from sidelearn._checks.parameters import check_count
from sidelearn._typing import Array, Splits

DEFAULT_FOLDS = 5  # for cv=None, as in scikit-learn
TUNING_FOLDS = 6  # as in the SKT paper, and the estimators' default cv


def deal_folds(
    strata: Array, groups: Array | None, n_folds: int, rng: np.random.RandomState
) -> Array:
    """Return a fold number for each row: classes spread evenly, groups whole, no fold empty.

    scikit-learn's stratified splitters refuse or warn when classes have fewer rows than there
    are folds, and can leave a fold empty given groups. Small data sets meet both.
    """
    strata = _by_first_appearance(strata)
    if groups is None:
        order = rng.permutation(len(strata))
        folds = np.empty(len(strata), dtype=np.intp)
        folds[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % n_folds
        return folds
    groups = _by_first_appearance(groups)
    shares = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(shares, (groups, strata), 1 / np.bincount(strata)[strata])
    order = rng.permutation(len(shares))
    loads = np.zeros((n_folds, shares.shape[1]))
    folds = np.empty(len(shares), dtype=np.intp)
    for group in order[np.argsort(-shares[order].max(axis=1), kind="stable")]:
        folds[group] = np.lexsort((loads.sum(axis=1), loads @ shares[group]))[0]
        loads[folds[group]] += shares[group]
    return folds[groups]


def _by_first_appearance(values: Array) -> Array:
    """Renumber values in order of appearance, so that their names cannot change a split."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return first.argsort().argsort()[codes]


def check_cv(cv: Any) -> Any:
    """Return ``cv`` as a number of folds, a splitter, or a list of splits."""
    if cv is None:
        return DEFAULT_FOLDS
    if isinstance(cv, Integral):
        return check_count(cv, "cv", 2)
    if isinstance(cv, PredefinedSplit):
        cv = cv.split()
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter such as StratifiedKFold(5), or a list of "
            f"(train, test) row numbers, not {cv!r}."
        )
    return cv if hasattr(cv, "split") else [(np.asarray(a), np.asarray(b)) for a, b in cv]


def restrict_cv(cv: Any, rows: Array, n_rows: int) -> Any:
    """Return the checked ``cv`` that applies to ``rows`` alone, renumbering a list of splits."""
    if not isinstance(cv, list):
        return cv
    position = np.full(n_rows, -1)
    position[rows] = np.arange(len(rows))
    try:
        moved = [(position[train], position[test]) for train, test in cv]
    except IndexError:
        raise ValueError(
            f"cv lists rows that are not among the {n_rows} given to fit. Pass a splitter, "
            "which adapts to the rows it is given."
        ) from None
    return [(train[train >= 0], test[test >= 0]) for train, test in moved]


def fold_count(cv: Any, default: int) -> int:
    """Return a checked ``cv`` if it is a number of folds, which suits any rows, or ``default``."""
    return cv if isinstance(cv, int) else default


def inner_splits(cv: Any, X: Array, strata: Array, groups: Array | None) -> Splits:
    """Return the splits of a checked ``cv``, with every class in every training set.

    A class that a split would hold out whole (it has one row, or lies in one group) stays in
    that training set too, since nothing can be learned about it otherwise.
    """
    if isinstance(cv, int):
        folds = _shrunk_folds(cv, strata, groups)
        cv = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
    elif hasattr(cv, "split"):
        cv = cv.split(X, strata, groups)
    splits = []
    unsplit = 0
    for train, test in cv:
        lacking = np.flatnonzero(~np.isin(strata, strata[train]))
        if len(test):
            splits.append((np.append(train, lacking), test))
            unsplit = max(unsplit, len(lacking) - len(np.unique(strata[lacking])))
    if unsplit:
        warnings.warn(
            "A split holds out all rows of a class, as happens when they lie in one group. They "
            "stay in its training set too, so scores and probabilities for that class are "
            "optimistic. Add rows of it from other groups, or use a stratified cv.",
            UserWarning,
            stacklevel=2,
        )
    if not splits:
        raise ValueError(
            "cv gave no split with a test row. SKT and large fits apply it to a part of the rows, "
            "so pass a number of folds or a splitter."
        )
    return splits


def _shrunk_folds(n_folds: int, strata: Array, groups: Array | None) -> Array:
    """Return fold numbers, using no more folds than the smallest divisible class can fill."""
    units = strata if groups is None else np.unique(np.c_[strata, groups], axis=0)[:, 0]
    sizes = np.unique(units, return_counts=True)[1]
    n_folds = min(n_folds, sizes[sizes > 1].min()) if sizes.max() > 1 else 1
    if groups is not None or sizes.min() == 1 or len(sizes) == 1:
        return deal_folds(strata, groups, n_folds, np.random.RandomState(0))
    folds = np.empty(len(strata), dtype=np.intp)
    for k, (_, test) in enumerate(StratifiedKFold(n_folds).split(strata, strata)):
        folds[test] = k
    return folds


def subsample(
    strata: Array, weights: Array, size: int, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return about ``size`` sorted rows of positive weight, and their new weights.

    A rare class keeps more than its share of rows, at a lower weight, so it is still measured.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    rows = rng.permutation(rows)
    _, strata, counts = np.unique(strata[rows], return_inverse=True, return_counts=True)
    floor = np.minimum(counts, size // (10 * len(counts)) + 1)
    quotas = np.maximum(counts * size // len(rows), floor)
    kept = np.concatenate([np.flatnonzero(strata == k)[:n] for k, n in enumerate(quotas)])
    kept = kept[np.argsort(rows[kept])]
    return rows[kept], weights[rows[kept]] * (counts / quotas * size / len(rows))[strata[kept]]
