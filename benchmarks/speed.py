"""Speed, as ratios to a peer timed in the same run on one thread."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.data import PAPER_GRID, load_paper_set
from benchmarks.report import print_header, print_row, seconds
from sidelearn import TunedSVC


def first_fit():
    """Time a fit in a new process with nothing compiled."""
    code = "import sidelearn; sidelearn.TunedSVC().fit([[0], [1], [2], [3]], [0, 0, 1, 1])"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        return seconds(lambda: subprocess.run([sys.executable, "-c", code], env=env, check=True))


if __name__ == "__main__":
    X, X_priv, y = load_paper_set("ionosphere")
    X = np.hstack([X, X_priv])
    with threadpool_limits(1):
        ours = seconds(lambda: TunedSVC(**PAPER_GRID, scale=False).fit(X, y), 3)
        peer = seconds(lambda: GridSearchCV(SVC(), PAPER_GRID, cv=6).fit(X, y))
    print_header("job", "ours, s", "peer, s", "ratio")
    print_row("TunedSVC, Ionosphere", f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.0f}x")
    print(f"\nFirst fit, with import and compilation: {first_fit():.1f} s")
