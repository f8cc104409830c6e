"""The transductive extreme learning machine (T-ELM).

After Scardapane, Comminiello, Scarpiniti and Uncini, "A Preliminary Study on Transductive Extreme
Learning Machines". An ELM is ``f(x) = h(x)' B`` for a fixed random layer h. Given N rows with
labels y and M without, T-ELM seeks the output weights B together with the missing labels y*:

    min over B, y* of  |B|^2 / 2 + C_S sum_{i <= N} (h(x_i)' B - y_i)^2 / 2
                                 + C_U sum_{i > N} (h(x_i)' B - y*_i)^2 / 2.

The paper's C_S and C_U are the parameters ``C`` and ``C_unlabeled``. Labels are coded as +1 and -1,
in one column for each class if there are more than two. Let H hold the outputs h(x_i)' of all
rows, and the diagonal matrix C each row's C_S or C_U. For any y*, the best weights are

    B = H' inv(inv(C) + HH') [y; y*].

Substituting them leaves a combinatorial problem in y* alone (`_objective`), which a genetic
algorithm solves (`_search`). With ``manifold=0`` and ``sharpen=0``, that is the whole fit.

That search has many poor local minima. So by default it is the last of these steps:

1. `_shares` determines the classes' shares to expect.
2. `_start` fits the labelled rows alone, under a kernel that the unlabelled rows shape.
3. `_soft_labels` anneals that start to class probabilities for all rows.
4. The search relabels the rows that are still in doubt, and B is fitted to the probabilities.

Where the classes are shapes, such as two moons, the objective gets a penalty on roughness along the
neighbour graph. Its minimum is then the right labelling, so the search takes the place of step 3.
"""

from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import fresh_fit
from sidelearn._base.held_out import held_out_groups
from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import class_scores, safe_log, signed_targets
from sidelearn._solvers.platt import PlattScaler
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.elm._output import Convert, Network, split_weights
from sidelearn.transductive._annealing import probabilities
from sidelearn.transductive._balance import Balance, class_balance, is_given
from sidelearn.transductive._objective import LabelObjective, Objective
from sidelearn.transductive._search import LabelSearch
from sidelearn.transductive._shares import Expectation
from sidelearn.transductive._soft_labels import fit_to_logits, soft_labels
from sidelearn.transductive._start import ENOUGH_LABELS, Start, StartSelection
from sidelearn.transductive._unlabeled import (
    TransductiveClassifier,
    limit_unlabeled,
    with_best_class,
    with_guesses,
    without_outliers,
)

# The search takes so many rows times classes, so that its cost does not grow with either.
_SEARCH_SIZE = 2000
_ANNEALED_SEARCH_SIZE = 400
_DOUBTFUL_MARGIN = 0.1  # of annealed log probabilities, between the two likeliest classes
_SPARE_ROWS = 3  # that the search may add to an annealed class, or take from it
_RELABELINGS = 5

_ANNEALING_C = 2.0  # over the variance of the features

# The share of their edge weight that the graph's clusters may cut, times their number. A search of
# many classes goes astray more easily than annealing does, so it needs plainer clusters.
_MAX_CUT = 0.2


