"""What ``y`` means, so that code elsewhere need not ask whether it classifies or regresses.

A `Target` reads the user's ``y``, codes it as columns that a learner can regress, calibrates
predictions, and gives the loss and the metrics. `Classes`, `Values` and `Amounts` follow in that
order, each after its own coding and metrics. Censored times are in `survival`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from scipy.special import softmax
from scipy.stats import skew

from sidelearn._data import class_labels, labels, parameters
from sidelearn._data.scaling import Standardizer
from sidelearn._solvers import arrays
from sidelearn._solvers.platt import cautious_prior
from sidelearn._solvers.softmax import fit_softmax, log_probabilities
from sidelearn._storage import Part, with_parameters
from sidelearn._typing import Array, Data

# Takes a fitted model, test rows, their y and their weights. A row metric returns a value for each
# row, whose weighted mean is the score, and whose spread gives that mean's standard error.
Metric: TypeAlias = Callable[[Any, Data, Array, Array | None], Array]
# What made a prediction: a learner on coded columns, an estimator of ours, or one of the user's.
Source: TypeAlias = Literal["learner", "ours", "foreign"]

# The weight, in held-out labels, of leaving a model's predictions as they are. Our probabilities
# are nearly calibrated, a user's may not be, and least-squares scores of several classes never are.
_PRIOR_ROWS = {"ours": 2000, "foreign": 30, "scores": 3}
_PRIOR_SLOPE = 5.0  # from least-squares scores of several classes to logits
_FLOOR = 0.02  # of the rarest class's share, the least probability that a member is believed
_MIN_SLOPE = 0.05  # keeps a model's ranking where noise would reverse it

_MIN_SKEW = 0.5  # that of a log-normal target whose standard deviation is a sixth of its mean
_MAX_LEAST_COUNT = 100  # whole numbers that are all larger, as prices are, have no counting noise


class CalibrationData(NamedTuple):
    """Predicted and observed values side by side, each with a weight."""

    predicted: Array
    observed: Array
    weights: Array  # that make up for outcomes which are not known
    titles: tuple[str, str]
    are_chances: bool = True


class Coding(Protocol):
    """Writes ``y`` as columns for a learner to regress, and reads the learner's output back."""

    def encode(self, y: Array) -> Array: ...

    def decode(self, Y: Array) -> Array: ...


class Calibration(Part):
    """Corrects a model's predictions, given held-out ones. This base leaves them as they are."""

    def fit(self, predictions: Array, y: Array, weights: Array) -> Self:
        return self

    def transform(self, predictions: Array) -> Array:
        return predictions


