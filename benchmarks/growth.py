"""Time and peak memory of a default fit and prediction, at a usual size and at ten times that.

Each measurement has a process of its own, and one thread. Memory is the rise in the process's
peak resident size, less any memory-mapped input. Linux only.
"""

import argparse
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.report import print_header, print_row, seconds
from benchmarks.speed import noisy

USUAL_ROWS = {
    "TunedSVC": 2000,
    "KTLUPIClassifier": 2000,
    "SKTLUPIClassifier": 2000,
    "KTLUPIRegressor": 2000,
    "SKTLUPIRegressor": 500,
    "SVMPlusClassifier": 500,
    "DistillationClassifier": 200,
    "TSVMClassifier": 1500,
    "ELMClassifier": 100_000,
    "ELMRegressor": 100_000,
    "KTLUPIClassifier+ELM": 100_000,
    "SKTLUPIClassifier+ELM": 100_000,
}


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def prepare(name, n_rows):
    """Return a default estimator, and the rows, target and other arguments of its fit."""
    options = {"classifier": sidelearn.ELMClassifier(300)} if name.endswith("+ELM") else {}
    model = getattr(sidelearn, name.removesuffix("+ELM"))(random_state=0, **options)
    X, X_priv, y = noisy(n_rows)
    sidelearn.TunedSVC().fit(X[:50], y[:50])  # loads the compiled code
    y = y + np.sin(X_priv[:, 0]) if is_regressor(model) else y
    if name.startswith(("TELM", "TSVM")):
        y = np.where(np.arange(n_rows) < 100, y, np.nan)
    params = {"X_priv": X_priv} if has_fit_parameter(model, "X_priv") else {}
    return model, X, y, params


def measure(name, n_rows):
    """Return the seconds and megabytes that a fit and a prediction of the same rows take."""
    model, X, y, params = prepare(name, n_rows)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        np.save(Path(folder) / "X.npy", X)
        X = np.load(Path(folder) / "X.npy", mmap_mode="r")
        X.sum()  # brings its pages in, so that they count before and not during the fit
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = resident("VmRSS")
        return seconds(lambda: model.fit(X, y, **params).predict(X)), resident("VmHWM") - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=USUAL_ROWS, default=USUAL_ROWS)
    print_header("estimator", "rows", "seconds", "MB", "ten times the rows: seconds", "MB")
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in parser.parse_args().estimators:
            results = [pool.submit(measure, name, k * USUAL_ROWS[name]).result() for k in (1, 10)]
            cells = [cell for time, size in results for cell in (f"{time:.1f}", f"{size:.0f}")]
            print_row(name, f"{USUAL_ROWS[name]:,}", *cells)
