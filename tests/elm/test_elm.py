import pickle
import tracemalloc

import dask.array as da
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


def test_a_sample_chooses_a_C_of_nearly_the_least_leave_one_out_error(monkeypatch):
    monkeypatch.setattr(_summary, "SAMPLE_ROWS", 200)
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(400, 3))
    y = np.log(X).sum(axis=1) + 0.1 * rng.normal(size=400)
    Cs = 10.0 ** np.arange(-2, 8)
    model = ELMRegressor(100, C=Cs, random_state=0).fit(X, y)
    ridge = RidgeCV(1 / Cs, fit_intercept=False, store_cv_results=True)
    errors = ridge.fit(model.hidden_layer_.transform(X), y).cv_results_.mean(axis=0)
    assert errors[Cs == model.best_params_["C"]] < 1.2 * errors.min()
    assert len(model._summary_.sample.y) == 200


@pytest.mark.parametrize("how", ["fit", "stream", "dask"])
def test_many_skewed_rows_do_not_overfit(how):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(7000, 3))
    y = np.log(X).sum(axis=1) + 0.1 * rng.normal(size=7000)
    model = ELMRegressor(400, random_state=0)
    if how == "stream":
        model.partial_fit(X[:1200], y[:1200]).partial_fit(X[1200:2400], y[1200:2400])
    else:
        model.fit(da.from_array(X[:2400], (800, 3)) if how == "dask" else X[:2400], y[:2400])
    assert model.score(X[2400:], y[2400:]) > 0.97


@pytest.mark.parametrize("step", ["_solve", "_handle_drift"])
def test_an_interrupted_partial_fit_leaves_the_model_as_it_was(step, monkeypatch):
    X, _, y = make_problem(90, 3)
    X[:45, 1] = 7  # the second call would give this column a scale
    model = ELMClassifier(20, random_state=0).partial_fit(X[:45], y[:45], [0, 1, 2])
    unfitted = ELMClassifier(20)
    before = pickle.dumps(model)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(ELMClassifier, step, interrupt)
    for stream in (model, unfitted):
        with pytest.raises(KeyboardInterrupt):
            stream.partial_fit(X[45:], y[45:], [0, 1, 2])
    assert pickle.dumps(model) == before
    assert not hasattr(unfitted, "classes_")


def test_float32_rows_of_few_columns_keep_their_fine_detail():
    X = np.random.default_rng(0).integers(0, 200, (5000, 2))
    y = np.sin(X[:, 0] / 15) * np.cos(X[:, 1] / 15)
    single, double = (ELMRegressor(400, random_state=0).fit(A, y) for A in (X.astype("f4"), X))
    assert_allclose(single.predict(X), double.predict(X), atol=1e-3)


def test_thousands_of_classes_are_learned_in_bounded_memory():
    rng = np.random.default_rng(0)
    y = np.arange(3600) % 1200
    X = rng.normal(size=(1200, 10))[y] + 0.01 * rng.normal(size=(3600, 10))
    tracemalloc.start()
    model = ELMClassifier(100, C=[1, 100], random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * 3600 * 1200  # ten copies of the targets
    outputs = model.hidden_layer_.transform(X) @ model.coef_.T
    assert_array_equal(model.predict(X), outputs.argmax(axis=1))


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
    X = np.c_[X, np.random.default_rng(1).normal(size=(6000, 26))]
    assert ELMRegressor(200, random_state=0).fit(X.astype("f4"), Y)._single_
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
