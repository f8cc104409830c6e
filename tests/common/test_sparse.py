"""Wide sparse rows stay sparse, and give the model that their dense copy gives."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import sidelearn
from problems.words import word_counts
from sidelearn._learners import ridge
from sidelearn._solvers.kernels import squared_distances
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._validation import features
from tests.common.test_resources import peak_megabytes, python
from tests.estimators import answers, fit, quick

KERNEL_MODELS = [
    sidelearn.TunedSVC,
    sidelearn.KTLUPIClassifier,
    sidelearn.SKTLUPIClassifier,
    sidelearn.KTLUPIRegressor,
    sidelearn.SKTLUPIRegressor,
    sidelearn.SVMPlusClassifier,
    sidelearn.DistillationClassifier,
    sidelearn.TSVMClassifier,
]
each = pytest.mark.parametrize("cls", KERNEL_MODELS)
WORDS, X_priv, y = word_counts(80, 2000)
rng = np.random.default_rng(0)
# Beside the counts: a full column far from 0, and a thin one of both signs.
X = sparse.hstack(
    [WORDS, np.c_[50 + rng.normal(size=80), rng.normal(size=80) * (np.arange(80) < 3)]], "csr"
)


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(features, "_MIN_SPARSE_CELLS", 0)


def assert_same_as_dense(make, labels=y, **params):
    before = X.copy()
    model, dense = (
        fit(make(), A[:60], labels[:60], X_priv[:60], **params) for A in (X, X.toarray())
    )
    assert model._fitted_sparse_
    expected = answers(dense, X[60:])
    for rows in (X[60:], sparse.coo_array(X[60:]), X[60:].toarray()):
        assert_allclose(answers(pickle.loads(pickle.dumps(model)), rows), expected, atol=5e-3)
    assert_allclose(answers(model, X[60:61]), expected[:1], atol=5e-3)
    assert_array_equal(X.data, before.data)


@each
@pytest.mark.usefixtures("small_is_large")
def test_default_model_equals_the_dense_one(cls):
    assert_same_as_dense(lambda: cls(random_state=0), sample_weight=np.arange(60) % 4)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (sidelearn.TunedSVC, {"scale": True}),
        (sidelearn.TunedSVC, {"scale": False}),
        (sidelearn.KTLUPIClassifier, {"regressor": "kernel_ridge"}),
        (sidelearn.KTLUPIClassifier, {"regressor": "linear"}),
        (sidelearn.KTLUPIClassifier, {"classifier": LogisticRegression(tol=1e-8, max_iter=999)}),
        (sidelearn.TSVMClassifier, {"kernel": "linear"}),
        (sidelearn.SVMPlusClassifier, {"loss": "hinge"}),
    ],
)
def test_other_settings_and_three_classes(cls, params):
    labels = np.digitize(X_priv[:, 0], [-0.5, 0.5])
    assert_same_as_dense(lambda: cls(random_state=0, **params), labels)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(
    "cls", [sidelearn.KTLUPIClassifier, sidelearn.DistillationClassifier, sidelearn.TSVMClassifier]
)
def test_unlabeled_rows(cls):
    assert_same_as_dense(lambda: cls(random_state=0), np.where(np.arange(80) < 40, y, np.nan))


@each
def test_no_dense_copy_is_made(cls):
    wide = sparse.hstack([WORDS, sparse.csr_matrix((80, 300_000))], "csr")
    model = quick(cls, gamma=1e-3) if "gamma" in cls().get_params() else quick(cls)
    assert peak_megabytes(lambda: fit(model, wide, y, X_priv).predict(wide)) < 120  # one takes 184


def test_scaling_and_distances_equal_the_dense_ones():
    weights = np.arange(80.0) % 3
    scaled = RobustScaler().fit(X, weights).transform(X)
    expected = RobustScaler().fit(X.toarray(), weights).transform(X.toarray())
    assert_allclose(scaled.toarray(), expected, atol=1e-12)
    assert_allclose(squared_distances(scaled), cdist(expected, expected, "sqeuclidean"), atol=1e-9)


@pytest.mark.parametrize(("n_columns", "max_rows"), [(40, 2000), (2000, 2000), (2000, 50)])
def test_ridge_equals_scikit_learns(n_columns, max_rows, monkeypatch):
    monkeypatch.setattr(ridge, "_MAX_TUNING_ROWS", max_rows)
    rows, weights = WORDS[:, :n_columns], 1.0 + np.arange(80) % 3
    model = ridge.TunedRidge(clip=False).fit(rows, X_priv, weights)
    expected = Ridge(model.alpha_).fit(rows.toarray(), X_priv, weights)
    assert_allclose(model.predict(rows), expected.predict(rows.toarray()), atol=1e-5)


@pytest.mark.usefixtures("small_is_large")
def test_a_child_that_needs_dense_rows_gets_them():
    model = sidelearn.KTLUPIClassifier(classifier=GaussianNB())
    found, expected = (answers(fit(model, A, y, X_priv), A) for A in (X, X.toarray()))
    assert_allclose(found, expected)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_dense_copy_that_cannot_fit_is_refused_under_a_memory_cap():
    output, _ = python("""
        import resource
        import numpy as np
        from scipy import sparse
        from sklearn.naive_bayes import GaussianNB
        from sidelearn import KTLUPIClassifier
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
        y = np.arange(5000) % 2
        try:
            KTLUPIClassifier(classifier=GaussianNB()).fit(sparse.eye(5000, 100_000), y, X_priv=y)
        except MemoryError as error:
            print(error)
    """).communicate()
    for words in ("5,000 x 100,000", "GiB", "TruncatedSVD", "classifier=GaussianNB"):
        assert words in output


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_an_unsorted_read_only_matrix_is_left_alone(dtype):
    rows = WORDS.astype(dtype)[:, ::-1]
    assert not rows.has_sorted_indices
    for part in (rows.data, rows.indices, rows.indptr):
        part.setflags(write=False)
    found, expected = (answers(fit(quick(sidelearn.TunedSVC), A, y), A) for A in (rows, WORDS))
    assert_allclose(found, expected, atol=1e-3)
