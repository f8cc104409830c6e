"""Weights, the arms' own intervals, subgroups and calibration lines."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss, get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from sidelearn import KTLUPIClassifier, KTLUPIRegressor
from sidelearn.model_selection import (
    compare_privileged,
    compare_unlabeled,
    privileged_importance,
    privileged_learning_curve,
)
from tests.helpers import logistic_regression, make_problem

X, X_priv, y = make_problem(90, 2)
X[:, 0] /= 2
y[:20] = 0
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)
SPLITS = list(KFold(3, shuffle=True, random_state=0).split(X))
MODEL = KTLUPIClassifier("linear", classifier=LogisticRegression(), scale=True)
REGRESSOR = KTLUPIRegressor("linear", final_regressor=LinearRegression(), scale=True)
OPTIONS = {"X_priv": X_priv, "cv": SPLITS, "random_state": 0}


@pytest.mark.parametrize("metric", ["neg_brier_score", "roc_auc"])
@pytest.mark.parametrize("model", [MODEL, GridSearchCV(MODEL, {"scale": [True]}, cv=2)])
def test_weights_reach_the_fits_and_the_scores(model, metric):
    result = compare_privileged(model, X, y, scoring=metric, sample_weight=WEIGHTS, **OPTIONS)
    for score, (train, test) in zip(result.scores["lupi"], SPLITS, strict=True):
        alone = clone(MODEL).fit(
            X[train], y[train], X_priv=X_priv[train], sample_weight=WEIGHTS[train]
        )
        expected = get_scorer(metric)(alone, X[test], y[test], sample_weight=WEIGHTS[test])
        assert score == pytest.approx(expected)
    assert result.intervals["lupi"].mean == pytest.approx(result.to_frame().loc["lupi", "mean"])


def test_labels_of_weightless_rows_do_not_matter_in_any_comparison():
    def tables(labels):
        options = OPTIONS | {"sample_weight": WEIGHTS}
        few = np.where(np.arange(90) < 70, labels, np.nan)
        yield compare_unlabeled(REGRESSOR, X, few, **options).to_frame()
        yield privileged_importance(REGRESSOR, X, labels, **options).to_frame()
        yield privileged_learning_curve(
            REGRESSOR, X, labels, train_sizes=[40], **options
        ).to_frame()

    for one, two in zip(tables(y), tables(np.where(WEIGHTS, y, 1 - y)), strict=True):
        assert_allclose(one, two, atol=1e-9)


def test_baseline_without_weights_is_refused():
    baselines = {"knn": KNeighborsClassifier()}
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        compare_privileged(MODEL, X, y, baselines=baselines, sample_weight=WEIGHTS, **OPTIONS)


@pytest.mark.parametrize("test", ["rows", "splits"])
@pytest.mark.slow
def test_an_arms_interval_holds_its_true_score(test):
    hits = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(80, 2))
        target = rows[:, 0] + rng.normal(size=80)
        options = {"X_priv": rows[:, 0], "cv": 4, "test": test, "random_state": seed}
        result = compare_privileged(
            REGRESSOR, rows, target, scoring="neg_mean_squared_error", **options
        )
        _, low, high = result.intervals["standard"]
        hits.append((low < -1.05 < high, high - low))  # least squares on 60 rows: 1 + 3 / 60
    share, width = np.mean(hits, axis=0)
    assert share >= 0.88
    assert width < 1.7


def test_subgroups_come_from_the_held_out_predictions():
    result = compare_privileged(MODEL, X, y, scoring="roc_auc", **OPTIONS)
    site = pd.Series(["<i>a", "b", None] * 30)
    site[0] = "alone"
    table = result.by_subgroup(site)
    assert table.metric == "neg_brier_score"
    assert table.sizes == {"<i>a": 29, "alone": 1, "b": 30, "missing": 30}
    rows = (site == "b").to_numpy()
    losses = [
        brier_score_loss(y[rows], result.predictions[arm][rows, 1]) for arm in ("lupi", "standard")
    ]
    assert table.to_frame().loc[("b", "lupi"), "mean"] == pytest.approx(-losses[0])
    assert table.gains["b"].mean == pytest.approx(losses[1] - losses[0])
    assert table.gains["alone"].p_value == 1
    assert "<i>" not in table._repr_html_()
    for column, message in [(X[:, 0], "90 values"), (site[1:], "89 rows"), ("site", r'X\["site"')]:
        with pytest.raises(ValueError, match=message):
            result.by_subgroup(column)


def test_calibration_of_risks_is_a_logistic_regression():
    result = compare_privileged(MODEL, X, y, sample_weight=WEIGHTS + 1, **OPTIONS)
    logits = np.log(np.divide(*result.predictions["lupi"].T[::-1]))
    peer = logistic_regression(1e12).fit(logits[:, None], y, WEIGHTS + 1)
    lines = result.calibration()
    assert lines.slopes["lupi"].mean == pytest.approx(peer.coef_.item(), 1e-4)
    shifted = stats.logistic.cdf(logits + lines.intercepts["lupi"].mean)
    assert np.average(shifted - y, weights=WEIGHTS + 1) == pytest.approx(0, abs=1e-7)
    with pytest.raises(ValueError, match="horizon is for survival"):
        result.calibration(5)


def test_calibration_of_values_is_least_squares():
    result = compare_privileged(REGRESSOR, X, X_priv[:, 0], **OPTIONS)
    peer = stats.linregress(result.predictions["standard"], X_priv[:, 0])
    row = result.calibration().to_frame().loc["standard"]
    assert row["slope"] == pytest.approx(peer.slope)
    assert row["slope_high"] - row["slope"] == pytest.approx(2 * peer.stderr, rel=0.3)
    assert row["intercept"] == pytest.approx(np.mean(X_priv[:, 0] - result.predictions["standard"]))
