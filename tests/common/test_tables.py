"""Data as users hold it gives the same model as clean arrays."""

import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests.estimators import (
    ALL,
    NUMERIC,
    PREDICTORS,
    TAKE_PRIVILEGED,
    TAKE_UNLABELED,
    answers,
    ensembles_slow,
    fit,
    quick,
)
from tests.helpers import make_problem

each = pytest.mark.parametrize("cls", ALL)
RAW, RAW_PRIV, y = make_problem(40)
# Whole numbers, and a last column of 0 and 1, which every type holds exactly.
X, X_priv = (np.c_[(10 * A).round(), A[:, 0] > 0] for A in (RAW, RAW_PRIV))


def frame(A, index=None):
    return pd.DataFrame(A, index, [f"c{k}" for k in range(A.shape[1])])


def typed(A, numbers, flag):
    table = frame(A.astype(int))
    return table.astype(dict.fromkeys(table, numbers) | {table.columns[-1]: bool}).astype(
        {table.columns[-1]: flag}
    )


def read_only(A):
    A = A.copy()
    A.setflags(write=False)
    return A


FORMS = {
    "lists": np.ndarray.tolist,
    "nullable": lambda A: typed(A, "Int64", "boolean"),
    "ordered categorical": lambda A: typed(A, pd.CategoricalDtype(ordered=True), bool),
    "arrow": lambda A: typed(A, "double[pyarrow]", "bool[pyarrow]"),
    "objects": lambda A: frame(A).astype(object),
    "shuffled index": lambda A: frame(A, np.arange(40) * 7 % 40),
    "duplicated index": lambda A: frame(A, np.arange(40) // 3),
    "polars": lambda A: pl.from_pandas(typed(A, int, bool)),
    "int8": lambda A: A.astype(np.int8),
    "float32": lambda A: A.astype(np.float32),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "sparse matrix": sparse.csc_matrix,
    "sparse array": lambda A: sparse.coo_array(A.astype(int)),
}


@cache
def clean(cls):
    return answers(fit(quick(cls), X, y, X_priv), X)


# SKT reads its rows as KT does, and each regressor as the classifier beside it.
READERS = [cls for cls in ALL if not re.search("^SKT|Regressor$", cls.__name__)]


@pytest.mark.parametrize(
    ("cls", "form"),
    [
        (cls, form)
        for cls in ALL
        for form in (FORMS if cls in READERS else ["polars", "sparse array"])
    ],
)
def test_every_form_of_table(cls, form):
    convert = FORMS[form]
    found = answers(fit(quick(cls), convert(X), y, convert(X_priv)), convert(X))
    assert_allclose(found, clean(cls), atol=1e-6)


@each
def test_memory_mapped_arrays(cls, tmp_path):
    def mapped(A):
        np.save(tmp_path / f"{A.size}.npy", A)
        return np.load(tmp_path / f"{A.size}.npy", mmap_mode="r")

    rows = mapped(X)
    assert_allclose(answers(fit(quick(cls), rows, mapped(y), mapped(X_priv)), rows), clean(cls))


@pytest.mark.parametrize("cls", ensembles_slow(PREDICTORS))
@pytest.mark.parametrize(
    "target",
    [
        y.tolist(),
        pd.Series(y, dtype="Int64"),
        pd.Series(y, dtype="category"),
        pl.Series(y),
        y.astype(object),
    ],
)
def test_every_form_of_target(cls, target):
    assert_allclose(answers(fit(quick(cls), X, target, X_priv), X), clean(cls))


@pytest.mark.parametrize("cls", ensembles_slow(TAKE_PRIVILEGED))
def test_every_form_of_one_privileged_column_with_gaps(cls):
    values = [None if k % 5 == 0 else int(value) for k, value in enumerate(X_priv[:, 0])]
    expected = answers(fit(quick(cls), X, y, np.array(values, dtype=float)[:, None]), X)
    for column in (
        values,
        pl.Series("a", values),
        *(
            pd.Series(values, dtype=dtype)
            for dtype in ("Int64", "int64[pyarrow]", pd.CategoricalDtype(ordered=True), object)
        ),
    ):
        assert_allclose(answers(fit(quick(cls), X, y, column), X), expected)


@pytest.mark.parametrize("cls", NUMERIC)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_text_names_the_argument_and_the_column(cls, library):
    with pytest.raises(ValueError, match=r"Column 'site' of X is not numeric.*TableEncoder"):
        fit(quick(cls), library({"age": X[:, 0], "site": ["north", "south"] * 20}), y, X_priv)


@pytest.mark.parametrize("cls", NUMERIC)
def test_dates_name_the_column(cls):
    table = frame(X).assign(seen=pd.date_range("2020-01-01", periods=40))
    with pytest.raises(TypeError, match="Column 'seen' of X is not numeric"):
        fit(quick(cls), table, y, X_priv)


@each
@pytest.mark.parametrize("form", ["nullable", "polars"])
def test_reordered_columns_are_an_error(cls, form):
    table = FORMS[form](X)
    with pytest.raises(ValueError, match="same order"):
        answers(fit(quick(cls), table, y, X_priv), table[list(table.columns)[::-1]])


def hide_half(cls):
    return np.where(np.arange(40) < 20, y, np.nan) if cls in TAKE_UNLABELED else y


@pytest.mark.parametrize("cls", ensembles_slow(ALL))
def test_units_do_not_change_a_default_model(cls):
    units = np.array([1e70, 1e-70, 1, 1e-70])
    plain = fit(cls(random_state=0), RAW, hide_half(cls), RAW_PRIV)
    scaled = fit(cls(random_state=0), RAW * units, hide_half(cls), RAW_PRIV * units[:2])
    assert_allclose(answers(scaled, RAW * units), answers(plain, RAW), atol=1e-5)


@pytest.mark.parametrize("cls", ensembles_slow(ALL))
@pytest.mark.parametrize("size", [1e10, -1e300])
def test_one_extreme_outlier_gives_no_nan(cls, size):
    wild, wild_priv = RAW.copy(), RAW_PRIV.copy()
    wild[0, 2] = wild_priv[1, 1] = size
    for rows, priv in ((wild, RAW_PRIV), (RAW, wild_priv)):
        assert np.isfinite(answers(fit(quick(cls), rows, hide_half(cls), priv), wild)).all()
