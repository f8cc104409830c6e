"""Generalised distillation: a teacher with privileged features softens the student's labels.

After Lopez-Paz, Bottou, Schölkopf and Vapnik, "Unifying Distillation and Privileged Information"::

    1. Fit a teacher to the privileged features. It gives row i the class probabilities p_i.
    2. Soften them:  s_i = softmax(log(p_i) / temperature).
    3. Fit a student f to the standard features, to minimize
       sum_i (1 - imitation) loss(y_i, f(x_i)) + imitation sum_c s_ic loss(c, f(x_i)).

Any classifier that takes weights can do step 3, on one weighted copy of each row for each class.
Unlike the paper's, each p_i comes from a teacher that was fitted without row i, since one that had
seen the label would only repeat it. In the functions here, ``rows.X_priv`` is the teacher's whole
input, which may include the standard features.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Tags

from sidelearn._base.estimators import ProbabilisticClassifier, fresh_fit
from sidelearn._base.held_out import pool_held_out, predict_held_out, with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search, list_candidates
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._meta import children
from sidelearn._meta.inspection import allows_nan, seeded_clone
from sidelearn._solvers import arrays, kernels
from sidelearn._solvers.arrays import densify, or_ones, take
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import RobustScaler, fit_scaler
from sidelearn._solvers.svm import worst_decisions
from sidelearn._splitting.splits import TUNING_FOLDS, check_cv, fold_count, restrict_cv, subsample
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation import parameters, privileged
from sidelearn._validation.parameters import resolve_scale
from sidelearn.lupi._base import PrivilegedMixin
from sidelearn.svm._tuned import MAX_TUNING_ROWS, TunedSVC, held_out_scores

Candidates = list[dict[str, Any]]  # settings of imitation and temperature
Teach = Callable[[Rows], Array]  # returns the teacher's probabilities for some rows

_MAX_TUNING_ROWS = 1000  # each split refits the teacher on each of its own splits
_MAX_TUNING_UNLABELED = 2000

_MIN_SHARE = 1e-12  # of a row's weight, for a class to get a copy of that row
_MIN_PROBABILITY = 1e-6

_MAX_SETTING_ROWS = 600  # that choose C and gamma for the teacher and for the trial students
_MAX_FULL_SEARCH_COPIES = 1000


class DistillationClassifier(PrivilegedMixin, ProbabilisticClassifier):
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
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" names none either, but refuses a label that may be one, such as "NA",
        or -1 beside 0 and 1.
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
    _children = ("student", "teacher")

    def __init__(
        self,
        student: Any = None,
        *,
        teacher: Any = None,
        teacher_input: Literal["both", "privileged"] = "both",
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
        by_teacher = self.teacher_input == "privileged" or allows_nan(self.teacher)
        tags.input_tags.allow_nan = by_teacher and allows_nan(self.student)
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
        parameters.check_option(self.teacher_input, "teacher_input", ("both", "privileged"))
        rows = self._read_rows(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        candidates = self._candidates(rows.has_privileged)
        teachable = rows.labeled | rows.measured
        if not (teachable.all() or children.learns_from_unlabeled(self.student)):
            rows = replace(rows, sample_weight=or_ones(rows.sample_weight, len(rows)) * teachable)
        rows = replace(rows, X_priv=self._teacher_features(rows, teachable))
        student = self._model("student", scoring=self.scoring)

        # 1. The teacher. Its settings are fixed once, since every split refits it.
        teacher = self._model("teacher", scale=False)
        if candidates[-1]["imitation"]:
            children.require_weights(student)
            teacher = _fix_settings(teacher, _teacher_rows(rows), self.teacher is None)
        teach = partial(_teacher_probabilities, teacher, self.teacher is None)

        # 2. The soft labels. A trial student, with fixed settings, chooses how to use them.
        trial = student
        if len(candidates) > 1 or (self.student is None and candidates[0]["imitation"]):
            weighted = replace(rows, sample_weight=rows.weights, class_weights=None)
            trial = _fix_settings(student, weighted.with_features(rows.X), self.student is None)
        if self.student is None and not self.keep_privileged:
            teach = partial(_rounded_probabilities, trial, teach)
        self._choose(trial, candidates, teach, rows)

        # 3. The student. With many copies, it tries only the trial's gamma and a smaller one.
        if self.student is None:
            student.set_params(cv=rows.cv)
            is_large = len(rows) * rows.n_classes > _MAX_FULL_SEARCH_COPIES
            if self.best_params_["imitation"] and is_large:
                student.set_params(gamma=np.array([0.25, 1]) * trial.gamma, scale=trial.scale)
        self.student_ = _fit_student(student, rows, self.teacher_proba_, **self.best_params_)
        if not self.keep_privileged:
            self.teacher_proba_: Array | None = None
        return self

    def _choose(self, student: Any, candidates: Candidates, teach: Teach, rows: Rows) -> None:
        """Store the best settings, their soft labels, and the calibration of their student."""
        self._platt_ = None
        if len(candidates) == 1:
            self.best_params_ = candidates[0]
            self.cv_results_ = {"params": candidates, "mean_test_score": np.full(1, np.nan)}
            self.teacher_proba_ = teach(rows) if self.best_params_["imitation"] else None
            return
        known = rows[rows.labeled]
        seed = self.random_state
        search = Search.plan(known, _MAX_TUNING_ROWS, self.scoring, seed, "neg_log_loss")
        labeled = np.flatnonzero(rows.labeled)[search.positions]
        unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
        unlabeled = unlabeled[:: 1 + len(unlabeled) // _MAX_TUNING_UNLABELED]
        splits = with_unlabeled(search.splits, labeled, unlabeled, rows)
        score_students = score_svm_students if self.student is None else _score_students
        score = partial(score_students, student, candidates, teach)
        held_out = predict_held_out(score, rows, splits, n_jobs=self.n_jobs, verbose=self.verbose)
        best, self.cv_results_ = search.choose(candidates, search.calibrated(held_out))
        self.best_params_ = candidates[best]
        self.teacher_proba_ = teach(rows) if self.best_params_["imitation"] else None

        # A class that no split tests cannot be calibrated, so the student then stands as it is.
        scores, tested = search.pool(held_out, best)
        if np.isin(search.rows.y, search.rows.y[tested]).all():
            scores = scores[tested]
            known = search.rows[tested]
            if self.student is None:
                # These are decision values, and the real student is calibrated on its soft labels.
                soft = take(self.teacher_proba_, labeled[tested])
                soft = np.ones_like(scores) if soft is None else soft
                origins, copies = _weighted_copies(known, soft, **self.best_params_)
                platt = PlattScaler().fit(scores[origins], copies.y, copies.weights)
                scores = _centered_logs(platt.predict_proba(scores))
            self._platt_ = PlattScaler().fit(scores, known.y, known.weights)

    def _candidates(self, has_privileged: bool) -> Candidates:
        temperatures = np.unique(parameters.check_grid(self.temperature, "temperature", [1, 2]))
        default = [0, 0.5, 1]
        imitations = parameters.check_grid(self.imitation, "imitation", default, allow_zero=True)
        if imitations.max() > 1:
            raise ValueError(f"imitation must be between 0 and 1, not {self.imitation!r}.")
        grids = {"imitation": np.unique(imitations * has_privileged), "temperature": temperatures}
        # Without imitation the temperature has no effect, so one will do.
        candidates = list_candidates(grids)
        return [c for c in candidates if c["imitation"] or c["temperature"] == temperatures[0]]

    def _teacher_features(self, rows: Rows, teachable: Array) -> Array:
        """Return what the teacher sees. The privileged block is NaN in rows that it skips."""
        means = privileged.measured_means(rows.X_priv, rows.sample_weight)
        priv = np.where(np.isnan(rows.X_priv), means, rows.X_priv)
        blocks = [rows.X, priv] if self.teacher_input == "both" else [priv]
        if self.teacher is None:
            # Both blocks get the same total variance, or many standard columns would dominate.
            blocks = [RobustScaler().fit(b, rows.sample_weight).transform(b) for b in blocks]
            blocks = [b * np.sqrt(kernels.reference_gamma(b, rows.sample_weight)) for b in blocks]
        blocks[-1][~teachable] = np.nan
        return arrays.join_columns(blocks)

    def _model(self, name: str, **default: Any) -> Any:
        model = getattr(self, name)
        if model is None:
            folds = fold_count(self.cv, TUNING_FOLDS)
            return TunedSVC(cv=folds, random_state=self.random_state, **default)
        parameters.check_classifier(model, name)
        return seeded_clone(model, self.random_state)

    def _proba(self, X: Array) -> Array:
        proba = Classes(self.classes_).predictions_of(self.student_, X)
        return proba if self._platt_ is None else self._platt_.predict_proba(_centered_logs(proba))


def _fix_settings(model: Any, rows: Rows, is_default: bool) -> Any:
    """Tune a `TunedSVC` once, and return a copy with C and gamma fixed for the fits that follow.

    A default model is tuned on a sample of the rows. Any other classifier is returned as it is.
    """
    if not isinstance(model, TunedSVC):
        return model
    rows = rows[rows.labeled]
    if is_default:
        sample, weights = subsample(rows.weights, _MAX_SETTING_ROWS, rows.y)
        rows = replace(rows[sample], sample_weight=weights, class_weights=None)
    best = children.fit_child(clone(model), rows).best_params_
    return clone(model).set_params(scale=resolve_scale(model.scale, model.gamma), **best)


def _teacher_rows(rows: Rows) -> Rows:
    """Return the rows with the teacher's input as ``X``."""
    return rows.with_features(rows.X_priv).with_class_weight(None)


