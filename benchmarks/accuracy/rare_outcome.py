"""Synergy's risks for a rare outcome: death within 5 days in the SUPPORT study, from 600 labels."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.report import mean_and_error, print_header, print_row
from benchmarks.tasks.small import support
from sidelearn import SynergyClassifier


def measure(seed, privileged):
    """Return the prevalence and the mean predicted risk in percent, and the calibration slope."""
    X, X_priv, y = support(days=5)
    train, test = train_test_split(np.arange(len(y)), train_size=600, stratify=y, random_state=seed)
    model = SynergyClassifier(random_state=seed)
    model.fit(X.iloc[train], y.iloc[train], X_priv=X_priv.iloc[train] if privileged else None)
    logits = model.decision_function(X.iloc[test])
    slope = LogisticRegression(C=1e9).fit(logits[:, None], y.iloc[test]).coef_[0, 0]
    return 100 * y.iloc[test].mean(), 100 * expit(logits).mean(), slope


if __name__ == "__main__":
    threadpool_limits(1)
    print_header("given", "prevalence %", "mean risk %", "calibration slope", "its range")
    for name, privileged in [("`X` alone", False), ("and `X_priv`", True)]:
        prevalence, risk, slope = np.transpose([measure(seed, privileged) for seed in range(10)])
        print_row(
            name,
            f"{prevalence.mean():.1f}",
            mean_and_error(risk),
            mean_and_error(slope),
            f"{slope.min():.2f} to {slope.max():.2f}",
        )
