import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine, make_blobs, make_classification
from sklearn.metrics import fbeta_score, get_scorer, hinge_loss, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from problems.files import PAPER_GRID, PAPER_SETS, load_paper_set
from sidelearn import TunedSVC
from sidelearn._base.rows import read_rows
from sidelearn._base.search import Search
from sidelearn._targets.classes import Classes
from sidelearn.svm import _tuned
from sidelearn.svm._grid import held_out_scores
from sidelearn.svm._scaled import ScaledSVC
from tests.helpers import make_problem

GRID = {"C": [10, 0.3, 1], "gamma": [0.5, 0.02]}


def assert_same_search(ours, theirs, atol=0.01):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=atol
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER_SETS)
def test_cells_match_grid_search_on_the_papers_data(name, data_folder):
    X, _, y = load_paper_set(name, data_folder)
    grid = {"C": PAPER_GRID["C"][::2], "gamma": PAPER_GRID["gamma"][::3]}
    cv = StratifiedKFold(6)  # these rows are in order, so a mere number would shuffle them
    assert_same_search(
        TunedSVC(**grid, scale=False, cv=cv).fit(X, y), GridSearchCV(SVC(), grid, cv=cv).fit(X, y)
    )


@pytest.mark.parametrize(
    "scoring",
    ["accuracy", "roc_auc", "average_precision", "f1_macro", make_scorer(fbeta_score, beta=2)],
)
def test_any_scoring_matches_grid_search(scoring):
    X, _, y = make_problem(90)
    X[:, 0] /= 3
    ours = TunedSVC(**GRID, scale=False, scoring=scoring, cv=StratifiedKFold(6)).fit(X, y)
    assert_same_search(ours, GridSearchCV(SVC(), GRID, cv=6, scoring=scoring).fit(X, y))


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(3, test_size=0.3, random_state=0),
        PredefinedSplit(np.arange(90) % 4 - 1),
        [(np.arange(50), np.arange(50, 90))],
    ],
)
def test_any_cv_matches_grid_search(cv):
    X, _, y = make_problem(90)
    ours = TunedSVC(**GRID, scale=False, cv=cv).fit(X, y)
    assert_same_search(ours, GridSearchCV(SVC(), GRID, cv=cv).fit(X, y))


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_multiclass_cells_match_grid_search(load):
    X, y = load(return_X_y=True)
    ours = TunedSVC(**GRID, cv=StratifiedKFold(6)).fit(X, y)
    assert_same_search(ours, GridSearchCV(SVC(), GRID, cv=6).fit(scale(X), y))


def test_groups_reach_the_splitter():
    X, _, y = make_problem(90)
    groups, cv = np.arange(90) // 9, GroupKFold(3)
    ours = TunedSVC(**GRID, scale=False, cv=cv).fit(X, y, groups=groups)
    assert_same_search(ours, GridSearchCV(SVC(), GRID, cv=cv).fit(X, y, groups=groups))


def test_near_copies_of_a_row_leak_only_if_declared_separate():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(40, 5)), (3, 1)), np.tile(np.arange(40) % 2, 3)
    X += 1e-4 * rng.normal(size=X.shape)
    assert TunedSVC().fit(X, y, groups=np.arange(120)).best_score_ > 0.95
    assert TunedSVC().fit(X, y).best_score_ < 0.75
    assert TunedSVC().fit(X, y, groups=np.arange(120) % 40).best_score_ < 0.75


def test_weights_reach_the_loss_the_score_and_the_hinge():
    X, _, y = make_problem(80)
    X[:, 0] /= 3
    weights, class_weight = np.random.default_rng(0).uniform(0.1, 3, 80), {0: 1, 1: 4}
    model = TunedSVC(1, gamma=0.1, scale=False, class_weight=class_weight, cv=StratifiedKFold(6))
    model.fit(X, y, weights)
    scores, hinges = [], []
    for train, test in StratifiedKFold(6).split(X, y):
        svc = SVC(gamma=0.1, class_weight=class_weight).fit(X[train], y[train], weights[train])
        total = weights[test] * (1 + 3 * y[test])
        scores.append(svc.score(X[test], y[test], total))
        hinges.append(hinge_loss(y[test], svc.decision_function(X[test]), sample_weight=total))
    assert model.best_score_ == pytest.approx(np.mean(scores))
    assert model.cv_results_["mean_test_hinge"][0] == pytest.approx(np.mean(hinges), abs=1e-3)


def test_probabilities_are_platts():
    X, _, y = make_problem(80)
    reference = CalibratedClassifierCV(SVC(C=2, gamma=0.2), cv=6, ensemble=False).fit(X, y)
    model = TunedSVC(2, gamma=0.2, scale=False, cv=StratifiedKFold(6)).fit(X, y)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=2e-3)