def _teacher_probabilities(teacher: Any, is_default: bool, rows: Rows) -> Array:
    """Return for each row the probabilities of a teacher that was fitted without its label.

    They are NaN for a row that has neither a label nor a privileged value.
    """

    def fit_predict(train: Rows, test: Rows) -> Array:
        model = children.fit_probabilistic(clone(teacher), train.with_plain_folds(TUNING_FOLDS))
        return train.target.predictions_of(model, children.named_columns(model, test.X))

    has_input = ~np.isnan(densify(rows.X_priv[:, -1:])[:, 0])
    rows = _teacher_rows(rows)
    labeled = np.flatnonzero(has_input & rows.labeled)
    unlabeled = np.flatnonzero(has_input & ~rows.labeled)
    lent = unlabeled if children.learns_from_unlabeled(teacher) else unlabeled[:0]
    known = rows[labeled]
    proba = np.full((len(rows), rows.n_classes), np.nan)
    proba[labeled] = np.eye(rows.n_classes)[known.y]  # stays for a row that cv never holds out
    if is_default and len(known) <= MAX_TUNING_ROWS:  # one kernel matrix serves all splits
        search = Search.plan(known, len(known))
        by_split = held_out_scores(search, np.array([teacher.C]), np.array([teacher.gamma]))
        scores, tested = search.pool(by_split, 0)
        held_out = search.calibrate(by_split, 0, None).predict_proba(scores)
        proba[labeled[search.positions[tested]]] = held_out[tested]
    else:
        splits = known.splits()
        by_split = predict_held_out(fit_predict, rows, with_unlabeled(splits, labeled, lent, rows))
        held_out, tested = pool_held_out(by_split, splits, len(known))
        proba[labeled[tested]] = held_out[tested]
    if len(unlabeled):
        proba[unlabeled] = fit_predict(rows[np.append(labeled, lent)], rows[unlabeled])
    return proba / proba.sum(axis=1, keepdims=True)


