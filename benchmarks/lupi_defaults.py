"""Test error of KT and SKT with default settings, beside SVMs with fewer and more features."""

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.report import mean_and_error, print_header, print_row
from sidelearn import KTLUPIClassifier, SKTLUPIClassifier, TunedSVC
from sidelearn.datasets import load_breast_cancer_privileged, make_diagonal


def errors(X, X_priv, y, train, test, seed):
    """Return the error in percent of the standard SVM, KT, SKT and the all-features SVM."""
    arms = [
        (TunedSVC(), X, {}),
        (KTLUPIClassifier(), X, {"X_priv": X_priv[train]}),
        (SKTLUPIClassifier(random_state=seed), X, {"X_priv": X_priv[train]}),
        (TunedSVC(), np.hstack([X, X_priv]), {}),
    ]
    return [
        100 - 100 * model.fit(rows[train], y[train], **params).score(rows[test], y[test])
        for model, rows, params in arms
    ]


def diagonal(seed):
    return errors(*make_diagonal(10_025, random_state=seed), slice(25), slice(25, None), seed)


def breast_cancer(seed):
    X, X_priv, y = load_breast_cancer_privileged()
    split = train_test_split(np.arange(len(y)), train_size=100, stratify=y, random_state=seed)
    return errors(X, X_priv, y, *split, seed)


if __name__ == "__main__":
    print_header("error %", "runs", "standard", "KT", "SKT", "all features")
    for name, run in [("diagonal, 25 rows", diagonal), ("breast cancer, 100 rows", breast_cancer)]:
        results = np.array([run(seed) for seed in range(200)])
        for runs in (50, 200):
            print_row(name, runs, *map(mean_and_error, results[:runs].T))
