"""Class balance: how many unlabelled rows each class may get."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sidelearn._data.rows import Rows
from sidelearn._typing import Array
from sidelearn.transductive import _constants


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
    def around(cls, shares: Array, tolerance: Array | float, n_rows: int) -> "Balance":
        lower = np.floor(np.maximum(shares - tolerance, 0) * n_rows + 1e-9)
        upper = np.ceil(np.minimum(shares + tolerance, 1) * n_rows - 1e-9)
        return cls(lower.astype(np.int64), upper.astype(np.int64), shares)

    def with_more_rows(self, n_rows: int) -> "Balance":
        """Return the balance after adding rows that are in the expected shares."""
        added = Balance.around(self.shares, 0.0, n_rows)
        return Balance(self.lower + added.lower, self.upper + added.upper, self.shares)

    def holds(self, labelings: Array) -> Array:
        """Tell which rows of a (labellings, rows) array keep the balance."""
        counts = (labelings[..., None] == np.arange(len(self.lower))).sum(axis=-2)
        return ((counts >= self.lower) & (counts <= self.upper)).all(axis=-1)

    def assign(self, scores: Array) -> Array:
        """Label rows by their class scores, moving the least sure ones until the balance holds."""
        n_rows, n_classes = scores.shape
        labels = scores.argmax(axis=1)
        scores = scores.astype(np.float64)
        while (excess := np.bincount(labels, minlength=n_classes) - self.upper).max() > 0:
            rows = np.flatnonzero(labels == excess.argmax())
            others = np.where(excess < 0, scores[rows], -np.inf)
            loss = scores[rows, excess.argmax()] - others.max(axis=1)
            moved = np.argsort(loss, kind="stable")[: excess.max()]
            labels[rows[moved]] = others[moved].argmax(axis=1)
        while (spare := np.bincount(labels, minlength=n_classes) - self.lower).min() < 0:
            rows = np.flatnonzero(spare[labels] > 0)
            loss = scores[np.arange(n_rows), labels] - scores[:, spare.argmin()]
            count = min(-spare.min(), spare[spare > 0].min())
            labels[rows[np.argsort(loss[rows], kind="stable")[:count]]] = spare.argmin()
        return labels


def class_balance(setting: Any, rows: Rows) -> Balance:
    """Read the ``class_balance`` parameter, or estimated `Shares`, for rows of positive weight."""
    n_labeled = int(rows.labeled.sum())
    # Weights say how much an error costs, not how common a class is.
    shares = np.bincount(rows.y[rows.labeled], minlength=rows.n_classes) / n_labeled
    n_unlabeled = len(rows) - n_labeled
    if setting is None:
        return Balance.around(shares, 1.0 * (shares > 0), n_unlabeled)
    if isinstance(setting, str) and setting == "auto":
        setting = Shares(shares, np.sqrt(shares * (1 - shares) / n_labeled))
    if isinstance(setting, Shares):
        shares, errors = setting
        tolerance = np.minimum(_constants.BALANCE_ERRORS * errors, _constants.MAX_BALANCE_TOLERANCE)
        band = Balance.around(shares, tolerance, n_unlabeled)
        # A class that has a label is never left without rows.
        return band._replace(lower=np.maximum(band.lower, (shares * n_unlabeled / 4).astype(int)))
    return Balance.around(
        _given_shares(setting, np.asarray(rows.classes).tolist()), 0.0, n_unlabeled
    )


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
