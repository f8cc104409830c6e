"""The interface of the learners that Synergy's members are made of."""

from typing import NamedTuple, Self

from sidelearn._core.base import Estimator
from sidelearn._typing import Array


class Problem(NamedTuple):
    """A weighted regression of some columns on others."""

    Z: Array  # scaled features
    Y: Array  # coded targets, as columns
    weights: Array  # positive, and 1 for a typical row
    groups: Array | None = None  # rows with the same number are held out together


class Learner(Estimator):
    """Regresses the columns ``Y`` on ``Z``, and knows nothing of what they stand for."""

    def fit(self, problem: Problem) -> Self:
        raise NotImplementedError

    def predict(self, Z: Array) -> Array:
        raise NotImplementedError


class LeaveOutLearner(Learner):
    """A learner whose one fit also tells what it would predict without each row."""

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return each row's prediction by a fit without its group."""
        raise NotImplementedError

    def fit(self, problem: Problem) -> Self:
        self.fit_held_out(problem)
        return self
