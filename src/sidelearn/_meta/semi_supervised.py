"""Fitting a model that learns from unlabelled rows.

Ours take a missing label. Those of scikit-learn, and of the libraries that follow it, take numbers
as labels, and -1 for none.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.utils.metaestimators import available_if

from sidelearn._base.estimators import Estimator, takes_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._meta.fitting import fit_child, fit_final_with
from sidelearn._meta.inspection import last_step, nested_estimators, own_params
from sidelearn._meta.metadata import UNWEIGHTED
from sidelearn._typing import Array, Data

# No tag marks a classifier that learns from unlabelled rows.
SEMI_SUPERVISED = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)


def learns_from_unlabeled(estimator: Any) -> bool:
    """Tell whether an estimator, or the last step of a pipeline, is semi-supervised."""
    _, last = last_step(estimator)
    return isinstance(last, SEMI_SUPERVISED) or takes_unlabeled(last)


def fit_semi_supervised(estimator: Any, rows: Rows) -> Any:
    """Fit a clone that `learns_from_unlabeled`, with those rows marked as it expects."""
    _, last = last_step(estimator)
    if isinstance(last, SEMI_SUPERVISED):
        return fit_final_with(_fit_and_unwrap, estimator, rows)
    return fit_child(estimator, rows)


def _fit_and_unwrap(classifier: Any, rows: Rows) -> Any:
    """Return the fitted classifier itself, if it predicts the labels and not their codes."""
    coded = CodedClassifier(classifier).fit(rows)
    if np.array_equal(classifier.classes_, coded.classes_):
        return classifier
    return coded


class CodedClassifier(ClassifierMixin, Estimator):
    """Fits a classifier that takes -1 for no label, whatever the labels are."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, rows: Rows) -> Self:
        name = type(self.estimator).__name__
        if rows.is_weighted:
            raise ValueError(f"{name} {UNWEIGHTED}. Leave them out, or use TELMClassifier().")

        codes = rows.classes
        if codes.dtype.kind not in "if" or -1 in codes:
            codes = np.arange(rows.n_classes)
            code_of = dict(zip(rows.classes.tolist(), codes.tolist(), strict=True))
            _rename_classes(self.estimator, code_of)

        y = np.where(rows.labeled, codes[rows.y], -1)
        self.estimator.fit(rows.X, y)
        if -1 in self.estimator.classes_:
            raise ValueError(
                f"{name} took the unlabelled rows for a class. Pass an estimator that learns from "
                "them, such as SynergyClassifier()."
            )

        self.classes_ = rows.classes[np.searchsorted(codes, self.estimator.classes_)]
        return self

    def predict(self, X: Data) -> Array:
        positions = np.searchsorted(self.estimator.classes_, self.estimator.predict(X))
        return self.classes_[positions]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        # Label propagation gives NaN for a row that is far from all others.
        return np.nan_to_num(self.estimator.predict_proba(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        return self.estimator.decision_function(X)


def _rename_classes(estimator: Any, code_of: dict[Any, int]) -> None:
    """Replace the labels by their codes in the parameters that name classes."""
    for part in nested_estimators(estimator):
        params = own_params(part)

        class_weight = params.get("class_weight")
        if isinstance(class_weight, Mapping):
            renamed = {code_of.get(label, label): weight for label, weight in class_weight.items()}
            part.set_params(class_weight=renamed)

        if params.get("pos_label") in code_of:
            part.set_params(pos_label=code_of[params["pos_label"]])
