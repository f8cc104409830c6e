"""An RBF support vector classifier that tunes and calibrates itself.

For each gamma the kernel is computed once. On each split the SVM is then solved for all values of
C, as a path (`sidelearn._solvers.svm`). The held-out decision values choose C and gamma, and fit
the Platt scaling. libsvm refits the chosen setting to all rows.
"""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import ProbabilisticClassifier, fresh_fit
from sidelearn._base.rows import Rows, read_rows
from sidelearn._base.search import Search, list_candidates
from sidelearn._runtime import interruptibly, parallel_map, require_memory, row_blocks
from sidelearn._solvers import arrays, kernels
from sidelearn._solvers.arrays import densify
from sidelearn._solvers.platt import caution
from sidelearn._solvers.scaling import Standardizer, fit_scaler, varying_columns
from sidelearn._solvers.svm import ABSENT, DualSolver, worst_decisions
from sidelearn._solvers.svm_limits import MAX_STEPS
from sidelearn._splitting import copies, splits
from sidelearn._storage import Stored
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed, Splits
from sidelearn._validation.features import check_new_rows, record_columns
from sidelearn._validation.parameters import check_grid, resolve_scale

MAX_TUNING_ROWS = 3000  # their kernel takes 36 MB, and more rows seldom change the choice
_MAX_CLASSES = 1000  # the work grows with the number of their pairs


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
        scoring: Any = None,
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
        scale = resolve_scale(self.scale, self.gamma)
        given = {"sample_weight": sample_weight, "groups": groups, "cv": self.cv}
        rows = read_rows(X, y, target=Classes(), class_weight=self.class_weight, **given)
        rows = rows.with_copies()  # rounding shows only before the scaling
        self._record_inputs(rows)
        self.scaler_ = fit_scaler(scale, rows.X, rows.sample_weight)
        rows = rows.with_features(self.scaler_.transform(rows.X))
        Cs, gammas = default_grid(rows)
        Cs, gammas = check_grid(self.C, "C", Cs), check_grid(self.gamma, "gamma", gammas)

        search = Search.plan(rows, MAX_TUNING_ROWS, self.scoring, self.random_state)
        held_out = held_out_scores(search, Cs, gammas, n_jobs=self.n_jobs, verbose=self.verbose)
        candidates = list_candidates({"C": Cs, "gamma": gammas})
        best, self.cv_results_ = self._choose(search, candidates, held_out)
        self.best_params_ = candidates[best]
        self.best_score_ = float(self.cv_results_["mean_test_score"][best])

        used = rows[rows.weights > 0]
        svc = ScaledSVC(scale=scale, max_iter=max(MAX_STEPS, 100 * len(rows)))
        svc.set_params(**self.best_params_)
        self.best_estimator_ = interruptibly(lambda: svc._fit_scaled(used, self.scaler_), len(rows))
        self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))
        return self

    def _choose(
        self, search: Search, candidates: list[dict[str, float]], held_out: list[Array]
    ) -> tuple[int, dict[str, Any]]:
        is_default = self.C is None and self.gamma is None and self.scoring is None
        risks = setting_risks(
            candidates, search.rows, C=self.C, gamma=self.gamma, scoring=self.scoring
        )
        return search.choose(candidates, held_out, by_brier=is_default, risks=risks)

    def _scores(self, X: Array) -> Array:
        """Return the class scores of scaled rows, by matrix products in place of libsvm."""
        svc = self.best_estimator_
        present = np.flatnonzero(np.isin(self.classes_, svc.classes_))
        scores = np.full((X.shape[0], len(self.classes_)), ABSENT)
        for block in row_blocks(X.shape[0], 24 * len(present) ** 2):
            scores[block, present] = _worst_decisions(svc, X[block])
        return scores

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))


class PublishedSVC(TunedSVC):
    """The papers' SVM, which is ``GridSearchCV(SVC())`` with Platt's probabilities beside it.

    The first of the best cells wins, and the SVM's own decision values give the class.
    """

    def _choose(
        self, search: Search, candidates: list[dict[str, float]], held_out: list[Array]
    ) -> tuple[int, dict[str, Any]]:
        _, results = search.choose(candidates, held_out)
        return int(np.nan_to_num(results["mean_test_score"], nan=-np.inf).argmax()), results

    def predict(self, X: Data) -> Array:
        return self.best_estimator_.predict(X)

    def decision_function(self, X: Data) -> Array:
        return self.best_estimator_.decision_function(X)


