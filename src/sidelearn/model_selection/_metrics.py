"""The metrics of a comparison, and those among them that are a mean over the test rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from sidelearn._checks.parameters import check_scoring
from sidelearn._core.children import is_search
from sidelearn._typing import Array, Data

# Each function below takes a fitted model, test rows and their y. It returns a value for each row,
# whose mean is the metric and whose spread gives that mean's standard error.


def _accuracy(model: Any, X: Data, y: Array) -> Array:
    return (model.predict(X) == y).astype(float)


def _neg_brier_score(model: Any, X: Data, y: Array) -> Array:
    truth = y[:, None] == model.classes_
    squares = ((model.predict_proba(X) - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)
    return -squares / (2 if len(model.classes_) == 2 else 1)  # as scikit-learn counts


def _neg_log_loss(model: Any, X: Data, y: Array) -> Array:
    own = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return np.log(np.maximum(own, np.finfo(float).eps))


def _neg_squared_error(model: Any, X: Data, y: Array) -> Array:
    return -((np.ravel(model.predict(X)) - y) ** 2)


def _neg_absolute_error(model: Any, X: Data, y: Array) -> Array:
    return -np.abs(np.ravel(model.predict(X)) - y)


def _neg_root_squared_error(model: Any, X: Data, y: Array) -> Array:
    values = _neg_squared_error(model, X, y)
    root = np.sqrt(-values.mean())
    return values / (2 * root or 1.0) - root / 2


def _r2(model: Any, X: Data, y: Array) -> Array:
    values = _neg_squared_error(model, X, y)
    if not np.ptp(y):  # as scikit-learn has it
        return np.full(len(y), np.nan if len(y) < 2 else float(not values.any()))
    return 1 + values / y.var()


# Not AUC or balanced accuracy: by row, a rare class would raise many false alarms.
_OF_CLASSIFIERS = {
    "accuracy": _accuracy,
    "neg_brier_score": _neg_brier_score,
    "neg_log_loss": _neg_log_loss,
}
_OF_REGRESSORS = {
    "neg_mean_absolute_error": _neg_absolute_error,
    "neg_mean_squared_error": _neg_squared_error,
    "neg_root_mean_squared_error": _neg_root_squared_error,
    "r2": _r2,
}


def row_metric(scoring: Any, n_classes: int) -> Callable[[Any, Data, Array], Array] | None:
    """Return the metric's function of rows, if it has one. A regression has 0 classes."""
    if not isinstance(scoring, str):
        return None
    return (_OF_CLASSIFIERS if n_classes else _OF_REGRESSORS).get(scoring)


def name_metrics(scoring: Any) -> dict[str, Any]:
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
        if check_scoring(metric) is None:
            raise ValueError("scoring has None for a metric. Give its name, or a scorer.")
    return metrics


def fine_metric(estimator: Any) -> str:
    """Return a metric that moves whenever a prediction does."""
    if not is_classifier(estimator):
        return "neg_mean_squared_error"
    return "neg_brier_score" if hasattr(estimator, "predict_proba") else "accuracy"


def own_metric(estimator: Any) -> Any:
    """Return the metric that an estimator's ``score`` uses."""
    if isinstance(estimator, Pipeline):
        return own_metric(estimator.steps[-1][1])
    if not is_search(estimator) or estimator.scoring is None:
        return "accuracy" if is_classifier(estimator) else "r2"
    if not isinstance(estimator.scoring, dict | list | tuple | set):
        return estimator.scoring
    if not isinstance(estimator.refit, str):
        raise ValueError("The search has several metrics and refit names none. Pass scoring.")
    if isinstance(estimator.scoring, dict):
        return estimator.scoring[estimator.refit]
    return estimator.refit
