"""Fitting the members on each split and on all rows, and weighing them.

The blend predicts ``sum_m w_m c_m(f_m(x))``, where f_m is a member, and c_m its calibration on
held-out rows. `sidelearn.synergy._weights` says how the weights w are chosen. After Vapnik and
Izmailov, "Synergy of Monotonic Rules".
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._base.held_out import fold_groups, pool_held_out, with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._runtime import parallel_map, row_blocks
from sidelearn._solvers.scaling import varying_columns
from sidelearn._splitting.splits import deal_folds, folds_as_splits
from sidelearn._storage import Part
from sidelearn._targets.base import Calibration
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation.features import take_rows
from sidelearn._validation.parameters import draw_seed
from sidelearn.synergy import _privacy, _students
from sidelearn.synergy._fitted import ExternalMember, FittedMember, NewRows
from sidelearn.synergy._pool_member import PoolMember
from sidelearn.synergy._tables import Tables
from sidelearn.synergy._training import DataProfile, Member, PrivilegedUse, TrainingSet
from sidelearn.synergy._weights import best_weights

MAX_UNLABELED = 3000  # that the members learn from; more are only predicted
_WEIGHING_FOLDS = 10  # so that each fold's weights are nearly those of all rows
_FEATURE_SETS = 8  # about as many transformations of the rows as the members make between them

# A student is favoured where labels are few. With many, it seldom beats its untaught twin.
_LABELS_FOR_EQUAL_PRIOR = 300
_LABELS_FOR_LARGEST_PRIOR = 100


class Blend(Part):
    """A weighted mean of calibrated members. Each dict is by member name.

    Attributes
    ----------
    target_ : Target
    members_ : dict of str to FittedMember or ExternalMember
        The members, fitted to all rows.
    calibrations_ : dict of str to Calibration
    scores_, weights_ : dict of str to float
        The negated loss of each member's held-out predictions, and its weight.
    tested_, predictions_ : ndarray
        The rows that were held out, and the blend's predictions for them, each under weights that
        its own error did not help to choose.
    mean_prediction_ : ndarray or None
        Their mean. The models of early releases have none.
    score_, constant_score_ : float
        The negated loss of those predictions, and that of each split's best constant.
    privileged_, unlabeled_ : list of str
        The members that learned from ``X_priv``, and from unlabelled rows.
    n_unpredictable_ : int
        How many encoded privileged columns were kept from the built-in members.
    n_unlabeled_ : int
        How many unlabelled rows the members got.
    """

    predictions_: Array
    mean_prediction_: Array | None

    def fit(
        self,
        choose_members: Callable[[DataProfile], dict[str, Member]],
        tables: Tables,
        *,
        random_state: Seed,
        n_jobs: int | None,
        verbose: int,
    ) -> Self:
        rows = tables.encoded
        rng = check_random_state(random_state)
        self.target_ = rows.target

        # Choose the rows and the members.
        labeled = np.flatnonzero(rows.labeled & (rows.weights > 0))
        unlabeled = _sample_unlabeled(rows, rng)
        used = np.append(labeled, unlabeled)
        profile, evidence = _profile(tables.take(used))
        members = choose_members(profile)

        # Fit them to all rows, and on each split.
        known = rows[labeled]
        splits = known.splits()
        fitted, by_split = _fit_on_all_and_splits(
            members,
            tables,
            profile,
            used=used,
            splits=with_unlabeled(splits, labeled, unlabeled, rows),
            seed=draw_seed(rng),
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.members_: dict[str, FittedMember | ExternalMember | PoolMember] = fitted
        self._record_sources(members, profile, len(unlabeled))

        # Calibrate and weigh them by their held-out predictions.
        tested, counted = _tested_rows(splits, len(known))
        held_out = self._calibrate(by_split, splits, known, tested, counted)
        priors = _priors(members, evidence, len(labeled))
        self._weigh(held_out, known[counted], priors)

        constants = _held_out_constants(known, splits)
        self.constant_score_ = _score(constants[counted], known[counted])
        self.tested_ = labeled[counted]
        return self

    def predict(self, table: Data, X: Array) -> Array:
        """Return the predictions for some rows, which are given both raw and encoded."""
        blocks = list(row_blocks(len(X), _FEATURE_SETS * X[0].nbytes, megabytes=64))
        if len(blocks) == 1:
            return self._predict_rows(NewRows(table, X))

        positions = np.arange(len(X))
        predictions = []
        for block in blocks:
            new = NewRows(take_rows(table, positions[block]), X[block])
            predictions.append(self._predict_rows(new))
        return np.vstack(predictions)

    @property
    def reads_raw(self) -> bool:
        """Whether any member reads the raw table."""
        return any(member.reads_raw for member in self.members_.values())

    @property
    def models(self) -> dict[str, Any]:
        """The members as the user sees them."""
        return {name: member.model for name, member in self.members_.items()}

    def compact(self) -> Self:
        """Return a copy without the held-out predictions and the members of weight 0."""
        kept = [name for name, weight in self.weights_.items() if weight > 0]

        small = copy(self)
        small.members_ = {name: self.members_[name].compact() for name in kept}
        small.calibrations_ = {name: self.calibrations_[name] for name in kept}
        small.tested_ = np.empty(0, dtype=np.intp)
        small.predictions_ = np.empty(0)
        return small

    def _predict_rows(self, new: NewRows) -> Array:
        terms = []
        for name, weight in self.weights_.items():
            if weight > 0:
                predictions = self.members_[name].predict_rows(new)
                terms.append(weight * self.calibrations_[name].transform(predictions))
        return np.asarray(sum(terms))

    def _record_sources(
        self,
        members: dict[str, Member],
        profile: DataProfile,
        n_unlabeled: int,
    ) -> None:
        self.n_unpredictable_ = int(np.sum(profile.priv_r2 == 0))
        self.n_unlabeled_ = n_unlabeled

        self.privileged_ = []
        self.unlabeled_ = []
        for name, member in members.items():
            fitted = self.members_[name]
            if isinstance(fitted, PoolMember) and not fitted.is_taught:
                continue

            if member.privileged != "hidden" and profile.has_privileged:
                self.privileged_.append(name)

            through_teacher = member.privileged == "required" and profile.has_unlabeled_privileged
            by_itself = member.takes_unlabeled and n_unlabeled > 0
            if through_teacher or by_itself:
                self.unlabeled_.append(name)

    def _calibrate(
        self,
        by_split: dict[str, list[Array]],
        splits: Splits,
        rows: Rows,
        tested: Array,
        counted: Array,
    ) -> Array:
        """Calibrate each member on the ``tested`` rows, and return its predictions for ``counted``.

        ``by_split`` has each member's predictions for each test set.
        """
        self.calibrations_: dict[str, Calibration] = {}
        calibrated = []
        for name, member in self.members_.items():
            pooled, _ = pool_held_out(by_split[name], splits, len(rows))
            calibration = self.target_.calibration(member.source)
            calibration.fit(pooled[tested], rows.y[tested], rows.weights[tested])

            self.calibrations_[name] = calibration
            calibrated.append(calibration.transform(pooled[counted]))
        return np.array(calibrated)

    def _weigh(self, held_out: Array, rows: Rows, priors: Array) -> None:
        """Set the weights and scores, from the members' (member, row, column) predictions."""
        residuals = np.array([rows.target.residuals(found, rows.y) for found in held_out])
        weights = best_weights(residuals, rows.weights, priors)
        self.weights_ = dict(zip(self.members_, weights.tolist(), strict=True))

        losses = (residuals**2).sum(axis=2)
        scores = -np.average(losses, axis=1, weights=rows.weights)
        self.scores_ = dict(zip(self.members_, scores.tolist(), strict=True))

        # The errors that chose the weights would flatter the blend, so weigh anew on folds.
        groups = fold_groups(rows, _WEIGHING_FOLDS)
        folds = deal_folds(rows.strata, groups, _WEIGHING_FOLDS, np.random.RandomState(0))
        self.predictions_ = np.empty(held_out.shape[1:])
        for train, test in folds_as_splits(folds):
            if not len(train):  # a single group has no other to learn from
                train = test
            weights = best_weights(residuals[:, train], rows.weights[train], priors)
            self.predictions_[test] = np.tensordot(weights, held_out[:, test], axes=1)

        self.score_ = _score(self.predictions_, rows)
        self.mean_prediction_ = self.predictions_.mean(axis=0)


