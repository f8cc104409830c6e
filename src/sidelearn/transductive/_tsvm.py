"""The transductive support vector machine (T-SVM).

After Joachims, "Transductive Inference for Text Classification Using Support Vector Machines". It
seeks a function f together with the missing labels y*:

    min over f, y* of  |f|^2 / 2 + C sum_labelled max(0, 1 - y_i f(x_i))
                       + C_unlabeled sum_unlabelled max(0, 1 - y*_i f(x_i)).

`_anneal` alternates between f and y* while the weight of the last term rises. The class balance
and the handling of unlabelled rows are those of T-ELM, in `_shares`, `_balance` and `_unlabeled`.
"""

import warnings
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sidelearn._base.estimators import fresh_fit
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search, list_candidates
from sidelearn._runtime import progress, require_memory
from sidelearn._solvers import scaling
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.kernels import LINEAR, expansion, gram
from sidelearn._solvers.svm import DualSolver
from sidelearn._splitting import splits
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation import parameters
from sidelearn._validation.parameters import resolve_scale
from sidelearn.svm._grid import default_grid, held_out_scores, setting_risks
from sidelearn.svm._tuned import MAX_TUNING_ROWS
from sidelearn.transductive._balance import Balance, class_balance
from sidelearn.transductive._graph import Graph
from sidelearn.transductive._unlabeled import TransductiveClassifier, with_guesses, without_outliers

MAX_SWITCHES = 200  # rounds of relabelling at each weight