class TELMClassifier(TransductiveClassifier):
    """Transductive ELM: learns the output weights together with the missing labels.

    It minimises ``(|B|^2 + C |errors on labelled rows|^2 + C_unlabeled |errors on the rest|^2)
    / 2`` over the weights B and the missing labels, after Scardapane, Comminiello, Scarpiniti and
    Uncini, "A Preliminary Study on Transductive Extreme Learning Machines". By default the missing
    labels are first annealed along a nearest-neighbour graph, and the genetic search decides only
    the doubtful ones. ``manifold=0, sharpen=0, class_balance=None`` gives the published method.

    For ``C``, ``C_unlabeled``, ``manifold`` and ``sharpen``, a number fixes the setting, a
    sequence is searched, and None lets the estimator choose. Past 30,000 unlabelled rows, a sample
    of that size shapes the model, which then labels the rest.

    To tune or cross-validate it, pass ``cv=LabeledKFold()`` from `sidelearn.model_selection`.
    That tests on labelled rows only. scikit-learn's splitters refuse missing labels, and its
    scorers would count a marker such as -1 as a class.

    Parameters
    ----------
    n_hidden : int or None, default=None
        Units of the default hidden layer. None is 1000.
    C : float, sequence of float or None, default=None
        Weight of a labelled row's squared error.
    C_unlabeled : float, sequence of float or None, default=None
        Weight of an unlabelled row's squared error. 0 skips the search and the class balance.
    manifold : float, sequence of float or None, default=None
        Weight of the outputs' roughness on a nearest-neighbour graph. 0 builds no graph.
    sharpen : float, sequence of float or None, default=None
        The start raises the layer's kernel to the power ``1 + sharpen``, which favours the
        directions in which the rows vary most. 0 turns it off.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    class_balance : "auto", dict, sequence or None, default="auto"
        The classes' shares of the unlabelled rows. Given shares are kept exactly. "auto" takes
        those of the labels as a first guess, which the unlabelled rows can overrule. None allows
        any shares.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" is -1, unless the labels are -1 and 1, or missing or other negative ones
        occur. It refuses a text that may be a marker, such as "Unknown" or "NA".
    solver : {"genetic", "plain_genetic", "exact"}, default="genetic"
        A genetic search with local refinement, the textbook one, or enumeration of up to
        2**22 labellings. The last two search all unlabelled rows, without annealing.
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
        The given or found label of each row. Near a boundary it can differ from `predict`.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row's class probabilities, in the order of ``classes_``. The largest is that of its
        ``transduction_``, and a labelled row has 1 there.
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
        Added to the outputs.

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
        solver: Literal["genetic", "plain_genetic", "exact"] = "genetic",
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
        return self.fit_rows(self._read_rows(X, y, sample_weight, groups, form="stored"))

    def fit_rows(self, given: Rows) -> Self:
        """Fit to rows that another of sidelearn's estimators has checked. Users call `fit`.

        Parameters
        ----------
        given : Rows
            Labelled and unlabelled rows.
        """
        # Our safeguards: which rows take part, and what shares of the classes to expect.
        self._record_inputs(given)
        given = without_outliers(given)
        used = limit_unlabeled(given, self.random_state)
        expectation = self._expect_shares(given[used])
        rows = expectation.rows
        balance = class_balance(expectation.setting, rows)
        self._search().check(int(np.count_nonzero(~rows.labeled)), rows.n_classes)

        # Draw the hidden layer, fit the labelled rows, and choose C_S and C_U.
        selection = StartSelection(
            rows,
            n_hidden=self.n_hidden,
            hidden_layer=self.hidden_layer,
            C=self.C,
            manifold=self.manifold,
            sharpen=self.sharpen,
            random_state=self.random_state,
            allow_single=self.C_unlabeled is None,
        )
        start, balance = self._choose_start(selection, given[used], expectation, balance)
        is_annealed = self._is_annealed(start)

        default = _default_C_unlabeled(start, rows, is_annealed)
        C_unlabeled = self._choose_C_unlabeled(default, rows, balance, partial(_guess, start))
        self.best_params_ = {
            "C": start.C,
            "C_unlabeled": C_unlabeled,
            "manifold": start.kernel.manifold,
            "sharpen": start.kernel.sharpen,
        }

        # Find y*, and the B that goes with it.
        guesses = None
        proba = None
        if rows.labeled.all() or not C_unlabeled:
            self._fit_labeled(start, rows)
        elif is_annealed:
            logits = soft_labels(
                selection,
                start,
                expectation,
                balance.shares,
                C_unlabeled,
                log_weights=partial(self._log_class_weights, given[used]),
            )
            guesses, proba = self._fit_soft_labels(start, rows, balance, logits)
        else:
            guesses = self._fit_hard_labels(start, rows, balance)

        self.objective_ = float(self.search_history_[-1])
        self._complete_labels(given, used, guesses, proba)
        return self

    def _choose_start(
        self,
        selection: StartSelection,
        unshifted: Rows,
        expectation: Expectation,
        balance: Balance,
    ) -> tuple[Start, Balance]:
        """Return the start, and the balance that suits it."""
        usual = selection.usual()
        shape = selection.of_shape()
        if shape is None or selection.is_far_better(usual, shape):
            return usual, balance
        if not selection.has_few_labels:
            if selection.is_far_better(shape, usual):
                return shape, balance
            return usual, balance

        # With few labels, the manifold kernel is used if its classes are the graph's clusters.
        # Those also show which shares are right: the labels', the estimated ones, or neither.
        assert selection.graph is not None
        rows = expectation.rows
        scores = class_scores(shape.outputs[~rows.labeled])
        balances = [class_balance(self.class_balance, unshifted), balance]

        labelings = [with_guesses(rows, balance.assign(scores)).y for balance in balances]
        cuts = [selection.graph.cut(codes) for codes in labelings]
        if min(cuts) > _MAX_CUT / rows.n_classes:
            return usual, balance
        return shape, balances[int(np.argmin(cuts))]

    def _is_annealed(self, start: Start) -> bool:
        """Annealing stands in for a search of all rows, unless the objective is to decide alone."""
        kernel = start.kernel
        is_plain = not (kernel.manifold or kernel.sharpen)
        is_papers = is_plain and self.manifold is not None and self.sharpen is not None
        return self.solver == "genetic" and kernel.penalty is None and not is_papers

    def _log_class_weights(self, rows: Rows, logits: Array) -> Array:
        """Return what the weights add to each class's logits."""
        if self.class_weight == "balanced":
            return -np.log(probabilities(logits).mean(axis=0) + 1e-3)

        labeled = rows[rows.labeled]
        totals = np.bincount(labeled.y, labeled.weights / labeled.weights.mean(), rows.n_classes)
        counts = np.bincount(labeled.y, minlength=rows.n_classes)
        return safe_log(totals / np.maximum(counts, 1))

    def _fit_labeled(self, start: Start, rows: Rows) -> None:
        """Without the last term of the objective, the start is final."""
        labeled = rows[rows.labeled]
        self._set_weights(start, *start.weights())

        T = signed_targets(labeled.y, rows.n_classes)
        losses = labeled.weights @ (T * (T - start.outputs[rows.labeled]))
        self.search_history_ = np.array([start.C / 2 * losses.sum()])

        self._platt_ = PlattScaler()
        self._platt_.fit(class_scores(start.held_out), labeled.y, labeled.weights)

    def _fit_hard_labels(self, start: Start, rows: Rows, balance: Balance) -> Array:
        """Search for y* as the paper does, and solve for B. Return the guesses."""
        objective = _objective(start, rows, self.best_params_["C_unlabeled"])
        unlabeled = ~rows.labeled
        scores = class_scores(start.outputs[unlabeled])

        n_searched = len(scores)
        if self.solver == "genetic":
            n_searched = _SEARCH_SIZE // rows.n_classes

        # Rows that are too many to search are relabelled together. J is concave, so that lowers it.
        if n_searched < len(scores):
            for _ in range(_RELABELINGS):
                codes = with_guesses(rows, balance.assign(scores)).y
                scores = objective.scores(codes)[unlabeled]

        guesses = self._search_doubtful(objective, rows, balance, scores, n_searched)
        completed = with_guesses(rows, guesses)
        coef = objective.coef(completed.y)
        self._set_weights(start, coef, np.zeros(coef.shape[1]))

        labeled = rows[rows.labeled]
        held_out = objective.held_out_scores(
            completed.y,
            np.flatnonzero(rows.labeled),
            held_out_groups(labeled),
        )
        self._calibrate(completed, class_scores(start.features.outputs(coef)), labeled, held_out)
        return guesses

    def _fit_soft_labels(
        self,
        start: Start,
        rows: Rows,
        balance: Balance,
        logits: Array,
    ) -> tuple[Array, Array]:
        """Search the rows that annealing leaves in doubt, and fit B to all rows' log probabilities.

        Hard labels would lose how sure each guess is. Return the guesses and the probabilities.
        """
        unlabeled = ~rows.labeled
        scores = logits[unlabeled]
        n_doubtful = int(np.count_nonzero(_margins(scores, scores.argmax(1)) < _DOUBTFUL_MARGIN))
        n_searched = min(n_doubtful, _ANNEALED_SEARCH_SIZE // rows.n_classes)

        if not is_given(self.class_balance):  # annealing has determined the shares
            counts = np.bincount(scores.argmax(axis=1), minlength=rows.n_classes)
            shares = counts / len(scores)
            balance = Balance(counts - _SPARE_ROWS, counts + _SPARE_ROWS, shares)

        objective = _objective(start, rows, self.best_params_["C_unlabeled"])
        guesses = self._search_doubtful(objective, rows, balance, scores, n_searched)
        logits[unlabeled] = with_best_class(scores, guesses)

        coef, intercept, self._platt_ = fit_to_logits(start.features, logits)
        self._set_weights(start, coef, intercept)
        return guesses, probabilities(logits)

    def _search_doubtful(
        self,
        objective: Objective,
        rows: Rows,
        balance: Balance,
        scores: Array,
        n_searched: int,
    ) -> Array:
        """Label the unlabelled rows by their scores, and search those of the least margin."""
        guesses = balance.assign(scores)
        is_searched = np.zeros(len(guesses), dtype=bool)
        is_searched[np.argsort(_margins(scores, guesses), kind="stable")[:n_searched]] = True

        labelings = LabelObjective(
            objective,
            with_guesses(rows, np.where(is_searched, -1, guesses)).y,
            balance.without(guesses[~is_searched]),
        )
        found, self.search_history_ = self._search().run(labelings, scores[is_searched])
        guesses[is_searched] = found
        return guesses

    def _search(self) -> LabelSearch:
        return LabelSearch(
            solver=self.solver,
            population_size=self.population_size,
            max_generations=self.max_generations,
            mutation_rate=self.mutation_rate,
            n_iter_no_change=self.n_iter_no_change,
            random_state=self.random_state,
            verbose=self.verbose,
        )

    def _set_weights(self, start: Start, coef: Array, intercept: Array) -> None:
        features = start.features
        B = features.layer_weights(coef)
        self.hidden_layer_, self.coef_, of_constant_unit = split_weights(features.layer, B)
        self.intercept_ = intercept + of_constant_unit

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network(
            self.hidden_layer_,
            self.coef_,
            self.intercept_,
            single=False,
            calibration=self._platt_,
        )

    def _map_proba(self, X: Data, convert: Convert) -> Array:
        return self._network().check_and_predict(self, X, convert)

    def _proba(self, X: Array) -> Array:
        return self._network().predict(X)


def _objective(start: Start, rows: Rows, C_unlabeled: float) -> Objective:
    costs = rows.weights * np.where(rows.labeled, start.C, C_unlabeled)
    return Objective(start.features, costs, rows.n_classes, start.kernel.penalty)


def _guess(start: Start, rows: Rows, balance: Balance, C_unlabeled: float) -> Array:
    """Return the unlabelled rows' class scores after some relabelling, to compare values of C_U."""
    objective = _objective(start, rows, C_unlabeled)
    scores = objective.scores(rows.y)[~rows.labeled]
    for _ in range(_RELABELINGS):
        codes = with_guesses(rows, balance.assign(scores)).y
        scores = objective.scores(codes)[~rows.labeled]
    return scores


def _margins(scores: Array, labels: Array) -> Array:
    """Return how far each row's score for its label lies above its best other score."""
    is_own = labels[:, None] == np.arange(scores.shape[1])
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)


def _default_C_unlabeled(start: Start, rows: Rows, is_annealed: bool) -> float:
    """Return C_U.

    In a search of all rows, the unlabelled rows together weigh as the labelled ones do, times the
    held-out R². Annealing uses leave-one-out outputs, so it can give them more.
    """
    if rows.labeled.all():
        return 0.0
    if is_annealed:
        return _ANNEALING_C / start.features.variance

    weights = rows.weights[rows.labeled]
    parity = weights.sum() / rows.weights[~rows.labeled].sum() / (rows.n_classes - 1)

    # A flexible model would fit any guess, right or wrong. The graph makes it less flexible.
    cap = 1 / start.kernel.variance / weights.mean()
    if start.kernel.penalty is not None:
        cap *= 15

    r_squared = 1.0
    if len(weights) >= ENOUGH_LABELS:
        r_squared = max(1 - start.error, 0.01)  # above 0, so that the class balance still applies
    return float(min(start.C, cap) * min(parity, 1.0) * r_squared)
