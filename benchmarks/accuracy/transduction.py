"""Error, time and confidence on the unlabelled rows, beside other methods and an earlier commit.

The first of --methods is compared with each of the others, on the seeds that both have run. Seconds
are CPU time on one thread. A summary is over the problems, each of which is a mean over its seeds.

The method "earlier" is the T-ELM of --commit. It is slow on many classes, so --earlier-runs limits
it, and its results are saved under --out. With an empty folder there, all times are of one run.
"""

import argparse
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from benchmarks import fits
from benchmarks.accuracy.real_tasks import encoder
from benchmarks.report import RESULTS, mean_and_error, print_header, print_row, saved
from benchmarks.tasks import HELD_OUT_TABLES, MORE_TABLES, TABLES, load_task
from benchmarks.worker import RELEASE_0_4, Worker
from problems.files import CHAPELLE_SETS
from problems.transductive import (
    EMBEDDED_SETS,
    chapelle,
    circles,
    embedded,
    gaussians,
    hide_labels,
    moons,
)

EARLIER = "earlier"
DEFAULT_METHODS = ["T-ELM", EARLIER, "Poisson", "logistic", "ELM"]


def table(name, seed):
    """Label 40 of 640 random rows. The encoding is learned from the labelled rows."""
    X, _, truth = load_task(name)
    rows = np.random.default_rng(seed).permutation(len(truth))[:640]
    X, truth = X.iloc[rows], truth[rows]
    labeled, _ = train_test_split(
        np.arange(len(rows)), train_size=40, stratify=truth, random_state=seed
    )
    y = np.where(np.isin(np.arange(len(rows)), labeled), truth, -1)
    return encoder().fit(X.iloc[labeled]).transform(X), truth, y


