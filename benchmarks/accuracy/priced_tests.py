"""Wrong decisions when tests are bought one by one, over those with nothing measured.

The splits are those of `benchmarks.accuracy.two_stages`, with 300 labels and up to 600 test rows.
Two tasks have real prices, and are read from the data folder. In the other six, each privileged
column is a test of price 1. Policies are compared at the same mean cost on the test rows: each is
replayed at many budgets, and its wrong decisions are interpolated between the costs that resulted.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy import real_tasks
from benchmarks.report import RESULTS, print_header, print_row, saved
from benchmarks.tasks import load_task
from problems.files import DEFAULT_FOLDER
from sidelearn import TableEncoder

PRICED = ["c-thyroid", "c-kidney"]
TASKS = [*PRICED, "c-alzheimer", "c-liver", "c-newborns", "c-skin", "c-support", "r-houses"]
N_LABELS = 300
MAX_TEST_ROWS = 600

BUDGETS = [0.05, 0.1, 0.2, 1]  # reported
REPLAYED = [0, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 1]
CLAIMED_AT = 0.2  # the budget at which the curve's promise is checked


def priced_file(name):
    return DEFAULT_FOLDER / "priced" / f"{name}.csv"


def read_priced(name):
    """Return X, X_priv, y and the tests. A test's column is priv:<test>:<price>:<column>."""
    table = pd.read_csv(priced_file(name))
    X = table.filter(regex="^x:")
    X_priv = table.filter(regex="^priv:")
    _, y = np.unique(table["y"], return_inverse=True)

    tests = {}
    for column in X_priv:
        _, test, price, _ = column.split(":")
        _, columns = tests.setdefault(test, (float(price), []))
        columns.append(column)
    return X, X_priv, y, tests


def split(name, seed):
    """Return a trial, the privileged columns of its test rows, and the tests."""
    if name in PRICED:
        X, X_priv, y, tests = read_priced(name)
    else:
        X, X_priv, y = load_task(name)
        tests = dict.fromkeys(X_priv, 1.0)

    trial = real_tasks.make_trial(name, seed, N_LABELS, load=lambda *_: (X, X_priv, y)).labeled()
    trial.X_test = trial.X_test[:MAX_TEST_ROWS]
    trial.y_test = trial.y_test[:MAX_TEST_ROWS]
    return trial, X_priv.loc[trial.X_test.index], tests


def make_model(trial, estimator, tests):
    options = {"tests": tests}
    final = LogisticRegression(max_iter=2000)
    if not trial.classify:
        options["cutoff"] = np.median(trial.y)
        final = RidgeCV(np.logspace(-3, 4, 15))

    if estimator == "linear":
        options["estimator"] = make_pipeline(TableEncoder(), StandardScaler(), final)
    return real_tasks.ours("TwoStage", trial, **options)


def replay(model, trial, results, budget):
    """Return the mean cost as a share of the full price, and the share of wrong decisions."""
    bought, predictions = model._replay(trial.X_test, results, budget)
    prices = np.array(list(model.prices_.values()))
    cost = np.mean(bought @ prices) / prices.sum()

    if not trial.classify:
        return cost, share_wrong(trial, predictions[:, 0])
    decided = model.classes_[predictions.argmax(axis=1)]
    return cost, share_wrong(trial, decided)


def share_wrong(trial, predicted):
    if trial.classify:
        return np.mean(predicted != trial.y_test)
    cutoff = np.median(trial.y)
    return np.mean((predicted > cutoff) != (trial.y_test > cutoff))


