"""A column of repeated ids, taken as the groups of a fit that was given none."""

from dataclasses import replace

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._validation.labels import read_groups
from sidelearn._validation.spelling import GAP_MARKS
from sidelearn.preprocessing._column_kinds import ID, choose_reader
from sidelearn.preprocessing._columns import LeftOut, Reader, as_texts, split_columns

_MAX_GROUP_SHARE = 0.95  # with fewer repeats, the search for copies of rows matters more


def with_id_groups(rows: Rows, readers: list[Reader] | None) -> Rows:
    """Return raw rows with a left-out column of repeated ids as their groups, if they have none.

    A splitter or a list of splits is the user's own word on what to hold out.
    """
    if readers is None or rows.groups is not None or not isinstance(rows.cv, int):
        return rows

    positions = [k for k, reader in enumerate(readers) if _is_id(reader)]
    if not positions:
        return rows

    columns = split_columns(rows.X, "X")
    candidates = []
    for k in positions:
        ids = as_texts(columns[k].without(GAP_MARKS))
        _, codes = read_groups(ids, len(rows), ignored=ids == "")
        candidates.append(codes)

    groups = min(candidates, key=np.max)  # the coarsest, such as patients beside their visits
    n_groups = groups.max() + 1
    if n_groups >= _MAX_GROUP_SHARE * len(rows) or np.ptp(groups[rows.labeled]) == 0:
        return rows
    return replace(rows, groups=groups)


def find_id_groups(rows: Rows) -> Rows:
    """Do the same for rows to which no encoding has been fitted."""
    if not hasattr(rows.X, "columns"):
        return rows

    readers = [choose_reader(column) for column in split_columns(rows.X, "X")]
    return with_id_groups(rows, readers)


def _is_id(reader: Reader) -> bool:
    return isinstance(reader, LeftOut) and reader.reason == ID
