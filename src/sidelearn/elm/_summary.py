"""What an ELM keeps of the rows it has seen.

A summary is a dict of plain arrays, whose size does not grow with the rows, and two of them
merge into the summary of all their rows. That serves ``fit``, ``partial_fit`` and a cluster.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import norm

from sidelearn._data.rows import Rows
from sidelearn._data.splits import sampling_keys
from sidelearn._runtime import progress, require_memory
from sidelearn._solvers.arrays import join_rows
from sidelearn._typing import Array
from sidelearn.elm._layers import hidden_features, layer_blocks

# n_rows, width: the rows of positive weight, and the hidden units.
# X, y, weights, keys, groups: a sample that follows the weights and keeps rare classes, by its
#   random keys; all rows while they are few. Class codes are integers, and targets floats. The
#   group of a row that has none is -1.
# weight_norm: the root of the sum of the squared weights of all rows.
# sums: once rows outnumber units, A'WA for A = [H, T, 1], else None.
# single: whether any of those sums were taken in single precision.
Summary: TypeAlias = dict[str, Any]
Encoder: TypeAlias = Callable[[Array], Array]  # from a block of y to its target rows

SAMPLE_ROWS = 2000  # kept for leave-one-out error and calibration
_MIN_CLASS_ROWS = 30  # kept of each class, however rare
_SAMPLED = ("X", "y", "weights", "keys", "groups")


def summarize(
    layer: Any,
    encode: Encoder,
    data: Rows,
    seed: int,
    first_row: int,
    verbose: int = 0,
) -> Summary:
    """Summarise rows, reading them in blocks. Row i has the same key however rows are cut up."""
    X = data.X
    y = data.y
    weights = data.weights
    width = hidden_features(layer, X[:1]).shape[1]
    rows = np.flatnonzero(weights)
    keys = np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(len(y))
    side = min(len(rows), width)
    require_memory(
        8 * side * (4 * side + 2 * width), f"An ELM with {width:,} units", "Lower n_hidden."
    )
    keys[rows] = sampling_keys(keys[rows], weights[rows])
    kept = rows[_sample(keys[rows], y[rows], width)]
    summary = {
        "n_rows": len(rows),
        "width": width,
        "sums": None,
        "weight_norm": float(norm(weights)),
    }
    summary |= {"X": X[kept], "y": y[kept], "weights": weights[kept], "keys": keys[kept]}
    summary["groups"] = np.full(len(kept), -1) if data.groups is None else data.groups[kept]
    # Single precision pays only on many rows, and costs accuracy on any.
    summary["single"] = X.dtype == np.float32 and len(rows) > len(kept)
    if len(rows) > width:
        summary["sums"] = sum_products(
            layer, encode, X, y, weights, width, summary["single"], verbose
        )
    return summary


def merge(layer: Any, encode: Encoder, first: Summary, second: Summary) -> Summary:
    """Return the summary of the rows of both."""
    width = first["width"]
    n_rows = first["n_rows"] + second["n_rows"]
    merged = {"n_rows": n_rows, "width": width, "single": first["single"] or second["single"]}
    merged["weight_norm"] = np.hypot(first["weight_norm"], second["weight_norm"])
    both = {name: join_rows([first[name], second[name]]) for name in _SAMPLED}
    kept = _sample(both["keys"], both["y"], width)
    merged |= {name: values[kept] for name, values in both.items()}

    def sums(part: Summary) -> Array:
        if not part["n_rows"]:
            return np.zeros(1)
        if part["sums"] is not None:
            return part["sums"]
        return sum_products(layer, encode, part["X"], part["y"], part["weights"], width, False)

    return merged | {"sums": sums(first) + sums(second) if n_rows > width else None}


def _sample(keys: Array, y: Array, width: int) -> Array:
    """Return the rows of the smallest keys, and a few more of each rare class."""
    size = max(SAMPLE_ROWS, width)
    if len(keys) <= size:
        return np.arange(len(keys))
    kept = keys.argpartition(size)[:size]
    if y.dtype.kind == "i":
        counts = np.bincount(y[kept], minlength=y.max() + 1)
        for code in np.flatnonzero(counts < _MIN_CLASS_ROWS):
            rows = np.flatnonzero(y == code)
            kept = np.append(kept, rows[np.argsort(keys[rows])[:_MIN_CLASS_ROWS]])
    return np.unique(kept)


def sum_products(
    layer: Any,
    encode: Encoder,
    X: Array,
    y: Array,
    weights: Array,
    width: int,
    single: bool,
    verbose: int = 0,
) -> Array:
    """Return A'WA for A = [H, T, 1].

    In single precision the outputs' means would use up most of the digits. So a typical output
    is subtracted before the products are taken, and put back in double precision.
    """
    typical = hidden_features(layer, X[:: 1 + len(y) // 100]).mean(axis=0, dtype=np.float64)
    shift = typical.astype(np.float32) * single
    size = width + encode(y[:1]).shape[1] + 1
    sums = np.zeros((size, size))
    blocks = list(layer_blocks(X, width, megabytes=24))
    for block in progress(blocks, len(blocks), "Rows", verbose):
        H = hidden_features(layer, X[block] if single else X[block].astype(np.float64, copy=False))
        rest = np.column_stack([encode(y[block]), np.ones(len(H))])
        if single:
            H -= shift
        if (weights[block] != 1).any():
            root = np.sqrt(weights[block])[:, None]
            H *= root.astype(H.dtype)
            rest *= root
        unit = np.maximum(np.abs(rest).max(axis=0), np.finfo(float).tiny)
        sums[:width, :width] += H.T @ H
        sums[width:, :width] += unit[:, None] * ((rest / unit).astype(H.dtype).T @ H)
        sums[width:, width:] += rest.T @ rest
    sums[:width, width:] = sums[width:, :width].T
    sums[:width] += shift[:, None] * sums[-1]
    sums[:, :width] += sums[:, -1:] * shift
    return sums
