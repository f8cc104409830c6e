"""Censored times to an event as a target, with competing risks and late entry.

Each row of ``y`` has its time, cause and entry, which `_solvers.survival` describes along with the
layout of curves, and then its `CENSORING_SCORES`.
"""

from typing import Any

import numpy as np

from sidelearn._solvers import survival
from sidelearn._solvers.arrays import or_ones
from sidelearn._solvers.survival import CAUSE, ENTRY, START, TIME, curves_of, incidences_of
from sidelearn._targets.base import Calibration, CalibrationData, Metric, Source, Target
from sidelearn._targets.censoring import CENSORING_SCORES, N_CLOCKS, Censoring, censoring_scores
from sidelearn._targets.survival_coding import CoxCalibration, CurveCoding
from sidelearn._targets.survival_models import check_survival_estimator, curves_or_risks
from sidelearn._targets.timeline import Timeline
from sidelearn._typing import Array, Data
from sidelearn._validation.outcomes import Outcomes, as_structured, read_outcomes, read_times


class Survival(Target):
    """The loss is the integrated Brier score, summed over the causes.

    That is the squared error of each incidence, averaged over the times of the grid. A row whose
    state is known at a time weighs the inverse of its chance of not being censored first. A row
    that entered late is scored from its entry on, by the incidence given that it came so far. After
    Gerds and Schumacher, "Consistent Estimation of the Expected Brier Score in General Survival
    Models with Right-Censored Event Times".

    Attributes
    ----------
    causes : ndarray of int or str
    is_in_days : bool
        Whether the times came as durations.
    n_events : int
    timeline : Timeline
    censoring : Censoring
    censoring_by_row : ndarray or None
        In a comparison, the `CENSORING_SCORES` of each row that the user gave.
    """

    has_scikit_learn_metrics = False
    own_metric = "concordance"
    loss_metric = "neg_integrated_brier_score"
    allow_unlabeled = True
    censoring_by_row: Array | None = None

    # Outcomes

    def read(self, y: Data, n_rows: int) -> Array:
        outcomes = read_outcomes(y, n_rows)
        if np.isnan(outcomes.time).all():
            raise ValueError("y has no labelled row: every time is missing. Give some a time.")

        self.causes = outcomes.causes
        self.is_in_days = outcomes.is_in_days
        return _as_numbers(outcomes)

    def as_given(self, y: Array) -> Array:
        """Return a structured array. With one cause and no late entry, it is scikit-survival's."""
        has_event = y[:, CAUSE] > 0
        if len(self.causes) == 1:
            columns = {"event": has_event}
        elif self.causes.dtype.kind == "U":
            # The boolean lets any subset be read alike, also one without a censored row.
            names = np.append("censored", self.causes)
            columns = {"event": has_event, "cause": names[self.strata(y)]}
        else:
            codes = np.append(0, self.causes)
            columns = {"cause": codes[self.strata(y)]}

        columns["time"] = y[:, TIME]
        if (y[:, ENTRY] > 0).any():
            columns["entry"] = y[:, ENTRY].clip(0)
        return as_structured(**columns)

    def require_weights(self, y: Array, weights: Array) -> None:
        has_event = y[:, CAUSE] > 0
        if not has_event.any():
            raise ValueError("y has no event: every row is censored. Write 1 for an event.")
        if not weights[has_event].any():
            raise ValueError(
                "y has no event among its rows of positive sample_weight. Give some a weight."
            )

    def adapt_to(self, y: Array, weights: Array) -> None:
        self.n_events = int(np.count_nonzero(y[:, CAUSE]))
        self.timeline = Timeline.of(y, weights, len(self.causes))
        self.censoring = Censoring.of(y, weights)

    def with_features(self, y: Array, X: Array, weights: Array) -> Array:
        """Let censoring depend on ``X``, and return ``y`` with each row's held-out scores of it."""
        known = self.is_labeled(y) & (weights > 0)
        y = y.copy()
        y[known, CENSORING_SCORES] = censoring_scores(X[known], y[known], weights[known])
        self.censoring = Censoring.of(y[known], weights[known])
        return y

    def strata(self, y: Array) -> Array:
        return y[:, CAUSE].astype(np.intp)

    def tally(self, y: Array) -> dict[str, int]:
        n_censored, *n_events = np.bincount(self.strata(y), minlength=len(self.causes) + 1).tolist()
        causes = self.causes.tolist()
        if causes == [1]:
            counts = {"with the event": n_events[0]}
        else:
            counts = {f"with cause {cause}": n for cause, n in zip(causes, n_events, strict=True)}

        counts["censored"] = n_censored
        n_late = int(np.sum(y[:, ENTRY] > 0))
        if n_late:
            counts["that entered late"] = n_late
        return counts

    # Curves

    @property
    def times(self) -> Array:
        """The grid, on which curves are predicted."""
        return self.timeline.grid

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

    def incidences(self, predictions: Array) -> Array:
        """Return the cumulative incidences by row, cause and time of the grid, after a first 0."""
        return incidences_of(predictions, len(self.times))

    def is_complete(self, predictions: Array) -> bool:
        return predictions.shape[1] > len(self.causes)

    def constant(self, y: Array, weights: Array) -> Array:
        steps, pooled = survival.aalen_johansen(y, weights, len(self.causes))
        on_grid = survival.step_values(steps, pooled, np.append(START, self.times), start=0.0)
        return 1 - on_grid.ravel()

    def own_curves(self, y: Array, expected: Array) -> Array:
        """Return each row's own curves: its incidence of a cause is 1 from an event of that cause.

        Before its entry and after it was censored, a row follows the ``expected`` curves. So the
        mean over like rows is their true curves, as far as the expected ones are right.
        """
        F = self.incidences(_for_each_row(expected, y))
        observed = self._has_ended(y, np.append(START, self.times))
        after_end = self.timeline.given_no_event(F, until=y[:, TIME], later=F)
        is_censored = y[:, CAUSE] == 0
        since_entry = observed + is_censored[:, None, None] * after_end

        at_entry = self.timeline.interpolate(F, y[:, [ENTRY]])
        surviving_to_entry = 1 - at_entry.sum(axis=1, keepdims=True)
        return curves_of(np.minimum(F, at_entry) + surviving_to_entry * since_entry)

    def _has_ended(self, y: Array, times: Array) -> Array:
        """Return by row, cause and time whether an event of that cause has come."""
        is_cause = y[:, [CAUSE]] == 1 + np.arange(len(self.causes))
        is_over = y[:, [TIME]] <= times
        return is_cause[:, :, None] & is_over[:, None, :]

    def fit_coding(self, y: Array, weights: Array) -> CurveCoding:
        return CurveCoding(self.times, len(self.causes)).fit(self, y, weights)

    def calibration(self, source: Source) -> Calibration:
        return CoxCalibration(self.times, len(self.causes))

    def check_estimator(self, estimator: Any, name: str) -> None:
        check_survival_estimator(estimator, name)

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return a model's curves, or if it has none for these causes, its risks as one column."""
        return curves_or_risks(model, X, self.times, self.causes)

    # Scores

    def residuals(self, predictions: Array, y: Array) -> Array:
        F = self.incidences(_for_each_row(predictions, y))
        since_entry = self.timeline.given_no_event(F, until=y[:, ENTRY], later=F[:, :, 1:])
        errors = since_entry - self._has_ended(y, self.times)

        weights, is_scored = self.censoring.weights(y, self.times)
        n_scored = np.maximum(is_scored.sum(axis=1, keepdims=True), 1)
        roots = np.sqrt(weights / n_scored)
        return (errors * roots[:, None, :]).reshape(len(y), -1)

    def calibration_data(
        self,
        predictions: Array,
        given: Array,
        horizon: Any = None,
        rows: Any = None,
    ) -> CalibrationData:
        """Pair each row's risk of any event from its entry to the horizon with what it had."""
        times = self._read_horizon(horizon)
        (horizon,) = times
        y = _as_numbers(read_outcomes(given, len(given), fitted_causes=self.causes))
        if self.censoring_by_row is not None:
            y[:, CENSORING_SCORES] = self.censoring_by_row[rows]

        weights = self.censoring.weights(y, times)[0].ravel()
        first, last = self.timeline.steps[[0, -1]]
        if not (first <= horizon <= last and weights.any()):
            raise ValueError(
                f"horizon is {horizon:g}, outside the follow-up of most rows. Pass a time from "
                f"{first:g} on, by which a tenth of those that have entered are not yet censored."
            )

        F = self.incidences(predictions)
        at_horizon = self.timeline.incidences_at(F, times)
        risks = self.timeline.given_no_event(F, until=y[:, ENTRY], later=at_horizon)
        has_ended = (y[:, CAUSE] > 0) & (y[:, TIME] <= horizon)

        event = "an event" if len(self.causes) > 1 else "the event"
        titles = (f"predicted risk of {event} by {horizon:g}", "observed share")
        return CalibrationData(risks.sum(axis=(1, 2)), has_ended.astype(float), weights, titles)

    def _read_horizon(self, horizon: Any) -> Array:
        """Return it as an array of one time. None is the median event's."""
        if horizon is None:
            horizon = self.times[(len(self.times) - 1) // 2]

        times = self.read_times(horizon, "horizon")
        if len(times) != 1:
            raise ValueError(f"horizon has {len(times)} times. Pass one at a time.")
        return times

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
        risks = np.ravel(model.predict(X))

        # Some models predict times in place of risks. Their own score is then the complement.
        if hasattr(model, "score") and not hasattr(model, "predict_survival"):
            as_risks = survival.concordance(risks, y, np.ones(len(y)))
            if np.isclose(model.score(X, self.as_given(y)), 1 - as_risks):
                risks = -risks

        return np.array([survival.concordance(risks, y, or_ones(weights, len(y)))])


def _as_numbers(outcomes: Outcomes) -> Array:
    """Return ``y``, with censoring scores of 0. An unlabelled row has NaN only as its time."""
    y = np.column_stack([outcomes.as_matrix(), np.zeros((len(outcomes.time), N_CLOCKS))])
    y[np.isnan(outcomes.time), CAUSE] = 0
    return y


def _for_each_row(predictions: Array, y: Array) -> Array:
    """Repeat a prediction that holds for all rows."""
    return np.broadcast_to(predictions, (len(y), predictions.shape[-1]))
