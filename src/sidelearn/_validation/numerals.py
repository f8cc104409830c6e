"""Numbers as people type them: "1.234,5", "1'200", "12 mg", "$3", "40%", "(7)".

A column has one `Notation`: a decimal mark and a unit. One cell can have a value under either
mark, as "1,250" has. It is read by the mark that reads the whole training column, and refused if
both do. The notation is kept from ``fit``, so a cell has the same value in all new data.
"""

import math
import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sidelearn._storage import register
from sidelearn._typing import Array
from sidelearn._validation import spelling
from sidelearn._validation.spelling import is_missing, plain_spelling, replace_texts, texts_in

_CURRENCY = re.compile(
    r"[a-z]{0,2}[$¢-¥₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|rm|rp|kr\.?|rs\.",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"'?"  # by which a spreadsheet marks text
    r"(?P<bound>[<>≤≥=~]*)"
    rf"(?P<sign>[-+(]?)(?P<currency>{_CURRENCY.pattern})?(?P<late_sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)"
    r"(?!(?:st|nd|rd|th|a|b)$)"  # "2nd" and "3a" are names
    r'(?P<unit>(?:[^\W\d]|[%‰°"/$¢-¥₠-₿]|(?<=\D)[.^·]|(?<=[m^])[23]'
    r"|[x*\xd7]10\^?\d+|(?<=\D/)[\d.]+(?=[a-z]))*)"  # "x10^9/l", "g/100ml"
    r"(?P<close>[-)]?)",
    re.IGNORECASE,
)
# By decimal mark, the digits that it allows. Groups of two are the Indian way.
_DIGITS = {
    mark: re.compile(
        rf"\d*([{mark}]\d+)?(e.*)?|[1-9]\d?\d?([{separators}]\d\d\d?)*[{separators}]\d\d\d([{mark}]\d+)?"
    )
    for mark, separators in ((".", ",' "), (",", ".' "))
}
_SYMBOLS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_POWER_OF_TEN = re.compile(r"\s*10(⁻?[⁰¹²³⁴-⁹]{1,2})\s*")
# Unicode's normal form would turn a raised, lowered or circled digit into one more of the number.
_SMALL_DIGIT = re.compile(r"\D*[\d.,' ]*\d[., ]?[⁰¹²³⁴-⁹₀-₉①-⑳]")
_MAY_BE_GROUPED = re.compile(r"\s*[-+]?(0|[1-9]\d?\d?(\.\d\d\d)?)\s*")

# Where one of these is left out, 40 and 0.4 could both mean "40%".
_FACTORS = {"%", "‰", "k", "m", "M", "bn"}
_MAX_SYMBOL_LETTERS = 3  # as in MWh; a longer unit is a word, such as "Miles"


class TypedNumber(NamedTuple):
    """One cell, with its value under each decimal mark that its digits allow."""

    values: dict[str, float]  # empty for "12²", which is a power or has a footnote
    unit: str  # as `_plain_unit` gives it
    written_unit: str
    is_bound: bool  # as "<0.1" is


@register
class Notation(NamedTuple):
    """How a training column wrote its numbers. What it did not show is ""."""

    decimal: str = ""
    unit: str = ""
    written_unit: str = ""

    def read(self, cells: Array, label: str, remedy: str) -> Array:
        """Return a later column as floats."""
        cells = with_nan(cells)
        texts = distinct_texts(cells)
        if self.decimal != "," and self.unit == "" and all(map(is_number, texts)):
            return as_floats(cells, {}, label, remedy)

        numbers = {text: require_number(text, label, remedy) for text in texts}
        self._check_units(_unit_examples(cells, numbers), label)

        # If fit saw no mark, "1,250" is 1250 or is refused. No table can make it 1.25.
        decimal = self.decimal
        if not decimal and _shows_decimal_point(numbers):
            decimal = "."
        return as_floats(cells, _values(numbers, decimal, label), label, remedy)

    def _check_units(self, examples: dict[str, Any], label: str) -> None:
        for unit, cell in examples.items():
            is_other = unit and self.unit
            is_rescaled = _is_factor(unit) or _is_factor(self.unit)
            if unit != self.unit and (is_other or is_rescaled):
                raise ValueError(
                    f"{label} has another unit than in fit, as in {cell!r}. Write it as it was "
                    f"there, with {self.written_unit or 'no unit'}."
                )
        if not self.unit:
            _require_one_unit(examples, label)


