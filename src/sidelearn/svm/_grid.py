"""The SVM's grid of C and gamma: its default extent, and the held-out scores of all its cells.

For each gamma the kernel is computed once. On each split the SVM is then solved for all values of
C, as a path (`sidelearn._solvers.svm`). One SVM is fitted for each pair of classes, and a class's
score is the least of its decision values against the other classes.
"""

import numpy as np
from scipy import sparse

from sidelearn._base.rows import Rows
from sidelearn._base.scorers import Scoring
from sidelearn._base.search import HeldOut, Search, Settings
from sidelearn._runtime import parallel_map, require_memory
from sidelearn._solvers import kernels
from sidelearn._solvers.arrays import join_rows
from sidelearn._solvers.platt import caution
from sidelearn._solvers.scaling import varying_columns
from sidelearn._solvers.svm import DualSolver, worst_decisions
from sidelearn._splitting.copies import number_equal_rows
from sidelearn._splitting.splits import typical_weight
from sidelearn._typing import Array, Grid, Splits

_MAX_CLASSES = 1000  # the work grows with the number of their pairs


def default_grid(rows: Rows, kernel: str = "rbf") -> tuple[Array, Array]:
    """Return powers of two for C and gamma, with more widths the more labelled rows there are.

    A few rows cannot tell extreme widths apart, and pick them by chance. The narrowest useful
    kernel spans the distance between neighbours, whose square shrinks as rows ** (-2 / columns).
    """
    weights = rows.weights
    gamma = kernels.reference_gamma(rows.X, weights)
    Cs = 2.0 ** np.arange(-1, 9) / typical_weight(weights, rows.y)
    if kernel == "linear":
        return Cs * gamma / 2, np.array([kernels.LINEAR])

    octaves = np.log2(np.count_nonzero(weights[rows.labeled]))
    widest = int(np.clip(octaves - 4, 3, 5))
    widest = max(widest, _safest_octave(rows))

    n_varying = len(varying_columns(rows.X, weights))
    narrowest = int(np.clip(2 * octaves / n_varying - 2, 3, 9))
    return Cs, 2.0 ** np.arange(-widest, narrowest + 1) * gamma


def _safest_octave(rows: Rows) -> int:
    """Return 3, or with very small classes up to 5: the halvings of gamma that widen the kernel."""
    counted = rows.labeled & (rows.weights > 0)
    _, codes = np.unique(rows.y[counted], return_inverse=True)
    return 3 + round(2 * caution(codes, 0))


def setting_risks(
    candidates: list[Settings],
    rows: Rows,
    *,
    C: Grid,
    gamma: Grid,
    scoring: Scoring = None,
) -> Array:
    """Return by how many octaves each candidate's default settings are from the safest.

    A wide kernel with a hard margin is nearly the linear SVM, which serves even one label a class.
    With a narrow kernel or a small C, the class of most labels takes every new row. What the user
    gave as ``C``, ``gamma`` or ``scoring``, is searched as given.
    """
    risks = np.zeros(len(candidates))
    if scoring is not None:
        return risks
    octave = _safest_octave(rows)

    if C is None:
        Cs = np.array([candidate["C"] for candidate in candidates])
        below_largest = np.log2(Cs.max() / Cs)
        tolerated = 5 - octave
        risks += np.maximum(below_largest - tolerated, 0)

    if gamma is None and "gamma" in candidates[0]:
        gammas = np.array([candidate["gamma"] for candidate in candidates])
        safest = kernels.reference_gamma(rows.X, rows.weights) / 2**octave
        risks += np.abs(np.log2(gammas / safest))
    return risks


