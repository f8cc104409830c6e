"""Opening pickles of earlier releases: where their classes went, and how their state changes.

A pickle without a format number has format 1.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]

FORMAT = 2
FORMAT_KEY = "_sidelearn_format"

# Old module: the stored classes that it held, each with its module of today.
_MOVED = {
    "sidelearn._platt": {"PlattScaler": "sidelearn._core.platt"},
    "sidelearn._scaling": {"Standardizer": "sidelearn._core.scaling"},
    "sidelearn.lupi._calibrated": {"PlattClassifier": "sidelearn._core.probabilities"},
    "sidelearn.model_selection._results": {
        "Difference": "sidelearn.model_selection._statistics",
        "PrivilegedLearningCurve": "sidelearn.model_selection._curve",
    },
    "sidelearn.lupi._regressors": {
        "KTLUPIRegressor": "sidelearn.lupi._kt_regressor",
        "SKTLUPIRegressor": "sidelearn.lupi._skt_regressor",
    },
}


def register_old_modules() -> None:
    """Let pickle import each old module, also one that is gone, and find its classes there."""
    for old_name, classes in _MOVED.items():
        module = sys.modules.setdefault(old_name, ModuleType(old_name))
        for name, new_name in classes.items():
            setattr(module, name, getattr(import_module(new_name), name))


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


# Format: by class name, the change that brings a state to the next format.
_MIGRATIONS: dict[int, dict[str, Callable[[State], None]]] = {
    1: {
        "DistillationClassifier": _leave_student_uncalibrated,
        "ELMClassifier": _extend_elm_summary,
        "ELMRegressor": _extend_elm_summary,
        "KTLUPIClassifier": _move_scalers_into_transfer,
        "KTLUPIRegressor": _move_scalers_into_transfer,
    },
}


def migrate(cls: type, stored: State) -> State:
    """Return the stored state of an instance of ``cls`` in today's format."""
    state = dict(stored)
    version = state.pop(FORMAT_KEY, 1)
    if version > FORMAT:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, and this release reads up to "
            f"format {FORMAT}. Upgrade sidelearn."
        )
    for step in range(version, FORMAT):
        for base in cls.__mro__:
            if change := _MIGRATIONS[step].get(base.__name__):
                change(state)
    return state
