"""Fitting the members on each split and on all rows, and weighing them.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._core.base import Estimator
from sidelearn._core.children import draw_seed
from sidelearn._core.held_out import pool_held_out, with_unlabeled
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import typical_weight
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.synergy._entry import Member
from sidelearn.synergy._teacher import privileged_evidence
from sidelearn.synergy._training import Supply, Tables, TrainingSet
from sidelearn.synergy._weights import weigh

MAX_UNLABELED = 3000  # that the members learn from; more are only predicted


class Blend(Estimator):
    """A weighted mean of calibrated members. Each attribute but the first is by member name.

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
    """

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
        supply = Supply.of(rows[everything])
        members = [member for member in members if all(need(supply) for need in member.needs)]
        known = rows[labeled]
        splits = known.splits()

        seed = draw_seed(rng)
        runs = [(everything, None), *with_unlabeled(splits, labeled, unlabeled, rows)]
        self.voices_, *answers = _run_all(members, tables, runs, supply, seed, n_jobs, verbose)
        tested, counted = _tested_rows(splits, len(known))
        self._calibrate(answers, splits, known, tested)
        priors = _priors(members, supply, tables.take(labeled))
        self._weigh(priors, known, tested, counted)
        self.mean_answer_ = np.mean(list(self.held_out_.values()), axis=(0, 1))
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

    def _weigh(self, priors: Array, rows: Rows, tested: Array, counted: Array) -> None:
        shares = (rows.weights * counted)[tested]
        roots = np.sqrt(shares / shares.sum())[:, None]
        # Each member's residuals in one line, scaled so that their squares sum to its mean loss.
        residuals = np.array(
            [
                (roots * self.target_.residuals(answers, rows.y[tested])).ravel()
                for answers in self.held_out_.values()
            ]
        )
        n_labels = rows.weights.sum() / typical_weight(rows.weights)
        weights = weigh(residuals, priors, n_labels)
        self.scores_ = dict(zip(self.voices_, (-(residuals**2).sum(axis=1)).tolist(), strict=True))
        self.weights_ = dict(zip(self.voices_, weights.tolist(), strict=True))

    @property
    def reads_raw(self) -> bool:
        return any(voice.reads_raw for voice in self.voices_.values())

    def answer(self, table: Data, X: Array) -> Array:
        """Return the blend's answers for some rows, given both raw and encoded."""
        parts = (
            weight * self.calibrations_[name].transform(self.voices_[name].answer(table, X))
            for name, weight in self.weights_.items()
            if weight
        )
        return np.asarray(sum(parts))


def _run_all(
    members: Sequence[Member],
    tables: Tables,
    runs: list[Any],
    supply: Supply,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> list[dict[str, Any]]:
    """Return what `_run` does for each pair of training and test rows.

    Members that differ in their use of ``X_priv`` share nothing, so they are separate tasks.
    """
    teams: dict[str, list[Member]] = {}
    for member in members:
        teams.setdefault(member.privileged, []).append(member)
    tasks = [(team, tables, *run, supply, seed) for run in runs for team in teams.values()]
    results = parallel_map(_run, tasks, n_jobs=n_jobs, verbose=verbose, label="Members")
    by_run = (ChainMap(*results[k : k + len(teams)]) for k in range(0, len(tasks), len(teams)))
    return [{member.name: found[member.name] for member in members} for found in by_run]


def _run(
    members: Sequence[Member],
    tables: Tables,
    train: Array,
    test: Array | None,
    supply: Supply,
    seed: int,
) -> dict[str, Any]:
    """Return by name the fitted members, or given test rows their answers for those."""
    scored, scores = tables.take(train).with_scores()
    training = TrainingSet(scored, supply, seed, is_final=test is None)
    if test is None:
        return {member.name: member.fit(training) for member in members}
    raw, encoded, details, _ = tables.take(test)
    X = scores.append(encoded.X, details)
    return {member.name: member.fit(training).answer(raw.X, X) for member in members}


def _priors(members: Sequence[Member], supply: Supply, labeled: Tables) -> Array:
    evidence = privileged_evidence(labeled.with_scores()[0].encoded) if supply.privileged else 0.0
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
