"""No answer lies far from what the data supports, yet a straight line goes on."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from sidelearn import KTLUPIRegressor, SKTLUPIRegressor, SynergyClassifier, SynergyRegressor
from tests.estimators import answers, quick, slow_after


@pytest.mark.parametrize("seed", range(4))
def test_about_as_many_columns_as_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1060, 59))
    y = X.sum(axis=1) / np.sqrt(59) + 0.7 * rng.normal(size=1060)
    model = quick(SynergyRegressor).fit(X[:60], y[:60])
    for name in ("linear", "standard_linear", "kernel", "index_kernel"):
        assert np.mean((model.estimators_[name].predict(X[60:]) - y[60:]) ** 2) < 1.3 * y.var()


@pytest.mark.parametrize("seed", range(3))
def test_a_curve_does_not_swing_past_the_training_range(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, size=(100, 2))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=100)
    extras = [("polynomial", make_pipeline(PolynomialFeatures(7), LinearRegression()))]
    model = quick(SynergyRegressor, extra_estimators=extras).fit(X, y)
    assert np.abs(model.predict(rng.uniform(-10, 20, size=(200, 2)))).max() < np.ptp(y)


@pytest.mark.parametrize("cls", [KTLUPIRegressor, SKTLUPIRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_nor_does_a_transfer(cls, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, size=(60, 2))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=60)
    model = cls(random_state=0).fit(X, y, X_priv=np.sin(X[:, 0]))
    assert np.abs(model.predict(rng.uniform(-10, 20, size=(200, 2)))).max() < np.ptp(y)


def test_columns_that_move_together_are_not_parted():
    rng = np.random.default_rng(0)
    level, y = np.append(rng.normal(size=100), 5), np.append(rng.normal(size=100), 0)
    X = level[:, None] + 0.03 * np.outer(y, np.linspace(-1, 3, 40))
    y += 0.5 * level
    assert quick(SynergyRegressor).fit(X[:100], y[:100]).predict(X[100:]) == pytest.approx(2.5, 0.3)


@pytest.mark.parametrize("column", [0, 3])
@pytest.mark.parametrize("value", [9999, -1e300])
def test_a_wild_cell_counts_as_one_at_the_edge(column, value):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    y = X[:, 0] + 0.3 * rng.normal(size=100)
    found = quick(SynergyRegressor).fit(X, y).predict([np.eye(4)[column] * value])
    assert abs(found[0]) < (0.7 if column else np.abs(y).max() + 0.5)


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("side", [1, -1])
def test_a_straight_line_goes_on(copies, side):
    rng = np.random.default_rng(0)
    X = np.column_stack([*[side * np.arange(300.0)] * copies, rng.normal(size=(300, 2))])
    mean = 0.1 * np.arange(300) + np.sin(2 * X[:, -1])
    model = quick(SynergyRegressor).fit(X[:100], mean[:100] + 0.3 * rng.normal(size=100))
    assert np.abs(model.predict(X[100:]) - mean[100:]).mean() < 1


def test_a_line_that_has_flattened_does_not():
    x = np.linspace(0, 10, 100)[:, None]
    y = np.minimum(x[:, 0], 6) + 0.1 * np.random.default_rng(0).normal(size=100)
    assert quick(SynergyRegressor).fit(x, y).predict([[30.0]])[0] == pytest.approx(6, abs=0.7)


WORDS = np.array(["pain", "fever", "calm", "cough", "rash", "mild", "left", "acute", "old"])
# Each makes a column of n rows, and its effect on the target.
KINDS = {
    "normal": lambda rng, n: (x := rng.normal(size=n), x),
    "heavy": lambda rng, n: (x := rng.standard_cauchy(n), np.tanh(x)),
    "skewed": lambda rng, n: (x := rng.lognormal(0, 2, n), np.log(x) / 2),
    "huge": lambda rng, n: (1e12 + 1e6 * (x := rng.normal(size=n)), np.abs(x)),
    "constant": lambda rng, n: (np.full(n, 3.3), np.zeros(n)),
    "empty": lambda rng, n: (np.full(n, np.nan), np.zeros(n)),
    "rare": lambda rng, n: (x := rng.random(n) < 0.02, 1.0 * x),
    "spike": lambda rng, n: (rng.lognormal(0, 4, n) * (rng.random(n) < 0.1), np.zeros(n)),
    "few": lambda rng, n: (WORDS[k := rng.integers(3, size=n)], k - 1.0),
    "many": lambda rng, n: ([f"c{k}" for k in rng.zipf(1.3, n) % 200], np.zeros(n)),
    "date": lambda rng, n: (
        np.datetime64("2020") + (k := rng.integers(900, size=n)).astype("m8[D]"),
        k / 300,
    ),
    "text": lambda rng, n: (
        list(map(" ".join, w := rng.choice(WORDS, (n, 5)))),
        1.0 * (w == "pain").sum(1),
    ),
}


def random_table(rng, n_rows, n_columns):
    """Return a table of mixed kinds with gaps, and the effect of its first two columns."""
    columns, effects = {}, []
    for k, kind in enumerate(rng.choice(list(KINDS), n_columns)):
        values, effect = KINDS[kind](rng, n_rows)
        gaps = rng.random(n_rows) < rng.choice([0, 0, 0.1, 0.7])
        columns[f"{kind} {k}"] = pd.Series(values).mask(gaps)
        effects.append(effect)
    return pd.DataFrame(columns), np.sum(effects[:2], axis=0)


def loss_over_a_constants(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([10, 20, 40, 80]), rng.choice([1, 3, 8, 30])
    table, effect = random_table(rng, n_rows + 200, n_columns)
    priv = random_table(rng, n_rows, 2)[0].assign(hint=effect[:n_rows])
    y = effect + rng.choice([0.1, 1, 3]) * rng.normal(size=len(effect))
    y = [y, np.exp(y / y.std()), 1.0 * (y > np.median(y[: n_rows // 2]))][seed % 3]
    few = np.where(
        np.arange(n_rows) < rng.choice([max(n_rows // 2, 10), n_rows]), y[:n_rows], np.nan
    )
    model = quick(SynergyClassifier if seed % 3 == 2 else SynergyRegressor)
    model.fit(table[:n_rows], few, X_priv=priv if seed % 2 else None)
    found = answers(model, table[n_rows:]).reshape(200, -1)[:, -1]
    return np.mean((found - y[n_rows:]) ** 2) / np.mean((np.nanmean(few) - y[n_rows:]) ** 2)


@pytest.mark.parametrize("seed", slow_after(6, range(30)))
def test_any_raw_table_gives_a_clear_error_or_a_loss_near_a_constants(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            ratio = loss_over_a_constants(seed)
        except ValueError as error:
            ratio = 1.0 if "has no value to learn from" in str(error) else np.nan
    assert ratio < 1.7
