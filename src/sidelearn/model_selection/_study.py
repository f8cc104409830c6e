"""The core of every comparison: several variants of a fit, scored on the same splits.

A variant is called an arm, as in a clinical trial. `read_study_rows` checks the data, `Study`
draws the splits, and `Study.run` trains and tests each arm on each of them. Only labelled rows are
tested, and the unlabelled ones join the training sets.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from sidelearn._base.estimators import Estimator
from sidelearn._base.held_out import fold_groups, pool_held_out, with_unlabeled
from sidelearn._base.rows import Rows, read_rows
from sidelearn._meta import children
from sidelearn._meta import fitting as fitting
from sidelearn._meta.inspection import nested_estimators, privileged_parts, seeded_clone
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import take
from sidelearn._splitting.splits import check_cv, deal_folds, folds_as_splits, restrict_cv
from sidelearn._targets.base import Target
from sidelearn._targets.censoring import CENSORING_SCORES
from sidelearn._targets.classes import Classes
from sidelearn._targets.survival import Survival
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data, Seed, Splits
from sidelearn._validation import features, parameters
from sidelearn._validation.features import as_raw_table
from sidelearn._validation.privileged import column_names
from sidelearn.model_selection._statistics import PairedScores, RowScores
from sidelearn.preprocessing import _columns as columns
from sidelearn.preprocessing._encoder import TableEncoder, choose_reader, with_id_groups
from sidelearn.synergy._survival import SynergySurvival
from sidelearn.synergy._synergy import Synergy
from sidelearn.transductive._unlabeled import TransductiveClassifier

# X_priv is withheld, given to fit, given with its rows permuted, or joined to X.
PRIVILEGED_ARMS = ("standard", "lupi", "shuffled", "all_features")

_DEFAULT_REPEATS = 3
_MIN_ROWS_FOR_R2 = 10  # in a test set; the variance of fewer can be next to nothing
_EVEN_ENOUGH = 0.75  # the least test set as a share of the largest, for all splits to count alike


class Arm(NamedTuple):
    """An estimator, and what it gets of the training rows."""

    estimator: Any
    privileged: str = "standard"  # one of PRIVILEGED_ARMS
    unlabeled: bool = True
    left_out: Sequence[int] = ()  # columns of X_priv
    is_baseline: bool = False


class Trial(NamedTuple):
    """What one arm did on one split. A metric has a value for each test row, or one for all."""

    train: Array
    test: Array
    scores: dict[str, Array]
    predictions: Array
    transfer_scores: dict[str, float]


Trials: TypeAlias = dict[str, list[Trial]]  # by arm, and then by split


class Study:
    """The rows, splits and metrics that all arms of a comparison share."""

    def __init__(self, rows: Rows, cv: Any, scoring: Any, test: str, random_state: Seed) -> None:
        parameters.check_option(test, "test", ("auto", "rows", "splits"))
        self.rows = rows
        self.metrics = _name_metrics(scoring, rows.target)
        self.tested_by_row = []  # names of metrics
        for name, metric in self.metrics.items():
            if test != "splits" and isinstance(metric, str) and metric in rows.target.row_metrics:
                self.tested_by_row.append(name)
            elif test == "rows":
                raise ValueError(
                    f'test="rows" needs a metric that is a mean over rows, and {name!r} is none. '
                    'Use test="auto", which tests it by split.'
                )
        self.rng = check_random_state(random_state)
        counts = rows.weights > 0  # a row of weight 0 is never tested
        used = counts | rows.labeled  # nor trained on if it has no label either, as a blank row
        splits = [(train[used[train]], test) for train, test in _outer_splits(cv, rows, self.rng)]
        self.splits = [(train, test[counts[test]]) for train, test in splits if counts[test].any()]
        if len(self.splits) < (1 if len(self.tested_by_row) == len(self.metrics) else 2):
            raise ValueError(
                "cv gives at most one split, which shows no spread. Use more, or only metrics that "
                "are tested by row, such as the default."
            )
        self.tested = np.concatenate([test for _, test in self.splits])

    def run(self, arms: dict[str, Arm], splits: Splits, n_jobs: int | None, verbose: int) -> Trials:
        """Train and test each arm on each split. On one split, all arms have the same seed.

        ``splits`` are the study's own, or repeats of them with fewer training rows.
        """
        for name, arm in arms.items():
            self._check_arm(name, arm)
        seeded = [(*split, parameters.draw_seed(self.rng)) for split in splits]
        tasks = [(name, *split) for split in seeded for name in arms]
        trials = parallel_map(self._trial, tasks, n_jobs, verbose, "Comparing", shared=(arms,))
        return {name: trials[k :: len(arms)] for k, name in enumerate(arms)}

    def _check_arm(self, name: str, arm: Arm) -> None:
        final = fitting.final_estimator(arm.estimator)
        is_wrapper = any(part is not final for part in privileged_parts(final)[:1])
        refuses = is_wrapper or (isinstance(final, Estimator) and not final._takes_unlabeled)
        if refuses and arm.unlabeled and not self.rows.labeled.all():
            raise ValueError(
                f"y has unlabelled rows, which {type(final).__name__} cannot learn from. Drop "
                "them, or pass an estimator that can, such as Synergy."
            )
        has_probabilities = hasattr(arm.estimator, "predict_proba")
        for metric in self.metrics.values():
            if metric in ("neg_brier_score", "neg_log_loss") and not has_probabilities:
                raise ValueError(
                    f"The estimator of {name!r} has no predict_proba, which {metric} needs. Wrap "
                    "it in CalibratedClassifierCV, or pass another scoring."
                )

    def _trial(
        self, arms: dict[str, Arm], name: str, train: Array, test: Array, seed: int
    ) -> Trial:
        arm = arms[name]
        estimator = seeded_clone(arm.estimator, seed)
        verbose = [key for key in estimator.get_params() if key.split("__")[-1] == "verbose"]
        estimator.set_params(**dict.fromkeys(verbose, False))
        rows = _training_rows(arm, self.rows, train, np.random.RandomState(seed))
        join = arm.privileged == "all_features"
        with config_context(enable_metadata_routing=False):
            try:
                model = fitting.fit_model(estimator, rows, join=join, plain=arm.is_baseline)
            except (TypeError, ValueError) as error:
                error.add_note(f"This happened while fitting {name!r}.")
                raise
            model = model.for_rows(self.rows[test])
            scores = {key: self._score(metric, model) for key, metric in self.metrics.items()}
            predictions = rows.target.predictions_of(model, model.test.X)
        return Trial(train, test, scores, predictions, getattr(model.final, "transfer_scores_", {}))

    def _score(self, metric: Any, model: Any) -> Array:
        """Return a model's score on each of its test rows, or one score for all."""
        rows, test = self.rows, model.test
        if metric == "r2" and min(len(held_out) for _, held_out in self.splits) < _MIN_ROWS_FOR_R2:
            # The denominator is then the variance of all tested rows.
            variance = np.cov(rows.y[self.tested], aweights=rows.weights[self.tested], bias=True)
            return 1 - (np.ravel(model.predict(test.X)) - test.y) ** 2 / (variance or np.nan)
        own = rows.target.row_metrics | rows.target.split_metrics
        if isinstance(metric, str) and metric in own:
            y = test.labels if rows.target.has_scikit_learn_metrics else test.y
            return own[metric](model, test.X, y, test.sample_weight)
        return np.atleast_1d(fitting.call_scorer(metric, model))

    def paired_scores(self, trials: Trials, metric: str) -> PairedScores:
        """Return the arms' scores under one metric, given their trial on each split."""
        weights, labeled = self.rows.weights, self.rows.labeled

        def mean(trial: Trial) -> float:
            scores, test = trial.scores[metric], trial.test
            return scores[0] if len(scores) == 1 else np.average(scores, weights=weights[test])

        means = {arm: np.array(list(map(mean, found))) for arm, found in trials.items()}
        if not np.isfinite(list(means.values())).all():
            raise ValueError(
                f"scoring ({metric}) is undefined on a test set, as AUC is where one class is "
                "absent. Use fewer folds in cv, or another metric."
            )
        ratios = [len(t.test) / labeled[t.train].sum() for t in next(iter(trials.values()))]
        paired = PairedScores(means, float(np.mean(ratios)), metric)
        if metric in self.tested_by_row:
            values = {arm: [t.scores[metric] for t in found] for arm, found in trials.items()}
            paired.row_scores = self._row_scores(values)
        totals = np.array([weights[test].sum() for _, test in self.splits])
        if totals.min() < _EVEN_ENOUGH * totals.max():
            paired.shares = totals / totals.sum()
        return paired

    def losses(self, trials: Trials) -> RowScores:
        """Return each test row's negated loss, for the arms whose predictions have one."""
        target, y = self.rows.target, self.rows.y
        values = {
            arm: [-target.losses(trial.predictions, y[trial.test]) for trial in found]
            for arm, found in trials.items()
            if target.is_complete(found[0].predictions)
        }
        return self._row_scores(values)

    def _row_scores(self, values: dict[str, list[Array]]) -> RowScores:
        rows, tested = self.rows, self.tested
        groups = np.zeros(len(rows), dtype=np.intp)
        groups[rows.labeled] = rows[rows.labeled].group_codes()
        joined = {arm: np.concatenate(by_split) for arm, by_split in values.items()}
        splits = np.repeat(np.arange(len(self.splits)), [len(test) for _, test in self.splits])
        given = tested if rows.sources is None else rows.sources[tested]
        weights = take(rows.sample_weight, tested)
        return RowScores(joined, splits, groups[tested], given, weights)

    def mean_predictions(self, trials: list[Trial]) -> Array:
        """Return one arm's mean held-out prediction of each row, or NaN if it was never tested."""
        pooled, tested = pool_held_out([t.predictions for t in trials], self.splits, len(self.rows))
        pooled[~tested] = np.nan
        return self.rows.by_given_row(pooled[:, 0] if pooled.shape[1] == 1 else pooled)


