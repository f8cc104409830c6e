"""Fitted members, as the blend hears them: each gives answers, and names their source."""

from typing import Any, TypeAlias

from sidelearn._core.base import Estimator
from sidelearn._core.targets.base import Coding, Source, Target
from sidelearn._learners.base import Learner
from sidelearn._learners.guard import Guard
from sidelearn._typing import Array, Data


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

    def answer(self, table: Data, X: Array) -> Array:
        if self.guard is None:
            return self._unguarded(X)
        held, rise = self.guard.hold(X)
        return self.guard.bound(self._unguarded(held)) + rise

    def compact(self) -> "Rule":
        return Rule(self.features, self.learner.compact(), self.coding, self.guard)

    def _unguarded(self, X: Array) -> Array:
        return self.coding.decode(self.learner.predict(self.features.transform(X)))

    def predict(self, X: Array) -> Array:
        """Return for encoded rows the target, or an uncalibrated score for each class."""
        answers = self.answer(None, X)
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

    def answer(self, table: Data, X: Array) -> Array:
        if self.guard is None:
            return self.target.answer(self.model, table if self.reads_raw else X)
        held, rise = self.guard.hold(X)
        if self.source == "ours":
            return self.guard.bound(self.target.answer(self.model, held)) + rise
        # The user's estimator sees the rows as they are, and follows a line by itself.
        return self.guard.bound(
            self.target.answer(self.model, table if self.reads_raw else X), rise
        )


Voice: TypeAlias = Rule | Guest
