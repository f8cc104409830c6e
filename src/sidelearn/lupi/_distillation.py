"""Generalised distillation: a teacher with privileged features softens the student's labels.

The steps of distillation. In these rows, ``X_priv`` is all that the teacher sees.

Distillation's default student, an SVM, whose many trial fits need only held-out scores.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from sidelearn._core.base import PRIVILEGED_REQUESTED, ProbabilisticClassifier, fresh_fit
from sidelearn._core.children import (
    fit_child,
    fit_probabilistic,
    learns_from_unlabeled,
    named_columns,
    require_weights,
    takes_listed_splits,
    with_probabilities,
)
from sidelearn._core.search import PlattScaler, Search, list_candidates
from sidelearn._data.features import densify
from sidelearn._data.held_out import pool_held_out, predict_held_out, with_unlabeled
from sidelearn._data.held_out import teach as teacher_predictions
from sidelearn._data.labels import or_ones, take
from sidelearn._data.parameters import (
    allows_nan,
    check_classifier,
    check_grid,
    check_option,
    seeded_clone,
)
from sidelearn._data.privileged import measured_means
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.scaling import RobustScaler, fit_scaler, resolve_scale
from sidelearn._data.splits import TUNING_FOLDS, check_cv, fold_count, restrict_cv, subsample
from sidelearn._data.targets import Classes
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._learners.markers import check_minus_one
from sidelearn._solvers.arrays import join_columns, join_rows, safe_log
from sidelearn._solvers.kernels import expansion, gram
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.svm._path import worst_decisions
from sidelearn.svm._tuned import MAX_TUNING_ROWS, TunedSVC, held_out_scores

_MAX_TUNING_ROWS = 1000  # each split refits the teacher on each of its own splits
_MAX_TUNING_UNLABELED = 2000

_MIN_SHARE = 1e-12  # of a row's weight, for a class to get a copy of that row
_MIN_PROBABILITY = 1e-6

_MAX_SETTING_ROWS = 600  # that choose C and gamma for the teacher and for the trial students
_MAX_FULL_SEARCH_COPIES = 1000


class DistillationClassifier(ProbabilisticClassifier):
    """A student on the standard features, taught by a teacher that sees the privileged ones.

    The student gets each row once for each class, weighted by a mix of its true label and the
    teacher's held-out, softened probability. After Lopez-Paz, Bottou, Schölkopf and Vapnik,
    "Unifying Distillation and Privileged Information".

    Parameters
    ----------
    student : classifier or None, default=None
        Must take ``sample_weight``. None is `TunedSVC`.
    teacher : classifier or None, default=None
        None is a `TunedSVC` that weighs ``X`` and ``X_priv`` equally. A student or teacher
        without ``predict_proba`` is Platt-scaled.
    teacher_input : {"both", "privileged"}, default="both"
        Whether the teacher sees ``X`` beside ``X_priv``.
    temperature : float, sequence of float or None, default=None
        Divides the teacher's log probabilities: a value, a grid, or None for a default grid.
        Above 1, the student's own probabilities come out softer too.
    imitation : float, sequence of float or None, default=None
        The teacher's share of the weight, from 0 to 1, likewise. 0 gives the plain student.
    cv : int, splitter or list of splits, default=6
        Gives the teacher's held-out probabilities, and tunes the two settings above and the
        default student.
    scoring : str, scorer or None, default=None
        The metric that tunes them, and the default student. None is log loss, and for the
        student accuracy.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    keep_privileged : bool, default=False
        Whether to keep the teacher's probabilities, which are a function of each row's privileged
        values. If not, the default student learns only what ``X`` predicts of them.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, unless the labels are -1 and 1, or missing or other negative ones occur. It is
        refused if ``X`` tells those rows apart as it would a class.
    class_weight : dict, "balanced" or None, default=None
        Weighs the student's loss, default score and calibration.
    random_state : int, RandomState or None, default=None
        Seeds a student, teacher or transformer that has no seed of its own.
    n_jobs : int or None, default=None
        Splits searched at once, through joblib.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    student_ : classifier
        The fitted student. This estimator returns its probabilities: after a search,
        Platt-scaled on the held-out rows; with both settings fixed, as they are.
    teacher_proba_ : ndarray of shape (n_samples, n_classes) or None
        The teacher's held-out probabilities, under ``keep_privileged=True``. None otherwise, and
        where the student does not imitate it.
    best_params_ : dict
        The chosen ``imitation`` and ``temperature``.
    cv_results_ : dict
        The calibrated students' scores, named as in ``GridSearchCV``; NaN for a sole candidate.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

    Examples
    --------
    >>> from sidelearn import DistillationClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> DistillationClassifier().fit(X, y, X_priv=X_priv).predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    """

    _takes_unlabeled = True
    __metadata_request__fit: ClassVar[dict[str, bool]] = PRIVILEGED_REQUESTED

    teacher_proba_: Array | None

    def __init__(
        self,
        student: Any = None,
        *,
        teacher: Any = None,
        teacher_input: str = "both",
        temperature: Grid = None,
        imitation: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        priv_transformer: Any = None,
        keep_privileged: bool = False,
        unlabeled: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.student = student
        self.teacher = teacher
        self.teacher_input = teacher_input
        self.temperature = temperature
        self.imitation = imitation
        self.cv = cv
        self.scoring = scoring
        self.priv_transformer = priv_transformer
        self.keep_privileged = keep_privileged
        self.unlabeled = unlabeled
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = allows_nan(self.student) and (
            self.teacher_input == "privileged" or allows_nan(self.teacher)
        )
        return tags

    @fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Choose the settings, and train the student on the teacher's held-out probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Labels. A missing one marks an unlabelled row, which gets the teacher's soft label.
            A semi-supervised student or teacher also learns from such rows as they are.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. A missing value takes its column's mean.
            Without them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the score and the calibration.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        check_option(self.teacher_input, "teacher_input", ("both", "privileged"))
        rows = read_rows(
            X,
            y,
            target=Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            X_priv=X_priv,
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=self.class_weight,
            priv_transformer=self.priv_transformer,
            children={"student": self.student, "teacher": self.teacher},
            allow_nan=get_tags(self).input_tags.allow_nan,
            random_state=self.random_state,
        )
        self._warn_if_missing(X_priv)
        check_minus_one(rows)
        self._record_inputs(rows)
        self._record_privileged(rows)
        candidates = self._candidates(rows.has_privileged)
        teachable = rows.labeled | rows.measured
        if not (teachable.all() or learns_from_unlabeled(self.student)):
            rows = replace(rows, sample_weight=or_ones(rows.sample_weight, len(rows)) * teachable)
        rows = replace(rows, X_priv=self._teacher_features(rows, teachable))
        student = self._model("student", scoring=self.scoring)
        teacher = self._model("teacher", scale=False)
        if candidates[-1]["imitation"]:
            require_weights(student)
            tune = tune_on_sample if self.teacher is None else fix_settings
            teacher = tune(teacher, teacher_view(rows))
        teach = partial(soft_labels, teacher, is_default=self.teacher is None)

        trial = student  # the student of the search, whose settings are fixed
        if len(candidates) > 1 or (self.student is None and candidates[0]["imitation"]):
            weighted = replace(
                rows.with_features(rows.X), sample_weight=rows.weights, class_weights=None
            )
            trial = (tune_on_sample if self.student is None else fix_settings)(student, weighted)
        if self.student is None and not self.keep_privileged:
            teach = partial(rounded_soft_labels, trial, teach)
        self._choose(trial, candidates, teach, rows)
        if self.student is None:
            student.set_params(cv=rows.cv)
            if self.best_params_["imitation"]:
                narrow_search(student, trial, rows)
        self.student_ = fit_student(student, rows, self.teacher_proba_, **self.best_params_)
        if not self.keep_privileged:
            self.teacher_proba_ = None
        return self

    def _choose(
        self,
        student: Any,
        candidates: list[dict[str, float]],
        teach: Callable[[Rows], Array],
        rows: Rows,
    ) -> None:
        """Store the best settings, their soft labels, and the calibration of their student."""
        self._platt_ = None
        if len(candidates) == 1:
            self.best_params_ = candidates[0]
            self.cv_results_ = {"params": candidates, "mean_test_score": np.full(1, np.nan)}
            self.teacher_proba_ = teach(rows) if self.best_params_["imitation"] else None
            return
        search = Search.plan(
            rows[rows.labeled],
            _MAX_TUNING_ROWS,
            scoring=self.scoring,
            default_scoring="neg_log_loss",
            random_state=self.random_state,
        )
        labeled = np.flatnonzero(rows.labeled)[search.positions]
        unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
        unlabeled = unlabeled[:: 1 + len(unlabeled) // _MAX_TUNING_UNLABELED]
        score = score_svm_students if self.student is None else score_students
        held_out = predict_held_out(
            partial(score, student, candidates, teach),
            rows,
            with_unlabeled(search.splits, labeled, unlabeled, rows),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        best, self.cv_results_ = search.choose(candidates, search.calibrated(held_out))
        self.best_params_ = candidates[best]
        self.teacher_proba_ = teach(rows) if self.best_params_["imitation"] else None

        # A class that no split tests cannot be calibrated, so the student then stands as it is.
        scores, tested = search.pool(held_out, best)
        if np.isin(search.rows.y, search.rows.y[tested]).all():
            scores = scores[tested]
            known = search.rows[tested]
            if self.student is None:
                soft = take(self.teacher_proba_, labeled[tested])
                scores = as_student_scores(scores, known, soft, self.best_params_)
            self._platt_ = PlattScaler().fit(scores, known.y, known.weights)

    def _candidates(self, has_privileged: bool) -> list[dict[str, float]]:
        temperatures = np.unique(check_grid(self.temperature, "temperature", [1, 2]))
        imitations = np.unique(
            check_grid(self.imitation, "imitation", [0, 0.5, 1], allow_zero=True)
        )
        if imitations[-1] > 1:
            raise ValueError(f"imitation must be between 0 and 1, not {self.imitation!r}.")
        grids = {"imitation": np.unique(imitations * has_privileged), "temperature": temperatures}
        return [
            c
            for c in list_candidates(grids)
            if c["imitation"] or c["temperature"] == temperatures[0]
        ]

    def _teacher_features(self, rows: Rows, teachable: Array) -> Array:
        """Return what the teacher sees. The privileged block is NaN where it cannot teach."""
        means = measured_means(rows.X_priv, rows.sample_weight)
        priv = np.where(np.isnan(rows.X_priv), means, rows.X_priv)
        blocks = [rows.X, priv] if self.teacher_input == "both" else [priv]
        if self.teacher is None:
            # Equal say for both blocks, or a few privileged columns drown among many others.
            blocks = [RobustScaler().fit(b, rows.sample_weight).transform(b) for b in blocks]
            blocks = [block / np.sqrt(block.shape[1] or 1) for block in blocks]
        blocks[-1][~teachable] = np.nan
        return join_columns(blocks)

    def _model(self, name: str, **default: Any) -> Any:
        model = getattr(self, name)
        if model is None:
            folds = fold_count(self.cv, TUNING_FOLDS)
            return TunedSVC(cv=folds, random_state=self.random_state, **default)
        check_classifier(model, name)
        return seeded_clone(model, self.random_state)

    def _proba(self, X: Array) -> Array:
        if self._platt_ is None:
            return Classes(self.classes_).predictions_of(self.student_, X)
        return self._platt_.predict_proba(student_scores(self.student_, X, self.classes_))


def fix_settings(model: Any, rows: Rows) -> Any:
    """Tune a `TunedSVC` once, and fix its settings for the many fits that follow."""
    if not isinstance(model, TunedSVC):
        return model
    tuned = fit_child(clone(model), rows[rows.labeled])
    scale = resolve_scale(model.scale, model.gamma)
    return clone(model).set_params(scale=scale, **tuned.best_params_)


def teacher_view(rows: Rows) -> Rows:
    return rows.with_features(rows.X_priv).with_class_weight(None)


class _ClassifierTeacher:
    """A classifier as a teacher. The default one is an SVM with fixed settings."""

    def __init__(self, classifier: Any, is_default: bool, all_rows: Rows) -> None:
        self.classifier = classifier
        self.is_default = is_default
        self.all_rows = all_rows
        self.labeled = np.flatnonzero(all_rows.labeled)
        self.unlabeled = np.flatnonzero(~all_rows.labeled & learns_from_unlabeled(classifier))

    def fit_held_out(self, rows: Rows) -> Array:
        if self.is_default and len(rows) <= MAX_TUNING_ROWS:
            held_out, tested = _calibrate_held_out(self.classifier, rows)
        else:
            splits = rows.splits()
            widened = with_unlabeled(splits, self.labeled, self.unlabeled, self.all_rows)
            by_split = predict_held_out(
                lambda train, test: self._fit_predict(train, test.X), self.all_rows, widened
            )
            held_out, tested = pool_held_out(by_split, splits, len(rows))
        # A row that cv never holds out keeps its label.
        held_out[~tested] = np.eye(rows.n_classes)[rows.y[~tested]]
        return held_out

    def predict(self, X: Array) -> Array:
        return self._fit_predict(self.all_rows[np.append(self.labeled, self.unlabeled)], X)

    def _fit_predict(self, train: Rows, X: Array) -> Array:
        model = fit_probabilistic(clone(self.classifier), train.with_plain_folds(TUNING_FOLDS))
        return train.target.predictions_of(model, named_columns(model, X))


def soft_labels(teacher: Any, rows: Rows, *, is_default: bool) -> Array:
    """Return for each row the probabilities of teachers that were trained without it.

    They are NaN for a row that has neither a label nor a privileged value.
    """
    taught = ~np.isnan(densify(rows.X_priv[:, -1:])[:, 0])
    seen = teacher_view(rows[taught])
    proba = np.full((len(rows), rows.n_classes), np.nan)
    proba[taught] = teacher_predictions(_ClassifierTeacher(teacher, is_default, seen), seen)
    return proba / proba.sum(axis=1, keepdims=True)


def _calibrate_held_out(svm: TunedSVC, rows: Rows) -> tuple[Array, Array]:
    """Return an SVM's held-out probabilities from one kernel, and which rows have them."""
    search = Search.plan(rows, len(rows))
    by_split = held_out_scores(search, np.array([svm.C]), np.array([svm.gamma]))
    scores, was_held_out = search.pool(by_split, 0)
    proba = np.zeros((len(rows), rows.n_classes))
    proba[search.positions] = search.calibrate(by_split, 0, None).predict_proba(scores)
    return proba, np.isin(np.arange(len(rows)), search.positions[was_held_out])


