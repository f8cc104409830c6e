"""Fitting the members on each split and on all rows, and weighing them.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._checks.features import take_rows
from sidelearn._checks.targets import as_columns
from sidelearn._core.base import Estimator
from sidelearn._core.children import draw_seed
from sidelearn._core.held_out import pool_held_out, with_unlabeled
from sidelearn._core.probabilities import proba_by_class
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import typical_weight
from sidelearn._core.splits import DEFAULT_FOLDS, fold_count
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.synergy._calibration import Calibrator
from sidelearn.synergy._extras import (
    extra_members,
    reads_raw_privileged,
    reads_raw_table,
    warn_of_frozen_leaders,
)
from sidelearn.synergy._families import (
    Budget,
    Family,
    blind_student_members,
    has_values,
    plain_members,
    privileged_evidence,
    student_members,
    telm_members,
    transfer_members,
)
from sidelearn.synergy._member import Member
from sidelearn.synergy._weights import weigh

PLAIN = ("linear", "standard_linear", "kernel", "index_kernel", "forest")
STUDENTS = ("student", "index_student", "forest_student", "privileged_student")
BUILT_IN = (*PLAIN, "transfer", *STUDENTS, "telm")

MAX_UNLABELED = 3000  # that the members learn from; more are only predicted
_MANY_LABELS = 1000
_N_TREES = 200
_N_TREES_ON_SPLITS = 40  # enough to rank and calibrate a forest
_STUDENT_PRIOR = 3.0  # for students of unlabelled rows, which nearly always beat the others


class Blend(Estimator):
    """The fitted members, with their calibration and their weights, by name."""

    def fit(
        self,
        raw: Rows,
        rows: Rows,
        extras: list[tuple[str, Any]],
        *,
        random_state: Seed,
        n_jobs: int | None,
        verbose: int,
    ) -> Self:
        """Fit to some rows, given both as the user holds them and encoded."""
        rng = check_random_state(random_state)
        labeled = np.flatnonzero(rows.labeled & (rows.weights > 0))
        unlabeled = _sample_unlabeled(rows, rng)
        known = rows[labeled]
        splits = known.splits()
        everything = np.append(labeled, unlabeled)
        self.raw_readers_ = [name for name, estimator in extras if reads_raw_table(estimator)]
        jobs = [(family, rows) for family in _families(rows[everything])]
        for name, estimator in extras:
            table = replace(rows, X=raw.X) if name in self.raw_readers_ else rows
            if reads_raw_privileged(estimator) and rows.has_privileged:
                table = replace(table, X_priv=raw.X_priv)
            jobs.append((partial(extra_members, name, estimator), table))

        seed = draw_seed(rng)
        tasks: list[tuple[Any, ...]] = [
            (family, table, everything, None, Budget(seed, _N_TREES)) for family, table in jobs
        ]
        for train, test in with_unlabeled(splits, labeled, unlabeled, rows):
            tasks += [
                (family, table, train, test, Budget(seed, _N_TREES_ON_SPLITS))
                for family, table in jobs
            ]
        results = parallel_map(_run, tasks, n_jobs=n_jobs, verbose=verbose, label="Members")

        self.members_ = {
            name: member for result in results[: len(jobs)] for name, member in result.items()
        }
        answers = {
            name: [result[name] for result in results[len(jobs) :] if name in result]
            for name in self.members_
        }
        residuals = self._calibrate(known, splits, answers)
        self.scores_ = {name: -float(values @ values) for name, values in residuals.items()}
        warn_of_frozen_leaders(extras, self.scores_)
        priors = _priors(list(residuals), known)
        n_labels = known.weights.sum() / typical_weight(known.weights)
        weights = weigh(np.array(list(residuals.values())), priors, n_labels)
        self.weights_ = dict(zip(residuals, weights.tolist(), strict=True))
        return self

    def _calibrate(
        self, rows: Rows, splits: Splits, answers: dict[str, list[Array]]
    ) -> dict[str, Array]:
        """Fit each member's calibration, and return its held-out residuals.

        Their squares sum to its Brier score or mean squared error.
        """
        self.classes_: Any = rows.classes
        self.calibrators_: dict[str, Calibrator] = {}
        truth = rows.y[:, None] if rows.classes is None else np.eye(rows.n_classes)[rows.y]
        counted = _honest_weights(rows, splits)
        # scikit-learn's Brier score counts one of two classes.
        factors = np.sqrt(counted / counted.sum() / (2 if rows.n_classes == 2 else 1))[:, None]
        residuals = {}
        for name, by_split in answers.items():
            pooled, tested = pool_held_out(by_split, splits, len(rows))
            if rows.classes is not None:
                calibrator = Calibrator(self._kind_of_answer(name))
                self.calibrators_[name] = calibrator.fit(
                    pooled[tested], rows.y[tested], rows.weights[tested]
                )
                pooled = calibrator.predict_proba(pooled)
            residuals[name] = (factors * (pooled - truth)).ravel()
        return residuals

    def _kind_of_answer(self, name: str) -> str:
        if isinstance(self.members_[name], Member) and len(self.classes_) > 2:
            return "scores"
        return "ours" if name in BUILT_IN else "foreign"

    def predict(self, table: Data, X: Array) -> Array:
        """Return the weighted probabilities, or one column of targets, for raw and encoded rows."""
        total = np.zeros((len(X), 1 if self.classes_ is None else len(self.classes_)))
        for name, member in self.members_.items():
            if self.weights_[name]:
                answer = _answer(member, table if name in self.raw_readers_ else X, self.classes_)
                if name in self.calibrators_:
                    answer = self.calibrators_[name].predict_proba(answer)
                total += self.weights_[name] * answer
        return total


def _priors(names: list[str], labeled: Rows) -> Array:
    """Return each member's weight before its held-out errors are seen."""
    evidence = privileged_evidence(labeled) if labeled.has_privileged else 0.0
    student = _STUDENT_PRIOR if "privileged_student" in names else 1.0
    priors = {"transfer": evidence} | dict.fromkeys(STUDENTS, evidence * student)
    return np.array([priors.get(name, 1.0) for name in names])


