"""Migrations of the stored table encoders."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sidelearn._checks.spelling import GAP_MARKS
from sidelearn._core.storage import State
from sidelearn._tables.categories import Categories
from sidelearn._tables.readers import LeftOut, Numbers


def _give_columns_readers(state: State) -> None:
    kinds = state.pop("kinds_")
    one_hot = state.pop("one_hot_")
    n_columns = len(kinds) if kinds else 0 if state["medians_"] is None else len(state["medians_"])
    if state["reduction_"] is not None:
        n_columns = max(state["fullest_"].max(), state["used_"].max()) + 1
    state |= {"titles_": list(range(n_columns)), "gap_shares_": np.ones(n_columns), "scores_": None}
    categories = _old_categories(one_hot)
    makers: Any = {"number": Numbers, "ids": partial(LeftOut, "it looks like an id")}
    state["readers_"] = kinds and [makers[k]() if k in makers else next(categories) for k in kinds]


def _old_categories(one_hot: Any) -> Iterator[Categories]:
    """Yield the readers that do what a ``OneHotEncoder`` did: its rare values share the last."""
    for values, rare in zip(one_hot.categories_, one_hot.infrequent_categories_, strict=True):
        reader = Categories()
        reader.codes_ = {value: code for code, value in enumerate(values)}
        common = ~np.isin(values, [] if rare is None else rare)
        reader.indicators_ = np.where(common, np.cumsum(common) - 1, common.sum())
        reader.novelty_ = 0.5
        reader.kept_marks_ = sorted(GAP_MARKS)
        yield reader


def _keep_marks(state: State) -> None:
    """A text such as "N/A" was a value like any other."""
    state["kept_marks_"] = sorted(GAP_MARKS)


MIGRATIONS = {
    (2, "TableEncoder"): _give_columns_readers,
    (3, "Categories"): _keep_marks,
    (3, "Text"): _keep_marks,
}
