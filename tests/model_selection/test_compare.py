import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from problems.privileged import band, pure_noise
from sidelearn import (
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SVMPlusClassifier,
    TunedSVC,
)
from sidelearn.model_selection import (
    PrivilegedComparison,
    compare_privileged,
    privileged_learning_curve,
)
from tests.estimators import LUPI, quick, target_for
from tests.helpers import SpyRegressor, SpySplitter, make_problem

matplotlib.use("Agg")
X, X_priv, y = make_problem(60)
X[:, 0] /= 3
CV = KFold(3, shuffle=True, random_state=0)


def test_arms_equal_cross_validation_by_hand(routing):
    settings = {"C": [1, 10], "gamma": 0.1}
    result = compare_privileged(
        KTLUPIClassifier(**settings), X, y, X_priv=X_priv, cv=CV, scoring="roc_auc"
    )
    for arm, model, features, params in [
        ("standard", TunedSVC(**settings), X, {}),
        ("lupi", KTLUPIClassifier(**settings), X, {"X_priv": X_priv}),
        ("all_features", TunedSVC(**settings), np.c_[X, X_priv], {}),
    ]:
        expected = cross_val_score(model, features, y, cv=CV, scoring="roc_auc", params=params)
        assert_allclose(result.scores[arm], expected)


def test_search_over_a_pipeline_is_tuned_afresh_in_every_arm(routing):
    grid, target = {"pca__n_components": [1, 2, 4]}, X_priv[:, 0] + np.sin(X[:, 3])
    lupi = KTLUPIRegressor(final_regressor=LinearRegression(), scale=True)
    search = GridSearchCV(Pipeline([("pca", PCA()), ("lupi", lupi)]), grid, scoring="neg_max_error")
    result = compare_privileged(search, X, target, X_priv=X_priv, cv=CV)
    first = ColumnTransformer([("pca", PCA(), slice(4))], remainder="passthrough")
    by_hand = GridSearchCV(
        Pipeline([("first", first), ("final", LinearRegression())]),
        {"first__pca__n_components": [1, 2, 4]},
        scoring="neg_max_error",
    )
    assert_allclose(
        result.scores["all_features"], cross_val_score(by_hand, np.c_[X, X_priv], target, cv=CV)
    )
    assert result.metric == "neg_max_error"


def test_shuffle_stays_within_the_training_rows():
    rows = pd.DataFrame({"row": np.arange(60.0)}, index=np.arange(60)[::-1])
    model = KTLUPIClassifier(
        SpyRegressor(), classifier=LogisticRegression(), scale=False, guards=False
    )
    SpyRegressor.log.clear()
    compare_privileged(model, rows, y, X_priv=rows["row"], cv=CV)
    whole = [(seen[:, 0], priv) for seen, priv in SpyRegressor.log if len(seen) == 40]
    assert [np.array_equal(*pair) for pair in whole] == [True, False] * 3
    assert all(np.array_equal(seen, np.sort(priv)) for seen, priv in whole)


def test_groups_reach_the_outer_the_search_and_the_inner_splits(routing):
    groups, spy = np.arange(60) % 15, SpySplitter(2)
    search = GridSearchCV(KTLUPIClassifier(gamma=0.1, cv=spy), {"C": [1]}, cv=2)
    spy.log.clear()
    compare_privileged(
        make_pipeline(StandardScaler(), search), X, y, X_priv=X_priv, cv=3, groups=groups
    )
    assert len(spy.log) == 3 * 4 * 3
    assert all(set(np.unique(seen, return_counts=True)[1]) == {4} for seen in spy.log)


@pytest.mark.slow
@pytest.mark.full_size
@pytest.mark.parametrize("cls", LUPI)
def test_every_estimator_and_any_n_jobs(cls, capsys):
    priv = np.where(np.arange(60)[:, None] % 7, X_priv, np.nan)
    model = quick(cls, random_state=None)
    options = {"X_priv": priv, "cv": 2, "random_state": 0}
    one = compare_privileged(model, X, target_for(model, y), **options)
    assert capsys.readouterr() == ("", "")
    two = compare_privileged(model, X, target_for(model, y), n_jobs=2, verbose=1, **options)
    assert "8/8" in capsys.readouterr().err
    assert_allclose(list(one.scores.values()), list(two.scores.values()))


