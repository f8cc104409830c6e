"""How every LUPI estimator reads X_priv."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sidelearn import KTLUPIClassifier, SKTLUPIClassifier
from sidelearn.exceptions import MissingPrivilegedWarning
from tests.estimators import (
    LUPI,
    NUMERIC_LUPI,
    TAKE_PRIVILEGED,
    TWO_STAGE,
    answers,
    ensembles_slow,
    fit,
    quick,
    target_for,
)
from tests.helpers import SpyRegressor, make_problem

each = pytest.mark.parametrize("cls", TAKE_PRIVILEGED)
each_numeric = pytest.mark.parametrize("cls", NUMERIC_LUPI)
X, X_priv, y = make_problem(40)


def with_value(value):
    changed = X_priv.copy()
    changed[3, 1] = value
    return changed


@each_numeric
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X_priv[:-1], "X_priv has 39 rows but X has 40"),
        (pd.DataFrame(X_priv)[::-1], r"X_priv.loc\[X.index\]"),
        (with_value(np.inf), "'priv1' of X_priv has infinite"),
        (X_priv * [1, np.nan], "'priv1' of X_priv has no value"),
        (pd.DataFrame({"stage": ["a", "b"] * 20}), "'stage' of X_priv is not numeric.*priv_transf"),
        (pd.DataFrame(X_priv, columns=["a", "a"]), "several columns named"),
        (X_priv[:, :0], "no columns"),
        ("age", "not the names of columns"),
    ],
)
def test_bad_privileged_data(cls, bad, message):
    with pytest.raises(ValueError, match=message):
        quick(cls).fit(pd.DataFrame(X), y, X_priv=bad)


@each
def test_index_is_checked_against_y_where_X_has_none(cls):
    with pytest.raises(ValueError, match=r"X_priv.loc\[y.index\]"):
        quick(cls).fit(
            X, pd.DataFrame(target_for(cls(), y)).squeeze(), X_priv=pd.DataFrame(X_priv)[::-1]
        )


@pytest.mark.parametrize("cls", [cls for cls in NUMERIC_LUPI if cls in LUPI])
def test_no_privileged_data_warns_and_still_learns(cls):
    with pytest.warns(MissingPrivilegedWarning, match="learns from X alone") as caught:
        model = quick(cls).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.score(X, y) > 0.7


@each
def test_privileged_data_in_the_wrong_place(cls):
    for call in (lambda m: m.fit(X, y, X_priv), lambda m: m.fit(X, X_priv, y=y)):
        with pytest.raises(TypeError, match="X_priv=X_priv"):
            call(quick(cls))


@pytest.mark.parametrize("cls", [cls for cls in LUPI if cls not in TWO_STAGE])
def test_privileged_data_at_prediction_time(cls):
    model = fit(quick(cls), X, y, X_priv)
    for call in (lambda: model.predict(X, X_priv), lambda: model.predict(X, X_priv=X_priv)):
        with pytest.raises(TypeError, match="X_priv is for fit alone"):
            call()


@each_numeric
def test_priv_transformer_encodes_text(cls):
    table = pd.DataFrame({"stage": np.where(X[:, 0] > 0, "late", "early"), "marker": X_priv[:, 0]})
    encoder = make_column_transformer((OneHotEncoder(), ["stage"]), remainder="passthrough")
    model = quick(cls, priv_transformer=encoder).fit(X, y, X_priv=table)
    by_hand = quick(cls).fit(X, y, X_priv=np.c_[X[:, 0] <= 0, X[:, 0] > 0, X_priv[:, 0]])
    assert_allclose(answers(model, X), answers(by_hand, X))
    assert list(model.priv_feature_names_in_) == ["stage", "marker"]
    assert not hasattr(encoder, "transformers_")


AWKWARD = {
    "1-D X_priv": (X, X_priv[:, 0], y),
    "missing values": (X, with_value(np.nan), y),
    "constant columns": (np.c_[X, np.ones(40)], np.c_[X_priv, np.full(40, 0.1)], y),
    "duplicate rows": (np.tile(X, (2, 1)), np.tile(X_priv, (2, 1)), np.tile(y, 2)),
    "more columns than rows": (np.tile(X, 20), X_priv, y),
    "class of one row": (X, X_priv, np.r_[2, y[1:]]),
    "class of two rows": (X, X_priv, np.r_[2, 2, y[2:]]),
    "two classes, one of one row": (X, X_priv, np.arange(40) == 0),
    "folds smaller than the width": (X[:10], X_priv[:10], y[:10]),
}


@pytest.mark.parametrize("cls", ensembles_slow(LUPI))
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_fits(cls, case):
    features, privileged, target = AWKWARD[case]
    target = target_for(cls(), target)
    model = cls(random_state=0).fit(features, target, X_priv=privileged)
    assert np.isfinite(answers(model, features)).all()
    assert model.score(features, target) > (0.7 if hasattr(model, "classes_") else -0.1)


@pytest.mark.parametrize("cls", [KTLUPIClassifier, SKTLUPIClassifier])
@pytest.mark.parametrize("tool", ["pipeline", "search", "cross_val_score"])
def test_privileged_rows_stay_aligned_in_every_fold(cls, tool, routing):
    rows = np.arange(40.0)
    lupi = cls(SpyRegressor(), C=1, gamma=0.01, scale=False, guards=False)
    model = Pipeline([("copy", FunctionTransformer()), ("lupi", lupi)])
    params, cv = {"X_priv" if routing else "lupi__X_priv": -rows}, KFold(3, shuffle=True)
    SpyRegressor.log.clear()
    if tool == "cross_val_score":
        cross_val_score(model, np.c_[rows, X], y, cv=cv, params=params)
    else:
        model = GridSearchCV(model, {"lupi__C": [1, 2]}, cv=cv) if tool == "search" else model
        model.fit(np.c_[rows, X], y, **params)
    assert len(SpyRegressor.log) >= 5
    for features, privileged in SpyRegressor.log:
        assert_array_equal(features[:, 0], -privileged)


@pytest.mark.parametrize("cls", LUPI)
def test_wrong_length_is_caught_inside_folds(cls, routing):
    target, params = target_for(cls(), y), {"X_priv": X_priv[1:]}
    with pytest.raises(ValueError, match="X_priv has 39 rows"):
        cross_val_score(quick(cls), X, target, params=params, error_score="raise")


@pytest.mark.parametrize("cls", NUMERIC_LUPI)
def test_durations_are_refused(cls):
    stay = pd.Series(pd.to_timedelta(with_value(np.nan)[:, 1], unit="D"), name="stay")
    with pytest.raises(TypeError, match="'stay' of X_priv is not numeric"):
        quick(cls).fit(X, y, X_priv=stay)


@each
def test_privileged_values_of_weightless_rows_do_not_matter(cls):
    gaps, weights = with_value(np.nan), np.arange(40) < 35
    one, two = (
        fit(quick(cls), X, y, np.where(weights[:, None], gaps, value), sample_weight=weights)
        for value in (0, 1000)
    )
    assert_allclose(answers(one, X), answers(two, X), atol=1e-8)
