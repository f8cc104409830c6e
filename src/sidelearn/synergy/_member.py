"""A built-in member: a learner between the encoded table and the classes or the target."""

from typing import Any, Self

import numpy as np

from sidelearn._checks.targets import as_columns
from sidelearn._core.base import Estimator
from sidelearn._core.rows import Rows
from sidelearn._core.scaling import Standardizer
from sidelearn._typing import Array
from sidelearn.lupi._transfer import Transfer


class TargetCoding(Estimator):
    """Writes labels as indicator columns, one alone for two classes, or standardises a target."""

    def fit(self, rows: Rows) -> Self:
        labeled = rows[rows.labeled]
        self.order_ = None
        if rows.classes is None:
            self.scaler_ = Standardizer().fit(as_columns(labeled.y), labeled.weights)
        else:  # by first appearance, so that the names of the classes cannot change a tree
            codes = np.append(labeled.y, np.arange(rows.n_classes))
            self.order_ = np.unique(codes, return_index=True)[1].argsort()
        return self

    def encode(self, y: Array) -> Array:
        if self.order_ is None:
            return self.scaler_.transform(as_columns(y))
        return 1.0 * (y[:, None] == self.order_[len(self.order_) == 2 :])

    def decode(self, Y: Array) -> Array:
        """Return the target, or a score for each class that estimates its probability."""
        if self.order_ is None:
            return self.scaler_.inverse_transform(Y)[:, 0]
        return (np.hstack([1 - Y, Y]) if Y.shape[1] == 1 else Y)[:, self.order_.argsort()]


class Member(Estimator):
    """Predicts from encoded rows: the target, or uncalibrated scores for each class.

    Its parts are fitted: a scaler or a `Transfer` that gives the features, a learner on those,
    and the coding of its targets.
    """

    def __init__(self, features: Any, learner: Any, coding: TargetCoding) -> None:
        self.features = features
        self.learner = learner
        self.coding = coding

    def predict(self, X: Array) -> Array:
        Z = (
            self.features.augment(X)
            if isinstance(self.features, Transfer)
            else self.features.transform(X)
        )
        return self.coding.decode(self.learner.predict(Z))
