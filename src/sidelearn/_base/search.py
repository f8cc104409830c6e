"""The choice among a classifier's settings, and the Platt scaling of its scores.

Our solvers give the held-out class scores of all candidates at once, far sooner than
``GridSearchCV`` could refit them. `Search` plans the splits, ranks the candidates by those scores,
and fits the probabilities ``softmax(slope * scores + intercepts)`` to those of the best.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import softmax
from scipy.stats import rankdata

from sidelearn._base.held_out import pool_held_out
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import (
    HINGE,
    CandidateClassifier,
    HeldOutRows,
    Scoring,
    UserTable,
    takes_weights,
)
from sidelearn._solvers.arrays import safe_log, take
from sidelearn._solvers.platt import PlattScaler, caution, fit_platt
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array, Seed, Splits
from sidelearn._validation import parameters

Settings: TypeAlias = dict[str, float]
# For each split, a (candidates, test rows, classes) array of scores.
HeldOut: TypeAlias = list[Array]
# From the numbers of a candidate and a split, and some features, to their class scores.
Refit: TypeAlias = Callable[[int, int, Array], Array]

_NEGLIGIBLE_CORRECTION = 0.05  # sampling weights that differ by less do not change a choice
_RISK_ROWS = 8  # on so few rows, one unit of risk outweighs any difference in the metric
_FEW_CLASSES = 20  # with more, calibrating every candidate takes longer than fitting it


def list_candidates(grids: dict[str, Array]) -> list[Settings]:
    """Return every combination of the grids, the last name varying fastest."""
    combinations = product(*(grid.tolist() for grid in grids.values()))
    return [dict(zip(grids, values, strict=True)) for values in combinations]


@dataclass
class Search:
    """The rows, splits and metric on which a classifier's settings are compared.

    Attributes
    ----------
    positions : ndarray
        Where ``rows`` are among those that `plan` was given.
    rows : Rows
        Their ``sample_weight`` includes the class weight.
    score_weights : ndarray or None
        The weight of each row in the metric.
    splits : list of (train, test)
    scoring : str or scorer
    table : UserTable
        The same rows as the user gave them, for a scorer that reads them.
    """

    positions: Array
    rows: Rows
    score_weights: Array | None
    splits: Splits
    scoring: Scoring
    table: UserTable = field(default_factory=UserTable)

    @classmethod
    def plan(
        cls,
        rows: Rows,
        max_rows: int,
        scoring: Scoring = None,
        random_state: Seed = None,
        *,
        default_scoring: str = "accuracy",
        table: UserTable | None = None,
    ) -> Self:
        """Split the rows of positive weight, or a sample of about ``max_rows`` of them."""
        if scoring != HINGE:
            parameters.check_scoring(scoring)

        positions, weights = subsample(rows.weights, max_rows, rows.strata, random_state)
        sample = rows[positions]

        score_weights: Array | None = weights
        if scoring is None:
            scoring = default_scoring
        else:
            score_weights = _weights_for_scorer(scoring, sample, weights)

        sample = replace(sample, sample_weight=weights, class_weights=None)
        return cls(
            positions=positions,
            rows=sample,
            score_weights=score_weights,
            splits=sample.splits(),
            scoring=scoring,
            table=table or UserTable(),
        )

    def choose(
        self,
        candidates: list[Settings],
        held_out: HeldOut,
        *,
        by_brier: bool = False,
        risks: Array | None = None,
        refit: Refit | None = None,
    ) -> tuple[int, dict[str, Any]]:
        """Return the best candidate's position, and results laid out as in ``GridSearchCV``.

        Ties go to the least held-out hinge loss, then to the smallest settings in name order.

        Parameters
        ----------
        candidates : list of dict
        held_out : list of ndarray
        by_brier : bool
            With few classes, only report the metric. The candidates, a full grid in ascending
            order, are then ranked by their Brier score averaged with their neighbours', which
            varies less by chance.
        risks : ndarray, optional
            How far each candidate is from a safe setting. A few rows of very small classes can
            favour a model that ignores those classes, so there the risks count against it.
        refit : callable, optional
            Needed for a scorer that predicts other rows than the test rows.
        """
        scores = self._scores_by_split(held_out, refit)
        mean, deviation = _mean_and_deviation(scores)
        hinge = self._hinge(held_out).mean(axis=0)

        settings = {}
        for name in candidates[0]:
            settings[name] = np.array([candidate[name] for candidate in candidates])

        merit = mean
        if np.isnan(scores).all():
            merit = np.zeros(len(candidates))
        if by_brier and self.rows.n_classes <= _FEW_CLASSES:
            merit = -_smooth_over_grid(self._brier(held_out), settings)
        if risks is not None:
            merit = merit - risks * self._risk_aversion()
        merit = np.nan_to_num(merit, nan=-np.inf).round(12)

        # The last key leads.
        keys = [*reversed(settings.values()), hinge.round(9), -merit]
        best = int(np.lexsort(keys)[0])

        results: dict[str, Any] = {"params": candidates}
        for name, values in settings.items():
            results[f"param_{name}"] = values
        for split, values in enumerate(scores):
            results[f"split{split}_test_score"] = values
        results["mean_test_score"] = mean
        results["std_test_score"] = deviation
        results["rank_test_score"] = rankdata(-merit, method="min").astype(np.int32)
        results["mean_test_hinge"] = hinge
        return best, results

    def pool(self, held_out: HeldOut, candidate: int) -> tuple[Array, Array]:
        """Return each row's mean held-out scores, and whether it was ever held out."""
        scores = [split[candidate] for split in held_out]
        return pool_held_out(scores, self.splits, len(self.rows))

    def calibrate(self, held_out: HeldOut, candidate: int, fitted: Array | None) -> PlattScaler:
        """Fit Platt scaling to a candidate's held-out scores.

        A class that no split held out is represented by ``fitted``, the final model's scores.
        """
        scores, tested = self.pool(held_out, candidate)
        codes = self.rows.y

        if fitted is not None:
            untested = ~np.isin(codes, codes[tested])
            scores[untested] = fitted[untested]
            tested = tested | untested

        weights = np.where(tested, self.rows.weights, 0.0)
        return PlattScaler().fit(scores, codes, weights)

    def calibrated(self, held_out: HeldOut) -> HeldOut:
        """Return each candidate's held-out log probabilities, after its own Platt scaling."""
        side_by_side = [np.hstack(list(scores)) for scores in held_out]
        pooled, tested = pool_held_out(side_by_side, self.splits, len(self.rows))
        pooled = pooled.reshape(len(self.rows), -1, self.rows.n_classes)

        weights = np.where(tested, self.rows.weights, 0.0)
        slopes, intercepts = fit_platt(pooled.transpose(1, 0, 2), self.rows.y, weights)

        calibrated = []
        for scores in held_out:
            logits = slopes[:, None, None] * scores + intercepts[:, None]
            calibrated.append(safe_log(softmax(logits, axis=2)))
        return calibrated

    def _risk_aversion(self) -> float:
        """Return what one unit of risk costs in the metric: 0 unless some class is very small."""
        _, codes = np.unique(self.rows.y, return_inverse=True)
        return caution(codes, 0) * (_RISK_ROWS / len(codes)) ** 2

    def _hinge(self, held_out: HeldOut) -> Array:
        """Return the hinge loss by split and candidate."""
        losses = []
        for (_, test), scores in zip(self.splits, held_out, strict=True):
            codes = self.rows.y[test]
            own = scores[:, np.arange(len(test)), codes]

            rival = np.full_like(own, -np.inf)
            for code in range(self.rows.n_classes):
                np.maximum(rival, scores[..., code], out=rival, where=codes != code)

            hinge = np.maximum(1 - (own - rival) / 2, 0)
            losses.append(np.average(hinge, axis=1, weights=self.rows.weights[test]))
        return np.array(losses)

    def _brier(self, held_out: HeldOut) -> Array:
        """Return each candidate's Brier score over all test rows, after its own Platt scaling."""
        tested = np.concatenate([test for _, test in self.splits])
        truth = np.eye(self.rows.n_classes)[self.rows.y[tested]]
        proba = np.exp(np.concatenate(self.calibrated(held_out), axis=1))

        losses = ((proba - truth) ** 2).sum(axis=2)
        return np.average(losses, axis=1, weights=self.rows.weights[tested])

    def _scores_by_split(self, held_out: HeldOut, refit: Refit | None) -> Array:
        """Return the metric by split and candidate.

        F1, AUC and the like need every class. If a test set lacks one, the metric is taken once
        over all test rows, and stands for every split.
        """
        if self.scoring == HINGE:
            return -self._hinge(held_out)
        if self.scoring == "neg_log_loss":
            held_out = self.calibrated(held_out)

        splits = list(range(len(self.splits)))
        is_mean_over_rows = self.scoring in ("accuracy", "neg_log_loss")
        if is_mean_over_rows or self._tests_have_all_classes():
            return np.array([self._metric(held_out, [split], refit) for split in splits])

        pooled = self._metric(held_out, splits, refit)
        return np.tile(pooled, (len(splits), 1))

    def _tests_have_all_classes(self) -> bool:
        codes = self.rows.y
        n_classes = len(np.unique(codes))
        return all(len(np.unique(codes[test])) == n_classes for _, test in self.splits)

    def _metric(self, held_out: HeldOut, splits: list[int], refit: Refit | None) -> Array:
        """Return each candidate's metric on the test rows of some splits."""
        test = np.concatenate([self.splits[split][1] for split in splits])
        scores = np.concatenate([held_out[split] for split in splits], axis=1)
        codes = self.rows.y[test]
        weights = take(self.score_weights, test)

        # The usual metrics are computed for all candidates at once.
        if self.scoring == "accuracy":
            is_right = scores.argmax(axis=2) == codes
            return np.average(is_right, axis=1, weights=weights)
        if self.scoring == "neg_log_loss":
            own = scores[:, np.arange(len(test)), codes]
            return np.average(own, axis=1, weights=weights)
        if self.scoring == "roc_auc" and self.rows.n_classes == 2 and weights is None:
            return _rank_auc(scores[..., 1], codes == 1)

        if weights is not None and not takes_weights(self.scoring):
            repeats = np.round(weights / weights.min()).astype(int)
            test = np.repeat(test, repeats)
            scores = np.repeat(scores, repeats, axis=1)
            weights = None

        shown = HeldOutRows(
            self.rows[test],
            weights=weights,
            scoring=self.scoring,
            table=self.table,
        )
        candidates = [
            CandidateClassifier(
                shown,
                outputs,
                partial(_mean_refit, refit, k, splits),
                classes=self.rows.classes,
                calibrate=partial(self.calibrate, held_out, k, None),
            )
            for k, outputs in enumerate(scores)
        ]
        return _score_candidates(shown, candidates)


