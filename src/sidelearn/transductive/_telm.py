"""The transductive extreme learning machine for classification."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._core.base import GROUPS_REQUESTED, fresh_fit
from sidelearn._core.search import PlattScaler
from sidelearn._data.held_out import held_out_groups
from sidelearn._data.parameters import check_count, check_number, check_option
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.targets import Classes
from sidelearn._learners.markers import check_minus_one
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.elm._layers import split_intercept
from sidelearn.elm._output import HiddenLayerClassifier
from sidelearn.transductive._balance import Balance, class_balance
from sidelearn.transductive._exact import check_enumerable, exact_search
from sidelearn.transductive._genetic import GeneticSearch
from sidelearn.transductive._guesses import choose_C_unlabeled, complete_labels, fit_boundary
from sidelearn.transductive._objective import LabelObjective
from sidelearn.transductive._outliers import without_wild_rows
from sidelearn.transductive._settings import (
    Choice,
    Request,
    choose,
    default_C_unlabeled,
    limit_unlabeled,
)
from sidelearn.transductive._shift import correct_label_shift


class TELMClassifier(HiddenLayerClassifier):
    """Transductive ELM: learns the output weights together with the missing labels.

    It minimises ``(|B|^2 + C |errors on labelled rows|^2 + C_unlabeled |errors on the rest|^2)
    / 2`` over the weights B and the missing labels, after Scardapane, Comminiello, Scarpiniti and
    Uncini, "A Preliminary Study on Transductive Extreme Learning Machines". Class balance, a
    graph term and kernel sharpening are additions that can each be turned off.

    For ``C``, ``C_unlabeled``, ``manifold`` and ``sharpen``, a number fixes the setting, a
    sequence is searched, and None lets the estimator choose. From 30 labels, None averages the
    kernels of several ``manifold`` and ``sharpen`` by their leave-one-out error. Past 30,000
    unlabelled rows, a sample of that size shapes the model, which then labels the rest.

    Parameters
    ----------
    n_hidden : int or None, default=None
        Units of the default hidden layer. None is the ELM's 1000, or 2000 for between 500 and
        10,000 rows of which some are unlabelled.
    C : float, sequence of float or None, default=None
        Weight of a labelled row's squared error.
    C_unlabeled : float, sequence of float or None, default=None
        Weight of an unlabelled row's squared error. 0 skips the search and the class balance.
    manifold : float, sequence of float or None, default=None
        Weight of the outputs' roughness on a nearest-neighbour graph. 0 turns it off.
    sharpen : float, sequence of float or None, default=None
        Raises the layer's kernel to the power ``1 + sharpen``, which favours the directions in
        which the rows vary most. 0 turns it off.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    class_balance : "auto", dict, sequence or None, default="auto"
        The classes' shares of the unlabelled rows. "auto" expects those of the labelled rows,
        unless the unlabelled rows show others: then it estimates them, and weighs the labelled
        rows to match. It allows two standard errors, and at most 0.27. None allows any shares.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, unless the labels are -1 and 1, or missing or other negative ones occur. It is
        refused if ``X`` tells those rows apart as it would a class.
    solver : {"genetic", "plain_genetic", "exact"}, default="genetic"
        A genetic search with local refinement, the textbook one, or enumeration of up to
        2**22 labellings.
    population_size : int, default=16
        Labellings in each generation.
    max_generations : int, default=30
        Most generations to run.
    mutation_rate : float, default=0.02
        Chance that a row of a child is relabelled at random.
    n_iter_no_change : int or None, default=4
        Stop after so many generations without progress. None never stops early.
    class_weight : dict, "balanced" or None, default=None
        Weighs the labelled rows' loss, and the calibration.
    random_state : int, RandomState or None, default=None
        Seeds the hidden layer and the search.
    verbose : int, default=0
        Whether to show a progress bar for the search.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    transduction_ : ndarray of shape (n_samples,)
        The given or found label of each row. It keeps the class balance, so near the boundary
        it can differ from `predict`.
    objective_ : float
        The objective at those labels.
    search_history_ : ndarray
        The best objective of each generation.
    best_params_ : dict
        The chosen ``C``, ``C_unlabeled``, ``manifold`` and ``sharpen``. Of averaged settings,
        these are the best.
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_classes, n_hidden), or (1, n_hidden) for two classes
        The output weights.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        Added to the outputs. It is 0 with a `RandomHiddenLayer`, whose units span a constant.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from sidelearn import TELMClassifier
    >>> X, truth = make_moons(200, noise=0.05, shuffle=False, random_state=0)
    >>> y = np.full(200, -1)
    >>> y[0], y[-1] = 0, 1
    >>> model = TELMClassifier(random_state=0).fit(X, y)
    >>> float(np.mean(model.transduction_ == truth))
    1.0
    """

    _takes_unlabeled = True
    __metadata_request__fit: ClassVar[dict[str, bool]] = GROUPS_REQUESTED

    def __init__(
        self,
        n_hidden: int | None = None,
        *,
        C: Grid = None,
        C_unlabeled: Grid = None,
        manifold: Grid = None,
        sharpen: Grid = None,
        hidden_layer: Any = None,
        class_balance: Any = "auto",
        unlabeled: Any = "auto",
        solver: str = "genetic",
        population_size: int = 16,
        max_generations: int = 30,
        mutation_rate: float = 0.02,
        n_iter_no_change: int | None = 4,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.C_unlabeled = C_unlabeled
        self.manifold = manifold
        self.sharpen = sharpen
        self.hidden_layer = hidden_layer
        self.class_balance = class_balance
        self.unlabeled = unlabeled
        self.solver = solver
        self.population_size = population_size
        self.max_generations = max_generations
        self.mutation_rate = mutation_rate
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Choose the settings, search for the missing labels, and solve for the weights.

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
        given = read_rows(
            X,
            y,
            target=Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self.class_weight,
            form="stored",
        )
        check_minus_one(given)
        return self._fit_rows(given)

    def _fit_rows(self, given: Rows) -> Self:
        self._record_inputs(given)
        given = without_wild_rows(given)
        used = limit_unlabeled(given, self.random_state)
        rows = given[used]
        rows, shares = correct_label_shift(
            rows, self.class_balance, self.class_weight, self.C_unlabeled
        )
        balance = class_balance(shares, rows)
        self._check_search(int((~rows.labeled).sum()))

        request = Request(
            self.n_hidden, self.C, self.manifold, self.sharpen, self.hidden_layer, self.random_state
        )
        start = choose(rows, request, balance)
        default = default_C_unlabeled(start, rows)
        C_unlabeled = choose_C_unlabeled(
            self.C_unlabeled, default, rows, balance, partial(_guess, start)
        )
        self.best_params_ = {
            "C": start.fit.C,
            "C_unlabeled": C_unlabeled,
            "manifold": start.prior.manifold,
            "sharpen": start.prior.sharpen,
        }

        guesses = None
        if C_unlabeled and not rows.labeled.all():
            guesses = self._fit_all_rows(start, rows, balance, C_unlabeled)
        else:
            self._fit_labeled_rows(start, rows)
        self.objective_ = float(self.search_history_[-1])
        labels = complete_labels(given, used, guesses, self._proba, shares)
        self.transduction_ = given.by_given_row(labels)
        return self

    def _check_search(self, n_unlabeled: int) -> None:
        check_option(self.solver, "solver", ("genetic", "plain_genetic", "exact"))
        check_count(self.population_size, "population_size", 2)
        check_count(self.max_generations, "max_generations")
        if self.n_iter_no_change is not None:
            check_count(self.n_iter_no_change, "n_iter_no_change")
        if check_number(self.mutation_rate, "mutation_rate", allow_zero=True) > 1:
            raise ValueError(f"mutation_rate must be between 0 and 1, not {self.mutation_rate}.")
        if self.solver == "exact":
            check_enumerable(n_unlabeled, len(self.classes_))

    def _fit_labeled_rows(self, start: Choice, rows: Rows) -> None:
        """Keep the fit that ignores the unlabelled rows' errors."""
        codes = rows.y[rows.labeled]
        weights = rows.weights[rows.labeled]
        targets = signed_targets(codes, rows.n_classes)
        residuals = targets - start.outputs()[rows.labeled]
        self._store_weights(start, start.fit.coef)
        self.search_history_ = np.array([start.fit.C / 2 * (weights @ (targets * residuals)).sum()])
        self._platt_ = PlattScaler().fit(class_scores(start.fit.held_out), codes, weights)

    def _fit_all_rows(
        self, start: Choice, rows: Rows, balance: Balance, C_unlabeled: float
    ) -> Array:
        """Find the missing labels, and store the weights and calibration that go with them."""
        objective = _objective(start, rows, balance, C_unlabeled)
        first_scores = class_scores(start.outputs()[~rows.labeled])
        guesses, self.search_history_ = self._search(objective, first_scores)
        coef = objective.coef(guesses)
        self._store_weights(start, coef)

        codes = rows.y[rows.labeled]
        weights = rows.weights[rows.labeled]
        targets = signed_targets(codes, rows.n_classes)
        outputs = start.outputs(coef)
        units = held_out_groups(rows[rows.labeled])
        residuals = objective.held_out_residuals(targets - outputs[rows.labeled], units)
        self._platt_ = fit_boundary(rows, guesses, class_scores(outputs))
        self._platt_.temper(class_scores(targets - residuals), codes, weights)
        return guesses

    def _store_weights(self, start: Choice, coef: Array) -> None:
        coef = start.unit_weights(coef)
        self.hidden_layer_, self.coef_, self.intercept_ = split_intercept(start.space.layer, coef)

    def _search(self, objective: LabelObjective, first_scores: Array) -> tuple[Array, Array]:
        if self.solver == "exact":
            return exact_search(objective)
        search = GeneticSearch(
            objective,
            self.population_size,
            self.max_generations,
            self.mutation_rate,
            self.n_iter_no_change,
            check_random_state(self.random_state),
            self.verbose,
        )
        return search.guided(first_scores) if self.solver == "genetic" else search.plain()


def _objective(start: Choice, rows: Rows, balance: Balance, C_unlabeled: float) -> LabelObjective:
    costs = rows.weights * np.where(rows.labeled, start.fit.C, C_unlabeled)
    return LabelObjective(start.prior.features(start.space.F), costs, rows.y, balance)


def _guess(start: Choice, rows: Rows, balance: Balance, C_unlabeled: float) -> Array:
    """Return the unlabelled rows' class scores after one local search."""
    objective = _objective(start, rows, balance, max(C_unlabeled, 1e-12 * start.fit.C))
    labels = balance.assign(objective.first_decisions())
    return objective.decisions(objective.refine(labels[None]))[0]
