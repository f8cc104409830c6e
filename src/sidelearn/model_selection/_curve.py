"""The arms of `compare_privileged` at several training sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from sidelearn._core.report import Report, Table
from sidelearn._runtime import import_extra
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.model_selection._compare import privileged_arms
from sidelearn.model_selection._metrics import own_metric, require_one_metric
from sidelearn.model_selection._paired import PairedScores
from sidelearn.model_selection._plots import plot_gains, plot_scores, two_panels
from sidelearn.model_selection._report import difference_table
from sidelearn.model_selection._statistics import Difference
from sidelearn.model_selection._study import Study, require_privileged


@dataclass(repr=False, eq=False)
class PrivilegedLearningCurve(Report):
    """The result of `privileged_learning_curve`.

    Attributes
    ----------
    train_sizes : ndarray of shape (n_sizes,)
        The numbers of labelled training rows.
    scores : dict of str to ndarray of shape (n_sizes, n_splits)
        The scores, by arm.
    metric : str
        The name of the score.
    gains : dict of str to ndarray of shape (n_sizes, 4)
        By arm, its paired gain over "standard": ``mean, low, high, p_value``.
    shares : ndarray of shape (n_splits,) or None
        The splits' weights in a mean, if their test sets differ much in size.
    """

    train_sizes: Array
    scores: dict[str, Array]
    metric: str = "score"
    gains: dict[str, Array] | None = None
    shares: Array | None = field(default=None, kw_only=True)

    def _means(self) -> dict[str, Array]:
        return {arm: np.average(scores, 1, self.shares) for arm, scores in self.scores.items()}

    def _tables(self) -> list[Table]:
        sizes = list(map(str, self.train_sizes))
        columns = [[f"{mean:.4g}" for mean in means] for means in self._means().values()]
        rows = [list(row) for row in zip(sizes, *columns, strict=True)]
        tables = [[[f"{self.metric} by training rows", *self.scores], *rows]]
        if self.gains is not None:
            gains = dict(zip(sizes, map(Difference._make, self.gains["lupi"]), strict=True))
            tables.append(difference_table("lupi - standard", gains))
        return tables

    def to_frame(self) -> Any:
        """Return a pandas table of mean scores, by training size and arm."""
        frame = import_extra("pandas", "examples").DataFrame(self._means(), index=self.train_sizes)
        return frame.rename_axis("train_size")

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's mean score against the training size, and return those axes.

        Without ``ax``, the new figure has `plot_gain` below.
        """
        if ax is None:
            ax, below = two_panels()
            self.plot_gain(below).get_legend().remove()
        return plot_scores(self.train_sizes, self._means(), self.metric, ax)

    def plot_gain(self, ax: Any = None) -> Any:
        """Draw each arm's paired gain over "standard", with its interval; return the axes."""
        means = self._means()
        standard = means.pop("standard")
        gains = {arm: mean - standard for arm, mean in means.items()}
        reaches = {arm: found[:, 2] - found[:, 0] for arm, found in (self.gains or {}).items()}
        return plot_gains(self.train_sizes, gains, reaches, self.metric, ax)


def privileged_learning_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    train_sizes: Sequence[float] = (0.125, 0.25, 0.5, 1.0),
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedLearningCurve:
    """Score the four arms of `compare_privileged` at several training sizes.

    A gain from privileged data usually fades as rows are added.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor whose ``fit`` takes ``X_priv``, or ``SynergySurvival``; or a
        pipeline, search or other wrapper around one.
    X : table, array-like or sparse matrix of shape (n_samples, n_features)
        Standard features.
    y : array-like of shape (n_samples,)
        Target. A row where it is missing, or marked as the estimator's ``unlabeled`` says, is
        never tested, and joins the training sets.
    X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,)
        Privileged features, row for row with ``X``.
    train_sizes : sequence of int or float, default=(0.125, 0.25, 0.5, 1.0)
        Numbers of labelled rows, or as floats, shares of the smallest training set. The samples
        are nested, and stratified for a classifier. All keep the unlabelled rows.
    cv : int, splitter, list of splits or None, default=None
        Splits the labelled rows. A number gives so many shuffled folds, stratified for a
        classifier. None is five such folds, repeated three times. A list numbers all rows.
    scoring : str, scorer or None, default=None
        Higher is better. None is the estimator's own score: accuracy, R², concordance, or a
        search's metric.
    sample_weight : array-like of shape (n_samples,), optional
        Weighs each row in every final estimator's fit, and in every score.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side of every split, outer and inner.
    test : {"auto", "rows", "splits"}, default="auto"
        Whether intervals come from each row's paired score, or more cautiously from each split's.
        "auto" is "rows" for the metrics that allow it.
    n_jobs : int or None, default=None
        Fits run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the splits, the shuffles, and whatever in an estimator has no seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    PrivilegedLearningCurve

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> from sidelearn.model_selection import privileged_learning_curve
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> curve = privileged_learning_curve(
    ...     KTLUPIClassifier(), X, y, X_priv=X_priv, train_sizes=[20, 40], cv=3, random_state=0
    ... )
    >>> curve.scores["lupi"].shape
    (2, 3)
    """
    require_privileged(estimator, X_priv)
    require_one_metric(scoring)
    scoring = own_metric(estimator) if scoring is None else scoring
    by_row = {"X_priv": X_priv, "sample_weight": sample_weight, "groups": groups}
    study = Study.plan(estimator, X, y, cv, scoring, test, random_state, **by_row)
    sizes, samples = _nested_samples(study, train_sizes)
    trials = study.run(privileged_arms(estimator), list(chain(*samples)), n_jobs, verbose)

    (metric,) = study.metrics
    by_size = []
    for k, splits in enumerate(samples):
        part = slice(k * len(splits), (k + 1) * len(splits))
        of_size = {arm: found[part] for arm, found in trials.items()}
        by_size.append(PairedScores(**study.scores(of_size, splits, metric)))
    scores = {arm: np.array([paired.scores[arm] for paired in by_size]) for arm in trials}
    gains = {
        arm: np.array([paired.difference(arm, "standard") for paired in by_size])
        for arm in trials
        if arm != "standard"
    }
    return PrivilegedLearningCurve(sizes, scores, metric, gains, shares=by_size[0].shares)


def _nested_samples(study: Study, train_sizes: Sequence[float]) -> tuple[Array, list[Splits]]:
    """Return the sizes in rows, and for each the splits with their training sets cut to it."""
    labeled = study.rows.labeled
    most = min(labeled[train].sum() for train, _ in study.splits)
    sizes = np.unique([n if isinstance(n, Integral) else round(n * most) for n in train_sizes])
    if not (sizes.size and 2 <= sizes[0] <= sizes[-1] <= most):
        raise ValueError(
            f"train_sizes comes to {sizes.tolist()} rows. Give sizes from 2 to {most}, the "
            "smallest training set, or shares of it up to 1.0."
        )
    samples: list[Splits] = [[] for _ in sizes]
    for train, test in study.splits:
        known = train[labeled[train]]
        known = known[_stratified_order(study.rows.strata[known], study.rng)]
        for size, splits in zip(sizes, samples, strict=True):
            splits.append((np.sort(np.append(known[:size], train[~labeled[train]])), test))
    return sizes, samples


def _stratified_order(strata: Array, rng: np.random.RandomState) -> Array:
    """Return a random order of rows, any start of which has each class in about its share."""
    places = np.empty(len(strata))
    for label, count in zip(*np.unique(strata, return_counts=True), strict=True):
        places[strata == label] = rng.permutation(count) / count
    return np.argsort(places, kind="stable")
