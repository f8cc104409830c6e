"""Which rows of ``y`` are unlabelled."""

import warnings
from typing import Any

import numpy as np

from sidelearn._checks.features import is_missing
from sidelearn._checks.targets import as_columns, encode_labels
from sidelearn._typing import Array


def is_unlabeled(labels: Array, marker: Any) -> Array:
    """Mark the labels that are missing or equal to ``marker``."""
    unlabeled = is_missing(labels)
    if marker is not None:
        unlabeled[~unlabeled] = labels[~unlabeled].astype(object) == marker
    return unlabeled


def resolve_marker(labels: Array, unlabeled: Any, *, warn: bool = True) -> Any:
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
    for text in values & {"-1", "-1.0", "None"}:
        raise ValueError(
            f"y has the text {text!r} among its labels. If it marks unlabelled rows, pass "
            f"unlabeled={text!r}; if it is a class, pass unlabeled=None."
        )
    if values == {-1, 1}:
        if warn and not missing.any():
            warnings.warn(
                "y holds only -1 and 1, which are read as two classes, so no row is unlabelled. "
                "Mark unlabelled rows with NaN, or pass unlabeled=None to accept this.",
                UserWarning,
                stacklevel=5,
            )
        return None
    return None if missing.any() and -1 in values else -1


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
