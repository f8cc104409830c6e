"""From a raw table to numbers."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from sidelearn._checks.features import check_features, densify, refuse_times
from sidelearn._checks.targets import plain_spelling, warn_of_respellings
from sidelearn._core.base import Estimator
from sidelearn._math.sparse import column_counts, fullest_columns
from sidelearn._tables.columns import as_floats, as_texts, column_kind, split_columns
from sidelearn._typing import Array, Data

_MAX_CATEGORIES = 50  # of a column; the rarest beyond share one indicator
_MAX_SPARSE_COLUMNS = 1000  # the fullest, that a wider sparse matrix keeps as they are
_SPARSE_COMPONENTS = 200  # that stand for all its columns


class TableEncoder(Estimator):
    """Turns a table with text, categories and gaps into a dense array of floats.

    Numbers come first, then an indicator for each category. With ``fill``, a gap takes its
    column's median and an indicator of its own, or is a category. Without, it stays NaN, and
    the number of indicators then depends on the rows transformed.
    """

    def __init__(self, name: str = "X", *, fill: bool = True) -> None:
        self.name = name
        self.fill = fill

    def fit(self, table: Data) -> Self:
        self.kinds_ = None
        self.reduction_ = None
        if sparse.issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS:
            table = check_features(table, as_stored=True)
            counts = column_counts(table)
            self.fullest_ = fullest_columns(table, _MAX_SPARSE_COLUMNS)
            self.used_ = np.flatnonzero(counts > 1) if (counts > 1).sum() > 1 else self.fullest_
            n_components = min(_SPARSE_COMPONENTS, table.shape[0], len(self.used_))
            self.reduction_ = TruncatedSVD(n_components, n_iter=2, random_state=0).fit(
                table[:, self.used_]
            )
        elif not _is_numeric(table):
            self.kinds_ = [column_kind(column) for column in split_columns(table, self.name)]
            if set(self.kinds_) == {"ids"}:
                raise ValueError(
                    f"{self.name} has no column to learn from. Add numbers or categories."
                )
        self.titles_ = [str(title) for title in getattr(table, "columns", range(table.shape[1]))]
        numbers, texts = self._split(table)
        self.medians_ = None
        if self.fill and numbers.size:
            self.medians_ = (
                SimpleImputer(strategy="median", keep_empty_features=True).fit(numbers).statistics_
            )
            self.with_gaps_ = np.isnan(numbers).any(axis=0)
        self.one_hot_ = None
        if texts:
            one_hot = OneHotEncoder(
                handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=False
            )
            self.one_hot_ = one_hot.set_output(transform="default").fit(
                np.column_stack(list(texts.values()))
            )
        return self

    def transform(self, table: Data) -> Array:
        numbers, texts = self._split(table)
        parts = [numbers]
        if self.medians_ is not None:
            gaps = np.isnan(numbers)
            parts = [np.where(gaps, self.medians_, numbers), gaps[:, self.with_gaps_]]
        if self.one_hot_ is not None:
            self._warn_of_unseen_respellings(texts)
            cells = np.column_stack(list(texts.values()))
            indicators = self.one_hot_.transform(cells)
            if not self.fill:
                widths = [min(len(known), _MAX_CATEGORIES) for known in self.one_hot_.categories_]
                gaps = np.repeat(cells == "", widths, axis=1)
                of_gap = (gaps & (indicators > 0)).any(axis=0)  # the gaps' own category
                indicators = np.where(gaps, np.nan, indicators)[:, ~of_gap]
            parts.append(indicators)
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the name of each column that `transform` gives, with ``fill``."""
        titles = np.array(self.titles_ if input_features is None else input_features, dtype=object)
        kinds = np.array(self.kinds_ or ["number"] * len(titles))
        names = list(titles[kinds == "number"])
        if self.reduction_ is not None:
            components = [f"component {k}" for k in range(len(self.reduction_.components_))]
            names = [*titles[self.fullest_], *components]
        if self.medians_ is not None:
            names += [f"{names[k]} is missing" for k in np.flatnonzero(self.with_gaps_)]
        if self.one_hot_ is not None:
            names += list(self.one_hot_.get_feature_names_out(titles[kinds == "category"]))
        return np.array(names, dtype=object)

    def _split(self, table: Data) -> tuple[Array, dict[str, Array]]:
        """Return the numeric columns, and by label those of categories."""
        if self.reduction_ is not None:
            table = sparse.csr_matrix(check_features(table, as_stored=True), dtype=np.float64)
            components = np.asarray(self.reduction_.transform(table[:, self.used_]))
            return np.hstack([table[:, self.fullest_].toarray(), components]), {}
        if self.kinds_ is None and _is_numeric(table):
            options = {"ensure_all_finite": "allow-nan", "input_name": self.name}
            return check_array(densify(table), dtype=np.float64, order="C", **options), {}
        columns = split_columns(densify(table), self.name)
        kinds = list(zip(columns, self.kinds_ or ["number"] * len(columns), strict=True))
        numbers = [as_floats(column) for column, kind in kinds if kind == "number"]
        texts = {column.label: as_texts(column) for column, kind in kinds if kind == "category"}
        return np.column_stack([np.empty((table.shape[0], 0)), *numbers]), texts

    def _warn_of_unseen_respellings(self, texts: dict[str, Array]) -> None:
        assert self.one_hot_ is not None
        for (label, cells), known in zip(texts.items(), self.one_hot_.categories_, strict=True):
            spellings = {plain_spelling(text): text for text in known}
            for text in set(cells) - set(known):
                warn_of_respellings(
                    [spellings.get(plain_spelling(text)), text], label, "categories"
                )


def _is_numeric(table: Data) -> bool:
    return not hasattr(table, "columns") and table.dtype.kind in "biufc"


def as_raw_table(X: Data) -> Data:
    """Return a table as it is, a sparse matrix as CSR, and anything else as an array."""
    if hasattr(X, "columns"):
        check_array(np.empty(X.shape, dtype=bool), input_name="X")  # refuses an empty one
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, dtype=object)  # numbers beside text stay numbers
    refuse_times(X, "X")
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
