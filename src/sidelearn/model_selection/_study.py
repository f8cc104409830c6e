"""The core of every comparison: several variants of a fit, scored on the same splits.

A variant is called an arm, as in a clinical trial. `read_study_rows` checks the data, `Study`
draws the splits, and `Study.run` trains and tests each arm on each of them. Only labelled rows are
tested, and the unlabelled ones join the training sets.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sidelearn._base.held_out import fold_groups, pool_held_out, with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import nested_estimators
from sidelearn._meta.raw_tables import read_raw_rows, target_for
from sidelearn._meta.searches import add_unlabeled
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import take
from sidelearn._splitting.splits import check_cv, deal_folds, folds_as_splits, restrict_cv
from sidelearn._targets.base import Target
from sidelearn._targets.censoring import CENSORING_SCORES
from sidelearn._targets.survival import Survival
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation import parameters
from sidelearn._validation.features import as_raw_table
from sidelearn.exceptions import TableWarning
from sidelearn.model_selection._arms import Arm
from sidelearn.model_selection._statistics import PairedScores, RowScores
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.synergy._survival import SynergySurvival

_DEFAULT_REPEATS = 3  # of five folds, so that the verdict depends less on one division of the rows
_MIN_ROWS_FOR_R2 = 10  # in a test set; the variance of fewer can be next to nothing
_EVEN_ENOUGH = 0.75  # the least test set as a share of the largest, for all splits to count alike


class Trial(NamedTuple):
    """What one arm did on one split. A metric has a value for each test row, or one for all."""

    train: Array
    test: Array
    scores: dict[str, Array]
    predictions: Array
    transfer_scores: dict[str, float]


Trials: TypeAlias = dict[str, list[Trial]]  # by arm, and then by split


class Study:
    """The rows, splits and metrics that all arms of a comparison share.

    Attributes
    ----------
    metrics : dict
        By name, a metric's name or a scorer.
    tested_by_row : list of str
        The names of the metrics whose intervals come from each row's score.
    splits : list of (train, test)
    tested : ndarray
        The test rows of all splits, one split after the other.
    """

    def __init__(
        self,
        rows: Rows,
        *,
        cv: Any,
        scoring: Any,
        test: str,
        random_state: Seed,
    ) -> None:
        parameters.check_option(test, "test", ("auto", "rows", "splits"))
        self.rows = rows
        self.metrics = _name_metrics(scoring, rows.target)
        self.tested_by_row = _metrics_tested_by_row(self.metrics, rows.target, test)

        self.rng = check_random_state(random_state)
        self.splits = _without_weightless_rows(_outer_splits(cv, rows, self.rng), rows)

        needs_spread = len(self.tested_by_row) < len(self.metrics)
        if not self.splits or (needs_spread and len(self.splits) < 2):
            raise ValueError(
                "cv gives at most one split, which shows no spread. Use more, or only metrics that "
                "are tested by row, such as the default."
            )
        self.tested = np.concatenate([held_out for _, held_out in self.splits])

    def run(
        self,
        arms: dict[str, Arm],
        splits: Splits,
        *,
        n_jobs: int | None,
        verbose: int,
    ) -> Trials:
        """Train and test each arm on each split. On one split, all arms have the same seed.

        ``splits`` are the study's own, or repeats of them with fewer training rows.
        """
        for name, arm in arms.items():
            arm.check_rows(self.rows)
            self._check_metrics(name, arm)

        tasks = []
        for train, test in splits:
            seed = parameters.draw_seed(self.rng)
            tasks += [(name, train, test, seed) for name in arms]

        trials = parallel_map(self._trial, tasks, n_jobs, verbose, "Comparing", shared=(arms,))
        return {name: trials[k :: len(arms)] for k, name in enumerate(arms)}

    def _check_metrics(self, name: str, arm: Arm) -> None:
        if hasattr(arm.estimator, "predict_proba"):
            return

        for metric in self.metrics.values():
            if metric in ("neg_brier_score", "neg_log_loss"):
                raise ValueError(
                    f"The estimator of {name!r} has no predict_proba, which {metric} needs. Wrap "
                    "it in CalibratedClassifierCV, or pass another scoring."
                )

    def _trial(
        self,
        arms: dict[str, Arm],
        name: str,
        train: Array,
        test: Array,
        seed: int,
    ) -> Trial:
        held_out = self.rows[test]
        try:
            fitted = arms[name].fit(self.rows, train, held_out, seed)
        except (TypeError, ValueError) as error:
            error.add_note(f"This happened while fitting {name!r}.")
            raise

        # The scorers get the weights whether or not the user has requested them.
        with config_context(enable_metadata_routing=False):
            scores = {
                key: self._score(metric, fitted.model, held_out)
                for key, metric in self.metrics.items()
            }
            predictions = self.rows.target.predictions_of(fitted.model, held_out.X)
        return Trial(train, test, scores, predictions, fitted.transfer_scores)

    def _score(self, metric: Any, model: Any, test: Rows) -> Array:
        """Return a model's score on each test row, or one score for all."""
        if metric == "r2" and min(len(rows) for _, rows in self.splits) < _MIN_ROWS_FOR_R2:
            return self._pooled_r2(model, test)

        target = self.rows.target
        own_metrics = target.row_metrics | target.split_metrics
        if isinstance(metric, str) and metric in own_metrics:
            y = test.labels if target.has_scikit_learn_metrics else test.y
            return own_metrics[metric](model, test.X, y, test.sample_weight)

        scorer = get_scorer(metric)
        if test.sample_weight is None:
            score = scorer(model, test.X, test.labels)
        else:
            score = scorer(model, test.X, test.labels, sample_weight=test.sample_weight)
        return np.atleast_1d(score)

    def _pooled_r2(self, model: Any, test: Rows) -> Array:
        """Return each row's R², in which the variance is that of the test rows of all splits."""
        variance = np.cov(
            self.rows.y[self.tested],
            aweights=self.rows.weights[self.tested],
            bias=True,
        )
        if variance == 0:
            return np.full(len(test), np.nan)

        errors = np.ravel(model.predict(test.X)) - test.y
        return 1 - errors**2 / variance

    def paired_scores(self, trials: Trials, metric: str) -> PairedScores:
        """Return the arms' scores under one metric, given their trial on each split."""
        means = {
            arm: np.array([self._mean_score(trial, metric) for trial in by_split])
            for arm, by_split in trials.items()
        }
        if not np.isfinite(list(means.values())).all():
            raise ValueError(
                f"scoring ({metric}) is undefined on a test set, as AUC is where one class is "
                "absent. Use fewer folds in cv, or another metric."
            )

        labeled = self.rows.labeled
        of_first_arm = next(iter(trials.values()))
        ratios = [len(trial.test) / labeled[trial.train].sum() for trial in of_first_arm]
        paired = PairedScores(means, float(np.mean(ratios)), metric)

        if metric in self.tested_by_row:
            scores = {
                arm: [trial.scores[metric] for trial in by_split]
                for arm, by_split in trials.items()
            }
            paired.row_scores = self._row_scores(scores)

        weights = self.rows.weights
        totals = np.array([weights[test].sum() for _, test in self.splits])
        if totals.min() < _EVEN_ENOUGH * totals.max():
            paired.shares = totals / totals.sum()
        return paired

    def _mean_score(self, trial: Trial, metric: str) -> float:
        scores = trial.scores[metric]
        if len(scores) == 1:
            return scores[0]
        return np.average(scores, weights=self.rows.weights[trial.test])

    def losses(self, trials: Trials) -> RowScores:
        """Return each test row's negated loss, for the arms whose predictions have one."""
        target = self.rows.target
        scores = {}
        for arm, by_split in trials.items():
            if target.is_complete(by_split[0].predictions):
                scores[arm] = [
                    -target.losses(trial.predictions, self.rows.y[trial.test]) for trial in by_split
                ]
        return self._row_scores(scores)

    def _row_scores(self, scores: dict[str, list[Array]]) -> RowScores:
        rows = self.rows
        values = {arm: np.concatenate(by_split) for arm, by_split in scores.items()}

        sizes = [len(test) for _, test in self.splits]
        split_numbers = np.repeat(np.arange(len(sizes)), sizes)

        groups = np.zeros(len(rows), dtype=np.intp)
        groups[rows.labeled] = rows[rows.labeled].group_codes()

        given_rows = self.tested
        if rows.sources is not None:
            given_rows = rows.sources[self.tested]

        weights = take(rows.sample_weight, self.tested)
        return RowScores(values, split_numbers, groups[self.tested], given_rows, weights)

    def mean_predictions(self, trials: list[Trial]) -> Array:
        """Return one arm's mean held-out prediction of each row, or NaN if it was never tested."""
        by_split = [trial.predictions for trial in trials]
        pooled, tested = pool_held_out(by_split, self.splits, len(self.rows))
        pooled[~tested] = np.nan

        if pooled.shape[1] == 1:
            pooled = pooled[:, 0]
        return self.rows.by_given_row(pooled)


