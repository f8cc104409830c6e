"""Does privileged data help on breast cancer, with only 100 rows to learn from?"""

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from sidelearn import KTLUPIClassifier, SKTLUPIClassifier, TunedSVC
from sidelearn.datasets import load_breast_cancer_privileged

X, X_priv, y = load_breast_cancer_privileged()
cv = StratifiedShuffleSplit(30, train_size=100, random_state=0)
arms = {
    "standard SVM": (TunedSVC(), X, {}),
    "KT": (KTLUPIClassifier(), X, {"X_priv": X_priv}),
    "SKT": (SKTLUPIClassifier(random_state=0), X, {"X_priv": X_priv}),
    "all features": (TunedSVC(), np.hstack([X, X_priv]), {}),
}
print("Breast cancer, 100 training rows, 30 splits: test error, with its standard error\n")
for name, (model, features, params) in arms.items():
    errors = 100 * (1 - cross_val_score(model, features, y, cv=cv, params=params))
    print(f"{name:<14}{errors.mean():5.2f}% ± {errors.std(ddof=1) / len(errors) ** 0.5:.2f}")
