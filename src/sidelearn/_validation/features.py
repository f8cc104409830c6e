"""The tables that users pass, and ``X`` as a matrix of numbers.

A table may be an array, a list, a sparse matrix, or a pandas, polars, Arrow or Dask table. The
small functions here give all of those one interface. On them rest the two checks of ``X``:
`check_features` turns it into numbers, and `check_new_rows` also compares it with the columns that
``fit`` recorded.
"""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from sidelearn._runtime import import_extra, require_memory
from sidelearn._solvers.arrays import densify, has_nan, is_mostly_zero
from sidelearn._typing import Array, Data
from sidelearn._validation import spelling
from sidelearn._validation.numerals import Notation, read_numbers
from sidelearn._validation.spelling import (
    GAP_MARKS,
    is_missing,
    plain_spelling,
    texts_in,
)
from sidelearn.exceptions import TableWarning

_MAX_QUICK_CELLS = 100_000  # beyond, the fixed cost of scikit-learn's check no longer matters
_MIN_SPARSE_CELLS = 1_000_000  # a smaller matrix is faster dense
_DENSE_COPIES = 5  # that a fit makes as it scales, splits and widens its rows

_MIN_ROW_NUMBERS = 6  # fewer distinct whole numbers may as well be grades
_MAX_JOINED_TABLES = 3  # each of which numbers its rows from the start
# What pandas, polars, Arrow, R and Spark call the row numbers of a saved table.
_ROW_NUMBER_NAME = re.compile(
    r"|unnamed: 0(\.\d+)*|index|level_0|__index_level_0__|row[ _.]?(n[ro]|num(ber)?|names?|id)"
    r"|\.\.\.1|_c0"
)

# By position, how each column of text wrote its numbers in fit. None for saved row numbers.
Formats: TypeAlias = dict[int, Notation | None]
_ENCODE = "Put sidelearn.TableEncoder() before the estimator in a Pipeline, or drop the column."


# Tables of any library


def with_plain_types(data: Data, name: str = "X") -> Data:
    """Return an argument in types that numpy can convert and index. A masked cell is missing.

    Every table and vector of the user's passes here first.
    """
    if hasattr(data, "collect") and not hasattr(data, "shape"):
        raise TypeError(f"{name} is a lazy frame, which has no rows yet. Pass {name}.collect().")

    repeated = [label for label, count in Counter(column_labels(data)).items() if count > 1]
    if repeated:
        raise ValueError(f"{name} has several columns named {repeated}. Rename or drop them.")

    if _is_arrow(data) and hasattr(data, "column_names"):
        arrow = import_extra("pyarrow", "dev")
        fields = [(field.name, _without_views(field.type, arrow)) for field in data.schema]
        return arrow.table(data).cast(arrow.schema(fields))

    if nw.dependencies.is_polars_series(data) and str(data.dtype).endswith("Int128"):
        return data.cast(float)
    if nw.dependencies.is_polars_dataframe(data):
        return type(data)([with_plain_types(column) for column in data])

    if np.ma.isMaskedArray(data):
        return _without_mask(data)
    return data


def _is_arrow(data: Data) -> bool:
    return type(data).__module__.startswith("pyarrow")


def _without_views(kind: Any, arrow: Any) -> Any:
    """Return an Arrow type with strings for its string views, of which Arrow cannot take rows."""
    if "string_view" not in str(kind) or arrow.types.is_struct(kind):
        return kind
    if arrow.types.is_dictionary(kind):
        return arrow.dictionary(kind.index_type, arrow.large_string(), kind.ordered)
    if kind.num_fields:
        return arrow.large_list(arrow.large_string())
    return arrow.large_string()


def _without_mask(data: np.ma.MaskedArray) -> Array:
    if data.dtype.kind == "f":
        return data.filled(np.nan)
    if not np.ma.is_masked(data):
        return data.filled()

    cells = data.data.astype(object)
    cells[data.mask] = None
    return cells


def is_dict_of_columns(data: Data) -> bool:
    return isinstance(data, Mapping) and not hasattr(data, "shape")  # a DOK matrix is a dict too


