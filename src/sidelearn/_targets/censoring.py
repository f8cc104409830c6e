"""Each row's chance of not being censored, whose inverse weighs it in scores and calibration."""

from typing import Self

import numpy as np

from sidelearn._solvers import censoring
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._solvers.survival import CAUSE, ENTRY, TIME, step_values
from sidelearn._storage import Stored
from sidelearn._typing import Array

N_CLOCKS = 2  # from the origin and from the entry, as `_solvers.censoring` explains
# The last columns of ``y``: by clock, the logarithm of the row's relative hazard of censoring.
CENSORING_SCORES = slice(ENTRY + 1, ENTRY + 1 + N_CLOCKS)

# A row is not scored at a time by which rows like it are more often censored than this allows. The
# few that remain would weigh too much.
MIN_FOLLOWED = 0.1


def censoring_scores(X: Array, y: Array, weights: Array) -> Array:
    """Return the columns `CENSORING_SCORES`, from Cox models on ``X`` and any late entry."""
    entry = y[:, ENTRY].clip(0)
    if entry.any():
        X = np.column_stack([X, entry])
    Z = RobustScaler().fit(X).transform(X)

    scores = np.zeros((len(y), N_CLOCKS))
    for k, clock in enumerate(censoring.clocks(y, weights)):
        scores[:, k] = censoring.log_relative_hazards(Z, clock, weights)
    return scores


class Censoring(Stored):
    """The chance of no censoring, given a row's entry and its `CENSORING_SCORES`.

    Attributes
    ----------
    steps, log_chances : list of ndarray
        For each clock its distinct times, and by each the logarithm of that chance at a score of
        0. Without late entry there is only the origin's clock.
    """

    def __init__(self, steps: list[Array], log_chances: list[Array]) -> None:
        self.steps = steps
        self.log_chances = log_chances

    @classmethod
    def of(cls, y: Array, weights: Array) -> Self:
        """Estimate it from labelled rows."""
        scores = y[:, CENSORING_SCORES]
        steps = []
        log_chances = []
        for k, clock in enumerate(censoring.clocks(y, weights)):
            own_steps, logs = censoring.log_chance_of_no_censoring(clock, weights, scores[:, k])
            steps.append(own_steps)
            log_chances.append(logs)
        return cls(steps, log_chances)

    def chance_followed(self, y: Array, times: Array) -> Array:
        """Return by row and time the chance of no censoring from the entry until just before."""
        entry = y[:, [ENTRY]]
        by_origin, by_entry = np.exp(y[:, CENSORING_SCORES].T[:, :, None])

        at_entry = step_values(self.steps[0], self.log_chances[0], entry, start=0.0)
        logs = by_origin * np.minimum(self._log_chance_before(0, times) - at_entry, 0)

        if len(self.steps) == N_CLOCKS:
            durations = censoring.since_entry(times, entry, longest=self.steps[0][-1])
            logs += by_entry * self._log_chance_before(1, durations)
        return np.exp(logs)

    def _log_chance_before(self, clock: int, times: Array) -> Array:
        n_earlier = np.searchsorted(self.steps[clock], times)
        return np.append(0.0, self.log_chances[clock])[n_earlier]

    def weights(self, y: Array, times: Array) -> tuple[Array, Array]:
        """Return by row and time the weight of the row's state, and whether it is scored.

        Whether it is scored does not depend on its outcome. A scored row that was censored earlier
        weighs 0, and the rows whose state is known make up for it.
        """
        end = y[:, [TIME]]
        has_entered = times > y[:, [ENTRY]]
        is_scored = has_entered & (self.chance_followed(y, times) >= MIN_FOLLOWED)
        is_known = (y[:, [CAUSE]] > 0) | (end >= times)

        chances = self.chance_followed(y, np.minimum(end, times))
        weights = (is_scored & is_known) / np.maximum(chances, MIN_FOLLOWED)
        return weights, is_scored