def test_class_scores_are_libsvms_worst_pairwise_decisions():
    X, _, y = make_problem(80, 4)
    model = TunedSVC(scale=False).fit(X, y)
    pairs = np.full((80, 4, 4), np.inf)
    upper = np.triu_indices(4, 1)
    decisions = model.best_estimator_.set_params(decision_function_shape="ovo").decision_function(X)
    pairs[:, *upper], pairs[:, *upper[::-1]] = decisions, -decisions
    assert_allclose(model._scores(X), pairs.min(axis=2), atol=1e-9)


def test_ties_go_to_hinge_loss_then_the_smallest_C_whatever_the_order():
    X, _, y = make_problem(24)
    X[:, 0] += 10 * (1 - y)
    for Cs in ([0.5, 1e3, 1e4], [1e4, 1e3, 0.5]):
        model = TunedSVC(Cs, gamma=0.01).fit(X, y)
        assert_array_equal(model.cv_results_["mean_test_score"], 1)
        assert model.best_params_["C"] == 1e3


def test_default_grid_follows_the_scale_of_the_data():
    X, _, y = make_problem()
    small, large = (TunedSVC(scale=False).fit(X * unit, y) for unit in (1e-4, 1e4))
    assert_allclose(small.predict_proba(X * 1e-4), large.predict_proba(X * 1e4), atol=2e-3)


def test_default_grid_resolves_a_fine_pattern():
    X = np.random.default_rng(0).uniform(0, 5, (1600, 2))
    y = X.astype(int).sum(axis=1) % 2
    assert TunedSVC().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.85


def test_class_of_weight_zero_gets_probability_zero():
    X, _, y = make_problem(60, 3)
    model = TunedSVC().fit(X, y, sample_weight=y != 1)
    assert not model.predict_proba(X)[:, 1].any()
    assert model.score(X[y != 1], y[y != 1]) > 0.9


def test_large_data_is_tuned_on_a_sample_that_keeps_rare_classes(monkeypatch):
    monkeypatch.setattr(_tuned, "MAX_TUNING_ROWS", 100)
    X, _, y = make_problem(1000)
    X[:6], y[:6] = X[:6] / 10 + 8, 2
    model = TunedSVC().fit(X, y)
    assert model.best_estimator_.shape_fit_ == X.shape
    assert_array_equal(model.predict(X[:6]), 2)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"C": 0}, "C must be a positive"),
        ({"C": []}, "C must be a positive"),
        ({"gamma": "scale"}, "gamma must be a positive"),
        ({"cv": 1}, "cv must be an integer of at least 2"),
        ({"cv": "five"}, "cv must be a number of folds"),
        ({"scoring": ["f1"]}, "scoring must be one metric"),
        ({"class_weight": {5: 2}}, r"class_weight names \[5\]"),
        ({"class_weight": {0: 0}}, "only one class"),
    ],
)
def test_bad_parameters(params, message):
    X, _, y = make_problem(20)
    with pytest.raises(ValueError, match=message):
        TunedSVC(**params).fit(X, y)


def test_class_within_one_group_warns():
    X, _, _ = make_problem()
    with pytest.warns(UserWarning, match="optimistic"):
        TunedSVC().fit(X, np.arange(60) < 5, groups=np.arange(60) // 5)


def test_many_classes_score_as_libsvms_pairs_do_on_each_fold():
    X, y = make_blobs(96, 3, centers=12, cluster_std=3, random_state=0)
    weights = 1.0 + np.arange(96) % 3
    search = Search.plan(read_rows(X, y, target=Classes(), sample_weight=weights, cv=3), 100)
    found = held_out_scores(search, np.array([5, 0.5]), np.array([0.05]))
    for (train, test), scores in zip(search.splits, found, strict=True):
        for C, of_C in zip([5, 0.5], scores, strict=True):
            svc = ScaledSVC(C=C, gamma=0.05, scale=False).fit(X[train], y[train], weights[train])
            assert_allclose(of_C, svc.worst_decisions(X[test]), atol=0.02)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match=r"1,001 classes.*at most 1,000.*regressor"):
        TunedSVC().fit(np.arange(2002.0)[:, None], np.arange(2002) // 2)


def test_robust_scale_reproduces_the_default_from_its_best_params():
    X, _, y = make_problem()
    tuned = TunedSVC().fit(X, y)
    fixed = TunedSVC(**tuned.best_params_, scale="robust").fit(X, y)
    assert_allclose(fixed.predict_proba(X), tuned.predict_proba(X), atol=1e-3)


def test_hinge_scoring_equals_scikit_learns_metric():
    X, y = make_classification(80, 5, random_state=0)
    grid = {"C": [0.1, 10], "gamma": [0.05, 1]}
    cv = StratifiedKFold(4)
    ours = TunedSVC(**grid, cv=cv, scoring="neg_hinge_loss", scale=False).fit(X, y)
    scorer = make_scorer(hinge_loss, greater_is_better=False, response_method="decision_function")
    theirs = GridSearchCV(SVC(), grid, cv=cv, scoring=scorer).fit(X, y)
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (ours, theirs)), atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_default_choice_has_the_least_brier_score_among_adjacent_cells(n_classes):
    X, y = make_classification(90, 6, n_informative=4, n_classes=n_classes, random_state=1)
    model = TunedSVC().fit(X, y)
    Cs, gammas = (np.unique(model.cv_results_[f"param_{name}"]) for name in ("C", "gamma"))
    scored = TunedSVC(scoring="neg_brier_score").fit(X, y).cv_results_["mean_test_score"]
    padded = np.pad(scored.reshape(len(Cs), len(gammas)), 1, mode="edge")
    means = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).mean(axis=(2, 3))
    row, column = np.unravel_index(means.argmax(), means.shape)
    assert model.best_params_ == {"C": Cs[row], "gamma": gammas[column]}
    accuracy = TunedSVC(scoring="accuracy").fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(model.cv_results_["mean_test_score"], accuracy)


