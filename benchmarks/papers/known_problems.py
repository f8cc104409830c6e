"""Accuracy on the problems that each method is known by. Defaults answer to real_tasks."""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.report import mean_and_error, print_header, print_row
from problems.experiments import (
    breast_cancer,
    diabetes,
    diagonal,
    hidden_quantity,
    noisy_margin,
    swiss_roll,
    transfer_errors,
)
from problems.files import load_mnist_plus
from sidelearn import (
    SVMPlusClassifier,
    TunedSVC,
)


def classification():
    print_header("error %", "runs", "standard", "KT", "SKT", "all features")
    for name, run in [("diagonal, 25 rows", diagonal), ("breast cancer, 100 rows", breast_cancer)]:
        print_row(name, 200, *map(mean_and_error, np.transpose([run(seed) for seed in range(200)])))


def mnist_plus():
    """Each run reorders the 100 training rows, which changes the folds and the shuffle."""
    X, X_priv, y, X_test, y_test = load_mnist_plus()

    def run(seed, options):
        rng = np.random.default_rng(seed)
        rows, shuffled = rng.permutation(100), rng.permutation(100)
        models = [TunedSVC(**options).fit(X[rows], y[rows])] + [
            SVMPlusClassifier(loss=loss, **options).fit(X[rows], y[rows], X_priv=X_priv[order])
            for loss in ("squared_hinge", "hinge")
            for order in (rows, shuffled)
        ]
        return [100 - 100 * model.score(X_test, y_test) for model in models]

    print_header("MNIST+, error %", "SVM", "SVM+ squared", "shuffled", "SVM+ hinge", "shuffled")
    for options in ({}, {"scale": True}, {"scale": False}):
        results = np.transpose([run(seed, options) for seed in range(10)])
        print_row(options or "defaults", *map(mean_and_error, results))


def distillation():
    print_header("noisy margin, error %", "plain student", "distilled")
    variants = {
        "default": {},
        "`keep_privileged=True`": {"keep_privileged": True},
        "`LogisticRegression`": {"student": LogisticRegression()},
    }
    for name, parameters in variants.items():
        results = np.transpose([noisy_margin(seed, **parameters) for seed in range(20)])
        print_row(name, *map(mean_and_error, results))


def regression():
    print_header("squared error", "plain", "KT", "SKT")
    results = np.transpose([transfer_errors(*hidden_quantity(seed), seed) for seed in range(20)])
    print_row("hidden quantity", *(mean_and_error(errors, 3) for errors in results))


def transductive_regression():
    print_header("squared error", "ELM", "T-ELM")
    for name, run in [
        ("swiss roll, 30 labels", swiss_roll),
        ("diabetes, 30 labels", diabetes),
        ("diabetes, 100 labels", lambda seed: diabetes(seed, 100)),
    ]:
        print_row(name, *map(mean_and_error, np.transpose([run(seed) for seed in range(12)])))


if __name__ == "__main__":
    tables = {
        f.__name__: f
        for f in (classification, mnist_plus, distillation, regression, transductive_regression)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    threadpool_limits(1)
    for name in parser.parse_args().tables:
        tables[name]()
