"""The tests that can be bought: their prices, and their columns of ``X_priv`` as numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator

from sidelearn._base.rows import Rows
from sidelearn._meta.all_features import FeatureJoiner
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation.features import blank_among, column_labels, take_rows
from sidelearn._validation.privileged import column_names

Tests: TypeAlias = Mapping[Any, float | tuple[float, Sequence[Any]]] | None

ALL_COLUMNS = "X_priv"  # the name of the one test that there is by default


class PricedTests(Part):
    """The ``tests`` parameter, checked against the columns of ``X_priv``.

    Attributes
    ----------
    names : list
    prices : ndarray of shape (n_tests,)
    columns : list of list of int
        Each test's columns of ``X_priv``.
    encoders : list of FeatureJoiner
        What turns each test's columns into numbers.
    owners : ndarray of int
        For each of those numbers, its test.
    """

    encoders: list[FeatureJoiner]
    owners: Array

    def __init__(self, names: list[Any], prices: Array, columns: list[list[int]]) -> None:
        self.names = names
        self.prices = prices
        self.columns = columns

    def fit_encode(self, estimator: Any, rows: Rows) -> Array:
        """Learn to encode ``X_priv``, and return that of the rows, with NaN for a missing value."""
        if len(self.names) > 1:  # its priv_transformer would mix the columns of several tests
            estimator = BaseEstimator()

        self.encoders = []
        blocks = []
        for columns in self.columns:
            part = replace(rows, X_priv=_take_columns(rows.X_priv, columns))
            encoder = FeatureJoiner()
            block = np.array(encoder.fit_encode(estimator, part), dtype=float)
            block[~_may_have_value(part.X_priv, encoder)] = np.nan

            self.encoders.append(encoder)
            blocks.append(block)

        widths = [block.shape[1] for block in blocks]
        self.owners = np.repeat(np.arange(len(blocks)), widths)
        return np.hstack(blocks)

    def encode(self, X_priv: Data) -> Array:
        V = np.full((X_priv.shape[0], len(self.owners)), np.nan)
        for test, (columns, encoder) in enumerate(zip(self.columns, self.encoders, strict=True)):
            table = _take_columns(X_priv, columns)
            given = np.flatnonzero(_may_have_value(table, encoder))
            if len(given):
                V[np.ix_(given, self.owners == test)] = encoder.encode(take_rows(table, given))
        return V

    def have_results(self, V: Array) -> Array:
        """Tell by row and test whether any of its encoded columns has a value."""
        is_owner = self.owners[:, None] == np.arange(len(self.names))
        return ~np.isnan(V) @ is_owner

    def only_bought(self, X_priv: Data, bought: Array) -> Data:
        """Return a copy of the table in which each test is blank where it was not ``bought``."""
        is_kept = np.empty(X_priv.shape, dtype=bool)
        for test, columns in enumerate(self.columns):
            is_kept[:, columns] = bought[:, [test]]

        if isinstance(X_priv, np.ndarray):
            if X_priv.dtype.kind not in "fiub":
                X_priv = X_priv.astype(object)
            return np.where(is_kept, X_priv, np.nan)
        if hasattr(X_priv, "iloc"):
            return X_priv.where(is_kept)

        frame = nw.from_native(X_priv, eager_only=True)
        for name, kept in zip(frame.columns, is_kept.T, strict=True):
            mask = nw.new_series(name, kept, backend=frame.implementation)
            frame = frame.with_columns(nw.when(mask).then(nw.col(name)).alias(name))
        return frame.to_native()

    def without_encoders(self) -> "PricedTests":
        """Return the names and prices alone. The encoders know privileged categories and words."""
        return PricedTests(self.names, self.prices, self.columns)


def read_tests(tests: Tests, X_priv: Data) -> PricedTests:
    """Check the ``tests`` parameter. Each column of ``X_priv`` must be in exactly one test."""
    titles = column_names(X_priv)
    if tests is None:
        return PricedTests([ALL_COLUMNS], np.ones(1), [list(range(len(titles)))])

    if not (isinstance(tests, Mapping) or hasattr(tests, "iloc")) or not len(tests):
        raise ValueError(
            "tests must be None, or a dict from each column of X_priv to its price, or from a "
            f"test's name to (price, columns). It is {tests!r}."
        )

    names = []
    prices = []
    columns = []
    owners: dict[int, Any] = {}
    for name, entry in tests.items():
        price, labels = _read_entry(name, entry)
        positions = [_position(label, name, X_priv) for label in labels]

        for position in positions:
            if position in owners:
                raise ValueError(
                    f"tests has the column {titles[position]!r} in both {owners[position]!r} and "
                    f"{name!r}. Put it in one test."
                )
            owners[position] = name

        names.append(name)
        prices.append(price)
        columns.append(sorted(positions))

    unpriced = [title for position, title in enumerate(titles) if position not in owners]
    if unpriced:
        raise ValueError(
            f"tests has no price for the columns {unpriced} of X_priv. Put each in a test, or drop "
            "it. A column that every row has belongs in X."
        )
    return PricedTests(names, np.array(prices), columns)


def describe_tests(tests: Tests) -> dict[str, tuple[float, list[str]]] | None:
    """Return the parameter in plain types, which later changes to it leave as they are."""
    if tests is None:
        return None

    description = {}
    for name, entry in tests.items():
        price, labels = _read_entry(name, entry)
        description[str(name)] = (price, [str(label) for label in labels])
    return description


def _read_entry(name: Any, entry: Any) -> tuple[float, list[Any]]:
    """Return a test's price, and the labels of its columns."""
    price = entry
    labels = [name]
    if isinstance(entry, tuple | list) and len(entry) == 2:
        price = entry[0]
        labels = np.atleast_1d(np.array(entry[1], dtype=object)).tolist()

    is_number = isinstance(price, Real) and not isinstance(price, bool)
    if not (is_number and 0 <= price < np.inf):
        raise ValueError(
            f"The price of the test {name!r} must be a number of at least 0, not {price!r}. In "
            "tests, give each test a price, or a pair (price, columns)."
        )
    if not labels:
        raise ValueError(f"The test {name!r} has no columns. Name its columns of X_priv in tests.")
    return float(price), labels


def _position(label: Any, test: Any, X_priv: Data) -> int:
    """Find a column by its label, its name, or else its position."""
    titles = column_names(X_priv)
    for known in (column_labels(X_priv), titles):
        if label in known:
            return known.index(label)

    if isinstance(label, Integral) and 0 <= int(label) < len(titles):
        return int(label)
    raise ValueError(
        f"The test {test!r} has the column {label!r}, which X_priv lacks. In tests, use its "
        f"columns {titles}."
    )


def _take_columns(table: Data, columns: list[int]) -> Data:
    if len(columns) == table.shape[1]:
        return table
    if isinstance(table, np.ndarray):
        return table[:, columns]
    if hasattr(table, "iloc"):
        return table.iloc[:, columns]
    return nw.from_native(table, eager_only=True)[:, columns].to_native()


def _may_have_value(table: Data, encoder: FeatureJoiner) -> Array:
    """Mark the rows to encode. A user's transformer, unlike ours, may fill in a blank row."""
    rows = np.ones(table.shape[0], dtype=bool)
    if encoder.transformer is None:
        return rows
    return ~blank_among(rows, table)
