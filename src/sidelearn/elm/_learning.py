"""The steps by which an ELM learns from a source of rows."""

from typing import Any

import numpy as np

from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._source import RowSource
from sidelearn.elm._summary import Encoder, Summary, merge

# A layer of the user's is fitted on the client, and so to no more of a Dask table's rows.
_MAX_FETCHED_ROWS = 10_000


def fit_layer(layer: Any, source: RowSource) -> Any:
    """Fit a hidden layer to the rows of positive weight."""
    if type(layer) is RandomHiddenLayer:
        size = source.n_used, source.header.shape[1]
        return layer._draw(size, source.column_moments, lambda rows: source.take(rows)[0])
    step = 1 + source.n_used // _MAX_FETCHED_ROWS if source.is_lazy else 1
    return layer.fit(*source.take(np.arange(0, source.n_used, step)))


def add_rows(
    earlier: Summary | None, source: RowSource, layer: Any, encode: Encoder, seed: int, verbose: int
) -> Summary:
    """Return the summary of the earlier rows, if any, and those of ``source``."""
    if earlier is None:
        return source.summarize(layer, encode, seed, 0, verbose)
    if isinstance(layer, RandomHiddenLayer) and source.n_used:
        layer.scaler_.scale_newly_varying(source.column_moments)
    summary = source.summarize(layer, encode, seed, earlier["n_rows"], verbose)
    return merge(layer, encode, earlier, summary)
