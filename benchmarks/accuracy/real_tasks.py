"""The yardstick for defaults: loss on real tasks, over that of a tuned linear model.

Each seed labels 100, 1,000 or 10,000 rows (at most half, or of an uncut task two thirds). Of the
rest, one half gives up to 400 unlabelled rows, and the other is the test set. The loss is the Brier
score or the squared error. Each finished run is saved under --out, and skipped when the command is
run again on the same code.
"""

import argparse
import hashlib
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sidelearn
from benchmarks.report import RESULTS, print_header, print_row, saved
from benchmarks.tasks import LARGE, SMALL, is_available, large, load_task, raw, small
from sidelearn._meta.inspection import seeded_clone

MAX_UNLABELED = 400
# Each set of tasks, with its number of labels.
SETS = {
    "main": (small.MAIN_TASKS, 100),
    "more": (small.MORE_TASKS, 100),
    "held-out": (small.HELD_OUT_TASKS, 100),
    "large": (large.LARGE_TASKS, 1000),
    "more-large": (large.MORE_LARGE_TASKS, 1000),
    "held-out-large": (large.HELD_OUT_LARGE_TASKS, 1000),
    "raw": (raw.RAW_TASKS, 1000),
    "huge": (["c-crashes", "r-diamonds", "r-hotel", "r-deliveries"], 10_000),
}


@dataclass
class Trial:
    """One split of a task. The unlabelled rows come last in the training rows, with y NaN."""

    X: pd.DataFrame
    X_priv: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    classify: bool
    seed: int

    def labeled(self):
        known = ~np.isnan(self.y)
        return replace(self, X=self.X[known], X_priv=self.X_priv[known], y=self.y[known])

    def shuffled(self):
        order = np.random.default_rng(self.seed).permutation(len(self.y))
        return replace(self, X_priv=self.X_priv.iloc[order].set_axis(self.X.index))

    def as_numbers(self):
        """Fill in medians and encode text, as learned from the labelled rows."""
        known = ~np.isnan(self.y)
        standard = encoder().fit(self.X[known])
        X_priv = encoder().fit(self.X_priv[known]).transform(self.X_priv)
        X, X_test = standard.transform(self.X), standard.transform(self.X_test)
        return replace(self, X=X, X_priv=X_priv, X_test=X_test)

    def loss(self, model):
        if not self.classify:
            return np.mean((model.predict(self.X_test) - self.y_test) ** 2)
        truth = self.y_test[:, None] == np.unique(self.y[~np.isnan(self.y)])
        return np.mean(((model.predict_proba(self.X_test) - truth) ** 2).sum(axis=1))


