"""k-means behind `KTLUPITransformer`: the adjusted Rand index with classes that no fit sees.

Each seed draws the rows that `real_tasks` trains on, up to 500, and hides all their labels. k-means
looks for as many clusters as there are classes. "X" is standardised, and "drop" is the transformer
without X_priv. "fit_transform" clusters the cross-fitted training rows, as a Pipeline does, and
"new rows" assigns the test rows to those clusters. "true X_priv" has the privileged columns
themselves beside X, with the same total variance.
"""

import argparse
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.accuracy.real_tasks import SETS, make_trial
from benchmarks.report import print_header, print_row
from benchmarks.tasks import is_available, load_task
from sidelearn import KTLUPITransformer

COLUMNS = ["X", "drop", "fit_transform", "transform", "new rows", "shuffled", "true X_priv"]


def unit_block(table):
    """Standardise the columns, and give them a total variance of 1."""
    standardized = scale(table)
    return standardized / np.sqrt(standardized.var(axis=0).sum())


def measure(name, seed):
    """Return an adjusted Rand index for each of the columns."""
    raw = make_trial(name, seed)
    _, _, all_classes = load_task(name)
    classes = all_classes[raw.X.index]
    trial = raw.as_numbers()
    shuffled = raw.shuffled().as_numbers()

    def cluster(table):
        return KMeans(len(np.unique(classes)), n_init=10, random_state=seed).fit(table)

    def agreement(table):
        return adjusted_rand_score(classes, cluster(table).labels_)

    transformer = KTLUPITransformer()
    clusters = cluster(transformer.fit_transform(trial.X, X_priv=trial.X_priv))
    assigned = clusters.predict(transformer.transform(trial.X_test))
    return [
        agreement(scale(trial.X)),
        agreement(KTLUPITransformer("drop").fit_transform(trial.X)),
        adjusted_rand_score(classes, clusters.labels_),
        agreement(transformer.transform(trial.X)),
        adjusted_rand_score(trial.y_test, assigned),
        agreement(KTLUPITransformer().fit_transform(trial.X, X_priv=shuffled.X_priv)),
        agreement(np.hstack([unit_block(trial.X), unit_block(trial.X_priv)])),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=["main", "more", "held-out"], default=["main"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    names = [name for key in arguments.sets for name in SETS[key][0]]
    names = [name for name in names if name.startswith("c-") and is_available(name)]

    print_header("task", *COLUMNS)
    results = []
    for name in names:
        results.append(np.mean([measure(name, seed) for seed in seeds], axis=0))
        print_row(name, *(f"{index:.3f}" for index in results[-1]))

    by_task = np.array(results)
    summaries = {
        "mean": by_task.mean(axis=0),
        "median": np.median(by_task, axis=0),
        "worst, less X": (by_task - by_task[:, :1]).min(axis=0),
    }
    for title, values in summaries.items():
        print_row(title, *(f"{value:.3f}" for value in values))


if __name__ == "__main__":
    main()
