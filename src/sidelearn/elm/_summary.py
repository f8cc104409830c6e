"""The summary that an ELM keeps of its rows: sums of products, and a sample.

Its size does not grow with the rows, and two summaries merge into that of all their rows. That
serves ``fit``, ``partial_fit`` and a Dask cluster alike.

The sums give the output weights. The sample gives the leave-one-out outputs, which choose C and
calibrate a classifier. It holds every row up to `SAMPLE_ROWS`, or up to the number of units if that
is more. Until the rows outnumber the units there are no sums, and the sample alone is the data.

Here ``width`` is the number of units, ``single`` means single precision (float32), and ``copies``
are duplicate rows.
"""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sidelearn._base.rows import Rows
from sidelearn._runtime import progress, require_memory, row_blocks
from sidelearn._solvers.arrays import as_columns, class_scores, join_rows, signed_targets
from sidelearn._splitting import copies, splits
from sidelearn._storage import Stored
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array
from sidelearn.elm._layers import hidden_features, layer_blocks

SAMPLE_ROWS = 2000
_MIN_CLASS_ROWS = 30  # sampled of each class, however rare, unless the classes are very many
_MAX_COPY_SHARE = 0.03  # of the rows; more copies mislead the leave-one-out error


@dataclass
class Sums(Stored):
    """Weighted sums over some rows, of their hidden outputs H and their targets T."""

    gram: Array  # H'WH
    cross_products: Array  # H'WT
    outputs: Array  # H'w, the sum of each column of H
    targets: Array  # T'w, the sum of each column of T
    target_squares: Array  # the diagonal of T'WT
    weight: float  # the sum of the weights w

    def plus(self, other: "Sums", sign: int = 1) -> "Sums":
        """Return the sums over the rows of both, or with ``sign=-1`` without those of ``other``."""
        return Sums(
            gram=self.gram + sign * other.gram,
            cross_products=self.cross_products + sign * other.cross_products,
            outputs=self.outputs + sign * other.outputs,
            targets=self.targets + sign * other.targets,
            target_squares=self.target_squares + sign * other.target_squares,
            weight=self.weight + sign * other.weight,
        )

    def output_variation(self) -> float:
        """Return the sum of the outputs' squared deviations from their means."""
        return float(self._variation(self.outputs, self.gram.diagonal()).sum())

    def target_variations(self) -> Array:
        """Return each target's sum of squared deviations from its mean."""
        return self._variation(self.targets, self.target_squares)

    def _variation(self, sums: Array, squares: Array) -> Array:
        variation = squares - sums * (sums / self.weight)
        return np.where(variation > 1e-14 * squares, variation, 0.0)  # less is rounding error

    def squared_errors(self, coef: Array) -> Array:
        """Return by C and target the summed squared error of (C, units, targets) weights."""
        # |T - HB|² = T'WT - B'(2 H'WT - H'WH B), for each column of T.
        explained = coef * (2 * self.cross_products - self.gram @ coef)
        return self.target_squares - explained.sum(axis=1)


@dataclass
class Sample(Stored):
    """A priority sample of the rows, with extra rows of rare classes; all rows while they are few.

    A row's key is a uniform random number over its weight, and the smallest keys are kept. So a
    heavy row is more likely to be in it, and two samples merge by keeping the smallest again.
    """

    X: Any
    y: Array  # class codes are integers, and targets floats
    weights: Array
    keys: Array
    groups: Array  # -1 for a row that has none

    def take(self, rows: Array) -> "Sample":
        return Sample(
            self.X[rows], self.y[rows], self.weights[rows], self.keys[rows], self.groups[rows]
        )

    def join(self, other: "Sample") -> "Sample":
        return Sample(
            X=join_rows([self.X, other.X]),
            y=np.concatenate([self.y, other.y]),
            weights=np.append(self.weights, other.weights),
            keys=np.append(self.keys, other.keys),
            groups=np.append(self.groups, other.groups),
        )

    def as_rows(self) -> Rows:
        """Return the sample. If some rows have a group, each of the others becomes a group."""
        groups = None
        if (self.groups >= 0).any():
            own_groups = self.groups.max() + 1 + np.arange(len(self.y))
            groups = np.where(self.groups < 0, own_groups, self.groups)
        target = Classes(np.arange(self.y.max() + 1)) if self.y.dtype.kind == "i" else Values()
        return Rows(self.X, self.y, np.empty((len(self.y), 0)), self.weights, groups, target)


