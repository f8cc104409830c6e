"""Synergy for censored times to an event."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import fresh_fit, takes_only_X
from sidelearn._solvers.arrays import or_ones
from sidelearn._solvers.survival import as_curves, concordance
from sidelearn._storage import Stored
from sidelearn._targets.survival import Survival
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation.labels import check_sample_weight, refuse_other_order
from sidelearn._validation.outcomes import indexed_part, read_outcomes
from sidelearn.exceptions import ExtrapolationWarning
from sidelearn.synergy._survival_members import survival_members
from sidelearn.synergy._synergy import Extras, Synergy
from sidelearn.synergy._training import DataProfile, Member

_SURVIVAL = 0  # its place among the cumulative incidences, which follow it


class SynergySurvival(Synergy):
    """A weighted blend of survival curves, from whatever data there is.

    Cox models, and members that need no proportional hazards, learn from ``X``. With ``X_priv``,
    the students of a privileged teacher join them, and unlabelled rows teach through theirs. The
    weights come from the Brier score of rows whose outcome no stage saw.

    ``y`` is a table with the columns "event" and "time", or scikit-survival's structured array: a
    boolean field, then the time. "event" is 0 or "censored" for a censored row; with competing
    risks, 1, 2, ... or names are the causes. Or it is boolean, beside a column "cause". A column
    "entry" is the time at which a row came under observation. A row with no time is unlabelled,
    and durations are read as days.

    Tables may hold text, categories, dates and missing values. It takes up to 50,000 labelled rows,
    and learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, estimator) or None, default=None
        More members, such as scikit-survival's. Each gets the encoded ``X``, or the raw table if it
        has a ``ColumnTransformer``. One that gives only risks gets its curves from a Cox model.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds, or three past
        2,500 labels. A splitter gets the events as its ``y``.
    n_jobs : int or None, default=None
        Members and splits fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the forests, and any extra estimator that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : dict of str to estimator
        The members, fitted to all rows. They read ``encoder_.transform(X)``.
    weights_ : dict of str to float
        Their weights, which are not negative and sum to 1.
    held_out_scores_ : dict of str to float
        Their negated integrated Brier score on the held-out rows: higher is better.
    held_out_score_ : float
        The same for the blend, each row under weights that its own error did not help to choose.
    causes_ : ndarray of int or str
        The codes or names of the causes that occur, sorted. It is [1] for a boolean event.
    unique_times_ : ndarray
        The distinct times of the labelled rows.
    encoder_ : transformer
        Turns ``X`` into numbers.

    Examples
    --------
    >>> from sidelearn import SynergySurvival
    >>> from sidelearn.datasets import make_survival
    >>> X, X_priv, y = make_survival(150, random_state=0)
    >>> model = SynergySurvival(random_state=0).fit(X[:100], y[:100], X_priv=X_priv[:100])
    >>> model.predict_survival(X[100:], [1, 2, 5]).shape
    (50, 3)
    """

    def __init__(
        self,
        extra_estimators: Extras = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.extra_estimators = extra_estimators
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Encode the tables, fit every member that has its data, and weigh them.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, of labelled and unlabelled rows together.
        y : table or structured array of shape (n_samples,)
            Each row's event, time and any entry time. A row with no time is unlabelled.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        self._fit(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        return self

    def _fit(self, X: Data, y: Data, X_priv: Data, *, sample_weight: Data, groups: Data) -> None:
        refuse_other_order(X, y=indexed_part(y))

        self._target_ = Survival()
        self._fit_blend(X, y, X_priv, self._target_, sample_weight=sample_weight, groups=groups)

        self.causes_ = self._target_.causes
        self.unique_times_ = self._target_.timeline.steps

    def _built_in_members(self, data: DataProfile) -> dict[str, Member]:
        return survival_members(data)

    def predict_survival(self, X: Data, times: Data) -> Array:
        """Return each row's chance of no event, of any cause, by each time.

        From the last event of the fit to the end of its follow-up, the curves are level. Past that,
        a row's last hazard goes on, which is an assumption and gets an ``ExtrapolationWarning``.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        times : array-like of shape (n_times,)
            In the unit of the fit, and in any order. After a fit to durations: durations, or days.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
        """
        return self.predict_cumulative_incidence(X, times)[:, _SURVIVAL]

    def predict_cumulative_incidence(self, X: Data, times: Data) -> Array:
        """Return each row's chance of no event, and of an event of each cause, by each time.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        times : array-like of shape (n_times,)
            As for `predict_survival`.

        Returns
        -------
        ndarray of shape (n_samples, 1 + n_causes, n_times)
            Survival, and then the incidences in the order of ``causes_``. They sum to 1.
        """
        check_is_fitted(self)
        return _read_curves(self._target_, self._predictions(X), times)

    def predict_time(self, X: Data, quantile: float = 0.5) -> Array:
        """Return the time by which a share of rows like each has had an event, of any cause.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        quantile : float, default=0.5
            That share, between 0 and 1. 0.5 gives the median time.

        Returns
        -------
        ndarray of shape (n_samples,)
            In the unit of the fit, or in days. It is infinite if a curve never gets so far.
        """
        if not (isinstance(quantile, Real) and 0 < float(quantile) < 1):
            raise ValueError(f"quantile must be between 0 and 1, such as 0.5, not {quantile!r}.")

        curves = self._predictions(X)
        F = self._target_.incidences(curves)
        times = self._target_.timeline.time_of_risk(F, quantile)
        _warn_past_follow_up(self._target_, times)
        return times

    def predict_survival_function(self, X: Data, return_array: bool = False) -> Array:
        """Return the same curves in the form that scikit-survival's scorers ask for.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        return_array : bool, default=False
            Whether to return the values at ``unique_times_`` instead.

        Returns
        -------
        ndarray of shape (n_samples,)
            For each row a function of time, whose ``x`` and ``y`` hold its steps.
        """
        curves = self._predictions(X)
        if return_array:
            return _read_curves(self._target_, curves, self.unique_times_)[:, _SURVIVAL]
        return np.array([_Curve(self._target_, curve) for curve in curves])

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's risk, which is higher for an earlier event of any cause.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            The chance of an event, averaged over quantiles of the events' times in the fit.
        """
        curves = self._predictions(X)
        risks_by_time = self._target_.incidences(curves).sum(axis=1)
        return risks_by_time[:, 1:].mean(axis=1)  # the first is the start, where all are 0

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return Harrell's concordance on the labelled rows: 0.5 by chance, and 1 at best.

        An event of any cause counts, against the rows that were at risk at its time.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        y : table or structured array of shape (n_samples,)
            The truth. Rows whose time is missing are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A pair of rows weighs the product of theirs.
        """
        refuse_other_order(X, y=indexed_part(y), sample_weight=sample_weight)
        risks = self.predict(X)
        n_rows = len(risks)

        outcomes = read_outcomes(y, n_rows, fitted_causes=self.causes_)
        labeled = ~np.isnan(outcomes.time)
        weights = or_ones(check_sample_weight(sample_weight, n_rows, ignored=~labeled), n_rows)

        score = concordance(risks[labeled], outcomes.as_matrix()[labeled], weights[labeled])
        if np.isnan(score):
            raise ValueError(
                "y has no event that another row outlives, so there is no pair to score. In a "
                "search, use cv=LabeledKFold(), which spreads the events over the folds."
            )
        return float(score)

    def _predictions(self, X: Data) -> Array:
        # Rounding can make a blend of curves pass 1, or rise where it should be level.
        blended = super()._predictions(X)
        return as_curves(blended, len(self._target_.times))


def _read_curves(target: Survival, curves: Array, times: Data) -> Array:
    """Return survival and the incidences, by row and at the user's times."""
    points = target.read_times(times, "times")
    _warn_past_follow_up(target, points)

    incidences = target.timeline.incidences_at(target.incidences(curves), points)
    surviving = (1 - incidences.sum(axis=1, keepdims=True)).clip(0)
    return np.concatenate([surviving, incidences], axis=1)


def _warn_past_follow_up(target: Survival, times: Array) -> None:
    if target.timeline.extrapolates(times):
        warnings.warn(
            f"The follow-up of the fit ends at {target.timeline.steps[-1]:g}. Later than that, the "
            "result assumes that each row's last hazard goes on unchanged.",
            ExtrapolationWarning,
            stacklevel=3,
        )


class _Curve(Stored):
    """One row's chance of no event, as a function of time."""

    def __init__(self, target: Survival, answer: Array) -> None:
        self.target = target
        self.answer = answer
        self.x = target.timeline.steps

    @property
    def y(self) -> Array:
        return self(self.x)

    def __call__(self, times: Data) -> Any:
        (values,) = _read_curves(self.target, self.answer[None], times)[:, _SURVIVAL]
        if np.ndim(times) == 0:
            return values[0]
        return values
