"""A transductive teacher on the privileged view, and a student on the cheap one."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import normalize

from sidelearn import DistillationClassifier, SynergyClassifier, TELMClassifier
from sidelearn._learners.words import WordClassifier, solve_sparse_ridge
from sidelearn.model_selection import compare_privileged, compare_unlabeled
from tests.helpers import logistic_regression
from tests.lupi.test_privacy import parts

N_CLASSES = 6
N_POOL = 360

each = pytest.mark.parametrize("cls", [DistillationClassifier, SynergyClassifier])


@cache
def corpus():
    """Return word counts, an embedding and classes. Six of a text's nine words are its class's."""
    rng = np.random.default_rng(0)
    truth = np.arange(N_POOL + 240) % N_CLASSES
    own = 40 * truth[:, None] + rng.integers(40, size=(len(truth), 6))
    words = np.hstack([own, rng.integers(400, size=(len(truth), 3))])

    counts = np.array([np.bincount(row, minlength=400) for row in words])
    embedding = rng.normal(rng.normal(size=(N_CLASSES, 24))[truth])
    return sparse.csr_matrix(normalize(counts)), embedding, truth


def few_labels(per_class):
    truth = corpus()[2][:N_POOL]
    return np.where(np.arange(N_POOL) < per_class * N_CLASSES, truth, np.nan)


def fit(model, X, per_class, view):
    return model.fit(X[:N_POOL], few_labels(per_class), X_priv=view[:N_POOL])


def accuracy(model, X):
    return model.score(X[N_POOL:], corpus()[2][N_POOL:])


def logistic_accuracy(X, per_class):
    n_labels = per_class * N_CLASSES
    return accuracy(logistic_regression(100, tol=1e-4).fit(X[:n_labels], corpus()[2][:n_labels]), X)


@each
@pytest.mark.parametrize("per_class", [1, 3])
def test_the_student_learns_the_pool(cls, per_class):
    X, embedding, _ = corpus()
    model = fit(cls(random_state=0), X, per_class, embedding)
    assert accuracy(model, X) > 0.95 > logistic_accuracy(X, per_class) + 0.08


@each
@pytest.mark.parametrize("per_class", [1, 3])
@pytest.mark.parametrize("view", ["shuffled", "constant"])
def test_a_useless_view_does_no_harm(cls, per_class, view):
    X, embedding, _ = corpus()
    useless = np.ones((len(embedding), 2))
    if view == "shuffled":
        useless = np.random.default_rng(0).permutation(embedding)

    model = fit(cls(random_state=0), X, per_class, useless)
    assert accuracy(model, X) > logistic_accuracy(X, per_class) - 0.02


def test_a_view_that_x_predicts_but_that_is_blind_to_the_class_is_ignored():
    X, _, _ = corpus()
    style = np.random.default_rng(0).integers(N_CLASSES, size=X.shape[0])
    with_style = sparse.hstack([X, 0.2 * np.eye(N_CLASSES)[style]], format="csr")
    view = np.random.default_rng(1).normal(8 * np.eye(N_CLASSES)[style])

    model = fit(DistillationClassifier(random_state=0), with_style, 5, view)
    assert model.best_params_["imitation"] == 0


@each
def test_a_view_that_is_weaker_than_x_is_ignored(cls):
    _, embedding, _ = corpus()
    model = fit(cls(random_state=0), embedding, 1, embedding[:, :2])
    assert accuracy(model, embedding) > 0.9


@pytest.mark.parametrize("options", [{"scoring": "accuracy"}, {"cv": 2}])
def test_settings_of_the_search_do_not_turn_the_teaching_off(options):
    X, embedding, _ = corpus()
    assert accuracy(fit(DistillationClassifier(**options), X, 1, embedding), X) > 0.95


def test_a_heavy_label_does_not_sway_the_guesses():
    X, embedding, _ = corpus()
    y = few_labels(2)
    model = DistillationClassifier(random_state=0)
    model.fit(X[:N_POOL], y, X_priv=embedding[:N_POOL], sample_weight=np.where(y == 0, 10, 1))
    assert accuracy(model, X) > 0.95


def test_without_a_pool_a_few_labelled_texts_get_logistic_regression():
    X, embedding, truth = corpus()
    model = DistillationClassifier().fit(X[:12], truth[:12], X_priv=embedding[:12])
    assert accuracy(model, X) > logistic_accuracy(X, 2) - 0.02


def test_synergy_reads_the_words_of_raw_texts():
    X, embedding, _ = corpus()
    words = np.array([f"{a}o{b}e" for a, b in product("bcdfghjklmnpqrstvwxz", repeat=2)])
    texts = pd.DataFrame({"text": [" ".join(words[row.indices]) for row in X]})
    model = fit(SynergyClassifier(random_state=0), texts, 1, embedding)

    assert accuracy(model, texts) > 0.95
    assert "X_priv got 100.0%" in str(model.summary())
    stored = pickle.loads(pickle.dumps(model.compact()))
    assert_array_equal(stored.predict_proba(texts), model.predict_proba(texts))


def test_a_dense_table_gets_a_nonlinear_student():
    _, embedding, truth = corpus()
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, len(truth))
    radii = rng.normal(1 + truth // 3, 0.1)
    X = np.c_[radii * np.cos(angles), radii * np.sin(angles), rng.normal(truth % 3, 0.1)]
    assert accuracy(fit(DistillationClassifier(random_state=0), X, 1, embedding), X) > 0.9


def test_the_student_tells_only_the_guessed_classes():
    X, embedding, truth = corpus()
    centers = np.array([embedding[truth == k].mean(axis=0) for k in range(N_CLASSES)])[truth]
    views = [centers + np.random.default_rng(seed).normal(0, 0.3, centers.shape) for seed in (0, 1)]
    first, second = (fit(DistillationClassifier(random_state=0), X, 1, view) for view in views)

    assert_array_equal(first.student_.coef_, second.student_.coef_)
    assert not [part for part in parts(first, {}) if N_POOL in getattr(part, "shape", ())]


def test_own_teacher_and_student_are_fitted_once_and_twice(monkeypatch):
    calls = []
    for cls in (TELMClassifier, RidgeClassifier):

        def counted(self, *args, original=cls.fit, **kwargs):
            calls.append(type(self))
            return original(self, *args, **kwargs)

        monkeypatch.setattr(cls, "fit", counted)

    X, embedding, _ = corpus()
    model = DistillationClassifier(
        RidgeClassifier(),
        teacher=TELMClassifier(),
        teacher_input="privileged",
        keep_privileged=True,
        random_state=0,
    )
    assert accuracy(fit(model, X, 1, embedding), X) > 0.95
    assert calls == [TELMClassifier, RidgeClassifier, RidgeClassifier]
    assert_allclose(model.teacher_proba_.sum(axis=1), 1)


def test_rows_without_privileged_values_are_not_taught():
    X, embedding, _ = corpus()
    partial = embedding.copy()
    partial[250:] = np.nan
    model = fit(DistillationClassifier(random_state=0), X, 1, partial)

    alone = DistillationClassifier(random_state=0)
    alone.fit(X[:250], few_labels(1)[:250], X_priv=embedding[:250])
    assert_allclose(model.predict_proba(X), alone.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize("compare", [compare_privileged, compare_unlabeled])
def test_the_comparisons_show_the_gain(compare):
    X, embedding, _ = corpus()
    model = DistillationClassifier(random_state=0)
    options = {"cv": 4, "scoring": "neg_brier_score"}
    result = compare(model, X[:N_POOL], few_labels(4), X_priv=embedding[:N_POOL], **options)
    assert " help" in str(result).splitlines()[-1]
    assert "No evidence" not in str(result)


def test_sparse_ridge_is_scikit_learns():
    X, embedding, _ = corpus()
    weights = np.linspace(0.5, 2, X.shape[0])
    coef, intercept = solve_sparse_ridge(X, embedding, weights, ridge=2.0)
    expected = Ridge(2.0).fit(X.toarray(), embedding, weights)
    assert_allclose(coef, expected.coef_.T, atol=0.01)
    assert_allclose(intercept, expected.intercept_, atol=0.01)


@pytest.mark.parametrize("loss", ["squared", "log"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_words_unit_and_storage_do_not_matter(loss, n_classes):
    X, _, truth = corpus()
    y = truth[:120] % n_classes
    model = WordClassifier(loss).fit(X[:120], y)
    other = WordClassifier(loss).fit(1000 * X[:120].toarray(), y)
    assert model.score(X, truth % n_classes) > 0.85
    assert_allclose(other.predict_proba(1000 * X), model.predict_proba(X), atol=0.01)
