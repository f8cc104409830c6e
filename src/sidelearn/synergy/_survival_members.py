"""The table of built-in members for times to an event."""

from sidelearn._learners.base import Learner
from sidelearn._learners.kernels import IndexKernels, WeightedKernels
from sidelearn._learners.linear import CoxAverage
from sidelearn.synergy import _survival_lessons as lessons
from sidelearn.synergy._entry import Member, Taught
from sidelearn.synergy._members import forest, has_teachable, student
from sidelearn.synergy._training import TrainingSet


def _cox(training: TrainingSet) -> Learner:
    return CoxAverage(lessons.times_of(training))


def _kernels(training: TrainingSet) -> Learner:
    return WeightedKernels("rbf", lessons.n_centers(training))


def _index_kernels(training: TrainingSet) -> Learner:
    return IndexKernels("rbf", lessons.n_centers(training))


SURVIVAL_MEMBERS = [
    Member("linear", Taught(_cox, lessons.by_outcomes)),
    Member("kernel_cox", Taught(_cox, lessons.by_outcomes_on_components)),
    Member("kernel", Taught(_kernels, lessons.by_own_curves)),
    Member("forest", Taught(forest, lessons.by_own_curves)),
    student("student", Taught(_kernels, lessons.by_teacher)),
    student("index_student", Taught(_index_kernels, lessons.by_teacher), has_teachable),
]
