"""Label shift: the classes' shares of the unlabelled rows, where they are not those of the labels.

If rows were labelled class by class, the unlabelled rows are a mixture of the labelled classes in
unknown shares q. So the mean of any features f over them is ``m = M'q + noise``, where row k of M
is the mean of f over the labelled rows of class k. With class probabilities as f, solving for q
is known as the probabilistic adjusted count.

The noise, of covariance V, is the sampling error of m and M. For the labels' shares p and
``P = diag(p) - pp'``, a prior ``q ~ N(p, tP)`` gives the posterior and the evidence in closed form.
Labelling by class has t = 1/(K + 1), the spread of a flat Dirichlet prior over K classes. Its
posterior is used if the Bayes factor favours it over labelling at random, for which n labels
have t = 1/n. Equal counts of labels were chosen, not drawn, so their null hypothesis is t = 0.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from sidelearn._core.search import PlattScaler
from sidelearn._data.labels import or_ones
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._typing import Array, ClassWeight
from sidelearn.transductive import _constants
from sidelearn.transductive._balance import Shares


def correct_label_shift(
    rows: Rows, class_balance: Any, class_weight: ClassWeight, C_unlabeled: Any
) -> tuple[Rows, Any]:
    """Return the rows and the ``class_balance`` to fit with, given the estimator's parameters.

    Under a shift, each labelled row is weighted by q / p of its class, so that the settings, the
    boundary and the probabilities are those of the unlabelled rows' shares.
    """
    is_auto = isinstance(class_balance, str) and class_balance == "auto"
    is_supervised = rows.labeled.all() or np.array_equal(np.ravel(C_unlabeled), [0])
    if not is_auto or is_supervised or (shares := estimate_shares(rows)) is None:
        return rows, class_balance
    ratios = shares.mean * rows.labeled.sum() / np.bincount(rows.y[rows.labeled])
    weights = or_ones(rows.sample_weight, len(rows)) * np.where(rows.labeled, ratios[rows.y], 1)
    rows = replace(rows, sample_weight=weights)
    return rows.with_class_weight("balanced") if class_weight == "balanced" else rows, shares


def estimate_shares(rows: Rows) -> Shares | None:
    """Return the posterior of q, or None if the labels' shares may hold."""
    codes = rows.y[rows.labeled]
    units = rows[rows.labeled].groups_or_copies()
    units = np.arange(len(codes)) if units is None else units
    members = [np.flatnonzero(codes == k) for k in range(rows.n_classes)]
    # The rows of a group, and the copies of a row, count once.
    distinct = [part[np.unique(units[part], return_index=True)[1]] for part in members]
    sizes = [len(part) for part in distinct]
    if min(sizes) < 2:  # none would be left to score the other
        return None
    f = _class_probabilities(rows, distinct, units)[:, 1:]  # the first follows from the others
    known = f[rows.labeled]
    unknown = f[~rows.labeled]

    counts = np.bincount(codes)
    p = counts / len(codes)
    P = np.diag(p) - np.outer(p, p)
    M = np.array([known[part].mean(axis=0) for part in members])
    residual = unknown.mean(axis=0) - p @ M
    V = np.cov(unknown.T, bias=True) / len(unknown) + 1e-12 * np.eye(len(p) - 1)
    for share, part, size in zip(p, members, sizes, strict=True):
        # A few rows can agree by chance, so one more row has the spread of all classes.
        spread = np.cov(known[part].T, bias=True) + np.cov(known.T, bias=True) / size
        V += _constants.LEAVE_OUT_INFLATION * share**2 * spread / size

    def log_evidence(t: float) -> float:
        """Return the residual's log density: Student's, since V is itself estimated."""
        S = V + t * M.T @ P @ M
        freedom = sum(sizes) - len(p)
        surprise = np.log1p(residual @ np.linalg.solve(S, residual) / freedom)
        return -((freedom + len(S)) * surprise + np.linalg.slogdet(S)[1]) / 2

    t = 1 / (len(p) + 1)
    design, t_null = ("equal", 0.0) if np.ptp(counts) <= 1 else ("unequal", 1 / len(codes))
    if log_evidence(t) - log_evidence(t_null) < _constants.MIN_LOG_BAYES_FACTOR[design]:
        return None
    gain = np.linalg.solve(V + t * M.T @ P @ M, t * M.T @ P).T
    errors = np.sqrt(t * np.abs(np.diag(P - gain @ M.T @ P)))
    q = np.maximum(p + gain @ residual, errors / 2)  # about the mean of a posterior cut off at 0
    return Shares(q / q.sum(), errors)


def _class_probabilities(rows: Rows, distinct: list[Array], units: Array) -> Array:
    """Return each row's probabilities, from its mean log distance to each class's labelled rows.

    A labelled row's own unit is left out. Nothing is tuned, so a class's labelled and unlabelled
    rows score alike. A tuned model's held-out scores on few labels show shifts that are not there.
    """
    Z = RobustScaler().fit(rows.X).transform(rows.X)
    labeled = np.flatnonzero(rows.labeled)
    scores = np.empty((len(rows), rows.n_classes))
    for k, part in enumerate(distinct):
        anchors = part[:: 1 + len(part) // _constants.MAX_ANCHORS]
        counted = np.ones((len(rows), len(anchors)), dtype=bool)
        counted[labeled] = units[:, None] != units[anchors]
        distances = euclidean_distances(Z, Z[labeled[anchors]]) + _constants.MIN_DISTANCE
        scores[:, k] = -np.log(distances).mean(axis=1, where=counted)
    platt = PlattScaler().fit(scores[labeled], rows.y[labeled], np.ones(len(labeled)))
    return platt.predict_proba(scores)
