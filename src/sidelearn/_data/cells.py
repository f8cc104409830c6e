"""Which typed texts name the same thing, and which mark a missing value.

Categories, labels, groups and the names of columns are all compared in this way.

Numbers as people type them: "1.234,5", "1'200", "12 mg", "$3", "40%", "(7)".
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sidelearn._storage import register
from sidelearn._typing import Array

# What people, spreadsheets and databases write for a missing value, in plain spelling.
GAP_MARKS = {"", "?", "??", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "\\n", "null", "(null)"}
GAP_MARKS |= {"na", "n/a", "n.a", "<na>", "nan", "nat", "(blank)"}
GAP_MARKS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}

_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # "1 23" is not "12 3"
_ALLELES = re.compile(r"(([a-z])/?\2)+")  # "aa", "a/a", "aabb"
# A country, region or element, beside which "NA" is Namibia, North America or sodium.
_CODE = re.compile(r"(?!(?i:na|no|ok|on|up|(.)\1))[A-Z][A-Za-z]|EMEA|APAC|LATAM")
_MAX_LETTER_CODES = 12  # in both cases, as grades can be typed; more are an alphabet

# These can be categories, so they mark a gap only among numbers or dates.
GAP_WORDS = {"none", "missing", "unknown", "nd", "n/d", "n.d", "notavailable", "notmeasured"}
NUMBER_GAPS = GAP_MARKS | GAP_WORDS
CHANCE = 1e-3  # under which a later table is taken to differ from the first

_CURRENCY = (
    r"[a-z]{0,2}[$¢-¥₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|rm|rp|kr\.?|rs\."
)
_NUMBER = re.compile(
    rf"'?(?P<bound>[<>≤≥=~]*)(?P<sign>[-+(]?)(?P<currency>{_CURRENCY})?(?P<late_sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)"
    r"(?!(?:st|nd|rd|th|a|b)$)"  # "2nd" and "3a" are names
    r'(?P<unit>(?:[^\W\d]|[%‰°"/$¢-¥₠-₿]|(?<=\D)[.^·]|(?<=[m^])[23]'
    r"|[x*\xd7]10\^?\d+|(?<=\D/)[\d.]+(?=[a-z]))*)(?P<close>[-)]?)"  # "x10^9/l", "g/100ml"
)
# By decimal mark, the digits that it allows. Groups of two are the Indian way.
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d?\d?([{gap}]\d\d\d?)*[{gap}]\d\d\d)([{mark}]\d+)?(e.*)?")
    for mark, gap in ((".", ",' "), (",", ".' "))
}
_MAY_BE_GROUPED = re.compile(r"\s*[-+]?(0|[1-9]\d?\d?(\.\d\d\d)?)\s*")
_SYMBOLS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def cased_spelling(text: str) -> str:
    """Return a text in one Unicode form, without spaces or invisible characters."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKC", text)
        text = "".join(c for c in letters if unicodedata.category(c) != "Cf")
    return _SPACE.sub("", " ".join(text.split()))


def plain_spelling(text: str) -> str:
    """Return the `cased_spelling` in one case, and without a final full stop."""
    return cased_spelling(text).casefold().rstrip(".")


def texts_in(cells: Iterable[Any]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str)]


def replace_texts(cells: Array, replacements: dict[str, Any]) -> Array:
    """Return the cells as objects, with some of their texts replaced."""
    replaced = (replacements.get(c, c) if isinstance(c, str) else c for c in cells.tolist())
    return np.fromiter(replaced, dtype=object, count=len(cells))


def marks_that_are_values(texts: Collection[str], declared: bool) -> list[str]:
    """Return those of the `GAP_MARKS` that name a category among these texts."""
    keys = set(map(plain_spelling, texts))
    if declared:
        return sorted(keys & GAP_MARKS - {""})
    is_code = "na" in keys and any(_CODE.fullmatch(text.strip()) for text in texts)
    return ["na"] * is_code + ["-", "--"] * ("+" in keys or "++" in keys)


