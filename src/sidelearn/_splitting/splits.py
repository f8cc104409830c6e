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

from sidelearn._solvers.arrays import take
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
    strata: Array,
    groups: Array | None,
    n_folds: int,
    rng: np.random.RandomState,
) -> Array:
    """Return a fold number for each row: classes spread evenly, groups whole, no fold empty.

    scikit-learn's stratified splitters refuse or warn when classes have fewer rows than there
    are folds, and can leave a fold empty given groups. Small data sets meet both.
    """
    strata = _by_first_appearance(strata)
    if groups is None:
        return _deal_rows(strata, n_folds, rng)
    return _deal_groups(strata, _by_first_appearance(groups), n_folds, rng)


def _deal_rows(strata: Array, n_folds: int, rng: np.random.RandomState) -> Array:
    """Shuffle the rows, sort them by class, and deal them out in turn."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]

    folds = np.empty(len(strata), dtype=np.intp)
    folds[order] = np.arange(len(strata)) % n_folds
    return folds


def _deal_groups(strata: Array, groups: Array, n_folds: int, rng: np.random.RandomState) -> Array:
    """Give each group, the largest first, to the fold that has the least of its classes."""
    n_groups = groups.max() + 1
    n_classes = strata.max() + 1

    # The share of each class's rows that each group holds.
    shares = np.zeros((n_groups, n_classes))
    np.add.at(shares, (groups, strata), 1 / np.bincount(strata)[strata])

    order = rng.permutation(n_groups)
    order = order[np.argsort(-shares[order].max(axis=1), kind="stable")]

    loads = np.zeros((n_folds, n_classes))
    folds = np.empty(n_groups, dtype=np.intp)
    for group in order:
        overlaps = loads @ shares[group]
        fold = np.lexsort((loads.sum(axis=1), overlaps))[0]  # of equal overlaps, the smaller fold
        folds[group] = fold
        loads[fold] += shares[group]
    return folds[groups]


def _by_first_appearance(values: Array) -> Array:
    """Renumber values in order of appearance, so that their names cannot change a split."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    ranks = first.argsort().argsort()
    return ranks[codes]


def check_cv(cv: Any) -> Any:
    """Return ``cv`` as a number of folds, a splitter, or a list of splits."""
    if cv is None:
        return DEFAULT_FOLDS
    if isinstance(cv, Integral):
        return check_count(cv, "cv", minimum=2)

    if isinstance(cv, PredefinedSplit):  # as a list, it can be renumbered for some of the rows
        cv = cv.split()

    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter such as StratifiedKFold(5), or a list of "
            f"(train, test) row numbers, not {cv!r}."
        )

    if hasattr(cv, "split"):
        return cv
    return [(np.asarray(train), np.asarray(test)) for train, test in cv]


def restrict_cv(cv: Any, rows: Array, n_rows: int) -> Any:
    """Return the checked ``cv`` that applies to ``rows`` alone, renumbering a list of splits.

    If ``rows`` lie on one side of every listed split, they get plain folds.
    """
    if not isinstance(cv, list):
        return cv

    positions = np.full(n_rows, -1)
    positions[rows] = np.arange(len(rows))

    splits = []
    for train, test in cv:
        try:
            train, test = positions[train], positions[test]
        except IndexError:
            raise ValueError(
                f"cv lists rows that are not among the {n_rows} given to fit. Pass a splitter, "
                "which adapts to the rows it is given."
            ) from None

        train, test = train[train >= 0], test[test >= 0]
        if len(train) and len(test):
            splits.append((train, test))

    if not splits and len(rows) != n_rows:
        return DEFAULT_FOLDS
    return splits


def fold_count(cv: Any, default: int) -> int:
    """Return a checked ``cv`` if it is a number of folds, which suits any rows, or ``default``."""
    if isinstance(cv, int):
        return cv
    return default


