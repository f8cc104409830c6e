"""Accuracy and log loss from a handful of labels, beside logistic regression.

Each pattern gives the labels of the first classes; its last count goes for all others. The test
rows are the rest. A figure is the mean over the data sets and seeds, and "worst" is the mean over
the seeds on the data set where the model is furthest behind.
"""

import argparse
import warnings

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sidelearn
from benchmarks.report import print_header, print_row

PATTERNS = [(1,), (2, 1), (2, 2, 1), (1, 2), (2,), (3, 2), (5, 1), (3,), (1, 15), (2, 15), (5,)]


def problems():
    yield datasets.make_blobs(400, 50, centers=8, cluster_std=8, random_state=1)
    yield datasets.make_blobs(400, 3, centers=5, cluster_std=2, random_state=1)
    yield datasets.make_blobs(300, 30, centers=2, cluster_std=12, random_state=1)
    yield datasets.make_blobs(900, 100, centers=25, cluster_std=8, random_state=1)
    yield datasets.load_digits(return_X_y=True)
    yield datasets.load_wine(return_X_y=True)
    yield datasets.load_iris(return_X_y=True)
    yield datasets.load_breast_cancer(return_X_y=True)


def measure(model, X, y, pattern, seed):
    """Return the accuracy, averaged over the classes, and the log loss."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.unique(y))
    counts = [*pattern, *pattern[-1:] * len(classes)]
    labeled = np.concatenate(
        [rng.permutation(np.flatnonzero(y == k))[:n] for k, n in zip(classes, counts, strict=False)]
    )
    test = np.setdiff1d(np.arange(len(y)), labeled)
    proba = model.fit(X[labeled], y[labeled]).predict_proba(X[test])
    weights = 1 / np.bincount(y[test])[y[test]]
    accuracy = np.average(proba.argmax(axis=1) == y[test], weights=weights)
    return 100 * accuracy, log_loss(y[test], proba, sample_weight=weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["ELMClassifier", "TunedSVC"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    data = list(problems())
    seeds = range(arguments.seeds)

    def run(model, pattern):
        results = [[measure(model, X, y, pattern, seed) for seed in seeds] for X, y in data]
        return np.mean(results, axis=1)

    peer = make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=1000))
    logistic = {pattern: run(peer, pattern) for pattern in PATTERNS}
    for name in arguments.models:
        print_header(name, "accuracy %", "logistic", "worst less logistic", "log loss", "logistic")
        for pattern, theirs in logistic.items():
            ours = run(getattr(sidelearn, name)(random_state=0), pattern)
            accuracies = [ours[:, 0].mean(), theirs[:, 0].mean(), (ours - theirs)[:, 0].min()]
            losses = [ours[:, 1].mean(), theirs[:, 1].mean()]
            print_row(pattern, *(f"{a:.1f}" for a in accuracies), *(f"{a:.2f}" for a in losses))


if __name__ == "__main__":
    main()
