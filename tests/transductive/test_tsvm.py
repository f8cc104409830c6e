from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from problems.transductive import chapelle, mean_error
from sidelearn import TSVMClassifier
from sidelearn.transductive import _tsvm
from tests.helpers import make_problem

X, _, truth = make_problem(80)
X[:, 0] /= 2
y = np.where(np.arange(80) < 12, truth, -1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("C_unlabeled", [0, 1e-3, 0.3, 5])
def test_result_is_the_svm_of_its_labels_and_no_switch_helps(kernel, C_unlabeled):
    model = TSVMClassifier(2, C_unlabeled=C_unlabeled, gamma=0.2, kernel=kernel, scale=False).fit(
        X, y
    )
    costs = np.where(y < 0, C_unlabeled, 2)
    svc = SVC(kernel=kernel, gamma=0.2).fit(
        X[costs > 0], model.transduction_[costs > 0], costs[costs > 0]
    )
    decisions = model._scores(X)[:, 1]
    assert_allclose(decisions, svc.decision_function(X), atol=0.01)
    guesses = model.transduction_[12:]
    assert decisions[12:][guesses == 1].min() > decisions[12:][guesses == 0].max() - 0.02


def test_the_smallest_weight_still_uses_the_unlabeled_rows():
    without, tiny = (TSVMClassifier(1, C_unlabeled=c, gamma=0.2).fit(X, y) for c in (0, 1e-9))
    assert len(tiny.support_vectors_) > 12 >= len(without.support_vectors_)


@pytest.mark.slow
def test_error_on_g241c():
    assert mean_error(TSVMClassifier, partial(chapelle, "g241c"), 12) <= 19


def test_several_classes_and_a_grid_of_weights():
    X, _, truth = make_problem(150, 3)
    y = np.where(np.arange(150) < 18, truth, -1)
    model = TSVMClassifier(C_unlabeled=[0.01, 1]).fit(X, y)
    assert model.best_params_["C_unlabeled"] in (0.01, 1)
    assert np.mean(model.transduction_ == truth) > 0.8


def test_iteration_limit_warns(monkeypatch):
    monkeypatch.setattr(_tsvm, "MAX_SWITCHES", 1)
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        TSVMClassifier().fit(X, y)
