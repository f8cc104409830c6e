"""Generalised distillation: a teacher with privileged features softens the student's labels.

After Lopez-Paz, Bottou, Schölkopf and Vapnik, "Unifying Distillation and Privileged Information"::

    1. Fit a teacher to the privileged features. It gives row i the class probabilities p_i.
    2. Soften them:  s_i = softmax(log(p_i) / temperature).
    3. Fit a student f to the standard features, to minimize
       sum_i (1 - imitation) loss(y_i, f(x_i)) + imitation sum_c s_ic loss(c, f(x_i)).

Step 1 is in `sidelearn.lupi._teacher`, and steps 2 and 3 are in `sidelearn.lupi._soft_labels`.
`sidelearn.lupi._svm_student` has quicker ways for the default student.

With too few labels for that, `sidelearn.lupi._pool` teaches from the unlabelled rows instead.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from sidelearn._base.estimators import (
    PRIVILEGED_REQUESTED,
    ProbabilisticClassifier,
    fresh_fit,
    takes_only_X,
)
from sidelearn._base.held_out import with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import Scoring, UserTable, keep_user_table, warn_if_unweighted
from sidelearn._base.search import HeldOut, Search, Settings, list_candidates
from sidelearn._learners.words import holds_words
from sidelearn._meta.children import fit_child, learns_from_unlabeled, require_weights
from sidelearn._meta.inspection import allows_nan, seeded_clone
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import or_ones, safe_log
from sidelearn._solvers.platt import PlattScaler
from sidelearn._splitting.splits import TUNING_FOLDS, fold_count, subsample
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed, Splits
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.parameters import (
    check_classifier,
    check_grid,
    check_option,
    resolve_scale,
)
from sidelearn.lupi._base import SupportsFit, read_privileged_rows
from sidelearn.lupi._pool import (
    Student,
    has_few_labels,
    has_pool,
    learn_labels_alone,
    student_scores,
    teach_pool,
)
from sidelearn.lupi._soft_labels import centered_logs, fit_student, score_students, weighted_copies
from sidelearn.lupi._svm_student import fit_svm_student, round_probabilities, score_svm_students
from sidelearn.lupi._teacher import Teacher, teacher_features
from sidelearn.lupi._thresholds import apply_threshold, check_threshold, has_threshold
from sidelearn.svm._tuned import TunedSVC

# Each split refits the teacher on each of its own splits, so the search takes a sample.
_MAX_TUNING_ROWS = 1000
_MAX_TUNING_UNLABELED = 2000
_MAX_SETTING_ROWS = 600  # that choose C and gamma for the teacher and for the trial students


class DistillationClassifier(ProbabilisticClassifier):
    """A student on the standard features, taught by a teacher that sees the privileged ones.

    The student gets each row once for each class, weighted by a mix of its true label and the
    teacher's held-out, softened probability. After Lopez-Paz, Bottou, Schölkopf and Vapnik,
    "Unifying Distillation and Privileged Information".

    A *pool* of unlabelled rows with ``X_priv`` is taught in another way, if there are under eight
    labels a class or ``X`` holds words. T-ELM then labels the pool from ``X_priv`` alone, and the
    student learns those classes: a linear model for words, and else an ELM. If ``X`` cannot predict
    them, the teacher is ignored. To distil as above even then, give ``imitation`` or
    ``temperature``. Words with so few labels and no pool get logistic regression.

    Parameters
    ----------
    student : classifier or None, default=None
        Must take ``sample_weight``. None is `TunedSVC`. The threshold of a
        ``FixedThresholdClassifier`` applies to the final probabilities.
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

    __metadata_request__fit = PRIVILEGED_REQUESTED
    _takes_unlabeled = True

    teacher_proba_: Array | None
    _platt_: PlattScaler | None

    def __init__(
        self,
        student: SupportsFit | None = None,
        *,
        teacher: SupportsFit | None = None,
        teacher_input: Literal["both", "privileged"] = "both",
        temperature: Grid = None,
        imitation: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        priv_transformer: SupportsFit | None = None,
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
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._warn_if_missing(X_priv)
        warn_if_unweighted(self.scoring, sample_weight)

        if self.imitation is None and self.temperature is None:
            taught = self._fit_without_search(rows)
            if taught is not None:
                self._keep_student(taught)
                return self

        check = partial(check_new_rows, self)
        rows, table = keep_user_table(rows, X, scoring=self.scoring, check=check)
        rows = self._without_unteachable(rows)
        candidates = self._candidates(rows.has_privileged)
        student = self._new_student()

        # 1. The teacher, and a trial student to try its soft labels on.
        lesson = None
        trial = student
        if any(settings["imitation"] for settings in candidates):
            require_weights(student)
            teacher = self._new_teacher(rows)
            trial = self._new_trial(student, rows, table, candidates)
            lesson = _Lesson(
                rows=rows,
                teacher=teacher,
                trial=trial,
                is_default_student=self.student is None,
                is_rounded=self.student is None and not self.keep_privileged,
            )

        # 2. The settings, and the soft labels of all rows.
        self._platt_ = None
        if lesson is not None and len(candidates) > 1:
            teacher_proba = self._search(lesson, candidates, table)
        else:
            self.best_params_ = candidates[0]
            self.cv_results_ = {"params": candidates, "mean_test_score": np.full(1, np.nan)}
            teacher_proba = self._teach(lesson)

        # 3. The student.
        if self.student is None:
            self.student_ = fit_svm_student(
                student,
                trial=trial,
                rows=rows,
                teacher_proba=teacher_proba,
                settings=self.best_params_,
                table=table,
            )
        else:
            self.student_ = fit_student(student, rows, teacher_proba, self.best_params_)

        self.teacher_proba_ = None
        if self.keep_privileged:
            self.teacher_proba_ = teacher_proba
        return self

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's most probable class, or the one that the student's threshold gives.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        if has_threshold(self.student):
            return apply_threshold(self.student, self.predict_proba(X), self.classes_)
        return super().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        by_teacher = self.teacher_input == "privileged" or allows_nan(self.teacher)
        tags.input_tags.allow_nan = by_teacher and allows_nan(self.student)
        return tags

    def _check_input(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        *,
        sample_weight: Data,
        groups: Data,
    ) -> Rows:
        check_option(self.teacher_input, "teacher_input", ("both", "privileged"))
        parts = {"student": self.student, "teacher": self.teacher}
        for name, part in parts.items():
            if part is not None:
                check_classifier(part, name)
        check_threshold(self.student, "student")

        rows = read_privileged_rows(
            X,
            y,
            X_priv,
            target=Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=self.class_weight,
            priv_transformer=self.priv_transformer,
            random_state=self.random_state,
            parts=parts,
            allow_nan=get_tags(self).input_tags.allow_nan,
        )
        self._record_inputs(rows)
        self._record_privileged(rows)
        return rows

    def _fit_without_search(self, rows: Rows) -> Student | None:
        """Return the student of a pool or of a few labelled texts, or None to search as usual."""
        if not has_pool(rows):
            is_default = self.student is None and self.teacher is None
            if is_default and has_few_labels(rows) and holds_words(rows.X):
                return learn_labels_alone(rows, random_state=self.random_state)
            return None

        student = None
        if self.student is not None:
            student = seeded_clone(self.student, self.random_state)
        teacher = None
        if self.teacher is not None:
            teacher = seeded_clone(self.teacher, self.random_state)

        taught = teach_pool(
            rows,
            teacher=teacher,
            student=student,
            with_X=self.teacher_input == "both",
            random_state=self.random_state,
        )
        if taught is None and has_few_labels(rows):
            return learn_labels_alone(rows, student=student, random_state=self.random_state)
        return taught

    def _keep_student(self, student: Student) -> None:
        is_taught = student.teacher_proba is not None
        self.student_ = student.model
        self._platt_ = student.platt
        self.best_params_ = {"imitation": float(is_taught), "temperature": 1.0}
        self.cv_results_ = {"params": [self.best_params_], "mean_test_score": np.full(1, np.nan)}

        self.teacher_proba_ = None
        if self.keep_privileged:
            self.teacher_proba_ = student.teacher_proba

    def _without_unteachable(self, rows: Rows) -> Rows:
        """Give weight 0 to rows with no label and no privileged value, if they are of no use."""
        is_teachable = rows.labeled | rows.measured
        if is_teachable.all() or learns_from_unlabeled(self.student):
            return rows

        weights = or_ones(rows.sample_weight, len(rows))
        return replace(rows, sample_weight=np.where(is_teachable, weights, 0.0))

    def _candidates(self, has_privileged: bool) -> list[Settings]:
        temperatures = np.unique(check_grid(self.temperature, "temperature", [1, 2]))
        imitations = check_grid(self.imitation, "imitation", [0, 0.5, 1], allow_zero=True)
        if imitations.max() > 1:
            raise ValueError(f"imitation must be between 0 and 1, not {self.imitation!r}.")
        if not has_privileged:
            imitations = np.zeros(1)

        # Without imitation the temperature has no effect, so one will do.
        grid = list_candidates({"imitation": np.unique(imitations), "temperature": temperatures})
        return [
            settings
            for settings in grid
            if settings["imitation"] or settings["temperature"] == temperatures[0]
        ]

    def _new_student(self) -> Any:
        if self.student is not None:
            return seeded_clone(self.student, self.random_state)
        return TunedSVC(
            cv=fold_count(self.cv, TUNING_FOLDS),
            scoring=self.scoring,
            random_state=self.random_state,
        )

    def _new_teacher(self, rows: Rows) -> Teacher:
        """Return the teacher. Every split refits it, so an SVM's settings are fixed here."""
        is_default = self.teacher is None
        features = teacher_features(
            rows.X,
            rows.X_priv,
            sample_weight=rows.sample_weight,
            with_X=self.teacher_input == "both",
            balance=is_default,
        )
        seen = rows.with_features(features).with_class_weight(None)

        if is_default:
            svm = TunedSVC(
                cv=fold_count(self.cv, TUNING_FOLDS),
                scale=False,
                random_state=self.random_state,
            )
            model = _fix_default_svm(svm, seen)
        else:
            model = _fix_users_svm(seeded_clone(self.teacher, self.random_state), seen)
        return Teacher(model, is_default=is_default, rows=seen, measured=rows.measured)

    def _new_trial(
        self,
        student: Any,
        rows: Rows,
        table: UserTable,
        candidates: list[Settings],
    ) -> Any:
        """Return the student on which the candidates are tried: an SVM with its settings fixed."""
        rows = replace(rows.with_features(rows.X), sample_weight=rows.weights, class_weights=None)
        if self.student is None:
            return _fix_default_svm(student, rows, table)
        if len(candidates) > 1:
            return _fix_users_svm(student, rows)
        return student

    def _teach(self, lesson: "_Lesson | None") -> Array | None:
        """Return the teacher's probabilities for all rows, if the chosen settings use them."""
        if lesson is None or not self.best_params_["imitation"]:
            return None
        return lesson.teacher_proba(np.arange(len(lesson.rows)))

    def _search(
        self,
        lesson: "_Lesson",
        candidates: list[Settings],
        table: UserTable,
    ) -> Array | None:
        """Choose the settings and calibrate their student, and return what `_teach` does."""
        rows = lesson.rows
        search = Search.plan(
            rows[rows.labeled],
            _MAX_TUNING_ROWS,
            scoring=self.scoring,
            random_state=self.random_state,
            default_scoring="neg_log_loss",
            table=table,
        )
        searched = np.flatnonzero(rows.labeled)[search.positions]
        splits = _with_some_unlabeled(search.splits, searched, rows)

        held_out = parallel_map(
            _score_split,
            splits,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            label="Tuning",
            shared=(lesson, candidates),
        )

        def refit(candidate: int, split: int, X: Array) -> Array:
            (scores,) = lesson.score([candidates[candidate]], splits[split][0], X)
            platt = search.calibrate(held_out, candidate, None)
            return safe_log(platt.predict_proba(scores))

        best, self.cv_results_ = search.choose(candidates, search.calibrated(held_out), refit=refit)
        self.best_params_ = candidates[best]

        teacher_proba = self._teach(lesson)
        searched_proba = np.ones((len(searched), rows.n_classes))  # unused without imitation
        if teacher_proba is not None:
            searched_proba = teacher_proba[searched]
        self._calibrate(search, held_out, best, searched_proba)
        return teacher_proba

    def _calibrate(
        self, search: Search, held_out: HeldOut, best: int, teacher_proba: Array
    ) -> None:
        """Fit Platt scaling from the best student's held-out outputs to the true labels."""
        scores, tested = search.pool(held_out, best)
        if not np.isin(search.rows.y, search.rows.y[tested]).all():
            return  # a class that no split tests cannot be calibrated

        scores = scores[tested]
        rows = search.rows[tested]
        if self.student is None:
            # These are decision values, and the real student is calibrated on its soft labels.
            origins, copies = weighted_copies(rows, teacher_proba[tested], self.best_params_)
            own = PlattScaler().fit(scores[origins], copies.y, copies.weights)
            scores = centered_logs(own.predict_proba(scores))
        self._platt_ = PlattScaler().fit(scores, rows.y, rows.weights)

    def _proba(self, X: Array) -> Array:
        if self._platt_ is None:
            return Classes(self.classes_).predictions_of(self.student_, X)
        return self._platt_.predict_proba(student_scores(self.student_, self.classes_, X))


@dataclass
class _Lesson:
    """A teacher and a trial student, which can be fitted to any of the rows."""

    rows: Rows
    teacher: Teacher
    trial: Any
    is_default_student: bool
    is_rounded: bool  # whether the student gets only what X predicts of the probabilities

    def teacher_proba(self, train: Array) -> Array:
        """Return the probabilities that the student imitates, from the rows ``train`` alone."""
        proba = self.teacher.probabilities(train)
        if self.is_rounded:
            return round_probabilities(self.trial, self.rows[train], proba)
        return proba

    def score(self, candidates: list[Settings], train: Array, X: Array) -> Array:
        """Teach on the rows ``train``, and return each candidate's class scores for ``X``."""
        rows = self.rows[train]
        proba = self.teacher_proba(train)
        if self.is_default_student:
            return score_svm_students(self.trial, candidates, rows, proba, X)
        return score_students(self.trial, candidates, rows, proba, X)


def _score_split(lesson: _Lesson, candidates: list[Settings], train: Array, test: Array) -> Array:
    return lesson.score(candidates, train, lesson.rows.X[test])


def _with_some_unlabeled(splits: Splits, labeled: Array, rows: Rows) -> Splits:
    """Turn splits of the rows ``labeled`` into splits that also train on unlabelled rows."""
    unlabeled = np.flatnonzero(~rows.labeled & (rows.weights > 0))
    stride = 1 + len(unlabeled) // _MAX_TUNING_UNLABELED
    return with_unlabeled(splits, labeled, unlabeled[::stride], rows)


def _fix_default_svm(svm: TunedSVC, rows: Rows, table: UserTable | None = None) -> TunedSVC:
    """Tune our SVM on a sample of the rows, and return a copy with C and gamma fixed."""
    rows = rows[rows.labeled]
    positions, weights = subsample(rows.weights, _MAX_SETTING_ROWS, rows.y)
    sample = replace(rows[positions], sample_weight=weights, cv=svm.cv)
    return _with_best_settings(clone(svm).fit_rows(sample, table))


def _fix_users_svm(model: Any, rows: Rows) -> Any:
    """Tune a `TunedSVC` on all labelled rows likewise. Any other classifier stays as it is."""
    if not isinstance(model, TunedSVC):
        return model
    return _with_best_settings(fit_child(clone(model), rows[rows.labeled]))


def _with_best_settings(tuned: TunedSVC) -> TunedSVC:
    scale = resolve_scale(tuned.scale, tuned.gamma)
    return clone(tuned).set_params(scale=scale, **tuned.best_params_)
