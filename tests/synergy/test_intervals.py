"""Prediction intervals and sets, and the held-out score that they share their answers with."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sidelearn import SynergyClassifier, SynergyRegressor
from sidelearn._core.rows import Rows
from sidelearn.synergy._conformal import Misses
from tests.estimators import quick
from tests.helpers import make_problem


def coverage(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@pytest.mark.parametrize(("n_rows", "level"), [(9, 0.9), (19, 0.9), (50, 0.8), (99, 0.99)])
def test_quantile_is_the_conformal_order_statistic(n_rows, level):
    misses = np.random.default_rng(0).random(n_rows)
    rows = Rows(misses[:, None], misses, np.empty((n_rows, 0)))
    rank = int(np.ceil(round(level * (n_rows + 1), 9)))
    assert Misses().fit(misses, rows).quantile(level) == np.sort(misses)[rank - 1]


def test_intervals_cover_nest_and_widen_with_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 5))
    y = 2 * X[:, 0] + (0.1 + np.abs(X[:, 1])) * rng.normal(size=2400)
    model = quick(SynergyRegressor).fit(X[:400], y[:400])
    narrow, wide = (model.predict_interval(X[400:], level) for level in (0.5, 0.9))
    assert coverage(narrow, y[400:]) == pytest.approx(0.5, abs=0.07)
    assert coverage(wide, y[400:]) == pytest.approx(0.9, abs=0.04)
    ends = np.c_[wide[:, 0], narrow[:, 0], model.predict(X[400:]), narrow[:, 1], wide[:, 1]]
    assert (np.diff(ends) > 0).all()
    is_noisy, widths = np.abs(X[400:, 1]) > 1, np.diff(wide)[:, 0]
    assert widths[is_noisy].mean() > 1.7 * widths[~is_noisy].mean()


@pytest.mark.slow
def test_intervals_of_a_positive_target_are_positive():
    shares = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1150, 3))
        y = np.exp(X[:, 0] + 0.7 * rng.normal(size=1150))
        model = quick(SynergyRegressor).fit(X[:150], y[:150])
        assert (model.predict_interval(np.r_[X, 10 * X], 0.99) > 0).all()
        shares.append(coverage(model.predict_interval(X[150:]), y[150:]))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.035)


def test_with_groups_intervals_are_for_a_new_group():
    rng = np.random.default_rng(0)
    groups = np.arange(1800) // 3
    X = rng.normal(size=(600, 4))[groups] + 0.01 * rng.normal(size=(1800, 4))
    y = X[:, 0] + rng.normal(size=600)[groups] + 0.1 * rng.normal(size=1800)
    grouped = quick(SynergyRegressor).fit(X[:180], y[:180], groups=groups[:180])
    naive = quick(SynergyRegressor).fit(X[:180], y[:180])
    assert coverage(grouped.predict_interval(X[180:]), y[180:]) > 0.85
    assert coverage(naive.predict_interval(X[180:]), y[180:]) < 0.7
    with pytest.warns(UserWarning, match="needs 99 labelled groups, and the fit held out 60"):
        grouped.predict_interval(X, 0.99)


def test_constant_target_has_intervals_of_no_width():
    X = make_problem(20)[0]
    assert_allclose(quick(SynergyRegressor).fit(X, np.full(20, 3.0)).predict_interval(X), 3)


@pytest.mark.parametrize("class_weight", [None, {0: 9}])
@pytest.mark.slow
def test_sets_cover_and_hold_the_prediction(class_weight):
    X, _, y = make_problem(1800, 6)
    model = quick(SynergyClassifier, class_weight=class_weight).fit(X[:300], y[:300])
    sets = model.predict_set(X[300:])
    assert sets.dtype == bool
    assert sets[np.arange(1500), y[300:]].mean() == pytest.approx(0.9, abs=0.04)
    assert sets[np.arange(1500), model.predict(X[300:])].all()
    assert sets.sum(axis=1).mean() < 3  # of six


def test_levels_that_cannot_be_given():
    X, _, y = make_problem(20)
    model = quick(SynergyClassifier).fit(X, y)
    with pytest.warns(UserWarning, match="0.99 needs 99 labelled rows") as caught:
        assert_array_equal(model.predict_set(X, 0.99), model.predict_set(X, 0.95))
    assert caught[0].filename == __file__
    for level in (90, 0, 1, "0.9", None):
        with pytest.raises(ValueError, match="confidence_level must be a number between 0 and 1"):
            model.predict_set(X, level)


def test_held_out_score_does_not_flatter_on_noise():
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=50)
        model = quick(SynergyRegressor).fit(rng.normal(size=(50, 30)), y, X_priv=y)
        ratios.append(-model.held_out_score_ / y.var(ddof=1))
    assert 0.99 < np.mean(ratios) < 1.2
