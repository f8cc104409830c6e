"""Problems that each need one of the learners or lessons."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

from sidelearn import SynergyClassifier, SynergyRegressor
from tests.estimators import SYNERGY, quick


def test_interaction_among_irrelevant_columns():
    X = np.random.default_rng(1).uniform(-1, 1, size=(1000, 15))
    y = X[:, 4] * X[:, 9] > 0
    assert quick(SynergyClassifier).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_few_useful_columns_among_very_many():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 800))
    y = X[:, [5, 50, 500]] @ [1, -1, 1] + 0.5 * rng.normal(size=500)
    model = quick(SynergyRegressor).fit(X[:90], y[:90])
    assert model.score(X[90:], y[90:]) > 0.85  # the truth gets 0.92
    assert "lasso" in model.weights_


def amounts(kind, n_rows=1000):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n_rows, 3))
    mean = np.exp(X[:, 0] - 0.5 * X[:, 1])
    return X, mean, rng.poisson(mean) if kind == "count" else mean * rng.gamma(5, 0.2, n_rows)


@pytest.mark.parametrize("kind", ["positive", "count"])
def test_amounts_are_recognised_and_never_predicted_negative(kind):
    X, mean, y = amounts(kind)
    model = quick(SynergyRegressor, extra_estimators=[("line", Ridge())]).fit(X[:500], y[:500])
    assert model.target_ == kind
    assert model.predict(3 * X).min() >= 0
    assert np.median(np.abs(model.predict(X[500:]) / mean[500:] - 1)) < 0.15
    assert {"log_gaussian_process", "boosting"} <= set(model.weights_)


@pytest.mark.parametrize(
    ("change", "target", "expected"),
    [
        (lambda y: y - 0.5, "auto", "real"),
        (lambda y: 50 + np.log(y), "auto", "real"),
        (lambda y: 1.0 * (y > 1), "auto", "real"),
        (lambda y: np.round(500 + 1000 * y), "auto", "positive"),
        (lambda y: y * (y > 1), "auto", "positive"),
        (lambda y: y, "real", "real"),
        (lambda y: 50 + np.log(y), "positive", "positive"),
        (lambda y: 0 * y, "count", "count"),
        (lambda y: 1.0 * (y == y.max()), "count", "count"),
    ],
)
def test_kind_of_target(change, target, expected):
    X, _, y = amounts("positive", 60)
    model = quick(SynergyRegressor, target=target).fit(X, change(y))
    assert model.target_ == expected
    assert model.predict(X).mean() == pytest.approx(change(y).mean(), rel=0.2, abs=0.02)


def test_bad_kind_of_target():
    X, _, y = amounts("positive", 30)
    with pytest.raises(ValueError, match="target must be one of"):
        SynergyRegressor(target="price").fit(X, y)
    with pytest.raises(ValueError, match="negative value -2"):
        SynergyRegressor(target="count").fit(X, np.append(-2, y[1:]))


@pytest.mark.slow
@pytest.mark.parametrize("cls", SYNERGY)
@pytest.mark.parametrize(
    ("n_labels", "n_columns", "cv"), [(80, 1000, 3), (240, 10, 3), (240, 10, TimeSeriesSplit(2))]
)
def test_random_labels_stay_at_chance_in_every_held_out_score(cls, n_labels, n_columns, cv):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_labels + 40, n_columns)), rng.permutation(n_labels + 40) % 2
    few = np.where(np.arange(len(y)) < n_labels, y, np.nan)
    model = quick(cls, cv=cv).fit(X, few, X_priv=y + 0.1 * rng.normal(size=len(y)))
    assert max(model.held_out_scores_.values()) < -0.225  # chance is -0.25
