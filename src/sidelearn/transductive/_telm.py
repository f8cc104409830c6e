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

Substituting them leaves a combinatorial problem in y* alone, which a genetic algorithm solves.
`_search` has both. `TELMClassifier` fits in that order, with three additions to the paper:

- `_priors` replaces ``|B|^2`` by a penalty that the unlabelled rows shape, which amounts to a
  linear map of H. It also chooses C_S.
- `_balance` bounds how many of the y* each class gets.
- `_unlabeled` leaves out extreme outliers, searches a grid of C_U, and calibrates.
"""

from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import GROUPS_REQUESTED, Regressor, fresh_fit
from sidelearn._base.held_out import held_out_groups
from sidelearn._base.rows import Rows, read_rows
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.platt import PlattScaler
from sidelearn._targets.values import Values
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.elm._output import Convert, Network, split_weights
from sidelearn.transductive._balance import Balance, class_balance, correct_label_shift
from sidelearn.transductive._priors import ENOUGH_LABELS, Candidate, PriorSelection
from sidelearn.transductive._search import LabelObjective, check_search, search_labels
from sidelearn.transductive._unlabeled import TransductiveClassifier, with_guesses, without_outliers

MAX_UNLABELED = 30_000  # rows that shape the model; more are only predicted


class TELMClassifier(TransductiveClassifier):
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
        10,000 rows of which some are unlabelled. Past 2,000 rows in few dimensions, only the
        steeper of the two layers that are tried has 2000.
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
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" is -1, unless the labels are -1 and 1, or missing or other negative ones
        occur. It refuses a text that may be a marker, such as "Unknown" or "NA".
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
        # Our safeguards: which rows take part, and how many of them each class may get.
        self._record_inputs(given)
        given = without_outliers(given)
        used = limit_unlabeled(given, self.random_state, MAX_UNLABELED)
        rows, shares = correct_label_shift(self, given[used])
        balance = class_balance(shares, rows)
        check_search(self, rows)

        # Draw the hidden layer, and choose the prior, C_S and C_U.
        start = PriorSelection(self, rows, self.sharpen).choose(balance)
        default = _default_C_unlabeled(start, rows)
        C_unlabeled = self._choose_C_unlabeled(default, rows, balance, partial(_guess, start))
        settings = {"manifold": start.prior.manifold, "sharpen": start.prior.sharpen}
        self.best_params_ = {"C": start.C, "C_unlabeled": C_unlabeled} | settings

        labeled = rows[rows.labeled]
        guesses = None
        if C_unlabeled and not rows.labeled.all():
            # Eliminate B, search for y*, and solve for the B that goes with it.
            objective = _objective(start, rows, balance, C_unlabeled)
            first_scores = class_scores(start.outputs(start.coef)[~rows.labeled])
            guesses, self.search_history_ = search_labels(self, objective, first_scores)
            coef = objective.coef(guesses)

            scores = class_scores(start.outputs(coef))
            held_out = class_scores(objective.held_out_outputs(guesses, held_out_groups(labeled)))
            self._calibrate(with_guesses(rows, guesses), scores, labeled, held_out)
        else:  # without the last term of the objective, the fit to the labelled rows is final
            coef = start.coef
            targets = signed_targets(labeled.y, rows.n_classes)
            # From the very features that were fitted, since a large C magnifies any rounding.
            outputs = start.prior.features(start.space.F[rows.labeled]) @ coef
            losses = labeled.weights @ (targets * (targets - outputs))
            self.search_history_ = np.array([start.C / 2 * losses.sum()])
            self._platt_ = PlattScaler()
            self._platt_.fit(class_scores(start.held_out), labeled.y, labeled.weights)
        self.hidden_layer_, self.coef_, self.intercept_ = split_weights(
            start.space.layer, start.layer_weights(coef).T
        )
        self.objective_ = float(self.search_history_[-1])
        self.transduction_ = self._complete_labels(given, used, guesses, shares)
        return self

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network(self.hidden_layer_, self.coef_, self.intercept_, False, self._platt_)

    def _map_proba(self, X: Data, convert: Convert) -> Array:
        return self._network().check_and_predict(self, X, convert)

    def _proba(self, X: Array) -> Array:
        return self._network().predict(X)


class TELMRegressor(MultiOutputMixin, Regressor):
    """An ELM whose outputs are kept smooth along the neighbour graph of all rows.

    Free real targets for the unlabelled rows would simply equal the predictions, and leave the
    plain ELM. So those rows act through the graph term of `TELMClassifier` alone. Past 30,000
    of them, a sample of that size makes the graph.

    Parameters
    ----------
    n_hidden : int or None, default=None
        Units of the default hidden layer. None is the ELM's 1000, or 2000 for between 500 and
        10,000 rows of which some are unlabelled. Past 2,000 rows in few dimensions, only the
        steeper of the two layers that are tried has 2000.
    C : float, sequence of float or None, default=None
        Weight of a labelled row's squared error.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    random_state : int, RandomState or None, default=None
        Seeds the hidden layer.
    manifold : float, sequence of float or None, default=None
        Weight of the outputs' roughness on the graph: a value, a grid to search, or None to
        average several, 0 among them, by their leave-one-out error.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The given target of each labelled row, and the prediction for the others.
    best_params_ : dict
        The chosen ``C`` and ``manifold``.
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_hidden,) or (n_targets, n_hidden)
        The output weights.
    intercept_ : float or ndarray of shape (n_targets,)
        Added to the outputs. It is 0 where the layer has its own constant unit, as the default has.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from sidelearn import TELMRegressor
    >>> X, position = make_swiss_roll(500, random_state=0)
    >>> y = np.where(np.arange(500) < 30, position, np.nan)
    >>> TELMRegressor(random_state=0).fit(X, y).score(X, position) > 0.9
    True
    """

    _takes_unlabeled = True
    __metadata_request__fit = GROUPS_REQUESTED

    def __init__(
        self,
        n_hidden: int | None = None,
        *,
        C: Grid = None,
        manifold: Grid = None,
        hidden_layer: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.manifold = manifold
        self.hidden_layer = hidden_layer
        self.random_state = random_state

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Choose the settings, and solve for the output weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, missing in the unlabelled rows.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each labelled row's loss. A row of weight 0 is left out of the graph too.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen.
        """
        read = partial(read_rows, target=Values(several=True, allow_unlabeled=True), form="stored")
        return self.fit_rows(read(X, y, sample_weight=sample_weight, groups=groups))

    def fit_rows(self, given: Rows) -> Self:
        """Fit to rows that another of sidelearn's estimators has checked. Users call `fit`.

        Parameters
        ----------
        given : Rows
            Labelled and unlabelled rows.
        """
        self._record_inputs(given)
        given = without_outliers(given)
        rows = given[limit_unlabeled(given, self.random_state, MAX_UNLABELED)]
        best = PriorSelection(self, rows, sharpen=0).choose()
        self.hidden_layer_, self.coef_, self.intercept_ = split_weights(
            best.space.layer, best.layer_weights(best.coef).T, best.offsets
        )
        if rows.y.ndim == 1:
            self.coef_ = self.coef_[0]
            self.intercept_ = self.intercept_[0]
        self.best_params_ = {"C": best.C, "manifold": best.prior.manifold}
        completed = self._network().predict(given.X)
        completed[given.labeled] = given.y[given.labeled]
        self.transduction_ = given.by_given_row(completed)
        return self

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network(self.hidden_layer_, self.coef_, self.intercept_, single=False)

    def _check_and_predict(self, X: Data) -> Array:
        return self._network().check_and_predict(self, X)


