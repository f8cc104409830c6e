"""The transductive extreme learning machine for classification."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._base import fresh_fit
from sidelearn._parameters import check_count, check_number, check_option
from sidelearn._platt import PlattScaler, class_scores, signed_targets
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation import check_features
from sidelearn.elm._classifier import HiddenLayerClassifier
from sidelearn.transductive._base import PartialLabels, TransductiveClassifier
from sidelearn.transductive._exact import check_enumerable, exact_search
from sidelearn.transductive._genetic import GeneticSearch
from sidelearn.transductive._objective import LabelObjective
from sidelearn.transductive._settings import Candidates, Model


class TELMClassifier(HiddenLayerClassifier, TransductiveClassifier):
    """Transductive ELM: learns the output weights together with the missing labels.

    It minimises ``(|B|^2 + C |errors on labelled rows|^2 + C_unlabeled |errors on the rest|^2)
    / 2`` over the weights B and the missing labels, after Scardapane, Comminiello, Scarpiniti and
    Uncini, "A Preliminary Study on Transductive Extreme Learning Machines". Class balance, a
    graph term and kernel sharpening are additions that can each be turned off.

    For ``C``, ``C_unlabeled``, ``manifold`` and ``sharpen``, a number fixes the setting, a
    sequence is searched, and None lets the estimator choose.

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
        The classes' shares of the unlabelled rows. "auto" allows those of the labelled rows,
        give or take two standard errors and at most 0.2. None allows any.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, provided two other labels occur, and unless missing values occur beside it.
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
        The chosen ``C``, ``C_unlabeled``, ``manifold`` and ``sharpen``.
    hidden_layer_, coef_
        As in `ELMClassifier`.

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
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose the settings, search for the missing labels, and solve for the weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            Labels, with unlabelled rows missing or marked as ``unlabeled`` says.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out, and only predicted.

        Returns
        -------
        self
        """
        X = check_features(self, X, reset=True, as_stored=True).astype(np.float64, copy=False)
        rows = self._read_labels(y, sample_weight, X.shape[0])
        self._check_search(len(rows.unlabeled))
        targets = signed_targets(rows.codes[rows.labeled], len(self.classes_))
        weights = rows.weights[rows.labeled]
        model = Candidates(self, X[rows.used], rows.labeled, targets, weights).best_classifier(
            self.sharpen, rows.balance
        )
        self.hidden_layer_ = model.space.layer
        C_unlabeled = self._choose_C_unlabeled(
            rows, self._default_C_unlabeled(model, rows), lambda *given: _guess(model, *given)
        )
        if C_unlabeled and len(rows.unlabeled):
            guesses = self._search(model, rows, C_unlabeled)
        else:
            guesses, self.coef_ = None, model.coef
            residuals = targets - model.outputs()[rows.labeled]
            self.search_history_ = np.array([model.C / 2 * (weights @ (targets * residuals)).sum()])
            self._platt_ = PlattScaler().fit(
                class_scores(model.held_out), rows.codes[rows.labeled], weights
            )
        self.objective_ = float(self.search_history_[-1])
        self.best_params_ = {
            "C": model.C,
            "C_unlabeled": C_unlabeled,
            "manifold": model.manifold,
            "sharpen": model.sharpen,
        }
        self._transduce(X, rows, guesses)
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

    def _default_C_unlabeled(self, model: Model, rows: PartialLabels) -> float:
        """Let the unlabelled rows together weigh no more than the labelled ones."""
        if not len(rows.unlabeled):
            return 0.0
        labeled, unlabeled = rows.weights[rows.labeled], rows.weights[rows.unlabeled]
        parity = labeled.sum() / unlabeled.sum() / (len(self.classes_) - 1)
        # A flexible model would fit any guess, right or wrong, so C is capped. The graph term
        # leaves so few smooth functions that it bears more.
        cap = (15 if model.manifold else 1) / model.variance / labeled.mean()
        return float(min(model.C, cap) * min(parity, 1.0))

    def _search(self, model: Model, rows: PartialLabels, C_unlabeled: float) -> Array:
        """Find the missing labels, and store the weights and calibration that go with them."""
        objective = _objective(model, rows, C_unlabeled)
        search = GeneticSearch(
            objective,
            self.population_size,
            self.max_generations,
            self.mutation_rate,
            self.n_iter_no_change,
            check_random_state(self.random_state),
            self.verbose,
        )
        if self.solver == "genetic":
            guesses, self.search_history_ = search.guided(
                class_scores(model.outputs()[rows.unlabeled])
            )
        elif self.solver == "plain_genetic":
            guesses, self.search_history_ = search.plain()
        else:
            guesses, self.search_history_ = exact_search(objective)
        self.coef_ = objective.coef(guesses)
        outputs = model.space.H @ self.coef_.T
        targets = signed_targets(rows.codes[rows.labeled], len(self.classes_))
        leverages = objective.leverages(
            model.space.H[rows.labeled], model.C * rows.weights[rows.labeled]
        )
        held_out = (
            targets - (targets - outputs[rows.labeled]) / np.maximum(1 - leverages, 1e-12)[:, None]
        )
        self._calibrate(rows, guesses, class_scores(outputs))
        labeled = rows.labeled
        self._platt_.temper(class_scores(held_out), rows.codes[labeled], rows.weights[labeled])
        return guesses


def _objective(model: Model, rows: PartialLabels, C_unlabeled: float) -> LabelObjective:
    costs = rows.weights * np.where(rows.codes >= 0, model.C, C_unlabeled)
    return LabelObjective(model.space.H, model.mapping, costs, rows.codes, rows.balance)


def _guess(model: Model, rows: PartialLabels, C_unlabeled: float) -> Array:
    """Return the unlabelled rows' class scores after one local search."""
    objective = _objective(model, rows, max(C_unlabeled, 1e-12 * model.C))
    start = rows.balance.assign(objective.first_decisions())
    return objective.decisions(objective.refine(start[None]))[0]
