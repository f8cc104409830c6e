"""Gaps in a column that had few or none in training, against what a normal model implies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from sidelearn import SynergyClassifier, SynergyRegressor, TableEncoder
from tests.estimators import quick

rng = np.random.default_rng(0)
exam, own, noise = rng.normal(size=(3, 700))
table = pd.DataFrame({"exam": exam, "assay": exam + own})
y = exam + own + 0.3 * noise  # given the exam alone: mean exam, variance 1.09
later = table[150:].assign(assay=np.where(np.arange(550) == 0, 1.0, np.nan))


@pytest.mark.parametrize("n_gaps", [0, 2])
def test_a_number_gets_its_conditional_mean_and_a_wider_interval(n_gaps):
    training = table[:150].assign(assay=table["assay"][n_gaps:])
    model = quick(SynergyRegressor).fit(training, y[:150])
    assert np.mean((model.predict(later) - exam[150:]) ** 2) < 0.08
    lower, upper = model.predict_interval(later).T
    assert np.mean((lower <= y[150:]) & (y[150:] <= upper)) == pytest.approx(0.9, abs=0.06)
    assert_allclose(model.predict(later[5:6]), model.predict(later)[5])


@pytest.mark.parametrize("missing_share", [0.01, 0.5])
def test_a_wide_table_is_imputed_from_what_its_columns_share(missing_share):
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(120, 4)) @ rng.normal(size=(4, 800)) + 0.5 * rng.normal(size=(120, 800))
    is_missing = (
        rng.random(wide.shape) < np.where(np.arange(120) < 100, 0.005, missing_share)[:, None]
    )
    given = np.where(is_missing, np.nan, wide)

    found = TableEncoder().fit(given[:100]).transform(given[100:])
    errors = (found[:, :800] - wide[100:])[is_missing[100:]]
    assert np.sqrt(np.mean(errors**2)) < 0.65  # the noise is 0.5, and a median errs by 2


def test_risks_stay_calibrated():
    risks = quick(SynergyClassifier).fit(table[:150], y[:150] > 0).predict_proba(later)[:, 1]
    assert np.abs(risks - norm.cdf(exam[150:] / np.sqrt(1.09))).mean() < 0.07


def test_a_category_is_imputed_too_and_so_are_unlabelled_rows():
    grade = np.where(exam + 0.3 * own > 0, "high", "low")
    target = 2.0 * (grade == "high") + 0.1 * noise
    known = np.arange(300) < 150
    X = pd.DataFrame({"exam": exam[:300], "grade": np.where(known, grade[:300], None)})
    model = quick(SynergyRegressor).fit(X, np.where(known, target[:300], np.nan))
    assert np.mean((model.transduction_[150:] - 2 * norm.cdf(exam[150:300] / 0.3)) ** 2) < 0.15
