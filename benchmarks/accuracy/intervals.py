"""Intervals and sets, the held-out score, and the compact model, on the real tasks.

Synergy gets all the data of `benchmarks.accuracy.real_tasks`. Split conformal prediction gets the
same, but keeps a third of the labels from the fit, to calibrate on.
"""

import argparse
import pickle
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.accuracy.real_tasks import SETS, catboost, code_version, make_trial, ours
from benchmarks.report import RESULTS, print_header, print_row, saved
from benchmarks.tasks import is_available

LEVEL = 0.9
COLUMNS = [
    "coverage",
    "width over split conformal's",
    "held-out loss over test loss",
    "kB",
    "compact kB",
    "one row's time over CatBoost's",
]


def split_conformal_width(trial):
    n_labels = np.count_nonzero(~np.isnan(trial.y))
    kept = np.arange(len(trial.y)) >= n_labels // 3
    model = ours("Synergy", trial).fit(trial.X[kept], trial.y[kept], X_priv=trial.X_priv[kept])
    errors = np.sort(np.abs(model.predict(trial.X[~kept]) - trial.y[~kept]))
    return 2 * errors[int(np.ceil(LEVEL * (len(errors) + 1))) - 1]


def seconds_for_one_row(model, table):
    rows = [table[k : k + 1] for k in range(30)]
    model.predict(rows[0])
    start = time.process_time()
    for row in rows:
        model.predict(row)
    return (time.process_time() - start) / len(rows)


def catboost_seconds(trial):
    """Time CatBoost on the same raw rows, whose text columns it takes as categories."""
    trial = trial.labeled()
    texts = list(trial.X.select_dtypes(exclude="number"))
    X, X_test = (t.assign(**{c: t[c].map(str) for c in texts}) for t in (trial.X, trial.X_test))
    model = catboost(trial).fit(X, trial.y, cat_features=texts)
    return seconds_for_one_row(model, X_test)


def run(name, n_labels, timed_seed, seed):
    trial = make_trial(name, seed, n_labels)
    model = ours("Synergy", trial).fit(trial.X, trial.y, X_priv=trial.X_priv)
    small = model.compact()
    loss = trial.loss(small)
    if trial.classify:
        sets = small.predict_set(trial.X_test, LEVEL)
        covered = (sets & (trial.y_test[:, None] == model.classes_)).any(axis=1)
        widths = [np.nan, np.nan]
        loss /= 2 if len(model.classes_) == 2 else 1
    else:
        lower, upper = small.predict_interval(trial.X_test, LEVEL).T
        covered = (lower <= trial.y_test) & (trial.y_test <= upper)
        widths = [np.mean(upper - lower), split_conformal_width(trial)]
    slowness = np.nan
    if seed == timed_seed:
        slowness = seconds_for_one_row(small, trial.X_test) / catboost_seconds(trial)
    sizes = [len(pickle.dumps(found)) / 1000 for found in (model, small)]
    return [covered.mean(), *widths, -model.held_out_score_, loss, *sizes, slowness]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    tasks, n_labels = SETS[arguments.set]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    folder = arguments.out / code_version() / "finished"
    print_header("task", *COLUMNS)
    rows = []
    for name in filter(is_available, tasks):
        job = partial(run, name, n_labels, seeds[0])
        found = Parallel(arguments.jobs)(
            delayed(saved)(folder / f"{name}-{n_labels}-{seed}.json", job, seed) for seed in seeds
        )
        coverage, width, split_width, held_out, loss, *rest = pd.DataFrame(found).mean()
        rows.append([coverage, width / split_width, held_out / loss, *rest])
        print_row(name, *(f"{value:.3f}" for value in rows[-1]))
    for name, row in pd.DataFrame(rows).agg(["mean", "median", "min", "max"]).iterrows():
        print_row(f"**{name}**", *(f"{value:.3f}" for value in row))


if __name__ == "__main__":
    main()
