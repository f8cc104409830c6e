"""Near copies of a row are held out together, and whole weights count rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs

import sidelearn
from sidelearn._splitting.copies import find_copies
from sidelearn.model_selection import LabeledKFold, compare_privileged
from tests.estimators import quick

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 5))
y = X[:, 0] + rng.normal(size=60)
DOUBLED = {
    "rounded": np.r_[X, X.round(1)],
    "single precision": np.r_[X, X.astype(np.float32)],
    "rounded and scaled": 3.7 * np.r_[X, X.round(3)] + 0.123456789,
    "row numbers": np.c_[np.r_[X, X], rng.permutation(120)],
    "time stamps": np.c_[np.r_[X, X.round(3)], rng.random(120).cumsum()],
    "sparse": sparse.csr_matrix(np.r_[X, X.round(3)]),
    "table": pd.DataFrame(np.r_[X, X.round(2)], columns=list("abcde")).assign(
        site=["north", "south", None] * 40, ticket=[f"T{k}" for k in range(120)]
    ),
}


@pytest.mark.parametrize("change", DOUBLED)
def test_a_doubled_export_has_the_rows_of_the_original(change):
    targets = np.r_[y, y.round(2)]
    assert_array_equal(find_copies(DOUBLED[change], targets), np.tile(np.arange(60), 2))
    for train, test in LabeledKFold().split(DOUBLED[change], targets > 0):
        assert not np.isin(test % 60, train % 60).any()


@pytest.mark.parametrize("n_columns", [1, 2, 30])
@pytest.mark.parametrize("draw", [rng.normal, rng.lognormal, rng.standard_cauchy])
def test_separate_samples_are_no_copies(draw, n_columns):
    wards = np.eye(100)[np.arange(200) % 100]
    assert find_copies(np.c_[draw(size=(200, n_columns)), wards], np.arange(200) % 2) is None


@pytest.mark.parametrize("spread", [0.3, 0.02])
@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_tight_classes_are_no_copies(spread, decimals):
    rows, classes = make_blobs(160, n_features=8, centers=20, cluster_std=spread, random_state=0)
    folds = LabeledKFold().split(rows.round(decimals), classes)
    assert all(len(set(classes[train])) == 20 for train, _ in folds)


@pytest.mark.parametrize("error", [0, 1e-6, 0.01])
def test_replicates_of_a_design_are_no_copies(error):
    draw = np.random.default_rng(0).normal
    settings = np.repeat(draw(size=(25, 3)), 4, axis=0) + error * draw(size=(100, 3))
    responses = settings[:, 0] + np.tile([-0.3, -0.1, 0.1, 0.3], 25)
    assert find_copies(settings, responses) is None


@pytest.mark.parametrize("kind", ["classes", "numbers", "privileged"])
@pytest.mark.parametrize("cls", [sidelearn.KTLUPIRegressor, sidelearn.SynergyRegressor])
def test_whole_weights_of_single_samples_are_weights(cls, kind):
    draw = np.random.default_rng(0)
    rows = 1.0 * draw.integers(0, 3, (80, 3))
    targets = rows[:, 0] + draw.normal(size=80)
    targets = targets if kind == "numbers" else 1.0 * (targets > 1)
    priv = targets + draw.normal(size=80) if kind == "privileged" else rows[:, 1]
    weights = draw.integers(1, 3000, 80)
    whole, scaled = (
        quick(cls, **{"C": None} if cls is sidelearn.KTLUPIRegressor else {})
        .fit(rows, targets, X_priv=priv, sample_weight=w)
        .predict(rows)
        for w in (weights, weights / 1024)
    )
    assert_allclose(whole, scaled, atol=1e-6)


def test_intervals_keep_their_level_after_a_doubled_export():
    model = quick(sidelearn.SynergyRegressor).fit(DOUBLED["rounded"], np.tile(y, 2))
    new = np.random.default_rng(1).normal(size=(1000, 6))
    lower, upper = model.predict_interval(new[:, :5]).T
    truth = new[:, 0] + new[:, 5]
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.8


CELLS = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]], (2, 1))
OUTCOMES = np.repeat([0, 1], 6)
COUNTS = np.array([18, 2, 4, 15, 10, 1, 2, 18, 16, 5, 10, 19])
ROWS = np.repeat(np.arange(12), COUNTS)


@pytest.mark.parametrize(
    "name",
    ["SynergyClassifier", "SynergyRegressor", "SKTLUPIClassifier", "TunedSVC", "TELMClassifier"],
)
@pytest.mark.filterwarnings("ignore::sidelearn.exceptions.MissingPrivilegedWarning")
def test_a_frequency_table_gives_the_fit_of_its_rows(name):
    counted = quick(getattr(sidelearn, name)).fit(CELLS, OUTCOMES, sample_weight=COUNTS)
    written = quick(getattr(sidelearn, name)).fit(CELLS[ROWS], OUTCOMES[ROWS])
    method = "predict_proba" if hasattr(counted, "classes_") else "predict"
    assert_allclose(getattr(counted, method)(CELLS), getattr(written, method)(CELLS))
    for by_row in ("transduction_", "folds_"):
        assert len(getattr(counted, by_row, CELLS)) == 12


@pytest.mark.parametrize("factor", [1, 10_000])
def test_an_elm_finds_the_risks_of_a_frequency_table(factor):
    model = sidelearn.ELMRegressor(random_state=0).fit(CELLS, OUTCOMES, factor * COUNTS)
    assert_allclose(model.predict(CELLS[:6]), COUNTS[6:] / 20, atol=0.1)


def test_a_comparison_of_a_frequency_table_is_that_of_its_rows():
    model, priv = quick(sidelearn.KTLUPIClassifier), CELLS.sum(axis=1)
    options = {"cv": 3, "random_state": 0, "scoring": "neg_brier_score"}
    counted = compare_privileged(
        model, CELLS, OUTCOMES, X_priv=priv, sample_weight=COUNTS, **options
    )
    written = compare_privileged(model, CELLS[ROWS], OUTCOMES[ROWS], X_priv=priv[ROWS], **options)
    assert counted.intervals == written.intervals
    assert counted.by_subgroup(CELLS[:, 1]).gains == written.by_subgroup(CELLS[ROWS, 1]).gains
    assert_array_equal(counted.y, OUTCOMES)
    assert counted.calibration().slopes["lupi"].mean == pytest.approx(1, abs=0.5)
