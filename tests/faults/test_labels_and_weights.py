import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from sidelearn import DistillationClassifier, TELMClassifier, TunedSVC
from tests.estimators import CLASSIFIERS, TRANSDUCTIVE, fit, quick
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


@pytest.mark.parametrize("cls", TRANSDUCTIVE)
def test_sample_weights_leave_the_expected_class_shares(cls):
    rows, truth = make_blobs([270, 30], centers=[[0, 0], [7, 7]], random_state=0)
    weights = np.r_[compute_sample_weight("balanced", truth[:60]), np.ones(240)]
    model = quick(cls).fit(rows, np.where(np.arange(300) < 60, truth, -1), sample_weight=weights)
    assert np.mean(model.transduction_ == truth) > 0.98


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_distilled_risks_match_the_prevalence_at_any_temperature(scoring):
    Z, labels = make_classification(3000, 12, n_informative=6, weights=[0.92], random_state=1)
    model = DistillationClassifier(
        LogisticRegression(),
        teacher=LogisticRegression(),
        temperature=[5, 8],
        imitation=1,
        scoring=scoring,
    ).fit(Z[:400, :8], labels[:400], X_priv=Z[:400, 8:])
    new = Z[400:, :8]
    assert model.student_.predict_proba(new)[:, 1].mean() > 2 * labels.mean()
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(labels[:400].mean(), abs=0.02)
    best = model.cv_results_["rank_test_score"].argmin()
    assert model.cv_results_["params"][best] == model.best_params_
