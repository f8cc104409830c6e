"""Checks of the arguments that have one entry for each row: targets, groups and weights.

Class labels are read in `class_labels`, and times to an event in `outcomes`.
"""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, column_or_1d

from sidelearn._solvers.arrays import as_columns
from sidelearn._typing import Array, ClassWeight, Data
from sidelearn._validation import features, numerals, spelling
from sidelearn._validation.features import as_cells, check_length, with_plain_types
from sidelearn._validation.spelling import (
    GAP_MARKS,
    is_missing,
    plain_spelling,
    replace_texts,
    texts_in,
)

# These mark a missing value, but also name classes: a null allele, adjacent tissue, a minus strand.
DOUBTFUL_MARKS = {"null", "nan", "nat", "na", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}


class CheckedTarget(np.ndarray):
    """A ``y`` that one of our estimators has read, and passes to another, also through a pipeline.

    Each label in it is a class, as under a categorical dtype, and no value draws a second warning.
    Indexing keeps the type, and any calculation gives a plain array.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


def refuse_other_order(X: Data, **columns: Data) -> None:
    """Refuse a pandas argument whose index has the labels of ``X``'s, in another order.

    Either could be right: the index, or the position of rows that were numbered anew. If ``X``
    has no index, the first argument with one stands in.
    """
    indexes = {}
    for name, values in {"X": X, **columns}.items():
        if hasattr(values, "iloc") and not features.is_lazy(values):
            indexes[name] = values.index
    if not indexes:
        return

    (first, reference), *others = indexes.items()
    for name, index in others:
        if len(index) != len(reference) or index.equals(reference):
            continue
        if set(index) == set(reference):
            raise ValueError(
                f"The index of {name} is that of {first} in another order. Pass "
                f"{name}.loc[{first}.index] to match the rows by label, or {name}.to_numpy() if "
                "they already match by position."
            )


def is_declared(column: Data) -> bool:
    """Tell whether a vector has a categorical dtype, so that its values are as the user means."""
    if isinstance(column, CheckedTarget):
        return True

    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return bool(series.dtype == nw.Categorical or series.dtype == nw.Enum)
    return str(getattr(column, "dtype", None)) == "category"


def is_missing_mark(text: str, declared: bool) -> bool:
    """Tell whether a label or a group's name can only mean that there is none."""
    key = plain_spelling(text)
    if declared:
        return not key
    return key in GAP_MARKS and key not in DOUBTFUL_MARKS


