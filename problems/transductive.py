"""Problems with few labels. Each returns X, the truth, and labels that are -1 where hidden."""

import numpy as np
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.preprocessing import normalize

from problems.files import load_chapelle
from problems.texts import TEXT_SETS, load_embeddings

EMBEDDED_SETS = (*TEXT_SETS, "digits")


def hide_labels(X, truth, per_class, seed):
    """Return X, the truth, and labels that are -1 but for some random rows of each class."""
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in np.unique(truth):
        y[rng.choice(np.flatnonzero(truth == label), per_class, replace=False)] = label
    return X, truth, y


def moons(seed, per_class=1, noise=0.1, sizes=(100, 100), extra_columns=0):
    X, truth = make_moons(tuple(n + per_class for n in sizes), noise=noise, random_state=seed)
    extra = np.random.default_rng(seed).normal(0, 0.1, (len(X), extra_columns))
    return hide_labels(np.hstack([X, extra]), truth, per_class, seed)


def circles(seed):
    return hide_labels(*make_circles(202, noise=0.05, factor=0.5, random_state=seed), 1, seed)


def gaussians(seed):
    truth = np.arange(202) % 2
    X = np.random.default_rng(seed).normal(size=(202, 2)) + 2 * truth[:, None]
    return hide_labels(X, truth, 1, seed)


def clusters(seed, n_rows, n_columns, n_classes, per_class):
    """Equal classes that overlap, shaped like embeddings: float32 rows of unit length.

    The variance falls from one direction to the next, so that a few tens hold most of it. The noise
    leaves many rows doubtful, as in real sets, since a fit spends its time on those.
    """
    rng = np.random.default_rng(seed)
    truth = rng.permutation(n_rows) % n_classes
    centers = rng.normal(size=(n_classes, n_columns))
    points = centers[truth] + 2.3 * rng.normal(size=(n_rows, n_columns))

    spreads = 1 / np.sqrt(np.arange(n_columns) + 5)
    rotation, _ = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))
    X = normalize((points * spreads) @ rotation)
    return hide_labels(X.astype(np.float32), truth, per_class, seed)


def embedded(name, seed, per_class):
    """The embeddings of a set of texts, or the pixels of scikit-learn's digits."""
    if name == "digits":
        pixels, truth = load_digits(return_X_y=True)
        return hide_labels(pixels / 16, truth, per_class, seed)
    return hide_labels(*load_embeddings(name), per_class, seed)


def chapelle(name, split):
    X, truth, labeled = load_chapelle(name)
    return X, truth, np.where(np.isin(np.arange(len(truth)), labeled[split]), truth, -1)


def mean_error(make_model, problem, runs):
    """Return the percentage of hidden labels that a transductive model gets wrong."""
    errors = []
    for seed in range(runs):
        X, truth, y = problem(seed)
        found = make_model(random_state=seed).fit(X, y).transduction_
        errors.append(np.mean((found != truth)[y < 0]))
    return 100 * np.mean(errors)
