"""Getting curves and risks from any fitted survival model: ours, scikit-survival's, or a user's."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sidelearn._solvers.survival import curves_of, step_values
from sidelearn._typing import Array, Data
from sidelearn.exceptions import ExtrapolationWarning


def check_survival_estimator(estimator: Any, name: str) -> None:
    """Refuse what is no estimator, or one for another kind of target."""
    if hasattr(estimator, "fit") and not isinstance(estimator, type):
        inner = _innermost(estimator)
        if hasattr(inner, "predict") and not (is_classifier(inner) or is_regressor(inner)):
            return
    raise ValueError(
        f"{name} must be a survival estimator, such as scikit-survival's "
        f"RandomSurvivalForest(), not {estimator!r}."
    )


def curves_or_risks(model: Any, X: Data, times: Array, causes: Array) -> Array:
    """Return a model's curves, or if it has none for these causes, its risks as one column."""
    if hasattr(model, "best_estimator_"):
        return curves_or_risks(model.best_estimator_, X, times, causes)
    if isinstance(model, FrozenEstimator):
        return curves_or_risks(model.estimator, X, times, causes)
    if isinstance(model, Pipeline):
        if len(model) > 1:
            X = model[:-1].transform(X)
        return curves_or_risks(model[-1], X, times, causes)

    inner = _innermost(model)
    has_one_cause = len(causes) == 1
    F = np.zeros((X.shape[0], len(causes), 1 + len(times)))
    if hasattr(model, "predict_cumulative_incidence"):
        # A training set's follow-up may end before the last of the times.
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            survival_and_incidences = model.predict_cumulative_incidence(X, times)
        F[:, _positions_of_causes(inner, causes), 1:] = survival_and_incidences[:, 1:]
    elif has_one_cause and hasattr(model, "predict_survival"):
        F[:, 0, 1:] = 1 - np.asarray(model.predict_survival(X, times))
    elif has_one_cause and _gives_step_functions(inner):
        for row, function in enumerate(model.predict_survival_function(X)):
            F[row, 0, 1:] = 1 - step_values(function.x, function(function.x), times, start=1.0)
    else:
        return np.asarray(model.predict(X), dtype=np.float64).reshape(-1, 1)
    return curves_of(F)


def _positions_of_causes(model: Any, causes: Array) -> list[int]:
    """Return where the model's causes are among all. Its training set may have lacked some."""
    known = causes.tolist()
    own = np.asarray(getattr(model, "causes_", causes)).tolist()
    if len(own) == len(known) == 1:  # a model is told of a lone cause by a boolean, without a name
        return [0]

    if not set(own) <= set(known):
        raise ValueError(
            f"{type(model).__name__} predicts the causes {own}, but y has {known}. Fit it to "
            "outcomes whose causes have the codes or names of y."
        )
    return [known.index(cause) for cause in own]


def _innermost(model: Any) -> Any:
    """Return the survival model within wrappers, such as scikit-survival's scorers."""
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    if not hasattr(type(model), "get_params"):
        return model

    parameters = model.get_params(deep=False)
    inner = parameters.get("estimator", parameters.get("final"))
    if inner is None:
        return model
    return _innermost(inner)


def _gives_step_functions(model: Any) -> bool:
    """Tell it for scikit-survival's models, of which some have the method but refuse a call."""
    if not hasattr(model, "predict_survival_function"):
        return False

    parameters = model.get_params(deep=False)
    has_curves = parameters.get("fit_baseline_model", True) and not parameters.get("low_memory")
    is_proportional = parameters.get("loss", "coxph") == "coxph"
    return has_curves and is_proportional
