"""Whether privileged data and unlabelled rows help, and cross-validation with such rows."""

from sidelearn.model_selection._compare import compare_privileged, compare_unlabeled
from sidelearn.model_selection._curve import PrivilegedLearningCurve, privileged_learning_curve
from sidelearn.model_selection._importance import PrivilegedImportance, privileged_importance
from sidelearn.model_selection._labeled_kfold import LabeledKFold
from sidelearn.model_selection._results import PrivilegedComparison, UnlabeledComparison

__all__ = [
    "LabeledKFold",
    "PrivilegedComparison",
    "PrivilegedImportance",
    "PrivilegedLearningCurve",
    "UnlabeledComparison",
    "compare_privileged",
    "compare_unlabeled",
    "privileged_importance",
    "privileged_learning_curve",
]
