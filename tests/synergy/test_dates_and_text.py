"""Dates, durations, free text and many categories, in X and in X_priv."""

import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from sidelearn import SynergyClassifier, SynergyRegressor
from sidelearn.model_selection import compare_privileged
from sidelearn.preprocessing._encoder import TableEncoder
from tests.common.test_workflows import through_skops
from tests.estimators import SYNERGY, answers, quick

HOURS = np.random.default_rng(0).integers(24 * 1000, size=600)
MOMENTS = pd.Series(pd.Timestamp("2020-01-06") + pd.to_timedelta(HOURS, "h"))
WITH_GAPS = MOMENTS.mask(HOURS % 11 == 0)


def encoded(table, later=None):
    encoder = TableEncoder().fit(table)
    values = encoder.transform(table if later is None else later)
    return pd.DataFrame(values, columns=encoder.get_feature_names_out())


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), skip_blank_lines=False)


FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    # A copy, since with an old pyarrow the conversion overwrites the gaps of its source.
    "arrow in pandas": lambda table: table.copy().convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda table: table.astype(object),
    "csv": through_csv,
}
COLUMNS = {
    "moments": WITH_GAPS,
    "days": WITH_GAPS.dt.date,
    "zoned": WITH_GAPS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
    "durations": WITH_GAPS - MOMENTS[0],
    "times": WITH_GAPS.dt.time,
}


def test_a_date_is_a_trend_and_its_cycles():
    found = encoded(MOMENTS.to_frame("t"))
    assert_allclose(found["t"] - found["t"][0], (HOURS - HOURS[0]) / 24, atol=1e-9)
    assert_allclose(found["t day sine"], np.sin(2 * np.pi * MOMENTS.dt.hour / 24), atol=1e-9)
    assert_allclose(found["t weekend"], MOMENTS.dt.day_of_week > 4)
    assert_allclose(
        found["t year cosine"], np.cos(2 * np.pi * MOMENTS.dt.day_of_year / 365), atol=0.05
    )


@pytest.mark.parametrize(
    ("frequency", "periods", "cycles"),
    [
        ("h", 30, []),
        ("h", 100, ["day"]),
        ("D", 100, ["week"]),
        ("MS", 30, ["year"]),
        ("YS", 30, []),
    ],
)
def test_cycles_are_those_that_the_rows_can_show(frequency, periods, cycles):
    table = pd.DataFrame({"t": pd.date_range("1990-01-01", periods=periods, freq=frequency)})
    assert TableEncoder().fit(table).readers_[0].cycles_ == cycles


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_time_reads_alike(column, form):
    table = COLUMNS[column].to_frame("t")
    other = FORMS[form](table)
    assert_allclose(encoded(other), encoded(table), atol=1e-9)
    assert_allclose(encoded(table, later=other), encoded(table), atol=1e-9)


def test_numpy_times_and_periods():
    assert_allclose(encoded(WITH_GAPS.to_numpy("M8[ns]")[:, None]), encoded(WITH_GAPS.to_frame()))
    months = MOMENTS.dt.to_period("M")
    assert_allclose(encoded(months.to_frame()), encoded(months.astype(str).to_frame()))
    assert_allclose(encoded(np.array([[datetime.timedelta(hours=36)], [None]]))["x0"], 1.5)


def test_durations_as_python_writes_them():
    stays = [datetime.timedelta(hours=hours) for hours in range(-30, 60)]
    assert_allclose(encoded({"t": list(map(str, stays))})["t"], np.arange(-30, 60) / 24, atol=1e-12)


@pytest.mark.parametrize(
    ("placeholder", "nearest"),
    [("9999-12-31", max), ("9999-12-31T23:59:59-05:00", max), ("1900-01-01", min)],
)
def test_a_placeholder_has_an_indicator_and_leaves_the_real_dates_alone(placeholder, nearest):
    real = MOMENTS.astype(str).tolist()
    expected = encoded({"t": real})
    found = encoded({"t": real + [placeholder] * 99})
    assert_allclose(found.pop("t is a placeholder"), np.arange(699) >= 600)
    assert_allclose(found[:600], expected)
    assert_allclose(found["t"][600:], nearest(expected["t"]))
    assert_allclose(encoded({"t": real}, {"t": [placeholder]})["t"], nearest(expected["t"]))


def test_a_series_may_begin_on_the_day_of_a_placeholder():
    years = pd.date_range("1900", periods=30, freq="YS")
    found = encoded({"t": years})
    assert list(found) == ["t"]
    assert_allclose(found["t"] - found["t"][0], (years - years[0]).days)


def test_a_later_row_from_another_zone_is_the_same_moment():
    table = COLUMNS["zoned"].to_frame("t")
    assert_allclose(
        encoded(table, table.assign(t=table["t"].dt.tz_convert("Asia/Tokyo"))), encoded(table)
    )


