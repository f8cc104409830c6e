"""A reader turns one kind of column into numbers."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._checks.features import missing_as_nan
from sidelearn._checks.numbers import NUMBER_GAPS, NumberFormat, read_numbers
from sidelearn._checks.spelling import replace_texts, texts_in
from sidelearn._core.base import Estimator
from sidelearn._tables.columns import Column
from sidelearn._typing import Array

TRUTHS = {"true": True, "yes": True, "y": True, "t": True}
TRUTHS |= {"false": False, "no": False, "n": False, "f": False}
_REMEDY = (
    "Write each cell as a plain number, or as NaN if it is missing. If they are codes, give the "
    "column a categorical dtype."
)


class Reader(Estimator):
    """Learns from a training column how to read it, without seeing a label."""

    # Whether a gap takes the medians of the outputs. Other readers can write gaps themselves.
    is_measurement: ClassVar[bool] = True
    # Whether it has more detail than columns could hold, from which the labels make a score.
    is_scored = False
    # The texts that stand for a missing value, but for those that named a category in fit.
    gap_marks: ClassVar[set[str]] = NUMBER_GAPS
    kept_marks_: Sequence[str] = ()

    def with_gaps(self, column: Column) -> Column:
        """Return the column as the other methods take it: with a gap for each mark of one."""
        return column.without(self.gap_marks.difference(self.kept_marks_))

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
    format_ = NumberFormat()

    def fit(self, column: Column) -> Self:
        values, self.format_ = read_numbers(missing_as_nan(column.cells), column.label, _REMEDY)
        self.is_flag_ = bool(np.isin(values[~column.blank], (0, 1)).all())
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        cells = missing_as_nan(column.cells)
        if self.is_flag_ and cells.dtype == object:
            # Single letters could mean anything, as "F" does for a sex.
            words = {text: text.strip().lower() for text in texts_in(cells)}
            truths = {t: TRUTHS[word] for t, word in words.items() if word in TRUTHS and word[1:]}
            cells = replace_texts(cells, truths)
        values, _ = read_numbers(cells, column.label, _REMEDY, self.format_)
        if np.isinf(values).any():
            raise ValueError(f"{column.label} contains infinity. Use NaN for 'not measured'.")
        return values[:, None]

    def describe(self) -> str:
        unit = self.format_.unit
        return "yes or no" if self.is_flag_ else f"numbers in {unit}" if unit else "numbers"
