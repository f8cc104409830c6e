"""Fitting the members on each split and on all rows, and weighing them.

The blend predicts ``sum_m w_m c_m(f_m(x))``, where f_m is a member, and c_m its calibration on
held-out rows. With n labels, let L(w) be the blend's held-out loss, and L_m that of member m alone.
Free weights would follow the noise of few labels, so they are pulled towards a first guess g:

    minimise   n L(w) / min_m L_m + 40 |w - g|²   over w >= 0 with sum(w) = 1,
    where      g_m is in proportion to prior_m L_m^(-0.75 sqrt(n)).

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from collections import ChainMap
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import softmax
from sklearn.utils import check_random_state, gen_batches

from sidelearn._base.held_out import fold_groups, pool_held_out, with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._runtime import parallel_map, row_blocks
from sidelearn._solvers.scaling import varying_columns
from sidelearn._splitting.splits import deal_folds, folds_as_splits, typical_weight
from sidelearn._storage import Part
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation.features import take_rows
from sidelearn._validation.parameters import draw_seed
from sidelearn.synergy import _privacy, _students
from sidelearn.synergy._training import DataProfile, Member, NewRows, Tables, TrainingSet

MAX_UNLABELED = 3000  # that the members learn from; more are only predicted
_WEIGHING_FOLDS = 10
_FEATURE_SETS = 8  # about as many transformations of the rows as the members make between them
_PULL = 40.0  # outweighs the chance differences between members that 100 labels show
_SUM_WEIGHT = 1e4  # of the equation that makes the weights sum to 1
_MIN_WEIGHT = 1e-3  # below which a member is not worth its time in a prediction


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
    score_, constant_score_ : float
        The negated loss of those predictions, and that of each split's best constant.
    privileged_, unlabeled_ : list of str
        The members that learned from ``X_priv``, and from unlabelled rows.
    n_unpredictable_ : int
        How many encoded privileged columns were kept from the built-in members.
    n_unlabeled_ : int
        How many unlabelled rows the members got.
    """

    def fit(
        self,
        choose_members: Callable[[DataProfile], dict[str, Member]],
        tables: Tables,
        random_state: Seed,
        n_jobs: int | None,
        verbose: int,
    ) -> Self:
        rows = tables.encoded
        self.target_ = rows.target
        rng = check_random_state(random_state)
        labeled = np.flatnonzero(rows.labeled & (rows.weights > 0))
        unlabeled = _sample_unlabeled(rows, rng)
        used = np.append(labeled, unlabeled)
        profile, evidence = _profile(tables.take(used))
        members = choose_members(profile)
        self._record_sources(members, profile, len(unlabeled))

        known = rows[labeled]
        splits = known.splits()
        runs = [(used, None), *with_unlabeled(splits, labeled, unlabeled, rows)]
        # Members that differ in their use of X_priv share no work, so they are separate tasks.
        kinds = list(dict.fromkeys(member.privileged for member in members.values()))
        tasks = [(kind, *run) for run in runs for kind in kinds]
        shared = (members, tables, profile, draw_seed(rng))
        results = parallel_map(_fit_members, tasks, n_jobs, verbose, "Members", shared=shared)
        final, *by_split = (ChainMap(*results[run]) for run in gen_batches(len(tasks), len(kinds)))
        self.members_ = {name: final[name] for name in members}

        tested, counted = _tested_rows(splits, len(known))
        self.calibrations_ = {}
        held_out = []
        for name, member in self.members_.items():
            pooled = pool_held_out([found[name] for found in by_split], splits, len(known))[0]
            calibration = self.target_.calibration(member.source)
            calibration.fit(pooled[tested], known.y[tested], known.weights[tested])
            self.calibrations_[name] = calibration
            held_out.append(calibration.transform(pooled[counted]))

        # A student is favoured where labels are few. With many, it seldom beats its untaught twin.
        student_prior = evidence * 300 / max(len(labeled), 100)
        is_student = [member.privileged == "required" for member in members.values()]
        self.tested_ = labeled[counted]
        self._weigh(np.array(held_out), known[counted], np.where(is_student, student_prior, 1.0))
        self.constant_score_ = _score(_constants(known, splits)[counted], known[counted])
        return self

    def _record_sources(self, members: dict[str, Member], data: DataProfile, count: int) -> None:
        self.privileged_ = []
        self.unlabeled_ = []
        for name, member in members.items():
            if member.privileged != "hidden" and len(data.priv_r2):
                self.privileged_.append(name)
            is_taught = member.privileged == "required" and data.has_unlabeled_privileged
            if is_taught or (member.takes_unlabeled and count):
                self.unlabeled_.append(name)
        self.n_unpredictable_ = int(np.sum(data.priv_r2 == 0))
        self.n_unlabeled_ = count

    def _weigh(self, held_out: Array, rows: Rows, priors: Array) -> None:
        """Set the weights and scores, from the members' (member, row, column) predictions."""
        residuals = np.array([rows.target.residuals(found, rows.y) for found in held_out])
        weights = _best_weights(residuals, rows.weights, priors).tolist()
        losses = np.average((residuals**2).sum(axis=2), axis=1, weights=rows.weights)
        self.weights_ = dict(zip(self.members_, weights, strict=True))
        self.scores_ = dict(zip(self.members_, (-losses).tolist(), strict=True))
        self.predictions_ = np.empty(held_out.shape[1:])
        groups = fold_groups(rows, _WEIGHING_FOLDS)
        folds = deal_folds(rows.strata, groups, _WEIGHING_FOLDS, np.random.RandomState(0))
        for train, test in folds_as_splits(folds):
            train = train if len(train) else test  # a single group has no other to learn from
            weights = _best_weights(residuals[:, train], rows.weights[train], priors)
            self.predictions_[test] = np.tensordot(weights, held_out[:, test], 1)
        self.score_ = _score(self.predictions_, rows)
        self.mean_prediction_ = self.predictions_.mean(axis=0)

    def predict(self, table: Data, X: Array) -> Array:
        """Return the predictions for some rows, which are given both raw and encoded."""
        blocks = list(row_blocks(len(X), _FEATURE_SETS * X[0].nbytes, megabytes=64))
        if len(blocks) > 1:
            numbers = np.arange(len(X))
            return np.vstack([self.predict(take_rows(table, numbers[b]), X[b]) for b in blocks])
        new = NewRows(table, X)
        parts = (
            weight * self.calibrations_[name].transform(self.members_[name].predict_rows(new))
            for name, weight in self.weights_.items()
            if weight
        )
        return np.asarray(sum(parts))

    @property
    def reads_raw(self) -> bool:
        return any(member.reads_raw for member in self.members_.values())

    def compact(self) -> Self:
        """Return a copy without the held-out predictions and the members of weight 0."""
        small = copy(self)
        small.__dict__.update(tested_=np.empty(0), predictions_=np.empty(0))
        kept = [name for name, weight in self.weights_.items() if weight]
        small.members_ = {name: self.members_[name].compact() for name in kept}
        small.calibrations_ = {name: self.calibrations_[name] for name in kept}
        return small


