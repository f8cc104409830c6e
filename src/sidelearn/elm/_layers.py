"""Any transformer as the hidden layer h of an ELM: the default one, or the user's.

The model has no intercept of its own. Where it needs one, the layer gets a constant unit, so large
that the ridge penalty hardly acts on its weight.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from sidelearn._base.estimators import Estimator
from sidelearn._meta.children import named_columns
from sidelearn._meta.inspection import seeded_clone
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import densify, far_offsets
from sidelearn._typing import Array, Seed
from sidelearn._validation.parameters import check_count, check_estimator_parameter
from sidelearn.elm._hidden import RandomHiddenLayer

_INTERCEPT_UNIT = 1000.0  # the constant unit of a regressor's default layer
_INTERCEPT_RATIO = 50  # of that unit to the norm of the layer's other outputs

_MIN_WIDE_COLUMNS = 500  # fewer are never wide, however few the rows are
_DEFAULT_UNITS = 1000


class WithConstant(Estimator):
    """A fitted layer and one more unit, of a constant value, whose weight gives the intercept."""

    def __init__(self, layer: Any, constant: float) -> None:
        self.layer = layer
        self.constant = constant


def make_layer(
    hidden_layer: Any,
    *,
    n_hidden: int,
    is_regression: bool,
    random_state: Seed,
    **options: Any,
) -> Any:
    """Return a clone of ``hidden_layer``, or for None the default layer with these ``options``."""
    constant = _INTERCEPT_UNIT if is_regression else None
    if hidden_layer is None:
        return RandomHiddenLayer(
            check_count(n_hidden, "n_hidden"),
            constant=constant,
            random_state=random_state,
            **options,
        )

    check_estimator_parameter(hidden_layer, "hidden_layer", "transform", "Nystroem()")
    layer = seeded_clone(hidden_layer, random_state)
    if isinstance(layer, RandomHiddenLayer) and layer.constant is None:
        layer.constant = constant
    return layer


def options_for_shape(n_rows: int, n_columns: int) -> dict[str, Any]:
    """Return the default layer's options for a table with so many columns that vary.

    Random units lose nothing of fewer columns than there are units. Wider rows get units within
    their own span. The more the columns outnumber the rows, the harder a linear model is to beat,
    so the units become smoothly less steep.
    """
    enough_rows = max(n_rows, _MIN_WIDE_COLUMNS)
    octaves = np.log2(max(n_columns, 1) / enough_rows)
    weight_scale = float(np.interp(octaves, [-1, 2], [3, 1]))

    if n_columns > min(enough_rows, _DEFAULT_UNITS):
        return {"init": "span", "weight_scale": weight_scale}
    return {"init": "data", "weight_scale": weight_scale}


def with_intercept(layer: Any, read_rows: Callable[[], Array], classify: bool) -> Any:
    """Add a constant unit to a fitted layer that needs one.

    The units of a `RandomHiddenLayer` span a constant well enough for targets of +1 and -1.
    """
    is_ours = isinstance(_unfrozen(layer), RandomHiddenLayer)
    if is_ours and (classify or constant_unit(layer) >= _INTERCEPT_UNIT):
        return layer

    H = hidden_features(layer, read_rows(), single=True).astype(np.float64, copy=False)
    typical_norm = float(np.linalg.norm(H) / np.sqrt(len(H)))
    return WithConstant(layer, _INTERCEPT_RATIO * (typical_norm or 1.0))


def constant_unit(layer: Any) -> float:
    """Return the value of the layer's last unit if that is constant, and else 0."""
    layer = _unfrozen(layer)
    if isinstance(layer, RandomHiddenLayer | WithConstant) and layer.constant:
        return float(layer.constant)
    return 0.0


def target_offsets(layer: Any, mean: Array, spread: Array) -> Array:
    """Return what to take off the targets before a fit, for the constant unit to add again."""
    if isinstance(layer, WithConstant):
        return mean
    return far_offsets(mean, spread)


def hidden_features(layer: Any, X: Array, single: bool = False) -> Array:
    """Return H, any fitted layer's outputs for checked rows, as a new dense array of floats.

    Rows in single precision stay so only with ``single``.
    """
    if isinstance(layer, WithConstant):
        H = hidden_features(layer.layer, X, single)
        return np.insert(H, H.shape[1], layer.constant, axis=1)

    if not single:
        X = X.astype(np.float64, copy=False)
    layer = _unfrozen(layer)
    if isinstance(layer, RandomHiddenLayer) and layer.n_features_in_ == X.shape[1]:
        return layer._activate(X)

    H = np.asarray(densify(layer.transform(named_columns(layer, X))))
    if not np.isfinite(H).all():
        raise ValueError("hidden_layer gave NaN or infinite outputs. Use one that stays finite.")
    dtype = np.float32 if H.dtype == np.float32 else np.float64
    return np.array(H, dtype=dtype, order="C")


def layer_blocks(X: Array, width: int, megabytes: float) -> Iterator[slice]:
    """Cut rows into blocks whose inputs and outputs both fit in ``megabytes``."""
    row_bytes = width * (4 if X.dtype == np.float32 else 8)
    if not sparse.issparse(X):
        row_bytes = max(row_bytes, 24 * X.shape[1])  # scaling makes three copies
    return row_blocks(X.shape[0], row_bytes, megabytes)


def _unfrozen(layer: Any) -> Any:
    if isinstance(layer, FrozenEstimator):
        return layer.estimator
    return layer