def run(method, estimator, name, seed):
    """Return the figures of one fit."""
    trial, results, tests = split(name, seed)
    if method == "all or nothing":
        tests = None
    if method == "shuffled":
        trial = trial.shuffled()
        results = results.sample(frac=1, random_state=seed).set_axis(results.index)

    model = make_model(trial, estimator, tests)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(trial.X, trial.y, X_priv=trial.X_priv)
        seconds = time.process_time() - start

        costs, errors = np.transpose([replay(model, trial, results, b) for b in REPLAYED])
        everything = share_wrong(trial, model.predict(trial.X_test, X_priv=results))

    curve = model.budget_curve().to_frame()["loss"]
    figures = {
        "nothing": errors[0],
        "everything": everything,
        "real": errors[REPLAYED.index(CLAIMED_AT)],
        "claimed": np.interp(CLAIMED_AT, curve.index, curve),
        "claimed with nothing": curve.iloc[0],
        "seconds": seconds,
        "tests": len(model.prices_),
    }

    by_cost = np.argsort(costs, kind="stable")
    for budget in BUDGETS:
        figures[f"wrong {budget}"] = np.interp(budget, costs[by_cost], errors[by_cost])
        figures[f"excess {budget}"] = costs[REPLAYED.index(budget)] - budget
    return {key: float(value) for key, value in figures.items()}


def at_budgets(table, figure):
    return table[[f"{figure} {budget}" for budget in BUDGETS]]


def geometric_mean(ratios):
    return np.exp(np.log(ratios.clip(lower=1e-3)).mean())


def print_figures(name, values, spec=".3f"):
    print_row(name, *(format(value, spec) for value in values))


def report_errors(method, table):
    ratios = at_budgets(table, "wrong").assign(everything=table["everything"])
    ratios = ratios.div(table["nothing"], axis=0)

    print_header(method, *(f"at {budget:.0%}" for budget in BUDGETS), "everything bought")
    for name, row in ratios.iterrows():
        print_figures(name, row)
    print_figures("**geometric mean**", geometric_mean(ratios))
    print_figures("**median**", ratios.median())
    print_figures("**worst**", ratios.max())


def report_promises(method, table):
    excess = 100 * at_budgets(table, "excess")
    print_header(f"{method}: cost less budget, in points", *(f"at {b:.0%}" for b in BUDGETS))
    print_figures("mean", excess.mean(), "+.1f")
    print_figures("mean size", excess.abs().mean(), ".1f")
    print_figures("largest size", excess.abs().max(), ".1f")

    claimed = 1 - table["claimed"] / table["claimed with nothing"]
    real = 1 - table["real"] / table["nothing"]
    gains = pd.concat([claimed, real], axis=1)
    print_header(f"{method}: wrong decisions removed at {CLAIMED_AT:.0%}", "claimed", "real")
    for name, row in gains.iterrows():
        print_figures(name, row, ".0%")
    print_figures("**mean**", gains.mean(), ".0%")


def report_times(by_test, at_once):
    ratios = by_test["seconds"] / at_once["seconds"]
    print_header("fit", "tests", "seconds", "over all or nothing")
    for name, row in by_test.iterrows():
        print_row(name, f"{row['tests']:.0f}", f"{row['seconds']:.2f}", f"{ratios[name]:.1f}")
    print_row("**geometric mean**", "", "", f"{geometric_mean(ratios):.1f}")


def report(found):
    """``found`` has by method a table of tasks, with the means over the seeds."""
    for method, table in found.items():
        report_errors(method, table)
    if "test by test" not in found:
        return

    report_promises("test by test", found["test by test"])
    if "all or nothing" in found:
        report_times(found["test by test"], found["all or nothing"])


def main():
    methods = ["test by test", "all or nothing", "shuffled"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="or any other c- or r- task")
    parser.add_argument("--estimator", choices=["synergy", "linear"], default="synergy")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()

    absent = [name for name in PRICED if not priced_file(name).exists()]
    tasks = [name for name in arguments.tasks if name not in absent]
    if tasks != arguments.tasks:
        print(f"Left out, since they are not in {DEFAULT_FOLDER / 'priced'}: {absent}")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    folder = arguments.out / real_tasks.code_version()

    def mean(method, name):
        task = partial(run, method, arguments.estimator, name)
        stem = f"priced-{method}-{arguments.estimator}-{name}"
        runs = [saved(folder / f"{stem}-{seed}.json", task, seed) for seed in seeds]
        return pd.DataFrame(runs).mean()

    found = {}
    for method in arguments.methods:
        found[method] = pd.DataFrame([mean(method, name) for name in tasks], tasks)
    report(found)


if __name__ == "__main__":
    main()
