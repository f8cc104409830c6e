"""How often compare_privileged says "helps" where the truth is known, under both of its tests.

Each finished data set is saved under --out, and skipped when the command is run again on the same
code. The real tasks need the packages that `benchmarks.tasks` names.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.accuracy.real_tasks import code_version, make_trial
from benchmarks.report import RESULTS, print_header, print_row, saved
from benchmarks.tasks import MAIN_TASKS, is_available
from problems.privileged import band, no_signal, pure_noise, rare_outcome
from sidelearn import KTLUPIClassifier, KTLUPIRegressor
from sidelearn.datasets import load_breast_cancer_privileged, make_diagonal
from sidelearn.model_selection import compare_privileged

# Each problem returns X, X_priv, y, and whether y holds classes.


def diagonal(seed):
    return *make_diagonal(40, random_state=seed), True


def breast_cancer(seed):
    rows = np.random.default_rng(seed).permutation(569)[:125]
    return *(part[rows] for part in load_breast_cancer_privileged()), True


def real_task(seed, shuffled=False):
    """Take the tasks in turn, each with 100 labelled rows."""
    names = list(filter(is_available, MAIN_TASKS))
    trial = make_trial(names[seed % len(names)], seed).labeled()
    trial = (trial.shuffled() if shuffled else trial).as_numbers()
    return trial.X, trial.X_priv, trial.y, trial.classify


# The default transfer ignores noise, so its arms tie. Least squares uses it, and tries the tests.
NO_GAIN = {
    "noise": (pure_noise, "ridge", 20),
    "noise, least squares": (pure_noise, "linear", 60),
    "no signal at all, least squares": (no_signal, "linear", 60),
    "noise, 6% events, least squares": (rare_outcome, "linear", 40),
    "shuffled real tasks": (partial(real_task, shuffled=True), "ridge", 32),
    "shuffled real tasks, least squares": (partial(real_task, shuffled=True), "linear", 64),
}
GAIN = {
    "band, 40 rows": (partial(band, n_rows=40, n_columns=10), "ridge", 50),
    "diagonal, 40 rows": (diagonal, "ridge", 50),
    "breast cancer, 125 rows": (breast_cancer, "ridge", 52),
    "real tasks": (real_task, "ridge", 48),
}
COLUMNS = ("accuracy or R², by split", "by row", "Brier or squared error, by split", "by row")


def compare(problem, regressor, seed):
    X, X_priv, y, classify = problem(seed)
    kind = KTLUPIClassifier if classify else KTLUPIRegressor
    model = kind(regressor, scale="auto" if regressor == "ridge" else True)
    scoring = ["accuracy", "neg_brier_score"] if classify else ["r2", "neg_mean_squared_error"]
    return compare_privileged(model, X, y, X_priv=X_priv, scoring=scoring, random_state=seed)


def findings(problem, regressor, seed):
    """Return, for each of the `COLUMNS`, which of three things were found."""
    return [
        [
            found.helps,
            found.difference("lupi", "shuffled").p_value < 0.05,
            found.difference("all_features", "standard").low > 0,
        ]
        for result in compare(problem, regressor, seed).by_metric.values()
        for found in (replace(result, row_scores=None), result)
    ]


def report(problems, heading, extras, arguments):
    print_header(heading, "data sets", *COLUMNS)
    results = []
    for name, (problem, regressor, count) in problems.items():
        run = partial(findings, problem, regressor)
        folder = arguments.out / code_version() / "verdicts"
        seeds = arguments.first_seed + np.arange(count)
        found = Parallel(arguments.jobs)(
            delayed(saved)(folder / f"{name}-{seed}.json", run, seed) for seed in seeds.tolist()
        )
        results += found
        print_row(name, count, *(f"{100 * share:.1f}" for share in np.mean(found, axis=0)[:, 0]))
    shares = 100 * np.mean(results, axis=0)
    for name, k in [("**all**", 0), *extras]:
        print_row(name, len(results), *(f"{share:.1f}" for share in shares[:, k]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    all_features = ("all features beat standard", 2)
    report(
        NO_GAIN, "false alarms, %", [("lupi - shuffled has p < 0.05", 1), all_features], arguments
    )
    report(GAIN, "gains found, %", [all_features], arguments)
