"""A Dask merge or shuffle orders its rows anew on each pass."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PowerTransformer

from sidelearn import ELMClassifier, ELMRegressor

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(2400, 2)), columns=["u", "v"])
TABLE = TABLE.assign(y=1 * (TABLE["u"] > 0), key=range(2400), weight=1.0, site=np.arange(2400) % 9)


def merged():
    left, right = TABLE[["key", "u", "v"]], TABLE.drop(columns=["u", "v"])
    return dd.from_pandas(left, 6).merge(dd.from_pandas(right, 6), on="key")


def shuffled():
    return dd.from_pandas(TABLE, 6).shuffle("key")


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "least"), [(ELMClassifier, 0.97), (ELMRegressor, 0.8)])
@pytest.mark.parametrize("make", [merged, shuffled])
def test_rows_keep_their_labels(cls, least, make):
    table = make()
    X, y = table[["u", "v"]], table["y"].repartition(npartitions=4)
    model = cls(50, random_state=0).fit(X, y, table["weight"], groups=table["site"])
    local = model.score(TABLE[["u", "v"]], TABLE["y"])
    assert local > least
    assert model.score(X, y) == pytest.approx(local)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["local labels", "arrays"])
def test_labels_from_another_pass_are_refused_until_the_table_is_persisted(form):
    def arguments(table):
        X, y = table[["u", "v"]], table["y"]
        return (X.values, y.values) if form == "arrays" else (X, y.compute())

    with pytest.raises(ValueError, match=r"different orders.*persist"):
        ELMClassifier(50).fit(*arguments(merged()))
    X, y = arguments(merged().persist())
    assert ELMClassifier(50, random_state=0).fit(X, y).score(X, y) > 0.97


def test_indexing_keeps_the_order_and_is_accepted():
    X, y = TABLE[["u", "v"]].to_numpy()[:90], TABLE["y"].to_numpy()[:90]
    rows = np.random.default_rng(0).permutation(90)[:70]
    lazy_X, lazy_y = da.from_array(X, chunks=(30, -1)), da.from_array(y, chunks=30)

    lazy = ELMClassifier(25, random_state=0).fit(lazy_X[rows], lazy_y[rows])
    local = ELMClassifier(25, random_state=0).fit(X[rows], y[rows])
    assert_allclose(lazy.predict_proba(X), local.predict_proba(X), atol=1e-4)


def test_lazy_prediction_gives_the_layer_only_the_users_rows():
    X, y = np.exp(TABLE[["u", "v"]].to_numpy()[:90]), TABLE["y"][:90]
    model = ELMRegressor(hidden_layer=PowerTransformer("box-cox")).fit(X, y)
    assert_allclose(model.predict(da.from_array(X, chunks=(30, -1))).compute(), model.predict(X))
