"""TableEncoder, alone and in front of the estimators that need numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import sidelearn
from sidelearn import KTLUPIClassifier, SKTLUPIClassifier, TableEncoder, TELMClassifier
from tests.estimators import quick

rng = np.random.default_rng(0)
x, k = rng.normal(size=300), rng.integers(3, size=300)
TABLE = pd.DataFrame(
    {
        "dose": np.where(rng.random(300) < 0.1, np.nan, x),
        "site": np.array(["north", "south", "east"])[k],
        "ward": pd.Categorical([f"w{v}" for v in rng.integers(70, size=300)]),
    }
)
y = 1 * (x + 2 * (k - 1) > 0)
FEW = np.where(np.arange(300) < 150, y, np.nan)


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name", ["transformer_get_feature_names_out_pandas", "set_output_transform_pandas"]
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_checks_of_names(name):
    getattr(estimator_checks, f"check_{name}")("TableEncoder", TableEncoder())


def test_it_reads_as_synergy_does_and_names_its_columns():
    encoder = TableEncoder().set_output(transform="pandas").fit(TABLE, y)
    found = encoder.transform(TABLE)
    assert_array_equal(found["dose is missing"], TABLE["dose"].isna())
    assert found.columns[-1] == "ward score 0"
    with config_context(transform_output="pandas"):
        model = quick(sidelearn.SynergyClassifier).fit(TABLE, y)
    assert_allclose(model.encoder_.transform(TABLE), found)


@pytest.mark.parametrize("target", [FEW, FEW + 0.5])
def test_fit_transform_reveals_no_label(target):
    table = pd.DataFrame({"ward": [f"w{row % 60}" for row in range(300)]})
    labels = np.append(np.random.default_rng(0).permutation(target[:150]), target[150:])
    encoder = TableEncoder()
    crossed, plain = encoder.fit_transform(table, labels), encoder.transform(table)
    assert np.corrcoef(plain[:150, -1], labels[:150])[0, 1] > 0.4  # the leak to avoid
    assert np.corrcoef(crossed[:150, -1], labels[:150])[0, 1] < 0.2


def test_with_groups_no_label_of_a_rows_own_group_is_used():
    patients = np.arange(300) // 3
    table = pd.DataFrame({"ward": pd.Categorical([f"w{k}" for k in patients])})
    labels = np.random.default_rng(0).integers(2, size=100)[patients]

    mixed = TableEncoder().fit_transform(table, labels)
    grouped = TableEncoder().fit_transform(table, labels, groups=patients)
    assert abs(np.corrcoef(mixed[:, -1], labels)[0, 1]) > 0.8
    assert abs(np.corrcoef(grouped[:, -1], labels)[0, 1]) < 0.2


def test_each_of_several_targets_gets_its_encodings():
    targets = pd.DataFrame({"x": x, "few": FEW, "site": TABLE["site"]})
    encoder = TableEncoder().fit(TABLE, targets)
    names = [name for name in encoder.get_feature_names_out() if "score" in name]
    assert len(names) == 1 + 1 + 3
    assert np.corrcoef(encoder.transform(TABLE)[:150, -5], x[:150])[0, 1] > 0.4


@pytest.mark.parametrize("names", [[-1, 0, 1], ["None", "Mild", "Severe"]])
def test_minus_one_and_none_are_classes(names):
    found, expected = (
        TableEncoder().fit(TABLE, t).transform(TABLE) for t in (np.take(names, k), k)
    )
    assert_allclose(np.sort(found), np.sort(expected), atol=1e-9)


@pytest.mark.parametrize("cls", [SKTLUPIClassifier, TELMClassifier])
def test_raw_tables_with_unlabelled_rows_in_a_pipeline(cls):
    params = {"sktlupiclassifier__X_priv": (x + k)[:200]} if cls is SKTLUPIClassifier else {}
    pipeline = make_pipeline(TableEncoder(), quick(cls, n_folds=2) if params else quick(cls))
    table = TABLE[["dose", "site"]]
    assert pipeline.fit(table[:200], FEW[:200], **params).score(table[200:], y[200:]) > 0.88


def test_as_a_priv_transformer_it_leaves_the_gaps():
    priv = pd.DataFrame({"scan": np.where(x > 0, "dark", "clear"), "assay": x})
    priv = priv.where(pd.Series(np.arange(300) % 2 == 0), axis=0)
    X, by_hand = np.c_[x, k], np.c_[priv["assay"], x <= 0, x > 0]
    by_hand[1::2] = np.nan
    ours = quick(KTLUPIClassifier, priv_transformer=TableEncoder()).fit(X, y, X_priv=priv)
    expected = quick(KTLUPIClassifier).fit(X, y, X_priv=by_hand)
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("cls", [sidelearn.TunedSVC, sidelearn.ELMClassifier, TELMClassifier])
@pytest.mark.parametrize("column", ["dose", "site"])
def test_refusals_name_the_column_and_the_encoder(cls, column):
    with pytest.raises(ValueError, match=f"Column '{column}' of X.*TableEncoder"):
        cls().fit(TABLE[[column]].assign(x=x), y)


def test_synergys_summary_counts_the_missing_cells():
    priv = np.where(np.arange(300) < 7, np.nan, x)
    text = str(quick(sidelearn.SynergyClassifier).fit(TABLE, y, X_priv=priv).summary())
    words = " ".join(text.split())
    assert f"missing cells of X {TABLE['dose'].isna().sum()} missing cells of X_priv 7 " in words
