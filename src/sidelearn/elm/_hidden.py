"""The hidden layer h of an ELM: `RandomHiddenLayer`, or any other transformer in its place.

A random unit is ``g(a'x + b)`` for an activation g, with a and b drawn once and never trained.
The model has no intercept of its own. Where it needs one, the layer gets a constant unit, so large
that the ridge penalty hardly acts on its weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import Tags, check_random_state
from sklearn.utils.extmath import row_norms

from sidelearn._core.base import Estimator, fresh_fit
from sidelearn._core.children import named_columns
from sidelearn._data import features, parameters
from sidelearn._data.features import Formats, densify
from sidelearn._data.scaling import RobustScaler, Standardizer
from sidelearn._runtime import require_memory, row_blocks
from sidelearn._solvers.arrays import column_moments, eigh, far_offsets, is_mostly_zero
from sidelearn._storage import with_parameters
from sidelearn._typing import Array, Data, Seed

_INTERCEPT_UNIT = 1000.0  # the constant unit of a regressor's default layer


@with_parameters
class RandomHiddenLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A layer of random, untrained units.

    The input is standardised, the weights are normal with variance ``weight_scale**2 /
    n_features``, and each bias puts its unit's transition on a random training row. Input may
    be dense or sparse, and float32 stays float32.

    Parameters
    ----------
    n_hidden : int, default=1000
        Number of units.
    activation : {"sigmoid", "tanh", "relu", "rbf"}, default="sigmoid"
        An "rbf" unit is ``exp(-weight_scale**2 * |x - c|**2 / (9 * n_features))``, for a center
        ``c`` near a random training row.
    weight_scale : float, default=3.0
        Larger values give sharper units, for finer patterns.
    init : {"data", "robust", "span", "uniform"}, default="data"
        "robust" scales the input as ``scale="auto"`` does in `TunedSVC`, and makes it dense.
        "span" is for more columns than rows. It draws the weights within the span of the rows,
        so that the layer loses nothing of them, and does not scale a table of over 90% zeros.
        "uniform" draws weights and biases, or centers, from U[-1, 1], and leaves the input
        unscaled: the classic ELM layer.
    constant : float or None, default=None
        If positive, the last unit always has this value. The larger it is, the less a ridge
        penalty holds back the intercept. None is 1000 inside an ELM regressor, and else 0.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features, n_hidden)
        They apply to the standardised input.
    biases_ : ndarray of shape (n_hidden,)
        One for each unit.
    scaler_ : transformer
        The standardisation.

    Examples
    --------
    >>> from sidelearn import RandomHiddenLayer
    >>> RandomHiddenLayer(50).fit_transform([[0, 10], [1, 30], [2, 20]]).shape
    (3, 50)
    """

    n_hidden: int = 1000
    _: KW_ONLY
    activation: str = "sigmoid"
    weight_scale: float = 3.0
    init: str = "data"
    constant: float | None = None
    random_state: Seed = None

    @fresh_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Draw the units.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows that set the standardisation and the biases.
        y : None
            Ignored.
        """
        names = features.feature_names(X)
        formats: Formats = {}
        X = features.check_features(X, as_stored=True, formats=formats, is_fit=True)
        self._draw(X.shape, lambda: column_moments(X, None), lambda rows: X[rows])
        features.record_columns(self, X.shape[1], names, formats)
        return self

    def _draw(
        self, size: tuple[int, ...], moments: Callable[[], Any], read: Callable[[Array], Array]
    ) -> Self:
        """Fit from the shape, the column moments and a few rows of a table, which may be remote."""
        n_hidden = parameters.check_count(self.n_hidden, "n_hidden")
        parameters.check_option(self.activation, "activation", _ACTIVATIONS)
        parameters.check_option(self.init, "init", ("data", "robust", "span", "uniform"))
        parameters.check_number(self.weight_scale, "weight_scale")
        parameters.check_number(self.constant or 0, "constant", allow_zero=True)
        n_rows, self.n_features_in_ = size
        self._formats_: Formats = {}
        rng = check_random_state(self.random_state)
        shape = (size[1], n_hidden)
        self._gamma_ = 0.0
        job = f"A hidden layer of {n_hidden:,} units on {size[1]:,} columns"
        require_memory(40 * size[1] * n_hidden, job, "Lower n_hidden, or apply TruncatedSVD first.")
        if self.init == "robust":
            sample = read(np.arange(0, n_rows, 1 + n_rows // 50_000))  # enough for the quantiles
            self.scaler_: Standardizer = RobustScaler().fit(densify(sample).astype(np.float64))
        else:
            self.scaler_ = Standardizer(self.init != "uniform").fit_moments(size[1], moments)
        if self.init == "uniform":
            self.weights_ = rng.uniform(-1, 1, shape)
            self.biases_ = rng.uniform(-1, 1, n_hidden)
            centers = self.weights_
        elif self.init == "span":
            sample = read(np.sort(rng.permutation(n_rows)[: 2 * n_hidden]))
            centers = self._draw_in_span(sample, rng)
        else:
            noise = rng.standard_normal(shape)
            anchors = self.scaler_.transform(densify(read(rng.randint(n_rows, size=n_hidden)))).T
            self.weights_ = _spread_evenly(noise) * (self.weight_scale / np.sqrt(size[1]))
            self.biases_ = -(self.weights_ * anchors).sum(axis=0)
            centers = anchors + 0.1 * noise
        if self.activation == "rbf":  # -gamma |x - c|^2 is linear in x, but for -gamma |x|^2
            self._gamma_ = self.weight_scale**2 / (9 * size[1])
            self.weights_ = 2 * self._gamma_ * centers
            self.biases_ = -self._gamma_ * (centers**2).sum(axis=0)
        return self

    def _draw_in_span(self, X: Any, rng: np.random.RandomState) -> Any:
        """Draw the weights and biases from some rows, and return any RBF centers."""
        if is_mostly_zero(X):  # words or fingerprints, whose rare columns must not be scaled up
            spreads = np.nan_to_num(self.scaler_.scale_, posinf=0.0)
            unit = np.hypot.reduce(spreads) / np.sqrt(len(spreads))
            self.scaler_.scale_ = np.where(spreads > 0, unit, np.inf)
        Z = self.scaler_.rescale(X)
        gram = KernelCenterer().fit_transform(densify(Z @ Z.T))
        # Of more directions than units only the leading ones count, and float32 finds those.
        values, vectors = eigh(gram, single=len(gram) > self.n_hidden)
        floor = max(1e-10, 10 * np.finfo(values.dtype).eps) * values[-1]
        kept = np.flatnonzero(values > floor)[-self.n_hidden :]
        # An orthonormal basis of the leading directions is Z' vectors / sqrt(values).
        rotation = np.linalg.qr(rng.standard_normal((self.n_hidden, len(values))))[0].T[: len(kept)]
        mixing = vectors[:, kept] / np.sqrt(values[kept]) @ rotation
        size = self.weight_scale * np.sqrt(self.n_hidden * Z.shape[0] / (values[kept].sum() or 1.0))
        self.weights_ = Z.T @ (size * mixing)
        anchors = rng.randint(Z.shape[0], size=self.n_hidden)
        self.biases_ = np.zeros(self.n_hidden)
        self.biases_ = -self._inputs(X)[anchors, np.arange(self.n_hidden)]
        return self.scaler_.transform(densify(X[anchors])).T if self.activation == "rbf" else None

    def transform(self, X: Data) -> Array:
        """Return the units' outputs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_hidden)
        """
        return self._activate(features.check_new_rows(self, X, as_stored=True))

    def _activate(self, X: Array) -> Array:
        H = self._inputs(X)
        _ACTIVATIONS[self.activation](H)
        if self.constant:
            H[:, -1] = self.constant
        return H

    def _inputs(self, X: Array) -> Array:
        """Return what each unit's activation is applied to."""
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        H = np.empty((X.shape[0], len(self.biases_)), dtype=dtype)
        Z = self.scaler_.rescale(X)
        if sparse.issparse(Z):
            shift = self.scaler_.mean_ / self.scaler_.scale_
            offsets = self._gamma_ * (row_norms(Z, squared=True) + shift @ shift - 2 * (Z @ shift))
            H[:] = Z @ self.weights_ + (self.biases_ - shift @ self.weights_) - offsets[:, None]
        else:  # two more columns put the bias and the RBF's |x|^2 into the one matrix product
            ones = np.ones(len(Z))
            squares = row_norms(Z.astype(np.float64), squared=True) if self._gamma_ else ones
            inputs = np.column_stack([Z, ones, -self._gamma_ * squares])
            weights = np.vstack([self.weights_, self.biases_, np.ones(H.shape[1])])
            np.matmul(np.ascontiguousarray(inputs, dtype), weights.astype(dtype), out=H)
        return H

    @property
    def _n_features_out(self) -> int:
        return len(self.biases_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _spread_evenly(noise: Array) -> Array:
    """Make the features' weight vectors orthogonal, so that the layer favours no direction."""
    n_features, n_hidden = noise.shape
    if 2 * n_features > n_hidden:
        return noise
    values, vectors = np.linalg.eigh(noise @ noise.T / n_hidden)
    return (vectors / np.sqrt(values)) @ vectors.T @ noise


def _sigmoid(Z: Array) -> None:
    from sidelearn._solvers.compiled import sigmoid

    sigmoid(Z.ravel())


# Each works in place, on a C-ordered array.
_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "sigmoid": _sigmoid,
    "tanh": lambda Z: np.tanh(Z, out=Z),
    "relu": lambda Z: np.maximum(Z, 0, out=Z),
    "rbf": lambda Z: np.exp(np.clip(Z, -40, 0, out=Z), out=Z),
}


