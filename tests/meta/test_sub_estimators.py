"""Any valid scikit-learn estimator or splitter works as a part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSSVD, PLSRegression
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SelectFromModel, SelectKBest, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

from sidelearn import (
    DistillationClassifier,
    ELMClassifier,
    KTLUPIClassifier,
    RandomHiddenLayer,
    SynergyClassifier,
    TunedSVC,
)
from sidelearn._meta.inspection import needs_labels
from sidelearn.model_selection import compare_privileged
from tests.estimators import ALL, LUPI, PREDICTORS, TAKE_UNLABELED, answers, fit, quick
from tests.helpers import SpySplitter, make_problem

X, X_priv, y = make_problem(60)
WEIGHTS, GROUPS = np.linspace(0.2, 3, 60), np.arange(60) % 15
LAYERED = [cls for cls in ALL if "hidden_layer" in cls().get_params()]
TRANSFERRING = [cls for cls in LUPI if "regressor" in cls().get_params()]


def target(cls):
    return np.where(np.arange(60) < 40, y, np.nan) if cls in TAKE_UNLABELED else y


@pytest.mark.parametrize("cls", LAYERED)
@pytest.mark.parametrize(
    "layer", [RandomHiddenLayer(30, constant=1), Nystroem(gamma=0.1, n_components=20)]
)
def test_frozen_layer_is_used_as_fitted(cls, layer):
    table = pd.DataFrame(X, columns=list("abcd"))
    layer = clone(layer).fit(2 * table)
    model = cls(hidden_layer=FrozenEstimator(layer), random_state=0).fit(table, target(cls))
    assert_array_equal(model.hidden_layer_.transform(table), layer.transform(table))
    assert model.score(table, y) > 0.6


@pytest.mark.parametrize("cls", LAYERED)
def test_layer_that_needs_labels(cls):
    model = cls(hidden_layer=SelectKBest(k=1), random_state=0).fit(X, target(cls))
    assert model.hidden_layer_.get_support()[0]


@pytest.mark.parametrize("cls", TRANSFERRING)
def test_frozen_transfer_reads_raw_rows(cls):
    table = pd.DataFrame(5 * X + 10, columns=list("abcd"))
    ridge = Ridge().fit(table, X_priv)
    model = quick(cls, regressor=FrozenEstimator(ridge))
    model.fit(table, y, X_priv=X_priv, sample_weight=WEIGHTS)
    assert_allclose(model.predict_privileged(table), ridge.predict(table))
    with pytest.raises(ValueError, match="predicts 2 columns, but X_priv has 1"):
        model.fit(table, y, X_priv=X_priv[:, 0])


@pytest.mark.parametrize("inner", [Ridge(), make_pipeline(FunctionTransformer(), Ridge())])
def test_weights_pass_through_params(inner):
    model = quick(KTLUPIClassifier, regressor=TransformedTargetRegressor(inner), scale=False)
    model.fit(X, y, X_priv=X_priv, sample_weight=WEIGHTS)
    assert_allclose(model.predict_privileged(X), Ridge().fit(X, X_priv, WEIGHTS).predict(X))


@pytest.mark.parametrize(
    "wrapper",
    [
        OneVsRestClassifier(LogisticRegression()),
        VotingClassifier([("only", LogisticRegression())], voting="soft"),
    ],
)
def test_weights_reach_a_wrapped_classifier_and_student(wrapper, routing):
    model = KTLUPIClassifier("drop", classifier=wrapper, scale=False).fit(
        X, y, sample_weight=WEIGHTS
    )
    assert_allclose(
        model.predict_proba(X), LogisticRegression().fit(X, y, WEIGHTS).predict_proba(X)
    )
    wrapped, bare = (
        quick(DistillationClassifier, student=student).fit(X, y, X_priv=X_priv)
        for student in (wrapper, LogisticRegression())
    )
    assert_allclose(wrapped.predict_proba(X), bare.predict_proba(X))


def test_stacks_with_their_default_final_estimators():
    model = KTLUPIClassifier(
        StackingRegressor([("ridge", Ridge())]),
        classifier=StackingClassifier([("logistic", LogisticRegression())]),
    )
    assert model.fit(X, y, X_priv=X_priv, sample_weight=WEIGHTS).score(X, y) > 0.9
    assert isinstance(model.classifier_, StackingClassifier)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda part: part,
        make_pipeline,
        lambda part: VotingClassifier([("only", part)], voting="soft"),
    ],
)
def test_groups_reach_a_wrapped_search(wrap):
    SpySplitter.log.clear()
    search = GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, cv=SpySplitter(3))
    KTLUPIClassifier("drop", classifier=wrap(search)).fit(X, y, groups=GROUPS)
    assert_array_equal(SpySplitter.log, [GROUPS])


@pytest.mark.parametrize(
    ("classifier", "name"),
    [
        (BaggingClassifier(quick(TunedSVC), 2), "TunedSVC"),
        (CalibratedClassifierCV(ELMClassifier(10), cv=2), "ELMClassifier"),
    ],
)
def test_groups_that_cannot_reach_a_part_are_reported(classifier, name):
    with pytest.warns(UserWarning, match=f"groups cannot reach the {name}"):
        KTLUPIClassifier("drop", classifier=classifier).fit(X, y, groups=GROUPS)


def test_groups_reach_the_estimator_inside_a_search():
    SpySplitter.log.clear()
    search = GridSearchCV(quick(TunedSVC, cv=SpySplitter(2)), {"C": [1]}, cv=3)
    KTLUPIClassifier("drop", classifier=search).fit(X, y, groups=GROUPS)
    assert [len(set(groups)) for groups in SpySplitter.log] == [10, 10, 10, 15]


def test_ridge_with_an_alpha_for_each_target_keeps_groups_whole():
    model = quick(KTLUPIClassifier, regressor=RidgeCV(alpha_per_target=True))
    first, _ = model.fit(X, y, X_priv=X_priv, groups=GROUPS).transfer_.estimators_
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in first.regressor.cv)


@pytest.mark.parametrize("cls", [cls for cls in PREDICTORS if "cv" in cls().get_params()])
@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), KFold(2)])
def test_lists_of_splits(cls, splitter):
    searching = {"imitation": [0, 1]} if cls is DistillationClassifier else {}
    model = fit(quick(cls, cv=list(splitter.split(X)), **searching), X, y)
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("owner", ["student", "distillation"])
def test_student_keeps_its_splitter(owner):
    cv = TimeSeriesSplit(2)
    params = {"student": quick(TunedSVC, cv=cv)} if owner == "student" else {"cv": cv}
    student = quick(DistillationClassifier, **params).fit(X, y, X_priv=X_priv).student_
    assert len(student.cv) == 2
    assert all(train.max() < test.min() for train, test in student.cv)


@pytest.mark.parametrize("cls", [cls for cls in LUPI if "priv_transformer" in cls().get_params()])
def test_priv_transformer_is_seeded(cls):
    model = quick(cls, priv_transformer=Nystroem(n_components=5))
    assert_array_equal(*(answers(model.fit(X, y, X_priv=X_priv), X) for _ in range(2)))


class Doubler(BaseEstimator):
    """Has no fit_transform, and no fitted attribute."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


