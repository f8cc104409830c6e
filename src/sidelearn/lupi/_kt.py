"""Knowledge transfer (KT), for classification and regression.

The training rows have standard features X, privileged features X* with m columns, and a target y.
New rows have only standard features. KT learns in three steps::

    1. phi_j = regression of column j of X* on X, for j = 1, ..., m    (the transfer)
    2. X_bar = [X, phi_1(X), ..., phi_m(X)]                            (the augmented features)
    3. F     = classifier or regressor of y on X_bar                   (the final model)

The prediction for a new row x is ``F(x, phi_1(x), ..., phi_m(x))``. A transfer together with its
final model is called a decision rule, or *rule*. KT fits one rule, with all rows in every step.
Split knowledge transfer (`sidelearn.lupi._skt`) fits several, each step to different rows.

See Vapnik and Izmailov, "Knowledge Transfer in SVM and Neural Networks", and section 2 of Gauraha,
Söderdahl and Spjuth, "Split Knowledge Transfer in Learning Under Privileged Information Framework".
The regressions, and the safeguards that this library adds, are in `sidelearn.lupi._transfer`.
"""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Tags

from sidelearn._base.estimators import ProbabilisticClassifier, Regressor, fresh_fit, takes_only_X
from sidelearn._base.rows import Rows
from sidelearn._learners.guard import Guard
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._meta.children import (
    PlattClassifier,
    fit_probabilistic,
    fit_regressor,
    learns_from_unlabeled,
)
from sidelearn._meta.inspection import allows_nan, seeded_clone
from sidelearn._solvers.arrays import densify, spread_columns
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation import features, parameters
from sidelearn._validation.parameters import resolve_scale
from sidelearn._validation.privileged import Privileged
from sidelearn.lupi._base import PrivilegedMixin
from sidelearn.lupi._transfer import Transfer, by_name, make_regressor
from sidelearn.svm._tuned import PublishedSVC, TunedSVC


def has_guards(guards: bool | str, regressor: Any, scale: bool | str) -> bool:
    """Resolve ``guards="auto"``: the papers' transfers and scalings run without our safeguards."""
    if guards != "auto":
        return bool(guards)
    return not (regressor in ("linear", "kernel_ridge") and scale in (True, False))


