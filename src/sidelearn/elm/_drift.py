"""Telling whether the first rows of a stream, which fixed the hidden layer, were untypical."""

from typing import Any

import numpy as np

from sidelearn._solvers.arrays import full_columns
from sidelearn._solvers.scaling import Standardizer
from sidelearn._typing import Array
from sidelearn.elm._hidden import is_too_steep

# In standard deviations of the first rows. Without drift, the furthest quarter of a normal column
# begins at 1.15.
_FAR = 2.5


def describe_drift(layer: Any, sample: Array, first_rows: Standardizer) -> str | None:
    """Say how the ``sample`` of all rows so far differs from the first rows, if it does."""
    columns, values = full_columns(sample)
    with np.errstate(over="ignore"):
        distances = np.abs(values - first_rows.mean_[columns]) / first_rows.scale_[columns]
    drifted = columns[np.quantile(distances, 0.75, axis=0, method="lower") > _FAR]

    if len(drifted):
        return f"in column {drifted[0]} of X"
    if is_too_steep(layer, first_rows.scale_):
        return "in that most columns of X were constant"
    return None
