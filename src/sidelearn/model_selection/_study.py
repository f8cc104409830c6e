"""The core of every comparison: several variants of a fit, scored on the same splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sidelearn._checks.features import take_rows
from sidelearn._checks.parameters import check_classifier, check_option, check_regressor
from sidelearn._checks.privileged import column_names
from sidelearn._checks.targets import as_columns
from sidelearn._core.base import Estimator
from sidelearn._core.children import draw_seed, seeded_clone
from sidelearn._core.held_out import pool_held_out
from sidelearn._core.nesting import privileged_parts
from sidelearn._core.probabilities import proba_by_class
from sidelearn._core.reader import read_rows
from sidelearn._core.rows import Rows
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn.model_selection._arms import TestedArm, final_estimator, fit_arm, training_part
from sidelearn.model_selection._columns import drop_columns, empty_columns, shuffle_columns
from sidelearn.model_selection._metrics import name_metrics, row_metric
from sidelearn.model_selection._splits import outer_splits
from sidelearn.model_selection._statistics import RowScores


@dataclass(frozen=True)
class Variant:
    """An estimator, and what it gets of the training rows."""

    estimator: Any
    privileged: Literal["none", "true", "shuffled", "appended"] = "none"
    unlabeled: bool = True
    left_out: Sequence[int] = ()  # columns of X_priv
    is_baseline: bool = False


class Trial(NamedTuple):
    """What one variant did on one split. A metric has a value for each test row, or one for all."""

    scores: dict[str, Array]
    predictions: Array
    transfer_scores: dict[str, float]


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
        *,
        X_priv: Data,
        cv: Any,
        scoring: Any,
        groups: Data,
        test: str,
        random_state: Seed,
    ) -> Self:
        check_option(test, "test", ("auto", "rows", "splits"))
        metrics = name_metrics(scoring)
        rows = read_rows(
            X,
            y,
            target="labels" if is_classifier(estimator) else "value",
            X_priv=X_priv,
            groups=groups,
            form="raw",
            allow_unlabeled=True,
            unlabeled=_marker(final_estimator(estimator)),
        )
        for k in empty_columns(rows.X_priv):
            name = column_names(rows.X_priv)[k]
            raise ValueError(f"Column {name!r} of X_priv has no value. Drop it.")
        for name, metric in metrics.items():
            if test == "rows" and row_metric(metric, rows.n_classes) is None:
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
            (name, variant, self.rows, *split, self.metrics, seed)
            for split, seed in zip(splits, seeds, strict=True)
            for name, variant in variants.items()
        ]
        trials = parallel_map(_try, tasks, n_jobs=n_jobs, verbose=verbose, label="Comparing")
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
        means = {name: np.array([v.mean() for v in found]) for name, found in values.items()}
        if not np.isfinite(list(means.values())).all():
            raise ValueError(
                f"scoring ({metric}) is undefined on a test set, as AUC is where one class is "
                "absent. Use fewer folds in cv, or another metric."
            )
        labeled = self.rows.labeled
        ratio = float(np.mean([len(test) / labeled[train].sum() for train, test in splits]))
        row_scores = None
        if self.test != "splits" and row_metric(self.metrics[metric], self.rows.n_classes):
            tests = [test for _, test in splits]
            tested = np.concatenate(tests)
            row_scores = RowScores(
                {name: np.concatenate(found) for name, found in values.items()},
                splits=np.repeat(np.arange(len(tests)), list(map(len, tests))),
                units=self._units()[tested],
            )
        return {"scores": means, "test_to_train": ratio, "metric": metric, "row_scores": row_scores}

    def _units(self) -> Array:
        """Return for each labelled row what it is not independent of: its group, or its copies."""
        labeled = self.rows.labeled
        units = np.arange(len(labeled))
        if (shared := self.rows[labeled].units()) is not None:
            units[labeled] = shared
        return units

    def held_out(self, trials: dict[str, list[Trial]]) -> dict[str, Any]:
        """Return each variant's mean prediction of each row, and the truth to hold it against."""
        predictions = {}
        for name, found in trials.items():
            by_split = [trial.predictions for trial in found]
            pooled, tested = pool_held_out(by_split, self.splits, len(self.rows))
            pooled[~tested] = np.nan
            predictions[name] = pooled[:, 0] if self.rows.classes is None else pooled
        truth = self.rows.labels_with_gaps.copy()
        return {"predictions": predictions, "y": truth, "classes": self.rows.classes}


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
    check = check_classifier if is_classifier(estimator) else check_regressor
    for name, baseline in baselines.items():
        if name in variants:
            raise ValueError(f"baselines uses the name {name!r}, which is an arm's. Rename it.")
        check(baseline, f"{name!r} in baselines")
    return variants | {
        name: Variant(model, unlabeled=False, is_baseline=True) for name, model in baselines.items()
    }