def test_transformers_need_only_fit_and_transform():
    model = quick(KTLUPIClassifier)
    wrapped = make_pipeline(Doubler(), clone(model).set_params(priv_transformer=Doubler()))
    found, expected = (
        compare_privileged(m, X, y, X_priv=X_priv, cv=2, random_state=0) for m in (wrapped, model)
    )
    assert_allclose(list(found.scores.values()), list(expected.scores.values()))


@pytest.mark.parametrize(
    ("transformer", "expected"),
    [
        (StandardScaler(), False),
        (Doubler(), False),
        (IterativeImputer(Ridge()), False),
        (FrozenEstimator(SelectKBest(k=1).fit(X, y)), False),
        (TargetEncoder(), True),
        (PLSRegression(), True),
        (PLSSVD(), True),
        (SelectFromModel(Ridge()), True),
        (SequentialFeatureSelector(Ridge()), True),
        (make_pipeline(StandardScaler(), make_column_transformer((SelectKBest(), [0]))), True),
    ],
)
def test_tags_and_signatures_tell_which_transformers_need_labels(transformer, expected):
    assert needs_labels(transformer) == expected


def test_error_of_a_transformer_is_not_hidden_by_a_second_try():
    class Picky(Doubler):
        def fit(self, X, y=None):
            if len(X) > 40:
                raise ValueError("too many rows")
            return self

    few = np.where(np.arange(60) < 40, y, np.nan)
    with pytest.raises(ValueError, match="too many rows"):
        KTLUPIClassifier(priv_transformer=Picky()).fit(X, few, X_priv=X_priv)
    with pytest.raises(ValueError, match="too many rows"):
        compare_privileged(make_pipeline(Picky(), KTLUPIClassifier()), X, few, X_priv=X_priv)


class Vague(KNeighborsClassifier):
    def fit(self, X, y, **params):
        return super().fit(X, y)


def test_keyword_arguments_are_no_promise_of_weights():
    parts = [("knn", KNeighborsClassifier()), ("linear", LogisticRegression())]
    vote = VotingClassifier(parts, voting="soft")
    model = quick(SynergyClassifier, extra_estimators=[("vote", vote), ("vague", Vague())])
    assert model.fit(X, y, sample_weight=WEIGHTS).held_out_scores_["vote"] > -0.1
    with pytest.raises(ValueError, match="VotingClassifier takes no sample_weight"):
        KTLUPIClassifier("drop", classifier=vote).fit(X, y, sample_weight=WEIGHTS)
    with pytest.warns(UserWarning, match="Vague.fit does not name sample_weight"):
        KTLUPIClassifier("drop", classifier=Vague()).fit(X, y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("form", [pd.Index, np.array, tuple])
def test_categorical_features_in_any_form_get_the_raw_table(form):
    table = pd.DataFrame({"x": X[:, 0], "site": np.array(["a", "b"])[y]})
    own = HistGradientBoostingClassifier(max_iter=2, categorical_features=form(["site"]))
    model = quick(SynergyClassifier, extra_estimators=[("own", own)]).fit(table, y)
    assert model.estimators_["own"].is_categorical_.tolist() == [False, True]
