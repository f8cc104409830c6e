"""Single fits to partly labelled rows, measured in CPU seconds on one thread.

Only sidelearn's public names are used here, so that a `Worker` can run these on an earlier commit.
"""

import time
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.report import resident
from problems.transductive import clusters, moons
from sidelearn import ELMClassifier, SynergyClassifier, TELMClassifier, TSVMClassifier, TunedSVC


def supervised(model, X, y):
    return model.fit(X[y >= 0], y[y >= 0]).predict(X)


def self_training(X, y, seed):
    few = np.bincount(y[y >= 0]).min() < 5  # too few to calibrate an SVM
    linear = few or sparse.issparse(X)
    base = LogisticRegression(C=10) if linear else CalibratedClassifierCV(SVC(), ensemble=False)
    return SelfTrainingClassifier(base).fit(X, y).predict(X)


def poisson(X, y, seed):
    """Poisson learning on 10 neighbours, with the search for them."""
    import graphlearning

    if sparse.issparse(X):
        X = X.toarray()
    distances, neighbors = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=(neighbors, distances))

    labeled = np.flatnonzero(y >= 0)
    model = graphlearning.ssl.poisson(graph, solver="gradient_descent")
    return model.fit_predict(labeled, y[labeled])


# Each of these returns a fitted model that has ``transduction_``.
MODELS = {
    "T-ELM": lambda X, y, seed: TELMClassifier(random_state=seed).fit(X, y),
    "T-SVM": lambda X, y, seed: TSVMClassifier(random_state=seed).fit(X, y),
    "Synergy": lambda X, y, seed: SynergyClassifier(unlabeled=-1, random_state=seed).fit(X, y),
}
# Each of these returns a label for every row.
PEERS = {
    "logistic": lambda X, y, seed: supervised(LogisticRegression(C=100), X, y),
    "ELM": lambda X, y, seed: supervised(ELMClassifier(random_state=seed), X, y),
    "Synergy supervised": lambda X, y, seed: supervised(SynergyClassifier(random_state=seed), X, y),
    "SVM": lambda X, y, seed: supervised(TunedSVC(scale=False), X, y),
    "forest": lambda X, y, seed: supervised(RandomForestClassifier(300, random_state=seed), X, y),
    "LabelSpreading": lambda X, y, seed: (
        LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=1000).fit(X, y).transduction_
    ),
    "SelfTraining": self_training,
    "Poisson": poisson,
}
METHODS = MODELS | PEERS


@contextmanager
def quietly_on_one_thread():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the peers warn of disconnected graphs
        yield


def timed(function, *arguments, **keywords):
    """Return a call's result and its CPU seconds."""
    with quietly_on_one_thread():
        start = time.process_time()
        result = function(*arguments, **keywords)
        return result, time.process_time() - start


@cache
def warm_up(method):
    """Import and compile a method's code, so that no fit is charged for that."""
    for X, _, y in [moons(0, per_class=5), clusters(0, 150, 60, n_classes=3, per_class=5)]:
        timed(METHODS[method], X, y, 0)


# Accuracy


def measure(method, X, truth, y, is_new, seed):
    """Return by name the figures of one fit: seconds, and others in percent or points.

    The rows ``is_new`` are kept from the fit, to test ``predict``. If there are none, it is tested
    on the unlabelled rows.
    """
    warm_up(method)
    seen = ~is_new
    result, seconds = timed(METHODS[method], X[seen], y[seen], seed)

    unlabeled = seen & (y < 0)
    if method in PEERS:
        return {"seconds": seconds, "error": error(result[unlabeled[seen]], truth[unlabeled])}

    tested = unlabeled
    if is_new.any():
        tested = is_new
    with quietly_on_one_thread():
        predicted = result.predict(X[tested])
        predicted_proba = result.predict_proba(X[tested])
        if hasattr(result, "label_distributions_"):
            proba = result.label_distributions_[unlabeled[seen]]
        else:
            proba = result.predict_proba(X[unlabeled])

    own_error = error(result.transduction_[unlabeled[seen]], truth[unlabeled])
    is_true = truth[unlabeled, None] == result.classes_
    is_true_of_tested = truth[tested, None] == result.classes_
    return {
        "seconds": seconds,
        "error": own_error,
        "overconfidence": overconfidence(proba, is_true),
        "brier": 100 * float(((proba - is_true) ** 2).sum(axis=1).mean()),
        "predict_gap": error(predicted, truth[tested]) - own_error,
        "predict_overconfidence": overconfidence(predicted_proba, is_true_of_tested),
    }


def error(labels, truth):
    return 100 * float(np.mean(labels != truth))


def overconfidence(proba, is_true):
    """Return the mean probability of the likeliest class less its accuracy, in points."""
    is_right = is_true[np.arange(len(proba)), proba.argmax(axis=1)]
    return 100 * float(np.mean(proba.max(axis=1) - is_right))


# Time and memory. Linux only, and each call needs a new process.


def cost(function, *arguments, **keywords):
    """Return a call's result, and its seconds, rise in resident MB, and the process's peak MB."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    result, seconds = timed(function, *arguments, **keywords)
    peak = resident("VmHWM")
    return result, (seconds, peak - before, peak)


def cost_of_fit(name, X, y, params):
    """Return a default estimator's outputs for its rows, and the `cost` of its fit."""
    warm_up("T-ELM")
    model = getattr(sidelearn, name)(random_state=0)
    _, figures = cost(model.fit, X, y, **params)

    if name == "SynergySurvival":
        return model.predict(X), figures
    return model.transduction_, figures


def cost_of_search(X):
    """Return the `cost` of scikit-learn's search for each row's 10 neighbours."""
    _, figures = cost(lambda: NearestNeighbors(n_neighbors=10).fit(X).kneighbors())
    return figures