def equal_labels(name, seed, thinning=1.0):
    """Label 40 rows, equally many of each class and at least 8, beside up to 600 random others.

    Of those, all classes but the largest keep only the share ``thinning`` of their rows.
    """
    X, _, truth = load_task(name)
    rng = np.random.default_rng(seed)
    y = hide_labels(X, truth, max(40 // (truth.max() + 1), 8), seed)[2]
    kept = (truth == np.bincount(truth).argmax()) | (rng.random(len(y)) < thinning)
    rows = np.r_[np.flatnonzero(y >= 0), rng.permutation(np.flatnonzero(kept & (y < 0)))[:600]]
    return encoder().fit(X[y >= 0]).transform(X.iloc[rows]), truth[rows], y[rows]


SHAPES = {
    "moons-2": (moons, 100),
    "moons-100": (partial(moons, per_class=50), 100),
    "circles-2": (circles, 30),
    "noisy-moons-2": (partial(moons, noise=0.15), 30),
    "unequal-moons-2": (partial(moons, sizes=(150, 50)), 30),
    "padded-moons-2": (partial(moons, extra_columns=3), 30),
    "gaussians-2": (gaussians, 30),
}
ALL_TABLES = TABLES | MORE_TABLES | HELD_OUT_TABLES
# Each set of problems, with the number of runs of each.
SETS = {
    "embedded-1": {
        f"{name}-1": (partial(embedded, name, per_class=1), 10) for name in EMBEDDED_SETS
    },
    "embedded-5": {
        f"{name}-5": (partial(embedded, name, per_class=5), 10) for name in EMBEDDED_SETS
    },
    "shapes": SHAPES,
    "chapelle": {name: (partial(chapelle, name), 12) for name in CHAPELLE_SETS},
    "tables": {name: (partial(table, name), 10) for name in TABLES | MORE_TABLES},
    "held-out": {name: (partial(table, name), 10) for name in HELD_OUT_TABLES},
    "equal-labels": {f"{name}-equal": (partial(equal_labels, name), 10) for name in ALL_TABLES},
    "rare-classes": {
        f"{name}-rare": (partial(equal_labels, name, thinning=0.25), 10) for name in ALL_TABLES
    },
}
PROBLEMS = {name: problem for problems in SETS.values() for name, problem in problems.items()}


# Running


def new_rows(y, share, seed):
    """Return a mask of about this share of the unlabelled rows."""
    draws = np.random.default_rng([seed, 1]).random(len(y))
    return (y < 0) & (draws < share)


def measure_earlier(worker, out, data, seed):
    """Return the figures of the earlier commit's T-ELM, which are saved by the data's hash."""
    path = out / f"transduction-{worker.commit}" / f"{joblib.hash(data)}-{seed}.json"
    return saved(path, partial(worker.call, fits.measure, "T-ELM", *data), seed)


def run(name, worker, arguments):
    """Return a table of one problem's fits. The methods take turns, so that noise hits all."""
    problem, n_runs = PROBLEMS[name]
    records = []
    for seed in range(min(n_runs, arguments.runs)):
        X, truth, y = problem(seed)
        data = (X, truth, y, new_rows(y, arguments.new_rows, seed))

        for method in arguments.methods:
            if method != EARLIER:
                figures = fits.measure(method, *data, seed)
            elif seed < arguments.earlier_runs:
                figures = measure_earlier(worker, arguments.out, data, seed)
            else:
                continue
            records.append({"problem": name, "seed": seed, "method": method, **figures})
    return pd.DataFrame(records)


# Reporting


def by_method(results, figure):
    """Return one figure with a row for each problem and seed, and a column for each method."""
    table = results.pivot(index=["problem", "seed"], columns="method", values=figure)
    return table.loc[results["problem"].unique(), results["method"].unique()]


def by_problem(table):
    """Return the means over the seeds that each method has run."""
    return table.groupby("problem", sort=False).mean()


def print_table(heading, table, spec, summaries):
    print_header(heading, *table.columns)
    for name, row in table.iterrows():
        print_row(name, *(format(value, spec) for value in row))
    for name, summary in summaries.items():
        print_row(f"**{name}**", *(format(summary(table[column]), spec) for column in table))


def largest_in_size(values):
    return max(values, key=abs)


def print_summaries(results):
    errors = by_method(results, "error")
    seconds = by_method(results, "seconds")
    first = errors.columns[0]
    of_gains = {"mean": np.mean, "median": np.median, "worst": np.min}
    of_losses = {"mean": np.mean, "median": np.median, "worst": np.max}
    of_times = {"geometric mean": gmean, "median": np.median, "worst": np.max}
    of_gaps = {"mean": np.mean, "median": np.median, "worst": largest_in_size}

    print_table("right %", 100 - by_problem(errors), ".1f", of_gains)
    print_table("CPU seconds", by_problem(seconds), ".3f", of_times)
    if len(errors.columns) > 1:
        excess = errors.drop(columns=first).rsub(errors[first], axis=0)
        ratios = seconds.drop(columns=first).rdiv(seconds[first], axis=0)
        mean_ratios = np.exp(by_problem(np.log(ratios)))
        print_table(f"{first}'s error less that of", by_problem(excess), "+.1f", of_losses)
        print_table(f"{first}'s time over that of", mean_ratios, ".2f", of_times)

    if "brier" not in results:
        return
    models = results.dropna(subset="brier")
    for heading, figure, spec, summaries in [
        ("confidence less accuracy", "overconfidence", "+.1f", of_gaps),
        ("the same of `predict_proba`", "predict_overconfidence", "+.1f", of_gaps),
        ("Brier score, points", "brier", ".1f", of_losses),
        ("error of `predict` less that of `transduction_`", "predict_gap", "+.1f", of_losses),
    ]:
        print_table(heading, by_problem(by_method(models, figure)), spec, summaries)


def report(title, names, worker, arguments):
    """Print each problem's errors as they come in, and then the summaries."""
    print_header(f"{title}: error %", *arguments.methods)
    tables = []
    for name in names:
        results = run(name, worker, arguments)
        errors = by_method(results, "error")
        print_row(name, *(mean_and_error(errors[method].dropna(), 1) for method in errors))
        tables.append(results)

    print_summaries(pd.concat(tables))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="+", choices=SETS, default=["tables"])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, help="in place of a set")
    parser.add_argument(
        "--methods", nargs="+", choices=[*fits.METHODS, EARLIER], default=DEFAULT_METHODS
    )
    parser.add_argument("--runs", type=int, default=100, help="at most, of each problem")
    parser.add_argument("--earlier-runs", type=int, default=100, help="at most; 0 skips the commit")
    parser.add_argument("--commit", default=RELEASE_0_4, help="a hash; by default release 0.4's")
    parser.add_argument(
        "--new-rows",
        type=float,
        default=0,
        metavar="SHARE",
        help="keep this share of the unlabelled rows from the fits, and test predict on them",
    )
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    if arguments.earlier_runs == 0:
        arguments.methods = [method for method in arguments.methods if method != EARLIER]

    sets = {name: SETS[name] for name in arguments.set}
    if arguments.problems:
        sets = {"problems": arguments.problems}

    with Worker(arguments.commit) as worker:
        for title, names in sets.items():
            report(title, names, worker, arguments)


if __name__ == "__main__":
    main()
