"""Whether privileged data and unlabelled rows help, and cross-validation with such rows.

Start at `_compare`, which has the public functions. Each names some variants of a fit, its `_arms`.
`_study` trains and scores the arms on the same splits, `_statistics` tests their differences, and
`_results` reports them. `_policy_scorer` scores a two-stage model under its policy.
"""

from sidelearn.model_selection._compare import (
    compare_privileged,
    compare_unlabeled,
    privileged_importance,
    privileged_learning_curve,
)
from sidelearn.model_selection._labeled_kfold import LabeledKFold
from sidelearn.model_selection._policy_scorer import policy_scorer
from sidelearn.model_selection._results import (
    CalibrationLines,
    PrivilegedComparison,
    PrivilegedImportance,
    PrivilegedLearningCurve,
    SubgroupScores,
    UnlabeledComparison,
)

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
    "policy_scorer",
    "privileged_importance",
    "privileged_learning_curve",
]
