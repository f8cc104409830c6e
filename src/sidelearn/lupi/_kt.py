"""Knowledge transfer (KT), for classification and regression.

The training rows have standard features X, privileged features X* with m columns, and a target y.
New rows have only standard features. KT learns in three steps::

    1. phi_j = regression of column j of X* on X, for j = 1, ..., m    (the transfer)
    2. X_bar = [X, phi_1(X), ..., phi_m(X)]                            (the augmented features)
    3. F     = classifier or regressor of y on X_bar                   (the final model)

The prediction for a new row x is ``F(x, phi_1(x), ..., phi_m(x))``. A transfer together with its
final model is called a *rule* here; the papers' "decision rule" is F alone. In a fitted estimator,
the phi_j are ``transfer_``, and F is ``classifier_`` or ``final_regressor_``.

KT fits one rule, with the same labelled rows in every step.
Split knowledge transfer (`sidelearn.lupi._skt`) fits several, each step to different rows.

See Vapnik and Izmailov, "Knowledge Transfer in SVM and Neural Networks", and section 2 of Gauraha,
Söderdahl and Spjuth, "Split Knowledge Transfer in Learning Under Privileged Information Framework".
The regressions are in `sidelearn.lupi._transfer`, and our safeguards in `sidelearn.lupi._guards`.
"""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Tags, get_tags

from sidelearn._base.estimators import (
    PRIVILEGED_REQUESTED,
    Estimator,
    ProbabilisticClassifier,
    Regressor,
    fresh_fit,
    takes_only_X,
)
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import Scoring, UserTable, keep_user_table, warn_if_unweighted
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
from sidelearn._splitting.splits import DEFAULT_FOLDS, fold_count
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation import parameters
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.privileged import Privileged
from sidelearn.lupi import _guards
from sidelearn.lupi._base import SupportsFit, fit_default_svm, read_privileged_rows
from sidelearn.lupi._regressors import RegressorName, check_transfer_regressor, make_regressor
from sidelearn.lupi._thresholds import has_threshold
from sidelearn.lupi._transfer import RowRoles, Transfer
from sidelearn.lupi._transfer_scores import TransferValidation, column_r2
from sidelearn.svm._tuned import PublishedSVC, TunedSVC