def inner_splits(
    cv: int | Iterable[tuple[Array, Array]],
    X: Array,
    strata: Array,
    groups: Array | None,
    copies: Array | None = None,
) -> Splits:
    """Return a number of folds, or the given splits, with every class in every training set.

    A class that a split would hold out whole (it has one row, or lies in one group) stays in
    that training set too, since nothing can be learned about it otherwise. A number of folds
    also keeps ``copies`` together.
    """
    if isinstance(cv, int):
        cv = folds_as_splits(_default_folds(cv, X, strata, groups, copies))
    if copies is None:
        copies = np.arange(len(strata))

    splits = []
    has_undivided_class = False
    for train, test in cv:
        if not len(test):
            continue

        lacking = np.flatnonzero(~np.isin(strata, strata[train]))
        splits.append((np.append(train, lacking), test))

        # For a class of a single row, the user can do nothing about it.
        if len(np.unique(copies[lacking])) > len(np.unique(strata[lacking])):
            has_undivided_class = True

    if has_undivided_class:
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
    n_folds: int,
    X: Array,
    strata: Array,
    groups: Array | None,
    copies: Array | None,
) -> Array:
    """Return shuffled fold numbers, using no more folds than the largest class can fill.

    Copies are kept together as groups are, unless there are only stray ones.
    """
    if groups is None and copies is not None:
        is_repeat = copies != np.arange(len(copies))
        n_repeats = np.bincount(strata, is_repeat)
        if (n_repeats > _STRAY_COPIES * np.bincount(strata)).any():
            groups = copies

    # The class of each row, or with groups, each class once for each group that has it.
    classes = strata
    if groups is not None:
        classes = np.unique(np.column_stack([strata, groups]), axis=0)[:, 0]
    _, class_sizes = np.unique(classes, return_counts=True)
    n_folds = min(n_folds, int(class_sizes.max()))

    order = order_by_content(X)
    folds = np.empty(len(strata), dtype=np.intp)
    folds[order] = deal_folds(strata[order], take(groups, order), n_folds, np.random.RandomState(0))
    return folds


def order_by_content(X: Data) -> Array:
    """Return an order of the rows that depends on their values, and not on the given order.

    It is that of the sums of their standardised cells, so the columns' units and order do not
    matter either. A raw table, and rows with equal sums, keep the given order.
    """
    dtype = getattr(X, "dtype", np.dtype(object))
    if dtype.kind not in "biuf":
        return np.arange(count_rows(X))

    scaled = Standardizer().fit(X).rescale(X)
    sums = _row_sums(scaled)
    keys = np.round(sums - sums.mean(), _TIED_DIGITS)
    return np.argsort(keys, kind="stable")


def _row_sums(X: Data) -> Array:
    if sparse.issparse(X):
        return np.ravel(X.sum(axis=1))
    return np.nansum(X, axis=1)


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
    weights: Array,
    size: int,
    strata: Array | None = None,
    seed: Seed = None,
) -> tuple[Array, Array]:
    """Return about ``size`` sorted rows of positive weight, and their new weights.

    A rare class keeps more than its share of rows, at a lower weight, so it is still measured.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]

    if strata is None:
        strata = np.zeros(len(weights), dtype=int)
    weights = weights[rows]
    _, strata, counts = np.unique(strata[rows], return_inverse=True, return_counts=True)

    proportional = counts * size // len(rows)
    guaranteed = int(_RARE_SHARE * size) // len(counts) + 1
    quotas = np.maximum(proportional, guaranteed)

    rng = check_random_state(0 if seed is None else seed)
    keys = sampling_keys(rng.random_sample(len(rows)), weights)
    order = np.argsort(keys)
    by_stratum = [order[strata[order] == k][:quota] for k, quota in enumerate(quotas)]
    kept = np.sort(np.concatenate(by_stratum))

    # The sample keeps its own total weight, which is shared out as the rows represent others.
    totals = np.bincount(strata, weights)
    represented = represented_weights(keys[kept], weights[kept], strata[kept], totals)
    return rows[kept], represented * weights[kept].sum() / totals.sum()


def typical_weight(weights: Array, strata: Array | None = None) -> float:
    """Return the weight of a row that matters, which is the natural unit of 1 / C.

    It is the total over Kish's effective number of rows. Counting that within each class makes
    it the plain mean where only classes are weighted.
    """
    if strata is None:
        strata = np.zeros(len(weights), dtype=int)

    used = weights > 0
    codes = strata[used] - strata.min()
    shares = weights[used] / weights.max()  # whose squares cannot overflow

    sums = np.bincount(codes, shares)
    squares = np.bincount(codes, shares**2)
    present = squares > 0
    effective_rows = (sums[present] ** 2 / squares[present]).sum()
    return float(weights.sum() / effective_rows)
