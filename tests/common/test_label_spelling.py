"""Labels that differ only in how they were typed are one class."""

import numpy as np
import pytest

from sidelearn import TELMClassifier, TunedSVC
from tests.estimators import CLASSIFIERS, fit, quick
from tests.helpers import make_problem

X, X_priv, y = make_problem(40)


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("slip", ["Aiguë", "aiguë ", "aigue\u0308"])
def test_label_typed_differently_is_the_same_class(cls, slip):
    labels = np.array(["sain", "aiguë"], dtype=object)[y]
    expected = fit(quick(cls), X, labels)
    labels[np.flatnonzero(y)[:4]] = slip
    model = fit(quick(cls), X, labels)
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    assert model.score(X, [label.upper() for label in labels]) == np.mean(
        (model.predict(X) == "aiguë") == y
    )


def test_groups_and_markers_typed_differently():
    with pytest.raises(ValueError, match="groups names one group"):
        quick(TunedSVC).fit(X, y, groups=["P1", "p1", " p1", "P 1"] * 10)
    labels = np.r_[np.array(["a", "b"])[y[:36]], ["unknown", "Unknown", "Unknown", "UNKNOWN"]]
    model = quick(TELMClassifier, unlabeled="unknown").fit(X, labels)
    assert model.classes_.tolist() == ["a", "b"]
