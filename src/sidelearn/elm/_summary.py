"""The summary that an ELM keeps of its rows: sums of products, and a sample.

Its size does not grow with the rows, and two summaries merge into that of all their rows. That
serves ``fit``, ``partial_fit`` and a Dask cluster alike. It is a dict with these entries:

n_rows, width
    The number of rows of positive weight, and of hidden units.
sums
    A'WA for ``A = [H, T, 1]``, which holds H'WH and H'WT. None until rows outnumber units.
single
    Whether any of those sums were taken in single precision.
weight_norm
    The root of the sum of the squared weights of all rows.
X, y, weights, keys, groups
    A sample for leave-one-out error and calibration: the rows with the smallest random keys, which
    follow the weights, and more of any rare class. It holds all rows while they are few. Class
    codes are integers, and targets floats. The group of a row that has none is -1.
"""

import zlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import norm

from sidelearn._data import copies, splits
from sidelearn._data.labels import as_columns
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Classes, Values
from sidelearn._runtime import progress, require_memory, row_blocks
from sidelearn._solvers.arrays import class_scores, join_rows, signed_targets
from sidelearn._typing import Array
from sidelearn.elm._hidden import hidden_features, layer_blocks

Summary: TypeAlias = dict[str, Any]

SAMPLE_ROWS = 2000
_MIN_CLASS_ROWS = 30  # sampled of each class, however rare