@dataclass
class RowSummary(Stored):
    """All that an ELM needs to know of its rows."""

    n_rows: int  # of positive weight
    width: int  # of the hidden layer
    sample: Sample
    sums: Sums | None  # None until the rows outnumber the units
    single: bool  # whether any of those sums were taken in single precision

    @property
    def is_complete(self) -> bool:
        """Whether the sample still holds every row."""
        return self.n_rows == len(self.sample.y)

    def class_totals(self, n_classes: int) -> Array:
        """Return the weight of each class, over all rows."""
        if self.sums is None or self.is_complete:
            return np.bincount(self.sample.y, self.sample.weights, n_classes)

        # Targets are +1 and -1, so a column of T sums to its class's weight less the others'.
        own_less_others = class_scores(self.sums.targets[np.newaxis])[0]
        totals = (self.sums.weight + own_less_others) / 2
        is_sampled = np.bincount(self.sample.y, minlength=n_classes) > 0
        rounding = 1e-12 * self.sums.weight
        return np.where(is_sampled | (totals > rounding), np.maximum(totals, rounding), 0.0)

    def represented_weights(self, n_classes: int) -> Array:
        """Return the weight that each sampled row stands for. A regression has 0 classes."""
        sample = self.sample
        if self.sums is None or self.is_complete:
            return sample.weights
        if n_classes:
            strata, totals = sample.y, self.class_totals(n_classes)
        else:
            strata, totals = np.zeros(len(sample.y), dtype=int), np.array([self.sums.weight])
        return splits.represented_weights(sample.keys, sample.weights, strata, totals)

    def needs_folds(self) -> bool:
        """Tell whether the sample lacks the other rows of its groups, or its rows' copies.

        Those must be held out with a row, which then takes a second pass over all rows.
        """
        if self.is_complete:
            return False
        rows = self.sample.as_rows()
        if rows.groups is not None:
            return True
        n_copies = len(rows) - rows.count_groups()
        # A sampled row's copy is in the sample only as often as any row is.
        return n_copies > _MAX_COPY_SHARE * len(rows) ** 2 / self.n_rows