def _weighted_copies(
    rows: Rows, teacher_proba: Array, imitation: float, temperature: float, keep_all: bool = False
) -> tuple[Array, Rows]:
    """Return which row each copy is of, and the copies: one for each class with a share of it.

    The shares mix the true label and the teacher's probabilities. An unlabelled row has the
    teacher's part alone. If that is nothing, ``keep_all`` gives it one copy without a label.
    """
    mix = imitation * softmax(arrays.safe_log(teacher_proba) / temperature, axis=1)
    mix[rows.labeled, rows.y[rows.labeled]] += 1 - imitation
    mix = np.column_stack([keep_all & ~(mix > _MIN_SHARE).any(axis=1), mix])
    origins, codes = np.nonzero(mix > _MIN_SHARE)
    weights = or_ones(rows.sample_weight, len(rows))[origins] * mix[origins, codes]
    return origins, replace(rows[origins], y=codes - 1, sample_weight=weights)


def _fit_student(
    student: Any, rows: Rows, teacher_proba: Array | None, imitation: float, temperature: float
) -> Any:
    """Fit a student to the `_weighted_copies` of the rows."""
    rows = rows.with_features(rows.X)
    student = children.with_probabilities(clone(student), rows.cv)
    keep_all = children.learns_from_unlabeled(student)
    if not imitation or teacher_proba is None:
        used = np.flatnonzero(rows.labeled | keep_all)
        for part in children.takes_listed_splits(student):
            part.cv = restrict_cv(part.cv, used, len(rows))
        return children.fit_probabilistic(student, rows[used])
    origins, copies = _weighted_copies(rows, teacher_proba, imitation, temperature, keep_all)
    labeled = np.flatnonzero(rows.labeled)
    unlabeled = np.flatnonzero(~rows.labeled)
    # The copies of a row must stay together in any split that the student makes.
    for part in children.takes_listed_splits(student):
        if not (part.cv is None or isinstance(part.cv, int)):
            splits = replace(rows, cv=check_cv(part.cv))[labeled].splits()
            splits = with_unlabeled(splits, labeled, unlabeled, rows)
            part.cv = [tuple(np.flatnonzero(np.isin(origins, s)) for s in pair) for pair in splits]
    groups = rows.groups_or_copies()
    copies = replace(copies, groups=origins if groups is None else groups[origins])
    return children.fit_probabilistic(student, copies, warn=rows.groups is not None)


