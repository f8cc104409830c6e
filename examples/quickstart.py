"""Does privileged data help on breast cancer, with only 100 rows to learn from?"""

from pathlib import Path

from sklearn.model_selection import StratifiedShuffleSplit

from sidelearn import KTLUPIClassifier, SKTLUPIClassifier
from sidelearn.datasets import load_breast_cancer_privileged
from sidelearn.model_selection import compare_privileged

X, X_priv, y = load_breast_cancer_privileged()
cv = StratifiedShuffleSplit(20, train_size=100, random_state=0)
kt, skt = (
    compare_privileged(model, X, y, X_priv=X_priv, cv=cv, n_jobs=2, random_state=0)
    for model in (KTLUPIClassifier(), SKTLUPIClassifier())
)

print("Breast cancer, 100 training rows: mean test error over 20 splits\n")
for name, accuracy in [
    ("standard SVM", kt.scores["standard"]),
    ("KT", kt.scores["lupi"]),
    ("SKT", skt.scores["lupi"]),
    ("all features", kt.scores["all_features"]),
]:
    print(f"{name:<14}{1 - accuracy.mean():.2%}")

print(f"\nIs the gain of KT more than chance?\n\n{kt}\n")
path = Path("quickstart.png")
kt.plot().figure.savefig(path, dpi=120)
print(f"Saved the plot as {path}")
