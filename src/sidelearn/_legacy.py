"""Opening pickles of earlier releases: where their classes went, and how their state changes."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._core.storage import MIGRATIONS, State
from sidelearn._core.targets.base import Calibration
from sidelearn._core.targets.classes import ClassCoding, Classes
from sidelearn._core.targets.values import ValueCoding, Values
from sidelearn._tables.categories import Categories
from sidelearn._tables.readers import LeftOut, Numbers
from sidelearn.synergy._voices import Guest, Rule


class TargetCoding(Estimator):
    """Receives a coding of format 2, which served both classes and values."""


# By old module, where each stored class that it held is now.
_MOVED = {
    "_platt": ["_core.platt.PlattScaler"],
    "_scaling": ["_core.scaling.Standardizer"],
    "lupi._calibrated": ["_core.probabilities.PlattClassifier"],
    "lupi._kernel_ridge": ["_learners.kernel_ridge.TunedKernelRidge"],
    "lupi._regressors": [
        "lupi._kt_regressor.KTLUPIRegressor",
        "lupi._skt_regressor.SKTLUPIRegressor",
    ],
    "lupi._ridge": ["_learners.ridge.TunedRidge"],
    "lupi._transfer": ["_teaching.transfer.Transfer"],
    "model_selection._results": [
        "model_selection._statistics.Difference",
        "model_selection._curve.PrivilegedLearningCurve",
    ],
    "synergy._calibration": ["_core.targets.calibration.Calibrator"],
    "synergy._encoder": ["_tables.encoder.TableEncoder"],
    "synergy._forest": ["_learners.forest.Forest"],
    "synergy._kernel_average": ["_learners.kernel_average.KernelAverage"],
    "synergy._logistic_average": ["_learners.logistic_average.LogisticAverage"],
    "synergy._member": ["synergy._voices.Rule", "_legacy.TargetCoding"],
    "synergy._views": [
        "_learners.kernel_views.IndexKernels",
        "_learners.kernel_views.WeightedKernels",
    ],
}
_OLD_NAMES = {"Rule": "Member"}


def _move_scalers_into_transfer(state: State) -> None:
    if "transfer_" in state:
        transfer = state["transfer_"]
        transfer.scale = state["scaler_"].enabled
        transfer.scaler_ = transfer.input_scaler_ = state["scaler_"]
        transfer.estimate_scaler_ = state.pop("_estimate_scaler_")


def _extend_elm_summary(state: State) -> None:
    if "_summary_" not in state:
        return
    summary = state["_summary_"]
    weights = summary["weights"]
    summary["keys"] = summary["keys"] / weights
    summary["groups"] = np.full(len(weights), -1)
    summary["weight_norm"] = float(np.sqrt(summary["n_rows"] * np.mean(weights**2)))
    state["_first_rows_"] = None
    state["_offsets_"] = np.zeros(1)


def _leave_student_uncalibrated(state: State) -> None:
    if "student_" in state:
        state["_platt_"] = None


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


def _give_columns_readers(state: State) -> None:
    kinds = state.pop("kinds_")
    one_hot = state.pop("one_hot_")
    n_columns = len(kinds) if kinds else 0 if state["medians_"] is None else len(state["medians_"])
    if state["reduction_"] is not None:
        n_columns = max(state["fullest_"].max(), state["used_"].max()) + 1
    state |= {"titles_": list(range(n_columns)), "gap_shares_": np.ones(n_columns), "scores_": None}
    categories = _old_categories(one_hot)
    makers: Any = {"number": Numbers, "ids": partial(LeftOut, "it looks like an id")}
    state["readers_"] = kinds and [makers[k]() if k in makers else next(categories) for k in kinds]


def _old_categories(one_hot: Any) -> Iterator[Categories]:
    """Yield the readers that do what a ``OneHotEncoder`` did: its rare values share the last."""
    for values, rare in zip(one_hot.categories_, one_hot.infrequent_categories_, strict=True):
        reader = Categories()
        reader.codes_ = {value: code for code, value in enumerate(values)}
        common = ~np.isin(values, [] if rare is None else rare)
        reader.indicators_ = np.where(common, np.cumsum(common) - 1, common.sum())
        reader.novelty_ = 0.5
        yield reader


def register() -> None:
    """Enter the migrations, and let pickle find each class in its old module, even a gone one."""
    MIGRATIONS[1, "DistillationClassifier"] = _leave_student_uncalibrated
    MIGRATIONS[1, "ELMClassifier"] = MIGRATIONS[1, "ELMRegressor"] = _extend_elm_summary
    MIGRATIONS[1, "KTLUPIClassifier"] = _move_scalers_into_transfer
    MIGRATIONS[1, "KTLUPIRegressor"] = _move_scalers_into_transfer
    MIGRATIONS[2, "Blend"] = _give_members_voices
    MIGRATIONS[2, "SynergyRegressor"] = _name_real_target
    MIGRATIONS[2, "TableEncoder"] = _give_columns_readers
    MIGRATIONS[2, "Rule"] = _specialize_coding
    for old, paths in _MOVED.items():
        module = sys.modules.setdefault(f"sidelearn.{old}", ModuleType(f"sidelearn.{old}"))
        for path in paths:
            home, _, name = f"sidelearn.{path}".rpartition(".")
            setattr(module, _OLD_NAMES.get(name, name), getattr(import_module(home), name))