@pytest.mark.slow
def test_one_progress_bar_even_if_the_estimator_has_its_own(capsys):
    model = quick(SKTLUPIClassifier, verbose=1)
    compare_privileged(model, X, y, X_priv=X_priv, cv=2, verbose=1)
    assert "Folds" not in capsys.readouterr().err
    model.set_params(n_jobs=2).fit(X, y, X_priv=X_priv)
    assert capsys.readouterr().err.count("\n") == 1


def comparison(lupi, shuffled=0.0, ceiling=0.1, noise=0.01):
    rng = np.random.default_rng(0)
    gains = {"standard": 0, "lupi": lupi, "shuffled": shuffled, "all_features": ceiling}
    scores = {
        arm: 0.8 + gain + noise * stats.zscore(rng.normal(size=15)) for arm, gain in gains.items()
    }
    return PrivilegedComparison(scores, 0.25, transfer_scores={"<b>a&b</b>": 0.5})


def test_statistics_are_the_t_test_with_inflated_variance():
    result = comparison(0.01)
    differences = result.scores["lupi"] - result.scores["standard"]
    t = stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 15 * 0.25)
    found = result.differences["lupi - standard"]
    assert found.p_value == pytest.approx(2 * stats.t.sf(t, 14))
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 14, 0.01, 0.01 / t))
    assert result.gap_recovered == pytest.approx(0.1)
    assert np.isnan(comparison(0.01, ceiling=0.005).gap_recovered)
    assert result.to_frame().loc["lupi", ["gain", "low", "high", "p_value"]].tolist() == list(found)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (comparison(0.05), "data helps: it beats"),
        (comparison(0.05, shuffled=0.05), "No evidence that"),
        (comparison(0.005), "No evidence either way"),
        (comparison(0, noise=0.001), "No effect"),
        (comparison(0, noise=0), "cannot tell the arms apart"),
        (comparison(0.05, noise=0), 'scoring="neg_brier_score"'),
        (comparison(-0.05), "hurts"),
    ],
)
def test_verdicts(result, words):
    assert words in str(result).splitlines()[-1]
    assert result.helps == ("beats" in words)


def test_html_keeps_names_as_text_and_the_plot_shows_the_gains():
    result = comparison(0.05)
    assert "<td>&lt;b&gt;a&amp;b&lt;/b&gt;</td>" in result._repr_html_()
    ax = result.plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "lupi",
        "shuffled",
        "all_features",
    ]
    assert ax.containers[0][0].get_xdata()[0] == pytest.approx(0.05)


