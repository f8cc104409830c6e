"""What every estimator promises, including faults that users report in similar libraries."""

import copy
import pickle
from functools import cache

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import get_scorer, recall_score, roc_auc_score
from sklearn.utils import get_tags

from sidelearn import RandomHiddenLayer, SVMPlusClassifier, TSVMClassifier, TunedSVC
from sidelearn._solvers import svm as _path
from tests.estimators import (
    ALL,
    CLASSIFIERS,
    PREDICTORS,
    TAKE_UNLABELED,
    TEACH_UNLABELED,
    answers,
    ensembles_slow,
    fit,
    privileged,
    quick,
)
from tests.helpers import make_problem

each = pytest.mark.parametrize("cls", ALL)
each_classifier = pytest.mark.parametrize("cls", CLASSIFIERS)
seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
X, _, y = make_problem(40)
any_rows = arrays(float, st.tuples(st.integers(1, 6), st.just(4)), elements=st.floats(-1e6, 1e6))


@cache
def fitted(cls, n_classes):
    rows, _, labels = make_problem(45, n_classes)
    return fit(quick(cls), rows, labels)


@cache
def fitted_to_X(cls):
    return fit(quick(cls), X, y)


@each_classifier
@seeded
@given(rows=any_rows, n_classes=st.sampled_from([2, 3]))
def test_probabilities_are_the_source_of_labels_and_scores(cls, rows, n_classes):
    model = fitted(cls, n_classes)
    proba, scores = model.predict_proba(rows), model.decision_function(rows)
    assert (proba >= 0).all()
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(rows), proba.argmax(axis=1))
    assert np.isfinite(scores).all()
    from_scores = (
        np.c_[expit(-scores), expit(scores)] if n_classes == 2 else softmax(scores, axis=1)
    )
    assert_allclose(from_scores, proba, atol=1e-12)


@each
@seeded
@given(others=any_rows, row=st.integers(0, 39))
def test_prediction_does_not_depend_on_its_batch(cls, others, row):
    model = fitted(cls, 2)
    assert_allclose(
        answers(model, np.r_[others, X])[len(others) + row], answers(model, X[[row]])[0], atol=1e-9
    )


@each_classifier
@settings(seeded, max_examples=4)
@given(names=st.permutations(["a", "b", "c"]), n_classes=st.sampled_from([2, 3]))
def test_renaming_classes_renames_predictions(cls, names, n_classes):
    (rows, _, labels), names = make_problem(45, n_classes), np.array(names[:n_classes])
    renamed, original = fit(quick(cls), rows, names[labels]), fitted(cls, n_classes)
    assert_array_equal(renamed.predict(X), names[original.predict(X)])
    assert_allclose(
        renamed.predict_proba(X), original.predict_proba(X)[:, names.argsort()], atol=5e-3
    )


@each
@settings(seeded, max_examples=4)
@given(row=st.integers(0, 39), column=st.integers(0, 3), value=st.sampled_from([np.nan, np.inf]))
def test_one_bad_value_is_an_error_that_leaves_no_model(cls, row, column, value):
    model, bad = copy.deepcopy(fitted(cls, 2)), X.copy()
    bad[row, column] = np.inf if get_tags(model).input_tags.allow_nan else value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        answers(model, bad)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        fit(model, bad, y, privileged(X))
    assert vars(model).keys() == vars(quick(cls)).keys()
    with pytest.raises(NotFittedError):
        answers(model, X)


@pytest.mark.parametrize(
    "cls", [cls for cls in PREDICTORS if cls not in TAKE_UNLABELED + TEACH_UNLABELED]
)
def test_missing_target_is_an_error_that_leaves_no_model(cls):
    model = quick(cls)
    with pytest.raises(ValueError, match="y contains NaN"):
        fit(model, X, np.r_[np.nan, y[1:]])
    assert vars(model) == vars(quick(cls))


@pytest.mark.parametrize("cls", ensembles_slow(CLASSIFIERS))
@pytest.mark.parametrize("n_rows", [2, 3, 4, 5, 7, 10])
def test_probabilities_are_not_reversed_on_a_few_rows(cls, n_rows):
    labels = np.arange(n_rows) % 2
    rows = np.random.default_rng(n_rows).normal(4 * labels[:, None], 0.5, (n_rows, 2))
    folds = {"n_folds": min(n_rows, 5)} if "n_folds" in cls().get_params() else {}
    low, high = fit(cls(random_state=0, **folds), rows, labels).predict_proba([[0, 0], [4, 4]])[
        :, 1
    ]
    assert high > low or (folds and n_rows == 2 and high == low)  # each rule saw one class