# Choosing the rows and the members


def _sample_unlabeled(rows: Rows, rng: np.random.RandomState) -> Array:
    """Return the unlabelled rows to learn from: first those with ``X_priv``."""
    unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
    if len(unlabeled) <= MAX_UNLABELED:
        return unlabeled

    keys = rng.random_sample(len(unlabeled))
    keys[rows.measured[unlabeled]] -= 1
    chosen = np.argsort(keys)[:MAX_UNLABELED]
    return np.sort(unlabeled[chosen])


def _profile(tables: Tables) -> tuple[DataProfile, float]:
    """Describe the data, and return the evidence that its usable ``X_priv`` predicts ``y``."""
    rows = tables.encoded
    n_columns = len(varying_columns(rows.X))
    has_unlabeled_privileged = bool(rows.measured[~rows.labeled].any())

    if rows.has_privileged:
        rows, _ = tables.with_target_encodings()
    priv_r2 = _privacy.predictability(rows)
    usable = replace(rows, X_priv=rows.X_priv[:, priv_r2 > 0])

    profile = DataProfile(
        target=rows.target,
        n_labels=int(rows.labeled.sum()),
        n_columns=n_columns,
        has_unlabeled=not rows.labeled.all(),
        has_unlabeled_privileged=has_unlabeled_privileged,
        priv_r2=priv_r2,
    )
    return profile, _students.privileged_evidence(usable)


