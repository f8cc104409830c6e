"""``guards=False`` is the paper, and with guards the units of ``X_priv`` cannot matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC, SVR

from sidelearn import (
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    SVMPlusClassifier,
)
from tests.estimators import answers
from tests.helpers import make_problem

GRID = {"C": [0.25, 2.0, 16.0], "gamma": [0.01, 0.1, 1.0]}
NEW = make_problem(400, seed=1)[0]


def papers_rule(X, X_priv, y, transfer_rows, final_rows, scale):
    """Return the tuned SVM of one rule, its training rows, and the new rows as it sees them."""
    transfer = LinearRegression().fit(X[transfer_rows], X_priv[transfer_rows])
    train, new = (np.c_[rows, transfer.predict(rows)] for rows in (X[final_rows], NEW))
    scaler = StandardScaler(with_mean=scale, with_std=scale).fit(train)
    train, new = scaler.transform(train), scaler.transform(new)
    return GridSearchCV(SVC(), GRID, cv=6).fit(train, y[final_rows]), train, new


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", [True, False])
def test_kt_without_guards_is_the_papers(scale, n_classes):
    X, X_priv, y = make_problem(90, n_classes)
    X_priv = X_priv * [100, 1]
    search, _, new = papers_rule(X, X_priv, y, slice(None), slice(None), scale)
    for guards in (False, "auto"):
        model = KTLUPIClassifier("linear", **GRID, scale=scale, guards=guards)
        model.fit(X, y, X_priv=X_priv)
        assert model.best_params_ == search.best_params_
        assert_array_equal(model.predict(NEW), search.predict(new))
        assert_allclose(model.decision_function(NEW), search.decision_function(new), atol=1e-2)


@pytest.mark.parametrize("transfer_on", ["fold", "rest"])
def test_skt_without_guards_is_the_papers(transfer_on):
    X, X_priv, y = make_problem(90)
    model = SKTLUPIClassifier("linear", **GRID, guards=False, n_folds=3, transfer_on=transfer_on)
    model.fit(X, y, X_priv=X_priv)
    probabilities = []
    for k in range(3):
        rest = model.folds_ != k
        transfer_rows = ~rest if transfer_on == "fold" else rest
        search, train, new = papers_rule(X, X_priv, y, transfer_rows, rest, scale=True)
        platt = CalibratedClassifierCV(search.best_estimator_, cv=6, ensemble=False)
        probabilities.append(platt.fit(train, y[rest]).predict_proba(new))
    assert_allclose(model.predict_proba(NEW), np.mean(probabilities, axis=0), atol=5e-3)


def test_guards_can_be_added_to_the_papers_settings():
    X, _, y = make_problem(90)
    noise = np.random.default_rng(0).normal(size=(90, 1))
    model = KTLUPIClassifier("linear", **GRID, scale=False, guards=True)
    alone = KTLUPIClassifier("drop", **GRID, scale=False).fit(X, y)
    model.fit(X, y, X_priv=1000 * noise)
    assert_allclose(model.predict_proba(NEW), alone.predict_proba(NEW), atol=1e-3)
    with pytest.raises(ValueError, match="guards must be one of"):
        KTLUPIClassifier(guards="paper").fit(X, y, X_priv=noise)


@pytest.mark.parametrize(
    "model",
    [
        KTLUPIClassifier(),
        KTLUPIClassifier(SVR()),
        KTLUPIRegressor(),
        SKTLUPIClassifier(),
        SKTLUPIRegressor(),
        SVMPlusClassifier(),
    ],
    ids=repr,
)
def test_unscaled_rows_do_not_let_the_privileged_units_decide(model):
    X, X_priv, y = make_problem(60)
    model.set_params(scale=False, random_state=0)
    expected = answers(model.fit(X, y, X_priv=X_priv), NEW)
    assert_allclose(answers(model.fit(X, y, X_priv=X_priv * [30, 0.01]), NEW), expected, atol=1e-3)


def test_the_default_scaling_serves_sparse_words(data_folder):
    table = pd.read_csv(data_folder / "texts" / "snippets.csv")
    X = TfidfVectorizer(sublinear_tf=True).fit_transform(table["text"])
    labeled = table.groupby("y").sample(5, random_state=0).index
    default, unscaled = (
        KTLUPIClassifier("drop", scale=scale).fit(X[labeled], table["y"][labeled])
        for scale in ("auto", False)
    )
    assert default.score(X, table["y"]) > unscaled.score(X, table["y"]) - 0.04


def test_one_label_a_class_on_rows_of_unit_length_matches_the_nearest_row():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(400, 0.1), size=8)
    classes = np.arange(400) % 8
    counts = np.array([rng.multinomial(rng.integers(4, 30), topics[k]) for k in classes])
    words = normalize(counts)

    nearest = (words[8:] @ words[:8].T).argmax(axis=1)
    model = KTLUPIClassifier("drop").fit(words[:8], classes[:8])
    assert model.score(words[8:], classes[8:]) > np.mean(nearest == classes[8:]) - 0.03

    for scale, rows in [("robust", words), ("auto", counts), ("auto", normalize(counts[:, :40]))]:
        model = KTLUPIClassifier("drop", scale=scale).fit(rows[:8], classes[:8])
        assert model.transfer_.scale == "robust"
