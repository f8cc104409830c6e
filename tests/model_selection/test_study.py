"""Several metrics, baselines, wrappers, unlabelled rows and the importance of columns."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_moons
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.utils.validation import validate_data

from problems.privileged import band
from sidelearn import KTLUPIClassifier, KTLUPIRegressor, SynergyClassifier, TELMClassifier, TunedSVC
from sidelearn.model_selection import (
    LabeledKFold,
    compare_privileged,
    compare_unlabeled,
    privileged_importance,
    privileged_learning_curve,
)
from tests.estimators import TAKE_UNLABELED, TEACH_UNLABELED, ensembles_slow, quick, target_for
from tests.helpers import SpyRegressor, make_problem

plt.switch_backend("Agg")
X, X_priv, y = make_problem(60)
X[:, 0] /= 3
FEW = np.where(np.arange(60) < 36, y, np.nan)
CV = KFold(3, shuffle=True, random_state=0)
KT = KTLUPIClassifier(C=1, gamma=0.1)
NAME = "_<b>$\\x$"  # hidden by a legend, a tag, and a broken formula


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_several_metrics_come_from_one_set_of_fits():
    model = KTLUPIClassifier(SpyRegressor(), C=1, gamma=0.1)
    metrics, counts = ["neg_brier_score", "f1", "roc_auc"], []
    for scoring in ("f1", metrics):
        SpyRegressor.log.clear()
        result = compare_privileged(model, X, y, X_priv=X_priv, cv=CV, scoring=scoring)
        counts.append(len(SpyRegressor.log))
    assert counts[0] == counts[1]
    assert result.metric == "neg_brier_score"
    for name in metrics:
        expected = cross_val_score(model, X, y, cv=CV, scoring=name, params={"X_priv": X_priv})
        assert_allclose(result.by_metric[name].scores["lupi"], expected)
        assert result.to_frame().loc[(name, "lupi"), "mean"] == pytest.approx(expected.mean())
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_baselines_predictions_and_calibration():
    labels, baseline = np.array(["no", NAME])[y], LogisticRegression()
    result = compare_privileged(
        KT, X, labels, X_priv=X_priv, cv=CV, baselines={NAME: baseline}, scoring="neg_brier_score"
    )
    proba = cross_val_predict(baseline, X, labels, cv=CV, method="predict_proba")
    assert_allclose(result.predictions[NAME], proba)
    assert result.scores[NAME].mean() == pytest.approx(
        -brier_score_loss(labels == "no", proba[:, 1])
    )
    assert f"lupi - {NAME}" in result.differences
    assert "<b>" not in result._repr_html_()

    ax = result.plot_calibration()
    observed, predicted = calibration_curve(
        labels == "no", proba[:, 1], n_bins=3, strategy="quantile"
    )
    assert_allclose(ax.lines[4].get_data(), [predicted, observed])
    assert ax.get_legend().get_texts()[-1].get_text() == NAME
    ax.figure.canvas.draw()
    result.plot().figure.canvas.draw()


@pytest.mark.parametrize("model", [KT, KTLUPIRegressor(C=1, gamma=0.1)])
def test_calibration_of_three_classes_and_of_a_regression(model):
    X, X_priv, y = make_problem(90, 3)
    result = compare_privileged(model, X, y, X_priv=X_priv, cv=CV)
    predicted, observed = result.plot_calibration().lines[1].get_data()
    assert_allclose(predicted, observed, atol=0.2)


class Foreign(RegressorMixin, BaseEstimator):
    """Another library's estimator, which cannot do without ``X_priv``."""

    def fit(self, X, y, X_priv):
        self.model_ = LinearRegression().fit(X, y + 0.1 * X_priv[:, 0])
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_another_librarys_estimator():
    result = compare_privileged(Foreign(), X, y, X_priv=X_priv, cv=CV)
    assert_allclose(result.scores["standard"], cross_val_score(LinearRegression(), X, y, cv=CV))
    assert_allclose(
        result.scores["lupi"], cross_val_score(Foreign(), X, y, cv=CV, params={"X_priv": X_priv})
    )