def usual_spellings(texts: list[str], declared: bool) -> dict[str, str]:
    """Map each text to the commonest spelling of what it names.

    Case is ignored, unless it carries meaning or the user ``declared`` the categories.
    """
    counts = Counter(texts)
    cased = set(map(cased_spelling, counts)) if declared else _with_meaningful_case(counts)
    spellings = defaultdict(list)
    for text in counts:
        key = cased_spelling(text)
        spellings[key if key in cased else plain_spelling(text)].append(text)
    usual: dict[str, str] = {}
    for variants in spellings.values():
        commonest = max(variants, key=counts.__getitem__)
        # A lone spelling stays as it is, so that predicted labels equal the given ones.
        usual |= dict.fromkeys(variants, commonest.strip() if len(variants) > 1 else commonest)
    return usual


def _with_meaningful_case(texts: Collection[str]) -> set[str]:
    """Return the cased spellings that are genotypes, as AA, Aa and aa, or letters of an alphabet.

    Careless typing varies the case of other short values too, such as AG and ag.
    """
    cased = set(map(cased_spelling, texts))
    counts = Counter(text.casefold() for text in cased)
    varied = {key for key, count in counts.items() if count > 1}
    alleles = set(filter(_ALLELES.fullmatch, varied))
    letters = {key for key in varied if len(key) == 1}
    has_heterozygote = any(
        t.casefold() in alleles and t not in (t.lower(), t.upper()) for t in cased
    )
    is_careless = any(len(key) <= 3 for key in varied - alleles - GAP_MARKS)
    if len(counts) == 1:  # nothing but case tells the values apart
        keys = alleles | letters
    elif len(letters) > _MAX_LETTER_CODES:
        keys = letters
    else:
        keys = alleles if has_heterozygote and not is_careless else set()
    return {text for text in cased if text.casefold() in keys}


