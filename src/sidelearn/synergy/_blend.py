"""Fitting the members on each split and on all rows, and weighing them.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._core.base import Estimator
from sidelearn._data.features import take_rows
from sidelearn._data.held_out import fold_groups, pool_held_out, with_unlabeled
from sidelearn._data.parameters import draw_seed
from sidelearn._data.rows import Rows
from sidelearn._data.splits import deal_folds, folds_as_splits, typical_weight
from sidelearn._runtime import row_blocks
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.synergy._entry import Member
from sidelearn.synergy._masking import predictability
from sidelearn.synergy._runs import run_members
from sidelearn.synergy._teacher import privileged_evidence
from sidelearn.synergy._training import Supply, Tables
from sidelearn.synergy._voices import Question
from sidelearn.synergy._weights import weigh

MAX_UNLABELED = 3000  # that the members learn from; more are only predicted
_WEIGHING_FOLDS = 10
_FEATURE_SETS = 8  # about as many views of the rows as the members make between them


class Blend(Estimator):
    """A weighted mean of calibrated members. Each dict is by member name.

    Attributes
    ----------
    target_ : Target
    voices_ : dict of str to Voice
        The members, fitted to all rows.
    calibrations_ : dict of str to Calibration
    held_out_ : dict of str to ndarray
        The calibrated answers for the labelled rows that some split held out.
    scores_, weights_ : dict of str to float
        The negated loss of those answers, and the weight that they earn.
    tested_, answers_ : ndarray
        The rows that were truly held out, and the blend's answers for them, each
        under weights that its own error did not help to choose.
    score_, constant_score_ : float
        The negated loss of those answers, and that of each split's best constant.
    privileged_, unlabeled_ : list of str
        The members that learned from ``X_priv``, and from unlabelled rows.
    n_unpredictable_ : int
        How many encoded privileged columns were kept from the built-in members.
    n_unlabeled_ : int
        How many unlabelled rows the members got.
    """

    n_unpredictable_ = 0

    def fit(
        self,
        members: Sequence[Member],
        tables: Tables,
        *,
        random_state: Seed,
        n_jobs: int | None,
        verbose: int,
    ) -> Self:
        rows = tables.encoded
        self.target_ = rows.target
        rng = check_random_state(random_state)
        labeled = np.flatnonzero(rows.labeled & (rows.weights > 0))
        unlabeled = _sample_unlabeled(rows, rng)
        everything = np.append(labeled, unlabeled)
        scored = tables.take(everything).with_scores()[0].encoded if rows.has_privileged else rows
        supply = Supply.of(rows[everything], predictability(scored))
        members = [member for member in members if all(need(supply) for need in member.needs)]
        known = rows[labeled]
        splits = known.splits()

        seed = draw_seed(rng)
        runs = [(everything, None), *with_unlabeled(splits, labeled, unlabeled, rows)]
        self.voices_, *answers = run_members(members, tables, runs, supply, seed, n_jobs, verbose)
        tested, counted = _tested_rows(splits, len(known))
        self._calibrate(answers, splits, known, tested)
        priors = _priors(members, supply, scored)
        self.tested_ = labeled[counted]
        self._weigh(priors, rows[self.tested_], counted[tested])
        self.constant_score_ = self._score(_constants(known, splits)[counted], rows[self.tested_])
        self.mean_answer_ = self.answers_.mean(axis=0)
        self.privileged_ = [member.name for member in members if member.gets_privileged(supply)]
        self.unlabeled_ = [member.name for member in members if member.gets_unlabeled(supply)]
        self.n_unpredictable_ = int(np.sum(supply.priv_r2 == 0))
        self.n_unlabeled_ = len(unlabeled)
        return self

    def _calibrate(
        self, answers: list[dict[str, Array]], splits: Splits, rows: Rows, tested: Array
    ) -> None:
        self.calibrations_ = {}
        self.held_out_ = {}
        for name, voice in self.voices_.items():
            by_split = [found[name] for found in answers]
            pooled = pool_held_out(by_split, splits, len(rows))[0][tested]
            calibration = self.target_.calibration(voice.source)
            self.calibrations_[name] = calibration.fit(pooled, rows.y[tested], rows.weights[tested])
            self.held_out_[name] = calibration.transform(pooled)

    def _weigh(self, priors: Array, rows: Rows, counted: Array) -> None:
        answers = np.array([found[counted] for found in self.held_out_.values()])
        self.weights_ = self._by_name(_best_weights(answers, rows, priors))
        self.scores_ = self._by_name(np.array([self._score(found, rows) for found in answers]))
        self.answers_ = np.empty(answers.shape[1:])
        for train, test in _weighing_splits(rows):
            weights = _best_weights(answers[:, train], rows[train], priors)
            self.answers_[test] = np.tensordot(weights, answers[:, test], 1)
        self.score_ = self._score(self.answers_, rows)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.voices_, values.tolist(), strict=True))

    def _score(self, answers: Array, rows: Rows) -> float:
        return -float(np.average(self.target_.losses(answers, rows.y), weights=rows.weights))

    def compact(self) -> Self:
        """Return a copy without the held-out answers and the members of weight 0."""
        small = copy(self)
        for name in ("held_out_", "tested_", "answers_"):
            small.__dict__.pop(name, None)
        heard = [name for name, weight in self.weights_.items() if weight]
        small.voices_ = {name: self.voices_[name].compact() for name in heard}
        small.calibrations_ = {name: self.calibrations_[name] for name in heard}
        return small

    @property
    def reads_raw(self) -> bool:
        return any(voice.reads_raw for voice in self.voices_.values())

    def answer(self, table: Data, X: Array) -> Array:
        """Return the blend's answers for some rows, given both raw and encoded."""
        blocks = list(row_blocks(len(X), _FEATURE_SETS * X[0].nbytes, megabytes=64))
        if len(blocks) == 1:
            return self._answer(Question(table, X))
        numbers = np.arange(len(X))
        return np.vstack(
            [self._answer(Question(take_rows(table, numbers[b]), X[b])) for b in blocks]
        )

    def _answer(self, question: Question) -> Array:
        parts = (
            weight * self.calibrations_[name].transform(self.voices_[name].answer(question))
            for name, weight in self.weights_.items()
            if weight
        )
        return np.asarray(sum(parts))


