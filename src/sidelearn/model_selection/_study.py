"""The core of every comparison: several variants of a fit, scored on the same splits."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._core.base import Estimator
from sidelearn._data.columns import as_raw_table, split_columns
from sidelearn._data.encoder import TableEncoder, choose_reader, with_id_groups
from sidelearn._data.held_out import pool_held_out
from sidelearn._data.labels import take
from sidelearn._data.parameters import check_option, draw_seed, privileged_parts
from sidelearn._data.privileged import column_names
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.splits import check_cv
from sidelearn._learners.markers import check_minus_one
from sidelearn._runtime import parallel_map
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.model_selection._arms import Variant, final_estimator
from sidelearn.model_selection._columns import empty_columns
from sidelearn.model_selection._metrics import name_metrics, row_metric, target_of
from sidelearn.model_selection._splits import outer_splits
from sidelearn.model_selection._statistics import RowScores
from sidelearn.model_selection._trial import Trial, run_trial
from sidelearn.synergy._synergy import Synergy

_MIN_ROWS_FOR_R2 = 10  # in a test set; the variance of fewer can be next to nothing
_EVEN_ENOUGH = 0.75  # the least test set as a share of the largest, for all splits to count alike


@dataclass
class Study:
    """The checked arguments of a comparison."""

    rows: Rows
    splits: Splits
    metrics: dict[str, Any]
    test: str
    rng: np.random.RandomState

    @classmethod
    def plan(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        cv: Any,
        scoring: Any,
        test: str,
        random_state: Seed,
        **by_row: Data,
    ) -> Self:
        """Check the arguments. ``by_row`` are ``X_priv``, ``sample_weight`` and ``groups``."""
        check_option(test, "test", ("auto", "rows", "splits"))
        target = target_of(estimator, _marker(final_estimator(estimator)))
        metrics = name_metrics(scoring, target)
        rows = read_rows(X, y, target=target, form="raw", **by_row)
        is_synergy = isinstance(final_estimator(estimator), Synergy)
        if is_synergy and hasattr(rows.X, "columns") and isinstance(check_cv(cv), int):
            rows = with_id_groups(rows, list(map(choose_reader, split_columns(rows.X, "X"))))
        if len(np.shape(rows.X)) == 2:  # a pipeline may take texts or images
            check_minus_one(rows, _as_numbers)
        known = rows.labeled & (rows.weights > 0)
        target.settle(rows.y[known], rows.weights[known])
        if empty := empty_columns(rows.X_priv):
            name = column_names(rows.X_priv)[empty[0]]
            raise ValueError(f"Column {name!r} of X_priv has no value. Drop it.")
        for name, metric in metrics.items():
            if test == "rows" and row_metric(metric, rows.target) is None:
                raise ValueError(
                    f'test="rows" needs a metric that is a mean over rows, and {name!r} is none. '
                    'Use test="auto", which tests it by split.'
                )
        rng = check_random_state(random_state)
        return cls(rows, outer_splits(cv, rows, rng), metrics, test, rng)

    def run(
        self, variants: dict[str, Variant], splits: Splits, n_jobs: int | None, verbose: int
    ) -> dict[str, list[Trial]]:
        """Return by variant its trial on each split. On one split, all have the same seed."""
        for name, variant in variants.items():
            self._check(name, variant)
        seeds = [draw_seed(self.rng) for _ in splits]
        tasks = [
            (name, *split, seed)
            for split, seed in zip(splits, seeds, strict=True)
            for name in variants
        ]
        shared = (variants, self.rows, self.metrics)
        trials = parallel_map(
            run_trial, tasks, n_jobs=n_jobs, verbose=verbose, label="Comparing", shared=shared
        )
        return {name: trials[k :: len(variants)] for k, name in enumerate(variants)}

    def _check(self, name: str, variant: Variant) -> None:
        final = final_estimator(variant.estimator)
        gets_unlabeled = variant.unlabeled and not self.rows.labeled.all()
        is_wrapper = any(part is not final for part in privileged_parts(final)[:1])
        refuses = is_wrapper or (isinstance(final, Estimator) and not final._takes_unlabeled)
        if gets_unlabeled and refuses:
            raise ValueError(
                f"y has unlabelled rows, which {type(final).__name__} cannot learn from. Drop "
                "them, or pass an estimator that can, such as Synergy."
            )
        for metric in self.metrics.values():
            if metric in ("neg_brier_score", "neg_log_loss") and not hasattr(
                variant.estimator, "predict_proba"
            ):
                raise ValueError(
                    f"The estimator of {name!r} has no predict_proba, which {metric} needs. Wrap "
                    "it in CalibratedClassifierCV, or pass another scoring."
                )

    def scores(self, trials: dict[str, list[Trial]], splits: Splits, metric: str) -> dict[str, Any]:
        """Return the fields of a `PairedScores` for one metric."""
        values = {name: [t.scores[metric] for t in found] for name, found in trials.items()}
        sizes = np.array([len(test) for _, test in splits])
        if self.metrics[metric] == "r2" and sizes.min() < _MIN_ROWS_FOR_R2:
            values = {name: self._pooled_r2(found, splits) for name, found in trials.items()}
        means = {name: self._means(found, splits) for name, found in values.items()}
        if not np.isfinite(list(means.values())).all():
            raise ValueError(
                f"scoring ({metric}) is undefined on a test set, as AUC is where one class is "
                "absent. Use fewer folds in cv, or another metric."
            )
        labeled = self.rows.labeled
        ratio = float(np.mean([len(test) / labeled[train].sum() for train, test in splits]))
        row_scores = None
        if self.test != "splits" and row_metric(self.metrics[metric], self.rows.target):
            row_scores = self._row_scores(values, splits)
        totals = np.array([self.rows.weights[test].sum() for _, test in splits])
        shares = totals / totals.sum() if totals.min() < _EVEN_ENOUGH * totals.max() else None
        fields = {"scores": means, "test_to_train": ratio, "metric": metric}
        return fields | {"row_scores": row_scores, "shares": shares}

    def _means(self, values: list[Array], splits: Splits) -> Array:
        weights = (self.rows.weights[test] for _, test in splits)
        pairs = zip(values, weights, strict=True)
        return np.array([v[0] if len(v) == 1 else np.average(v, weights=w) for v, w in pairs])

    def _row_scores(self, values: dict[str, list[Array]], splits: Splits) -> RowScores:
        tests = [test for _, test in splits]
        tested = np.concatenate(tests)
        return RowScores(
            {name: np.concatenate(found) for name, found in values.items()},
            splits=np.repeat(np.arange(len(tests)), list(map(len, tests))),
            units=self._units()[tested],
            rows=tested if self.rows.sources is None else self.rows.sources[tested],
            weights=take(self.rows.sample_weight, tested),
        )

    def _pooled_r2(self, trials: list[Trial], splits: Splits) -> list[Array]:
        """Return the rows' R² against the variance of all tested rows, not of their own few."""
        y = self.rows.y
        tested = np.concatenate([test for _, test in splits])
        variance = np.cov(y[tested], aweights=self.rows.weights[tested], bias=True) or np.nan
        pairs = zip(trials, splits, strict=True)
        return [1 - (t.predictions[:, 0] - y[test]) ** 2 / variance for t, (_, test) in pairs]

    def _units(self) -> Array:
        """Return for each labelled row what it is not independent of: its group, or its copies."""
        labeled = self.rows.labeled
        units = np.arange(len(labeled))
        if (shared := self.rows[labeled].groups_or_copies()) is not None:
            units[labeled] = shared
        return units

    def held_out(self, trials: dict[str, list[Trial]]) -> dict[str, Any]:
        """Return each variant's mean prediction of each row, and the truth to hold it against."""
        predictions = {}
        for name, found in trials.items():
            by_split = [trial.predictions for trial in found]
            pooled, tested = pool_held_out(by_split, self.splits, len(self.rows))
            pooled[~tested] = np.nan
            pooled = self.rows.by_given_row(pooled)
            predictions[name] = pooled[:, 0] if pooled.shape[1] == 1 else pooled
        truth = self.rows.by_given_row(self.rows.labels_with_gaps).copy()
        fields = {"predictions": predictions, "y": truth, "classes": self.rows.classes}
        return fields | {"_predicted": self.rows.target, "_losses": self._losses(trials)}

    def _losses(self, trials: dict[str, list[Trial]]) -> RowScores:
        """Return the rows' negated losses, for the arms whose answers have one."""
        target, y = self.rows.target, self.rows.y
        values = {
            name: [
                -target.losses(trial.predictions, y[test])
                for trial, (_, test) in zip(found, self.splits, strict=True)
            ]
            for name, found in trials.items()
            if target.is_complete(found[0].predictions)
        }
        return self._row_scores(values, self.splits)


