"""Survival curves on real studies, beside scikit-survival's models.

Each seed labels 200 rows, or half. Of the rest, one half gives up to 800 unlabelled rows, and the
other is the test set. The loss is scikit-survival's Brier score, averaged over the 10% to 80%
quantiles of the events' times.
"""

import argparse
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score
from sksurv.nonparametric import CensoringDistributionEstimator
from sksurv.util import Surv

from benchmarks.accuracy import real_tasks
from benchmarks.report import RESULTS, print_header, print_row, saved
from benchmarks.tasks.survival import (
    COMPETING_TASKS,
    HELD_OUT_SURVIVAL_TASKS,
    LATE_ENTRY_TASKS,
    SURVIVAL_TASKS,
)
from sidelearn import SynergyClassifier, SynergySurvival
from sidelearn.model_selection import compare_privileged, compare_unlabeled

SETS = {"main": SURVIVAL_TASKS, "held-out": HELD_OUT_SURVIVAL_TASKS}
STUDIES = SURVIVAL_TASKS | HELD_OUT_SURVIVAL_TASKS | COMPETING_TASKS | LATE_ENTRY_TASKS


def load_study(name):
    parts = STUDIES[name]()
    rows = np.random.RandomState(0).permutation(len(parts[0]))[:2500]
    return [part.iloc[rows].reset_index(drop=True) for part in parts]


@dataclass
class Trial:
    """One split of a study. The unlabelled rows come last in the training rows."""

    X: pd.DataFrame
    X_priv: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    everyone: np.ndarray
    seed: int

    @property
    def event_times(self):
        return self.everyone["time"][self.everyone["event"] > 0]

    @property
    def times(self):
        return np.unique(np.quantile(self.event_times, LEVELS))

    def labeled(self):
        known = ~np.isnan(self.y["time"])
        return replace(self, X=self.X[known], X_priv=self.X_priv[known], y=self.y[known])

    def loss(self, curves, times):
        return brier_score(self.everyone, self.y_test, curves, times)[1].mean()

    def censoring_weights(self, horizon):
        """Return the test rows' weights in scikit-survival's Brier score, 0 if censored by then."""
        everyone = Surv.from_arrays(self.everyone["event"] > 0, self.everyone["time"])
        censoring = CensoringDistributionEstimator().fit(everyone)
        known = (self.y_test["time"] > horizon) | (self.y_test["event"] > 0)
        return known / censoring.predict_proba(np.minimum(self.y_test["time"], horizon))


LEVELS = np.arange(1, 9) / 10