def _marker(estimator: Any) -> Any:
    """Return what marks an unlabelled row besides a missing label, as the estimator has it."""
    if isinstance(estimator, Estimator):
        return getattr(estimator, "unlabeled", np.nan)
    return np.nan if privileged_parts(estimator) else "auto"


def _try(
    name: str,
    variant: Variant,
    rows: Rows,
    train: Array,
    test: Array,
    metrics: dict[str, Any],
    seed: int,
) -> Trial:
    model = seeded_clone(variant.estimator, seed)
    talkative = [key for key in model.get_params() if key.split("__")[-1] == "verbose"]
    model.set_params(**dict.fromkeys(talkative, False))
    training = _training_rows(variant, rows, train, np.random.RandomState(seed))
    tested = rows[test]
    with config_context(enable_metadata_routing=False):
        try:
            fitted = fit_arm(model, training, variant.privileged == "appended")
        except (TypeError, ValueError) as error:
            error.add_note(f"This happened while fitting {name!r}.")
            raise
        arm = TestedArm(fitted, tested)
        scores = {
            key: np.atleast_1d(
                (row_metric(metric, rows.n_classes) or get_scorer(metric))(
                    arm, tested.X, tested.labels
                )
            )
            for key, metric in metrics.items()
        }
        return Trial(scores, _predict(arm, tested), getattr(fitted.final, "transfer_scores_", {}))


def _training_rows(variant: Variant, rows: Rows, train: Array, rng: np.random.RandomState) -> Rows:
    rows = training_part(rows, train if variant.unlabeled else train[rows.labeled[train]])
    # Another library's semi-supervised classifier reads -1 as unlabelled, in either arm.
    rows = replace(rows, header=replace(rows.header, marker=None if variant.is_baseline else -1))
    if variant.privileged == "none":
        return rows.with_features(rows.X)
    # Labelled and unlabelled rows often differ in which cells were measured, so they do not mix.
    order = np.arange(len(rows))
    for members in (rows.labeled, ~rows.labeled):
        order[members] = rng.permutation(order[members])
    if variant.privileged == "shuffled":
        return replace(rows, X_priv=take_rows(rows.X_priv, order))
    if not variant.left_out:
        return rows
    parts = privileged_parts(variant.estimator)
    if any(getattr(part, "priv_transformer", None) is not None for part in parts):
        # A transformer may ask for its columns by name or position.
        return replace(rows, X_priv=shuffle_columns(rows.X_priv, variant.left_out, order))
    return replace(rows, X_priv=drop_columns(rows.X_priv, variant.left_out))


def _predict(arm: TestedArm, rows: Rows) -> Array:
    """Return one column of targets, or each class's probability: 0 or 1 from a mere label."""
    if rows.classes is None:
        return as_columns(np.asarray(arm.predict(rows.X), dtype=np.float64))
    if hasattr(arm, "predict_proba"):
        return proba_by_class(arm, rows.X, rows.classes)
    return (arm.predict(rows.X)[:, None] == rows.classes).astype(float)