def mixed_copies(
    rows: Rows, teacher_proba: Array, imitation: float, temperature: float, keep_all: bool = False
) -> tuple[Array, Rows]:
    """Return which row each copy is of, and the copies: one for each class with a share of it.

    The shares mix the true label and the teacher's probabilities. An unlabelled row has the
    teacher's part alone. If that is nothing, ``keep_all`` gives it one copy without a label.
    """
    mix = imitation * softmax(safe_log(teacher_proba) / temperature, axis=1)
    mix[rows.labeled, rows.y[rows.labeled]] += 1 - imitation
    mix = np.column_stack([keep_all & ~(mix > _MIN_SHARE).any(axis=1), mix])
    origins, codes = np.nonzero(mix > _MIN_SHARE)
    weights = or_ones(rows.sample_weight, len(rows))[origins] * mix[origins, codes]
    return origins, replace(rows[origins], y=codes - 1, sample_weight=weights)


def fit_student(
    student: Any, rows: Rows, teacher_proba: Array | None, imitation: float, temperature: float
) -> Any:
    """Fit a student to the `mixed_copies` of the rows."""
    rows = rows.with_features(rows.X)
    student = with_probabilities(clone(student), rows.cv)
    keep_all = learns_from_unlabeled(student)
    if not imitation or teacher_proba is None:
        used = np.flatnonzero(rows.labeled | keep_all)
        for part in takes_listed_splits(student):
            part.cv = restrict_cv(part.cv, used, len(rows))
        return fit_probabilistic(student, rows[used])
    origins, copies = mixed_copies(rows, teacher_proba, imitation, temperature, keep_all)
    labeled = np.flatnonzero(rows.labeled)
    unlabeled = np.flatnonzero(~rows.labeled)
    # The copies of a row must stay together in any split that the student makes.
    for part in takes_listed_splits(student):
        if not (part.cv is None or isinstance(part.cv, int)):
            splits = replace(rows, cv=check_cv(part.cv))[labeled].splits()
            splits = with_unlabeled(splits, labeled, unlabeled, rows)
            part.cv = [
                tuple(np.flatnonzero(np.isin(origins, side)) for side in split) for split in splits
            ]
    units = rows.groups_or_copies()
    copies = replace(copies, groups=origins if units is None else units[origins])
    return fit_probabilistic(student, copies, warn=rows.groups is not None)


