"""What a member is trained on.

For each split of the labelled rows, and once more for all rows, a `TrainingSet` is made. A member
turns that into a `Task`, which is a regression of some columns on others, and fits a learner to it.
The result is a `FittedMember`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._learners.base import Learner, Problem
from sidelearn._learners.guard import Guard
from sidelearn._solvers.scaling import RankScaler, RobustScaler, Standardizer, VaryingColumns
from sidelearn._targets.base import Coding, Target
from sidelearn._typing import Array
from sidelearn.synergy._fitted import FittedMember

T = TypeVar("T")
PrivilegedUse: TypeAlias = Literal["hidden", "required", "optional", "pool"]


class DataProfile(NamedTuple):
    """The data of a whole fit. It decides the members, so that all splits have the same ones."""

    target: Target
    n_labels: int
    n_columns: int
    has_unlabeled: bool
    has_unlabeled_privileged: bool  # whether an unlabelled row has a privileged value
    priv_r2: Array  # how well X predicts each privileged column; 0 if it does not

    @property
    def has_privileged(self) -> bool:
        return len(self.priv_r2) > 0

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
    privileged : {"hidden", "required", "optional", "pool"}
        Whether it gets ``X_priv``. If that is "required", it gets the columns that ``X`` predicts,
        and has weight only as far as they predict ``y``. "optional" is for the user's estimators,
        which get all columns and may be good without them. "pool" gets the columns of "required",
        and tests for itself whether they help.
    takes_unlabeled : bool
        Whether it learns from unlabelled rows by itself, and not only through their ``X_priv``.
    """

    fit: Callable[[TrainingSet], Any]
    privileged: PrivilegedUse = "hidden"
    takes_unlabeled: bool = False


class Task(NamedTuple):
    """A regression problem, with the steps that lead from ``X`` to it, and from it to ``y``."""

    features: Any  # a fitted transformer of X
    problem: Problem
    coding: Coding
    guard: Guard | None

    def fit(self, learner: Learner) -> FittedMember:
        learner.fit(self.problem)
        return FittedMember(self.features, learner, self.coding, self.guard)

    def with_targets(self, Y: Array, coding: Coding | None = None) -> Self:
        """Return the task of predicting other targets, which may have another coding."""
        problem = self.problem._replace(Y=Y)
        return self._replace(problem=problem, coding=coding or self.coding)

    def with_features(self, features: Any, Z: Array) -> Self:
        """Return the task of predicting from ``Z``, which is the output of ``features``."""
        problem = self.problem._replace(Z=Z)
        return self._replace(features=features, problem=problem)


def label_task(
    training: TrainingSet,
    scaler: Standardizer | RankScaler,
    rows: Rows | None = None,
) -> Task:
    """Return the task of predicting the labels from scaled columns, by default of labelled rows."""
    labeled = training.labeled
    if rows is None:
        rows = labeled

    features = VaryingColumns(scaler).fit(rows.X, rows.sample_weight)
    coding = rows.target.fit_coding(labeled.y, labeled.weights)
    problem = Problem.of(rows, features.transform(rows.X), coding.encode(rows.y))
    return Task(features, problem, coding, guard=training.shared(fit_guard))


def robust_task(training: TrainingSet) -> Task:
    return label_task(training, RobustScaler())


def rank_scaler(training: TrainingSet) -> RankScaler:
    """Mix in up to half of the ranks. Those of few rows are ragged, and bend straight relations."""
    share = np.interp(training.profile.n_labels, xp=(150, 500), fp=(0, 0.5))
    return RankScaler(float(share))


def fit_guard(training: TrainingSet) -> Guard | None:
    """Return the guard against extrapolation, for a target that needs one."""
    if not training.rows.target.is_unbounded:
        return None

    rows = training.labeled
    return Guard().fit(rows.X, rows.y, rows.weights)
