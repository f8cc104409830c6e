"""Keeping each row's privileged values out of the fitted members.

A kernel model with a coefficient for each row can be solved for its targets, and a teacher's
targets are functions of each row's privileged values. So there are three safeguards.

1. A privileged column that ``X`` does not predict on held-out rows reaches no built-in member.
2. Soft targets get noise. Let r be the part of the targets that neither ``X`` nor the label
   predicts, and s the largest share of a privileged column's variance that r explains. With noise
   e of the same covariance as r, the mix ``sqrt(b / s) r + sqrt(1 - b / s) e`` explains only b.
   The smoothest functions of ``X`` are exempt, so that a student's fit of those does not change.
   After Burridge, "Information Preserving Statistical Obfuscation".
3. A model that estimates the privileged columns has a low rank, or rounded coefficients.
"""

import numpy as np
from scipy.linalg import orth

from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import KernelAverage
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.scaling import RobustScaler, Standardizer, VaryingColumns
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array
from sidelearn.synergy._learners.gaussian_process import N_CENTERS
from sidelearn.synergy._learners.kernels import KernelComponents
from sidelearn.synergy._training import TrainingSet

_MIN_EVIDENCE = 3.0  # the held-out R² times the rows, which a column of noise seldom reaches
_MAX_TESTED_ROWS = 500  # enough to show an R² of 1%

# b. An unlabelled row has no label beside its target, so noise costs a student more there.
_REVEALED_IF_LABELED = 0.1
_REVEALED_IF_UNLABELED = 0.2
_ROWS_PER_FUNCTION = 8  # so that the exempt functions hold an eighth of r's variance
_MAX_FUNCTIONS = 100  # which bounds the time of their decomposition
_RANK_TOLERANCE = 1e-8  # a smaller singular value, as a share of the largest, is rounding error

_MAX_RANK_SHARE = 1 / 3  # of the rows; a transfer of higher rank memorises them
_MIN_UNPREDICTED = 1e-12  # a share of variance, by which we divide


def scaled_privileged(rows: Rows) -> Array:
    """Return ``X_priv`` robustly scaled, with a missing value at its column's median."""
    scaler = RobustScaler().fit(rows.X_priv, rows.sample_weight)
    return np.nan_to_num(scaler.transform(rows.X_priv))


def _standardized_privileged(rows: Rows) -> Array:
    V = scaled_privileged(rows)
    return Standardizer().fit(V).transform(V)


# 1. Columns that X does not predict


def predictability(rows: Rows) -> Array:
    """Return each privileged column's held-out R² on ``X``, or 0 where that may be chance."""
    measured_weights = np.where(rows.measured, rows.weights, 0.0)
    sample, _ = subsample(measured_weights, _MAX_TESTED_ROWS)
    rows = rows[sample]
    if len(rows) <= _MIN_EVIDENCE:
        return np.zeros(rows.X_priv.shape[1])

    Z = VaryingColumns(RobustScaler()).fit(rows.X).transform(rows.X)
    V = _standardized_privileged(rows)
    problem = Problem.of(rows, Z, V)

    held_out = KernelAverage().fit_held_out(problem)
    by_kernels = 1 - np.mean((held_out - V) ** 2, axis=0)
    ridge = TunedRidge(clip=False).fit(Z, V, problem.weights, problem.row_groups)
    r2 = np.fmax(by_kernels, ridge.held_out_r2_)

    varies = V.any(axis=0)
    is_clear = r2 * rows.count_groups() > _MIN_EVIDENCE
    return np.where(varies & is_clear, r2, 0)


def _unpredicted(training: TrainingSet) -> Array:
    """Return the share of variance that ``X`` leaves in each privileged column that it predicts."""
    r2 = training.profile.priv_r2
    return np.maximum(1 - r2[r2 > 0], _MIN_UNPREDICTED)


# 2. Noise in the soft targets


def mask(targets: Array, rows: Rows, training: TrainingSet) -> Array:
    """Return the soft targets of some rows, with noise if their student will be kept.

    The rows have a scaled ``X``. Labelled and unlabelled ones reveal different amounts.
    """
    if not training.is_final:
        return targets

    masked = targets.copy()
    limits = [
        (rows.labeled, _REVEALED_IF_LABELED),
        (~rows.labeled, _REVEALED_IF_UNLABELED),
    ]
    for part, limit in limits:
        if part.any():
            masked[part] = _mask_part(targets[part], rows[part], limit, training)
    return masked


def _mask_part(targets: Array, rows: Rows, limit: float, training: TrainingSet) -> Array:
    """Return targets that reveal no more than the ``limit`` b."""
    residuals, explained = _disclosure(targets, rows)
    revealed = np.minimum(explained, _unpredicted(training)).max()  # s
    if revealed <= limit:
        return targets

    kept = limit / revealed
    added = np.sqrt(1 - kept) * _noise_like(residuals)
    removed = (1 - np.sqrt(kept)) * residuals
    change = added - removed

    smooth = _smooth_basis(rows)
    change -= smooth @ (smooth.T @ change)
    return targets + change


def _disclosure(targets: Array, rows: Rows) -> tuple[Array, Array]:
    """Return r, and the share of each privileged column's variance that it explains."""
    V = _standardized_privileged(rows)
    Y = np.empty((len(rows), 0))
    if rows.labeled.all():
        Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)

    # Take out of the labels, the targets and V what X predicts.
    columns = np.hstack([Y, targets, V])
    columns -= KernelAverage("rbf").fit_held_out(Problem.of(rows, rows.X, columns))

    # Take out of the last two what is left of the labels.
    of_labels, rest = np.hsplit(columns, [Y.shape[1]])
    coef = np.linalg.lstsq(of_labels, rest, rcond=None)[0]
    rest -= of_labels @ coef
    residuals, of_privileged = np.hsplit(rest, [targets.shape[1]])

    # Regress what is left of V on r.
    basis = orth(residuals, _RANK_TOLERANCE)
    errors = of_privileged - basis @ (basis.T @ of_privileged)
    freedom = max(len(rows) - basis.shape[1], 1)
    unexplained = (errors**2).sum(axis=0) / freedom
    return residuals, np.mean(of_privileged**2, axis=0) - unexplained


def _smooth_basis(rows: Rows) -> Array:
    """Return orthonormal columns that span a constant and the leading kernel components."""
    n_functions = np.clip(rows.count_groups() // _ROWS_PER_FUNCTION, 1, _MAX_FUNCTIONS)
    components = KernelComponents(n_functions).fit(rows.X, rows.weights)

    functions = np.column_stack([np.ones(len(rows)), components.transform(rows.X)])
    return orth(functions, _RANK_TOLERANCE)


def _noise_like(residuals: Array) -> Array:
    """Return normal noise with the covariance of the residuals."""
    # Whoever holds the model knows its random_state, and could subtract noise drawn from that.
    seed = np.packbits(residuals[:, 0] > 0).tolist()
    white = np.random.default_rng(seed).normal(size=residuals.shape)

    _, sizes, axes = np.linalg.svd(residuals, full_matrices=False)
    along_axes = white @ axes.T * sizes
    return along_axes @ axes / np.sqrt(len(residuals))


# 3. The rank of a transfer


def safe_rank(rows: Rows, training: TrainingSet) -> int:
    """Return how many functions of ``X`` a transfer may fit to the privileged values of rows.

    k functions on n rows reveal the share k / n of the variance that ``X`` leaves unpredicted.
    """
    share = _REVEALED_IF_LABELED / _unpredicted(training).max()
    rank = min(share, _MAX_RANK_SHARE) * rows.count_groups()
    return int(np.clip(rank, 1, N_CENTERS))
