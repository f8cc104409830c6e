"""One rule says whether -1 is a class or a marker, and refuses what it cannot settle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sidelearn import KTLUPIClassifier, SynergyClassifier, TELMClassifier, TunedSVC
from sidelearn.model_selection import LabeledKFold, compare_privileged
from tests.estimators import CLASSIFIERS, MARK_UNLABELED, TWO_STAGE, fit, quick

each_marking = pytest.mark.parametrize("cls", MARK_UNLABELED)
each_supervised = pytest.mark.parametrize(
    "cls", [cls for cls in CLASSIFIERS if cls not in MARK_UNLABELED + TWO_STAGE]
)
X = np.random.default_rng(0).normal(size=(120, 3))
LEVELS = np.digitize(X[:, 0], [-0.5, 0.5])
TRUTH = 1 * (X[:, 0] > 0)
FEW = np.where(np.arange(120) % 3, -1, TRUTH)


@each_marking
@pytest.mark.parametrize("codes", [[-1, 0, 1], [0, -1, 1]])
def test_a_marker_that_looks_like_a_class_is_refused(cls, codes):
    y = np.array(codes)[LEVELS]
    with pytest.raises(ValueError, match=r"pass unlabeled=None.*pass unlabeled=-1"):
        fit(quick(cls), X, y)
    assert fit(quick(cls, unlabeled=-1), X, y).classes_.tolist() == [0, 1]
    model = fit(quick(cls, unlabeled=None), X, y)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert model.score(X, y) == np.mean(model.predict(X) == y)


@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (X, np.digitize(X[:, 0], [0.5, 1.1]) - 1),
        (sparse.hstack([X, sparse.csr_matrix((120, 5000))]).tocsr(), LEVELS - 1),
    ],
    ids=["the commonest class", "wide and sparse"],
)
def test_other_such_classes_are_refused(rows, y):
    with pytest.raises(ValueError, match="as it would a class"):
        quick(TELMClassifier).fit(rows, y)


@each_marking
def test_the_marker_gives_the_model_of_missing_labels(cls):
    marked, missing = (fit(quick(cls), X, y) for y in (FEW, np.where(FEW < 0, np.nan, FEW)))
    assert_allclose(marked.predict_proba(X), missing.predict_proba(X))
    assert marked.score(X, FEW) == np.mean(marked.predict(X[::3]) == TRUTH[::3])


@pytest.mark.parametrize("seed", range(5))
def test_other_class_shares_among_the_unlabeled_rows_are_no_class(seed):
    rng = np.random.default_rng(seed)
    truth = np.r_[np.arange(100) % 2, np.zeros(50, int)]
    rows = rng.normal(size=(150, 2)) + np.outer(truth, [5, 0])
    model = quick(TELMClassifier).fit(rows, np.where(np.arange(150) < 100, truth, -1))
    assert model.classes_.tolist() == [0, 1]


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
def test_a_supervised_classifier_learns_a_class_and_refuses_a_marker(cls):
    assert fit(quick(cls), X, LEVELS - 1).classes_.tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="-1 in rows that look like a mixture"):
        fit(quick(cls), X, FEW)


@each_marking
def test_inner_estimators_take_the_word_of_the_outer_one(cls):
    assert fit(quick(cls, unlabeled=None), X, FEW).classes_.tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="mixture"):
        TunedSVC().fit(X, FEW)


@pytest.mark.parametrize("cls", [KTLUPIClassifier, SynergyClassifier])
def test_a_comparison_follows_the_rule(cls):
    table = pd.DataFrame(X, columns=list("abc"))
    if cls is SynergyClassifier:
        table["site"] = ["north", "south"] * 60
    with pytest.raises(ValueError, match="as it would a class"):
        compare_privileged(quick(cls), table, LEVELS - 1, X_priv=X[:, 0], cv=2)


@pytest.mark.parametrize(("y", "n_tested"), [(FEW, 40), (LEVELS - 2, 120), (2 * TRUTH - 1, 120)])
def test_the_splitter_follows_the_rule(y, n_tested):
    assert sum(len(test) for _, test in LabeledKFold().split(X, y)) == n_tested


def test_two_stages_follow_their_estimator():
    with pytest.raises(ValueError, match="a parameter of the estimator that you pass"):
        fit(quick(TWO_STAGE[0]), X, LEVELS - 1)
    model = quick(TWO_STAGE[0], estimator=quick(KTLUPIClassifier, unlabeled=None))
    assert fit(model, X, LEVELS - 1).classes_.tolist() == [-1, 0, 1]
