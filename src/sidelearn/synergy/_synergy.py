"""Synergy: a weighted blend of many models, for raw tables and whatever side data there is.

``fit`` reads the tables (`_tables`), chooses the members (`_members`, `_students`, `_extras`),
cross-validates and weighs them (`_blend`), and keeps the held-out errors for intervals and sets
(`_conformal`).
"""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._base import estimators as base
from sidelearn._base.estimators import Estimator, ProbabilisticClassifier, Regressor
from sidelearn._base.rows import Rows
from sidelearn._meta import children
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Amounts
from sidelearn._typing import Array, ClassWeight, Data, Seed
from sidelearn._validation import features, parameters
from sidelearn.synergy import _extras, _mapie
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._conformal import Intervals, Sets
from sidelearn.synergy._members import built_in_members
from sidelearn.synergy._pool_member import pool_member
from sidelearn.synergy._summary import Summary, count_rows, summarize
from sidelearn.synergy._tables import Tables, read_tables
from sidelearn.synergy._training import DataProfile, Member

Extras: TypeAlias = Sequence[tuple[str, Any]] | None


class Synergy(Estimator):
    """Fits a blend to raw tables, for any kind of target.

    A subclass has the parameters below, and implements `_fit`, which passes its `Target` to
    `_fit_blend`. A search reaches the extra estimators by name, as in scikit-learn's own ensembles.
    """

    __metadata_request__fit = base.PRIVILEGED_REQUESTED
    _takes_unlabeled = True

    extra_estimators: Extras
    cv: Any
    n_jobs: int | None
    random_state: Seed
    verbose: int

    transduction_: Array  # where the target has one

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if not deep:
            return params

        for name, estimator in _extras.named_extras(self.extra_estimators).items():
            params[name] = estimator
            for key, value in estimator.get_params().items():
                params[f"{name}__{key}"] = value
        return params

    def set_params(self, **params: Any) -> Self:
        # First the whole list, then single extras, and last the parameters of those.
        if "extra_estimators" in params:
            self.extra_estimators = params.pop("extra_estimators")

        names = _extras.named_extras(self.extra_estimators)
        if any(name in params for name in names):
            self.extra_estimators = [
                (name, params.pop(name, estimator))
                for name, estimator in self.extra_estimators or []
            ]
        return super().set_params(**params)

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
        """Encode the tables, fit every member that has its data, and weigh them.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, of labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            The target, which is missing in the unlabelled rows, or marked as ``unlabeled`` says.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out, and only predicted.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        self._fit(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        return self

    def summary(self) -> Summary:
        """Return what the fit did, which prints as text and shows as tables in a notebook.

        It has how each column was read, the rows, the members' weights and scores, the blend's
        score beside a constant's and the linear member's, and the weight that the side data got.
        """
        check_is_fitted(self)
        return self._summary_

    def compact(self) -> Self:
        """Return a copy that predicts the same, and holds only what prediction and `summary` need.

        It lacks ``transduction_``, the held-out predictions and the members of weight 0, and its
        trees are packed. It holds rows of ``X``. Like the full model, it guards ``X_priv``.
        """
        check_is_fitted(self)

        small = copy(self)
        small._blend_ = self._blend_.compact()
        small.estimators_ = small._blend_.models
        if hasattr(small, "transduction_"):
            del small.transduction_
        return deepcopy(small)

    # Fitting

    def _fit(self, X: Data, y: Data, X_priv: Data, *, sample_weight: Data, groups: Data) -> None:
        raise NotImplementedError

    def _built_in_members(self, data: DataProfile) -> dict[str, Member]:
        return built_in_members(data)

    def _choose_members(self, tables: Tables, data: DataProfile) -> dict[str, Member]:
        """Return the built-in members and the extras. An extra replaces a member of its name."""
        members = self._built_in_members(data)
        taught = pool_member(tables, self.encoder_.encoding_, self.random_state)
        if taught is not None:
            members = {"pool_student": taught}

        for name, estimator in self.extra_estimators or []:
            members[name] = _extras.as_member(estimator)
        return members

    def _fit_blend(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        target: Target,
        *,
        sample_weight: Data,
        groups: Data,
        class_weight: ClassWeight = None,
    ) -> Tables:
        """Fit the blend, set the attributes that all targets share, and return the tables."""
        extras = _extras.check_extras(self.extra_estimators, target, self.get_params(deep=False))
        tables, self.encoder_ = read_tables(
            X,
            y,
            X_priv,
            target=target,
            cv=self.cv,
            sample_weight=sample_weight,
            groups=groups,
            class_weight=class_weight,
        )
        self._record_inputs(tables.raw)

        self._blend_ = Blend().fit(
            partial(self._choose_members, tables),
            tables,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.estimators_ = self._blend_.models
        self.weights_ = self._blend_.weights_
        self.held_out_scores_ = self._blend_.scores_
        self.held_out_score_ = self._blend_.score_

        _extras.warn_of_frozen_leaders(extras, self.held_out_scores_)
        self._summary_ = self._summarize(tables)
        return tables

    def _summarize(self, tables: Tables) -> Summary:
        rows = tables.encoded
        counts = count_rows(rows, n_sampled=self._blend_.n_unlabeled_)
        counts["missing cells of X"] = self.encoder_.n_missing_
        if rows.has_privileged:
            counts["missing cells of X_priv"] = tables.n_missing_priv

        return summarize(
            readings=self.encoder_.describe(),
            priv_readings=rows.header.priv_readings,
            counts=counts,
            blend=self._blend_,
        )

    def _predict_unlabeled(self, raw: Rows) -> Array:
        """Return the predictions for the unlabelled rows of the fit."""
        unlabeled = np.flatnonzero(~raw.labeled)
        if not len(unlabeled):
            return np.empty((0, 1))

        X, missing = self._encode(raw.X)
        table = features.take_rows(raw.X, unlabeled)
        predictions, _ = self._impute_and_predict(table, X[unlabeled], missing[unlabeled])
        return predictions

    # Predicting

    def _predictions(self, X: Data) -> Array:
        """Check the rows to predict, and return the blend's predictions."""
        table = self._check_table(X)

        blend = self._blend_
        is_probe = _mapie.is_probe(table, self.encoder_.readers_, has_raw_extra=blend.reads_raw)
        if is_probe and blend.mean_prediction_ is not None:
            return blend.mean_prediction_[np.newaxis]

        encoded, missing = self._encode(table)
        predictions, _ = self._impute_and_predict(table, encoded, missing)
        return predictions

    def _check_table(self, X: Data) -> Data:
        check_is_fitted(self, "_blend_")
        return self.encoder_.encoding_.check_table(X, self)

    def _encode(self, table: Data) -> tuple[Array, Array]:
        """Return a table as numbers, and the mask of the cells that are left to impute."""
        return self.encoder_.encoding_.read_with_medians(table)

    def _impute_and_predict(self, table: Data, X: Array, missing: Array) -> tuple[Array, Array]:
        """Return the predictions, and their standard deviations over the imputed cells.

        The encoded rows ``X`` are completed in place, by the mean of their imputations.
        """
        if isinstance(table, np.ndarray) and self._blend_.reads_raw:
            table = children.named_columns(self, table)

        predictions = self._blend_.predict(table, X)
        deviations = np.zeros_like(predictions)

        imputations = self.encoder_.encoding_.imputations(X, missing)
        for rows, draws in imputations:
            n_draws, n_rows, n_columns = draws.shape
            repeated = features.take_rows(table, np.tile(rows, n_draws))
            stacked = self._blend_.predict(repeated, draws.reshape(-1, n_columns))
            by_draw = stacked.reshape(n_draws, n_rows, -1)

            X[rows] = draws.mean(axis=0)
            predictions[rows] = by_draw.mean(axis=0)
            deviations[rows] = by_draw.std(axis=0, ddof=1)
        return predictions, deviations


