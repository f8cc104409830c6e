from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sidelearn import SKTLUPIClassifier

RULES = np.array([[[0.6, 0.4]], [[0.6, 0.4]], [[0.0, 1.0]]])


def combine(probabilities, combiner):
    model = SKTLUPIClassifier(combiner=combiner)
    model.estimators_ = [SimpleNamespace(_proba=lambda X, p=p: p) for p in probabilities]
    return model._proba(None)


@pytest.mark.parametrize(
    ("combiner", "expected"),
    [("mean", [0.4, 0.6]), ("vote", [2 / 3, 1 / 3]), (lambda p: p.max(axis=0), [0.375, 0.625])],
)
def test_combiners(combiner, expected):
    assert_allclose(combine(RULES, combiner), [expected])


def test_tied_vote_goes_to_the_more_confident_side():
    assert combine(RULES[1:], "vote").argmax() == 1


@pytest.mark.parametrize("combiner", ["max", lambda p: p.mean(axis=2), lambda p: -p[0]])
def test_bad_combiner(combiner):
    with pytest.raises(ValueError, match="combiner"):
        combine(RULES, combiner)
