import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer

from sidelearn.datasets import load_breast_cancer_privileged, make_diagonal


def test_diagonal_is_the_papers_experiment():
    X, X_priv, y = make_diagonal(5000, random_state=0)
    assert 0.99 < np.abs(X).max() <= 1
    assert_array_equal(y, np.sign(X.sum(axis=1)))
    assert np.std(X_priv[:, 0] - X.sum(axis=1)) == pytest.approx(0.01, rel=0.05)


def test_breast_cancer_is_split_by_column():
    X, X_priv, y = load_breast_cancer_privileged(as_frame=True)
    original = load_breast_cancer(as_frame=True)
    assert X.join(X_priv)[original.data.columns].equals(original.data)
    assert list(X_priv.columns[:2]) == ["mean radius", "mean perimeter"]
    assert_array_equal(y, original.target)
    assert_array_equal(load_breast_cancer_privileged()[1], X_priv)