def score_students(
    student: Any,
    candidates: list[dict[str, float]],
    teach: Callable[[Rows], Array],
    train: Rows,
    test: Rows,
) -> Array:
    """Return each candidate's class scores for the test rows, which no teacher saw either."""
    teacher_proba = teach(train)
    train = train.with_plain_folds(TUNING_FOLDS)
    students = (fit_student(student, train, teacher_proba, **settings) for settings in candidates)
    return np.array([student_scores(model, test.X, test.classes) for model in students])


def student_scores(student: Any, X: Array, classes: Any) -> Array:
    """Return a student's log probabilities, centred and kept from running to minus infinity."""
    return centered_logs(Classes(classes).predictions_of(student, X))


def centered_logs(proba: Array) -> Array:
    logs = np.log(proba + _MIN_PROBABILITY)
    return logs - logs.mean(axis=1, keepdims=True)


def tune_on_sample(svm: TunedSVC, rows: Rows) -> TunedSVC:
    """Return a copy of a default SVM, with C and gamma fixed for the many fits that follow."""
    rows = rows[rows.labeled]
    sample, weights = subsample(rows.weights, _MAX_SETTING_ROWS, rows.y)
    return fix_settings(svm, replace(rows[sample], sample_weight=weights, class_weights=None))


def rounded_soft_labels(svm: TunedSVC, teach: Callable[[Rows], Array], rows: Rows) -> Array:
    """Return what ``X`` predicts of the teacher's probabilities, with the student's kernel.

    An SVM's multipliers at their bound are C times its rows' weights, which are the soft labels.
    The teacher's own would thus be stored, and each is a function of a row's privileged values.
    """
    proba = teach(rows)
    X = fit_scaler(svm.scale, rows.X, rows.sample_weight).transform(rows.X)
    scaled = rows.with_features(X).with_class_weight(None)
    gamma = cast(float, svm.gamma)
    centers, coef, intercept = rounded_kernel_ridge(scaled, gamma, centered_logs(proba))
    return softmax(expansion(X, X[centers], gamma, coef) + intercept, axis=1)