def test_trend_goes_on_and_cycles_repeat_after_the_last_date():
    mean = HOURS / 4000 + 2 * (MOMENTS.dt.day_of_week > 4) + np.sin(2 * np.pi * HOURS / 24)
    y = mean + 0.3 * np.random.default_rng(1).normal(size=600)
    table, early = MOMENTS.to_frame("t"), HOURS < 16_000
    model = quick(SynergyRegressor).fit(table[early], y[early])
    assert np.abs(model.predict(table[~early]) - mean[~early]).mean() < 0.3


def notes(n_rows, seed=0):
    """Twenty rare words each speak for one class, among hundreds that mean nothing."""
    rng = np.random.default_rng(seed)
    words = np.array(["".join(letters) for letters in rng.choice(list("abcdefghik"), (400, 6))])
    y = np.arange(n_rows) % 2
    telling = words[rng.integers(10, size=n_rows) + 10 * (y ^ (rng.random(n_rows) < 0.1))]
    return [" ".join(rng.permutation([word, *rng.choice(words[20:], 12)])) for word in telling], y


def test_free_text_is_as_useful_as_its_tf_idf():
    texts, y = notes(900)
    table = pd.DataFrame({"note": texts}).mask(np.arange(900)[:, None] == 7)
    ours = quick(SynergyClassifier).fit(table[:300], y[:300]).predict_proba(table[300:])
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[:300], y[:300])
    expected = roc_auc_score(y[300:], peer.predict_proba(texts[300:])[:, 1])
    assert roc_auc_score(y[300:], ours[:, 1]) > expected - 0.02 > 0.75


@pytest.mark.parametrize(
    "cells",
    [
        [f"Patient number {k}" for k in range(60)],
        [f"{first} {last}" for first in "UVWXYZ" for last in "ABCDEFGHIJ"],
        [f"{k:04x}-ab-cd-{k % 7}e" for k in range(60)],
    ],
)
def test_ids_of_several_words_are_still_left_out(cells):
    with pytest.warns(UserWarning, match="'id' of X .* like an id"):
        assert list(encoded(pd.DataFrame({"id": cells, "x": np.arange(60)}))) == ["x"]


def test_overlong_text_is_refused():
    texts, _ = notes(60)
    with pytest.raises(ValueError, match=r"'note' of X has a text of .* at most 100,000"):
        TableEncoder().fit(pd.DataFrame({"note": [texts[0] * 2000, *texts[1:]]}))


def wards(n_rows, n_wards, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_wards, size=n_rows)
    return pd.DataFrame({"ward": [f"w{k}" for k in codes]}), rng.normal(size=n_wards)[codes]


def test_many_categories_are_read_by_their_means():
    table, effect = wards(1000, 80)
    y = effect + 0.3 * np.random.default_rng(1).normal(size=1000)
    model = quick(SynergyRegressor).fit(table[:500], y[:500])
    assert np.mean((model.predict(table[500:]) - effect[500:]) ** 2) < 0.06
    X = model.encoder_.transform(table)
    parts = [model.weights_[name] * member.predict(X) for name, member in model.estimators_.items()]
    assert_allclose(model.predict(table), np.sum(parts, axis=0))


@pytest.mark.parametrize("cls", SYNERGY)
def test_scores_leak_no_label_into_a_held_out_score(cls):
    table = wards(180, 70)[0].assign(note=notes(180)[0])
    y = np.random.default_rng(2).permutation(180) % 2
    model = quick(cls).fit(table, y, X_priv=table)
    assert max(model.held_out_scores_.values()) < -0.235  # chance is -0.25


def study(n_rows=150):
    texts, y = notes(n_rows)
    table = wards(n_rows, 60)[0].assign(
        note=texts, seen=COLUMNS["zoned"], stay=COLUMNS["durations"]
    )
    return table, y


@pytest.mark.parametrize("cls", SYNERGY)
def test_all_kinds_serve_as_privileged_columns_and_can_be_stored(cls):
    table, y = study()
    model = quick(cls, cv=2).fit(table, np.where(np.arange(150) < 120, y, np.nan), X_priv=table)
    for copy in (pickle.loads(pickle.dumps(model)), through_skops(model)):
        assert_allclose(answers(copy, table), answers(model, table))
    assert_allclose(model.transduction_[120:], model.predict(table[120:]))


@pytest.mark.slow
@pytest.mark.parametrize("form", [pl.from_pandas, pa.Table.from_pandas])
def test_comparison_takes_all_kinds_in_any_table(form):
    table, y = study(240)
    X, X_priv = table[["seen", "stay"]], table[["ward", "note", "seen"]]
    found, expected = (
        compare_privileged(
            quick(SynergyClassifier, cv=2), f(X), y, X_priv=f(X_priv), cv=2, random_state=0
        )
        for f in (form, pd.DataFrame)
    )
    assert_allclose(list(found.scores.values()), list(expected.scores.values()))
    assert found.scores["all_features"].mean() > found.scores["standard"].mean() + 0.05