def _profile(tables: Tables) -> tuple[DataProfile, float]:
    """Describe the data, and return the evidence that its usable ``X_priv`` predicts ``y``."""
    rows = tables.encoded
    encoded = tables.with_target_encodings()[0] if rows.has_privileged else rows
    profile = DataProfile(
        rows.target,
        n_labels=int(rows.labeled.sum()),
        n_columns=len(varying_columns(rows.X)),
        has_unlabeled=not rows.labeled.all(),
        has_unlabeled_privileged=bool(rows.measured[~rows.labeled].any()),
        priv_r2=_privacy.predictability(encoded),
    )
    usable = replace(encoded, X_priv=encoded.X_priv[:, profile.priv_r2 > 0])
    return profile, _students.privileged_evidence(usable)


def _fit_members(
    members: dict[str, Member],
    tables: Tables,
    profile: DataProfile,
    seed: int,
    privileged: str,
    train: Array,
    test: Array | None,
) -> dict[str, Any]:
    """Fit the members with one use of ``X_priv``. Return them, or their test predictions."""
    part = tables.take(train).with_sole_rows_twice()
    rows, target_encoding = part.with_target_encodings()
    if privileged != "optional":
        is_seen = (profile.priv_r2 > 0) & (privileged == "required")
        rows = replace(rows, X_priv=rows.X_priv[:, is_seen])
    training = TrainingSet(rows, part.raw, profile, seed, is_final=test is None)
    fitted = ((name, m.fit(training)) for name, m in members.items() if m.privileged == privileged)
    if test is None:
        return dict(fitted)
    raw, encoded, sparse, *_ = tables.take(test)
    new = NewRows(raw.X, target_encoding.append(encoded.X, sparse))
    return {name: member.predict_rows(new) for name, member in fitted}


def _best_weights(residuals: Array, weights: Array, priors: Array) -> Array:
    scaled = residuals * np.sqrt(weights / weights.sum())[:, None]
    return weigh(scaled.reshape(len(scaled), -1), priors, weights.sum() / typical_weight(weights))


def weigh(residuals: Array, priors: Array, n_labels: float) -> Array:
    """Return the weights. Each row of ``residuals`` is a member's, and its squares sum to L_m."""
    allowed = priors > 0
    residuals = residuals[allowed] / (np.abs(residuals[allowed]).max() or 1.0)
    losses = np.maximum((residuals**2).sum(axis=1), 1e-24)
    guess = softmax(np.log(priors[allowed]) - 0.75 * np.sqrt(n_labels) * np.log(losses))
    fit = np.sqrt(n_labels / losses.min()) * np.linalg.qr(residuals.T, mode="r")
    system = np.vstack([fit, np.sqrt(_PULL) * np.eye(len(guess)), np.full(len(guess), _SUM_WEIGHT)])
    target = np.concatenate([np.zeros(len(fit)), np.sqrt(_PULL) * guess, [_SUM_WEIGHT]])
    weights = np.zeros(len(priors))
    # Not nnls, which in scipy 1.12 to 1.14 raises where rounding keeps it from converging.
    weights[allowed] = lsq_linear(system, target, (0, np.inf), "bvls", tol=1e-14).x
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def _score(predictions: Array, rows: Rows) -> float:
    return -float(np.average(rows.target.losses(predictions, rows.y), weights=rows.weights))


def _constants(rows: Rows, splits: Splits) -> Array:
    """Return each row's held-out prediction by a model that knows nothing of ``X``."""
    best = [rows.target.constant(rows.y[train], rows.weights[train])[None] for train, _ in splits]
    return pool_held_out(best, splits, len(rows))[0]


def _sample_unlabeled(rows: Rows, rng: np.random.RandomState) -> Array:
    """Return the unlabelled rows to learn from: first those with ``X_priv``."""
    unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
    if len(unlabeled) <= MAX_UNLABELED:
        return unlabeled
    keys = rng.random_sample(len(unlabeled)) - rows.measured[unlabeled]
    return np.sort(unlabeled[np.argsort(keys)[:MAX_UNLABELED]])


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
    return tested, unseen if unseen.any() else tested
