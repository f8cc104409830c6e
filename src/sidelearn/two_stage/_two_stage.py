"""Two-stage prediction: from X for every row, and from X and X_priv for the rows that are measured.

One estimator is fitted twice. The first stage f reads X, and in training learns from X_priv and
from unlabelled rows if it can. The second stage g reads both tables. The prediction is

    f(x)                          for a row without privileged values, and
    f(x) + w (g(x, v) - f(x))     for a row with the values v.

The weight w is the least-squares slope on held-out rows, shrunk to 0 where it could be chance, so
useless privileged columns change nothing. `sidelearn.two_stage._budget` ranks the rows to measure.
"""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._base import estimators as base
from sidelearn._base.estimators import Estimator
from sidelearn._base.held_out import pool_held_out, predict_held_out
from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._learners.linear import LogisticAverage
from sidelearn._meta import children
from sidelearn._meta.all_features import FeatureJoiner, FittedModel, for_rows
from sidelearn._meta.inspection import (
    final_estimator,
    needs_labels,
    privileged_parts,
    seeded_clone,
    steps_and_model,
)
from sidelearn._meta.privileged_cells import training_rows
from sidelearn._meta.probabilities import own_cutoff
from sidelearn._meta.raw_tables import fit_all_features, fit_model, read_raw_rows, target_for
from sidelearn._meta.searches import add_unlabeled
from sidelearn._solvers.arrays import spread_columns
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import labels, privileged
from sidelearn._validation.features import (
    as_raw_table,
    blank_among,
    count_rows,
    feature_names,
    take_rows,
)
from sidelearn.exceptions import TableWarning
from sidelearn.preprocessing._imputation import N_DRAWS, Imputer
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.synergy._held_out import held_out_predictions
from sidelearn.synergy._synergy import Synergy, SynergyClassifier, SynergyRegressor
from sidelearn.two_stage._budget import BudgetCurve, Decision, Priority, budget_curve

_MIN_MEASURED = 4  # labelled rows, of which each split must leave some to learn from
_MIN_CHANCE = 0.05  # of being measured; a row stands for at most 20
_RARE_GAPS = 0.05  # as a share of the measured rows, too few to learn what a gap means
# The error of a mean over imputed values, as a share of their variance: a tenth from the number of
# draws, and as much from the imputation model.
_IMPUTATION_ERROR = 0.2


