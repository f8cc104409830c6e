"""From a raw table to a matrix of numbers.

`TableEncoding` fits to each column the reader that `_column_kinds` chooses, and joins the outputs::

    [measurements | which are missing | indicators of categories | target encodings]

A missing value in a column that often had one in training takes the median and an indicator. In
any other column it is imputed from the row's other cells, as `_imputation` describes.

`TableEncoder` offers all this as a scikit-learn transformer. Estimators that need the single steps,
such as target encodings that each split makes anew, use this class.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.utils import check_array

from sidelearn._base.rows import Rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import column_counts, densify, fullest_columns
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation import features
from sidelearn._validation.features import as_raw_table
from sidelearn._validation.spelling import texts_in
from sidelearn.exceptions import TableWarning
from sidelearn.preprocessing._column_kinds import ID, ROW_NUMBERS, choose_reader
from sidelearn.preprocessing._columns import Column, LeftOut, Numbers, Reader, split_columns
from sidelearn.preprocessing._imputation import N_DRAWS, Imputer
from sidelearn.preprocessing._target_encoding import SparseColumn, TargetEncoding
from sidelearn.preprocessing._text import CHANCE, Text

# The output is dense. So a wider sparse matrix keeps only so many of its fullest columns, beside
# singular components that stand for all of them.
_MAX_SPARSE_COLUMNS = 1000
_SPARSE_COMPONENTS = 200

# A model can learn what a missing value means from so many labelled rows, or from this share.
_ENOUGH_MISSING = 10
_ENOUGH_MISSING_SHARE = 0.05


class _Outputs(NamedTuple):
    """What the readers make of a table."""

    measurements: Array  # with NaN where one is missing
    indicators: list[Array]  # a block for each column of categories or tags
    missing: Array  # a mask of the table's own cells


class TableEncoding(Part):
    """The fitted reading of a raw table.

    Parameters
    ----------
    name : str
        What messages call the table.
    fill : bool
        Whether missing values are filled in. If not, they are NaN.

    Attributes
    ----------
    readers_ : list of Reader, or None after a fit to a numeric array
    reduction_ : TruncatedSVD, or None unless the table was sparse and wide
    target_encoding_ : TargetEncoding, or None until one is fitted
    medians_ : ndarray, or None if nothing is filled in
        One for each measurement.
    with_gaps_ : ndarray of bool
        The measurements that get an indicator of missing values.
    imputed_ : ndarray of bool, or False for none
        The columns of the table whose missing values are imputed.
    gap_shares_ : ndarray
        For each column of the table, the chance that a value is missing.
    """

    def __init__(self, name: str = "X", *, fill: bool = True) -> None:
        self.name = name
        self.fill = fill

    # Fitting

    def fit(self, table: Data, labeled: Array | None = None) -> Self:
        """Learn all but the target encodings.

        The ``labeled`` rows decide in which columns missing values are too rare to learn from.
        """
        self.titles_ = features.column_labels(table) or list(range(table.shape[1]))
        self.readers_: list[Reader] | None = None
        self.reduction_: TruncatedSVD | None = None
        self.target_encoding_: TargetEncoding | None = None

        if sparse.issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS:
            self._fit_reduction(_with_zeros_for_missing(table))
        elif not _is_numeric(table):
            self._fit_readers(split_columns(table, self.name))

        outputs = self._read(table)
        n_rows = len(outputs.missing)
        self.n_missing_ = int(outputs.missing.sum())
        self.gap_shares_ = (outputs.missing.sum(axis=0) + 1) / (n_rows + 1)

        self.medians_: Array | None = None
        self.with_gaps_: Any = np.zeros(0, dtype=bool)
        self.imputed_: Any = False
        if self.fill:
            if labeled is None:
                labeled = np.ones(n_rows, dtype=bool)
            self._fit_medians(outputs.measurements)
            self._fit_imputer(outputs, labeled)
        return self

    def fit_target_encodings(self, table: Data, encoded: Array, rows: Rows) -> Array:
        """Return the ``encoded`` training table, followed by its cross-fitted target encodings."""
        columns = self.sparse_columns(table)
        if not columns:
            return encoded

        self.target_encoding_ = TargetEncoding(self.fill)
        return self.target_encoding_.fit_append(encoded, columns, rows)

    def _fit_reduction(self, table: Any) -> None:
        self.fullest_ = fullest_columns(table, _MAX_SPARSE_COLUMNS)

        # A column with one entry relates no two rows.
        self.used_ = np.flatnonzero(column_counts(table) > 1)
        if len(self.used_) < 2:
            self.used_ = self.fullest_

        n_components = min(_SPARSE_COMPONENTS, table.shape[0], len(self.used_))
        svd = TruncatedSVD(n_components, n_iter=2, random_state=0)
        self.reduction_ = svd.fit(table[:, self.used_])

    def _fit_readers(self, columns: list[Column]) -> None:
        self.readers_ = [choose_reader(column) for column in columns]

        for reader, column in zip(self.readers_, columns, strict=True):
            reader.fit(reader.with_missing(column))
            if isinstance(reader, LeftOut):
                _warn_of_left_out(column, reader.reason)

        if all(isinstance(reader, LeftOut) for reader in self.readers_):
            raise ValueError(
                f"{self.name} has no value to learn from, in these rows. Add numbers or categories."
            )

    def _fit_medians(self, measurements: Array) -> None:
        if not measurements.size:
            return

        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        self.medians_ = imputer.fit(measurements).statistics_
        self.with_gaps_ = np.isnan(measurements).any(axis=0)

        if self.with_gaps_.any():
            # One indicator serves all the measurements from a column, such as a date's cycles.
            sources = self._sources(is_measurement=True)
            is_first = np.diff(sources, prepend=-1) > 0
            self.with_gaps_ &= is_first

    def _fit_imputer(self, outputs: _Outputs, labeled: Array) -> None:
        enough = min(_ENOUGH_MISSING, _ENOUGH_MISSING_SHARE * labeled.sum())
        self.imputed_ = outputs.missing[labeled].sum(axis=0) < enough
        if not self.imputed_.any():
            return

        is_complete = ~outputs.missing[:, self.imputed_].any(axis=1)
        donors = self._join(outputs)[labeled | is_complete]

        start = outputs.measurements.shape[1]
        indicators = range(start, start + self.with_gaps_.sum())
        self.imputer_ = Imputer().fit(donors, indicators=indicators)

    # Encoding

    def check_table(self, X: Data, owner: BaseEstimator) -> Data:
        """Return new data under the columns of fit, which the estimator ``owner`` has recorded."""
        table = self._with_known_columns(as_raw_table(X, self.name))
        features.check_same_columns(owner, table)
        return table

    def transform(self, table: Data, labeled: Array | None = None) -> Array:
        """Return the table as numbers, with its target encodings if they are fitted.

        The ``labeled`` training rows keep their medians and indicators. An imputed value would be
        taken for a measured one, and a row with many missing values is often unlike the others.
        """
        X, missing = self.read_with_medians(as_raw_table(table, self.name))
        if labeled is not None:
            missing[labeled] = False

        incomplete = np.flatnonzero(missing.any(axis=1))
        if not len(incomplete):
            return X

        cells = self._missing_outputs(missing[incomplete])
        without_encodings = X[incomplete, : cells.shape[1]]
        for draws in self.imputer_.draw(without_encodings, cells):
            X[incomplete[draws.rows, None], draws.columns] = draws.values.mean(axis=0)
        return X

    def transform_in_detail(self, table: Data) -> Any:
        """Return a sparse matrix with a column for each word, in place of any summary of them.

        Missing values get their medians.
        """
        if self.reduction_ is not None:
            return _with_zeros_for_missing(table)

        outputs = self._read(table)
        dense = self._join(outputs)
        is_summarized = np.array([[reader.is_target_encoded for reader in self._readers]])
        kept = ~self._missing_outputs(is_summarized)[0]

        blocks = [sparse.csr_matrix(dense[:, kept])]
        for reader, matrix in self.sparse_columns(table):
            if type(reader) is Text:  # pairs of words are mostly noise beside guessed labels
                matrix = matrix[:, reader.single_words()]
            blocks.append(matrix)
        return sparse.hstack(blocks, format="csr")

    @property
    def has_free_text(self) -> bool:
        return any(isinstance(reader, Text) for reader in self.readers_ or [])

    def read_with_medians(self, table: Data, *, with_labels: bool = True) -> tuple[Array, Array]:
        """Return numbers with medians for all missing values, and a mask of the cells to impute.

        Without ``with_labels``, the target encodings are left out.
        """
        outputs = self._read(table)
        if self.fill:  # else a missing value means "not measured", which any number of rows may be
            self._warn_of_emptied(outputs.missing)

        X = self._join(outputs)
        if with_labels and self.target_encoding_ is not None:
            X = self.target_encoding_.append(X, self.sparse_columns(table))
        return X, outputs.missing & self.imputed_

    def imputations(self, X: Array, missing: Array) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of the rows that are left to impute, each with its completed copies.

        ``X`` and ``missing`` are what `read_with_medians` returned.
        """
        incomplete = np.flatnonzero(missing.any(axis=1))

        for block in row_blocks(len(incomplete), N_DRAWS * X[0].nbytes):
            rows = incomplete[block]
            cells = self._missing_outputs(missing[rows])
            draws = np.repeat(X[rows][None], N_DRAWS, axis=0)
            self.imputer_.fill(draws[:, :, : cells.shape[1]], cells)
            yield rows, draws

    @property
    def has_target_encodings(self) -> bool:
        """Whether some column has more detail than its indicators or components hold."""
        return any(reader.is_target_encoded for reader in self.readers_ or [])

    def sparse_columns(self, table: Data) -> list[SparseColumn]:
        """Return the features from which the target encodings are made."""
        if not self.has_target_encodings:
            return []

        return [
            SparseColumn(reader, reader.sparse_features(column))
            for reader, column in self._readers_and_columns(table)
            if reader.is_target_encoded
        ]

    @property
    def _readers(self) -> list[Reader]:
        return self.readers_ or [Numbers()] * len(self.titles_)

    def _readers_and_columns(self, table: Data) -> Iterator[tuple[Reader, Column]]:
        columns = split_columns(densify(table), self.name)
        for reader, column in zip(self._readers, columns, strict=True):
            yield reader, reader.with_missing(column)

    def _read(self, table: Data) -> _Outputs:
        if self.reduction_ is not None:
            table = _with_zeros_for_missing(table)
            components = np.asarray(self.reduction_.transform(table[:, self.used_]))
            X = np.hstack([table[:, self.fullest_].toarray(), components])
            return _Outputs(X, [], missing=np.zeros((len(X), 0), dtype=bool))

        if self.readers_ is None and _is_numeric(table):
            X = check_array(
                densify(table),
                dtype=np.float64,
                order="C",
                ensure_all_finite="allow-nan",
                input_name=self.name,
            )
            return _Outputs(X, [], missing=np.isnan(X))

        return self._read_columns(table)

    def _read_columns(self, table: Data) -> _Outputs:
        n_rows = table.shape[0]
        measurements = [np.empty((n_rows, 0))]
        indicators = []
        missing = np.zeros(table.shape, dtype=bool)

        for k, (reader, column) in enumerate(self._readers_and_columns(table)):
            block = reader.read(column, fill=self.fill)
            if reader.is_measurement:
                measurements.append(block)
            else:
                indicators.append(block)
            if not isinstance(reader, LeftOut):
                missing[:, k] = column.blank

        X = np.hstack(measurements)
        X[np.isnan(X)] = np.nan  # R's own NaN makes numpy warn
        return _Outputs(X, indicators, missing)

    def _join(self, outputs: _Outputs) -> Array:
        """Return all outputs side by side, with medians for the missing measurements."""
        if self.medians_ is None:
            return np.hstack([outputs.measurements, *outputs.indicators])

        is_missing = np.isnan(outputs.measurements)
        filled = np.where(is_missing, self.medians_, outputs.measurements)
        return np.hstack([filled, is_missing[:, self.with_gaps_], *outputs.indicators])

    def _sources(self, *, is_measurement: bool) -> Array:
        """Return the column of the table that each measurement, or each indicator, comes from."""
        sources = []
        for k, reader in enumerate(self._readers):
            if reader.is_measurement == is_measurement:
                sources += [k] * len(reader.suffixes())
        return np.array(sources, dtype=np.intp)

    def _missing_outputs(self, missing: Array) -> Array:
        """Spread a mask of the table's cells to their outputs. Target encodings are not imputed."""
        measurements = self._sources(is_measurement=True)
        indicators = self._sources(is_measurement=False)
        sources = np.concatenate([measurements, measurements[self.with_gaps_], indicators])
        return missing[:, sources]

    def _with_known_columns(self, table: Data) -> Data:
        """Return new data under the names of fit, with the same left-out columns.

        Ids and saved row numbers count for nothing, so a new file may lack or add them.
        """
        titles = features.column_labels(table)
        had_names = len(texts_in(self.titles_)) == len(self.titles_)
        if not titles or not had_names or titles == self.titles_:
            return table

        names = features.respelled_names(titles, self.titles_)
        absent = [
            title
            for title, reader in zip(self.titles_, self._readers, strict=True)
            if isinstance(reader, LeftOut) and title not in names
        ]
        given = [
            name for name in names if name in self.titles_ or not features.is_row_number_name(name)
        ]
        expected = [title for title in self.titles_ if title not in absent]
        if given != expected:
            return table  # the check of its columns has the message

        frame = nw.from_native(table, eager_only=True)
        frame = frame.rename(dict(zip(titles, names, strict=True)))
        frame = frame.with_columns(nw.lit(0).alias(title) for title in absent)
        return frame[self.titles_].to_native()

    def _warn_of_emptied(self, missing: Array) -> None:
        n_rows = len(missing)
        if n_rows < 2:
            return

        for k in np.flatnonzero(missing.all(axis=0)):
            if self.gap_shares_[k] ** n_rows < CHANCE:
                warnings.warn(
                    f"Column {self.titles_[k]!r} of {self.name} has no value, unlike in fit, "
                    "so the other columns stand in for it. Check how the table was read.",
                    TableWarning,
                    stacklevel=2,
                )

    # Describing

    def describe(self) -> dict[str, str]:
        """Say how each column is read."""
        if self.reduction_ is not None:
            count = len(self.reduction_.components_)
            return {"all": f"sparse: the fullest {len(self.fullest_):,}, and {count} components"}

        return {
            str(title): reader.describe()
            for title, reader in zip(self.titles_, self._readers, strict=True)
        }

    def output_names(self, titles: Array) -> list[str]:
        """Return the name of each output, given those of the table's columns."""
        if self.reduction_ is not None:
            fullest = [str(titles[k]) for k in self.fullest_]
            components = [f"component {k}" for k in range(len(self.reduction_.components_))]
            return fullest + components

        n_targets = 0
        if self.target_encoding_ is not None:
            n_targets = self.target_encoding_.n_targets

        measurements = []
        indicators = []
        encodings = []
        for title, reader in zip(titles, self._readers, strict=True):
            for suffix in reader.suffixes():
                if reader.is_measurement:
                    measurements.append(f"{title}{suffix}")
                elif self.fill or suffix != "_":  # the category of missing values
                    indicators.append(f"{title}{suffix}")
            if reader.is_target_encoded:
                encodings += [f"{title} score {k}" for k in range(n_targets)]

        missing = []
        if self.medians_ is not None:
            missing = [f"{measurements[k]} is missing" for k in np.flatnonzero(self.with_gaps_)]
        return measurements + missing + indicators + encodings


def privileged_encoding() -> TableEncoding:
    """Return an unfitted encoding of ``X_priv``, where a missing value means "not measured"."""
    return TableEncoding("X_priv", fill=False)


def _warn_of_left_out(column: Column, reason: str) -> None:
    if reason == ROW_NUMBERS:
        features.warn_of_row_numbers(column.label)
    elif reason == ID:
        warnings.warn(
            f"{column.label} has few rows for each value, like an id, and is left out. "
            "In Synergy, rows that share a value are held out together; elsewhere, pass "
            "it as groups. If its values are categories, give it a categorical dtype.",
            TableWarning,
            stacklevel=2,
        )


def _is_numeric(table: Data) -> bool:
    return not hasattr(table, "columns") and table.dtype.kind in "biufc"


def _with_zeros_for_missing(table: Data) -> Any:
    """Return a CSR copy with 0 for NaN, which is the median of a column that is mostly zeros."""
    table = features.check_features(table, as_stored=True, allow_nan=True)
    table = sparse.csr_matrix(table, dtype=np.float64, copy=True)
    table.data[np.isnan(table.data)] = 0
    return table
