"""Attempts to recover the training rows' privileged values from a stored Synergy model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from sidelearn import SynergyClassifier, SynergyRegressor, SynergySurvival
from sidelearn.synergy import _privacy
from tests.estimators import answers, quick
from tests.lupi.test_privacy import parts

N = 150


def study(cls, seed=0):
    """X predicts half of the assay, and nothing of the diagnosis. Both bear on y."""
    rng = np.random.default_rng(seed)
    X, diagnosis = rng.normal(size=(N, 4)), rng.integers(2, size=N)
    assay = X[:, 0] + rng.normal(size=N)
    y = assay + diagnosis + 1.5 * rng.normal(size=N)
    if cls is SynergySurvival:
        y = {"event": rng.random(N) < 0.8, "time": np.exp(-y / 2)}
    return X, np.c_[assay, diagnosis], y > 0.5 if cls is SynergyClassifier else y


def recovered(model, X, y, secret):
    """Return the secret's held-out R² on all that the model gives for each training row.

    The regression is told the other rows' secrets, so it finds the best way to combine those.
    """
    model = pickle.loads(pickle.dumps(model))
    found = [X, np.log(y["time"]) if isinstance(y, dict) else y]
    for member in model.estimators_.values():
        found += [member.predict(X), member.features.transform(X)]
    for part in parts(model, {}):
        if isinstance(part, np.ndarray) and part.dtype.kind == "f" and N in part.shape:
            found.append(np.moveaxis(part, part.shape.index(N), 0).reshape(N, -1))
    features = np.column_stack(found)
    ridge = RidgeCV(np.logspace(-4, 3, 8)).fit(scale(features[:, features.std(0) > 1e-6]), secret)
    return 1 + ridge.best_score_ / secret.var()


@pytest.mark.parametrize("cls", [SynergyClassifier, SynergyRegressor, SynergySurvival])
def test_a_model_tells_little_more_than_one_without_privileged_values(cls):
    X, X_priv, y = study(cls)
    model, plain = quick(cls).fit(X, y, X_priv=X_priv), quick(cls).fit(X, y)
    assay, diagnosis = (recovered(model, X, y, v) - recovered(plain, X, y, v) for v in X_priv.T)
    assert assay < 0.2
    assert diagnosis < 0.1  # given y, what is learned of the assay tells a little of it too


def test_the_attempt_succeeds_without_the_noise(monkeypatch):
    monkeypatch.setattr(_privacy, "_REVEALED_IF_LABELED", 1.0)
    X, X_priv, y = study(SynergyRegressor)
    assert recovered(quick(SynergyRegressor).fit(X, y, X_priv=X_priv), X, y, X_priv[:, 0]) > 0.9


@pytest.mark.parametrize("cls", [SynergyClassifier, SynergySurvival])
def test_a_column_that_x_cannot_predict_leaves_no_trace(cls):
    X, X_priv, y = study(cls)
    flipped = np.c_[X_priv[:, 0], X_priv[::-1, 1]]
    first, second = (quick(cls).fit(X, y, X_priv=priv) for priv in (X_priv, flipped))
    assert_array_equal(answers(first, X), answers(second, X))
    assert "X does not predict 1 of" in str(first.summary())
