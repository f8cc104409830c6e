"""Reading lists of tags, such as "asthma; diabetes"."""

import re
from collections import Counter
from typing import Any, Self

import numpy as np
from scipy import sparse

from sidelearn._checks.spelling import GAP_MARKS, plain_spelling
from sidelearn._tables.categories import MAX_INDICATORS
from sidelearn._tables.columns import Column, as_texts
from sidelearn._tables.text import Text
from sidelearn._typing import Array

_MIN_LIST_SHARE = 0.3  # of the distinct cells have several tags, as in "a", "b" and "a; b"
_MIN_REPEATED_SHARE = 0.8  # of their tags are in other cells too, unlike the clauses of sentences


def _tags(text: str) -> list[str]:
    """Split a cell, which may also be a list as Python or JSON writes it."""
    tags = (plain_spelling(part).strip("[]{}'\"") for part in re.split("[;,|]", text))
    return [tag for tag in tags if tag not in GAP_MARKS]


def are_tags(texts: Array) -> bool:
    """Tell whether the cells are lists from one vocabulary, unlike "Smith, Ann" or sentences."""
    lists = {tuple(_tags(text)) for text in set(texts)} - {()}
    if sum(len(tags) > 1 for tags in lists) <= _MIN_LIST_SHARE * len(lists):
        return False
    counts = Counter(tag for tags in lists for tag in tags)
    repeated = sum(count for count in counts.values() if count > 1)
    changes_place = len({pair for tags in lists for pair in enumerate(tags)}) > len(counts)
    return changes_place and repeated >= _MIN_REPEATED_SHARE * counts.total()


class Tags(Text):
    """Reads an indicator for each common tag. Further tags get a score, as words do.

    Attributes
    ----------
    codes_ : dict of str to int
        The tags, numbered from the commonest.
    """

    is_measurement = False

    def fit(self, column: Column) -> Self:
        counts = Counter(tag for text in as_texts(column) for tag in set(_tags(text)))
        ranked = sorted(counts, key=lambda tag: (-counts[tag], tag))
        self.codes_ = {tag: code for code, tag in enumerate(ranked)}
        self.is_scored = len(ranked) > MAX_INDICATORS
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        indicators = self.details(column)[:, :MAX_INDICATORS].toarray()
        return indicators if fill else np.where(column.blank[:, None], np.nan, indicators)

    def suffixes(self) -> list[str]:
        return [f"_{tag}" for tag in self.codes_][:MAX_INDICATORS]

    def describe(self) -> str:
        return f"lists of {len(self.codes_):,} tags"

    def details(self, column: Column) -> Any:
        matrix = sparse.lil_matrix((len(column.cells), len(self.codes_)))
        for row, text in enumerate(as_texts(column)):
            for tag in self.codes_.keys() & _tags(text):
                matrix[row, self.codes_[tag]] = 1
        return matrix.tocsr()
