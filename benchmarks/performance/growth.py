"""Time and peak memory of a default fit and prediction, at a usual size and at ten times that.

Each measurement has a process of its own, and one thread. Memory is the rise in the process's
peak resident size, less any memory-mapped input. Linux only.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.performance.speed import many_classes, noisy
from benchmarks.report import print_header, print_row, resident, seconds

USUAL_ROWS = {
    "TunedSVC": 2000,
    "KTLUPIClassifier": 2000,
    "SKTLUPIClassifier": 2000,
    "KTLUPIRegressor": 2000,
    "SKTLUPIRegressor": 500,
    "SVMPlusClassifier": 500,
    "DistillationClassifier": 200,
    "TSVMClassifier": 1500,
    "TELMClassifier": 1500,
    "TELMRegressor": 1500,
    "SynergyClassifier": 500,
    "SynergyRegressor": 500,
    "ELMClassifier": 100_000,
    "ELMRegressor": 100_000,
    "KTLUPIClassifier+ELM": 100_000,
    "SKTLUPIClassifier+ELM": 100_000,
}

USUAL_CLASSES = {  # of ten rows each
    "TunedSVC": 20,
    "KTLUPIClassifier": 20,
    "SVMPlusClassifier": 10,
    "DistillationClassifier": 4,
    "ELMClassifier": 20,
    "SynergyClassifier": 10,
}


def prepare(name, n_rows, n_classes=2):
    """Return a default estimator, and the rows, target and other arguments of its fit."""
    options = {"classifier": sidelearn.ELMClassifier(300)} if name.endswith("+ELM") else {}
    model = getattr(sidelearn, name.removesuffix("+ELM"))(random_state=0, **options)
    X, X_priv, y = noisy(n_rows) if n_classes == 2 else many_classes(n_classes, n_rows // n_classes)
    sidelearn.TunedSVC().fit(*many_classes(3, 10)[::2]).fit(
        *noisy(50)[::2]
    )  # loads the compiled code
    if name.startswith("Synergy"):
        sidelearn.SynergyClassifier(cv=2).fit(*noisy(50)[::2])
    y = y + np.sin(X_priv[:, 0]) if is_regressor(model) else y
    if name.startswith(("TELM", "TSVM")):
        y = np.where(np.arange(n_rows) < 100, y, np.nan)
    params = {"X_priv": X_priv} if has_fit_parameter(model, "X_priv") else {}
    return model, X, y, params


def measure(name, n_rows, n_classes=2):
    """Return the seconds and megabytes that a fit and a prediction of the same rows take."""
    model, X, y, params = prepare(name, n_rows, n_classes)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        np.save(Path(folder) / "X.npy", X)
        X = np.load(Path(folder) / "X.npy", mmap_mode="r")
        X.sum()  # brings its pages in, so that they count before and not during the fit
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = resident("VmRSS")
        return seconds(lambda: model.fit(X, y, **params).predict(X)), resident("VmHWM") - before


def print_growth(name, usual, sizes):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        results = [pool.submit(measure, name, *size).result() for size in sizes]
    cells = [cell for time, size in results for cell in (f"{time:.1f}", f"{size:.0f}")]
    print_row(name, f"{usual:,}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=USUAL_ROWS, default=USUAL_ROWS)
    names = parser.parse_args().estimators
    print_header("estimator", "rows", "seconds", "MB", "ten times the rows: seconds", "MB")
    for name in names:
        print_growth(name, USUAL_ROWS[name], [(k * USUAL_ROWS[name], 2) for k in (1, 10)])
    print_header("estimator", "classes", "seconds", "MB", "ten times the classes: seconds", "MB")
    for name in filter(USUAL_CLASSES.__contains__, names):
        usual = USUAL_CLASSES[name]
        print_growth(name, usual, [(10 * k * usual, k * usual) for k in (1, 10)])
