"""Whether privileged data helps, and cross-validation with unlabelled rows."""

from sidelearn.model_selection._compare import compare_privileged, privileged_learning_curve
from sidelearn.model_selection._labeled_kfold import LabeledKFold
from sidelearn.model_selection._results import PrivilegedComparison, PrivilegedLearningCurve

__all__ = [
    "LabeledKFold",
    "PrivilegedComparison",
    "PrivilegedLearningCurve",
    "compare_privileged",
    "privileged_learning_curve",
]
