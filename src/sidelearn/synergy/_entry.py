"""What the blend knows of a member."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from sidelearn._learners.base import Learner
from sidelearn.synergy._lessons import Lesson
from sidelearn.synergy._training import Supply, TrainingSet
from sidelearn.synergy._voices import Rule, Voice


def _usual_prior(supply: Supply) -> float:
    return 1.0


@dataclass(frozen=True)
class Member:
    """One entry of a blend.

    Attributes
    ----------
    name : str
    learn : callable
        Fits the member to a training set.
    needs : sequence of callable
        It joins a fit whose data meets all these conditions.
    prior : callable
        Gives its weight before its held-out errors are seen.
    privileged : {"hidden", "leans", "optional"}
        A member gets ``X_priv`` only if it says so here. If it "leans" on it, its prior is
        multiplied by the evidence that ``X_priv`` predicts ``y``. "optional" is for the user's
        estimators, which may be good without.
    takes_unlabeled : bool
        Whether it learns from unlabelled rows by itself, and not only through their ``X_priv``.
    """

    name: str
    learn: Callable[[TrainingSet], Voice]
    needs: Sequence[Callable[[Supply], bool]] = ()
    prior: Callable[[Supply], float] = _usual_prior
    privileged: Literal["hidden", "leans", "optional"] = "hidden"
    takes_unlabeled: bool = False

    def gets_privileged(self, supply: Supply) -> bool:
        return supply.privileged and self.privileged != "hidden"

    def gets_unlabeled(self, supply: Supply) -> bool:
        is_taught = self.privileged == "leans" and supply.unlabeled_privileged
        return is_taught or (self.takes_unlabeled and supply.unlabeled)

    def fit(self, training: TrainingSet) -> Voice:
        if self.privileged == "hidden":
            training = training.shared(TrainingSet.without_privileged)
        elif self.privileged == "leans":
            training = training.shared(TrainingSet.with_predictable_privileged)
        return self.learn(training)


@dataclass(frozen=True)
class Taught:
    """The usual way for a member to learn: a learner, and a way of teaching it."""

    learner: Callable[[TrainingSet], Learner]
    lesson: Callable[[TrainingSet], Lesson]

    def __call__(self, training: TrainingSet) -> Rule:
        features, problem, coding, guard = training.shared(self.lesson)
        return Rule(features, self.learner(training).fit(problem), coding, guard)
