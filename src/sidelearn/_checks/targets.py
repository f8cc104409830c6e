"""Checks of what comes with each row: its label or target, and its group."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sidelearn._checks.features import (
    check_length,
    densify,
    gather,
    is_declared,
    is_missing,
    missing_as_nan,
    refuse_lazy,
    refuse_times,
    with_plain_types,
)
from sidelearn._checks.numbers import read_numbers
from sidelearn._checks.spelling import (
    GAP_MARKS,
    cased_spelling,
    known_spellings,
    marks_that_are_values,
    plain_spelling,
    replace_texts,
    texts_in,
    usual_spellings,
)
from sidelearn._typing import Array, Data

# The dtype of labels such as "Aa" and "AA", or "NA", once they are known to be classes. It counts
# as declared, so that an inner estimator which gets only some of the rows reads them alike.
_SETTLED = np.dtype(object, metadata={"settled": True})


def given_target(y: Data) -> Data:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_lazy(y, "y")
    if getattr(getattr(y, "dtype", None), "names", None):
        raise ValueError(
            f"y is a structured array, with the fields {y.dtype.names}. For censored times to an "
            "event, use SynergySurvival. Else pass one field."
        )
    return with_plain_types(gather(y))


def read_labels(y: Data, n_rows: int, known: Iterable[Any] = ()) -> Array:
    """Return one label per row: missing ones included, numbers not turned to text.

    Each text gets the spelling of the ``known`` label that it matches, or else its usual one.
    """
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
    if labels.dtype.kind not in "OU":
        return labels
    spellings = _read_names(labels, is_declared(y))
    spellings |= known_spellings(spellings, texts_in(known))
    for text, name in spellings.items():
        if name and text.rstrip().endswith(".") != name.rstrip().endswith("."):
            raise ValueError(
                f"y has the label {text!r}, which differs from {name!r} by a full stop. Spell "
                "them alike, or if they are two classes, give y a categorical dtype."
            )
    names = set(spellings.values()) - {None}
    if len(set(map(plain_spelling, texts_in(names))) - GAP_MARKS) < len(names):
        return replace_texts(labels, spellings).astype(_SETTLED)
    if all(text == name for text, name in spellings.items()):
        return labels
    return replace_texts(labels, spellings)


def _read_names(cells: Array, declared: bool) -> dict[str, str | None]:
    """Map each text among labels or groups to its usual spelling, and a gap's mark to None."""
    texts = texts_in(cells.tolist())
    marks = GAP_MARKS - set(marks_that_are_values(set(texts), declared))
    usual = usual_spellings(texts, declared)
    return {text: None if plain_spelling(text) in marks else usual[text] for text in usual}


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


def check_classes(classes: Array) -> None:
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
    if cells.dtype.kind in "OU" and cells.ndim:
        remedy = "Write numbers, or for labels use a classifier."
        columns = [read_numbers(c, "y", remedy)[0] for c in as_columns(missing_as_nan(cells)).T]
        cells = np.column_stack(columns).reshape(cells.shape)
    elif cells.dtype.kind != "c":  # check_array has the message for complex numbers
        cells = cells.astype(np.float64, copy=False)
    finite = "allow-nan" if allow_missing else True
    targets = check_array(cells, ensure_2d=False, ensure_all_finite=finite, input_name="y")
    check_length("y", len(targets), n_rows)
    return targets if multi_output else column_or_1d(targets, warn=True)


def read_groups(groups: Data, n_rows: int, ignored: Array | None = None) -> tuple[Array, Array]:
    """Return the sorted names of the groups, and each row's position among them.

    The rows that are marked as ``ignored`` need no group. Without one, each is its own.
    """
    cells = np.asarray(with_plain_types(groups), dtype=object if isinstance(groups, list) else None)
    if cells.ndim == 0 or cells.size != len(cells):
        raise ValueError(f"groups has shape {cells.shape}. Pass one group name per row.")
    check_length("groups", len(cells), n_rows)
    cells = cells.ravel()
    if cells.dtype.kind in "OU":
        cells = _group_keys(cells, is_declared(groups))
    missing = is_missing(cells)
    if (missing if ignored is None else missing & ~ignored).any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")
    codes = np.empty(n_rows, dtype=np.intp)
    names, codes[~missing] = np.unique(cells[~missing], return_inverse=True)
    codes[missing] = len(names) + np.arange(missing.sum())
    return names, codes


def _group_keys(cells: Array, declared: bool) -> Array:
    """Return the groups in a form that does not depend on how they were typed."""
    cells = replace_texts(cells, _read_names(cells, declared))
    if not (names := set(texts_in(cells))):
        return cells
    spell = plain_spelling if len(set(map(plain_spelling, names))) == len(names) else cased_spelling
    keys = np.array([spell(str(cell)) for cell in cells], dtype=object)
    return np.where(is_missing(cells), np.nan, keys)


def check_group_names(names: Array) -> None:
    if len(names) < 2:
        raise ValueError("groups names one group, so none can be held out. Omit it, or add more.")


def check_groups(groups: Data, n_rows: int, ignored: Array | None = None) -> Array | None:
    """Return each row's group as an integer, or None where there are no groups."""
    if groups is None:
        return None
    names, codes = read_groups(groups, n_rows, ignored)
    check_group_names(names)
    return codes


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Index an optional array."""
    return None if values is None else values[rows]


def as_columns(y: Array) -> Array:
    return y[:, np.newaxis] if y.ndim == 1 else y