def as_raw_table(X: Data, name: str = "X") -> Data:
    """Return a table as it is, a sparse matrix as CSR, and anything else as an array."""
    if is_lazy(X):
        raise TypeError(f"{name} is a Dask collection. Pass {name}.compute(), or use an ELM.")
    if is_dict_of_columns(X):
        X = import_extra("pandas", "examples").DataFrame(X)

    X = with_plain_types(X, name)
    if hasattr(X, "columns"):
        if not all(X.shape):
            check_array(np.empty(X.shape), input_name=name)  # has the message
        return X

    if isinstance(X, list | tuple):
        X = as_cells(X)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name=name)


def is_lazy(data: Data) -> bool:
    return hasattr(data, "__dask_graph__")


def gather(values: Data) -> Data:
    """Return a Dask vector's values, and anything else as it is."""
    if is_lazy(values):
        return values.compute()
    return values


def as_cells(data: Data) -> Array:
    """Return a dense array in which numbers beside text stay numbers, and NaN is not "nan"."""
    cells = np.asarray(densify(data))
    if cells.dtype.kind == "U" and _kind(data) != "U":
        return np.asarray(data, dtype=object)
    return cells


def _kind(data: Data) -> str:
    """Return the numpy kind of an array or sparse matrix, and "O" for any other table."""
    return getattr(getattr(data, "dtype", None), "kind", "O")


def count_rows(X: Data) -> int:
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X)


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {length} rows but X has "
            f"{n_rows}. Pass one row of {name} for each row of X, in the same order."
        )


def take_rows(table: Data, rows: Array) -> Data:
    """Index a list, array, sparse matrix or table by position."""
    if _is_arrow(table):
        return table.take(rows)
    if isinstance(table, list | tuple):
        return [table[k] for k in rows]
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table[rows]


def column_labels(table: Data) -> list[Any]:
    """Return the labels of a table's columns. An array has none."""
    if _is_arrow(table):  # whose `columns` are the values
        return list(getattr(table, "column_names", []))

    labels: Any = getattr(table, "columns", [])
    if hasattr(labels, "tolist"):
        return labels.tolist()
    return list(labels)


def feature_names(X: Data) -> Array | None:
    """Return the column names of a table, if they are text."""
    names = column_labels(with_plain_types(X))
    n_texts = len(texts_in(names))
    if n_texts == 0:
        return None

    if n_texts < len(names):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X "
            "mixes them with other types. Use X.columns = X.columns.astype(str)."
        )
    return np.array(names, dtype=object)


def respelled_names(names: list[Any], expected: list[Any]) -> list[Any]:
    """Return the names of new data, as fit spelled them."""
    spellings = spelling.known_spellings(texts_in(names), texts_in(expected))
    return [spellings.get(name, name) for name in names]


def blank_among(candidates: Array, *tables: Data) -> Array:
    """Narrow a mask to the rows in which every cell is missing, or has a mark such as "n/a"."""
    if sparse.issparse(tables[0]):
        return np.zeros_like(candidates)

    blank = candidates.copy()
    for table in tables:
        if not blank.any():
            break
        if not blank.all():
            table = take_rows(table, np.flatnonzero(blank))
        blank[blank] = _are_blank(table)
    return blank


def _are_blank(table: Data) -> Array:
    if isinstance(table, np.ndarray) and _kind(table) in "biuf":
        cells = table.reshape(len(table), -1)
        if cells.size and not has_nan(cells):  # the usual case, which needs no mask of all cells
            return np.zeros(len(cells), dtype=bool)
        return np.all(is_missing(cells), axis=1)

    if hasattr(table, "columns") and not hasattr(table, "iloc"):
        table = nw.from_native(table, eager_only=True).rows()
    cells = np.asarray(table, dtype=object).reshape(len(table), -1)
    return np.array([all(map(_is_blank_cell, row)) for row in cells], dtype=bool)


def _is_blank_cell(cell: Any) -> bool:
    if isinstance(cell, str):
        return plain_spelling(cell) in GAP_MARKS
    if np.iterable(cell):
        return False
    return bool(is_missing(np.array([cell], dtype=object))[0])


# Saved row numbers


def is_row_number_name(title: Any) -> bool:
    return bool(_ROW_NUMBER_NAME.fullmatch(str(title).strip().lower()))


