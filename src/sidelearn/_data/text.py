"""Reading free text: its main topics, and a score that the labels give its words.

Reading lists of tags, such as "asthma; diabetes".
"""

import re
import unicodedata
from collections import Counter
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from sidelearn._data.categories import MAX_INDICATORS
from sidelearn._data.cells import GAP_MARKS, plain_spelling
from sidelearn._data.columns import Column, Reader, as_texts
from sidelearn._typing import Array

MAX_CHARACTERS = 100_000  # of a cell
MAX_TERMS = 20_000  # the commonest words and pairs of words
# In Thai, Lao, Burmese, Khmer, Japanese and Chinese no spaces part the words, so each character
# counts as one.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_MIN_WORDS = 2.5  # on average; a person's name has fewer
_MIN_DISTINCT = 50  # fewer texts that repeat are categories
_ROWS_PER_TOPIC = 20
_TOPIC_RANGE = (2, 30)

_MIN_LIST_SHARE = 0.3  # of the distinct cells have several tags, as in "a", "b" and "a; b"
_MIN_REPEATED_SHARE = 0.8  # of their tags are in other cells too, unlike the clauses of sentences


def fold_text(text: str) -> str:
    """Return a text in one case and Unicode form."""
    return unicodedata.normalize("NFKC", text).lower()


def _combining_marks(texts: Any) -> str:
    """Return the accents and vowel signs that occur, which ``re`` does not count as letters."""
    characters = set(fold_text("".join(texts)))
    return "".join(sorted(c for c in characters if unicodedata.category(c).startswith("M")))


def is_free_text(texts: Array) -> bool:
    """Tell whether the cells are phrases that differ, and yet share words."""
    distinct = sorted(set(texts))
    if len(distinct) <= min(_MIN_DISTINCT, len(texts) / 2):
        return False
    # Spaces must part them, and they must be letters: the pieces of a code are no words.
    pieces = (re.findall(rf"[{_UNSPACED}]|\S+", fold_text(text[:1000])) for text in distinct)
    punctuation = ".,;:!?()\"'\N{DEVANAGARI DANDA}\N{ARABIC COMMA}"
    no_marks = str.maketrans("", "", _combining_marks(distinct))
    words = [
        [w for w in found if w.strip(punctuation).translate(no_marks).isalpha()] for found in pieces
    ]
    counts = Counter(word for found in words for word in set(found))
    shared = [word for word, count in counts.items() if 1 < count < len(distinct)]
    return bool(np.mean(list(map(len, words))) >= _MIN_WORDS and len(shared) > 1)


class Text(Reader):
    """Reads TF-IDF weights of words and their pairs, as their leading singular components."""

    is_target_encoded = True
    gap_marks = GAP_MARKS

    def fit(self, column: Column) -> Self:
        letter = "|".join([rf"[^\W{_UNSPACED}]", *_combining_marks(_texts(column))])
        self.vectorizer_ = TfidfVectorizer(
            preprocessor=fold_text,
            token_pattern=rf"[{_UNSPACED}]|(?:{letter})+",
            ngram_range=(1, 2),
            min_df=2,
            max_features=MAX_TERMS,
            sublinear_tf=True,
        )
        weights = self.vectorizer_.fit_transform(_texts(column)[~column.blank])
        n_topics = int(np.clip(weights.shape[0] // _ROWS_PER_TOPIC, *_TOPIC_RANGE))
        self.topics_ = randomized_svd(weights, n_topics, random_state=0)[2].T.astype(np.float32)
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        return np.where(column.blank[:, None], np.nan, self.sparse_features(column) @ self.topics_)

    def suffixes(self) -> list[str]:
        return [f" topic {k}" for k in range(self.topics_.shape[1])]

    def describe(self) -> str:
        return f"free text, by {len(self.topics_):,} words and pairs of words"

    def sparse_features(self, column: Column) -> Any:
        return self.vectorizer_.transform(_texts(column))

    def fit_encoding(self, features: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Fit a ridge regression. Its penalty need not be tuned: the members rescale the score."""
        ridge = Ridge(1.0, tol=1e-6).fit(features, Y, weights)
        return np.atleast_2d(ridge.coef_).T, ridge.intercept_


def _texts(column: Column) -> Array:
    texts = as_texts(column)
    if (longest := max(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(
            f"{column.label} has a text of {longest:,} characters, and Synergy takes at most "
            f"{MAX_CHARACTERS:,}. Keep the part that matters."
        )
    return texts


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
        self.is_target_encoded = len(ranked) > MAX_INDICATORS
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        indicators = self.sparse_features(column)[:, :MAX_INDICATORS].toarray()
        return indicators if fill else np.where(column.blank[:, None], np.nan, indicators)

    def suffixes(self) -> list[str]:
        return [f"_{tag}" for tag in self.codes_][:MAX_INDICATORS]

    def describe(self) -> str:
        return f"lists of {len(self.codes_):,} tags"

    def sparse_features(self, column: Column) -> Any:
        matrix = sparse.lil_matrix((len(column.cells), len(self.codes_)))
        for row, text in enumerate(as_texts(column)):
            for tag in self.codes_.keys() & _tags(text):
                matrix[row, self.codes_[tag]] = 1
        return matrix.tocsr()