class TSVMClassifier(TransductiveClassifier):
    """Transductive SVM: seeks a wide margin on the labelled and the unlabelled rows.

    It suits classes that form separate clouds, also in many dimensions. For curved shapes and
    very few labels, `TELMClassifier` does better. Several classes are learned one against the rest.
    To tune or cross-validate it, pass ``cv=LabeledKFold()`` from `sidelearn.model_selection`.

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
        The classes' shares of the unlabelled rows. Given shares are kept exactly. "auto" takes
        those of the labels as a first guess, which the unlabelled rows can overrule. None allows
        any shares.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" is -1, unless the labels are -1 and 1, or missing or other negative ones
        occur. It refuses a text that may be a marker, such as "Unknown" or "NA".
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
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row's class probabilities, in the order of ``classes_``. The largest is that of its
        ``transduction_``, and a labelled row has 1 there.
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

    def __init__(
        self,
        C: Grid = None,
        *,
        C_unlabeled: Grid = None,
        gamma: Grid = None,
        kernel: Literal["rbf", "linear"] = "rbf",
        class_balance: Any = "auto",
        unlabeled: Any = "auto",
        scale: Scale = "auto",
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
        parameters.check_option(self.kernel, "kernel", ("rbf", "linear"))
        scale = resolve_scale(self.scale, self.gamma)
        given = self._read_rows(X, y, sample_weight, groups, cv=splits.TUNING_FOLDS)
        self._record_inputs(given)
        job = f"A transductive SVM on {len(given):,} rows"
        require_memory(8 * len(given) ** 2, job, "Use TELMClassifier, which is linear in rows.")

        # Our safeguards: which rows take part, and how many of them each class may get.
        given = without_outliers(given)
        used = _within_reach(given)
        expectation = self._expect_shares(given[used])
        rows = expectation.rows
        balance = class_balance(expectation.setting, rows)
        self.scaler_ = scaling.fit_scaler(scale, rows.X, rows.sample_weight, self.kernel)
        rows = rows.with_features(self.scaler_.transform(rows.X))

        # Choose C and gamma on the labelled rows, and then C_unlabeled.
        Cs, gammas = default_grid(rows, self.kernel)
        grids = {"C": parameters.check_grid(self.C, "C", Cs)}
        if self.kernel == "rbf":
            grids["gamma"] = parameters.check_grid(self.gamma, "gamma", gammas)
        candidates = list_candidates(grids)

        search = Search.plan(rows[rows.labeled], MAX_TUNING_ROWS, random_state=self.random_state)
        held_out = held_out_scores(search, grids["C"], grids.get("gamma", np.array([LINEAR])))
        risks = setting_risks(candidates, rows, C=self.C, gamma=self.gamma)
        best, _ = search.choose(candidates, held_out, risks=risks)

        C = candidates[best]["C"]
        K = gram(rows.X, candidates[best].get("gamma", LINEAR))
        C_unlabeled = self._choose_C_unlabeled(C, rows, balance, partial(_guess, K, C))
        self.best_params_ = candidates[best] | {"C_unlabeled": C_unlabeled}

        # Find the missing labels and the machines.
        codes, coef, self.intercept_ = _anneal(K, rows, balance, C, C_unlabeled, self.verbose)
        support = coef.any(axis=0)
        self.support_vectors_ = rows.X[support]
        self.dual_coef_ = coef[:, support]

        guesses = None
        if C_unlabeled and not rows.labeled.all():
            guesses = codes[~rows.labeled]
            scores = self._scores(rows.X)

            # The final machine pushes rows out of its margin, and is no more accurate for that.
            # So the held-out scores are stretched to match before they set the confidence.
            labels = search.rows.y
            weights = balance.shares[labels] / np.bincount(labels)[labels]
            pooled, _ = search.pool(held_out, best)
            stretched = _match_spread(pooled, weights, scores[~rows.labeled])
            self._calibrate(with_guesses(rows, guesses), scores, search.rows, stretched)
        else:
            self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))

        self._complete_labels(given, used, guesses)
        return self

    def _scores(self, X: Array) -> Array:
        gamma = self.best_params_.get("gamma", LINEAR)
        decisions = expansion(X, self.support_vectors_, gamma, self.dual_coef_.T)
        return class_scores(decisions + self.intercept_)

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))


def _within_reach(rows: Rows) -> Array:
    """Mark the rows that have weight, but for clusters that hold no label.

    Those may be of a class that nobody labelled. The machine would be sure of any guess for them.
    """
    used = rows.weights > 0
    labeled = rows.labeled[used]
    if not labeled.all():
        graph = Graph(rows.X[used])
        used[used] = labeled | graph.is_reached(np.flatnonzero(labeled))
    return used


def _anneal(
    K: Array, rows: Rows, balance: Balance, C: float, C_unlabeled: float, verbose: int = 0
) -> tuple[Array, Array, Array]:
    """Return each row's class, and the one-against-rest coefficients and intercepts.

    While the unlabelled rows' weight is small the machines cannot fit wrong guesses, so those can
    still be switched. Each switch lowers the objective.
    """
    free = ~rows.labeled
    weights = rows.weights
    n_classes = rows.n_classes
    solver = DualSolver(K)
    codes = np.maximum(rows.y, 0)
    # For each machine, the multipliers and the decision values, from which the next solve starts.
    states = np.zeros((signed_targets(codes, n_classes).shape[1], 2, len(codes)))
    intercepts = np.zeros(len(states))

    def refit(cost: float) -> Array:
        bounds = weights * np.where(free, cost, C)
        for k, labels in enumerate(signed_targets(codes, n_classes).T.copy()):
            intercepts[k] = solver.solve_svm(labels, bounds, *states[k])
        return states[:, 1, free].T + intercepts

    def loss(guesses: Array, decisions: Array) -> float:
        hinges = np.maximum(1 - signed_targets(guesses, n_classes) * decisions, 0)
        return float((weights[free] @ hinges).sum())

    decisions = refit(0.0)
    if not (C_unlabeled and free.any()):
        return codes, states[:, 0], intercepts

    # Until the unlabelled rows outweigh the labelled ones, the decisions are too biased towards
    # the larger class to move the shares, which stay at their expected values.
    held = Balance.around(balance.shares, 0.0, int(free.sum()))
    parity = np.abs(states[:, 0]).sum(axis=1).mean() / weights[free].sum()
    n_stages = max(0, int(np.ceil(np.log2(C_unlabeled / (0.05 * parity)))))

    codes[free] = held.assign(class_scores(decisions))
    for stage in progress(range(n_stages, -1, -1), n_stages + 1, "Annealing", verbose):
        cost = C_unlabeled / 2.0**stage
        limits = balance
        if cost < parity and stage:
            limits = held

        for _ in range(MAX_SWITCHES):
            decisions = refit(cost)
            guesses = limits.assign(class_scores(decisions))
            gain = loss(codes[free], decisions) - loss(guesses, decisions)
            if gain < 1e-2 * weights[free].min():
                break
            codes[free] = guesses
        else:
            refit(cost)
            warnings.warn(
                "The transductive SVM stopped switching labels at its iteration limit. Use "
                "scale=True, or a smaller C_unlabeled.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return codes, states[:, 0], intercepts


def _guess(K: Array, C: float, rows: Rows, balance: Balance, C_unlabeled: float) -> Array:
    """Return the unlabelled rows' class scores."""
    _, coef, intercept = _anneal(K, rows, balance, C, C_unlabeled)
    return class_scores(K[~rows.labeled] @ coef.T + intercept)


def _match_spread(scores: Array, weights: Array, reference: Array) -> Array:
    """Give weighted class scores the means of ``reference``, and its overall spread."""
    centered = scores - np.average(scores, axis=0, weights=weights)
    variance = np.average(centered**2, axis=0, weights=weights).sum()
    factor = np.sqrt(reference.var(axis=0).sum() / (variance or 1.0))
    return reference.mean(axis=0) + (factor or 1.0) * centered
