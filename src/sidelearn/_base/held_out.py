"""Out-of-fold predictions: those for rows by models that did not learn from them.

Besides running and pooling the splits, this determines what is held out together (a group, or a row
with its copies), and which unlabelled rows a split may train on.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from sidelearn._base.rows import Rows
from sidelearn._runtime import parallel_map
from sidelearn._splitting.copies import number_alike_rows
from sidelearn._splitting.splits import warn_of_undivided_class
from sidelearn._typing import Array, Splits
from sidelearn._validation.features import take_rows

FitPredict = Callable[[Rows, Rows], Array]  # from training and test rows to predictions


def predict_held_out(
    fit_predict: FitPredict, rows: Rows, splits: Splits, n_jobs: int | None = 1, verbose: int = 0
) -> list[Array]:
    """Return ``fit_predict(training rows, test rows)`` for each split."""
    return parallel_map(_on_split, splits, n_jobs, verbose, "Tuning", shared=(fit_predict, rows))


def _on_split(fit_predict: FitPredict, rows: Rows, train: Array, test: Array) -> Array:
    return fit_predict(rows[train], rows[test])


def pool_held_out(predictions: Sequence[Array], splits: Splits, n_rows: int) -> tuple[Array, Array]:
    """Return each row's mean over the splits that held it out, and whether any did."""
    totals = np.zeros((n_rows, predictions[0].shape[1]))
    counts = np.zeros(n_rows)
    for (_, test), predicted in zip(splits, predictions, strict=True):
        totals[test] += predicted
        counts[test] += 1
    return totals / np.maximum(counts, 1)[:, None], counts > 0


def fold_groups(rows: Rows, n_folds: int) -> Array | None:
    """Return what folds keep whole. Copies are parted only if some fold would else be empty."""
    groups = rows.groups_or_copies()
    if groups is not None and len(np.unique(groups)) < n_folds:
        return rows.groups
    return groups


def held_out_groups(rows: Rows) -> Array | None:
    """Return what leave-one-out error leaves out together.

    A class that lies within one group cannot be learned without it, so its rows go one by one.
    """
    groups = rows.groups_or_copies()
    if groups is None:
        return None

    pairs = np.unique(np.column_stack([rows.strata, groups]), axis=0)
    groups_by_stratum = np.bincount(pairs[:, 0])
    undivided = groups_by_stratum[rows.strata] == 1

    has_several_rows = len(np.unique(rows.strata[undivided])) < undivided.sum()
    if rows.groups is not None and rows.n_classes and has_several_rows:
        warn_of_undivided_class()

    own_groups = groups.max() + 1 + np.arange(len(rows))
    return np.where(undivided, own_groups, groups)


def sole_rows(rows: Rows) -> Array:
    """Mark the labelled rows that are the only one of their class, and so cannot be held out."""
    if not rows.n_classes:
        return np.zeros(len(rows), dtype=bool)
    counted = rows.labeled & (rows.weights > 0)
    counts = np.bincount(rows.y[counted], minlength=rows.n_classes)
    return counted & (counts[rows.y] == 1)


def with_unlabeled(splits: Splits, labeled: Array, unlabeled: Array, rows: Rows) -> Splits:
    """Turn splits of the rows ``labeled`` into splits that also train on ``unlabeled``.

    The unlabelled rows of a validation group are left out of training. So are the unlabelled
    duplicates of a validation row, whose ``X_priv`` may reveal its label. If every split trains on
    earlier rows than it tests, the rows are in order of time, and only those within a training
    set's span join it.
    """
    are_forward = [0 <= train.max(initial=-1) < test.min() for train, test in splits]
    is_in_time = len(splits) > 1 and all(are_forward)

    # Each of these arrays has one number for rows that must stay together.
    identities = []
    if rows.groups is not None:
        identities.append(rows.groups)
    if rows.has_privileged and len(unlabeled):
        used = np.append(labeled, unlabeled)
        duplicates = np.full(len(rows), -1)
        duplicates[used] = number_alike_rows(take_rows(rows.X, used), take_rows(rows.X_priv, used))
        identities.append(duplicates)

    widened = []
    for train, test in splits:
        train, test = labeled[train], labeled[test]
        added = unlabeled

        if is_in_time:  # up to the last training row, from the labelled row before the first
            start = labeled[labeled < train.min()].max(initial=-1)
            added = added[(added > start) & (added < train.max())]
        for identity in identities:
            added = added[~np.isin(identity[added], identity[test])]

        widened.append((np.append(train, added), test))
    return widened


class Teacher(Protocol):
    """A model of the target, on rows whose ``X`` is all that it sees."""

    def fit_held_out(self, rows: Rows) -> Array:
        """Fit to labelled rows, and return each one's prediction by a fit without its label."""
        ...

    def predict(self, X: Array) -> Array: ...


def teach(teacher: Teacher, rows: Rows) -> Array:
    """Return the teacher's prediction for each row, labelled or not.

    A labelled row's prediction is held out. One that had seen the label would only repeat it.
    """
    labeled = rows.labeled
    held_out = teacher.fit_held_out(rows[labeled])

    predictions = np.empty((len(rows), held_out.shape[1]))
    predictions[labeled] = held_out
    if not labeled.all():
        predictions[~labeled] = teacher.predict(rows.X[~labeled])
    return predictions
