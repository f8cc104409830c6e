"""Child estimators that learn from unlabelled rows. Other libraries' want -1 for those."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.utils.metaestimators import available_if

from sidelearn._core.base import Estimator
from sidelearn._core.children import fit_child
from sidelearn._core.nesting import last_step
from sidelearn._core.rows import Rows
from sidelearn._core.transformers import fit_transformer
from sidelearn._typing import Array, Data

# No tag marks a classifier that learns from unlabelled rows.
SEMI_SUPERVISED = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)


def learns_from_unlabeled(estimator: Any) -> bool:
    """Tell whether an estimator, or the last step of a pipeline, is semi-supervised."""
    _, last = last_step(estimator)
    return isinstance(last, SEMI_SUPERVISED) or getattr(type(last), "_takes_unlabeled", False)


def fit_semi_supervised(estimator: Any, rows: Rows) -> Any:
    """Fit a clone that `learns_from_unlabeled`, with those rows marked as it expects."""
    if isinstance(estimator, Pipeline):  # its own fit would show the gaps in y to every step
        *steps, (name, last) = estimator.steps
        X, labels = rows.X, rows.labels[rows.labeled]
        for step in (step for _, step in steps if hasattr(step, "fit")):
            if rows.labeled.all():  # a target encoder then cross-fits
                X = make_pipeline(step).fit_transform(X, labels)
            else:
                X = fit_transformer(step, X, labels, rows.labeled).transform(X)
        estimator.steps = [*steps, (name, fit_semi_supervised(last, replace(rows, X=X)))]
        return estimator
    if getattr(estimator, "unlabeled", None) == "auto":
        estimator.unlabeled = None  # the marker has become a missing label
    if not isinstance(estimator, SEMI_SUPERVISED):
        return fit_child(estimator, rows)
    if rows.is_weighted:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, but this fit weighs its rows. "
            "Use an estimator that does, such as TELMClassifier()."
        )
    coded = CodedClassifier(estimator).fit(rows)
    return estimator if np.array_equal(estimator.classes_, coded.classes_) else coded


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