def _score_students(
    student: Any, candidates: Candidates, teach: Teach, train: Rows, test: Rows
) -> Array:
    """Return each candidate's class scores for the test rows, which no teacher saw either."""
    teacher_proba = teach(train)
    train = train.with_plain_folds(TUNING_FOLDS)
    students = (_fit_student(student, train, teacher_proba, **settings) for settings in candidates)
    return np.array([_centered_logs(test.target.predictions_of(s, test.X)) for s in students])


def _centered_logs(proba: Array) -> Array:
    """Return log probabilities as class scores: finite, and with a mean of 0 in each row."""
    logs = np.log(proba + _MIN_PROBABILITY)
    return logs - logs.mean(axis=1, keepdims=True)


def _rounded_probabilities(svm: Any, teach: Teach, rows: Rows) -> Array:
    """Return what ``X`` predicts of the teacher's probabilities, with the student's kernel.

    An SVM's multipliers at their bound are C times its rows' weights, which are the soft labels.
    The teacher's own would thus be stored, and each is a function of a row's privileged values.
    """
    proba = teach(rows)
    X = fit_scaler(svm.scale, rows.X, rows.sample_weight).transform(rows.X)
    scaled = rows.with_features(X).with_class_weight(None)
    centers, coef, intercept = rounded_kernel_ridge(scaled, svm.gamma, _centered_logs(proba))
    return softmax(kernels.expansion(X, X[centers], svm.gamma, coef) + intercept, axis=1)


def score_svm_students(
    svm: Any, candidates: Candidates, teach: Teach, train: Rows, test: Rows
) -> Array:
    """Return each candidate's uncalibrated class scores for the test rows, from one kernel."""
    teacher_proba = teach(train)
    scaler = fit_scaler(svm.scale, train.X, train.sample_weight)
    K = kernels.gram(scaler.transform(arrays.join_rows([train.X, test.X])), svm.gamma)
    tested = len(train) + np.arange(len(test))
    Cs = np.array([svm.C], dtype=float)
    labels = train.with_features(np.empty((len(train), 0)))  # quick to copy
    scores = []
    for settings in candidates:
        origins, copies = _weighted_copies(labels, teacher_proba, **settings)
        trial = worst_decisions(K, origins, copies.y, copies.weights, tested, Cs, train.n_classes)
        scores.append(trial)
    return np.concatenate(scores)
