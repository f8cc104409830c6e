"""The default hidden layer h of an ELM.

A random unit is ``g(a'x + b)`` for an activation g, with a and b drawn once and never trained.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, Literal, Protocol, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import Tags, check_random_state
from sklearn.utils.extmath import row_norms

from sidelearn._base.estimators import Estimator, fresh_fit
from sidelearn._runtime import require_memory
from sidelearn._solvers.arrays import column_moments, densify, eigh, full_columns
from sidelearn._solvers.scaling import RobustScaler, Standardizer, sparse_column_units
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import features, parameters
from sidelearn._validation.features import Formats

_QUANTILE_ROWS = 50_000  # that determine a robust scaling
_UNIT_ROWS = 2000  # that determine the units of sparse columns


class Table(Protocol):
    """What a layer needs to know of its training rows, which may lie on other machines."""

    n_used: int
    n_columns: int

    def column_moments(self) -> tuple[Array, Array]: ...

    def take_features(self, numbers: Array) -> Any: ...


class LocalTable:
    def __init__(self, X: Any) -> None:
        self.X = X
        self.n_used, self.n_columns = X.shape

    def column_moments(self) -> tuple[Array, Array]:
        return column_moments(self.X, None)

    def take_features(self, numbers: Array) -> Any:
        return self.X[numbers]


class RandomHiddenLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A layer of random, untrained units.

    The input is standardised, except that rare flags and words are not scaled up. The weights are
    normal with variance ``weight_scale**2 / v``, for the total variance v of the scaled columns.
    Each bias puts its unit's transition on a random training row. Input may be dense or sparse,
    and float32 stays float32.

    Parameters
    ----------
    n_hidden : int, default=1000
        Number of units.
    activation : {"sigmoid", "tanh", "relu", "rbf"}, default="sigmoid"
        An "rbf" unit is ``exp(-weight_scale**2 * |x - c|**2 / (9 * v))``, for a center
        ``c`` near a random training row.
    weight_scale : float, default=3.0
        Larger values give sharper units, for finer patterns.
    init : {"data", "robust", "span", "uniform"}, default="data"
        "robust" scales the input as ``scale="auto"`` does in `TunedSVC`, and makes it dense.
        "span" is for more columns than rows. It draws the weights within the span of the rows,
        so that the layer loses nothing of them.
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

    def __init__(
        self,
        n_hidden: int = 1000,
        *,
        activation: Literal["sigmoid", "tanh", "relu", "rbf"] = "sigmoid",
        weight_scale: float = 3.0,
        init: Literal["data", "robust", "span", "uniform"] = "data",
        constant: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.weight_scale = weight_scale
        self.init = init
        self.constant = constant
        self.random_state = random_state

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
        self._draw(LocalTable(X))
        features.record_columns(self, X.shape[1], names, formats)
        return self

    def _draw(self, table: Table) -> Self:
        """Fit to a table, which may be remote."""
        n_hidden = parameters.check_count(self.n_hidden, "n_hidden")
        parameters.check_option(self.activation, "activation", _ACTIVATIONS)
        parameters.check_option(self.init, "init", ("data", "robust", "span", "uniform"))
        parameters.check_number(self.weight_scale, "weight_scale")
        parameters.check_number(self.constant or 0, "constant", allow_zero=True)
        job = f"A hidden layer of {n_hidden:,} units on {table.n_columns:,} columns"
        remedy = "Lower n_hidden, or apply TruncatedSVD first."
        require_memory(40 * table.n_columns * n_hidden, job, remedy)

        self.n_features_in_ = table.n_columns
        self._formats_: Formats = {}
        self._gamma_ = 0.0
        self._fit_scaler(table)

        rng = check_random_state(self.random_state)
        if self.init == "uniform":
            self.weights_ = rng.uniform(-1, 1, (table.n_columns, n_hidden))
            self.biases_ = rng.uniform(-1, 1, n_hidden)
            centers = self.weights_
        elif self.init == "span":
            sample = table.take_features(np.sort(rng.permutation(table.n_used)[: 2 * n_hidden]))
            centers = self._draw_in_span(sample, rng)
        else:
            anchors = table.take_features(rng.randint(table.n_used, size=n_hidden))
            centers = self._draw_through(anchors, rng)

        if self.activation == "rbf":  # -gamma |x - c|^2 is linear in x, but for -gamma |x|^2
            self._gamma_ = self.weight_scale**2 / (9 * self._variance_)
            self.weights_ = 2 * self._gamma_ * centers
            self.biases_ = -self._gamma_ * (centers**2).sum(axis=0)
        return self

    def _fit_scaler(self, table: Table) -> None:
        """Fit the scaling of the input, and find the total variance of the scaled columns."""
        if self.init == "robust":
            sample = densify(_evenly_spaced(table, _QUANTILE_ROWS)).astype(np.float64)
            self.scaler_: Standardizer = RobustScaler().fit(sample)
            variance = float(np.isfinite(self.scaler_.scale_).sum())
        elif self.init == "uniform":
            self.scaler_ = Standardizer(False).fit_moments(table.n_columns, table.column_moments)
            variance = table.n_columns
        else:
            self.scaler_ = Standardizer().fit_moments(table.n_columns, table.column_moments)
            deviations = self.scaler_.scale_
            self.scaler_.scale_ = _with_sparse_units(deviations, table)
            variance = _scaled_variance(deviations, self.scaler_)
        self._variance_ = variance or float(table.n_columns)

    def _with_newly_varying(self, table: Table) -> Self:
        """Return a copy that has a scale for the columns which vary for the first time."""
        was_constant = np.isinf(self.scaler_.scale_)
        layer = copy(self)
        layer.scaler_ = copy(self.scaler_)
        layer.scaler_.scale_newly_varying(table.column_moments)
        scales = layer.scaler_.scale_
        if np.isfinite(scales[was_constant]).any():
            layer.scaler_.scale_ = np.where(was_constant, _with_sparse_units(scales, table), scales)
        return layer

    def _draw_through(self, anchors: Any, rng: np.random.RandomState) -> Array:
        """Draw units whose transitions pass through these rows, and return any RBF centers."""
        anchors = self.scaler_.transform(densify(anchors)).T
        # Constant columns are drawn last, so that they change nothing. A stream may yet use them.
        varies = np.isfinite(self.scaler_.scale_)
        noise = np.empty(anchors.shape)
        noise[varies] = _spread_evenly(rng.standard_normal((varies.sum(), self.n_hidden)))
        noise[~varies] = rng.standard_normal(((~varies).sum(), self.n_hidden))

        self.weights_ = noise * (self.weight_scale / np.sqrt(self._variance_))
        self.biases_ = -(self.weights_ * anchors).sum(axis=0)
        return anchors + 0.1 * noise * varies[:, None]

    def _draw_in_span(self, X: Any, rng: np.random.RandomState) -> Any:
        """Draw the weights and biases from some rows, and return any RBF centers."""
        Z = self.scaler_.rescale(X)
        centerer = KernelCenterer().set_output(transform="default")
        gram = centerer.fit_transform(densify(Z @ Z.T))
        # Of more directions than units only the leading ones count, and float32 finds those.
        values, vectors = eigh(gram, single=len(gram) > self.n_hidden)
        floor = max(1e-10, 10 * np.finfo(values.dtype).eps) * values[-1]
        kept = np.flatnonzero(values > floor)[-self.n_hidden :]
        values, vectors = values[kept], vectors[:, kept]

        # An orthonormal basis of those directions is Z' vectors / sqrt(values). The signs of
        # eigenvectors are arbitrary, so they are rotated by a draw that is projected on them.
        draws = vectors.T @ rng.standard_normal((len(gram), self.n_hidden))
        rotation = _spread_evenly(draws)
        size = self.weight_scale * np.sqrt(len(gram) / (values.sum() or 1.0))
        self.weights_ = Z.T @ (size * vectors / np.sqrt(values) @ rotation)

        anchors = rng.randint(Z.shape[0], size=self.n_hidden)
        self.biases_ = np.zeros(self.n_hidden)
        self.biases_ = -self._inputs(X.astype(np.float64))[anchors, np.arange(self.n_hidden)]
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
        Z = self.scaler_.rescale(X)

        if sparse.issparse(Z):  # which is not centred, so the shift is applied to the products
            shift = self.scaler_.mean_ / self.scaler_.scale_
            squares = row_norms(Z, squared=True) + shift @ shift - 2 * (Z @ shift)
            biases = self.biases_ - shift @ self.weights_
        else:
            squares = np.ones(len(Z))
            if self._gamma_:
                squares = row_norms(Z.astype(np.float64), squared=True)
            biases = self.biases_
        row_terms = -self._gamma_ * squares  # of an RBF unit

        if sparse.issparse(Z) or len(Z) < Z.shape[1]:
            inputs = Z @ self.weights_ + biases + row_terms[:, None]
            return np.ascontiguousarray(inputs, dtype)

        # On many rows it pays to copy the weights, and put both sums into the matrix product.
        extended = np.column_stack([Z, np.ones(len(Z)), row_terms])
        weights = np.vstack([self.weights_, biases, np.ones(len(biases))])
        return np.ascontiguousarray(extended, dtype) @ weights.astype(dtype)

    @property
    def _n_features_out(self) -> int:
        return len(self.biases_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _evenly_spaced(table: Table, most: int) -> Any:
    return table.take_features(np.arange(0, table.n_used, 1 + table.n_used // most))


def _with_sparse_units(deviations: Array, table: Table) -> Array:
    """Return the columns' standard deviations, raised to any `sparse_column_units` of a sample."""
    sample = _evenly_spaced(table, _UNIT_ROWS).astype(np.float64)
    medians = np.zeros(table.n_columns)
    columns, values = full_columns(sample)
    medians[columns] = np.quantile(values, 0.5, axis=0, method="lower")
    units = sparse_column_units(sample, None, medians)

    # A column that the sample shows as constant is at least as rare as one row of it.
    is_rare = column_moments(sample, None)[1] == 0
    if sample.shape[0] < table.n_used:
        units[is_rare] = deviations[is_rare] * np.sqrt(sample.shape[0])
    return np.maximum(deviations, units)


def _scaled_variance(deviations: Array, scaler: Standardizer) -> float:
    """Return the total variance after a scaling. A constant column has an infinite deviation."""
    varies = np.isfinite(deviations)
    return float(((deviations[varies] / scaler.scale_[varies]) ** 2).sum())


def is_too_steep(layer: Any, deviations: Array) -> bool:
    """Tell whether a stream's columns now vary so much that the units are twice as steep."""
    if not isinstance(layer, RandomHiddenLayer) or layer.init != "data":
        return False
    return _scaled_variance(deviations, layer.scaler_) > 4 * layer._variance_


def _spread_evenly(noise: Array) -> Array:
    """Make the features' weight vectors orthogonal, so that the layer favours no direction."""
    n_features, n_hidden = noise.shape
    if not 0 < n_features <= n_hidden:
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
