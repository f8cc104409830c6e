import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sidelearn.model_selection import LabeledKFold
from tests.estimators import TRANSDUCTIVE, quick
from tests.helpers import make_problem

X, _, truth = make_problem(60)
y = np.where(np.arange(60) < 30, truth, -1)


def test_each_labeled_row_is_tested_once_and_the_rest_always_train():
    splits = list(LabeledKFold(3).split(X, y))
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(30))
    for train, test in splits:
        assert_array_equal(train, np.setdiff1d(np.arange(60), test))
        assert np.abs(np.bincount(y[test]) - np.bincount(y[:30]) / 3).max() < 1


def test_held_out_groups_lend_no_unlabeled_rows():
    groups = np.r_[np.arange(50) % 10, np.full(10, 99)]
    for train, test in LabeledKFold(3).split(X, y, groups):
        assert_array_equal(train, np.flatnonzero(~np.isin(groups, groups[test])))
        assert (y[test] >= 0).all()


def test_too_few_labels():
    with pytest.raises(ValueError, match="more than the 30 labelled rows"):
        next(LabeledKFold(31).split(X, y))


@pytest.mark.parametrize("cls", TRANSDUCTIVE)
@pytest.mark.parametrize(
    ("scoring", "marker", "routing"),
    [
        (None, -1, False),
        (None, np.nan, True),
        ("accuracy", np.nan, False),
        ("f1", -1, True),
        ("roc_auc", np.nan, False),
        ("neg_log_loss", -1, False),
    ],
    indirect=["routing"],
)
def test_search_over_a_transductive_pipeline(cls, scoring, marker, routing):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", quick(cls))])
    search = GridSearchCV(pipeline, {"model__C": [1, 10]}, cv=LabeledKFold(3), scoring=scoring)
    search.fit(X, np.where(y < 0, marker, y))
    assert search.best_score_ > (-0.5 if scoring == "neg_log_loss" else 0.8)


@pytest.mark.parametrize("cls", TRANSDUCTIVE)
def test_text_labels_and_groups(cls, routing):
    labels, groups = np.array(["a", "b", None])[y], np.arange(60) % 10
    options = {"params": {"groups": groups}} if routing else {"groups": groups}
    results = cross_validate(
        quick(cls), X, labels, cv=LabeledKFold(3), scoring="roc_auc", **options
    )
    assert results["test_score"].mean() > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_tiny_classes_are_still_stratified(seed):
    labels = np.array([0, 0, 1, 1, 2, 2, 3, np.nan])
    for train, _ in LabeledKFold(2, random_state=seed).split(labels, labels):
        assert {0, 1, 2} <= set(labels[train])


@pytest.mark.parametrize("form", [pd.Series, pl.Series, lambda v: pd.Series(v, dtype="Float64")])
def test_values_with_gaps_are_no_classes_in_any_form(form):
    values = np.where(y < 0, np.nan, X[:, 0])
    found, expected = (
        [t.tolist() for _, t in LabeledKFold().split(X, v)] for v in (form(values), values)
    )
    assert found == expected
