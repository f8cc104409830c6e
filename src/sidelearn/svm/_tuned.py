"""An RBF support vector classifier that tunes and calibrates itself.

The SVM is solved on each split for every cell of a grid (`sidelearn.svm._grid`). The held-out
decision values choose C and gamma, and fit the Platt scaling. libsvm refits the chosen setting to
all rows (`sidelearn.svm._scaled`).
"""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from sidelearn._base.estimators import ProbabilisticClassifier, fresh_fit
from sidelearn._base.rows import Header, Rows, read_rows
from sidelearn._base.scorers import Scoring, UserTable, keep_user_table, warn_if_unweighted
from sidelearn._base.search import HeldOut, Search, Settings, list_candidates
from sidelearn._runtime import interruptibly, row_blocks
from sidelearn._solvers.arrays import take
from sidelearn._solvers.scaling import fit_scaler
from sidelearn._solvers.svm import ABSENT
from sidelearn._solvers.svm_limits import MAX_STEPS
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation.features import check_new_rows, sparse_or_dense
from sidelearn._validation.parameters import check_grid, resolve_scale
from sidelearn.svm._bias import pair_biases
from sidelearn.svm._grid import default_grid, held_out_scores, refit_scores, setting_risks
from sidelearn.svm._scaled import ScaledSVC

MAX_TUNING_ROWS = 3000  # their kernel takes 36 MB, and more rows seldom change the choice


class TunedSVC(ProbabilisticClassifier):
    """RBF support vector classifier with C and gamma chosen by cross-validation.

    It searches what ``GridSearchCV(SVC())`` would, but computes each kernel once and solves
    for rising C from the solutions before. Tied cells go to the least held-out hinge loss, then
    to the smallest C and gamma. Platt scaling of the winner's held-out scores gives the
    probabilities. Past 3,000 rows the search runs on a stratified sample of that size.

    Parameters
    ----------
    C : float, sequence of float or None, default=None
        Penalty on margin violations: a value, a grid to search, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Kernel coefficient, likewise. The default grid follows the data's total variance.
    cv : int, splitter or list of splits, default=6
        A number gives stratified folds, no more than the largest class can fill. They keep the
        copies of a row together, and are shuffled by the rows' values, so that their order does not
        matter. ``StratifiedKFold(6)`` gives the folds of ``GridSearchCV(cv=6)``.
    scoring : str, scorer or None, default=None
        The metric to maximise. Beside scikit-learn's names there is "neg_hinge_loss". None is
        accuracy, weighted by ``class_weight``. If ``C`` and ``gamma`` are None too, and there are
        at most 20 classes, accuracy is only reported: the winner has the least held-out Brier
        score, averaged with that of the adjacent cells of the grid.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales the columns by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    class_weight : dict, "balanced" or None, default=None
        Weighs the loss, the default score and the calibration.
    n_jobs : int or None, default=None
        Threads over the values of gamma.
    random_state : int, RandomState or None, default=None
        Seeds the sample that large data is tuned on.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    best_params_ : dict
        The chosen ``C`` and ``gamma``.
    best_score_ : float
        Their mean cross-validated score.
    best_estimator_ : SVC
        The winner, refitted on all rows. It reads the same rows as the search, and scales them
        itself, so its ``support_vectors_`` are scaled rows. It is uncalibrated.
    scaler_ : transformer
        The scaling; the identity under ``scale=False``.
    cv_results_ : dict
        Scores by cell, named and ordered as in ``GridSearchCV``, and ``mean_test_hinge``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sidelearn import TunedSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> model = TunedSVC().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        C: Grid = None,
        *,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        scale: Scale = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Search the grid, refit the winner and calibrate it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the score and the calibration.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of each split.
        """
        rows = read_rows(
            X,
            y,
            target=Classes(),
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=self.class_weight,
        )
        rows = rows.with_copies()  # rounding shows only before the scaling

        check = partial(check_new_rows, self)
        rows, table = keep_user_table(rows, X, scoring=self.scoring, check=check)
        self._fit(rows, table)

        warn_if_unweighted(self.scoring, sample_weight)
        return self

    @fresh_fit
    def fit_rows(self, rows: Rows, table: UserTable | None = None) -> Self:
        """Fit to rows that another of sidelearn's estimators has checked. Users call `fit`.

        Parameters
        ----------
        rows : Rows
            Labelled rows of two or more classes. Their own splits, class weights and copies
            apply, so ``cv`` and ``class_weight`` are not read.
        table : UserTable, optional
            What a scorer sees of them. By default it sees their ``X``.
        """
        rows = _as_own_rows(rows)
        if table is None:
            rows = replace(rows, sources=None)
            rows, table = keep_user_table(rows, rows.X, scoring=self.scoring)

        self._fit(rows, table)
        return self

    def _fit(self, rows: Rows, table: UserTable) -> None:
        self._record_inputs(rows)
        scale = resolve_scale(self.scale, self.gamma)
        self.scaler_ = fit_scaler(scale, rows.X, rows.sample_weight)
        rows = rows.with_features(self.scaler_.transform(rows.X))

        default_Cs, default_gammas = default_grid(rows)
        Cs = check_grid(self.C, "C", default_Cs)
        gammas = check_grid(self.gamma, "gamma", default_gammas)
        candidates = list_candidates({"C": Cs, "gamma": gammas})

        search = Search.plan(
            rows,
            MAX_TUNING_ROWS,
            scoring=self.scoring,
            random_state=self.random_state,
            table=table.followed_by(self.scaler_.transform),
        )
        held_out = self._held_out_scores(search, Cs, gammas)
        best, self.cv_results_ = self._choose(search, candidates, held_out)
        self.best_params_ = candidates[best]
        self.best_score_ = float(self.cv_results_["mean_test_score"][best])

        self.best_estimator_ = self._refit(rows)
        self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))

    def _held_out_scores(self, search: Search, Cs: Array, gammas: Array) -> HeldOut:
        return held_out_scores(search, Cs, gammas, n_jobs=self.n_jobs, verbose=self.verbose)

    def _choose(
        self,
        search: Search,
        candidates: list[Settings],
        held_out: HeldOut,
    ) -> tuple[int, dict[str, Any]]:
        risks = setting_risks(
            candidates,
            search.rows,
            C=self.C,
            gamma=self.gamma,
            scoring=self.scoring,
        )
        return search.choose(
            candidates,
            held_out,
            by_brier=self._has_default_search(),
            risks=risks,
            refit=partial(refit_scores, search, candidates),
        )

    def _refit(self, rows: Rows) -> Any:
        """Return the winner, fitted to all the scaled rows."""
        svc = ScaledSVC(
            C=self.best_params_["C"],
            gamma=self.best_params_["gamma"],
            scale=resolve_scale(self.scale, self.gamma),
            max_iter=max(MAX_STEPS, 100 * len(rows)),
        )
        used = rows[rows.weights > 0]
        interruptibly(partial(svc.fit_scaled, used, self.scaler_), len(rows))

        if self._has_default_search():
            svc.pair_biases_ = pair_biases(svc, used)
        return svc

    def _has_default_search(self) -> bool:
        return self.C is None and self.gamma is None and self.scoring is None

    def _scores(self, X: Array) -> Array:
        """Return the class scores of scaled rows."""
        winner = self.best_estimator_
        present = np.flatnonzero(np.isin(self.classes_, winner.classes_))
        row_bytes = 24 * len(present) ** 2  # three numbers for each pair of classes

        scores = np.full((X.shape[0], len(self.classes_)), ABSENT)
        for block in row_blocks(X.shape[0], row_bytes):
            scores[block, present] = winner.worst_decisions(X[block])
        return scores

    def predict_proba_unchecked(self, X: Array) -> Array:
        """Return the probabilities of rows that are known to be sound. Users call `predict_proba`.

        Parameters
        ----------
        X : ndarray or CSR matrix of shape (n_samples, n_features)
            Finite float64 rows.
        """
        scores = self._scores(self.scaler_.transform(X))
        return self._platt_.predict_proba(scores)

    def _proba(self, X: Array) -> Array:
        return self.predict_proba_unchecked(X)


