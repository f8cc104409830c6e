"""Checks of ``X_priv``. Its rows must match those of ``X``, and NaN stands for "not measured"."""

from collections.abc import Mapping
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
    if features.is_dict_of_columns(X_priv):
        return features.as_raw_table(X_priv, "X_priv")

    X_priv = features.with_plain_types(X_priv, "X_priv")
    if hasattr(X_priv, "to_frame") and len(X_priv.shape) == 1:
        if X_priv.name == "":  # a nameless polars column would pass for saved row numbers
            return X_priv.to_frame("priv0")
        return X_priv.to_frame()
    if hasattr(X_priv, "columns"):
        return X_priv

    table = features.as_cells(X_priv)
    if table.ndim == 1:
        return table[:, None]
    if table.ndim != 2:
        raise ValueError(
            f"X_priv has shape {table.shape}. Pass a table with one row for each row of X: "
            "the values themselves, not the names of columns."
        )
    return table


def column_names(table: Data) -> list[str]:
    """Return the names of the columns if all have one, and else "priv0", "priv1" and so on."""
    columns = features.column_labels(table)
    if columns and all(isinstance(name, str) and name for name in columns):
        return columns
    return [f"priv{k}" for k in range(table.shape[1])]


def check_alignment(X_priv: Data, X: Data, y: Data, n_rows: int) -> Data:
    """Return ``X_priv`` as a two-dimensional table, having checked that its rows match."""
    table = as_table(X_priv)

    # scikit-learn slices fit arguments by position, and passes one of another length whole.
    features.check_length("X_priv", table.shape[0], n_rows)

    name, reference = "X", X
    if not hasattr(X, "iloc"):
        name, reference = "y", y

    both_indexed = _has_own_index(X_priv) and hasattr(reference, "iloc")
    if both_indexed and not table.index.equals(reference.index):
        raise ValueError(
            f"The index of X_priv differs from that of {name}, so its rows may be in another "
            f"order. Pass X_priv.loc[{name}.index] to match them by label, or X_priv.to_numpy() "
            "if they already match by position."
        )
    return table


def _has_own_index(X_priv: Data) -> bool:
    if isinstance(X_priv, Mapping):
        return any(hasattr(column, "iloc") for column in X_priv.values())
    return hasattr(X_priv, "iloc")


def as_numbers(table: Data) -> Array:
    """Return a table of privileged features as floats, with NaN for what is missing."""
    table = as_table(table)
    if table.shape[1] == 0:
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")

    values = features.with_typed_numbers(
        table,
        name="X_priv",
        remedy="Pass priv_transformer=sidelearn.TableEncoder(), or drop the column.",
        formats={},
        is_fit=True,
    )
    return check_array(values, dtype=float, order="C", ensure_all_finite=False, input_name="X_priv")


def measured_means(priv: Array, weights: Array | None) -> Array:
    """Return each column's weighted mean over the rows that have it, or 0 if none has."""
    cell_weights = np.where(np.isnan(priv), 0.0, or_ones(weights, len(priv))[:, None])
    totals = cell_weights.sum(axis=0)
    shares = cell_weights / np.where(totals > 0, totals, 1)
    return (shares * np.nan_to_num(priv)).sum(axis=0)


def check_privileged_columns(table: Data, expected: list[str]) -> None:
    """Require a new ``X_priv`` to have the columns of fit. An array needs only as many."""
    names = features.respelled_names(column_names(table), expected)
    has_other_names = hasattr(table, "columns") and names != expected
    if has_other_names or len(names) != len(expected):
        raise ValueError(f"X_priv has the columns {names}. Pass those of fit, {expected}.")
