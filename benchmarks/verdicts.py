"""How often compare_privileged says "helps", where the truth is known."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.report import print_header, print_row
from sidelearn import KTLUPIClassifier
from sidelearn.model_selection import compare_privileged


def pure_noise(seed):
    rng = np.random.default_rng(seed)
    X, X_priv = rng.normal(size=(80, 5)), rng.normal(size=(80, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=80) > 0
    return compare_privileged(KTLUPIClassifier(), X, y, X_priv=X_priv, random_state=seed)


def large_gain(seed):
    """The class is a band in one direction among twenty, which the privileged data measures."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(120, 20))
    hidden = X.sum(axis=1) / np.sqrt(20)
    X_priv = hidden[:, None] + 0.1 * rng.normal(size=(120, 5))
    return compare_privileged(
        KTLUPIClassifier(), X, abs(hidden) > 0.67, X_priv=X_priv, random_state=seed
    )


if __name__ == "__main__":
    threadpool_limits(1)
    print_header("privileged data", "helps, of 40 data sets")
    for run in (pure_noise, large_gain):
        print_row(run.__name__.replace("_", " "), sum(run(seed).helps for seed in range(40)))
