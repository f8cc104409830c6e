"""Calling the ``scoring`` of a search on candidates that exist only as held-out predictions.

Our solvers predict the test rows for all candidates at once, and build no model for any of them.
A scorer wants a model, so it gets a `Candidate`, which looks those predictions up.

That is all that a metric needs. A function ``scorer(model, X, y)`` may also read ``X``, and predict
other rows. It therefore gets its rows from the `UserTable`, as they were passed to ``fit``, and the
candidate is really fitted when it is asked about a row that is not a test row.
"""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, make_scorer, precision_score

from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import join_rows
from sidelearn._solvers.platt import PlattScaler
from sidelearn._splitting.copies import number_equal_rows
from sidelearn._typing import Array, Data
from sidelearn._validation.features import as_raw_table, take_rows

Scoring: TypeAlias = str | Callable[..., float] | None
Transform: TypeAlias = Callable[[Data], Array]

HINGE = "neg_hinge_loss"  # a metric of the class scores, which scikit-learn has no scorer for


def _metric_of(scorer: Any) -> Any:
    """Return the metric in a scorer from ``make_scorer``, and None for any other callable."""
    # scikit-learn has no public name for this. If it goes, all scorers count as plain functions.
    return getattr(scorer, "_score_func", None)


def reads_rows(scoring: Scoring) -> bool:
    """Tell whether ``scoring`` is a function of the model and the rows, and not just a metric."""
    return callable(scoring) and _metric_of(scoring) is None


def takes_weights(scoring: Scoring) -> bool:
    """Tell whether ``scoring`` can be given ``sample_weight``."""
    if scoring is None or scoring == HINGE:
        return True

    scorer = get_scorer(scoring)
    parameters = inspect.signature(_metric_of(scorer) or scorer).parameters
    if "sample_weight" in parameters:
        return True
    return any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def warn_if_unweighted(scoring: Scoring, sample_weight: Data) -> None:
    """Warn, as ``GridSearchCV`` does, if the user's weights cannot reach the metric."""
    if sample_weight is None or takes_weights(scoring):
        return
    warnings.warn(
        f"scoring={scoring!r} takes no sample_weight, so the settings are compared without the "
        "weights. To use them, pass a metric that has that parameter.",
        stacklevel=4,
    )


@dataclass(frozen=True)
class UserTable:
    """The ``X`` that was passed to ``fit``, and the way from its rows to a search's features.

    Attributes
    ----------
    X : table or None
        None if the scorer does not read it.
    check : callable or None
        Turns rows like those of ``X`` into numbers. None if they are numbers.
    transforms : tuple of callable
        Applied in turn, they make the features of those numbers.
    """

    X: Data = None
    check: Transform | None = None
    transforms: tuple[Transform, ...] = ()

    def followed_by(self, transform: Transform) -> Self:
        return replace(self, transforms=(*self.transforms, transform))

    def to_numbers(self, X: Data) -> Array:
        if self.check is None:
            return X
        return self.check(X)

    def to_features(self, numbers: Array) -> Array:
        for transform in self.transforms:
            numbers = transform(numbers)
        return numbers


def keep_user_table(
    rows: Rows,
    X: Data,
    *,
    scoring: Scoring,
    check: Transform | None = None,
) -> tuple[Rows, UserTable]:
    """Return the rows with their positions in ``X`` as ``sources``, and the table for a scorer."""
    if rows.sources is None:
        rows = replace(rows, sources=np.arange(len(rows)))
    if not reads_rows(scoring):
        return rows, UserTable()
    return rows, UserTable(as_raw_table(X), check)


class HeldOutRows:
    """Some test rows, on which a scorer judges candidates."""

    def __init__(
        self,
        rows: Rows,
        *,
        weights: Array | None,
        scoring: Scoring,
        table: UserTable,
    ) -> None:
        self.y = rows.labels
        self.table = table
        self.scorer = _quiet_scorer(scoring)

        self.metadata = {}
        if weights is not None and takes_weights(scoring):
            self.metadata["sample_weight"] = weights

        self.X = rows.X
        self.numbers = None
        if reads_rows(scoring):
            assert rows.sources is not None
            self.X = take_rows(table.X, rows.sources)
            self.numbers = table.to_numbers(self.X).copy()  # the scorer may write to its rows

    def score(self, candidate: "Candidate") -> float:
        with config_context(enable_metadata_routing=False):
            return self.scorer(candidate, self.X, self.y, **self.metadata)

    def locate(self, numbers: Array) -> Array:
        """Return the position of each row among the test rows, or -1 if it is none of them."""
        known = self.numbers
        assert known is not None
        if not sparse.issparse(known) and np.array_equal(numbers, known):
            return np.arange(len(self.y))

        codes = number_equal_rows(join_rows([known, numbers]))
        known_codes, new_codes = np.split(codes, [len(self.y)])
        positions = np.full(codes.max() + 1, -1)
        positions[known_codes] = np.arange(len(self.y))
        return positions[new_codes]


class Candidate(BaseEstimator):
    """One setting of a search, as a scorer sees it.

    Parameters
    ----------
    test : HeldOutRows
    outputs : ndarray
        Its held-out outputs for those rows.
    refit : callable
        Fits it to the training rows, and returns its outputs for some features.
    """

    def __init__(self, test: HeldOutRows, outputs: Array, refit: Transform) -> None:
        self.test = test
        self.outputs = outputs
        self.refit = refit
        self.was_refitted = False

    def _outputs_for(self, X: Data) -> Array:
        if self.test.numbers is None:  # a metric asks about the test rows alone
            return self.outputs

        numbers = self.test.table.to_numbers(X)
        positions = self.test.locate(numbers)
        outputs = self.outputs[positions]

        is_new = positions < 0
        if is_new.any():
            features = self.test.table.to_features(numbers[is_new])
            outputs[is_new] = self.refit(features)
            self.was_refitted = True
        return outputs


class CandidateRegressor(RegressorMixin, Candidate):
    """A candidate whose outputs are its predictions."""

    def predict(self, X: Data) -> Array:
        return self._outputs_for(X)


class CandidateClassifier(ClassifierMixin, Candidate):
    """A candidate whose outputs are class scores. ``calibrate`` returns their Platt scaling."""

    def __init__(
        self,
        test: HeldOutRows,
        outputs: Array,
        refit: Transform,
        *,
        classes: Array,
        calibrate: Callable[[], PlattScaler],
    ) -> None:
        super().__init__(test, outputs, refit)
        self.classes = classes
        self.calibrate = calibrate
        self.classes_ = classes
        self.showed_scores = False

    def predict(self, X: Data) -> Array:
        return self.classes_[self._outputs_for(X).argmax(axis=1)]

    def decision_function(self, X: Data) -> Array:
        self.showed_scores = True
        scores = self._outputs_for(X)
        if len(self.classes_) == 2:
            return scores[:, 1]
        return scores

    def predict_proba(self, X: Data) -> Array:
        self.showed_scores = True
        return self.calibrate().predict_proba(self._outputs_for(X))


def _quiet_scorer(scoring: Scoring) -> Any:
    """Return the scorer. A grid's far corners predict one class, which precision warns about.

    Filtering that warning would not be safe in threads.
    """
    if isinstance(scoring, str) and scoring.startswith("precision"):
        average = scoring.partition("_")[2] or "binary"
        return make_scorer(precision_score, average=average, zero_division=0)
    return get_scorer(scoring)
