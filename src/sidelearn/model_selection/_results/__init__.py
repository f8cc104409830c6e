"""The results of the comparisons: their tables, verdicts and plots.

Each is a `Report`, which prints as its ``_tables`` followed by its ``_conclusions``.
"""

from sidelearn.model_selection._results.calibration import CalibrationLines
from sidelearn.model_selection._results.comparison import (
    Comparison,
    PrivilegedComparison,
    UnlabeledComparison,
)
from sidelearn.model_selection._results.importance import PrivilegedImportance
from sidelearn.model_selection._results.learning_curve import PrivilegedLearningCurve
from sidelearn.model_selection._results.subgroups import SubgroupScores

__all__ = [
    "CalibrationLines",
    "Comparison",
    "PrivilegedComparison",
    "PrivilegedImportance",
    "PrivilegedLearningCurve",
    "SubgroupScores",
    "UnlabeledComparison",
]