class BaseKT(Estimator):
    """The KT algorithm. A subclass says what the target and the final model are."""

    __metadata_request__fit = PRIVILEGED_REQUESTED
    _takes_unlabeled: ClassVar[bool] = True
    _final_name: ClassVar[str]  # the parameter that holds the final model

    regressor: RegressorName | SupportsFit
    C: Grid
    gamma: Grid
    cv: Any
    scoring: Scoring
    scale: Scale
    guards: bool | Literal["auto"]
    priv_transformer: SupportsFit | None
    random_state: Seed

    def _final_model(self) -> SupportsFit | None:
        """Return the user's final model, if there is one."""
        raise NotImplementedError

    def _new_target(self) -> Target:
        """Return the kind of target, classes or real values, which checks and encodes ``y``."""
        raise NotImplementedError

    def _class_weight(self) -> ClassWeight:
        """Return the ``class_weight`` parameter, or None for a regressor."""
        raise NotImplementedError

    def _fit_final(self, augmented: Array, rows: Rows, user_table: UserTable) -> None:
        """Fit the final model to the augmented features of ``rows``, and set ``best_params_``."""
        raise NotImplementedError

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
        # Check the input. `rows` holds X, y, X_priv, the weights and the groups, row for row.
        if self.regressor == "drop":
            X_priv = Privileged.WITHHELD  # as None, but without the warning
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._warn_if_missing(X_priv)
        warn_if_unweighted(self.scoring, sample_weight)
        self._record_input_attributes(rows)

        # Only a callable `scoring` reads this table: it gets X as the user passed it.
        check = partial(check_new_rows, self)
        rows, user_table = keep_user_table(rows, X, scoring=self.scoring, check=check)
        rows, X_priv = split_off_privileged(rows)
        roles = RowRoles(
            transfer=np.ones(len(rows), dtype=bool),
            final=self._final_mask(rows, rows.labeled),
        )

        # 1. Regress each privileged column on X.
        estimates = self._fit_transfer(rows, X_priv, roles)

        # 2. Append the estimates to X.
        final_rows = rows[roles.final]
        augmented = self.transfer_.append(final_rows.X, estimates)

        # 3. Fit the final model to the augmented features.
        self._fit_final(augmented, final_rows, user_table)
        return self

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
            Columns in the order of ``transfer_scores_``. A column is NaN if it had fewer than two
            measured values to learn from.
        """
        X = check_new_rows(self, X)
        return self.transfer_.estimate(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_missing_values(self.regressor, self._final_model())
        return tags

    def _fit_transfer(self, rows: Rows, X_priv: Array, roles: RowRoles) -> Array:
        """Fit and score ``transfer_``, and return its estimates for the final model's rows.

        The estimates are in the units of ``X_priv``. Their scaling, which includes any weights
        that the guards give them, is fitted here and applied by `Transfer.append`.
        """
        transfer = self.transfer_ = new_transfer(
            self.regressor,
            scale=self.scale,
            guards=self.guards,
            gamma=self.gamma,
            random_state=self.random_state,
        )
        transfer_rows = rows[roles.transfer]
        labeled = roles.final & rows.labeled
        labeled_rows = rows[labeled]

        # The scalings serve the final model, so its labelled rows determine them.
        if self.scale == "auto" and rows.n_classes:
            _guards.keep_unit_length(transfer, rows.X[rows.weights > 0])
        transfer.fit_scalers(labeled_rows.X, labeled_rows.sample_weight)
        if transfer.guarded:
            _guards.keep_linear_tails(transfer, labeled_rows)
        self.scaler_ = transfer.scaler_

        # The papers' step: fit phi_1, ..., phi_m, and evaluate them.
        transfer.fit_regressions(
            transfer_rows.X,
            X_priv[roles.transfer],
            sample_weight=transfer_rows.sample_weight,
            groups=transfer_rows.groups,
        )
        estimates = transfer.estimate(rows.X)

        # Score each phi_j on held-out rows. KT has no test rows, so it cross-validates.
        validation = TransferValidation(  # fits nothing until it is asked
            transfer,
            transfer_rows.X,
            X_priv[roles.transfer],
            sample_weight=transfer_rows.sample_weight,
            groups=transfer_rows.groups,
            cv=fold_count(transfer_rows.cv, DEFAULT_FOLDS),  # a splitter may need classes
        )
        if roles.test is None:
            r2 = validation.r2()
        else:
            r2 = column_r2(X_priv, estimates[roles.test], rows.sample_weight, roles.test)
        self.transfer_scores_ = by_column_name(rows, r2)

        # Either branch sets transfer.estimate_scaler_.
        if transfer.guarded:
            estimates = _guards.guard_estimates(estimates, rows, X_priv, roles, validation, r2=r2)
        else:
            transfer.fit_estimate_scaler(estimates[labeled], labeled_rows.sample_weight)
        return estimates[roles.final]

    def _final_mask(self, rows: Rows, labeled: Array) -> Array:
        """Add all unlabelled rows to a mask of labelled ones, if the final model can use them."""
        if learns_from_unlabeled(self._final_model()):
            return labeled | ~rows.labeled
        return labeled

    def _check_input(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        *,
        sample_weight: Data,
        groups: Data,
    ) -> Rows:
        """Refuse bad parameters, and return the checked rows."""
        check_transfer_regressor(self.regressor)
        parameters.check_option(self.guards, "guards", ("auto", True, False))
        parameters.resolve_scale(self.scale, self.gamma)
        parameters.check_scoring(self.scoring)
        parameters.check_grid(self.C, "C", 1)
        parameters.check_grid(self.gamma, "gamma", 1)

        target = self._new_target()
        final = self._final_model()
        if final is not None:
            target.check_estimator(final, self._final_name)
            parameters.check_unused(self._final_name, C=self.C, gamma=self.gamma)

        return read_privileged_rows(
            X,
            y,
            X_priv,
            target=target,
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=self._class_weight(),
            priv_transformer=self.priv_transformer,
            random_state=self.random_state,
            parts={"regressor": self.regressor, self._final_name: final},
            allow_nan=get_tags(self).input_tags.allow_nan,
        )

    def _record_input_attributes(self, rows: Rows) -> None:
        """Set ``n_features_in_``, ``classes_``, ``priv_feature_names_in_`` and the like."""
        self._record_inputs(rows)
        self._record_privileged(rows)


def new_transfer(
    regressor: RegressorName | SupportsFit,
    *,
    scale: Scale,
    guards: bool | Literal["auto"],
    gamma: Grid = None,
    random_state: Seed,
) -> Transfer:
    """Return an unfitted transfer, with ``scale="auto"`` and ``guards="auto"`` resolved."""
    scaling = parameters.resolve_scale(scale, gamma)
    guarded = _guards.has_guards(guards, regressor, scaling)
    if scale == "auto" and not guarded:
        scaling = True

    estimator = make_regressor(regressor, guarded=guarded, random_state=random_state)
    return Transfer(estimator, scale=scaling, guarded=guarded)


def split_off_privileged(rows: Rows) -> tuple[Rows, Array]:
    """Return the rows without ``X_priv``, so that no final model can see it, and ``X_priv``."""
    return rows.with_features(rows.X), rows.X_priv


def by_column_name(rows: Rows, values: Array) -> dict[str, float]:
    """Return a value for each privileged column, under that column's name."""
    return dict(zip(rows.header.priv_names, values.tolist(), strict=True))


