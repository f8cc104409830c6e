"""The ``score`` of estimators that take unlabelled rows, which it ignores."""

from typing import Any

from sklearn.metrics import accuracy_score, r2_score

from sidelearn._checks.targets import check_labels, read_labels, read_targets, take
from sidelearn._checks.unlabeled import has_target, is_unlabeled
from sidelearn._checks.weights import check_sample_weight
from sidelearn._typing import Array, Data


def labeled_accuracy(predicted: Array, y: Data, sample_weight: Data, marker: Any = None) -> float:
    labels = read_labels(y, len(predicted))
    labeled = ~is_unlabeled(labels, marker)
    if not labeled.any():
        raise ValueError("y has no labelled row to score. In a search, use cv=LabeledKFold().")
    weights = take(check_sample_weight(sample_weight, len(labels)), labeled)
    truth = check_labels(labels[labeled])
    return float(accuracy_score(truth, predicted[labeled], sample_weight=weights))


def labeled_r2(predicted: Array, y: Data, sample_weight: Data) -> float:
    targets = read_targets(y, len(predicted), multi_output=True, allow_missing=True)
    labeled = has_target(targets)
    weights = take(check_sample_weight(sample_weight, len(targets)), labeled)
    return float(r2_score(targets[labeled], predicted[labeled], sample_weight=weights))
