"""Checks and encoding of ``X_priv``."""

from enum import Enum
from typing import Any

import numpy as np
from sklearn.utils import check_array

from sidelearn._checks.features import (
    check_length,
    column_labels,
    densify,
    refuse_lazy,
    refuse_repeated_labels,
    respelled_names,
    with_plain_types,
    with_typed_numbers,
)
from sidelearn._checks.weights import or_ones
from sidelearn._typing import Array, Data


class Privileged(Enum):
    """``X_priv=Privileged.WITHHELD`` fits without privileged features, and without a warning."""

    WITHHELD = "withheld"


def check_new_privileged(X_priv: Data, expected: list[str], transformer: Any) -> Array:
    """Return other rows' privileged features, encoded as the training rows' were."""
    table = as_table(X_priv)
    names = respelled_names(column_names(table), list(expected))
    if len(names) != len(expected) or (hasattr(table, "columns") and names != expected):
        raise ValueError(f"X_priv has the columns {names}. Pass those of fit, {expected}.")
    return transform_privileged(table, transformer)


def check_alignment(X_priv: Data, X: Data, y: Data, n_rows: int) -> Data:
    """Return ``X_priv`` as a two-dimensional table, having checked that its rows match."""
    table = as_table(X_priv)
    # scikit-learn slices fit arguments by position, and passes one of another length whole.
    check_length("X_priv", table.shape[0], n_rows)
    name, reference = ("X", X) if hasattr(X, "iloc") else ("y", y)
    indexed = hasattr(table, "iloc") and hasattr(reference, "iloc")
    if indexed and not table.index.equals(reference.index):
        raise ValueError(
            f"The index of X_priv differs from that of {name}, so its rows may be in another "
            f"order. Pass X_priv.loc[{name}.index] to match them by label, or X_priv.to_numpy() "
            "if they already match by position."
        )
    return table


def as_table(X_priv: Data) -> Data:
    refuse_lazy(X_priv, "X_priv")
    X_priv = with_plain_types(X_priv)
    if hasattr(X_priv, "to_frame") and len(X_priv.shape) == 1:
        # A nameless polars column would pass for saved row numbers.
        return X_priv.to_frame("priv0") if X_priv.name == "" else X_priv.to_frame()
    if hasattr(X_priv, "columns"):
        return X_priv
    table = np.asarray(densify(X_priv))
    if table.dtype.kind == "U":
        table = np.asarray(X_priv, dtype=object)  # numbers beside text stay numbers
    if table.ndim not in (1, 2):
        raise ValueError(
            f"X_priv has shape {table.shape}. Pass a table with one row for each row of X: "
            "the values themselves, not the names of columns."
        )
    return table[:, None] if table.ndim == 1 else table


def column_names(table: Data) -> list[str]:
    columns = column_labels(table)
    if not (columns and all(isinstance(name, str) and name for name in columns)):
        return [f"priv{k}" for k in range(table.shape[1])]
    refuse_repeated_labels(columns, "X_priv")
    return columns


def transform_privileged(table: Data, transformer: Any) -> Array:
    """Return the features as numbers, through a fitted ``transformer``, if any."""
    values = as_numbers(table if transformer is None else transformer.transform(table))
    return check_array(values, ensure_all_finite="allow-nan", input_name="X_priv")


def measured_means(priv: Array, weights: Array | None) -> Array:
    """Return each column's weighted mean over the rows that have it."""
    counted = or_ones(weights, len(priv))[:, None] * ~np.isnan(priv)
    totals = counted.sum(axis=0)
    return (counted / np.where(totals > 0, totals, 1) * np.nan_to_num(priv)).sum(axis=0)


def as_numbers(table: Data) -> Array:
    """Return a table of privileged features as floats, with NaN for what is missing."""
    table = as_table(table)
    if table.shape[1] == 0:
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")
    remedy = (
        "Drop it, or encode it with priv_transformer, such as "
        "OneHotEncoder(handle_unknown='ignore')."
    )
    values = with_typed_numbers(table, "X_priv", remedy, {}, is_fit=True)
    return check_array(values, dtype=float, order="C", ensure_all_finite=False, input_name="X_priv")
