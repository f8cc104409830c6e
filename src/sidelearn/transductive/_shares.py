"""The classes' shares of the unlabelled rows, under ``class_balance="auto"``.

The shares of the labels are a first guess, but people label equally many rows of each class, or add
a class with one label. So the unlabelled rows can overrule them in two ways:

- `separating_scores` finds that each row plainly lies with one class. Then the rows are counted.
- `estimate_shares` finds label shift: that overlapping classes are mixed in other shares.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from sidelearn._base.rows import Rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import densify, or_ones
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._typing import Array
from sidelearn.transductive._balance import Shares, label_shares

_SCALING_ROWS = 700
_MAX_ANCHORS = 100  # labelled rows that stand for a class

# Where classes overlap, the 5% quantile of the margins is a seventh of their median, or less.
_LOW_QUANTILE = 0.05
_MIN_GAP = 0.22
_MIN_GAP_ROWS = 30  # fewer leave a gap by chance
_MAX_MARGIN = 1.5  # over the labelled rows'; rows with more all lie beyond the labels, on one side
_COUNT_ERROR = 0.01  # of a share that was counted


@dataclass(frozen=True)
class Expectation:
    """What is expected of the unlabelled rows.

    Attributes
    ----------
    rows : Rows
        Under a shift from shares p to q, each labelled row is weighted by q / p of its class. The
        settings, the boundary and the probabilities are then those of the unlabelled rows.
    setting : Shares, or the ``class_balance`` parameter
    separating_scores : ndarray of shape (n_rows, n_classes) or None
        If the classes are separate, the scores that show it.
    """

    rows: Rows
    setting: Any
    separating_scores: Array | None = None


def expect_shares(rows: Rows, *, setting: Any, class_weight: Any, C_unlabeled: Any) -> Expectation:
    """Determine the shares. The keywords are the estimator's; ``setting`` is ``class_balance``."""
    is_auto = isinstance(setting, str) and setting == "auto"
    is_supervised = rows.labeled.all() or np.array_equal(np.ravel(C_unlabeled), [0])
    if not is_auto or is_supervised:
        return Expectation(rows, setting)

    scaled = robustly_scaled(rows)
    scores = separating_scores(scaled)
    if scores is not None:
        found = scores[~rows.labeled].argmax(axis=1)
        shares = np.bincount(found, minlength=rows.n_classes) / len(found)
        return Expectation(rows, Shares(shares, np.full(rows.n_classes, _COUNT_ERROR)), scores)

    estimated = estimate_shares(scaled)
    if estimated is None:
        return Expectation(rows, setting)

    ratios = estimated.mean / label_shares(rows).mean
    factors = np.where(rows.labeled, ratios[rows.y], 1)
    rows = replace(rows, sample_weight=or_ones(rows.sample_weight, len(rows)) * factors)
    if class_weight == "balanced":
        rows = rows.with_class_weight("balanced")
    return Expectation(rows, estimated)


