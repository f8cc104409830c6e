"""Checks of what comes with each row: its label or target, and its group."""

import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sidelearn._checks.features import (
    check_length,
    densify,
    gather,
    is_missing,
    missing_as_nan,
    refuse_lazy,
    refuse_times,
    unmasked,
)
from sidelearn._typing import Array, Data


def given_target(y: Data) -> Data:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_lazy(y, "y")
    if getattr(getattr(y, "dtype", None), "names", None):
        raise ValueError(
            f"y is a structured array, with the fields {y.dtype.names}. For censored times to an "
            "event, use SynergySurvival. Else pass one field."
        )
    return unmasked(gather(y))


def read_labels(y: Data, n_rows: int) -> Array:
    """Return one label per row, as given: missing ones included, numbers not turned to text."""
    y = given_target(y)
    labels = np.asarray(densify(y))
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        labels = np.asarray(y, dtype=object)  # numpy would spell NaN as "nan" and -1 as "-1"
    elif labels.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(labels).any():
        labels = np.asarray(y.to_list(), dtype=object)  # nullable integers stay integers
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array of labels, but has shape {labels.shape}. If it is one-hot "
            "encoded, pass y.argmax(axis=1); for several targets use MultiOutputClassifier."
        )
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    check_length("y", len(labels), n_rows)
    return labels


def check_labels(labels: Array) -> Array:
    """Return labels in their natural dtype, having checked that they name classes."""
    if (missing := is_missing(labels)).any():
        raise ValueError(
            f"Input y contains NaN or another missing label, first in row {missing.argmax()}. "
            "Drop those rows, or learn from them: with X_priv, by KTLUPIClassifier, "
            "SKTLUPIClassifier or DistillationClassifier; without, by TELMClassifier."
        )
    if labels.dtype == object:
        text = [isinstance(label, str) for label in labels]
        if any(text) and not all(text):
            raise ValueError("y mixes text and numbers. Give all its labels one type.")
        labels = labels if any(text) else np.array(labels.tolist())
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


def warn_of_respellings(values: Iterable[Any], name: str, meaning: str) -> None:
    """Warn of two texts that differ only in case, spaces or Unicode form."""
    spellings: dict[str, str] = {}
    for text in (str(value) for value in values if isinstance(value, str)):
        first = spellings.setdefault(plain_spelling(text), text)
        if first != text:
            same_looks = unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", text)
            escapes = f" ({first!a} and {text!a})" if same_looks else ""
            warnings.warn(
                f"{name} has both {first!r} and {text!r}{escapes}, which differ only in case, "
                f"spaces or Unicode form, and are read as two {meaning}. If they are one, spell "
                "them alike.",
                UserWarning,
                stacklevel=2,
            )


def plain_spelling(text: str) -> str:
    """Return a text in one case and Unicode form, without spaces or invisible characters."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in letters if not c.isspace() and unicodedata.category(c) != "Cf")


def check_classes(classes: Array) -> None:
    warn_of_respellings(classes, "y", "classes")
    for label in (label for label in classes.tolist() if isinstance(label, str)):
        if label.isspace():
            warnings.warn(
                f"y has the blank label {label!r}, which is read as a class. If it marks "
                "unlabelled rows, make those None or NaN.",
                UserWarning,
                stacklevel=2,
            )
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. Give rows of at least two classes."
        )


def encode_known_labels(labels: Array, classes: Array) -> Array:
    """Return each row's position among ``classes``, of which any may be absent."""
    seen, codes = np.unique(check_labels(labels), return_inverse=True)
    if unknown := set(seen.tolist()) - set(classes.tolist()):
        raise ValueError(f"y has {unknown}, which classes lacks. List all in the first call.")
    return np.searchsorted(classes, seen)[codes]


def read_targets(
    y: Data, n_rows: int, *, multi_output: bool = False, allow_missing: bool = False
) -> Array:
    """Return regression targets as floats."""
    y = given_target(y)
    cells = np.asarray(densify(y))
    refuse_times(cells, "y")
    if cells.dtype.kind in "OU":  # a blank cell is a missing value
        cells = np.frompyfunc(_blank_as_none, 1, 1)(cells)
    cells = missing_as_nan(np.asarray(cells))
    if cells.dtype.kind != "c":  # check_array has the message for complex numbers
        try:
            cells = cells.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"y is not numeric ({error}). Write plain numbers with a decimal point, or for "
                "labels use a classifier."
            ) from None
    finite = "allow-nan" if allow_missing else True
    targets = check_array(cells, ensure_2d=False, ensure_all_finite=finite, input_name="y")
    check_length("y", len(targets), n_rows)
    return targets if multi_output else column_or_1d(targets, warn=True)


def _blank_as_none(cell: Any) -> Any:
    return None if isinstance(cell, str) and not cell.strip() else cell


def read_groups(groups: Data, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted names of the groups, and each row's position among them."""
    groups = np.asarray(unmasked(groups))
    if groups.ndim == 0 or groups.size != len(groups):
        raise ValueError(f"groups has shape {groups.shape}. Pass one group name per row.")
    check_length("groups", len(groups), n_rows)
    if is_missing(groups).any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")
    return np.unique(groups.ravel(), return_inverse=True)


def check_group_names(names: Array) -> None:
    warn_of_respellings(names, "groups", "groups")
    if len(names) < 2:
        raise ValueError("groups names one group, so none can be held out. Omit it, or add more.")


def check_groups(groups: Data, n_rows: int) -> Array | None:
    """Return each row's group as an integer, or None where there are no groups."""
    if groups is None:
        return None
    names, codes = read_groups(groups, n_rows)
    check_group_names(names)
    return codes


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Index an optional array."""
    return None if values is None else values[rows]


def as_columns(y: Array) -> Array:
    return y[:, np.newaxis] if y.ndim == 1 else y
