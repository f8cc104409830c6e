"""The held-out predictions of a fitted Synergy model, for the estimators that wrap one."""

from sidelearn._typing import Array
from sidelearn.synergy._synergy import Synergy


def held_out_predictions(model: Synergy) -> tuple[Array, Array]:
    """Return the training rows that some split tested, and the blend's predictions for them."""
    return model._blend_.tested_, model._blend_.predictions_
