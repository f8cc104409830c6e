"""Which texts entered by hand name the same thing, and which mark a missing value.

Two texts name the same thing if they have the same `plain_spelling`, which ignores letter case,
spaces and Unicode form. Where case carries meaning, as in genotypes, the `cased_spelling` decides.
Categories, labels, groups and the names of columns are all compared in this way.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from sidelearn._typing import Array

# What people, spreadsheets and databases write for a missing value, in plain spelling.
GAP_MARKS = {"", "?", "??", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "\\n", "null", "(null)"}
GAP_MARKS |= {"na", "n/a", "n.a", "<na>", "nan", "nat", "(blank)"}
GAP_MARKS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}

_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # "1 23" is not "12 3"
_ALLELES = re.compile(r"(([a-z])/?\2)+")  # "aa", "a/a", "aabb"
# A country, region or element, beside which "NA" is Namibia, North America or sodium.
_CODE = re.compile(r"(?!(?i:na|no|ok|on|up|(.)\1))[A-Z][A-Za-z]|EMEA|APAC|LATAM")
_SHORT_WORDS = {"no", "ok", "on", "up"}
_MAX_CODE_LETTERS = 4  # as in CoCl or NaOH

# These can be categories, so they mark a missing value only among numbers or dates.
GAP_WORDS = {"none", "missing", "unknown", "nd", "n/d", "n.d", "notavailable", "notmeasured"}
GAP_WORDS |= {"0000-00-00", "0000-00-00 00:00:00"}  # MySQL's missing date
NUMBER_GAPS = GAP_MARKS | GAP_WORDS


def cased_spelling(text: str) -> str:
    """Return a text in one Unicode form, without spaces or invisible characters."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKC", text)
        text = "".join(c for c in letters if unicodedata.category(c) != "Cf")
    return _SPACE.sub("", " ".join(text.split()))


def plain_spelling(text: str) -> str:
    """Return the `cased_spelling` in one case, and without a final full stop."""
    return cased_spelling(text).casefold().rstrip(".")


def is_missing(values: Array) -> Array:
    """Mark the NaN, None and pd.NA entries of an array."""
    if values.dtype != object:
        return values != values

    def missing(value: Any) -> bool:
        equal = value == value  # False for NaN, and not a boolean at all for pd.NA
        return value is None or not (isinstance(equal, bool | np.bool_) and equal)

    return np.fromiter(map(missing, values.flat), bool, values.size).reshape(values.shape)


def texts_in(cells: Iterable[Any]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str)]


def replace_texts(cells: Array, replacements: dict[str, Any]) -> Array:
    """Return the cells as objects, with some of their texts replaced."""
    replaced = cells.tolist()
    for k, cell in enumerate(replaced):
        if isinstance(cell, str):
            replaced[k] = replacements.get(cell, cell)
    return np.fromiter(replaced, dtype=object, count=len(cells))


def marks_that_are_values(texts: Collection[str], declared: bool) -> list[str]:
    """Return those of the `GAP_MARKS` that name a category among these texts."""
    keys = set(map(plain_spelling, texts))
    if declared:
        return sorted(keys & GAP_MARKS - {""})

    marks = []
    if "na" in keys and any(_CODE.fullmatch(text.strip()) for text in texts):
        marks.append("na")
    if "+" in keys or "++" in keys:
        marks += ["-", "--"]
    return marks


def usual_spellings(texts: list[str], declared: bool) -> dict[str, str]:
    """Map each text to the commonest spelling of what it names.

    Case is ignored, except among `codes_that_differ_in_case`, or if the user ``declared`` the
    categories.
    """
    counts = Counter(texts)
    if declared:
        cased = set(map(cased_spelling, counts))
    else:
        cased = set().union(*codes_that_differ_in_case(counts))

    spellings = defaultdict(list)
    for text in counts:
        key = cased_spelling(text)
        if key not in cased:
            key = plain_spelling(text)
        spellings[key].append(text)

    usual: dict[str, str] = {}
    for variants in spellings.values():
        commonest = max(variants, key=counts.__getitem__)
        if len(variants) > 1:  # a lone one stays, so that predicted labels equal the given ones
            commonest = commonest.strip()
        usual |= dict.fromkeys(variants, commonest)
    return usual


def codes_that_differ_in_case(texts: Iterable[str]) -> list[set[str]]:
    """Return the sets of cased spellings that differ only in case, and may yet be different things.

    "sick" and "Sick" are one word. "CO" and "Co", or "Aa" and "AA", may be two codes.
    """
    variants = defaultdict(set)
    for text in set(map(cased_spelling, texts)):
        variants[text.casefold()].add(text)
    return [found for found in variants.values() if len(found) > 1 and not _is_one_word(found)]


def _is_one_word(variants: set[str]) -> bool:
    key = min(variants).casefold()
    n_letters = sum(map(str.isalpha, key))
    if key in _SHORT_WORDS:
        return True
    if n_letters <= 2 or _ALLELES.fullmatch(key):
        return False

    is_cased_as_a_word = all(text in (key, key.upper(), key.capitalize()) for text in variants)
    return is_cased_as_a_word or n_letters > _MAX_CODE_LETTERS


def known_spellings(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each text to the one known text that it spells, if there is one."""
    distinct = set(texts)
    matches = {text: text for text in distinct if text in known}

    for spell in (cased_spelling, plain_spelling):
        unmatched = distinct - matches.keys()
        if not unmatched:
            break

        known_by_key = defaultdict(list)
        for text in known:
            known_by_key[spell(text)].append(text)

        for text in unmatched:
            candidates = known_by_key[spell(text)]
            if len(candidates) == 1:
                matches[text] = candidates[0]
    return matches
