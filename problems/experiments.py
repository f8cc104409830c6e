"""One seeded run of each problem that a method is known by."""

import numpy as np
from sklearn.datasets import load_diabetes, make_swiss_roll
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split

from sidelearn import (
    DistillationClassifier,
    ELMRegressor,
    KTLUPIClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SKTLUPIRegressor,
    TELMRegressor,
)
from sidelearn.datasets import load_breast_cancer_privileged, make_diagonal


def errors(X, X_priv, y, train, test, seed):
    """Return the error in percent of the standard SVM, KT, SKT and the all-features SVM."""
    arms = [
        (KTLUPIClassifier("drop"), X, {}),
        (KTLUPIClassifier(), X, {"X_priv": X_priv[train]}),
        (SKTLUPIClassifier(random_state=seed), X, {"X_priv": X_priv[train]}),
        (KTLUPIClassifier("drop"), np.hstack([X, X_priv]), {}),
    ]
    return [
        100 - 100 * model.fit(rows[train], y[train], **params).score(rows[test], y[test])
        for model, rows, params in arms
    ]


def diagonal(seed):
    return errors(*make_diagonal(10_025, random_state=seed), slice(25), slice(25, None), seed)


def breast_cancer(seed):
    X, X_priv, y = load_breast_cancer_privileged()
    split = train_test_split(np.arange(len(y)), train_size=100, stratify=y, random_state=seed)
    return errors(X, X_priv, y, *split, seed)


def noisy_margin(seed, **parameters):
    """Return the error of the plain and of the distilled student, against noise-free labels."""
    rng = np.random.default_rng(seed)
    X, direction = rng.normal(size=(3200, 30)), rng.normal(size=30)
    margin = X @ direction / np.linalg.norm(direction)
    y = margin + 0.7 * rng.normal(size=len(X)) > 0
    models = (DistillationClassifier(imitation=value, **parameters) for value in (0, None))
    fitted = (model.fit(X[:200], y[:200], X_priv=margin[:200]) for model in models)
    return [100 - 100 * model.score(X[200:], margin[200:] > 0) for model in fitted]


def transfer_errors(X, X_priv, y, seed):
    """Return the squared error of the plain model, KT and SKT, from 100 training rows."""
    train, test = train_test_split(np.arange(len(y)), train_size=100, random_state=seed)
    models = (KTLUPIRegressor("drop"), KTLUPIRegressor(), SKTLUPIRegressor(random_state=seed))
    fitted = (model.fit(X[train], y[train], X_priv=X_priv[train]) for model in models)
    return [mean_squared_error(y[test], model.predict(X[test])) for model in fitted]


def hidden_quantity(seed):
    """The target is a wave in a smooth hidden quantity, which is the privileged feature."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (1100, 5))
    hidden = X.sum(axis=1) + 0.3 * np.sin(2 * X[:, 0])
    return X, hidden, np.sin(2 * hidden) + 0.1 * rng.normal(size=len(X))


def semi_supervised_errors(X, truth, n_labeled, seed):
    """Return the squared error of the ELM and of T-ELM on the unlabelled rows."""
    known = np.random.default_rng(seed).permutation(len(X)) < n_labeled
    plain = ELMRegressor(random_state=seed).fit(X[known], truth[known]).predict(X)
    ours = TELMRegressor(random_state=seed).fit(X, np.where(known, truth, np.nan)).transduction_
    return [mean_squared_error(truth[~known], guess[~known]) for guess in (plain, ours)]


def swiss_roll(seed):
    return semi_supervised_errors(*make_swiss_roll(1000, noise=0.1, random_state=seed), 30, seed)


def diabetes(seed, n_labeled=30):
    return semi_supervised_errors(*load_diabetes(return_X_y=True), n_labeled, seed)
