"""What every estimator shares: its life cycle, and predictions from probabilities."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sidelearn._targets import (
    LabeledRows,
    check_groups,
    check_sample_weight,
    encode_labels,
    loss_weights,
    read_labels,
)
from sidelearn._typing import Array, ClassWeight, Data
from sidelearn._validation import check_features, check_new_rows

Method = TypeVar("Method", bound=Callable[..., Any])


class Stored(BaseEstimator):
    """Base of every class that a pickled model can hold."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A model pickled before a parameter existed takes that parameter's default.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)


class Estimator(Stored):
    """Base of the public estimators."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _forget(estimator: BaseEstimator) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def fresh_fit(fit: Method) -> Method:
    """Make ``fit`` start from an unfitted estimator, and leave one behind if it fails.

    Every fitted attribute, private ones too, must end in an underscore.
    """
    parameters = inspect.signature(fit).parameters

    @functools.wraps(fit)
    def wrapper(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        if "X_priv" in parameters and len(args) + ("y" in kwargs) > 2:
            raise TypeError(
                "fit takes only X and y by position. Pass the privileged features by name: "
                "fit(X, y, X_priv=X_priv)."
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
                f"{method.__name__}(X), or, if you have the privileged features at prediction "
                "time, make them columns of X."
            )
        return method(self, *args, **kwargs)

    return cast(Method, wrapper)


class ProbabilisticClassifier(ClassifierMixin, Estimator):
    """A classifier whose labels and scores both follow from its probabilities."""

    class_weight: ClassWeight
    classes_: Array

    def _read_rows(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> LabeledRows:
        """Check the arguments of ``fit``, and record the features and classes."""
        X = check_features(self, X, reset=True)
        self.classes_, codes = encode_labels(read_labels(y, len(X)))
        sample_weight = check_sample_weight(sample_weight, len(X))
        weights = loss_weights(self.class_weight, self.classes_, codes, sample_weight)
        return LabeledRows(X, codes, weights, sample_weight, check_groups(groups, len(X)))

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
        return self._map_proba(X, _logit)


def _most_probable(classes: Array, proba: Array) -> Array:
    return classes[proba.argmax(axis=1)]


def safe_log(proba: Array) -> Array:
    """Return the logarithm, held finite at 0."""
    return np.log(np.maximum(proba, np.finfo(proba.dtype).tiny))


def _logit(proba: Array) -> Array:
    logs = safe_log(proba)
    return logs[:, 1] - logs[:, 0] if proba.shape[1] == 2 else logs
