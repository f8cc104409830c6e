"""What a member is trained on, and what it becomes.

The user's tables are read once, into `Tables`. For each split of the labelled rows, and once more
for all rows, a `TrainingSet` is made of them. A member turns that into a `Task`, which is a
regression of some columns on others, and fits a learner to it. The result is a `FittedMember`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np

from sidelearn._base.held_out import sole_rows
from sidelearn._base.rows import Rows, read_rows
from sidelearn._learners.base import Learner, Problem
from sidelearn._learners.guard import Guard
from sidelearn._solvers.scaling import RankScaler, RobustScaler, VaryingColumns
from sidelearn._storage import Part
from sidelearn._targets.base import Coding, Source, Target
from sidelearn._typing import Array, Data
from sidelearn._validation.features import as_raw_table, feature_names, take_rows
from sidelearn._validation.privileged import Privileged, column_names
from sidelearn.preprocessing._columns import check_header
from sidelearn.preprocessing._encoder import TableEncoder, as_transformer
from sidelearn.preprocessing._ids import with_id_groups
from sidelearn.preprocessing._table_encoding import TableEncoding, privileged_encoding
from sidelearn.preprocessing._target_encoding import SparseColumn, TargetEncoding

T = TypeVar("T")

MAX_LABELED = 50_000  # the most that time and memory were designed for
MAX_CLASSES = 100  # each is a column for every learner
_THREE_FOLD_LABELS = 2500  # past which three folds weigh the members as well as five, and sooner


class Tables(NamedTuple):
    """The same rows as the user holds them, and with ``X`` and ``X_priv`` in numbers.

    The numbers lack the target encodings, which each split makes anew from its own labels.
    """

    raw: Rows
    encoded: Rows
    sparse: Sequence[SparseColumn] = ()  # the columns of X that get a target encoding
    priv_sparse: Sequence[SparseColumn] = ()
    n_missing_priv: int = 0  # cells

    def take(self, positions: Array) -> "Tables":
        raw, encoded = (rows.with_plain_folds()[positions] for rows in (self.raw, self.encoded))
        sparse, priv_sparse = ([column.take(positions) for column in part] for part in self[2:4])
        return Tables(raw, encoded, sparse, priv_sparse)

    def with_sole_rows_twice(self) -> "Tables":
        """Repeat each row that is its class's only one, as a separate row.

        The learners tune themselves by leave-one-out error. Such a row would always be wrong in
        that, so they would shrink their fits to nothing. Now each of the two vouches for the other.
        """
        sole = np.flatnonzero(sole_rows(self.encoded))
        if not len(sole):
            return self
        tables = self.take(np.append(np.arange(len(self.encoded)), sole))

        def separated(codes: Array | None) -> Array | None:
            if codes is None:
                return None
            return np.append(codes[: -len(sole)], codes.max() + 1 + np.arange(len(sole)))

        raw, encoded = (
            replace(rows, groups=separated(rows.groups), copies=separated(rows.copies))
            for rows in (tables.raw, tables.encoded)
        )
        return tables._replace(raw=raw, encoded=encoded)

    def with_target_encodings(self) -> tuple[Rows, TargetEncoding]:
        """Return the encoded rows with their target encodings, and that of ``X`` for other rows."""
        rows, encoding = self.encoded, TargetEncoding()
        X = encoding.fit_append(rows.X, self.sparse, rows)
        X_priv = TargetEncoding(fill=False).fit_append(rows.X_priv, self.priv_sparse, rows)
        return replace(rows, X=X, X_priv=X_priv), encoding


def read_tables(X: Data, y: Data, X_priv: Data, **arguments: Any) -> tuple[Tables, TableEncoder]:
    """Return the rows, and the encoder of ``X``. ``arguments`` are those of `read_rows`."""
    table = as_raw_table(X)
    check_header(table, "X")
    raw = read_rows(table, y, X_priv=X_priv, form="raw", **arguments)
    raw = replace(raw, header=replace(raw.header, feature_names=feature_names(table)))
    used = np.flatnonzero(raw.weights)
    known = used[raw.labeled[used]]
    _check_size(len(known), raw.n_classes)
    if arguments["cv"] is None and len(known) > _THREE_FOLD_LABELS:
        raw = replace(raw, cv=3)
    raw.target.settle(raw.y[known], raw.weights[known])

    encoding = TableEncoding().fit(take_rows(raw.X, used), raw.labeled[used])
    encoder = as_transformer(encoding, raw.X)
    raw = with_id_groups(raw, encoder.readers_)
    rows = raw.with_features(encoding.transform(raw.X, raw.labeled)).with_copies()
    rows = replace(rows, y=rows.target.with_features(rows.y, rows.X, rows.weights))
    if sparse := encoding.sparse_columns(raw.X):
        encoding.target_encoding_ = TargetEncoding().fit(sparse, rows)
    if X_priv is None or X_priv is Privileged.WITHHELD:
        return Tables(raw, rows, sparse), encoder

    if not column_names(raw.X_priv):
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")
    priv_encoder = privileged_encoding().fit(take_rows(raw.X_priv, used))
    priv = priv_encoder.transform(raw.X_priv)
    has_values = ~np.isnan(priv[used]).all(axis=0)
    if not has_values.any():
        raise ValueError("X_priv has no value in the rows given to fit. Leave it out.")
    header = replace(rows.header, priv_readings=priv_encoder.describe())
    rows = replace(rows, X_priv=priv[:, has_values], header=header)
    priv_sparse = priv_encoder.sparse_columns(raw.X_priv)
    return Tables(raw, rows, sparse, priv_sparse, priv_encoder.n_missing_), encoder


def _check_size(n_labels: int, n_classes: int) -> None:
    if n_labels > MAX_LABELED:
        raise ValueError(
            f"y has {n_labels:,} labelled rows, and Synergy takes at most {MAX_LABELED:,}. Pass "
            "a sample, or use an ELM, which takes millions."
        )
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and Synergy takes at most {MAX_CLASSES}. Merge "
            "rare ones; if y is a quantity, use SynergyRegressor."
        )


class DataProfile(NamedTuple):
    """The data of a whole fit. It decides the members, so that all splits have the same ones."""

    target: Target
    n_labels: int
    n_columns: int
    has_unlabeled: bool
    has_unlabeled_privileged: bool  # whether an unlabelled row has a privileged value
    priv_r2: Array  # how well X predicts each privileged column; 0 if it does not

    @property
    def is_wide(self) -> bool:
        """Whether there are too many columns for the labels to give each a coefficient."""
        return self.n_columns > max(self.n_labels / 3, 20)


@dataclass
class TrainingSet:
    """The training rows of one split, or with ``is_final`` all rows, encoded and raw."""

    rows: Rows
    raw: Rows
    profile: DataProfile
    seed: int
    is_final: bool
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def labeled(self) -> Rows:
        return self.rows[self.rows.labeled]

    def shared(self, make: Callable[["TrainingSet"], T]) -> T:
        """Return ``make(self)``, which is computed once however many members ask for it."""
        if make not in self._cache:
            self._cache[make] = make(self)
        return self._cache[make]


class Member(NamedTuple):
    """One model of the blend, before it is fitted.

    Attributes
    ----------
    fit : callable
        Takes a `TrainingSet`, and returns the fitted member.
    privileged : {"hidden", "required", "optional"}
        Whether it gets ``X_priv``. If that is "required", it gets the columns that ``X`` predicts,
        and has weight only as far as they predict ``y``. "optional" is for the user's estimators,
        which get all columns and may be good without them.
    takes_unlabeled : bool
        Whether it learns from unlabelled rows by itself, and not only through their ``X_priv``.
    """

    fit: Callable[[TrainingSet], "FittedMember | ExternalMember"]
    privileged: Literal["hidden", "required", "optional"] = "hidden"
    takes_unlabeled: bool = False


class Task(NamedTuple):
    """A regression problem, with the steps that lead from ``X`` to it, and from it to ``y``."""

    features: Any  # a fitted transformer of X
    problem: Problem
    coding: Coding
    guard: Guard | None

    def fit(self, learner: Learner) -> "FittedMember":
        return FittedMember(self.features, learner.fit(self.problem), self.coding, self.guard)

    def with_targets(self, Y: Array, coding: Coding | None = None) -> Self:
        return self._replace(problem=self.problem._replace(Y=Y), coding=coding or self.coding)


def label_task(training: TrainingSet, scaler: Any, rows: Rows | None = None) -> Task:
    """Return the task of predicting the labels from scaled columns, by default of labelled rows."""
    known = training.labeled
    rows = known if rows is None else rows
    coding = rows.target.fit_coding(known.y, known.weights)
    features = VaryingColumns(scaler).fit(rows.X, rows.sample_weight)
    problem = Problem.of(rows, features.transform(rows.X), coding.encode(rows.y))
    return Task(features, problem, coding, training.shared(fit_guard))


def robust_task(training: TrainingSet) -> Task:
    return label_task(training, RobustScaler())


def rank_scaler(training: TrainingSet) -> RankScaler:
    """Mix in up to half of the ranks. Those of few rows are ragged, and bend straight relations."""
    return RankScaler(float(np.interp(training.profile.n_labels, (150, 500), (0, 0.5))))


def fit_guard(training: TrainingSet) -> Guard | None:
    rows = training.labeled
    return Guard().fit(rows.X, rows.y, rows.weights) if rows.target.is_unbounded else None


class NewRows:
    """Some rows to predict, raw and encoded, with a cache of what several members compute."""

    def __init__(self, table: Data, X: Array) -> None:
        self.table = table
        self.X = X
        self._clipped: dict[Guard | None, tuple[Array, Any]] = {None: (X, 0.0)}
        self._features: dict[tuple[Guard | None, Any], Array] = {}

    def clipped(self, guard: Guard | None) -> tuple[Array, Any]:
        """Return the inputs clipped to the training range, and the linear extrapolation term."""
        if guard is not None and guard not in self._clipped:
            self._clipped[guard] = guard.clip_inputs(self.X)
        return self._clipped[guard]

    def features(self, guard: Guard | None, transformer: Any) -> Array:
        if (guard, transformer) not in self._features:
            self._features[guard, transformer] = transformer.transform(self.clipped(guard)[0])
        return self._features[guard, transformer]


class FittedMember(Part):
    """A built-in member: a transformer of ``X``, a learner, and the decoding of its outputs."""

    source: ClassVar[Source] = "learner"
    reads_raw = False

    def __init__(
        self, features: Any, learner: Learner, coding: Coding, guard: Guard | None = None
    ) -> None:
        self.features = features
        self.learner = learner
        self.coding = coding
        self.guard = guard

    @property
    def model(self) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        """Return for encoded rows the target, or an uncalibrated score for each class."""
        predictions = self.predict_rows(NewRows(None, X))
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def predict_rows(self, new: NewRows) -> Array:
        Z = new.features(self.guard, self.features)
        predictions = self.coding.decode(self.learner.predict(Z))
        if self.guard is None:
            return predictions
        return self.guard.clip_predictions(predictions) + new.clipped(self.guard)[1]

    def compact(self) -> "FittedMember":
        return FittedMember(self.features, self.learner.compact(), self.coding, self.guard)


class ExternalMember(Part):
    """A member that is a scikit-learn estimator: T-ELM, or one of the user's."""

    def __init__(
        self,
        model: Any,
        target: Target,
        reads_raw: bool = False,
        source: Source = "foreign",
        guard: Guard | None = None,
    ) -> None:
        self.model = model
        self.target = target
        self.reads_raw = reads_raw
        self.source = source
        self.guard = guard

    def predict_rows(self, new: NewRows) -> Array:
        X = new.table if self.reads_raw else new.X
        if self.guard is None:
            return self.target.predictions_of(self.model, X)
        clipped, extrapolation = new.clipped(self.guard)
        if self.source == "ours":
            predictions = self.target.predictions_of(self.model, clipped)
            return self.guard.clip_predictions(predictions) + extrapolation
        # The user's estimator sees the rows as they are, and may extrapolate by itself.
        return self.guard.clip_predictions(self.target.predictions_of(self.model, X), extrapolation)

    def compact(self) -> Self:
        return self
