import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sidelearn import SynergyClassifier, SynergyRegressor
from sidelearn.preprocessing._encoder import TableEncoder
from tests.estimators import SYNERGY, answers, quick
from tests.helpers import make_problem

each = pytest.mark.parametrize("cls", SYNERGY)
X, X_priv, y = make_problem(40)
ROW = np.arange(40)
COLUMNS = {
    "age": [None if k % 7 == 0 else int(k) for k in ROW],
    "marker": X[:, 0].tolist(),
    "smoker": [None if k % 9 == 0 else bool(k % 2) for k in ROW],
    "site": [None if k % 11 == 0 else ["north", "south"][label] for k, label in enumerate(y)],
}
FORMS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "category": lambda columns: pd.DataFrame(columns).astype({"site": "category"}),
    "polars": pl.DataFrame,
    "polars category": lambda columns: pl.DataFrame(columns).cast({"site": pl.Categorical}),
    "arrow": pa.table,
    "arrow dictionary": lambda columns: pa.table(
        columns | {"site": pa.array(columns["site"]).dictionary_encode()}
    ),
    "dict": dict,
    "lists": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
}


def encoded_by_hand():
    numbers = np.array([COLUMNS[name] for name in ("age", "marker", "smoker")], dtype=float).T
    filled = np.where(np.isnan(numbers), np.nanmedian(numbers, axis=0), numbers)
    sites = np.array(COLUMNS["site"])[:, None] == [None, "north", "south"]
    return np.c_[filled, np.isnan(numbers)[:, [0, 2]], sites]


@each
@pytest.mark.parametrize("form", FORMS)
def test_raw_table_gives_the_model_of_its_encoding(cls, form):
    table, numbers = FORMS[form](COLUMNS), encoded_by_hand()
    assert_allclose(
        answers(quick(cls).fit(table, y), table), answers(quick(cls).fit(numbers, y), numbers)
    )


@each
def test_text_and_gaps_in_X_priv(cls):
    sites = np.array(COLUMNS["site"])
    by_hand = np.where((sites == None)[:, None], np.nan, sites[:, None] == ["north", "south"])  # noqa: E711
    raw = pd.DataFrame({"site": sites, "never measured": np.nan})
    assert_allclose(*(answers(quick(cls).fit(X, y, X_priv=priv), X) for priv in (raw, by_hand)))


def test_unseen_category_is_no_error():
    table = pd.DataFrame(COLUMNS)
    model = quick(SynergyClassifier).fit(table, y)
    assert model.score(table.assign(site=table["site"].mask(ROW < 4, "east")), y) > 0.9
    with pytest.warns(UserWarning, match="'site' of X mostly has values that fit did not see"):
        assert model.score(table.assign(site="east"), y) > 0.7
    with pytest.raises(ValueError, match=r"'marker' of X is not numeric: .* such as 'high'"):
        model.predict(table.assign(marker="high"))


def spoiled(text):
    return [text if k % 10 == 0 else f"{value:.2f}" for k, value in enumerate(X[:, 1])]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["X", "X_priv"])
@pytest.mark.parametrize(
    ("column", "outcome", "message"),
    [
        *((spoiled(text), ValueError, f"such as '{text}'") for text in ("<0.1", "see note")),
        ([f"{k + 1},500" for k in ROW], ValueError, "decimal mark or group the thousands"),
        ([f"{k} {'kg' if k % 2 else 'lb'}" for k in ROW], ValueError, "mixes units"),
        ([f"{k:06}" for k in ROW], UserWarning, "like an id"),
        ([f"P{k % 28}" for k in ROW], UserWarning, "like an id"),
        ([f"0{1 + k % 9}/02/2020" for k in ROW], ValueError, "day-first or month-first"),
        (["soon", *(f"{1980 + k}-01-31" for k in ROW[1:])], ValueError, "but also 'soon'"),
        ([[1.0, 2.0]] * 40, TypeError, "nested"),
        ([{"a": 1}] * 40, TypeError, "nested"),
        ([f"P{k:03}" for k in ROW], UserWarning, "like an id"),
    ],
)
def test_column_that_would_be_misread_is_named(library, name, column, outcome, message):
    tables = {"X": X, "X_priv": X_priv} | {name: library({"marker": X[:, 0], "odd": column})}
    expect = pytest.warns if outcome is UserWarning else pytest.raises
    with expect(outcome, match=f"Column 'odd' of {name} .*{message}"):
        SynergyRegressor(cv=2).fit(tables["X"], y, X_priv=tables["X_priv"])


def test_numbers_declared_as_categories_are_codes():
    table = pd.DataFrame({"ward": pd.Categorical(ROW % 4)})
    assert_array_equal(TableEncoder().fit(table).transform(table), np.eye(4)[ROW % 4])


def test_wide_sparse_matrix_is_never_made_dense():
    rng, labels = np.random.default_rng(0), np.arange(160) % 2
    words = np.c_[
        rng.integers(500_000, size=(160, 20)),
        rng.integers(10, size=(160, 4)) + 10 * labels[:, None],
    ]
    rows = sparse.csr_array(
        (np.ones(words.size), (np.repeat(np.arange(160), 24), words.ravel())), (160, 500_000)
    )
    model = quick(SynergyClassifier).fit(rows[:100], labels[:100])
    assert model.encoder_.transform(rows).shape[1] <= 1200
    assert model.score(rows[100:], labels[100:]) > 0.95


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_text_declared_as_categories_is_never_read_as_numbers(library):
    def table(codes):
        plain = {"code": codes}
        return (
            pd.DataFrame(plain, dtype="category")
            if library == "pandas"
            else pl.DataFrame(plain).cast(pl.Categorical)
        )

    encoder = TableEncoder().fit(table(["10", "20"] * 20))
    assert_array_equal(encoder.transform(table(["20", "other"])), [[0, 1], [0, 0]])


def test_encoder_names_its_columns():
    table = pd.DataFrame(COLUMNS)
    encoder = TableEncoder().fit(table)
    named = pd.DataFrame(encoder.transform(table), columns=encoder.get_feature_names_out())
    assert_array_equal(named["marker"], table["marker"])
    assert_array_equal(named["smoker is missing"], table["smoker"].isna())
    assert_array_equal(named["site_south"], table["site"] == "south")


def test_a_gap_in_a_wide_sparse_matrix_is_its_median():
    rows = sparse.random(40, 1500, 0.02, format="csr", random_state=0)
    with_gap, with_zero = rows.copy(), rows.copy()
    with_gap.data[0], with_zero.data[0] = np.nan, 0
    assert_allclose(
        *(TableEncoder().fit(table).transform(table) for table in (with_gap, with_zero))
    )
    assert np.isnan(with_gap.data[0])
