"""Whether privileged data and unlabelled rows help, and cross-validation with such rows."""

from sidelearn.model_selection._calibration import CalibrationLines
from sidelearn.model_selection._compare import compare_privileged, compare_unlabeled
from sidelearn.model_selection._curve import PrivilegedLearningCurve, privileged_learning_curve
from sidelearn.model_selection._importance import PrivilegedImportance, privileged_importance
from sidelearn.model_selection._labeled_kfold import LabeledKFold
from sidelearn.model_selection._results import PrivilegedComparison, UnlabeledComparison
from sidelearn.model_selection._subgroups import SubgroupScores

__all__ = [
    "CalibrationLines",
    "LabeledKFold",
    "PrivilegedComparison",
    "PrivilegedImportance",
    "PrivilegedLearningCurve",
    "SubgroupScores",
    "UnlabeledComparison",
    "compare_privileged",
    "compare_unlabeled",
    "privileged_importance",
    "privileged_learning_curve",
]
