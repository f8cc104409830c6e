"""Offsets, huge values and singular systems."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_moons

from sidelearn import ELMRegressor, KTLUPIRegressor, SVMPlusClassifier
from tests.estimators import (
    ALL,
    CLASSIFIERS,
    LUPI,
    NUMERIC,
    PREDICTORS,
    TAKE_PRIVILEGED,
    TAKE_UNLABELED,
    answers,
    fit,
    quick,
)
from tests.helpers import make_problem

X, X_priv, y = make_problem(160)
REGRESSORS = [cls for cls in PREDICTORS if cls not in CLASSIFIERS]


@pytest.mark.parametrize("cls", REGRESSORS)
def test_offset_of_the_target_only_shifts_the_predictions(cls):
    target = np.where(np.arange(160) < 60, X[:, 0], np.nan) if cls in TAKE_UNLABELED else X[:, 0]
    plain, shifted = (fit(quick(cls), X, target + offset).predict(X) for offset in (0, 1.7e9))
    assert_allclose(shifted - 1.7e9, plain, atol=1e-3)


def test_offset_in_single_precision_and_in_a_stream():
    rows = make_problem(6000)[0].astype(np.float32)
    target = 1e9 + rows[:, 0].astype(float)
    model = ELMRegressor(50, random_state=0).fit(rows[:3000], target[:3000])
    assert model.partial_fit(rows[3000:], target[3000:]).score(rows, target) > 0.98


@pytest.mark.parametrize("cls", TAKE_UNLABELED)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_wild_cell_in_an_unlabeled_row_changes_no_other_row(cls, container):
    rows, labels = make_moons(150, noise=0.08, random_state=0)
    labels = np.where(np.arange(150) < 40, labels, np.nan)
    clean = quick(cls).fit(container(rows[:-1]), labels[:-1])
    rows[-1, 0] = 9999
    assert_allclose(quick(cls).fit(container(rows), labels).transduction_[:-1], clean.transduction_)


@pytest.mark.parametrize("cls", ALL)
def test_float32_column_constant_up_to_rounding_is_ignored(cls):
    shares = np.random.default_rng(0).random((160, 5), dtype=np.float32)
    totals = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(totals) > 0
    model = fit(quick(cls), np.c_[X, totals], y)
    assert_allclose(*(answers(model, np.c_[X, np.full(160, v)]) for v in (1, 1.0001)), atol=1e-9)


@pytest.mark.parametrize("cls", [cls for cls in LUPI if "scale" in cls().get_params()])
def test_huge_privileged_column_without_scaling(cls):
    model = quick(cls, scale=False).fit(X[:80], y[:80], X_priv=1e30 * np.exp(3 * X[:80, 1]))
    assert np.mean(np.round(model.predict(X[80:])) == y[80:]) > 0.85


def test_least_squares_resolves_two_close_timestamps():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + 3e8 * rng.random(60), 100 * rng.random(60)
    rows = np.c_[start, start + length]
    model = KTLUPIRegressor("linear").fit(rows, length, X_priv=length)
    assert_allclose(model.predict_privileged(rows)[:, 0], length, atol=1e-3)


@pytest.mark.parametrize("cls", NUMERIC)
def test_polars_dates_name_the_column(cls):
    days = [None] + [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(159)]
    with pytest.raises(TypeError, match="Column 'day' of X is not numeric"):
        fit(quick(cls), pl.DataFrame({"age": X[:, 0], "day": days}), y, X_priv)
    if cls in TAKE_PRIVILEGED:
        with pytest.raises(TypeError, match="Column 'day' of X_priv is not numeric"):
            fit(quick(cls), X, y, pl.DataFrame({"age": X[:, 0], "day": days}))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_linear_kernels_far_from_zero(loss):
    model = quick(SVMPlusClassifier, kernel="linear", priv_kernel="linear", loss=loss, scale=False)
    assert model.fit(X + 1e9, y, X_priv=X_priv + 1e9).score(X + 1e9, y) > 0.9
    with pytest.raises(ValueError, match=r"singular at priv_penalty=1\. Use scale=True"):
        model.fit(X, y, X_priv=X_priv * 1e9)


@pytest.mark.parametrize("cls", [cls for cls in REGRESSORS if "C" in cls().get_params()])
def test_no_ridge_on_duplicates_still_fits_them(cls):
    rows = np.tile(X[:20], (2, 1))
    model = fit(quick(cls, C=1e17), rows, rows[:, 0])
    assert model.score(rows, rows[:, 0]) > 0.95