def read_study_rows(
    estimator: Any,
    X: Data,
    y: Data,
    X_priv: Data,
    weights: Data,
    groups: Data,
    cv: Any,
    *,
    inner: bool = False,
) -> Rows:
    """Check the data of a comparison. Tables stay raw, for each arm to read in its own way.

    With ``inner``, the rows carry ``cv`` as their own, for a fit that splits them itself.
    """
    final = fitting.final_estimator(estimator)
    # What marks an unlabelled row, besides a missing label, is the estimator's choice.
    learners = [final] if isinstance(final, Estimator) else privileged_parts(final)
    learner = learners[0] if learners else final
    target = target_of(estimator, getattr(learner, "unlabeled", None))
    if isinstance(learner, children.SEMI_SUPERVISED):
        is_numeric = np.asarray(y).dtype.kind in "iuf"  # and so has no label to ask about
        target = Classes(
            allow_unlabeled=True, unlabeled="auto" if is_numeric else -1, is_transductive=True
        )
    elif isinstance(target, Classes):
        target.is_transductive = isinstance(learner, TransductiveClassifier)
    given = {"X_priv": X_priv, "sample_weight": weights, "groups": groups}
    rows = read_rows(X, y, target=target, form="raw", cv=cv if inner else None, **given)
    if isinstance(final, Synergy) and hasattr(rows.X, "columns") and isinstance(check_cv(cv), int):
        rows = with_id_groups(rows, list(map(choose_reader, columns.split_columns(rows.X, "X"))))
    known = rows.labeled & (rows.weights > 0)
    target.settle(rows.y[known], rows.weights[known])
    if isinstance(target, Survival) and len(np.shape(rows.X)) == 2:
        rows = replace(rows, y=target.with_features(rows.y, _as_numbers(rows.X), rows.weights))
        target.censoring_by_row = rows.by_given_row(rows.y[:, CENSORING_SCORES])
    if (is_empty := fitting.missing_cells(rows.X_priv).all(axis=0)).any():
        name = column_names(rows.X_priv)[is_empty.argmax()]
        raise ValueError(f"Column {name!r} of X_priv has no value. Drop it.")
    return rows


