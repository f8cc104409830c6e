"""The changes that bring stored survival models and results from format 4 to the next."""

from collections.abc import Callable

import numpy as np

from sidelearn._storage import State
from sidelearn._targets.censoring import Censoring
from sidelearn._targets.survival import Survival
from sidelearn._targets.timeline import Timeline


def _divide_target(state: State) -> None:
    """The target held the timeline and the censoring itself, and both were simpler.

    All causes rose in step with one Kaplan-Meier curve, the last hazard acted from the last event
    on, and censoring ran on the origin's clock alone.
    """
    grid = state.pop("times")
    steps = state.pop("steps")
    n_causes = len(state["causes"])
    equal_incidence = (1 - state.pop("surviving")) / n_causes

    state["timeline"] = Timeline(
        grid=grid,
        steps=steps,
        pooled=np.tile(equal_incidence, (n_causes, 1)),
        tail_start=state.pop("tail_start"),
        tail_span=state.pop("tail_span"),
        level_until=grid[-1],
    )
    state["censoring"] = Censoring([steps], [state.pop("log_followed")])

    by_origin = state.get("censoring_by_row")
    if by_origin is not None:
        state["censoring_by_row"] = np.column_stack([by_origin, np.zeros_like(by_origin)])


MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    (4, Survival): _divide_target,
}
