"""An ELM's C and output weights, from the summary of its rows."""

from typing import Any, NamedTuple

import numpy as np

from sidelearn._data.parameters import check_grid
from sidelearn._data.splits import represented_weights
from sidelearn._solvers.arrays import class_scores
from sidelearn._solvers.ridge import (
    RidgePath,
    by_spectrum,
    default_Cs,
    held_out_error,
    least_error,
    primal_path,
    ridge_path,
    variation,
)
from sidelearn._typing import Array, Grid
from sidelearn.elm._layers import hidden_features
from sidelearn.elm._summary import Encoder, Summary


class Solution(NamedTuple):
    """The ridge regression on the hidden layer, at the chosen C."""

    C: float
    coef: Array  # (targets, units)
    held_out: Array  # outputs for the summary's sampled rows, by fits without them


class Folds(NamedTuple):
    """Folds of all rows that keep groups or copies whole."""

    sums: list[Array]  # as in a summary, for each fold
    of_sample: Array  # the fold of each of the summary's sampled rows


def solve(
    layer: Any, encode: Encoder, summary: Summary, C: Grid, units: Array | None, folds: Folds | None
) -> Solution:
    """Choose C, and solve.

    While the sample is all rows, C has the least leave-one-out error, with each of the ``units``
    left out whole. Beyond, it has the least error on the ``folds`` if there are any, and else by
    generalised cross-validation.
    """
    X = summary["X"]
    weights = summary["weights"]
    sums = summary["sums"]
    T = encode(summary["y"])
    H = hidden_features(layer, X if summary["single"] else X.astype(np.float64))
    width = summary["width"]
    if sums is None:
        Cs = np.unique(check_grid(C, "C", default_Cs(variation(H, weights))))
        path = ridge_path(H, T, weights, Cs, units)
    else:
        deviations = np.maximum(sums.diagonal() - sums[-1] * (sums[-1] / sums[-1, -1]), 0)
        deviations *= deviations > 1e-14 * sums.diagonal()
        Cs = np.unique(check_grid(C, "C", default_Cs(deviations[:width].sum(), summary["single"])))
        path = primal_path(*_normal_equations(sums, width), H, T, weights, Cs, units)

    held_out = path.held_out
    if is_complete(summary):
        errors = held_out_error(held_out, T, weights)
    else:
        if folds is None:
            residuals = (
                _squared_errors(path.coef, sums) / _kept_freedom(path, summary)[:, None] ** 2
            )
        else:
            residuals, held_out = _cross_validate(folds, sums, H, Cs)
        errors = (residuals / np.where(deviations > 0, deviations, np.inf)[width:-1]).mean(axis=1)
    best = least_error(errors)
    return Solution(float(Cs[best]), path.coef[best].T.copy(), held_out[best])


def is_complete(summary: Summary) -> bool:
    """Tell whether the sample still holds every row."""
    return summary["n_rows"] == len(summary["y"])


def calibration_weights(summary: Summary) -> Array:
    """Return the weight that each sampled row of a classifier stands for."""
    if is_complete(summary):
        return summary["weights"]
    total = summary["sums"][-1, -1]
    signed = summary["sums"][-1, summary["width"] : -1]  # each class's weight less all others'
    totals = np.maximum(total + class_scores(signed[None])[0], 0) / 2
    return represented_weights(summary["keys"], summary["weights"], summary["y"], totals)


def _normal_equations(sums: Array, width: int) -> tuple[Array, Array]:
    return sums[:width, :width], sums[:width, width:-1]


def _squared_errors(coef: Array, sums: Array) -> Array:
    """Return by C and target the weighted squared error on the rows that ``sums`` covers."""
    width = coef.shape[1]
    gram, moments = _normal_equations(sums, width)
    return sums.diagonal()[width:-1] - (coef * (2 * moments - gram @ coef)).sum(axis=1)


def _kept_freedom(path: RidgePath, summary: Summary) -> Array:
    """Return by C the share of Kish's effective number of rows that the fit leaves free."""
    n_effective = (summary["sums"][-1, -1] / summary["weight_norm"]) ** 2
    return np.maximum(1 - path.freedom / n_effective, 1e-6)


def _cross_validate(folds: Folds, total: Array, H: Array, Cs: Array) -> tuple[Array, Array]:
    """Return by C the held-out squared errors, and the held-out outputs of the sampled rows."""
    width = H.shape[1]
    errors = np.zeros((len(Cs), len(total) - width - 1))
    held_out = np.empty((len(Cs), len(H), errors.shape[1]))
    for k, sums in enumerate(folds.sums):
        coef = by_spectrum(*_normal_equations(total - sums, width), H[:0], Cs)[0]
        errors += _squared_errors(coef, sums)
        held_out[:, folds.of_sample == k] = H[folds.of_sample == k] @ coef
    return errors, held_out