def _objective(start: Candidate, rows: Rows, balance: Balance, C_U: float) -> LabelObjective:
    """Return the objective as a function of y* alone."""
    costs = rows.weights * np.where(rows.labeled, start.C, C_U)
    return LabelObjective(start.prior.features(start.space.F), costs, rows.y, balance)


def _guess(start: Candidate, rows: Rows, balance: Balance, C_U: float) -> Array:
    """Return the unlabelled rows' class scores after one local search, to compare values of C_U."""
    objective = _objective(start, rows, balance, max(C_U, 1e-12 * start.C))
    labels = balance.assign(objective.first_decisions())
    return objective.decisions(objective.refine(labels[None]))[0]


def _default_C_unlabeled(start: Candidate, rows: Rows) -> float:
    """Let the unlabelled rows together weigh as the labelled ones do, times the held-out R²."""
    if rows.labeled.all():
        return 0.0
    weights = rows.weights[rows.labeled]
    parity = weights.sum() / rows.weights[~rows.labeled].sum() / (rows.n_classes - 1)
    # A flexible model would fit any guess, right or wrong. The graph makes it less flexible.
    cap = (15.0 if start.prior.manifold else 1.0) / start.variance / weights.mean()
    # Above 0, so that the search and the class balance still apply.
    r_squared = max(1 - start.error, 0.01) if len(weights) >= ENOUGH_LABELS else 1.0
    return float(min(start.C, cap) * min(parity, 1.0) * r_squared)


def limit_unlabeled(rows: Rows, random_state: Seed, most: int) -> Array:
    """Mark the rows that shape the model: those with weight, but of many unlabelled a sample."""
    used = rows.weights > 0
    unlabeled = np.flatnonzero(used & ~rows.labeled)
    if len(unlabeled) > most:
        shuffled = check_random_state(random_state).permutation(unlabeled)
        used[shuffled[most:]] = False
    return used