class ScaledSVC(Stored, SVC):
    """An RBF ``SVC`` that reads and scales its rows as `TunedSVC` does, also when refitted."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        scale: bool | str = "robust",
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
    ) -> None:
        super().__init__(
            C=C, gamma=gamma, max_iter=max_iter, decision_function_shape=decision_function_shape
        )
        self.scale = scale

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        rows = read_rows(X, y, target=Classes(), sample_weight=sample_weight)
        scaler = fit_scaler(self.scale, rows.X, rows.sample_weight)
        return self._fit_scaled(rows.with_features(scaler.transform(rows.X)), scaler)

    def _fit_scaled(self, rows: Rows, scaler: Standardizer) -> Self:
        # The scaler keeps the column names: with them, SVC would warn of each scaled array.
        record_columns(
            scaler,
            rows.X.shape[1],
            rows.header.feature_names,
            rows.header.formats,
            is_sparse=sparse.issparse(rows.X),
        )
        self.scaler_ = scaler
        return super().fit(rows.X, rows.labels, rows.weights)

    def predict(self, X: Data) -> Array:
        return super().predict(self._scaled(X))

    def decision_function(self, X: Data) -> Array:
        return super().decision_function(self._scaled(X))

    def _scaled(self, X: Data) -> Array:
        check_is_fitted(self)
        return self.scaler_.transform(check_new_rows(self.scaler_, X))


def _worst_decisions(svc: SVC, X: Array) -> Array:
    """Return each class's least decision value against another."""
    n_classes = len(svc.classes_)
    dual_coef = densify(svc.dual_coef_)
    if n_classes == 2:
        decisions = kernels.expansion(X, svc.support_vectors_, svc.gamma, dual_coef.T)
        return arrays.class_scores(decisions + svc.intercept_)
    # sums[a, b] is what the support vectors of class a add to the decision between a and b.
    sums = np.zeros((n_classes, n_classes, X.shape[0]))
    for a, (start, stop) in enumerate(pairwise(np.append(0, svc.n_support_.cumsum()))):
        coef = dual_coef[:, start:stop].T
        others = np.arange(n_classes) != a
        sums[a, others] = kernels.expansion(X, svc.support_vectors_[start:stop], svc.gamma, coef).T
    first, second = np.triu_indices(n_classes, 1)
    decisions = sums[first, second] + sums[second, first] + svc.intercept_[:, None]
    sums[first, second] = decisions  # which favour the first if positive
    sums[second, first] = -decisions
    sums[np.diag_indices(n_classes)] = np.inf
    return sums.min(axis=1).T


def default_grid(rows: Rows, kernel: str = "rbf") -> tuple[Array, Array]:
    """Return powers of two for C and gamma, with more widths the more labelled rows there are.

    A few rows cannot tell extreme widths apart, and pick them by chance. The narrowest useful
    kernel spans the gap between neighbours, whose square shrinks as rows ** (-2 / columns).
    """
    weights = rows.weights
    gamma = kernels.reference_gamma(rows.X, weights)
    Cs = 2.0 ** np.arange(-1, 9) / splits.typical_weight(weights, rows.y)
    if kernel == "linear":
        return Cs * gamma / 2, np.array([kernels.LINEAR])
    octaves = np.log2(np.count_nonzero(weights[rows.labeled]))
    widest = int(np.clip(octaves - 4, 3, 5))
    widest = max(widest, _safest_octave(rows))
    n_varying = len(varying_columns(rows.X, weights))
    narrowest = int(np.clip(2 * octaves / n_varying - 2, 3, 9))
    return Cs, 2.0 ** np.arange(-widest, narrowest + 1) * gamma