class Target(Part):
    """The meaning of ``y``. The rows of a fit carry one, and hold ``y`` as `read` returned it.

    A *prediction* is what a model says of some rows, as a matrix with a line for each: the classes'
    probabilities, say, or one column of values. Predictions can be averaged.
    """

    classes: Array | None = None
    marker: Any = None  # the label that, besides a missing one, marks an unlabelled row
    allow_unlabeled = True
    # For amounts, the power of their mean that their variance grows with. 0 for any other target.
    variance_power = 0.0
    is_unbounded: ClassVar[bool] = False  # whether a prediction is one number that could run away
    missing: ClassVar[float] = np.nan  # what `read` gives an unlabelled row
    has_scikit_learn_metrics: ClassVar[bool] = True
    own_metric: ClassVar[str]  # that of an estimator's ``score``
    loss_metric: ClassVar[str]  # the negated loss

    def read(self, y: Data, n_rows: int) -> Array:
        """Check the user's ``y``, and return it as numbers."""
        raise NotImplementedError

    def settle(self, y: Array, weights: Array) -> None:
        """Decide what depends on the labelled rows of positive weight, once they are known."""

    def with_features(self, y: Array, X: Array, weights: Array) -> Array:
        """Return ``y`` with whatever its loss must know of the encoded ``X``."""
        return y

    def is_labeled(self, y: Array) -> Array:
        return ~np.isnan(y if y.ndim == 1 else y[:, 0])

    def as_given(self, y: Array) -> Array:
        """Return ``y`` as the user wrote it. An unlabelled row's entry means nothing."""
        return y

    def with_gaps(self, y: Array) -> Array:
        """Return the same, with None or NaN for an unlabelled row."""
        return self.as_given(y)

    def strata(self, y: Array) -> Array:
        """Return for each row the integer that folds and samples keep in proportion."""
        return np.zeros(len(y), dtype=np.intp)

    def tally(self, y: Array) -> dict[str, int]:
        """Return the counts among labelled rows that a summary should show."""
        return {}

    def require_weights(self, y: Array, weights: Array) -> None:
        """Refuse weights of the labelled rows that leave nothing to learn."""
        if not weights.any():
            raise ValueError("Every labelled row has sample_weight zero. Give some a weight.")

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        """Return the coding that suits these labelled rows."""
        raise NotImplementedError

    def calibration(self, source: Source) -> Calibration:
        """Return an unfitted calibration for predictions from this source."""
        return Calibration()

    def residuals(self, predictions: Array, y: Array) -> Array:
        """Return a line for each row, whose squares sum to that row's loss."""
        raise NotImplementedError

    def losses(self, predictions: Array, y: Array) -> Array:
        return (self.residuals(predictions, y) ** 2).sum(axis=1)

    def is_complete(self, predictions: Array) -> bool:
        """Tell whether predictions have a loss as they are. Mere risks, for curves, have none."""
        return True

    def constant(self, y: Array, weights: Array) -> Array:
        """Return the one prediction that suits these labelled rows best."""
        raise NotImplementedError

    def calibration_data(
        self, predictions: Array, given: Array, horizon: float | None = None, rows: Any = None
    ) -> CalibrationData:
        """Pair the predictions with what was observed, from a ``y`` that is `as_given`."""
        titles = ("predicted target", "observed target")
        weights = np.ones(len(given))
        return CalibrationData(predictions[:, 0], given, weights, titles, are_chances=False)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        """The metrics that are a mean over rows, by scikit-learn's name where it has one."""
        return {}

    @property
    def split_metrics(self) -> dict[str, Metric]:
        """The metrics that scikit-learn lacks, and that give one value for all rows."""
        return {}

    def check_estimator(self, estimator: Any, name: str) -> None:
        """Refuse an estimator of the user's that predicts another kind of target."""
        raise NotImplementedError

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return the predictions of a fitted scikit-learn estimator."""
        raise NotImplementedError


class Calibrator(Calibration):
    """Platt scaling, pulled towards leaving the member as it is.

    On 100 rows a free slope and intercept add more noise than they remove bias.
    """

    def __init__(self, kind: str = "ours") -> None:
        self.kind = kind

    def fit(self, scores: Array, codes: Array, weights: Array) -> Self:
        shares = weights / weights.sum()
        truth = codes == np.arange(scores.shape[1])[:, None]
        self.floor_ = _FLOOR * (truth @ shares)[truth.any(axis=1)].min()
        logits = self._logits(scores)
        trust = len(codes) / (len(codes) + _PRIOR_ROWS[self.kind])
        targets = trust * truth + (1 - trust) * softmax(logits[0], axis=0)
        seen, ranks = np.unique(codes, return_inverse=True)
        prior = cautious_prior(ranks, len(seen))._replace(slope_shape=0.0)
        self.theta_ = fit_softmax(logits, targets, shares, min_slope=_MIN_SLOPE, prior=prior)
        return self

    def _logits(self, scores: Array) -> Array:
        is_score = self.kind == "scores"
        logits = _PRIOR_SLOPE * scores if is_score else np.log(scores.clip(self.floor_, 1))
        return np.ascontiguousarray(logits.T)[np.newaxis]

    def transform(self, scores: Array) -> Array:
        return np.exp(log_probabilities(self.theta_, self._logits(scores)))[0].T


class ClassCoding(Part):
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


def _neg_brier(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    truth = y[:, None] == model.classes_
    squares = ((model.predict_proba(X) - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)
    return -squares / (2 if len(model.classes_) == 2 else 1)


def _neg_log_loss(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    own = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return np.log(np.maximum(own, np.finfo(float).eps))


@with_parameters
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

    classes: Any = None
    _: KW_ONLY
    allow_unlabeled: bool = False
    unlabeled: Any = None
    is_transductive: bool = False

    missing = -1
    own_metric = "accuracy"
    loss_metric = "neg_brier_score"

    def read(self, y: Data, n_rows: int) -> Array:
        if self.classes is not None:
            return self._read_known(y, n_rows)

        is_auto = isinstance(self.unlabeled, str) and self.unlabeled == "auto"
        declared = labels.is_declared(y)
        given = class_labels.read_labels(y, n_rows, marker=None if is_auto else self.unlabeled)
        labeled = np.ones(n_rows, dtype=bool)
        if self.allow_unlabeled:
            labeled = self._find_labeled(given, declared)

        codes = np.full(n_rows, -1)
        classes, codes[labeled] = class_labels.encode_labels(given[labeled])
        if not (self.allow_unlabeled or declared):
            class_labels.refuse_doubtful_marks(classes)
        if self.is_transductive and is_auto and labeled.all():
            class_labels.refuse_words_for_unlabeled(classes)
        self.classes = class_labels.as_settled(classes)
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

    def with_gaps(self, y: Array) -> Array:
        if self.is_labeled(y).all():
            return self.classes[y]
        kind = self.classes.dtype if self.classes.dtype == object else object  # with its metadata
        return np.array([*self.classes.tolist(), None], dtype=kind)[y]

    def strata(self, y: Array) -> Array:
        return y

    def require_weights(self, y: Array, weights: Array) -> None:
        labels.require_two_weighted_classes(np.bincount(y, weights))

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ClassCoding().fit(y, len(self.classes))

    def calibration(self, source: Source) -> Calibration:
        kind = "scores" if len(self.classes) > 2 else "ours"
        return Calibrator(kind if source == "learner" else source)

    def residuals(self, predictions: Array, y: Array) -> Array:
        n_classes = len(self.classes)
        # scikit-learn's Brier score counts one of two classes.
        return (predictions - np.eye(n_classes)[y]) / np.sqrt(2 if n_classes == 2 else 1)

    def tally(self, y: Array) -> dict[str, int]:
        counts = np.bincount(y, minlength=len(self.classes)).tolist()
        return {f"of class {label}": n for label, n in zip(self.classes, counts, strict=True)}

    def constant(self, y: Array, weights: Array) -> Array:
        return np.bincount(y, weights, len(self.classes)) / weights.sum()

    def calibration_data(
        self, predictions: Array, given: Array, horizon: float | None = None, rows: Any = None
    ) -> CalibrationData:
        weights = np.ones(len(given))
        if len(self.classes) == 2:
            titles = (f"predicted probability of {self.classes[1]}", "observed share")
            observed = 1.0 * (given == self.classes[1])
            return CalibrationData(predictions[:, 1], observed, weights, titles)
        right = 1.0 * (given == self.classes[predictions.argmax(axis=1)])
        titles = ("probability of the likeliest class", "share right")
        return CalibrationData(predictions.max(axis=1), right, weights, titles)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        # Not AUC or balanced accuracy: by row, a rare class would raise many false alarms.
        return {"accuracy": _accuracy, "neg_brier_score": _neg_brier, "neg_log_loss": _neg_log_loss}

    def check_estimator(self, estimator: Any, name: str) -> None:
        parameters.check_classifier(estimator, name)

    def predictions_of(self, model: Any, X: Data) -> Array:
        """Return each class's probability: 0 if the model never saw it, 0 or 1 from a label."""
        if hasattr(model, "predict_proba"):
            return arrays.spread_columns(model.predict_proba(X), model.classes_, self.classes)
        return 1.0 * (model.predict(X)[:, None] == self.classes)


