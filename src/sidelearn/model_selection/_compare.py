"""Do the privileged data help, and do the unlabelled rows?"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sidelearn._typing import Data, Seed
from sidelearn.model_selection._arms import Variant
from sidelearn.model_selection._metrics import fine_metric, own_metric
from sidelearn.model_selection._paired import Comparison
from sidelearn.model_selection._results import PrivilegedComparison, UnlabeledComparison
from sidelearn.model_selection._study import Study, require_privileged, with_baselines
from sidelearn.model_selection._trial import Trial

Result = TypeVar("Result", bound=Comparison)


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
    require_privileged(estimator, X_priv)
    scoring = own_metric(estimator) if scoring is None else scoring
    by_row = {"X_priv": X_priv, "sample_weight": sample_weight, "groups": groups}
    study = Study.plan(estimator, X, y, cv, scoring, test, random_state, **by_row)
    variants = with_baselines(privileged_arms(estimator), baselines, estimator)
    trials = study.run(variants, study.splits, n_jobs, verbose)
    transfers = _mean_transfer_scores(trials["lupi"])
    return _summarize(PrivilegedComparison, study, trials, baselines, transfer_scores=transfers)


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
        require_privileged(estimator, X_priv)
    scoring = fine_metric(estimator) if scoring is None else scoring
    by_row = {"X_priv": X_priv, "sample_weight": sample_weight, "groups": groups}
    study = Study.plan(estimator, X, y, cv, scoring, test, random_state, **by_row)
    if all(study.rows.labeled[train].all() for train, _ in study.splits):
        raise ValueError(
            "y has no unlabelled row that a training set can use, so there is nothing to compare. "
            "Add such rows to X, with NaN or None in y."
        )
    arm = Variant(estimator, "none" if X_priv is None else "true")
    arms = {"supervised": replace(arm, unlabeled=False), "semi_supervised": arm}
    variants = with_baselines(arms, baselines, estimator)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "y contains no unlabeled")  # on purpose, in one arm
        trials = study.run(variants, study.splits, n_jobs, verbose)
    return _summarize(UnlabeledComparison, study, trials, baselines)


def privileged_arms(estimator: Any) -> dict[str, Variant]:
    return {
        "standard": Variant(estimator, "none"),
        "lupi": Variant(estimator, "true"),
        "shuffled": Variant(estimator, "shuffled"),
        "all_features": Variant(estimator, "appended"),
    }


def _summarize(
    kind: type[Result],
    study: Study,
    trials: dict[str, list[Trial]],
    baselines: Mapping[str, Any] | None,
    **fields: Any,
) -> Result:
    """Return the result under the first metric, which holds those under the others."""
    fields |= study.held_out(trials) | {"baselines": tuple(baselines or ())}
    first, *further = (
        kind(**study.scores(trials, study.splits, metric), **fields) for metric in study.metrics
    )
    return replace(first, further=tuple(further))


def _mean_transfer_scores(trials: list[Trial]) -> dict[str, float]:
    measured: dict[str, list[float]] = {}
    for trial in trials:
        for name, r2 in trial.transfer_scores.items():
            measured.setdefault(name, []).extend([r2] if np.isfinite(r2) else [])
    return {name: float(np.mean(values or np.nan)) for name, values in measured.items()}
