"""Checks of constructor parameters, made when ``fit`` is called."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sidelearn._typing import Array, Grid, Seed


def check_grid(value: Grid, name: str, default: Any, *, allow_zero: bool = False) -> Array:
    """Return the candidates for a setting: a number, a sequence, or ``default`` for None."""
    candidates = default if value is None else value
    grid = np.atleast_1d(np.asarray(candidates))

    is_numeric = grid.ndim == 1 and grid.size > 0 and grid.dtype.kind in "iuf"
    if not is_numeric or not all(_is_in_range(number, allow_zero) for number in grid):
        raise ValueError(
            f"{name} must be a {_range_name(allow_zero)} finite number, a sequence of them to "
            f"search, or None to choose automatically, not {value!r}."
        )
    return grid.astype(np.float64)


def check_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    if not isinstance(value, Real) or not _is_in_range(float(value), allow_zero):
        raise ValueError(
            f"{name} must be a {_range_name(allow_zero)} finite number, not {value!r}."
        )
    return float(value)


def _is_in_range(number: float, allow_zero: bool) -> bool:
    if number == 0:
        return allow_zero
    return 0 < number < np.inf


def _range_name(allow_zero: bool) -> str:
    return "non-negative" if allow_zero else "positive"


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
    check_option(scale, "scale", ("auto", "robust", True, False))

    if scale == "robust" or (scale == "auto" and gamma is None):
        return "robust"
    return scale == "auto" or bool(scale)
