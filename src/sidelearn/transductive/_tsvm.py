"""The transductive support vector machine."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.base import GROUPS_REQUESTED, ProbabilisticClassifier, fresh_fit
from sidelearn._core.search import Search, list_candidates
from sidelearn._data.parameters import check_grid, check_option
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.scaling import fit_scaler, resolve_scale
from sidelearn._data.splits import TUNING_FOLDS
from sidelearn._data.targets import Classes
from sidelearn._learners.markers import check_minus_one
from sidelearn._runtime import require_memory
from sidelearn._solvers.arrays import class_scores
from sidelearn._solvers.kernels import LINEAR, expansion, gram
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.svm._tuned import MAX_TUNING_ROWS, default_grid, held_out_scores
from sidelearn.transductive._balance import Balance, class_balance
from sidelearn.transductive._guesses import choose_C_unlabeled, complete_labels, fit_boundary
from sidelearn.transductive._label_switching import anneal
from sidelearn.transductive._outliers import without_wild_rows
from sidelearn.transductive._shift import correct_label_shift


class TSVMClassifier(ProbabilisticClassifier):
    """Transductive SVM: seeks a wide margin on the labelled and the unlabelled rows.

    It suits classes that form separate clouds, also in many dimensions. For curved shapes and
    very few labels, `TELMClassifier` does better. Several classes are learned one against the rest.

    Parameters
    ----------
    C : float, sequence of float or None, default=None
        Penalty on the labelled rows: a value, a grid, or None for a default grid. It is chosen
        as `TunedSVC` would on the labelled rows.
    gamma : float, sequence of float or None, default=None
        RBF coefficient, likewise.
    C_unlabeled : float, sequence of float or None, default=None
        Penalty on the unlabelled rows, reached by doubling from a small one. None is ``C``, and
        0 gives the plain SVM.
    kernel : {"rbf", "linear"}, default="rbf"
        The kernel.
    class_balance : "auto", dict, sequence or None, default="auto"
        The classes' shares of the unlabelled rows. "auto" expects those of the labelled rows,
        unless the unlabelled rows show others: then it estimates them, and weighs the labelled
        rows to match. It allows two standard errors, and at most 0.27. None allows any shares.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, unless the labels are -1 and 1, or missing or other negative ones occur. It is
        refused if ``X`` tells those rows apart as it would a class.
    class_weight : dict, "balanced" or None, default=None
        Weighs the labelled rows' loss, and the calibration.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales the columns by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    random_state : int, RandomState or None, default=None
        Seeds the sample that many labelled rows are tuned on.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    transduction_ : ndarray of shape (n_samples,)
        The given or found label of each row, within the class balance.
    best_params_ : dict
        The chosen ``C``, ``C_unlabeled`` and, for the RBF kernel, ``gamma``.
    support_vectors_ : ndarray of shape (n_support, n_features)
        The scaled rows that have a multiplier.
    dual_coef_, intercept_ : ndarray of shape (n_machines, n_support) and (n_machines,)
        Their multipliers times their labels, and the intercepts. Two classes have one machine.
    scaler_ : transformer
        The scaling of ``X``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from sidelearn import TSVMClassifier
    >>> X, truth = make_blobs(100, n_features=5, centers=2, random_state=0)
    >>> model = TSVMClassifier().fit(X, np.where(np.arange(100) < 10, truth, -1))
    >>> float(np.mean(model.transduction_ == truth))
    1.0
    """

    _takes_unlabeled = True
    __metadata_request__fit: ClassVar[dict[str, bool]] = GROUPS_REQUESTED

    def __init__(
        self,
        C: Grid = None,
        *,
        C_unlabeled: Grid = None,
        gamma: Grid = None,
        kernel: str = "rbf",
        class_balance: Any = "auto",
        unlabeled: Any = "auto",
        scale: bool | str = "auto",
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.C_unlabeled = C_unlabeled
        self.gamma = gamma
        self.kernel = kernel
        self.class_balance = class_balance
        self.unlabeled = unlabeled
        self.scale = scale
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Choose the settings, then find the missing labels and the machines together.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            Labels, with unlabelled rows missing or marked as ``unlabeled`` says.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out, and only predicted.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen and calibrated.
        """
        check_option(self.kernel, "kernel", ("rbf", "linear"))
        scale = resolve_scale(self.scale, self.gamma)
        given = read_rows(
            X,
            y,
            target=Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self.class_weight,
            cv=TUNING_FOLDS,
        )
        self._record_inputs(given)
        check_minus_one(given)
        given = without_wild_rows(given)
        rows = given[given.weights > 0]
        rows, shares = correct_label_shift(
            rows, self.class_balance, self.class_weight, self.C_unlabeled
        )
        balance = class_balance(shares, rows)
        job = f"A transductive SVM on {len(rows):,} rows"
        require_memory(8 * len(rows) ** 2, job, "Use TELMClassifier, which is linear in rows.")
        self.scaler_ = fit_scaler(scale, rows.X, rows.sample_weight, self.kernel)
        rows = rows.with_features(self.scaler_.transform(rows.X))

        search = Search.plan(rows[rows.labeled], MAX_TUNING_ROWS, random_state=self.random_state)
        grids = self._grids(rows)
        candidates = list_candidates(grids)
        held_out = held_out_scores(search, grids["C"], grids.get("gamma", np.array([LINEAR])))
        best, _ = search.choose(candidates, held_out)
        C = candidates[best]["C"]
        K = gram(rows.X, candidates[best].get("gamma", LINEAR))
        C_unlabeled = choose_C_unlabeled(self.C_unlabeled, C, rows, balance, partial(_guess, K, C))
        self.best_params_ = candidates[best] | {"C_unlabeled": C_unlabeled}

        codes, coef, self.intercept_ = anneal(
            K, rows.y, rows.weights, balance, C, C_unlabeled, self.verbose
        )
        support = coef.any(axis=0)
        self.support_vectors_ = rows.X[support]
        self.dual_coef_ = coef[:, support]
        guesses = None
        if C_unlabeled and not rows.labeled.all():
            guesses = codes[~rows.labeled]
            scores = self._scores(rows.X)
            self._platt_ = fit_boundary(rows, guesses, scores)
            # The final machine pushes rows out of its margin, and is no more right for that.
            mix = balance.shares[search.rows.y] / np.bincount(search.rows.y)[search.rows.y]
            stretched = _match_spread(search.pool(held_out, best)[0], mix, scores[~rows.labeled])
            self._platt_.temper(stretched, search.rows.y, search.rows.weights)
        else:
            self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))
        labels = complete_labels(given, given.weights > 0, guesses, self._proba, None)
        self.transduction_ = given.by_given_row(labels)
        return self

    def _grids(self, rows: Rows) -> dict[str, Array]:
        """Return the grid of each setting that applies."""
        Cs, gammas = default_grid(rows, self.kernel)
        grids = {"C": check_grid(self.C, "C", Cs)}
        if self.kernel == "rbf":
            grids["gamma"] = check_grid(self.gamma, "gamma", gammas)
        return grids

    def _scores(self, X: Array) -> Array:
        gamma = self.best_params_.get("gamma", LINEAR)
        return class_scores(
            expansion(X, self.support_vectors_, gamma, self.dual_coef_.T) + self.intercept_
        )

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))


def _guess(K: Array, C: float, rows: Rows, balance: Balance, C_unlabeled: float) -> Array:
    """Return the unlabelled rows' class scores."""
    _, coef, intercept = anneal(K, rows.y, rows.weights, balance, C, C_unlabeled)
    return class_scores(K[~rows.labeled] @ coef.T + intercept)


def _match_spread(scores: Array, weights: Array, reference: Array) -> Array:
    """Give weighted class scores the means of ``reference``, and its overall spread."""
    centered = scores - np.average(scores, axis=0, weights=weights)
    variance = np.average(centered**2, axis=0, weights=weights).sum()
    factor = np.sqrt(reference.var(axis=0).sum() / (variance or 1.0))
    return reference.mean(axis=0) + (factor or 1.0) * centered