def require_privileged(estimator: Any, X_priv: Data) -> None:
    final = final_estimator(estimator)
    if not (hasattr(final, "get_params") and privileged_parts(final)):
        raise ValueError(
            "estimator must be a sidelearn LUPI estimator, such as SynergyClassifier(), or another "
            f"whose fit takes X_priv, or wrap one; but it ends in {final!r}."
        )
    if X_priv is None:
        raise ValueError(
            "X_priv is None, so there is nothing to compare. Pass the privileged features."
        )


def with_baselines(
    variants: dict[str, Variant], baselines: Any, estimator: Any
) -> dict[str, Variant]:
    """Add the user's baselines, which learn from the labelled rows of ``X`` alone."""
    baselines = {} if baselines is None else baselines
    if not (isinstance(baselines, Mapping) and all(isinstance(name, str) for name in baselines)):
        raise ValueError(
            'baselines must be a dict of name to estimator, such as {"forest": '
            f"RandomForestClassifier()}}, not {baselines!r}."
        )
    for name, baseline in baselines.items():
        if name in variants:
            raise ValueError(f"baselines uses the name {name!r}, which is an arm's. Rename it.")
        target_of(estimator).check_estimator(baseline, f"{name!r} in baselines")
    return variants | {
        name: Variant(model, unlabeled=False, is_baseline=True) for name, model in baselines.items()
    }


def _as_numbers(X: Data) -> Array:
    with warnings.catch_warnings(action="ignore"):  # the estimator may read the columns otherwise
        return TableEncoder().fit(as_raw_table(X)).transform(X)


def _marker(estimator: Any) -> Any:
    """Return what marks an unlabelled row besides a missing label, as the estimator has it."""
    readers = [estimator] if isinstance(estimator, Estimator) else privileged_parts(estimator)
    return getattr(readers[0], "unlabeled", np.nan) if readers else "auto"
