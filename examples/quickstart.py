"""One case where side data gains much, and one where it gains little.

Both data sets come with scikit-learn, so nothing is downloaded.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split

from sidelearn import DistillationClassifier, KTLUPIClassifier, SKTLUPIClassifier, TELMClassifier
from sidelearn.datasets import load_breast_cancer_privileged
from sidelearn.model_selection import compare_privileged

N_DIGIT_SPLITS = 5
N_CANCER_SPLITS = 10
PLOT_PATH = Path("quickstart.png")


def score_digit_models(seed):
    """Return each model's test accuracy, given one labelled image of each digit."""
    images, digits = load_digits(return_X_y=True)
    halves = images.reshape(-1, 8, 8)[:, :, :4].reshape(-1, 32)
    X, X_test, X_priv, _, truth, y_test = train_test_split(
        halves, images, digits, train_size=1200, random_state=seed
    )

    _, labeled = np.unique(truth, return_index=True)
    y = np.full(len(truth), np.nan)
    y[labeled] = truth[labeled]

    logistic = LogisticRegression(max_iter=1000).fit(X[labeled], y[labeled])
    telm = TELMClassifier(random_state=0).fit(X, y)
    student = DistillationClassifier(random_state=0).fit(X, y, X_priv=X_priv)
    return {
        "logistic regression, from the 10 labels": logistic.score(X_test, y_test),
        "T-ELM, with the unlabelled halves too": telm.score(X_test, y_test),
        "distillation, with the whole images too": student.score(X_test, y_test),
    }


def show_few_labels():
    """Print what unlabelled rows and a privileged view add to ten labels."""
    print("1. Few labels and a strong privileged view: handwritten digits\n")
    print("Each model reads a digit from the left half of its image.")
    print("Of 1,200 training images, 10 are labelled. Whole images are known only in training.\n")

    runs = [score_digit_models(seed) for seed in range(N_DIGIT_SPLITS)]
    print_accuracies({name: [run[name] for run in runs] for name in runs[0]})


def show_ordinary_table():
    """Print what privileged columns add to labelled rows, and test whether it is chance."""
    X, X_priv, y = load_breast_cancer_privileged()
    print("2. Privileged columns on the labelled rows of an ordinary table: breast cancer\n")
    print(f"Each model learns from 100 diagnosed patients, and predicts from {X.shape[1]} columns.")
    print(f"{X_priv.shape[1]} more columns are known only in training.\n")

    options = {
        "X_priv": X_priv,
        "cv": StratifiedShuffleSplit(N_CANCER_SPLITS, train_size=100, random_state=0),
        "scoring": "accuracy",
        "random_state": 0,
    }
    kt = compare_privileged(KTLUPIClassifier(), X, y, **options)
    skt = compare_privileged(SKTLUPIClassifier(), X, y, **options)
    print_accuracies(
        {
            "SVM, without the privileged columns": kt.scores["standard"],
            "KT, with them in training": kt.scores["lupi"],
            "SKT, with them in training": skt.scores["lupi"],
            "(SVM, if new patients had them too)": kt.scores["all_features"],
        }
    )

    gain = kt.differences["lupi - standard"]
    print(
        f"KT gains {100 * gain.mean:.1f} points on the SVM "
        f"(95% interval {100 * gain.low:.1f} to {100 * gain.high:.1f})."
    )
    if kt.helps:
        print("Verdict: the privileged columns help.")
    else:
        print("Verdict: that could be chance.")

    kt.plot().figure.savefig(PLOT_PATH, dpi=120)
    print(f"{PLOT_PATH} plots this comparison.")


def print_accuracies(accuracies):
    """Print a table from each model's name and its accuracy on every split."""
    n_splits = len(next(iter(accuracies.values())))
    print(f"  {f'Test accuracy over {n_splits} splits':<42}{'mean':>7}{'worst':>8}{'best':>8}")
    for name, scores in accuracies.items():
        print(f"  {name:<42}{np.mean(scores):>7.1%}{min(scores):>8.1%}{max(scores):>8.1%}")
    print()


if __name__ == "__main__":
    show_few_labels()
    show_ordinary_table()
