"""Small steps on arrays, which all packages use."""

from sidelearn._solvers.arrays.decompositions import (
    MAX_CHOLESKY_ROWS,
    add_to_diagonal,
    eigh,
    lower_root,
    shrinkage,
    solve_definite,
)
from sidelearn._solvers.arrays.moments import (
    column_moments,
    column_quantiles,
    far_offsets,
    measured_moments,
    merge_moments,
)
from sidelearn._solvers.arrays.optional import as_columns, or_ones, take
from sidelearn._solvers.arrays.scores import class_scores, safe_log, signed_targets, spread_columns
from sidelearn._solvers.arrays.tables import (
    column_counts,
    densify,
    full_columns,
    fullest_columns,
    has_nan,
    is_mostly_zero,
    join_columns,
    join_rows,
    stored_values,
    without_columns,
)

__all__ = [
    "MAX_CHOLESKY_ROWS",
    "add_to_diagonal",
    "as_columns",
    "class_scores",
    "column_counts",
    "column_moments",
    "column_quantiles",
    "densify",
    "eigh",
    "far_offsets",
    "full_columns",
    "fullest_columns",
    "has_nan",
    "is_mostly_zero",
    "join_columns",
    "join_rows",
    "lower_root",
    "measured_moments",
    "merge_moments",
    "or_ones",
    "safe_log",
    "shrinkage",
    "signed_targets",
    "solve_definite",
    "spread_columns",
    "stored_values",
    "take",
    "without_columns",
]