@pytest.mark.parametrize(
    ("wrap", "model"),
    [
        (lambda m: TunedThresholdClassifierCV(m, cv=2, thresholds=10), KT),
        (lambda m: CalibratedClassifierCV(make_pipeline(StandardScaler(), m), cv=2), KT),
        (lambda m: VotingClassifier([("a", m), ("b", LogisticRegression())], voting="soft"), KT),
        (
            lambda m: TransformedTargetRegressor(m, transformer=StandardScaler()),
            KTLUPIRegressor(C=1, gamma=0.1),
        ),
    ],
)
def test_wrapped_estimators(wrap, model, routing):
    result = compare_privileged(wrap(model), X, y, X_priv=X_priv, cv=CV)
    plain = wrap(type(model)("drop", C=1, gamma=0.1))
    assert_allclose(result.scores["standard"], cross_val_score(plain, X, y, cv=CV))
    assert_allclose(
        result.scores["all_features"], cross_val_score(plain, np.c_[X, X_priv], y, cv=CV)
    )
    with config_context(enable_metadata_routing=True):
        expected = cross_val_score(wrap(model), X, y, cv=CV, params={"X_priv": X_priv})
    assert_allclose(result.scores["lupi"], expected)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        *((KT, form) for form in (np.asarray, pd.DataFrame, pl.DataFrame)),
        pytest.param(quick(SynergyClassifier), pd.DataFrame, marks=pytest.mark.slow),
    ],
)
def test_a_column_with_no_value_in_a_fold(model, form):
    once = np.where(np.arange(60) == 7, 5.0, np.nan)[:, None]
    found, expected = (
        compare_privileged(model, X, y, X_priv=form(priv), cv=CV, scoring="neg_brier_score")
        for priv in (np.c_[once, X_priv], X_priv)
    )
    fold = next(k for k, (_, test) in enumerate(CV.split(X)) if 7 in test)
    for arm in ("lupi", "all_features"):
        assert found.scores[arm][fold] == pytest.approx(expected.scores[arm][fold], abs=0.02)


def test_both_comparisons_equal_fits_by_hand_with_unlabeled_rows():
    unlabeled = compare_unlabeled(
        KT, X, FEW, X_priv=X_priv, cv=CV, baselines={"line": LogisticRegression()}
    )
    privileged = compare_privileged(KT, X, FEW, X_priv=X_priv, cv=CV, scoring="neg_brier_score")
    for k, (train, test) in enumerate(CV.split(X[:36])):
        for arm, rows in [("supervised", train), ("semi_supervised", np.r_[train, 36:60])]:
            proba = KT.fit(X[rows], FEW[rows], X_priv=X_priv[rows]).predict_proba(X[test])
            assert unlabeled.scores[arm][k] == pytest.approx(
                -brier_score_loss(y[test], proba[:, 1])
            )
    assert_allclose(privileged.scores["lupi"], unlabeled.scores["semi_supervised"])
    expected = cross_val_score(
        LogisticRegression(), X[:36], y[:36], cv=CV, scoring="neg_brier_score"
    )
    assert_allclose(unlabeled.scores["line"], expected)
    assert_array_equal(np.isnan(unlabeled.predictions["line"][:, 0]), np.isnan(FEW))
    assert len(unlabeled.plot_calibration().get_legend().get_texts()) == 3
    assert list(unlabeled.to_frame().index) == ["supervised", "semi_supervised", "line"]


@pytest.mark.parametrize("cls", ensembles_slow(TAKE_UNLABELED + TEACH_UNLABELED))
def test_every_estimator_of_unlabeled_rows(cls):
    priv = X_priv if cls in TEACH_UNLABELED else None
    few = target_for(cls(), FEW)
    result = compare_unlabeled(quick(cls), X, few, X_priv=priv, cv=2, random_state=0)
    assert result.metric.endswith(("brier_score", "neg_mean_squared_error"))
    assert -0.25 < result.scores["semi_supervised"].mean() < 0


@pytest.mark.parametrize(
    "model",
    [
        SelfTrainingClassifier(LogisticRegression()),
        make_pipeline(SelectKBest(k=3), LabelSpreading(gamma=1)),
        GridSearchCV(quick(TELMClassifier), {"manifold": [0, None]}, cv=LabeledKFold(2)),
    ],
)
def test_any_way_to_mark_unlabeled_rows(model):
    text = np.where(np.isnan(FEW), None, np.array(["a", "b"])[y])
    first, *others = (
        compare_unlabeled(model, X, labels, cv=CV).scores["semi_supervised"]
        for labels in (FEW, np.nan_to_num(FEW, nan=-1).astype(int), text)
    )
    assert_allclose(others, [first, first])


def test_unlabeled_moons_help():
    rows, truth = make_moons(300, noise=0.07, random_state=0)
    labels = np.where(np.arange(300) < 100, truth, -1)
    cv = [(np.r_[k : k + 6, 100:300], np.arange(40, 100)) for k in range(0, 36, 6)]
    result = compare_unlabeled(TELMClassifier(100), rows, labels, cv=cv, random_state=0)
    assert result.helps
    assert result.verdict.startswith("The unlabelled rows help")


