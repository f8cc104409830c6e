"""Reading class labels, and telling which rows have none.

A label is changed or dropped only where that is its one sensible reading. Where it has two, the
error names both, and how to choose. A categorical dtype and ``unlabeled`` are the user's word.

==================================  ==========================================================
"sick", "Sick ", "SICK"             one class
"CO" and "Co"                       two readings
NaN, None, a blank, "N/A", "?"      no label
"null", "nan", "NAT", "NA", "-"     two readings
-1                                  see `find_marker`
==================================  ==========================================================
"""

from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sidelearn._typing import Array, Data
from sidelearn._validation import spelling
from sidelearn._validation.features import as_cells, check_length
from sidelearn._validation.labels import (
    DOUBTFUL_MARKS,
    CheckedTarget,
    given_target,
    is_declared,
    is_missing_mark,
)
from sidelearn._validation.spelling import is_missing, plain_spelling, replace_texts, texts_in

# What `unlabeled="auto"` makes of -1 beside other labels: the marker, or an error.
MinusOne: TypeAlias = Literal["marker", "doubtful"]

_MARKERS_AS_TEXT = {"-1", "-1.0", "None"}  # what astype(str) makes of a marker
_WORDS_FOR_UNLABELED = {"unknown", "unlabeled", "unlabelled", "unassigned", "missing"}


def read_labels(y: Data, n_rows: int, *, marker: Any = None, declared: bool = False) -> Array:
    """Return the labels of a fit, in one spelling for each class. A missing one is None or NaN.

    A text that spells the ``marker`` of unlabelled rows gets the marker's spelling.
    """
    labels = _as_vector(y, n_rows)
    if labels.dtype.kind not in "OU":
        return labels

    declared = declared or is_declared(y)
    texts = texts_in(labels.tolist())
    names = _known_names(set(texts), texts_in([marker]), declared)
    classes = [text for text in texts if text not in names]
    if not declared:
        _refuse_codes_that_differ_in_case(classes)
    usual = spelling.usual_spellings(classes, declared)
    _refuse_final_full_stops(usual)
    return _respelled(labels, names | usual)


def read_known_labels(y: Data, n_rows: int, known: Iterable[Any]) -> Array:
    """Return labels in the spelling of the ``known`` classes. Any other label stays as it is."""
    labels = _as_vector(y, n_rows)
    if labels.dtype.kind not in "OU":
        return labels
    texts = set(texts_in(labels.tolist()))
    return _respelled(labels, _known_names(texts, texts_in(known), is_declared(y)))


def _as_vector(y: Data, n_rows: int) -> Array:
    y = given_target(y)
    labels = as_cells(y)
    if labels.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(labels).any():
        labels = np.asarray(y.to_list(), dtype=object)  # nullable integers stay integers
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array of labels, but has shape {labels.shape}. If it is one-hot "
            "encoded, pass y.argmax(axis=1). For several targets, fit one model to each column."
        )
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    check_length("y", len(labels), n_rows)
    return labels


def _known_names(texts: set[str], known: list[str], declared: bool) -> dict[str, str | None]:
    """Map the texts that spell a known label to it, and the marks of a missing one to None."""
    names: dict[str, str | None] = {t: None for t in texts if is_missing_mark(t, declared)}
    for text, name in spelling.known_spellings(texts, known).items():
        if not spelling.codes_that_differ_in_case([text, name]):
            names[text] = name
    return names


def _respelled(labels: Array, names: dict[str, Any]) -> Array:
    if all(text == name for text, name in names.items()):
        return labels
    return replace_texts(labels, names)


def _refuse_codes_that_differ_in_case(texts: list[str]) -> None:
    codes = spelling.codes_that_differ_in_case(texts)
    if codes:
        raise ValueError(
            f"y has the labels {sorted(codes[0])}, which differ only in letter case. If they are "
            "one class, spell them alike. If not, give y a categorical dtype, or rename them."
        )


def _refuse_final_full_stops(names: dict[str, str]) -> None:
    for text, name in names.items():
        if text.rstrip().endswith(".") != name.rstrip().endswith("."):
            raise ValueError(
                f"y has the label {text!r}, which differs from {name!r} by a full stop. Spell "
                "them alike, or if they are two classes, give y a categorical dtype."
            )


def as_declared(labels: Array) -> Array:
    """Return checked labels in a form that another of our readers takes as they are.

    Only those with two readings, such as "CO" beside "Co", or "NA", need `CheckedTarget`.
    """
    if labels.dtype.kind not in "OU":
        return labels

    texts = set(texts_in(labels.tolist()))
    spellings = set(map(plain_spelling, texts)) - spelling.GAP_MARKS
    if len(spellings) < len(texts):
        return labels.view(CheckedTarget)
    return labels


