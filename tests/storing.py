"""Writing what `tests.legacy.test_stored` reads."""

import datetime
import gzip
import pickle
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
import skops.io
from scipy import sparse
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, SVR

import sidelearn
from problems.words import word_counts
from sidelearn._targets.values import NoTarget
from sidelearn.model_selection import (
    LabeledKFold,
    compare_privileged,
    compare_unlabeled,
    privileged_importance,
    privileged_learning_curve,
)
from sidelearn.synergy import _students
from sidelearn.synergy._learners import trees
from tests.estimators import ALL, ALL_SYNERGY, TAKE_UNLABELED, answers, fit, quick, target_for
from tests.helpers import FirstColumnAsRisk, make_problem

STORED = Path(__file__).parent / "stored"
X, X_priv, y = make_problem(24, 3)
FEW = np.where(np.arange(24) < 12, y, np.nan)


def estimators():
    models = [fit(quick(c), X, FEW if c in [*TAKE_UNLABELED, *ALL_SYNERGY] else y) for c in ALL]
    models.append(fit(quick(sidelearn.SVMPlusClassifier, keep_privileged=True), X, y))
    return [(model, X, answers(model, X)) for model in models]


def calls():
    """Yield models with plugged-in parts or unusual input, each with a method and its answer."""
    gaps = np.where(np.arange(24)[:, None] % 5, X_priv, np.nan)
    table = np.column_stack([gaps.astype(object), ["north", "south"] * 12])
    words, topics, labels = word_counts(24, 50_000)
    elm = sidelearn.ELMRegressor(hidden_layer=RBFSampler(n_components=5, random_state=0))
    extras = [("knn", KNeighborsClassifier(3)), ("svm", SVC())]
    for model, rows, target, priv in [
        (sidelearn.KTLUPIClassifier(classifier=SVC(), class_weight="balanced"), X, y, gaps),
        (sidelearn.KTLUPIRegressor("kernel_ridge", priv_transformer=StandardScaler()), X, y, gaps),
        (sidelearn.KTLUPIRegressor(SVR(), final_regressor=elm), X, y, gaps),
        (sidelearn.KTLUPIClassifier(guards=False), X, y, gaps),
        (sidelearn.DistillationClassifier(), X, y, gaps),
        (sidelearn.DistillationClassifier(imitation=0.5, cv=2), X, np.arange(24) % 10, gaps),
        (quick(sidelearn.SynergyClassifier, extra_estimators=extras), table, y % 2, gaps),
        (sidelearn.KTLUPIClassifier(), words, labels, topics),
    ]:
        model.fit(rows, target, X_priv=priv)
        for method in ("predict_proba", "predict", "predict_privileged"):
            if hasattr(model, method):
                yield model, method, rows, getattr(model, method)(rows)


def study_calls():
    """Yield the same for a raw table of every kind of column, from whole and compact models."""
    notes = [
        f"case {k} was seen with {'some' if v else 'no'} pain at rest" for k, v in enumerate(y)
    ]
    days = np.datetime64("2020-01-01") + 40 * np.arange(24)
    table = np.array([X[:, 0], days.astype(str), notes, ["north", "south"] * 12], dtype=object).T
    for cls in ALL_SYNERGY:
        model = fit(quick(cls), table, y, X_priv)
        for copy, method in product(
            [model, model.compact()], ["predict", "predict_set", "predict_interval"]
        ):
            if hasattr(copy, method):
                yield copy, method, table, getattr(copy, method)(table)
    curve = model.predict_survival_function(table)[0]
    yield curve, "__call__", [0.5, 1.0], curve([0.5, 1.0])


