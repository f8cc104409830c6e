"""The longest that Ctrl-C would have to wait during a long fit. POSIX only."""

import signal
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.performance.growth import prepare
from benchmarks.report import print_header, print_row

ROWS = {
    "KTLUPIClassifier": 10_000,
    "KTLUPIRegressor": 2000,
    "SVMPlusClassifier": 4000,
    "TSVMClassifier": 8000,
    "TELMClassifier": 3000,
    "ELMClassifier": 200_000,
}


def longest_wait(name, n_rows):
    """Python runs a timer's handler at the same points where it would raise KeyboardInterrupt."""
    model, X, y, params = prepare(name, n_rows)
    moments = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    model.fit(X, y, **params)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return moments[-1] - moments[0], np.diff(moments).max()


if __name__ == "__main__":
    threadpool_limits(1)
    print_header("estimator", "rows", "fit, s", "longest wait, s")
    for name, n_rows in ROWS.items():
        print_row(name, f"{n_rows:,}", *(f"{value:.1f}" for value in longest_wait(name, n_rows)))