@dataclass(frozen=True)
class Summarizer:
    """Makes and merges summaries, for one hidden layer and one coding of the targets."""

    layer: Any
    n_classes: int  # 0 for a regression
    offsets: Array  # taken off a regression's targets
    seed: int  # of the sampling keys

    def targets(self, y: Array) -> Array:
        """Return the rows of T."""
        if self.n_classes:
            return signed_targets(y, self.n_classes)
        return as_columns(y) - self.offsets

    def summarize(self, rows: Rows, first_row: int, verbose: int) -> RowSummary:
        """Summarise a block of rows. Row i has the same key however the rows are cut up."""
        weights = rows.weights
        used = np.flatnonzero(weights)
        width = hidden_features(self.layer, rows.X[:1]).shape[1]
        self._require_memory(len(used), width, n_targets=self.targets(rows.y[:1]).shape[1])

        rng = np.random.Generator(np.random.PCG64(self.seed).advance(first_row))
        keys = rng.random(len(rows))
        keys[used] = splits.sampling_keys(keys[used], weights[used])
        groups = np.full(len(rows), -1) if rows.groups is None else rows.groups
        kept = used[self._choose_sample(keys[used], rows.y[used], width)]
        sample = Sample(rows.X, rows.y, weights, keys, groups).take(kept)

        # Single precision pays only on many rows.
        single = rows.X.dtype == np.float32 and len(used) > len(kept)
        single = single and _suits_single_precision(hidden_features(self.layer, sample.X, True))

        sums = None  # the dual form needs none
        if len(used) > width:
            sums = self.sum_products(rows, single, verbose)
        return RowSummary(len(used), width, sample, sums, single)

    def _require_memory(self, n_rows: int, width: int, n_targets: int) -> None:
        side = min(n_rows, width)
        n_sampled = min(n_rows, max(2 * SAMPLE_ROWS, width))
        n_numbers = side * (4 * side + 2 * width) + 8 * (n_sampled + width) * n_targets
        job = f"An ELM with {width:,} units and {n_targets:,} outputs"
        require_memory(8 * n_numbers, job, "Lower n_hidden, or merge rare classes.")

    def merge(self, first: RowSummary, second: RowSummary) -> RowSummary:
        """Return the summary of the rows of both."""
        both = first.sample.join(second.sample)
        merged = replace(
            first,
            n_rows=first.n_rows + second.n_rows,
            sample=both.take(self._choose_sample(both.keys, both.y, first.width)),
            single=first.single or second.single,
        )
        if merged.n_rows > merged.width:
            sums, *others = (self._sums_of(part) for part in (first, second) if part.n_rows)
            merged.sums = sums.plus(others[0]) if others else sums
        return merged

    def _sums_of(self, summary: RowSummary) -> Sums:
        if summary.sums is None:  # its sample then holds all its rows
            return self.sum_products(summary.sample.as_rows(), single=False)
        return summary.sums

    def _choose_sample(self, keys: Array, y: Array, width: int) -> Array:
        """Return the rows of the smallest keys, and a few more of each rare class."""
        size = max(SAMPLE_ROWS, width)
        if len(keys) <= size:
            return np.arange(len(keys))
        kept = keys.argpartition(size)[:size]
        if self.n_classes:
            least = min(_MIN_CLASS_ROWS, size // self.n_classes)
            for code in np.flatnonzero(np.bincount(y[kept], minlength=self.n_classes) < least):
                rows = np.flatnonzero(y == code)
                kept = np.append(kept, rows[np.argsort(keys[rows])[:least]])
        return np.unique(kept)

    def sum_products(self, rows: Rows, single: bool, verbose: int = 0) -> Sums:
        """Return the sums over some rows.

        In single precision the outputs' means would use up most of the digits. So a typical output
        is subtracted before the products are taken, and put back in double precision.
        """
        weights = rows.weights
        typical = hidden_features(self.layer, rows.X[:: 1 + len(rows) // 100], single)
        width = typical.shape[1]
        shift = np.zeros(width, dtype=np.float32)
        if single:
            shift = typical.mean(axis=0, dtype=np.float64).astype(np.float32)
        n_targets = self.targets(rows.y[:1]).shape[1]

        # A column of ones follows the targets, so that one product also sums the outputs.
        gram = np.zeros((width, width))
        products = np.zeros((width, n_targets + 1))
        totals = np.zeros(n_targets + 1)
        squares = np.zeros(n_targets + 1)
        blocks = list(layer_blocks(rows.X, max(width, n_targets), megabytes=24))
        for block in progress(blocks, len(blocks), "Rows", verbose):
            H = hidden_features(self.layer, rows.X[block], single)
            T = np.column_stack([self.targets(rows.y[block]), np.ones(len(H))])
            if single:
                H -= shift
            if (weights[block] != 1).any():
                root = np.sqrt(weights[block])[:, None]
                H *= root.astype(H.dtype)
                T *= root
            sizes = np.maximum(np.abs(T).max(axis=0), np.finfo(float).tiny)  # for float32's range
            gram += H.T @ H
            products += ((T / sizes).astype(H.dtype).T @ H).T * sizes
            totals += T[:, -1] @ T
            squares += np.einsum("ij,ij->j", T, T)

        # Put the shift s back. With G = H - s, H'WH = G'WG + s (G'w)' + (H'w) s'. The order
        # matters: the middle line turns the last column of the products from G'w into H'w.
        gram += np.outer(shift, products[:, -1])
        products += np.outer(shift, totals)
        gram += np.outer(products[:, -1], shift)
        return Sums(
            gram=gram,
            cross_products=products[:, :-1],
            outputs=products[:, -1],
            targets=totals[:-1],
            target_squares=squares[:-1],
            weight=totals[-1],
        )

    def sum_by_fold(self, rows: Rows, single: bool) -> dict[int, Sums]:
        """Return the sums of each fold that `fold_of` gives."""
        sums: dict[int, Sums] = {}
        row_bytes = 0 if sparse.issparse(rows.X) else 8 * rows.X.shape[1]
        for block in row_blocks(len(rows), row_bytes):
            part = rows[np.arange(block.start, block.stop)]
            folds = fold_of(part)
            own = {k: self.sum_products(part[folds == k], single) for k in set(folds.tolist())}
            sums = add_by_fold(sums, own)
        return sums


def add_by_fold(first: dict[int, Sums], second: dict[int, Sums]) -> dict[int, Sums]:
    in_both = {k: first[k].plus(second[k]) for k in first.keys() & second.keys()}
    return first | second | in_both


def fold_of(rows: Rows) -> Array:
    """Return folds that need no view of other rows: by group, or else by a hash of the row."""
    if rows.groups is not None:
        return rows.groups % splits.DEFAULT_FOLDS
    return np.array([zlib.crc32(key) for key in copies.row_keys(rows.X)]) % splits.DEFAULT_FOLDS


def _suits_single_precision(H: Array) -> bool:
    """Tell whether every eigenvalue of the centred H'H is above the rounding error of float32.

    Then single precision loses nothing at any C. That holds from about ten input columns on. With
    fewer, the units resemble each other, and the fine detail is in their small differences.
    """
    if H.dtype != np.float32:
        return False
    H = H - H.mean(axis=0, dtype=np.float64).astype(np.float32)
    gram = H.T @ H
    diagonal = gram.diagonal()
    rounding = np.finfo(np.float32).eps * diagonal.sum()
    np.fill_diagonal(gram, np.where(diagonal > 0, diagonal - rounding, 1))  # 0 is a constant unit
    _, failed = lapack.spotrf(gram.T, overwrite_a=True)
    return not failed
