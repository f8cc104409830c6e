"""The training data of a fit.

`read_rows` checks the arguments of ``fit`` once. The `Rows` that it returns keep ``X``, ``y``,
``X_priv``, the weights, the groups and the splits aligned through every later selection of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from sidelearn._solvers.arrays import has_nan, or_ones, take
from sidelearn._splitting.copies import find_copies, is_aggregated
from sidelearn._splitting.splits import (
    DEFAULT_FOLDS,
    check_cv,
    fold_count,
    inner_splits,
    restrict_cv,
)
from sidelearn._targets.base import Target
from sidelearn._targets.values import Values
from sidelearn._typing import Array, ClassWeight, Data, Splits
from sidelearn._validation import features, labels, privileged
from sidelearn._validation.class_labels import as_declared
from sidelearn._validation.features import (
    Formats,
    check_length,
    count_rows,
    take_rows,
    with_plain_types,
)
from sidelearn._validation.privileged import Privileged

_MAX_ADDED_ROWS = 4000  # when the rows of a frequency table are repeated by their counts


@dataclass(frozen=True)
class Header:
    """What holds for all rows alike: the names of the columns, and how they were read."""

    feature_names: Array | None = None
    priv_columns: list[str] = field(default_factory=list)  # as the user gave them
    priv_names: list[str] = field(default_factory=list)  # after the transformer
    priv_transformer: Any = None
    priv_readings: dict[str, str] = field(default_factory=dict)  # by column, in a few words
    formats: Formats = field(default_factory=dict)  # of the numbers that X has as text
    n_given: int = 0  # the number of rows that were passed to fit; 0 in an inner fit


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked training data. Index it with row numbers or a mask to get some of the rows.

    Attributes
    ----------
    X : table of shape (n_rows, n_features)
    y : ndarray
        As ``target`` read it: positions among the classes, say, with -1 for no label.
    X_priv : table of shape (n_rows, n_privileged)
        It has no columns where there are no privileged features.
    sample_weight, groups : ndarray of shape (n_rows,) or None
        Groups are integers.
    target : Target
        What ``y`` means.
    class_weights : ndarray of shape (n_classes,) or None
    cv : int, splitter or list of splits
        How to split these rows. Indexing renumbers a list.
    copies : ndarray of shape (n_rows,) or None
        The same number for the copies of a row, once `with_copies` has looked for them.
    sources : ndarray of shape (n_rows,) or None
        The given row that each row comes from, if blank rows were left out or a frequency table
        was `repeated_by_counts`.
    given_X : table of shape (n_rows, n_given_features) or None
        ``X`` before any scaling, if ``cv`` is a splitter, which may read it.
    """

    X: Data
    y: Array
    X_priv: Data
    sample_weight: Array | None = None
    groups: Array | None = None
    target: Target = field(default_factory=Values)
    class_weights: Array | None = None
    cv: Any = DEFAULT_FOLDS
    header: Header = Header()
    copies: Array | None = None
    sources: Array | None = None
    given_X: Data = None

    @classmethod
    def from_arrays(cls, X: Data, y: Array, **fields: Any) -> Self:
        """Return rows without privileged features, from arrays that are already checked."""
        return cls(X, y, X_priv=np.empty((len(y), 0)), **fields)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> Self:
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)

        given_X = None
        if self.given_X is not None:
            given_X = take_rows(self.given_X, rows)

        return replace(
            self,
            X=take_rows(self.X, rows),
            y=take_rows(self.y, rows),
            X_priv=take_rows(self.X_priv, rows),
            sample_weight=take(self.sample_weight, rows),
            groups=take(self.groups, rows),
            cv=restrict_cv(self.cv, rows, len(self)),
            copies=take(self.copies, rows),
            sources=take(self.sources, rows),
            given_X=given_X,
        )

    @property
    def classes(self) -> Any:
        return self.target.classes

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for any other kind of target."""
        if self.classes is None:
            return 0
        return len(self.classes)

    @property
    def labeled(self) -> Array:
        return self.target.is_labeled(self.y)

    @property
    def labels(self) -> Array:
        return self.target.as_given(self.y)

    @property
    def labels_with_missing(self) -> Array:
        return self.target.with_missing(self.y)

    @property
    def split_labels(self) -> Array:
        """What a splitter gets as ``y``: the labels, or the strata if they have several parts."""
        if self.y.ndim > 1:
            return self.strata
        return as_declared(self.labels)

    @property
    def strata(self) -> Array:
        return self.target.strata(self.y)

    @property
    def weights(self) -> Array:
        """Each row's sample weight, times the weight of its class where it has one."""
        weights = or_ones(self.sample_weight, len(self))
        if self.class_weights is None:
            return weights

        factors = np.append(self.class_weights, 1.0)  # the last is for the code -1, no label
        return weights * factors[self.y]

    @property
    def is_weighted(self) -> bool:
        return self.sample_weight is not None or self.class_weights is not None

    @property
    def has_privileged(self) -> bool:
        return self.X_priv.shape[1] > 0

    @property
    def measured(self) -> Array:
        """Whether each row has any value in a numeric ``X_priv``."""
        return np.count_nonzero(~np.isnan(self.X_priv), axis=1) > 0

    def with_features(self, X: Data) -> Self:
        """Return the same rows as a child estimator sees them: ``X``, and nothing privileged."""
        return replace(self, X=X, X_priv=np.empty((len(self), 0)))

    def with_plain_folds(self, default: int = DEFAULT_FOLDS) -> Self:
        """Keep ``cv`` only if it is a number. A splitter nested in itself may not work."""
        return replace(self, cv=fold_count(self.cv, default))

    def with_class_weight(self, class_weight: ClassWeight) -> Self:
        """Apply the ``class_weight`` parameter, for which "balanced" refers to these rows."""
        if class_weight is None:
            return replace(self, class_weights=None)

        labeled = self.labeled
        totals = np.bincount(self.y[labeled], take(self.sample_weight, labeled), self.n_classes)
        factors = labels.class_factors(class_weight, self.classes, totals)
        return replace(self, class_weights=factors)

    def repeated_by_counts(self) -> Self:
        """Repeat the labelled rows of a frequency table by their counts.

        Holding out such a row whole would remove all samples of its kind and outcome. Where the
        counts are very large, each repeat stands for several samples.
        """
        counts = self.sample_weight
        if counts is None or self.groups is not None or isinstance(self.cv, list):
            return self

        counted = self.labeled & (counts > 0)
        are_whole = not (counts % 1).any()
        if not are_whole or len(np.unique(counts[counted])) < 2:
            return self

        known = self[counted]
        if not is_aggregated(known.X, known.X_priv, known.y):
            return self

        further = np.where(counted, counts - 1, 0)
        share = min(1, _MAX_ADDED_ROWS / further.sum())
        repeats = 1 + np.round(share * further).astype(int)
        sources = np.repeat(np.arange(len(self)), repeats)

        repeated = self[sources]
        if self.sources is None:
            repeated = replace(repeated, sources=sources)

        weights = (counts / repeats)[sources]
        if (weights == 1).all():
            return replace(repeated, sample_weight=None)
        return replace(repeated, sample_weight=weights)

    def by_given_row(self, values: Array) -> Array:
        """Return of a value for each of these rows, one for each row that the user gave.

        A blank row, which was left out, repeats the value of a neighbour.
        """
        if self.sources is None:
            return values

        n_given = self.header.n_given or len(self)
        positions = np.searchsorted(self.sources, np.arange(n_given))
        return values[np.minimum(positions, len(self) - 1)]

    def without_labels(self, rows: Array) -> Self:
        """Return the same rows with the labels of some withheld."""
        y = self.y.copy()
        y[rows] = self.target.missing
        return replace(self, y=y)

    def groups_or_copies(self) -> Array | None:
        """Return what must be held out together: the groups, or else the copies of a row."""
        if self.groups is not None:
            return self.groups
        if self.copies is None:
            return find_copies(self.X, self.y)

        _, first, codes = np.unique(self.copies, return_index=True, return_inverse=True)
        if len(first) == len(self):
            return None
        return first[codes]

    def with_copies(self) -> Self:
        """Find the copies once, for all subsets and transformations of these rows."""
        copies = np.arange(len(self))
        if self.groups is not None:
            return replace(self, copies=copies)

        for side in (self.labeled, ~self.labeled):
            part = np.flatnonzero(side & (self.weights > 0))
            if not len(part):
                continue

            found = self[part].groups_or_copies()
            if found is not None:
                copies[part] = part[found]
        return replace(self, copies=copies)

    def group_codes(self) -> Array:
        """Number the independent rows from 0: a group, or a row with its copies, has one number."""
        groups = self.groups_or_copies()
        if groups is None:
            return np.arange(len(self))
        return np.unique(groups, return_inverse=True)[1]

    def count_groups(self) -> int:
        return int(self.group_codes().max(initial=-1)) + 1

    def splits(self) -> Splits:
        """Return the (train, test) row numbers that ``cv`` gives."""
        copies = None
        if self.groups is None and isinstance(self.cv, int):
            copies = self.groups_or_copies()

        cv = self.cv
        if hasattr(cv, "split"):
            X = self.X if self.given_X is None else self.given_X
            cv = cv.split(X, self.split_labels, self.groups)
        return inner_splits(cv, self.X, self.strata, self.groups, copies)


