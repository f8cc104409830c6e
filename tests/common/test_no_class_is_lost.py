"""Whatever the classes are called, each is learned, or the error's remedy makes it so."""

import numpy as np
import pandas as pd
import pytest

from sidelearn import ELMClassifier
from tests.estimators import CLASSIFIERS, ensembles_slow, fit, quick

CODES = np.arange(36) % 3
X = 5.0 * np.eye(3)[CODES] + np.random.default_rng(0).normal(0, 0.3, (36, 3))
PLAIN = [["+", "-", "++"], ["none", "mild", "severe"], ["auto", "bus", "car"]]
DOUBTFUL = [
    ["CO", "Co", "Fe"],
    ["K", "k", "x"],
    ["AaBb", "aabb", "AABB"],
    ["wt", "het", "null"],
    ["EU", "NA", "AS"],
    ["H", "E", "-"],
    ["Tumor", "Normal", "NAT"],
]
each_classifier = pytest.mark.parametrize("cls", ensembles_slow(CLASSIFIERS))


def assert_learned(model, y):
    assert model.predict(X).tolist() == list(y)
    assert model.score(X, y) == 1
    assert model.score(X, np.roll(y, 1)) == 0


@each_classifier
@pytest.mark.parametrize("names", PLAIN, ids=str)
def test_labels_with_one_reading_are_not_refused(cls, names):
    y = np.array(names)[CODES]
    assert_learned(fit(quick(cls), X, y), y)


@each_classifier
@pytest.mark.parametrize("names", DOUBTFUL, ids=str)
def test_labels_with_two_readings_are_refused_with_a_remedy_that_works(cls, names):
    y = np.array(names)[CODES]
    with pytest.raises(ValueError, match=r"categorical dtype|unlabeled=None") as error:
        fit(quick(cls), X, y)
    assert_learned(fit(quick(cls), X, pd.Series(y, dtype="category")), y)
    if "unlabeled=None" in str(error.value) and "TwoStage" not in cls.__name__:
        assert_learned(fit(quick(cls, unlabeled=None), X, y), y)


@pytest.mark.parametrize("names", DOUBTFUL, ids=str)
def test_the_classes_of_a_stream_are_the_users_word(names):
    y = np.array(names)[CODES]
    assert_learned(quick(ELMClassifier).partial_fit(X, y, classes=names), y)
