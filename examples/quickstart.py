"""Do costly measurements and undiagnosed patients make a better model of breast cancer?"""

from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sidelearn import KTLUPIClassifier, SKTLUPIClassifier, SynergyClassifier
from sidelearn.datasets import load_breast_cancer_privileged
from sidelearn.model_selection import compare_privileged, compare_unlabeled

X, X_priv, truth = load_breast_cancer_privileged(as_frame=True)
y = truth.mask(np.random.default_rng(0).permutation(len(X)) < 200)  # hides 200 diagnoses
known = y.notna()
print(f"""Breast cancer. Each model learns from 100 diagnosed patients, is tested on 269 others,
and predicts from {X.shape[1]} routine columns. These costly columns are known only in training:
  {", ".join(X_priv.columns[:5])},
  {", ".join(X_priv.columns[5:])}
200 more patients have all the columns, but no diagnosis.
""")

options = {
    "cv": StratifiedShuffleSplit(10, train_size=100, random_state=0),
    "scoring": ["neg_brier_score", "accuracy"],
    "n_jobs": 2,
    "random_state": 0,
}
baselines = {
    "logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
    "random forest": RandomForestClassifier(),
}
labeled = {"X": X[known], "y": y[known], "X_priv": X_priv[known]}
kt = compare_privileged(KTLUPIClassifier(), **labeled, **options)
skt = compare_privileged(SKTLUPIClassifier(), **labeled, **options)
synergy = compare_unlabeled(
    SynergyClassifier(), X, y, X_priv=X_priv, baselines=baselines, **options
)

print(f"{'Mean of 10 splits; lower is better':<44}{'wrong':>7}{'Brier score':>13}")
for name, result, arm in [
    ("logistic regression", synergy, "logistic regression"),
    ("random forest", synergy, "random forest"),
    ("SVM", kt, "standard"),
    ("KT, with the costly columns", kt, "lupi"),
    ("SKT, with the costly columns", skt, "lupi"),
    ("Synergy, with the costly columns", synergy, "supervised"),
    ("Synergy, with the unlabelled patients too", synergy, "semi_supervised"),
    ("(SVM, if every patient had every column)", kt, "all_features"),
]:
    error = 1 - result.by_metric["accuracy"].scores[arm].mean()
    print(f"{name:<44}{error:>7.1%}{-result.scores[arm].mean():>13.4f}")

path = Path("quickstart.png")
synergy.plot().figure.savefig(path, dpi=120)
print(f"\nThe Brier score is the squared error of the predicted risk. {path} plots the gains.\n")

for question, result, pair in [
    ("Do the costly columns make KT better than the SVM?", kt, "lupi - standard"),
    ("Do the unlabelled patients make Synergy better?", synergy, "semi_supervised - supervised"),
]:
    gain = result.differences[pair]
    unit = -result.scores[pair.split(" - ")[1]].mean()
    answer = "Yes" if result.helps else "Not clearly: it could be chance"
    print(
        f"Verdict: {question} {answer}.\n  The Brier score changes by {-gain.mean / unit:+.0%} "
        f"(95% interval {-gain.high / unit:+.0%} to {-gain.low / unit:+.0%})."
    )