def _families(rows: Rows) -> list[Family]:
    """Return the families whose data is there."""
    families: list[Family] = [plain_members]
    many = bool(has_values(rows.X_priv)[~rows.labeled].any())
    if rows.has_privileged:
        families += [transfer_members, partial(student_members, many=many)]
        if many:
            families.append(blind_student_members)
    if not rows.labeled.all():
        # Students, or many labels, leave the shape of the rows little to add.
        small = many or bool(rows.labeled.sum() > _MANY_LABELS)
        families.append(partial(telm_members, small=small))
    return families


def _sample_unlabeled(rows: Rows, rng: np.random.RandomState) -> Array:
    """Return the unlabelled rows to learn from: first those with ``X_priv``."""
    unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
    if len(unlabeled) <= MAX_UNLABELED:
        return unlabeled
    keys = rng.random_sample(len(unlabeled)) - has_values(rows.X_priv)[unlabeled]
    return np.sort(unlabeled[np.argsort(keys)[:MAX_UNLABELED]])


def _run(
    family: Family, rows: Rows, train: Array, test: Array | None, budget: Budget
) -> dict[str, Any]:
    """Return a family's members, or given test rows their answers for those."""
    # A splitter nested in itself may not work, so members that split again get plain folds.
    members = family(replace(rows, cv=fold_count(rows.cv, DEFAULT_FOLDS))[train], budget)
    if test is None:
        return members
    X = take_rows(rows.X, test)
    return {name: _answer(member, X, rows.classes) for name, member in members.items()}


def _answer(member: Any, X: Data, classes: Array | None) -> Array:
    if classes is None or isinstance(member, Member):
        return as_columns(np.asarray(member.predict(X), dtype=np.float64))
    return proba_by_class(member, X, classes)


def _honest_weights(rows: Rows, splits: Splits) -> Array:
    """Weigh the rows that were held out. A class of one row never is, unless all classes are."""
    tested = np.zeros(len(rows), dtype=bool)
    honest = np.zeros(len(rows), dtype=bool)
    for train, test in splits:
        tested[test] = True
        honest[np.setdiff1d(test, train)] = True
    return rows.weights * (honest if honest.any() else tested)
