"""Streams whose first rows, which shaped the hidden layer, are unlike those that follow."""

import warnings
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from sidelearn._data.scaling import Standardizer
from sidelearn._solvers.arrays import full_columns
from sidelearn.elm._solution import is_complete
from sidelearn.elm._source import RowSource
from sidelearn.elm._summary import Summary

# A quarter of a normal column lies over 1.15 standard deviations from its mean.
_MAX_QUARTILE = 2.5


def watch_inputs(layer: Any, source: RowSource) -> Standardizer | None:
    """Return the standardisation of a layer's training rows, if those rows shaped it."""
    if isinstance(layer, FrozenEstimator) or getattr(layer, "init", None) == "uniform":
        return None
    return Standardizer().fit_moments(source.header.shape[1], source.column_moments)


def rows_to_relearn(
    first_rows: Standardizer | None, summary: Summary, source: RowSource
) -> RowSource | None:
    """Return the rows so far if the layer no longer suits them, and the summary has them all.

    If it has not, nothing can be mended, and this warns.
    """
    if first_rows is None:
        return None
    if source.n_used:
        first_rows.scale_newly_varying(source.column_moments)
    columns, X = full_columns(summary["X"])
    with np.errstate(over="ignore"):
        distances = np.abs(X - first_rows.mean_[columns]) / first_rows.scale_[columns]
    drifted = columns[np.quantile(distances, 0.75, axis=0, method="lower") > _MAX_QUARTILE]
    if not len(drifted):
        return None
    if is_complete(summary):
        y = summary["y"]
        classify = y.dtype.kind == "i"
        everything = RowSource(summary["X"], y, summary["weights"], classify=classify)
        everything.open(np.arange(y.max() + 1) if classify else None)
        return everything
    warnings.warn(
        "The first rows given to partial_fit, which fixed the hidden layer, are unlike later "
        f"ones in column {drifted[0]} of X, so the model may be poor: shuffle the stream, or fit "
        "a layer to a sample of it and pass hidden_layer=FrozenEstimator(layer).",
        UserWarning,
        stacklevel=3,
    )
    return None
