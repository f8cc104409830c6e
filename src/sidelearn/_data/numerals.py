"""Numbers as people type them: "1.234,5", "1'200", "12 mg", "$3", "40%", "(7)".

One cell can be ambiguous, as "1,250" is. So `parse_number` gives a cell's value under each decimal
mark, and `read_numbers` settles the mark and the unit for a whole column. The resulting
`NumberFormat` is kept from ``fit``, so that later tables are read in the same way.
"""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sidelearn._data import spelling
from sidelearn._data.spelling import is_missing, plain_spelling, replace_texts, texts_in
from sidelearn._storage import register
from sidelearn._typing import Array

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
    """Return a column as floats, and its format. A missing cell, or a mark like "n/a", is NaN.

    ``known`` is the format of the training column, if this is a later one.
    """
    cells = np.where(is_missing(cells), np.nan, cells) if cells.dtype == object else cells
    distinct = dict.fromkeys(texts_in(cells.tolist())) if cells.dtype.kind in "OU" else {}
    found = {text: np.nan for text in distinct if plain_spelling(text) in spelling.NUMBER_GAPS}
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
        is_numeric = isinstance(cell, Real | Decimal | np.bool_)
        return is_numeric or ("_" not in cell and not math.isinf(float(cell)))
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
            f"{label} has another unit than in fit: {unit!r}. Convert it to {known!r}."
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
