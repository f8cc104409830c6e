import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from sidelearn._solvers.scaling import RobustScaler, Standardizer
from tests.estimators import PREDICTORS, answers, fit, quick
from tests.helpers import make_problem


def test_matches_standard_scaler_at_any_magnitude():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, 2, (30, 3)), rng.integers(0, 4, 30).astype(float)
    expected = StandardScaler().fit(X, sample_weight=weights).transform(X)
    X *= [1e-250, 1, 1e250]
    assert_allclose(Standardizer().fit(X, weights).transform(X), expected)


def test_constant_column_is_zero_for_new_rows_too():
    scaler = Standardizer().fit(np.full((7, 1), 0.1))
    assert scaler.transform(np.array([[5.0]])) == 0
    assert_allclose(scaler.inverse_transform(np.zeros((1, 1))), 0.1)


def test_robust_scaling_follows_its_formula():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=101), np.arange(101) < 3, np.r_[1, 2, np.zeros(99)], np.ones(101)]
    low, median, high = np.quantile(X, [0.1, 0.5, 0.9], axis=0)
    z = (X - median) / [(high - low)[0] / 2.56, 0.7, X[:, 2].std(), np.inf]
    scaler = RobustScaler().fit(X)
    assert_allclose(scaler.transform(X), z / np.sqrt(1 + (z / 4) ** 2))
    assert_allclose(scaler.inverse_transform(scaler.transform(X)), X, atol=1e-12)


@pytest.mark.parametrize("cls", [Standardizer, RobustScaler])
def test_weights_act_as_copies_and_gaps_as_absent_cells(cls):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(30, 2)), rng.integers(0, 4, 30)
    expected = cls().fit(X.repeat(weights, axis=0)).transform(X)
    assert_allclose(cls().fit(X, 1.0 * weights).transform(X), expected)
    gaps = np.r_[X, np.full((5, 2), np.nan)]
    assert_allclose(cls().fit(gaps, np.r_[weights, np.ones(5)]).transform(X), expected)


@pytest.mark.parametrize("cls", [cls for cls in PREDICTORS if "scale" in cls().get_params()])
def test_auto_scaling_shrugs_off_an_outlier_but_standardizes_under_a_given_gamma(cls):
    X, _, y = make_problem(200)
    X[0, 0] = 1e6
    model = fit(quick(cls, gamma=None), X[:60], y[:60])
    assert np.mean(np.round(model.predict(X[60:])) == y[60:]) > 0.9
    auto, standardized = (
        fit(quick(cls, scale=scale), X[1:60], y[1:60]) for scale in ("auto", True)
    )
    assert_allclose(answers(auto, X), answers(standardized, X))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_words_share_a_unit_but_an_amount_beside_them_does_not(container):
    rng = np.random.default_rng(0)
    words = rng.uniform(0.2, 0.6, (200, 300)) * (rng.random((200, 300)) < 0.03)
    dollars = 5e4 * rng.lognormal(size=200) * (rng.random(200) < 0.05)
    scales = RobustScaler().fit(container(np.c_[words, dollars])).scale_
    assert np.ptp(scales[:-1][words.any(axis=0)]) == 0
    assert scales[-1] == pytest.approx(0.7 * np.exp(np.log(dollars[dollars > 0]).mean()))
