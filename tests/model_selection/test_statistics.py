"""The row-by-row metrics, the test on them, and verdicts without variance."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold

from problems.privileged import rare_outcome
from sidelearn import KTLUPIClassifier
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn.datasets import make_diagonal
from sidelearn.model_selection import compare_privileged
from sidelearn.model_selection._statistics import RowScores
from tests.helpers import make_problem

X, X_priv, y = make_problem(90)
X[:, 0] /= 4
y[:20] = 0


@pytest.mark.parametrize("name", [*Classes().row_metrics, *Values().row_metrics])
def test_row_values_average_to_the_metric_and_spread_as_its_jackknife(name):
    is_classes = name in Classes().row_metrics
    model = (LogisticRegression() if is_classes else LinearRegression()).fit(X, y)
    scorer, metric = get_scorer(name), (Classes() if is_classes else Values()).row_metrics[name]
    weights = np.linspace(0.1, 2, len(y))
    weighted = np.average(metric(model, X, y, weights), weights=weights)
    assert weighted == pytest.approx(scorer(model, X, y, sample_weight=weights))
    values = metric(model, X, y, None)
    assert values.mean() == pytest.approx(scorer(model, X, y))
    if name != "r2":  # whose denominator cancels from the sign of a difference
        without = [scorer(model, np.delete(X, k, 0), np.delete(y, k)) for k in range(90)]
        assert stats.sem(values) == pytest.approx(np.sqrt(89 * np.var(without)), rel=0.05)


def row_test(differences, splits, units):
    values = {"a": differences, "b": np.zeros(len(differences))}
    return RowScores(values, splits, units).difference("a", "b")


def test_it_is_the_paired_t_test_with_more_variance_and_repeats_add_no_evidence():
    values = np.random.default_rng(0).normal(size=(4, 10))
    values = (values - values.mean(axis=1, keepdims=True) + 0.3).ravel()  # the folds agree
    error = np.sqrt(1.4) * stats.sem(values)
    for repeats in (1, 3):
        cells = np.arange(40 * repeats)
        found = row_test(np.tile(values, repeats), cells // 10, cells % 40)
        assert found.p_value == pytest.approx(2 * stats.t.sf(0.3 / error, 39))
        assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 39, 0.3, error))


def test_splits_that_disagree_widen_the_interval_to_their_own():
    by_split = np.array([0.1, 0.5, 0.2, 0.9])
    cells = np.arange(400)
    found = row_test(by_split[cells // 100], cells // 100, cells % 100)
    assert found.p_value == pytest.approx(stats.ttest_1samp(by_split, 0).pvalue, rel=0.05)


@pytest.mark.parametrize("groups", [None, np.tile(np.arange(45), 2)])
def test_copies_and_groups_count_once(groups):
    doubled = [np.concatenate([part[:45]] * 2) for part in (X, y, X_priv)]
    model = KTLUPIClassifier(C=1, gamma=0.1)
    result = compare_privileged(model, *doubled[:2], X_priv=doubled[2], groups=groups, cv=3)
    assert len(set(result.row_scores.groups)) == 45


def test_the_test_by_split_stays_for_other_metrics_and_on_request():
    model = KTLUPIClassifier(C=1, gamma=0.1)
    options = {"X_priv": X_priv, "cv": KFold(3), "scoring": ["neg_log_loss", "roc_auc"]}
    auto, by_split = (
        compare_privileged(model, X, y, test=t, **options) for t in ("auto", "splits")
    )
    assert [result.test for result in auto.by_metric.values()] == ["rows", "splits"]
    gains = by_split.scores["lupi"] - by_split.scores["standard"]
    t = stats.ttest_1samp(gains, 0).statistic / np.sqrt(1 + 3 * 0.5)
    assert by_split.differences["lupi - standard"].p_value == pytest.approx(
        2 * stats.t.sf(abs(t), 2)
    )


@pytest.mark.parametrize("test", ["rows", "splits"])
def test_a_metric_that_cannot_tell_rules_nothing_out(test):
    X, X_priv, y, _ = rare_outcome(0)
    model = KTLUPIClassifier("linear", C=0.01, gamma=10, guards=False)
    result = compare_privileged(model, X, y, X_priv=X_priv, cv=4, test=test, random_state=0)
    assert "accuracy cannot tell the arms apart" in result.verdict
    assert "neg_brier_score" in result.verdict
    assert "+0 to +0" not in str(result)


@pytest.mark.slow
def test_a_dozen_rows_never_rule_a_gain_out():
    for seed in range(12):
        X, X_priv, y = make_diagonal(12, random_state=seed)
        result = compare_privileged(
            KTLUPIClassifier(), X, y, X_priv=X_priv, cv=5, random_state=seed
        )
        assert "No effect" not in result.verdict


def test_a_model_that_ignores_the_data_is_said_to():
    model = KTLUPIClassifier("drop", C=1, gamma=0.1)
    assert "exactly the same" in compare_privileged(model, X, y, X_priv=X_priv, cv=2).verdict
