"""The readers of columns of text: categories, free text, and lists of tags.

Each gives a few dense columns: indicators, or for free text the leading singular components of its
TF-IDF weights. Where those cannot hold all the detail, the reader also gives sparse features, from
which `_target_encoding` estimates the target.
"""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import binom
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from sidelearn._typing import Array
from sidelearn._validation import spelling
from sidelearn._validation.numerals import is_number
from sidelearn.exceptions import TableWarning
from sidelearn.preprocessing._columns import TRUTHS, Column, Reader, as_texts

CHANCE = 1e-3  # under which new data is taken to differ from the training data

MAX_INDICATORS = 50  # more would cost each learner more than they tell it
# Beside a target encoding, only a value with so many rows gets an indicator. A rarer one's means
# differ so much from fold to fold that the two together would give its labels away.
_MIN_ROWS_BESIDE_ENCODING = 20
# A value's mean is shrunk as if so many more rows had the overall mean. The upper limit lets the
# encoding still rank the values, and the lower one keeps it defined for a value without rows.
_MIN_PRIOR_ROWS = 0.1
_MAX_PRIOR_ROWS = 20

MAX_CHARACTERS = 100_000  # of a cell
MAX_TERMS = 20_000  # the commonest words and pairs of words
# In Thai, Lao, Burmese, Khmer, Japanese and Chinese no spaces part the words, so each character
# counts as one.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_MIN_WORDS = 2.5  # on average; a person's name has fewer
_MIN_DISTINCT = 50  # fewer texts that repeat are categories
_SAMPLE_CHARACTERS = 1000  # of a cell, which show whether it is a phrase
_PUNCTUATION = ".,;:!?()\"'\N{DEVANAGARI DANDA}\N{ARABIC COMMA}"
_ROWS_PER_TOPIC = 20  # so that the components do not outnumber what the rows can support
_MIN_TOPICS = 2
_MAX_TOPICS = 30

_MIN_LIST_SHARE = 0.3  # of the distinct cells have several tags, as in "a", "b" and "a; b"
_MIN_REPEATED_SHARE = 0.8  # of their tags are in other cells too, unlike the clauses of sentences


def category_texts(column: Column) -> Array:
    """Return each cell in the usual spelling of its category."""
    texts = as_texts(column)
    usual = spelling.usual_spellings(texts.tolist(), declared=column.is_coded)
    return spelling.replace_texts(texts, usual)


