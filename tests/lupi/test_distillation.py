import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from problems.experiments import noisy_margin
from sidelearn import DistillationClassifier, TunedSVC
from sidelearn._base.rows import read_rows
from sidelearn._targets.classes import Classes
from sidelearn.lupi import _svm_student
from sidelearn.lupi._svm_student import score_svm_students
from sidelearn.svm._scaled import ScaledSVC
from tests.helpers import make_problem


@pytest.mark.parametrize("teacher_input", ["both", "privileged"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_student_learns_the_mix_of_labels_and_softened_held_out_probabilities(
    teacher_input, n_classes
):
    X, X_priv, y = make_problem(60, n_classes)
    model = DistillationClassifier(
        LogisticRegression(tol=1e-9),
        teacher=LogisticRegression(),
        teacher_input=teacher_input,
        temperature=2,
        imitation=0.7,
        cv=StratifiedKFold(6),
    ).fit(X, y, X_priv=X_priv)
    seen = np.c_[X, X_priv] if teacher_input == "both" else X_priv
    soft = np.sqrt(cross_val_predict(LogisticRegression(), seen, y, cv=6, method="predict_proba"))
    mix = 0.7 * soft / soft.sum(axis=1, keepdims=True) + 0.3 * np.eye(n_classes)[y]
    student = LogisticRegression(tol=1e-9)
    student.fit(np.tile(X, (n_classes, 1)), np.repeat(range(n_classes), 60), mix.T.ravel())
    assert_allclose(model.predict_proba(X), student.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("student", [None, KNeighborsClassifier()])
def test_no_imitation_is_the_plain_student(student):
    X, X_priv, y = make_problem()
    model = DistillationClassifier(student, imitation=0).fit(X, y, X_priv=X_priv)
    assert_allclose(model.predict_proba(X), (student or TunedSVC()).fit(X, y).predict_proba(X))


def test_a_noise_free_margin_helps():
    plain, distilled = np.mean([noisy_margin(seed) for seed in range(3)], axis=0)
    assert distilled < plain - 2


def test_models_without_probabilities_are_calibrated():
    X, X_priv, y = make_problem(60, 3)
    model = DistillationClassifier(SVC(), teacher=SVC(), imitation=1, temperature=1)
    assert model.fit(X, y, X_priv=X_priv).score(X, y) > 0.85


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"student": KNeighborsClassifier()}, "takes no sample_weight"),
        ({"imitation": 1.5}, "between 0 and 1"),
        ({"temperature": 0}, "temperature must be a positive"),
        ({"teacher_input": "X"}, "teacher_input must be one of"),
    ],
)
def test_bad_parameters(params, message):
    X, X_priv, y = make_problem()
    with pytest.raises(ValueError, match=message):
        DistillationClassifier(**params).fit(X, y, X_priv=X_priv)


def test_splits_from_a_generator():
    X, X_priv, y = make_problem()
    once, again = (
        DistillationClassifier(LogisticRegression(), teacher=LogisticRegression(), cv=cv).fit(
            X, y, X_priv=X_priv
        )
        for cv in (KFold(3).split(X), list(KFold(3).split(X)))
    )
    assert_allclose(once.predict_proba(X), again.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 4, 10])
def test_trial_students_score_as_libsvm_does_on_the_weighted_copies(n_classes):
    X, _, y = make_problem(60, n_classes)
    rows = read_rows(X, y, target=Classes())
    soft = np.random.default_rng(0).dirichlet(np.ones(n_classes), 40)
    (found,) = score_svm_students(
        TunedSVC(2, gamma=0.2, scale=False),
        [{"imitation": 0.3, "temperature": 1}],
        rows[np.arange(40)],
        soft,
        X[40:],
    )
    mix = 0.3 * soft + 0.7 * np.eye(n_classes)[y[:40]]
    svc = ScaledSVC(C=2, gamma=0.2, scale=False)
    svc.fit(np.tile(X[:40], (n_classes, 1)), np.repeat(range(n_classes), 40), mix.T.ravel())
    assert_allclose(found, svc.worst_decisions(X[40:]), atol=0.02)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_distilled_risks_match_the_prevalence_at_any_temperature(scoring):
    Z, labels = make_classification(3000, 12, n_informative=6, weights=[0.92], random_state=1)
    model = DistillationClassifier(
        LogisticRegression(),
        teacher=LogisticRegression(),
        temperature=[5, 8],
        imitation=1,
        scoring=scoring,
    ).fit(Z[:400, :8], labels[:400], X_priv=Z[:400, 8:])
    new = Z[400:, :8]
    assert model.student_.predict_proba(new)[:, 1].mean() > 2 * labels.mean()
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(labels[:400].mean(), abs=0.02)
    best = model.cv_results_["rank_test_score"].argmin()
    assert model.cv_results_["params"][best] == model.best_params_


def test_the_student_of_many_classes_is_the_svm_of_the_weighted_copies(monkeypatch):
    Z, y = make_blobs(120, 8, centers=12, cluster_std=4, random_state=0)
    X, X_priv = Z[:, :6], Z[:, 6:]
    model = DistillationClassifier(imitation=[0.5, 1], temperature=2, cv=3)
    direct = clone(model).fit(X, y, X_priv=X_priv)
    monkeypatch.setattr(_svm_student, "_MANY_CLASSES", 100)
    copied = clone(model).fit(X, y, X_priv=X_priv)

    assert type(direct.student_) is not type(copied.student_)
    assert direct.student_.best_params_ == pytest.approx(copied.student_.best_params_)
    assert_allclose(direct.predict_proba(X), copied.predict_proba(X), atol=0.01)
    assert direct.student_.best_estimator_.score(X, copied.predict(X)) > 0.9
