"""Cells as people type them give the result of the clean table, or a message with the cause."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import has_fit_parameter

from sidelearn import ELMClassifier, ELMRegressor, KTLUPIClassifier, SynergyRegressor
from sidelearn.model_selection import compare_privileged
from sidelearn.preprocessing._encoder import TableEncoder
from tests.estimators import PREDICTORS, SYNERGY, answers, fit, quick

rng = np.random.default_rng(0)
ROW = np.arange(48)
AMOUNTS = rng.uniform(1, 3000, 48).round(2)
DAYS = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1000, size=48), "D"))
CLEAN = pd.DataFrame({"Größe": rng.uniform(1, 90, 48).round(1), "net price": AMOUNTS})
PRIVILEGED = pd.DataFrame({"assay": (CLEAN["Größe"] + ROW % 5).round(1).mask(ROW % 7 == 0)})
LABELS = np.where(CLEAN["Größe"] > 45, "ill", "well").tolist()
GROUPS = [f"p{k // 2}" for k in ROW]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def careless(texts):
    return [(text, text, text, text.upper(), f" {text} ")[k % 5] for k, text in enumerate(texts)]


TYPED = pd.DataFrame(
    {
        "Größe": [german(f"{value} kg") for value in CLEAN["Größe"]],
        "net price": [f"${value:,.2f}" for value in AMOUNTS],
    }
)
TYPED_PRIVILEGED = PRIVILEGED.map(lambda value: "#N/A" if np.isnan(value) else german(str(value)))


def encoder(cells, title="c"):
    return TableEncoder().fit(pd.DataFrame({title: cells, "other": 0.5}))


def encoded(cells, later=None):
    """Return the outputs for a column, or for a later one, without the constant beside it."""
    fitted = encoder(cells)
    values = fitted.transform(pd.DataFrame({"c": cells if later is None else later, "other": 0.5}))
    return values[:, fitted.get_feature_names_out() != "other"]


@pytest.mark.parametrize(
    "write",
    [
        *(f"{{:,.2f}}{unit}".format for unit in ("", " mg/dL", "%", " °C", " m²", " x10^9/L")),
        *(f"{sign}{{:,.2f}}".format for sign in ("$", "CHF ", "R$ ", "+")),
        "{:.6E}".format,
        lambda value: german(f"{value:,.2f} €"),
        lambda value: f"{value:,.2f}".replace(",", "'"),
        lambda value: german(f"{value:,.2f}").replace(".", "\N{NARROW NO-BREAK SPACE}"),
    ],
)
def test_numbers(write):
    assert_allclose(encoded(list(map(write, AMOUNTS)))[:, 0], AMOUNTS)


@pytest.mark.parametrize("mark", ["N/A", "#N/A", "#DIV/0!", "NULL", "?", "-", " ", "unknown"])
def test_marks_among_numbers(mark):
    typed = np.where(ROW % 4, mark, AMOUNTS.astype(str))
    assert_allclose(encoded(typed), encoded(np.where(ROW % 4, np.nan, AMOUNTS)))


@pytest.mark.parametrize(
    ("cells", "later", "expected"),
    [
        (["1,5", "2,25", "7"], ["1.250", "1,250"], [1250, 1.25]),
        (["1,250.5", "2", "7"], ["1,250", "(3)", "\N{MINUS SIGN}2"], [1250, -3, -2]),
        (["950", "1.250", "1.012.000"], ["2.500"], [2500]),
        (["$950", "$1,250"], ["$2,500", 7], [2500, 7]),
        (["950", "1,250", "12,403"], ["2,501"], [2501]),
        ([0.5, 2.25, 700.0], ["950", "1.250", "2"], [950, 1.25, 2]),
        (["1 kg", "2 Kg", "3 KG", "0"], ["4 kgs", 5], [4, 5]),
        (["10³", "5", "20"], ["10⁻²", "65-"], [0.01, -65]),
        (["1,982E+06", "2,894E+05"], ["1,500E+01"], [15]),
    ],
)
def test_later_numbers_are_read_as_in_fit(cells, later, expected):
    assert_allclose(encoded(cells, later)[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "later", "message"),
    [
        (["1 kg", "2 kg", "3 kg"], ["4 lb"], "another unit than in fit"),
        (["1 mW", "2 mW", "3 mW"], ["4 MW"], "another unit than in fit"),
        (["1 Mb", "2 Mb", "3 Mb"], ["4 MB"], "another unit than in fit"),
        (["40%", "15%", "70%"], [0.25, 0.5], "another unit than in fit"),
        ([0.4, 0.15, 0.7], ["25%"], "another unit than in fit"),
        ([1.5, 2.5, 3.5], ["1,500"], "decimal mark or group the thousands"),
        (["950 €", "120 €"], ["1.250 €"], "decimal mark or group the thousands"),
        (["1.5", "2.5"], ["1,250", "1,5"], "decimal mark in fit"),
    ],
)
def test_ambiguous_later_numbers(cells, later, message):
    with pytest.raises(ValueError, match=f"Column 'c' of X .*{message}"):
        encoded(cells, later)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d", "%Y_%m_%d", "%d%b%Y"),
        *("%b %d, %Y", "%A, %d %B %Y", "%d%b%Y:%H:%M:%S", "%m/%d/%Y %I:%M %p"),
        *("%a %b %d %H:%M:%S CET %Y", "%d/%b/%Y:%H:%M:%S +0000", "%Y%m%dT%H%M%SZ", "'%Y-%m-%d"),
        *("%Y年%m月%d日", "%d. %m. %Y.", "%A %d.%m.%Y", "%dth of %B %Y", "%d-%b-%y %I.%M.%S %p"),
    ],
)
def test_dates(spelling):
    assert_allclose(encoded(DAYS.dt.strftime(spelling)), encoded(DAYS))


@pytest.mark.parametrize(
    ("spelling", "day"), [("%d/%m/%Y", "2021-04-03"), ("%m/%d/%Y", "2021-03-04")]
)
def test_a_later_date_is_read_in_the_order_of_fit(spelling, day):
    assert_allclose(encoded(DAYS.dt.strftime(spelling), ["03/04/2021"]), encoded(DAYS, [day]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["950", "1,251", "12,403"], "decimal mark or group the thousands"),
        (["950 €", "1.250 €", "12.400 €"], "decimal mark or group the thousands"),
        (["6 months", *map(str, range(1, 40))], "mixes units"),
        ([f"{k} {'mW' if k % 2 else 'MW'}" for k in ROW], "mixes units"),
        (["12¹", "5", "200"], "a power or a footnote"),
        (DAYS.dt.strftime("%d/%m/%y"), "could be 20.* or 20"),
        (["13/01/2021", "01/13/2021"], "no one format"),
        (["13/01/2021", "02-01-2021"], "no one format"),
        (["01/31/35", "01/31/45"], "1930s or the 2030s"),
        (["3/-9/1848", *DAYS.dt.strftime("%m/%d/%Y")], "but also '3/-9/1848'"),
    ],
)
def test_columns_with_two_readings_are_refused(cells, message):
    with pytest.raises(ValueError, match=f"Column 'c' of X .*{message}"):
        encoder(cells)


@pytest.mark.parametrize(
    ("cells", "later", "message"),
    [
        (DAYS.dt.strftime("%d/%m/%Y"), ["03/04/2021", "04/30/2021"], "format in fit"),
        (DAYS, ["03/04/2021", "30/04/2021"], "could be 2021-03-04 or 2021-04-03"),
        (["01/31/45", "01/31/85"], ["01/31/38"], "1930s or the 2030s"),
    ],
)
def test_no_later_date_changes_the_format(cells, later, message):
    with pytest.raises(ValueError, match=f"Column 'c' of X .*{message}"):
        encoded(cells, later)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Thu Mar 04 2021 10:30:00 GMT+0100 (Central European Time)", "2021-03-04 09:30Z"),
        ("2021-03-04 10:30 UTC-5", "2021-03-04 15:30Z"),
        ("2021-03-04_10-15", "2021-03-04 10:15"),
        ("March 4, 2021 at 12:05 a.m.", "2021-03-04 00:05"),
        ("10:30 Oct 4 2021", "2021-10-04 10:30"),
        ("2021-03-04 24:00", "2021-03-05"),
    ],
)
def test_clocks_and_zones(text, meant):
    training = DAYS.dt.tz_localize("UTC")
    assert_allclose(encoded(training, [text]), encoded(training, [pd.Timestamp(meant)]))


def test_spaces_do_not_change_the_order_of_codes():
    assert_array_equal(encoded(["CO", " Co"] * 24), encoded(["CO", "Co"] * 24))


def test_short_codes_stay_apart_in_later_tables_and_in_tags():
    with pytest.warns(UserWarning, match="values that fit did not see"):
        assert not encoded(["CO", "Fe"] * 24, ["Co"] * 5).any()
    assert encoder([["CO", "Gout"], ["Co"], ["gout"]] * 16).describe()["c"] == "lists of 3 tags"


def test_categories_in_any_spelling():
    sites = ["Köln", "New York", "oslo"] * 16
    typed = [unicodedata.normalize("NFD", text) for text in careless(sites)]
    for cells, later in [(typed, typed), (sites, typed), (typed, sites)]:
        assert_array_equal(encoded(cells, later), np.eye(3)[ROW % 3])


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"] * 16,
        ["none", "mild", "severe"] * 16,
        ["NA", "DE", "FR"] * 16,
        ["-", "+", "++"] * 16,
        ["1", "2a", "2b"] * 16,
        pd.Categorical(["mg", "Mg", "N/A"] * 16),
    ],
)
def test_categories_that_stay_apart(cells):
    assert encoder(cells).describe()["c"] == "3 categories"


@pytest.mark.parametrize(
    "write", ["; ".join, ",".join, "|".join, list, lambda tags: str(list(tags))]
)
def test_lists_of_tags(write):
    names = np.array(["asthma", "gout", "heart failure", "stroke"])
    has = (ROW[:, None] % 15 + 1) >> np.arange(4) & 1
    cells = [write(rng.permutation(names[row > 0]).tolist()) for row in has]
    assert sorted(encoded(cells).T.tolist()) == sorted(has.T.tolist())


@pytest.mark.parametrize(
    "words",
    ["पानी किताब मित्र सुबह रात खाना", unicodedata.normalize("NFD", "nước sách bạn sáng đêm cơm")],
)
def test_words_keep_their_combining_marks(words):
    notes = [" ".join(row) for row in np.random.default_rng(0).choice(words.split(), (48, 6))]
    vocabulary = encoder(notes).readers_[0].vectorizer_.vocabulary_
    assert set(unicodedata.normalize("NFC", words).split()) <= set(vocabulary)


@pytest.mark.parametrize(
    ("title", "cells", "reading"),
    [
        ("diagnosis", [f"d{k % 2 or k}" for k in ROW], "25 categories"),
        ("ward", pd.Categorical([f"w{k % 28}" for k in ROW]), "28 categories"),
        ("salary", [str(10_000 + 997 * k) for k in ROW], "numbers"),
        ("index", ROW % 40, "numbers"),
        ("lipid", ROW, "numbers"),
        ("odometer", [str(100_000 + k) for k in ROW], "numbers"),
        ("id", pd.Categorical([f"w{k}" for k in ROW]), "48 categories"),
    ],
)
def test_real_columns_are_no_ids(title, cells, reading):
    assert encoder(cells, title).describe()[title] == reading


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3", "4", "5", "6+"],
        [*map(str, range(1, 23)), "X", "Y"],
        ["<1 year", "1 year", "2 years"],
        ["1", "1c", "2", "2c", "3", "4", "5", "6"],
        ["50-", "55-", "60-"],
        ["3.1", "3.9", "3.10"],
        ["3.8.18", "3.9.12", "3.10.11"],
        ["2011-12", "2012-13", "2010-11"],
        ["30 days", "60 days", "Immediate"],
        ["9:00-11:00", "9:00-12:00", "13:00-15:00"],
    ],
)
def test_a_few_repeated_levels_are_categories(levels):
    assert encoder(levels * 4).describe()["c"] == f"{len(levels)} categories"


@pytest.mark.parametrize("cls", PREDICTORS)
def test_every_estimator_reads_typed_tables(cls):
    y = CLEAN["Größe"].tolist() if is_regressor(cls()) else LABELS
    typed_y = [german(f"{value} €") for value in y] if is_regressor(cls()) else careless(y)
    clean = fit(quick(cls), CLEAN, y, PRIVILEGED, groups=GROUPS)
    typed = fit(quick(cls), TYPED, typed_y, TYPED_PRIVILEGED, groups=careless(GROUPS))
    later = TYPED.rename(columns=lambda name: f"{name.upper()} ")
    for model, rows in [(typed, later), (typed, CLEAN), (clean, later)]:
        assert_allclose(answers(model, rows), answers(clean, CLEAN))
    assert typed.score(later, typed_y) == pytest.approx(clean.score(CLEAN, y))


def test_a_comparison_reads_typed_tables():
    clean, typed = (
        str(
            compare_privileged(
                quick(KTLUPIClassifier), X, y, X_priv=p, groups=g, cv=2, random_state=0
            )
        )
        for X, y, p, g in [
            (CLEAN, LABELS, PRIVILEGED, GROUPS),
            (TYPED, careless(LABELS), TYPED_PRIVILEGED, careless(GROUPS)),
        ]
    )
    assert typed == clean


def test_labels_with_a_full_stop_or_the_name_of_an_option():
    with pytest.raises(ValueError, match=r"'ill\.', which differs from 'ill' by a full stop"):
        ELMClassifier().fit(CLEAN, ["ill.", *LABELS[1:]])
    assert quick(SYNERGY[0]).fit(CLEAN, ["Auto", "Bus"] * 24).classes_.tolist() == ["Auto", "Bus"]


@pytest.mark.parametrize("cls", [SynergyRegressor, ELMRegressor, KTLUPIClassifier])
def test_saved_row_numbers_count_for_nothing(cls):
    table = CLEAN.reset_index(names="Unnamed: 0")
    with pytest.warns(UserWarning, match="'Unnamed: 0' of X looks like the row numbers"):
        model = fit(quick(cls), table, ROW // 24)
    assert_allclose(answers(model, table.assign(**{"Unnamed: 0": 900})), answers(model, table))


@pytest.mark.parametrize("ids", [[f"P{k // 2}" for k in range(60)], np.arange(60) // 2])
def test_repeated_ids_are_the_groups(ids):
    values = np.random.default_rng(0).normal(size=(60, 3))
    table, y = pd.DataFrame(values[:, :2], columns=["a", "b"]), values.sum(axis=1)
    with pytest.warns(UserWarning, match="like an id.*held out together"):
        found = quick(SynergyRegressor).fit(table.assign(patient_id=ids), y)
    expected = quick(SynergyRegressor).fit(table, y, groups=list(map(str, ids)))
    assert_allclose(found.predict_interval(table), expected.predict_interval(table))


@pytest.mark.parametrize("cls", PREDICTORS)
def test_blank_rows_change_neither_fit_nor_score(cls):
    y = CLEAN["Größe"] + ROW % 3 if is_regressor(cls()) else LABELS
    sheet = CLEAN.assign(y=y, assay=PRIVILEGED["assay"], groups=GROUPS, sample_weight=1.5 + ROW % 2)
    models = []
    for table in (sheet, sheet.reindex([-1, *range(20), -2, *range(20, 50)])):
        by_row = {"X_priv": table[["assay"]], **table[["groups", "sample_weight"]]}
        options = {name: v for name, v in by_row.items() if has_fit_parameter(cls(), name)}
        model = quick(cls).fit(table[CLEAN.columns], table["y"], **options)
        score = model.score(table[CLEAN.columns], table["y"], table["sample_weight"])
        models.append((model, score))
    (expected, expected_score), (found, found_score) = models
    assert_allclose(answers(found, CLEAN), answers(expected, CLEAN))
    assert found_score == pytest.approx(expected_score)
    if hasattr(found, "transduction_"):
        assert_array_equal(found.transduction_[table["y"].notna()], expected.transduction_)


def test_blank_rows_need_no_weights_and_keep_the_numbers_of_listed_splits():
    sheet = CLEAN.assign(y=LABELS, assay=PRIVILEGED["assay"])
    probabilities = []
    for table in (sheet, sheet.reindex(range(-2, 48))):
        odd = table.index % 2 == 1
        cv = [(np.flatnonzero(side), np.flatnonzero(~side)) for side in (odd, ~odd)]
        model = KTLUPIClassifier(classifier=KNeighborsClassifier(), cv=cv, random_state=0)
        model.fit(pl.from_pandas(table[CLEAN.columns]), table["y"], X_priv=table["assay"])
        probabilities.append(model.predict_proba(CLEAN))
    assert_allclose(*probabilities)


def test_a_comparison_leaves_out_blank_rows():
    sheet = CLEAN.assign(y=LABELS, assay=PRIVILEGED["assay"])
    model = quick(KTLUPIClassifier)
    found, expected = (
        compare_privileged(model, t[CLEAN.columns], t["y"], X_priv=t["assay"], cv=2, random_state=0)
        for t in (sheet.reindex(range(-2, 48)), sheet)
    )
    assert_allclose(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("cls", [ELMClassifier, KTLUPIClassifier])
def test_a_labeled_row_without_values_is_refused(cls):
    with pytest.raises(ValueError, match="X contains NaN"):
        fit(quick(cls), CLEAN.reindex(range(49)), [*LABELS, "ill"])


@pytest.mark.parametrize(
    "convert",
    [
        pa.record_batch,
        lambda table: pa.table(pl.from_pandas(table)),
        lambda table: pl.from_pandas(table).cast({"count": pl.Int128}),
    ],
    ids=["record batch", "string views", "Int128"],
)
def test_arrow_and_polars_types(convert):
    table = pd.DataFrame({"count": ROW % 9, "weight": TYPED["Größe"]})
    for model in (quick(SynergyRegressor), quick(ELMRegressor)):
        expected = model.fit(table, AMOUNTS).predict(table)
        assert_allclose(model.fit(convert(table), AMOUNTS).predict(convert(table)), expected)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_free_text_under_sparse_arrays():
    words = np.random.default_rng(0).choice(["pain", "slept", "well", "no", "fever"], (48, 6))
    table = CLEAN.assign(notes=[" ".join(row) for row in words])
    expected = quick(SynergyRegressor).fit(table, AMOUNTS).predict(table)
    with sklearn.config_context(sparse_interface="sparray"):
        assert_allclose(quick(SynergyRegressor).fit(table, AMOUNTS).predict(table), expected)