def is_row_number(title: Any, values: Array) -> bool:
    """Tell whether a column holds a saved table's row numbers, or those of a few joined tables."""
    if not is_row_number_name(title):
        return False

    values = values[~np.isnan(values)]
    if (values < 0).any() or (values != values.round()).any():
        return False

    n_distinct = len(np.unique(values))
    if n_distinct < _MIN_ROW_NUMBERS:
        return False

    # A measurement can be called "index" too, so under that name no value may repeat.
    if str(title).lower() == "index":
        return n_distinct == len(values)
    return n_distinct >= len(values) / _MAX_JOINED_TABLES


def warn_of_row_numbers(label: str) -> None:
    warnings.warn(
        f"{label} looks like the row numbers that to_csv saves, and is left out. Read the file "
        "with index_col=0, or rename the column if it is a measurement.",
        TableWarning,
        stacklevel=3,
    )


# X as numbers


def check_features(
    X: Data,
    *,
    as_stored: bool = False,
    allow_nan: bool = False,
    formats: Formats | None = None,
    is_fit: bool = False,
) -> Array:
    """Return ``X`` as finite numbers, or with ``allow_nan`` also NaN.

    The result is dense C-ordered float64. With ``as_stored``, sparse matrices and numeric
    arrays of any type and order pass through uncopied, for callers that work in row blocks.
    ``formats`` and ``is_fit`` are those of `with_typed_numbers`.
    """
    if not (is_clean(X, ndim=2) or _is_clean_csr(X)):
        X = with_plain_types(X)
        titles = column_labels(X)
        dtype = _dtype_for(X, as_stored)

        if formats is None:
            formats = {}
        X = with_typed_numbers(X, "X", _ENCODE, formats, is_fit=is_fit)
        X = check_array(X, "csr", dtype=dtype, ensure_all_finite="allow-nan", input_name="X")
        if not allow_nan:
            refuse_missing(X, titles)

    if as_stored:
        return X
    return np.ascontiguousarray(densify(X))


def _dtype_for(X: Data, as_stored: bool) -> Any:
    """Return the ``dtype`` argument of ``check_array``."""
    if not as_stored:
        return np.float64
    if _kind(X) in "biuf":
        return None
    return [np.float64, np.float32]


def refuse_missing(X: Any, titles: Sequence[Any] = ()) -> None:
    """Refuse NaN in a numeric array or CSR matrix, by the name or number of its column."""
    if not has_nan(X):
        return

    title = int(np.isnan(abs(X).sum(axis=0)).argmax())
    if len(titles):
        title = titles[title]
    raise ValueError(f"Column {title!r} of X contains NaN, where a number is needed. {_ENCODE}")


def is_clean(values: Data, ndim: int) -> bool:
    """Tell whether values need no check. The many fits within one fit pass such arrays."""
    if type(values) is not np.ndarray or values.dtype != np.float64 or values.ndim != ndim:
        return False
    return 0 < values.size <= _MAX_QUICK_CELLS and bool(np.isfinite(values).all())


def _is_clean_csr(X: Data) -> bool:
    """Tell the same of a sparse matrix, whose check would dwarf the prediction of one text."""
    is_csr = sparse.issparse(X) and X.format == "csr" and X.ndim == 2
    return is_csr and is_clean(X.data, ndim=1)


def with_typed_numbers(
    table: Data,
    name: str,
    remedy: str,
    formats: Formats,
    *,
    is_fit: bool,
) -> Data:
    """Return a table with its text read as numbers, and with zeros for saved row numbers.

    A fit fills in ``formats``, by which new data is then read.
    """
    refuse_times(table, name)
    if sparse.issparse(table) or (_kind(table) not in "OU" and not formats):
        return table

    titles = column_labels(table)
    cells = as_cells(table)
    has_text = cells.dtype.kind in "OU"
    may_have_row_numbers = is_fit and any(map(is_row_number_name, titles))
    if cells.ndim != 2 or not (formats or has_text or may_have_row_numbers):
        return table

    values = np.zeros(cells.shape)
    for k, title in enumerate(titles or range(cells.shape[1])):
        label = f"Column {title!r} of {name}"
        if not is_fit:
            notation = formats.get(k, Notation())
            if notation is not None:
                values[:, k] = notation.read(cells[:, k], label, remedy)
            continue

        numbers, notation = read_numbers(cells[:, k], label, remedy)
        if is_row_number(title, numbers):
            warn_of_row_numbers(label)
            formats[k] = None
            continue

        values[:, k] = numbers
        if texts_in(cells[:, k]):
            formats[k] = notation
    return values