def given_target(y: Data) -> Data:
    """Return ``y`` in memory and in plain types, unless it is absent or holds times to an event."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")

    dtype = getattr(y, "dtype", None)
    if getattr(dtype, "names", None):
        raise ValueError(
            f"y is a structured array, with the fields {y.dtype.names}. For censored times to an "
            "event, use SynergySurvival. Else pass one field."
        )
    return with_plain_types(features.gather(y), "y")


# Regression targets


def read_targets(
    y: Data,
    n_rows: int,
    *,
    multi_output: bool = False,
    allow_missing: bool = False,
) -> Array:
    """Return regression targets as floats."""
    cells = as_cells(given_target(y))
    features.refuse_times(cells, "y")

    if cells.dtype.kind in "OU" and cells.ndim:
        cells = _targets_from_text(cells)
    elif cells.dtype.kind != "c":  # check_array has the message for complex numbers
        cells = cells.astype(np.float64, copy=False)

    targets = check_array(
        cells,
        ensure_2d=False,
        ensure_all_finite="allow-nan" if allow_missing else True,
        input_name="y",
    )
    check_length("y", len(targets), n_rows)

    if multi_output:
        return targets
    return column_or_1d(targets, warn=True)


def _targets_from_text(cells: Array) -> Array:
    remedy = "Write numbers, or for labels use a classifier."
    columns = []
    for column in as_columns(cells).T:
        values, _ = numerals.read_numbers(column, "y", remedy)
        columns.append(values)
    return np.column_stack(columns).reshape(cells.shape)


def has_target(targets: Array) -> Array:
    """Mark the rows whose regression targets are not NaN."""
    missing = np.isnan(as_columns(targets))
    if missing.all():
        raise ValueError("y has no labelled row: every target is NaN. Give some rows a value.")

    unlabeled = np.all(missing, axis=1)
    if missing[~unlabeled].any():
        raise ValueError("y has rows that lack only some targets. Fit one model for each target.")
    return ~unlabeled


# Groups


def read_groups(groups: Data, n_rows: int, ignored: Array | None = None) -> tuple[Array, Array]:
    """Return the sorted names of the groups, and each row's position among them.

    The rows that are marked as ``ignored`` need no group. Without one, each is its own.
    """
    cells = as_cells(with_plain_types(groups, "groups"))
    if cells.ndim == 0 or cells.size != len(cells):
        raise ValueError(f"groups has shape {cells.shape}. Pass one group name per row.")
    check_length("groups", len(cells), n_rows)
    cells = cells.ravel()

    if cells.dtype.kind in "OU":
        declared = is_declared(groups)
        texts = set(texts_in(cells.tolist()))
        cells = replace_texts(cells, {text: _group_name(text, declared) for text in texts})

    missing = is_missing(cells)
    lacks_group = missing
    if ignored is not None:
        lacks_group = missing & ~ignored
    if lacks_group.any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")

    if cells.dtype == object and texts_in(cells):
        cells = cells.astype(str)  # numbers cannot be sorted among texts

    codes = np.empty(n_rows, dtype=np.intp)
    names, codes[~missing] = np.unique(cells[~missing], return_inverse=True)
    codes[missing] = len(names) + np.arange(missing.sum())
    return names, codes


def _group_name(text: str, declared: bool) -> str | None:
    """Return one spelling for a group, which does not depend on the other rows.

    "P12" and "p12 " are one patient. A code of one or two letters keeps its case.
    """
    if is_missing_mark(text, declared):
        return None

    cased = spelling.cased_spelling(text)
    is_code = cased.isalpha() and len(cased) <= 2
    if declared or is_code:
        return cased
    return plain_spelling(text)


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


# Weights


def check_sample_weight(
    sample_weight: Data,
    n_rows: int,
    *,
    ignored: Array | None = None,
) -> Array | None:
    """Return non-negative float weights, or None where none were given.

    The rows that are marked as ``ignored`` get 0, and need not have a weight.
    """
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)

    weights = as_cells(with_plain_types(features.gather(sample_weight), "sample_weight"))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}. Pass one number per row.")
    check_length("sample_weight", len(weights), n_rows)

    if weights.dtype.kind in "OU":
        weights, _ = numerals.read_numbers(weights, "sample_weight", "Pass numbers.")
    if ignored is not None:
        weights = np.where(ignored, 0.0, weights)

    if not features.is_clean(weights, ndim=1):
        weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values. Use 0 to leave a row out.")
    return weights


def class_factors(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """Return the weight of each class, given the total sample weight that each has."""
    if class_weight is None:
        return np.ones(len(classes))

    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        mean_total = totals.sum() / present.sum()
        return mean_total / np.where(present, totals, np.inf)

    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")

    names = classes.tolist()
    spellings = spelling.known_spellings(texts_in(class_weight), texts_in(names))
    by_name = {spellings.get(key, key): weight for key, weight in class_weight.items()}

    # A fold can lack a class, so a spare key is a mistake only if a class goes without.
    unknown = [key for key in by_name if key not in names]
    if unknown and any(name not in by_name for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names}. Use those.")

    factors = np.array([by_name.get(name, 1.0) for name in names], dtype=float)
    if not np.isfinite(factors).all() or (factors < 0).any():
        raise ValueError(f"class_weight must be finite and not negative, but is {by_name}.")
    return factors


def require_weight(total: float) -> None:
    if not total:
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")


def require_two_weighted_classes(totals: Array) -> None:
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "sample_weight and class_weight leave only one class with any weight. Give a "
            "positive weight to rows of at least two classes."
        )