def _known_categories(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each text to the known category that it spells. "Co" does not spell "CO"."""
    return {
        text: category
        for text, category in spelling.known_spellings(texts, known).items()
        if not spelling.codes_that_differ_in_case([text, category])
    }


def _are_common(counts: Array, is_missing: Array) -> Array:
    """Mark the categories that keep an indicator beside a target encoding."""
    order = np.argsort(-np.where(is_missing, 0, counts), kind="stable")
    ranks = np.argsort(order)
    is_common = (counts >= _MIN_ROWS_BESIDE_ENCODING) & (ranks < MAX_INDICATORS)
    return is_common | (ranks == 0) | is_missing


class Categories(Reader):
    """Reads each value as text. A missing one is the category "".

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
    gap_marks = spelling.GAP_MARKS

    def fit(self, column: Column) -> Self:
        values, counts = np.unique(category_texts(column), return_counts=True)

        # The order of the outputs must not depend on which spelling is the commonest.
        keys = [(spelling.plain_spelling(text), spelling.cased_spelling(text)) for text in values]
        order = sorted(range(len(values)), key=keys.__getitem__)
        values, counts = values[order], counts[order]
        self.codes_ = {value: code for code, value in enumerate(values)}

        n_singletons = np.count_nonzero(counts == 1)
        self.novelty_ = float((n_singletons + 1) / (counts.sum() + 2))

        self.is_target_encoded = len(values) > MAX_INDICATORS
        has_indicator = np.ones(len(values), dtype=bool)
        if self.is_target_encoded:
            has_indicator = _are_common(counts, is_missing=values == "")
        self.indicators_ = np.where(has_indicator, np.cumsum(has_indicator) - 1, -1)
        return self

    @property
    def _n_indicators(self) -> int:
        return self.indicators_.max() + 1

    def read(self, column: Column, *, fill: bool) -> Array:
        codes = self._encode(column, warn=True)
        outputs = np.where(codes < 0, -1, self.indicators_[codes])
        indicators = (outputs[:, None] == np.arange(self._n_indicators)).astype(float)
        if fill:
            return indicators

        indicators[column.blank] = np.nan
        if "" in self.codes_:  # which is the first category
            return indicators[:, 1:]
        return indicators

    def suffixes(self) -> list[str]:
        names = dict(zip(self.indicators_.tolist(), self.codes_, strict=True))
        return [f"_{names[k]}" for k in range(self._n_indicators)]

    def describe(self) -> str:
        count = len(self.codes_.keys() - {""})
        if self.is_target_encoded:
            return f"{count} categories, by the target's mean in each"
        return f"{count} categories"

    def sparse_features(self, column: Column) -> Any:
        codes = self._encode(column, warn=False)
        rows = np.flatnonzero((codes >= 0) & ~column.blank)
        return sparse.csr_matrix(
            (np.ones(len(rows)), (rows, codes[rows])),
            shape=(len(codes), len(self.codes_)),
        )

    def fit_encoding(self, features: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Shrink each value's mean as a random-effects model would.

        scikit-learn's ``TargetEncoder`` takes no weights, and does not shrink a value of one row.
        """
        mean = np.average(Y, axis=0, weights=weights)
        deviations = Y - mean
        totals = (features.T @ weights)[:, None]
        sums = features.T @ (weights[:, None] * deviations)

        # An analysis of variance: the sums of squares between the values, and within them.
        n_values = np.count_nonzero(totals)
        between = (sums**2 / np.where(totals > 0, totals, 1)).sum()
        within = (weights @ deviations**2).sum() - between
        noise = within / max(len(Y) - n_values, 1)
        signal = (between - n_values * noise) / weights.sum()

        prior_rows = _MIN_PRIOR_ROWS
        if noise > 0:
            signal = max(signal, noise / _MAX_PRIOR_ROWS)
            prior_rows = max(noise / signal, _MIN_PRIOR_ROWS)
        return sums / (totals + prior_rows), mean

    def _encode(self, column: Column, *, warn: bool) -> Array:
        """Return each cell's code, or -1 for a new value."""
        texts = as_texts(column)
        codes = np.array([self.codes_.get(text, -1) for text in texts], dtype=np.intp)
        if (codes >= 0).all():
            return codes

        unknown = np.flatnonzero((codes < 0) & ~column.blank)
        spellings = self._known_spellings(texts[unknown])
        meanings = self._codes_by_meaning()
        for k in unknown:
            cell = column.cells[k]
            if texts[k] in spellings:
                codes[k] = self.codes_[spellings[texts[k]]]
            elif is_number(cell) and not isinstance(cell, str):  # the text "01" is not "1"
                is_truth = isinstance(cell, bool | np.bool_)
                codes[k] = meanings.get((is_truth, float(cell)), -1)

        if warn:
            self._report_new(column, texts[(codes < 0) & ~column.blank])
        return codes

    def _known_spellings(self, texts: Iterable[str]) -> dict[str, str]:
        return _known_categories(texts, self.codes_)

    def _codes_by_meaning(self) -> dict[tuple[bool, float], int]:
        """Return the code of each truth value and number that exactly one known text stands for.

        A key holds whether it is a truth value, and its value as a number.
        """
        words = [text.strip().lower() for text in self.codes_]
        has_both_truths = {TRUTHS.get(word) for word in words} >= {True, False}

        codes: dict[tuple[bool, float], int] = {}
        for word, code in zip(words, self.codes_.values(), strict=True):
            if word in TRUTHS and (has_both_truths or len(word) > 1):
                meaning = (True, float(TRUTHS[word]))
            elif is_number(word):
                meaning = (False, float(word))
            else:
                continue

            if meaning in codes:
                code = -1
            codes[meaning] = code
        return codes

    def _report_new(self, column: Column, new: Array) -> None:
        n_values = len(column.values)
        if len(new) <= n_values / 2:
            return

        is_unlikely = binom.sf(len(new) - 1, n_values, self.novelty_) < CHANCE

        # Numbers where there was text show that the two tables were read in different ways.
        has_numbers = len(spelling.texts_in(column.values)) < n_values
        had_numbers = all(is_number(text) and text[0] != "0" for text in self.codes_ if text)

        if is_unlikely or (has_numbers and not had_numbers):
            warnings.warn(
                f"{column.label} mostly has values that fit did not see, such as {new[0]!r}, which "
                f"count for nothing. It had {max(self.codes_)!r} and the like. If they are the "
                "same categories, write them alike.",
                TableWarning,
                stacklevel=2,
            )


def fold_text(text: str) -> str:
    """Return a text in one case and Unicode form."""
    return unicodedata.normalize("NFKC", text).lower()


def _combining_marks(texts: Any) -> str:
    """Return the accents and vowel signs that occur, which ``re`` does not count as letters."""
    characters = set(fold_text("".join(texts)))
    return "".join(sorted(c for c in characters if unicodedata.category(c).startswith("M")))


def _words(text: str, without_marks: dict[int, Any]) -> list[str]:
    """Spaces must part them, and they must be letters: the pieces of a code are no words."""
    pieces = re.findall(rf"[{_UNSPACED}]|\S+", fold_text(text[:_SAMPLE_CHARACTERS]))
    return [
        piece for piece in pieces if piece.strip(_PUNCTUATION).translate(without_marks).isalpha()
    ]


class Text(Reader):
    """Reads TF-IDF weights of words and their pairs, as their leading singular components."""

    is_target_encoded = True
    gap_marks = spelling.GAP_MARKS

    @staticmethod
    def suits(texts: Array) -> bool:
        """Tell whether the cells are phrases that differ, and yet share words."""
        distinct = sorted(set(texts))
        if len(distinct) <= min(_MIN_DISTINCT, len(texts) / 2):
            return False

        without_marks = str.maketrans("", "", _combining_marks(distinct))
        words_by_text = [_words(text, without_marks) for text in distinct]
        mean_words = np.mean([len(words) for words in words_by_text])

        counts = Counter(word for words in words_by_text for word in set(words))
        shared = [word for word, count in counts.items() if 1 < count < len(distinct)]
        return bool(mean_words >= _MIN_WORDS and len(shared) > 1)

    def fit(self, column: Column) -> Self:
        texts = _texts(column)
        letter = "|".join([rf"[^\W{_UNSPACED}]", *_combining_marks(texts)])
        self.vectorizer_ = TfidfVectorizer(
            preprocessor=fold_text,
            token_pattern=rf"[{_UNSPACED}]|(?:{letter})+",
            ngram_range=(1, 2),
            min_df=2,
            max_features=MAX_TERMS,
            sublinear_tf=True,
        )
        weights = self.vectorizer_.fit_transform(texts[~column.blank])

        n_topics = int(np.clip(weights.shape[0] // _ROWS_PER_TOPIC, _MIN_TOPICS, _MAX_TOPICS))
        _, _, components = randomized_svd(weights, n_topics, random_state=0)
        self.topics_ = components.T.astype(np.float32)
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        topics = self.sparse_features(column) @ self.topics_
        topics[column.blank] = np.nan
        return topics

    def suffixes(self) -> list[str]:
        return [f" topic {k}" for k in range(self.topics_.shape[1])]

    def describe(self) -> str:
        return f"free text, by {len(self.topics_):,} words and pairs of words"

    def sparse_features(self, column: Column) -> Any:
        return self.vectorizer_.transform(_texts(column))

    def single_words(self) -> Array:
        """Return the columns of the `sparse_features` that are not pairs of words."""
        vocabulary = self.vectorizer_.vocabulary_
        return np.sort([column for term, column in vocabulary.items() if " " not in term])

    def fit_encoding(self, features: Any, Y: Array, weights: Array) -> tuple[Array, Array]:
        """Fit a ridge regression. Its penalty need not be tuned: members rescale the result."""
        ridge = Ridge(alpha=1.0, tol=1e-6).fit(features, Y, sample_weight=weights)
        return np.atleast_2d(ridge.coef_).T, ridge.intercept_


def _texts(column: Column) -> Array:
    texts = as_texts(column)
    longest = max(map(len, texts))
    if longest > MAX_CHARACTERS:
        raise ValueError(
            f"{column.label} has a text of {longest:,} characters, and Synergy takes at most "
            f"{MAX_CHARACTERS:,}. Keep the part that matters."
        )
    return texts


def _tags(text: str) -> list[str]:
    """Split a cell, which may also be a list as Python or JSON writes it."""
    tags = (part.strip().strip("[]{}'\" ") for part in re.split("[;,|]", text))
    return [tag for tag in tags if spelling.plain_spelling(tag) not in spelling.GAP_MARKS]


class Tags(Text):
    """Reads an indicator for each common tag. Further tags are target encoded, as words are.

    Attributes
    ----------
    codes_ : dict of str to int
        The tags, numbered from the commonest.
    """

    is_measurement = False

    @staticmethod
    def suits(texts: Array) -> bool:
        """Tell whether the cells are lists from a vocabulary, unlike "Smith, Ann" or sentences."""
        lists = {tuple(map(spelling.plain_spelling, _tags(text))) for text in set(texts)} - {()}
        with_several = [tags for tags in lists if len(tags) > 1]
        if len(with_several) <= _MIN_LIST_SHARE * len(lists):
            return False

        counts = Counter(tag for tags in lists for tag in tags)
        n_repeated = sum(count for count in counts.values() if count > 1)

        # In a name or an address, each part keeps its place.
        placed_tags = {placed for tags in lists for placed in enumerate(tags)}
        changes_place = len(placed_tags) > len(counts)
        return changes_place and n_repeated >= _MIN_REPEATED_SHARE * counts.total()

    def fit(self, column: Column) -> Self:
        lists = [_tags(text) for text in as_texts(column)]
        usual = spelling.usual_spellings([tag for tags in lists for tag in tags], declared=False)
        counts: Counter[str] = Counter()
        for tags in lists:
            counts.update({usual[tag] for tag in tags})

        ranked = sorted(counts, key=lambda tag: (-counts[tag], spelling.plain_spelling(tag), tag))
        self.codes_ = {tag: code for code, tag in enumerate(ranked)}
        self.is_target_encoded = len(ranked) > MAX_INDICATORS
        return self

    def read(self, column: Column, *, fill: bool) -> Array:
        indicators = self.sparse_features(column)[:, :MAX_INDICATORS].toarray()
        if not fill:
            indicators[column.blank] = np.nan
        return indicators

    def suffixes(self) -> list[str]:
        return [f"_{tag}" for tag in self.codes_][:MAX_INDICATORS]

    def describe(self) -> str:
        return f"lists of {len(self.codes_):,} tags"

    def sparse_features(self, column: Column) -> Any:
        lists = [_tags(text) for text in as_texts(column)]
        known = self._known_spellings(tag for tags in lists for tag in tags)

        matrix = sparse.lil_matrix((len(lists), len(self.codes_)))
        for row, tags in enumerate(lists):
            for tag in known.keys() & tags:
                matrix[row, self.codes_[known[tag]]] = 1
        return matrix.tocsr()

    def _known_spellings(self, texts: Iterable[str]) -> dict[str, str]:
        return _known_categories(texts, self.codes_)
