"""CSV files as users save them, through pandas: the clean result, or a message with the cause."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sidelearn import SynergyClassifier, SynergyRegressor, SynergySurvival
from tests.estimators import ALL_SYNERGY, answers, quick

each = pytest.mark.parametrize("cls", ALL_SYNERGY)
rng = np.random.default_rng(0)
STUDY = pd.DataFrame(
    {
        "age": rng.integers(30, 80, 40),
        "change": rng.normal(size=40).round(2),
        "site": rng.choice(["Köln", "Oslo"], 40),
        "smoker": rng.random(40) < 0.4,
        "seen": pd.date_range("2020", periods=40, freq="23D"),
        "marker": rng.normal(size=40).round(2),
        "outcome": rng.choice(["ill", "well"], 40),
        "event": 1 * (rng.random(40) < 0.7),
        "time": rng.integers(1, 900, 40),
    }
)
TARGETS = {SynergyClassifier: 6, SynergyRegressor: 8, SynergySurvival: slice(7, 9)}
CLEAN = STUDY.to_csv(index=False)
IN_BRACKETS = [f"({-v})" if v < 0 else v for v in STUDY["change"]]


@cache
def fitted(cls, text, **options):
    table = pd.read_csv(io.StringIO(text), **options)
    X, X_priv, y = table.iloc[:, :5], table.iloc[:, 5:6], table.iloc[:, TARGETS[cls]]
    return quick(cls).fit(X, y, X_priv=X_priv)


@each
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (STUDY.to_csv(index=False, sep=";", decimal=","), {"sep": ";", "decimal": ","}),
        (STUDY.to_csv(index=False, date_format="%Y/%m/%d"), {}),
        (STUDY.to_csv(index=False, date_format="%d/%m/%Y"), {}),
        (STUDY.to_csv(index=False, decimal=","), {}),
        (STUDY.assign(change=IN_BRACKETS).to_csv(index=False), {}),
        (CLEAN.replace("\n", "\n,,,,,,,,\n", 3) + ",,,,,,,,\n", {}),
    ],
    ids=["semicolons", "slashes", "day first", "decimal comma", "brackets", "empty rows"],
)
def test_the_clean_result(cls, text, options):
    rows = STUDY.iloc[:, :5]
    assert_allclose(answers(fitted(cls, text, **options), rows), answers(fitted(cls, CLEAN), rows))


@each
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Trial 7,,,,,,,,\n,,,,,,,,\n" + CLEAN, "title above the header"),
        (STUDY.to_csv(index=False, date_format="01/%m/%Y"), "'seen'.*day-first"),
    ],
    ids=["title", "day first"],
)
def test_a_message_that_names_the_cause(cls, text, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(cls, text)


@pytest.mark.parametrize("sep", [";", "\t"])
def test_another_separator_is_named(sep):
    X = pd.read_csv(io.StringIO(STUDY.to_csv(index=False, sep=sep)))
    with pytest.raises(ValueError, match="another separator"):
        SynergyRegressor().fit(X, STUDY["time"])


def test_saved_row_numbers_get_a_warning():
    X = pd.read_csv(io.StringIO(STUDY.iloc[:, :5].to_csv()))
    with pytest.warns(UserWarning, match="index_col=0"):
        quick(SynergyRegressor).fit(X, STUDY["time"])
