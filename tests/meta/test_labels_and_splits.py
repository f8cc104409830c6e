"""What a user's encoders, splitters and classifiers are shown of the labels and the groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from sidelearn import (
    ELMRegressor,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SynergyClassifier,
    SynergyRegressor,
    TableEncoder,
    TELMClassifier,
    TunedSVC,
    TwoStageClassifier,
    TwoStageRegressor,
)
from tests.estimators import quick
from tests.helpers import make_problem

X, X_priv, y = make_problem(240)
ROW = np.arange(240)
FEW = np.where(ROW < 200, y, np.nan)
WARDS = pd.DataFrame({"ward": pd.Categorical([f"w{k}" for k in ROW % 120])})
TABLE = WARDS.assign(x=X[:, 0])


@pytest.mark.parametrize(
    "encoder",
    [TableEncoder(), make_column_transformer((TableEncoder(), ["ward", "x"]))],
)
def test_a_table_encoder_in_a_pipeline_gets_the_labels_and_the_groups(encoder, routing):
    seen = []

    class Recording(TELMClassifier):
        def fit(self, X, y, sample_weight=None, groups=None):
            seen.append(X)
            return super().fit(X, y, sample_weight, groups=groups)

    pipeline = make_pipeline(encoder, Recording(10))
    TwoStageClassifier(pipeline, cv=2).fit(TABLE, FEW, X_priv=X_priv, groups=ROW // 4)
    assert_allclose(seen[0], TableEncoder().fit_transform(TABLE, FEW, groups=ROW // 4))


def test_a_priv_transformer_is_cross_fitted_beside_unlabeled_rows():
    model = quick(KTLUPIClassifier, priv_transformer=TargetEncoder())
    assert model.fit(X, FEW, X_priv=WARDS).transfer_scores_["ward"] < 0.08


def test_the_second_stage_cross_fits_a_priv_transformer():
    encoder = TargetEncoder(smooth=0.1)
    kt = KTLUPIClassifier(classifier=LogisticRegression(), priv_transformer=encoder)
    model = TwoStageClassifier(kt, cv=2).fit(X[:, 2:], y, X_priv=WARDS)
    assert abs(model.second_stage_.classifier_.coef_[0, -1]) < 0.7  # 2 and more, if it leaked


@pytest.mark.parametrize("cls", [KTLUPIClassifier, SynergyClassifier, TwoStageClassifier])
def test_x_priv_as_a_dictionary_of_columns(cls):
    table = pd.DataFrame(X[:40], index=ROW[:40] + 7)
    columns = {"u": X_priv[:40, 0], "v": X_priv[:40, 1]}
    found = quick(cls).fit(table, y[:40], X_priv=columns)
    expected = quick(cls).fit(table, y[:40], X_priv=X_priv[:40])
    assert_allclose(found.predict_proba(table), expected.predict_proba(table))

    with pytest.raises(ValueError, match="index of X_priv differs"):
        quick(cls).fit(table, y[:40], X_priv={"u": pd.Series(columns["u"])})


OVO = SVC(kernel="linear", decision_function_shape="ovo")
BLOBS, CENTERS = make_blobs(90, centers=3, n_features=4, random_state=0)


@pytest.mark.parametrize(
    "part",
    [
        make_pipeline(StandardScaler(), OVO),
        GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2),
        RFE(OVO, n_features_to_select=3),
        FrozenEstimator(clone(OVO).fit(BLOBS, CENTERS)),
    ],
)
def test_a_wrapped_one_against_one_svc(part):
    model = KTLUPIClassifier("drop", classifier=part, scale=False).fit(BLOBS, CENTERS)
    assert model.score(BLOBS, CENTERS) > 0.95
    assert getattr(part, "decision_function_shape", "ovo") == "ovo"


@pytest.mark.parametrize("names", [["ill", "well"], [-1, 1]])
def test_self_training_with_class_weights_by_name(names):
    def fit(first, second):
        logistic = LogisticRegression(class_weight={first: 9, second: 1})
        labels = np.where(ROW < 100, np.array([first, second], dtype=object)[y], None)
        model = KTLUPIClassifier("drop", classifier=SelfTrainingClassifier(logistic))
        return model.fit(X, labels).predict_proba(X)

    assert_allclose(fit(*names), fit(0, 1))


def test_a_tuned_threshold_holds_out_its_share_of_the_groups():
    part = TunedThresholdClassifierCV(LogisticRegression(), cv=0.25, random_state=0)
    model = KTLUPIClassifier("drop", classifier=part).fit(X, y, groups=ROW // 4)

    ((train, test),) = model.classifier_.cv
    assert len(test) == 60
    assert not set(train // 4) & set(test // 4)


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(TweedieRegressor(), {"power": [1.2, 1.5]}, cv=2),
        RandomizedSearchCV(TweedieRegressor(), {"power": uniform(1, 1)}, n_iter=2, cv=2),
        GridSearchCV(DecisionTreeRegressor(), {"criterion": ["poisson"]}, cv=2),
        GridSearchCV(Pipeline([("model", Ridge())]), [{"model": [PoissonRegressor()]}], cv=2),
    ],
)
def test_a_searched_loss_for_amounts_keeps_the_origin(search):
    model = KTLUPIRegressor("drop", final_regressor=search).fit(X, np.exp(X[:, 0] / 3))
    assert model.predict(X).min() > 0


@pytest.mark.parametrize("cls", [TunedSVC, SynergyRegressor, TwoStageRegressor])
def test_a_splitter_gets_the_users_rows_and_target(cls):
    table = pd.DataFrame({"age": 50 + 10 * X[:60, 0], "x": X[:60, 1]})
    target = np.take(["ill", "well"], y[:60]) if cls is TunedSVC else X[:60, 0] ** 2
    seen = []

    class Recording(KFold):
        def split(self, X, y=None, groups=None):
            seen.append((X, y))
            return super().split(X, y, groups)

    params = {} if cls is TunedSVC else {"X_priv": X_priv[:60]}
    quick(cls, cv=Recording(2)).fit(table, target, **params)
    pd.testing.assert_frame_equal(seen[0][0], table)
    assert_array_equal(seen[0][1], target)


def test_a_wrapped_regressor_of_ours_does_not_repeat_a_warning():
    part = make_pipeline(StandardScaler(), ELMRegressor(10))
    target = np.where(ROW == 3, 999, X[:, 0])
    with pytest.warns(UserWarning, match="the value 999") as caught:
        KTLUPIRegressor(part, final_regressor=part).fit(X, target, X_priv=target)
    assert len(caught) == 1


@pytest.mark.parametrize("regressor", ["ridge", "kernel_ridge", ELMRegressor(10)])
def test_the_type_of_a_checked_target_is_not_stored(regressor):
    model = quick(KTLUPIRegressor, regressor=regressor).fit(X, X[:, 0], X_priv=X_priv)
    assert b"CheckedTarget" not in pickle.dumps(model)
