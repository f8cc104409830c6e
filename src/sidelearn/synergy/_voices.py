"""Fitted members, as the blend hears them: each gives answers, and names their source."""

from typing import Any, TypeAlias

from sidelearn._core.base import Estimator
from sidelearn._data.targets import Coding, Source, Target
from sidelearn._learners.base import Learner
from sidelearn._learners.guard import Guard
from sidelearn._typing import Array, Data


class Question:
    """Some rows to answer, raw and encoded. What several members make of them is made once."""

    def __init__(self, table: Data, X: Array) -> None:
        self.table = table
        self.X = X
        self._held: dict[Guard | None, tuple[Array, Any]] = {None: (X, 0.0)}
        self._features: dict[tuple[Guard | None, Any], Array] = {}

    def held(self, guard: Guard | None) -> tuple[Array, Any]:
        """Return the rows as a guard holds them, and what its lines add."""
        if guard is not None and guard not in self._held:
            self._held[guard] = guard.hold(self.X)
        return self._held[guard]

    def features(self, guard: Guard | None, transformer: Any) -> Array:
        key = (guard, transformer)
        if key not in self._features:
            self._features[key] = transformer.transform(self.held(guard)[0])
        return self._features[key]


class Rule(Estimator):
    """A fitted learner, between the transformer that gives its features and its targets' coding."""

    source: Source = "learner"
    reads_raw = False

    def __init__(
        self, features: Any, learner: Learner, coding: Coding, guard: Guard | None = None
    ) -> None:
        self.features = features
        self.learner = learner
        self.coding = coding
        self.guard = guard

    @property
    def model(self) -> "Rule":
        return self

    def answer(self, question: Question) -> Array:
        Z = question.features(self.guard, self.features)
        answers = self.coding.decode(self.learner.predict(Z))
        if self.guard is None:
            return answers
        return self.guard.bound(answers) + question.held(self.guard)[1]

    def compact(self) -> "Rule":
        return Rule(self.features, self.learner.compact(), self.coding, self.guard)

    def predict(self, X: Array) -> Array:
        """Return for encoded rows the target, or an uncalibrated score for each class."""
        answers = self.answer(Question(None, X))
        return answers[:, 0] if answers.shape[1] == 1 else answers


class Guest(Estimator):
    """A fitted scikit-learn estimator, which reads the raw table or the encoded one."""

    def __init__(
        self,
        model: Any,
        target: Target,
        reads_raw: bool = False,
        source: Source = "foreign",
        guard: Guard | None = None,
    ) -> None:
        self.model = model
        self.target = target
        self.reads_raw = reads_raw
        self.source = source
        self.guard = guard

    def compact(self) -> "Guest":
        return self

    def answer(self, question: Question) -> Array:
        rows = question.table if self.reads_raw else question.X
        if self.guard is None:
            return self.target.predictions_of(self.model, rows)
        held, rise = question.held(self.guard)
        if self.source == "ours":
            return self.guard.bound(self.target.predictions_of(self.model, held)) + rise
        # The user's estimator sees the rows as they are, and follows a line by itself.
        return self.guard.bound(self.target.predictions_of(self.model, rows), rise)


Voice: TypeAlias = Rule | Guest
