import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

from problems.experiments import diabetes, swiss_roll
from sidelearn import ELMRegressor, TELMRegressor
from sidelearn.model_selection import LabeledKFold
from tests.helpers import make_problem

X, Y, _ = make_problem(80)
known = np.arange(80) < 30


@pytest.mark.parametrize("truth", [Y, Y[:, 0]], ids=["several targets", "one"])
def test_without_the_graph_it_is_the_elm_on_the_labeled_rows(truth):
    y = truth.copy()
    y[~known] = np.nan
    model = TELMRegressor(50, C=3, manifold=0, random_state=0).fit(X, y)
    plain = ELMRegressor(C=3, hidden_layer=FrozenEstimator(model.hidden_layer_)).fit(
        X[known], y[known]
    )
    assert_allclose(model.transduction_[~known], plain.predict(X[~known]), atol=1e-6)
    assert_array_equal(model.transduction_[known], y[known])
    assert model.score(X, y) == pytest.approx(r2_score(y[known], model.predict(X[known])))


@pytest.mark.slow
@pytest.mark.parametrize(("run", "seeds", "limit"), [(swiss_roll, 2, 0.5), (diabetes, 10, 1.05)])
def test_error_relative_to_the_elm(run, seeds, limit):
    plain, ours = np.mean([run(seed) for seed in range(seeds)], axis=0)
    assert ours <= limit * plain


def test_cross_validation():
    y = np.where(known, Y[:, 0], np.nan)
    assert cross_val_score(TELMRegressor(random_state=0), X, y, cv=LabeledKFold(3)).mean() > 0.8


@pytest.mark.parametrize(
    ("y", "message"),
    [(np.full(80, np.nan), "no labelled row"), (Y * [1, np.nan], "only some targets")],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        TELMRegressor().fit(X, y)
