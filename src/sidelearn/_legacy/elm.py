"""Migrations of the stored ELMs, transductive models and SVMs."""

import numpy as np

from sidelearn._core.scaling import RobustScaler
from sidelearn._core.storage import State
from sidelearn.svm._tuned import ScaledSVC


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


def _add_intercept(state: State) -> None:
    if "coef_" in state:
        state["intercept_"] = np.zeros(state["coef_"].shape[:-1])[()]
        state["_layer_"] = state["hidden_layer_"]


def _scale_in_best_estimator(state: State) -> None:
    if "best_estimator_" not in state:
        return
    scaler = state["scaler_"]
    scaler._record_columns(state["n_features_in_"], state.get("feature_names_in_"), {})
    scaler._fitted_sparse_ = state.get("_fitted_sparse_", False)
    svc = ScaledSVC(scale="robust" if isinstance(scaler, RobustScaler) else scaler.enabled)
    svc.__setstate__(vars(state["best_estimator_"]) | {"scaler_": scaler})
    state["best_estimator_"] = svc


MIGRATIONS = {
    (1, "ELMClassifier"): _extend_elm_summary,
    (1, "ELMRegressor"): _extend_elm_summary,
    (3, "HiddenLayerClassifier"): _add_intercept,
    (3, "HiddenLayerRegressor"): _add_intercept,
    (3, "TunedSVC"): _scale_in_best_estimator,
}