def robustly_scaled(rows: Rows) -> Rows:
    """Return the rows in the units in which distances are measured here."""
    X = rows.X.astype(np.float64, copy=False)
    scaler = RobustScaler().fit(X[:: 1 + len(rows) // _SCALING_ROWS])
    return rows.with_features(scaler.transform(X))


def separating_scores(rows: Rows) -> Array | None:
    """Return all rows' class scores if hardly any row lies between two classes, and else None.

    A row's score for a class is its projection on the direction of that class's labelled rows.
    """
    unlabeled = ~rows.labeled
    codes = rows.y[rows.labeled]
    counts = np.bincount(codes, minlength=rows.n_classes)
    if np.count_nonzero(unlabeled) < _MIN_GAP_ROWS or not counts.all():
        return None

    averaging = sparse.csr_array((1 / counts[codes], (codes, np.arange(len(codes)))))
    means = densify(averaging @ rows.X[rows.labeled])
    center = means.mean(axis=0)
    directions = normalize(means - center)
    scores = rows.X @ directions.T - center @ directions.T

    found = scores.argmax(axis=1)
    ordered = np.sort(scores, axis=1)
    margins = ordered[:, -1] - ordered[:, -2]
    low, median = np.quantile(margins[unlabeled], [_LOW_QUANTILE, 0.5])

    has_gap = low > _MIN_GAP * median
    is_like_labels = median < _MAX_MARGIN * np.median(margins[rows.labeled])
    if has_gap and is_like_labels and np.array_equal(found[rows.labeled], codes):
        return scores
    return None


def estimate_shares(rows: Rows) -> Shares | None:
    """Return the posterior of the unlabelled rows' shares q, or None if the labels' may hold.

    If rows were labelled class by class, the unlabelled rows are a mixture of the labelled classes.
    So the mean of any features f over them is ``m = M'q + noise``, where row k of M is the mean of
    f over the labelled rows of class k. With class probabilities as f, solving for q is known as
    the probabilistic adjusted count.

    The noise, of covariance V, is the sampling error of m and M. For the labels' shares p and
    ``P = diag(p) - pp'``, a prior ``q ~ N(p, tP)`` gives the posterior and the evidence in closed
    form. Labelling by class has t = 1/(K + 1), the spread of a flat Dirichlet prior over K classes.
    Its posterior is used if the Bayes factor favours it over labelling at random, for which n
    labels have t = 1/n. Equal counts of labels were chosen, not drawn, so their null hypothesis is
    t = 0.
    """
    codes = rows.y[rows.labeled]
    counts = np.bincount(codes, minlength=rows.n_classes)
    if counts.min() < 2:  # none would be left to score the other
        return None

    # The rows of a group, and the copies of a row, count once.
    groups = rows[rows.labeled].group_codes()
    members = [np.flatnonzero(codes == k) for k in range(rows.n_classes)]
    distinct = [part[np.unique(groups[part], return_index=True)[1]] for part in members]
    sizes = [len(part) for part in distinct]
    if min(sizes) < 2:
        return None

    f = _class_probabilities(rows, distinct, groups)[:, 1:]  # the first follows from the others
    known = f[rows.labeled]
    unknown = f[~rows.labeled]

    p = counts / len(codes)
    P = np.diag(p) - np.outer(p, p)
    M = np.array([known[part].mean(axis=0) for part in members])
    residual = unknown.mean(axis=0) - p @ M

    V = np.cov(unknown.T, bias=True) / len(unknown) + 1e-12 * np.eye(len(p) - 1)
    spread_of_all = np.cov(known.T, bias=True)
    for share, part, size in zip(p, members, sizes, strict=True):
        # A few rows can agree by chance, so one more row has the spread of all classes.
        spread = np.cov(known[part].T, bias=True) + spread_of_all / size
        # Each labelled row enters the others' scores, so the variance of their mean is between
        # once and twice that of independent rows.
        V += 1.5 * share**2 * spread / size

    def log_evidence(t: float) -> float:
        """Return the residual's log density: Student's, since V is itself estimated."""
        S = V + t * M.T @ P @ M
        freedom = sum(sizes) - len(p)
        log_distance = np.log1p(residual @ np.linalg.solve(S, residual) / freedom)
        return -((freedom + len(S)) * log_distance + np.linalg.slogdet(S)[1]) / 2

    t = 1 / (len(p) + 1)
    t_null = 0.0
    min_log_bayes_factor = 1.0
    if np.ptp(counts) > 1:  # mostly a random sample, so it takes more to overrule it
        t_null = 1 / len(codes)
        min_log_bayes_factor = 3.0
    if log_evidence(t) - log_evidence(t_null) < min_log_bayes_factor:
        return None

    gain = np.linalg.solve(V + t * M.T @ P @ M, t * M.T @ P).T
    errors = np.sqrt(t * np.abs(np.diag(P - gain @ M.T @ P)))
    q = np.maximum(p + gain @ residual, errors / 2)  # about the mean of a posterior cut off at 0
    return Shares(q / q.sum(), errors)


def _class_probabilities(rows: Rows, distinct: list[Array], groups: Array) -> Array:
    """Return each row's probabilities, from its mean log distance to each class's labelled rows.

    A labelled row's own group is left out. Nothing is tuned, so a class's labelled and unlabelled
    rows score alike. A tuned model's held-out scores on few labels show shifts that are not there.
    """
    labeled = np.flatnonzero(rows.labeled)
    anchors = np.concatenate([part[:: 1 + len(part) // _MAX_ANCHORS] for part in distinct])
    class_starts = np.searchsorted(rows.y[labeled[anchors]], np.arange(rows.n_classes))

    row_groups = np.full(len(rows), -1)
    row_groups[labeled] = groups

    scores = np.empty((len(rows), rows.n_classes))
    for block in row_blocks(len(rows), 24 * len(anchors)):
        distances = euclidean_distances(rows.X[block], rows.X[labeled[anchors]])
        logs = np.log(distances + 0.1)  # which is finite
        counted = row_groups[block, None] != groups[anchors]

        totals = np.add.reduceat(logs * counted, class_starts, axis=1)
        scores[block] = -totals / np.add.reduceat(counted, class_starts, axis=1, dtype=int)

    platt = PlattScaler().fit(scores[labeled], rows.y[labeled], np.ones(len(labeled)))
    return platt.predict_proba(scores)
