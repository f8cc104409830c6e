"""What ``y`` means, so that code elsewhere need not ask whether it classifies or regresses.

A `Target` reads the user's ``y``, codes it as columns that a learner can regress, calibrates
predictions, and gives the loss and the metrics. The kinds of target are in `classes`, `values`
and `survival`.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from sidelearn._solvers.arrays import as_columns
from sidelearn._storage import Part
from sidelearn._typing import Array, Data

# Takes a fitted model, test rows, their y and their weights. A row metric returns a value for each
# row, whose weighted mean is the score, and whose spread gives that mean's standard error.
Metric: TypeAlias = Callable[[Any, Data, Array, Array | None], Array]
# What made a prediction: a learner on coded columns, an estimator of ours, or one of the user's.
Source: TypeAlias = Literal["learner", "ours", "foreign"]


class CalibrationData(NamedTuple):
    """Predicted and observed values side by side, each with a weight."""

    predicted: Array
    observed: Array
    weights: Array  # that make up for outcomes which are not known
    titles: tuple[str, str]
    are_chances: bool = True


class Coding(Protocol):
    """Writes ``y`` as columns for a learner to regress, and reads the learner's output back."""

    def encode(self, y: Array) -> Array: ...

    def decode(self, Y: Array) -> Array: ...


class Calibration(Part):
    """Corrects a model's predictions, given held-out ones. This base leaves them as they are."""

    def fit(self, predictions: Array, y: Array, weights: Array) -> Self:
        return self

    def transform(self, predictions: Array) -> Array:
        return predictions


class Target(Part):
    """The meaning of ``y``. The rows of a fit carry one, and hold ``y`` as `read` returned it.

    A *prediction* is what a model says of some rows, as a matrix with a line for each: the classes'
    probabilities, say, or one column of values. Predictions can be averaged.
    """

    classes: Array | None = None
    marker: Any = None  # the label that, besides a missing one, marks an unlabelled row
    allow_unlabeled = True
    # For amounts, the power of their mean that their variance grows with. 0 for any other target.
    variance_power = 0.0
    is_unbounded: ClassVar[bool] = False  # whether a prediction is one number that could run away
    missing: ClassVar[float] = np.nan  # what `read` gives an unlabelled row
    has_scikit_learn_metrics: ClassVar[bool] = True
    own_metric: ClassVar[str]  # that of an estimator's ``score``
    loss_metric: ClassVar[str]  # the negated loss

    def read(self, y: Data, n_rows: int) -> Array:
        """Check the user's ``y``, and return it as numbers."""
        raise NotImplementedError

    def adapt_to(self, y: Array, weights: Array) -> None:
        """Determine what depends on the labelled rows of positive weight, once they are known."""

    def with_features(self, y: Array, X: Array, weights: Array) -> Array:
        """Return ``y`` with whatever its loss must know of the encoded ``X``."""
        return y

    def is_labeled(self, y: Array) -> Array:
        return ~np.isnan(as_columns(y)[:, 0])

    def as_given(self, y: Array) -> Array:
        """Return ``y`` as the user wrote it. An unlabelled row's entry means nothing."""
        return y

    def with_missing(self, y: Array) -> Array:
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
        """Return an unfitted calibration for predictions from this source."""
        return Calibration()

    def residuals(self, predictions: Array, y: Array) -> Array:
        """Return a line for each row, whose squares sum to that row's loss."""
        raise NotImplementedError

    def losses(self, predictions: Array, y: Array) -> Array:
        """Return each row's loss."""
        residuals = self.residuals(predictions, y)
        return (residuals**2).sum(axis=1)

    def is_complete(self, predictions: Array) -> bool:
        """Tell whether predictions have a loss as they are. Mere risks, for curves, have none."""
        return True

    def constant(self, y: Array, weights: Array) -> Array:
        """Return the one prediction that suits these labelled rows best."""
        raise NotImplementedError

    def calibration_data(
        self,
        predictions: Array,
        given: Array,
        horizon: float | None = None,
        rows: Any = None,
    ) -> CalibrationData:
        """Pair the predictions with what was observed, from a ``y`` that is `as_given`."""
        return CalibrationData(
            predicted=predictions[:, 0],
            observed=given,
            weights=np.ones(len(given)),
            titles=("predicted target", "observed target"),
            are_chances=False,
        )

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

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return the predictions of a fitted scikit-learn estimator."""
        raise NotImplementedError
