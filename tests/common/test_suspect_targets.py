"""A y that is not what it seems is read rightly, or gets a warning that names the value."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_regressor

from sidelearn import ELMRegressor, KTLUPIClassifier
from sidelearn._validation.suspect_values import warn_of_suspect_values
from tests.estimators import ALL, CLASSIFIERS, LUPI, PREDICTORS, answers, ensembles_slow, fit, quick
from tests.helpers import make_problem

X, X_priv, labels = make_problem(45)
ROW, y = np.arange(45), 50 + X[:, 0]
each = pytest.mark.parametrize("cls", PREDICTORS)


@pytest.mark.parametrize("cls", [cls for cls in PREDICTORS if is_regressor(cls())])
def test_every_regressor_warns_once_of_a_wild_value(cls):
    with pytest.warns(UserWarning, match="the value 999, far from all others.*write NaN") as caught:
        fit(quick(cls), X, np.where(ROW == 3, 999, y))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (np.where(ROW % 3, y, -999), "-999 in 15 rows"),
        (np.where(ROW % 5, y - 50, -9), "-9 in 9 rows"),
        (np.where(ROW % 5, y + 30, 99), "99"),
        (np.r_[y[2:], 998, 999], "the value 998"),
        (np.r_[y[2:], -99, 999], "the value 999"),
        (np.r_[y[1:], y[1:].sum()], "far from all others"),
        (np.r_[2.0 ** np.arange(8), 255], "255, which is the sum of all others"),
        (np.where(ROW % 3, ROW % 5, -1), "-1 in 15 rows"),
    ],
)
def test_kinds_of_wild_value(target, message):
    with pytest.warns(UserWarning, match=message):
        warn_of_suspect_values(target)


def test_honest_tails_seldom_get_the_warning(recwarn):
    rng = np.random.default_rng(0)
    for _ in range(100):
        for target in (rng.lognormal(size=100), rng.standard_t(4, 100), rng.poisson(0.3, 100)):
            warn_of_suspect_values(1.0 * target)
    assert len(recwarn) <= 2


@each
def test_index_in_another_order(cls):
    with pytest.raises(ValueError, match=r"index of y .* y.loc\[X.index\]"):
        fit(quick(cls), pd.DataFrame(X), pd.Series(labels).sample(frac=1, random_state=0))


def test_index_of_weights_and_in_a_score():
    table, other = pd.DataFrame(X), pd.Series(y)[::-1]
    with pytest.raises(ValueError, match="index of sample_weight"):
        ELMRegressor(20).fit(table, y, sample_weight=other)
    model = ELMRegressor(20).fit(table, y)
    with pytest.raises(ValueError, match="index of y"):
        model.score(table, other)


@pytest.mark.parametrize("cls", ensembles_slow(PREDICTORS))
@pytest.mark.parametrize("dtype", [int, float])
def test_a_masked_target_is_a_missing_one(cls, dtype):
    masked = np.ma.masked_equal(np.where(ROW % 3, labels, -999).astype(dtype), -999)
    if not cls._takes_unlabeled:
        with pytest.raises(ValueError, match="y contains NaN"):
            fit(quick(cls), X, masked)
        return
    expected = fit(quick(cls), X, np.where(ROW % 3, labels, np.nan))
    assert_allclose(answers(fit(quick(cls), X, masked), X), answers(expected, X))


def test_masked_cells_are_gaps():
    hidden = np.ma.masked_greater(X_priv, 2)
    fits = (
        quick(KTLUPIClassifier).fit(X, labels, X_priv=p) for p in (hidden, hidden.filled(np.nan))
    )
    assert_allclose(*(model.predict_proba(X) for model in fits))
    with pytest.raises(ValueError, match="X contains NaN"):
        ELMRegressor().fit(np.ma.masked_greater(X, 2), y)


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("mark", [" ", "N/A", "#N/A", "?", "<NA>"])
def test_a_mark_is_a_missing_label(cls, mark):
    typed = np.where(ROW % 3, np.array(["a", "b"])[labels], mark)
    if cls._takes_unlabeled:
        assert fit(quick(cls), X, typed).classes_.tolist() == ["a", "b"]
        return
    with pytest.raises(ValueError, match="missing label, first in row 0"):
        fit(quick(cls), X, typed)


@each
def test_events_and_times_are_neither_classes_nor_values(cls):
    with pytest.raises(ValueError, match=r"censored.*SynergySurvival"):
        fit(quick(cls), X, np.rec.fromarrays([labels > 0, y], names="event,time"))


@pytest.mark.parametrize("cls", ALL)
def test_tables_that_cannot_be_read_name_the_remedy(cls):
    with pytest.raises(TypeError, match=r"X.collect\(\)"):
        fit(quick(cls), pl.DataFrame(X).lazy(), labels, X_priv)
    with pytest.raises(ValueError, match=r"several columns named \['a'\]. Rename"):
        fit(quick(cls), pd.DataFrame(X, columns=list("abca")), labels, X_priv)


@pytest.mark.parametrize("cls", LUPI)
def test_arrow_tables_keep_their_names(cls):
    table, priv = (pa.table(dict(zip("abcd", A.T, strict=False))) for A in (X, X_priv))
    model = fit(quick(cls), table, pa.array(labels), priv)
    assert_allclose(answers(model, table), answers(fit(quick(cls), X, labels, X_priv), X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.select([1, 0, 2, 3]))
