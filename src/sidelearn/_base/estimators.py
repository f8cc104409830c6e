"""What every estimator shares: its life cycle, and the methods that predict and score."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self, SupportsIndex, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn import _storage
from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import safe_log, take
from sidelearn._storage import State
from sidelearn._typing import Array, Data
from sidelearn._validation import class_labels, labels
from sidelearn._validation.features import as_raw_table, check_new_rows, record_columns, take_rows
from sidelearn.exceptions import MissingPrivilegedWarning

Method = TypeVar("Method", bound=Callable[..., Any])

# For a fit that takes no other metadata: a program that routes groups to its splitter then needs
# no request of its own.
GROUPS_REQUESTED = {"groups": True}
# Not groups too: if that were requested, GridSearchCV(cv=3) could ignore it without an error.
PRIVILEGED_REQUESTED = {"X_priv": True}


class Estimator(BaseEstimator):
    """Base of all our estimators. They are stored as `sidelearn._storage` describes."""

    classes_: Array
    _takes_unlabeled: ClassVar[bool] = False  # whether a missing y marks a row to learn from

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _storage.register_own(cls)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not _storage.is_registered(type(self)):
            return super().__reduce_ex__(protocol)
        return _storage.new, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> State:
        return _storage.current_state(self)

    def __setstate__(self, stored: State) -> None:
        self.__dict__.update(_storage.default_parameters(type(self)))
        self.__dict__.update(_storage.migrated_state(type(self), stored))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters as scikit-learn does; ``part__name`` needs ``part`` to be an estimator."""
        settings = self.get_params(deep=False) | params
        parents = {key.partition("__")[0] for key in params if "__" in key}

        for name in sorted(parents & settings.keys()):
            part = settings[name]
            if part is None or isinstance(part, str):
                raise ValueError(
                    f"{name}={part!r} has no parameters to set. Pass an estimator as {name}, and "
                    "then set or search its parameters."
                )
        return super().set_params(**params)

    def _record_inputs(self, rows: Rows) -> None:
        """Set the attributes that describe the columns and classes of a fit."""
        record_columns(
            self,
            rows.X.shape[1],
            rows.header.feature_names,
            rows.header.formats,
            is_sparse=sparse.issparse(rows.X),
        )
        if rows.n_classes:
            self.classes_ = rows.classes
            self._marker_ = rows.target.marker

    def _record_privileged(self, rows: Rows) -> None:
        self.priv_feature_names_in_ = np.array(rows.header.priv_columns, dtype=object)
        self.priv_transformer_ = rows.header.priv_transformer

    def _warn_if_missing(self, X_priv: Data, stacklevel: int = 4) -> None:
        if X_priv is None:
            warnings.warn(
                f"{type(self).__name__} got no X_priv, so it learns from X alone. Call "
                "fit(X, y, X_priv=...); in a Pipeline without metadata routing, pass "
                "<step name>__X_priv=....",
                MissingPrivilegedWarning,
                stacklevel=stacklevel,
            )


def takes_unlabeled(estimator: Any) -> bool:
    """Tell whether an estimator is one of ours that learns from rows with a missing ``y``."""
    return isinstance(estimator, Estimator) and estimator._takes_unlabeled


def _forget(estimator: BaseEstimator) -> None:
    """Delete the fitted attributes."""
    fitted = [name for name in vars(estimator) if name.endswith("_")]
    for name in fitted:
        delattr(estimator, name)