def _best_weights(answers: Array, rows: Rows, priors: Array) -> Array:
    roots = np.sqrt(rows.weights / rows.weights.sum())[:, None]
    # Each member's residuals in one line, scaled so that their squares sum to its mean loss.
    residuals = [(roots * rows.target.residuals(found, rows.y)).ravel() for found in answers]
    return weigh(np.array(residuals), priors, rows.weights.sum() / typical_weight(rows.weights))


def _weighing_splits(rows: Rows) -> Splits:
    units = fold_groups(rows, _WEIGHING_FOLDS)
    folds = deal_folds(rows.strata, units, _WEIGHING_FOLDS, np.random.RandomState(0))
    # A single row or group has no other to learn from.
    return [(train if len(train) else test, test) for train, test in folds_as_splits(folds)]


def _constants(rows: Rows, splits: Splits) -> Array:
    """Return each row's held-out answer by a model that knows nothing of ``X``."""
    best = [rows.target.constant(rows.y[train], rows.weights[train])[None] for train, _ in splits]
    return pool_held_out(best, splits, len(rows))[0]


def _priors(members: Sequence[Member], supply: Supply, rows: Rows) -> Array:
    evidence = privileged_evidence(replace(rows, X_priv=rows.X_priv[:, supply.priv_r2 > 0]))
    leans = [member.privileged == "leans" for member in members]
    return np.where(leans, evidence, 1.0) * [member.prior(supply) for member in members]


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
