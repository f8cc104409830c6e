"""The limits of the SVM solver. These stand apart from `smo`, whose import loads numba."""

TOLERANCE = 1e-3  # on the optimality gap, as in libsvm
MAX_STEPS = 10_000_000  # libsvm's limit too
PADDING = 32  # kernel rows are padded to a multiple of this, so vector loops have no remainder
