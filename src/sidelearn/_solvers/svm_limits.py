"""When the SVM solver stops. These stand apart from `smo`, whose import loads numba."""

TOLERANCE = 1e-3  # on the optimality gap, as in libsvm
MAX_STEPS = 10_000_000
