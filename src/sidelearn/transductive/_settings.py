"""The choice of T-ELM's features and of C, from the labelled rows and the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._data.parameters import check_grid
from sidelearn._data.privileged import fit_transformer
from sidelearn._data.rows import Rows
from sidelearn._runtime import require_memory
from sidelearn._solvers.arrays import class_scores
from sidelearn._typing import Array, Grid, Seed
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._layers import INTERCEPT_UNIT, make_layer, options_for_shape, with_intercept
from sidelearn.transductive import _constants
from sidelearn.transductive._balance import Balance
from sidelearn.transductive._features import FeatureSpace, Prior, mix_priors
from sidelearn.transductive._graph import Graph
from sidelearn.transductive._labeled import LabeledFit, LabeledProblem


@dataclass(frozen=True)
class Request:
    """The estimator's parameters, with None for what is left open."""

    n_hidden: int | None
    C: Grid
    manifold: Grid
    sharpen: Grid
    hidden_layer: Any
    random_state: Seed


@dataclass
class Choice:
    """Ridge regression of the labelled rows under one prior."""

    space: FeatureSpace
    prior: Prior
    fit: LabeledFit

    def outputs(self, coef: Array | None = None) -> Array:
        """Return the outputs of all rows, for weights on the prior's features."""
        return self.space.F @ self.prior.weights(self.fit.coef if coef is None else coef)

    def unit_weights(self, coef: Array) -> Array:
        """Return the (targets, units) weights on the layer for weights on those features."""
        return self.space.unit_weights(self.prior.weights(coef)).T


def choose(rows: Rows, request: Request, balance: Balance | None = None) -> Choice:
    """Return the features and C for these rows. A regression has no ``balance``.

    The candidates are the plain kernel, sharpened ones and ones smoothed on the graph. With few
    labels, the graph's cut decides among them. Else their kernels are averaged by leave-one-out
    error; but of grids that the user gave, the best cell is taken.
    """
    transductive = not rows.labeled.all()
    strengths = check_grid(
        request.manifold, "manifold", [0, 1] if transductive else 0, allow_zero=True
    )
    powers = check_grid(
        request.sharpen, "sharpen", _constants.POWERS if transductive else 0, allow_zero=True
    )
    X = rows.X.astype(np.float64, copy=False)
    graph = Graph(X) if strengths.any() else None
    plain = cache(lambda: _feature_space(X, rows, request, None))
    sharp_scale = _weight_scale_for(graph) if request.hidden_layer is None else None
    for_graph = cache(
        lambda: _feature_space(X, rows, request, sharp_scale) if sharp_scale else plain()
    )
    problem = LabeledProblem(rows, request.C)

    if balance is not None and transductive and rows.labeled.sum() < _constants.ENOUGH_LABELS:
        if graph is not None:
            priors = _graph_priors(for_graph(), graph, request, _constants.STRENGTHS[-1:])
            smooth = [
                _alone(for_graph(), prior, problem, _constants.FEW_LABELS_C["graph"])
                for prior in priors
            ]
            cuts = [_cut(choice, graph, rows, balance) for choice in smooth]
            if min(cuts) < _constants.MAX_CUT or strengths.all():
                return smooth[int(np.argmin(cuts))]
        powers = np.ones(1) if request.sharpen is None else powers
        priors = [Prior.build(plain(), power, 0.0, None) for power in powers.tolist()]
        choices = (
            _alone(plain(), prior, problem, _constants.FEW_LABELS_C["no graph"]) for prior in priors
        )
        return min(choices, key=lambda choice: choice.fit.error)

    average = all(
        setting is None or np.size(setting) == 1 for setting in (request.manifold, request.sharpen)
    )
    priors = []
    if not strengths.all():
        priors += [Prior.build(plain(), power, 0.0, None) for power in powers.tolist()]
    if graph is not None:
        priors += _graph_priors(plain(), graph, request, _constants.STRENGTHS)
    usual = _combined(plain(), priors, problem, average)
    if graph is None or not sharp_scale:
        return usual
    priors = _graph_priors(for_graph(), graph, request, _constants.STRENGTHS)
    sharp = _combined(for_graph(), priors, problem, average)
    weights = _evidence([usual.fit, sharp.fit], problem)
    return sharp if weights[0] < _constants.MIN_WEIGHT else usual


