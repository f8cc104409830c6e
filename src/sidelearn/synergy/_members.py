"""The table of built-in members."""

from operator import attrgetter
from typing import Any

from sidelearn._core.children import fit_child
from sidelearn._learners.base import Learner
from sidelearn._learners.forest import Forest
from sidelearn._learners.kernel_average import KernelAverage
from sidelearn._learners.kernel_views import IndexKernels, WeightedKernels
from sidelearn._learners.logistic_average import LogisticAverage
from sidelearn.synergy._entry import Member, Taught
from sidelearn.synergy._lessons import (
    by_blind_teacher,
    by_labels,
    by_labels_unsquashed,
    by_teacher,
    by_transfer,
)
from sidelearn.synergy._training import Supply, TrainingSet
from sidelearn.synergy._voices import Guest
from sidelearn.transductive._telm import TELMClassifier
from sidelearn.transductive._telm_regressor import TELMRegressor

N_TREES = 200
N_TREES_ON_SPLITS = 40  # enough to rank and calibrate a forest


def _linear(training: TrainingSet) -> Learner:
    return LogisticAverage() if training.rows.n_classes == 2 else KernelAverage("linear")


def _kinds(training: TrainingSet) -> Any:
    """Name the kernels to try. RBF ones suffice for a teacher's answers, which are smooth."""
    is_student = training.rows.has_privileged
    return "rbf" if is_student and training.supply.unlabeled_privileged else "all"


def _kernels(training: TrainingSet) -> Learner:
    return WeightedKernels(_kinds(training))


def _index_kernels(training: TrainingSet) -> Learner:
    return IndexKernels(_kinds(training))


def _forest(training: TrainingSet, *, extra: bool = False) -> Learner:
    n_trees = N_TREES if training.is_final else N_TREES_ON_SPLITS
    classify = training.rows.n_classes > 0
    return Forest(n_trees, classify=classify, extra=extra, random_state=training.seed)


def _extra_trees(training: TrainingSet) -> Learner:
    return _forest(training, extra=True)


def _telm(training: TrainingSet) -> Guest:
    """Fit a T-ELM, which learns from where the unlabelled rows lie.

    That adds little where a teacher labels those rows, or where over 1,000 rows have labels. A
    small layer then saves most of the time.
    """
    supply = training.supply
    n_hidden = 300 if supply.unlabeled_privileged or supply.n_labels > 1000 else None
    if training.rows.n_classes:
        model: Any = TELMClassifier(n_hidden, unlabeled=None, random_state=training.seed)
    else:
        model = TELMRegressor(n_hidden, random_state=training.seed)
    return Guest(fit_child(model, training.rows), supply.target, source="ours")


def _has_no_classes(supply: Supply) -> bool:
    return supply.target.classes is None


def _student_prior(supply: Supply) -> float:
    """Count a student of unlabelled rows three times: it nearly always beats the others."""
    return 3.0 if supply.unlabeled_privileged else 1.0


def _student(name: str, learn: Taught, needs: str = "unlabeled_privileged") -> Member:
    return Member(name, learn, attrgetter(needs), _student_prior, privileged="leans")


MEMBERS = [
    Member("linear", Taught(_linear, by_labels)),
    Member("kernel", Taught(_kernels, by_labels)),
    Member("index_kernel", Taught(_index_kernels, by_labels)),
    Member("forest", Taught(_forest, by_labels)),
    Member("standard_linear", Taught(_linear, by_labels_unsquashed), _has_no_classes),
    Member(
        "transfer", Taught(_extra_trees, by_transfer), attrgetter("privileged"), privileged="leans"
    ),
    _student("student", Taught(_kernels, by_teacher), needs="privileged"),
    _student("index_student", Taught(_index_kernels, by_teacher)),
    _student("forest_student", Taught(_extra_trees, by_teacher)),
    _student("privileged_student", Taught(_kernels, by_blind_teacher)),
    Member("telm", _telm, attrgetter("unlabeled")),
]
