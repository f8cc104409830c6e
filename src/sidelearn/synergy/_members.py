"""The table of built-in members."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from sidelearn._data.rows import Header
from sidelearn._learners.base import Learner
from sidelearn._learners.gaussian_process import GaussianProcess, OnLogScale
from sidelearn._learners.kernels import IndexKernels, WeightedKernels
from sidelearn._learners.linear import LassoAverage
from sidelearn._learners.trees import Boosting, Forest
from sidelearn.synergy import _lessons as plain
from sidelearn.synergy import _privileged_lessons as privileged
from sidelearn.synergy._entry import Member, Taught
from sidelearn.synergy._teacher import linear_learner
from sidelearn.synergy._training import Supply, TrainingSet
from sidelearn.synergy._voices import Guest, Voice
from sidelearn.transductive._telm import TELMClassifier, TELMRegressor

N_TREES = 150
N_TREES_ON_SPLITS = 30  # enough to rank and calibrate a forest
_MANY_FOREST_ROWS = 300  # with more, trees are slower and agree better, so fewer are grown
# With fewer labels, boosting adds noise and no accuracy, and a teacher's effects of X_priv are too
# uncertain to average out. With more, a Gaussian process for the transfer is not worth its time.
MANY_LABELS = 200
_MAX_BOOSTED_CLASSES = 10  # each is boosted apart

# The learners


_process = TrainingSet.new_process


def _linear(training: TrainingSet) -> Learner:
    return linear_learner(training.rows)


def _lasso(training: TrainingSet) -> Learner:
    return LassoAverage()


def _kinds(training: TrainingSet) -> Any:
    """Name the kernels to try. RBF ones suffice for a teacher's answers, which are smooth."""
    is_student = training.rows.has_privileged
    return "rbf" if is_student and training.supply.unlabeled_privileged else "all"


def _kernels(training: TrainingSet) -> Learner:
    return WeightedKernels(_kinds(training))


def _index_kernels(training: TrainingSet) -> Learner:
    return IndexKernels()


def _quick_process(training: TrainingSet) -> Learner:
    """Return a Gaussian process for a teacher's smooth answers, whose shape few rows show."""
    return GaussianProcess(block_rows=170)


def forest(training: TrainingSet, *, extra: bool = False) -> Learner:
    n_trees = N_TREES if training.is_final else N_TREES_ON_SPLITS
    if len(training.rows) > _MANY_FOREST_ROWS:
        n_trees = n_trees * 2 // 3
    classify = training.rows.n_classes > 0
    return Forest(n_trees, classify=classify, extra=extra, random_state=training.seed)


def _extra_trees(training: TrainingSet) -> Learner:
    return forest(training, extra=True)


def _boosting(training: TrainingSet) -> Voice:
    loss: Any
    if training.supply.is_amount:
        loss, lesson = "poisson", plain.by_amounts
    else:
        loss, lesson = "log_loss" if training.rows.n_classes else "squared_error", plain.by_labels
    return Taught(lambda _: Boosting(loss, training.seed), lesson)(training)


def _log_process(training: TrainingSet) -> Learner:
    return OnLogScale(training.new_process())


def _telm(training: TrainingSet) -> Guest:
    """Fit a T-ELM, which learns from where the unlabelled rows lie.

    That adds little where over 1,000 rows have labels. A small layer then saves most of the time.
    """
    supply = training.supply
    n_hidden = 200 if supply.n_labels > 1000 else None
    if training.rows.n_classes:
        model: Any = TELMClassifier(n_hidden, unlabeled=None, random_state=training.seed)
    else:
        model = TELMRegressor(n_hidden, random_state=training.seed)
    model._fit_rows(replace(training.rows, header=Header()))
    return Guest(model, supply.target, source="ours", guard=training.shared(plain.guard_of))


# What they need

_is_wide = attrgetter("is_wide")
_is_amount = attrgetter("is_amount")
has_teachable = attrgetter("unlabeled_privileged")


def _has_no_classes(supply: Supply) -> bool:
    return supply.target.classes is None


def _has_untaught_rows(supply: Supply) -> bool:
    """Tell whether there are unlabelled rows, and no teacher to label them."""
    return supply.unlabeled and not (supply.unlabeled_privileged and supply.priv_r2.any())


def _has_many_labels(supply: Supply) -> bool:
    return supply.n_labels >= MANY_LABELS


def _has_few_labels(supply: Supply) -> bool:
    return not _has_many_labels(supply)


def _can_boost(supply: Supply) -> bool:
    classes = supply.target.classes
    return _has_many_labels(supply) and (classes is None or len(classes) <= _MAX_BOOSTED_CLASSES)


def _cannot_boost(supply: Supply) -> bool:
    return not _can_boost(supply)


def _student_prior(supply: Supply) -> float:
    """Favour a student where labels are few. With many, it seldom beats its untaught twin."""
    return 300 / max(supply.n_labels, 100)


def student(name: str, learn: Taught, *needs: Callable[[Supply], bool]) -> Member:
    return Member(name, learn, (attrgetter("privileged"), *needs), _student_prior, "leans")


MEMBERS = [
    Member("linear", Taught(_linear, plain.by_labels)),
    Member("standard_linear", Taught(_linear, plain.by_labels_unsquashed), [_has_no_classes]),
    Member("lasso", Taught(_lasso, plain.by_labels), [_is_wide]),
    Member("kernel", Taught(_kernels, plain.by_labels)),
    Member("index_kernel", Taught(_index_kernels, plain.by_labels)),
    Member("gaussian_process", Taught(_process, plain.by_labels_ranked)),
    Member("forest", Taught(forest, plain.by_labels), [_cannot_boost]),
    Member("boosting", _boosting, [_can_boost]),
    Member("log_gaussian_process", Taught(_log_process, plain.by_amounts_ranked), [_is_amount]),
    student("student", Taught(_kernels, privileged.by_teacher)),
    student("gaussian_student", Taught(_quick_process, privileged.by_teacher), _has_few_labels),
    student(
        "privileged_student",
        Taught(_kernels, privileged.by_blind_teacher),
        has_teachable,
        _has_few_labels,
    ),
    student(
        "averaged_student", Taught(_quick_process, privileged.by_mean_teacher), _has_many_labels
    ),
    student("transfer", Taught(_extra_trees, privileged.by_transfer), _has_few_labels),
    student("gaussian_transfer", Taught(_kernels, privileged.by_curved_transfer), _has_few_labels),
    Member("telm", _telm, [_has_untaught_rows], takes_unlabeled=True),
]
