"""What a user's regressor or semi-supervised model is given to learn from."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import GammaRegressor, Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVR

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    TELMClassifier,
    TELMRegressor,
    TSVMClassifier,
)
from tests.estimators import quick
from tests.helpers import make_problem

X, X_priv, labels = make_problem(90)
values = X[:, 0] + np.sin(X_priv[:, 0])
known = np.arange(90) % 3 > 0
few = np.where(known, labels, np.nan)


@pytest.mark.parametrize("cls", [KTLUPIRegressor, SKTLUPIRegressor])
@pytest.mark.parametrize("part", [SVR(tol=1e-9), KernelRidge(), make_pipeline(Lasso(0.1))])
def test_units_and_offsets_of_the_targets_do_not_matter(cls, part):
    model = cls(part, final_regressor=part, random_state=0).fit(X, values, X_priv=X_priv)
    expected, estimates = model.predict(X), model.predict_privileged(X)
    model.fit(X, 1e4 * values - 7e5, X_priv=X_priv * [1e-3, 1e3] + 273)
    assert_allclose((model.predict(X) + 7e5) / 1e4, expected, atol=1e-4)
    assert_allclose((model.predict_privileged(X) - 273) / [1e-3, 1e3], estimates, atol=1e-4)


def test_fitted_parts_predict_in_the_original_units_and_show_their_attributes():
    search = GridSearchCV(SVR(), {"C": [3]}, cv=2)
    model = KTLUPIRegressor("drop", final_regressor=search, scale=True).fit(X, 1000 * values)
    model = pickle.loads(pickle.dumps(model))
    Z = StandardScaler().fit_transform(X)
    expected = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    assert_allclose(
        model.final_regressor_.predict(Z), expected.fit(Z, 1000 * values).predict(Z), atol=5
    )
    assert model.best_params_ == model.final_regressor_.best_params_ == {"C": 3}


@pytest.mark.parametrize(
    "part",
    [
        GammaRegressor(tol=1e-9),
        HistGradientBoostingRegressor(loss="poisson", max_iter=5),
        TransformedTargetRegressor(Lasso(0.1), func=np.log, inverse_func=np.exp),
    ],
)
def test_a_model_of_positive_amounts_keeps_its_origin(part):
    amounts = np.exp(values / 3)
    model = KTLUPIRegressor("drop", final_regressor=part, scale=True).fit(X, 1000 * amounts)
    Z = StandardScaler().fit_transform(X)
    assert_allclose(model.predict(X), 1000 * part.fit(Z, amounts).predict(Z), rtol=1e-4)


def test_a_frozen_final_regressor_keeps_its_units():
    Z = StandardScaler().fit_transform(X)
    lasso = Lasso().fit(Z, 50 * values)
    model = KTLUPIRegressor("drop", final_regressor=FrozenEstimator(lasso), scale=True)
    assert_allclose(model.fit(X, 50 * values).predict(X), lasso.predict(Z))


@pytest.mark.parametrize("names", [[0, 1], [-1, 1], ["no", "yes"]])
@pytest.mark.parametrize(
    "part",
    [
        LabelSpreading(gamma=1),
        SelfTrainingClassifier(LogisticRegression()),
        quick(TELMClassifier),
        quick(TSVMClassifier),
    ],
)
def test_a_semi_supervised_classifier_is_fitted_as_it_would_be_alone(part, names):
    y = np.where(known, np.array(names, dtype=object)[labels], None)
    piped = make_pipeline(SelectKBest(k=2), "passthrough", part)
    model = KTLUPIClassifier("drop", classifier=piped, scale=False).fit(X, y)
    Z = SelectKBest(k=2).fit(X[known], labels[known]).transform(X)
    part.fit(Z, np.where(known, labels, -1))
    assert_allclose(model.predict_proba(X), part.predict_proba(Z), atol=1e-6)
    assert model.classes_.tolist() == names


@pytest.mark.parametrize(
    "cls", [KTLUPIClassifier, SKTLUPIClassifier, KTLUPIRegressor, SKTLUPIRegressor]
)
def test_each_rule_passes_on_every_unlabeled_row(cls):
    name = "classifier" if "Classifier" in cls.__name__ else "final_regressor"
    part = quick(TELMClassifier if name == "classifier" else TELMRegressor)
    model = cls(random_state=0, **{name: part}).fit(X, few, X_priv=X_priv)
    for k, rule in enumerate(getattr(model, "estimators_", [model])):
        given = few[getattr(model, "folds_", np.full(90, -1)) != k]
        found = getattr(rule, f"{name}_").transduction_
        assert_array_equal(found[~np.isnan(given)], given[~np.isnan(given)])
        assert np.mean(found[np.isnan(given)].round() == labels[~known]) > 0.85


def test_a_semi_supervised_transfer_gets_the_rows_that_were_not_measured():
    column = np.where(known, X_priv[:, 0], np.nan)
    model = quick(KTLUPIClassifier, regressor=quick(TELMRegressor), scale=False)
    found = model.fit(X, labels, X_priv=column).predict_privileged(X)[:, 0]
    assert_allclose(found, quick(TELMRegressor).fit(X, column).predict(X))


def test_weights_that_cannot_reach_label_spreading_are_refused():
    model = KTLUPIClassifier(classifier=LabelSpreading(), class_weight="balanced")
    with pytest.raises(ValueError, match="LabelSpreading takes no sample_weight"):
        model.fit(X, few, X_priv=X_priv)


@pytest.mark.parametrize(("imitation", "n_rows"), [(0, 90), (0.5, 2 * 75 + 15)])
def test_a_semi_supervised_student_gets_the_rows_without_a_soft_label(imitation, n_rows):
    priv = np.where(np.arange(90)[:, None] % 6 > 0, X_priv, np.nan)
    model = DistillationClassifier(
        quick(TELMClassifier), teacher=LogisticRegression(), temperature=1, imitation=imitation
    )
    assert len(model.fit(X, few, X_priv=priv).student_.transduction_) == n_rows
    assert model.score(X, labels) > 0.9


def test_a_semi_supervised_teacher_gets_the_unlabeled_rows():
    teacher = LabelSpreading(gamma=1)
    model = DistillationClassifier(
        LogisticRegression(tol=1e-9),
        teacher=teacher,
        teacher_input="privileged",
        temperature=1,
        imitation=1,
        keep_privileged=True,
    )
    model.fit(X, few, X_priv=X_priv)
    expected = teacher.fit(X_priv, np.where(known, labels, -1)).predict_proba(X_priv[~known])
    assert_allclose(model.teacher_proba_[~known], expected)


@pytest.mark.parametrize(
    ("cls", "part"),
    [
        (KTLUPIClassifier, "regressor"),
        (SKTLUPIRegressor, "regressor"),
        (KTLUPIRegressor, "final_regressor"),
        (SKTLUPIClassifier, "priv_transformer"),
        (DistillationClassifier, "student"),
    ],
)
def test_parameter_of_a_default_part_is_refused_with_the_remedy(cls, part):
    with pytest.raises(ValueError, match=f"Pass an estimator as {part}"):
        cls().set_params(**{f"{part}__alpha": 3})
    model = cls().set_params(**{f"{part}__alpha": 3, part: Lasso()})
    assert getattr(model, part).alpha == 3
