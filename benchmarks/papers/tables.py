"""Reproduce Tables 2 to 4 and Figure 1 of the SKT paper, and the table of the T-ELM slides.

Each finished run is saved under --out, and skipped when the command is run again.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from benchmarks.papers import slides
from benchmarks.report import RESULTS, mean_and_error, print_header, print_row, saved
from problems.files import PAPER_GRID, PAPER_SETS, load_paper_set, load_parkinsons_subjects
from sidelearn import KTLUPIClassifier, SKTLUPIClassifier
from sidelearn.datasets import make_diagonal

# Error in percent of the standard SVM, KT, SKT and the SVM that is given the privileged features.
PUBLISHED = {
    ("25 rows", "linear"): (9.86, 7.68, 6.10, 3.39),
    ("35 rows", "linear"): (7.26, 5.42, 4.80, 3.19),
    ("45 rows", "linear"): (7.21, 4.69, 4.22, 2.98),
    ("55 rows", "linear"): (6.88, 5.04, 4.84, 2.51),
    ("parkinsons", "linear"): (10.25, 8.58, 7.05, 6.53),
    ("ionosphere", "linear"): (5.49, 4.92, 4.29, 4.85),
    ("kc2", "linear"): (17.28, 17.09, 16.99, 16.80),
    ("parkinsons", "kernel_ridge"): (10.25, 8.97, 7.82, 6.53),
    ("ionosphere", "kernel_ridge"): (5.49, 5.07, 4.57, 4.85),
    ("kc2", "kernel_ridge"): (17.28, 17.23, 16.95, 16.80),
}
CONTROL_RUNS = 20  # the controls take only the first runs


def run_arms(X, X_priv, y, ceiling, train, test, seed, *, n_folds, regressors, scale, groups=None):
    """Return each model's test error."""
    settings, priv = PAPER_GRID | {"scale": scale, "guards": False}, X_priv[train]
    skt = partial(SKTLUPIClassifier, n_folds=n_folds, random_state=seed, **settings)

    def error(model, features=X, **params):
        model.fit(
            features[train], y[train], groups=None if groups is None else groups[train], **params
        )
        return 100 - 100 * model.score(features[test], y[test])

    errors = {
        "standard": error(KTLUPIClassifier("drop", **settings)),
        "ceiling": error(KTLUPIClassifier("drop", **settings), ceiling),
    }
    for name in regressors:
        errors[f"KT {name}"] = error(KTLUPIClassifier(name, **settings), X_priv=priv)
        errors[f"SKT {name}"] = error(skt(name), X_priv=priv)
    if seed < CONTROL_RUNS:
        shuffled = np.random.default_rng(seed).permutation(priv)
        errors["ensemble"] = error(skt("drop"))
        errors |= {f"shuffled {name}": error(skt(name), X_priv=shuffled) for name in regressors}
    return errors


def synthetic(n_rows, seed):
    X, X_priv, y = make_diagonal(n_rows + 10_000, random_state=seed)
    split = slice(n_rows), slice(n_rows, None)
    return run_arms(
        X, X_priv, y, X_priv, *split, seed, n_folds=5, regressors=["linear"], scale=False
    )


def real(name, folder, seed, groups=None):
    X, X_priv, y = load_paper_set(name, folder)
    if groups is None:
        split = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    else:
        split = next(GroupShuffleSplit(test_size=0.2, random_state=seed).split(X, y, groups))
    options = {"n_folds": 10, "regressors": ["linear", "kernel_ridge"], "scale": True}
    return run_arms(X, X_priv, y, np.hstack([X, X_priv]), *split, seed, groups=groups, **options)


def print_lupi_table(title, results, regressor):
    kt, skt = f"KT {regressor}", f"SKT {regressor}"
    arms = {"standard": "standard", "KT": kt, "SKT": skt, "with privileged": "ceiling"}
    differences = {
        "standard less KT": ("standard", kt),
        "KT less SKT": (kt, skt),
        "ensemble only less SKT": ("ensemble", skt),
        "shuffled less SKT": (f"shuffled {regressor}", skt),
    }
    print_header(title, "runs", *arms, *differences)
    for name, runs in results.items():
        errors = [[run[arm] for run in runs] for arm in arms.values()]
        paired = [[run[a] - run[b] for run in runs if a in run] for a, b in differences.values()]
        print_row(name, len(runs), *map(mean_and_error, errors + paired))
        if (name, regressor) in PUBLISHED:
            published = PUBLISHED[name, regressor]
            figures = *published, *-np.diff(published[:3])
            print_row("*published*", "", *(f"*{figure:.2f}*" for figure in figures), "", "")


def draw_figure(results, path):
    figure = Figure(figsize=(10, 3), layout="constrained")
    for ax, name in zip(
        figure.subplots(1, 4), ["25 rows", "parkinsons", "kc2", "ionosphere"], strict=True
    ):
        arms = "KT linear", "SKT linear"
        ax.boxplot([[run[arm] for run in results[name][:10]] for arm in arms], widths=0.5)
        ax.set(title="synthetic, 25 rows" if name == "25 rows" else name, xticklabels=["KT", "SKT"])
    figure.supylabel("test error, %")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of CSV files; without it, OpenML")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--runs", type=int, default=1000, help="of each synthetic experiment")
    parser.add_argument("--splits", type=int, default=100, help="of each real data set")
    parser.add_argument("--slides-runs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def collect(experiments, runs):
        return {
            name: Parallel(arguments.jobs)(
                delayed(saved)(arguments.out / f"{name}-{seed}.json", run, seed)
                for seed in range(runs)
            )
            for name, run in experiments.items()
        }

    generated = collect(
        {f"{n} rows": partial(synthetic, n) for n in (25, 35, 45, 55)}, arguments.runs
    )
    print_lupi_table("Table 2", generated, "linear")
    experiments = {name: partial(real, name, arguments.data) for name in PAPER_SETS}
    measured = collect(experiments, arguments.splits)
    if arguments.data:  # OpenML's copy lacks the recordings' names
        subjects = load_parkinsons_subjects(arguments.data)
        by_subject = {"parkinsons by subject": partial(experiments["parkinsons"], groups=subjects)}
        measured |= collect(by_subject, arguments.splits)
    print_lupi_table("Table 3", measured, "linear")
    print_lupi_table("Table 4", measured, "kernel_ridge")
    draw_figure(generated | measured, arguments.out / "figure1.png")
    moons = {f"moons {2 * n} labels": partial(slides.run, n) for n in (1, 50)}
    slides.print_table(*collect(moons, arguments.slides_runs).values())


if __name__ == "__main__":
    main()
