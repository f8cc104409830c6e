"""Speed, as ratios to a peer timed in the same run, on one thread unless a job says otherwise."""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from sklearn.base import is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from benchmarks.fits import poisson
from benchmarks.report import print_header, print_row, seconds
from problems.files import PAPER_GRID, load_paper_set
from problems.transductive import chapelle, hide_labels
from sidelearn import (
    DistillationClassifier,
    ELMClassifier,
    KTLUPIRegressor,
    SKTLUPIClassifier,
    SVMPlusClassifier,
    TELMClassifier,
    TunedSVC,
)
from sidelearn._learners.kernel_ridge import DEFAULT_C, DEFAULT_GAMMA, TunedKernelRidge

# Each job yields rows of: what is timed, the peer, our seconds, and the peer's.


def noisy(n_rows, seed=0):
    """Return 20 standard features, 5 privileged ones, and labels of which 5% are random."""
    X, y = make_classification(
        n_rows, 25, n_informative=10, n_redundant=5, flip_y=0.05, random_state=seed
    )
    return scale(X[:, :20]), scale(X[:, 20:]), y


def take_turns(*calls):
    """Return each call's least time in five rounds, so that a noisy spell hits them alike."""
    return np.min([[seconds(call) for call in calls] for _ in range(5)], axis=0)


def search_times(X, y, grid):
    ours = seconds(lambda: TunedSVC(**grid, scale=False).fit(X, y), 3)
    return ours, seconds(lambda: GridSearchCV(SVC(), grid, cv=6).fit(X, y))


def paper_grid():
    for name in ("ionosphere", "kc2"):
        X, X_priv, y = load_paper_set(name)
        times = search_times(scale(np.hstack([X, X_priv])), y, PAPER_GRID)
        yield f"`TunedSVC`, 21 x 25 grid, {name}", "`GridSearchCV(SVC())`", *times


def noisy_grid():
    grid = {"C": 2.0 ** np.arange(-5, 6), "gamma": 2.0 ** np.arange(-7, 0, 2)}
    times = np.sum([search_times(*noisy(2000, seed)[::2], grid) for seed in range(3)], axis=0)
    yield "`TunedSVC`, 11 x 4 grid, 2,000 rows, 3 seeds", "`GridSearchCV(SVC())`", *times


def skt_fit():
    X, X_priv, y = load_paper_set("parkinsons")

    def from_parts():
        for rest, fold in StratifiedKFold(10, shuffle=True, random_state=0).split(X, y):
            Z = scale(
                np.c_[X[rest], LinearRegression().fit(X[fold], X_priv[fold]).predict(X[rest])]
            )
            best = GridSearchCV(SVC(), PAPER_GRID, cv=6, refit=False).fit(Z, y[rest]).best_params_
            CalibratedClassifierCV(SVC(**best), cv=6, ensemble=False).fit(Z, y[rest])

    model = SKTLUPIClassifier("linear", n_folds=10, random_state=0, **PAPER_GRID)
    ours = seconds(lambda: model.fit(X, y, X_priv=X_priv), 3)
    yield (
        "SKT fit, K = 10, parkinsons",
        "the paper from scikit-learn parts",
        ours,
        seconds(from_parts),
    )


def skt_predict():
    X, X_priv, y = load_paper_set("parkinsons")
    model = SKTLUPIClassifier("linear", n_folds=10, random_state=0, **PAPER_GRID).fit(
        X, y, X_priv=X_priv
    )
    new = X[np.random.default_rng(0).integers(len(X), size=10_000)]
    parts = [
        (rule.classifier_.best_estimator_, rule.transfer_.transform(new))
        for rule in model.estimators_
    ]
    times = take_turns(
        lambda: model.predict_proba(new),
        lambda: [SVC.decision_function(svc, Z) for svc, Z in parts],
    )
    yield "SKT `predict_proba`, 10,000 rows", "K `SVC.decision_function`", *times


def kernel_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 20))
    Y = np.sin(X @ rng.normal(size=(20, 10)) / 4)
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), {"alpha": 1 / DEFAULT_C, "gamma": DEFAULT_GAMMA / 20}
    )
    peer = seconds(lambda: [search.fit(X, column) for column in Y.T])
    ours = seconds(lambda: TunedKernelRidge().fit(X, Y), 2)
    yield (
        "kernel ridge transfer, 1,000 rows, 10 columns",
        "`GridSearchCV(KernelRidge())` for each",
        ours,
        peer,
    )


def two_jobs():
    X, X_priv, y = noisy(2000)
    for n_folds in (5, 10):
        fits = (SKTLUPIClassifier(n_folds=n_folds, n_jobs=n, random_state=0).fit for n in (2, 1))
        times = [seconds(partial(fit, X, y, X_priv=X_priv)) for fit in fits]
        yield f"SKT fit, K = {n_folds}, 2,000 rows, `n_jobs=2`", "`n_jobs=1`", *times


def svm_plus():
    X, X_priv, y = noisy(2000)
    peer = seconds(lambda: SVC(gamma=0.05).fit(X, y), 3)
    for loss in ("squared_hinge", "hinge"):
        model = SVMPlusClassifier(1, gamma=0.05, priv_gamma=0.2, priv_penalty=1, loss=loss)
        yield (
            f"SVM+, {loss}, 2,000 rows, calibrated",
            "`SVC`",
            seconds(partial(model.fit, X, y, X_priv=X_priv), 3),
            peer,
        )


