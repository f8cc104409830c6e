"""Generalised distillation: a teacher with privileged features softens the student's labels."""

from typing import Any, Self

import numpy as np

from sidelearn._base import ProbabilisticClassifier, fresh_fit
from sidelearn._delegation import require_weights, seeded_clone
from sidelearn._parameters import check_classifier, check_grid, check_option
from sidelearn._resources import parallel_map
from sidelearn._scaling import Standardizer
from sidelearn._splits import check_cv
from sidelearn._targets import LabeledRows, class_factors
from sidelearn._tuning import Search, list_candidates
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._calibrated import spread_columns
from sidelearn.lupi._lesson import Lesson
from sidelearn.lupi._privileged import PrivilegedEstimator, fill_missing, measured_means
from sidelearn.svm._tuned import TunedSVC

_MAX_TUNING_ROWS = 2000


class DistillationClassifier(ProbabilisticClassifier, PrivilegedEstimator):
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
        Above 1, the student's probabilities come out softer too.
    imitation : float, sequence of float or None, default=None
        The teacher's share of the weight, from 0 to 1, likewise. 0 gives the plain student.
    cv : int, splitter or list of (train, test), default=6
        Gives the teacher's held-out probabilities, and tunes the two settings above.
    scoring : str, scorer or None, default=None
        The metric that tunes them, and the default student. None is log loss, and for the
        student accuracy.
    priv_transformer, class_weight, random_state
        As in `KTLUPIClassifier`.
    n_jobs : int or None, default=None
        Splits searched at once, through joblib.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    student_ : classifier
        The fitted student, whose probabilities this estimator returns.
    teacher_proba_ : ndarray of shape (n_samples, n_classes) or None
        The teacher's held-out probabilities; None where the student does not imitate it.
    best_params_ : dict
        The chosen ``imitation`` and ``temperature``.
    priv_feature_names_in_, priv_transformer_
        As in `KTLUPIClassifier`.

    Examples
    --------
    >>> from sidelearn import DistillationClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> DistillationClassifier().fit(X, y, X_priv=X_priv).predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    """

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
        X, y, X_priv, sample_weight, groups
            As in `KTLUPIClassifier.fit`. A missing privileged value takes its column's mean.

        Returns
        -------
        self
        """
        check_option(self.teacher_input, "teacher_input", ("both", "privileged"))
        rows = self._read_rows(X, y, sample_weight, groups)
        priv, _ = self._read_privileged(X_priv, X, y, len(rows.X))
        priv = fill_missing(priv, measured_means(priv, rows.sample_weight))
        candidates = self._candidates(priv.size > 0)
        totals = np.bincount(rows.codes, rows.sample_weight)
        lesson = Lesson(
            rows,
            self._teacher_features(rows, priv),
            self.classes_,
            None
            if self.class_weight is None
            else class_factors(self.class_weight, self.classes_, totals),
            check_cv(self.cv),
        )
        student, teacher = (
            self._model("student", scoring=self.scoring),
            self._model("teacher", scale=False),
        )
        if candidates[-1]["imitation"]:
            require_weights(student)
            teacher = lesson.settle(teacher, lesson.teacher_X, rows.sample_weight)
        self.best_params_ = candidates[0]
        if len(candidates) > 1:
            search = Search.plan(
                self, rows, _MAX_TUNING_ROWS, cv=lesson.cv, default_scoring="neg_log_loss"
            )
            quick = lesson.settle(student, rows.X, rows.weights)
            tasks = [
                (teacher, quick, candidates, search.rows[train], search.rows[test])
                for train, test in search.splits
            ]
            held_out = parallel_map(
                lesson.held_out, tasks, n_jobs=self.n_jobs, verbose=self.verbose, label="Tuning"
            )
            self.best_params_ = candidates[search.choose(candidates, held_out)[0]]
        everything = np.arange(len(rows.X))
        self.teacher_proba_ = (
            lesson.teach(teacher, everything) if self.best_params_["imitation"] else None
        )
        self.student_ = lesson.learn(student, everything, self.teacher_proba_, **self.best_params_)
        return self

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

    def _teacher_features(self, rows: LabeledRows, priv: Array) -> Array:
        blocks = [rows.X, priv] if self.teacher_input == "both" else [priv]
        if self.teacher is None:
            # Equal say for both blocks, or a few privileged columns drown among many others.
            blocks = [Standardizer().fit(b, rows.sample_weight).transform(b) for b in blocks]
            blocks = [block / np.sqrt(block.shape[1] or 1) for block in blocks]
        return np.hstack(blocks)

    def _model(self, name: str, **default: Any) -> Any:
        model = getattr(self, name)
        if model is None:
            folds = self.cv if isinstance(self.cv, int) else 6
            return TunedSVC(cv=folds, random_state=self.random_state, **default)
        check_classifier(model, name)
        return seeded_clone(model, self.random_state)

    def _proba(self, X: Array) -> Array:
        return spread_columns(self.student_.predict_proba(X), self.student_, self.classes_)
