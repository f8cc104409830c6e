"""Teaching from a costly view: test accuracy from the cheap view alone, with few labels a class.

A stratified 30% of a set is kept for the test. Of the other rows, a few of each class keep their
label, and all have X_priv. The sets of texts have TF-IDF weights as X, and a sentence embedding as
X_priv. "digits" has 4 x 4 coarse pixels beside the full image, and "molecules" has Morgan bits
beside descriptors.

Each cell is the accuracy in percent, as a mean over the seeds. The last column is the CPU time of
a fit. A method named with "-shuffled" gets the rows of X_priv in a random order, and one with
"-alone" gets neither X_priv nor the unlabelled rows. "embedding" and "telm" read X_priv, also for
the test rows. --cost prints the student's size and time for one row, beside the embedding model's.
"""

import argparse
import pickle
import time
import warnings
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sidelearn
from benchmarks.report import print_header, print_row, seconds
from benchmarks.tasks import load_task
from problems.texts import TEXT_SETS, embed, load_embeddings, load_texts, model_file

TEST_SHARE = 0.3
TIMED_ROWS = 50


@dataclass
class Trial:
    """One split of a set. ``y`` is NaN in the unlabelled rows."""

    X: object
    X_priv: np.ndarray
    y: np.ndarray
    X_test: object
    X_priv_test: np.ndarray
    y_test: np.ndarray
    seed: int

    @property
    def is_text(self):
        return isinstance(self.X, pd.DataFrame)

    def as_numbers(self):
        if not self.is_text:
            return self
        words = word_weights().fit(self.X["text"])
        X = words.transform(self.X["text"])
        X_test = words.transform(self.X_test["text"])
        return replace(self, X=X, X_test=X_test)

    def labeled(self):
        known = ~np.isnan(self.y)
        return replace(self, X=self.X[known], X_priv=self.X_priv[known], y=self.y[known])

    def shuffled(self):
        order = np.random.default_rng(self.seed).permutation(len(self.y))
        return replace(self, X_priv=self.X_priv[order])

    def privileged_view(self):
        return replace(self, X=self.X_priv, X_test=self.X_priv_test)


def word_weights():
    return TfidfVectorizer(sublinear_tf=True)


def texts(name):
    text, _ = load_texts(name)
    embeddings, y = load_embeddings(name)
    return pd.DataFrame({"text": text}), embeddings, y


def digits():
    pixels, y = load_digits(return_X_y=True)
    pixels = pixels / 16
    coarse = pixels.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4))
    return coarse.reshape(-1, 16), pixels, y


def molecules():
    bits, descriptors, y = load_task("c-molecules")
    descriptors = descriptors.fillna(descriptors.median())
    return bits.to_numpy(float), StandardScaler().fit_transform(descriptors), y


SETS = {name: partial(texts, name) for name in TEXT_SETS}
SETS |= {"digits": digits, "molecules": molecules}


@cache
def load_set(name):
    return SETS[name]()


def make_trial(name, n_labels, seed, max_rows=None):
    X, X_priv, y = load_set(name)
    train, test = train_test_split(
        np.arange(len(y)),
        test_size=TEST_SHARE,
        stratify=y,
        random_state=seed,
    )

    # The training rows are in a random order, so the first of each class are a random choice.
    rank_in_class = pd.Series(y[train]).groupby(y[train]).cumcount().to_numpy()
    labeled = train[rank_in_class < n_labels]
    if max_rows is not None:
        train = train[(rank_in_class < n_labels) | (np.arange(len(train)) < max_rows)]
    partial_y = np.where(np.isin(train, labeled), y[train], np.nan)

    X_train = X.take(train, axis=0)
    X_test = X.take(test, axis=0)
    return Trial(X_train, X_priv[train], partial_y, X_test, X_priv[test], y[test], seed)


def logistic(random_state):
    return LogisticRegression(C=100, max_iter=1000, random_state=random_state)


