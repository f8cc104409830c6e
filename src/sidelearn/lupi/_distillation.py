"""Generalised distillation: a teacher with privileged features softens the student's labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, get_tags

from sidelearn._core.base import PRIVILEGED_REQUESTED, ProbabilisticClassifier, fresh_fit
from sidelearn._core.children import learns_from_unlabeled, require_weights
from sidelearn._core.search import PlattScaler, Search, list_candidates
from sidelearn._data.held_out import predict_held_out, with_unlabeled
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
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.splits import TUNING_FOLDS, fold_count
from sidelearn._data.targets import Classes
from sidelearn._learners.markers import check_minus_one
from sidelearn._solvers.arrays import join_columns
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._svm_student import (
    as_student_scores,
    narrow_search,
    rounded_soft_labels,
    score_svm_students,
    tune_on_sample,
)
from sidelearn.lupi._teaching import (
    fit_student,
    fix_settings,
    score_students,
    soft_labels,
    student_scores,
    teacher_view,
)
from sidelearn.svm._tuned import TunedSVC

_MAX_TUNING_ROWS = 1000  # each split refits the teacher on each of its own splits
_MAX_TUNING_UNLABELED = 2000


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
