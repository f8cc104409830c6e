"""The choice among a classifier's settings, and the Platt scaling of its scores.

Our solvers give the held-out class scores of all candidates at once, far sooner than
``GridSearchCV`` could refit them. `Search` plans the splits, ranks the candidates by those scores,
and fits the probabilities ``softmax(slope * scores + intercepts)`` to those of the best.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, make_scorer, precision_score

from sidelearn._base.held_out import pool_held_out
from sidelearn._base.rows import Rows
from sidelearn._solvers import arrays
from sidelearn._solvers.arrays import take
from sidelearn._solvers.platt import PlattScaler, caution, fit_platt
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array, Seed, Splits
from sidelearn._validation import parameters

HINGE = "neg_hinge_loss"  # a metric of the class scores, which scikit-learn has no scorer for
# Sampling weights that differ by less are not shown to a scorer, which may take no weights.
_NEGLIGIBLE_CORRECTION = 0.05
_RISK_ROWS = 8  # on so few rows, one unit of risk outweighs any difference in the metric
_FEW_CLASSES = 20  # with more, calibrating every candidate takes longer than fitting it


def list_candidates(grids: dict[str, Array]) -> list[dict[str, float]]:
    """Return every combination of the grids, the last name varying fastest."""
    values = product(*(grid.tolist() for grid in grids.values()))
    return [dict(zip(grids, combination, strict=True)) for combination in values]


@dataclass
class Search:
    """The rows, splits and metric on which a classifier's settings are compared.

    Held-out scores are lists with one (candidates, test rows, classes) array per split.
    """

    positions: Array  # of these rows among those given to fit
    rows: Rows  # their sample_weight includes the class weight
    score_weights: Array | None
    splits: Splits
    scoring: Any

    @classmethod
    def plan(
        cls,
        rows: Rows,
        max_rows: int,
        scoring: Any = None,
        random_state: Seed = None,
        default_scoring: str = "accuracy",
    ) -> Self:
        """Split the rows of positive weight, or a sample of about ``max_rows`` of them."""
        if scoring != HINGE:
            parameters.check_scoring(scoring)
        positions, weights = subsample(rows.weights, max_rows, rows.strata, random_state)
        sample = rows[positions]
        correction = weights / sample.weights
        score_weights = None
        if scoring is None:
            scoring = default_scoring
            score_weights = weights
        elif sample.sample_weight is not None:
            score_weights = sample.sample_weight * correction
        elif np.ptp(correction) > _NEGLIGIBLE_CORRECTION:
            score_weights = correction
        sample = replace(sample, sample_weight=weights, class_weights=None)
        return cls(positions, sample, score_weights, sample.splits(), scoring)

    def choose(
        self,
        candidates: list[dict[str, float]],
        held_out: list[Array],
        by_brier: bool = False,
        risks: Array | None = None,
    ) -> tuple[int, dict[str, Any]]:
        """Return the best candidate's position, and results laid out as in ``GridSearchCV``.

        Ties go to the least held-out hinge loss, then to the smallest settings in name order.
        With ``by_brier`` and few classes, the metric is only reported. The candidates, a full grid
        in ascending order, are then ranked by their Brier score averaged with their neighbours',
        which varies less by chance.

        A few rows of very small classes can favour a model that ignores those classes. There the
        candidates' ``risks``, which say how far each is from a safe setting, count against them.
        """
        scores = self._score(held_out)
        defined = ~np.isnan(scores).all(axis=1)  # a scorer of the user's may give NaN
        counted = scores[defined] if defined.any() else np.zeros_like(scores)
        mean = counted.mean(axis=0)
        hinge = self._hinge(held_out).mean(axis=0)
        settings = {name: np.array([c[name] for c in candidates]) for name in candidates[0]}
        merit = mean
        if by_brier and self.rows.n_classes <= _FEW_CLASSES:
            shape = [len(set(values)) for values in settings.values()]
            merit = -uniform_filter(self._brier(held_out).reshape(shape), 3).ravel()
        if risks is not None:
            _, codes = np.unique(self.rows.y, return_inverse=True)
            merit = merit - risks * caution(codes, 0) * (_RISK_ROWS / len(codes)) ** 2
        merit = np.nan_to_num(merit, nan=-np.inf).round(12)
        best = np.lexsort([*reversed(settings.values()), hinge.round(9), -merit])[0]
        return int(best), {
            "params": candidates,
            **{f"param_{name}": values for name, values in settings.items()},
            **{f"split{k}_test_score": split for k, split in enumerate(scores)},
            "mean_test_score": mean if defined.any() else scores[0],
            "std_test_score": counted.std(axis=0),
            "rank_test_score": rankdata(-merit, method="min").astype(np.int32),
            "mean_test_hinge": hinge,
        }

    def pool(self, held_out: list[Array], candidate: int) -> tuple[Array, Array]:
        """Return each row's mean held-out scores, and whether it was ever held out."""
        scores = [split[candidate] for split in held_out]
        return pool_held_out(scores, self.splits, len(self.rows))

    def calibrate(self, held_out: list[Array], candidate: int, fitted: Array | None) -> PlattScaler:
        """Fit Platt scaling to a candidate's held-out scores.

        A class that no split held out is represented by ``fitted``, the final model's scores.
        """
        scores, tested = self.pool(held_out, candidate)
        if fitted is not None:
            untested = ~np.isin(self.rows.y, self.rows.y[tested])
            scores[untested] = fitted[untested]
            tested = tested | untested
        return PlattScaler().fit(scores, self.rows.y, self.rows.weights * tested)

    def _hinge(self, held_out: list[Array]) -> Array:
        """Return the hinge loss by split and candidate."""
        losses = []
        for (_, test), scores in zip(self.splits, held_out, strict=True):
            own = scores[:, np.arange(len(test)), self.rows.y[test]]
            rival = np.full_like(own, -np.inf)
            for k in range(self.rows.n_classes):
                np.maximum(rival, scores[..., k], out=rival, where=self.rows.y[test] != k)
            hinge = np.maximum(1 - (own - rival) / 2, 0)
            losses.append(np.average(hinge, 1, self.rows.weights[test]))
        return np.array(losses)

    def _brier(self, held_out: list[Array]) -> Array:
        """Return each candidate's Brier score over all test rows, after its own Platt scaling."""
        tested = np.concatenate([test for _, test in self.splits])
        proba = np.exp(np.concatenate(self.calibrated(held_out), axis=1))
        errors = proba - np.eye(self.rows.n_classes)[self.rows.y[tested]]
        return np.average((errors**2).sum(axis=2), 1, self.rows.weights[tested])

    def calibrated(self, held_out: list[Array]) -> list[Array]:
        """Return each candidate's held-out log probabilities, after its own Platt scaling."""
        side_by_side = [np.hstack(list(scores)) for scores in held_out]
        pooled, tested = pool_held_out(side_by_side, self.splits, len(self.rows))
        by_candidate = pooled.reshape(len(pooled), -1, self.rows.n_classes).transpose(1, 0, 2)
        slopes, intercepts = fit_platt(by_candidate, self.rows.y, self.rows.weights * tested)
        logits = (slopes[:, None, None] * scores + intercepts[:, None] for scores in held_out)
        return [arrays.safe_log(softmax(values, axis=2)) for values in logits]

    def _score(self, held_out: list[Array]) -> Array:
        """Return the metric by split and candidate.

        F1, AUC and the like need every class. If a test set lacks one, the metric is taken once
        over all test rows, and stands for every split.
        """
        if self.scoring == HINGE:
            return -self._hinge(held_out)
        tests = [test for _, test in self.splits]
        if self.scoring == "neg_log_loss":
            held_out = self.calibrated(held_out)
        n_classes = len(np.unique(self.rows.y))
        complete = all(len(np.unique(self.rows.y[test])) == n_classes for test in tests)
        if complete or self.scoring in ("accuracy", "neg_log_loss"):
            pairs = zip(held_out, tests, strict=True)
            return np.array([self._metric(held_out, *pair) for pair in pairs])
        pooled = self._metric(held_out, np.concatenate(held_out, axis=1), np.concatenate(tests))
        return np.tile(pooled, (len(tests), 1))

    def _metric(self, held_out: list[Array], scores: Array, test: Array) -> Array:
        """Return each candidate's metric on some test rows."""
        codes = self.rows.y[test]
        weights = take(self.score_weights, test)
        if self.scoring == "accuracy":
            return np.average(scores.argmax(axis=2) == codes, 1, weights)
        if self.scoring == "neg_log_loss":
            return np.average(scores[:, np.arange(len(test)), codes], 1, weights)
        if self.scoring == "roc_auc" and self.rows.n_classes == 2 and weights is None:
            return _rank_auc(scores[..., 1], codes == 1)
        scorer = _quiet_scorer(self.scoring)
        X, y = self.rows.X[test], self.rows.labels[test]
        options = {} if weights is None else {"sample_weight": weights}
        results = []
        by_labels: dict[bytes, float] = {}  # many candidates predict the same labels
        for k, candidate in enumerate(scores):
            key = candidate.argmax(axis=1).tobytes()
            calibrate = partial(self.calibrate, held_out, k, None)
            replay = _Replay(self.rows.classes, candidate, calibrate)
            with config_context(enable_metadata_routing=False):
                value = by_labels[key] if key in by_labels else scorer(replay, X, y, **options)
            results.append(value)
            if not replay.read_scores:
                by_labels[key] = value
        return np.array(results, dtype=float)


