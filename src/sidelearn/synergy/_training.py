"""What a member is fitted to: the rows of one split, and what the whole fit has to offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._data.splits import typical_weight
from sidelearn._data.target_encoding import SparseColumn, TargetEncoding
from sidelearn._data.targets import Target
from sidelearn._learners.base import Problem
from sidelearn._learners.gaussian_process import GaussianProcess
from sidelearn._typing import Array

T = TypeVar("T")


class Tables(NamedTuple):
    """The same rows as the user holds them, and with ``X`` and ``X_priv`` in numbers.

    The numbers lack the scores that labels make, since each split has its own.
    """

    raw: Rows
    encoded: Rows
    details: Sequence[SparseColumn] = ()
    priv_details: Sequence[SparseColumn] = ()

    def take(self, positions: Array) -> "Tables":
        raw, encoded = (rows.with_plain_folds()[positions] for rows in (self.raw, self.encoded))
        details = ([column.take(positions) for column in part] for part in self[2:])
        return Tables(raw, encoded, *details)

    def with_scores(self) -> tuple["Tables", TargetEncoding]:
        """Return these as training rows, with their scores, and what scores ``X`` in other rows."""
        rows = self.encoded
        scores = TargetEncoding()
        X = scores.fit_append(rows.X, self.details, rows)
        X_priv = TargetEncoding(fill=False).fit_append(rows.X_priv, self.priv_details, rows)
        return Tables(self.raw, replace(rows, X=X, X_priv=X_priv)), scores


class Supply(NamedTuple):
    """The data of a whole fit. It decides the members, so that all splits have the same ones."""

    target: Target
    n_labels: int
    n_columns: int
    privileged: bool
    unlabeled: bool
    unlabeled_privileged: bool  # whether an unlabelled row has a privileged value
    priv_r2: Array  # how well X predicts each privileged column; 0 if it does not

    @property
    def is_wide(self) -> bool:
        """Whether there are too many columns for the labels to give each a coefficient."""
        return self.n_columns > max(self.n_labels / 3, 20)

    @property
    def unpredicted(self) -> Array:
        """The share of variance that ``X`` leaves in each privileged column that it predicts."""
        return np.maximum(1 - self.priv_r2[self.priv_r2 > 0], 1e-12)

    @property
    def is_amount(self) -> bool:
        return self.target.variance_power > 0

    @classmethod
    def of(cls, rows: Rows, priv_r2: Array) -> Self:
        labeled = rows.labeled
        return cls(
            rows.target,
            n_labels=int(labeled.sum()),
            n_columns=rows.X.shape[1],
            privileged=rows.has_privileged,
            unlabeled=not labeled.all(),
            unlabeled_privileged=bool(rows.measured[~labeled].any()),
            priv_r2=priv_r2,
        )


@dataclass
class TrainingSet:
    """The training rows of one split, or with ``is_final`` all rows."""

    tables: Tables
    supply: Supply
    seed: int
    is_final: bool
    _made: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> Rows:
        return self.tables.encoded

    def new_process(self) -> GaussianProcess:
        """Return a Gaussian process. One that is kept is worth a more thorough search."""
        return GaussianProcess(500 if self.is_final else 250)

    def shared(self, make: Callable[["TrainingSet"], T]) -> T:
        """Return ``make(self)``, which is made once however many members ask for it."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    def without_privileged(self) -> "TrainingSet":
        raw, encoded = (rows.with_features(rows.X) for rows in self.tables[:2])
        return replace(self, tables=Tables(raw, encoded))

    def with_predictable_privileged(self) -> "TrainingSet":
        rows = replace(self.rows, X_priv=self.rows.X_priv[:, self.supply.priv_r2 > 0])
        return replace(self, tables=Tables(rows, rows))


def pose(rows: Rows, Z: Array, Y: Array) -> Problem:
    """Return the regression of ``Y`` on ``Z``, with the weights, groups and copies of the rows."""
    groups = rows.groups_or_copies()
    if groups is not None and np.ptp(groups) == 0:  # holding it out would leave nothing
        groups = None
    return Problem(Z, Y, rows.weights / typical_weight(rows.weights), groups)
