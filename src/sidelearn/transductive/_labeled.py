"""Ridge regression of the labelled rows alone, by which T-ELM's candidates are compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sidelearn._data.held_out import held_out_groups
from sidelearn._data.labels import as_columns
from sidelearn._data.parameters import check_grid
from sidelearn._data.rows import Rows
from sidelearn._data.splits import typical_weight
from sidelearn._solvers.arrays import signed_targets
from sidelearn._solvers.moments import column_moments
from sidelearn._solvers.ridge import default_Cs, held_out_error, least_error, ridge_path, variation
from sidelearn._typing import Array, Grid
from sidelearn.elm._layers import target_offsets
from sidelearn.transductive._features import FeatureSpace, total_variance


class LabeledFit(NamedTuple):
    """The ridge regression of the labelled rows, at the chosen C."""

    C: float
    coef: Array  # (features, targets)
    offsets: Array  # taken off targets that lie far from 0
    held_out: Array  # leave-one-out outputs
    error: float  # their squared error, over the variance of the targets
    variance: float  # of the features, over all rows


class LabeledProblem:
    """The labelled rows' targets and weights, and the estimator's ``C``."""

    def __init__(self, rows: Rows, C: Grid) -> None:
        self.labeled = rows.labeled
        self.rows = rows[self.labeled]
        self.C = C
        self.units = held_out_groups(self.rows)
        self.n_labels = len(self.rows if self.units is None else np.unique(self.units))

    def fit(
        self, space: FeatureSpace, features: Callable[[Array], Array], relative_C: float = 0
    ) -> LabeledFit:
        """Fit on ``features(space.F)``. Unless 0, ``relative_C`` replaces the default grid of C."""
        T, offsets = self._targets(space.layer)
        weights = self.rows.weights
        A = features(space.F[self.labeled])
        variance = total_variance(features(space.sample))
        fixed = relative_C / variance / typical_weight(weights)
        Cs = np.unique(check_grid(self.C, "C", fixed or default_Cs(variation(A, weights))))
        path = ridge_path(A, T, weights, Cs, self.units)
        errors = held_out_error(path.held_out, T, weights)
        best = least_error(errors)
        return LabeledFit(
            float(Cs[best]), path.coef[best], offsets, path.held_out[best], errors[best], variance
        )

    def _targets(self, layer: Any) -> tuple[Array, Array]:
        if self.rows.n_classes:
            return signed_targets(self.rows.y, self.rows.n_classes), np.zeros(1)
        T = as_columns(self.rows.y)
        offsets = target_offsets(layer, *column_moments(T, None))
        return T - offsets, offsets