def read_rows(
    X: Data,
    y: Data,
    *,
    target: Target,
    X_priv: Data = None,
    sample_weight: Data = None,
    groups: Data = None,
    cv: Any = None,
    class_weight: ClassWeight = None,
    encode_privileged: Callable[[Rows], Rows] | None = None,
    allow_nan: bool = False,
    form: Literal["compact", "stored", "raw"] = "compact",
    needs_dense: str | None = None,
    is_part: bool = False,
) -> Rows:
    """Check the arguments of a fit. Those not described here are the estimators' own.

    A blank row, which has no value in ``X``, ``X_priv`` or ``y``, is left out; among raw rows it
    gets weight 0.

    Parameters
    ----------
    target : Target
        Reads ``y``.
    allow_nan : bool
        Whether ``X`` may have missing values.
    form : {"compact", "stored", "raw"}
        ``X`` becomes float64, and dense unless it is large and mostly zeros; or stays any numeric
        array or sparse matrix; or, like ``X_priv``, stays the table that the user holds.
    encode_privileged : callable, optional
        Returns the rows with their ``X_priv`` as numbers.
    needs_dense : str, optional
        Names a part of the estimator that takes no sparse rows.
    is_part : bool
        Whether these are only some rows of the fit, which may then all have weight 0.
    """
    X_checked, header = _read_features(X, form, needs_dense, is_part)
    n_rows = header.n_given
    labels.refuse_other_order(X, y=y, sample_weight=sample_weight, groups=groups)

    has_privileged = X_priv is not None and X_priv is not Privileged.WITHHELD
    if has_privileged:
        X_priv = privileged.check_alignment(X_priv, X, y, n_rows)
    else:
        X_priv = np.empty((n_rows, 0))

    y, blank = _read_target(target, y, X_checked, X_priv)
    rows = Rows(
        X=X_checked,
        y=y,
        X_priv=X_priv,
        sample_weight=labels.check_sample_weight(sample_weight, n_rows, ignored=blank),
        groups=labels.check_groups(groups, n_rows, ignored=blank),
        target=target,
        cv=restrict_cv(check_cv(cv), np.arange(n_rows), n_rows),
        header=header,
    )
    if hasattr(rows.cv, "split"):
        is_frame = hasattr(X, "columns") and not features.is_lazy(X)
        rows = replace(rows, given_X=with_plain_types(X) if is_frame else X_checked)

    if blank.any():
        if form == "raw":  # its readers refer to rows by their given positions
            rows = replace(rows, sample_weight=rows.weights * ~blank)
        else:
            rows = replace(rows[~blank], sources=np.flatnonzero(~blank))

    if form != "raw" and not allow_nan:
        features.refuse_missing(rows.X, features.column_labels(X))
    if is_part:
        return rows

    labels.require_weight(rows.weights.sum())
    rows = rows.with_class_weight(class_weight)
    _require_usable_labels(rows)

    if has_privileged and encode_privileged is not None:
        rows = encode_privileged(rows)
    return rows.repeated_by_counts()