def known_spellings(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each text to the one known text that it spells, if there is one."""
    distinct = set(texts)
    matches = {text: text for text in distinct if text in known}
    for spell in (cased_spelling, plain_spelling):
        if rest := distinct - matches.keys():
            by_key: dict[str, str | None] = {}
            for text, key in zip(known, map(spell, known), strict=True):
                by_key[key] = None if key in by_key else text
            matches |= {t: match for t in rest if (match := by_key.get(spell(t))) is not None}
    return matches


@register
class NumberFormat(NamedTuple):
    """How a training column wrote its numbers. What it did not show is ""."""

    decimal: str = ""
    unit: str = ""
    small_share: float = np.nan  # of its values, between -1 and 1


class TypedNumber(NamedTuple):
    """One cell, with its value under each decimal mark that its digits allow."""

    values: dict[str, float]
    unit: str
    is_bound: bool  # as "<0.1" is


def parse_number(text: str) -> TypedNumber | None:
    match = _NUMBER.fullmatch(plain_spelling(text).translate(_SYMBOLS))
    if match is None:
        return None
    signs = match["sign"] + match["late_sign"] + match["close"]
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^-\de{mark}]", "", match["digits"]).replace(mark, ".")
            values[mark] = float(digits) * (1 if signs in ("", "+") else -1)
    if not values or signs not in ("", "+", "-", "()"):
        return None
    unit = (match["currency"] or "") + match["unit"]
    return TypedNumber(values, re.sub(r"(?<=\w\w)s$", "", unit), bool(match["bound"]))


def read_numbers(
    cells: Array, label: str, remedy: str, known: NumberFormat | None = None
) -> tuple[Array, NumberFormat]:
    """Return a column as floats, and its format. Its gaps are NaN, or marks such as "n/a".

    ``known`` is the format of the training column, if this is a later one.
    """
    distinct = dict.fromkeys(texts_in(cells.tolist())) if cells.dtype.kind in "OU" else {}
    found = {text: np.nan for text in distinct if plain_spelling(text) in NUMBER_GAPS}
    texts = [text for text in distinct if text not in found]
    decimal, unit, own_unit = (*known[:2], "") if known else ("", "", "")
    may_be_grouped = known is None and all(map(_MAY_BE_GROUPED.fullmatch, texts))
    if decimal != "," and not may_be_grouped and all(map(is_number, texts)):
        decimal = "." * any("." in text for text in texts)
    elif texts:
        numbers = {t: _require_number(t, label, remedy) for t in texts}
        own_unit = _one_unit(numbers, unit, label)
        decimal = _decimal_mark(numbers, decimal, own_unit, label)
        found |= {t: n.values.get(decimal, max(n.values.values())) for t, n in numbers.items()}
    try:
        values = (replace_texts(cells, found) if found else cells).astype(np.float64)
    except (TypeError, ValueError) as cause:
        raise type(cause)(f"{label} is not numeric ({cause}). {remedy}") from None
    if known is None:
        sizes = np.abs(values[~np.isnan(values)])
        return values, NumberFormat(decimal, own_unit, int(np.sum(sizes <= 1)) / (len(sizes) or 1))
    return _on_known_scale(values, own_unit, known, label), known


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number, or a finite one written as text."""
    try:
        return isinstance(cell, Real | Decimal | np.bool_) or (
            "_" not in cell and not math.isinf(float(cell))
        )
    except (TypeError, ValueError):
        return False


def _require_number(text: str, label: str, remedy: str) -> TypedNumber:
    number = parse_number(text)
    if number is None:
        raise ValueError(f"{label} is not numeric: it has text such as {text!r}. {remedy}")
    if number.is_bound:
        raise ValueError(
            f"{label} has a bound such as {text!r} in place of a number. Write a number for it, "
            "such as the limit or half of it, and mark those rows in a column of their own."
        )
    return number


def _one_unit(numbers: dict[str, TypedNumber], known: str, label: str) -> str:
    """Return the unit or currency of a column. Some cells may omit it, unless it is a factor."""
    examples = {n.unit: text for text, n in numbers.items() if n.unit or any(n.values.values())}
    units = examples.keys() - {""}
    if len(units) > 1 or ("" in examples and units & {"%", "‰", "k", "m", "bn"}):
        raise ValueError(
            f"{label} mixes units, as in {list(examples.values())[:3]}. Convert them to one, or "
            "if they are codes, give the column a categorical dtype."
        )
    unit = max(units, default="")
    if known and unit not in (known, ""):
        raise ValueError(
            f"{label} has another unit than in fit: {examples[unit]!r}, not {known!r}. Convert it."
        )
    return unit


def _decimal_mark(numbers: dict[str, TypedNumber], known: str, unit: str, label: str) -> str:
    """Return the decimal mark that the column shows, or else the known one.

    Only a cell such as "1,234" or "1.234" depends on it.
    """
    shown = {mark for n in numbers.values() if len(n.values) == 1 for mark in n.values}
    doubtful = [text for text, n in numbers.items() if len(set(n.values.values())) > 1]
    if len(shown) == 1:
        return shown.pop()
    if not doubtful or (known and not shown):
        return known
    marks = {mark for text in doubtful for mark in ".," if mark in text.rstrip(". ")}
    if not shown and len(marks) == 1:
        # Beside "950", three digits after every mark are thousands.
        if any(100 <= abs(max(n.values.values(), key=abs)) < 1000 for n in numbers.values()):
            return "." if marks == {","} else ","
        if marks == {"."} or unit in ("$", "£"):
            return "."
    raise ValueError(
        f"{label} has numbers such as {doubtful[0]!r}, whose separator could be a decimal mark or "
        "group the thousands. Convert it, as with decimal= or thousands= in pd.read_csv."
    )


def _on_known_scale(values: Array, unit: str, known: NumberFormat, label: str) -> Array:
    """Reconcile "40%" in one table with 40 or 0.4 in the other, by the sizes of the values."""
    if unit == "%" and known.unit != "%":
        if np.isnan(known.small_share):
            raise ValueError(f"{label} has percent signs, unlike in fit. Write it as it was there.")
        return values / 100 if known.small_share > 0.9 else values
    if known.unit == "%" and unit != "%":
        sizes = np.abs(values[~np.isnan(values)])
        if (sizes <= 1).all() and known.small_share ** len(sizes) < CHANCE:
            return values * 100
    return values