def rare_calls():
    """Yield the same for the members, readers and wrappers that only some data calls for."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 2))
    prices = np.exp(rows[:, 0] + 0.2 * rng.normal(size=200))
    wide = rng.normal(size=(24, 22)) + y[:, None]
    table = pd.DataFrame(
        {
            "x": X[:, 0],
            "blank": np.nan,
            "stay": pd.to_timedelta(np.arange(24), "D"),
            "clock": [datetime.time(hour) for hour in range(24)],
            "tags": ["asthma; gout", "gout", "asthma; flu"] * 8,
        }
    )
    survival = quick(sidelearn.SynergySurvival, extra_estimators=[("risk", FirstColumnAsRisk())])
    spreading = quick(sidelearn.SynergyClassifier, extra_estimators=[("spread", LabelSpreading())])
    for model, given, target in [
        (quick(sidelearn.SynergyRegressor), rows, prices),
        (quick(sidelearn.SynergyRegressor), wide, y),
        (quick(sidelearn.SynergyRegressor), table, y),
        (spreading, X, FEW),
        (survival, X, y),
    ]:
        model = fit(model, given, target, X_priv[: len(target)] if len(target) == 24 else None)
        method = "predict_proba" if hasattr(model, "classes_") else "predict"
        for copy in (model, model.compact()):
            yield copy, method, given[:24], getattr(copy, method)(given[:24])


def pool_calls():
    """Yield the same for the student of a pool, and for a policy with prices."""
    rng = np.random.default_rng(0)
    classes = np.arange(90) % 3
    words = sparse.csr_matrix(np.eye(120)[40 * classes + rng.integers(4, size=90)])
    few = np.where(np.arange(90) < 3, classes, np.nan)
    view = rng.normal(5 * np.eye(3)[classes])
    for cls in (sidelearn.DistillationClassifier, sidelearn.SynergyClassifier):
        model = cls(random_state=0).fit(words, few, X_priv=view)
        yield model, "predict_proba", words[:9], model.predict_proba(words[:9])

    rows = rng.normal(size=(90, 2))
    model = sidelearn.TwoStageRegressor(Ridge(), tests={0: 1, "pair": (2, [1, 2])}, cv=2)
    model.fit(rows, rows[:, 0] + view[:, 0], X_priv=view)
    for copy in (model, model.without_second_stage()):
        yield copy, "priority", rows[:9], copy.priority(rows[:9])


def streams():
    for cls, options in [
        (sidelearn.ELMClassifier, {"classes": [0, 1, 2]}),
        (sidelearn.ELMRegressor, {}),
    ]:
        model = cls(10, C=3, random_state=0).partial_fit(X[:16], y[:16], **options)
        before = pickle.loads(pickle.dumps(model))
        yield before, X[16:], y[16:], X, answers(model.partial_fit(X[16:], y[16:]), X)


def parts():
    model, options = (
        quick(sidelearn.KTLUPIClassifier),
        {"X_priv": X_priv, "cv": 3, "random_state": 0},
    )
    comparison = compare_privileged(model, X, y, scoring=["neg_brier_score", "f1_macro"], **options)
    curve = privileged_learning_curve(model, X, y, train_sizes=[9, 16], **options)
    survival = quick(sidelearn.SynergySurvival)
    two_stages = fit(quick(sidelearn.TwoStageClassifier), X, y, X_priv)
    others = [
        compare_unlabeled(model, X, FEW, **options),
        privileged_importance(model, X, y, **options),
        compare_privileged(survival, X, target_for(survival, y), **options),
        comparison.by_subgroup(y),
        comparison.calibration(),
        fit(quick(sidelearn.TwoStageClassifier), X, y).budget_curve(),
        two_stages.evaluate(X, y, X_priv=X_priv),
    ]
    splitter = LabeledKFold(3)
    return {
        "calls": [*calls(), *study_calls(), *rare_calls(), *pool_calls()],
        "streams": list(streams()),
        "comparison": (comparison, comparison.differences, comparison.verdict),
        "curve": (curve, curve.to_frame().to_numpy()),
        "results": [(result, result.to_frame().to_numpy()) for result in others],
        "target": NoTarget(),  # no model keeps it, but every target can be stored
        "splitter": (splitter, y, [test for _, test in splitter.split(X, y)]),
    }


def parts_without_frames():
    """skops can store the models of a data frame, but not the frame on which they are checked."""
    found = parts()
    found["calls"] = [call for call in found["calls"] if not isinstance(call[2], pd.DataFrame)]
    return found


def store_release():
    """Store this version's models. Those of a release, once stored, are never replaced."""
    _students.N_TREES = 4  # these keep the files small
    trees.N_ROUNDS = 6
    warnings.simplefilter("ignore", UserWarning)

    versions = f"{sidelearn.__version__}-scikit-learn-{sklearn.__version__}"
    for name, make, dumps in [
        (f"sidelearn-{versions}.pickle.gz", estimators, pickle.dumps),
        (f"sidelearn-{versions}.skops.gz", estimators, skops.io.dumps),
        (f"parts-{versions}.pickle.gz", parts, pickle.dumps),
        (f"parts-{versions}.skops.gz", parts_without_frames, skops.io.dumps),
    ]:
        path = STORED / name
        if "dev" in sidelearn.__version__ or not path.exists():
            path.write_bytes(gzip.compress(dumps(make()), mtime=0))