def doubtful_mark(values: Collection[Any]) -> str | None:
    """Return a label that may mark a missing one, if there is any. Beside "+", "-" is a sign."""
    keys = {plain_spelling(text): text for text in sorted(texts_in(values))}
    marks = DOUBTFUL_MARKS
    if "+" in keys or "++" in keys:
        marks = {mark for mark in marks if mark.isalpha()}
    return next((text for key, text in keys.items() if key in marks), None)


def refuse_doubtful_marks(classes: Array) -> None:
    """Refuse such a label for an estimator that takes no unlabelled rows."""
    mark = doubtful_mark(classes.tolist())
    if mark is not None:
        raise ValueError(
            f"y has the label {mark!r}, which may mark a missing one. If it does, drop those "
            "rows. If it is a class, give y a categorical dtype, or rename it."
        )


def find_marker(labels: Array, unlabeled: Any, minus_one: MinusOne, declared: bool) -> Any:
    """Return the value that, besides a missing one, marks an unlabelled row; None if none does.

    Under ``unlabeled="auto"``, -1 is a class beside 1 alone, beside another negative label, and
    beside missing labels. Beside text it can only be the marker. Else ``minus_one`` decides.
    """
    if np.ndim(unlabeled) > 0:
        raise ValueError(f"unlabeled must be 'auto', None or one marker value, not {unlabeled!r}.")
    if is_missing(np.array([unlabeled], dtype=object))[0]:
        return None

    missing = is_missing(labels)
    values = set(labels[~missing].tolist())
    if unlabeled != "auto":
        if unlabeled not in values and str(unlabeled) in map(str, values):
            spelled = next(value for value in values if str(value) == str(unlabeled))
            raise ValueError(f"unlabeled is {unlabeled!r}, but y has {spelled!r}. Pass that.")
        return unlabeled

    if not declared:
        _refuse_doubtful_texts(values, has_missing=bool(missing.any()))
    if -1 not in values:
        if minus_one == "marker":
            return -1
        return None
    if texts_in(values):
        return -1
    if missing.any() or not _may_be_marker(values):
        return None
    if minus_one == "marker":
        return -1
    if declared:
        return None
    raise _two_readings(-1)


def _may_be_marker(values: set[Any]) -> bool:
    """Tell whether -1 is the only negative label, and the labels are not the papers' -1 and 1."""
    negative = [value for value in values if isinstance(value, Real) and value < 0]
    are_classes = not any(isinstance(value, float) and value % 1 for value in values)
    return are_classes and negative == [-1] and values != {-1, 1}


def _refuse_doubtful_texts(values: set[Any], has_missing: bool) -> None:
    mark = doubtful_mark(values)
    if mark is not None:
        raise _two_readings(mark)
    markers = sorted(values & _MARKERS_AS_TEXT)
    if markers and len(values) > 2 and not has_missing:
        raise _two_readings(markers[0])


def refuse_words_for_unlabeled(classes: Array) -> None:
    """Refuse a class such as "Unknown" where a transductive model has no unlabelled row."""
    for text in texts_in(classes.tolist()):
        if plain_spelling(text) in _WORDS_FOR_UNLABELED:
            raise _two_readings(text)


def _two_readings(label: Any) -> ValueError:
    return ValueError(
        f"y has {label!r} among its labels. If it marks unlabelled rows, pass "
        f"unlabeled={label!r}. If it is a class, pass unlabeled=None. (In a comparison or a "
        "two-stage model, unlabeled is a parameter of the estimator that you pass.)"
    )


def is_unlabeled(labels: Array, marker: Any) -> Array:
    """Mark the labels that are missing or equal to ``marker``."""
    unlabeled = is_missing(labels)
    if marker is not None:
        unlabeled[~unlabeled] = labels[~unlabeled].astype(object) == marker
    return unlabeled


def check_labels(labels: Array) -> Array:
    """Return labels in their natural dtype, having checked that they name classes."""
    missing = is_missing(labels)
    if missing.any():
        raise ValueError(
            f"Input y contains NaN or another missing label, first in row {missing.argmax()}. "
            "Drop those rows, or learn from them: with X_priv, by KTLUPIClassifier, "
            "SKTLUPIClassifier or DistillationClassifier; without, by TELMClassifier."
        )
    if labels.dtype == object:
        n_texts = len(texts_in(labels))
        if n_texts == 0:
            labels = np.array(labels.tolist())
        elif n_texts < len(labels):
            raise ValueError("y mixes text and numbers. Give all its labels one type.")
    if labels.dtype.kind in "biuU":
        return labels

    if labels.dtype.kind == "f":
        check_array(labels, ensure_2d=False, input_name="y")
    # Repeated, since scikit-learn warns when most rows have a class of their own.
    check_classification_targets(np.repeat(np.unique(labels), 3))
    return labels


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, codes = np.unique(check_labels(labels), return_inverse=True)
    check_classes(classes)
    return classes, codes


def check_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. Give rows of another.")
