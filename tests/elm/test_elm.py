import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, label_binarize
from sklearn.svm import SVC

from sidelearn import ELMClassifier, ELMRegressor, RandomHiddenLayer
from sidelearn.elm import _summary
from tests.helpers import make_problem

forms = pytest.mark.parametrize("n_hidden", [20, 200], ids=["primal", "dual"])
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)


@forms
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_is_ridge_on_the_hidden_features(n_hidden, n_classes):
    X, _, y = make_problem(90, n_classes)
    with config_context(working_memory=0.002):
        model = ELMClassifier(n_hidden, C=5, class_weight={1: 3}, random_state=0).fit(X, y, WEIGHTS)
    T = label_binarize(y, classes=range(n_classes), neg_label=-1)
    ridge = Ridge(1 / 5, fit_intercept=False)
    ridge.fit(model.hidden_layer_.transform(X), T, WEIGHTS * np.where(y == 1, 3, 1))
    assert_allclose(model.coef_, np.atleast_2d(ridge.coef_), atol=1e-9)


@forms
@pytest.mark.parametrize("columns", [0, slice(None)], ids=["one", "several"])
def test_regressor_is_ridge_on_the_hidden_features(n_hidden, columns):
    X, Y, _ = make_problem(90)
    model = ELMRegressor(n_hidden, C=5, random_state=0).fit(X, Y[:, columns], WEIGHTS)
    H = model.hidden_layer_.transform(X)
    ridge = Ridge(1 / 5, fit_intercept=False).fit(H, Y[:, columns], WEIGHTS)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-7)
    assert_allclose(model.predict(X), ridge.predict(H), atol=1e-7)


@forms
def test_C_has_the_least_leave_one_out_error(n_hidden):
    (X, Y, _), Cs = make_problem(90), 1.5 ** np.arange(-10, 25)
    model = ELMRegressor(n_hidden, C=Cs, random_state=0).fit(X, Y[:, 1])
    ridge = RidgeCV(1 / Cs, fit_intercept=False).fit(model.hidden_layer_.transform(X), Y[:, 1])
    assert model.best_params_["C"] == pytest.approx(1 / ridge.alpha_)


def test_many_rows_choose_C_by_generalized_cross_validation(monkeypatch):
    monkeypatch.setattr(_summary, "SAMPLE_ROWS", 50)
    (X, Y, _), Cs = make_problem(120), 1.5 ** np.arange(-10, 25)
    model = ELMRegressor(40, C=Cs, random_state=0).fit(X, Y[:, 1])
    H = model.hidden_layer_.transform(X)
    makers = [np.eye(120) - H @ np.linalg.solve(H.T @ H + np.eye(40) / C, H.T) for C in Cs]
    errors = [np.sum((M @ Y[:, 1]) ** 2) / np.trace(M) ** 2 for M in makers]
    assert model.best_params_["C"] == Cs[np.argmin(errors)]
    assert len(model._summary_["y"]) == 50


@pytest.mark.parametrize("n_hidden", [10, 50, 200])
@pytest.mark.parametrize("cls", [ELMClassifier, ELMRegressor])
def test_partial_fit_equals_one_fit(cls, n_hidden, monkeypatch):
    monkeypatch.setattr(_summary, "SAMPLE_ROWS", 60)
    X, _, y = make_problem(90, 3)
    X, y = X[np.argsort(y)], np.sort(y)  # so the first chunk has one class
    X[:36, 1] = 7  # and a column that varies only later
    model, options = cls(n_hidden, C=3, random_state=0), {"classes": [0, 1, 2]}
    for rows in np.array_split(np.arange(90), 5):
        model.partial_fit(
            X[rows], y[rows], sample_weight=WEIGHTS[rows], **options if cls is ELMClassifier else {}
        )
    whole = cls(C=3, hidden_layer=FrozenEstimator(model.hidden_layer_)).fit(X, y, WEIGHTS)
    assert_allclose(model.coef_, whole.coef_, atol=1e-7)
    assert np.isfinite(model.hidden_layer_.scaler_.scale_).all()


def test_partial_fit_checks_its_classes():
    X, _, y = make_problem()
    with pytest.raises(ValueError, match="needs classes"):
        ELMClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="needs all labels at once"):
        ELMClassifier(class_weight="balanced").partial_fit(X, y, [0, 1])
    model = ELMClassifier(20).partial_fit(X, y, [0, 1])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"y has \{2\}"):
        model.partial_fit(X, 2 * y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.slow
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_default_is_close_to_a_scaled_svc(load):
    X, y = load(return_X_y=True)
    cv = StratifiedKFold(4, shuffle=True, random_state=0)
    peer = cross_val_score(make_pipeline(StandardScaler(), SVC()), X, y, cv=cv).mean()
    for n_hidden in (1000, len(y) * 3 // 4):  # the second is as many units as rows
        ours = cross_val_score(ELMClassifier(n_hidden, random_state=0), X, y, cv=cv).mean()
        assert ours > peer - 0.015


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    truth = 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    model = ELMClassifier(100, random_state=0).fit(X, rng.random(5000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


def test_single_precision_on_many_rows_matches_double():
    X, Y, _ = make_problem(6000)
    single, double = (
        ELMRegressor(200, random_state=0).fit(A, 1e50 * Y).predict(A) for A in (X.astype("f4"), X)
    )
    assert np.abs(single - double).mean() < 1e50 * 0.002


def test_offset_of_the_target_costs_no_accuracy():
    X, Y, _ = make_problem(300)
    plain, shifted = (
        ELMRegressor(random_state=0).fit(X[:100], Y[:100, 1] + offset).predict(X[100:]) - offset
        for offset in (0, 300)
    )
    assert_allclose(plain, shifted, atol=0.02)


def test_any_transformer_is_a_hidden_layer_and_a_frozen_one_is_not_refitted():
    X, _, y = make_problem()
    assert ELMClassifier(hidden_layer=Nystroem(n_components=20)).fit(X, y).score(X, y) > 0.85
    layer = RandomHiddenLayer(20).fit(3 * X)
    model = ELMClassifier(hidden_layer=FrozenEstimator(layer)).fit(X, y)
    assert_array_equal(model.hidden_layer_.transform(X), layer.transform(X))


@pytest.mark.parametrize("seed", range(4))
def test_elm_keeps_a_rare_class_in_its_sample(seed):
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    y = np.arange(30_000) < 8
    X[y] += 6
    model = ELMClassifier(50, random_state=seed).fit(X, y)
    assert model.predict_proba(X[y])[:, 1].mean() > 0.5
    assert model.predict_proba(X[~y])[:, 1].mean() < 0.002


@pytest.mark.parametrize("cls", [ELMClassifier, ELMRegressor])
def test_short_sorted_stream_is_learned(cls):
    X, y = load_iris(return_X_y=True)
    model = cls(50, random_state=0)
    for rows in np.split(np.arange(150), 30):
        model.partial_fit(X[rows], y[rows], *[[0, 1, 2]] * (cls is ELMClassifier))
    assert model.score(X, y) > 0.93


@pytest.mark.parametrize("layer", [None, RBFSampler(n_components=20)])
def test_long_stream_with_a_timestamp_asks_to_be_shuffled(layer):
    X, _, y = make_problem(6000)
    X[:, 3] = np.arange(6000)
    model = ELMClassifier(20, hidden_layer=layer).partial_fit(X[:2500], y[:2500], [0, 1])
    with pytest.warns(UserWarning, match="column 3 of X.*shuffle"):
        model.partial_fit(X[2500:], y[2500:])
