"""Class balance: how many of the unlabelled rows each class may get, in T-ELM and the T-SVM.

Without such bounds, the objective is often least when nearly all rows get one class. By default
they lie around the classes' shares p of the labelled rows, unless `estimate_shares` finds label
shift: that the unlabelled rows have other shares.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import or_ones
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._typing import Array


class Shares(NamedTuple):
    """An estimate of each class's share of the unlabelled rows."""

    mean: Array
    errors: Array  # standard errors


class Balance(NamedTuple):
    """The least and greatest count of each class, and the share to expect."""

    lower: Array
    upper: Array
    shares: Array

    @classmethod
    def around(cls, shares: Array, tolerance: Array | float, n_rows: int) -> "Balance":
        lower = np.floor(np.maximum(shares - tolerance, 0) * n_rows + 1e-9)
        upper = np.ceil(np.minimum(shares + tolerance, 1) * n_rows - 1e-9)
        return cls(lower.astype(np.int64), upper.astype(np.int64), shares)

    def with_more_rows(self, n_rows: int) -> "Balance":
        """Return the balance after adding rows that are in the expected shares."""
        added = Balance.around(self.shares, 0.0, n_rows)
        return Balance(self.lower + added.lower, self.upper + added.upper, self.shares)

    def holds(self, labelings: Array) -> Array:
        """Tell which rows of a (labellings, rows) array keep the balance."""
        counts = (labelings[..., None] == np.arange(len(self.lower))).sum(axis=-2)
        return ((counts >= self.lower) & (counts <= self.upper)).all(axis=-1)

    def assign(self, scores: Array) -> Array:
        """Label rows by their class scores, moving the least sure ones until the balance holds."""
        n_rows, n_classes = scores.shape
        labels = scores.argmax(axis=1)
        scores = scores.astype(np.float64)
        while (excess := np.bincount(labels, minlength=n_classes) - self.upper).max() > 0:
            rows = np.flatnonzero(labels == excess.argmax())
            others = np.where(excess < 0, scores[rows], -np.inf)
            loss = scores[rows, excess.argmax()] - others.max(axis=1)
            moved = np.argsort(loss, kind="stable")[: excess.max()]
            labels[rows[moved]] = others[moved].argmax(axis=1)
        while (spare := np.bincount(labels, minlength=n_classes) - self.lower).min() < 0:
            rows = np.flatnonzero(spare[labels] > 0)
            loss = scores[np.arange(n_rows), labels] - scores[:, spare.argmin()]
            count = min(-spare.min(), spare[spare > 0].min())
            labels[rows[np.argsort(loss[rows], kind="stable")[:count]]] = spare.argmin()
        return labels


def class_balance(setting: Any, rows: Rows) -> Balance:
    """Read the ``class_balance`` parameter, or estimated `Shares`, for rows of positive weight."""
    n_labeled = int(rows.labeled.sum())
    # Weights say how much an error costs, not how common a class is.
    shares = np.bincount(rows.y[rows.labeled], minlength=rows.n_classes) / n_labeled
    n_unlabeled = len(rows) - n_labeled
    if setting is None:
        return Balance.around(shares, 1.0 * (shares > 0), n_unlabeled)
    if isinstance(setting, str) and setting == "auto":
        setting = Shares(shares, np.sqrt(shares * (1 - shares) / n_labeled))
    if isinstance(setting, Shares):
        shares, errors = setting
        # The cap lets one label a class give 75/25, but no class take every row.
        band = Balance.around(shares, np.minimum(2 * errors, 0.27), n_unlabeled)
        # A class that has a label is never left without rows.
        return band._replace(lower=np.maximum(band.lower, (shares * n_unlabeled / 4).astype(int)))
    return Balance.around(_given_shares(setting, rows.classes.tolist()), 0.0, n_unlabeled)


def _given_shares(setting: Any, names: list[Any]) -> Array:
    if isinstance(setting, Mapping) or hasattr(setting, "iloc"):
        by_class = dict(setting.items())
        if set(by_class) != set(names):
            raise ValueError(f"class_balance names {list(by_class)}. Name the classes, {names}.")
        setting = [by_class[name] for name in names]
    shares = np.asarray(setting)
    if shares.shape != (len(names),) or shares.dtype.kind not in "iuf":
        raise ValueError(
            f"class_balance must be 'auto', None, or one share for each of the classes {names}, "
            f"as a dict or in that order, not {setting!r}."
        )
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise ValueError(
            f"The shares in class_balance must be at least 0 and sum to 1, but are "
            f"{shares.tolist()}. Divide counts by their total."
        )
    return shares / shares.sum()


def correct_label_shift(model: Any, rows: Rows) -> tuple[Rows, Any]:
    """Return the rows and the ``class_balance`` with which to fit the estimator ``model``.

    Under a shift to shares q, each labelled row is weighted by q / p of its class, so that the
    settings, the boundary and the probabilities are those of the unlabelled rows' shares.
    """
    is_auto = isinstance(model.class_balance, str) and model.class_balance == "auto"
    is_supervised = rows.labeled.all() or np.array_equal(np.ravel(model.C_unlabeled), [0])
    if not is_auto or is_supervised or (shares := estimate_shares(rows)) is None:
        return rows, model.class_balance
    ratios = shares.mean * rows.labeled.sum() / np.bincount(rows.y[rows.labeled])
    weights = or_ones(rows.sample_weight, len(rows)) * np.where(rows.labeled, ratios[rows.y], 1)
    rows = replace(rows, sample_weight=weights)
    return rows.with_class_weight("balanced") if model.class_weight == "balanced" else rows, shares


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
    groups = rows[rows.labeled].group_codes()
    members = [np.flatnonzero(codes == k) for k in range(rows.n_classes)]
    # The rows of a group, and the copies of a row, count once.
    distinct = [part[np.unique(groups[part], return_index=True)[1]] for part in members]
    sizes = [len(part) for part in distinct]
    if min(sizes) < 2:  # none would be left to score the other
        return None
    f = _class_probabilities(rows, distinct, groups)[:, 1:]  # the first follows from the others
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
    # Unequal counts of labels are mostly a random sample, so it takes more to overrule them.
    t_null, min_log_bayes_factor = (0.0, 1.0) if np.ptp(counts) <= 1 else (1 / len(codes), 3.0)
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
    Z = RobustScaler().fit(rows.X).transform(rows.X)
    labeled = np.flatnonzero(rows.labeled)
    scores = np.empty((len(rows), rows.n_classes))
    for k, part in enumerate(distinct):
        anchors = part[:: 1 + len(part) // 100]  # enough rows to stand for the class
        counted = np.ones((len(rows), len(anchors)), dtype=bool)
        counted[labeled] = groups[:, None] != groups[anchors]
        distances = euclidean_distances(Z, Z[labeled[anchors]]) + 0.1  # so that its log is finite
        scores[:, k] = -np.log(distances).mean(axis=1, where=counted)
    platt = PlattScaler().fit(scores[labeled], rows.y[labeled], np.ones(len(labeled)))
    return platt.predict_proba(scores)
