"""The ``regressor`` of KT and SKT: what its names stand for, and how many targets it takes."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._learners.ridge import RANK_TOLERANCE, TunedRidge
from sidelearn._meta.inspection import needs_labels, seeded_clone
from sidelearn._typing import Seed
from sidelearn._validation.parameters import check_option, check_regressor
from sidelearn.lupi._base import SupportsFit

RegressorName: TypeAlias = Literal["ridge", "linear", "kernel_ridge", "drop"]

# By these a search can judge several targets at once. None is the regressor's own R².
_MULTI_TARGET_METRICS = (
    None,
    "r2",
    "explained_variance",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "neg_median_absolute_error",
)


def check_transfer_regressor(regressor: RegressorName | SupportsFit) -> None:
    if isinstance(regressor, str):
        check_option(regressor, "regressor", get_args(RegressorName))
    else:
        check_regressor(regressor, "regressor")


def make_regressor(
    regressor: RegressorName | SupportsFit,
    *,
    guarded: bool,
    random_state: Seed,
) -> Any:
    """Return the regression algorithm, A in the SKT paper, for the checked parameter.

    With guards, "ridge" winsorises its targets, and rounds its fit so that the stored coefficients
    do not reveal the privileged values of single rows.
    """
    if not isinstance(regressor, str):
        return seeded_clone(regressor, random_state)
    if regressor == "ridge":
        return TunedRidge(clip=guarded, rounded=guarded)
    if regressor == "kernel_ridge":
        return TunedKernelRidge()

    # "linear", or "drop", which leaves it no column to learn.
    linear = LinearRegression()
    if "tol" in linear.get_params():  # since scikit-learn 1.9; its default drops small directions
        linear.set_params(tol=RANK_TOLERANCE)
    return linear


def takes_several_targets(regressor: Any) -> bool:
    """Tell whether one fit can learn several columns. The tags of a wrapper do not say."""
    if isinstance(regressor, Pipeline):
        # A step that learns from y, such as a selection of features, may take only one column.
        *steps, last = (step for _, step in regressor.steps)
        is_supervised = any(hasattr(step, "fit") and needs_labels(step) for step in steps)
        return not is_supervised and takes_several_targets(last)

    space = search_space(regressor)
    if space is not None:
        if regressor.scoring not in _MULTI_TARGET_METRICS or _swaps_estimators(space):
            return False
        return takes_several_targets(regressor.estimator)

    if isinstance(regressor, TransformedTargetRegressor) and regressor.regressor is not None:
        return takes_several_targets(regressor.regressor)
    if isinstance(regressor, MLPRegressor):
        # It lacks the tag. Its loss is a mean over the targets and its gradient a sum, so with
        # several the line search of L-BFGS fails. The other solvers use only the gradient.
        return regressor.solver != "lbfgs"
    return get_tags(regressor).target_tags.multi_output


def takes_one_target(regressor: Any) -> bool:
    """Tell whether ``y`` may be a vector. A multi-task model wants a matrix even for one column."""
    if isinstance(regressor, Pipeline):
        return takes_one_target(regressor[-1])
    if search_space(regressor) is not None:
        return takes_one_target(regressor.estimator)
    return get_tags(regressor).target_tags.single_output


def search_space(estimator: Any) -> list[Mapping[str, Any]] | None:
    """Return the grids or distributions of a parameter search, and None for another estimator."""
    for name in ("param_grid", "param_distributions"):
        space = getattr(estimator, name, None)
        if isinstance(space, Mapping):
            return [space]
        if space is not None:
            return list(space)
    return None


def _swaps_estimators(space: list[Mapping[str, Any]]) -> bool:
    """Tell whether a search tries other estimators as steps, which may take other targets."""
    for grid in space:
        for values in grid.values():
            if isinstance(values, list | tuple) and any(hasattr(v, "fit") for v in values):
                return True
    return False