def make_trial(name, seed, n_labels=200):
    X, X_priv, table = load_study(name)
    y = np.array(table.to_records(index=False), list(table.dtypes.items()))
    labeled, rest = train_test_split(
        np.arange(len(y)),
        train_size=min(n_labels, len(y) // 2),
        stratify=y["event"],
        random_state=seed,
    )
    unlabeled, test = np.array_split(rest, 2)
    train = np.append(labeled, unlabeled[:800])
    partial_y = y[train]
    partial_y["time"][len(labeled) :] = np.nan
    return Trial(X.iloc[train], X_priv.iloc[train], partial_y, X.iloc[test], y[test], y, seed)


def partial_likelihood(model, X, y):
    """Return Cox's partial log likelihood, with Efron's ties."""
    scores = model.predict(X)
    hazards = np.exp(scores)
    total = scores[y["event"]].sum()
    for moment in np.unique(y["time"][y["event"]]):
        tied = hazards[y["event"] & (y["time"] == moment)]
        at_risk = hazards[y["time"] >= moment].sum()
        total -= np.log(at_risk - np.arange(len(tied)) * tied.mean()).sum()
    return total


def step_values(steps, values, times, start=1.0):
    """Read at the times a step function that has the value ``start`` before its first step."""
    return np.append(start, values)[np.searchsorted(steps, times, "right")]


def ridge_cox(seed):
    grid = {"alpha": np.logspace(-1, 3, 9)}
    search = GridSearchCV(CoxPHSurvivalAnalysis(ties="efron"), grid, scoring=partial_likelihood)
    return make_pipeline(StandardScaler(), search)


def run_peer(make, trial):
    trial = trial.labeled()
    encoder = real_tasks.encoder().fit(trial.X)
    X, X_test = encoder.transform(trial.X), encoder.transform(trial.X_test)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = make(trial.seed).fit(X, trial.y)
    seconds = time.process_time() - start
    if hasattr(model, "steps"):
        model, X_test = model[-1].best_estimator_, model[0].transform(X_test)
    curves = [step_values(f.x, f.y, trial.times) for f in model.predict_survival_function(X_test)]
    return trial.loss(curves, trial.times), seconds


def run_synergy(trial, privileged=False, unlabeled=False, shuffled=False):
    trial = trial if unlabeled else trial.labeled()
    X_priv = trial.X_priv if privileged else None
    if shuffled:
        X_priv = X_priv.sample(frac=1, random_state=trial.seed).set_axis(trial.X.index)
    start = time.process_time()
    model = SynergySurvival(random_state=trial.seed).fit(trial.X, trial.y, X_priv=X_priv)
    seconds = time.process_time() - start
    return trial.loss(model.predict_survival(trial.X_test, trial.times), trial.times), seconds


PEERS = {
    "ridge Cox": ridge_cox,
    "forest": lambda seed: RandomSurvivalForest(random_state=seed),
    "boosting": lambda seed: GradientBoostingSurvivalAnalysis(random_state=seed),
}
METHODS = {name: partial(run_peer, make) for name, make in PEERS.items()} | {
    "Synergy X": run_synergy,
    "Synergy X_priv": partial(run_synergy, privileged=True),
    "Synergy shuffled": partial(run_synergy, privileged=True, shuffled=True),
    "Synergy all": partial(run_synergy, privileged=True, unlabeled=True),
}


def run(method, name, n_labels, seed):
    return METHODS[method](make_trial(name, seed, n_labels))


def at_horizon(name, seed):
    """Return the Brier scores of the curves and of a classifier, at the median event's time."""
    trial = make_trial(name, seed).labeled()
    horizon = np.median(trial.event_times)
    curves = SynergySurvival(random_state=seed).fit(trial.X, trial.y)
    outlived = trial.y["time"] > horizon
    known = outlived | trial.y["event"]
    classifier = SynergyClassifier(random_state=seed).fit(trial.X[known], outlived[known])
    chances = (
        curves.predict_survival(trial.X_test, [horizon]),
        classifier.predict_proba(trial.X_test)[:, 1:],
    )
    return [trial.loss(chance, [horizon]) for chance in chances]


def print_horizon(tasks, seeds):
    print_header("Brier score at a horizon", "over the classifier's")
    ratios = []
    for name in tasks:
        ratios.append(np.divide(*np.mean([at_horizon(name, seed) for seed in seeds], axis=0)))
        print_row(name, f"{ratios[-1]:.3f}")
    print_row("geometric mean", f"{np.exp(np.log(ratios).mean()):.3f}")


def risks_at_horizon(name, seed):
    """Return the test rows' risks, outcomes and censoring weights at the median event's time."""
    trial = make_trial(name, seed).labeled()
    horizon = np.median(trial.event_times)
    model = SynergySurvival(random_state=seed).fit(trial.X, trial.y)
    risks = 1 - model.predict_survival(trial.X_test, [horizon])[:, 0]
    return risks, trial.y_test["time"] <= horizon, trial.censoring_weights(horizon)


def print_calibration(tasks, seeds):
    print_header("risk by the median event's time", "calibration slope")
    slopes = []
    for name in tasks:
        risks, observed, weights = np.hstack([risks_at_horizon(name, seed) for seed in seeds])
        logits = logit(risks.clip(1e-6, 1 - 1e-6))[:, None]
        slopes.append(LogisticRegression(C=np.inf).fit(logits, observed, weights).coef_.item())
        print_row(name, f"{slopes[-1]:.2f}")
    print_row("median", f"{np.median(slopes):.2f}")


def false_alarms(name, seed):
    """Return by metric whether shuffled ``X_priv`` is said to help, also in unlabelled rows."""
    trial = make_trial(name, seed, 120)
    X, y = trial.X[:240], trial.y[:240]
    X_priv = trial.X_priv[:240].sample(frac=1, random_state=seed).set_axis(X.index)
    model = SynergySurvival(cv=3)
    scoring = ["neg_integrated_brier_score", "concordance"]
    options = {"X_priv": X_priv, "scoring": scoring, "cv": 5, "random_state": seed}
    results = [
        compare(model, X, y, **options) for compare in (compare_privileged, compare_unlabeled)
    ]
    return [found.helps for result in results for found in result.by_metric.values()]


def print_false_alarms(tasks, seeds):
    found = [false_alarms(name, seed) for name in tasks for seed in seeds]
    print_header("studies", "X_priv, Brier", "concordance", "unlabelled, Brier", "concordance")
    print_row(len(found), *np.sum(found, axis=0))


def print_losses(run, peers, tasks, seeds, arguments):
    """Print each method's loss over that of ridge Cox. Runs that were saved are not repeated."""
    methods = list(dict.fromkeys(["ridge Cox", *arguments.methods]))
    version = real_tasks.code_version()
    folders = {m: arguments.out / ("peers" if m in peers else version) for m in methods}
    results = Parallel(arguments.jobs)(
        delayed(saved)(
            folders[method] / f"{method}-{name}-{arguments.labels}-{seed}.json",
            partial(run, method, name, arguments.labels),
            seed,
        )
        for method in methods
        for name in tasks
        for seed in seeds
    )
    means = np.reshape(results, (len(methods), len(tasks), len(seeds), 2)).mean(axis=2)
    real_tasks.report(*(pd.DataFrame(table, tasks, methods) for table in means.T), peers)


def make_parser(description, methods):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=1)
    return parser


def main():
    parser = make_parser(__doc__, METHODS)
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--horizon", action="store_true", help="compare with a classifier instead")
    parser.add_argument("--calibration", action="store_true", help="print its slopes instead")
    parser.add_argument("--false-alarms", action="store_true", help="count those instead")
    arguments = parser.parse_args()
    tasks = list(SETS[arguments.set])
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.horizon:
        return print_horizon(tasks, seeds)
    if arguments.calibration:
        return print_calibration(tasks, seeds)
    if arguments.false_alarms:
        return print_false_alarms(tasks, seeds)
    print_losses(run, PEERS, tasks, seeds, arguments)


if __name__ == "__main__":
    main()