def _weights_for_scorer(scoring: Scoring, sample: Rows, weights: Array) -> Array | None:
    """Return the rows' weights in a metric that the user chose, which ignores class weights.

    A sample has more than its share of a rare class, and ``weights`` correct for that. A scorer
    that takes no weights gets the correction alone, as repeated rows.
    """
    correction = weights / sample.weights
    if sample.sample_weight is not None and takes_weights(scoring):
        return sample.sample_weight * correction
    if np.ptp(correction) > _NEGLIGIBLE_CORRECTION:
        return correction
    return None


def _score_candidates(test: HeldOutRows, candidates: list[CandidateClassifier]) -> Array:
    """Call the scorer. Many candidates predict the same labels, which then need one call."""
    results = []
    by_labels: dict[bytes, float] = {}
    for candidate in candidates:
        labels = candidate.outputs.argmax(axis=1).tobytes()
        if labels in by_labels:
            results.append(by_labels[labels])
            continue

        result = test.score(candidate)
        results.append(result)
        if not (candidate.showed_scores or candidate.was_refitted):
            by_labels[labels] = result
    return np.array(results, dtype=float)


def _mean_refit(refit: Refit | None, candidate: int, splits: list[int], X: Array) -> Array:
    """Return a candidate's scores for new rows, averaged over its fits to some splits."""
    assert refit is not None
    return np.mean([refit(candidate, split, X) for split in splits], axis=0)


def _mean_and_deviation(scores: Array) -> tuple[Array, Array]:
    """Summarise the scores by candidate, without the splits on which a scorer gave only NaN."""
    is_defined = ~np.isnan(scores).all(axis=1)
    if is_defined.any():
        scores = scores[is_defined]
    return scores.mean(axis=0), scores.std(axis=0)


def _smooth_over_grid(values: Array, settings: dict[str, Array]) -> Array:
    """Average each cell of a full grid with the adjacent ones."""
    shape = [len(set(axis)) for axis in settings.values()]
    return uniform_filter(values.reshape(shape), size=3).ravel()


def _rank_auc(scores: Array, positive: Array) -> Array:
    """Return each candidate's area under the ROC curve, by the Mann-Whitney statistic."""
    n_positive = positive.sum()
    n_negative = len(positive) - n_positive
    if n_positive == 0 or n_negative == 0:
        return np.full(len(scores), np.nan)

    rank_sums = rankdata(scores, axis=1)[:, positive].sum(axis=1)
    wins = rank_sums - n_positive * (n_positive + 1) / 2
    return wins / (n_positive * n_negative)
