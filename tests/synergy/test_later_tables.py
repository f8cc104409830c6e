"""The table to predict was read apart from the training table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sidelearn import SynergyRegressor
from sidelearn.preprocessing._encoder import TableEncoder
from tests.estimators import quick


def fitted(values):
    return TableEncoder().fit(pd.DataFrame({"site": values * 10, "x": 1.5}))


def read(encoder, values, library=pd.DataFrame):
    return encoder.transform(library({"site": values, "x": [1.5] * len(values)}))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["01", "02", "9X"], [1, 2]),
        (["01", "02", "9X"], [1.0, 2.0]),
        (["1.50", "2", "other"], [1.5, 2.0]),
        (["yes", "no"], [True, False]),
        (["N", "Y", "unsure"], [False, True]),
        (["TRUE", "FALSE"], [True, False]),
        ([True, False], ["Yes", "no"]),
        ([1, 0], ["True", "False"]),
        ([2.5, 3.5], ["2.5", "3.5"]),
    ],
)
def test_values_are_matched_where_that_is_certain(first, later, library):
    encoder = fitted(first)
    assert_array_equal(read(encoder, later, library), read(encoder, first[:2]))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["01", "1.0", "9X"], [1]),
        (["F", "M"], [False]),
        (["yes", "no"], [1, 0]),
        (["a", "b"], ["c"] * 3),
    ],
)
def test_else_the_column_is_named(first, later):
    with pytest.warns(UserWarning, match="Column 'site' of X mostly has values that fit did not"):
        assert not read(fitted(first), later)[:, 1:].any()


@pytest.mark.parametrize("first", [[1.0, 2.0], ["a", "b"], ["2020-01-01", "2020-01-02"]])
def test_a_full_column_that_is_now_empty_is_named(first):
    with pytest.warns(UserWarning, match="Column 'site' of X has no value"):
        read(fitted(first), [None] * 5)
    assert np.isfinite(read(fitted([*first, None]), [None] * 2)).all()  # as chance would have it


def test_a_column_that_was_empty_counts_for_nothing():
    assert_array_equal(read(fitted([np.nan]), ["late", "2020-01-01"]), [[1.5], [1.5]])


def test_numbers_in_place_of_dates_are_refused():
    with pytest.raises(ValueError, match=r"'site' of X holds dates.*but also .*43831"):
        read(fitted(["2020-01-01", "2020-01-02"]), [43831])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_rows_without_names_reach_an_extra_that_picks_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(["a", "b"], 80), "x": rng.normal(size=80)})
    y = table["x"] + (table["site"] == "a") + 0.1 * rng.normal(size=80)
    picker = make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["x"]))
    extras = [("own", make_pipeline(picker, Ridge(0.01)))]
    model = quick(SynergyRegressor, extra_estimators=extras).fit(table[:40], y[:40])
    assert model.weights_["own"] > 0
    assert_allclose(model.predict(table.to_numpy()), model.predict(table))
    conformal = SplitConformalRegressor(model, prefit=True).conformalize(table[40:], y[40:])
    assert_allclose(conformal.predict(table), model.predict(table))


def test_mapie_takes_a_model_of_dates_though_it_tries_a_row_of_zeros():
    x = np.random.default_rng(0).normal(size=80)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=80), "x": x})
    model = quick(SynergyRegressor).fit(table[:40], x[:40])

    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        conformal = SplitConformalRegressor(model, prefit=True).conformalize(table[40:], x[40:])
    assert_allclose(conformal.predict(table), model.predict(table))


def test_a_row_of_zeros_is_predicted_like_any_other_where_it_can_be_real():
    X = np.random.default_rng(0).normal(2, 1, size=(60, 2))
    model = quick(SynergyRegressor).fit(X, X[:, 0])
    assert_allclose(model.predict(np.zeros((1, 2))), model.predict(np.zeros((2, 2)))[:1])
