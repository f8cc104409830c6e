"""The labels alone say whether -1 or a word is a class or a marker, or else the user must."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from sidelearn import KTLUPIClassifier, SynergyClassifier, TELMClassifier, TwoStageClassifier
from sidelearn.model_selection import LabeledKFold, compare_privileged, compare_unlabeled
from tests.estimators import CLASSIFIERS, MARK_UNLABELED, TRANSDUCTIVE, TWO_STAGE, fit, quick

each_marking = pytest.mark.parametrize("cls", MARK_UNLABELED)
each_transductive = pytest.mark.parametrize("cls", TRANSDUCTIVE)
each_supervised = pytest.mark.parametrize(
    "cls", [cls for cls in CLASSIFIERS if cls not in MARK_UNLABELED + TWO_STAGE]
)
X = np.random.default_rng(0).normal(size=(120, 3))
LEVELS = np.digitize(X[:, 0], [-0.5, 0.5])
TRUTH = 1 * (X[:, 0] > 0)
FEW = np.where(np.arange(120) % 3, -1, TRUTH)


@pytest.mark.parametrize("cls", [cls for cls in MARK_UNLABELED if cls not in TRANSDUCTIVE])
@pytest.mark.parametrize("y", [LEVELS - 1, FEW], ids=["a class", "a marker"])
def test_minus_one_beside_zero_and_one_needs_the_users_word(cls, y):
    with pytest.raises(ValueError, match=r"pass unlabeled=-1.*pass unlabeled=None"):
        fit(quick(cls), X, y)
    assert fit(quick(cls, unlabeled=-1), X, y).classes_.tolist() == [0, 1]
    model = fit(quick(cls, unlabeled=None), X, y)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert model.score(X, y) == np.mean(model.predict(X) == y)


@each_transductive
def test_a_transductive_model_takes_minus_one_as_the_marker(cls):
    assert quick(cls).fit(X, LEVELS - 1).classes_.tolist() == [0, 1]
    assert quick(cls, unlabeled=None).fit(X, LEVELS - 1).classes_.tolist() == [-1, 0, 1]


@each_marking
def test_the_marker_gives_the_model_of_missing_labels(cls):
    marked = fit(quick(cls, unlabeled=-1), X, FEW)
    missing = fit(quick(cls), X, np.where(FEW < 0, np.nan, FEW))
    assert_allclose(marked.predict_proba(X), missing.predict_proba(X))
    assert marked.score(X, FEW) == np.mean(marked.predict(X[::3]) == TRUTH[::3])


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("y", [2 * TRUTH - 1, LEVELS - 2, (2 * TRUTH - 1).astype(str)])
def test_labels_that_make_minus_one_a_class(cls, y):
    model = fit(quick(cls), X, y)
    assert model.classes_.tolist() == np.unique(y).tolist()
    assert model.score(X, y) == np.mean(model.predict(X) == y)


@each_marking
def test_minus_one_is_a_class_beside_missing_values(cls):
    assert fit(quick(cls), X, np.r_[np.nan, FEW[1:]]).classes_.tolist() == [-1, 0, 1]


@each_supervised
@pytest.mark.parametrize("y", [LEVELS - 1, FEW, np.array(["B", "T", "Unknown"])[LEVELS]])
def test_a_supervised_classifier_has_no_marker(cls, y):
    assert fit(quick(cls), X, y).classes_.tolist() == np.unique(y).tolist()


@each_transductive
def test_unknown_is_a_class_only_beside_missing_labels(cls):
    y = np.array(["B", "T", "Unknown"], dtype=object)[LEVELS]
    for given in (y, pd.Series(y, dtype="category")):
        with pytest.raises(ValueError, match="pass unlabeled='Unknown'"):
            quick(cls).fit(X, given)
    assert quick(cls).fit(X, np.r_[[None], y[1:]]).classes_.tolist() == ["B", "T", "Unknown"]


def test_score_counts_a_label_that_fit_never_saw_as_wrong():
    model = fit(quick(KTLUPIClassifier), X, TRUTH)
    assert model.score(X, FEW) == np.mean(model.predict(X) == FEW)
    names = np.array(["CO", "Fe"])[TRUTH]
    model = fit(quick(KTLUPIClassifier), X, names)
    for other in ("Co", "null"):
        truth = np.where(np.arange(120) % 2, names, other)
        assert model.score(X, truth) == np.mean(model.predict(X) == truth)


@pytest.mark.parametrize("cls", [KTLUPIClassifier, SynergyClassifier])
def test_a_comparison_follows_its_estimator(cls):
    with pytest.raises(ValueError, match="pass unlabeled=-1"):
        compare_privileged(quick(cls), X, LEVELS - 1, X_priv=X[:, 0], cv=2)


@pytest.mark.parametrize("model", [quick(TELMClassifier), LabelSpreading()], ids=["ours", "theirs"])
def test_a_comparison_of_a_transductive_model_takes_the_marker(model):
    assert compare_unlabeled(model, X, FEW, cv=2).classes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("y", "n_tested"),
    [(FEW, 40), (LEVELS - 2, 120), (2 * TRUTH - 1, 120), (np.r_[-1, np.abs(X[1:, 0])], 120)],
)
def test_the_splitter_follows_the_transductive_models(y, n_tested):
    assert sum(len(test) for _, test in LabeledKFold().split(X, y)) == n_tested


def test_two_stages_follow_their_estimator():
    with pytest.raises(ValueError, match="a parameter of the estimator that you pass"):
        fit(quick(TwoStageClassifier), X, LEVELS - 1)
    for estimator in (quick(KTLUPIClassifier, unlabeled=None), LogisticRegression()):
        model = fit(quick(TwoStageClassifier, estimator=estimator), X, LEVELS - 1)
        assert model.classes_.tolist() == [-1, 0, 1]
