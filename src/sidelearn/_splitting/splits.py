"""Cross-validation folds, and weighted samples of rows.

The folds keep groups and copies whole, cope with tiny classes, and ignore the rows' order. A sample
follows the weights, and keeps rare classes. Throughout, ``strata`` holds each row's class code, or
one value for all rows in regression.
"""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state

from sidelearn._solvers.scaling import Standardizer
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation.features import count_rows
from sidelearn._validation.parameters import check_count

DEFAULT_FOLDS = 5  # for cv=None, as in scikit-learn
TUNING_FOLDS = 6  # as in the SKT paper, and the estimators' default cv

_STRAY_COPIES = 0.02  # of a class's rows, which are too few to mislead a search
_TIED_DIGITS = 5  # sums that agree in so many differ by rounding error

_RARE_SHARE = 0.1  # of a sample is set aside for the classes in equal parts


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
    """Return the checked ``cv`` that applies to ``rows`` alone, renumbering a list of splits.

    If ``rows`` lie on one side of every listed split, they get plain folds.
    """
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
    kept = [(train[train >= 0], test[test >= 0]) for train, test in moved]
    usable = [(train, test) for train, test in kept if len(train) and len(test)]
    return usable if usable or len(rows) == n_rows else DEFAULT_FOLDS


def fold_count(cv: Any, default: int) -> int:
    """Return a checked ``cv`` if it is a number of folds, which suits any rows, or ``default``."""
    return cv if isinstance(cv, int) else default


def inner_splits(
    cv: Any, X: Array, strata: Array, groups: Array | None, copies: Array | None = None
) -> Splits:
    """Return the splits of a checked ``cv``, with every class in every training set.

    A class that a split would hold out whole (it has one row, or lies in one group) stays in
    that training set too, since nothing can be learned about it otherwise. A number of folds
    also keeps ``copies`` together; a splitter is used as given.
    """
    if isinstance(cv, int):
        cv = folds_as_splits(_default_folds(cv, X, strata, groups, copies))
    elif hasattr(cv, "split"):
        cv = cv.split(X, strata, groups)
    originals = np.arange(len(strata)) if copies is None else copies
    splits = []
    unsplit = False
    for train, test in cv:
        lacking = np.flatnonzero(~np.isin(strata, strata[train]))
        if len(test):
            splits.append((np.append(train, lacking), test))
            unsplit |= len(np.unique(originals[lacking])) > len(np.unique(strata[lacking]))
    if unsplit:
        warn_of_undivided_class()
    if not splits:
        raise ValueError("cv gave no split with a test row. Pass a number of folds or a splitter.")
    return splits


def warn_of_undivided_class() -> None:
    warnings.warn(
        "A split holds out all rows of a class, as happens when they lie in one group. They "
        "stay in its training set too, so scores and probabilities for that class are "
        "optimistic. Add rows of it from other groups, or use a stratified cv.",
        stacklevel=2,
    )


def folds_as_splits(folds: Array) -> Splits:
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def _default_folds(
    n_folds: int, X: Array, strata: Array, groups: Array | None, copies: Array | None
) -> Array:
    """Return shuffled fold numbers, using no more folds than the largest class can fill.

    Copies are kept together as groups are, unless there are only stray ones.
    """
    if groups is None and copies is not None:
        n_copies = np.bincount(strata, copies != np.arange(len(copies)))
        groups = copies if (n_copies > _STRAY_COPIES * np.bincount(strata)).any() else None
    by_group = strata if groups is None else np.unique(np.c_[strata, groups], axis=0)[:, 0]
    n_folds = min(n_folds, np.unique(by_group, return_counts=True)[1].max())

    order = order_by_content(X)
    ordered_groups = None if groups is None else groups[order]
    folds = np.empty(len(strata), dtype=np.intp)
    folds[order] = deal_folds(strata[order], ordered_groups, n_folds, np.random.RandomState(0))
    return folds


def order_by_content(X: Data) -> Array:
    """Return an order of the rows that depends on their values, and not on the given order.

    It is that of the sums of their standardised cells, so the columns' units and order do not
    matter either. A raw table, and rows with equal sums, keep the given order.
    """
    if not (sparse.issparse(X) or getattr(X, "dtype", np.dtype(object)).kind in "biuf"):
        return np.arange(count_rows(X))
    scaled = Standardizer().fit(X).rescale(X)
    sums = np.ravel(scaled.sum(axis=1)) if sparse.issparse(X) else np.nansum(scaled, axis=1)
    return np.argsort(np.round(sums - sums.mean(), _TIED_DIGITS), kind="stable")


def sampling_keys(uniform: Array, weights: Array) -> Array:
    """Return keys of which the smallest make a sample in proportion to the positive weights.

    After Duffield, Lund and Thorup, "Priority Sampling for Estimation of Arbitrary Subset Sums".
    """
    with np.errstate(over="ignore"):
        return uniform / weights


def represented_weights(keys: Array, weights: Array, strata: Array, totals: Array) -> Array:
    """Return the weight that each sampled row stands for, given the total of each stratum."""
    represented = np.empty(len(keys))
    for stratum in np.unique(strata):
        rows = strata == stratum
        # Rows above this weight are sure to be drawn; lighter ones stand for others like them.
        shares = np.maximum(weights[rows], 1 / keys[rows].max())
        represented[rows] = totals[stratum] * shares / shares.sum()
    return represented


def subsample(
    weights: Array, size: int, strata: Array | None = None, seed: Seed = None
) -> tuple[Array, Array]:
    """Return about ``size`` sorted rows of positive weight, and their new weights.

    A rare class keeps more than its share of rows, at a lower weight, so it is still measured.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    strata = np.zeros(len(weights), dtype=int) if strata is None else strata
    weights = weights[rows]
    _, strata, counts = np.unique(strata[rows], return_inverse=True, return_counts=True)
    rng = check_random_state(0 if seed is None else seed)
    keys = sampling_keys(rng.random_sample(len(rows)), weights)
    order = np.argsort(keys)
    quotas = np.maximum(counts * size // len(rows), int(_RARE_SHARE * size) // len(counts) + 1)
    kept = np.sort(np.concatenate([order[strata[order] == k][:n] for k, n in enumerate(quotas)]))
    totals = np.bincount(strata, weights)
    represented = represented_weights(keys[kept], weights[kept], strata[kept], totals)
    return rows[kept], represented * weights[kept].sum() / totals.sum()


def typical_weight(weights: Array, strata: Array | None = None) -> float:
    """Return the weight of a row that matters, which is the natural unit of 1 / C.

    It is the total over Kish's effective number of rows. Counting that within each class makes
    it the plain mean where only classes are weighted.
    """
    used = weights > 0
    shares = weights[used] / weights.max()
    codes = np.zeros(len(shares), int) if strata is None else strata[used] - strata.min()
    sums = np.bincount(codes, shares)
    squares = np.bincount(codes, shares**2)
    return float(weights.sum() / (sums[squares > 0] ** 2 / squares[squares > 0]).sum())
