"""T-ELM's start: a fit to the labelled rows alone, under a kernel that all rows shape.

Each of the `_kernels` gets a ridge regression. With so few labels a choice of one would be mostly
chance, so they are averaged, with more weight for a lower leave-one-out error.

Rows that trace out curves or surfaces also try the manifold kernel, on units steep enough to follow
them. It is used alone, if the classes that it gives are the graph's clusters or its error is far
lower.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sidelearn._base.held_out import held_out_groups, sole_rows
from sidelearn._base.rows import Rows
from sidelearn._solvers import arrays, ridge
from sidelearn._solvers.kernels import nystrom_basis
from sidelearn._splitting.splits import typical_weight
from sidelearn._typing import Array, Grid, Seed
from sidelearn._validation.parameters import check_grid
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._layers import target_offsets
from sidelearn.transductive._features import Features, check_size, draw_layer
from sidelearn.transductive._graph import Graph
from sidelearn.transductive._kernels import Kernel, diffusion_kernels, layer_kernels

ENOUGH_LABELS = 30  # that can be held out, for their error to choose C and the kernel
_MAX_CENTERS = 1000  # of more labelled rows, so many span a Nyström approximation

_POWERS = (0.0, 1.0, 3.0)  # the candidates for sharpen; 0 is the supervised model
_STRENGTHS = (1e3, 1e6)  # the candidates for manifold, over the variance of the features
_MIN_WEIGHT = 0.01  # in the average, beside which another kernel is far better

# The C of too few labels, over the kernel's variance. The graph leaves so few smooth functions
# that it can have the larger one.
_FEW_LABELS_C = 1.0
_FEW_LABELS_MANIFOLD_C = 100.0

_SHAPE_RADIUS = 0.5  # of the graph, below which the usual units are too smooth to follow it
_SHAPE_COLUMNS = 10  # in so few, any rows may be shapes
_STEEPEST = 40.0  # a weight scale at which a unit is a step

# Single precision serves clouds in so many dimensions, whose H is far from singular. With so many
# rows it is worth its slight loss in any cloud.
_MIN_SINGLE_COLUMNS = 50
_MIN_SINGLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Start:
    """A ridge regression of the labelled rows, under a weighted sum of kernels.

    Attributes
    ----------
    terms : list of (float, Kernel)
        The kernels with their shares, the best first.
    dual_coef : ndarray of shape (n_centers, n_targets)
    held_out : ndarray of shape (n_labeled, n_targets)
        The leave-one-out outputs.
    error : float
        Their squared error, over the variance of the targets.
    offsets : ndarray
        Taken off regression targets that lie far from 0.
    """

    terms: list[tuple[float, Kernel]]
    C: float
    dual_coef: Array
    held_out: Array
    error: float
    offsets: Array

    @property
    def kernel(self) -> Kernel:
        return self.terms[0][1]

    @property
    def features(self) -> Features:
        return self.kernel.features

    @cached_property
    def outputs(self) -> Array:
        """The outputs of all rows, less the ``offsets``."""
        parts = [share * kernel.outputs(self.dual_coef) for share, kernel in self.terms]
        return np.sum(parts, axis=0)

    def weights(self) -> tuple[Array, Array]:
        """Return the output weights and intercepts of an ELM with these outputs."""
        coef = np.zeros((len(self.features.mean), self.dual_coef.shape[1]))
        intercept = np.zeros(self.dual_coef.shape[1])
        for share, kernel in self.terms:
            of_kernel, offset = kernel.layer_fit(self.dual_coef)
            coef += share * of_kernel
            intercept += share * offset
        return coef, intercept


class StartSelection:
    """Draws the hidden layer of a T-ELM, and fits its start. The keywords are T-ELM's parameters.

    Attributes
    ----------
    graph : Graph or None
    n_held_out : int
        The number of labelled rows that can be held out, as they are not their class's only one.
    """

    def __init__(
        self,
        rows: Rows,
        *,
        n_hidden: int | None,
        hidden_layer: Any,
        C: Grid,
        manifold: Grid,
        sharpen: Grid,
        random_state: Seed,
        allow_single: bool,
    ) -> None:
        self._rows = rows
        self._layer_options: dict[str, Any] = {
            "n_hidden": n_hidden,
            "hidden_layer": hidden_layer,
            "random_state": random_state,
        }
        self._C = C
        self._sharpen = sharpen
        self._allow_single = allow_single and C is None and manifold is None
        self._is_transductive = not rows.labeled.all()

        check_size(rows, n_hidden, hidden_layer)
        check_grid(C, "C", 1)
        self._strengths = np.unique(check_grid(manifold, "manifold", 0, allow_zero=True))
        self._powers = np.unique(check_grid(sharpen, "sharpen", 0, allow_zero=True)).tolist()
        self._is_grid = len(self._strengths) > 1 or len(self._powers) > 1
        self.chooses_graph = manifold is None and self._is_transductive

        self.graph = None
        if self.chooses_graph or self._strengths.any():
            self.graph = Graph(rows.X)

        self._labeled = rows[rows.labeled]
        self._labeled_rows = np.flatnonzero(rows.labeled)
        self._groups = held_out_groups(self._labeled)
        self._is_sole = sole_rows(self._labeled)
        self.n_held_out = int(np.count_nonzero(~self._is_sole))

        # The centers are spread evenly over the classes.
        self._centers = self._labeled_rows
        if len(self._centers) > _MAX_CENTERS:
            by_class = self._centers[np.argsort(self._labeled.strata, kind="stable")]
            positions = np.linspace(0, len(by_class) - 1, _MAX_CENTERS).astype(int)
            self._centers = by_class[positions]

    @property
    def has_few_labels(self) -> bool:
        """Whether the held-out error of a classification is too uncertain to choose by."""
        is_classification = self._rows.n_classes > 0
        return is_classification and self._is_transductive and self.n_held_out < ENOUGH_LABELS

    @property
    def is_shape(self) -> bool:
        """Whether the rows trace out curves or surfaces."""
        if self.graph is None:
            return False
        return self.graph.radius < _SHAPE_RADIUS or self.graph.n_columns <= _SHAPE_COLUMNS

    def usual(self) -> Start:
        """Return the average of the default kernels, or the best of the user's settings."""
        if self.chooses_graph and self._sharpen is None and not self.n_held_out:
            return self.plain  # nothing could weigh the kernels

        kernels = []
        if not self._strengths.all():
            powers = self._powers
            if self._sharpen is None and self._is_transductive:
                powers = list(_POWERS)
            kernels += layer_kernels(self._features, self._centers, powers)

        if self.chooses_graph:
            assert self.graph is not None
            kernels += diffusion_kernels(self._features, self._centers, self.graph)
        elif self._strengths.any():
            kernels += self._manifold_kernels(self._strengths[self._strengths > 0])

        return self._average(kernels)

    @cached_property
    def plain(self) -> Start:
        """The fit of the plain ELM."""
        [kernel] = layer_kernels(self._features, self._centers, [0.0])
        return self._fit([(1.0, kernel)], is_rough=True)

    def of_shape(self) -> Start | None:
        """Return the best fit under a manifold kernel, if the rows are shapes."""
        if not (self.chooses_graph and self.is_shape):
            return None

        strengths = np.divide(_STRENGTHS, self._steep_features.variance)
        if self.has_few_labels:
            strengths = strengths[-1:]
        fits = [self._fit([(1.0, kernel)]) for kernel in self._manifold_kernels(strengths)]
        return min(fits, key=lambda fit: fit.error)

    def is_far_better(self, fit: Start, other: Start) -> bool:
        """Tell whether the held-out labels all but rule out the other fit.

        A label of K classes is K - 1 targets, each of which adds evidence if labels are enough.
        """
        n_targets = 1
        if self._rows.n_classes and not self.has_few_labels:
            n_targets = self._rows.n_classes - 1

        _, evidence = self._evidence([fit, other])
        return bool(evidence**n_targets < _MIN_WEIGHT)

    def _average(self, kernels: list[Kernel]) -> Start:
        if len(kernels) == 1:
            return self._fit([(1.0, kernels[0])])

        fits = [self._fit([(1.0, kernel)], is_rough=True) for kernel in kernels]
        evidence = self._evidence(fits)
        order = np.argsort(-evidence, kind="stable")

        kept = order[evidence[order] >= _MIN_WEIGHT]
        if self._is_grid:
            kept = order[:1]
        shares = evidence[kept] / evidence[kept].sum()
        terms = [(float(share), kernels[k]) for share, k in zip(shares, kept, strict=True)]
        return self._fit(terms)

    def _evidence(self, fits: list[Start]) -> Array:
        """Weigh each fit by its leave-one-out error to the power -n / 4, for n independent labels.

        The best has 1. A likelihood would have -n / 2, but these errors are too noisy for that.
        """
        n_labels = self.n_held_out
        if self._groups is not None:
            n_labels = len(np.unique(self._groups[~self._is_sole]))

        errors = np.array([fit.error for fit in fits]) + np.finfo(float).eps
        return (errors.min() / errors) ** (n_labels / 4)

    def _fit(self, terms: list[tuple[float, Kernel]], is_rough: bool = False) -> Start:
        """Fit the labelled rows at the best C. A rough fit searches a third of the default grid."""
        leading = terms[0][1]
        T, offsets = self._targets(leading.features)
        weights = self._labeled.weights
        K = np.sum([share * kernel.at(self._labeled_rows) for share, kernel in terms], axis=0)

        solver: ridge.DualRidge | ridge.PrimalRidge
        basis = None
        if len(self._centers) == len(K):
            solver = ridge.DualRidge(K, T, weights, self._groups)
            variation = weights @ K.diagonal() - weights @ K @ weights / weights.sum()
        else:
            at_centers = K[np.searchsorted(self._labeled_rows, self._centers)]
            basis = nystrom_basis(at_centers, 1e-14)
            A = K @ basis
            weighted = A.T * weights
            solver = ridge.PrimalRidge(weighted @ A, weighted @ T, A, T, weights, self._groups)
            variation = ridge.variation(A, weights)

        Cs = self._candidate_Cs(leading, max(variation, 0.0), is_rough)
        path = solver.path(Cs)
        held_out = path.tested(self._is_sole)

        counted = ~self._is_sole
        errors = np.ones(len(Cs))
        if counted.any():
            errors = ridge.held_out_error(
                held_out[:, counted],
                T[counted],
                weights[counted],
                pooled=self._rows.n_classes > 0,
            )
        best = ridge.least_error(errors)

        dual_coef = path.coef[best]
        if basis is not None:
            dual_coef = basis @ dual_coef
        return Start(
            terms,
            C=float(Cs[best]),
            dual_coef=dual_coef,
            held_out=held_out[best],
            error=float(errors[best]),
            offsets=offsets,
        )

    def _candidate_Cs(self, kernel: Kernel, variation: float, is_rough: bool) -> Array:
        if self._C is not None:
            return np.unique(check_grid(self._C, "C", 1))

        if self.has_few_labels:
            relative = _FEW_LABELS_C
            if kernel.penalty is not None:
                relative = _FEW_LABELS_MANIFOLD_C
            return np.array([relative / kernel.variance / typical_weight(self._labeled.weights)])

        Cs = ridge.default_Cs(variation)
        if kernel.features.centered.dtype == np.float32:  # the rest would fit rounding errors
            Cs = Cs[Cs <= 1e6 * Cs[0]]
        if is_rough:
            return Cs[1::3]
        return Cs

    def _targets(self, features: Features) -> tuple[Array, Array]:
        """Return the labelled rows' targets, and what was taken off them."""
        y = self._labeled.y
        if self._rows.n_classes:
            return arrays.signed_targets(y, self._rows.n_classes), np.zeros(1)

        Y = arrays.as_columns(y)
        offsets = target_offsets(features.layer, *arrays.column_moments(Y, None))
        return Y - offsets, offsets

    def _manifold_kernels(self, strengths: Array) -> list[Kernel]:
        assert self.graph is not None
        features = self._steep_features
        roughness = self.graph.roughness(features.centered)

        kernels = []
        for strength in strengths.tolist():
            kernels += layer_kernels(features, self._centers, self._powers, strength, roughness)
        return kernels

    @cached_property
    def _features(self) -> Features:
        rows = self._rows
        layer = draw_layer(rows, **self._layer_options)
        is_cloud = self.graph is not None and not self.is_shape
        is_large = rows.X.shape[1] >= _MIN_SINGLE_COLUMNS or len(rows) >= _MIN_SINGLE_ROWS
        single = self._allow_single and is_cloud and is_large
        return Features(layer, rows.X, single)

    @cached_property
    def _steep_features(self) -> Features:
        """The outputs of default units that vary within a neighbourhood of a shape."""
        if not self.is_shape or self._layer_options["hidden_layer"] is not None:
            return self._features

        assert self.graph is not None
        scale = min(RandomHiddenLayer().weight_scale / self.graph.radius, _STEEPEST)
        layer = draw_layer(self._rows, **self._layer_options, weight_scale=scale)
        return Features(layer, self._rows.X)
