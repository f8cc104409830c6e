"""Classes as a target."""

from typing import Any, Self

import numpy as np

from sidelearn._checks.features import is_missing
from sidelearn._checks.parameters import check_classifier
from sidelearn._checks.targets import encode_known_labels, encode_labels, read_labels
from sidelearn._checks.unlabeled import encode_partial_labels, resolve_marker
from sidelearn._checks.weights import require_two_weighted_classes
from sidelearn._core.base import Estimator
from sidelearn._core.targets.base import Calibration, Claims, Coding, Metric, Source, Target
from sidelearn._core.targets.calibration import Calibrator
from sidelearn._math.scores import spread_columns
from sidelearn._typing import Array, Data


class ClassCoding(Estimator):
    """Writes labels as indicator columns, one alone for two classes.

    The columns are in order of first appearance, so that the classes' names cannot change a tree.
    """

    def fit(self, y: Array, n_classes: int) -> Self:
        codes = np.append(y, np.arange(n_classes))
        self.order_ = np.unique(codes, return_index=True)[1].argsort()
        return self

    def encode(self, y: Array) -> Array:
        return 1.0 * (y[:, None] == self.order_[len(self.order_) == 2 :])

    def decode(self, Y: Array) -> Array:
        """Return for each class a score that estimates its probability."""
        scores = np.concatenate([1 - Y, Y], axis=1) if Y.shape[1] == 1 else Y
        return scores.take(self.order_.argsort(), axis=1)


def _accuracy(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return (model.predict(X) == y).astype(float)


def _neg_brier_score(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    truth = y[:, None] == model.classes_
    squares = ((model.predict_proba(X) - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)
    return -squares / (2 if len(model.classes_) == 2 else 1)


def _neg_log_loss(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    own = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return np.log(np.maximum(own, np.finfo(float).eps))


class Classes(Target):
    """A label for each row, held as its position in ``classes``. The loss is the Brier score.

    Parameters
    ----------
    classes : ndarray, optional
        The sorted labels. If they are not known beforehand, `read` finds them.
    allow_unlabeled : bool
        Whether a label may be missing, or equal to the marker.
    unlabeled : "auto", None or label
        The estimator's parameter of that name, from which `read` finds the ``marker``.
    """

    classes: Any
    missing = -1
    own_metric = "accuracy"
    loss_metric = "neg_brier_score"

    def __init__(
        self,
        classes: Array | None = None,
        *,
        allow_unlabeled: bool = False,
        unlabeled: Any = np.nan,
    ) -> None:
        self.classes = classes
        self.allow_unlabeled = allow_unlabeled
        self.unlabeled = unlabeled

    def read(self, y: Data, n_rows: int) -> Array:
        marker = None if str(self.unlabeled) == "auto" else self.unlabeled  # "Auto" can be a class
        labels = read_labels(y, n_rows, [marker] if self.classes is None else self.classes)
        if self.classes is not None:
            return encode_known_labels(labels, self.classes)
        if self.allow_unlabeled:
            self.marker = resolve_marker(labels, self.unlabeled)
            self.classes, codes = encode_partial_labels(labels, self.marker)
            self.has_marked_rows = bool((~is_missing(labels[codes < 0])).any())
        else:
            self.classes, codes = encode_labels(labels)
        return codes

    def is_labeled(self, y: Array) -> Array:
        return y >= 0

    def as_given(self, y: Array) -> Array:
        return self.classes[y]

    def with_gaps(self, y: Array) -> Array:
        if self.is_labeled(y).all():
            return self.classes[y]
        kind = self.classes.dtype if self.classes.dtype == object else object  # with its metadata
        return np.array([*self.classes.tolist(), None], dtype=kind)[y]

    def strata(self, y: Array) -> Array:
        return y

    def require_weights(self, y: Array, weights: Array) -> None:
        require_two_weighted_classes(np.bincount(y, weights))

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ClassCoding().fit(y, len(self.classes))

    def calibration(self, source: Source) -> Calibration:
        if source != "learner":
            return Calibrator(source)
        return Calibrator("scores" if len(self.classes) > 2 else "ours")

    def residuals(self, answers: Array, y: Array) -> Array:
        n_classes = len(self.classes)
        # scikit-learn's Brier score counts one of two classes.
        return (answers - np.eye(n_classes)[y]) / np.sqrt(2 if n_classes == 2 else 1)

    def tally(self, y: Array) -> dict[str, int]:
        counts = np.bincount(y, minlength=len(self.classes))
        return {f"of class {label}": n for label, n in zip(self.classes, counts, strict=True)}

    def constant(self, y: Array, weights: Array) -> Array:
        return np.bincount(y, weights, len(self.classes)) / weights.sum()

    def claims(self, answers: Array, given: Array, horizon: float | None = None) -> Claims:
        weights = np.ones(len(given))
        if len(self.classes) == 2:
            titles = (f"predicted probability of {self.classes[1]}", "observed share")
            return Claims(answers[:, 1], 1.0 * (given == self.classes[1]), weights, titles)
        right = 1.0 * (given == self.classes[answers.argmax(axis=1)])
        titles = ("probability of the likeliest class", "share right")
        return Claims(answers.max(axis=1), right, weights, titles)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        # Not AUC or balanced accuracy: by row, a rare class would raise many false alarms.
        return {
            "accuracy": _accuracy,
            "neg_brier_score": _neg_brier_score,
            "neg_log_loss": _neg_log_loss,
        }

    def check_estimator(self, estimator: Any, name: str) -> None:
        check_classifier(estimator, name)

    def answer(self, model: Any, X: Data) -> Array:
        """Return each class's probability: 0 if the model never saw it, 0 or 1 from a label."""
        if hasattr(model, "predict_proba"):
            return spread_columns(model.predict_proba(X), model.classes_, self.classes)
        return 1.0 * (model.predict(X)[:, None] == self.classes)
