"""The bias of a support vector machine between classes of few and unequally many rows.

A training row is more like itself than like a new row of its class, by some amount D of the kernel.
Take a pair of classes with n_a and n_b rows, whose dual coefficients each sum to S. Training rows
have decision values of +1 and -1, so new rows have about

    1 - D S / n_a    and    -1 + D S / n_b.

The boundary at 0 is then not half way between them, and the larger class takes rows from the
smaller. After Nakayama, Yata and Aoshima, "Support Vector Machine and Its Bias Correction in
High-Dimension, Low-Sample-Size Settings".

Calibration on held-out rows removes that bias, so it is corrected here only as far as most classes
are too small for that.
"""

import numpy as np
from sklearn.svm import SVC

from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import densify
from sidelearn._solvers.kernels import gram
from sidelearn._solvers.platt import caution_at
from sidelearn._typing import Array

_MAX_ROWS = 100  # of a class, from which D is measured
_MAX_BIAS = 0.9  # so that the boundary stays within the margin


def pair_biases(svc: SVC, rows: Rows) -> Array | float:
    """Return what to take off the decision value of each pair of classes, in libsvm's order."""
    _, codes, sizes = np.unique(rows.y, return_inverse=True, return_counts=True)
    share = caution_at(np.median(sizes))
    if not share or not np.ptp(sizes):
        return 0.0

    # Row b - 1 of class a's coefficients belongs to its machine against a later class b.
    first, second = np.triu_indices(len(sizes), 1)
    starts = np.cumsum(svc.n_support_) - svc.n_support_
    sums = np.add.reduceat(np.abs(densify(svc.dual_coef_)), starts, axis=1)
    S = sums[second - 1, first]

    D = _excess_self_similarity(rows.X, codes, svc.gamma)
    biases = D * S * (1 / sizes[second] - 1 / sizes[first]) / 2
    return share * biases.clip(-_MAX_BIAS, _MAX_BIAS)


def _excess_self_similarity(X: Array, codes: Array, gamma: float) -> float:
    """Return 1 less the mean RBF kernel between two rows of one class."""
    total = 0.0
    freedom = 0
    for code in np.flatnonzero(np.bincount(codes) > 1):
        members = np.flatnonzero(codes == code)
        members = members[:: 1 + len(members) // _MAX_ROWS]

        total += (1 - gram(X[members], gamma, np.float64)).sum() / len(members)
        freedom += len(members) - 1
    return total / freedom
