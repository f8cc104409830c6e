"""Checks of censored times to an event.

Survival curves as columns for a learner, and curves for a model that gives only risks.

Censored times to an event as a target.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from sidelearn._data.labels import or_ones
from sidelearn._data.outcomes import read_outcomes, read_times
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.targets import Calibration, CalibrationData, Metric, Source, Target
from sidelearn._solvers.survival import (
    RiskSets,
    as_curves,
    concordance,
    interpolate,
    kaplan_meier,
    mean_curve,
    relative_hazards,
    solve_cox,
    step_values,
)
from sidelearn._storage import Part
from sidelearn._typing import Array, Data

_N_TIMES = 20  # at which the curves are held: evenly spaced quantiles of the events' times
_MIN_FOLLOWED = 0.1  # the loss ends where fewer rows are uncensored, since those would weigh a lot


def as_structured(time: Array, event: Array) -> Array:
    """Return outcomes in the form that scikit-survival uses."""
    outcomes = np.empty(len(time), dtype=[("event", bool), ("time", float)])
    outcomes["event"] = event == 1
    outcomes["time"] = time
    return outcomes


def complete_curves(y: Array, times: Array, expected: Array) -> Array:
    """Return each row's own curve: 1 while it was followed, and 0 from its event.

    A censored row's goes on as the ``expected`` curve does, given that it came so far. So the mean
    of these curves over like rows is their true curve, as far as the expected one is right.
    """
    time, event = y[:, :1], y[:, 1:]
    knots = np.append(0.0, times)
    expected = np.broadcast_to(expected, (len(y), len(knots)))
    places = np.interp(time, knots, np.arange(len(knots)))
    nearness = np.maximum(1 - np.abs(places - np.arange(len(knots))), 0)
    reached = (nearness * expected).sum(axis=1, keepdims=True)
    onward = np.minimum(expected[:, 1:] / np.maximum(reached, 1e-12), 1)
    own = np.where(event == 1, times < time, np.where(times <= time, 1, onward))
    return np.column_stack([np.ones(len(y)), own])


class CurveCoding(Part):
    """Writes curves as their leading principal components, which are few and smooth."""

    def __init__(self, times: Array, n_columns: int) -> None:
        self.times = times
        self.n_columns = n_columns

    def fit(self, y: Array, weights: Array) -> Self:
        self.mean_ = mean_curve(y[:, 0], y[:, 1], weights, self.times)
        deviations = complete_curves(y, self.times, self.mean_) - self.mean_
        variances, axes = np.linalg.eigh((weights * deviations.T) @ deviations / weights.sum())
        axes = axes[:, ::-1][:, : self.n_columns]
        self.axes_ = axes * np.where(axes[1] < 0, -1, 1)
        self.unit_ = np.sqrt(max(variances[-1], 1e-12))
        return self

    def encode(self, y: Array) -> Array:
        return self.project(complete_curves(y, self.times, self.mean_))

    def project(self, curves: Array) -> Array:
        return (curves - self.mean_) @ self.axes_ / self.unit_

    def decode(self, Y: Array) -> Array:
        return as_curves(self.mean_ + self.unit_ * Y @ self.axes_.T)


class Uncoded(Part):
    """The coding of a learner that takes times and events as they are, and gives curves."""

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, Y: Array) -> Array:
        return Y


class CurvesFromRisks(Calibration):
    """Turns one column of risks into curves, by a Cox model. It leaves curves as they are."""

    def __init__(self, times: Array) -> None:
        self.times = times

    def fit(self, answers: Array, y: Array, weights: Array) -> Self:
        if answers.shape[1] == 1:
            self.scaler_ = RobustScaler().fit(answers, weights)
            sets = RiskSets(y[:, 0], y[:, 1], weights / weights.mean())
            A = self.scaler_.transform(answers)[sets.order]
            self.coef_ = solve_cox(A, sets, ridge=1.0, coef=np.zeros(1), tolerance=1e-8).coef
            self.baseline_ = np.append(0.0, sets.baseline(A @ self.coef_, self.times))
        return self

    def transform(self, answers: Array) -> Array:
        if answers.shape[1] > 1:
            return answers
        hazards = relative_hazards(self.scaler_.transform(answers) @ self.coef_)
        return np.exp(-np.outer(hazards, self.baseline_))


class Survival(Target):
    """For each row a time, and 1 if the event came then or 0 if the row was censored.

    An answer is a curve: the chance of no event at the start, and by each of ``times``. The loss is
    the integrated Brier score: the mean over those times of the squared error. A row whose state is
    known at a time weighs the inverse of the chance that it was not censored first. After Graf,
    Schmoor, Sauerbrei and Schumacher, "Assessment and Comparison of Prognostic Classification
    Schemes for Survival Data".
    """

    has_scikit_learn_metrics = False
    own_metric = "concordance"
    loss_metric = "neg_integrated_brier_score"

    def read(self, y: Data, n_rows: int) -> Array:
        time, event, _, self.is_in_days = read_outcomes(y, n_rows)
        if np.isnan(time).all():
            raise ValueError("y has no labelled row: every time is missing. Give some a time.")
        return np.column_stack([time, event])

    def settle(self, y: Array, weights: Array) -> None:
        time, event = y.T
        self.steps, self.surviving, self.followed = kaplan_meier(time, event, weights)
        levels = np.arange(1, _N_TIMES + 1) / _N_TIMES
        self.times = np.unique(np.quantile(time[event == 1], levels, method="inverted_cdf"))
        is_followed = self._followed_until(self.times) >= _MIN_FOLLOWED
        self.n_scored = max(int(is_followed.sum()), 1)

    def as_given(self, y: Array) -> Array:
        return as_structured(*y.T)

    def strata(self, y: Array) -> Array:
        return (y[:, 1] == 1).astype(np.intp)

    def tally(self, y: Array) -> dict[str, int]:
        return {"with the event": int(y[:, 1].sum()), "censored": int((y[:, 1] == 0).sum())}

    def require_weights(self, y: Array, weights: Array) -> None:
        if not weights @ y[:, 1]:
            among = " among its rows of positive sample_weight" if y[:, 1].any() else ""
            raise ValueError(
                f"y has no event{among}: every row is censored. Write True or 1 for the event."
            )

    def fit_coding(self, y: Array, weights: Array) -> CurveCoding:
        return CurveCoding(self.times, n_columns=1).fit(y, weights)

    def calibration(self, source: Source) -> Calibration:
        return CurvesFromRisks(self.times) if source == "foreign" else Calibration()

    def read_times(self, times: Data, name: str) -> Array:
        """Check times at which curves are asked for, and return them in the unit of the fit."""
        points, is_in_days = read_times(times, name)
        if np.isnan(points).any():
            raise ValueError(f"{name} has a missing value. Leave it out.")
        if is_in_days and not self.is_in_days:
            raise ValueError(
                f"{name} holds durations, but y had plain numbers, whose unit is unknown. Pass "
                "numbers in that unit."
            )
        return points

    def curves_at(self, answers: Array, times: Array) -> Array:
        """Read the curves at any times. Between their own, they fall as Kaplan-Meier's does."""
        knots = np.append(1.0, step_values(self.steps, self.surviving, self.times))
        points = step_values(self.steps, self.surviving, times)
        return interpolate(answers, -knots, -points)

    def _followed_until(self, times: Array) -> Array:
        return step_values(self.steps, self.followed, times, before=True)

    def _states(self, y: Array, times: Array) -> tuple[Array, Array]:
        """Return whether each row has had the event by each time, and the weight of that fact."""
        time, event = y[:, :1], y[:, 1:]
        has_ended = (time <= times) & (event == 1)
        followed = self._followed_until(np.minimum(time, times))
        is_known = (has_ended | (time >= times)) & (followed > 0)
        return has_ended, is_known / np.where(is_known, followed, 1)

    def residuals(self, answers: Array, y: Array) -> Array:
        has_ended, weights = self._states(y, self.times[: self.n_scored])
        errors = 1 - answers[:, 1 : self.n_scored + 1] - has_ended
        return errors * np.sqrt(weights / self.n_scored)

    def is_complete(self, answers: Array) -> bool:
        return answers.shape[1] > 1

    def constant(self, y: Array, weights: Array) -> Array:
        return mean_curve(y[:, 0], y[:, 1], weights, self.times)

    def calibration_data(
        self, answers: Array, given: Array, horizon: Any = None
    ) -> CalibrationData:
        if horizon is None:
            horizon = self.times[(len(self.times) - 1) // 2]
        (horizon,) = self.read_times(horizon, "horizon")
        if not self.steps[0] <= horizon <= self.steps[-1]:
            raise ValueError(
                f"horizon is {horizon:g}, outside the follow-up. Pass a time from "
                f"{self.steps[0]:g} to {self.steps[-1]:g}."
            )
        times = np.array([horizon])
        has_ended, weights = self._states(_as_numbers(given), times)
        risks = 1 - self.curves_at(answers, times)
        titles = (f"predicted risk of the event by {horizon:g}", "observed share")
        return CalibrationData(risks[:, 0], 1.0 * has_ended[:, 0], weights[:, 0], titles)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        return {self.loss_metric: self._neg_brier_scores}

    @property
    def split_metrics(self) -> dict[str, Metric]:
        return {self.own_metric: _concordance}

    def _neg_brier_scores(self, model: Any, X: Data, y: Array, weights: Array | None) -> Array:
        answers = self.predictions_of(model, X)
        if not self.is_complete(answers):
            raise ValueError(
                f"{self.loss_metric} needs survival curves, and one of the estimators gives only "
                'risks. Pass scoring="concordance".'
            )
        return -self.losses(answers, _as_numbers(y))

    def check_estimator(self, estimator: Any, name: str) -> None:
        is_instance = hasattr(estimator, "predict") and not isinstance(estimator, type)
        if not is_instance or is_classifier(estimator) or is_regressor(estimator):
            raise ValueError(
                f"{name} must be a survival estimator, such as scikit-survival's "
                f"RandomSurvivalForest(), not {estimator!r}."
            )

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return a model's curves, or if it has none, its risks as one column."""
        model = getattr(model, "best_estimator_", model)
        if isinstance(model, Pipeline):
            return self.predictions_of(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
        if hasattr(model, "predict_survival"):
            curves = model.predict_survival(X, np.maximum(self.times, np.finfo(float).tiny))
        elif _gives_step_functions(model):
            functions = model.predict_survival_function(X)
            curves = [step_values(f.x, f(f.x), self.times) for f in functions]
        else:
            return np.asarray(model.predict(X), dtype=np.float64)[:, None]
        return np.column_stack([np.ones(len(curves)), curves])


def _gives_step_functions(model: Any) -> bool:
    """Tell it for scikit-survival's models, of which some have the method but refuse a call."""
    parameters = model.get_params(deep=False)
    has_baseline = parameters.get("fit_baseline_model", True)
    is_proportional = parameters.get("loss", "coxph") == "coxph"
    return hasattr(model, "predict_survival_function") and has_baseline and is_proportional


def _as_numbers(given: Array) -> Array:
    return np.column_stack([given["time"], given["event"]])


def _concordance(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    weights = or_ones(weights, len(y))
    return np.array([concordance(model.predict(X), y["time"], y["event"], weights)])