def test_a_held_out_group_lends_no_unlabeled_rows():
    numbers, groups = np.arange(60.0)[:, None], np.arange(60) % 6
    model = KTLUPIClassifier(SpyRegressor(), classifier=LogisticRegression(), scale=False)
    SpyRegressor.log.clear()
    compare_unlabeled(model, numbers, FEW, X_priv=numbers, groups=groups, cv=3)
    assert max(len(set(seen[:, 0] % 6)) for seen, _ in SpyRegressor.log) == 4
    assert max(len(seen) for seen, _ in SpyRegressor.log) == 40


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (TELMClassifier(), y, "no unlabelled row"),
        (CalibratedClassifierCV(KT), FEW, "CalibratedClassifierCV cannot learn from"),
        (TunedSVC(), FEW, "TunedSVC cannot learn from"),
        (LogisticRegression(), FEW, "took the unlabelled rows for a class"),
    ],
)
def test_bad_input_to_compare_unlabeled(model, labels, message):
    with pytest.raises(ValueError, match=message):
        compare_unlabeled(model, X, labels, cv=2)


def test_learning_curve_counts_labeled_rows_and_plots_the_paired_gain():
    options = {"X_priv": X_priv, "cv": CV, "scoring": "neg_brier_score"}
    curve = privileged_learning_curve(KT, X, FEW, train_sizes=[12, 1.0], **options)
    assert_array_equal(curve.train_sizes, [12, 24])
    whole = compare_privileged(KT, X, FEW, **options).differences["lupi - standard"]
    assert_allclose(curve.gains["lupi"][-1], whole)
    above, below = curve.plot().figure.axes
    assert_allclose(below.containers[0][0].get_ydata(), curve.gains["lupi"][:, 0])
    above.figure.canvas.draw()
    assert above.get_legend().get_window_extent().x0 >= above.get_window_extent().x1
    assert "<td>24</td>" in curve._repr_html_()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_importance_is_the_loss_without_a_column(library):
    table = library({"a": X_priv[:, 0], NAME: X_priv[:, 1]})
    columns = {"first": 0, NAME: NAME, "both": ["a", 1]}
    result = privileged_importance(KT, X, y, X_priv=table, columns=columns, cv=CV)

    def scores(model, priv):
        return cross_val_score(
            model, X, y, cv=CV, scoring="neg_brier_score", params={"X_priv": priv}
        )

    full = scores(KT, X_priv)
    assert_allclose(result.losses["first"], full - scores(KT, X_priv[:, 1:]))
    assert_allclose(
        result.losses["both"], full - scores(KTLUPIClassifier("drop", C=1, gamma=0.1), X_priv)
    )
    frame = result.to_frame()
    assert list(frame.index) == list(columns)
    assert frame.loc[NAME, "mean"] == pytest.approx(np.mean(full - scores(KT, X_priv[:, :1])))
    assert "<b>" not in result._repr_html_()
    result.plot().figure.canvas.draw()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_importance_tells_a_useful_column_from_a_predictable_one(library):
    X, X_priv, y, _ = band(0)
    table = library(
        {"useful": X_priv[:, 0], "predictable": X[:, 0] - X[:, 1], "site": ["a", "b"] * 60}
    )
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), [2]), remainder="passthrough"
    )
    model = KTLUPIClassifier(priv_transformer=encoder)
    result = privileged_importance(model, X, y, X_priv=table, cv=5, random_state=0)
    assert (result.to_frame()["low"] > 0).tolist() == [True, False, False]
    assert str(result).endswith("worse without: useful.")


@pytest.mark.parametrize(
    "columns", [["c"], [2], {"empty": []}, [], [["priv0", "priv1"]], [True, False]]
)
def test_bad_columns(columns):
    with pytest.raises(ValueError, match=r"^columns "):
        privileged_importance(KT, X, y, X_priv=X_priv, columns=columns)


@pytest.mark.parametrize(
    "model", [LabelSpreading(gamma=1), SelfTrainingClassifier(LogisticRegression())]
)
def test_minus_one_can_be_a_class_in_both_arms(model):
    found, expected = (compare_unlabeled(model, X, labels, cv=CV) for labels in (2 * FEW - 1, FEW))
    assert_allclose(list(found.scores.values()), list(expected.scores.values()))


def test_class_weights_keep_their_labels():
    model = SelfTrainingClassifier(LogisticRegression(class_weight={1: 5, 2: 1}))
    result = compare_unlabeled(model, X, FEW + 1, cv=CV, scoring="accuracy")
    expected = cross_val_score(model.estimator, X[:36], y[:36] + 1, cv=CV)
    assert_allclose(result.scores["supervised"], expected)


