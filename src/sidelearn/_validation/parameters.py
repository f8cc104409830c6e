"""Checks of constructor parameters, made when ``fit`` is called.

First come numbers and options. The rest inspects the estimators that users pass as parameters: what
they contain, and whether they take NaN, sparse rows or labels.
"""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sidelearn._typing import Array, Grid, Seed
from sidelearn._validation import parameters


def check_grid(value: Grid, name: str, default: Any, *, allow_zero: bool = False) -> Array:
    """Return the candidates for a setting: a number, a sequence, or ``default`` for None."""
    grid = np.atleast_1d(np.asarray(default if value is None else value))
    numbers = grid.ndim == 1 and grid.size > 0 and grid.dtype.kind in "iuf"
    if not (numbers and np.isfinite(grid).all() and (grid >= 0 if allow_zero else grid > 0).all()):
        raise ValueError(
            f"{name} must be a {'non-negative' if allow_zero else 'positive'} finite number, a "
            f"sequence of them to search, or None to choose automatically, not {value!r}."
        )
    return grid.astype(np.float64)


def check_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf and (value or allow_zero)):
        kind = "non-negative" if allow_zero else "positive"
        raise ValueError(f"{name} must be a {kind} finite number, not {value!r}.")
    return float(value)


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_estimator_parameter(value: Any, name: str, method: str, example: str) -> None:
    """Require an estimator instance that has ``fit`` and ``method``."""
    # A stack shows its methods only once fitted.
    has_method = hasattr(value, method) or hasattr(value, "final_estimator")
    if isinstance(value, type) or not (hasattr(value, "fit") and has_method):
        raise ValueError(
            f"{name} must be an estimator instance with fit and {method}, such as {example}, "
            f"not {value!r}."
        )


def check_classifier(value: Any, name: str) -> None:
    check_estimator_parameter(value, name, "predict", "LogisticRegression()")
    if is_regressor(value):
        raise ValueError(f"{name} is a regressor, {value!r}. Pass a classifier.")


def check_regressor(value: Any, name: str) -> None:
    check_estimator_parameter(value, name, "predict", "Ridge()")
    if is_classifier(value):
        raise ValueError(f"{name} is a classifier, {value!r}. Pass a regressor.")


def check_unused(given: str, **settings: Any) -> None:
    """Refuse settings of the default model when the parameter ``given`` replaces that model."""
    for name, value in settings.items():
        if value is not None:
            raise ValueError(
                f"{name} sets the default model, so it cannot be given together with {given}. "
                f"Leave {name}=None, and set it on the {given} itself."
            )


def check_scoring(scoring: Any) -> Any:
    """Return the scorer for one metric, or None for the estimator's default."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one metric's name or a scorer, not {scoring!r}.")
    return get_scorer(scoring)


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def resolve_scale(scale: Any, gamma: Grid) -> bool | Literal["robust"]:
    """Return True, False or "robust". A given ``gamma`` refers to standardised columns."""
    parameters.check_option(scale, "scale", ("auto", "robust", True, False))
    if scale == "auto":
        return "robust" if gamma is None else True
    return scale if scale == "robust" else bool(scale)
