"""The transfer of KT and SKT: regressions from the standard features to the privileged ones.

In the papers each privileged column is regressed on X, and the estimates are appended to X as they
are. `Transfer` does that, and adds these safeguards, each of which a reader can skip:

- A column that X predicts no better than chance is estimated by its mean
  (`Transfer._drop_unpredictable`).
- A flexible regressor memorises its training rows, and so passes their privileged noise, and with
  it the label, to the final model. Such estimates are replaced by cross-validated ones
  (`Transfer._replace_memorized`).
- An estimate counts in the final model's distances according to how well X predicts its column,
  and how well that column predicts y (`_weigh_estimates`).

None of these applies under ``guards=False``.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sidelearn._base.estimators import Estimator
from sidelearn._base.held_out import pool_held_out, predict_held_out
from sidelearn._base.rows import Rows
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._learners.ridge import RANK_TOLERANCE, TunedRidge, least_squares_r2
from sidelearn._meta.children import fit_regressor, learns_from_unlabeled, named_columns
from sidelearn._meta.inspection import seeded_clone
from sidelearn._solvers import arrays
from sidelearn._solvers.arrays import as_columns, or_ones
from sidelearn._solvers.scaling import RobustScaler, Standardizer, affine_scaler, fit_scaler
from sidelearn._splitting.splits import DEFAULT_FOLDS, fold_count, subsample, typical_weight
from sidelearn._typing import Array, Scale, Seed
from sidelearn._validation import parameters, privileged

_FULL_SUPPORT = 0.05  # the held-out R² below which an estimate's weight falls linearly to 0
_FULL_RELEVANCE = 0.25  # the share of y that an estimate must explain for the greatest weight
_MAX_LEAK = 0.2  # the share of y that an estimate has memorised, at which its weight is 0

# A regressor whose R² on its training rows is so much above the held-out one has memorised them.
_MAX_OPTIMISM = 0.1
_MIN_EVIDENCE = 6  # rows times R² / (1 - R²), which about one column of noise in 100 reaches
_MIN_LINEARITY = 0.9  # from here a fit counts as linear
_MIDPOINTS = 200  # that measure it
# X is standardised, not robustly scaled, if a ridge's held-out error is then under this share.
_STANDARDIZING_GAIN = 0.5
_MAX_TRIAL_ROWS = 1000  # that measure it


def make_regressor(regressor: Any, random_state: Seed, *, guarded: bool = True) -> Any:
    """Return an unfitted estimator for the ``regressor`` parameter of KT and SKT."""
    if not isinstance(regressor, str):
        parameters.check_regressor(regressor, "regressor")
        return seeded_clone(regressor, random_state)
    parameters.check_option(regressor, "regressor", ("ridge", "linear", "kernel_ridge", "drop"))
    if regressor == "ridge":
        return TunedRidge(clip=guarded, rounded=guarded)
    if regressor == "kernel_ridge":
        return TunedKernelRidge()
    linear = LinearRegression()
    if "tol" in linear.get_params():  # since scikit-learn 1.9; its default drops small directions
        linear.set_params(tol=RANK_TOLERANCE)
    return linear


class Transfer(Estimator):
    """Estimates each privileged column from the rows in which it was measured, and appends it.

    Parameters
    ----------
    regressor : regressor
    scale : bool or "robust"
        The scaling of ``X``.
    guarded : bool
        Whether the safeguards apply.

    Attributes
    ----------
    estimators_ : list of regressors
        One for each set of columns measured in the same rows, or one for each column if the
        regressor takes a single target.
    columns_ : list of ndarray
        The privileged columns that each estimates.
    learned_ : ndarray of bool
        Which columns had the two measured values that a regression needs.
    scores_ : ndarray
        Each column's held-out R².
    scaler_, input_scaler_, estimate_scaler_ : transformer
        The scalings of ``X`` for the final model and for the regressors, and of the estimates.
    """

    def __init__(self, regressor: Any, *, scale: Scale = True, guarded: bool = False) -> None:
        self.regressor = regressor
        self.scale = scale
        self.guarded = guarded

    def fit_estimate(
        self, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Array | None
    ) -> Array:
        """Fit the regressions, and return the estimates of the privileged columns for all rows.

        The masks mark the rows that the regressors learn from, those that the final model learns
        from, and those that ``scores_`` is measured on. Without ``test_rows``, it is
        cross-validated. Only the final model's labelled rows decide the scalings.
        """
        labeled = rows[final_rows & rows.labeled]
        self.scaler_ = self._fit_scaler(labeled)
        self.input_scaler_ = self._fit_input_scaler(labeled)
        source = self._as_regression(rows[transfer_rows])
        self._fit_regressions(source)
        estimates = self.estimate(rows.X)

        held_out = cache(lambda: self._cross_validate(source))  # computed only if it is needed
        if test_rows is None:
            self.scores_ = self._held_out_r2(source, held_out)
        else:
            tested = estimates[test_rows]
            self.scores_ = column_r2(rows.X_priv, tested, rows.sample_weight, test_rows)

        if not self.guarded:
            return estimates
        if isinstance(self.regressor, TunedRidge):
            self._drop_unpredictable(rows, transfer_rows if test_rows is None else test_rows)
            return self.estimate(rows.X)
        may_memorize = self.learned_.any() and not isinstance(self.regressor, FrozenEstimator)
        if may_memorize and (transfer_rows & final_rows).any():
            fitted = estimates[transfer_rows]
            estimates[transfer_rows] = self._replace_memorized(fitted, source, held_out)
        return estimates

    def augment(
        self, rows: Rows, estimates: Array, transfer_rows: Array, final_rows: Array
    ) -> Rows:
        """Fit the scaling of the estimates, and return the final rows with them appended."""
        labeled = final_rows & rows.labeled
        optimism = np.zeros(len(self.scores_))
        if (transfer_rows & labeled).any():
            source = rows[transfer_rows]
            in_sample = column_r2(source.X_priv, estimates[transfer_rows], source.sample_weight)
            optimism = in_sample - self.scores_
        estimates = estimates[:, self.learned_]
        X = self.scaler_.transform(rows.X)
        scaled = replace(rows, X=X, X_priv=rows.X_priv[:, self.learned_])[labeled]
        self.estimate_scaler_ = self._fit_estimate_scaler(estimates[labeled], optimism, scaled)
        features = arrays.join_columns([X, self.estimate_scaler_.transform(estimates)])
        return rows.with_features(features)[final_rows]

    def _drop_unpredictable(self, rows: Rows, scored: Array) -> None:
        """Estimate by its mean over all rows a column whose held-out R² could be chance."""
        counts = (~np.isnan(rows.X_priv[scored & (rows.weights > 0)])).sum(axis=0)
        is_chance = counts * self.scores_ <= _MIN_EVIDENCE * (1 - self.scores_)
        means = privileged.measured_means(rows.X_priv, rows.sample_weight)
        for ridge, columns in zip(self.estimators_, self.columns_, strict=True):
            ridge.coef_[is_chance[columns]] = 0
            ridge.intercept_ = np.where(is_chance[columns], means[columns], ridge.intercept_)

    def _fit_scaler(self, rows: Rows) -> Standardizer:
        """Scale as asked, unless robust scaling would compress tails in which y is linear."""
        scaler = fit_scaler(self.scale, rows.X, rows.sample_weight)
        is_robust_regression = self.scale == "robust" and not rows.n_classes
        if not (self.guarded and is_robust_regression) or arrays.has_nan(rows.X):
            return scaler
        rows = rows[subsample(rows.weights, _MAX_TRIAL_ROWS)[0]]
        standard = fit_scaler(True, rows.X, rows.sample_weight)

        def error(candidate: Standardizer) -> float:
            ridge = TunedRidge(clip=False).fit(candidate.transform(rows.X), rows.y, rows.weights)
            return 1 - ridge.held_out_r2_[0]

        return standard if error(standard) < _STANDARDIZING_GAIN * error(scaler) else scaler

    def _fit_input_scaler(self, rows: Rows) -> Standardizer:
        """A frozen regressor reads raw rows, and only our tuned ones robustly scaled rows."""
        if isinstance(self.regressor, FrozenEstimator):
            return Standardizer(False).fit(rows.X)
        if self.scale == "robust" and not isinstance(self.regressor, TunedRidge | TunedKernelRidge):
            return fit_scaler(True, rows.X, rows.sample_weight)
        return self.scaler_

    def _fit_estimate_scaler(self, estimates: Array, optimism: Array, rows: Rows) -> Standardizer:
        if not (self.guarded and estimates.size):
            return fit_scaler(self.scale, estimates, rows.sample_weight)
        variances = arrays.measured_moments(rows.X, rows.sample_weight)[1] ** 2
        column_variance = 1.0
        if not self.scale and variances.any():
            column_variance = variances[variances > 0].mean()
        return _weigh_estimates(
            estimates,
            rows,
            r2=self.scores_[self.learned_],
            optimism=optimism[self.learned_],
            column_variance=column_variance,
            total_variance=variances.sum(),
        )

    def _as_regression(self, rows: Rows) -> Rows:
        """Return rows whose ``X`` is the regressors' input, and whose ``y`` is ``X_priv``."""
        X = self.input_scaler_.transform(rows.X)
        # A stratified splitter means nothing for a regression, so only a count carries over.
        folds = fold_count(rows.cv, DEFAULT_FOLDS)
        return Rows(X, rows.X_priv, X[:, :0], rows.sample_weight, rows.groups, cv=folds)

    def _fit_regressions(self, rows: Rows) -> Self:
        """Regress each column of ``rows.y`` on the rows in which it was measured."""
        if isinstance(self.regressor, FrozenEstimator) and rows.y.size:
            self.learned_ = np.ones(rows.y.shape[1], dtype=bool)
            self.columns_ = [np.arange(rows.y.shape[1])]
            self.estimators_ = [self.regressor]
            return self
        measured = ~np.isnan(rows.y) & (rows.weights > 0)[:, None]
        self.learned_ = measured.sum(axis=0) >= 2
        accepts = get_tags(self.regressor).target_tags
        regressor = self.regressor
        # A pipeline's tags speak for its last step alone.
        jointly = accepts.multi_output and not isinstance(regressor, Pipeline)
        if rows.groups is not None and getattr(regressor, "alpha_per_target", False):
            # RidgeCV has that option only without splits. Column by column it needs none.
            regressor = clone(regressor).set_params(alpha_per_target=False)
            jointly = False
        batches: dict[Any, list[int]] = {}
        for column in np.flatnonzero(self.learned_).tolist():
            key = measured[:, column].tobytes() if jointly else column
            batches.setdefault(key, []).append(column)
        self.columns_ = [np.array(columns) for columns in batches.values()]
        self.estimators_ = []
        standardize = self.guarded or bool(self.scale)
        for columns in self.columns_:
            single = len(columns) == 1 and accepts.single_output
            problem = replace(rows, y=rows.y[:, columns[0] if single else columns])
            problem = problem[measured[:, columns[0]] | learns_from_unlabeled(regressor)]
            with np.errstate(over="ignore"):  # least squares also sums residuals, which go unused
                fitted = fit_regressor(clone(regressor), problem, standardize=standardize)
            self.estimators_.append(fitted)
        return self

    def predict(self, X: Array) -> Array:
        """Return the estimates for the regressors' inputs, NaN where a column was not learned."""
        estimates = np.full((X.shape[0], len(self.learned_)), np.nan)
        for estimator, columns in zip(self.estimators_, self.columns_, strict=True):
            with np.errstate(over="ignore"):  # standardising brings an infinite estimate back
                predicted = np.asarray(estimator.predict(named_columns(estimator, X)))
            if predicted.size != X.shape[0] * len(columns):
                raise ValueError(
                    f"regressor predicts {predicted.size // X.shape[0]} columns, but X_priv has "
                    f"{len(columns)}. Fit a frozen regressor to all columns of X_priv, in order."
                )
            estimates[:, columns] = predicted.reshape(X.shape[0], -1)
        return estimates

    def estimate(self, X: Array) -> Array:
        """Return the estimates for raw rows."""
        return self.predict(self.input_scaler_.transform(X))

    def transform(self, X: Array) -> Array:
        """Return the final model's features for raw rows."""
        scaled = self.scaler_.transform(X)
        inputs = scaled if self.input_scaler_ is self.scaler_ else self.input_scaler_.transform(X)
        estimates = self.predict(inputs)[:, self.learned_]
        estimates[:, np.isinf(self.estimate_scaler_.scale_)] = 0  # weight 0, even if infinite
        return arrays.join_columns([scaled, self.estimate_scaler_.transform(estimates)])

    def _cross_validate(self, source: Rows) -> Array:
        """Return each row's estimates by regressors that did not learn from it."""

        def fit_predict(train: Rows, test: Rows) -> Array:
            return clone(self)._fit_regressions(train).predict(test.X)

        splits = source.splits()
        return pool_held_out(predict_held_out(fit_predict, source, splits), splits, len(source))[0]

    def _held_out_r2(self, source: Rows, held_out: Callable[[], Array]) -> Array:
        """Return each column's held-out R²: in closed form for the built-in regressors."""
        scores = np.full(len(self.learned_), np.nan)
        for model, columns in zip(self.estimators_, self.columns_, strict=True):
            if isinstance(model, TunedRidge | TunedKernelRidge):
                scores[columns] = model.held_out_r2_
            elif type(model) is LinearRegression and model.fit_intercept and not model.positive:
                problem = replace(source, y=source.y[:, columns])
                scores[columns] = least_squares_r2(problem[problem.labeled & (problem.weights > 0)])
            else:
                return column_r2(source.y, held_out(), source.sample_weight)
        return scores

    def _replace_memorized(
        self, fitted: Array, source: Rows, held_out: Callable[[], Array]
    ) -> Array:
        """Return the estimates of the regressors' own rows, with memorised columns held out.

        A memorised column brings its own noise along, and with it the label. A linear fit is
        left alone: the final model could read that noise from its difference to a held-out one.
        """
        optimism = column_r2(source.y, fitted, source.sample_weight) - self.scores_
        # A fit is linear if the estimate for the midpoint of two rows is the mean of theirs.
        first, second = np.random.RandomState(0).randint(len(source), size=(2, _MIDPOINTS))
        at_midpoints = self.predict(source.X[first] / 2 + source.X[second] / 2)
        linearity = column_r2(fitted[first] / 2 + fitted[second] / 2, at_midpoints, None)
        memorized = (optimism > _MAX_OPTIMISM) & (linearity < _MIN_LINEARITY)
        if not memorized.any():
            return fitted
        return np.where(memorized & ~np.isnan(held_out()), held_out(), fitted)


