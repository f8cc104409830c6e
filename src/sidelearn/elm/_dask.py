"""The ELM on a Dask array or DataFrame, whose blocks stay on the workers."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from sidelearn._resources import import_extra
from sidelearn._scaling import column_moments, merge_moments
from sidelearn._typing import Array, Data
from sidelearn._validation import check_features
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._summary import SAMPLE_ROWS, Encoder, Summary, merge, stack_rows, summarize


def _dask() -> Any:
    return import_extra("dask", "dask")


def _checked_blocks(estimator: Any, X: Data, *, reset: bool) -> tuple[list[Any], Array]:
    """Return delayed numeric blocks of whole rows, and their lengths: NaN where unknown."""
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions. Pass a Dask table of rows and columns.")
    if hasattr(X, "columns"):
        header, blocks, lengths = X.dtypes.to_frame().T, X.to_delayed(), [np.nan] * X.npartitions
    else:
        X = X.rechunk({1: -1})
        header, blocks, lengths = np.empty((1, X.shape[1])), X.to_delayed().ravel(), X.chunks[0]
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    return [_dask().delayed(_check_block)(block) for block in blocks], np.array(lengths, float)


def _check_block(block: Data) -> Array:
    if block.shape[0] == 0:
        return np.empty(block.shape)
    return check_features(BaseEstimator(), block, reset=True, as_stored=True)


@dataclass
class Partitions:
    """The non-empty blocks of a Dask table, and the rows that each holds."""

    blocks: list[Any]
    spans: list[slice]
    shape: tuple[int, int]

    @classmethod
    def read(cls, estimator: Any, X: Data, *, reset: bool) -> Self:
        blocks, lengths = _checked_blocks(estimator, X, reset=reset)
        if np.isnan(lengths).any():
            lengths = np.array(_dask().compute(*(block.shape[0] for block in blocks)))
        if not lengths.any():
            raise ValueError("X has no rows. Pass at least one.")
        edges, filled = np.append(0, lengths.cumsum()).astype(int).tolist(), np.flatnonzero(lengths)
        spans = [slice(edges[k], edges[k + 1]) for k in filled]
        return cls([blocks[k] for k in filled], spans, (edges[-1], estimator.n_features_in_))

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Return each column's mean and standard deviation over the rows of positive weight."""
        used = [
            (block, weights[span] > 0) for block, span in zip(self.blocks, self.spans, strict=True)
        ]
        used = [(block, rows) for block, rows in used if rows.any()]
        parts = _dask().compute(*(_dask().delayed(column_moments)(*pair) for pair in used))
        return merge_moments(
            [(*part, rows.sum()) for part, (_, rows) in zip(parts, used, strict=True)]
        )

    def take(self, rows: Array) -> Array:
        """Fetch a few rows."""
        wanted, order = np.unique(rows, return_inverse=True)
        pieces = [
            block[inside - span.start]
            for block, span in zip(self.blocks, self.spans, strict=True)
            if len(inside := wanted[(wanted >= span.start) & (wanted < span.stop)])
        ]
        return stack_rows(*_dask().compute(*pieces))[order]

    def fit_layer(self, layer: Any, y: Array, weights: Array) -> Any:
        """Fit our own layer as on local data, and any other transformer to a sample of rows."""
        used = np.flatnonzero(weights)
        if isinstance(layer, RandomHiddenLayer):
            size = len(used), self.shape[1]
            return layer._draw(size, partial(self.moments, weights), lambda k: self.take(used[k]))
        sample = used[:: 1 + len(used) // (5 * SAMPLE_ROWS)]
        return layer.fit(self.take(sample), y[sample])

    def summarize(
        self, layer: Any, encode: Encoder, y: Array, weights: Array, seed: int, first_row: int
    ) -> Summary:
        """Summarise each block where it lies, and merge the summaries pair by pair."""
        delayed = _dask().delayed
        layer = delayed(layer, traverse=False)
        parts = [
            delayed(_summarize_block)(
                layer,
                encode,
                block,
                _compact(y[span]),
                y.dtype,
                _compact(weights[span]),
                seed,
                first_row + span.start,
            )
            for block, span in zip(self.blocks, self.spans, strict=True)
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            parts = [delayed(merge)(layer, encode, *pair) for pair in pairs] + parts[
                len(parts) // 2 * 2 :
            ]
        return parts[0].compute()


def _compact(values: Array) -> Array:
    """Shrink class codes and unit weights, which travel inside the task graph."""
    small = np.clip(values, 0, 255).astype(np.uint8)
    return small if np.array_equal(small, values) else values


def _summarize_block(
    layer: Any, encode: Encoder, X: Array, y: Array, dtype: Any, weights: Array, *seeding: int
) -> Summary:
    return summarize(layer, encode, X, y.astype(dtype), weights.astype(np.float64), *seeding)


def predict_lazily(estimator: Any, X: Data, answer: Callable[[Any, Array], Array]) -> Any:
    """Return a Dask array of ``answer(estimator, block)`` for each block."""
    check_is_fitted(estimator)
    blocks, lengths = _checked_blocks(estimator, X, reset=False)
    model = copy.copy(estimator)
    vars(model).pop("_summary_", None)  # large, and needed only to go on learning
    empty = answer(model, np.zeros((1, estimator.n_features_in_)))[:0]
    delayed, arrays = _dask().delayed, import_extra("dask.array", "dask")
    shipped = delayed(model, traverse=False)
    parts = [
        arrays.from_delayed(
            delayed(_answer_block)(answer, shipped, block, empty),
            (length if np.isnan(length) else int(length), *empty.shape[1:]),
            meta=empty,
        )
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return arrays.concatenate(parts)


def _answer_block(
    answer: Callable[[Any, Array], Array], model: Any, X: Array, empty: Array
) -> Array:
    return answer(model, X) if X.shape[0] else empty
