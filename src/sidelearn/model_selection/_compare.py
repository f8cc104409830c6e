"""Does the privileged data help? Four arms, scored on the same splits."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring as resolve_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from sidelearn._checks.features import take_rows
from sidelearn._checks.parameters import check_scoring
from sidelearn._core.children import draw_seed, is_search, seeded_clone
from sidelearn._core.held_out import fold_units
from sidelearn._core.reader import read_rows
from sidelearn._core.rows import Rows
from sidelearn._core.splits import check_cv, deal_folds, folds_as_splits
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.model_selection._arms import ARMS, Arm, final_estimator, fit_arm, score_rows
from sidelearn.model_selection._results import PrivilegedComparison, PrivilegedLearningCurve

_DEFAULT_REPEATS = 3


def compare_privileged(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    cv: Any = None,
    scoring: Any = None,
    groups: Data = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedComparison:
    """Test whether privileged data improves an estimator, against two controls and a ceiling.

    The estimator is fitted and tuned four ways on each split:

    - "standard": without ``X_priv``. For SKT that is still an ensemble.
    - "lupi": with it.
    - "shuffled": with its training rows permuted, which keeps the method but not the information.
    - "all_features": with its columns appended to the final estimator's ``X``, also at test time.

    Parameters
    ----------
    estimator : estimator
        A LUPI classifier or regressor, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Standard features.
    y : array-like of shape (n_samples,)
        Target.
    X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,)
        Privileged features, row for row with ``X``.
    cv : int, splitter, list of (train, test) or None, default=None
        A number gives so many shuffled folds, stratified for a classifier. None is five such
        folds, repeated three times.
    scoring : str, scorer or None, default=None
        Higher is better. None is the estimator's own score: accuracy, R², or a search's metric.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side of every split, outer and inner.
    n_jobs : int or None, default=None
        Fits run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the splits, the shuffles, and whatever in ``estimator`` has no seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    PrivilegedComparison
        Print it for a table and a verdict.

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> from sidelearn.model_selection import compare_privileged
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> result = compare_privileged(KTLUPIClassifier(), X, y, X_priv=X_priv, cv=4, random_state=0)
    >>> list(result.scores)
    ['standard', 'lupi', 'shuffled', 'all_features']
    >>> result.helps
    False
    """
    rng = check_random_state(random_state)
    rows = _read(estimator, X, y, X_priv, groups)
    splits = _outer_splits(cv, rows, rng)
    scores, transfers = _run(estimator, rows, splits, scoring, rng, n_jobs, verbose)
    return PrivilegedComparison(
        scores,
        test_to_train=float(np.mean([len(test) / len(train) for train, test in splits])),
        metric=_metric_name(estimator, scoring),
        transfer_scores=transfers,
    )


def privileged_learning_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    train_sizes: Sequence[float] = (0.125, 0.25, 0.5, 1.0),
    cv: Any = None,
    scoring: Any = None,
    groups: Data = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedLearningCurve:
    """Score the four arms of `compare_privileged` at several training sizes.

    A gain from privileged data usually fades as rows are added.

    Parameters
    ----------
    estimator : estimator
        A LUPI classifier or regressor, or a pipeline or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Standard features.
    y : array-like of shape (n_samples,)
        Target.
    X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,)
        Privileged features, row for row with ``X``.
    cv : int, splitter, list of (train, test) or None, default=None
        A number gives so many shuffled folds, stratified for a classifier. None is five such
        folds, repeated three times.
    scoring : str, scorer or None, default=None
        Higher is better. None is the estimator's own score: accuracy, R², or a search's metric.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side of every split, outer and inner.
    n_jobs : int or None, default=None
        Fits run at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the splits, the shuffles, and whatever in ``estimator`` has no seed.
    verbose : int, default=0
        Whether to show a progress bar.
    train_sizes : sequence of int or float, default=(0.125, 0.25, 0.5, 1.0)
        Numbers of rows, or as floats, shares of the smallest training set. The samples are
        nested, and stratified for a classifier.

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
    rng = check_random_state(random_state)
    rows = _read(estimator, X, y, X_priv, groups)
    strata = rows.strata
    splits = _outer_splits(cv, rows, rng)
    most = min(len(train) for train, _ in splits)
    sizes = np.unique([n if isinstance(n, Integral) else round(n * most) for n in train_sizes])
    if not (sizes.size and 2 <= sizes[0] <= sizes[-1] <= most):
        raise ValueError(
            f"train_sizes comes to {sizes.tolist()} rows. Give sizes from 2 to {most}, the "
            "smallest training set, or shares of it up to 1.0."
        )
    ordered = [(train[_stratified_order(strata[train], rng)], test) for train, test in splits]
    samples = [(np.sort(train[:size]), test) for size in sizes for train, test in ordered]
    scores, _ = _run(estimator, rows, samples, scoring, rng, n_jobs, verbose)
    by_size = {arm: values.reshape(len(sizes), -1) for arm, values in scores.items()}
    return PrivilegedLearningCurve(sizes, by_size, _metric_name(estimator, scoring))