def _weigh_estimates(
    estimates: Array,
    rows: Rows,
    *,
    r2: Array,
    optimism: Array,
    column_variance: float,
    total_variance: float,
) -> Standardizer:
    """Return a scaler that weighs estimates by their held-out R² and their relevance to ``y``.

    ``rows`` hold the scaled ``X``, and the privileged columns that are estimated. An estimate is
    measured in its column's own spread, and starts with its held-out ``r2`` times the variance of
    one column of ``X``. The relevant ones then share out up to the total variance of ``X``.

    ``optimism`` is the part of each column that its estimates for these rows have memorised: their
    R² less the held-out one. Where the column is close to ``y``, that part is a leak of the label.
    """
    weights = rows.sample_weight
    r2 = np.nan_to_num(r2).clip(0, 1)
    columns = RobustScaler().fit(rows.X_priv, weights)
    explained = _explained_share(columns.transform(rows.X_priv), rows)
    relevance = r2 * explained
    further = total_variance * min(1, relevance.max() / _FULL_RELEVANCE) ** 2
    factors = np.sqrt(r2 * column_variance + further * relevance / (relevance.sum() or 1.0))
    factors *= np.minimum(r2 / _FULL_SUPPORT, 1)
    leak = np.nan_to_num(optimism).clip(0) * explained
    factors *= np.maximum(1 - leak / _MAX_LEAK, 0) ** 2

    # Estimates that vary more than their held-out R² accounts for have fitted noise.
    center, spread = arrays.column_moments(estimates, weights)
    deviation = arrays.measured_moments(rows.X_priv, weights)[1]
    with np.errstate(over="ignore"):
        predicted = (spread / np.where(deviation > 0, deviation, np.inf)) ** 2
    factors *= np.minimum(r2 / np.maximum(predicted, 1e-12), 1)
    with np.errstate(divide="ignore", over="ignore"):
        return affine_scaler(center, np.maximum(columns.scale_, spread) / factors)


