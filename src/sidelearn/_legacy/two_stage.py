"""Two-stage models of format 4, which had one test and held its parts as their own attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sidelearn._storage import Part, State
from sidelearn._typing import Array, Data
from sidelearn.two_stage._decision import Decision
from sidelearn.two_stage._plan import Plan
from sidelearn.two_stage._priced_tests import ALL_COLUMNS, PricedTests
from sidelearn.two_stage._selection import Support
from sidelearn.two_stage._stages import NumericX, Step
from sidelearn.two_stage._two_stage import TwoStageClassifier, TwoStageRegressor


class Priority(Part):
    """The policy of format 4: by the margin, with ties broken by a kernel model of the change.

    That model can be solved for a function of the privileged values, so it is never handed over.
    """

    decision: Decision
    scaler_: Any
    model_: Any
    unit_: float
    numeric_X: NumericX
    thresholds: "Quantiles"

    def priorities(self, step: int, X: Data, predictions: Array) -> Array:
        Z = self.scaler_.transform(self.numeric_X.transform(X))
        changes = self.model_.predict(Z)[:, 0]
        if self.decision.is_estimate:
            return changes
        return 1e-3 * changes - self.decision.margins(predictions) / self.unit_


class Quantiles(Part):
    """The thresholds of format 4, which are interpolated between the held-out priorities."""

    def __init__(self, shares: Array, priorities: Array) -> None:
        self.shares = shares
        self.priorities = priorities

    def chances(self, priorities: Array, budget: float) -> Array:
        if budget in (0, 1):
            return np.full(len(priorities), budget)
        return 1.0 * (priorities > np.interp(1 - budget, self.shares, self.priorities))


class UnguardedPlan(Plan):
    """A plan whose policy is a `Priority`."""

    def handed_over(self) -> Plan:
        raise ValueError(
            "This model was stored by release 0.4, whose policy reveals something of X_priv. Refit "
            "it, or hand over only first_stage_."
        )


def _add_positive_class(state: State) -> None:
    state.setdefault("positive", 1)


def _gather_plan(state: State) -> None:
    if "first_stage_" not in state:
        return

    state["_decision_settings_"] = {"cutoff": state["cutoff"], "pos_label": None, "tests": None}
    state["_plan_"] = None
    state["prices_"] = {}
    state["test_order_"] = []
    if state["second_stage_"] is None:
        return

    model = state.pop("_second_")
    numeric_X = NumericX(list(model.transformers), state.pop("_encoder_").encoding_)
    means = state.pop("_means_")

    step = Step([0], np.arange(len(means)), state["_target_"], numeric_X)
    step.model = model
    step.weight = state["second_weight_"]
    step.support = Support()
    step.is_unseen = np.zeros(1, dtype=bool)
    step.means = means
    step.is_imputed = state.pop("_imputed_")
    step.imputer = state.pop("_imputer_")

    columns = list(range(len(state["priv_feature_names_in_"])))
    tests = PricedTests([ALL_COLUMNS], np.ones(1), [columns])
    tests.encoders = [model.joiner]
    tests.owners = np.zeros(len(means), dtype=int)

    policy = state.pop("_priority_")
    policy.numeric_X = numeric_X
    policy.thresholds = Quantiles(*state.pop("_quantiles_"))

    plan = UnguardedPlan(tests)
    plan.order = [[0]]
    plan.steps = [step]
    plan.policy = policy
    plan.curve = state.pop("_curve_")

    state["_plan_"] = plan
    state["prices_"] = {ALL_COLUMNS: 1.0}
    state["test_order_"] = [ALL_COLUMNS]


MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    (4, Decision): _add_positive_class,
    (4, TwoStageClassifier): _gather_plan,
    (4, TwoStageRegressor): _gather_plan,
}