def _read(estimator: Any, X: Data, y: Data, X_priv: Data, groups: Data) -> Rows:
    final_estimator(estimator)
    if X_priv is None:
        raise ValueError(
            "X_priv is None, so there is nothing to compare. Pass the privileged features."
        )
    target: Any = "labels" if is_classifier(estimator) else "value"
    return read_rows(X, y, target=target, X_priv=X_priv, groups=groups, form="raw")


def _outer_splits(cv: Any, rows: Rows, rng: np.random.RandomState) -> Splits:
    repeats = _DEFAULT_REPEATS if cv is None else 1
    cv = check_cv(cv)
    strata = rows.strata
    groups = rows.groups
    if isinstance(cv, int):
        count, unit = (len(strata), "rows") if groups is None else (groups.max() + 1, "groups")
        if count < cv:
            raise ValueError(f"cv has {cv} folds, more than the {count} {unit}. Lower it.")
        units = fold_units(rows, cv)
        dealt = [deal_folds(strata, units, cv, rng) for _ in range(repeats)]
        return [split for folds in dealt for split in folds_as_splits(folds)]
    splits = list(cv.split(rows.X, rows.labels, groups)) if hasattr(cv, "split") else cv
    if len(splits) < 2:
        raise ValueError("cv gives one split, which shows no spread. Use at least two.")
    if groups is not None and any(
        np.isin(groups[test], groups[train]).any() for train, test in splits
    ):
        raise ValueError("cv puts rows of one group on both sides. Pass a number, or GroupKFold.")
    return splits


def _stratified_order(strata: Array, rng: np.random.RandomState) -> Array:
    """Return a random order of rows, any start of which has each class in about its share."""
    places = np.empty(len(strata))
    for label, count in zip(*np.unique(strata, return_counts=True), strict=True):
        places[strata == label] = rng.permutation(count) / count
    return np.argsort(places, kind="stable")


def _run(
    estimator: Any,
    rows: Rows,
    splits: Splits,
    scoring: Any,
    rng: np.random.RandomState,
    n_jobs: int | None,
    verbose: int,
) -> tuple[dict[str, Array], dict[str, float]]:
    """Return the scores by arm, and the mean held-out R² of each privileged column."""
    check_scoring(scoring)
    seeds = [draw_seed(rng) for _ in splits]
    tasks = [
        (estimator, rows, *split, arm, scoring, seed)
        for split, seed in zip(splits, seeds, strict=True)
        for arm in ARMS
    ]
    results = parallel_map(_score_arm, tasks, n_jobs=n_jobs, verbose=verbose, label="Comparing")
    table = np.array([score for score, _ in results]).reshape(len(splits), len(ARMS))
    if not np.isfinite(table).all():
        raise ValueError(
            "scoring is undefined on a test set, as AUC is where one class is absent. Use fewer "
            "folds in cv, or another metric."
        )
    measured: dict[str, list[float]] = {}
    for _, transfer in results[ARMS.index("lupi") :: len(ARMS)]:
        for name, r2 in transfer.items():
            measured.setdefault(name, []).extend([r2] if np.isfinite(r2) else [])
    means = {name: float(np.mean(values or np.nan)) for name, values in measured.items()}
    return dict(zip(ARMS, table.T.copy(), strict=True)), means


def _score_arm(
    estimator: Any, rows: Rows, train: Array, test: Array, arm: str, scoring: Any, seed: int
) -> tuple[float, dict[str, float]]:
    model = seeded_clone(estimator, seed)
    model.set_params(
        **{name: False for name in model.get_params() if name.split("__")[-1] == "verbose"}
    )
    training = rows[train]
    if arm == "shuffled":
        order = np.random.RandomState(seed).permutation(len(training))
        training = replace(training, X_priv=take_rows(training.X_priv, order))
    with config_context(enable_metadata_routing=False):
        fitted = fit_arm(model, training, arm)
        tested = Arm(fitted.final, rows, arm).adopt(fitted)
        scorer = resolve_scorer(tested, _own_scoring(estimator) if scoring is None else scoring)
        score = score_rows(scorer, tested, test[:, None], rows.labels[test])
    return score, getattr(fitted.final, "transfer_scores_", {})


def _own_scoring(estimator: Any) -> Any:
    """Return the metric that an estimator's ``score`` uses; None for accuracy or R²."""
    if isinstance(estimator, Pipeline):
        return _own_scoring(estimator.steps[-1][1])
    if not is_search(estimator):
        return None
    if not isinstance(estimator.scoring, dict | list | tuple | set):
        return estimator.scoring
    if not isinstance(estimator.refit, str):
        raise ValueError("The search has several metrics and refit names none. Pass scoring.")
    if isinstance(estimator.scoring, dict):
        return estimator.scoring[estimator.refit]
    return estimator.refit


def _metric_name(estimator: Any, scoring: Any) -> str:
    scoring = _own_scoring(estimator) if scoring is None else scoring
    if scoring is None:
        return "accuracy" if is_classifier(estimator) else "r2"
    return scoring if isinstance(scoring, str) else "score"