class ValueCoding(Part):
    """Standardises the values."""

    def fit(self, y: Array, weights: Array) -> Self:
        self.scaler_ = Standardizer().fit(labels.as_columns(y), weights)
        return self

    def encode(self, y: Array) -> Array:
        return self.scaler_.transform(labels.as_columns(y))

    def decode(self, Y: Array) -> Array:
        return self.scaler_.inverse_transform(Y)


def _neg_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -((np.ravel(model.predict(X)) - y) ** 2)


def _neg_absolute_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -np.abs(np.ravel(model.predict(X)) - y)


def _neg_root_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    """Return the root's tangent at the mean, which has the root's mean and standard error."""
    values = _neg_squared_error(model, X, y, weights)
    root = np.sqrt(-np.average(values, weights=weights))
    return values / (2 * root or 1.0) - root / 2


def _r2(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    values = _neg_squared_error(model, X, y, weights)
    if not np.ptp(y):  # as scikit-learn has it
        return np.full(len(y), np.nan if len(y) < 2 else float(not values.any()))
    return 1 + values / np.cov(y, aweights=weights, bias=True)


class Values(Target):
    """A number for each row, or with ``several`` a line of them. The loss is the squared error."""

    is_unbounded = True
    own_metric = "r2"
    loss_metric = "neg_mean_squared_error"

    def __init__(self, *, several: bool = False, allow_unlabeled: bool = False) -> None:
        self.several = several
        self.allow_unlabeled = allow_unlabeled

    def read(self, y: Data, n_rows: int) -> Array:
        options = {"multi_output": self.several, "allow_missing": self.allow_unlabeled}
        values = labels.read_targets(y, n_rows, **options)
        labels.has_target(values)
        for column in () if labels.IS_INNER_FIT.get() else labels.as_columns(values).T:
            labels.warn_of_suspect_values(column)
        return values

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ValueCoding().fit(y, weights)

    def residuals(self, predictions: Array, y: Array) -> Array:
        return predictions - labels.as_columns(y)

    def constant(self, y: Array, weights: Array) -> Array:
        return np.average(labels.as_columns(y), axis=0, weights=weights)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        return {
            "neg_mean_absolute_error": _neg_absolute_error,
            "neg_mean_squared_error": _neg_squared_error,
            "neg_root_mean_squared_error": _neg_root_squared_error,
            "r2": _r2,
        }

    def check_estimator(self, estimator: Any, name: str) -> None:
        parameters.check_regressor(estimator, name)

    def predictions_of(self, model: Any, X: Data) -> Array:
        return labels.as_columns(np.asarray(model.predict(X), dtype=np.float64))


class NotNegative(Calibration):
    """Raises negative predictions to 0."""

    def transform(self, predictions: Array) -> Array:
        return np.maximum(predictions, 0)


class Amounts(Values):
    """Values of the ``kind`` "real", "positive" or "count". `settle` resolves "auto"."""

    def __init__(self, kind: str = "auto") -> None:
        super().__init__(allow_unlabeled=True)
        self.kind = kind

    def settle(self, y: Array, weights: Array) -> None:
        if self.kind == "auto":
            self.kind = _recognize(y)
        elif self.kind != "real" and y.min() < 0:
            raise ValueError(
                f"target is {self.kind!r}, but y has the negative value {y.min():g}. Correct it, "
                "write NaN if it marks a missing one, or pass target='real'."
            )
        self.variance_power = {"count": 1.0, "positive": 1.5}.get(self.kind, 0.0) * y.any()

    def calibration(self, source: Source) -> Any:
        return Calibration() if self.kind == "real" else NotNegative()


def _recognize(y: Array) -> str:
    if y.min() < 0 or len(np.unique(y)) <= 2:
        return "real"
    skewness = skew((y - y.min()) / np.ptp(y))
    if skewness > 0 and y.min() < _MAX_LEAST_COUNT and not (y % 1).any():
        return "count"
    return "positive" if skewness > _MIN_SKEW else "real"
