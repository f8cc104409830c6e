"""``X_priv`` as numbers, for the estimators other than Synergy.

Its rows must match those of ``X``, and NaN stands for "not measured". The user's
``priv_transformer`` is fitted to all rows, or to the labelled ones if it learns from ``y``.
"""

from enum import Enum

import numpy as np
from sklearn.utils import check_array

from sidelearn._solvers.arrays import or_ones
from sidelearn._typing import Array, Data
from sidelearn._validation import features


class Privileged(Enum):
    """``X_priv=Privileged.WITHHELD`` fits without privileged features, and without a warning."""

    WITHHELD = "withheld"


def as_table(X_priv: Data) -> Data:
    """Return ``X_priv`` with two dimensions: a data frame as it is, and else an array."""
    X_priv = features.with_plain_types(X_priv, "X_priv")
    if hasattr(X_priv, "to_frame") and len(X_priv.shape) == 1:
        # A nameless polars column would pass for saved row numbers.
        return X_priv.to_frame("priv0") if X_priv.name == "" else X_priv.to_frame()
    if hasattr(X_priv, "columns"):
        return X_priv
    table = features.as_cells(X_priv)
    if table.ndim not in (1, 2):
        raise ValueError(
            f"X_priv has shape {table.shape}. Pass a table with one row for each row of X: "
            "the values themselves, not the names of columns."
        )
    return table[:, None] if table.ndim == 1 else table


def column_names(table: Data) -> list[str]:
    columns = features.column_labels(table)
    has_names = columns and all(isinstance(name, str) and name for name in columns)
    return columns if has_names else [f"priv{k}" for k in range(table.shape[1])]


def check_alignment(X_priv: Data, X: Data, y: Data, n_rows: int) -> Data:
    """Return ``X_priv`` as a two-dimensional table, having checked that its rows match."""
    table = as_table(X_priv)
    # scikit-learn slices fit arguments by position, and passes one of another length whole.
    features.check_length("X_priv", table.shape[0], n_rows)
    name, reference = ("X", X) if hasattr(X, "iloc") else ("y", y)
    indexed = hasattr(table, "iloc") and hasattr(reference, "iloc")
    if indexed and not table.index.equals(reference.index):
        raise ValueError(
            f"The index of X_priv differs from that of {name}, so its rows may be in another "
            f"order. Pass X_priv.loc[{name}.index] to match them by label, or X_priv.to_numpy() "
            "if they already match by position."
        )
    return table


def as_numbers(table: Data) -> Array:
    """Return a table of privileged features as floats, with NaN for what is missing."""
    table = as_table(table)
    if table.shape[1] == 0:
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")
    remedy = "Pass priv_transformer=sidelearn.TableEncoder(), or drop the column."
    values = features.with_typed_numbers(table, "X_priv", remedy, {}, is_fit=True)
    return check_array(values, dtype=float, order="C", ensure_all_finite=False, input_name="X_priv")


def measured_means(priv: Array, weights: Array | None) -> Array:
    """Return each column's weighted mean over the rows that have it."""
    counted = or_ones(weights, len(priv))[:, None] * ~np.isnan(priv)
    totals = counted.sum(axis=0)
    return (counted / np.where(totals > 0, totals, 1) * np.nan_to_num(priv)).sum(axis=0)


def check_privileged_columns(table: Data, expected: list[str]) -> None:
    """Require a later ``X_priv`` to have the columns of fit. An array needs only as many."""
    names = features.respelled_names(column_names(table), expected)
    if len(names) != len(expected) or (hasattr(table, "columns") and names != expected):
        raise ValueError(f"X_priv has the columns {names}. Pass those of fit, {expected}.")
