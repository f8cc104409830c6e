"""The row of zeros by which MAPIE tests that a model is fitted.

MAPIE, up to release 1.6 at least, refuses a fitted model whose ``predict`` raises for that row. A
model of dates would, and so would an extra estimator that reads text itself. Such a model has no
real row of zeros, so it can answer this one with its mean prediction.
"""

from collections.abc import Sequence

import numpy as np

from sidelearn._typing import Data
from sidelearn.preprocessing._columns import Reader
from sidelearn.preprocessing._dates import Dates, Durations, TimesOfDay
from sidelearn.preprocessing._text import Categories, Text


def is_probe(table: Data, readers: Sequence[Reader] | None, *, has_raw_extra: bool) -> bool:
    """Tell whether a table is that row, and the model with these readers could not read it."""
    if not isinstance(table, np.ndarray) or table.dtype != float:
        return False
    if len(table) != 1 or table.any():
        return False

    for reader in readers or []:
        if isinstance(reader, Dates | Durations | TimesOfDay):
            return True
        if has_raw_extra and isinstance(reader, Categories | Text):
            return True
    return False