# The data


def read_study_rows(
    estimator: Any,
    X: Data,
    y: Data,
    X_priv: Data,
    sample_weight: Data,
    groups: Data,
    cv: Any,
) -> Rows:
    """Check the data of a comparison. Tables stay raw, for each arm to read in its own way."""
    target: Target
    if any(isinstance(part, SynergySurvival) for part in nested_estimators(estimator)):
        target = Survival()
    else:
        target = target_for(estimator, y)

    rows = read_raw_rows(
        estimator,
        X,
        y,
        target=target,
        X_priv=X_priv,
        sample_weight=sample_weight,
        groups=groups,
        cv=cv,
        keep_cv=False,
    )

    # The loss needs each row's chance of being censored, which may depend on X.
    if isinstance(target, Survival) and len(np.shape(rows.X)) == 2:
        y = target.with_features(rows.y, _as_numbers(rows.X), rows.weights)
        rows = replace(rows, y=y)
        target.censoring_by_row = rows.by_given_row(y[:, CENSORING_SCORES])
    return rows


def _as_numbers(X: Data) -> Array:
    # The estimator may read the columns otherwise, and gives its own warnings.
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        return TableEncoding().fit(as_raw_table(X)).transform(X)


# The metrics


def _name_metrics(scoring: Any, target: Target) -> dict[str, Any]:
    """Return the ``scoring`` argument as a dict of name to a metric's name or a scorer."""
    if isinstance(scoring, set):
        raise ValueError("scoring is a set. Pass a list: its first metric decides the verdict.")

    if isinstance(scoring, str):
        metrics = {scoring: scoring}
    elif isinstance(scoring, list | tuple):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("scoring lists a scorer. Pass a dict of name to scorer.")
        metrics = {name: name for name in scoring}
    elif isinstance(scoring, Mapping):
        metrics = {str(name): metric for name, metric in scoring.items()}
    else:
        metrics = {"score": scoring}

    if not metrics:
        raise ValueError("scoring is empty. Name at least one metric, or pass None.")

    for metric in metrics.values():
        if isinstance(metric, str) and not target.has_scikit_learn_metrics:
            parameters.check_option(metric, "scoring", [*target.row_metrics, *target.split_metrics])
        elif parameters.check_scoring(metric) is None:
            raise ValueError("scoring has None for a metric. Give its name, or a scorer.")
    return metrics


