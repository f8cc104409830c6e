"""What an ELM keeps of the rows it has seen, and its output weights from that alone.

A summary is a dict of plain arrays, whose size does not grow with the rows, and two of them
merge into the summary of all their rows. That serves ``fit``, ``partial_fit`` and a cluster.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from sidelearn._checks.parameters import check_grid
from sidelearn._core.rows import Rows
from sidelearn._runtime.memory import require_memory
from sidelearn._runtime.parallel import progress
from sidelearn._typing import Array, Grid
from sidelearn.elm._layers import hidden_features, layer_blocks
from sidelearn.elm._ridge import (
    default_Cs,
    held_out_error,
    least_error,
    primal_path,
    ridge_path,
    variation,
)

# n_rows, width: the rows of positive weight, and the hidden units.
# X, y, weights, keys: the rows with the smallest random keys; all rows while they are few.
# sums: once rows outnumber units, A'WA for A = [H, T, 1], else None.
# single: whether any of those sums were taken in single precision.
Summary: TypeAlias = dict[str, Any]
Encoder: TypeAlias = Callable[[Array], Array]  # from a block of y to its target rows

SAMPLE_ROWS = 2000  # kept for leave-one-out error and calibration
_SAMPLED = ("X", "y", "weights", "keys")


class Solution(NamedTuple):
    C: float
    coef: Array  # (targets, units)
    held_out: Array  # leave-one-out predictions of the summary's sampled rows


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
    kept = rows[_smallest(keys[rows], width)]
    summary = {"n_rows": len(rows), "width": width, "sums": None}
    summary |= {"X": X[kept], "y": y[kept], "weights": weights[kept], "keys": keys[kept]}
    # Single precision pays only on many rows, and costs accuracy on any.
    summary["single"] = X.dtype == np.float32 and len(rows) > len(kept)
    if len(rows) > width:
        summary["sums"] = _sum_products(
            layer, encode, X, y, weights, width, summary["single"], verbose
        )
    return summary


def merge(layer: Any, encode: Encoder, first: Summary, second: Summary) -> Summary:
    """Return the summary of the rows of both."""
    width = first["width"]
    n_rows = first["n_rows"] + second["n_rows"]
    merged = {"n_rows": n_rows, "width": width, "single": first["single"] or second["single"]}
    kept = _smallest(np.append(first["keys"], second["keys"]), width)
    merged |= {name: stack_rows(first[name], second[name])[kept] for name in _SAMPLED}

    def sums(part: Summary) -> Array:
        if not part["n_rows"]:
            return np.zeros(1)
        if part["sums"] is not None:
            return part["sums"]
        return _sum_products(layer, encode, part["X"], part["y"], part["weights"], width, False)

    return merged | {"sums": sums(first) + sums(second) if n_rows > width else None}


def _smallest(keys: Array, width: int) -> Array:
    size = max(SAMPLE_ROWS, width)
    return np.arange(len(keys)) if len(keys) <= size else np.sort(keys.argpartition(size)[:size])


def stack_rows(*parts: Any) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    return np.concatenate(parts)


def _sum_products(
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


def solve(layer: Any, encode: Encoder, summary: Summary, C: Grid) -> Solution:
    """Choose C by leave-one-out error, or by GCV when not all rows were kept, and solve."""
    X = summary["X"]
    T = encode(summary["y"])
    weights = summary["weights"]
    sums = summary["sums"]
    H = hidden_features(layer, X if summary["single"] else X.astype(np.float64))
    if sums is None:
        Cs = np.unique(check_grid(C, "C", default_Cs(variation(H, weights))))
        path = ridge_path(H, T, weights, Cs)
    else:
        width = summary["width"]
        gram, moments = sums[:width, :width], sums[:width, width:-1]
        deviations = np.maximum(sums.diagonal() - sums[-1] * (sums[-1] / sums[-1, -1]), 0)
        deviations *= deviations > 1e-14 * sums.diagonal()
        Cs = np.unique(check_grid(C, "C", default_Cs(deviations[:width].sum(), summary["single"])))
        path = primal_path(gram, moments, H, T, weights, Cs)
    if summary["n_rows"] == len(T):
        errors = held_out_error(path.held_out, T, weights)
    else:
        fit = (path.coef * (2 * moments - gram @ path.coef)).sum(axis=1)
        totals = np.where(deviations > 0, deviations, np.inf)[width:-1]
        errors = ((sums.diagonal()[width:-1] - fit) / totals).mean(axis=1)
        errors /= (1 - path.freedom / summary["n_rows"]) ** 2
    best = least_error(errors)
    return Solution(float(Cs[best]), path.coef[best].T.copy(), path.held_out[best])
