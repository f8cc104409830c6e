"""Choice among candidate settings, from the class scores that each gave held-out rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sidelearn._base import safe_log
from sidelearn._platt import PlattScaler
from sidelearn._splits import check_cv, inner_splits, restrict_cv, subsample
from sidelearn._targets import LabeledRows, take
from sidelearn._typing import Array, Splits


def check_scoring(scoring: Any) -> Any:
    """Return the scorer for one metric, or None for the estimator's default."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one metric's name or a scorer, not {scoring!r}.")
    return get_scorer(scoring)


def list_candidates(grids: dict[str, Array]) -> list[dict[str, float]]:
    """Return every combination of the grids, the last name varying fastest."""
    values = product(*(grid.tolist() for grid in grids.values()))
    return [dict(zip(grids, combination, strict=True)) for combination in values]


@dataclass
class Search:
    """The rows, splits and metric on which a classifier's settings are compared.

    Held-out scores are lists with one (candidates, test rows, classes) array per split.
    """

    rows: Array  # positions in the data given to fit; the other fields hold these rows only
    X: Array
    classes: Array
    codes: Array
    weights: Array  # sample weight times class weight
    score_weights: Array | None
    splits: Splits
    scoring: Any

    @classmethod
    def plan(
        cls,
        owner: Any,
        data: LabeledRows,
        max_rows: int,
        *,
        cv: Any = None,
        default_scoring: str = "accuracy",
    ) -> Self:
        """Split the rows of positive weight, or a sample of about ``max_rows`` of them.

        The classifier ``owner`` supplies ``classes_``, ``cv``, ``scoring`` and ``random_state``.
        """
        X, codes, weights, sample_weight, groups = data
        classes, scoring, seed = owner.classes_, owner.scoring, owner.random_state
        check_scoring(scoring)
        rng = check_random_state(0 if seed is None else seed)
        rows, kept_weights = subsample(codes, weights, max_rows, rng)
        cv = restrict_cv(check_cv(owner.cv if cv is None else cv), rows, len(X))
        splits = inner_splits(cv, X[rows], codes[rows], take(groups, rows))
        correction = kept_weights / weights[rows]
        if scoring is None:
            scoring, sample_weight = default_scoring, kept_weights
        elif sample_weight is not None:
            sample_weight = sample_weight[rows] * correction
        elif np.ptp(correction) > 0.05:
            sample_weight = correction
        return cls(
            rows, X[rows], classes, codes[rows], kept_weights, sample_weight, splits, scoring
        )

    def choose(
        self, candidates: list[dict[str, float]], held_out: list[Array]
    ) -> tuple[int, dict[str, Any]]:
        """Return the best candidate's position, and results laid out as in ``GridSearchCV``.

        Ties go to the least held-out hinge loss, then to the smallest settings in name order.
        """
        scores = self._score(held_out)
        defined = ~np.isnan(scores).all(axis=1)  # AUC is undefined on a fold of one class
        counted = scores[defined] if defined.any() else np.zeros_like(scores)
        mean, hinge = counted.mean(axis=0), self._hinge(held_out)
        merit = np.nan_to_num(mean, nan=-np.inf).round(12)
        settings = {name: np.array([c[name] for c in candidates]) for name in candidates[0]}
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
        totals, counts = np.zeros((len(self.codes), len(self.classes))), np.zeros(len(self.codes))
        for (_, test), scores in zip(self.splits, held_out, strict=True):
            totals[test] += scores[candidate]
            counts[test] += 1
        return totals / np.maximum(counts, 1)[:, None], counts > 0

    def calibrate(self, held_out: list[Array], candidate: int, fitted: Array | None) -> PlattScaler:
        """Fit Platt scaling to a candidate's held-out scores.

        A class that no split held out is represented by ``fitted``, the final model's scores.
        """
        scores, tested = self.pool(held_out, candidate)
        if fitted is not None:
            untested = ~np.isin(self.codes, self.codes[tested])
            scores[untested], tested = fitted[untested], tested | untested
        return PlattScaler().fit(scores, self.codes, self.weights * tested)

    def _hinge(self, held_out: list[Array]) -> Array:
        losses = []
        for (_, test), scores in zip(self.splits, held_out, strict=True):
            own = scores[:, np.arange(len(test)), self.codes[test]]
            rival = np.full_like(own, -np.inf)
            for k in range(len(self.classes)):
                np.maximum(rival, scores[..., k], out=rival, where=self.codes[test] != k)
            losses.append(np.average(np.maximum(1 - (own - rival) / 2, 0), 1, self.weights[test]))
        return np.mean(losses, axis=0)

    def _score(self, held_out: list[Array]) -> Array:
        """Return the metric by split and candidate."""
        results = []
        if self.scoring == "neg_log_loss":
            scalers = [self.calibrate(held_out, k, None) for k in range(len(held_out[0]))]
        for (_, test), scores in zip(self.splits, held_out, strict=True):
            codes, weights = self.codes[test], take(self.score_weights, test)
            if self.scoring == "accuracy":
                results.append(np.average(scores.argmax(axis=2) == codes, 1, weights))
            elif self.scoring == "neg_log_loss":
                proba = np.array(list(map(PlattScaler.predict_proba, scalers, scores)))
                results.append(
                    np.average(safe_log(proba[:, np.arange(len(test)), codes]), 1, weights)
                )
            elif self.scoring == "roc_auc" and len(self.classes) == 2 and weights is None:
                results.append(_rank_auc(scores[..., 1], codes == 1))
            else:
                results.append(self._call_scorer(held_out, scores, test, weights))
        return np.array(results)

    def _call_scorer(
        self, held_out: list[Array], scores: Array, test: Array, weights: Array | None
    ) -> Array:
        scorer, X, y = get_scorer(self.scoring), self.X[test], self.classes[self.codes[test]]
        options = {} if weights is None else {"sample_weight": weights}
        results, by_labels = np.empty(len(scores)), dict[bytes, float]()
        with warnings.catch_warnings():
            # A grid's far corners predict one class, which many metrics remark on.
            warnings.simplefilter("ignore", UserWarning)
            for k, candidate in enumerate(scores):
                key = candidate.argmax(axis=1).tobytes()
                if key in by_labels:
                    results[k] = by_labels[key]
                    continue
                replay = _Replay(
                    self.classes, candidate, partial(self.calibrate, held_out, k, None)
                )
                with config_context(enable_metadata_routing=False):
                    results[k] = scorer(replay, X, y, **options)
                if not replay.read_scores:
                    by_labels[key] = results[k]
        return results


def _rank_auc(scores: Array, positive: Array) -> Array:
    """Return each row's area under the ROC curve, by the Mann-Whitney statistic."""
    n_positive, n_negative = positive.sum(), (~positive).sum()
    if not (n_positive and n_negative):
        return np.full(len(scores), np.nan)
    wins = rankdata(scores, axis=1)[:, positive].sum(axis=1) - n_positive * (n_positive + 1) / 2
    return wins / (n_positive * n_negative)


class _Replay(ClassifierMixin, BaseEstimator):
    """Shows a scorer the stored answers of one candidate on one split."""

    def __init__(self, classes: Array, scores: Array, calibrate: Callable[[], PlattScaler]) -> None:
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
