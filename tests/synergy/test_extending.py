"""A member and a target are added as the manual says, and the blend is left as it is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from sidelearn import SynergyRegressor
from sidelearn._data.targets import Target
from sidelearn._learners.base import Learner
from sidelearn.synergy import _base
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._entry import Member, Taught
from sidelearn.synergy._lessons import by_labels
from sidelearn.synergy._members import MEMBERS
from sidelearn.synergy._privileged_lessons import by_teacher
from sidelearn.synergy._reading import read_tables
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


@pytest.fixture
def add(monkeypatch):
    return lambda *members: monkeypatch.setattr(_base.Synergy, "_members", [*MEMBERS, *members])


def test_a_new_member_is_one_entry_and_shares_its_lesson(add):
    add(*(Member(name, Taught(lambda _: Mean(), by_labels)) for name in ("mean", "twin")))
    noise = np.random.default_rng(0).normal(size=80)
    model = quick(SynergyRegressor, extra_estimators=[("dummy", DummyRegressor())]).fit(X, noise)
    assert model.held_out_scores_["mean"] == pytest.approx(model.held_out_scores_["dummy"])
    assert model.estimators_["mean"].learner.problem_ is model.estimators_["twin"].learner.problem_


def test_a_member_gets_X_priv_only_under_the_guard_against_shuffled_rows(add):
    widths = set()

    def peek(training):
        widths.update(rows.X_priv.shape[1] for rows in training.tables[:2])
        return Mean()

    pupil = Taught(MEMBERS[0].learn.learner, by_teacher)
    add(Member("peek", Taught(peek, by_labels)), Member("pupil", pupil, privileged="leans"))
    shuffled = np.random.default_rng(0).permutation(X_priv)
    assert quick(SynergyRegressor).fit(X, y, X_priv=shuffled).weights_["pupil"] == 0
    assert widths == {0}


def test_an_extra_keeps_a_name_that_a_new_member_takes(add):
    add(Member("mine", Taught(lambda _: Mean(), by_labels)))
    model = quick(SynergyRegressor, extra_estimators=[("mine", Ridge())]).fit(X, y)
    assert isinstance(model.estimators_["mine"], Ridge)
    assert isinstance(model.estimators_["sidelearn__mine"].learner, Mean)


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
    blend = Blend().fit(MEMBERS, tables, random_state=0, n_jobs=None, verbose=0)
    points = blend.answer(X[60:], encoder.transform(X[60:]))
    assert np.cos(np.arctan2(points[:, 1], points[:, 0]) - angles[60:]).mean() > 0.95
    for name, answers in blend.held_out_.items():
        loss = ((answers - Angles().encode(angles[:60])) ** 2).sum(axis=1).mean()
        assert_allclose(-blend.scores_[name], loss)
    assert_array_equal(tables.encoded.strata, 0)