def read_numbers(cells: Array, label: str, remedy: str) -> tuple[Array, Notation]:
    """Return a column as floats, and its notation. A missing cell, or a mark like "n/a", is NaN."""
    cells = with_nan(cells)
    texts = distinct_texts(cells)
    if not texts:
        return as_floats(cells, {}, label, remedy), Notation()
    if all(map(is_number, texts)) and not all(map(_MAY_BE_GROUPED.fullmatch, texts)):
        has_point = any("." in text for text in texts)
        return as_floats(cells, {}, label, remedy), Notation("." if has_point else "")

    numbers = {text: require_number(text, label, remedy) for text in texts}
    _require_one_unit(_unit_examples(cells, numbers), label)
    decimal = _decimal_mark(numbers)
    unit, written_unit = max((number.unit, number.written_unit) for number in numbers.values())

    values = as_floats(cells, _values(numbers, decimal, label), label, remedy)
    return values, Notation(decimal, unit, written_unit)


def with_nan(cells: Array) -> Array:
    """Return a column with NaN for each missing cell, and for each text that marks one."""
    if cells.dtype.kind not in "OU":
        return cells
    marks = [text for text in distinct_texts(cells) if plain_spelling(text) in spelling.NUMBER_GAPS]
    cells = replace_texts(cells, dict.fromkeys(marks, np.nan))
    return np.where(is_missing(cells), np.nan, cells)


def distinct_texts(cells: Array) -> list[str]:
    if cells.dtype.kind not in "OU":
        return []
    return list(dict.fromkeys(texts_in(cells.tolist())))


def as_floats(cells: Array, values: dict[str, float], label: str, remedy: str) -> Array:
    """Return a column as floats, given the values of the texts that ``float`` is not to read."""
    if values:
        cells = replace_texts(cells, values)
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError) as cause:
        raise type(cause)(f"{label} is not numeric ({cause}). {remedy}") from None