def _safest_octave(rows: Rows) -> int:
    """Return 3, or with very small classes up to 5: the halvings of gamma that widen the kernel."""
    _, codes = np.unique(rows.y[rows.labeled & (rows.weights > 0)], return_inverse=True)
    return 3 + round(2 * caution(codes, 0))


def setting_risks(
    candidates: list[dict[str, float]], rows: Rows, *, C: Grid, gamma: Grid, scoring: Any = None
) -> Array:
    """Return by how many octaves each candidate's default settings are from the safest.

    A wide kernel with a hard margin is nearly the linear SVM, which serves even one label a class.
    With a narrow kernel or a small C, the class of most labels takes every new row. What the user
    gave as ``C``, ``gamma`` or ``scoring``, is searched as given.
    """
    risks = np.zeros(len(candidates))
    if scoring is not None:
        return risks
    if C is None:
        Cs = np.array([candidate["C"] for candidate in candidates])
        risks += np.maximum(np.log2(Cs.max() / Cs) - (5 - _safest_octave(rows)), 0)
    if gamma is None and "gamma" in candidates[0]:
        gammas = np.array([candidate["gamma"] for candidate in candidates])
        safest = kernels.reference_gamma(rows.X, rows.weights) / 2 ** _safest_octave(rows)
        risks += np.abs(np.log2(gammas / safest))
    return risks


def held_out_scores(
    search: Search, Cs: Array, gammas: Array, *, n_jobs: int | None = None, verbose: int = 0
) -> list[Array]:
    """Return per split the (cells, test rows, classes) scores, gamma varying fastest.

    One SVM is fitted for each pair of classes. A class's score is the least of its decision
    values against the other classes.
    """
    X = search.rows.X
    codes = search.rows.y
    n_classes = search.rows.n_classes
    _check_size(search, len(Cs) * len(gammas))
    first, merged = _merge_duplicates(X, codes)
    X = X[first]
    distances = kernels.squared_distances(X, dtype=np.float32)
    weights = search.rows.weights
    folds = [(np.bincount(merged[a], weights[a], len(first)), merged[b]) for a, b in search.splits]
    rising, position = np.unique(Cs, return_inverse=True)
    tasks = [(X, distances, gamma, codes[first], n_classes, folds, rising) for gamma in gammas]
    by_gamma = parallel_map(_scores_at_gamma, tasks, n_jobs, verbose, "Tuning", prefer="threads")
    by_split = [np.stack(split, axis=1)[position] for split in zip(*by_gamma, strict=True)]
    return [scores.reshape(-1, *scores.shape[2:]) for scores in by_split]


def _check_size(search: Search, n_cells: int) -> None:
    n_classes = search.rows.n_classes
    remedy = "Merge rare classes, or use ELMClassifier; if y is a quantity, use a regressor."
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes; the SVM takes at most {_MAX_CLASSES:,}. {remedy}"
        )
    n_tested = sum(len(test) for _, test in search.splits)
    job = f"Tuning an SVM on {n_classes:,} classes"
    require_memory(16 * n_cells * n_tested * n_classes, job, remedy)


def _merge_duplicates(X: Array, codes: Array) -> tuple[Array, Array]:
    """Return the first of each set of equal labelled rows, and every row's place among them.

    Equal rows act as one row with their summed weight, and make a slow, singular problem apart.
    """
    table = np.column_stack([copies.number_equal_rows(X) if sparse.issparse(X) else X, codes])
    keys = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[merged]


def _scores_at_gamma(
    X: Array, distances: Array, gamma: float, codes: Array, n_classes: int, folds: Splits, Cs: Array
) -> list[Array]:
    K = kernels.gram(X, gamma) if gamma == kernels.LINEAR else kernels.rbf(distances, gamma)
    if n_classes > 2:
        train = np.arange(len(K))
        return [worst_decisions(K, train, codes, w, test, Cs, n_classes) for w, test in folds]
    # The first row's class is the positive one, so that the classes' names cannot matter.
    labels = np.where(codes == codes[0], 1.0, -1.0)
    signs = np.where(np.arange(2) == codes[0], 1.0, -1.0)
    solver = DualSolver(K)
    return [solver.path(labels, w, Cs)[1][:, test, None] * signs for w, test in folds]