class TwoStage(Estimator):
    """The algorithm of both estimators."""

    __metadata_request__fit = __metadata_request__predict = base.PRIVILEGED_REQUESTED
    __metadata_request__predict_proba = base.PRIVILEGED_REQUESTED
    __metadata_request__decision_function = base.PRIVILEGED_REQUESTED
    # Cross-validation then scores the same, with metadata routing and without.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"X_priv": False}
    _takes_unlabeled = True
    _default: ClassVar[Any]

    def __init__(
        self,
        estimator: Any = None,
        *,
        budget: float = 0.2,
        cutoff: float | None = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.cutoff = cutoff
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _estimator(self) -> Any:
        return self._default() if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator).input_tags
        return tags

    @base.fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit both stages, and learn from held-out rows which rows are worth measuring.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            The target. A missing value marks an unlabelled row, which only the first stage can use.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing. Without
            them, fit warns and there is no second stage.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in both stages, in the loss and in the budget.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        _check_budget(self.budget)
        rows = self._read_rows(X, y, X_priv, sample_weight, groups)
        with config_context(enable_metadata_routing=False):
            self.first_stage_, held_out = self._fit_stage(rows, join=False)
            cutoff = self.cutoff
            if cutoff is None and rows.n_classes == 2:
                cutoff = own_cutoff(self.first_stage_, rows[rows.labeled].X)
            self._decision_ = Decision(is_classifier(self), cutoff)
            self.second_stage_ = None
            self.second_weight_ = 0.0
            if rows.has_privileged:
                self._fit_second_stage(rows[rows.labeled], held_out[rows.labeled])
        return self

    def _read_rows(self, X: Data, y: Data, X_priv: Data, weights: Data, groups: Data) -> Rows:
        """Return the raw rows of positive weight, having recorded their columns."""
        classify, estimator = is_classifier(self), self._estimator
        (Classes() if classify else Values()).check_estimator(estimator, "estimator")
        X = as_raw_table(X) if self.estimator is None else X
        rows = read_raw_rows(
            estimator,
            X,
            y,
            target=target_for(estimator, y),
            X_priv=X_priv,
            sample_weight=weights,
            groups=groups,
            cv=self.cv,
            keep_cv=True,
        )
        _check_cutoff(self.cutoff, rows.n_classes)
        self._warn_if_missing(X_priv, stacklevel=5)
        self._target_: Target = rows.target
        self.priv_feature_names_in_ = np.array(privileged.column_names(rows.X_priv), dtype=object)
        if np.ndim(rows.X) == 2 or hasattr(rows.X, "columns"):  # a pipeline may take texts
            header = replace(rows.header, feature_names=feature_names(rows.X))
            self._record_inputs(replace(rows, header=header))
        if classify:
            self.classes_, self._marker_ = rows.classes, rows.target.marker
        rows = rows[rows.weights > 0] if not rows.weights.all() else rows
        if np.ptp(rows.weights) == 0:
            return replace(rows, sample_weight=None)
        if rows.sources is None:
            return rows
        return replace(rows, sample_weight=rows.weights / rows.weights.max())

    def _new_estimator(self, rows: Rows, verbose: int = 0) -> Any:
        if self.estimator is None:
            options = {"n_jobs": self.n_jobs, "verbose": verbose}
            return self._default(cv=rows.cv, random_state=self.random_state, **options)
        estimator = seeded_clone(self.estimator, self.random_state)
        return _with_probabilities(estimator) if rows.n_classes else estimator

    def _fit_stage(self, rows: Rows, *, join: bool) -> tuple[Any, Array]:
        """Return a stage, and each row's held-out prediction, or NaN if it was not tested."""
        held_out = np.full((len(rows), rows.n_classes or 1), np.nan)
        verbose = 0 if join else self.verbose
        estimator = self._new_estimator(rows)
        is_semi_supervised = children.learns_from_unlabeled(final_estimator(estimator))
        used = np.flatnonzero(rows.labeled | is_semi_supervised)
        rows = rows[used] if len(used) < len(rows) else rows
        if not (join or privileged_parts(estimator)):
            rows = rows.with_features(rows.X)
        fit = partial(_fit_clone, self._new_estimator(rows, verbose), join, is_semi_supervised)
        model = fit(rows)
        if not (join or self.priv_feature_names_in_.size):
            return model, held_out

        transformers, final = steps_and_model(model)
        if isinstance(model, FittedModel):
            transformers, final = list(model.transformers), model.final
        if isinstance(final, Synergy) and not any(map(needs_labels, transformers)):
            tested, found = held_out_predictions(final)
            if rows.n_classes:
                found = spread_columns(found, model.classes_, rows.classes)
        else:
            splits = add_unlabeled(rows[rows.labeled].splits(), rows)
            options: Any = {"n_jobs": self.n_jobs, "verbose": verbose}
            by_split = predict_held_out(partial(_fit_and_predict, fit), rows, splits, **options)
            pooled, tested = pool_held_out(by_split, splits, len(rows))
            found = pooled[tested]
        held_out[used[tested]] = found
        return model, held_out

    def _fit_second_stage(self, rows: Rows, first: Array) -> None:
        """Fit the rest, given the labelled rows and the first stage's held-out predictions."""
        V = FeatureJoiner().fit_encode(self._new_estimator(rows), rows)
        measured = _is_measured(rows.X_priv, V)
        _check_measured(rows, measured)
        # A row that no split tests, as the first of a time series, serves only to train.
        tested = ~np.isnan(first[:, 0])
        first = np.where(tested[:, None], first, first[tested].mean(axis=0))

        # 1. The second stage, corrected for measuring rows by their outcome.
        by_doubt, by_outcome = _chances_of_measuring(rows, first, measured)
        kept, part = self._weighted(rows, measured, by_doubt / by_outcome)
        self._second_, found = self._fit_stage(part, join=True)
        self.second_stage_ = self._second_.final
        second = np.full_like(first, np.nan)
        second[kept] = found
        X = self._fit_imputer(rows, kept)[tested]
        rows, first, second = rows[tested], first[tested], second[tested]
        known = ~np.isnan(second[:, 0])

        # 2. Its weight. Each held-out row is scored under the weight that the other rows give.
        counts = known / _chances_of_measuring(rows, first, known)[1]  # the rows each stands for
        residuals = -rows.target.residuals(first, rows.y)
        changes = np.nan_to_num(residuals + rows.target.residuals(second, rows.y))
        self.second_weight_, weights = _shrunk_slopes(changes, residuals, counts, rows)
        mixed = first + weights[:, None] * np.nan_to_num(second - first)

        # 3. The ranking, its thresholds, and the curve.
        self._priority_ = Priority(self._decision_)
        encoded = rows.with_copies().with_features(X)
        priorities = self._priority_.fit_held_out(encoded, first, second)
        order = np.argsort(priorities)
        shares = rows.weights[order] / rows.weights.sum()
        self._quantiles_ = (shares.cumsum() - shares / 2, priorities[order])
        losses = self._decision_.losses(first, rows.y)
        # The measured rows show which share of the loss is removed, and all rows show that loss.
        gains = counts * (losses - self._decision_.losses(mixed, rows.y))
        gains *= rows.weights @ losses / (rows.weights @ (counts * losses) or 1.0)
        self._curve_ = budget_curve(losses, gains, priorities, rows, self._decision_.loss_name)

    def _weighted(self, rows: Rows, measured: Array, factors: Array) -> tuple[Array, Rows]:
        """Return the measured rows with these further weights, and their positions.

        For an estimator that takes no weights, the rows are thinned in proportion instead.
        """
        factors = measured * factors / factors[measured].max()
        if children.weight_argument(final_estimator(self._new_estimator(rows))) is None:
            factors = 1.0 * (np.random.RandomState(0).random_sample(len(rows)) < factors)
        kept = np.flatnonzero(factors)
        part = training_rows(rows, kept)
        weights = part.weights * factors[kept] / factors[kept].mean()
        return kept, replace(part, sample_weight=weights) if np.ptp(factors[kept]) else part

    def _fit_imputer(self, rows: Rows, measured: Array) -> Array:
        """Prepare for rows that are measured in part, and return the encoded ``X``."""
        table = as_raw_table(self._second_.preprocess(rows.X))
        # The stages have given any warning about these columns.
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            self._encoder_ = self._second_.joiner.encoder or TableEncoding().fit(table)
        X = self._encode(rows.X)
        V = self._second_.joiner.encode(take_rows(rows.X_priv, measured))
        self._means_ = privileged.measured_means(V, None)
        self._imputed_ = np.isnan(V).mean(axis=0) < _RARE_GAPS
        filled = np.where(np.isnan(V), self._means_, V)
        self._imputer_ = Imputer().fit(np.hstack([X[measured], filled]))
        return X

    def _encode(self, X: Data) -> Array:
        """Return ``X`` as numbers, without the target encodings, which would reveal labels."""
        table = as_raw_table(self._second_.preprocess(X))
        return self._encoder_.read_with_medians(table, with_labels=False)[0]

    def _predictions(self, X: Data, X_priv: Data = None) -> Array:
        """Return the class probabilities, or the values as a column."""
        check_is_fitted(self)
        predictions = self._target_.predictions_of(self.first_stage_, X)
        if X_priv is None:
            return predictions
        self._require_second_stage("X_priv")
        table = privileged.check_alignment(X_priv, X, None, len(predictions))
        privileged.check_privileged_columns(table, self.priv_feature_names_in_.tolist())
        given = np.flatnonzero(~blank_among(np.ones(len(predictions), dtype=bool), table))
        if not len(given):
            return predictions
        V = self._second_.joiner.encode(take_rows(table, given))
        measured = ~np.isnan(V).all(axis=1)
        if measured.any() and self.second_weight_:
            rows = given[measured]
            part = take_rows(X if hasattr(X, "shape") else as_raw_table(X), rows)
            # The first stage has warned of X, and an empty privileged column is no fault.
            with warnings.catch_warnings(action="ignore", category=TableWarning):
                changes = self._changes(part, V[measured], predictions[rows])
            predictions[rows] += self.second_weight_ * changes
        return predictions

    def _changes(self, X: Data, V: Array, first: Array) -> Array:
        """Return the second stage's predictions less the first's, for rows with some of ``V``."""
        predict = self._target_.predictions_of
        changes = predict(replace(self._second_, priv=V), X) - first
        missing = np.isnan(V) & self._imputed_
        rows = np.flatnonzero(missing.any(axis=1))
        if not len(rows):
            return changes
        # Average over draws of the missing cells, given the row's other cells in both tables.
        encoded = self._encode(take_rows(X, rows))
        filled = np.hstack([encoded, np.where(np.isnan(V[rows]), self._means_, V[rows])])
        draws = np.repeat(filled[None], N_DRAWS, axis=0)
        self._imputer_.fill(draws, np.hstack([np.zeros_like(encoded, dtype=bool), missing[rows]]))
        drawn = np.where(missing[rows], draws[:, :, encoded.shape[1] :], V[rows])
        repeated = take_rows(X, np.tile(rows, N_DRAWS))
        found = predict(replace(self._second_, priv=np.vstack([*drawn])), repeated)
        found = found.reshape(N_DRAWS, len(rows), -1) - first[rows]
        # A change that is no larger than the error of that average is shrunk.
        means = found.mean(axis=0)
        signal = (means**2).sum(axis=1, keepdims=True)
        error = _IMPUTATION_ERROR * found.var(axis=0).sum(axis=1, keepdims=True)
        changes[rows] = means * signal / np.maximum(signal + error, np.finfo(float).tiny)
        return changes

    def priority(self, X: Data) -> Array:
        """Return a number for each row, which is higher where measuring it is worth more.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be measured.

        Returns
        -------
        ndarray of shape (n_samples,)
            Only their order has a meaning.
        """
        first = self._predictions(X)
        self._require_second_stage("priority")
        return self._priority_.predict(self._encode(X), first)

    def should_measure(self, X: Data, budget: float | None = None) -> Array:
        """Tell for each row whether to measure its privileged features.

        The threshold on `priority` comes from the held-out rows of the fit, so a row's answer
        depends on no other row. To spend an exact budget on a batch, sort it by `priority`.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that could be measured.
        budget : float, optional
            The share of rows like the training rows to measure. None is the estimator's ``budget``.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
        """
        share = _check_budget(self.budget if budget is None else budget)
        priorities = self.priority(X)
        if share in (0, 1):
            return np.full(len(priorities), share == 1)
        return priorities > np.interp(1 - share, *self._quantiles_)

    def budget_curve(self) -> BudgetCurve:
        """Return the held-out loss at each share of the rows measured, beside a random choice.

        The result prints its conclusion, and has ``to_frame()`` and ``plot()``.
        """
        check_is_fitted(self)
        self._require_second_stage("budget_curve")
        return self._curve_

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, X_priv: Data = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on the labelled rows.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        check_is_fitted(self)
        labels.refuse_other_order(X, y=y, sample_weight=sample_weight)
        table = None if X_priv is None else privileged.check_alignment(X_priv, X, y, count_rows(X))
        score = base.score_classes if is_classifier(self) else base.score_values
        return score(self, X, y, sample_weight, **({} if table is None else {"X_priv": table}))

    def _require_second_stage(self, name: str) -> None:
        if self.second_stage_ is None:
            raise ValueError(f"{name} needs a second stage, but fit got no X_priv. Refit with it.")


