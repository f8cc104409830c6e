"""The public estimators by kind, and one way to fit and query them all."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import has_fit_parameter

import sidelearn

PUBLIC = [getattr(sidelearn, name) for name in sidelearn.__all__]
ESTIMATORS = [item for item in PUBLIC if isinstance(item, type) and issubclass(item, BaseEstimator)]
ALL = [cls for cls in ESTIMATORS if cls is not sidelearn.TableEncoder]  # which has its own tests
CLASSIFIERS = [cls for cls in ALL if issubclass(cls, ClassifierMixin)]
SYNERGY = [sidelearn.SynergyClassifier, sidelearn.SynergyRegressor]
ALL_SYNERGY = [*SYNERGY, sidelearn.SynergySurvival]
TWO_STAGE = [sidelearn.TwoStageClassifier, sidelearn.TwoStageRegressor]
NUMERIC = [cls for cls in ALL if cls not in ALL_SYNERGY + TWO_STAGE]  # these need finite numbers
TAKE_PRIVILEGED = [cls for cls in ALL if has_fit_parameter(cls, "X_priv")]
LUPI = [cls for cls in TAKE_PRIVILEGED if cls is not sidelearn.KTLUPITransformer]  # these predict
NUMERIC_LUPI = [cls for cls in TAKE_PRIVILEGED if cls in NUMERIC]
MARK_UNLABELED = [cls for cls in CLASSIFIERS if "unlabeled" in cls().get_params()]
TRANSDUCTIVE = [cls for cls in MARK_UNLABELED if cls in NUMERIC and cls not in LUPI]
TAKE_UNLABELED = [*TRANSDUCTIVE, sidelearn.TELMRegressor]
TEACH_UNLABELED = [cls for cls in LUPI if cls is not sidelearn.SVMPlusClassifier]
PREDICTORS = [cls for cls in ALL if issubclass(cls, ClassifierMixin | RegressorMixin)]

# Many fits in one. Their long runs through other libraries' tools are left to `make test-all`.
ENSEMBLES = [
    *ALL_SYNERGY,
    *TWO_STAGE,
    sidelearn.SKTLUPIClassifier,
    sidelearn.SKTLUPIRegressor,
    sidelearn.DistillationClassifier,
]


def slow_if_ensemble(cls):
    return [pytest.mark.slow] if issubclass(cls, tuple(ENSEMBLES)) else []


def ensembles_slow(classes):
    """Return the classes as test cases, of which the ensembles are slow."""
    return [pytest.param(cls, marks=slow_if_ensemble(cls)) for cls in classes]


def slow_after(n_quick, values):
    """Return the values as test cases, of which only the first few are quick."""
    values = list(values)
    slow = [pytest.param(value, marks=pytest.mark.slow) for value in values[n_quick:]]
    return values[:n_quick] + slow


_QUICK = {
    "C": [1.0, 10.0],
    "gamma": 0.1,
    "priv_gamma": 0.3,
    "priv_penalty": 1.0,
    "imitation": 0.5,
    "temperature": 1.0,
    "n_hidden": 60,
    "random_state": 0,
}


def quick(cls, **params):
    """Return a seeded instance with a small search."""
    known = cls().get_params()
    if issubclass(cls, tuple(ALL_SYNERGY)):
        params = {"cv": 3} | params
    elif issubclass(cls, tuple(TWO_STAGE)):
        params = {"cv": 2} | params
    return cls(**{name: value for name, value in _QUICK.items() if name in known} | params)


def answers(model, X):
    """Return the most detailed output that a model has."""
    methods = ("predict_proba", "predict", "transform")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


def privileged(X):
    """Return privileged features that follow from the rows of X."""
    return np.tanh(np.asarray(X, dtype=float)[:, :2])


def target_for(model, y):
    """Return numbers as they are, or for a survival model as the times of events."""
    if not isinstance(model, sidelearn.SynergySurvival):
        return y
    time = np.log1p(np.logaddexp(0, np.nan_to_num(np.asarray(y, dtype=float))))
    time[np.isnan(np.asarray(y, dtype=float))] = np.nan
    return np.rec.fromarrays([np.ones(len(time), dtype=bool), time], names="event,time")


def fit(model, X, y, X_priv=None, **params):
    """Fit any estimator, with privileged features if it takes them."""
    if has_fit_parameter(model, "X_priv"):
        params["X_priv"] = privileged(X) if X_priv is None else X_priv
    return model.fit(X, target_for(model, y), **params)
