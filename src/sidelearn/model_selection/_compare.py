"""Do the privileged data help, at which sizes and which columns, and do the unlabelled rows?

Each function names its arms, which are variants of one fit. A `Study` trains and tests them all on
the same splits, so their scores can be compared in pairs.
"""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sidelearn._meta.children import is_search
from sidelearn._meta.fitting import final_estimator
from sidelearn._meta.inspection import privileged_parts
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation import features, privileged
from sidelearn._validation.parameters import check_scoring
from sidelearn.model_selection import _results
from sidelearn.model_selection._study import PRIVILEGED_ARMS, Arm, Study, read_study_rows, target_of


def compare_privileged(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    baselines: Mapping[str, Any] | None = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> _results.PrivilegedComparison:
    """Test whether privileged data improves an estimator, by cross-validation against controls.

    The estimator is fitted and tuned four ways on each split:

    - "standard": without ``X_priv``. For SKT that is still an ensemble.
    - "lupi": with it.
    - "shuffled": with its training rows permuted, which keeps the method but not the information.
    - "all_features": with its columns appended to the final estimator's ``X``, also at test time.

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
    baselines : dict of str to estimator, optional
        More arms, such as a forest. They learn from the labelled rows of ``X``, as it is given.
    cv : int, splitter, list of splits or None, default=None
        Splits the labelled rows. A number gives so many shuffled folds, stratified for a
        classifier. None is five such folds, repeated three times. A list numbers all rows.
    scoring : str, scorer, list of str, dict or None, default=None
        Higher is better. Of several metrics, the first decides the verdict. None is the
        estimator's own score: accuracy, R², "concordance", or a search's metric. "neg_brier_score"
        and "neg_integrated_brier_score" see smaller gains than accuracy and concordance do.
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
    >>> result.predictions["lupi"].shape
    (60, 2)
    """
    _require_privileged(estimator, X_priv)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    scoring = _own_metric(estimator) if scoring is None else scoring
    study = Study(rows, cv, scoring, test, random_state)
    arms = {name: Arm(estimator, name) for name in PRIVILEGED_ARMS}
    arms |= _baseline_arms(baselines, estimator, taken=arms)
    trials = study.run(arms, study.splits, n_jobs, verbose)
    by_column: dict[str, list[float]] = {}
    for name, r2 in chain(*(trial.transfer_scores.items() for trial in trials["lupi"])):
        by_column.setdefault(name, []).extend([r2] if np.isfinite(r2) else [])
    means = {name: float(np.mean(values or np.nan)) for name, values in by_column.items()}
    return _results.PrivilegedComparison._from_trials(
        study, trials, baselines, transfer_scores=means
    )


def compare_unlabeled(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data = None,
    baselines: Mapping[str, Any] | None = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> _results.UnlabeledComparison:
    """Test whether the unlabelled rows improve an estimator, on held-out labelled rows.

    The arm "supervised" learns from a split's labelled training rows alone, and "semi_supervised"
    from the unlabelled rows too. The test rows are not among those.

    Parameters
    ----------
    estimator : estimator
        One that learns from unlabelled rows, ours or such as ``SelfTrainingClassifier``, or a
        pipeline or search that ends in one.
    X : table, array-like or sparse matrix of shape (n_samples, n_features)
        Standard features.
    y : array-like of shape (n_samples,)
        Target. A row where it is missing, or marked as the estimator's ``unlabeled`` says, is
        never tested, and joins the training sets.
    X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
        Privileged features, which both arms get for their rows.
    baselines : dict of str to estimator, optional
        More arms, such as a forest. They learn from the labelled rows of ``X``, as it is given.
    cv : int, splitter, list of splits or None, default=None
        Splits the labelled rows. A number gives so many shuffled folds, stratified for a
        classifier. None is five such folds, repeated three times. A list numbers all rows.
    scoring : str, scorer, list of str, dict or None, default=None
        Higher is better. Of several metrics, the first decides the verdict. None is the negated
        Brier score or squared error, or accuracy for a classifier without probabilities.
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
    UnlabeledComparison
        Print it for a table and a verdict.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from sidelearn import TSVMClassifier
    >>> from sidelearn.model_selection import compare_unlabeled
    >>> X, truth = make_blobs(100, centers=2, random_state=0)
    >>> y = np.where(np.arange(100) < 30, truth, np.nan)
    >>> result = compare_unlabeled(TSVMClassifier(), X, y, cv=3, random_state=0)
    >>> list(result.differences)
    ['semi_supervised - supervised']
    """
    if X_priv is not None:
        _require_privileged(estimator, X_priv)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    scoring = _loss_metric(estimator) if scoring is None else scoring
    study = Study(rows, cv, scoring, test, random_state)
    if all(rows.labeled[train].all() for train, _ in study.splits):
        raise ValueError(
            "y has no unlabelled row that a training set can use, so there is nothing to compare. "
            "Add such rows to X, with NaN or None in y."
        )
    arm = Arm(estimator, "standard" if X_priv is None else "lupi")
    arms = {"supervised": arm._replace(unlabeled=False), "semi_supervised": arm}
    arms |= _baseline_arms(baselines, estimator, taken=arms)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "y contains no unlabeled")  # on purpose, in one arm
        trials = study.run(arms, study.splits, n_jobs, verbose)
    return _results.UnlabeledComparison._from_trials(study, trials, baselines)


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
) -> _results.PrivilegedLearningCurve:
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
    _require_privileged(estimator, X_priv)
    _require_one_metric(scoring)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    scoring = _own_metric(estimator) if scoring is None else scoring
    study = Study(rows, cv, scoring, test, random_state)
    sizes, samples = _nested_samples(study, train_sizes)
    arms = {name: Arm(estimator, name) for name in PRIVILEGED_ARMS}
    trials = study.run(arms, list(chain(*samples)), n_jobs, verbose)

    (metric,) = study.metrics
    n_splits = len(study.splits)
    by_size = [
        study.paired_scores({arm: trials[arm][k : k + n_splits] for arm in trials}, metric)
        for k in range(0, len(sizes) * n_splits, n_splits)
    ]
    scores = {arm: np.array([paired.scores[arm] for paired in by_size]) for arm in trials}
    others = PRIVILEGED_ARMS[1:]
    gains = {arm: np.array([p.difference(arm, "standard") for p in by_size]) for arm in others}
    return _results.PrivilegedLearningCurve(sizes, scores, metric, gains, shares=by_size[0].shares)