def _quiet_scorer(scoring: Any) -> Any:
    """Return the scorer. A grid's far corners predict one class, which precision remarks on.

    Filtering that warning would not be safe in threads.
    """
    if isinstance(scoring, str) and scoring.startswith("precision"):
        average = scoring.partition("_")[2] or "binary"
        return make_scorer(precision_score, average=average, zero_division=0)
    return get_scorer(scoring)


def _rank_auc(scores: Array, positive: Array) -> Array:
    """Return each row's area under the ROC curve, by the Mann-Whitney statistic."""
    n_positive = positive.sum()
    n_negative = (~positive).sum()
    if not (n_positive and n_negative):
        return np.full(len(scores), np.nan)
    wins = rankdata(scores, axis=1)[:, positive].sum(axis=1) - n_positive * (n_positive + 1) / 2
    return wins / (n_positive * n_negative)


class _Replay(ClassifierMixin, BaseEstimator):
    """Shows a scorer the stored predictions of one candidate on one split."""

    def __init__(self, classes: Any, scores: Array, calibrate: Callable[[], PlattScaler]) -> None:
        self.classes = self.classes_ = classes
        self.scores = scores
        self.calibrate = calibrate
        self.read_scores = False

    def predict(self, X: Array) -> Array:
        return self.classes_[self.scores.argmax(axis=1)]

    def decision_function(self, X: Array) -> Array:
        self.read_scores = True
        return self.scores[:, 1] if len(self.classes_) == 2 else self.scores

    def predict_proba(self, X: Array) -> Array:
        self.read_scores = True
        return self.calibrate().predict_proba(self.scores)
