"""Censored times to an event as a target, with competing risks and late entry.

Each row of ``y`` has four numbers: its time; 0 if it was censored then, or else the position of its
cause, from 1; its entry time, or -1 if it was observed from the start; and the logarithm of its
relative hazard of censoring.

A prediction has one curve for each cause, side by side. The curve of cause k is ``1 - F_k(t)`` at
the start and at each time of a grid, where F_k is the cumulative incidence: the chance of an event
of that cause by t. With one cause it is the survival curve.
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sidelearn._data.labels import or_ones
from sidelearn._data.outcomes import read_outcomes, read_times
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.targets import Calibration, CalibrationData, Metric, Source, Target
from sidelearn._solvers import survival
from sidelearn._solvers.survival import as_curves, incidences_of, step_values
from sidelearn._storage import Part
from sidelearn._typing import Array, Data

_N_TIMES = 20  # of the grid, which are evenly spaced quantiles of the events' times
_EVENTS_PER_LATE_TIME = 10
_MAX_LATE_TIMES = 6
_TAIL = 0.75  # the hazard after this quantile of the events' times goes on past the last event
# A row is not scored at a time by which rows like it are more often censored than this allows. The
# few that remain would weigh too much.
_MIN_FOLLOWED = 0.1
_MIN_CENSORING_EVIDENCE = 2.0  # the held-out log likelihood that X must add to the censoring model


def as_structured(**columns: Array) -> Array:
    table = np.empty(len(columns["time"]), [(name, part.dtype) for name, part in columns.items()])
    for name, part in columns.items():
        table[name] = part
    return table


class Survival(Target):
    """The loss is the integrated Brier score, summed over the causes.

    That is the squared error of each incidence, averaged over the times of the grid. A row whose
    state is known at a time weighs the inverse of its chance of not being censored first, which a
    Cox model estimates from ``X``. A row that entered late is scored from its entry on, by the
    incidence given that it came so far. After Gerds and Schumacher, "Consistent Estimation of the
    Expected Brier Score in General Survival Models with Right-Censored Event Times".

    Attributes
    ----------
    causes : ndarray of int
    times : ndarray
        The grid.
    steps, surviving, log_followed : ndarray
        The distinct times of the labelled rows. By each, the Kaplan-Meier chance of no event, and
        the logarithm of the chance of no censoring at a relative hazard of 1.
    tail_start, tail_span : int, float
        A curve's cumulative hazard from this place on it, over this time, is its last hazard.
    censoring_by_row : ndarray or None
        In a comparison, the last column of ``y`` for each row that the user gave.
    """

    has_scikit_learn_metrics = False
    own_metric = "concordance"
    loss_metric = "neg_integrated_brier_score"
    allow_unlabeled = True
    censoring_by_row: Array | None = None

    def read(self, y: Data, n_rows: int) -> Array:
        time, event, entry, self.is_in_days = read_outcomes(y, n_rows)
        if np.isnan(time).all():
            raise ValueError("y has no labelled row: every time is missing. Give some a time.")
        self.causes = np.unique(event[event > 0] if np.nanmax(event) else [1]).astype(int)
        return self._as_numbers(time, event, entry)

    def _as_numbers(self, time: Array, event: Array, entry: Array | None) -> Array:
        positions = np.searchsorted(self.causes, np.nan_to_num(event), "right")
        entry = np.full(len(time), -1.0) if entry is None else np.where(entry > 0, entry, -1.0)
        return np.column_stack([time, positions, entry, np.zeros(len(time))])

    def as_given(self, y: Array) -> Array:
        """Return a structured array. With one cause and no late entry, it is scikit-survival's."""
        columns = {"event": y[:, 1] > 0, "time": y[:, 0]}
        if len(self.causes) > 1:
            columns = {"cause": np.append(0, self.causes)[self.strata(y)], "time": y[:, 0]}
        if (y[:, 2] > 0).any():
            columns["entry"] = y[:, 2].clip(0)
        return as_structured(**columns)

    def settle(self, y: Array, weights: Array) -> None:
        time, event, entry, _ = y.T
        self.steps, incidences = survival.aalen_johansen(y, weights, len(self.causes))
        self.surviving = (1 - incidences.sum(axis=0)).clip(0)
        self.log_followed = survival.log_chance_of_no_censoring(y, weights)
        self.n_events = int(np.count_nonzero(event))
        # The last twentieth of the events spans a long time, so it is divided further.
        n_late = int(np.clip(self.n_events / _N_TIMES / _EVENTS_PER_LATE_TIME, 1, _MAX_LATE_TIMES))
        late = _N_TIMES - np.arange(n_late) / n_late
        levels: Array = np.append(np.arange(1, _N_TIMES), late) / _N_TIMES
        self.times = np.unique(np.quantile(time[event > 0], levels, method="inverted_cdf"))

        self.tail_start = int(_TAIL * len(self.times))
        start = np.append(-1, self.times)[self.tail_start]
        is_late = (time > start) & (event > 0)
        hazard = weights[is_late] @ (1 / survival.at_risk(time[is_late], y, weights))
        exposure = weights @ (time - np.maximum(entry, max(start, 0))).clip(0)
        # The pooled last hazard is the events over the exposure, also that after the last event.
        self.tail_span = hazard * exposure / weights[is_late].sum() or np.inf

    def with_features(self, y: Array, X: Array, weights: Array) -> Array:
        """Fit the censoring model, and return ``y`` with each row's held-out hazard under it."""
        known = self.is_labeled(y) & (weights > 0)
        time, event, entry, _ = y[known].T
        # At one time the events come first, so a row with an event is at no risk of censoring then.
        ranks, entry_ranks = 2 * np.searchsorted(self.steps, [time, entry], "right")
        censoring = np.column_stack([ranks - (event > 0), event == 0, entry_ranks])
        Z = RobustScaler().fit(X[known]).transform(X[known])
        fit = survival.averaged_cox(Z, censoring, weights[known] / weights[known].mean())
        if fit.gain < _MIN_CENSORING_EVIDENCE:
            return y
        y = y.copy()
        y[known, 3] = fit.held_out
        self.log_followed = survival.log_chance_of_no_censoring(y[known], weights[known])
        return y

    def strata(self, y: Array) -> Array:
        return y[:, 1].astype(np.intp)

    def tally(self, y: Array) -> dict[str, int]:
        censored, *counts = np.bincount(self.strata(y), minlength=len(self.causes) + 1).tolist()
        names = [f"with cause {k}" for k in self.causes] if counts[1:] else ["with the event"]
        late = {"that entered late": int(np.sum(y[:, 2] > 0))} if (y[:, 2] > 0).any() else {}
        return dict(zip(names, counts, strict=True)) | {"censored": censored} | late

    def require_weights(self, y: Array, weights: Array) -> None:
        if not weights @ y[:, 1]:
            among = " among its rows of positive sample_weight" if y[:, 1].any() else ""
            raise ValueError(f"y has no event{among}: every row is censored. Write 1 for an event.")

    def fit_coding(self, y: Array, weights: Array) -> "CurveCoding":
        return CurveCoding(self.times, len(self.causes)).fit(self, y, weights)

    def calibration(self, source: Source) -> Calibration:
        return CoxCalibration(self.times, len(self.causes))

    def constant(self, y: Array, weights: Array) -> Array:
        steps, incidences = survival.aalen_johansen(y, weights, len(self.causes))
        places = np.append(0, np.searchsorted(steps, self.times, "right"))
        return 1 - np.pad(incidences, [(0, 0), (1, 0)])[:, places].ravel()

    def is_complete(self, predictions: Array) -> bool:
        return predictions.shape[1] > len(self.causes)

    def read_times(self, times: Data, name: str) -> Array:
        """Check times at which curves are asked for, and return them in the unit of the fit."""
        points, is_in_days = read_times(times, name)
        if np.isnan(points).any():
            raise ValueError(f"{name} has a missing value. Leave it out.")
        if is_in_days and not self.is_in_days:
            raise ValueError(
                f"{name} holds durations, but y's unit is unknown. Pass numbers in that unit."
            )
        return points

    def _interpolate(self, F: Array, times: Array) -> Array:
        """Read incidences at the times of a (1, m) or (rows, 1) array.

        Between the times of the grid they rise in step with the Kaplan-Meier curve.
        """
        knots = np.append(1.0, step_values(self.steps, self.surviving, self.times))
        points = step_values(self.steps, self.surviving, times)
        places = np.interp(-points, -knots, np.arange(len(knots)))[:, None]
        left = places.astype(int)
        low = np.take_along_axis(F, left, 2)
        high = np.take_along_axis(F, np.minimum(left + 1, len(knots) - 1), 2)
        return np.minimum(low + (places - left) * (high - low), high)  # rounding must not pass it

    def last_hazards(self, F: Array) -> Array:
        """Return the hazard of each row and cause that goes on past the last event."""
        rises = F[:, :, -1] - F[:, :, self.tail_start]
        before, after = np.maximum(1 - F[:, :, [self.tail_start, -1]].sum(axis=1), 1e-12).T
        shares = rises / np.maximum(rises.sum(axis=1, keepdims=True), 1e-300)
        return shares * np.log(before / after)[:, None] / self.tail_span

    def incidences_at(self, predictions: Array, times: Array) -> Array:
        """Return the cumulative incidences by row, cause and time."""
        F = incidences_of(predictions, len(self.times))
        hazards = self.last_hazards(F)[:, :, None]
        total = np.maximum(hazards.sum(axis=1, keepdims=True), 1e-300)
        ending = -np.expm1(-total * (times - self.times[-1]).clip(0))
        remaining = (1 - F[:, :, -1:].sum(axis=1, keepdims=True)).clip(0)
        return self._interpolate(F, times[None]) + remaining * ending * (hazards / total)

    def own_curves(self, y: Array, expected: Array) -> Array:
        """Return each row's own curves: its incidence of a cause is 1 from an event of that cause.

        Before its entry and after it was censored, a row follows the ``expected`` curves. So the
        mean over like rows is their true curves, as far as the expected ones are right.
        """
        F = incidences_of(np.broadcast_to(expected, (len(y), expected.shape[-1])), len(self.times))
        grid = np.append(-1, self.times)
        unobserved = (y[:, 1] == 0)[:, None, None] * self._given_no_event(F, y[:, :1])
        own = self._has_ended(y, grid) + unobserved
        at_entry = self._interpolate(F, y[:, 2:3])
        own = np.minimum(F, at_entry) + (1 - at_entry.sum(axis=1, keepdims=True)) * own
        return 1 - own.reshape(len(y), -1)

    def _given_no_event(self, F: Array, until: Array, later: Array | None = None) -> Array:
        """Return the incidences, or the ``later`` ones, given no event until each row's time."""
        reached = self._interpolate(F, until)
        surviving = np.maximum(1 - reached.sum(axis=1, keepdims=True), 1e-12)
        return (((F if later is None else later) - reached) / surviving).clip(0, 1)

    def _has_ended(self, y: Array, times: Array) -> Array:
        """Return by row, cause and time whether an event of that cause has come."""
        is_cause = y[:, 1:2] == 1 + np.arange(len(self.causes))
        return is_cause[:, :, None] & (y[:, :1] <= times)[:, None]

    def _weights(self, y: Array, times: Array) -> tuple[Array, Array]:
        """Return by row and time the weight of the row's state, and whether it is scored."""
        time, event, entry, log_hazard = y.T[:, :, None]
        logs = np.append(0.0, self.log_followed)

        def followed_until(ends: Array) -> Array:
            at_entry = logs[np.searchsorted(self.steps, entry, "right")]
            since_entry = logs[np.searchsorted(self.steps, ends)] - at_entry
            return np.exp(np.exp(log_hazard) * np.minimum(since_entry, 0))

        is_scored = (times > entry) & (followed_until(times) >= _MIN_FOLLOWED)
        is_known = is_scored & ((event > 0) | (time >= times))
        chances = np.maximum(followed_until(np.minimum(time, times)), _MIN_FOLLOWED)
        return is_known / chances, is_scored

    def residuals(self, predictions: Array, y: Array) -> Array:
        predictions = np.broadcast_to(predictions, (len(y), predictions.shape[1]))
        F = self._given_no_event(incidences_of(predictions, len(self.times)), y[:, 2:3])[:, :, 1:]
        weights, is_scored = self._weights(y, self.times)
        roots = np.sqrt(weights / np.maximum(is_scored.sum(axis=1, keepdims=True), 1))
        return ((F - self._has_ended(y, self.times)) * roots[:, None]).reshape(len(y), -1)

    def calibration_data(
        self, predictions: Array, given: Array, horizon: Any = None, rows: Any = None
    ) -> CalibrationData:
        if horizon is None:
            horizon = self.times[(len(self.times) - 1) // 2]
        (horizon,) = self.read_times(horizon, "horizon")
        y = self._as_numbers(*read_outcomes(given, len(given))[:3])
        if self.censoring_by_row is not None:
            y[:, 3] = self.censoring_by_row[rows]
        times = np.array([horizon])
        weights = self._weights(y, times)[0][:, 0]
        if not (self.steps[0] <= horizon <= self.steps[-1] and weights.any()):
            raise ValueError(
                f"horizon is {horizon:g}, outside the follow-up of most rows. Pass a time from "
                f"{self.steps[0]:g} on, by which a tenth of them are not yet censored."
            )
        F = incidences_of(predictions, len(self.times))
        risks = self._given_no_event(F, y[:, 2:3], self.incidences_at(predictions, times))
        event = "an event" if len(self.causes) > 1 else "the event"
        titles = (f"predicted risk of {event} by {horizon:g}", "observed share")
        observed = self._has_ended(y, times).sum(axis=(1, 2), dtype=float)
        return CalibrationData(risks.sum(axis=(1, 2)), observed, weights, titles)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        return {self.loss_metric: self._neg_brier_scores}

    @property
    def split_metrics(self) -> dict[str, Metric]:
        return {self.own_metric: self._concordance}

    def _neg_brier_scores(self, model: Any, X: Data, y: Array, weights: Array | None) -> Array:
        predictions = self.predictions_of(model, X)
        if not self.is_complete(predictions):
            raise ValueError(
                f"{self.loss_metric} needs survival curves, and one of the estimators gives only "
                'risks. Pass scoring="concordance".'
            )
        return -self.losses(predictions, y)

    def _concordance(self, model: Any, X: Data, y: Array, weights: Array | None) -> Array:
        """Some models predict times in place of risks. Their own score shows which."""
        risks = np.ravel(model.predict(X))
        if hasattr(model, "score") and not hasattr(model, "predict_survival"):
            as_risks = survival.concordance(risks, y, np.ones(len(y)))
            if np.isclose(model.score(X, self.as_given(y)), 1 - as_risks):
                risks = -risks
        return np.array([survival.concordance(risks, y, or_ones(weights, len(y)))])

    def check_estimator(self, estimator: Any, name: str) -> None:
        is_instance = hasattr(estimator, "fit") and not isinstance(estimator, type)
        inner = _innermost(estimator)
        is_other_kind = is_instance and (is_classifier(inner) or is_regressor(inner))
        if is_other_kind or not (is_instance and hasattr(inner, "predict")):
            raise ValueError(
                f"{name} must be a survival estimator, such as scikit-survival's "
                f"RandomSurvivalForest(), not {estimator!r}."
            )

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return a model's curves, or if it has none for these causes, its risks as one column."""
        if isinstance(model, FrozenEstimator) or hasattr(model, "best_estimator_"):
            return self.predictions_of(getattr(model, "best_estimator_", model.estimator), X)
        if isinstance(model, Pipeline):
            return self.predictions_of(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
        inner = _innermost(model)
        curves = np.ones((X.shape[0], len(self.causes), 1 + len(self.times)))
        if hasattr(model, "predict_cumulative_incidence"):
            # It would warn of a short follow-up.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                incidences = model.predict_cumulative_incidence(X, self.times)[:, 1:]
            causes = getattr(inner, "causes_", self.causes)  # a training set may lack some
            curves[:, np.searchsorted(self.causes, causes), 1:] -= incidences
        elif len(self.causes) == 1 and hasattr(model, "predict_survival"):
            curves[:, 0, 1:] = model.predict_survival(X, self.times)
        elif len(self.causes) == 1 and _gives_step_functions(inner):
            functions = model.predict_survival_function(X)
            curves[:, 0, 1:] = [step_values(f.x, f(f.x), self.times) for f in functions]
        else:
            return np.asarray(model.predict(X), dtype=np.float64).reshape(-1, 1)
        return curves.reshape(len(curves), -1)


def _innermost(model: Any) -> Any:
    """Return the survival model within wrappers, such as scikit-survival's scorers."""
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    parameters = model.get_params(deep=False) if hasattr(type(model), "get_params") else {}
    inner = parameters.get("estimator", parameters.get("final"))
    return model if inner is None else _innermost(inner)


def _gives_step_functions(model: Any) -> bool:
    """Tell it for scikit-survival's models, of which some have the method but refuse a call."""
    parameters = model.get_params(deep=False)
    has_curves = parameters.get("fit_baseline_model", True) and not parameters.get("low_memory")
    is_proportional = parameters.get("loss", "coxph") == "coxph"
    return hasattr(model, "predict_survival_function") and has_curves and is_proportional


class CurveCoding(Part):
    """Writes curves as their leading principal components, which are few and smooth."""

    def __init__(self, times: Array, n_columns: int) -> None:
        self.times = times
        self.n_columns = n_columns

    def fit(self, target: Survival, y: Array, weights: Array) -> Self:
        self.target_ = target
        self.mean_ = target.constant(y, weights)
        deviations = target.own_curves(y, self.mean_) - self.mean_
        variances, axes = np.linalg.eigh((weights * deviations.T) @ deviations / weights.sum())
        axes = axes[:, ::-1][:, : self.n_columns]
        self.axes_ = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
        self.unit_ = np.sqrt(max(variances[-1], 1e-12))
        return self

    def encode(self, y: Array) -> Array:
        return self.project(self.target_.own_curves(y, self.mean_))

    def project(self, curves: Array) -> Array:
        return (curves - self.mean_) @ self.axes_ / self.unit_

    def decode(self, Y: Array) -> Array:
        return as_curves(self.mean_ + self.unit_ * Y @ self.axes_.T, len(self.times))


class Uncoded(Part):
    """The coding of a learner that takes ``y`` as it is, and gives curves or risks."""

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, Y: Array) -> Array:
        return Y


class CoxCalibration(Calibration):
    """Turns risks into curves, by a Cox model of them. It leaves curves as they are."""

    def __init__(self, times: Array, n_causes: int) -> None:
        self.times = times
        self.n_causes = n_causes

    def fit(self, predictions: Array, y: Array, weights: Array) -> Self:
        if predictions.shape[1] <= self.n_causes:
            self.scaler_ = RobustScaler().fit(predictions, weights)
            Z = self.scaler_.transform(predictions)
            weights = weights / weights.mean()
            fit = survival.cox_by_cause(Z, y, weights, None, self.times, self.n_causes)
            self.coef_, self.intercept_, self.baseline_, _ = fit
        return self

    def transform(self, predictions: Array) -> Array:
        if predictions.shape[1] > self.n_causes:
            return predictions
        scores = np.tensordot(self.scaler_.transform(predictions), self.coef_, 1) + self.intercept_
        return survival.cox_curves(scores, self.baseline_)
