"""Migrations of the stored Synergy models."""

from sidelearn._core.base import Estimator
from sidelearn._core.storage import State
from sidelearn._core.targets.base import Calibration
from sidelearn._core.targets.classes import ClassCoding, Classes
from sidelearn._core.targets.values import ValueCoding, Values
from sidelearn._typing import Array
from sidelearn.synergy._voices import Guest, Rule


class TargetCoding(Estimator):
    """Receives a coding of format 2, which served both classes and values."""


class NoReference(Estimator):
    """Leaves intervals of format 3 centred on the prediction, and never widens them."""

    def predict(self, X: Array, predictions: Array) -> tuple[Array, float]:
        return predictions, 1.0


def _specialize_coding(state: State) -> None:
    old = state["coding"]
    state["coding"] = ValueCoding() if old.order_ is None else ClassCoding()
    state["coding"].__dict__.update(vars(old))


def _give_members_voices(state: State) -> None:
    classes = state.pop("classes_")
    target = state["target_"] = Values() if classes is None else Classes(classes)
    raw_readers = state.pop("raw_readers_")
    state["voices_"] = {
        name: model if isinstance(model, Rule) else Guest(model, target, name in raw_readers)
        for name, model in state.pop("members_").items()
    }
    calibrators = state.pop("calibrators_")
    state["calibrations_"] = {
        name: calibrators.get(name, Calibration()) for name in state["voices_"]
    }


def _name_real_target(state: State) -> None:
    if "_blend_" in state:
        state["target_"] = "real"


def _rename_scores(state: State) -> None:
    state["scores_"] = state.pop("misses_")


def _keep_plain_intervals(state: State) -> None:
    _rename_scores(state)
    state.update(reference_=NoReference(), power_=0.0, unit_=1.0)


MIGRATIONS = {
    (2, "Blend"): _give_members_voices,
    (2, "SynergyRegressor"): _name_real_target,
    (2, "Rule"): _specialize_coding,
    (3, "Sets"): _rename_scores,
    (3, "Intervals"): _keep_plain_intervals,
}
