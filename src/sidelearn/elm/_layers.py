"""Using any transformer as a hidden layer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from sidelearn._core.base import Estimator
from sidelearn._core.children import named_columns
from sidelearn._data.features import densify
from sidelearn._data.parameters import check_count, check_estimator_parameter, seeded_clone
from sidelearn._runtime import row_blocks
from sidelearn._solvers.moments import far_offsets
from sidelearn._typing import Array, Seed
from sidelearn.elm._hidden import RandomHiddenLayer

_MIN_WIDE_COLUMNS = 500  # fewer are kept whole by a default layer of 1000 random units
_WIDE_WEIGHT_SCALE = 1.0  # keeps the units nearly linear
# Targets come with any offset, which a large constant unit fits almost free of the ridge.
INTERCEPT_UNIT = 1000.0
_INTERCEPT_RATIO = 50.0  # of that unit to the norm of a row of the default layer's other outputs


class WithConstant(Estimator):
    """A fitted layer and one more unit, of a constant value, whose weight gives the intercept."""

    def __init__(self, layer: Any, constant: float) -> None:
        self.layer = layer
        self.constant = constant


def make_layer(hidden_layer: Any, n_hidden: int, random_state: Seed, **defaults: Any) -> Any:
    """Return a layer to fit, for the ``hidden_layer`` parameter. ``defaults`` shape our own."""
    if hidden_layer is None:
        n_hidden = check_count(n_hidden, "n_hidden")
        return RandomHiddenLayer(n_hidden, random_state=random_state, **defaults)
    check_estimator_parameter(hidden_layer, "hidden_layer", "transform", "Nystroem()")
    layer = seeded_clone(hidden_layer, random_state)
    if isinstance(layer, RandomHiddenLayer) and layer.constant is None:
        layer.constant = defaults.get("constant")
    return layer


def options_for_shape(n_rows: int, n_columns: int) -> dict[str, Any]:
    """Return the default layer's options for wide data, where a linear model is hard to beat."""
    is_wide = n_columns > max(n_rows, _MIN_WIDE_COLUMNS)
    return {"init": "span", "weight_scale": _WIDE_WEIGHT_SCALE} if is_wide else {}


def with_intercept(layer: Any, read_rows: Callable[[], Array], *, classify: bool) -> Any:
    """Add a constant unit to a fitted layer that needs one, in scale with its outputs on some rows.

    The units of a `RandomHiddenLayer` span a constant well enough for targets of +1 and -1.
    """
    bare = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    if isinstance(bare, RandomHiddenLayer) and (classify or constant_unit(bare) >= INTERCEPT_UNIT):
        return layer
    H = hidden_features(layer, read_rows()).astype(np.float64, copy=False)
    return WithConstant(layer, _INTERCEPT_RATIO * float(np.linalg.norm(H) / np.sqrt(len(H)) or 1))


def split_intercept(layer: Any, coef: Array) -> tuple[Any, Array, Array]:
    """Undo `with_intercept`: return the layer itself, the weights of its units, and intercepts."""
    if isinstance(layer, WithConstant):
        return layer.layer, coef[..., :-1], layer.constant * coef[..., -1]
    return layer, coef, np.zeros(coef.shape[:-1])[()]


def hidden_features(layer: Any, X: Array) -> Array:
    """Return any fitted layer's outputs for checked rows, as a new dense array of floats."""
    if isinstance(layer, WithConstant):
        H = hidden_features(layer.layer, X)
        return np.insert(H, H.shape[1], layer.constant, axis=1)
    layer = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    if isinstance(layer, RandomHiddenLayer) and layer.n_features_in_ == X.shape[1]:
        return layer._activate(X)
    H = np.asarray(densify(layer.transform(named_columns(layer, X))))
    if not np.isfinite(H).all():
        raise ValueError("hidden_layer gave NaN or infinite outputs. Use one that stays finite.")
    return np.array(H, dtype=np.float32 if H.dtype == np.float32 else np.float64, order="C")


def layer_blocks(X: Array, width: int, megabytes: float) -> Iterator[slice]:
    """Cut rows into blocks whose inputs and outputs both fit in ``megabytes``."""
    inputs = 0 if sparse.issparse(X) else 24 * X.shape[1]
    return row_blocks(
        X.shape[0], max(inputs, width * (4 if X.dtype == np.float32 else 8)), megabytes
    )


def apply_weights(
    layer: Any,
    coef: Array,
    intercept: Array,
    X: Array,
    *,
    single: bool,
    convert: Callable[[Array], Array] = np.asarray,
) -> Array:
    """Return ``convert(H @ coef.T + intercept)``, holding only a block of rows at a time.

    ``single`` says whether the weights were found in single precision. Those found in double
    precision can cancel beyond the digits of single precision.
    """
    coef = np.array(coef, ndmin=2)
    intercepts = intercept + constant_unit(layer) * coef[:, -1]  # apart, as it can dwarf the rest
    coef[:, -1] *= not constant_unit(layer)
    unit = np.abs(coef).max() or 1.0  # so that single precision can hold any coefficients
    result = None
    for block in layer_blocks(X, coef.shape[1], megabytes=8):
        H = hidden_features(layer, X[block] if single else X[block].astype(np.float64, copy=False))
        part = convert(unit * (H @ (coef.T / unit).astype(H.dtype)).astype(np.float64) + intercepts)
        if result is None:
            result = np.empty((X.shape[0], *part.shape[1:]), dtype=part.dtype)
        result[block] = part
    return np.asarray(result)


def constant_unit(layer: Any) -> float:
    """Return the value of the layer's last unit if that is constant, and else 0."""
    layer = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    return (
        float(layer.constant or 0) if isinstance(layer, RandomHiddenLayer | WithConstant) else 0.0
    )


def target_offsets(layer: Any, mean: Array, spread: Array) -> Array:
    """Return what to take off the targets before a fit, for the constant unit to add again."""
    return mean if isinstance(layer, WithConstant) else far_offsets(mean, spread)


def with_offsets(layer: Any, coef: Array, offsets: Array) -> Array:
    """Return (targets, units) weights that give the outputs of ``coef`` plus the offsets."""
    coef = coef.copy()
    coef[:, -1] += offsets / (constant_unit(layer) or 1.0)
    return coef
