"""The steps by which an ELM learns from a source of rows."""

from typing import Any

import numpy as np

from sidelearn._data.held_out import held_out_groups
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Classes, Values
from sidelearn._typing import Grid
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._layers import WithConstant, with_intercept
from sidelearn.elm._solution import Folds, Solution, is_complete, solve
from sidelearn.elm._source import RowSource, fold_of
from sidelearn.elm._summary import Encoder, Summary, merge

# A layer of the user's is fitted on the client, and so to no more of a Dask table's rows.
_MAX_FETCHED_ROWS = 10_000
_SCALE_ROWS = 100  # show the size of a layer's outputs
_MIN_COPIED_SHARE = 0.03  # of the rows, for which a second pass over them is worth while


def fit_layer(layer: Any, source: RowSource, *, classify: bool) -> Any:
    """Fit a hidden layer to the rows of positive weight, and give it any constant that it needs."""
    if type(layer) is RandomHiddenLayer:
        size = source.n_used, source.header.shape[1]
        layer._draw(size, source.column_moments, lambda rows: source.take(rows)[0])
    else:
        step = 1 + source.n_used // _MAX_FETCHED_ROWS if source.is_lazy else 1
        layer = layer.fit(*source.take(np.arange(0, source.n_used, step)))
    sample = np.arange(0, source.n_used, 1 + source.n_used // _SCALE_ROWS)
    return with_intercept(layer, lambda: source.take(sample)[0], classify=classify)


def learn(
    earlier: Summary | None,
    source: RowSource,
    layer: Any,
    encode: Encoder,
    C: Grid,
    seed: int,
    verbose: int,
) -> tuple[Summary, Solution]:
    """Return the summary of any earlier rows and those of ``source``, and its solution."""
    bare = layer.layer if isinstance(layer, WithConstant) else layer
    if earlier is not None and isinstance(bare, RandomHiddenLayer) and source.n_used:
        bare.scaler_.scale_newly_varying(source.column_moments)
    summary = source.summarize(layer, encode, seed, earlier["n_rows"] if earlier else 0, verbose)
    if earlier is not None:
        summary = merge(layer, encode, earlier, summary)
    sample = _sampled_rows(summary)
    units = held_out_groups(sample) if is_complete(summary) else None
    folds = None
    if earlier is None and not is_complete(summary) and _needs_folds(sample, summary["n_rows"]):
        sums = source.sum_by_fold(layer, encode, summary["width"], summary["single"])
        folds = Folds(list(sums), fold_of(sample.X, sample.groups))
    return summary, solve(layer, encode, summary, C, units, folds)


def _sampled_rows(summary: Summary) -> Rows:
    y = summary["y"]
    groups = summary["groups"]
    own_groups = np.where(groups < 0, groups.max() + 1 + np.arange(len(y)), groups)
    return Rows(
        summary["X"],
        y,
        np.empty((len(y), 0)),
        summary["weights"],
        own_groups if (groups >= 0).any() else None,
        Classes(np.arange(y.max() + 1)) if y.dtype.kind == "i" else Values(),
    )


def _needs_folds(sample: Rows, n_rows: int) -> bool:
    """Tell whether there are groups, or a share of copies that would mislead the choice of C."""
    if sample.groups is not None:
        return True
    units = sample.groups_or_copies()
    n_copies = 0 if units is None else len(sample) - len(np.unique(units))
    # A sampled row's copy is in the sample only as often as any row is.
    return n_copies > _MIN_COPIED_SHARE * len(sample) ** 2 / n_rows
