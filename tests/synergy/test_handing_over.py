"""The summary of a fit, and the compact model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_predict

from sidelearn import SynergyClassifier, SynergyRegressor, SynergySurvival
from sidelearn._learners.base import Problem
from sidelearn.synergy._learners.trees import Boosting, Forest
from tests.estimators import ALL_SYNERGY, answers, quick, target_for

each = pytest.mark.parametrize("cls", ALL_SYNERGY)
rng = np.random.default_rng(0)
NUMBERS = rng.normal(size=(120, 3))
X = pd.DataFrame(NUMBERS, columns=["<b>dose</b>", "age", "noise"]).assign(
    site=rng.choice(["north", "south"], 120),
    seen=pd.date_range("2020", periods=120, freq="9D"),
    visits=rng.integers(0, 9, 120),
    smoker=rng.random(120) < 0.3,
    blank=np.nan,
)
HIDDEN = NUMBERS[:, :1] + 0.5 * rng.normal(size=(120, 3))
X_priv = pd.DataFrame(HIDDEN, columns=list("abc")).assign(
    gene=np.where(HIDDEN[:, 0] > 0, "secret-mutant", "secret-wild")
)
y = np.where(np.arange(120) < 70, HIDDEN.sum(axis=1) > 0, np.nan)


def fitted(cls, priv=X_priv):
    return quick(cls).fit(X, target_for(cls(), y), X_priv=priv)


def outputs(model, rows):
    further = [
        getattr(model, n)(rows) for n in ("predict_interval", "predict_set") if hasattr(model, n)
    ]
    return np.column_stack([answers(model, rows), *further])


@each
def test_summary_tells_what_the_fit_did(cls):
    model = fitted(cls)
    lines = [" ".join(line.split()) for line in str(model.summary()).splitlines()]
    for expected in ["site 2 categories", "blank left out: it has no value", "gene 2 categories"]:
        assert expected in lines
    assert {"labelled 70", "unlabelled, with X_priv 50"} <= set(lines)
    assert any(line.startswith(f"blend {model.held_out_score_:.4g}") for line in lines)
    share = sum(w for name, w in model.weights_.items() if "student" in name or "transfer" in name)
    assert f"Members that learned from X_priv got {share:.1%} of the weight." in lines
    html = model.summary()._repr_html_()
    assert "&lt;b&gt;dose" in html
    assert "<b>" not in html


def test_summary_is_honest_about_useless_data():
    shuffled = X_priv.sample(frac=1, random_state=0).set_axis(X.index)
    assert "from X_priv got no weight" in str(fitted(SynergyClassifier, shuffled).summary())
    target, cv = NUMBERS[:, 0], KFold(3)
    model = SynergyRegressor(cv=cv, random_state=0).fit(X[["noise"]], target)
    error = np.mean((cross_val_predict(DummyRegressor(), X, target, cv=cv) - target) ** 2)
    text = " ".join(str(model.summary()).split())
    assert f"constant {-error:.4g} 1.00" in text
    assert "The fit had no X_priv. The fit had no unlabelled rows." in text


@each
def test_unfitted_model_has_neither(cls):
    for method in (cls().summary, cls().compact):
        with pytest.raises(NotFittedError):
            method()


@each
@pytest.mark.full_size
def test_compact_model_answers_the_same_from_half_the_bytes(cls):
    model = fitted(cls)
    before = pickle.dumps(model)
    small = model.compact()
    assert pickle.dumps(model) == before
    assert len(pickle.dumps(small)) < 0.55 * len(before)
    rows = X.assign(age=X["age"] * 3)
    data = skops.io.dumps(small.compact())
    ours = [n for n in skops.io.get_untrusted_types(data=data) if n.startswith("sidelearn.")]
    for copy in (pickle.loads(pickle.dumps(small)), skops.io.loads(data, trusted=ours)):
        assert_array_equal(outputs(copy, rows), outputs(model, rows))
        assert str(copy.summary()) == str(model.summary())


@each
def test_one_row_is_read_as_in_a_table(cls):
    rows = X[:6].convert_dtypes().astype({"site": "category"})
    rows.loc[1:2, ["age", "site", "seen", "visits", "smoker"]] = None
    model = fitted(cls)
    one_by_one = np.vstack([outputs(model, rows[k : k + 1]) for k in range(6)])
    assert_allclose(one_by_one, outputs(model, rows), atol=1e-7)


def arrays_in(model):
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                found.append(value)

    Collector(type("Sink", (), {"write": len})).dump(model)
    return found


@each
def test_compact_model_holds_no_row_of_privileged_data(cls):
    small = fitted(cls).compact()
    assert small.weights_["student"] > 0
    assert b"secret" not in pickle.dumps(small)
    arrays = arrays_in(small)
    cells = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(HIDDEN, cells).any()
    assert not np.isin(HIDDEN.astype(np.float32), cells.astype(np.float32)).all(axis=1).any()
    # Nor a scaled copy: nothing with a line for each row follows a privileged column closely.
    by_row = [a.reshape(len(a), -1) for a in arrays if a.ndim and len(a) in (70, 120)]
    assert by_row or cls is SynergySurvival  # whose kernels keep only a sample of the rows
    for column in (c for table in by_row for c in table.T if np.ptp(c)):
        assert np.abs(np.corrcoef(column, HIDDEN[: len(column)].T)[0, 1:]).max() < 0.97


@pytest.mark.parametrize("learner", [Forest(9), Forest(9, extra=True), Boosting()])
@pytest.mark.parametrize("spread", [0, 1])
def test_packed_trees_agree_at_their_thresholds(learner, spread):
    learner.fit(Problem(NUMBERS, spread * HIDDEN, np.ones(120)))
    edges = np.tile(learner.compact().packed_.thresholds_[:, None].astype(float), 3)
    near = [np.nextafter(edges.astype(kind), end) for kind in "fd" for end in (-np.inf, np.inf)]
    rows = np.vstack([NUMBERS, edges, *near])
    assert_array_equal(learner.compact().predict(rows), learner.predict(rows))
