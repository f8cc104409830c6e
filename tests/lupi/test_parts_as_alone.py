"""Regressors of several targets, thresholds and kernels keep their meaning inside ours."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
)
from tests.helpers import make_problem

X, X_priv, y = make_problem(80)
LABELS = np.array(["no", "yes"])[y]
NETWORK = MLPRegressor(hidden_layer_sizes=3, tol=1, n_iter_no_change=1)
ALPHAS = {"alpha": [0.1, 1]}


@pytest.mark.parametrize(
    ("regressor", "n_fits"),
    [
        (NETWORK, 1),
        (make_pipeline(StandardScaler(), "passthrough", NETWORK), 1),
        (GridSearchCV(NETWORK, ALPHAS, cv=2), 1),
        (TransformedTargetRegressor(NETWORK), 1),
        (GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1]}, scoring="r2"), 1),
        (MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", tol=1), 2),
        (make_pipeline(SVR()), 2),
        (make_pipeline(SelectKBest(f_regression, k=2), Ridge()), 2),
        (GridSearchCV(Ridge(), ALPHAS, scoring="neg_max_error"), 2),
        (GridSearchCV(make_pipeline(Ridge()), {"ridge": [Ridge(), SVR()]}), 2),
    ],
)
def test_a_regressor_learns_all_columns_at_once_if_it_can(regressor, n_fits):
    model = KTLUPIClassifier(regressor, C=1, gamma=0.1, random_state=0).fit(X, y, X_priv=X_priv)
    assert len(model.transfer_.estimators_) == n_fits
    assert model.predict_privileged(X).shape == X_priv.shape


def test_a_multi_task_model_in_a_pipeline_learns_a_single_column():
    model = KTLUPIRegressor(make_pipeline(MultiTaskLasso(0.01))).fit(X, y, X_priv=X_priv[:, 0])
    assert model.transfer_scores_["priv0"] > 0.5


@pytest.mark.parametrize(
    "model",
    [
        KTLUPIClassifier(classifier=SVC(kernel="precomputed")),
        SKTLUPIClassifier(make_pipeline(KernelRidge(kernel="precomputed"))),
        KTLUPIRegressor(final_regressor=GridSearchCV(SVR(kernel="precomputed"), {"C": [1]})),
        DistillationClassifier(SVC(kernel="precomputed")),
    ],
)
def test_a_precomputed_kernel_is_refused(model):
    with pytest.raises(ValueError, match=r"precomputed kernel.*as a function"):
        model.fit(X @ X.T, y, X_priv=X_priv)


def test_the_kernel_as_a_function_works():
    classifier = SVC(kernel=lambda A, B: A @ B.T)
    assert KTLUPIClassifier(classifier=classifier).fit(X, y, X_priv=X_priv).score(X, y) > 0.85


@pytest.mark.parametrize(
    "classifier",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        FixedThresholdClassifier(SVC(), threshold=1.0),
        make_pipeline(TunedThresholdClassifierCV(LogisticRegression(), scoring="f1_macro")),
    ],
)
def test_kt_predicts_as_its_classifier_does_alone(classifier):
    model = KTLUPIClassifier("drop", classifier=classifier, scale=False).fit(X, LABELS)
    assert_array_equal(model.predict(X), classifier.fit(X, LABELS).predict(X))


@pytest.mark.parametrize("positive", ["no", "yes"])
@pytest.mark.parametrize(
    ("model", "name"),
    [(SKTLUPIClassifier(), "classifier"), (DistillationClassifier(imitation=0), "student")],
)
def test_a_fixed_threshold_applies_to_the_final_probabilities(model, name, positive):
    part = FixedThresholdClassifier(LogisticRegression(), threshold=0.1, pos_label=positive)
    model.set_params(random_state=0, **{name: part}).fit(X, LABELS, X_priv=X_priv)
    proba = model.predict_proba(X)[:, model.classes_.tolist().index(positive)]
    assert_array_equal(model.predict(X) == positive, proba >= 0.1)


@pytest.mark.parametrize(
    "model",
    [
        SKTLUPIClassifier(classifier=TunedThresholdClassifierCV(LogisticRegression())),
        SKTLUPIClassifier(classifier=FixedThresholdClassifier(SVC(), threshold=1.0)),
        SKTLUPIClassifier(
            classifier=FixedThresholdClassifier(LogisticRegression()),
            combiner="vote",
        ),
        DistillationClassifier(TunedThresholdClassifierCV(LogisticRegression())),
    ],
)
def test_a_threshold_that_cannot_carry_over_is_refused(model):
    with pytest.raises(ValueError, match="has a threshold"):
        model.fit(X, y, X_priv=X_priv)
