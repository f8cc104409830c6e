import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, MultiTaskLasso
from sklearn.model_selection import GridSearchCV, PredefinedSplit, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from problems import experiments
from sidelearn import KTLUPIClassifier, SKTLUPIClassifier, TunedSVC
from tests.helpers import SpyRegressor, SpySplitter, make_problem

both = pytest.mark.parametrize("cls", [KTLUPIClassifier, SKTLUPIClassifier])


def plain_rule(X, X_priv, y, source, rest, new, scale):
    """One rule of the paper, from scikit-learn parts."""
    regressions = [LinearRegression().fit(X[source], column[source]) for column in X_priv.T]

    def augment(rows):
        return np.column_stack([rows, *(model.predict(rows) for model in regressions)])

    model = make_pipeline(
        StandardScaler() if scale else None,
        CalibratedClassifierCV(SVC(C=2, gamma=0.1), cv=6, ensemble=False),
    )
    return model.fit(augment(X[rest]), y[rest]).predict_proba(augment(new))


@pytest.mark.parametrize("scale", [True, False])
def test_kt_is_the_paper(scale):
    (X, X_priv, y), new = make_problem(), make_problem(seed=1)[0]
    expected = plain_rule(X, X_priv, y, slice(None), slice(None), new, scale)
    for settings in (
        {"C": 2, "gamma": 0.1},
        {"classifier": SVC(C=2, gamma=0.1), "cv": StratifiedKFold(6)},
    ):
        model = KTLUPIClassifier("linear", scale=scale, **settings).fit(X, y, X_priv=X_priv)
        assert_allclose(model.predict_proba(new), expected, atol=2e-3)


@pytest.mark.parametrize("transfer_on", ["fold", "rest"])
@pytest.mark.parametrize("scale", [True, False])
def test_skt_is_the_paper(scale, transfer_on):
    (X, X_priv, y), new = make_problem(), make_problem(seed=1)[0]
    model = SKTLUPIClassifier(
        "linear", C=2, gamma=0.1, scale=scale, transfer_on=transfer_on, random_state=0
    )
    model.fit(X, y, X_priv=X_priv)
    rules = [
        plain_rule(X, X_priv, y, fold if transfer_on == "fold" else ~fold, ~fold, new, scale)
        for fold in model.folds_ == np.arange(5)[:, None]
    ]
    assert_allclose(model.predict_proba(new), np.mean(rules, axis=0), atol=2e-3)
    assert_allclose(model.estimators_[3].predict_proba(new), rules[3], atol=2e-3)


@pytest.mark.parametrize("transfer_on", ["fold", "rest"])
def test_rows_that_each_transfer_and_classifier_saw(transfer_on):
    X, _, y = make_problem()
    X[:, 0] = rows = np.arange(60)
    model = SKTLUPIClassifier(
        SpyRegressor(),
        classifier=KNeighborsClassifier(),
        scale=False,
        guards=False,
        transfer_on=transfer_on,
    ).fit(X, y, X_priv=rows)
    seen = [rule.transfer_.estimators_[0].y_ for rule in model.estimators_]
    assert_array_equal(
        np.bincount(np.concatenate(seen).astype(int)), 1 if transfer_on == "fold" else 4
    )
    for k, rule in enumerate(model.estimators_):
        assert_array_equal(seen[k], rows[(model.folds_ == k) == (transfer_on == "fold")])
        assert_array_equal(rule.classifier_._fit_X[:, 0], rows[model.folds_ != k])
        assert_array_equal(np.bincount(y[model.folds_ == k]), [6, 6])


@pytest.mark.slow
def test_defaults_beat_the_standard_svm_on_the_diagonal():
    standard, _, skt, _ = np.mean([experiments.diagonal(seed) for seed in range(50)], axis=0)
    assert skt <= min(7.0, standard - 1)


@pytest.mark.slow
def test_kt_recovers_a_third_of_the_gap_on_breast_cancer():
    standard, kt, _, full = np.mean([experiments.breast_cancer(s) for s in range(30)], axis=0)
    assert standard - kt >= (standard - full) / 3 > 0


@both
@pytest.mark.parametrize(
    "regressor",
    ["ridge", "linear", "kernel_ridge", SVR(), MultiTaskLasso(0.01), RandomForestRegressor(10)],
)
def test_transfer_scores_tell_signal_from_noise(cls, regressor):
    X, X_priv, y = make_problem(150, 3)
    X_priv = pd.DataFrame(
        {"signal": X_priv[:, 0], "noise": np.random.default_rng(1).normal(size=150)}
    )
    model = cls(regressor, C=1, gamma=0.1, random_state=0).fit(X, y, X_priv=X_priv)
    assert list(model.transfer_scores_) == list(model.priv_feature_names_in_) == ["signal", "noise"]
    assert model.transfer_scores_["signal"] > 0.5
    assert model.transfer_scores_["noise"] < 0.1
    assert np.corrcoef(model.predict_privileged(X)[:, 0], X_priv["signal"])[0, 1] > 0.9
    assert model.score(X, y) > 0.85


def test_each_column_is_learned_from_the_rows_that_have_it():
    X, X_priv, y = make_problem()
    X_priv[:20, 0] = X_priv[45:, 1] = np.nan
    estimates = KTLUPIClassifier("linear").fit(X, y, X_priv=X_priv).predict_privileged(X)
    for column, estimate in zip(X_priv.T, estimates.T, strict=True):
        known = ~np.isnan(column)
        assert_allclose(estimate, LinearRegression().fit(X[known], column[known]).predict(X))