def score_svm_students(
    svm: TunedSVC,
    candidates: list[dict[str, Any]],
    teach: Callable[[Rows], Array],
    train: Rows,
    test: Rows,
) -> Array:
    """Return each candidate's uncalibrated class scores for the test rows, from one kernel."""
    teacher_proba = teach(train)
    scaler = fit_scaler(svm.scale, train.X, train.sample_weight)
    K = gram(scaler.transform(join_rows([train.X, test.X])), cast(float, svm.gamma))
    tested = len(train) + np.arange(len(test))
    Cs = np.array([svm.C], dtype=float)
    labels = train.with_features(np.empty((len(train), 0)))  # quick to copy
    scores = []
    for settings in candidates:
        origins, copies = mixed_copies(labels, teacher_proba, **settings)
        scores.append(
            worst_decisions(K, origins, copies.y, copies.weights, tested, Cs, train.n_classes)
        )
    return np.concatenate(scores)


def as_student_scores(
    scores: Array, rows: Rows, teacher_proba: Array | None, settings: dict[str, Any]
) -> Array:
    """Turn held-out SVM scores into those of a student that is calibrated on its soft labels."""
    if teacher_proba is None:
        teacher_proba = np.ones_like(scores)
    origins, copies = mixed_copies(rows, teacher_proba, **settings)
    platt = PlattScaler().fit(scores[origins], copies.y, copies.weights)
    return centered_logs(platt.predict_proba(scores))


def narrow_search(svm: TunedSVC, trial: TunedSVC, rows: Rows) -> None:
    """Keep a student of many soft labels to the trial students' kernel, and one wider."""
    if len(rows) * rows.n_classes > _MAX_FULL_SEARCH_COPIES:
        svm.set_params(gamma=np.array([0.25, 1]) * trial.gamma, scale=trial.scale)
