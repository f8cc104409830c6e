"""The T-ELM slides' experiment, with each of our changes added in turn.

``benchmarks.papers.tables`` prints that table. Run on its own, this compares the two genetic
searches.
"""

import itertools
import time

import numpy as np
from sklearn.datasets import make_moons
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.report import mean_and_error, print_header, print_row
from problems.transductive import moons
from sidelearn import ELMClassifier, RandomHiddenLayer, TELMClassifier

PUBLISHED = {"SVM": (0.47, 0.89), "ELM": (0.5, 0.81), "T-ELM": (0.58, 0.843)}
UNIFORM = RandomHiddenLayer(50, init="uniform")
SLIDES = {
    "hidden_layer": UNIFORM,
    "manifold": 0,
    "sharpen": 0,
    "class_balance": None,
    "solver": "plain_genetic",
    "population_size": 50,
    "max_generations": 100,
    "n_iter_no_change": None,
    "mutation_rate": 0.01,
}
CHANGES = {
    "T-ELM": {},
    "+ class balance": {"class_balance": "auto"},
    "+ guided search": {
        "solver": "genetic",
        "population_size": 16,
        "max_generations": 30,
        "n_iter_no_change": 4,
    },
    "+ layer fitted to the data": {"hidden_layer": RandomHiddenLayer(200)},
}


def validated(models, X, y, seed):
    """Fit each model, and return the best on an independent validation set, as the slides do."""
    validation = make_moons(100, noise=0.1, random_state=10_000 + seed)
    return max((model.fit(X, y) for model in models), key=lambda model: model.score(*validation))


def run(per_class, seed):
    """Return the accuracy of each model on the unlabelled rows."""
    X, truth, y = moons(seed, per_class)
    known, Cs = y >= 0, (1, 100, 10_000)
    supervised = {
        "SVM": (SVC(C=C, gamma=gamma) for C in Cs for gamma in (0.1, 1, 10)),
        "ELM": (ELMClassifier(C=C, hidden_layer=UNIFORM, random_state=seed) for C in Cs),
    }
    guesses = {
        name: validated(models, X[known], y[known], seed).predict(X)
        for name, models in supervised.items()
    }
    settings = SLIDES | {"random_state": seed}
    for name, change in CHANGES.items():
        settings |= change
        grid = itertools.product(Cs, (0.01, 1))
        models = (TELMClassifier(C=C, C_unlabeled=C * ratio, **settings) for C, ratio in grid)
        guesses[name] = validated(models, X, y, seed).transduction_
    default = TELMClassifier(random_state=seed).fit(X, y)
    guesses["+ graph term, no validation set (default)"] = default.transduction_
    return {name: np.mean((labels == truth)[~known]) for name, labels in guesses.items()}


def print_table(few, many):
    print_header("accuracy", "2 labels", "slides", "100 labels", "slides")
    for name in few[0]:
        ours = [mean_and_error([run[name] for run in runs], 3) for runs in (few, many)]
        theirs = PUBLISHED.get(name, ("", ""))
        print_row(name, ours[0], theirs[0], ours[1], theirs[1])


def search_at_equal_time(seed):
    """Return the objectives of both searches, the plain one given at least the other's time."""
    X, _, y = moons(seed)
    start = time.perf_counter()
    guided = TELMClassifier(random_state=seed).fit(X, y)
    budget = time.perf_counter() - start
    for generations in 50 * 2 ** np.arange(10):
        plain = TELMClassifier(
            solver="plain_genetic",
            max_generations=generations,
            n_iter_no_change=None,
            random_state=seed,
        )
        start = time.perf_counter()
        plain.fit(X, y)
        if time.perf_counter() - start > budget:
            break
    return guided.objective_, plain.objective_


if __name__ == "__main__":
    threadpool_limits(1)
    guided, plain = np.transpose([search_at_equal_time(seed) for seed in range(20)])
    print_header("runs at equal time", "genetic no higher", "median objective, plain / genetic")
    print_row(len(plain), np.sum(guided <= plain * (1 + 1e-9)), f"{np.median(plain / guided):.1f}")