class WithConstant(Estimator):
    """A fitted layer and one more unit, of a constant value, whose weight gives the intercept."""

    def __init__(self, layer: Any, constant: float) -> None:
        self.layer = layer
        self.constant = constant


def make_layer(model: Any, n_hidden: int, **options: Any) -> Any:
    """Return the unfitted layer of an estimator. The ``options`` are for the default layer."""
    constant = _INTERCEPT_UNIT if is_regressor(model) else None
    if model.hidden_layer is None:
        n_hidden = parameters.check_count(n_hidden, "n_hidden")
        seed = model.random_state
        return RandomHiddenLayer(n_hidden, constant=constant, random_state=seed, **options)
    given = model.hidden_layer
    parameters.check_estimator_parameter(given, "hidden_layer", "transform", "Nystroem()")
    layer = parameters.seeded_clone(model.hidden_layer, model.random_state)
    if isinstance(layer, RandomHiddenLayer) and layer.constant is None:
        layer.constant = constant
    return layer


def options_for_shape(n_rows: int, n_columns: int) -> dict[str, Any]:
    """Return the default layer's options for wide data, where a linear model is hard to beat.

    A small weight scale keeps the units nearly linear. Up to 500 columns need no such care, since
    1000 random units lose nothing of them.
    """
    return {"init": "span", "weight_scale": 1.0} if n_columns > max(n_rows, 500) else {}


