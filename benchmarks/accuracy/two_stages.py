"""Wrong decisions with X_priv measured for a share of the test rows, over those with none measured.

The tasks and splits are those of `benchmarks.accuracy.real_tasks`, without unlabelled rows, and
with up to 400 test rows. The decision is the class, or whether a number is over the training
median.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.accuracy import real_tasks
from benchmarks.report import RESULTS, mean_and_error, print_header, print_row, saved
from benchmarks.tasks import is_available, load_task
from problems.files import DEFAULT_FOLDER, PAPER_SETS, load_paper_set
from sidelearn import SKTLUPIClassifier, TwoStageClassifier

SHARES = np.arange(6) / 5
# In these, X_priv comes with or near the outcome, so nobody could buy it beforehand.
NEAR_THE_OUTCOME = {"c-birthweight", "c-maths", "c-relapse", "r-exam", "r-gums", "r-reading"}


def split(name, seed, n_labels):
    trial = real_tasks.make_trial(name, seed, n_labels).labeled()
    trial.X_test, trial.y_test = trial.X_test[:400], trial.y_test[:400]
    return trial, load_task(name)[1].loc[trial.X_test.index]


def count_errors(trial, first, second, priorities):
    """Return the wrong decisions at each share, from both stages' predictions."""
    decide = (lambda y: y) if trial.classify else (lambda y: y > np.median(trial.y))
    before, after = (decide(np.ravel(found)) != decide(trial.y_test) for found in (first, second))
    changes = (1.0 * after - before)[np.argsort(-priorities, kind="stable")]
    return before.sum() + np.append(0, changes.cumsum())[np.round(SHARES * len(before)).astype(int)]


def ours(trial, priv, shuffled=False):
    if shuffled:
        trial, priv = trial.shuffled(), priv.sample(frac=1, random_state=0).set_axis(priv.index)
    cutoff = None if trial.classify else np.median(trial.y)
    model = real_tasks.ours("TwoStage", trial, cutoff=cutoff)
    start = time.process_time()
    model.fit(trial.X, trial.y, X_priv=trial.X_priv)
    seconds = time.process_time() - start
    X = trial.X_test
    errors = count_errors(trial, model.predict(X), model.predict(X, X_priv=priv), model.priority(X))
    curve = model.budget_curve().loss
    claimed = (curve[0] - curve[4]) * len(X)
    return [*errors, claimed, model.should_measure(X).mean(), seconds]


def catboost(trial, priv):
    """Two models, and the rows nearest to the first one's decision boundary."""
    standard, privileged = real_tasks.encoder().fit(trial.X), real_tasks.encoder().fit(trial.X_priv)
    X, X_test = standard.transform(trial.X), standard.transform(trial.X_test)
    first = real_tasks.catboost(trial).fit(X, trial.y)
    second = real_tasks.catboost(trial).fit(np.c_[X, privileged.transform(trial.X_priv)], trial.y)
    if trial.classify:
        doubt = -np.diff(np.sort(first.predict_proba(X_test))[:, -2:])[:, 0]
    else:
        doubt = -np.abs(first.predict(X_test) - np.median(trial.y))
    after = second.predict(np.c_[X_test, privileged.transform(priv)])
    return [*count_errors(trial, first.predict(X_test), after, doubt), *[np.nan] * 3]


def synergy_alone(trial, priv):
    return [*[np.nan] * 8, real_tasks.METHODS["Synergy X_priv"].run(trial)[1]]


METHODS = {
    "two stages": ours,
    "shuffled": partial(ours, shuffled=True),
    "CatBoost": catboost,
    "time": synergy_alone,
}


def run(method, name, n_labels, seed):
    with warnings.catch_warnings(action="ignore"):
        return [float(value) for value in METHODS[method](*split(name, seed, n_labels))]


def with_skt(name, seed):
    """Return the test errors in percent at each share, on an 80/20 split of a paper's data set."""
    X, X_priv, y = load_paper_set(name, DEFAULT_FOLDER)
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    model = TwoStageClassifier(SKTLUPIClassifier(), cv=3, random_state=seed)
    model.fit(X[train], y[train], X_priv=X_priv[train])
    trial = real_tasks.Trial(None, None, y[train], None, y[test], True, seed)
    stages = model.predict(X[test]), model.predict(X[test], X_priv=X_priv[test])
    return (100 * count_errors(trial, *stages, model.priority(X[test])) / len(test)).tolist()


def print_papers(seeds, folder):
    print_header("measured", *(f"{share:.0%}" for share in SHARES), "gain at 20%")
    for name in PAPER_SETS:
        task = partial(with_skt, name)
        errors = np.array(
            [saved(folder / f"stages-SKT-{name}-{seed}.json", task, seed) for seed in seeds]
        )
        gain = mean_and_error(errors[:, 0] - errors[:, 1], 1)
        print_row(name, *(f"{error:.1f}" for error in errors.mean(axis=0)), gain)


def report(found):
    """``found`` has by method a table of tasks, with the means over the seeds."""
    own = found["two stages"]
    ratios = {name: table.iloc[:, :6].div(table[0], axis=0) for name, table in found.items()}
    ratios.pop("time", None)
    ratios["a random choice"] = pd.DataFrame(
        1 + np.outer(ratios["two stages"][5] - 1, SHARES), own.index
    )
    ratios["two stages, columns to buy"] = ratios["two stages"].drop(
        NEAR_THE_OUTCOME, errors="ignore"
    )
    print_header("measured", *(f"{share:.0%}" for share in SHARES[1:]), "median at 20%", "worst")
    for name, row in ratios["two stages"].iterrows():
        print_row(name, *(f"{value:.3f}" for value in row[1:]), "", "")
    for name, table in ratios.items():
        means = np.exp(np.log(table.clip(lower=1e-3)).mean())[1:]
        cells = [*means, table[1].median(), table.iloc[:, 1:].max().max()]
        print_row(f"**{name}**", *(f"{value:.3f}" for value in cells))
    if "CatBoost" in found:
        behind = np.exp(np.log(found["CatBoost"][1] / own[1]).mean())
        print(f"CatBoost's wrong decisions over ours, with a fifth measured: {behind:.3f}")
    print(f"Asked for at a budget of 20%: {own[7].mean():.1%}")
    excess = (own[6] - (own[0] - own[1])) / own[0]
    print(f"The curve's gain at 20% less the test set's, over the first loss: {excess.mean():+.1%}")
    if "time" in found:
        print(f"Time over Synergy's with X_priv: {own[8].sum() / found['time'][8].sum():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--set", choices=real_tasks.SETS, default="main")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--papers", action="store_true", help="SKT on its paper's data instead")
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    tasks, n_labels = real_tasks.SETS[arguments.set]
    tasks = list(filter(is_available, tasks))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    version = real_tasks.code_version()
    if arguments.papers:
        return print_papers(seeds, arguments.out / version)

    def mean(method, name):
        folder = arguments.out / ("peers" if method == "CatBoost" else version)
        paths = {seed: folder / f"stages-{method}-{name}-{n_labels}-{seed}.json" for seed in seeds}
        task = partial(run, method, name, n_labels)
        return np.mean([saved(path, task, seed) for seed, path in paths.items()], axis=0)

    methods = dict.fromkeys(["two stages", *arguments.methods])
    report({m: pd.DataFrame([mean(m, name) for name in tasks], tasks) for m in methods})


if __name__ == "__main__":
    main()
