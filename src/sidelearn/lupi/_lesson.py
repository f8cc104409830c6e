"""The steps of distillation, on any subset of the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from sidelearn._base import safe_log
from sidelearn._delegation import fit_delegate
from sidelearn._splits import inner_splits, restrict_cv
from sidelearn._targets import LabeledRows, or_ones, take
from sidelearn._typing import Array
from sidelearn.lupi._calibrated import fit_probabilistic, spread_columns
from sidelearn.svm._tuned import TunedSVC


@dataclass
class Lesson:
    """The training rows as the student and the teacher see them."""

    data: LabeledRows
    teacher_X: Array
    classes: Array
    class_weights: Array | None
    cv: Any

    def settle(self, model: Any, X: Array, weights: Array | None) -> Any:
        """Tune a `TunedSVC` once, and fix its settings for the many fits that follow."""
        if not isinstance(model, TunedSVC):
            return model
        y = self.classes[self.data.codes]
        tuned = fit_delegate(clone(model), X, y, weights, self.data.groups)
        return clone(model).set_params(**tuned.best_params_)

    def teach(self, teacher: Any, rows: Array) -> Array:
        """Return for each row the probabilities of teachers that were trained without it."""
        X, codes, groups = self.teacher_X[rows], self.data.codes[rows], take(self.data.groups, rows)
        weights, cv = (
            take(self.data.sample_weight, rows),
            restrict_cv(self.cv, rows, len(self.teacher_X)),
        )
        total = np.zeros((len(rows), len(self.classes)))
        for train, test in inner_splits(cv, X, codes, groups):
            model = self._fit(
                teacher, X[train], codes[train], take(weights, train), take(groups, train)
            )
            total[test] += self._proba(model, X[test])
        untested = ~total.any(axis=1)
        total[untested, codes[untested]] = 1  # a row that cv never holds out keeps its label
        return total / total.sum(axis=1, keepdims=True)

    def learn(
        self, student: Any, rows: Array, taught: Array | None, imitation: float, temperature: float
    ) -> Any:
        """Fit a student to the mix of true labels and the probabilities ``taught``."""
        codes, weights = self.data.codes[rows], take(self.data.sample_weight, rows)
        groups = take(self.data.groups, rows)
        if imitation and taught is not None:
            mix = imitation * softmax(safe_log(taught) / temperature, axis=1)
            mix[np.arange(len(rows)), codes] += 1 - imitation
            copies, codes = np.nonzero(mix > 1e-12)
            weights = or_ones(weights, len(rows))[copies] * mix[copies, codes]
            # The copies of a row must stay together in any split that the student makes.
            rows, groups = rows[copies], copies if groups is None else groups[copies]
        if self.class_weights is not None:
            weights = or_ones(weights, len(rows)) * self.class_weights[codes]
        return self._fit(student, self.data.X[rows], codes, weights, groups)

    def held_out(
        self,
        teacher: Any,
        student: Any,
        candidates: list[dict[str, float]],
        train: Array,
        test: Array,
    ) -> Array:
        """Return each candidate's class scores on one split, with teachers fitted within it."""
        taught = self.teach(teacher, train)
        students = (self.learn(student, train, taught, **candidate) for candidate in candidates)
        logs = np.log([self._proba(model, self.data.X[test]) + 1e-6 for model in students])
        return logs - logs.mean(axis=2, keepdims=True)

    def _fit(
        self, model: Any, X: Array, codes: Array, weights: Array | None, groups: Array | None
    ) -> Any:
        folds = self.cv if isinstance(self.cv, int) else 6
        return fit_probabilistic(clone(model), X, self.classes[codes], weights, groups, folds)

    def _proba(self, model: Any, X: Array) -> Array:
        return spread_columns(model.predict_proba(X), model, self.classes)