def many_classes(n_classes, rows_per_class):
    """Return the same columns as `noisy`, for equal classes that overlap."""
    n_rows = n_classes * rows_per_class
    X, y = make_blobs(n_rows, 25, centers=n_classes, cluster_std=6, random_state=0)
    return scale(X[:, :20]), scale(X[:, 20:]), y


def classes():
    X, _, y = many_classes(100, 10)
    grid = {"C": 2.0 ** np.arange(-1, 9), "gamma": 2.0 ** np.arange(-5, 4) / 20}
    yield (
        "`TunedSVC`, 10 x 9 grid, 100 classes of 10 rows",
        "`GridSearchCV(SVC())`",
        *search_times(X, y, grid),
    )


def default_fits():
    """Time fits that tune all their settings, beside a plain search of 12 cells."""
    grid = {"C": [1, 10, 100], "gamma": [0.003, 0.01, 0.03, 0.1]}
    for job, model, (X, X_priv, y) in [
        ("distillation, 200 rows of 20 classes", DistillationClassifier(), many_classes(20, 10)),
        ("distillation, 2,000 rows", DistillationClassifier(), noisy(2000)),
        ("SVM+, 500 rows", SVMPlusClassifier(), noisy(500)),
        ("KT regressor, 2,000 rows", KTLUPIRegressor(), noisy(2000)),
    ]:
        peer = SVR() if is_regressor(model) else SVC()
        y = y + np.sin(X_priv[:, 0]) if is_regressor(model) else y
        yield (
            f"default {job}",
            f"`GridSearchCV({peer})`, 12 cells",
            seconds(partial(model.fit, X, y, X_priv=X_priv), 2),
            seconds(partial(GridSearchCV(peer, grid, cv=6).fit, X, y)),
        )


def single_rows():
    X, X_priv, y = noisy(200)
    model = SKTLUPIClassifier(random_state=0).fit(X, y, X_priv=X_priv)
    parts = [
        (rule.classifier_.best_estimator_, rule.transfer_.transform(X))
        for rule in model.estimators_
    ]
    times = take_turns(
        lambda: [model.predict_proba(X[[k]]) for k in range(200)],
        lambda: [SVC.decision_function(svc, Z[[k]]) for svc, Z in parts for k in range(200)],
    )
    yield "SKT `predict_proba`, 200 calls of one row", "K `SVC.decision_function`", *times


def elm():
    import hpelm

    X, y = make_classification(50_000, 50, n_informative=20, random_state=0)
    model = ELMClassifier(1000, C=1, random_state=0)
    for dtype in ("float64", "float32"):
        X = X.astype(dtype)
        H = model.fit(X, y).hidden_layer_.transform(X)
        times = take_turns(partial(model.fit, X, y), partial(np.matmul, H.T, H))
        yield f"ELM fit, 50,000 x 50, {dtype}", "the bare `H.T @ H`", *times
    with contextlib.redirect_stdout(io.StringIO()):
        peer = hpelm.ELM(50, 2, classification="c", precision="single", norm=1.0)
        peer.add_neurons(1000, "sigm")
        train = partial(peer.train, X, np.eye(2)[y], "c")
        fits = take_turns(partial(model.fit, X, y), train)
    yield "ELM fit, float32", "hpelm", *fits
    predictions = take_turns(partial(model.predict, X), partial(peer.predict, X))
    yield "ELM predict, float32", "hpelm", *predictions


def telm():
    few_columns = make_classification(3100, 5, n_informative=3, random_state=0)
    for name, (X, _, y) in [
        ("Digit1, 1,500 x 241", chapelle("Digit1", 0)),
        ("3,100 x 5", hide_labels(*few_columns, 50, 0)),
    ]:
        fit = partial(TELMClassifier(random_state=0).fit, X, y)
        times = take_turns(fit, partial(poisson, X, y, 0))
        yield f"T-ELM, 100 labels, {name}", "graphlearning's Poisson learning", *times


def run_python(code, **env):
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | env,
        check=True,
        capture_output=True,
        text=True,
    )
    return result.stdout


def start_up():
    fit = "import sidelearn; sidelearn.TunedSVC().fit([[0], [1], [2], [3]], [0, 0, 1, 1])"
    with tempfile.TemporaryDirectory() as cache:
        times = [seconds(lambda: run_python(fit, NUMBA_CACHE_DIR=cache)) for _ in range(2)]
    yield "a script's first fit after an install", "the next run, compiled", *times


if __name__ == "__main__":
    jobs = (
        paper_grid,
        noisy_grid,
        skt_fit,
        skt_predict,
        kernel_ridge,
        two_jobs,
        svm_plus,
        classes,
        default_fits,
        single_rows,
        elm,
        telm,
        start_up,
    )
    jobs = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    names = parser.parse_args().jobs
    TunedSVC().fit(*many_classes(3, 10)[::2]).fit(*noisy(50)[::2])  # loads the compiled code
    threadpool_limits(1)
    print_header("job", "peer", "ours, s", "peer, s", "ours is")
    for name in names:
        for job, peer, ours, theirs in jobs[name]():
            ratio = (
                f"{theirs / ours:.3g}x faster"
                if ours < theirs
                else f"{ours / theirs:.3g}x its time"
            )
            print_row(job, peer, f"{ours:.3g}", f"{theirs:.3g}", ratio)
