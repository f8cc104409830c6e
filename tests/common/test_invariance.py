"""What must not matter to a prediction does not, for every public estimator at its defaults."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import sidelearn
from tests.common.awkward import KINDS, make_awkward
from tests.estimators import ALL, ALL_SYNERGY, TWO_STAGE, slow_if_ensemble

TRANSFORMERS = [sidelearn.RandomHiddenLayer, sidelearn.KTLUPITransformer]
MODELS = [cls for cls in ALL if cls not in TRANSFORMERS]


def new(cls, seed=0):
    """Return the default estimator, with fewer folds where each is a whole blend."""
    options = {"cv": 2} if cls in ALL_SYNERGY + TWO_STAGE else {}
    return cls(random_state=seed, **options)


def cases():
    """Yield each estimator with each kind of data. The quick tests take one kind for each."""
    for position, cls in enumerate(MODELS):
        for k, kind in enumerate(KINDS):
            is_quick = k == position % len(KINDS)
            if is_quick or cls not in TWO_STAGE:
                marks = slow_if_ensemble(cls) if is_quick else [pytest.mark.slow]
                yield pytest.param(cls, kind, marks=marks, id=f"{cls.__name__}-{kind}")


def other_units(problem):
    units = 10.0 ** np.random.default_rng(0).uniform(-6, 6, problem.X.shape[1])
    return replace(problem.with_features(lambda X: X * units), X_priv=problem.X_priv * [1e4, 1e-3])


def offsets(problem):
    shifts = np.random.default_rng(0).integers(-1000, 1000, problem.X.shape[1])
    return replace(problem.with_features(lambda X: X + shifts), X_priv=problem.X_priv + 500)


def constant_columns(problem):
    constants = np.resize([0.0, 1.0, 7.3], 30)

    def padded(X):
        return np.insert(X, [0] * 20 + [2] * 10, constants, axis=1)

    return problem.with_features(padded)


def single_precision(problem):
    return problem.with_features(lambda X: X.astype(np.float32))


def as_pandas(problem):
    return problem.with_features(pd.DataFrame)


def as_polars(problem):
    return problem.with_features(pl.DataFrame)


def as_sparse(problem):
    return problem.with_features(sparse.csr_matrix)


def scaled_weights(problem):
    return replace(problem, weights=np.full(len(problem.y), 0.0037))


def whole_weights(problem):
    return replace(problem, weights=np.full(len(problem.y), 10))


CHANGES = [
    other_units,
    offsets,
    constant_columns,
    single_precision,
    as_pandas,
    as_polars,
    as_sparse,
    scaled_weights,
    whole_weights,
]


def assert_same(found, expected, change):
    """Allow for rounding, which can move a tree's split or a tied row, but only a little."""
    difference = np.abs(found - expected).mean() / expected.std()
    assert difference < 0.02, f"{change} moves the predictions by {difference:.3f} of their spread"


@pytest.mark.parametrize(("cls", "kind"), list(cases()))
def test_predictions_ignore_the_form_of_the_data(cls, kind):
    problem = make_awkward(kind, new(cls))
    problem = problem.with_features(lambda X: X.astype(np.float32).astype(np.float64))
    expected = problem.answers(new(cls))
    for change in CHANGES:
        assert_same(change(problem).answers(new(cls)), expected, change.__name__)

    if is_classifier(new(cls)):
        names = np.array(["well", "mild", "acute"])  # whose sorted order is the reverse
        found = replace(problem, y=names[problem.y]).answers(new(cls))
        assert_same(found[:, ::-1], expected, "renaming the classes")


@pytest.mark.parametrize(("cls", "kind"), list(cases()))
def test_row_order_moves_the_loss_no_more_than_a_seed(cls, kind):
    problem = make_awkward(kind, new(cls))
    by_seed = [problem.loss(new(cls, seed)) for seed in range(3)]
    for order in (np.argsort(problem.y, kind="stable"), np.argsort(problem.X[:, 0])):
        loss = problem.take(order).loss(new(cls))
        assert abs(loss - np.mean(by_seed)) < 2 * np.ptp(by_seed) + 0.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cls", [sidelearn.RandomHiddenLayer, sidelearn.TableEncoder])
def test_a_model_behind_a_transformer_ignores_the_form_of_the_data(cls, kind):
    def model():
        layer = sidelearn.RandomHiddenLayer(50, random_state=0)
        first = [] if cls is sidelearn.RandomHiddenLayer else [cls()]
        return make_pipeline(*first, layer, Ridge())

    problem = make_awkward(kind, model())
    expected = problem.answers(model())
    for change in CHANGES[:-2]:
        assert_allclose(change(problem).answers(model()), expected, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_transfer_ignores_the_form_of_the_data(kind):
    problem = make_awkward(kind, Ridge())
    problem = problem.with_features(lambda X: X.astype(np.float32).astype(np.float64))

    def distances(given):
        return pdist(given.answers(sidelearn.KTLUPITransformer()))

    expected = distances(problem)
    for change in CHANGES:
        assert_same(distances(change(problem)), expected, change.__name__)