class SynergyClassifier(Synergy, ProbabilisticClassifier):
    """A weighted blend of calibrated rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    With few labels a class and a pool of unlabelled rows that have ``X_priv``, one member takes
    the place of the others: the student that `DistillationClassifier` would teach.

    Tables may hold text, categories, dates and missing values. It takes up to 50,000 labelled rows
    and 100 classes, and learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, classifier) or None, default=None
        More members. Each gets the encoded ``X``, or the raw table if it has a
        ``ColumnTransformer``; and ``X_priv``, unlabelled rows, weights and groups if it takes them.
        A ``FrozenEstimator`` must have been fitted on other rows.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds, or three past
        2,500 labels.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" names none either, but refuses a label that may be one, such as "NA",
        or -1 beside 0 and 1.
    class_weight : dict, "balanced" or None, default=None
        Weighs the members' losses, their calibration and their scores.
    n_jobs : int or None, default=None
        Members and splits fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the forests, T-ELM, and any extra estimator that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_ : dict of str to estimator
        The members, fitted to all rows. They read ``encoder_.transform(X)``, and are uncalibrated.
    weights_ : dict of str to float
        Their weights, which are not negative and sum to 1.
    held_out_scores_ : dict of str to float
        Their negated Brier score on the held-out rows: higher is better.
    held_out_score_ : float
        The same for the blend, each row under weights that its own error did not help to choose.
    transduction_ : ndarray of shape (n_samples,)
        The given label of each labelled row, and the prediction for the others.
    encoder_ : transformer
        Turns ``X`` into numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import SynergyClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(80, random_state=0)
    >>> few = np.where(np.arange(80) < 30, y, np.nan)
    >>> model = SynergyClassifier(random_state=0).fit(X, few, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1., -1.])
    """

    def __init__(
        self,
        extra_estimators: Extras = None,
        *,
        cv: Any = None,
        unlabeled: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.extra_estimators = extra_estimators
        self.cv = cv
        self.unlabeled = unlabeled
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Data, y: Data, X_priv: Data, *, sample_weight: Data, groups: Data) -> None:
        tables = self._fit_blend(
            X,
            y,
            X_priv,
            Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self.class_weight,
        )
        rows = tables.encoded

        codes = rows.y.copy()
        codes[~rows.labeled] = self._predict_unlabeled(tables.raw).argmax(axis=1)
        self.transduction_ = rows.by_given_row(self.classes_[codes])

        self._sets_ = Sets().fit(rows, self._blend_.tested_, self._blend_.predictions_)

    def predict_set(self, X: Data, confidence_level: float = 0.9) -> Array:
        """Return for each row a set of classes that holds the true one with the given chance.

        It comes from the held-out probabilities of the fit, and always holds the likeliest class.
        The chance is an average over rows like the labelled ones; with ``groups``, over new groups.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        confidence_level : float, default=0.9
            Between 0 and 1. A level of 0.9 needs 9 labels or groups, and 0.99 needs 99.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            Columns in the order of ``classes_``.
        """
        proba = self._predictions(X)
        return self._sets_.predict(proba, confidence_level)

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        return convert(self._predictions(X))