class PublishedSVC(TunedSVC):
    """The papers' SVM, which is ``GridSearchCV(SVC())`` with Platt's probabilities beside it.

    The first of the best cells wins, and the SVM's own decision values give the class.
    """

    def _choose(
        self,
        search: Search,
        candidates: list[Settings],
        held_out: HeldOut,
    ) -> tuple[int, dict[str, Any]]:
        refit = partial(refit_scores, search, candidates)
        _, results = search.choose(candidates, held_out, refit=refit)

        means = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
        return int(means.argmax()), results

    def _has_default_search(self) -> bool:
        return False

    def predict(self, X: Data) -> Array:
        return self.best_estimator_.predict(X)

    def decision_function(self, X: Data) -> Array:
        return self.best_estimator_.decision_function(X)


def _as_own_rows(rows: Rows) -> Rows:
    """Return some of another estimator's rows, without what holds only for its whole fit.

    That is the names of its columns, and any class that these rows lack.
    """
    present, codes = np.unique(rows.y, return_inverse=True)
    rows = replace(
        rows,
        y=codes,
        target=Classes(rows.classes[present]),
        class_weights=take(rows.class_weights, present),
        header=Header(),
    )

    if rows.groups is not None and np.ptp(rows.groups) == 0:  # it could not be held out
        rows = replace(rows, groups=None, copies=None)
    if sparse.issparse(rows.X):  # few rows are quicker as an array
        rows = replace(rows, X=sparse_or_dense(rows.X, None))
    return rows
