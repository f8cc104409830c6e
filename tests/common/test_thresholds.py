"""One more row, label or column never costs much, also where a limit changes the computation."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs

import sidelearn
from tests.common.awkward import Problem, make_awkward
from tests.common.test_invariance import new
from tests.estimators import CLASSIFIERS, ensembles_slow

# The estimator, and the last number of rows before its limit.
ROW_LIMITS = [
    (sidelearn.ELMRegressor, 1000),  # the dual form gives way to the primal
    (sidelearn.ELMRegressor, 2000),  # a sample gives the leave-one-out error
    (sidelearn.ELMClassifier, 2000),
    (sidelearn.TunedSVC, 3000),  # a sample is tuned on
    (sidelearn.SVMPlusClassifier, 600),
    (sidelearn.KTLUPIRegressor, 1000),
    (sidelearn.KTLUPIRegressor, 2000),  # the Nyström approximation
    (sidelearn.DistillationClassifier, 500),  # the student's grid shrinks
    (sidelearn.DistillationClassifier, 1000),
    (sidelearn.TELMClassifier, 44),  # 30 labels
    (sidelearn.TELMClassifier, 500),
    (sidelearn.TELMRegressor, 2000),
    (sidelearn.SynergyRegressor, 160),  # the kernels' Nyström approximation
    (sidelearn.SynergyRegressor, 199),  # boosting replaces the forest
    (sidelearn.SynergyClassifier, 199),
]


def losses_across(cls, n_rows, kind, seed):
    larger = make_awkward(kind, new(cls), n_rows + 1, seed)
    return larger.take(np.arange(n_rows)).loss(new(cls)), larger.loss(new(cls))


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "n_rows"), ROW_LIMITS)
def test_one_more_row_costs_little(cls, n_rows):
    kinds = ["heavy-tailed", "rare class" if is_classifier(new(cls)) else "skewed"]
    # Among 44 rows, any one moves the loss by about 0.08, so small samples are drawn several times.
    seeds = range(max(1, 300 // n_rows))
    losses = [losses_across(cls, n_rows, kind, seed) for kind in kinds for seed in seeds]
    before, after = np.mean(losses, axis=0)
    assert after < before + 0.05


@pytest.mark.parametrize("cls", [sidelearn.ELMClassifier, sidelearn.ELMRegressor])
def test_one_more_column_costs_an_elm_little(cls):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(600, 4))
    X = Z @ rng.normal(size=(4, 501)) + rng.normal(size=(600, 501))
    y = Z[:, 0] * Z[:, 1] + Z[:, 2]
    y = 1 * (y > 0) if is_classifier(new(cls)) else y
    problem = Problem(X[:300], None, y[:300], None, X[300:], y[300:])
    narrower = problem.with_features(lambda X: X[:, :500])
    assert problem.loss(new(cls)) < narrower.loss(new(cls)) + 0.05


@pytest.mark.parametrize("counts", [[1] * 6, [2, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 1], [4, 1] * 3])
@pytest.mark.parametrize("cls", ensembles_slow(CLASSIFIERS))
def test_a_handful_of_labels_finds_separate_classes(cls, counts):
    X, y = make_blobs(150, 30, centers=6, cluster_std=4, random_state=0)
    labeled = np.concatenate([np.flatnonzero(y == k)[:n] for k, n in enumerate(counts)])
    problem = Problem(X, X[:, :2] + X[:, 2:4], y, np.isin(np.arange(150), labeled), X, y)
    model = new(cls)
    if cls not in (sidelearn.TELMClassifier, sidelearn.TSVMClassifier):
        problem = problem.take(labeled)
    problem.fit(model)
    assert model.score(X, y) > 0.85
    assert model.predict_proba(X)[np.arange(150), y].mean() > 0.3
