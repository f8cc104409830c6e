"""Prediction intervals and sets, and the held-out score that they share their answers with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sidelearn import SynergyClassifier, SynergyRegressor
from sidelearn._base.rows import Rows
from sidelearn._solvers.gaussian_process import Settings, kernel
from sidelearn._targets.classes import Classes
from sidelearn.synergy._conformal import Intervals, Nonconformity, Sets
from sidelearn.synergy._error_scale import Reference
from tests.estimators import quick
from tests.helpers import make_problem


def coverage(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@pytest.mark.parametrize(("n_rows", "level"), [(9, 0.9), (19, 0.9), (50, 0.8), (99, 0.99)])
def test_quantile_is_the_conformal_order_statistic(n_rows, level):
    scores = np.random.default_rng(0).random(n_rows)
    rows = Rows(scores[:, None], scores, np.empty((n_rows, 0)))
    rank = int(np.ceil(round(level * (n_rows + 1), 9)))
    assert Nonconformity().fit(scores, rows).quantile(level) == np.sort(scores)[rank - 1]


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


def as_rows(X, y, **fields):
    return Rows(X, y, np.empty((len(y), 0)), **fields)


def relative_widths_of_a_price(unit, seed):
    """Check the coverage in each fifth of the prices, and return the mean width over the price."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(2400, 2))
    typical = unit * np.exp(1.2 * X[:, 0] + 0.4 * X[:, 1])
    y = typical * rng.lognormal(0, 0.2, 2400)
    model = quick(SynergyRegressor).fit(X[:400], y[:400])
    intervals = model.predict_interval(X[400:])
    assert_array_equal(model.compact().predict_interval(X[400:]), intervals)
    assert coverage(intervals, model.predict(X[400:])) == 1

    widths = []
    for part in np.array_split(np.argsort(typical[400:]), 5):
        assert coverage(intervals[part], y[400:][part]) > 0.8
        widths.append(np.mean(np.diff(intervals[part])[:, 0] / np.abs(typical[400:][part])))
    return widths


@pytest.mark.parametrize("unit", [1e-4, 1e5, -1.0])
def test_intervals_are_in_proportion_to_a_price(unit):
    # An interval stretches to hold its prediction, so near 0 one fit's widths vary by about 0.1.
    widths = np.mean([relative_widths_of_a_price(unit, seed) for seed in range(3)], axis=0)
    assert widths == pytest.approx(2 * 1.645 * 0.2, rel=0.4)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_power_of_the_noise_is_found(power):
    rng = np.random.default_rng(0)
    X = rng.uniform(2, 7, size=(500, 1))
    mean = np.exp(X[:, 0])
    y = mean + 0.1 * mean**power * rng.normal(size=500)
    assert Intervals().fit(as_rows(X, y), mean, is_amount=True).power_ == power


@pytest.mark.slow
def test_intervals_of_a_random_walk_widen_with_the_horizon():
    shares = []
    for seed in range(100, 108):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"week": pd.date_range("2019", periods=140, freq="7D")})
        y = np.cumsum(rng.normal(size=140))
        intervals = quick(SynergyRegressor).fit(X[:120], y[:120]).predict_interval(X[120:])
        assert np.ptp(intervals[-1]) > 1.5 * np.ptp(intervals[0])
        shares.append(coverage(intervals, y[120:]))
    assert np.mean(shares) > 0.75


def test_intervals_widen_where_a_curve_is_extrapolated_and_nowhere_else():
    rng = np.random.default_rng(0)
    X = np.c_[np.r_[rng.uniform(0, 6, 650), rng.uniform(6, 8, 500)], rng.normal(size=1150)]
    y = np.cos(X[:, 0]) + 0.1 * rng.normal(size=1150)
    model = quick(SynergyRegressor).fit(X[:150], y[:150])
    assert np.diff(model.predict_interval(X[150:650])).mean() < 1.3 * 2 * 1.645 * 0.1
    assert coverage(model.predict_interval(X[650:]), y[650:]) > 0.8
    assert np.isfinite(model.predict_interval([[1e300, -1e300]])).all()


def test_posterior_is_that_of_the_textbook():
    X, _, y = make_problem(40)
    reference = Reference()
    reference.fit_held_out(as_rows(X[:30], y[:30] + X[:30, 0]), np.zeros(30))
    settings = Settings.from_logs(reference.log_settings_)
    Z = reference._scale(X)
    K = kernel(Z * settings.relevances, Z * settings.relevances, settings)
    gain = K[30:, :30] @ np.linalg.inv(K[:30, :30] + np.diag(settings.row_noise(np.ones(30))))
    expected = gain @ reference.targets_[:, 0], np.diag(K[30:, 30:] - gain @ K[:30, 30:])
    assert_allclose(reference._posterior(Z[30:], np.arange(30)), expected, atol=1e-5)


def test_with_groups_intervals_are_for_a_new_group():
    rng = np.random.default_rng(0)
    groups = np.arange(1800) // 3
    X = rng.normal(size=(600, 4))[groups] + 0.01 * rng.normal(size=(1800, 4))
    y = X[:, 0] + rng.normal(size=600)[groups] + 0.1 * rng.normal(size=1800)
    grouped = quick(SynergyRegressor).fit(X[:180], y[:180], groups=groups[:180])
    naive = quick(SynergyRegressor).fit(X[:180], y[:180], groups=np.arange(180))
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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:confidence_level=0.85 is out of reach")
def test_sets_keep_their_level_with_many_rare_classes():
    shares = []
    frequencies = 1 / np.arange(1, 21) ** 1.5
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.choice(20, 1080, p=frequencies / frequencies.sum())
        X = rng.normal(rng.normal(size=(20, 5))[y])
        model = quick(SynergyClassifier).fit(X[:80], y[:80])
        sets = model.predict_set(X[80:], 0.85)
        shares.append(sets[model.classes_ == y[80:, None]].sum() / 1000)
    assert np.mean(shares) == pytest.approx(0.85, abs=0.035)


@pytest.mark.parametrize("n_visits", [1, 3])
def test_classes_of_one_row_or_group_stand_for_unseen_classes(n_visits):
    y = np.repeat(np.r_[np.zeros(80, dtype=int), 1:21], n_visits)
    groups = np.arange(len(y)) // 3 if n_visits > 1 else None
    rows = as_rows(np.arange(len(y))[:, None] / 2, y, groups=groups, target=Classes(np.arange(21)))
    tested = np.flatnonzero(y == 0)
    proba = np.zeros((len(tested), 21))
    proba[:, 0] = np.repeat(1 - np.arange(1, 81) / 100, n_visits)
    scores = Sets().fit(rows, tested, proba).scores_
    assert scores.quantile(0.4) == pytest.approx(0.41)  # the median of the 80% that are seen
    with pytest.warns(UserWarning, match="about 20% of new rows will be of a class that the fit"):
        assert scores.quantile(0.9) == pytest.approx(0.8)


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