def _as_numbers(X: Data) -> Array:
    with warnings.catch_warnings(action="ignore"):  # the estimator may read the columns otherwise
        return TableEncoder()._fit(as_raw_table(X))._transform(X)


def target_of(estimator: Any, unlabeled: Any = None) -> Target:
    """Return the kind of target that an estimator predicts."""
    if is_classifier(estimator):
        return Classes(allow_unlabeled=True, unlabeled=unlabeled)
    parts = nested_estimators(estimator) if hasattr(estimator, "get_params") else []
    if any(isinstance(part, SynergySurvival) for part in parts):
        return Survival()
    return Values(allow_unlabeled=True)


def _name_metrics(scoring: Any, target: Target) -> dict[str, Any]:
    """Return the ``scoring`` argument as a dict of name to a metric's name or a scorer."""
    if isinstance(scoring, set):
        raise ValueError("scoring is a set. Pass a list: its first metric decides the verdict.")
    if isinstance(scoring, list | tuple):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("scoring lists a scorer. Pass a dict of name to scorer.")
        metrics = dict(zip(scoring, scoring, strict=True))
    elif isinstance(scoring, Mapping):
        metrics = {str(name): metric for name, metric in scoring.items()}
    else:
        metrics = {scoring if isinstance(scoring, str) else "score": scoring}
    if not metrics:
        raise ValueError("scoring is empty. Name at least one metric, or pass None.")
    for metric in metrics.values():
        if isinstance(metric, str) and not target.has_scikit_learn_metrics:
            parameters.check_option(metric, "scoring", [*target.row_metrics, *target.split_metrics])
        elif parameters.check_scoring(metric) is None:
            raise ValueError("scoring has None for a metric. Give its name, or a scorer.")
    return metrics


