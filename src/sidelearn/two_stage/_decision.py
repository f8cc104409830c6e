"""What the user does with a prediction, and what that costs if it is wrong.

The decision is the action with the highest *utility score*: for a class, the logarithm of its
probability times the cost of missing it; for a number, its signed distance from the cutoff. A row's
*margin* is the lead of its best action. The smaller it is, the likelier a test changes that.
"""

from numbers import Real
from typing import Any

import numpy as np

from sidelearn._storage import Part
from sidelearn._typing import Array

_MIN_PROBABILITY = 1e-6  # which keeps a margin finite


class Decision(Part):
    """A rule from predictions to actions.

    Parameters
    ----------
    classify : bool
    cutoff : float or None
        The risk, or the value, from which the user acts.
    positive : int
        The code of the class whose risk that is.
    """

    def __init__(self, classify: bool, cutoff: float | None, positive: int = 1) -> None:
        self.classify = classify
        self.cutoff = cutoff
        self.positive = positive

    @property
    def is_estimate(self) -> bool:
        """Whether the prediction itself is used, and nothing is decided."""
        return not self.classify and self.cutoff is None

    @property
    def loss_name(self) -> str:
        if self.is_estimate:
            return "mean squared error"
        if self.classify and self.cutoff not in (None, 0.5):
            return "mean cost of wrong decisions"
        return "share of wrong decisions"

    def costs(self, n_classes: int) -> Array:
        """Return the cost of missing each class. They make acting best from the cutoff on."""
        if self.cutoff is None:
            return np.ones(n_classes)

        costs = np.full(2, 2 * self.cutoff)
        costs[self.positive] = 2 * (1 - self.cutoff)
        return costs

    def margins(self, predictions: Array) -> Array:
        if not self.classify:
            return np.abs(predictions[:, 0] - (self.cutoff or 0.0))

        costs = self.costs(predictions.shape[1])
        scores = np.log(predictions * costs + _MIN_PROBABILITY * costs.min())
        scores.sort(axis=1)
        return scores[:, -1] - scores[:, -2]

    def choose(self, predictions: Array) -> Array:
        """Return the code of the chosen class; for a number, 1 if it is above the cutoff."""
        if self.cutoff is None:
            return predictions.argmax(axis=1)
        if not self.classify:
            return (predictions[:, 0] > self.cutoff).astype(np.intp)

        acts = predictions[:, self.positive] >= self.cutoff
        return np.where(acts, self.positive, 1 - self.positive)

    def losses(self, predictions: Array, y: Array) -> Array:
        if self.is_estimate:
            return (predictions[:, 0] - y) ** 2

        chosen = self.choose(predictions)
        if not self.classify:
            return (chosen != self.choose(y[:, None])).astype(float)
        return np.where(chosen == y, 0.0, self.costs(predictions.shape[1])[y])


def check_cutoff(cutoff: Any, n_classes: int) -> None:
    if cutoff is None:
        return
    if n_classes > 2:
        raise ValueError(
            f"cutoff is for two classes, and y has {n_classes}. Leave it out, or make y say "
            "whether a row is of the class on which you act."
        )

    is_number = isinstance(cutoff, Real) and np.isfinite(float(cutoff))
    if n_classes and not (is_number and 0 < cutoff < 1):
        raise ValueError(f"cutoff must be None or a risk between 0 and 1, not {cutoff!r}.")
    if not is_number:
        raise ValueError(f"cutoff must be None or a finite number, not {cutoff!r}.")


def positive_code(classes: Array, pos_label: Any, cutoff: float | None) -> int:
    """Return the code of ``pos_label``. Only 1 or True is positive without saying so."""
    names = classes.tolist()
    if pos_label is None:
        if cutoff not in (None, 0.5) and names not in ([0, 1], [-1, 1]):
            raise ValueError(
                f"cutoff={cutoff!r} could be the risk of {names[0]!r} or of {names[1]!r}. Pass "
                "the class on which you act as pos_label."
            )
        return 1

    if len(names) > 2:
        raise ValueError(f"pos_label is for two classes, and y has {len(names)}. Leave it out.")
    if pos_label not in names:
        raise ValueError(f"pos_label={pos_label!r} is not a class of y. Pass one of {names}.")
    return names.index(pos_label)