def privileged_importance(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    columns: Any = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> _results.PrivilegedImportance:
    """Measure what each privileged column is worth, by fitting again without it.

    Columns that stand in for each other each look worthless alone, so name them as a group. Where
    the estimator has a ``priv_transformer``, which may need every column, a column's training rows
    are shuffled instead.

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
    columns : list, dict or None, default=None
        The columns to leave out one at a time, by name or position; or a dict of name to the
        columns to leave out together. None is every column.
    cv : int, splitter, list of splits or None, default=None
        Splits the labelled rows. A number gives so many shuffled folds, stratified for a
        classifier. None is five such folds, repeated three times. A list numbers all rows.
    scoring : str, scorer or None, default=None
        Higher is better. None is the negated Brier score or squared error, or accuracy for a
        classifier without probabilities.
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
    PrivilegedImportance

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import load_breast_cancer_privileged
    >>> from sidelearn.model_selection import privileged_importance
    >>> X, X_priv, y = load_breast_cancer_privileged()
    >>> columns = {"size": [0, 1, 2, 5, 6, 7, 8], "concavity": [3, 4, 9]}
    >>> result = privileged_importance(
    ...     KTLUPIClassifier(), X[:80], y[:80], X_priv=X_priv[:80], columns=columns, cv=3
    ... )
    >>> list(result.importances)
    ['size', 'concavity']
    """
    _require_privileged(estimator, X_priv)
    regressors = (getattr(part, "regressor", None) for part in privileged_parts(estimator))
    if any(isinstance(regressor, FrozenEstimator) for regressor in regressors):
        raise ValueError(
            "estimator's frozen regressor cannot refit without a column. Pass it unfrozen."
        )
    _require_one_metric(scoring)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    scoring = _loss_metric(estimator) if scoring is None else scoring
    study = Study(rows, cv, scoring, test, random_state)
    left_out = _column_groups(columns, rows.X_priv)
    arms = {"all columns": Arm(estimator, "lupi")}
    for name, positions in left_out.items():
        arms[f"without {name}"] = Arm(estimator, "lupi", left_out=positions)

    (metric,) = study.metrics
    paired = study.paired_scores(study.run(arms, study.splits, n_jobs, verbose), metric)
    full = paired.scores["all columns"]
    importances = {name: paired.difference("all columns", f"without {name}") for name in left_out}
    losses = {name: full - paired.scores[f"without {name}"] for name in left_out}
    return _results.PrivilegedImportance(importances, losses, metric)


def _baseline_arms(baselines: Any, estimator: Any, taken: dict[str, Arm]) -> dict[str, Arm]:
    """Return the user's baselines, which learn from the labelled rows of ``X`` alone."""
    baselines = {} if baselines is None else baselines
    if not (isinstance(baselines, Mapping) and all(isinstance(name, str) for name in baselines)):
        raise ValueError(
            'baselines must be a dict of name to estimator, such as {"forest": '
            f"RandomForestClassifier()}}, not {baselines!r}."
        )
    for name, baseline in baselines.items():
        if name in taken:
            raise ValueError(f"baselines uses the name {name!r}, which is an arm's. Rename it.")
        target_of(estimator).check_estimator(baseline, f"{name!r} in baselines")
    return {name: Arm(baselines[name], unlabeled=False, is_baseline=True) for name in baselines}


def _require_privileged(estimator: Any, X_priv: Data) -> None:
    final = final_estimator(estimator)
    if not (hasattr(final, "get_params") and privileged_parts(final)):
        raise ValueError(
            "estimator must be a sidelearn LUPI estimator, such as SynergyClassifier(), or another "
            f"whose fit takes X_priv, or wrap one; but it ends in {final!r}."
        )
    if X_priv is None:
        raise ValueError("X_priv is None, so there is nothing to compare. Pass its columns.")


def _require_one_metric(scoring: Any) -> None:
    """Refuse a list or dict of metrics. A name is checked later, as it may be a survival one."""
    if not isinstance(scoring, str):
        check_scoring(scoring)


def _loss_metric(estimator: Any) -> str:
    """Return a metric that moves whenever a prediction does, such as the Brier score."""
    predicts_only_labels = is_classifier(estimator) and not hasattr(estimator, "predict_proba")
    return "accuracy" if predicts_only_labels else target_of(estimator).loss_metric


def _own_metric(estimator: Any) -> Any:
    """Return the metric that an estimator's ``score`` uses."""
    if isinstance(estimator, Pipeline):
        return _own_metric(estimator.steps[-1][1])
    if not is_search(estimator) or estimator.scoring is None:
        return target_of(estimator).own_metric
    if not isinstance(estimator.scoring, dict | list | tuple | set):
        return estimator.scoring
    if not isinstance(estimator.refit, str):
        raise ValueError("The search has several metrics and refit names none. Pass scoring.")
    if isinstance(estimator.scoring, dict):
        return estimator.scoring[estimator.refit]
    return estimator.refit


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


def _column_groups(columns: Any, table: Data) -> dict[str, list[int]]:
    """Return the ``columns`` argument as a dict of name to positions."""
    names = privileged.column_names(table)
    labels = features.column_labels(table) or names

    def position(column: Any) -> int:
        if not isinstance(column, bool | np.bool_):  # a mask would pass for positions
            for known in (labels, names, list(range(len(names)))):
                if column in known:
                    return known.index(column)
        raise ValueError(
            f"columns has {column!r}, which is no column of X_priv. Use {names} or their "
            'positions, and for groups a dict such as {"blood": ["urea", "sodium"]}.'
        )

    def positions(group: Any) -> list[int]:
        is_several = np.iterable(group) and not isinstance(group, str)
        return [position(column) for column in (group if is_several else [group])]

    if isinstance(columns, Mapping):
        groups = {str(name): positions(group) for name, group in columns.items()}
    else:
        groups = {names[k]: [k] for k in positions(names if columns is None else columns)}
    if not (groups and all(groups.values())):
        raise ValueError("columns is empty, or has an empty group. Name columns of X_priv.")
    return groups