def _metrics_tested_by_row(metrics: dict[str, Any], target: Target, test: str) -> list[str]:
    if test == "splits":
        return []

    names = []
    for name, metric in metrics.items():
        if isinstance(metric, str) and metric in target.row_metrics:
            names.append(name)
        elif test == "rows":
            raise ValueError(
                f'test="rows" needs a metric that is a mean over rows, and {name!r} is none. '
                'Use test="auto", which tests it by split.'
            )
    return names


# The splits


def _outer_splits(cv: Any, rows: Rows, rng: np.random.RandomState) -> Splits:
    """Split the labelled rows as ``cv`` says, and add the unlabelled to the training sets."""
    n_repeats = _DEFAULT_REPEATS if cv is None else 1
    cv = check_cv(cv)
    known = rows[rows.labeled]

    if isinstance(cv, int):
        splits = add_unlabeled(_repeated_folds(known, cv, n_repeats, rng), rows)
    elif hasattr(cv, "split"):
        splits = add_unlabeled(list(cv.split(known.X, known.split_labels, known.groups)), rows)
    else:
        splits = _listed_splits(cv, rows)

    if rows.groups is not None:
        for train, test in splits:
            if np.isin(rows.groups[train], rows.groups[test]).any():
                raise ValueError(
                    "cv puts rows of one group on both sides. Pass a number, or GroupKFold."
                )
    return splits


def _repeated_folds(
    rows: Rows,
    n_folds: int,
    n_repeats: int,
    rng: np.random.RandomState,
) -> Splits:
    count, noun = len(rows), "rows"
    if rows.groups is not None:
        count, noun = len(np.unique(rows.groups)), "groups"
    if count < n_folds:
        raise ValueError(f"cv has {n_folds} folds, more than the {count} {noun}. Lower it.")

    groups = fold_groups(rows, n_folds)
    splits = []
    for _ in range(n_repeats):
        splits += folds_as_splits(deal_folds(rows.strata, groups, n_folds, rng))
    return splits


def _listed_splits(cv: Splits, rows: Rows) -> Splits:
    """A list numbers all rows. If it trains on some unlabelled rows, no others are added."""
    numbers = np.arange(len(rows))
    labeled = rows.labeled

    splits = []
    for train, test in restrict_cv(cv, numbers, len(rows)):
        if labeled[test].any():
            splits.append((train, test[labeled[test]]))

    if all(labeled[train].all() for train, _ in splits):
        return with_unlabeled(splits, numbers, numbers[~labeled], rows)
    return splits


def _without_weightless_rows(splits: Splits, rows: Rows) -> Splits:
    """A row of weight 0 is never tested, nor trained on if it has no label either."""
    is_tested = rows.weights > 0
    is_trained_on = is_tested | rows.labeled

    return [
        (train[is_trained_on[train]], test[is_tested[test]])
        for train, test in splits
        if is_tested[test].any()
    ]
