"""Other libraries' semi-supervised classifiers, which want -1 among numbered classes."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.utils.metaestimators import available_if

from sidelearn._core.base import Estimator
from sidelearn._core.rows import Rows
from sidelearn._typing import Array, Data

# No tag marks a classifier that learns from unlabelled rows.
SEMI_SUPERVISED = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)


class CodedClassifier(ClassifierMixin, Estimator):
    """Fits such a classifier, whatever the labels are."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, rows: Rows) -> Self:
        classes = rows.classes
        # Labels stay as they are where they can, since a class_weight may name them.
        usable = classes.dtype.kind in "if" and -1 not in classes
        codes = classes if usable else np.arange(len(classes))
        self.estimator.fit(rows.X, np.append(codes, -1)[rows.y])
        if -1 in self.estimator.classes_:
            raise ValueError(
                f"{type(self.estimator).__name__} took the unlabelled rows for a class. Pass an "
                "estimator that learns from them, such as SynergyClassifier()."
            )
        self.classes_ = classes[np.searchsorted(codes, self.estimator.classes_)]
        return self

    def predict(self, X: Data) -> Array:
        return self.classes_[np.searchsorted(self.estimator.classes_, self.estimator.predict(X))]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        return np.nan_to_num(self.estimator.predict_proba(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        return self.estimator.decision_function(X)