@dataclass
class Method:
    make: object
    privileged: bool = True  # whether fit gets X_priv
    unlabeled: bool = True
    shuffled: bool = False
    raw: bool = False  # whether X is the column of text
    reads_privileged: bool = False  # in place of X

    def run(self, trial):
        """Return the accuracy in percent, and the CPU seconds that the fit took."""
        if not self.raw:
            trial = trial.as_numbers()
        if self.shuffled:
            trial = trial.shuffled()
        if self.reads_privileged:
            trial = trial.privileged_view()
        if not self.unlabeled:
            trial = trial.labeled()

        metadata = {}
        if self.privileged:
            metadata["X_priv"] = trial.X_priv

        start = time.process_time()
        model = self.make(random_state=trial.seed).fit(trial.X, trial.y, **metadata)
        elapsed = time.process_time() - start
        return 100 * np.mean(model.predict(trial.X_test) == trial.y_test), elapsed


def all_methods():
    methods = {
        "words": Method(logistic, privileged=False, unlabeled=False),
        "embedding": Method(logistic, privileged=False, unlabeled=False, reads_privileged=True),
        "telm": Method(sidelearn.TELMClassifier, privileged=False, reads_privileged=True),
    }
    students = {
        "distillation": Method(sidelearn.DistillationClassifier),
        "synergy": Method(sidelearn.SynergyClassifier),
        "synergy-text": Method(sidelearn.SynergyClassifier, raw=True),
        "kt": Method(sidelearn.KTLUPIClassifier),
        "skt": Method(sidelearn.SKTLUPIClassifier),
    }
    for name, method in students.items():
        methods[name] = method
        methods[f"{name}-shuffled"] = replace(method, shuffled=True)
        methods[f"{name}-alone"] = replace(method, privileged=False, unlabeled=False)
    return methods


METHODS = all_methods()
DEFAULT_METHODS = ["words", "embedding", "telm", "distillation", "distillation-shuffled", "synergy"]


def report_accuracy(arguments, n_labels):
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    by_set = [
        [make_trial(name, n_labels, seed, arguments.max_rows) for seed in seeds]
        for name in arguments.sets
    ]

    print_header(f"{n_labels} labelled a class", *arguments.sets, "mean", "CPU seconds")
    times = {}
    for name in arguments.methods:
        results = [[METHODS[name].run(trial) for trial in trials] for trials in by_set]
        accuracies, elapsed = np.mean(results, axis=1).T
        times[name] = elapsed.mean()
        cells = [*accuracies, accuracies.mean(), times[name]]
        print_row(name, *(f"{cell:.1f}" for cell in cells))

    if {"distillation", "telm"} <= times.keys():
        ratio = times["distillation"] / times["telm"]
        print(f"\nDistillation takes {ratio:.1f} times as long as T-ELM alone.")


def milliseconds_a_row(predict, rows):
    """Return the median time of a call with one row."""
    predict(rows[:1])
    times = [seconds(partial(predict, [row])) for row in rows[:TIMED_ROWS]]
    return 1000 * np.median(times)


def report_cost(arguments):
    print_header("set", "student, MB", "student, ms a row", "embedder, MB", "embedder, ms a row")
    for name in arguments.sets:
        trial = make_trial(name, arguments.labels[0], arguments.first_seed, arguments.max_rows)
        if not trial.is_text:
            continue

        student = make_pipeline(word_weights(), sidelearn.DistillationClassifier(random_state=0))
        student.fit(trial.X["text"], trial.y, distillationclassifier__X_priv=trial.X_priv)

        rows = trial.X_test["text"].tolist()
        cells = [
            len(pickle.dumps(student)) / 1e6,
            milliseconds_a_row(student.predict, rows),
            model_file().stat().st_size / 1e6,
            milliseconds_a_row(embed, rows),
        ]
        print_row(name, *(f"{cell:.2f}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=DEFAULT_METHODS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=TEXT_SETS)
    parser.add_argument("--labels", nargs="+", type=int, default=[1, 5], help="of each class")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--max-rows", type=int, help="cut the unlabelled rows, for a quick run")
    parser.add_argument("--cost", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    if arguments.cost:
        report_cost(arguments)
        return
    for n_labels in arguments.labels:
        report_accuracy(arguments, n_labels)


if __name__ == "__main__":
    main()