def encoder():
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def make_trial(name, seed, n_labels=100, load=load_task):
    uncut = n_labels > 1000
    X, X_priv, y = load(name, uncut)
    classify = not name.startswith("r-")
    labeled, rest = train_test_split(
        np.arange(len(y)),
        train_size=min(n_labels, len(y) * 2 // 3 if uncut else len(y) // 2),
        stratify=y if classify else None,
        random_state=seed,
    )
    unlabeled, test = np.array_split(rest, 2)
    train = np.append(labeled, unlabeled[:MAX_UNLABELED])
    partial_y = np.where(np.isin(train, labeled), y[train], np.nan)
    return Trial(
        X.iloc[train], X_priv.iloc[train], partial_y, X.iloc[test], y[test], classify, seed
    )


def linear(trial):
    logistic = LogisticRegressionCV(scoring="neg_log_loss", max_iter=2000)
    final = logistic if trial.classify else RidgeCV(np.logspace(-3, 4, 15))
    return make_pipeline(StandardScaler(), final)


def forest(trial):
    kind = RandomForestClassifier if trial.classify else RandomForestRegressor
    return kind(300, random_state=trial.seed)


def boosting(trial):
    kind = HistGradientBoostingClassifier if trial.classify else HistGradientBoostingRegressor
    return kind(random_state=trial.seed)


def catboost(trial):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if trial.classify else CatBoostRegressor
    return kind(random_seed=trial.seed, thread_count=1, verbose=False, allow_writing_files=False)


def skrub(trial):
    from skrub import tabular_pipeline

    pipeline = tabular_pipeline("classifier" if trial.classify else "regressor")
    return seeded_clone(pipeline, trial.seed)


def skrub_linear(trial):
    from skrub import tabular_pipeline

    return seeded_clone(tabular_pipeline(linear(trial)[-1]), trial.seed)


def ours(family, trial, **params):
    kind = getattr(sidelearn, family + ("Classifier" if trial.classify else "Regressor"))
    return kind(random_state=trial.seed, **params)


def ending_in_telm(family, trial):
    part = "classifier" if trial.classify else "final_regressor"
    return ours(family, trial, **{part: ours("TELM", trial)})


@dataclass
class Method:
    make: object
    privileged: bool = False
    shuffled: bool = False
    unlabeled: bool = False
    raw: bool = False

    def run(self, trial):
        """Return the loss, and the CPU seconds that the fit took."""
        trial = trial if self.unlabeled else trial.labeled()
        trial = trial.shuffled() if self.shuffled else trial
        trial = trial if self.raw else trial.as_numbers()
        model = self.make(trial)
        start = time.process_time()
        model.fit(trial.X, trial.y, **{"X_priv": trial.X_priv} if self.privileged else {})
        seconds = time.process_time() - start
        return float(trial.loss(model)), seconds


PEERS = {
    "linear": Method(linear),
    "forest": Method(forest),
    "boosting": Method(boosting),
    "CatBoost": Method(catboost),
    "skrub": Method(skrub, raw=True),
    "skrub linear": Method(skrub_linear, raw=True),
}
synergy = partial(Method, partial(ours, "Synergy"), raw=True)
METHODS = PEERS | {
    "Synergy X": synergy(),
    "Synergy X_priv": synergy(privileged=True),
    "Synergy shuffled": synergy(privileged=True, shuffled=True),
    "Synergy X unlabelled": synergy(unlabeled=True),
    "Synergy all": synergy(privileged=True, unlabeled=True),
    "Synergy all shuffled": synergy(privileged=True, unlabeled=True, shuffled=True),
    "KT drop": Method(partial(ours, "KTLUPI", regressor="drop")),
    "KT": Method(partial(ours, "KTLUPI"), privileged=True),
    "KT shuffled": Method(partial(ours, "KTLUPI"), privileged=True, shuffled=True),
    "KT unlabelled": Method(partial(ours, "KTLUPI"), privileged=True, unlabeled=True),
    "SKT drop": Method(partial(ours, "SKTLUPI", regressor="drop")),
    "SKT": Method(partial(ours, "SKTLUPI"), privileged=True),
    "SKT shuffled": Method(partial(ours, "SKTLUPI"), privileged=True, shuffled=True),
    "SKT unlabelled": Method(partial(ours, "SKTLUPI"), privileged=True, unlabeled=True),
    "T-ELM": Method(partial(ours, "TELM"), unlabeled=True),
    "KT T-ELM": Method(partial(ending_in_telm, "KTLUPI"), privileged=True, unlabeled=True),
    "SKT T-ELM": Method(partial(ending_in_telm, "SKTLUPI"), privileged=True, unlabeled=True),
}


def run(method, name, n_labels, seed):
    with warnings.catch_warnings():
        if method in PEERS:
            warnings.simplefilter("ignore")
        return METHODS[method].run(make_trial(name, seed, n_labels))


def code_version():
    sources = sorted(Path(sidelearn.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def collect(methods, tasks, seeds, n_labels, out, n_jobs):
    """Return the mean loss and the mean seconds, as tables of tasks by methods."""
    version = code_version()
    keys = [(method, name, seed) for method in methods for name in tasks for seed in seeds]
    results = Parallel(n_jobs)(
        delayed(saved)(
            out
            / ("peers" if method in PEERS else version)
            / f"{method}-{name}-{n_labels}-{seed}.json",
            partial(run, method, name, n_labels),
            seed,
        )
        for method, name, seed in keys
    )
    means = np.reshape(results, (len(methods), len(tasks), len(seeds), 2)).mean(axis=2)
    return tuple(pd.DataFrame(table, tasks, methods) for table in means.T)


def report(losses, seconds, peers=PEERS):
    yardstick = losses.columns[0]
    ratios = losses.div(losses[yardstick], axis=0).drop(columns=yardstick)
    best_peer = losses[[name for name in peers if name in losses]].min(axis=1)
    print_header(f"loss over that of {yardstick}", *ratios)
    for name, row in ratios.iterrows():
        print_row(name, *(f"{value:.3f}" for value in row))
    for name, row in [
        ("geometric mean", np.exp(np.log(ratios).mean())),
        ("median", ratios.median()),
        ("worst", ratios.max()),
    ]:
        print_row(f"**{name}**", *(f"**{value:.3f}**" for value in row))
    wins = ("" if name in peers else (losses[name] < best_peer).sum() for name in ratios)
    print_row("tasks won against every peer", *wins)
    print_row("seconds, summed over the tasks", *(f"{seconds[name].sum():.1f}" for name in ratios))


PICTURED = {
    "forest": "random forest",
    "CatBoost": "CatBoost",
    "Synergy X": "Synergy on X alone",
    "Synergy X_priv": "+ privileged columns",
    "Synergy all": "+ unlabelled rows that have them",
}


def draw(losses, path):
    """Draw each task's loss over the linear model's, with the few far ones held at the edges."""
    left, right = 0.6, 1.35
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    ax = figure.subplots()
    ax.axvline(1, color="gray", linewidth=1)
    for k, method in enumerate(PICTURED):
        ratios = (losses[method] / losses["linear"]).to_numpy()
        heights = k + np.linspace(-0.2, 0.2, len(ratios))
        color = "#777777" if method in PEERS else "#0072b2"
        shown = ratios.clip(left, right)
        for marker, mine in [("o", ratios == shown), ("<", ratios < left), (">", ratios > right)]:
            ax.scatter(shown[mine], heights[mine], 22, color, marker=marker, alpha=0.6, lw=0)
        median = np.median(ratios)
        ax.vlines(median, k - 0.35, k + 0.35, color="black", linewidth=2)
        ax.text(1.01, k, f"median {median:.2f}", va="center", transform=ax.get_yaxis_transform())
    ax.set_yticks(range(len(PICTURED)), PICTURED.values())
    ax.invert_yaxis()
    ax.set_xlabel("loss over a tuned linear model's; lower is better")
    ax.set_title(f"{len(losses)} real tasks, a dot each; arrows lie beyond", fontsize="medium")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tasks", nargs="+", choices=SMALL | LARGE)
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--labels", type=int)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0, help="design on seeds from 100")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    tasks, n_labels = SETS[arguments.set]
    tasks = arguments.tasks or tasks
    n_labels = arguments.labels or n_labels
    methods = list(
        dict.fromkeys(["skrub" if arguments.set == "raw" else "linear", *arguments.methods])
    )
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    available = list(filter(is_available, tasks))
    losses, seconds = collect(methods, available, seeds, n_labels, arguments.out, arguments.jobs)
    report(losses, seconds)
    if set(PICTURED) <= set(methods):
        draw(losses, arguments.out / "real_tasks.png")


if __name__ == "__main__":
    main()