def _feature_space(
    X: Array, rows: Rows, request: Request, weight_scale: float | None
) -> FeatureSpace:
    options = {"init": "data"} | options_for_shape(*X.shape)
    if not rows.labeled.all() and X.shape[1] <= _constants.MAX_ROBUST_COLUMNS:
        options["init"] = "robust"
    if weight_scale:
        options["weight_scale"] = weight_scale
    if not rows.n_classes:
        options["constant"] = INTERCEPT_UNIT
    low, high = _constants.ROWS_FOR_WIDE_LAYER
    doubled = low < len(rows) <= high and not rows.labeled.all() and options["init"] != "span"
    n_hidden = request.n_hidden
    if n_hidden is None:
        n_hidden = _constants.N_HIDDEN * (2 if doubled else 1)
    layer = make_layer(request.hidden_layer, n_hidden, request.random_state, **options)
    width = getattr(layer, "n_hidden", n_hidden)
    require_memory(
        8 * width * (3 * len(rows) + 6 * min(width, len(rows))),
        f"T-ELM on {len(rows):,} rows with {width:,} units",
        "Lower n_hidden, or fit on a sample of the unlabelled rows and predict the rest.",
    )
    layer = fit_transformer(layer, X, rows.y[rows.labeled], rows.labeled)
    return FeatureSpace(with_intercept(layer, lambda: X, classify=bool(rows.n_classes)), X)


def _weight_scale_for(graph: Graph | None) -> float | None:
    """Return a weight scale that tells neighbourhoods apart, if the usual one is far too blunt."""
    if graph is None:
        return None
    usual = RandomHiddenLayer().weight_scale
    scale = min(usual * np.sqrt(graph.n_features) / graph.radius, _constants.MAX_WEIGHT_SCALE)
    return scale if scale > 2 * usual else None


def _graph_priors(
    space: FeatureSpace, graph: Graph, request: Request, defaults: Sequence[float]
) -> list[Prior]:
    strengths = check_grid(
        request.manifold, "manifold", np.divide(defaults, space.variance), allow_zero=True
    )
    powers = check_grid(request.sharpen, "sharpen", 0, allow_zero=True)
    roughness = graph.roughness(space.F)
    cells = product(powers.tolist(), strengths[strengths > 0].tolist())
    return [Prior.build(space, power, strength, roughness) for power, strength in cells]


def _alone(space: FeatureSpace, prior: Prior, problem: LabeledProblem, relative_C: float) -> Choice:
    fit = problem.fit(space, prior.features, relative_C)
    return Choice(space, prior, fit)


def _combined(
    space: FeatureSpace, priors: list[Prior], problem: LabeledProblem, average: bool
) -> Choice:
    """Average the priors, each at the variance of the best, or else take the best alone."""
    fits = [problem.fit(space, prior.features) for prior in priors]
    weights = _evidence(fits, problem)
    best = int(weights.argmax())
    kept = np.flatnonzero(weights >= _constants.MIN_WEIGHT)
    if not average or len(kept) == 1:
        return Choice(space, priors[best], fits[best])
    rescaling = np.array([fits[best].variance / fits[k].variance for k in kept])
    shares = rescaling * weights[kept] / weights[kept].sum()
    prior = mix_priors([priors[k] for k in kept], shares, priors[best])
    return Choice(space, prior, problem.fit(space, prior.features))


def _evidence(fits: list[LabeledFit], problem: LabeledProblem) -> Array:
    """Return a weight for each fit by its leave-one-out error. The best has 1."""
    errors = np.array([fit.error for fit in fits]) + np.finfo(float).eps
    return (errors.min() / errors) ** (_constants.EVIDENCE * problem.n_labels)


def _cut(choice: Choice, graph: Graph, rows: Rows, balance: Balance) -> float:
    codes = rows.y.copy()
    codes[~rows.labeled] = balance.assign(class_scores(choice.outputs()[~rows.labeled]))
    return graph.cut(codes)


def default_C_unlabeled(choice: Choice, rows: Rows) -> float:
    """Let the unlabelled rows together weigh as the labelled ones do, times the held-out R²."""
    if rows.labeled.all():
        return 0.0
    weights = rows.weights[rows.labeled]
    parity = weights.sum() / rows.weights[~rows.labeled].sum() / (rows.n_classes - 1)
    cap = (
        _constants.MAX_GUESS_C["graph" if choice.prior.manifold else "no graph"]
        / choice.fit.variance
        / weights.mean()
    )
    trust = 1.0
    if len(weights) >= _constants.ENOUGH_LABELS:
        trust = max(1 - choice.fit.error, _constants.MIN_TRUST)
    return float(min(choice.fit.C, cap) * min(parity, 1.0) * trust)


def limit_unlabeled(rows: Rows, random_state: Seed) -> Array:
    """Mark the rows that shape the model: those with weight, but of many unlabelled a sample."""
    used = rows.weights > 0
    unlabeled = np.flatnonzero(used & ~rows.labeled)
    if len(unlabeled) > _constants.MAX_UNLABELED:
        shuffled = check_random_state(random_state).permutation(unlabeled)
        used[shuffled[_constants.MAX_UNLABELED :]] = False
    return used