def named(X):
    return pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize("scale", ["auto", True, False])
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, sparse.csr_array, named])
def test_best_estimator_reads_the_rows_that_the_search_does(container, scale):
    X, _, y = make_problem(60, 3)
    X = X * [100, 1, 10, 1000] + 500
    model = TunedSVC(scale=scale).fit(container(X), y)
    scaled = model.scaler_.transform(X)
    reference = SVC(**model.best_params_).fit(scaled, y)
    for best in (model.best_estimator_, clone(model.best_estimator_).fit(container(X), y)):
        assert_array_equal(best.predict(container(X)), reference.predict(scaled))
        assert_allclose(best.decision_function(container(X)), reference.decision_function(scaled))
        assert_allclose(best.support_vectors_, reference.support_vectors_)


def test_best_estimator_checks_the_column_names():
    X, _, y = make_problem()
    with pytest.raises(ValueError, match="feature names"):
        TunedSVC().fit(named(X), y).best_estimator_.predict(named(X).iloc[:, ::-1])


def test_best_estimator_of_format_3_reads_raw_rows_too():
    X, _, y = make_problem()
    X = 100 * X + 500
    state = TunedSVC().fit(X, y).__getstate__()
    scaled = state["scaler_"].transform(X)
    plain = SVC(**state["best_params_"]).fit(scaled, y)
    model = TunedSVC()
    model.__setstate__(state | {"best_estimator_": plain, "_sidelearn_format": 3})
    assert_allclose(model.best_estimator_.decision_function(X), plain.decision_function(scaled))


@pytest.mark.parametrize("scoring", ["f1", "matthews_corrcoef", "roc_auc", "precision"])
def test_metric_of_many_rows_is_pooled_over_tiny_folds(scoring):
    X, _, y = make_problem(24)
    X[:, 0] /= 2
    method = "decision_function" if scoring == "roc_auc" else "predict"
    held_out = cross_val_predict(SVC(gamma=0.1), X, y, cv=LeaveOneOut(), method=method)
    model = TunedSVC(1, gamma=0.1, cv=LeaveOneOut(), scoring=scoring, scale=False).fit(X, y)
    assert model.best_score_ == pytest.approx(get_scorer(scoring)._score_func(y, held_out))


@pytest.mark.filterwarnings("ignore:The number of unique classes")  # from SVC itself
@pytest.mark.parametrize(
    ("n_classes", "counts"),
    [(25, [15]), (25, [5, 3, 2]), (8, [15]), (2, [3])],
)
def test_more_labels_of_some_classes_do_not_swallow_the_classes_of_one_label(n_classes, counts):
    X, y = make_blobs(40 * n_classes, 100, centers=n_classes, cluster_std=9, random_state=3)

    def accuracy(first_counts, seed):
        rng = np.random.default_rng(seed)
        sizes = first_counts + [1] * (n_classes - len(first_counts))
        parts = [rng.permutation(np.flatnonzero(y == k))[:size] for k, size in enumerate(sizes)]
        labeled = np.concatenate(parts)
        others = np.setdiff1d(np.arange(len(y)), labeled)
        return TunedSVC().fit(X[labeled], y[labeled]).score(X[others], y[others])

    with_more = np.mean([accuracy(counts, seed) for seed in range(5)])
    with_one_each = np.mean([accuracy([], seed) for seed in range(5)])
    assert with_more > with_one_each - 0.03
