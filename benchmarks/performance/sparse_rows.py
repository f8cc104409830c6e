"""Time and memory of default fits to wide sparse rows, beside ``SVC``. Linux only.

Each fit has a process of its own, and one thread. Memory is that whole process's peak.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.base import is_regressor
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.performance.speed import noisy
from benchmarks.report import print_header, print_row, resident, seconds
from problems.words import word_counts

SHAPES = [(300, 34_000), (5000, 100_000)]
ESTIMATORS = [
    "SVC",
    "TunedSVC",
    "KTLUPIClassifier",
    "SKTLUPIClassifier",
    "KTLUPIRegressor",
    "SVMPlusClassifier",
    "DistillationClassifier",
    "TSVMClassifier",
    "SynergyClassifier",
]
TEST_ROWS = 1000


def measure(name, n_rows, n_columns):
    """Return the seconds of a fit, the peak megabytes, and the score on new rows."""
    X, X_priv, y = word_counts(n_rows + TEST_ROWS, n_columns)
    model = SVC() if name == "SVC" else getattr(sidelearn, name)(random_state=0)
    known = y[:n_rows]
    if name.startswith("TSVM"):
        known = np.where(np.arange(n_rows) < n_rows / 5, known, np.nan)
    params = {"X_priv": X_priv[:n_rows]} if has_fit_parameter(model, "X_priv") else {}
    sidelearn.DistillationClassifier().fit(*noisy(50)[::2], X_priv=noisy(50)[1])  # loads the code
    with threadpool_limits(1):
        time = seconds(lambda: model.fit(X[:n_rows], known, **params))
        predicted = model.predict(X[n_rows:])
    predicted = predicted > 0.5 if is_regressor(model) else predicted
    return time, resident("VmHWM"), np.mean(predicted != y[n_rows:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    headings = [cell for n, p in SHAPES for cell in (f"{n:,} x {p:,}: seconds", "MB", "error %")]
    print_header("estimator", *headings)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in parser.parse_args().estimators:
            cells = []
            for shape in SHAPES:
                time, size, error = pool.submit(measure, name, *shape).result()
                cells += [f"{time:.1f}", f"{size:.0f}", f"{100 * error:.1f}"]
            print_row(name, *cells)
