"""`TableEncoder`: a `TableEncoding` as a scikit-learn transformer."""

from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import GROUPS_REQUESTED
from sidelearn._base.rows import Rows, read_rows
from sidelearn._storage import Part
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.survival import Survival
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data
from sidelearn._validation import features
from sidelearn._validation.outcomes import is_outcome
from sidelearn._validation.spelling import is_missing
from sidelearn.preprocessing._columns import Reader, check_header
from sidelearn.preprocessing._table_encoding import TableEncoding

# Each class gets an encoding of its own. More whole numbers than this are taken for a quantity.
_MAX_CLASSES = 20


class TableEncoder(TransformerMixin, Part):
    """Turns a raw table, with categories, dates, text and missing values, into dense numbers.

    It reads a table as Synergy does, for the estimators that need numbers. Measurements come first,
    then an indicator for each category, then any target encodings. Ids and saved row numbers are
    left out, with a warning.

    Free text, and a column of over 50 categories, also get a target encoding if ``fit`` has a
    ``y``, which may have unlabelled rows. In ``fit_transform``, a labelled row gets the encoding
    that other folds give, so that it does not reveal the row's label.

    Parameters
    ----------
    fill : bool, default=True
        Whether a missing value takes its column's median and an indicator, or is a category of its
        own; in a column that had few or none in ``fit``, it is imputed from the row's other cells.
        If False, it is NaN. As a ``priv_transformer`` it never fills, since a missing value there
        means "not measured".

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

    __metadata_request__fit = GROUPS_REQUESTED

    name = "X"  # what messages call the table
    encoding_: TableEncoding

    def __init__(self, *, fill: bool = True) -> None:
        self.fill = fill

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Data, y: Data = None, *, groups: Data = None) -> Self:
        """Learn how to read each column.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Classes, numbers or times to an event, which are missing in any unlabelled row. Of
            several targets, a row must have all to count as labelled.
        groups : array-like of shape (n_samples,), optional
            They matter only in `fit_transform`.
        """
        self._fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: Data, y: Data = None, *, groups: Data = None) -> Array:
        """Fit, and return the rows as numbers, with cross-fitted target encodings.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            As for `fit`.
        groups : array-like of shape (n_samples,), optional
            A labelled row's target encodings then use no label of its own group.
        """
        return self._fit_transform(X, y, groups)

    def _fit_transform(self, X: Data, y: Data, groups: Data) -> Array:
        table = features.as_raw_table(X, self.name)
        check_header(table, self.name)

        encoding = TableEncoding(self.name, fill=self.fill)
        encoding.fit(table, labeled=_find_labeled(y, table.shape[0]))
        encoded = encoding.transform(table)

        if y is not None and encoding.has_target_encodings:
            rows = _read_targets(encoded, y, groups)
            encoded = encoding.fit_target_encodings(table, encoded, rows)

        _set_fitted(self, encoding, table)
        return encoded

    def transform(self, X: Data) -> Array:
        """Return rows as numbers.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            With the columns of ``fit``.
        """
        check_is_fitted(self)
        table = self.encoding_.check_table(X, owner=self)
        return self.encoding_.transform(table)

    def describe(self) -> dict[str, str]:
        """Say how each column is read."""
        check_is_fitted(self)
        return self.encoding_.describe()

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the name of each column that `transform` gives.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the columns of ``fit``, if those had none.
        """
        titles = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(self.encoding_.output_names(titles), dtype=object)

    @property
    def n_missing_(self) -> int:
        return self.encoding_.n_missing_

    @property
    def readers_(self) -> list[Reader] | None:
        return self.encoding_.readers_


def as_transformer(encoding: TableEncoding, table: Data) -> TableEncoder:
    """Return the fitted `TableEncoder` that applies an encoding, which was fitted to ``table``."""
    encoder = TableEncoder(fill=encoding.fill)
    _set_fitted(encoder, encoding, table)
    return encoder


def _set_fitted(encoder: TableEncoder, encoding: TableEncoding, table: Data) -> None:
    encoder.encoding_ = encoding

    if hasattr(encoder, "feature_names_in_"):  # from an earlier fit
        del encoder.feature_names_in_
    features.record_columns(encoder, table.shape[1], features.feature_names(table), {})


def _find_labeled(y: Data, n_rows: int) -> Array | None:
    """Return the mask of the rows that have every target, or None if ``y`` does not tell."""
    if y is None or is_outcome(y):
        return None

    cells = features.as_cells(y)
    if cells.ndim == 0:
        return None

    features.check_length("y", len(cells), n_rows)
    missing = is_missing(cells).reshape(n_rows, -1)
    return ~np.any(missing, axis=1)


def _read_targets(encoded: Array, y: Data, groups: Data) -> Rows:
    """Return the rows from which the target encodings learn."""
    target: Target
    if is_outcome(y):
        target = Survival()
    else:
        cells = features.as_cells(y).reshape(len(encoded), -1)
        if cells.shape[1] == 1:
            target = _kind_of_target(cells[:, 0])
        else:
            target = Values(several=True, allow_unlabeled=True)
            y = _as_numeric_targets(cells)

    rows = read_rows(encoded, y, target=target, groups=groups, form="raw")
    target.adapt_to(rows.y[rows.labeled], rows.weights[rows.labeled])
    return rows


def _kind_of_target(cells: Array) -> Target:
    """Tell numbers from classes. A few whole numbers are classes."""
    values = set(cells[~is_missing(cells)].tolist())

    if all(isinstance(value, Real) for value in values):
        has_fractions = any(value % 1 for value in values)
        if has_fractions or len(values) > _MAX_CLASSES:
            return Values(allow_unlabeled=True)
    return Classes(allow_unlabeled=True)


def _as_numeric_targets(cells: Array) -> Array:
    """Return several targets as one matrix: numbers as they are, and classes as indicators."""
    blocks = []
    for column in cells.T:
        missing = is_missing(column)
        target = _kind_of_target(column)
        if isinstance(target, Values):
            blocks.append(target.read(column, len(column)))
            continue

        classes, codes = np.unique(column[~missing], return_inverse=True)
        indicators = np.full((len(column), len(classes)), np.nan)
        indicators[~missing] = np.eye(len(classes))[codes]
        if len(classes) == 2:
            indicators = indicators[:, 1]
        blocks.append(indicators)

    targets = np.column_stack(blocks)
    targets[np.isnan(targets).any(axis=1)] = np.nan
    return targets
