"""The parameters that KT and SKT share, in classification and in regression."""

from typing import Any

from sklearn.linear_model import LinearRegression

from sidelearn._checks.parameters import check_grid, check_option, check_regressor, check_scoring
from sidelearn._core.children import seeded_clone
from sidelearn._core.nesting import allows_nan
from sidelearn._core.scaling import resolve_scale
from sidelearn._typing import Grid, Seed
from sidelearn.lupi._kernel_ridge import TunedKernelRidge
from sidelearn.lupi._ridge import RANK_TOLERANCE, TunedRidge
from sidelearn.lupi._transfer import Transfer


def _least_squares() -> LinearRegression:
    model = LinearRegression()
    # Since scikit-learn 1.9, the default tol drops directions below 1e-6 of the largest.
    return model.set_params(tol=RANK_TOLERANCE) if "tol" in model.get_params() else model


_NAMED = {
    "ridge": TunedRidge,
    "linear": _least_squares,
    "kernel_ridge": TunedKernelRidge,
    "drop": _least_squares,
}


def make_regressor(regressor: Any, random_state: Seed) -> Any:
    """Return a fresh estimator for the ``regressor`` parameter."""
    if isinstance(regressor, str):
        check_option(regressor, "regressor", _NAMED)
        return _NAMED[regressor]()
    check_regressor(regressor, "regressor")
    return seeded_clone(regressor, random_state)


def drops_privileged(regressor: Any) -> bool:
    return isinstance(regressor, str) and regressor == "drop"


def check_rule_parameters(regressor: Any, scale: Any, scoring: Any, C: Grid, gamma: Grid) -> None:
    make_regressor(regressor, None)
    resolve_scale(scale, gamma)
    check_scoring(scoring)
    check_grid(C, "C", 1)
    check_grid(gamma, "gamma", 1)


def make_transfer(regressor: Any, scale: Any, gamma: Grid, random_state: Seed) -> Transfer:
    """Return the transfer for an estimator's parameters.

    The papers' regressors with ``scale`` True or False are the papers' method, unguarded.
    """
    as_published = regressor in ("linear", "kernel_ridge") and scale in (True, False)
    return Transfer(
        make_regressor(regressor, random_state),
        scale=resolve_scale(scale, gamma),
        guarded=not as_published,
    )


def rule_allows_nan(regressor: Any, final: Any) -> bool:
    return allows_nan(final) and (drops_privileged(regressor) or allows_nan(regressor))
