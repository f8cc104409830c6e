"""The changes to stored support vector machines since format 4."""

from collections.abc import Callable

from sidelearn._storage import State
from sidelearn.svm._scaled import InputColumns, ScaledSVC

_COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_formats_", "_fitted_sparse_")


def _take_columns_from_scaler(state: State) -> None:
    """The scaler held the names and formats of the columns."""
    if "scaler_" not in state:
        return

    stored = vars(state["scaler_"])
    state["columns_"] = InputColumns()
    for name in _COLUMN_ATTRIBUTES:
        if name in stored:
            setattr(state["columns_"], name, stored[name])


MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    (4, ScaledSVC): _take_columns_from_scaler,
}
