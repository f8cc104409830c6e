"""Do the privileged data help, at which sizes and which columns, and do the unlabelled rows?

Each function names its arms, which are variants of one fit. A `Study` trains and tests them all on
the same splits, so their scores can be compared in pairs.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator

from sidelearn._meta.inspection import final_estimator, is_search, last_step, privileged_parts
from sidelearn._targets.base import Target
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation import features, privileged
from sidelearn._validation.parameters import check_scoring
from sidelearn.model_selection._arms import PRIVILEGED_ARMS, Arm, PrivilegedUse
from sidelearn.model_selection._results import (
    PrivilegedComparison,
    PrivilegedImportance,
    PrivilegedLearningCurve,
    UnlabeledComparison,
)
from sidelearn.model_selection._study import Study, Trial, read_study_rows


def compare_privileged(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    baselines: Mapping[str, BaseEstimator] | None = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: Literal["auto", "rows", "splits"] = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedComparison:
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
    if scoring is None:
        scoring = _own_metric(estimator, rows.target)
    study = Study(rows, cv=cv, scoring=scoring, test=test, random_state=random_state)

    arms = _privileged_arms(estimator)
    arms |= _baseline_arms(baselines, rows.target, taken=arms)
    trials = study.run(arms, study.splits, n_jobs=n_jobs, verbose=verbose)

    return PrivilegedComparison._from_trials(
        study,
        trials,
        baselines,
        transfer_scores=_mean_transfer_scores(trials["lupi"]),
    )


def compare_unlabeled(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    *,
    X_priv: Data = None,
    baselines: Mapping[str, BaseEstimator] | None = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: Literal["auto", "rows", "splits"] = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> UnlabeledComparison:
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
    if scoring is None:
        scoring = _loss_metric(estimator, rows.target)
    study = Study(rows, cv=cv, scoring=scoring, test=test, random_state=random_state)

    if all(rows.labeled[train].all() for train, _ in study.splits):
        raise ValueError(
            "y has no unlabelled row that a training set can use, so there is nothing to compare. "
            "Add such rows to X, with NaN or None in y."
        )

    use: PrivilegedUse = "standard" if X_priv is None else "lupi"
    arms = {
        "supervised": Arm(estimator, use, unlabeled=False),
        "semi_supervised": Arm(estimator, use),
    }
    arms |= _baseline_arms(baselines, rows.target, taken=arms)
    trials = study.run(arms, study.splits, n_jobs=n_jobs, verbose=verbose)

    return UnlabeledComparison._from_trials(study, trials, baselines)


def privileged_learning_curve(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    train_sizes: Sequence[float] = (0.125, 0.25, 0.5, 1.0),
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: Literal["auto", "rows", "splits"] = "auto",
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
    _require_privileged(estimator, X_priv)
    _require_one_metric(scoring)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    if scoring is None:
        scoring = _own_metric(estimator, rows.target)
    study = Study(rows, cv=cv, scoring=scoring, test=test, random_state=random_state)

    sizes, samples = _nested_samples(study, train_sizes)
    arms = _privileged_arms(estimator)
    all_splits = [split for splits in samples for split in splits]
    trials = study.run(arms, all_splits, n_jobs=n_jobs, verbose=verbose)

    (metric,) = study.metrics
    n_splits = len(study.splits)
    by_size = []
    for start in range(0, len(all_splits), n_splits):
        of_size = {arm: trials[arm][start : start + n_splits] for arm in arms}
        by_size.append(study.paired_scores(of_size, metric))

    scores = {}
    gains = {}
    for arm in arms:
        scores[arm] = np.array([paired.scores[arm] for paired in by_size])
        if arm != "standard":
            gains[arm] = np.array([paired.difference(arm, "standard") for paired in by_size])
    return PrivilegedLearningCurve(sizes, scores, metric, gains, shares=by_size[0].shares)


def privileged_importance(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    *,
    X_priv: Data,
    columns: Any = None,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    test: Literal["auto", "rows", "splits"] = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> PrivilegedImportance:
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
    _require_unfrozen_transfer(estimator)
    _require_one_metric(scoring)
    rows = read_study_rows(estimator, X, y, X_priv, sample_weight, groups, cv)
    if scoring is None:
        scoring = _loss_metric(estimator, rows.target)
    study = Study(rows, cv=cv, scoring=scoring, test=test, random_state=random_state)

    left_out = _column_groups(columns, rows.X_priv)
    arms = {"all columns": Arm(estimator, "lupi")}
    for name, positions in left_out.items():
        arms[f"without {name}"] = Arm(estimator, "lupi", left_out=positions)
    trials = study.run(arms, study.splits, n_jobs=n_jobs, verbose=verbose)

    (metric,) = study.metrics
    paired = study.paired_scores(trials, metric)
    importances = {}
    losses = {}
    for name in left_out:
        arm = f"without {name}"
        importances[name] = paired.difference("all columns", arm)
        losses[name] = paired.scores["all columns"] - paired.scores[arm]
    return PrivilegedImportance(importances, losses, metric)


def _privileged_arms(estimator: Any) -> dict[str, Arm]:
    return {use: Arm(estimator, use) for use in PRIVILEGED_ARMS}


def _baseline_arms(baselines: Any, target: Target, taken: dict[str, Arm]) -> dict[str, Arm]:
    """Return the user's baselines, which learn from the labelled rows of ``X`` alone."""
    if baselines is None:
        return {}
    if not isinstance(baselines, Mapping) or not all(isinstance(name, str) for name in baselines):
        raise ValueError(
            'baselines must be a dict of name to estimator, such as {"forest": '
            f"RandomForestClassifier()}}, not {baselines!r}."
        )

    arms = {}
    for name, baseline in baselines.items():
        if name in taken:
            raise ValueError(f"baselines uses the name {name!r}, which is an arm's. Rename it.")
        target.check_estimator(baseline, f"{name!r} in baselines")
        arms[name] = Arm(baseline, unlabeled=False, is_baseline=True)
    return arms


