"""From a raw table to a matrix of numbers.

`TableEncoder` fits to each column the reader that `column_kinds` chooses, joins their outputs, and
fills the gaps. No label is used; the target encodings are fitted apart, in `target_encoding`.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.rows import Rows, read_rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import column_counts, densify, fullest_columns
from sidelearn._storage import Part
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.survival import Survival
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data
from sidelearn._validation import features
from sidelearn._validation.features import as_raw_table
from sidelearn._validation.labels import read_groups
from sidelearn._validation.outcomes import is_outcome
from sidelearn._validation.spelling import GAP_MARKS, is_missing, texts_in
from sidelearn.preprocessing import _columns as columns
from sidelearn.preprocessing._column_kinds import ID, ROW_NUMBERS, choose_reader
from sidelearn.preprocessing._columns import (
    Column,
    LeftOut,
    Numbers,
    Reader,
    as_texts,
    split_columns,
)
from sidelearn.preprocessing._imputation import N_DRAWS, Imputer
from sidelearn.preprocessing._target_encoding import SparseColumn, TargetEncoding
from sidelearn.preprocessing._text import CHANCE

_MAX_GROUP_SHARE = 0.95  # with fewer repeats, the search for copies of rows matters more

_MAX_CLASSES = 20
_MAX_SPARSE_COLUMNS = 1000  # the fullest, that a wider sparse matrix keeps as they are
_SPARSE_COMPONENTS = 200  # that stand for all its columns
# A model can learn what a gap means from so many labelled rows, or from this share of them.
_ENOUGH_GAPS = 10
_ENOUGH_GAP_SHARE = 0.05


def with_id_groups(rows: Rows, readers: list[Reader] | None) -> Rows:
    """Return raw rows with a left-out column of repeated ids as their groups, if they have none.

    A splitter or a list of splits is the user's own word on what to hold out.
    """
    is_id = [isinstance(reader, LeftOut) and reader.reason == ID for reader in readers or []]
    if rows.groups is not None or not isinstance(rows.cv, int) or not any(is_id):
        return rows
    ids = [as_texts(c.without(GAP_MARKS)) for c in compress(split_columns(rows.X, "X"), is_id)]
    candidates = [read_groups(texts, len(rows), ignored=texts == "")[1] for texts in ids]
    groups = min(candidates, key=np.max)
    has_repeats = groups.max() < _MAX_GROUP_SHARE * len(rows) - 1
    return replace(rows, groups=groups) if has_repeats and np.ptp(groups[rows.labeled]) else rows


class TableEncoder(TransformerMixin, Part):
    """Turns a raw table, with categories, dates, text and gaps, into a dense array of numbers.

    It reads a table as Synergy does, for the estimators that need numbers. Measurements come first,
    then an indicator for each category, then any target encodings. Ids and saved row numbers are
    left out, with a warning.

    Free text, and a column of over 50 categories, also get a target encoding if ``fit`` has a
    ``y``, which may have unlabelled rows. In ``fit_transform``, a labelled row gets the encoding
    that other folds give, so that it does not reveal the row's label.

    Parameters
    ----------
    fill : bool, default=True
        Whether a gap takes its column's median and an indicator, or is a category of its own; in a
        column that had few or no gaps in ``fit``, it is imputed from the row's other cells. If
        False, a gap is NaN. As a ``priv_transformer`` it never fills, since a gap there means "not
        measured".

    Attributes
    ----------
    n_missing_ : int
        The number of missing cells in the training rows, in the columns that are used.
    readers_ : list or None
        One for each column; `describe` says what they do. None after a fit to a numeric array.

    Examples
    --------
    >>> from sidelearn import TableEncoder
    >>> table = {"dose": ["1,5 mg", "2 mg", "3 mg"], "site": ["North", "south", "north "]}
    >>> TableEncoder().fit(table).describe()
    {'dose': 'numbers in mg', 'site': '2 categories'}
    """

    target_encoding_: TargetEncoding | None
    name = "X"  # of the argument, in messages

    def __init__(self, *, fill: bool = True) -> None:
        self.fill = fill

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _for_privileged(self) -> Self:
        self.name, self.fill = "X_priv", False
        return self

    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn how to read each column.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), optional
            Classes, numbers or times to an event, which are missing in any unlabelled row.
        """
        self._fit_transform(X, y)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Fit, and return the rows as numbers, with cross-fitted target encodings.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), optional
            As for `fit`.
        """
        return self._fit_transform(X, y)

    def _fit_transform(self, X: Data, y: Data) -> Array:
        table = as_raw_table(X, self.name)
        columns.check_header(table, self.name)
        labeled = None
        if y is not None and not is_outcome(y) and np.asarray(y).ndim == 1:
            labeled = ~is_missing(np.asarray(y))
            features.check_length("y", len(labeled), table.shape[0])
        encoded = self._fit(table, labeled)._transform(table)
        if y is None or not any(reader.is_target_encoded for reader in self._readers):
            return encoded
        rows = read_rows(encoded, y, target=_target_of(y), form="raw")
        rows.target.settle(rows.y[rows.labeled], rows.weights[rows.labeled])
        return self._fit_target_encodings(table, encoded, rows)

    def _fit_target_encodings(self, table: Data, encoded: Array, rows: Rows) -> Array:
        """Return the ``encoded`` training table, followed by its cross-fitted target encodings."""
        self.target_encoding_ = TargetEncoding(self.fill)
        return self.target_encoding_.fit_append(encoded, self._sparse_columns(table), rows)

    def transform(self, X: Data) -> Array:
        """Return rows as numbers.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            With the columns of ``fit``.
        """
        check_is_fitted(self)
        return self._transform(self._check_table(X, self))

    def _check_table(self, X: Data, owner: Any) -> Data:
        """Return a later table under the columns of fit. Errors name the estimator ``owner``."""
        table = self._with_known_columns(as_raw_table(X, self.name))
        features.check_same_columns(owner, table)
        return table

    def _fit(self, table: Data, labeled: Array | None = None) -> Self:
        """Learn all but the target encodings. The ``labeled`` rows decide which gaps are rare."""
        self.__dict__.pop("feature_names_in_", None)
        features.record_columns(self, table.shape[1], features.feature_names(table), {})
        self.titles_ = features.column_labels(table) or list(range(table.shape[1]))
        self.readers_: list[Reader] | None = None
        self.reduction_ = None
        self.target_encoding_ = None
        if sparse.issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS:
            self._fit_reduction(_without_gaps(table))
        elif not _is_numeric(table):
            self._fit_readers(split_columns(table, self.name))
        numbers, indicators, gaps = self._read(table)
        self.n_missing_ = int(gaps.sum())
        self.gap_shares_ = (gaps.sum(axis=0) + 1) / (len(gaps) + 1)
        self.medians_ = None
        self.imputed_: Any = False
        self.with_gaps_ = np.zeros(0, dtype=bool)
        if not self.fill:
            return self
        labeled = np.ones(len(gaps), dtype=bool) if labeled is None else labeled
        counts = gaps[labeled].sum(axis=0)
        self.imputed_ = counts < min(_ENOUGH_GAPS, _ENOUGH_GAP_SHARE * labeled.sum())
        if numbers.size:
            imputer = SimpleImputer(strategy="median", keep_empty_features=True)
            self.medians_ = imputer.fit(numbers).statistics_
            self.with_gaps_ = np.isnan(numbers).sum(axis=0) > 0
        if self.with_gaps_.any():  # a column's first output tells of its gaps for all of them
            sources = self._sources(is_measurement=True)
            self.with_gaps_ &= np.diff(sources, prepend=-1) > 0
        if self.imputed_.any():
            donors = labeled | ~gaps[:, self.imputed_].any(axis=1)
            filled = self._with_medians(numbers, indicators)
            marks = range(numbers.shape[1], numbers.shape[1] + self.with_gaps_.sum())
            self.imputer_ = Imputer().fit(filled[donors], indicators=marks)
        return self

    def _fit_reduction(self, table: Any) -> None:
        counts = column_counts(table)
        self.fullest_ = fullest_columns(table, _MAX_SPARSE_COLUMNS)
        self.used_ = np.flatnonzero(counts > 1) if (counts > 1).sum() > 1 else self.fullest_
        n_components = min(_SPARSE_COMPONENTS, table.shape[0], len(self.used_))
        svd = TruncatedSVD(n_components, n_iter=2, random_state=0)
        self.reduction_ = svd.fit(table[:, self.used_])

    def _fit_readers(self, given: list[Column]) -> None:
        self.readers_ = [choose_reader(column) for column in given]
        for reader, column in zip(self.readers_, given, strict=True):
            reader.fit(reader.with_gaps(column))
            if isinstance(reader, LeftOut) and reader.reason == ROW_NUMBERS:
                features.warn_of_row_numbers(column.label)
            elif isinstance(reader, LeftOut) and reader.reason == ID:
                warnings.warn(
                    f"{column.label} has few rows for each value, like an id, and is left out. "
                    "In Synergy, rows that share a value are held out together; elsewhere, pass "
                    "it as groups. If its values are categories, give it a categorical dtype.",
                    stacklevel=2,
                )
        if all(isinstance(reader, LeftOut) for reader in self.readers_):
            raise ValueError(
                f"{self.name} has no value to learn from, in these rows. Add numbers or categories."
            )

    def _sources(self, *, is_measurement: bool) -> Array:
        """Return the column of the table that each measurement, or each indicator, comes from."""
        sizes = [len(r.suffixes()) * (r.is_measurement == is_measurement) for r in self._readers]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def _readers(self) -> list[Reader]:
        return self.readers_ or [Numbers()] * len(self.titles_)

    def _with_known_columns(self, table: Data) -> Data:
        """Return a later table under the names of fit, with the same left-out columns.

        Ids and saved row numbers count for nothing, so a later file may lack or add them.
        """
        titles = features.column_labels(table)
        if not titles or titles == self.titles_ or len(texts_in(self.titles_)) < len(self.titles_):
            return table
        names = features.respelled_names(titles, self.titles_)
        pairs = zip(self.titles_, self.readers_ or [], strict=False)
        absent = [t for t, reader in pairs if isinstance(reader, LeftOut) and t not in names]
        needed = [n for n in names if n in self.titles_ or not features.is_row_number_name(n)]
        if needed != [title for title in self.titles_ if title not in absent]:
            return table  # the check of its columns has the message
        frame = nw.from_native(table, eager_only=True).rename(dict(zip(titles, names, strict=True)))
        return frame.with_columns(nw.lit(0).alias(t) for t in absent)[self.titles_].to_native()

    def _transform(self, table: Data, labeled: Array | None = None) -> Array:
        """Return the table as numbers, with its target encodings if they are fitted.

        The ``labeled`` training rows keep the indicators of their gaps. An imputed value would be
        taken for a measured one, and a row with many gaps is often unlike the others.
        """
        X, missing = self._read_with_medians(as_raw_table(table, self.name))
        if labeled is not None:
            missing[labeled] = False
        incomplete = np.flatnonzero(missing.any(axis=1))
        if not len(incomplete):
            return X

        cells = self._missing_outputs(missing[incomplete])
        for rows, outputs, values in self.imputer_.draw(X[incomplete, : cells.shape[1]], cells):
            X[incomplete[rows, None], outputs] = values.mean(axis=0)
        return X

    def _read_with_medians(self, table: Data, *, with_labels: bool = True) -> tuple[Array, Array]:
        """Return numbers with medians in all gaps, and a mask of the columns to impute by row."""
        numbers, indicators, gaps = self._read(table)
        if self.fill:  # else a gap means "not measured", which any number of rows may be
            self._warn_of_emptied(gaps)
        X = self._with_medians(numbers, indicators)
        if with_labels and self.target_encoding_ is not None:
            X = self.target_encoding_.append(X, self._sparse_columns(table))
        return X, gaps & self.imputed_

    def _imputations(self, X: Array, missing: Array) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of the rows that are left to impute, each with its completed copies."""
        incomplete = np.flatnonzero(missing.any(axis=1))
        for block in row_blocks(len(incomplete), N_DRAWS * X[0].nbytes):
            rows = incomplete[block]
            cells = self._missing_outputs(missing[rows])
            draws = np.repeat(X[rows][None], N_DRAWS, axis=0)
            self.imputer_.fill(draws[:, :, : cells.shape[1]], cells)
            yield rows, draws

    def _missing_outputs(self, missing: Array) -> Array:
        """Spread a mask of the table's cells to their outputs. Target encodings are not imputed."""
        measured = self._sources(is_measurement=True)
        coded = self._sources(is_measurement=False)
        return missing[:, np.r_[measured, measured[self.with_gaps_], coded]]

    def _with_medians(self, numbers: Array, indicators: list[Array]) -> Array:
        if self.medians_ is None:
            return np.hstack([numbers, *indicators])
        gaps = np.isnan(numbers)
        filled = np.where(gaps, self.medians_, numbers)
        return np.hstack([filled, gaps[:, self.with_gaps_], *indicators])

    def _sparse_columns(self, table: Data) -> list[SparseColumn]:
        """Return the features from which the target encodings are made."""
        if not any(reader.is_target_encoded for reader in self.readers_ or []):
            return []
        pairs = [(r, column) for r, column in self._pair(table) if r.is_target_encoded]
        return [SparseColumn(r, r.sparse_features(column)) for r, column in pairs]

    def _pair(self, table: Data) -> list[tuple[Reader, Column]]:
        pairs = zip(self._readers, split_columns(densify(table), self.name), strict=True)
        return [(reader, reader.with_gaps(column)) for reader, column in pairs]

    def _read(self, table: Data) -> tuple[Array, list[Array], Array]:
        """Return the measurements, the blocks of indicators, and each column's gaps."""
        if self.reduction_ is not None:
            table = _without_gaps(table)
            components = np.asarray(self.reduction_.transform(table[:, self.used_]))
            X = np.hstack([table[:, self.fullest_].toarray(), components])
            return X, [], np.zeros((len(X), 0), dtype=bool)
        if self.readers_ is None and _is_numeric(table):
            options = {"ensure_all_finite": "allow-nan", "input_name": self.name}
            X = check_array(densify(table), dtype=np.float64, order="C", **options)
            return X, [], np.isnan(X)
        pairs = self._pair(table)
        numbers = [r.read(column, fill=self.fill) for r, column in pairs if r.is_measurement]
        indicators = [r.read(column, fill=self.fill) for r, column in pairs if not r.is_measurement]
        gaps = [column.blank & (not isinstance(reader, LeftOut)) for reader, column in pairs]
        X = np.hstack([np.empty((table.shape[0], 0)), *numbers])
        X[np.isnan(X)] = np.nan  # R's own NaN makes numpy warn
        return X, indicators, np.column_stack(gaps)

    def _warn_of_emptied(self, gaps: Array) -> None:
        for k in np.flatnonzero(gaps.all(axis=0)):
            if self.gap_shares_[k] ** len(gaps) < CHANCE and len(gaps) > 1:
                warnings.warn(
                    f"Column {self.titles_[k]!r} of {self.name} has no value, unlike in fit, "
                    "so the other columns stand in for it. Check how the table was read.",
                    stacklevel=2,
                )

    def describe(self) -> dict[str, str]:
        """Say how each column is read."""
        if self.reduction_ is not None:
            count = len(self.reduction_.components_)
            return {"all": f"sparse: the fullest {len(self.fullest_):,}, and {count} components"}
        return {str(t): r.describe() for t, r in zip(self.titles_, self._readers, strict=True)}

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the name of each column that `transform` gives.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the columns of ``fit``, if those had none.
        """
        titles = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.reduction_ is not None:
            components = [f"component {k}" for k in range(len(self.reduction_.components_))]
            return np.array([*(str(titles[k]) for k in self.fullest_), *components], dtype=object)
        pairs = list(zip(titles, self._readers, strict=True))
        names = [f"{title}{s}" for title, r in pairs if r.is_measurement for s in r.suffixes()]
        if self.medians_ is not None:
            names += [f"{names[k]} is missing" for k in np.flatnonzero(self.with_gaps_)]
        coded = [(title, s) for title, r in pairs if not r.is_measurement for s in r.suffixes()]
        names += [f"{title}{s}" for title, s in coded if self.fill or s != "_"]  # that of a gap
        if self.target_encoding_ is not None:
            targets = range(len(self.target_encoding_.models_[0][1]))
            names += [f"{t} score {k}" for t, r in pairs if r.is_target_encoded for k in targets]
        return np.array(names, dtype=object)


def _target_of(y: Data) -> Target:
    """Tell times to an event, numbers and classes apart. Few whole numbers are classes."""
    if is_outcome(y):
        return Survival()
    cells = np.asarray(y).ravel()
    values = set(cells[~is_missing(cells)].tolist())
    is_numeric = all(isinstance(value, Real) for value in values)
    if is_numeric and (len(values) > _MAX_CLASSES or any(value % 1 for value in values)):
        return Values(allow_unlabeled=True)
    return Classes(allow_unlabeled=True)


def _is_numeric(table: Data) -> bool:
    return not hasattr(table, "columns") and table.dtype.kind in "biufc"


def _without_gaps(table: Data) -> Any:
    """Return a CSR copy in which a gap is 0, the median of a column that is mostly zeros."""
    table = features.check_features(table, as_stored=True, allow_nan=True)
    table = sparse.csr_matrix(table, dtype=np.float64, copy=True)
    table.data[np.isnan(table.data)] = 0
    return table
