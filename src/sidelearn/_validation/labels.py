"""Checks of the arguments that have one entry for each row: targets, groups and weights.

Regression targets that can be fitted but look like codes for a missing value draw a warning. Class
labels are read in `class_labels`.
"""

import re
import warnings
from collections.abc import Mapping
from contextvars import ContextVar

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

# True while one of our estimators fits another, whose labels it has checked already.
IS_INNER_FIT = ContextVar("IS_INNER_FIT", default=False)

# A value is wild if it lies so many times the range of all others beyond them. The largest of 100
# log-normal values with a deviation of 1 does that once in 500 samples.
_WILD_WIDTHS = 5
_MIN_OTHERS = 15  # rows, whose range says something
_MAX_WILD_VALUES = 3  # as 997, 998 and 999 may each mark a kind of gap
_CODE = re.compile(r"-[789]|-?(9+[789]|77+|88+)(\.9+)?")  # as surveys write for "not answered"


def refuse_other_order(X: Data, **columns: Data) -> None:
    """Refuse a pandas argument whose index has the labels of ``X``'s, in another order.

    Either could be right: the index, or the position of rows that were numbered anew. If ``X``
    has no index, the first argument with one stands in.
    """
    given = {"X": X} | columns
    local = {name: values for name, values in given.items() if not features.is_lazy(values)}
    indexed = [(name, values.index) for name, values in local.items() if hasattr(values, "iloc")]
    for name, index in indexed[1:]:
        first, reference = indexed[0]
        is_other = len(index) == len(reference) and not index.equals(reference)
        if is_other and set(index) == set(reference):
            raise ValueError(
                f"The index of {name} is that of {first} in another order. Pass "
                f"{name}.loc[{first}.index] to match the rows by label, or {name}.to_numpy() if "
                "they already match by position."
            )


def is_declared(column: Data) -> bool:
    """Tell whether a vector has a categorical dtype, so that its values are as the user means."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    dtype = getattr(series, "dtype", None)
    if isinstance(series, nw.Series):
        return bool(dtype == nw.Categorical or dtype == nw.Enum)
    return str(dtype) == "category" or bool(getattr(dtype, "metadata", None))


def is_missing_mark(text: str, declared: bool) -> bool:
    """Tell whether a label or a group's name can only mean that there is none."""
    key = plain_spelling(text)
    if declared:
        return not key
    return key in GAP_MARKS and key not in DOUBTFUL_MARKS


def given_target(y: Data) -> Data:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if getattr(getattr(y, "dtype", None), "names", None):
        raise ValueError(
            f"y is a structured array, with the fields {y.dtype.names}. For censored times to an "
            "event, use SynergySurvival. Else pass one field."
        )
    return with_plain_types(features.gather(y), "y")


# Regression targets


def read_targets(
    y: Data, n_rows: int, *, multi_output: bool = False, allow_missing: bool = False
) -> Array:
    """Return regression targets as floats."""
    y = given_target(y)
    cells = as_cells(y)
    features.refuse_times(cells, "y")
    if cells.dtype.kind in "OU" and cells.ndim:
        remedy = "Write numbers, or for labels use a classifier."
        columns = [numerals.read_numbers(c, "y", remedy)[0] for c in as_columns(cells).T]
        cells = np.column_stack(columns).reshape(cells.shape)
    elif cells.dtype.kind != "c":  # check_array has the message for complex numbers
        cells = cells.astype(np.float64, copy=False)
    finite = "allow-nan" if allow_missing else True
    targets = check_array(cells, ensure_2d=False, ensure_all_finite=finite, input_name="y")
    check_length("y", len(targets), n_rows)
    return targets if multi_output else column_or_1d(targets, warn=True)


def has_target(targets: Array) -> Array:
    """Mark the rows whose regression targets are not NaN."""
    missing = np.isnan(as_columns(targets))
    if missing.all():
        raise ValueError("y has no labelled row: every target is NaN. Give some rows a value.")
    if (missing.any(axis=1) != missing.all(axis=1)).any():
        raise ValueError("y has rows that lack only some targets. Fit one model for each target.")
    return ~missing[:, 0]