class CrossFitted(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Like a target encoder, it needs y, and only ``fit_transform`` suits its training rows."""

    def fit(self, X, y):
        validate_data(self, X)
        self.mean_ = sum(y) / len(y)
        return self

    def transform(self, X):
        return np.asarray(X) + self.mean_

    def fit_transform(self, X, y):
        return self.fit(X, y).transform(X) % 3


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_a_target_encoder_is_cross_fitted_beside_unlabeled_rows(output):
    table = pd.DataFrame({"a": X[:, 0], "site": np.arange(60) % 25})
    encoder = make_column_transformer((CrossFitted(), ["site"]), remainder="passthrough")
    model = make_pipeline(encoder.set_output(transform=output), KT)
    result = compare_unlabeled(model, table, FEW, cv=CV, random_state=0)
    assert_allclose(*result.scores.values())  # without X_priv, KT has no use for those rows


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_with_no_value_in_a_fold(library):
    table = library({"a": X_priv[:, 0], "note": ["seen"] + [None] * 59})
    result = compare_privileged(quick(SynergyClassifier), X, y, X_priv=table, cv=2)
    assert all(scores.mean() > 0.6 for scores in result.scores.values())


@pytest.mark.parametrize(
    ("form", "columns"),
    [(pd.DataFrame, ["c", "d"]), (pl.DataFrame, ["c", "d"]), (pd.DataFrame, [2, 3])],
)
def test_all_features_pass_a_wrapped_column_transformer(form, columns):
    picker = make_column_transformer((StandardScaler(), columns))
    model = CalibratedClassifierCV(make_pipeline(picker, KT), cv=2)
    result = compare_privileged(
        model, form(dict(zip("abcd", X.T, strict=True))), y, X_priv=X_priv, cv=CV
    )
    plain = CalibratedClassifierCV(TunedSVC(1, gamma=0.1), cv=2)
    assert_allclose(
        result.scores["all_features"], cross_val_score(plain, np.c_[X[:, 2:], X_priv], y, cv=CV)
    )


def test_listed_splits_of_the_labeled_rows_get_the_unlabeled_ones():
    listed, split = (
        compare_unlabeled(KT, X, FEW, X_priv=X_priv, cv=cv) for cv in (list(CV.split(X[:36])), CV)
    )
    assert_allclose(listed.scores["semi_supervised"], split.scores["semi_supervised"])


def test_a_frozen_transfer_has_no_importance():
    model = KTLUPIClassifier(FrozenEstimator(LinearRegression().fit(X, X_priv)))
    with pytest.raises(ValueError, match="Pass it unfrozen"):
        privileged_importance(model, X, y, X_priv=X_priv)


@pytest.mark.parametrize("listed", [False, True])
def test_time_ordered_splits_lend_no_later_row(listed):
    rows, cv = np.c_[np.arange(60), X], TimeSeriesSplit(3, gap=1, max_train_size=10)
    few = np.where(np.arange(60) % 2, np.nan, X[:, 0])
    splits = [(2 * train, 2 * test) for train, test in cv.split(np.arange(30))]
    SpyRegressor.log.clear()
    model = KTLUPIRegressor(SpyRegressor(), final_regressor=LinearRegression(), scale=False, cv=2)
    compare_unlabeled(model, rows, few, X_priv=X_priv[:, 0], cv=splits if listed else cv)
    seen = {tuple(sorted(features[:, 0])) for features, _ in SpyRegressor.log}
    assert max(map(max, seen)) == splits[-1][0].max()
    assert all(any({*range(a[0], a[-1] + 1)} <= {*s} for s in seen) for a, _ in splits)


@pytest.mark.parametrize("test", ["rows", "splits"])
def test_a_tiny_fold_counts_by_its_rows(test):
    groups = np.repeat([0, 1, 2], [28, 28, 4])
    target = np.where(groups == 2, 3 + X[:, 0] / 100, X[:, 0])
    model = KTLUPIRegressor(final_regressor=LinearRegression())
    result = compare_privileged(model, X, target, X_priv=X_priv, groups=groups, cv=3, test=test)
    pooled = {arm: r2_score(target, found) for arm, found in result.predictions.items()}
    assert_allclose(result.to_frame()["mean"], list(pooled.values()))
    gain = result.differences["all_features - standard"].mean
    assert gain == pytest.approx(pooled["all_features"] - pooled["standard"])


def test_a_wild_target_that_decides_the_scores_is_named():
    target = np.where(np.arange(60) == 7, 999, X[:, 0])
    with pytest.warns(UserWarning, match="999"):
        result = compare_privileged(
            KTLUPIRegressor("linear"), X, target, X_priv=X_priv, cv=3, random_state=0
        )
    assert "row 7, whose target is 999" in result.verdict
