"""Which rows of ``y`` are unlabelled."""

from collections.abc import Collection
from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

from sidelearn._checks.features import is_missing
from sidelearn._checks.targets import as_columns, encode_labels
from sidelearn._typing import Array

# True while one of our estimators fits another, whose labels it has checked already.
IS_INNER_FIT = ContextVar("IS_INNER_FIT", default=False)


def is_unlabeled(labels: Array, marker: Any) -> Array:
    """Mark the labels that are missing or equal to ``marker``."""
    unlabeled = is_missing(labels)
    if marker is not None:
        unlabeled[~unlabeled] = labels[~unlabeled].astype(object) == marker
    return unlabeled


def resolve_marker(labels: Array, unlabeled: Any) -> Any:
    """Return the value that, besides a missing one, marks an unlabelled row; None if none does."""
    if np.ndim(unlabeled) > 0:
        raise ValueError(f"unlabeled must be 'auto', None or one marker value, not {unlabeled!r}.")
    missing = is_missing(labels)
    values = set(labels[~missing].tolist())
    if is_missing(np.array([unlabeled], dtype=object))[0]:
        return None
    if unlabeled != "auto":
        if unlabeled not in values and str(unlabeled) in map(str, values):
            spelled = next(value for value in values if str(value) == str(unlabeled))
            raise ValueError(f"unlabeled is {unlabeled!r}, but y has {spelled!r}. Pass that.")
        return unlabeled
    for text in values & {"-1", "-1.0", "None"} if len(values) > 2 else ():
        raise ValueError(
            f"y has the text {text!r} among its labels. If it marks unlabelled rows, pass "
            f"unlabeled={text!r}; if it is a class, pass unlabeled=None."
        )
    is_class = -1 in values and (missing.any() or not may_be_marker(values))
    return None if is_class else -1


def may_be_marker(values: Collection[Any]) -> bool:
    """Tell whether -1 is the only negative label, and the labels are not the papers' -1 and 1."""
    negative = [value for value in values if isinstance(value, Real) and value < 0]
    return negative == [-1] and set(values) != {-1, 1}


def encode_partial_labels(labels: Array, marker: Any) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them: -1 if it has no label."""
    labeled = ~is_unlabeled(labels, marker)
    if not labeled.any():
        raise ValueError("y has no labelled row. Label at least one row of each class.")
    if not labeled.all() and len(set(labels[labeled].tolist())) == 1:
        raise ValueError(
            f"y has only one class among its labelled rows, {labels[labeled].tolist()[0]!r}. "
            "Label a row of each class"
            + ("." if marker is None else "; if -1 is a class, pass unlabeled=None.")
        )
    codes = np.full(len(labels), -1)
    classes, codes[labeled] = encode_labels(labels[labeled])
    return classes, codes


def has_target(targets: Array) -> Array:
    """Mark the rows whose regression targets are not NaN."""
    missing = np.isnan(as_columns(targets))
    if missing.all():
        raise ValueError("y has no labelled row: every target is NaN. Give some rows a value.")
    if (missing.any(axis=1) != missing.all(axis=1)).any():
        raise ValueError("y has rows that lack only some targets. Fit one model for each target.")
    return ~missing[:, 0]
