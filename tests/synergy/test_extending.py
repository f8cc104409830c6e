"""A member and a target are added as the manual says, and the blend is left as it is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from sidelearn import SynergyRegressor
from sidelearn._learners.base import Learner
from sidelearn._targets.base import Target
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._members import built_in_members
from sidelearn.synergy._students import kernel_student
from sidelearn.synergy._synergy import Synergy
from sidelearn.synergy._tables import read_tables
from sidelearn.synergy._training import Member, robust_task
from tests.estimators import quick
from tests.helpers import make_problem

X, X_priv, _ = make_problem(80)
y = X_priv[:, 0]


class Mean(Learner):
    def fit(self, problem):
        self.problem_ = problem
        return self

    def predict(self, Z):
        return np.tile(self.problem_.Y.mean(axis=0), (len(Z), 1))


def fit_mean(training):
    return training.shared(robust_task).fit(Mean())


@pytest.fixture
def add(monkeypatch):
    def add(**members):
        def choose(self, data):
            return built_in_members(data) | members

        monkeypatch.setattr(Synergy, "_built_in_members", choose)

    return add


def test_a_new_member_is_one_function_and_shares_its_task(add):
    add(mean=Member(fit_mean), twin=Member(fit_mean))
    noise = np.random.default_rng(0).normal(size=80)
    model = quick(SynergyRegressor, extra_estimators=[("dummy", DummyRegressor())]).fit(X, noise)
    assert model.held_out_scores_["mean"] == pytest.approx(model.held_out_scores_["dummy"])
    assert model.estimators_["mean"].learner.problem_ is model.estimators_["twin"].learner.problem_


def test_a_member_gets_X_priv_only_if_it_asks_and_no_weight_for_shuffled_rows(add):
    widths = set()

    def peek(training):
        widths.add(training.rows.X_priv.shape[1])
        return fit_mean(training)

    add(peek=Member(peek), pupil=Member(kernel_student, "required"))
    shuffled = np.random.default_rng(0).permutation(X_priv)
    assert quick(SynergyRegressor).fit(X, y, X_priv=shuffled).weights_["pupil"] == 0
    assert widths == {0}


@pytest.mark.parametrize("name", ["linear", "gaussian_process"])
def test_an_extra_replaces_the_member_whose_name_it_takes(name):
    model = quick(SynergyRegressor, extra_estimators=[(name, Ridge())]).fit(X, y)
    assert isinstance(model.estimators_[name], Ridge)
    assert model.weights_.keys() == quick(SynergyRegressor).fit(X, y).weights_.keys()


class Angles(Target):
    """Directions, whose answer is a point in the unit disc."""

    def read(self, y, n_rows):
        return np.asarray(y, dtype=float)

    def fit_coding(self, y, weights):
        return self

    def encode(self, y):
        return np.column_stack([np.cos(y), np.sin(y)])

    def decode(self, Y):
        return Y

    def residuals(self, answers, y):
        return answers - self.encode(y)

    def constant(self, y, weights):
        return np.average(self.encode(y), axis=0, weights=weights)


def test_a_new_target_is_one_class():
    angles = np.arctan2(X[:, 1], X[:, 0])  # which jump where a class lies
    tables, encoder = read_tables(X[:60], angles[:60], X[:60, :2], target=Angles(), cv=3)
    blend = Blend().fit(built_in_members, tables, random_state=0, n_jobs=None, verbose=0)
    points = blend.predict(X[60:], encoder.transform(X[60:]))
    assert np.cos(np.arctan2(points[:, 1], points[:, 0]) - angles[60:]).mean() > 0.95
    loss = ((blend.predictions_ - Angles().encode(angles[:60])) ** 2).sum(axis=1).mean()
    assert_allclose(-blend.score_, loss)
    assert_array_equal(tables.encoded.strata, 0)
