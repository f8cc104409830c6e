"""Time, memory and accuracy on many unlabelled rows of 20 features. Linux only.

Each fit has a process of its own. Memory is the rise in its peak resident size.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.performance.growth import resident
from benchmarks.performance.speed import noisy
from benchmarks.report import print_header, print_row, seconds

# Estimator, labelled rows, unlabelled rows.
JOBS = [
    ("TELMClassifier", 100, 50_000),
    ("TELMClassifier", 100, 1_000_000),
    ("TELMRegressor", 100, 50_000),
    ("TELMRegressor", 100, 1_000_000),
    ("SynergyClassifier", 10_000, 100_000),
    ("SynergySurvival", 20_000, 3000),
]


def measure(name, n_labeled, n_unlabeled):
    """Return seconds, megabytes, and the error on the first 50,000 unlabelled rows."""
    model = getattr(sidelearn, name)(random_state=0)
    X, X_priv, truth = (part[: n_labeled + n_unlabeled].copy() for part in noisy(1_010_000))
    truth = truth + np.sin(X_priv[:, 0]) if is_regressor(model) else truth
    y = np.where(np.arange(len(X)) < n_labeled, truth, np.nan)
    if is_survival := name == "SynergySurvival":  # one class has its events sooner
        times = np.random.default_rng(0).exponential([3 - 2 * truth, np.full(len(X), 3)])
        y = {"event": times[0] < times[1], "time": times.min(axis=0) + 0 * y}
    params = {"X_priv": X_priv} if has_fit_parameter(model, "X_priv") else {}
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    with threadpool_limits(1):
        time = seconds(lambda: model.fit(X, y, **params))
    size = resident("VmHWM") - before
    if is_survival:
        return time, size, 1 - roc_auc_score(truth[n_labeled:], model.predict(X[n_labeled:]))
    errors = (model.transduction_ - truth)[n_labeled : n_labeled + 50_000]
    return time, size, np.mean(errors**2)


if __name__ == "__main__":
    print_header(
        "estimator",
        "labelled",
        "unlabelled",
        "seconds",
        "MB",
        "error rate, squared error or 1 - AUC",
    )
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, *sizes in JOBS:
            time, size, error = pool.submit(measure, name, *sizes).result()
            print_row(
                name, *(f"{n:,}" for n in sizes), f"{time:.0f}", f"{size:.0f}", f"{error:.3f}"
            )