@pytest.mark.parametrize("cls", ensembles_slow(CLASSIFIERS))
@pytest.mark.parametrize("seed", range(4))
def test_probabilities_are_not_reversed_on_noise(cls, seed):
    rows = np.random.default_rng(seed).normal(size=(20, 3))
    model = fit(quick(cls), rows, np.arange(20) % 2)
    assert roc_auc_score(np.arange(20) % 2, model.predict_proba(rows)[:, 1]) > 0.5


@pytest.mark.parametrize("cls", ensembles_slow(CLASSIFIERS))
@pytest.mark.parametrize("names", [(3, 7), (1, 2), ("no", "yes"), (False, True), (0.0, 1.0)])
def test_any_labels_score_the_same(cls, names):
    labels, reference = np.array(names)[y], fitted_to_X(cls)
    model = fit(quick(cls), X, labels)
    assert model.predict(X).dtype == labels.dtype
    assert model.score(X, labels) == reference.score(X, y) > 0.8
    assert get_scorer("roc_auc")(model, X, labels) == roc_auc_score(
        y, reference.predict_proba(X)[:, 1]
    )


@each_classifier
@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.eye(2)[y], "one-hot"), (np.zeros(40), "only one class"), (X[:, 0], "continuous")],
)
def test_labels_that_are_not_classes(cls, labels, message):
    with pytest.raises(ValueError, match=message):
        fit(quick(cls), X, labels)


@each
def test_fit_changes_neither_its_arguments_nor_the_parameters(cls):
    model, data = quick(cls), (X.copy(), y.astype(float), privileged(X))
    if cls in TAKE_UNLABELED:
        data[1][20:] = np.nan
    data[2][0] = np.nan
    before = joblib.hash((model.get_params(), data))
    fit(model, *data)
    assert joblib.hash((model.get_params(), data)) == before


@pytest.mark.parametrize("cls", [cls for cls in ALL if "verbose" in cls().get_params()])
def test_one_progress_bar_under_verbose_and_else_silence(cls, capsys):
    rows, _, labels = make_problem(70)
    labels = np.where(np.arange(70) < 40, labels, -1) if cls in TAKE_UNLABELED else labels
    searching = {"imitation": [0, 1]} if "imitation" in cls().get_params() else {}
    fit(quick(cls, **searching), rows, labels)
    assert capsys.readouterr() == ("", "")
    fit(quick(cls, verbose=1, **searching), rows, labels)
    assert capsys.readouterr().err.count("\n") == 1


@each
def test_refit_forgets_the_last_fit(cls):
    other, _, labels = make_problem(30, 3, seed=1)
    model = fit(fit(quick(cls), other[:, :3], labels), X, y)
    assert_array_equal(answers(model, X), answers(fitted_to_X(cls), X))


@pytest.mark.parametrize("cls", [cls for cls in ALL if "hidden_layer" in cls().get_params()])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "rbf"])
def test_every_activation_learns_and_pickles(cls, activation):
    model = cls(hidden_layer=RandomHiddenLayer(50, activation=activation), random_state=0).fit(X, y)
    assert pickle.loads(pickle.dumps(model)).score(X, y) == model.score(X, y) > 0.7


@pytest.mark.parametrize("cls", [c for c in CLASSIFIERS if "class_weight" in c().get_params()])
def test_balanced_class_weight_survives_calibration(cls):
    rng, labels = np.random.default_rng(0), np.arange(2100) % 21 == 0
    rows = rng.normal(1.2 * labels[:, None], 1, (2100, 2))
    plain, balanced = (
        fit(quick(cls, class_weight=weight), rows[:210], labels[:210])
        for weight in (None, "balanced")
    )
    assert (
        recall_score(labels, balanced.predict(rows))
        > 0.55
        > recall_score(labels, plain.predict(rows))
    )
    assert plain.predict_proba(rows)[:, 1].mean() == pytest.approx(1 / 21, abs=0.03)


@pytest.mark.parametrize(
    "model",
    [
        TunedSVC(),
        TSVMClassifier(),
        *(quick(SVMPlusClassifier, loss=loss) for loss in ("hinge", "squared_hinge")),
    ],
)
def test_solver_at_its_iteration_limit_warns(model, monkeypatch):
    monkeypatch.setattr(_path, "MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        fit(model, X, y)
