"""Reading free text: its main topics, and a score that the labels give its words."""

import re
from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from sidelearn._tables.columns import Column, as_texts
from sidelearn._tables.readers import Reader
from sidelearn._typing import Array

MAX_CHARACTERS = 100_000  # of a cell
MAX_TERMS = 20_000  # the commonest words and pairs of words
# Each Chinese or Japanese character counts as a word, since no spaces part them.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
_MIN_WORDS = 2.5  # on average; a person's name has fewer
_MIN_DISTINCT = 50  # fewer texts that repeat are categories
_ROWS_PER_TOPIC = 20
_TOPIC_RANGE = (2, 30)


def is_free_text(texts: Array) -> bool:
    """Tell whether the cells are phrases that differ, and yet share words."""
    distinct = sorted(set(texts))
    if len(distinct) <= min(_MIN_DISTINCT, len(texts) / 2):
        return False
    # Spaces must part them, and they must be letters: the pieces of a code are no words.
    pieces = (re.findall(r"[\u3040-\u9fff]|\S+", text[:1000].lower()) for text in distinct)
    words = [[w for w in found if w.strip(".,;:!?()\"'").isalpha()] for found in pieces]
    counts = Counter(word for found in words for word in set(found))
    shared = [word for word, count in counts.items() if 1 < count < len(distinct)]
    return bool(np.mean(list(map(len, words))) >= _MIN_WORDS and len(shared) > 1)


class Text(Reader):
    """Reads TF-IDF weights of words and their pairs, as their leading singular components."""

    is_scored = True

    def fit(self, column: Column) -> Self:
        self.vectorizer_ = TfidfVectorizer(
            token_pattern=_WORD,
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
        return np.where(column.blank[:, None], np.nan, self.details(column) @ self.topics_)

    def suffixes(self) -> list[str]:
        return [f" topic {k}" for k in range(self.topics_.shape[1])]

    def describe(self) -> str:
        return f"free text, by {len(self.topics_):,} words and pairs of words"

    def details(self, column: Column) -> Any:
        return self.vectorizer_.transform(_texts(column))

    def fit_score(self, details: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Fit a ridge regression. Its penalty need not be tuned: the members rescale the score."""
        ridge = Ridge(1.0, tol=1e-6).fit(details, Y, weights)
        return np.atleast_2d(ridge.coef_).T, ridge.intercept_


def _texts(column: Column) -> Array:
    texts = as_texts(column)
    if (longest := max(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(
            f"{column.label} has a text of {longest:,} characters, and Synergy takes at most "
            f"{MAX_CHARACTERS:,}. Keep the part that matters."
        )
    return texts
