"""The transductive support vector machine."""

from typing import Any, Self

from sidelearn._base import fresh_fit
from sidelearn._kernels import LINEAR, expansion, gram
from sidelearn._parameters import check_grid, check_option
from sidelearn._platt import class_scores
from sidelearn._resources import require_memory
from sidelearn._scaling import Standardizer
from sidelearn._targets import LabeledRows
from sidelearn._tuning import Search, list_candidates
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation import check_features
from sidelearn.svm._grid import MAX_TUNING_ROWS, default_grid, held_out_scores
from sidelearn.transductive._base import PartialLabels, TransductiveClassifier
from sidelearn.transductive._label_switching import anneal


class TSVMClassifier(TransductiveClassifier):
    """Transductive SVM: seeks a wide margin on the labelled and the unlabelled rows.

    It suits classes that form separate clouds, also in many dimensions. For curved shapes and
    very few labels, `TELMClassifier` does better. Several classes are learned one against the rest.

    Parameters
    ----------
    C, gamma : float, sequence of float or None, default=None
        Penalty on the labelled rows, and RBF coefficient: a value, a grid, or None for a default
        grid. They are chosen as `TunedSVC` would on the labelled rows.
    C_unlabeled : float, sequence of float or None, default=None
        Penalty on the unlabelled rows, reached by doubling from a small one. None is ``C``, and
        0 gives the plain SVM.
    kernel : {"rbf", "linear"}, default="rbf"
        The kernel.
    class_balance, unlabeled, class_weight
        As in `TELMClassifier`.
    scale : bool, default=True
        Whether to standardise the columns, over all rows.
    random_state : int, RandomState or None, default=None
        Seeds the sample that many labelled rows are tuned on.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, transduction_
        As in `TELMClassifier`.
    best_params_ : dict
        The chosen ``C``, ``C_unlabeled`` and, for the RBF kernel, ``gamma``.
    support_vectors_, dual_coef_, intercept_, scaler_
        As in `SVMPlusClassifier`.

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

    # How C and gamma are searched.
    cv, scoring = 6, None

    def __init__(
        self,
        C: Grid = None,
        *,
        C_unlabeled: Grid = None,
        gamma: Grid = None,
        kernel: str = "rbf",
        class_balance: Any = "auto",
        unlabeled: Any = "auto",
        scale: bool = True,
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
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose the settings, then find the missing labels and the machines together.

        Parameters
        ----------
        X, y, sample_weight
            As in `TELMClassifier.fit`.

        Returns
        -------
        self
        """
        check_option(self.kernel, "kernel", ("rbf", "linear"))
        check_option(self.scale, "scale", (True, False))
        X = check_features(self, X, reset=True)
        rows = self._read_labels(y, sample_weight, len(X))
        job = f"A transductive SVM on {len(rows.codes):,} rows"
        require_memory(
            8 * len(rows.codes) ** 2, job, "Use TELMClassifier, which is linear in rows."
        )
        self.scaler_ = Standardizer(self.scale).fit(X[rows.used], rows.sample_weight)
        Z, labeled = self.scaler_.transform(X[rows.used]), rows.labeled

        known = LabeledRows(Z[labeled], rows.codes[labeled], rows.weights[labeled], None, None)
        search = Search.plan(self, known, MAX_TUNING_ROWS)
        Cs, gammas = default_grid(Z, rows.weights, self.kernel, len(labeled))
        Cs, given = check_grid(self.C, "C", Cs), check_grid(self.gamma, "gamma", 1)
        gammas = gammas if self.gamma is None or self.kernel == "linear" else given
        held_out = held_out_scores(search, Cs, gammas)
        candidates = list_candidates(
            {"C": Cs} | ({"gamma": gammas} if self.kernel == "rbf" else {})
        )
        best, _ = search.choose(candidates, held_out)
        C, K = candidates[best]["C"], gram(Z, candidates[best].get("gamma", LINEAR))

        def guess(problem: PartialLabels, C_unlabeled: float) -> Array:
            _, coef, intercept = anneal(
                K, problem.codes, problem.weights, problem.balance, C, C_unlabeled
            )
            return class_scores(K[problem.unlabeled] @ coef.T + intercept)

        C_unlabeled = self._choose_C_unlabeled(rows, C, guess)
        self.best_params_ = candidates[best] | {"C_unlabeled": C_unlabeled}
        codes, coef, self.intercept_ = anneal(
            K, rows.codes, rows.weights, rows.balance, C, C_unlabeled, self.verbose
        )
        support = coef.any(axis=0)
        self.support_vectors_, self.dual_coef_ = Z[support], coef[:, support]
        if C_unlabeled and len(rows.unlabeled):
            guesses = codes[rows.unlabeled]
            self._calibrate(rows, guesses, self._scores(Z))
            self._platt_.temper(search.pool(held_out, best)[0], search.codes, search.weights)
        else:
            guesses, self._platt_ = None, search.calibrate(held_out, best, self._scores(search.X))
        self._transduce(X, rows, guesses)
        return self

    def _scores(self, X: Array) -> Array:
        gamma = self.best_params_.get("gamma", LINEAR)
        return class_scores(
            expansion(X, self.support_vectors_, gamma, self.dual_coef_.T) + self.intercept_
        )

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))