def _read_features(
    X: Data,
    form: str,
    needs_dense: str | None,
    is_part: bool,
) -> tuple[Data, Header]:
    """Return ``X`` in the ``form`` that `read_rows` describes, and how its columns were read."""
    if form == "raw":
        table = with_plain_types(X)
        if not hasattr(X, "columns"):
            [table] = indexable(table)
        return table, Header(n_given=count_rows(table))

    formats: Formats = {}
    checked = features.check_features(
        X,
        as_stored=form == "stored" or sparse.issparse(X),
        allow_nan=True,
        formats=formats,
        is_fit=not is_part,  # all parts of a fit must be read alike
    )
    if form == "compact" and sparse.issparse(X):
        checked = features.sparse_or_dense(checked, needs_dense)

    names = features.feature_names(X)
    return checked, Header(names, formats=formats, n_given=count_rows(checked))


def _require_usable_labels(rows: Rows) -> None:
    labeled = rows.labeled
    if rows.groups is not None and np.ptp(rows.groups[labeled]) == 0:
        raise ValueError(
            "groups puts all labelled rows in one group, so none can be held out. Omit it, or "
            "label rows of other groups."
        )
    rows.target.require_weights(rows.y[labeled], rows.weights[labeled])


def _read_target(target: Target, y: Data, X: Data, X_priv: Data) -> tuple[Array, Array]:
    """Return ``y`` as numbers, and the mask of the blank rows: those with no label and no value."""
    n_rows = count_rows(X)
    if target.allow_unlabeled:
        values = target.read(y, n_rows)
        return values, features.blank_among(~target.is_labeled(values), X, X_priv)

    blank = _blank_rows(y, X, X_priv)
    if not blank.any():
        return target.read(y, n_rows), blank

    kept = np.flatnonzero(~blank)
    values = target.read(take_rows(labels.given_target(y), kept), len(kept))
    return values[np.cumsum(~blank) - 1], blank  # a blank row's entry is never used


def _blank_rows(y: Data, *tables: Data) -> Array:
    """Mark the rows with no value in any argument, unless all are so."""
    blank = features.blank_among(np.ones(count_rows(tables[0]), dtype=bool), *tables)
    if blank.any():
        y = labels.given_target(y)
        check_length("y", count_rows(y), len(blank))
        blank = features.blank_among(blank, y)
    return blank & ~blank.all()


def without_blank_rows(
    X: Array, titles: list[Any], by_row: dict[str, Data]
) -> tuple[Array, dict[str, Data]]:
    """Drop the blank rows from ``X`` and its other arguments, for a fit that reads them in parts.

    ``X`` was checked but for NaN, which is refused in any other row.
    """
    if not has_nan(X):
        return X, by_row

    kept = np.flatnonzero(~_blank_rows(by_row["y"], X))
    features.refuse_missing(X[kept], titles)

    shortened = dict(by_row)
    for name, argument in by_row.items():
        if np.ndim(argument):
            vector = with_plain_types(argument)
            check_length(name, count_rows(vector), len(X))
            shortened[name] = take_rows(vector, kept)
    return X[kept], shortened
