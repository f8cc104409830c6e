"""The transfer alone, and what reaches the final model without being read again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    SVMPlusClassifier,
    TunedSVC,
)
from sidelearn.lupi._transfer import Transfer
from tests.helpers import make_problem


def test_a_transfer_needs_only_arrays_and_no_labels():
    X, X_priv, _ = make_problem()
    estimates = LinearRegression().fit(X, X_priv).predict(X)
    transfer = Transfer(LinearRegression()).fit(X, X_priv)

    assert_allclose(transfer.estimate(X), estimates)
    assert_allclose(transfer.transform(X), scale(np.c_[X, estimates]))
    assert_allclose(transfer.append(X, estimates), transfer.transform(X))


@pytest.mark.parametrize("cls", [KTLUPIClassifier, DistillationClassifier])
def test_a_doubled_export_rounded_to_one_decimal_stays_together(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8))
    doubled = np.r_[X, X.round(1)]
    labels = np.tile(rng.integers(2, size=60), 2)
    model = cls(random_state=0)
    if cls is DistillationClassifier:
        model.set_params(imitation=0)

    model.fit(doubled, labels, X_priv=doubled[:, 0] + rng.normal(size=120))
    svm = model.classifier_ if cls is KTLUPIClassifier else model.student_
    assert svm.cv_results_["mean_test_score"].max() < 0.75
    assert TunedSVC().fit(doubled, labels, groups=np.arange(120)).best_score_ > 0.85


@pytest.mark.parametrize(
    "cls",
    [
        KTLUPIClassifier,
        KTLUPIRegressor,
        SKTLUPIClassifier,
        SKTLUPIRegressor,
        SVMPlusClassifier,
        DistillationClassifier,
    ],
)
def test_an_estimator_has_at_most_three_ancestors_of_ours(cls):
    ours = [base for base in cls.__mro__[1:] if base.__module__.startswith("sidelearn")]
    assert len(ours) <= 3
