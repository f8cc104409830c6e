"""The transfer as a transformer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder, normalize
from sklearn.utils import estimator_checks

from problems.words import word_counts
from sidelearn import KTLUPIClassifier, KTLUPITransformer, TableEncoder
from sidelearn.exceptions import MissingPrivilegedWarning
from tests.helpers import make_problem

X, X_priv, y = make_problem(60)


def unscaled(regressor, **params):
    """Return a transformer whose estimates stay in the units of X_priv."""
    return KTLUPITransformer(regressor, scale=False, guards=False, **params)


def test_without_guards_it_is_least_squares_and_standardising():
    new = X[:5] + 1
    regression = LinearRegression().fit(X, X_priv)
    scaler = StandardScaler().fit(np.c_[X, regression.predict(X)])

    found = KTLUPITransformer("linear", guards=False).fit(X, X_priv=X_priv).transform(new)
    assert_allclose(found, scaler.transform(np.c_[new, regression.predict(new)]))


@pytest.mark.parametrize("regressor", ["ridge", "kernel_ridge"])
def test_the_estimates_are_those_of_kt(regressor):
    transformer = KTLUPITransformer(regressor).fit(X, X_priv=X_priv)
    classifier = KTLUPIClassifier(regressor).fit(X, y, X_priv=X_priv)
    assert_allclose(transformer.predict_privileged(X), classifier.predict_privileged(X))
    assert transformer.transfer_scores_ == pytest.approx(classifier.transfer_scores_)


def test_the_blocks_have_equal_variance_and_noise_has_none():
    noise = np.random.default_rng(0).normal(size=60)
    transformer = KTLUPITransformer().fit(X, X_priv=np.c_[1e6 * X[:, 0], X[:, 1], noise])
    variances = transformer.transform(X).var(axis=0)
    assert variances[4:].sum() == pytest.approx(variances[:4].sum())
    assert variances[-1] == 0


def test_k_means_finds_clusters_that_only_the_privileged_column_singles_out():
    rng = np.random.default_rng(0)
    clusters = rng.integers(2, size=300)
    rows = rng.normal(size=(300, 12))
    rows[:, 1:6] += rng.normal(size=(300, 1))  # a louder direction, which means nothing
    rows[:, 0] += 5 * clusters

    k_means = KMeans(2, n_init=5, random_state=0)
    pipeline = Pipeline([("kt", KTLUPITransformer()), ("k_means", k_means)])
    found = pipeline.fit_predict(rows, kt__X_priv=clusters + 0.3 * rng.normal(size=300))
    plain = k_means.fit_predict(StandardScaler().fit_transform(rows))
    assert adjusted_rand_score(clusters, plain) < 0.1
    assert adjusted_rand_score(clusters, found) > 0.9


def test_cross_fitting_with_a_fold_for_each_row_is_leave_one_out():
    found = unscaled("linear", cv=60).fit_transform(X, X_priv=X_priv)
    expected = cross_val_predict(LinearRegression(), X, X_priv, cv=LeaveOneOut())
    assert_allclose(found, np.c_[X, expected])


@pytest.mark.parametrize("regressor", ["ridge", "linear", "kernel_ridge", KNeighborsRegressor(1)])
def test_a_row_s_own_privileged_values_do_not_move_its_estimates(regressor):
    changed = X_priv.copy()
    changed[7] += 10
    before, after = (unscaled(regressor).fit_transform(X, X_priv=P) for P in (X_priv, changed))
    assert_allclose(before[7], after[7])
    assert not np.allclose(before, after)


@pytest.mark.parametrize("relation", ["none", "copies", "one copy", "groups"])
def test_a_memorising_regressor_returns_no_row_s_own_value(relation):
    sources = np.tile(np.arange(60), 3)
    if relation == "none":
        sources = sources[:60]
    elif relation == "one copy":
        sources = sources[:61]

    rows = X[sources]
    groups = None
    if relation == "groups":
        rows = rows + 0.01 * np.random.default_rng(0).normal(size=rows.shape)
        groups = sources

    transformer = unscaled(KNeighborsRegressor(1))
    estimates = transformer.fit_transform(rows, X_priv=sources, groups=groups)[:, -1]
    assert (estimates != sources).all()
    assert_array_equal(transformer.transform(rows)[:, -1], sources)


def test_x_priv_is_routed_through_a_pipeline_in_every_fold(routing):
    pipeline = Pipeline([("kt", KTLUPITransformer()), ("model", LogisticRegression())])
    params = {"X_priv" if routing else "kt__X_priv": X_priv}
    found = cross_val_score(pipeline, X, y, cv=KFold(2), params=params, scoring="neg_log_loss")

    transformer = KTLUPITransformer()
    training = transformer.fit_transform(X[30:], X_priv=X_priv[30:])
    proba = LogisticRegression().fit(training, y[30:]).predict_proba(transformer.transform(X[:30]))
    assert found[0] == pytest.approx(np.log(proba[np.arange(30), y[:30]]).mean())


def test_x_priv_is_routed_to_the_last_step(routing):
    pipeline = make_pipeline(StandardScaler(), KTLUPITransformer())
    params = {"X_priv" if routing else "ktlupitransformer__X_priv": X_priv}
    assert pipeline.fit_transform(X, **params).shape == (60, 6)
    assert pipeline.fit(X, **params).transform(X).shape == (60, 6)


def test_names_and_index_of_pandas_output():
    index = np.arange(60)[::-1]
    table = pd.DataFrame(X, index, ["a", "b", "c", "estimated_assay"])
    once = np.r_[1.0, np.full(59, np.nan)]
    priv = pd.DataFrame({"assay": X_priv[:, 0], "once": once, "scan": X_priv[:, 1]}, index)

    transformer = KTLUPITransformer().set_output(transform="pandas")
    for found in (transformer.fit_transform(table, X_priv=priv), transformer.transform(table)):
        assert list(found) == [*table, "estimated_assay_", "estimated_scan"]
        assert found.index.equals(table.index)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")  # the checks mix
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learn_s_checks_of_names(check):
    getattr(estimator_checks, check)("KTLUPITransformer", KTLUPITransformer("drop"))


def test_each_column_is_learned_from_the_rows_that_have_it():
    gaps = X_priv.copy()
    gaps[:20, 0] = np.nan
    gaps[2:, 1] = np.nan
    transformer = unscaled("linear")

    assert np.isfinite(transformer.fit_transform(X, X_priv=gaps)).all()
    expected = LinearRegression().fit(X[20:], gaps[20:, 0]).predict(X)
    assert_allclose(transformer.transform(X)[:, 4], expected)


def test_many_sparse_columns_stay_sparse():
    words, topics, _ = word_counts(60, 50_000)
    transformer = KTLUPITransformer()
    for found in (transformer.fit_transform(words, X_priv=topics), transformer.transform(words)):
        assert sparse.issparse(found)
        assert found.shape == (60, len(transformer.get_feature_names_out()))


def test_rows_of_unit_length_are_not_scaled():
    rows = normalize(np.random.default_rng(0).normal(size=(60, 80)))
    assert_array_equal(KTLUPITransformer().fit_transform(rows, X_priv=X_priv)[:, :80], rows)


def test_a_frequency_table_keeps_its_rows():
    rows = np.repeat([[0.0], [1.0], [2.0]], 2, axis=0)
    counts = [9, 1, 5, 5, 1, 9]
    found = unscaled("linear").fit_transform(rows, X_priv=[0, 1] * 3, sample_weight=counts)
    assert_array_equal(found[:, :1], rows)


def test_missing_features_pass_if_the_regressor_takes_them():
    rows = np.where(np.eye(60, 4), np.nan, X)
    transformer = KTLUPITransformer(HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5))
    found = transformer.fit_transform(rows, X_priv=X_priv)
    assert_array_equal(np.isnan(found), np.eye(60, 6) * [1, 1, 1, 1, 0, 0])


def test_a_frozen_regressor_is_used_as_it_is():
    regression = LinearRegression().fit(X[:10], X_priv[:10])
    found = unscaled(FrozenEstimator(regression)).fit_transform(X, X_priv=X_priv)
    assert_allclose(found[:, 4:], regression.predict(X))


def test_y_is_ignored_also_by_the_priv_transformer():
    sites = pd.DataFrame({"site": [f"site {k % 6}" for k in range(60)], "assay": X_priv[:, 0]})
    transformer = KTLUPITransformer(priv_transformer=TableEncoder())
    assert_array_equal(*(transformer.fit_transform(X, given, X_priv=sites) for given in (y, None)))

    with pytest.raises(ValueError, match="priv_transformer=TargetEncoder needs y"):
        KTLUPITransformer(priv_transformer=TargetEncoder()).fit(X, y, X_priv=sites)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_no_privileged_data_warns_at_the_caller(method):
    transformer = KTLUPITransformer()
    with pytest.warns(MissingPrivilegedWarning) as caught:
        getattr(transformer, method)(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(transformer.transform(X), KTLUPITransformer("drop").fit_transform(X))


def test_misplaced_arguments_name_the_remedy():
    with pytest.raises(TypeError, match="X_priv=X_priv"):
        KTLUPITransformer().fit_transform(X, y, X_priv)
    with pytest.raises(TypeError, match="X_priv is for fit alone"):
        KTLUPITransformer().fit(X, X_priv=X_priv).transform(X, X_priv=X_priv)


@pytest.mark.parametrize(
    ("cv", "message"),
    [(1, "cv must be"), (TimeSeriesSplit(2), "never holds out 20"), (StratifiedKFold(), "needs y")],
)
def test_splits_that_cannot_cross_fit(cv, message):
    with pytest.raises(ValueError, match=message):
        KTLUPITransformer(cv=cv).fit(X, y, X_priv=X_priv)


@pytest.mark.parametrize("cv", [KFold(3), list(KFold(4).split(X))])
def test_given_splits_cross_fit_as_scikit_learn_does(cv):
    found = unscaled("linear", cv=cv).fit_transform(X, X_priv=X_priv)
    assert_allclose(found[:, 4:], cross_val_predict(LinearRegression(), X, X_priv, cv=cv))