def test_learning_curve_ends_in_the_comparison():
    model, options = quick(KTLUPIClassifier), {"X_priv": X_priv, "cv": CV, "random_state": 0}
    SpyRegressor.log.clear()
    counted = make_pipeline(
        FunctionTransformer(lambda A: SpyRegressor.log.append(len(A)) or A), model
    )
    curve = privileged_learning_curve(counted, X, y, train_sizes=[6, 1.0], **options)
    assert set(SpyRegressor.log) == {6, 40, 20}
    assert_array_equal(curve.to_frame().index, [6, 40])
    assert_allclose(
        curve.scores["lupi"][-1], compare_privileged(model, X, y, **options).scores["lupi"]
    )
    assert_allclose(curve.plot().lines[1].get_ydata(), curve.scores["lupi"].mean(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "regressor", "seeds", "allowed"),
    [(pure_noise, "linear", 6, {0, 1}), (band, "ridge", 3, {3})],
)
def test_helps_follows_the_truth(problem, regressor, seeds, allowed):
    model = KTLUPIClassifier(regressor, scale="auto" if regressor == "ridge" else True)
    n_helped = 0
    for seed in range(seeds):
        rows, priv, labels, _ = problem(seed)
        n_helped += compare_privileged(model, rows, labels, X_priv=priv, random_state=seed).helps
    assert n_helped in allowed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": TunedSVC()}, "must be a sidelearn LUPI estimator"),
        ({"estimator": TunedThresholdClassifierCV(TunedSVC())}, "whose fit takes X_priv"),
        ({"X_priv": np.c_[X_priv, np.full(60, np.nan)]}, "'priv2' of X_priv has no value"),
        ({"baselines": [LogisticRegression()]}, "baselines must be a dict"),
        ({"baselines": {"lupi": LogisticRegression()}}, "which is an arm's"),
        ({"baselines": {"line": LinearRegression()}}, "'line' in baselines"),
        ({"baselines": {"svm": SVC()}, "scoring": "neg_brier_score"}, "'svm' has no predict_proba"),
        ({"scoring": []}, "scoring is empty"),
        ({"scoring": {"f1", "accuracy"}}, "scoring is a set"),
        ({"scoring": "f1", "test": "rows"}, "mean over rows"),
        ({"test": "t"}, "test must be one of"),
        ({"estimator": SVMPlusClassifier(), "y": np.r_[y[1:], np.nan]}, "cannot learn from"),
        ({"X_priv": None}, "nothing to compare"),
        ({"X_priv": X_priv[1:]}, "X_priv has 59 rows"),
        ({"cv": [(np.arange(30), np.arange(30, 60))], "scoring": "f1"}, "one split"),
        ({"cv": list(CV.split(X)), "groups": np.arange(60) % 5}, "one group on both sides"),
        ({"groups": np.arange(60) % 3}, "more than the 3 groups"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        compare_privileged(
            **{"estimator": KTLUPIClassifier(), "X": X, "y": y, "X_priv": X_priv} | changes
        )


def test_scorers_read_the_real_rows():
    def subgroup(model, rows, labels):
        assert rows.shape[1] == 4
        return np.average(model.predict(rows) == labels, weights=rows[:, 1] > 0)

    search = GridSearchCV(
        KTLUPIClassifier("drop", gamma=0.1), {"C": [1, 10]}, cv=2, scoring=subgroup
    )
    result = compare_privileged(search, X, y, X_priv=X_priv, cv=CV)
    assert_allclose(result.scores["standard"], cross_val_score(search, X, y, cv=CV))


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.coo_array]
)
def test_any_form_of_table(convert):
    found, expected = (
        compare_privileged(
            quick(KTLUPIClassifier), form(X), y, X_priv=form(X_priv), cv=2, random_state=0
        )
        for form in (convert, np.asarray)
    )
    assert_allclose(list(found.scores.values()), list(expected.scores.values()))


def test_one_split_onto_an_external_cohort_is_a_paired_t_test_with_the_usual_margin():
    split = [(np.arange(30), np.arange(30, 60))]
    model = quick(KTLUPIClassifier)
    result = compare_privileged(model, X, y, X_priv=X_priv, cv=split, random_state=0)
    values = result.row_scores.values
    gains = values["all_features"] - values["standard"]
    t = stats.ttest_1samp(gains, 0).statistic / np.sqrt(1.4)
    found = result.difference("all_features", "standard")
    assert_allclose([found.mean, found.p_value], [gains.mean(), 2 * stats.t.sf(abs(t), 29)])
    assert result.verdict in str(result)


def test_a_printed_comparison_lists_only_the_best_predicted_of_many_columns():
    scores = dict.fromkeys(("standard", "lupi", "shuffled", "all_features"), np.arange(5.0))
    r2 = {f"gene{k}": k / 100 for k in range(93)}
    text = str(PrivilegedComparison(scores, 0.25, transfer_scores=r2))
    assert text.count("gene") == 10
    assert "gene92" in text
    assert "83 more" in text