def with_intercept(layer: Any, read_rows: Callable[[], Array], classify: bool) -> Any:
    """Add a constant unit to a fitted layer that needs one.

    The units of a `RandomHiddenLayer` span a constant well enough for targets of +1 and -1. The
    new unit is 50 times the typical norm of the other outputs, as in a regressor's default layer.
    """
    bare = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    if isinstance(bare, RandomHiddenLayer) and (classify or constant_unit(bare) >= _INTERCEPT_UNIT):
        return layer
    H = hidden_features(layer, read_rows(), single=True).astype(np.float64, copy=False)
    return WithConstant(layer, 50 * float(np.linalg.norm(H) / np.sqrt(len(H)) or 1))


def constant_unit(layer: Any) -> float:
    """Return the value of the layer's last unit if that is constant, and else 0."""
    layer = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    return float(isinstance(layer, RandomHiddenLayer | WithConstant) and (layer.constant or 0))


def target_offsets(layer: Any, mean: Array, spread: Array) -> Array:
    """Return what to take off the targets before a fit, for the constant unit to add again."""
    return mean if isinstance(layer, WithConstant) else far_offsets(mean, spread)


def hidden_features(layer: Any, X: Array, single: bool = False) -> Array:
    """Return H, any fitted layer's outputs for checked rows, as a new dense array of floats.

    Rows in single precision stay so only with ``single``.
    """
    if isinstance(layer, WithConstant):
        H = hidden_features(layer.layer, X, single)
        return np.insert(H, H.shape[1], layer.constant, axis=1)
    X = X if single else X.astype(np.float64, copy=False)
    layer = layer.estimator if isinstance(layer, FrozenEstimator) else layer
    if isinstance(layer, RandomHiddenLayer) and layer.n_features_in_ == X.shape[1]:
        return layer._activate(X)
    H = np.asarray(densify(layer.transform(named_columns(layer, X))))
    if not np.isfinite(H).all():
        raise ValueError("hidden_layer gave NaN or infinite outputs. Use one that stays finite.")
    return np.array(H, dtype=np.float32 if H.dtype == np.float32 else np.float64, order="C")


def layer_blocks(X: Array, width: int, megabytes: float) -> Iterator[slice]:
    """Cut rows into blocks whose inputs and outputs both fit in ``megabytes``."""
    input_bytes = 0 if sparse.issparse(X) else 24 * X.shape[1]
    output_bytes = width * (4 if X.dtype == np.float32 else 8)
    return row_blocks(X.shape[0], max(input_bytes, output_bytes), megabytes)