def takes_missing_values(regressor: RegressorName | SupportsFit, final: SupportsFit | None) -> bool:
    """Tell whether both the transfer and the final model take NaN in ``X``."""
    by_transfer = regressor == "drop" or allows_nan(regressor)
    return by_transfer and allows_nan(final)


class KTLUPIClassifier(BaseKT, ProbabilisticClassifier):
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
        None is `TunedSVC`. One without ``predict_proba`` is Platt-scaled. Any other, and one with
        a decision threshold, keeps its own ``predict``.
    C : float, sequence of float or None, default=None
        The default classifier's penalty: a value, a grid to search, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune and calibrate the classifier.
    scoring : str, scorer or None, default=None
        The metric that tunes the default classifier. None is as in `TunedSVC`: the Brier score,
        or accuracy, as in the papers, without guards or if ``C`` or ``gamma`` is given.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given. It leaves wide rows of
        length 1, such as TF-IDF weights, as they are.
    guards : "auto" or bool, default="auto"
        Whether to add our safeguards to the published method. Chiefly, they weigh each estimate by
        how well ``X`` predicts its column, and how well that column predicts ``y``. With False,
        every estimate is appended as it is, scaled as ``X`` is, and ``scale="auto"`` standardises.
        The SVM is then tuned as by ``GridSearchCV``, and predicts by its decision values, not its
        probabilities. The default grids are not the paper's.
        "auto" is True, except for ``regressor="linear"`` or ``"kernel_ridge"`` together with
        ``scale=True``, ``scale=False``, or ``scale="auto"`` and a given ``gamma``.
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

    _final_name = "classifier"

    # Set by fit. If both are False, all predictions follow from ``predict_proba``.
    _decides_by_sign_ = False  # no guards: use the classifier's predict and decision_function
    _follows_classifier_ = False  # it has its own probabilities or threshold: use its predict

    def __init__(
        self,
        regressor: RegressorName | SupportsFit = "ridge",
        *,
        classifier: SupportsFit | None = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: SupportsFit | None = None,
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

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's most probable class, or the classifier's own choice.

        The classifier's ``predict`` is used if the guards are off, or if it is the user's and has
        its own probabilities or threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        if not (self._decides_by_sign_ or self._follows_classifier_):
            return super().predict(X)

        X = check_new_rows(self, X)
        labels = self._uncalibrated().predict(self.transfer_.transform(X))
        return np.asarray(labels).ravel().astype(self.classes_.dtype)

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
        if not self._decides_by_sign_:
            return super().decision_function(X)

        classifier = self._uncalibrated()
        knows_all_classes = len(classifier.classes_) == len(self.classes_)
        if not (knows_all_classes and hasattr(classifier, "decision_function")):
            return super().decision_function(X)

        X = check_new_rows(self, X)
        return classifier.decision_function(self.transfer_.transform(X))

    def _final_model(self) -> SupportsFit | None:
        return self.classifier

    def _new_target(self) -> Target:
        return Classes(allow_unlabeled=True, unlabeled=self.unlabeled)

    def _class_weight(self) -> ClassWeight:
        return self.class_weight

    def _fit_final(self, augmented: Array, rows: Rows, user_table: UserTable) -> None:
        rows = rows.with_features(augmented).with_class_weight(self.class_weight)

        if self.classifier is None:
            svm = self._default_svm(rows)
            user_table = user_table.followed_by(self.transfer_.transform)
            self.classifier_ = fit_default_svm(svm, replace(rows, cv=svm.cv), user_table)
        else:
            classifier = seeded_clone(self.classifier, self.random_state)
            self.classifier_ = fit_probabilistic(classifier, rows)
            is_platt_scaled = isinstance(self.classifier_, PlattClassifier)
            self._follows_classifier_ = has_threshold(classifier) or not is_platt_scaled

        self._decides_by_sign_ = not self.transfer_.guarded
        self.best_params_ = dict(getattr(self.classifier_, "best_params_", {}))

    def _default_svm(self, rows: Rows) -> TunedSVC:
        """Return an unfitted `TunedSVC`, or without guards one that tunes as the papers do."""
        svm_class: type[TunedSVC] = TunedSVC
        cv = rows.cv
        if not self.transfer_.guarded:
            svm_class = PublishedSVC

            # Use the unshuffled folds of GridSearchCV, where every class can fill them.
            smallest_class = np.bincount(rows.y[rows.weights > 0]).min()
            if isinstance(cv, int) and rows.groups is None and smallest_class >= cv:
                cv = StratifiedKFold(cv)

        class_weight = None
        if rows.class_weights is not None:
            class_weight = dict(zip(rows.classes.tolist(), rows.class_weights, strict=True))

        return svm_class(
            C=self.C,
            gamma=self.gamma,
            cv=cv,
            scoring=self.scoring,
            scale=False,  # the transfer has scaled the columns; again would undo their weights
            class_weight=class_weight,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            verbose=self.verbose,
        )

    def _proba(self, X: Array) -> Array:
        """Return ``F(x, phi(x))`` for checked rows, with 0 for a class that F never saw."""
        augmented = self.transfer_.transform(X)
        if self.classifier is None and isinstance(self.classifier_, TunedSVC):
            proba = self.classifier_.predict_proba_unchecked(augmented)
            return spread_columns(proba, self.classifier_.classes_, self.classes_)
        return Classes(self.classes_).predictions_of(self.classifier_, augmented)

    def _uncalibrated(self) -> Any:
        """Return the fitted classifier without the Platt scaling that we wrapped it in."""
        if isinstance(self.classifier_, PlattClassifier):
            return self.classifier_.estimator_
        return self.classifier_


class KTLUPIRegressor(BaseKT, Regressor):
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
        Whether to add our safeguards to the published method. Chiefly, they weigh each estimate by
        how well ``X`` predicts its column, and how well that column predicts ``y``. With False,
        every estimate is appended as it is, scaled as ``X`` is, and ``scale="auto"`` standardises.
        "auto" is True, except for ``regressor="linear"`` or ``"kernel_ridge"`` together with
        ``scale=True``, ``scale=False``, or ``scale="auto"`` and a given ``gamma``.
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

    _final_name = "final_regressor"

    def __init__(
        self,
        regressor: RegressorName | SupportsFit = "ridge",
        *,
        final_regressor: SupportsFit | None = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: SupportsFit | None = None,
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

    def _final_model(self) -> SupportsFit | None:
        return self.final_regressor

    def _new_target(self) -> Target:
        return Values(allow_unlabeled=True)

    def _class_weight(self) -> ClassWeight:
        return None

    def _fit_final(self, augmented: Array, rows: Rows, user_table: UserTable) -> None:
        transfer = self.transfer_
        has_default_settings = (
            self.final_regressor is None and transfer.scale == "robust" and transfer.guarded
        )

        if self.final_regressor is None:
            ridge = TunedKernelRidge(
                C=self.C,
                gamma=self.gamma,
                cv=rows.cv,
                scoring=self.scoring,
                averaged=has_default_settings and self.scoring is None,
                verbose=self.verbose,
            )
            user_table = user_table.followed_by(transfer.transform)
            self.final_regressor_: Any = ridge.fit_rows(rows.with_features(augmented), user_table)
        else:
            self.final_regressor_ = fit_regressor(
                seeded_clone(self.final_regressor, self.random_state),
                rows.with_features(augmented),
                standardize=bool(self.scale),
            )
        self.best_params_ = dict(getattr(self.final_regressor_, "best_params_", {}))

        # A safeguard of the default settings: outside the training range a kernel model falls back
        # to the mean, so X is clipped to that range and clear linear effects are extrapolated.
        self._guard_: Guard | None = None
        if has_default_settings and not sparse.issparse(rows.X):
            known = rows[rows.weights > 0]
            self._guard_ = Guard().fit(known.X, known.y, known.weights)

    def _predict(self, X: Array) -> Array:
        if self._guard_ is None:
            return np.ravel(self.final_regressor_.predict(self.transfer_.transform(X)))

        clipped, extrapolation = self._guard_.clip_inputs(densify(X))
        predictions = self.final_regressor_.predict(self.transfer_.transform(clipped))
        return self._guard_.clip_predictions(predictions) + extrapolation[:, 0]