def _mean_transfer_scores(trials: list[Trial]) -> dict[str, float]:
    """Return each privileged column's mean R², over the splits in which it has one."""
    by_column: dict[str, list[float]] = {}
    for trial in trials:
        for name, r2 in trial.transfer_scores.items():
            scores = by_column.setdefault(name, [])
            if np.isfinite(r2):
                scores.append(r2)

    return {name: float(np.mean(scores or np.nan)) for name, scores in by_column.items()}


def _require_unfrozen_transfer(estimator: Any) -> None:
    for learner in privileged_parts(estimator):
        if isinstance(getattr(learner, "regressor", None), FrozenEstimator):
            raise ValueError(
                "estimator's frozen regressor cannot refit without a column. Pass it unfrozen."
            )


def _require_privileged(estimator: Any, X_priv: Data) -> None:
    final = final_estimator(estimator)
    if not privileged_parts(final):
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


def _loss_metric(estimator: Any, target: Target) -> str:
    """Return a metric that moves whenever a prediction does, such as the Brier score."""
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        return "accuracy"
    return target.loss_metric


def _own_metric(estimator: Any, target: Target) -> Any:
    """Return the metric that an estimator's ``score`` uses."""
    _, search = last_step(estimator)
    if not is_search(search) or search.scoring is None:
        return target.own_metric
    if not isinstance(search.scoring, dict | list | tuple | set):
        return search.scoring

    if not isinstance(search.refit, str):
        raise ValueError("The search has several metrics and refit names none. Pass scoring.")
    if isinstance(search.scoring, dict):
        return search.scoring[search.refit]
    return search.refit


def _nested_samples(study: Study, train_sizes: Sequence[float]) -> tuple[Array, list[Splits]]:
    """Return the sizes in rows, and for each the splits with their training sets cut to it."""
    labeled = study.rows.labeled
    most = min(labeled[train].sum() for train, _ in study.splits)
    sizes = _sizes_in_rows(train_sizes, most)

    samples: list[Splits] = [[] for _ in sizes]
    for train, test in study.splits:
        unlabeled = train[~labeled[train]]
        known = train[labeled[train]]
        known = known[_stratified_order(study.rows.strata[known], study.rng)]

        for size, splits in zip(sizes, samples, strict=True):
            sample = np.sort(np.append(known[:size], unlabeled))
            splits.append((sample, test))
    return sizes, samples


def _sizes_in_rows(train_sizes: Sequence[float], most: int) -> Array:
    counts = []
    for size in train_sizes:
        if isinstance(size, Integral):
            counts.append(int(size))
        else:
            counts.append(round(size * most))

    sizes = np.unique(counts)
    if not sizes.size or sizes[0] < 2 or sizes[-1] > most:
        raise ValueError(
            f"train_sizes comes to {sizes.tolist()} rows. Give sizes from 2 to {most}, the "
            "smallest training set, or shares of it up to 1.0."
        )
    return sizes


def _stratified_order(strata: Array, rng: np.random.RandomState) -> Array:
    """Return a random order of rows, any start of which has each class in about its share."""
    places = np.empty(len(strata))
    for label, count in zip(*np.unique(strata, return_counts=True), strict=True):
        places[strata == label] = rng.permutation(count) / count
    return np.argsort(places, kind="stable")


def _column_groups(columns: Any, table: Data) -> dict[str, list[int]]:
    """Return the ``columns`` argument as a dict of name to positions."""
    names = privileged.column_names(table)
    if columns is None:
        columns = names

    if isinstance(columns, Mapping):
        groups = {str(name): _positions(group, table) for name, group in columns.items()}
    else:
        groups = {names[k]: [k] for k in _positions(columns, table)}

    if not groups or not all(groups.values()):
        raise ValueError("columns is empty, or has an empty group. Name columns of X_priv.")
    return groups


def _positions(columns: Any, table: Data) -> list[int]:
    """Return the positions of one column of a table, or of several."""
    if isinstance(columns, str) or not np.iterable(columns):
        columns = [columns]
    return [_position(column, table) for column in columns]


def _position(column: Any, table: Data) -> int:
    names = privileged.column_names(table)

    if not isinstance(column, bool | np.bool_):  # a mask would pass for positions
        for known in (features.column_labels(table), names, list(range(len(names)))):
            if column in known:
                return known.index(column)

    raise ValueError(
        f"columns has {column!r}, which is no column of X_priv. Use {names} or their "
        'positions, and for groups a dict such as {"blood": ["urea", "sodium"]}.'
    )
