"""Migrations of the stored KT, SKT, SVM+ and distillation models."""

from sidelearn._core.storage import State


def _move_scalers_into_transfer(state: State) -> None:
    if "transfer_" in state:
        transfer = state["transfer_"]
        transfer.scale = state["scaler_"].enabled
        transfer.scaler_ = transfer.input_scaler_ = state["scaler_"]
        transfer.estimate_scaler_ = state.pop("_estimate_scaler_")


def _leave_student_uncalibrated(state: State) -> None:
    if "student_" in state:
        state["_platt_"] = None


MIGRATIONS = {
    (1, "DistillationClassifier"): _leave_student_uncalibrated,
    (1, "KTLUPIClassifier"): _move_scalers_into_transfer,
    (1, "KTLUPIRegressor"): _move_scalers_into_transfer,
}