class SynergyRegressor(Synergy, Regressor):
    """A weighted blend of rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    Tables may hold text, categories, dates and missing values. It takes up to 50,000 labelled rows,
    and learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, regressor) or None, default=None
        More members. Each gets the encoded ``X``, or the raw table if it has a
        ``ColumnTransformer``; and ``X_priv``, unlabelled rows, weights and groups if it takes them.
        A ``FrozenEstimator`` must have been fitted on other rows.
    target : {"auto", "real", "positive", "count"}, default="auto"
        A "positive" target or a "count" gets more members, on a log scale, and no negative
        prediction. "auto" takes a target with no negative value that is skewed to the right for
        one of these: for a count if it has whole numbers that start below 100.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds, or three past
        2,500 labels.
    n_jobs : int or None, default=None
        Members and splits fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the forests, T-ELM, and any extra estimator that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : dict of str to estimator
        The members, fitted to all rows. They read ``encoder_.transform(X)``.
    weights_ : dict of str to float
        Their weights, which are not negative and sum to 1.
    held_out_scores_ : dict of str to float
        Their negated squared error on the held-out rows: higher is better.
    held_out_score_ : float
        The same for the blend, each row under weights that its own error did not help to choose.
    target_ : {"real", "positive", "count"}
        How ``y`` was read.
    transduction_ : ndarray of shape (n_samples,)
        The given target of each labelled row, and the prediction for the others.
    encoder_ : transformer
        Turns ``X`` into numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import SynergyRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(80, random_state=0)
    >>> few = np.where(np.arange(80) < 30, X.sum(axis=1), np.nan)
    >>> model = SynergyRegressor(random_state=0).fit(X, few, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4]]).round(1)
    array([0.9])
    """

    def __init__(
        self,
        extra_estimators: Extras = None,
        *,
        target: Literal["auto", "real", "positive", "count"] = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.extra_estimators = extra_estimators
        self.target = target
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Data, y: Data, X_priv: Data, *, sample_weight: Data, groups: Data) -> None:
        parameters.check_option(self.target, "target", ("auto", "real", "positive", "count"))
        target = Amounts(self.target)
        tables = self._fit_blend(X, y, X_priv, target, sample_weight=sample_weight, groups=groups)
        rows = tables.encoded
        self.target_ = target.kind

        values = rows.y.copy()
        values[~rows.labeled] = self._predict_unlabeled(tables.raw)[:, 0]
        self.transduction_ = rows.by_given_row(values)

        self._intervals_ = Intervals().fit(
            rows[self._blend_.tested_],
            self._blend_.predictions_[:, 0],
            is_amount=target.kind != "real",
        )

    def predict_interval(self, X: Data, confidence_level: float = 0.9) -> Array:
        """Return for each row an interval that holds its target with the given chance.

        It comes from the held-out errors of the fit, and is wider where those were larger and away
        from the labelled rows. The chance is an average over rows like the labelled ones; with
        ``groups``, over new groups.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        confidence_level : float, default=0.9
            Between 0 and 1. A level of 0.9 needs 9 labels or groups, and 0.99 needs 99.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. For a positive target or a count, none is negative.
        """
        table = self._check_table(X)
        encoded, missing = self._encode(table)
        predictions, deviations = self._impute_and_predict(table, encoded, missing)

        return self._intervals_.predict(
            encoded,
            predictions[:, 0],
            deviations[:, 0],
            level=confidence_level,
        )

    def _check_and_predict(self, X: Data) -> Array:
        return self._predictions(X)[:, 0]
