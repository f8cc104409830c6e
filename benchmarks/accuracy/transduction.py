"""Error on the unlabelled rows, beside other semi-supervised methods."""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.real_tasks import encoder
from benchmarks.report import mean_and_error, print_header, print_row
from benchmarks.tasks import HELD_OUT_TABLES, MORE_TABLES, TABLES, load_task
from problems.files import CHAPELLE_SETS
from problems.transductive import chapelle, circles, gaussians, hide_labels, moons
from sidelearn import ELMClassifier, SynergyClassifier, TELMClassifier, TSVMClassifier, TunedSVC


def table(name, seed):
    """Label 40 of 640 random rows. Gaps and text are encoded as learned from the labelled rows."""
    X, _, truth = load_task(name)
    rows = np.random.default_rng(seed).permutation(len(truth))[:640]
    X, truth = X.iloc[rows], truth[rows]
    labeled, _ = train_test_split(
        np.arange(len(rows)), train_size=40, stratify=truth, random_state=seed
    )
    y = np.where(np.isin(np.arange(len(rows)), labeled), truth, -1)
    return encoder().fit(X.iloc[labeled]).transform(X), truth, y


def equal_labels(name, seed, thinning=1.0):
    """Label 40 rows, equally many of each class and at least 8, beside up to 600 random others.

    Of those, all classes but the largest keep only the share ``thinning`` of their rows.
    """
    X, _, truth = load_task(name)
    rng = np.random.default_rng(seed)
    y = hide_labels(X, truth, max(40 // (truth.max() + 1), 8), seed)[2]
    kept = (truth == np.bincount(truth).argmax()) | (rng.random(len(y)) < thinning)
    rows = np.r_[np.flatnonzero(y >= 0), rng.permutation(np.flatnonzero(kept & (y < 0)))[:600]]
    return encoder().fit(X[y >= 0]).transform(X.iloc[rows]), truth[rows], y[rows]


def supervised(model, X, y):
    return model.fit(X[y >= 0], y[y >= 0]).predict(X)


def self_training(X, y, seed):
    few = np.bincount(y[y >= 0]).min() < 5  # too few to calibrate an SVM
    linear = few or sparse.issparse(X)
    base = LogisticRegression(C=10) if linear else CalibratedClassifierCV(SVC(), ensemble=False)
    return SelfTrainingClassifier(base).fit(X, y).predict(X)


def poisson(X, y, seed):
    import graphlearning

    X, labeled = X.toarray() if sparse.issparse(X) else X, np.flatnonzero(y >= 0)
    neighbors = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)[::-1]
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=neighbors)
    return graphlearning.ssl.poisson(graph, solver="gradient_descent").fit_predict(
        labeled, y[labeled]
    )


METHODS = {
    "ELM": lambda X, y, seed: supervised(ELMClassifier(random_state=seed), X, y),
    "T-ELM": lambda X, y, seed: TELMClassifier(random_state=seed).fit(X, y).transduction_,
    "Synergy": lambda X, y, seed: (
        SynergyClassifier(unlabeled=-1, random_state=seed).fit(X, y).transduction_
    ),
    "Synergy supervised": lambda X, y, seed: supervised(SynergyClassifier(random_state=seed), X, y),
    "T-SVM": lambda X, y, seed: TSVMClassifier().fit(X, y).transduction_,
    "SVM": lambda X, y, seed: supervised(TunedSVC(scale=False), X, y),
    "forest": lambda X, y, seed: supervised(RandomForestClassifier(300, random_state=seed), X, y),
    "LabelSpreading": lambda X, y, seed: (
        LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=1000).fit(X, y).transduction_
    ),
    "SelfTraining": self_training,
    "Poisson": poisson,
}
SHAPES = {
    "moons-2": (moons, 100),
    "moons-100": (partial(moons, per_class=50), 100),
    "circles-2": (circles, 30),
    "noisy-moons-2": (partial(moons, noise=0.15), 30),
    "unequal-moons-2": (partial(moons, sizes=(150, 50)), 30),
    "padded-moons-2": (partial(moons, extra_columns=3), 30),
    "gaussians-2": (gaussians, 30),
}
ALL_TABLES = TABLES | MORE_TABLES | HELD_OUT_TABLES
# Each set of problems, with the number of runs of each.
SETS = {
    "shapes": SHAPES,
    "chapelle": {name: (partial(chapelle, name), 12) for name in CHAPELLE_SETS},
    "tables": {name: (partial(table, name), 10) for name in TABLES | MORE_TABLES},
    "held-out": {name: (partial(table, name), 10) for name in HELD_OUT_TABLES},
    "equal-labels": {f"{name}-equal": (partial(equal_labels, name), 10) for name in ALL_TABLES},
    "rare-classes": {
        f"{name}-rare": (partial(equal_labels, name, thinning=0.25), 10) for name in ALL_TABLES
    },
}
PROBLEMS = {name: problem for problems in SETS.values() for name, problem in problems.items()}


def measure(method, problem, runs):
    """Return the error in percent and the seconds of each run."""
    results = []
    for seed in range(runs):
        X, truth, y = problem(seed)
        start = time.perf_counter()
        guesses = method(X, y, seed)
        results.append([100 * np.mean((guesses != truth)[y < 0]), time.perf_counter() - start])
    return np.transpose(results)


def calibration(cls, problem, seed):
    """Return the mean confidence less the accuracy, and the Brier score, both in points."""
    X, truth, y = problem(seed)
    model = cls(random_state=seed).fit(X, y)
    proba = model.predict_proba(X[y < 0])
    is_true = truth[y < 0, None] == model.classes_
    is_right = model.classes_[proba.argmax(axis=1)] == truth[y < 0]
    brier = ((proba - is_true) ** 2).sum(axis=1)
    return 100 * np.mean(proba.max(axis=1) - is_right), 100 * brier.mean()


def print_errors(problems, methods, most_runs):
    print_header("error % (seconds a fit)", *methods)
    means = []
    for name in problems:
        problem, runs = PROBLEMS[name]
        results = [measure(METHODS[method], problem, min(runs, most_runs)) for method in methods]
        print_row(name, *(f"{mean_and_error(e, 1)} ({np.median(s):.1f})" for e, s in results))
        means.append([errors.mean() for errors, _ in results])
    excess = np.array(means) - np.array(means)[:, :1]
    for name, summary in [("mean", np.mean), ("median", np.median), ("worst", np.max)]:
        print_row(f"{name} less {methods[0]}", *(f"{e:+.1f}" for e in summary(excess, axis=0)))


def print_confidence(problems):
    print_header("confidence less accuracy, points", "mean size", "least", "most", "Brier score")
    for cls in (TELMClassifier, TSVMClassifier):
        runs = [
            [calibration(cls, PROBLEMS[name][0], seed) for seed in range(10)] for name in problems
        ]
        gaps, briers = np.mean(runs, axis=1).T
        figures = np.abs(gaps).mean(), gaps.min(), gaps.max(), briers.mean()
        print_row(cls.__name__, *(f"{figure:.1f}" for figure in figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="tables")
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--runs", type=int, default=100, help="at most, of each problem")
    parser.add_argument("--confidence", action="store_true", help="measure calibration instead")
    arguments = parser.parse_args()
    problems = arguments.problems or SETS[arguments.set]
    threadpool_limits(1)
    warnings.simplefilter("ignore")  # the peers warn of disconnected graphs
    if arguments.confidence:
        print_confidence(problems)
    else:
        print_errors(problems, arguments.methods, arguments.runs)