class TwoStageClassifier(ClassifierMixin, TwoStage):
    """Classifies from ``X``, and says for which rows the privileged columns are worth measuring.

    A row that comes with privileged values is predicted from both tables.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The model of both stages: one of sidelearn's, a pipeline, a search, or any scikit-learn
        classifier. None is `SynergyClassifier`.
    budget : float, default=0.2
        The share of rows for which `should_measure` asks. It can be changed without a refit.
    cutoff : float or None, default=None
        For two classes, the probability of the second from which you act. It is what `predict`
        then decides by, and says that missing that class costs ``(1 - cutoff) / cutoff`` times as
        much as a false alarm. None is the estimator's own threshold, if it has one, and else
        predicts the likeliest class.
    cv : int, splitter or list of splits, default=5
        The splits that give held-out predictions. A Synergy estimator of yours uses its own.
    n_jobs : int or None, default=None
        Splits, or the default estimator's members, fitted at once through joblib.
    random_state : int, RandomState or None, default=None
        Seeds whatever in the estimator has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar for the first stage, which takes most of the time.

    Attributes
    ----------
    first_stage_ : classifier
        Predicts from ``X`` alone; of a search, it is the best estimator. It is the part to hand
        over, since the second stage holds privileged values.
    second_stage_ : classifier or None
        The estimator, or its last step, fitted to the encoded columns of ``X`` and ``X_priv``.
    second_weight_ : float
        Its share in the prediction of a measured row, from 0 to 1.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``.
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import TwoStageClassifier
    >>> from sidelearn.datasets import load_breast_cancer_privileged
    >>> X, X_priv, y = load_breast_cancer_privileged()
    >>> model = TwoStageClassifier(random_state=0).fit(X[::4], y[::4], X_priv=X_priv[::4])
    >>> chosen = model.should_measure(X)
    >>> measured = np.where(chosen[:, None], X_priv, np.nan)
    >>> model.predict(X, X_priv=measured).shape
    (569,)
    """

    _default = SynergyClassifier
    score = TwoStage.score

    def predict_proba(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return each row's probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        return self._predictions(X, X_priv)

    def decision_function(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return the logit of the second class less the cutoff's, or several log probabilities.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        logits = base.logit(self._predictions(X, X_priv))
        return logits - special.logit(self._decision_.cutoff or 0.5)

    def predict(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return each row's likeliest class; with a ``cutoff``, the second class from that risk on.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        probabilities = self._predictions(X, X_priv)
        return self.classes_[self._decision_.choose(probabilities)]


class TwoStageRegressor(RegressorMixin, TwoStage):
    """Predicts a number from ``X``, and says for which rows to measure the privileged columns.

    A row that comes with privileged values is predicted from both tables.

    Parameters
    ----------
    estimator : regressor or None, default=None
        The model of both stages: one of sidelearn's, a pipeline, a search, or any scikit-learn
        regressor. None is `SynergyRegressor`.
    budget : float, default=0.2
        The share of rows for which `should_measure` asks. It can be changed without a refit.
    cutoff : float or None, default=None
        The value above which you act. Rows are then ranked, and budgets scored, by wrong decisions.
        None ranks by the expected fall in squared error, which with few labels is seldom better
        than a random choice.
    cv : int, splitter or list of splits, default=5
        The splits that give held-out predictions. A Synergy estimator of yours uses its own.
    n_jobs : int or None, default=None
        Splits, or the default estimator's members, fitted at once through joblib.
    random_state : int, RandomState or None, default=None
        Seeds whatever in the estimator has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar for the first stage, which takes most of the time.

    Attributes
    ----------
    first_stage_ : regressor
        Predicts from ``X`` alone; of a search, it is the best estimator. It is the part to hand
        over, since the second stage holds privileged values.
    second_stage_ : regressor or None
        The estimator, or its last step, fitted to the encoded columns of ``X`` and ``X_priv``.
    second_weight_ : float
        Its share in the prediction of a measured row, from 0 to 1.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``.

    Examples
    --------
    >>> from sidelearn import TwoStageRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(60, random_state=0)
    >>> model = TwoStageRegressor(cutoff=0, random_state=0)
    >>> model = model.fit(X[:, :1], X.sum(axis=1), X_priv=X_priv)
    >>> model.should_measure([[0.0], [0.95]])
    array([ True, False])
    """

    _default = SynergyRegressor
    score = TwoStage.score

    def predict(self, X: Data, *, X_priv: Data = None) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        return self._predictions(X, X_priv)[:, 0]


def _check_budget(budget: Any) -> float:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 <= float(budget) <= 1):
        raise ValueError(f"budget must be a share of the rows from 0 to 1, not {budget!r}.")
    return float(budget)


def _check_cutoff(cutoff: Any, n_classes: int) -> None:
    if cutoff is not None and n_classes > 2:
        raise ValueError(
            f"cutoff is for two classes, and y has {n_classes}. Leave it out, or make y say "
            "whether a row is of the class on which you act."
        )
    low, high = (0, 1) if n_classes else (-np.inf, np.inf)
    kind = "a risk between 0 and 1" if n_classes else "a finite number"
    if cutoff is not None and not (isinstance(cutoff, Real) and low < float(cutoff) < high):
        raise ValueError(f"cutoff must be None or {kind}, not {cutoff!r}.")


def _is_measured(X_priv: Data, encoded: Array) -> Array:
    """Mark the rows with some value, apart from any in a column that is left out, as an id is."""
    return ~blank_among(np.ones(len(encoded), dtype=bool), X_priv) & ~np.isnan(encoded).all(axis=1)


def _check_measured(rows: Rows, measured: Array) -> None:
    if measured.sum() < min(_MIN_MEASURED, len(rows)):
        raise ValueError(
            f"X_priv has values for {measured.sum()} labelled rows, and the second stage needs at "
            f"least {_MIN_MEASURED}. Measure more of them."
        )
    if rows.n_classes and np.ptp(rows.y[measured]) == 0:
        raise ValueError(
            f"X_priv has values only in rows of the class {rows.labels[measured].tolist()[0]!r}, "
            "so the second stage has nothing to learn. Measure some rows of another class."
        )


def _with_probabilities(classifier: Any) -> Any:
    if not isinstance(classifier, Pipeline):
        return children.with_probabilities(classifier, 5)
    name, last = classifier.steps[-1]
    return classifier.set_params(**{name: _with_probabilities(last)})


def _fit_clone(estimator: Any, join: bool, semi_supervised: bool, rows: Rows) -> Any:
    fit = fit_all_features if join else fit_model
    return fit(clone(estimator), rows, semi_supervised=semi_supervised)


def _fit_and_predict(fit: Any, train: Rows, test: Rows) -> Array:
    return test.target.predictions_of(for_rows(fit(train), test), test.X)


def _chances_of_measuring(rows: Rows, first: Array, measured: Array) -> tuple[Array, Array]:
    """Return each row's chance of having been measured: given its doubt, and given all we know.

    Measuring the doubtful rows leaves the chance of an outcome given the features as it is.
    Measuring the sick does not, and the ratio of the two chances is the weight that undoes that.
    """
    if measured.all():
        return np.ones(len(rows)), np.ones(len(rows))
    doubt = first.max(axis=1) if rows.n_classes else np.abs(first[:, 0] - np.median(first))
    outcomes = rows.target.fit_coding(rows.y, rows.weights).encode(rows.y)
    chances = []
    for columns in (doubt[:, None], np.column_stack([doubt, first, outcomes])):
        Z = RobustScaler().fit(columns).transform(columns)
        model = LogisticAverage().fit(Problem.of(rows, Z, 1.0 * measured[:, None]))
        chances.append(np.maximum(model.predict(Z)[:, 0], _MIN_CHANCE))
    return chances[0], chances[1]


def _shrunk_slopes(
    changes: Array, residuals: Array, counts: Array, rows: Rows
) -> tuple[float, Array]:
    """Return the slope of the residuals on the changes, and for each row that without its group.

    A slope b with the standard error s becomes ``b - s² / b``, within 0 and 1: the positive-part
    James-Stein estimate.
    """
    codes, weights = rows.group_codes(), counts * rows.weights
    products = np.bincount(codes, weights * (changes * residuals).sum(axis=1))
    squares = np.bincount(codes, weights * (changes**2).sum(axis=1))
    # The first entry is for all groups, and the others each lack one.
    totals = np.maximum(squares.sum() - np.append(0, squares), np.finfo(float).tiny ** 0.25)
    slopes = (products.sum() - np.append(0, products)) / totals
    variances = ((products - slopes[0] * squares) ** 2).sum() / totals**2
    shrunk = (slopes - variances / np.maximum(slopes, 1e-6)).clip(0, 1)
    return float(shrunk[0]), shrunk[1:][codes]
