"""Reading categories: as indicators, and past 50 values also as the targets' means."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import binom

from sidelearn._data.cells import (
    CHANCE,
    GAP_MARKS,
    is_number,
    known_spellings,
    plain_spelling,
    replace_texts,
    usual_spellings,
)
from sidelearn._data.columns import TRUTHS, Column, Reader, as_texts
from sidelearn._typing import Array

MAX_INDICATORS = 50
# Beside a score, only a value with so many rows gets an indicator. A rarer one's held-out means
# differ so much from fold to fold that the two together would give its labels away.
_MIN_ROWS_BESIDE_SCORE = 20


def category_texts(column: Column) -> Array:
    """Return each cell in the usual spelling of its category."""
    texts = as_texts(column)
    return replace_texts(texts, usual_spellings(texts.tolist(), column.is_coded))


class Categories(Reader):
    """Reads each value as text. A gap is the value "".

    Attributes
    ----------
    codes_ : dict of str to int
        The known values, numbered.
    indicators_ : ndarray of int
        By code, the output that marks the value; -1 for none.
    novelty_ : float
        The chance that a further row has a new value, by Good and Turing's estimate.
    """

    is_measurement = False
    gap_marks = GAP_MARKS

    def fit(self, column: Column) -> Self:
        values, counts = np.unique(category_texts(column), return_counts=True)
        # The order of the outputs must not depend on which spelling is the commonest.
        order = np.argsort(list(map(plain_spelling, values)), kind="stable")
        values, counts = values[order], counts[order]
        self.codes_ = {value: code for code, value in enumerate(values)}
        self.novelty_ = float((np.sum(counts == 1) + 1) / (counts.sum() + 2))
        self.is_target_encoded = len(values) > MAX_INDICATORS
        marked = np.ones(len(values), dtype=bool)
        if self.is_target_encoded:
            ranks = np.argsort(np.argsort(-counts * (values != ""), kind="stable"))
            common = (counts >= _MIN_ROWS_BESIDE_SCORE) & (ranks < MAX_INDICATORS)
            marked = common | (ranks == 0) | (values == "")
        self.indicators_ = np.where(marked, np.cumsum(marked) - 1, -1)
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        codes = self._encode(column, warn=True)
        places = np.where(codes < 0, -1, self.indicators_[codes])
        indicators = 1.0 * (places[:, None] == np.arange(self.indicators_.max() + 1))
        if fill:
            return indicators
        indicators[column.blank] = np.nan
        return indicators[:, 1:] if "" in self.codes_ else indicators

    def suffixes(self) -> list[str]:
        names = dict(zip(self.indicators_.tolist(), self.codes_, strict=True))
        return [f"_{names[k]}" for k in range(self.indicators_.max() + 1)]

    def describe(self) -> str:
        count = len(self.codes_.keys() - {""})
        return f"{count} categories" + (
            ", by the target's mean in each" if self.is_target_encoded else ""
        )

    def sparse_features(self, column: Column) -> Any:
        codes = self._encode(column, warn=False)
        rows = np.flatnonzero((codes >= 0) & ~column.blank)
        shape = (len(codes), len(self.codes_))
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), shape)

    def fit_encoding(self, features: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Shrink each value's mean as a random-effects model would.

        scikit-learn's ``TargetEncoder`` takes no weights, and does not shrink a value of one row.
        """
        mean = np.average(Y, axis=0, weights=weights)
        totals = (features.T @ weights)[:, None]
        sums = features.T @ (weights[:, None] * (Y - mean))
        n_values = np.count_nonzero(totals)
        between = (sums**2 / np.where(totals > 0, totals, 1)).sum()
        within = (weights @ (Y - mean) ** 2).sum() - between
        noise = within / max(len(Y) - n_values, 1)
        signal = (between - n_values * noise) / weights.sum()
        # At least a twentieth of the noise, so that the score still ranks the values.
        prior_rows = noise / max(signal, noise / 20, 1e-300)
        return sums / (totals + max(prior_rows, 0.1)), mean

    def _encode(self, column: Column, *, warn: bool) -> Array:
        """Return each cell's code, or -1 for a new value."""
        texts = as_texts(column)
        codes = np.array([self.codes_.get(text, -1) for text in texts], dtype=np.intp)
        if (codes >= 0).all():
            return codes
        meanings = self._codes_by_meaning()
        spellings = known_spellings(texts[(codes < 0) & ~column.blank], self.codes_)
        for k in np.flatnonzero((codes < 0) & ~column.blank):
            by_meaning = meanings.get(_meaning(column.cells[k]), -1)
            codes[k] = self.codes_[spellings[texts[k]]] if texts[k] in spellings else by_meaning
        if warn:
            self._report_new(column, texts[(codes < 0) & ~column.blank])
        return codes

    def _codes_by_meaning(self) -> dict[tuple[str, float], int]:
        """Return the code of each number and truth value that exactly one known text stands for."""
        codes: dict[tuple[str, float], int] = {}
        words = {text.strip().lower() for text in self.codes_}
        has_both_truths = {TRUTHS.get(word) for word in words} >= {True, False}
        for text, code in self.codes_.items():
            word = text.strip().lower()
            if is_number(text):
                meaning = ("number", float(text))
            elif word in TRUTHS and (has_both_truths or len(word) > 1):
                meaning = ("truth", float(TRUTHS[word]))
            else:
                continue
            codes[meaning] = -1 if meaning in codes else code
        return codes

    def _report_new(self, column: Column, new: Array) -> None:
        n_values = len(column.values)
        is_unlikely = binom.sf(len(new) - 1, n_values, self.novelty_) < CHANCE
        # Numbers where there was text show that the two tables were read in different ways.
        is_retyped = not all(isinstance(cell, str) for cell in column.values) and not all(
            is_number(text) and not text.startswith("0") for text in self.codes_ if text
        )
        if len(new) > n_values / 2 and (is_unlikely or is_retyped):
            warnings.warn(
                f"{column.label} mostly has values that fit did not see, such as {new[0]!r}, which "
                f"count for nothing. It had {max(self.codes_)!r} and the like. If they are the "
                "same categories, write them alike.",
                UserWarning,
                stacklevel=2,
            )


def _meaning(cell: Any) -> Any:
    """Return what a cell stands for, if another program may have written it in another way."""
    if isinstance(cell, bool | np.bool_):
        return "truth", float(cell)
    if isinstance(cell, str):  # "01" is not "1", unless a reader of numbers dropped the zero
        return None
    return ("number", float(cell)) if is_number(cell) else None
