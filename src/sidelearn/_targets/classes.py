"""Classes as a target: their reading, coding, calibration and metrics."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from sidelearn._solvers import arrays
from sidelearn._solvers.platt import cautious_prior
from sidelearn._solvers.softmax import fit_softmax, log_probabilities
from sidelearn._storage import Part
from sidelearn._targets.base import Calibration, CalibrationData, Coding, Metric, Source, Target
from sidelearn._typing import Array, Data
from sidelearn._validation import class_labels, labels, parameters

# The weight, in held-out labels, of leaving a model's predictions as they are. Our probabilities
# are nearly calibrated, a user's may not be, and least-squares scores of several classes never are.
_PRIOR_ROWS = {"ours": 2000, "foreign": 30, "scores": 3}
_PRIOR_SLOPE = 5.0  # from least-squares scores of several classes to logits
_FLOOR = 0.02  # of the rarest class's share, the least probability that a member is believed
_MIN_SLOPE = 0.05  # keeps a model's ranking where noise would reverse it


class Calibrator(Calibration):
    """Platt scaling, pulled towards leaving the member as it is.

    On 100 rows a free slope and intercept add more noise than they remove bias.
    """

    def __init__(self, kind: str = "ours") -> None:
        self.kind = kind

    def fit(self, scores: Array, codes: Array, weights: Array) -> Self:
        shares = weights / weights.sum()
        truth = codes == np.arange(scores.shape[1])[:, None]  # by class and row
        class_shares = truth @ shares
        self.floor_ = _FLOOR * class_shares[truth.any(axis=1)].min()

        # The pull mixes the member's own probabilities into the labels.
        logits = self._logits(scores)
        own_proba = softmax(logits[0], axis=0)
        trust = len(codes) / (len(codes) + _PRIOR_ROWS[self.kind])
        targets = trust * truth + (1 - trust) * own_proba

        seen, ranks = np.unique(codes, return_inverse=True)
        prior = cautious_prior(ranks, len(seen))._replace(slope_shape=0.0)
        self.theta_ = fit_softmax(logits, targets, shares, min_slope=_MIN_SLOPE, prior=prior)
        return self

    def transform(self, scores: Array) -> Array:
        logs = log_probabilities(self.theta_, self._logits(scores))
        return np.exp(logs[0]).T

    def _logits(self, scores: Array) -> Array:
        """Return the logits in the shape (1, classes, rows), which the solver takes."""
        if self.kind == "scores":
            logits = _PRIOR_SLOPE * scores
        else:
            logits = np.log(scores.clip(self.floor_, 1))
        return np.ascontiguousarray(logits.T)[np.newaxis]


class ClassCoding(Part):
    """Writes labels as indicator columns, one alone for two classes.

    The columns are in order of first appearance, so that the classes' names cannot change a tree.
    """

    def fit(self, y: Array, n_classes: int) -> Self:
        with_absent = np.append(y, np.arange(n_classes))
        _, first_rows = np.unique(with_absent, return_index=True)
        self.order_ = first_rows.argsort()
        return self

    def encode(self, y: Array) -> Array:
        indicated = self.order_
        if len(indicated) == 2:
            indicated = indicated[1:]
        return (y[:, None] == indicated).astype(float)

    def decode(self, Y: Array) -> Array:
        """Return for each class a score that estimates its probability."""
        if Y.shape[1] == 1:
            Y = np.concatenate([1 - Y, Y], axis=1)
        return Y.take(self.order_.argsort(), axis=1)


def _accuracy(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return (model.predict(X) == y).astype(float)


def _neg_brier(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    truth = y[:, None] == model.classes_
    squares = ((model.predict_proba(X) - truth) ** 2).sum(axis=1)

    is_unknown_class = ~truth.any(axis=1)  # to which the model gives a probability of 0
    squares[is_unknown_class] += 1

    if len(model.classes_) == 2:  # scikit-learn's Brier score counts one of two classes
        squares /= 2
    return -squares


def _neg_log_loss(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    truth = y[:, None] == model.classes_
    of_true_class = (model.predict_proba(X) * truth).sum(axis=1)
    return np.log(np.maximum(of_true_class, np.finfo(float).eps))


class Classes(Target):
    """A label for each row, held as its position in ``classes``. The loss is the Brier score.

    Parameters
    ----------
    classes : ndarray, optional
        The sorted labels. If they are not known beforehand, `read` finds them.
    allow_unlabeled : bool
        Whether a label may be missing, or equal to the marker.
    unlabeled : "auto", None or label
        The estimator's parameter of that name, from which `read` finds the ``marker``. With None,
        every label that is not plainly missing is a class.
    is_transductive : bool
        Whether the estimator exists to label rows, so that it expects some to be marked.
    """

    classes: Any
    missing = -1
    own_metric = "accuracy"
    loss_metric = "neg_brier_score"

    def __init__(
        self,
        classes: Any = None,
        *,
        allow_unlabeled: bool = False,
        unlabeled: Any = None,
        is_transductive: bool = False,
    ) -> None:
        self.classes = classes
        self.allow_unlabeled = allow_unlabeled
        self.unlabeled = unlabeled
        self.is_transductive = is_transductive

    def read(self, y: Data, n_rows: int) -> Array:
        if self.classes is not None:
            return self._read_known(y, n_rows)

        is_auto = isinstance(self.unlabeled, str) and self.unlabeled == "auto"
        declared = labels.is_declared(y)
        marker = None if is_auto else self.unlabeled
        given = class_labels.read_labels(y, n_rows, marker=marker)

        labeled = np.ones(n_rows, dtype=bool)
        if self.allow_unlabeled:
            labeled = self._find_labeled(given, declared)

        codes = np.full(n_rows, -1)
        classes, codes[labeled] = class_labels.encode_labels(given[labeled])
        if not (self.allow_unlabeled or declared):
            class_labels.refuse_doubtful_marks(classes)
        if self.is_transductive and is_auto and labeled.all():
            class_labels.refuse_words_for_unlabeled(classes)
        self.classes = classes
        return codes

    def _read_known(self, y: Data, n_rows: int) -> Array:
        """Return positions among the given classes, of which any may be absent from these rows."""
        given = class_labels.read_known_labels(y, n_rows, self.classes.tolist())
        seen, codes = np.unique(class_labels.check_labels(given), return_inverse=True)

        unknown = set(seen.tolist()) - set(self.classes.tolist())
        if unknown:
            raise ValueError(f"y has {unknown}, which classes lacks. List all at first.")
        return np.searchsorted(self.classes, seen)[codes]

    def _find_labeled(self, given: Array, declared: bool) -> Array:
        """Determine which value marks an unlabelled row, and return the mask of the other rows."""
        self.marker = class_labels.find_marker(
            given,
            self.unlabeled,
            minus_one="marker" if self.is_transductive else "doubtful",
            declared=declared,
        )
        labeled = ~class_labels.is_unlabeled(given, self.marker)
        if not labeled.any():
            raise ValueError("y has no labelled row. Label at least one row of each class.")

        name, *others = set(given[labeled].tolist())
        if not (labeled.all() or others):
            hint = ""
            if self.marker is not None:
                hint = f"; if {self.marker!r} is a class, pass unlabeled=None"
            raise ValueError(
                f"y has only one class among its labelled rows, {name!r}. Label another{hint}."
            )
        return labeled

    def is_labeled(self, y: Array) -> Array:
        return y >= 0

    def as_given(self, y: Array) -> Array:
        return self.classes[y]

    def with_missing(self, y: Array) -> Array:
        if self.is_labeled(y).all():
            return self.classes[y]
        return np.array([*self.classes.tolist(), None], dtype=object)[y]

    def strata(self, y: Array) -> Array:
        return y

    def require_weights(self, y: Array, weights: Array) -> None:
        labels.require_two_weighted_classes(np.bincount(y, weights))

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ClassCoding().fit(y, len(self.classes))

    def calibration(self, source: Source) -> Calibration:
        if source != "learner":
            return Calibrator(source)
        if len(self.classes) > 2:
            return Calibrator("scores")
        return Calibrator("ours")

    def residuals(self, predictions: Array, y: Array) -> Array:
        n_classes = len(self.classes)
        residuals = predictions - np.eye(n_classes)[y]
        if n_classes == 2:  # scikit-learn's Brier score counts one of two classes
            residuals /= np.sqrt(2)
        return residuals

    def tally(self, y: Array) -> dict[str, int]:
        names = [f"of class {label}" for label in self.classes]
        counts = np.bincount(y, minlength=len(self.classes)).tolist()
        return dict(zip(names, counts, strict=True))

    def constant(self, y: Array, weights: Array) -> Array:
        return np.bincount(y, weights, len(self.classes)) / weights.sum()

    def calibration_data(
        self,
        predictions: Array,
        given: Array,
        horizon: float | None = None,
        rows: Any = None,
    ) -> CalibrationData:
        if len(self.classes) == 2:
            predicted = predictions[:, 1]
            observed = given == self.classes[1]
            titles = (f"predicted probability of {self.classes[1]}", "observed share")
        else:
            predicted = predictions.max(axis=1)
            observed = given == self.classes[predictions.argmax(axis=1)]
            titles = ("probability of the likeliest class", "share right")

        weights = np.ones(len(given))
        return CalibrationData(predicted, observed.astype(float), weights, titles)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        # Not AUC or balanced accuracy: by row, a rare class would raise many false alarms.
        return {
            "accuracy": _accuracy,
            "neg_brier_score": _neg_brier,
            "neg_log_loss": _neg_log_loss,
        }

    def check_estimator(self, estimator: Any, name: str) -> None:
        parameters.check_classifier(estimator, name)

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return each class's probability: 0 if the model never saw it, 0 or 1 from a label."""
        if hasattr(model, "predict_proba"):
            proba = model.predict_proba(X)
            return arrays.spread_columns(proba, model.classes_, self.classes)

        is_predicted = model.predict(X)[:, None] == self.classes
        return is_predicted.astype(float)