def refuse_times(data: Data, name: str) -> None:
    """Refuse dates and durations, where numpy would turn a missing one into -9e18."""
    temporal = _temporal_columns(data)
    if temporal:
        label, dtype = temporal[0]
        raise TypeError(
            f"Column {label!r} of {name} is not numeric, but {dtype}. Convert it to a number "
            "of days or seconds, for example with .dt.total_seconds(). TableEncoder reads it."
        )


def _temporal_columns(data: Data) -> list[tuple[Any, Any]]:
    """Return the label and the dtype of each column of dates or durations."""
    if _kind(data) in "mM":
        return [(0, data.dtype)]
    if is_lazy(data):
        return []

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return []
    return [(label, dtype) for label, dtype in frame.schema.items() if dtype.is_temporal()]


def sparse_or_dense(X: Any, needs_dense: str | None) -> Any:
    """Return a checked CSR matrix as float64: dense, unless it is large and mostly zeros.

    ``needs_dense`` names a part of the estimator that takes no sparse rows, if it has one.
    """
    n_rows, n_columns = X.shape
    if n_rows * n_columns >= _MIN_SPARSE_CELLS and is_mostly_zero(X) and needs_dense is None:
        return _as_plain_csr(X)

    remedy = "Reduce its columns first, for example with TruncatedSVD"
    if needs_dense is not None:
        remedy += f", or replace {needs_dense}, which takes no sparse rows"
    job = f"Fitting to a dense copy of X, of {n_rows:,} x {n_columns:,},"
    require_memory(_DENSE_COPIES * 8 * n_rows * n_columns, job, remedy + ".")

    return X.copy().astype(np.float64, copy=False).toarray(order="C")


def _as_plain_csr(X: Any) -> Any:
    """Return a copy that stores each cell once and no zero. Only dense rows can have NaN."""
    X = X.copy().astype(np.float64, copy=False)  # a cast can sort the original in place
    if has_nan(X):
        return densify(X)

    X.sum_duplicates()
    X.eliminate_zeros()

    # Built from its parts, it gets the 32-bit indices that libsvm needs.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


# New data


def record_columns(
    estimator: Any,
    count: int,
    names: Array | None,
    formats: Formats,
    *,
    is_sparse: bool = False,
) -> None:
    """Set the attributes against which `check_new_rows` checks new data."""
    estimator._fitted_sparse_ = is_sparse
    estimator._formats_ = formats
    estimator.n_features_in_ = count
    if names is not None:
        estimator.feature_names_in_ = names


def check_new_rows(estimator: Any, X: Data, *, as_stored: bool = False) -> Array:
    """Return the rows to predict, as `check_features` does, once the estimator is fitted.

    Sparse rows stay sparse if those of its fit did.
    """
    check_is_fitted(estimator)
    formats = estimator._formats_

    had_plain_columns = not formats and not hasattr(estimator, "feature_names_in_")
    n_columns = getattr(estimator, "n_features_in_", None)
    if had_plain_columns and is_clean(X, ndim=2) and X.shape[1] == n_columns:
        if as_stored:
            return X
        return np.ascontiguousarray(X)

    # Wrong names explain bad values, so they are checked first.
    has_names = hasattr(X, "collect_schema") or hasattr(X, "columns")
    if has_names:
        check_same_columns(estimator, X)

    stays_sparse = sparse.issparse(X) and getattr(estimator, "_fitted_sparse_", False)
    X = check_features(
        X,
        as_stored=as_stored or stays_sparse,
        allow_nan=get_tags(estimator).input_tags.allow_nan,
        formats=formats,
    )
    if not has_names:
        check_same_columns(estimator, X)

    if stays_sparse and not as_stored:
        return _as_plain_csr(X)
    return X


def check_same_columns(estimator: BaseEstimator, X: Data) -> None:
    """Require the width and column names that ``estimator`` was fitted with, in any spelling."""
    names = feature_names(X)
    expected = list(getattr(estimator, "feature_names_in_", []))

    if names is not None and expected:
        if respelled_names(names.tolist(), expected) == expected:
            return
        if not hasattr(X, "iloc"):  # scikit-learn 1.6 misses the names of a polars or Arrow table
            raise ValueError(
                f"X has the feature names {names.tolist()}. Pass {expected}, in the same order."
            )

    validate_data(estimator, X, reset=False, skip_check_array=True)