def _outer_splits(cv: Any, rows: Rows, rng: np.random.RandomState) -> Splits:
    """Split the labelled rows as ``cv`` says, and add the unlabelled to the training sets."""
    repeats = _DEFAULT_REPEATS if cv is None else 1
    cv = check_cv(cv)
    known = rows[rows.labeled]
    if isinstance(cv, int):
        groups = known.groups
        count, noun = (len(known), "rows") if groups is None else (len(set(groups)), "groups")
        if count < cv:
            raise ValueError(f"cv has {cv} folds, more than the {count} {noun}. Lower it.")
        groups = fold_groups(known, cv)
        dealt = [folds_as_splits(deal_folds(known.strata, groups, cv, rng)) for _ in range(repeats)]
        splits = fitting.add_unlabeled([split for repeat in dealt for split in repeat], rows)
    elif hasattr(cv, "split"):
        splits = list(cv.split(known.X, known.split_labels, known.groups))
        splits = fitting.add_unlabeled(splits, rows)
    else:
        # A list numbers all rows. If it trains on some unlabelled rows, no others are added.
        numbers, labeled = np.arange(len(rows)), rows.labeled
        splits = restrict_cv(cv, numbers, len(rows))
        splits = [(train, test[labeled[test]]) for train, test in splits if labeled[test].any()]
        if all(labeled[train].all() for train, _ in splits):
            splits = with_unlabeled(splits, numbers, numbers[~labeled], rows)
    groups = rows.groups
    if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in splits):
        raise ValueError("cv puts rows of one group on both sides. Pass a number, or GroupKFold.")
    return splits


def _training_rows(arm: Arm, rows: Rows, train: Array, rng: np.random.RandomState) -> Rows:
    """Return the training rows of a split, with the privileged columns as the arm gets them."""
    rows = fitting.training_rows(rows, train if arm.unlabeled else train[rows.labeled[train]])
    if arm.privileged == "standard":
        return rows.with_features(rows.X)
    # Labelled and unlabelled rows often differ in which cells were measured, so they do not mix.
    order = np.arange(len(rows))
    for members in (rows.labeled, ~rows.labeled):
        order[members] = rng.permutation(order[members])
    X_priv, shuffled = rows.X_priv, features.take_rows(rows.X_priv, order)
    learners = privileged_parts(arm.estimator)
    if arm.privileged == "shuffled":
        X_priv = shuffled
    elif any(getattr(learner, "priv_transformer", None) is not None for learner in learners):
        # A transformer may ask for its columns by name or position, so none can be dropped.
        for k in arm.left_out:
            X_priv = fitting.with_column(X_priv, k, shuffled)
    elif arm.left_out:
        kept = [k for k in range(X_priv.shape[1]) if k not in arm.left_out]
        if not kept:
            return rows.with_features(rows.X)
        X_priv = nw.to_native(nw.from_native(X_priv, pass_through=True)[:, kept], pass_through=True)
    return replace(rows, X_priv=X_priv)