def warn_of_suspect_values(y: Array) -> None:
    """Warn of a marker, a typing error or a row of totals in a column of regression targets."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(values) > 3 and np.count_nonzero(values < 0) == 1 and counts[0] > 1:
        found = f"{values[0]:g} in {counts[0]} rows, and no other negative value"
    elif (wild := _wild_value(values, counts)) is not None:
        found = f"the value {wild:.12g}, far from all others, which will decide the fit"
    elif (k := _repeated_code(values, counts)) is not None:
        found = f"{values[k]:g} in {counts[k]} rows, which looks like a code"
    elif counts.sum() > 5 and values[0] >= 0 and _is_total(values, counts):
        found = f"the value {values[-1]:.12g}, which is the sum of all others"
    else:
        return
    remedy = "If it marks a missing value or is no true one, write NaN for it, or drop its rows."
    warnings.warn(f"y has {found}. {remedy}", stacklevel=2)


def _wild_value(values: Array, counts: Array) -> float | None:
    """Return the first of a few extreme values that lie far from the rest."""
    numbers_at_ends = sorted(np.ndindex(_MAX_WILD_VALUES + 1, _MAX_WILD_VALUES + 1), key=sum)
    for n_low, n_high in numbers_at_ends[1:]:
        others = slice(n_low, max(len(values) - n_high, 0))
        if len(values[others]) < 3 or counts[others].sum() < max(_MIN_OTHERS, counts.sum() / 4):
            continue
        low, high = values[others][[0, -1]]
        ends = [values[n_low - 1]] * bool(n_low) + [values[-n_high]] * bool(n_high)
        reach = _WILD_WIDTHS * (high / 2 - low / 2)  # in halves, which cannot overflow
        if all(max(low / 2 - end / 2, end / 2 - high / 2) > reach for end in ends):
            return float(ends[-1])
    return None


def _repeated_code(values: Array, counts: Array) -> int | None:
    """Find a value such as -9 or 999 that is far commoner than its neighbors, or lies apart."""
    for k in np.flatnonzero(counts > 1) if len(values) > 5 else []:
        if _CODE.fullmatch(f"{values[k]:.12g}"):
            nearest = np.argsort(np.abs(values - values[k]))[1:6]
            is_heaped = counts[k] >= 5 * counts[nearest].max()
            others = np.delete(values, k)
            distance = max(others[0] - values[k], values[k] - others[-1])
            if is_heaped or distance > 5 * np.median(np.diff(others)):
                return int(k)
    return None


def _is_total(values: Array, counts: Array) -> bool:
    rest = values[:-1] @ counts[:-1]
    return bool(len(values) > 4 and counts[-1] == 1 and np.isclose(values[-1], rest, 1e-6, 0))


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
        by_text = {text: _group_name(text, declared) for text in set(texts_in(cells.tolist()))}
        cells = replace_texts(cells, by_text)
    missing = is_missing(cells)
    if cells.dtype == object and texts_in(cells):
        cells = cells.astype(str)
    if (missing if ignored is None else missing & ~ignored).any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")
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
    return cased if declared or is_code else plain_spelling(text)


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
    sample_weight: Data, n_rows: int, *, ignored: Array | None = None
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
        return totals.sum() / present.sum() / np.where(present, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    names = classes.tolist()
    spellings = spelling.known_spellings(texts_in(class_weight), texts_in(names))
    class_weight = {spellings.get(key, key): weight for key, weight in class_weight.items()}
    unknown = [key for key in class_weight if key not in names]
    # A fold can lack a class, so a spare key is a mistake only if a class goes without.
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names}. Use those.")
    factors = np.array([class_weight.get(name, 1.0) for name in names], dtype=float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, but is {class_weight}.")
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
