"""The interface of the learners, of which Synergy's members and the two stages are made.

A learner has no setting to search. It is fitted along a path of penalties, and those fits are
averaged with shares that fall with their leave-one-out error. On few rows that is steadier than the
best alone.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._splitting.splits import typical_weight
from sidelearn._typing import Array

CS = 10.0 ** np.arange(-2, 6.1, 0.5)  # inverse ridges, from a constant fit to an interpolation
INTERCEPT = 10.0  # the square of a constant feature, large so that the ridge barely holds it back

# A fit's share of an average is its leave-one-out error to the power -_EVIDENCE * rows. Its
# likelihood would have 1/2, but these errors are too noisy for that.
_EVIDENCE = 0.25


class Problem(NamedTuple):
    """A weighted regression of some columns on others."""

    Z: Array  # scaled features
    Y: Array  # coded targets, as columns
    weights: Array  # positive, and 1 for a typical row
    groups: Array | None = None  # rows with the same number are held out together

    @classmethod
    def of(cls, rows: Rows, Z: Array, Y: Array) -> Self:
        """Return the regression of ``Y`` on ``Z``, with the weights and groups of the rows."""
        groups = rows.groups_or_copies()
        if groups is not None and np.ptp(groups) == 0:  # holding it out would leave nothing
            groups = None

        weights = rows.weights / typical_weight(rows.weights)
        return cls(Z, Y, weights, groups)

    @property
    def row_groups(self) -> Array:
        """The groups; without any, one for each row, which spares a search for copies."""
        if self.groups is None:
            return np.arange(len(self.Z))
        return self.groups

    def means(self) -> tuple[Array, Array]:
        """Return the weighted means of the features and of the targets."""
        of_features = np.average(self.Z, axis=0, weights=self.weights)
        of_targets = np.average(self.Y, axis=0, weights=self.weights)
        return of_features, of_targets

    def shares(self, losses: Array) -> Array:
        """Return shares that sum to 1 for some fits, from their held-out losses on each row.

        The rows are the last axis of ``losses``.
        """
        if self.groups is None:
            n_independent = self.weights.sum() / typical_weight(self.weights)
        else:
            n_independent = len(np.unique(self.groups))

        errors = np.average(losses, axis=-1, weights=self.weights)
        log_errors = np.log(errors + np.finfo(float).eps)
        return softmax(-_EVIDENCE * n_independent * log_errors)


class Learner(Estimator):
    """Regresses the columns ``Y`` on ``Z``, and knows nothing of what they stand for."""

    def fit(self, problem: Problem) -> Self:
        raise NotImplementedError

    def predict(self, Z: Array) -> Array:
        raise NotImplementedError

    def compact(self) -> Self:
        """Return a learner that predicts the same, and may be smaller. This one stays as it is."""
        return self


class LeaveOutLearner(Learner):
    """A learner whose one fit also tells what it would predict without each row."""

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return each row's prediction by a fit without its group."""
        raise NotImplementedError

    def fit(self, problem: Problem) -> Self:
        self.fit_held_out(problem)
        return self


class KernelLearner(LeaveOutLearner):
    """A learner that keeps some rows as ``centers_``.

    Where their values repeat, as those of flags and scales do, a pickle holds each value once.
    """

    centers_: Array

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "centers_" not in state:
            return state

        values, codes = np.unique(self.centers_, return_inverse=True)
        if len(values) < codes.size / 2:
            codes = codes.astype(np.min_scalar_type(len(values)))
            state["centers_"] = (values, codes.reshape(self.centers_.shape))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)

        if isinstance(state.get("centers_"), tuple):
            values, codes = state["centers_"]
            self.centers_ = values[codes]