# Fitting the members


def _fit_on_all_and_splits(
    members: dict[str, Member],
    tables: Tables,
    profile: DataProfile,
    *,
    used: Array,
    splits: Splits,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> tuple[dict[str, Any], dict[str, list[Array]]]:
    """Return by name the member fitted to the ``used`` rows, and its predictions on each split."""
    # Members that differ in their use of X_priv share no work, so they are separate tasks.
    uses = list(dict.fromkeys(member.privileged for member in members.values()))
    tasks: list[tuple[PrivilegedUse, Array, Array | None]] = [(use, used, None) for use in uses]
    for train, test in splits:
        tasks += [(use, train, test) for use in uses]

    results = parallel_map(
        _fit_members,
        tasks,
        n_jobs=n_jobs,
        verbose=verbose,
        label="Members",
        shared=(members, tables, profile, seed),
    )

    # The results come in order: for each member first the final fit, and then the splits.
    by_member: dict[str, list[Any]] = {name: [] for name in members}
    for result in results:
        for name, found in result.items():
            by_member[name].append(found)

    fitted = {name: found[0] for name, found in by_member.items()}
    by_split = {name: found[1:] for name, found in by_member.items()}
    return fitted, by_split


def _fit_members(
    members: dict[str, Member],
    tables: Tables,
    profile: DataProfile,
    seed: int,
    use: PrivilegedUse,
    train: Array,
    test: Array | None,
) -> dict[str, Any]:
    """Fit the members with one use of ``X_priv``. Return them, or their test predictions."""
    members = {name: member for name, member in members.items() if member.privileged == use}
    train_tables = tables.take(train)
    if use != "pool":  # whose teacher must know that a sole label cannot be held out
        train_tables = train_tables.with_sole_rows_twice()
    rows, target_encoding = train_tables.with_target_encodings()

    if use == "hidden":
        rows = replace(rows, X_priv=np.empty((len(rows), 0)))
    elif use != "optional":
        rows = replace(rows, X_priv=rows.X_priv[:, profile.priv_r2 > 0])

    training = TrainingSet(rows, train_tables.raw, profile, seed, is_final=test is None)
    if test is None:
        return {name: member.fit(training) for name, member in members.items()}

    test_tables = tables.take(test)
    X_test = target_encoding.append(test_tables.encoded.X, test_tables.sparse)
    new = NewRows(test_tables.raw.X, X_test)
    return {name: member.fit(training).predict_rows(new) for name, member in members.items()}


# Weighing and scoring them


def _tested_rows(splits: Splits, n_rows: int) -> tuple[Array, Array]:
    """Mark the rows that were in a test set, and those among them whose errors count.

    A class of one row stays in the training set of the split that tests it. Such a row's error is
    too small, so it counts only if no row was truly held out.
    """
    tested = np.zeros(n_rows, dtype=bool)
    unseen = np.zeros(n_rows, dtype=bool)
    for train, test in splits:
        tested[test] = True
        unseen[np.setdiff1d(test, train)] = True

    if not unseen.any():
        return tested, tested
    return tested, unseen


def _priors(members: dict[str, Member], evidence: float, n_labels: int) -> Array:
    """Return each member's prior: 1, or for a student one that rises with the ``evidence``."""
    n_labels = max(n_labels, _LABELS_FOR_LARGEST_PRIOR)
    of_student = evidence * _LABELS_FOR_EQUAL_PRIOR / n_labels

    is_student = [member.privileged == "required" for member in members.values()]
    return np.where(is_student, of_student, 1.0)


def _held_out_constants(rows: Rows, splits: Splits) -> Array:
    """Return each row's held-out prediction by a model that knows nothing of ``X``."""
    by_split = []
    for train, _ in splits:
        constant = rows.target.constant(rows.y[train], rows.weights[train])
        by_split.append(constant[np.newaxis])

    pooled, _ = pool_held_out(by_split, splits, len(rows))
    return pooled


def _score(predictions: Array, rows: Rows) -> float:
    losses = rows.target.losses(predictions, rows.y)
    return -float(np.average(losses, weights=rows.weights))
