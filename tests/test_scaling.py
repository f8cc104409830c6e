import numpy as np
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from sidelearn._core.scaling import Standardizer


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