class KTMixin(PrivilegedMixin):
    """The KT algorithm. A subclass fits the final model, in ``_fit_final``.

    The last of its ``_children`` names the parameter that holds that model.
    """

    _takes_unlabeled: ClassVar[bool] = True
    transfer_: Transfer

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
        """Learn the transfer and the final model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target. A missing value marks an unlabelled row, from which the transfer learns, and
            a semi-supervised final model too.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the final model.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        X_priv = self._check_parameters(X_priv)
        rows = self._read_rows(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._fit_rule(rows, transfer_rows=np.ones(len(rows), dtype=bool), final_rows=rows.labeled)
        return self

    def _fit_rule(
        self: Any, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Any = None
    ) -> None:
        """Fit one rule. The masks mark the rows that the transfer and the final model learn from.

        The transfer is scored on the mask ``test_rows``, or without one by cross-validation.
        """
        if learns_from_unlabeled(getattr(self, self._children[-1])):
            final_rows = final_rows | ~rows.labeled
        scale = resolve_scale(self.scale, self.gamma)
        guarded = has_guards(self.guards, self.regressor, scale)
        regressor = make_regressor(self.regressor, self.random_state, guarded=guarded)
        if self.scale == "auto" and not guarded:
            scale = True
        self.transfer_ = Transfer(regressor, scale=scale, guarded=guarded)

        # 1. Regress each privileged column on X.
        estimates = self.transfer_.fit_estimate(rows, transfer_rows, final_rows, test_rows)
        # 2. Append the estimates to X.
        augmented = self.transfer_.augment(rows, estimates, transfer_rows, final_rows)
        # 3. Fit the final model to the augmented features.
        final = self._fit_final(augmented, rows[final_rows])

        self.best_params_ = dict(getattr(final, "best_params_", {}))
        self.scaler_ = self.transfer_.scaler_
        self.transfer_scores_ = by_name(rows, self.transfer_.scores_)

    def _check_parameters(self: Any, X_priv: Data) -> Data:
        """Refuse bad parameters, and return ``X_priv`` unless ``regressor="drop"`` ignores it."""
        make_regressor(self.regressor, None)
        parameters.check_option(self.guards, "guards", ("auto", True, False))
        resolve_scale(self.scale, self.gamma)
        parameters.check_scoring(self.scoring)
        parameters.check_grid(self.C, "C", 1)
        parameters.check_grid(self.gamma, "gamma", 1)
        name = self._children[-1]
        if getattr(self, name) is not None:
            self._new_target().check_estimator(getattr(self, name), name)
            parameters.check_unused(name, C=self.C, gamma=self.gamma)
        return Privileged.WITHHELD if self.regressor == "drop" else X_priv

    def __sklearn_tags__(self: Any) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        by_transfer = self.regressor == "drop" or allows_nan(self.regressor)
        final = getattr(self, self._children[-1])
        tags.input_tags.allow_nan = by_transfer and allows_nan(final)
        return tags

    @takes_only_X
    def predict_privileged(self, X: Data) -> Array:
        """Estimate the privileged features of new rows, in their own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples, n_privileged)
            Columns in the order of ``transfer_scores_``. SKT averages its rules. A column is NaN
            if no transfer had two measured values of it to learn from.
        """
        X = features.check_new_rows(self, X)
        transfers = [rule.transfer_ for rule in getattr(self, "estimators_", [self])]
        total = sum(np.where(transfer.learned_, transfer.estimate(X), 0) for transfer in transfers)
        counts = np.sum([transfer.learned_ for transfer in transfers], axis=0)
        return total / np.where(counts > 0, counts, np.nan)


class KTLUPIClassifier(KTMixin, ProbabilisticClassifier):
    """Knowledge transfer: classify on the features plus estimates of the privileged ones.

    Each privileged column is regressed on ``X``. The estimates, which new rows have too, are
    appended to ``X``, and the classifier learns from both. After Vapnik and Izmailov, "Knowledge
    Transfer in SVM and Neural Networks".

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    classifier : classifier or None, default=None
        None is `TunedSVC`. One without ``predict_proba`` is Platt-scaled.
    C : float, sequence of float or None, default=None
        The default classifier's penalty: a value, a grid to search, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune and calibrate the classifier.
    scoring : str, scorer or None, default=None
        The metric that tunes the default classifier. None is as in `TunedSVC`: the Brier score,
        or accuracy, as in the papers, if ``C`` or ``gamma`` is given.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    guards : "auto" or bool, default="auto"
        False is exactly the paper: every estimate is appended as it is, scaled only as ``X`` is,
        and ``scale="auto"`` standardises. The SVM is tuned as by ``GridSearchCV``, and its sign
        decides, not its probabilities. True has every guard. "auto" is False for
        ``regressor="linear"`` or ``"kernel_ridge"`` unless the
        scaling is robust, and else True.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" names none either, but refuses a label that may be one, such as "NA",
        or -1 beside 0 and 1.
    class_weight : dict, "balanced" or None, default=None
        Weighs the classifier's loss, default score and calibration.
    n_jobs : int or None, default=None
        Threads that tune the default classifier.
    random_state : int, RandomState or None, default=None
        Seeds any regressor or classifier that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar while the default classifier is tuned.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    transfer_ : estimator
        Its ``estimators_`` are the fitted regressors, and ``columns_`` what each estimates.
    classifier_ : classifier
        Fitted to the augmented features.
    scaler_ : transformer
        The scaling of ``X``.
    best_params_ : dict
        What the classifier's search chose; empty if it has none.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.
    transfer_scores_ : dict of str to float
        Held-out R² of each privileged column. Near 0 or below, ``X`` does not predict it.

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> model = KTLUPIClassifier().fit(X, y, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    >>> round(model.transfer_scores_["priv0"], 2)
    1.0
    """

    _children = ("regressor", "classifier")
    _decides_by_sign_ = False

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        classifier: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: Any = None,
        unlabeled: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.regressor = regressor
        self.classifier = classifier
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.guards = guards
        self.priv_transformer = priv_transformer
        self.unlabeled = unlabeled
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_final(self, augmented: Rows, original: Rows) -> Any:
        augmented = augmented.with_class_weight(self.class_weight)
        if self.classifier is not None:
            classifier = seeded_clone(self.classifier, self.random_state)
        else:
            classifier = self._default_classifier(augmented)
            augmented = augmented.with_class_weight(None)  # the SVM applies it
        self.classifier_ = fit_probabilistic(classifier, augmented)
        self._decides_by_sign_ = not self.transfer_.guarded
        return self.classifier_

    def _default_classifier(self, rows: Rows) -> TunedSVC:
        kind, cv = TunedSVC, rows.cv
        if not self.transfer_.guarded:
            kind = PublishedSVC
            smallest = np.bincount(rows.y[rows.weights > 0]).min()
            if isinstance(cv, int) and rows.groups is None and smallest >= cv:
                cv = StratifiedKFold(cv)
        svm = kind(self.C, gamma=self.gamma, cv=cv, scoring=self.scoring, scale=False)
        svm.set_params(n_jobs=self.n_jobs, random_state=self.random_state, verbose=self.verbose)
        if rows.class_weights is not None:
            svm.class_weight = dict(zip(self.classes_.tolist(), rows.class_weights, strict=True))
        return svm

    def _proba(self, X: Array) -> Array:
        augmented = self.transfer_.transform(X)
        if isinstance(self.classifier_, TunedSVC) and self.classifier is None:
            proba = self.classifier_._proba(augmented)  # which needs no second check
            return spread_columns(proba, self.classifier_.classes_, self.classes_)
        return Classes(self.classes_).predictions_of(self.classifier_, augmented)

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's most probable class, or without guards the classifier's own choice.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        if not self._decides_by_sign_:
            return super().predict(X)
        augmented = self.transfer_.transform(features.check_new_rows(self, X))
        return self._uncalibrated().predict(augmented)

    @takes_only_X
    def decision_function(self, X: Data) -> Array:
        """Return the logit of the second class, or with several classes the log probabilities.

        Without guards, a classifier's own decision values take their place.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        if self._decides_by_sign_:
            classifier = self._uncalibrated()
            knows_all = len(classifier.classes_) == len(self.classes_)
            if knows_all and hasattr(classifier, "decision_function"):
                augmented = self.transfer_.transform(features.check_new_rows(self, X))
                return classifier.decision_function(augmented)
        return super().decision_function(X)

    def _uncalibrated(self) -> Any:
        if isinstance(self.classifier_, PlattClassifier):
            return self.classifier_.estimator_
        return self.classifier_


class KTLUPIRegressor(KTMixin, Regressor):
    """Knowledge transfer: regress on the features plus estimates of the privileged ones.

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    guards : "auto" or bool, default="auto"
        False is exactly the paper: every estimate is appended as it is, scaled only as ``X`` is,
        and ``scale="auto"`` standardises. True has every guard. "auto" is False for
        ``regressor="linear"`` or ``"kernel_ridge"`` unless the
        scaling is robust, and else True.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    random_state : int, RandomState or None, default=None
        Seeds any regressor that has no seed of its own.
    final_regressor : regressor or None, default=None
        None is RBF kernel ridge regression on the centred target, tuned by cross-validation.
        With default settings it averages the best model of each kernel width, by their errors.
        It is tuned on at most 1,000 rows, and past 2,000 is a Nyström approximation of that rank.
        Any other learns its target standardised, unless ``scale=False``.
    C : float, sequence of float or None, default=None
        Its inverse ridge: a value, a grid, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune it.
    scoring : str, scorer or None, default=None
        The metric that tunes it. None is squared error.
    verbose : int, default=0
        Whether to show a progress bar while it is tuned.

    Attributes
    ----------
    final_regressor_ : regressor
        Fitted to the augmented features. It predicts in the units of ``y``.
    transfer_ : estimator
        Its ``estimators_`` are the fitted regressors, and ``columns_`` what each estimates.
    transfer_scores_ : dict of str to float
        Held-out R² of each privileged column. Near 0 or below, ``X`` does not predict it.
    best_params_ : dict
        What the final regressor's search chose; empty if it has none.
    scaler_ : transformer
        The scaling of ``X``.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import KTLUPIRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(80, random_state=0)
    >>> model = KTLUPIRegressor().fit(X, np.sin(3 * X_priv[:, 0]), X_priv=X_priv)
    >>> model.predict([[0.25, 0.25]]).round(1)
    array([1.])
    """

    _children = ("regressor", "final_regressor")

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        final_regressor: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: Any = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.regressor = regressor
        self.final_regressor = final_regressor
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.guards = guards
        self.priv_transformer = priv_transformer
        self.random_state = random_state
        self.verbose = verbose

    def _fit_final(self, augmented: Rows, original: Rows) -> Any:
        is_default = self.final_regressor is None and self.transfer_.scale == "robust"
        is_default = is_default and self.transfer_.guarded
        final = TunedKernelRidge(self.C, gamma=self.gamma, cv=augmented.cv, scoring=self.scoring)
        final.set_params(averaged=is_default and self.scoring is None, verbose=self.verbose)
        if self.final_regressor is not None:
            final = seeded_clone(self.final_regressor, self.random_state)
        self.final_regressor_ = fit_regressor(final, augmented, standardize=bool(self.scale))

        # A safeguard of the default settings: outside the training range a kernel model falls back
        # to the mean, so X is clipped to that range and clear linear effects are extrapolated.
        self._guard_: Guard | None = None
        if is_default and not sparse.issparse(original.X):
            known = original[original.weights > 0]
            self._guard_ = Guard().fit(known.X, known.y, known.weights)
        return self.final_regressor_

    def _predict(self, X: Array) -> Array:
        if self._guard_ is None:
            return np.ravel(self.final_regressor_.predict(self.transfer_.transform(X)))
        clipped, extrapolation = self._guard_.clip_inputs(densify(X))
        predictions = self.final_regressor_.predict(self.transfer_.transform(clipped))
        return self._guard_.clip_predictions(predictions) + extrapolation[:, 0]
