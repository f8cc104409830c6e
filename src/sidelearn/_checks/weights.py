"""Checks of the weights of rows and of classes."""

from collections.abc import Mapping

import numpy as np
from sklearn.utils import check_array

from sidelearn._checks.features import (
    check_length,
    gather,
    is_clean,
    missing_as_nan,
    with_plain_types,
)
from sidelearn._checks.numbers import read_numbers
from sidelearn._checks.spelling import known_spellings, texts_in
from sidelearn._typing import Array, ClassWeight, Data


def check_sample_weight(
    sample_weight: Data, n_rows: int, *, ignored: Array | None = None
) -> Array | None:
    """Return non-negative float weights, or None where none were given.

    The rows that are marked as ``ignored`` get 0, and need not have a weight.
    """
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.asarray(with_plain_types(gather(sample_weight)))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}. Pass one number per row.")
    check_length("sample_weight", len(weights), n_rows)
    if weights.dtype.kind in "OU":
        weights, _ = read_numbers(missing_as_nan(weights), "sample_weight", "Pass numbers.")
    if ignored is not None:
        weights = np.where(ignored, 0.0, weights)
    if not is_clean(weights, ndim=1):
        weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values. Use 0 to leave a row out.")
    return weights


def or_ones(weights: Array | None, n_rows: int) -> Array:
    return np.ones(n_rows) if weights is None else weights


def class_factors(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """Return the weight of each class, given the total sample weight that each has."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        return totals.sum() / present.sum() / np.where(present, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict by class, not {class_weight!r}."
        )
    names = classes.tolist()
    spellings = known_spellings(texts_in(class_weight), texts_in(names))
    class_weight = {spellings.get(key, key): weight for key, weight in class_weight.items()}
    unknown = [key for key in class_weight if key not in names]
    # A fold can lack a class, so a spare key is a mistake only if a class goes without.
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names}. Use those.")
    factors = np.array([class_weight.get(name, 1.0) for name in names], dtype=float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, but is {class_weight}.")
    return factors


def require_weight(total: float) -> None:
    if not total:
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")


def require_two_weighted_classes(totals: Array) -> None:
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "sample_weight and class_weight leave only one class with any weight. Give a "
            "positive weight to rows of at least two classes."
        )
