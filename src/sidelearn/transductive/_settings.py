"""Choice of the features and of C, from the labelled rows and the graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sidelearn._checks.parameters import check_grid
from sidelearn._checks.privileged import fit_transformer
from sidelearn._checks.targets import as_columns
from sidelearn._core.held_out import held_out_units
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import typical_weight
from sidelearn._math.moments import column_moments
from sidelearn._math.scores import class_scores, signed_targets
from sidelearn._runtime.memory import require_memory
from sidelearn._typing import Array, Grid, Seed
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._layers import make_layer, target_offsets, with_offsets
from sidelearn.elm._output import INTERCEPT_UNIT
from sidelearn.elm._ridge import default_Cs, held_out_error, least_error, ridge_path, variation
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._features import FeatureSpace
from sidelearn.transductive._graph import Graph

# In units of 1 / FeatureSpace.variance.
_STRENGTHS = np.array([1e1, 1e2, 1e3, 1e4, 1e6])
_ENOUGH_LABELS = 30  # for leave-one-out error to tell models apart
_MAX_CUT = 0.2  # above it, the classes are not neighbourhoods of the graph


@dataclass
class RidgeFit:
    """Ridge regression of the labelled rows on one choice of features."""

    space: FeatureSpace
    mapping: Array
    variance: float  # of the mapped features
    sharpen: float
    manifold: float
    C: float
    coef: Array  # (targets, units)
    held_out: Array  # leave-one-out outputs of the labelled rows
    error: float

    def outputs(self) -> Array:
        return self.space.H @ self.coef.T


@dataclass
class Candidates:
    """Fits the labelled rows under each setting that the estimator's parameters leave open."""

    rows: Rows
    n_hidden: int | None
    C: Grid
    manifold: Grid
    hidden_layer: Any
    random_state: Seed

    def __post_init__(self) -> None:
        self.X = self.rows.X.astype(np.float64, copy=False)
        self.labeled = np.flatnonzero(self.rows.labeled)
        self.has_unlabeled = len(self.rows) > len(self.labeled)
        self.weights = self.rows.weights[self.labeled]
        self.units = held_out_units(self.rows[self.labeled])
        y = self.rows.y[self.labeled]
        self.T = (
            as_columns(y) if self.rows.classes is None else signed_targets(y, self.rows.n_classes)
        )

    def _space(self, **options: float) -> FeatureSpace:
        # The graph term works best with more units than rows, where that is affordable.
        wide = self.has_unlabeled and 500 < len(self.rows) <= 10_000
        n_hidden = (2000 if wide else 1000) if self.n_hidden is None else self.n_hidden
        if self.rows.classes is None:
            options["constant"] = INTERCEPT_UNIT
        layer = make_layer(self.hidden_layer, n_hidden, self.random_state, **options)
        n_rows = self.X.shape[0]
        width = getattr(layer, "n_hidden", n_hidden)
        require_memory(
            8 * width * (3 * n_rows + 6 * min(width, n_rows)),
            f"T-ELM on {n_rows:,} rows with {width:,} units",
            "Lower n_hidden, or fit on a sample of the unlabelled rows and predict the rest.",
        )
        return FeatureSpace(
            fit_transformer(layer, self.X, self.rows.y[self.labeled], self.rows.labeled), self.X
        )

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.X)

    @cached_property
    def _plain_space(self) -> FeatureSpace:
        return self._space()

    def _graph_space(self) -> FeatureSpace:
        """Return a layer whose units are sharp enough to tell neighbourhoods apart."""
        scale = min(3 * self.graph.n_features**0.5 / self.graph.radius, 40.0)
        if self.hidden_layer is None and scale > 2 * RandomHiddenLayer().weight_scale:
            return self._space(weight_scale=scale)
        return self._plain_space

    def _fit(
        self,
        space: FeatureSpace,
        mapping: Array,
        sharpen: float,
        manifold: float,
        relative_C: float,
    ) -> RidgeFit:
        """Fit one choice of features. Unless 0, ``relative_C`` replaces the default grid of C."""
        F = space.H[self.labeled] @ mapping
        variance = space.variance_under(mapping)
        fixed = relative_C / variance / typical_weight(self.weights)
        Cs = np.unique(check_grid(self.C, "C", fixed or default_Cs(variation(F, self.weights))))
        offsets = target_offsets(space.layer, *column_moments(self.T, None)) * (
            self.rows.classes is None
        )
        T = self.T - offsets
        path = ridge_path(F, T, self.weights, Cs, self.units)
        errors = held_out_error(path.held_out, T, self.weights)
        best = least_error(errors)
        coef = with_offsets(space.layer, (mapping @ path.coef[best]).T, offsets)
        return RidgeFit(
            space,
            mapping,
            variance,
            sharpen,
            manifold,
            float(Cs[best]),
            coef,
            path.held_out[best],
            errors[best],
        )

    def _without_graph(self, powers: Array, relative_C: float = 0) -> Iterator[RidgeFit]:
        if np.isin(0, check_grid(self.manifold, "manifold", 0, allow_zero=True)):
            space = self._plain_space
            for power in powers.tolist():
                yield self._fit(space, space.sharpened(power), power, 0.0, relative_C)

    def _with_graph(
        self, powers: Array, default: Array, relative_C: float = 0
    ) -> Iterator[RidgeFit]:
        manifold = self.manifold
        given = check_grid(manifold, "manifold", self.has_unlabeled * 1, allow_zero=True)
        if given.any():
            space = self._graph_space()
            strengths = default / space.variance if manifold is None else given[given > 0]
            for power in powers.tolist():
                mappings = space.smoothed(space.sharpened(power), self.graph, strengths)
                for strength, mapping in zip(strengths.tolist(), mappings, strict=True):
                    yield self._fit(space, mapping, power, strength, relative_C)

    def by_held_out_error(self, sharpen: Grid) -> Iterator[RidgeFit]:
        """Yield the best model without the graph, then the best with it, where allowed."""
        for models in (
            self._without_graph(_powers(sharpen, [0, 1, 3] if self.has_unlabeled else 0)),
            self._with_graph(_powers(sharpen, 0), _STRENGTHS),
        ):
            if best := _best_model(models):
                yield best

    def best_classifier(self, sharpen: Grid, balance: Balance) -> RidgeFit:
        """Choose by leave-one-out error or, with too few labels for that, by the graph's cut."""
        if len(self.labeled) >= _ENOUGH_LABELS or not self.has_unlabeled:
            return _best_model(self.by_held_out_error(sharpen))

        def cut(model: RidgeFit) -> float:
            scores = class_scores(model.outputs())
            codes = scores.argmax(axis=1)
            unlabeled = np.delete(np.arange(len(scores)), self.labeled)
            codes[unlabeled] = balance.assign(scores[unlabeled])
            return self.graph.cut(codes)

        smooth = min(
            self._with_graph(_powers(sharpen, 0), _STRENGTHS[-1:], 100), key=cut, default=None
        )
        if smooth is not None and cut(smooth) < _MAX_CUT:
            return smooth
        return _best_model(self._without_graph(_powers(sharpen, 1), 1), smooth)


def _best_model(models: Iterable[RidgeFit], default: Any = None) -> RidgeFit:
    return min(models, key=lambda model: model.error, default=default)


def _powers(sharpen: Grid, default: Any) -> Array:
    return check_grid(sharpen, "sharpen", default, allow_zero=True)