def test_rule_leaves_out_a_column_that_it_barely_saw():
    X, X_priv, y = make_problem()
    X_priv[7:, 1] = np.nan
    model = SKTLUPIClassifier(random_state=0).fit(X, y, X_priv=X_priv)
    enough = np.bincount(model.folds_[:7], minlength=5) >= 2
    assert 0 < enough.sum() < 5
    assert_array_equal([rule.classifier_.n_features_in_ for rule in model.estimators_], 5 + enough)
    assert np.isfinite(model.predict_privileged(X)).all()


def test_class_that_a_rule_never_saw_gets_zero_from_it():
    X, X_priv, y = make_problem()
    y = np.where(np.arange(60) == 0, -5, y)
    model = SKTLUPIClassifier().fit(X, y, X_priv=X_priv)
    for k, rule in enumerate(model.estimators_):
        assert rule.predict_proba(X)[:, 0].any() == (k != model.folds_[0])


@pytest.mark.parametrize("settings", [{}, {"scale": True}, {"C": [1, 10]}, {"gamma": [0.1, 1]}])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_drop_is_the_plain_svm(settings, class_weight):
    X, _, y = make_problem()
    model = KTLUPIClassifier("drop", class_weight=class_weight, **settings)
    model.fit(X, y, X_priv="ignored")
    plain = TunedSVC(class_weight=class_weight, **settings).fit(X, y)
    assert model.best_params_ == plain.best_params_
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), rtol=1e-12)


@both
@pytest.mark.parametrize("owner", ["default", "platt", "search"])
def test_groups_reach_every_inner_split(cls, owner):
    X, X_priv, y = make_problem()
    groups, cv = np.arange(60) % 15, SpySplitter(3)
    classifier = {
        "platt": SVC(),
        "search": GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, cv=cv),
    }
    cv.log.clear()
    model = cls(classifier=classifier.get(owner), cv=cv).fit(X, y, X_priv=X_priv, groups=groups)
    assert len(cv.log) == len(getattr(model, "estimators_", [model]))
    assert all(set(np.unique(seen, return_counts=True)[1]) == {4} for seen in cv.log)


@pytest.mark.parametrize("regressor", ["kernel_ridge", RandomForestRegressor(10)])
@both
def test_groups_keep_transfer_scores_honest(cls, regressor):
    rng = np.random.default_rng(0)
    groups = np.arange(240) % 20
    X, X_priv, y = rng.normal(size=(20, 4))[groups], rng.normal(size=20)[groups], groups % 2
    X += 1e-4 * rng.normal(size=X.shape)
    model = cls(regressor, C=1, gamma=1, random_state=0)
    assert model.fit(X, y, X_priv=X_priv, groups=np.arange(240)).transfer_scores_["priv0"] > 0.6
    assert model.fit(X, y, X_priv=X_priv, groups=groups).transfer_scores_["priv0"] < 0.3


def test_listed_splits_are_renumbered_for_each_rule():
    X, X_priv, y = make_problem()
    cv = PredefinedSplit(np.arange(60) % 3)
    model = SKTLUPIClassifier(cv=cv).fit(X, y, X_priv=X_priv)
    rows = np.flatnonzero(model.folds_ != 2)
    assert_array_equal(rows[model.estimators_[2].classifier_.cv[1][1]], rows[rows % 3 == 1])


def test_weights_reach_the_transfer_and_a_pipeline_classifier():
    X, X_priv, y = make_problem()
    weights = np.linspace(0.1, 3, 60)
    classifier = make_pipeline(LogisticRegression())
    model = KTLUPIClassifier("linear", classifier=classifier, scale=False, class_weight={1: 5})
    model.fit(X, y, X_priv=X_priv, sample_weight=weights)
    Z = np.c_[X, LinearRegression().fit(X, X_priv, weights).predict(X)]
    expected = LogisticRegression(class_weight={1: 5}).fit(Z, y, weights).predict_proba(Z)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.slow
@both
@pytest.mark.parametrize("classifier", [None, RandomForestClassifier(5)])
def test_same_seed_gives_the_same_model_for_any_n_jobs(cls, classifier):
    X, X_priv, y = make_problem()
    one, two = (
        cls(RandomForestRegressor(3), classifier=classifier, random_state=3, n_jobs=n_jobs)
        .fit(X, y, X_priv=X_priv)
        .predict_proba(X)
        for n_jobs in (1, 2)
    )
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"classifier": SVC(), "C": 1}, "C sets the default model"),
        ({"classifier": SVC(), "gamma": 1}, "gamma sets the default model"),
        ({"classifier": SVC}, "classifier must be an estimator instance"),
        ({"classifier": SVR()}, "classifier is a regressor"),
        ({"regressor": "lasso"}, "regressor must be one of"),
        ({"n_folds": 21}, "n_folds=21 is more than the 20 rows"),
        ({"n_folds": 1}, "n_folds must be an integer of at least 2"),
        ({"transfer_on": "all"}, "transfer_on must be one of"),
        ({"classifier": KNeighborsClassifier(), "class_weight": "balanced"}, "no sample_weight"),
    ],
)
def test_bad_parameters(params, message):
    X, X_priv, y = make_problem(20)
    with pytest.raises(ValueError, match=message):
        SKTLUPIClassifier(**params).fit(X, y, X_priv=X_priv)
