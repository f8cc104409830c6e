"""Rows that have X_priv but no label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from sidelearn import (
    DistillationClassifier,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SVMPlusClassifier,
)
from sidelearn.model_selection import LabeledKFold
from tests.estimators import (
    NUMERIC,
    PREDICTORS,
    TEACH_UNLABELED,
    answers,
    ensembles_slow,
    quick,
    target_for,
)
from tests.helpers import SpyRegressor, make_problem

each = pytest.mark.parametrize("cls", TEACH_UNLABELED)
X, X_priv, truth = make_problem(90)
known = np.arange(90) < 45
y = np.where(known, truth, np.nan)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [cls for cls in TEACH_UNLABELED if cls in PREDICTORS])
def test_they_help_where_only_the_privileged_column_shows_the_direction(cls):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1300, 30))
    margin = rows.sum(axis=1) / np.sqrt(30)
    target = 1.0 * (margin > 0)
    partial = np.where(np.arange(300) < 30, target[:300], np.nan)
    teacher = (
        {"teacher_input": "privileged", "imitation": [0, 1]}
        if cls is DistillationClassifier
        else {}
    )
    few, many = (
        cls(random_state=0, **teacher).fit(rows[:n], partial[:n], X_priv=margin[:n])
        for n in (30, 300)
    )
    errors = [np.mean(np.round(model.predict(rows[300:])) != target[300:]) for model in (few, many)]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("cls", [KTLUPIClassifier, KTLUPIRegressor, SKTLUPIClassifier])
def test_transfer_learns_from_them_and_the_final_model_does_not(cls):
    rows = np.c_[np.arange(90), X]
    final = (
        {"final_regressor": SpyRegressor()}
        if cls is KTLUPIRegressor
        else {"classifier": KNeighborsClassifier()}
    )
    model = cls(SpyRegressor(), scale=False, guards=False, **final).fit(rows, y, X_priv=rows[:, 0])
    for rule in getattr(model, "estimators_", [model]):
        assert set(rule.transfer_.estimators_[0].y_) >= set(range(45, 90))
        seen = rule.final_regressor_.X_ if cls is KTLUPIRegressor else rule.classifier_._fit_X
        assert seen[:, 0].max() < 45


def test_student_gets_the_soft_labels_of_a_teacher_of_all_labeled_rows():
    student, teacher = LogisticRegression(tol=1e-9), LogisticRegression()
    model = DistillationClassifier(
        student,
        teacher=teacher,
        teacher_input="privileged",
        imitation=0.6,
        temperature=1,
        cv=StratifiedKFold(6),
    ).fit(X, y, X_priv=X_priv)
    soft = teacher.fit(X_priv[known], y[known]).predict_proba(X_priv)
    soft[known] = cross_val_predict(teacher, X_priv[known], y[known], cv=6, method="predict_proba")
    mix = 0.6 * soft + 0.4 * np.eye(2)[truth] * known[:, None]
    student.fit(np.tile(X, (2, 1)), np.repeat([0, 1], 90), mix.T.ravel())
    assert_allclose(model.predict_proba(X), student.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("cls", [cls for cls in TEACH_UNLABELED if cls in NUMERIC])
def test_without_privileged_values_they_change_nothing(cls):
    priv = np.where(known[:, None], X_priv, np.nan)
    plain = {"teacher": LogisticRegression()} if cls is DistillationClassifier else {}
    assert_allclose(
        answers(quick(cls, **plain).fit(X, y, X_priv=priv), X),
        answers(quick(cls, **plain).fit(X[known], y[known], X_priv=priv[known]), X),
        atol=1e-6,
    )


@pytest.mark.parametrize("cls", ensembles_slow(TEACH_UNLABELED))
def test_search_over_a_pipeline_and_score(cls, routing):
    pipeline = Pipeline([("scale", StandardScaler()), ("lupi", quick(cls))])
    search = GridSearchCV(pipeline, {"lupi__cv": [3]}, cv=LabeledKFold(3), error_score="raise")
    partial, whole = (target_for(cls(), values) for values in (y, truth))
    search.fit(X, partial, **{"X_priv" if routing else "lupi__X_priv": X_priv})
    assert search.best_score_ > 0.6
    assert search.score(X, partial) == pytest.approx(search.score(X[known], whole[known]))


@pytest.mark.parametrize("cls", [KTLUPIClassifier, SKTLUPIClassifier, DistillationClassifier])
def test_spellings_of_a_missing_label(cls):
    expected = quick(cls).fit(X, y, X_priv=X_priv).predict_proba(X)
    for names, dtype in [(["a", "b"], "string"), (["a", "b"], object), ([-1, 1], "Int64")]:
        labels = pd.Series(np.array(names)[truth], dtype=dtype).mask(~known)
        model = quick(cls).fit(X, labels, X_priv=X_priv)
        assert model.classes_.tolist() == names
        assert_allclose(model.predict_proba(X), expected)
    as_text = quick(cls, unlabeled="nan").fit(X, y.astype(str), X_priv=X_priv)
    assert_allclose(as_text.predict_proba(X), expected)


def test_priv_transformer_that_needs_labels():
    stage = np.where(truth, "late", "early")[:, None]
    model = quick(KTLUPIClassifier, priv_transformer=TargetEncoder()).fit(X, y, X_priv=stage)
    assert min(model.transfer_scores_.values()) > 0.5


def test_svm_plus_names_the_estimators_that_take_them():
    with pytest.raises(ValueError, match="KTLUPIClassifier, SKTLUPIClassifier or DistillationCl"):
        SVMPlusClassifier().fit(X, y, X_priv=X_priv)
