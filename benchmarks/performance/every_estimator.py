"""Time every public estimator with its defaults, beside its plain scikit-learn counterpart.

Each is timed through a fit, a prediction of 2,000 rows and a prediction of one row, in CPU time on
one thread. A counterpart of a self-tuning estimator searches a usual grid of its own. That of a
blend stacks a linear model, an SVM, boosting and a forest, all untuned.
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

import sidelearn
from benchmarks.report import print_header, print_row

N_NEW = 2000
N_STANDARD = 12
GRID = {"C": [0.3, 3, 30], "gamma": [0.01, 0.03, 0.1, 0.3]}


class Job(NamedTuple):
    peer_name: str
    peer: object
    target: str = "classes"  # or "values", or "times"
    privileged: bool = False
    unlabeled: bool = False


def stacked_classifiers():
    members = [
        LogisticRegression(),
        SVC(),
        HistGradientBoostingClassifier(),
        RandomForestClassifier(),
    ]
    return StackingClassifier([(type(member).__name__, member) for member in members])


def stacked_regressors():
    members = [RidgeCV(), SVR(), HistGradientBoostingRegressor(), RandomForestRegressor()]
    return StackingRegressor([(type(member).__name__, member) for member in members])


def jobs():
    svc = Job("grid of `SVC`", GridSearchCV(SVC(), GRID))
    svr = Job("grid of `SVR`", GridSearchCV(SVR(), GRID), "values")
    stack = Job("stack", stacked_classifiers(), privileged=True)
    regression_stack = Job("stack", stacked_regressors(), "values", privileged=True)
    features = RBFSampler(gamma="scale", n_components=1000)
    random_ridge = Job("`RBFSampler`, ridge", make_pipeline(features, RidgeCV()), "values")
    self_training = SelfTrainingClassifier(CalibratedClassifierCV(SVC(), ensemble=False))

    return {
        "TunedSVC": svc,
        "KTLUPIClassifier": svc._replace(privileged=True),
        "SKTLUPIClassifier": svc._replace(privileged=True),
        "SVMPlusClassifier": svc._replace(privileged=True),
        "DistillationClassifier": svc._replace(privileged=True),
        "KTLUPIRegressor": svr._replace(privileged=True),
        "SKTLUPIRegressor": svr._replace(privileged=True),
        "KTLUPITransformer": Job("`RidgeCV`", RidgeCV(), "values", privileged=True),
        "ELMClassifier": Job("`RBFSampler`, ridge", make_pipeline(features, RidgeClassifierCV())),
        "ELMRegressor": random_ridge,
        "RandomHiddenLayer": Job("`RBFSampler`", features),
        "TableEncoder": Job("`StandardScaler`", StandardScaler()),
        "TELMClassifier": Job("`LabelSpreading`", LabelSpreading("knn"), unlabeled=True),
        "TELMRegressor": random_ridge._replace(unlabeled=True),
        "TSVMClassifier": Job("self-training `SVC`", self_training, unlabeled=True),
        "SynergyClassifier": stack,
        "SynergyRegressor": regression_stack,
        "SynergySurvival": regression_stack._replace(target="times"),
        "TwoStageClassifier": stack,
        "TwoStageRegressor": regression_stack,
    }


def problem(job, n_rows):
    """Return the training rows, our target and the peer's, X_priv, and new rows."""
    table, values = make_friedman1(n_rows + N_NEW, N_STANDARD + 3, noise=1, random_state=7)
    table = StandardScaler().fit_transform(table)
    X = table[:, -N_STANDARD:]
    X_priv = table[:n_rows, :3] + 0.5 * X[:n_rows, :3]
    values = values[:n_rows] / values.std()

    ours = theirs = values
    if job.target == "classes":
        ours = theirs = (values > np.median(values)).astype(int)
    if job.target == "times":
        ours = {"event": np.arange(n_rows) % 4 > 0, "time": np.exp(values)}
    if job.unlabeled:
        is_labeled = np.arange(n_rows) < n_rows // 10
        ours = np.where(is_labeled, ours, np.nan)
        if job.target == "classes":
            theirs = np.where(is_labeled, theirs, -1)
    return X[:n_rows], ours, theirs, X_priv, X[n_rows:]


def least_seconds(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def timings(model, X, y, new, **params):
    fit = least_seconds(lambda: model.fit(X, y, **params), repeats=1)
    predict = getattr(model, "predict", None) or model.transform
    many = least_seconds(lambda: predict(new), repeats=2)
    one = least_seconds(lambda: predict(new[:1]), repeats=20)
    return np.array([fit, many, one])


def run(name, job, n_rows):
    X, ours, theirs, X_priv, new = problem(job, n_rows)
    params = {}
    if job.privileged:
        params["X_priv"] = X_priv

    own = timings(getattr(sidelearn, name)(), X, ours, new, **params)
    return own, own / timings(job.peer, X, theirs, new)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=jobs(), default=list(jobs()))
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 2000])
    arguments = parser.parse_args()

    headings = ["fit, s", "over peer", "predict, ms", "over peer", "one row, ms", "over peer"]
    print_header("estimator", "peer", "rows", *headings)
    for name in arguments.estimators:
        job = jobs()[name]
        run(name, job, 100)  # loads the compiled code

        for n_rows in arguments.rows:
            seconds, ratios = run(name, job, n_rows)
            cells = []
            for value, ratio in zip(seconds * [1, 1000, 1000], ratios, strict=True):
                cells += [f"{value:.3g}", f"{ratio:.2g}"]
            print_row(f"`{name}`", job.peer_name, f"{n_rows:,}", *cells)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
