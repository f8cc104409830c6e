"""The readers of columns of text: categories, free text, and lists of tags.

Each gives a few dense columns: indicators, or for free text the leading singular components of its
TF-IDF weights. Where those cannot hold all the detail, the reader also gives sparse features, from
which `target_encoding` estimates the target.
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
from sidelearn.preprocessing._columns import TRUTHS, Column, Reader, as_texts

CHANCE = 1e-3  # under which a later table is taken to differ from the first

MAX_INDICATORS = 50
# Beside a target encoding, only a value with so many rows gets an indicator. A rarer one's means
# differ so much from fold to fold that the two together would give its labels away.
_MIN_ROWS_BESIDE_ENCODING = 20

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


def category_texts(column: Column) -> Array:
    """Return each cell in the usual spelling of its category."""
    texts = as_texts(column)
    return spelling.replace_texts(texts, spelling.usual_spellings(texts.tolist(), column.is_coded))


def _known_categories(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each text to the known category that it spells. "Co" does not spell "CO"."""
    return {
        text: category
        for text, category in spelling.known_spellings(texts, known).items()
        if not spelling.codes_that_differ_in_case([text, category])
    }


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
    gap_marks = spelling.GAP_MARKS

    def fit(self, column: Column) -> Self:
        values, counts = np.unique(category_texts(column), return_counts=True)
        # The order of the outputs must not depend on which spelling is the commonest.
        keys = [(spelling.plain_spelling(v), spelling.cased_spelling(v)) for v in values]
        order = sorted(range(len(values)), key=keys.__getitem__)
        values, counts = values[order], counts[order]
        self.codes_ = {value: code for code, value in enumerate(values)}
        self.novelty_ = float((np.sum(counts == 1) + 1) / (counts.sum() + 2))
        self.is_target_encoded = len(values) > MAX_INDICATORS
        marked = np.ones(len(values), dtype=bool)
        if self.is_target_encoded:
            ranks = np.argsort(np.argsort(-counts * (values != ""), kind="stable"))
            common = (counts >= _MIN_ROWS_BESIDE_ENCODING) & (ranks < MAX_INDICATORS)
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
        encoding = ", by the target's mean in each" if self.is_target_encoded else ""
        return f"{count} categories{encoding}"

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
        # At least a twentieth of the noise, so that the encoding still ranks the values.
        prior_rows = noise / max(signal, noise / 20, 1e-300)
        return sums / (totals + max(prior_rows, 0.1)), mean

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
                codes[k] = meanings.get((isinstance(cell, bool | np.bool_), float(cell)), -1)
        if warn:
            self._report_new(column, texts[(codes < 0) & ~column.blank])
        return codes

    def _known_spellings(self, texts: Iterable[str]) -> dict[str, str]:
        return _known_categories(texts, self.codes_)

    def _codes_by_meaning(self) -> dict[tuple[bool, float], int]:
        """Return the code of each truth value and number that exactly one known text stands for.

        A key holds whether it is a truth value, and its value as a number.
        """
        codes: dict[tuple[bool, float], int] = {}
        words = [text.strip().lower() for text in self.codes_]
        has_both_truths = {TRUTHS.get(word) for word in words} >= {True, False}
        for word, code in zip(words, self.codes_.values(), strict=True):
            is_truth = word in TRUTHS and (has_both_truths or len(word) > 1)
            if is_truth or is_number(word):
                meaning = is_truth, float(TRUTHS.get(word, word))
                codes[meaning] = -1 if meaning in codes else code
        return codes

    def _report_new(self, column: Column, new: Array) -> None:
        n_values = len(column.values)
        is_unlikely = binom.sf(len(new) - 1, n_values, self.novelty_) < CHANCE
        # Numbers where there was text show that the two tables were read in different ways.
        has_numbers = len(spelling.texts_in(column.values)) < n_values
        had_numbers = all(is_number(text) and text[0] != "0" for text in self.codes_ if text)
        if len(new) > n_values / 2 and (is_unlikely or (has_numbers and not had_numbers)):
            warnings.warn(
                f"{column.label} mostly has values that fit did not see, such as {new[0]!r}, which "
                f"count for nothing. It had {max(self.codes_)!r} and the like. If they are the "
                "same categories, write them alike.",
                stacklevel=2,
            )


def fold_text(text: str) -> str:
    """Return a text in one case and Unicode form."""
    return unicodedata.normalize("NFKC", text).lower()


def _combining_marks(texts: Any) -> str:
    """Return the accents and vowel signs that occur, which ``re`` does not count as letters."""
    characters = set(fold_text("".join(texts)))
    return "".join(sorted(c for c in characters if unicodedata.category(c).startswith("M")))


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
        # Spaces must part them, and they must be letters: the pieces of a code are no words.
        pieces = (re.findall(rf"[{_UNSPACED}]|\S+", fold_text(text[:1000])) for text in distinct)
        punctuation = ".,;:!?()\"'\N{DEVANAGARI DANDA}\N{ARABIC COMMA}"
        bare = str.maketrans("", "", _combining_marks(distinct))
        words = [[w for w in p if w.strip(punctuation).translate(bare).isalpha()] for p in pieces]
        counts = Counter(word for found in words for word in set(found))
        shared = [word for word, count in counts.items() if 1 < count < len(distinct)]
        return bool(np.mean(list(map(len, words))) >= _MIN_WORDS and len(shared) > 1)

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
        """Fit a ridge regression. Its penalty need not be tuned: members rescale the result."""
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
    tags = (part.strip().strip("[]{}'\" ") for part in re.split("[;,|]", text))
    return [tag for tag in tags if spelling.plain_spelling(tag) not in spelling.GAP_MARKS]


class Tags(Text):
    """Reads an indicator for each common tag. Further tags are target encoded, as words do.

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
        if sum(len(tags) > 1 for tags in lists) <= _MIN_LIST_SHARE * len(lists):
            return False
        counts = Counter(tag for tags in lists for tag in tags)
        repeated = sum(count for count in counts.values() if count > 1)
        changes_place = len({pair for tags in lists for pair in enumerate(tags)}) > len(counts)
        return changes_place and repeated >= _MIN_REPEATED_SHARE * counts.total()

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
        return indicators if fill else np.where(column.blank[:, None], np.nan, indicators)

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