def fresh_fit(fit: Method) -> Method:
    """Make ``fit`` start from an unfitted estimator, and leave one behind if it fails.

    Every fitted attribute, private ones too, must end in an underscore.
    """
    parameters = inspect.signature(fit).parameters

    @functools.wraps(fit)
    def wrapper(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        n_positional = 1 if "y" in kwargs else 2
        if "X_priv" in parameters and len(args) > n_positional:
            raise TypeError(
                "fit takes only X and y by position. Pass X_priv by name: fit(X, y, X_priv=X_priv)."
            )

        _forget(self)
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            _forget(self)
            raise

    return cast(Method, wrapper)


def takes_only_X(method: Method) -> Method:
    """Tell a caller who passes privileged features at prediction time what to do."""

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 or "X_priv" in kwargs:
            raise TypeError(
                f"{method.__name__} takes only X: X_priv is for fit alone. Call "
                f"{method.__name__}(X). To use privileged features of new rows too, fit "
                "TwoStageClassifier or TwoStageRegressor, which wrap this estimator."
            )
        return method(self, *args, **kwargs)

    return cast(Method, wrapper)


class ProbabilisticClassifier(ClassifierMixin, Estimator):
    """A classifier whose labels and scores both follow from its probabilities."""

    _marker_: Any = None  # the label that marked unlabelled rows in fit

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        """Validate ``X``, and return ``convert`` of its class probabilities."""
        return convert(self._proba(check_new_rows(self, X)))

    def _proba(self, X: Array) -> Array:
        """Return the class probabilities of validated rows."""
        raise NotImplementedError

    @takes_only_X
    def predict_proba(self, X: Data) -> Array:
        """Return each row's probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns in the order of ``classes_``.
        """
        return self._map_proba(X, np.asarray)

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        check_is_fitted(self)
        return self._map_proba(X, functools.partial(_most_probable, self.classes_))

    @takes_only_X
    def decision_function(self, X: Data) -> Array:
        """Return the logit of the second class, or with several classes the log probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Finite scores, also where a probability is 0.
        """
        return self._map_proba(X, logit)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy on the labelled rows.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing, or marked as in ``fit``, are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.
        """
        labels.refuse_other_order(X, y=y, sample_weight=sample_weight)
        return self._score(X, y, sample_weight)

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        return score_classes(self, X, y, sample_weight)


class Regressor(RegressorMixin, Estimator):
    """A regressor, which implements `_predict` for checked rows, or `_check_and_predict`."""

    def _check_and_predict(self, X: Data) -> Array:
        return self._predict(check_new_rows(self, X))

    def _predict(self, X: Array) -> Array:
        raise NotImplementedError

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_targets) after a fit to several
            The ELMs return a lazy Dask array for Dask rows.
        """
        return self._check_and_predict(X)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R² on the labelled rows.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.
        """
        labels.refuse_other_order(X, y=y, sample_weight=sample_weight)
        return self._score(X, y, sample_weight)

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        return score_values(self, X, y, sample_weight)


def score_classes(model: Any, X: Data, y: Data, sample_weight: Data, **tables: Data) -> float:
    """Return the accuracy on the labelled rows. ``tables`` are further arguments of ``predict``."""
    check_is_fitted(model)
    X = as_raw_table(X)
    known = [*model.classes_.tolist(), model._marker_]
    given = class_labels.read_known_labels(y, X.shape[0], known)

    labeled = ~class_labels.is_unlabeled(given, model._marker_)
    if not labeled.any():
        raise ValueError("y has no labelled row to score. In a search, use cv=LabeledKFold().")

    truth = class_labels.check_labels(given[labeled])
    return _score_labeled(accuracy_score, model, X, truth, labeled, sample_weight, **tables)


def score_values(model: Any, X: Data, y: Data, sample_weight: Data, **tables: Data) -> float:
    """Return the R² on the labelled rows. ``tables`` are further arguments of ``predict``."""
    X = as_raw_table(X)
    targets = labels.read_targets(y, X.shape[0], multi_output=True, allow_missing=True)
    labeled = labels.has_target(targets)
    return _score_labeled(r2_score, model, X, targets[labeled], labeled, sample_weight, **tables)


def _score_labeled(
    metric: Any, model: Any, X: Data, truth: Array, labeled: Array, weights: Data, **tables: Data
) -> float:
    """Predict and score only the labelled rows, so that the others may be blank."""
    if not labeled.all():
        rows = np.flatnonzero(labeled)
        X = take_rows(X, rows)
        tables = {name: take_rows(table, rows) for name, table in tables.items()}

    predicted = model.predict(X, **tables)
    weights = labels.check_sample_weight(weights, len(labeled), ignored=~labeled)
    return float(metric(truth, predicted, sample_weight=take(weights, labeled)))


def _most_probable(classes: Array, proba: Array) -> Array:
    return classes[proba.argmax(axis=1)]


def logit(proba: Array) -> Array:
    """Return the log odds of the second of two classes, or the log probabilities of more."""
    logs = safe_log(proba)
    if proba.shape[1] == 2:
        return logs[:, 1] - logs[:, 0]
    return logs