def _explained_share(priv: Array, rows: Rows) -> Array:
    """Return the adjusted R² of ``y``, or of its class indicators, on a cubic in each column."""
    Y = as_columns(rows.y)
    if rows.n_classes:
        Y = arrays.signed_targets(rows.y, rows.n_classes)
    Y = Standardizer().fit(Y, rows.weights).transform(Y)
    shares = np.zeros(priv.shape[1])
    for k, column in enumerate(priv.T):
        known = ~np.isnan(column) & (rows.weights > 0)
        if not known.any():
            continue
        weights = rows.weights[known]
        root = np.sqrt(weights)[:, None]
        B = root * (Y[known] - np.average(Y[known], axis=0, weights=weights))
        A = root * np.vander(column[known], 4)
        coef, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-8)
        n_rows = weights.sum() / typical_weight(weights)
        if n_rows > rank + 1 and B.any():
            unexplained = ((B - A @ coef) ** 2).sum() / (B**2).sum()
            shares[k] = max(0, 1 - unexplained * (n_rows - 1) / (n_rows - rank))
    return shares


def by_name(rows: Rows, values: Array) -> dict[str, float]:
    """Return a value for each privileged column, under that column's name."""
    return dict(zip(rows.header.priv_names, values.tolist(), strict=True))


def column_r2(priv: Array, estimates: Array, weights: Array | None, tested: Any = ...) -> Array:
    """Return by column the R² of estimates of ``priv[tested]``; NaN where it is undefined.

    The baseline is the mean over all rows, and values that were not measured do not count.
    """
    scaler = Standardizer().fit(priv, weights)
    weights = or_ones(weights, len(priv))[tested]
    with np.errstate(invalid="ignore"):
        truth = scaler.transform(priv[tested])
        residuals = truth - scaler.transform(estimates)
    known = ~np.isnan(residuals)
    errors = weights @ np.where(known, residuals, 0) ** 2
    totals = weights @ np.where(known, truth, 0) ** 2
    return 1 - errors / np.where(totals > 0, totals, np.nan)
