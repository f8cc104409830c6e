"""Problems whose privileged columns are known to help, or not to.

Each returns X, X_priv, y, and whether y holds classes.
"""

import numpy as np


def pure_noise(seed):
    rng = np.random.default_rng(seed)
    X, X_priv = rng.normal(size=(80, 5)), rng.normal(size=(80, 3))
    return X, X_priv, X[:, 0] + X[:, 1] + rng.normal(size=80) > 0, True


def no_signal(seed):
    """Nothing predicts y. Models are then at their least stable, which tries the tests hardest."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(80, 5)), rng.normal(size=(80, 3)), rng.permutation(80) % 2, True


def rare_outcome(seed):
    """Twelve events in 200 rows, and privileged noise."""
    rng = np.random.default_rng(seed)
    X, X_priv = rng.normal(size=(200, 5)), rng.normal(size=(200, 3))
    risk = X[:, 0] + X[:, 1] + rng.normal(size=200)
    return X, X_priv, risk > np.quantile(risk, 0.94), True


def band(seed, n_rows=120, n_columns=20):
    """The class is a band in one direction among many, which the privileged data measures."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    hidden = X.sum(axis=1) / np.sqrt(n_columns)
    return X, hidden[:, None] + 0.1 * rng.normal(size=(n_rows, 5)), abs(hidden) > 0.67, True
