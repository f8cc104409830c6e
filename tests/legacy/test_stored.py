"""What users stored with an earlier release opens whole.

``tests/stored`` holds, for each release, every estimator with its answers ("sidelearn-"), and
results, streams and models with plugged-in parts ("parts-"). "rare-" adds the parts of release 0.3
that only some data calls for, and "text-" the models of release 0.4 for free text.
"""

import gzip
import os
import pickle
import pickletools
from importlib import import_module

import matplotlib
import numpy as np
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import sidelearn
from sidelearn import TunedSVC, _storage
from sidelearn._base.estimators import Estimator
from sidelearn._legacy import readers, retired, two_stage
from sidelearn._storage import CLASSES, Stored
from tests.estimators import ALL, answers, fit, quick
from tests.helpers import make_problem
from tests.storing import STORED

matplotlib.use("Agg")
X, _, y = make_problem(24, 3)


def each_stored(*kinds):
    paths = sorted(path for kind in kinds for path in STORED.glob(f"{kind}-*.gz"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def load(path):
    if f"scikit-learn-{sklearn.__version__}." not in path.name:
        assert not os.environ.get("REQUIRE_STORED"), f"{path.name} needs its scikit-learn."
        pytest.skip("Pickles are promised only under the same scikit-learn.")
    data = gzip.decompress(path.read_bytes())
    if ".skops" in path.name:
        return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    return pickle.loads(data)


@each_stored("sidelearn")
def test_stored_models_still_predict(path):
    for model, rows, expected in load(path):
        assert_allclose(answers(model, rows), expected, atol=1e-8)
        assert_allclose(answers(pickle.loads(pickle.dumps(model)), rows), expected, atol=1e-8)


@each_stored("sidelearn")
def test_stored_svm_plus_keeps_its_correcting_function(path):
    models = [model for model, _, _ in load(path) if hasattr(model, "correcting_function")]
    rows = np.eye(len(models[-1].priv_feature_names_in_))
    assert np.ptp(models[-1].correcting_function(rows)) > 0


@each_stored("parts", "rare", "text")
def test_stored_models_with_other_parts_still_answer(path):
    for model, method, rows, expected in load(path)["calls"]:
        assert_allclose(getattr(model, method)(rows), expected, atol=1e-8)


@each_stored("parts")
def test_stored_streams_resume(path):
    for model, more_rows, more_targets, rows, expected in load(path)["streams"]:
        model.partial_fit(more_rows, more_targets)
        assert_allclose(answers(model, rows), expected, atol=1e-6)


@each_stored("parts")
def test_stored_results_and_splitters_are_whole(path):
    parts = load(path)
    comparison, differences, verdict = parts["comparison"]
    assert list(comparison.differences) == list(differences)
    assert_allclose(list(comparison.differences.values()), list(differences.values()))
    assert verdict in str(comparison)
    curve, means = parts["curve"]
    assert_allclose(curve.to_frame(), means)
    assert curve.plot().lines
    assert_allclose(curve.gains["lupi"][:, 0], means[:, 1] - means[:, 0], atol=1e-12)
    assert "lupi - standard" in str(curve)
    if comparison.predictions is not None:
        assert list(comparison.calibration().slopes) == list(comparison.scores)
    for result, table in parts.get("results", []):
        assert_allclose(result.to_frame(), table)
    splitter, labels, tests = parts["splitter"]
    assert_array_equal([test for _, test in splitter.split(labels, labels)], tests)


@pytest.mark.parametrize("cls", ALL)
def test_model_pickled_before_a_parameter_existed_takes_its_default(cls):
    model = fit(quick(cls), X, y)
    expected = answers(model, X)
    del model.random_state
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_params()["random_state"] is None
    assert_allclose(answers(loaded, X), expected)


def test_this_release_is_stored():
    for kind in ("sidelearn", "parts"):
        for writer in ("pickle", "skops"):
            assert any(STORED.glob(f"{kind}-{sidelearn.__version__}-scikit-learn-*.{writer}.gz"))


def test_pickles_carry_their_format_and_a_later_one_is_refused():
    state = TunedSVC().__getstate__()
    assert state["_sidelearn_format"] == 5
    with pytest.raises(ValueError, match=r"format 99.*Upgrade sidelearn"):
        TunedSVC().__setstate__(state | {"_sidelearn_format": 99})


@each_stored("sidelearn")
def test_stored_synergy_has_a_summary_and_a_compact_copy_and_knows_if_it_has_intervals(path):
    for model, rows, expected in load(path):
        if not hasattr(model, "compact"):
            continue
        assert_allclose(answers(model.compact(), rows), expected, atol=1e-8)
        assert "linear" in str(model.summary())
        method = getattr(model, "predict_set", getattr(model, "predict_interval", model.predict))
        if "-0.2." in path.name:
            with pytest.raises(ValueError, match=r"release 0.2.*Refit"):
                method(rows)
        else:
            assert len(method(rows)) == len(rows)


def test_a_pickle_names_no_module_that_holds_an_algorithm():
    data = pickle.dumps(fit(quick(sidelearn.SynergyRegressor), X, y))
    words = {word for _, word, _ in pickletools.genops(data) if isinstance(word, str)}
    assert {word for word in words if word.startswith("sidelearn")} == {"sidelearn._storage"}


def test_only_the_listed_modules_of_earlier_releases_can_be_imported():
    assert import_module("sidelearn._data.scaling").RobustScaler is CLASSES["RobustScaler"]
    for name in ("sidelearn._no.such.module", "sidelearn._data.no_such_module"):
        with pytest.raises(ModuleNotFoundError):
            import_module(name)


def subclasses(cls):
    for subclass in cls.__subclasses__():
        if subclass.__module__.startswith("sidelearn."):
            yield subclass
            yield from subclasses(subclass)


STORED_CLASSES = {*subclasses(Stored), *subclasses(Estimator)}


def test_no_two_stored_classes_share_a_name():
    assert [cls for cls in STORED_CLASSES if CLASSES[cls.__name__] is not cls] == []


def test_every_stored_class_has_a_fixture(monkeypatch):
    opened = set()
    migrated_state = _storage.migrated_state

    def record(cls, state):
        opened.add(cls)
        return migrated_state(cls, state)

    monkeypatch.setattr(_storage, "migrated_state", record)
    for path in STORED.glob("*.pickle.gz"):
        load(path)
    covered = {base for cls in opened for base in cls.__mro__}
    # Only a migration makes these.
    made_on_opening = {retired.NoReference, retired.NoHeldOutErrors}
    made_on_opening |= {readers.DatesByDateutil, readers.TimesByDateutil}
    made_on_opening |= {readers.CategoriesInAnyCase, readers.TagsInAnyCase}
    made_on_opening |= {two_stage.Quantiles, two_stage.UnguardedPlan}
    assert STORED_CLASSES - covered - made_on_opening == set()
