"""Class balance: how many of the unlabelled rows each class may get, in T-ELM and the T-SVM.

Without such bounds, the objective is often least when nearly all rows get one class. They lie
around the shares that the user gives, or that `_shares` expects.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._typing import Array

# The most that a share may stray. It lets one label a class give 75/25, but no class take all.
_MAX_TOLERANCE = 0.27
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Shares(NamedTuple):
    """An estimate of each class's share of the unlabelled rows."""

    mean: Array
    errors: Array  # standard errors


class Balance(NamedTuple):
    """The least and greatest count of each class, and the share to expect."""

    lower: Array
    upper: Array
    shares: Array

    @classmethod
    def around(cls, shares: Array, tolerance: Array | float, n_rows: int) -> Self:
        lower = np.floor(np.maximum(shares - tolerance, 0) * n_rows + 1e-9)
        upper = np.ceil(np.minimum(shares + tolerance, 1) * n_rows - 1e-9)
        return cls(lower.astype(np.int64), upper.astype(np.int64), shares)

    def with_more_rows(self, n_rows: int) -> "Balance":
        """Return the balance after adding rows that are in the expected shares."""
        added = Balance.around(self.shares, 0.0, n_rows)
        return Balance(self.lower + added.lower, self.upper + added.upper, self.shares)

    def without(self, labels: Array) -> "Balance":
        """Return the balance of the other rows, once some have these labels."""
        counts = np.bincount(labels, minlength=len(self.shares))
        return Balance(np.maximum(self.lower - counts, 0), self.upper - counts, self.shares)

    def holds(self, labelings: Array) -> Array:
        """Tell which rows of a (labellings, rows) array keep the balance."""
        is_member = labelings[..., None] == np.arange(len(self.shares))
        counts = is_member.sum(axis=-2)
        return ((counts >= self.lower) & (counts <= self.upper)).all(axis=-1)

    def assign(self, scores: Array) -> Array:
        """Label rows by their class scores, moving the least sure ones until the balance holds."""
        n_rows, n_classes = scores.shape
        scores = scores.astype(np.float64)
        labels = scores.argmax(axis=1)

        while True:
            excess = np.bincount(labels, minlength=n_classes) - self.upper
            fullest = excess.argmax()
            if excess[fullest] <= 0:
                break

            rows = np.flatnonzero(labels == fullest)
            with_room = np.where(excess < 0, scores[rows], -np.inf)
            losses = scores[rows, fullest] - with_room.max(axis=1)
            moved = _least(losses, excess[fullest])
            labels[rows[moved]] = with_room[moved].argmax(axis=1)

        while True:
            spare = np.bincount(labels, minlength=n_classes) - self.lower
            emptiest = spare.argmin()
            if spare[emptiest] >= 0:
                break

            rows = np.flatnonzero(spare[labels] > 0)
            losses = scores[np.arange(n_rows), labels] - scores[:, emptiest]
            count = int(min(-spare[emptiest], spare[spare > 0].min()))
            labels[rows[_least(losses[rows], count)]] = emptiest
        return labels


def _least(values: Array, count: int) -> Array:
    """Return the positions of the least values.

    Ties are taken evenly from all positions, since the rows may be sorted by their class.
    """
    scattered = np.arange(len(values)) * _GOLDEN_RATIO % 1
    return np.lexsort((scattered, values))[:count]


def label_shares(rows: Rows) -> Shares:
    """Return the classes' shares of the labels. Weights are costs of errors, and do not count."""
    codes = rows.y[rows.labeled]
    shares = np.bincount(codes, minlength=rows.n_classes) / len(codes)
    return Shares(shares, np.sqrt(shares * (1 - shares) / len(codes)))


def is_given(setting: Any) -> bool:
    """Tell whether the ``class_balance`` parameter states the shares."""
    return not isinstance(setting, str | Shares | None)


def class_balance(setting: Any, rows: Rows) -> Balance:
    """Read the ``class_balance`` parameter, or estimated `Shares`, for rows of positive weight."""
    n_unlabeled = int(np.count_nonzero(~rows.labeled))
    if setting is None:
        shares = label_shares(rows).mean
        return Balance.around(shares, np.where(shares > 0, 1.0, 0.0), n_unlabeled)

    if isinstance(setting, str) and setting == "auto":
        setting = label_shares(rows)
    if not isinstance(setting, Shares):
        return Balance.around(_given_shares(setting, rows.classes.tolist()), 0.0, n_unlabeled)

    shares, errors = setting
    band = Balance.around(shares, np.minimum(2 * errors, _MAX_TOLERANCE), n_unlabeled)
    quarter = (shares * n_unlabeled / 4).astype(int)  # an expected class is never left without rows
    return band._replace(lower=np.maximum(band.lower, quarter))


def _given_shares(setting: Any, names: list[Any]) -> Array:
    if isinstance(setting, Mapping) or hasattr(setting, "iloc"):
        by_class = dict(setting.items())
        if set(by_class) != set(names):
            raise ValueError(f"class_balance names {list(by_class)}. Name the classes, {names}.")
        setting = [by_class[name] for name in names]

    shares = np.asarray(setting)
    if shares.shape != (len(names),) or shares.dtype.kind not in "iuf":
        raise ValueError(
            f"class_balance must be 'auto', None, or one share for each of the classes {names}, "
            f"as a dict or in that order, not {setting!r}."
        )
    if not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise ValueError(
            f"The shares in class_balance must be at least 0 and sum to 1, but are "
            f"{shares.tolist()}. Divide counts by their total."
        )
    return shares / shares.sum()
