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
from sidelearn._learners.kernels import KernelAverage, KernelComponents
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.scaling import RobustScaler, Standardizer, VaryingColumns
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array
from sidelearn.synergy._learners.gaussian_process import N_CENTERS
from sidelearn.synergy._training import TrainingSet

_MIN_EVIDENCE = 3.0  # the held-out R² times the rows, which a column of noise seldom reaches
# b. An unlabelled row has no label beside its target, so noise costs a student more there.
_REVEALED_IF_LABELED = 0.1
_REVEALED_IF_UNLABELED = 0.2
_MAX_TESTED_ROWS = 500
_ROWS_PER_FUNCTION = 8  # so that the exempt functions hold an eighth of r's variance
_MAX_FUNCTIONS = 100
_MAX_RANK_SHARE = 1 / 3  # of the rows; a transfer of higher rank memorises them


def scaled_privileged(rows: Rows) -> Array:
    """Return ``X_priv`` robustly scaled, with a gap at its column's median."""
    return np.nan_to_num(RobustScaler().fit(rows.X_priv, rows.sample_weight).transform(rows.X_priv))


def predictability(rows: Rows) -> Array:
    """Return each privileged column's held-out R² on ``X``, or 0 where that may be chance."""
    rows = rows[subsample(rows.weights * rows.measured, _MAX_TESTED_ROWS)[0]]
    if len(rows) <= _MIN_EVIDENCE:
        return np.zeros(rows.X_priv.shape[1])
    V = _standardized_privileged(rows)
    problem = Problem.of(rows, VaryingColumns(RobustScaler()).fit(rows.X).transform(rows.X), V)
    by_kernels = 1 - np.mean((KernelAverage().fit_held_out(problem) - V) ** 2, axis=0)
    by_ridge = TunedRidge(clip=False).fit(*problem[:3], problem.row_groups).held_out_r2_
    r2 = np.fmax(by_kernels, by_ridge) * V.any(axis=0)
    return np.where(r2 * rows.count_groups() > _MIN_EVIDENCE, r2, 0)


def mask(targets: Array, rows: Rows, training: TrainingSet) -> Array:
    """Return the soft targets of some rows, with noise if their student will be kept.

    The rows have a scaled ``X``. Labelled and unlabelled ones reveal different amounts.
    """
    if not training.is_final:
        return targets
    masked = targets.copy()
    limits = [(rows.labeled, _REVEALED_IF_LABELED), (~rows.labeled, _REVEALED_IF_UNLABELED)]
    for part, limit in limits:
        if not part.any():
            continue
        residuals, explained = _disclosure(targets[part], rows[part])
        revealed = np.minimum(explained, _unpredicted(training)).max()
        if revealed > limit:
            kept = limit / revealed
            change = np.sqrt(1 - kept) * _noise_like(residuals) - (1 - np.sqrt(kept)) * residuals
            smooth = _smooth_basis(rows[part])
            masked[part] += change - smooth @ (smooth.T @ change)
    return masked


def safe_rank(rows: Rows, training: TrainingSet) -> int:
    """Return how many functions of ``X`` a transfer may fit to the privileged values of rows.

    k functions on n rows reveal the share k / n of the variance that ``X`` leaves unpredicted.
    """
    share = min(_REVEALED_IF_LABELED / _unpredicted(training).max(), _MAX_RANK_SHARE)
    return int(np.clip(share * rows.count_groups(), 1, N_CENTERS))


def _unpredicted(training: TrainingSet) -> Array:
    """Return the share of variance that ``X`` leaves in each privileged column that it predicts."""
    r2 = training.profile.priv_r2
    return np.maximum(1 - r2[r2 > 0], 1e-12)


def _disclosure(targets: Array, rows: Rows) -> tuple[Array, Array]:
    """Return r, and the share of each privileged column's variance that it explains."""
    V = _standardized_privileged(rows)
    Y = V[:, :0]
    if rows.labeled.all():
        Y = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    columns = np.hstack([Y, targets, V])
    columns -= KernelAverage("rbf").fit_held_out(Problem.of(rows, rows.X, columns))
    Y, rest = np.split(columns, [Y.shape[1]], axis=1)
    rest -= Y @ np.linalg.lstsq(Y, rest, rcond=None)[0]
    residuals, V = np.split(rest, [targets.shape[1]], axis=1)
    U = orth(residuals, 1e-8)
    unexplained = ((V - U @ (U.T @ V)) ** 2).sum(axis=0) / max(len(V) - U.shape[1], 1)
    return residuals, np.mean(V**2, axis=0) - unexplained


def _smooth_basis(rows: Rows) -> Array:
    """Return orthonormal columns that span a constant and the leading kernel components."""
    count = np.clip(rows.count_groups() // _ROWS_PER_FUNCTION, 1, _MAX_FUNCTIONS)
    components = KernelComponents(count).fit(rows.X, rows.weights)
    return orth(np.column_stack([np.ones(len(rows)), components.transform(rows.X)]), 1e-8)


def _noise_like(residuals: Array) -> Array:
    """Return normal noise with the covariance of the residuals."""
    # Whoever holds the model knows its random_state, and could subtract noise drawn from that.
    rng = np.random.default_rng(np.packbits(residuals[:, 0] > 0).tolist())
    _, sizes, axes = np.linalg.svd(residuals, full_matrices=False)
    return (rng.normal(size=residuals.shape) @ axes.T * sizes) @ axes / np.sqrt(len(residuals))


def _standardized_privileged(rows: Rows) -> Array:
    V = scaled_privileged(rows)
    return Standardizer().fit(V).transform(V)
