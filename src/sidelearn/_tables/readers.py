"""A reader turns one kind of column into numbers."""

from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._tables.columns import Column, as_floats
from sidelearn._typing import Array

TRUTHS = {"true": True, "yes": True, "y": True, "t": True}
TRUTHS |= {"false": False, "no": False, "n": False, "f": False}


class Reader(Estimator):
    """Learns from a training column how to read it, without seeing a label."""

    # Whether a gap takes the medians of the outputs. Other readers can write gaps themselves.
    is_measurement: ClassVar[bool] = True
    # Whether it has more detail than columns could hold, from which the labels make a score.
    is_scored = False

    def fit(self, column: Column) -> Self:
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        """Return a line for each cell. Unless it is to ``fill``, a gap's line is NaN."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """Return what each output's name adds to the column's."""
        return [""]

    def describe(self) -> str:
        """Say in a few words how the column is read."""
        raise NotImplementedError

    def details(self, column: Column) -> Any:
        """Return the sparse features that a scored column's score is linear in."""
        raise NotImplementedError

    def fit_score(self, details: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the coefficients and intercepts that estimate the targets from the details."""
        raise NotImplementedError


class LeftOut(Reader):
    """Reads nothing, whatever the column later holds."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def read(self, column: Column, *, fill: bool) -> Array:
        return np.empty((len(column.cells), 0))

    def suffixes(self) -> list[str]:
        return []

    def describe(self) -> str:
        return f"left out: {self.reason}"


class Numbers(Reader):
    """Reads numbers. If they were all 0 or 1, they may later come as "no" and "yes"."""

    is_flag_ = False

    def fit(self, column: Column) -> Self:
        self.is_flag_ = bool(np.isin(as_floats(column)[~column.blank], (0, 1)).all())
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        if self.is_flag_ and column.cells.dtype == object:
            # Single letters could mean anything, as "F" does for a sex.
            words = (
                c.strip().lower() if isinstance(c, str) and len(c) > 1 else "" for c in column.cells
            )
            cells = [TRUTHS.get(word, cell) for word, cell in zip(words, column.cells, strict=True)]
            column = Column(column.label, np.array(cells, dtype=object))
        return as_floats(column)[:, None]

    def describe(self) -> str:
        return "yes or no" if self.is_flag_ else "numbers"