def held_out_scores(
    search: Search,
    Cs: Array,
    gammas: Array,
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> HeldOut:
    """Return per split the (cells, test rows, classes) scores, gamma varying fastest."""
    rows = search.rows
    check_search_size(search, n_cells=len(Cs) * len(gammas))

    distinct, merged = _merge_duplicates(rows.X, rows.y)
    X = rows.X[distinct]
    distances = kernels.squared_distances(X, dtype=np.float32)

    # A fold is the training weight of each distinct row, and the test rows.
    folds = []
    for train, test in search.splits:
        weights = np.bincount(merged[train], rows.weights[train], len(distinct))
        folds.append((weights, merged[test]))

    rising, position = np.unique(Cs, return_inverse=True)
    codes = rows.y[distinct]
    by_gamma = parallel_map(
        _scores_at_gamma,
        [(X, distances, gamma, codes, rows.n_classes, folds, rising) for gamma in gammas],
        n_jobs=n_jobs,
        verbose=verbose,
        label="Tuning",
        prefer="threads",
    )

    held_out = []
    for of_split in zip(*by_gamma, strict=True):
        scores = np.stack(of_split, axis=1)[position]  # by C, gamma, test row and class
        held_out.append(scores.reshape(-1, *scores.shape[2:]))
    return held_out


def refit_scores(
    search: Search,
    candidates: list[Settings],
    candidate: int,
    split: int,
    X: Array,
) -> Array:
    """Fit one candidate to the training rows of one split, and return its scores for ``X``."""
    settings = candidates[candidate]
    train = search.rows[search.splits[split][0]]
    K = kernels.gram(join_rows([train.X, X]), settings["gamma"])

    (scores,) = worst_decisions(
        K,
        train=np.arange(len(train)),
        codes=train.y,
        weights=train.weights,
        test=np.arange(len(train), len(K)),
        Cs=np.array([settings["C"]]),
        n_classes=train.n_classes,
    )
    return scores


def check_search_size(search: Search, n_cells: int) -> None:
    """Refuse a search with too many classes for the time or the memory."""
    n_classes = search.rows.n_classes
    remedy = "Merge rare classes, or use ELMClassifier; if y is a quantity, use a regressor."
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes; the SVM takes at most {_MAX_CLASSES:,}. {remedy}"
        )

    n_tested = sum(len(test) for _, test in search.splits)
    n_bytes = 16 * n_cells * n_tested * n_classes  # two copies of the scores
    require_memory(n_bytes, f"Tuning an SVM on {n_classes:,} classes", remedy)


def _merge_duplicates(X: Array, codes: Array) -> tuple[Array, Array]:
    """Return the first of each set of equal labelled rows, and every row's place among them.

    Equal rows act as one row with their summed weight, and make a slow, singular problem apart.
    """
    if sparse.issparse(X):
        X = number_equal_rows(X)
    table = np.ascontiguousarray(np.column_stack([X, codes]))

    row_bytes = table.shape[1] * table.itemsize
    keys = table.view(f"V{row_bytes}").ravel()
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)

    rank_of_first = first.argsort().argsort()
    return np.sort(first), rank_of_first[merged]


def _kernel(X: Array, distances: Array, gamma: float) -> Array:
    if gamma == kernels.LINEAR:
        return kernels.gram(X, gamma)
    return kernels.rbf(distances, gamma)


def _scores_at_gamma(
    X: Array,
    distances: Array,
    gamma: float,
    codes: Array,
    n_classes: int,
    folds: Splits,
    Cs: Array,
) -> list[Array]:
    """Return for each fold the (rising C, test rows, classes) scores."""
    K = _kernel(X, distances, gamma)
    if n_classes > 2:
        everyone = np.arange(len(K))
        return [
            worst_decisions(K, everyone, codes, weights, test, Cs, n_classes)
            for weights, test in folds
        ]

    # The first row's class is the positive one, so that the classes' names cannot matter.
    labels = np.where(codes == codes[0], 1.0, -1.0)
    signs = np.where(np.arange(2) == codes[0], 1.0, -1.0)
    solver = DualSolver(K)

    scores = []
    for weights, test in folds:
        _, decisions = solver.path(labels, weights, Cs)
        scores.append(decisions[:, test, None] * signs)
    return scores