@dataclass(frozen=True)
class Summarizer:
    """Makes and merges summaries, for one hidden layer and one coding of the targets."""

    layer: Any
    n_classes: int  # 0 for a regression
    offsets: Array  # taken off a regression's targets
    seed: int  # of the sampling keys

    def targets(self, y: Array) -> Array:
        """Return the rows of T."""
        return signed_targets(y, self.n_classes) if self.n_classes else as_columns(y) - self.offsets

    def summarize(self, rows: Rows, first_row: int, verbose: int) -> Summary:
        """Summarise a block of rows. Row i has the same key however the rows are cut up."""
        weights = rows.weights
        used = np.flatnonzero(weights)
        width = hidden_features(self.layer, rows.X[:1]).shape[1]
        side = min(len(used), width)
        job = f"An ELM with {width:,} units"
        require_memory(8 * side * (4 * side + 2 * width), job, "Lower n_hidden.")
        keys = np.random.Generator(np.random.PCG64(self.seed).advance(first_row)).random(len(rows))
        keys[used] = splits.sampling_keys(keys[used], weights[used])
        kept = used[_sample(keys[used], rows.y[used], width)]
        # Single precision pays only on many rows, and costs accuracy on any.
        single = rows.X.dtype == np.float32 and len(used) > len(kept)
        groups = np.full(len(rows), -1) if rows.groups is None else rows.groups
        sampled = {"X": rows.X, "y": rows.y, "weights": weights, "keys": keys, "groups": groups}
        summary: Summary = {name: values[kept] for name, values in sampled.items()}
        summary.update(n_rows=len(used), width=width, weight_norm=float(norm(weights)))
        sums = self.sum_products(rows, single, verbose) if len(used) > width else None
        return summary | {"sums": sums, "single": single}

    def merge(self, first: Summary, second: Summary) -> Summary:
        """Return the summary of the rows of both."""
        sampled = ("X", "y", "weights", "keys", "groups")
        both = {name: join_rows([first[name], second[name]]) for name in sampled}
        kept = _sample(both["keys"], both["y"], first["width"])
        merged = first | {name: values[kept] for name, values in both.items()}
        merged["n_rows"] += second["n_rows"]
        merged["single"] |= second["single"]
        merged["weight_norm"] = np.hypot(first["weight_norm"], second["weight_norm"])
        if merged["n_rows"] > merged["width"]:
            merged["sums"] = sum(self._sums(part) for part in (first, second) if part["n_rows"])
        return merged

    def _sums(self, summary: Summary) -> Array:
        sums = summary["sums"]
        return self.sum_products(sampled_rows(summary), single=False) if sums is None else sums

    def sum_products(self, rows: Rows, single: bool, verbose: int = 0) -> Array:
        """Return A'WA for A = [H, T, 1].

        In single precision the outputs' means would use up most of the digits. So a typical output
        is subtracted before the products are taken, and put back in double precision.
        """
        weights = rows.weights
        typical = hidden_features(self.layer, rows.X[:: 1 + len(rows) // 100], single)
        shift = typical.mean(axis=0, dtype=np.float64).astype(np.float32) * single
        width = len(shift)
        size = width + self.targets(rows.y[:1]).shape[1] + 1
        sums = np.zeros((size, size))
        blocks = list(layer_blocks(rows.X, width, megabytes=24))
        for block in progress(blocks, len(blocks), "Rows", verbose):
            H = hidden_features(self.layer, rows.X[block], single)
            rest = np.column_stack([self.targets(rows.y[block]), np.ones(len(H))])
            if single:
                H -= shift
            if (weights[block] != 1).any():
                root = np.sqrt(weights[block])[:, None]
                H *= root.astype(H.dtype)
                rest *= root
            scale = np.maximum(np.abs(rest).max(axis=0), np.finfo(float).tiny)
            sums[:width, :width] += H.T @ H
            sums[width:, :width] += scale[:, None] * ((rest / scale).astype(H.dtype).T @ H)
            sums[width:, width:] += rest.T @ rest
        sums[:width, width:] = sums[width:, :width].T
        sums[:width] += shift[:, None] * sums[-1]
        sums[:, :width] += sums[:, -1:] * shift
        return sums

    def sum_by_fold(self, rows: Rows, size: int, single: bool) -> Array:
        """Return A'WA, which has ``size`` rows, for each fold that `fold_of` gives."""
        sums = np.zeros((splits.DEFAULT_FOLDS, size, size))
        for block in row_blocks(len(rows), 8 * rows.X.shape[1] * (not sparse.issparse(rows.X))):
            part = rows[np.arange(len(rows))[block]]
            folds = fold_of(part)
            for k in np.unique(folds):
                sums[k] += self.sum_products(part[folds == k], single)
        return sums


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


def is_complete(summary: Summary) -> bool:
    """Tell whether the sample still holds every row."""
    return summary["n_rows"] == len(summary["y"])


def sampled_rows(summary: Summary) -> Rows:
    """Return the sample. If some rows have a group, each of the others becomes a group."""
    y = summary["y"]
    groups = summary["groups"]
    filled = np.where(groups < 0, groups.max() + 1 + np.arange(len(y)), groups)
    groups = filled if (groups >= 0).any() else None
    target = Classes(np.arange(y.max() + 1)) if y.dtype.kind == "i" else Values()
    return Rows(summary["X"], y, np.empty((len(y), 0)), summary["weights"], groups, target)


def calibration_weights(summary: Summary) -> Array:
    """Return the weight that each sampled row of a classifier stands for."""
    if is_complete(summary):
        return summary["weights"]
    total = summary["sums"][-1, -1]
    signed = summary["sums"][-1, summary["width"] : -1]  # each class's weight less all others'
    totals = np.maximum(total + class_scores(signed[None])[0], 0) / 2
    return splits.represented_weights(summary["keys"], summary["weights"], summary["y"], totals)


def needs_folds(summary: Summary) -> bool:
    """Tell whether C needs a second pass over the rows, to cross-validate.

    Generalised cross-validation takes rows to be independent. So it is misled by groups, and by
    copies once they are 3% of the rows.
    """
    if is_complete(summary):
        return False
    sample = sampled_rows(summary)
    n_copies = len(sample) - sample.count_groups()
    # A sampled row's copy is in the sample only as often as any row is.
    return sample.groups is not None or n_copies > 0.03 * len(sample) ** 2 / summary["n_rows"]


def fold_of(rows: Rows) -> Array:
    """Return folds that need no view of other rows: by group, or else by a hash of the row."""
    if rows.groups is not None:
        return rows.groups % splits.DEFAULT_FOLDS
    return np.array([zlib.crc32(key) for key in copies.row_keys(rows.X)]) % splits.DEFAULT_FOLDS
