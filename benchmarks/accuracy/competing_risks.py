"""Competing risks and late entry on real studies, beside cause-specific Cox models and hazardous.

The splits are those of benchmarks.accuracy.survival, stratified by cause. The loss is the Brier
score of each cause's cumulative incidence, with censoring weights, summed over the causes and
averaged over the 10% to 80% quantiles of the events' times.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from hazardous import SurvivalBoost
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv

from benchmarks.accuracy import real_tasks
from benchmarks.accuracy.survival import (
    load_study,
    make_parser,
    make_trial,
    print_losses,
    ridge_cox,
    step_values,
)
from benchmarks.report import print_header, print_row
from benchmarks.tasks.survival import COMPETING_TASKS, LATE_ENTRY_TASKS
from sidelearn import SynergySurvival


def loss(trial, curves):
    """Score curves of shape (test rows, 1 + causes, times). The first, survival, is left out."""
    causes = np.arange(1, trial.everyone["event"].max() + 1)
    scores = []
    for column, horizon in enumerate(trial.times):
        cause_by_then = trial.y_test["event"] * (trial.y_test["time"] <= horizon)
        errors = (cause_by_then[:, None] == causes) - curves[:, 1:, column]
        scores.append(np.mean(trial.censoring_weights(horizon) * (errors**2).sum(axis=1)))
    return np.mean(scores)


class CauseSpecificCox:
    """One ridge Cox model for each cause, to which the other causes are censoring."""

    def __init__(self, seed):
        self.seed = seed

    def fit(self, X, y):
        self.models_ = [
            ridge_cox(self.seed).fit(X, Surv.from_arrays(y["event"] == cause, y["duration"]))
            for cause in range(1, y["event"].max() + 1)
        ]
        return self

    def predict_cumulative_incidence(self, X, times):
        """Divide each fall in survival among the causes, in the ratio of their hazards."""
        cumulative = []
        for model in self.models_:
            scaler, cox = model[0], model[-1].best_estimator_
            cumulative.append(
                cox.predict_cumulative_hazard_function(scaler.transform(X), return_array=True)
            )
        hazards = np.diff(np.stack(cumulative, axis=1), prepend=0)
        total = hazards.sum(axis=1, keepdims=True)
        falls = -np.diff(np.exp(-total.cumsum(axis=2)), prepend=1)
        shares = np.divide(hazards, total, out=np.zeros_like(hazards), where=total > 0)
        incidences = (falls * shares) @ (cox.unique_times_[:, None] <= times)
        return np.hstack([1 - incidences.sum(axis=1, keepdims=True), incidences])


def run_peer(make, trial):
    trial = trial.labeled()
    encoder = real_tasks.encoder().fit(trial.X)
    X, X_test = encoder.transform(trial.X), encoder.transform(trial.X_test)
    y = pd.DataFrame(trial.y).rename(columns={"time": "duration"})
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = make(trial.seed).fit(X, y)
    seconds = time.process_time() - start
    return loss(trial, model.predict_cumulative_incidence(X_test, trial.times)), seconds


def run_synergy(trial, privileged=False, unlabeled=False):
    trial = trial if unlabeled else trial.labeled()
    X_priv = trial.X_priv if privileged else None
    y = pd.DataFrame(trial.y, trial.X.index)
    y["event"] = y["event"].where(y["time"].notna())
    start = time.process_time()
    model = SynergySurvival(random_state=trial.seed).fit(trial.X, y, X_priv=X_priv)
    seconds = time.process_time() - start
    return loss(trial, model.predict_cumulative_incidence(trial.X_test, trial.times)), seconds


PEERS = {
    "ridge Cox": CauseSpecificCox,
    "SurvivalBoost": lambda seed: SurvivalBoost(show_progressbar=False, random_state=seed),
}
METHODS = {name: partial(run_peer, make) for name, make in PEERS.items()} | {
    "Synergy X": run_synergy,
    "Synergy X_priv": partial(run_synergy, privileged=True),
    "Synergy all": partial(run_synergy, privileged=True, unlabeled=True),
}


def run(method, name, n_labels, seed):
    return METHODS[method](make_trial(name, seed, n_labels))


def nonparametric_curves(y, times):
    """Return survival and the incidences: Aalen-Johansen's, or with late entry Kaplan-Meier's."""
    if "entry" in y:
        steps, survival = kaplan_meier_estimator(y["event"], y["time"], y["entry"])
        risks = [1 - survival, 1 - survival]
    else:
        steps, risks = cumulative_incidence_competing_risks(y["event"], y["time"])
    any_cause, *incidences = (step_values(steps, risk, times, start=0.0) for risk in risks)
    return np.array([1 - any_cause, *incidences])


def distance(name, seed):
    """Fit the whole study, and return the largest error of the mean curves."""
    X, _, y = load_study(name)
    first, last = y["time"][y["event"] > 0].quantile([0.1, 0.9])
    times = np.union1d(y["time"][y["time"].between(first, last)], [first, last])
    curves = SynergySurvival(random_state=seed).fit(X, y).predict_cumulative_incidence(X, times)
    return np.abs(curves.mean(axis=0) - nonparametric_curves(y, times)).max()


def print_curves(seed):
    print_header("mean curves", "largest distance from the nonparametric estimate")
    for name in COMPETING_TASKS | LATE_ENTRY_TASKS:
        print_row(name, f"{distance(name, seed):.3f}")


def main():
    parser = make_parser(__doc__, METHODS)
    parser.add_argument("--curves", action="store_true", help="check whole studies' curves instead")
    arguments = parser.parse_args()
    if arguments.curves:
        return print_curves(arguments.first_seed)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print_losses(run, PEERS, list(COMPETING_TASKS), seeds, arguments)


if __name__ == "__main__":
    main()
