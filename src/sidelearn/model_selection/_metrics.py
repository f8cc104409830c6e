"""The metrics of a comparison, and those among them that are a mean over the test rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from sidelearn._core.children import is_search
from sidelearn._data.parameters import check_option, check_scoring, nested_estimators
from sidelearn._data.rows import Rows
from sidelearn._data.survival import Survival
from sidelearn._data.targets import Classes, Metric, Target, Values
from sidelearn._typing import Array
from sidelearn.synergy._survival import SynergySurvival


def target_of(estimator: Any, unlabeled: Any = np.nan) -> Target:
    """Return the kind of target that an estimator predicts."""
    if is_classifier(estimator):
        return Classes(allow_unlabeled=True, unlabeled=unlabeled)
    parts = nested_estimators(estimator) if hasattr(estimator, "get_params") else []
    if any(isinstance(part, SynergySurvival) for part in parts):
        return Survival()
    return Values(allow_unlabeled=True)


def row_metric(scoring: Any, target: Target) -> Metric | None:
    """Return the metric's function of rows, if it has one."""
    return target.row_metrics.get(scoring) if isinstance(scoring, str) else None


def measure(metric: Any, model: Any, rows: Rows) -> Array:
    """Return a model's score on each of some test rows, or one score for all."""
    own = rows.target.row_metrics | rows.target.split_metrics
    if isinstance(metric, str) and metric in own:
        return own[metric](model, rows.X, rows.labels, rows.sample_weight)
    weights = {} if rows.sample_weight is None else {"sample_weight": rows.sample_weight}
    return np.atleast_1d(check_scoring(metric)(model, rows.X, rows.labels, **weights))


def require_one_metric(scoring: Any) -> None:
    if not isinstance(scoring, str):
        check_scoring(scoring)


def name_metrics(scoring: Any, target: Target) -> dict[str, Any]:
    """Return the ``scoring`` argument as a dict of name to a metric's name or a scorer."""
    if isinstance(scoring, set):
        raise ValueError("scoring is a set. Pass a list: its first metric decides the verdict.")
    if isinstance(scoring, list | tuple):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("scoring lists a scorer. Pass a dict of name to scorer.")
        metrics = dict(zip(scoring, scoring, strict=True))
    elif isinstance(scoring, Mapping):
        metrics = {str(name): metric for name, metric in scoring.items()}
    else:
        metrics = {scoring if isinstance(scoring, str) else "score": scoring}
    if not metrics:
        raise ValueError("scoring is empty. Name at least one metric, or pass None.")
    for metric in metrics.values():
        if isinstance(metric, str) and not target.has_scikit_learn_metrics:
            check_option(metric, "scoring", [*target.row_metrics, *target.split_metrics])
        elif check_scoring(metric) is None:
            raise ValueError("scoring has None for a metric. Give its name, or a scorer.")
    return metrics


def fine_metric(estimator: Any) -> str:
    """Return a metric that moves whenever a prediction does."""
    gives_mere_labels = is_classifier(estimator) and not hasattr(estimator, "predict_proba")
    return "accuracy" if gives_mere_labels else target_of(estimator).loss_metric


def own_metric(estimator: Any) -> Any:
    """Return the metric that an estimator's ``score`` uses."""
    if isinstance(estimator, Pipeline):
        return own_metric(estimator.steps[-1][1])
    if not is_search(estimator) or estimator.scoring is None:
        return target_of(estimator).own_metric
    if not isinstance(estimator.scoring, dict | list | tuple | set):
        return estimator.scoring
    if not isinstance(estimator.refit, str):
        raise ValueError("The search has several metrics and refit names none. Pass scoring.")
    if isinstance(estimator.scoring, dict):
        return estimator.scoring[estimator.refit]
    return estimator.refit
