"""Migrations of the stored ELMs, transductive models and SVMs."""

import numpy as np

from sidelearn._core.storage import State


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


MIGRATIONS = {
    (1, "ELMClassifier"): _extend_elm_summary,
    (1, "ELMRegressor"): _extend_elm_summary,
}
