"""The fitted members of a blend, and the rows that they predict."""

from typing import Any, ClassVar, Self

from sidelearn._learners.base import Learner
from sidelearn._learners.guard import Guard
from sidelearn._storage import Part
from sidelearn._targets.base import Coding, Source, Target
from sidelearn._typing import Array, Data


class NewRows:
    """Some rows to predict, raw and encoded, with a cache of what several members compute."""

    def __init__(self, table: Data, X: Array) -> None:
        self.table = table
        self.X = X
        self._clipped: dict[Guard, tuple[Array, Array]] = {}
        self._features: dict[tuple[Guard | None, Any], Array] = {}

    def clipped(self, guard: Guard) -> tuple[Array, Array]:
        """Return the inputs clipped to the training range, and the linear extrapolation term."""
        if guard not in self._clipped:
            self._clipped[guard] = guard.clip_inputs(self.X)
        return self._clipped[guard]

    def features(self, guard: Guard | None, transformer: Any) -> Array:
        """Return the inputs, clipped if there is a guard, and then transformed."""
        key = (guard, transformer)
        if key not in self._features:
            X = self.X
            if guard is not None:
                X, _ = self.clipped(guard)
            self._features[key] = transformer.transform(X)
        return self._features[key]


class FittedMember(Part):
    """A built-in member: a transformer of ``X``, a learner, and the decoding of its outputs."""

    source: ClassVar[Source] = "learner"
    reads_raw = False

    def __init__(
        self,
        features: Any,
        learner: Learner,
        coding: Coding,
        guard: Guard | None = None,
    ) -> None:
        self.features = features
        self.learner = learner
        self.coding = coding
        self.guard = guard

    @property
    def model(self) -> Self:
        """What the user finds in ``estimators_``."""
        return self

    def predict(self, X: Array) -> Array:
        """Return for encoded rows the target, or an uncalibrated score for each class."""
        predictions = self.predict_rows(NewRows(table=None, X=X))
        if predictions.shape[1] == 1:
            return predictions[:, 0]
        return predictions

    def predict_rows(self, new: NewRows) -> Array:
        Z = new.features(self.guard, self.features)
        predictions = self.coding.decode(self.learner.predict(Z))
        if self.guard is None:
            return predictions

        _, extrapolation = new.clipped(self.guard)
        return self.guard.clip_predictions(predictions) + extrapolation

    def compact(self) -> "FittedMember":
        return FittedMember(self.features, self.learner.compact(), self.coding, self.guard)


class ExternalMember(Part):
    """A member that is a scikit-learn estimator: T-ELM, or one of the user's."""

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

    def predict_rows(self, new: NewRows) -> Array:
        X = new.X
        if self.reads_raw:
            X = new.table

        if self.guard is None:
            return self.target.predictions_of(self.model, X)

        clipped, extrapolation = new.clipped(self.guard)
        if self.source == "ours":
            predictions = self.target.predictions_of(self.model, clipped)
            return self.guard.clip_predictions(predictions) + extrapolation

        # The user's estimator sees the rows as they are, and may extrapolate by itself.
        predictions = self.target.predictions_of(self.model, X)
        return self.guard.clip_predictions(predictions, extrapolation)

    def compact(self) -> Self:
        return self
