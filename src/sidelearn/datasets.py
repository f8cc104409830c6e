"""Small data sets with privileged features. Each function returns ``X, X_priv, y``."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.utils import check_random_state

from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import outcomes, parameters

__all__ = ["load_breast_cancer_privileged", "make_diagonal", "make_survival"]

_PRIVILEGED_COLUMNS = [0, 2, 3, 6, 7, 13, 20, 22, 23, 27]


def make_diagonal(
    n_samples: int = 100, *, noise: float = 0.01, random_state: Seed = None
) -> tuple[Array, Array, Array]:
    """Generate points in a square, labelled by their side of its diagonal.

    This is Experiment 1 of Gauraha, Söderdahl and Spjuth, "Split Knowledge Transfer in Learning
    Under Privileged Information Framework".

    Parameters
    ----------
    n_samples : int, default=100
        Number of rows.
    noise : float, default=0.01
        Standard deviation of the noise on the privileged feature.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        Uniform on [-1, 1] in each column.
    X_priv : ndarray of shape (n_samples, 1)
        The sum of the two columns, plus noise.
    y : ndarray of shape (n_samples,)
        The sign of that sum without noise: -1 or 1.

    Examples
    --------
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(25, random_state=0)
    >>> X.shape, X_priv.shape
    ((25, 2), (25, 1))
    """
    parameters.check_number(noise, "noise", allow_zero=True)
    n_samples = parameters.check_count(n_samples, "n_samples")
    rng = check_random_state(random_state)

    X = rng.uniform(-1, 1, (n_samples, 2))
    margin = X.sum(axis=1)
    noisy_margin = margin + noise * rng.standard_normal(n_samples)
    y = np.where(margin > 0, 1, -1)
    return X, noisy_margin[:, None], y


def make_survival(
    n_samples: int = 200, *, follow_up: float = 10.0, random_state: Seed = None
) -> tuple[Array, Array, Array]:
    """Generate patients' years to an event, with a test that is known only in training.

    A patient's severity is ``X[:, 0] + X[:, 1] / 2`` plus a standard normal part that ``X`` does
    not show. The time is Weibull, with the shape 1.5 and the scale ``5 * exp(-severity / 2)``.

    Parameters
    ----------
    n_samples : int, default=200
        Number of rows.
    follow_up : float, default=10.0
        Each row is censored at a time that is uniform up to this one, unless its event came first.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 5)
        Standard normal. The last three columns are noise.
    X_priv : ndarray of shape (n_samples, 1)
        The severity, plus noise of deviation 0.2.
    y : structured array of shape (n_samples,)
        The fields "event" and "time".

    Examples
    --------
    >>> from sidelearn.datasets import make_survival
    >>> X, X_priv, y = make_survival(25, random_state=0)
    >>> y.dtype.names
    ('event', 'time')
    """
    parameters.check_number(follow_up, "follow_up")
    n_samples = parameters.check_count(n_samples, "n_samples")
    rng = check_random_state(random_state)

    X = rng.standard_normal((n_samples, 5))
    severity = X[:, 0] + X[:, 1] / 2 + rng.standard_normal(n_samples)
    test_result = severity + 0.2 * rng.standard_normal(n_samples)

    event_time = 5 * np.exp(-severity / 2) * rng.weibull(1.5, n_samples)
    censoring_time = rng.uniform(0, follow_up, n_samples)
    y = outcomes.as_structured(
        event=event_time <= censoring_time,
        time=np.minimum(event_time, censoring_time),
    )
    return X, test_result[:, None], y


def load_breast_cancer_privileged(*, as_frame: bool = False) -> tuple[Data, Data, Data]:
    """Load the Wisconsin diagnostic breast cancer data, with ten columns set apart.

    The data, by Wolberg, Street and Mangasarian, comes with scikit-learn. Ten strong measures
    of the cell nuclei's size and concavity play the part of costly features.

    Parameters
    ----------
    as_frame : bool, default=False
        Whether to return pandas objects, with column names.

    Returns
    -------
    X : ndarray or DataFrame of shape (569, 20)
        The standard features.
    X_priv : ndarray or DataFrame of shape (569, 10)
        Columns 0, 2, 3, 6, 7, 13, 20, 22, 23 and 27 of the original.
    y : ndarray or Series of shape (569,)
        0 for malignant, 1 for benign.

    Examples
    --------
    >>> from sidelearn.datasets import load_breast_cancer_privileged
    >>> X, X_priv, y = load_breast_cancer_privileged()
    >>> X.shape, X_priv.shape
    ((569, 20), (569, 10))
    """
    table, y = load_breast_cancer(return_X_y=True, as_frame=as_frame)
    standard_columns = np.setdiff1d(np.arange(table.shape[1]), _PRIVILEGED_COLUMNS)

    X = table.take(standard_columns, axis=1)
    X_priv = table.take(_PRIVILEGED_COLUMNS, axis=1)
    return X, X_priv, y