# One cell


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number, or a finite one written as text."""
    try:
        is_numeric = isinstance(cell, Real | Decimal | np.bool_)
        return is_numeric or ("_" not in cell and not math.isinf(float(cell)))
    except (TypeError, ValueError):
        return False


def parse_number(text: str) -> TypedNumber | None:
    """Return the number that a text is, or None."""
    power = _POWER_OF_TEN.fullmatch(text)
    if power:
        text = "1e" + power[1]

    spelled = spelling.cased_spelling(text).rstrip(".").translate(_SYMBOLS)
    match = _NUMBER.fullmatch(spelled)
    if match is None:
        return None
    signs = match["sign"] + match["late_sign"] + match["close"]
    if signs not in ("", "+", "-", "()"):
        return None

    sign = 1 if signs in ("", "+") else -1
    digits = match["digits"].lower()
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(digits):
            ungrouped = re.sub(rf"[^-\de{mark}]", "", digits)
            values[mark] = sign * float(ungrouped.replace(mark, "."))

    if not values:
        return None
    if not text.isascii() and _SMALL_DIGIT.match(text):
        values = {}
    unit = (match["currency"] or "") + match["unit"]
    return TypedNumber(values, _plain_unit(unit), unit, bool(match["bound"]))


def require_number(text: str, label: str, remedy: str) -> TypedNumber:
    number = parse_number(text)
    if number is None:
        raise ValueError(f"{label} is not numeric: it has text such as {text!r}. {remedy}")
    if number.is_bound:
        raise ValueError(
            f"{label} has a bound such as {text!r} in place of a number. Write a number for it, "
            "such as the limit or half of it, and mark those rows in a column of their own."
        )
    if not number.values:
        raise ValueError(
            f"{label} has {text!r}, whose small digit could be a power or a footnote. Write a "
            "plain number."
        )
    return number


# Units


def _plain_unit(unit: str) -> str:
    """Return a unit in the singular and in lower case, but for the capitals of mega and byte."""
    plain = re.sub(r"(?<=\w\w)s$", "", unit.casefold())
    if unit.startswith("M") and len(plain) <= _MAX_SYMBOL_LETTERS:
        plain = "M" + plain[1:]
    if re.match("[kKMGT]B", unit):
        plain = plain[0] + "B" + plain[2:]
    return plain


def _is_factor(unit: str) -> bool:
    return _CURRENCY.sub("", unit) in _FACTORS


def _unit_examples(cells: Array, numbers: dict[str, TypedNumber]) -> dict[str, Any]:
    """Return a cell for each unit in a column, and under "" one without. Zero needs no unit."""
    examples: dict[str, Any] = {}
    for cell in cells:
        if not isinstance(cell, str):
            if cell == cell and cell != 0:
                examples.setdefault("", cell)
        elif numbers[cell].unit or set(numbers[cell].values.values()) != {0}:
            examples.setdefault(numbers[cell].unit, cell)
    return examples


def are_one_unit(units: Collection[str]) -> bool:
    """Tell whether cells with these units can be compared. Only a currency may be left out.

    Among ages, "6 months" is not 6.
    """
    named = set(units) - {""}
    if len(named) == 1 and "" in units:
        return bool(_CURRENCY.fullmatch(named.pop()))
    return len(named) <= 1


def _require_one_unit(examples: dict[str, Any], label: str) -> None:
    if not are_one_unit(examples):
        raise ValueError(
            f"{label} mixes units, as in {list(examples.values())[:3]}. Convert them to one, and "
            "write it in every cell or in none."
        )


# Decimal marks


def _decimal_mark(numbers: dict[str, TypedNumber]) -> str:
    """Return the one decimal mark that reads a training column, or "" if there is no such one."""
    if _shows_decimal_point(numbers):
        return "."
    if _marks_that_read_all(numbers) == {","}:
        return ","
    if _commas_group_thousands(numbers):
        return "."

    # With a point in every cell, the two readings differ only in scale. Take that of `float`.
    nonzero = [number.values for number in numbers.values() if any(number.values.values())]
    if nonzero and all(_is_doubtful(".", values) for values in nonzero):
        return "."
    return ""


def _shows_decimal_point(numbers: dict[str, TypedNumber]) -> bool:
    marks = _marks_that_read_all(numbers)
    if len(marks) < 2:
        return marks == {"."}
    # In dollars and pounds, a comma before three digits groups the thousands.
    return any(n.unit in ("$", "£") and _is_doubtful(",", n.values) for n in numbers.values())


def _commas_group_thousands(numbers: dict[str, TypedNumber]) -> bool:
    """Tell whether a column is as "950" beside "1,250".

    No format of decimals writes both: one that keeps the last 0 of 1,250 would write 950,000.
    """
    values = [number.values for number in numbers.values()]
    if len(_marks_that_read_all(numbers)) < 2 or any(_is_doubtful(".", v) for v in values):
        return False
    has_final_zero = any(_is_doubtful(",", v) and v["."] % 10 == 0 for v in values)
    has_bare_number = any(v["."] == v[","] != 0 for v in values)
    return has_final_zero and has_bare_number


def _marks_that_read_all(numbers: dict[str, TypedNumber]) -> set[str]:
    return set(_DIGITS).intersection(*(number.values for number in numbers.values()))


def _is_doubtful(mark: str, values: dict[str, float]) -> bool:
    """Tell whether a cell has this separator, which could be its decimal mark or group digits."""
    return len(values) == 2 and abs(values[mark]) < max(map(abs, values.values()))


def _values(numbers: dict[str, TypedNumber], decimal: str, label: str) -> dict[str, float]:
    """Return each text's value under a decimal mark. Without one, it must have just one value."""
    values = {}
    for text, number in numbers.items():
        readings = {value for mark, value in number.values.items() if decimal in ("", mark)}
        if not readings:
            raise ValueError(
                f"{label} has {text!r}, but its decimal mark in fit was {decimal!r}. Write it as "
                "it was there, or convert it to numbers."
            )
        if len(readings) > 1:
            raise ValueError(
                f"{label} has numbers such as {text!r}, whose separator could be a decimal mark "
                "or group the thousands. Convert it, as with decimal= or thousands= in pd.read_csv."
            )
        values[text] = readings.pop()
    return values
