"""What every kind of target knows."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._typing import Array, Data

# Takes a fitted model, test rows, their y and their weights. A row metric returns a value for each
# row, whose weighted mean is the score, and whose spread gives that mean's standard error.
Metric: TypeAlias = Callable[[Any, Data, Array, Array | None], Array]
# Where answers come from: a learner on coded columns, an estimator of ours, or one of the user's.
Source: TypeAlias = Literal["learner", "ours", "foreign"]


class Claims(NamedTuple):
    """For each row, a number that a model claimed and what came of it, to check its calibration."""

    claimed: Array
    happened: Array
    weights: Array  # that make up for outcomes which are not known
    titles: tuple[str, str]
    are_chances: bool = True


class Coding(Protocol):
    """Writes ``y`` as columns for a learner to regress, and reads the learner's output back."""

    def encode(self, y: Array) -> Array: ...

    def decode(self, Y: Array) -> Array: ...


class Calibration(Estimator):
    """Corrects a model's answers, given held-out ones. This base leaves them as they are."""

    def fit(self, answers: Array, y: Array, weights: Array) -> Self:
        return self

    def transform(self, answers: Array) -> Array:
        return answers


class Target(Estimator):
    """The meaning of ``y``. The rows of a fit carry one, and hold ``y`` as `read` returned it.

    An *answer* is what a model says of some rows, as a matrix with a line for each: the classes'
    probabilities, say, or one column of values. Answers can be averaged.
    """

    classes: Array | None = None
    marker: Any = None  # the label that, besides a missing one, marks an unlabelled row
    has_marked_rows = False
    # For amounts, the power of their mean that their variance grows with. 0 for any other target.
    variance_power = 0.0
    is_unbounded: ClassVar[bool] = False  # whether an answer is one number that could run away
    missing: ClassVar[float] = np.nan  # what `read` gives an unlabelled row
    has_scikit_learn_metrics: ClassVar[bool] = True
    own_metric: ClassVar[str]  # that of an estimator's ``score``
    loss_metric: ClassVar[str]  # the negated loss

    def read(self, y: Data, n_rows: int) -> Array:
        """Check the user's ``y``, and return it as numbers."""
        raise NotImplementedError

    def settle(self, y: Array, weights: Array) -> None:
        """Decide what depends on the labelled rows of positive weight, once they are known."""

    def is_labeled(self, y: Array) -> Array:
        return ~np.isnan(y if y.ndim == 1 else y[:, 0])

    def as_given(self, y: Array) -> Array:
        """Return ``y`` as the user wrote it. An unlabelled row's entry means nothing."""
        return y

    def with_gaps(self, y: Array) -> Array:
        """Return the same, with None or NaN for an unlabelled row."""
        return self.as_given(y)

    def strata(self, y: Array) -> Array:
        """Return for each row the integer that folds and samples keep in proportion."""
        return np.zeros(len(y), dtype=np.intp)

    def tally(self, y: Array) -> dict[str, int]:
        """Return the counts among labelled rows that a summary should show."""
        return {}

    def require_weights(self, y: Array, weights: Array) -> None:
        """Refuse weights of the labelled rows that leave nothing to learn."""
        if not weights.any():
            raise ValueError("Every labelled row has sample_weight zero. Give some a weight.")

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        """Return the coding that suits these labelled rows."""
        raise NotImplementedError

    def calibration(self, source: Source) -> Calibration:
        """Return an unfitted calibration for answers from this source."""
        return Calibration()

    def residuals(self, answers: Array, y: Array) -> Array:
        """Return a line for each row, whose squares sum to that row's loss."""
        raise NotImplementedError

    def losses(self, answers: Array, y: Array) -> Array:
        return (self.residuals(answers, y) ** 2).sum(axis=1)

    def is_complete(self, answers: Array) -> bool:
        """Tell whether answers have a loss as they are. Mere risks, for curves, have none."""
        return True

    def constant(self, y: Array, weights: Array) -> Array:
        """Return the one answer that suits these labelled rows best."""
        raise NotImplementedError

    def claims(self, answers: Array, given: Array, horizon: float | None = None) -> Claims:
        """Return what the answers claim of rows whose ``y`` is `as_given`."""
        titles = ("predicted target", "observed target")
        return Claims(answers[:, 0], given, np.ones(len(given)), titles, are_chances=False)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        """The metrics that are a mean over rows, by scikit-learn's name where it has one."""
        return {}

    @property
    def split_metrics(self) -> dict[str, Metric]:
        """The metrics that scikit-learn lacks, and that give one value for all rows."""
        return {}

    def check_estimator(self, estimator: Any, name: str) -> None:
        """Refuse an estimator of the user's that predicts another kind of target."""
        raise NotImplementedError

    def answer(self, model: Any, X: Data) -> Array:
        """Return the answers of a fitted scikit-learn estimator."""
        raise NotImplementedError
