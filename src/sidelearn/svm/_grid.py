"""Held-out scores of an RBF SVM over a grid of C and gamma."""

import numpy as np
from scipy import sparse

from sidelearn._core.search import Search
from sidelearn._data.copies import number_equal_rows
from sidelearn._data.rows import Rows
from sidelearn._data.splits import typical_weight
from sidelearn._runtime import parallel_map, require_memory
from sidelearn._solvers.kernels import LINEAR, gram, rbf, reference_gamma, squared_distances
from sidelearn._typing import Array, Splits
from sidelearn.svm._path import DualSolver

MAX_TUNING_ROWS = 3000  # their kernel takes 36 MB, and more rows seldom change the choice
_MAX_CLASSES = 1000  # the work grows with the number of their pairs


def default_grid(rows: Rows, kernel: str = "rbf") -> tuple[Array, Array]:
    """Return powers of two for C and gamma, with more widths the more labelled rows there are.

    A few rows cannot tell extreme widths apart, and pick them by chance. The narrowest useful
    kernel spans the gap between neighbours, whose square shrinks as rows ** (-2 / columns).
    """
    weights = rows.weights
    gamma = reference_gamma(rows.X, weights)
    Cs = 2.0 ** np.arange(-1, 9) / typical_weight(weights, rows.y)
    if kernel == "linear":
        return Cs * gamma / 2, np.array([LINEAR])
    octaves = np.log2(np.count_nonzero(weights[rows.labeled]))
    widest = int(np.clip(octaves - 4, 3, 5))
    narrowest = int(np.clip(2 * octaves / rows.X.shape[1] - 2, 3, 9))
    return Cs, 2.0 ** np.arange(-widest, narrowest + 1) * gamma


def held_out_scores(
    search: Search, Cs: Array, gammas: Array, *, n_jobs: int | None = None, verbose: int = 0
) -> list[Array]:
    """Return per split the (cells, test rows, classes) scores, gamma varying fastest.

    Classes meet one against one, and a class scores its worst decision value against another.
    """
    X = search.rows.X
    codes = search.rows.y
    n_classes = search.rows.n_classes
    _check_size(search, len(Cs) * len(gammas))
    first, merged = _merge_duplicates(X, codes)
    X = X[first]
    distances = squared_distances(X, dtype=np.float32)
    folds = [
        (np.bincount(merged[train], search.rows.weights[train], len(first)), merged[test])
        for train, test in search.splits
    ]
    rising, position = np.unique(Cs, return_inverse=True)
    by_gamma = parallel_map(
        _scores_at_gamma,
        [(X, distances, gamma, codes[first], n_classes, folds, rising) for gamma in gammas],
        n_jobs=n_jobs,
        verbose=verbose,
        label="Tuning",
        prefer="threads",
    )
    return [
        np.stack(split, axis=1)[position].reshape(-1, *split[0].shape[1:])
        for split in zip(*by_gamma, strict=True)
    ]


def _check_size(search: Search, n_cells: int) -> None:
    n_classes = search.rows.n_classes
    remedy = "Merge rare classes, or use ELMClassifier; if y is a quantity, use a regressor."
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the SVM takes at most {_MAX_CLASSES:,}. {remedy}"
        )
    n_tested = sum(len(test) for _, test in search.splits)
    job = f"Tuning an SVM on {n_classes:,} classes"
    require_memory(16 * n_cells * n_tested * n_classes, job, remedy)


def _merge_duplicates(X: Array, codes: Array) -> tuple[Array, Array]:
    """Return the first of each set of equal labelled rows, and every row's place among them.

    Equal rows act as one row with their summed weight, and make a slow, singular problem apart.
    """
    table = np.column_stack([number_equal_rows(X) if sparse.issparse(X) else X, codes])
    keys = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[merged]


def _scores_at_gamma(
    X: Array, distances: Array, gamma: float, codes: Array, n_classes: int, folds: Splits, Cs: Array
) -> list[Array]:
    K = gram(X, LINEAR) if gamma == LINEAR else rbf(distances, gamma)
    if n_classes > 2:
        from sidelearn.svm._one_vs_one import worst_decisions

        train = np.arange(len(K))
        return [worst_decisions(K, train, codes, w, test, Cs, n_classes) for w, test in folds]
    # The first row's class is the positive one, so that the classes' names cannot matter.
    labels = np.where(codes == codes[0], 1.0, -1.0)
    signs = np.where(np.arange(2) == codes[0], 1.0, -1.0)
    solver = DualSolver(K)
    return [solver.path(labels, w, Cs)[1][:, test, None] * signs for w, test in folds]
