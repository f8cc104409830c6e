"""Time, memory and accuracy on many unlabelled rows. Linux only.

``narrow`` has up to a million rows of 20 features, beside an earlier commit. ``wide`` has 30,000
rows of 384 columns in 100 classes, beside scikit-learn's search for their 10 neighbours.

Each fit has a process of its own, and one thread. Seconds are CPU time. Memory is resident size:
its rise during the fit, and the peak of the whole process, with the data.
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import fits
from benchmarks.performance.speed import noisy
from benchmarks.report import print_header, print_row
from benchmarks.worker import RELEASE_0_4, Worker
from problems.transductive import clusters

# Estimator, labelled rows, unlabelled rows.
NARROW_JOBS = [
    ("TELMClassifier", 100, 50_000),
    ("TELMClassifier", 100, 1_000_000),
    ("TELMRegressor", 100, 50_000),
    ("TELMRegressor", 100, 1_000_000),
]
SYNERGY_JOBS = [
    ("SynergyClassifier", 10_000, 100_000),
    ("SynergySurvival", 20_000, 3000),
]
COSTS = ("seconds", "rise, MB", "peak, MB")
N_SCORED = 50_000


def narrow_problem(name, n_labeled, n_unlabeled):
    """Return X, the truth, y, and the other arguments of the estimator's fit."""
    n_rows = n_labeled + n_unlabeled
    X, X_priv, truth = (part[:n_rows].copy() for part in noisy(1_010_000))
    if name.endswith("Regressor"):
        truth = truth + np.sin(X_priv[:, 0])

    is_labeled = np.arange(n_rows) < n_labeled
    y = np.where(is_labeled, truth, np.nan)
    if name == "SynergySurvival":  # one class has its events sooner
        scales = [3 - 2 * truth, np.full(n_rows, 3)]
        times, censoring = np.random.default_rng(0).exponential(scales)
        observed = np.where(is_labeled, np.minimum(times, censoring), np.nan)
        y = {"event": times < censoring, "time": observed}

    if name.startswith("Synergy"):
        return X, truth, y, {"X_priv": X_priv}
    return X, truth, y, {}


def in_new_process(commit, function, *arguments):
    with Worker(commit) as worker:
        return worker.call(function, *arguments)


def cells(costs):
    seconds, rise, peak = costs
    return f"{seconds:.1f}", f"{rise:.0f}", f"{peak:.0f}"


def print_narrow(jobs, commits, most_rows):
    loss_heading = "error rate, squared error or 1 - AUC"
    print_header("estimator", "code", "labelled", "unlabelled", *COSTS, loss_heading)
    for name, n_labeled, n_unlabeled in jobs:
        n_unlabeled = min(n_unlabeled, most_rows)
        X, truth, y, params = narrow_problem(name, n_labeled, n_unlabeled)
        scored = slice(n_labeled, n_labeled + N_SCORED)

        for commit in commits:
            outputs, costs = in_new_process(commit, fits.cost_of_fit, name, X, y, params)
            if name == "SynergySurvival":
                loss = 1 - roc_auc_score(truth[scored], outputs[scored])
            else:
                loss = np.mean((outputs[scored] - truth[scored]) ** 2)
            sizes = f"{n_labeled:,}", f"{n_unlabeled:,}"
            print_row(name, commit or "checkout", *sizes, *cells(costs), f"{loss:.3f}")


def print_wide(n_rows, n_classes):
    heading = f"{n_rows:,} x 384, {n_classes} classes"
    print_header(heading, *COSTS, "time over the search's", "error %", "logistic, error %")
    X, _, _ = clusters(0, n_rows, 384, n_classes, per_class=1)
    search = in_new_process(None, fits.cost_of_search, X)
    print_row("search for 10 neighbours", *cells(search), "1.00", "", "")

    for per_class in (1, 5):
        X, truth, y = clusters(0, n_rows, 384, n_classes, per_class)
        labels, costs = in_new_process(None, fits.cost_of_fit, "TELMClassifier", X, y, {})
        logistic, _ = fits.timed(fits.PEERS["logistic"], X, y, 0)
        print_row(
            f"T-ELM, {per_class} labelled in each class",
            *cells(costs),
            f"{costs[0] / search[0]:.2f}",
            f"{fits.error(labels[y < 0], truth[y < 0]):.1f}",
            f"{fits.error(logistic[y < 0], truth[y < 0]):.1f}",
        )


def main():
    jobs = ["wide", "narrow", "synergy"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--rows", type=int, default=1_000_000, help="at most, for a short run")
    parser.add_argument("--classes", type=int, default=100, help="of the wide rows")
    parser.add_argument(
        "--earlier",
        nargs="*",
        default=[RELEASE_0_4],
        help="commits to run on the narrow rows; name none to skip them",
    )
    arguments = parser.parse_args()

    if "wide" in arguments.jobs:
        print_wide(min(30_000, arguments.rows), arguments.classes)
    if "narrow" in arguments.jobs:
        print_narrow(NARROW_JOBS, [None, *arguments.earlier], arguments.rows)
    if "synergy" in arguments.jobs:
        print_narrow(SYNERGY_JOBS, [None], arguments.rows)


if __name__ == "__main__":
    main()
