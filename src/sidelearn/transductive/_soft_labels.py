"""T-ELM's soft labels: the class probabilities of all rows, from the start by annealing.

What can be learned from the labels depends on how many of them can be held out:

- With many, the start's held-out scores are calibrated. That sets the hardness of the annealing,
  the classes' prior odds, and the final confidence.
- With one label a class, nothing can be held out. The start is then Poisson learning (Calder, Cook,
  Thorpe and Slepčev, "Poisson Learning: Graph Based Semi-Supervised Learning at Very Low Label
  Rates"), and the confidence is how often the first guesses agree with the final ones.

In between, both are blended by the ``trust`` in held-out scores. The constants were chosen with
``benchmarks.accuracy.transduction``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import class_scores, safe_log
from sidelearn._solvers.platt import PlattScaler, caution
from sidelearn._typing import Array
from sidelearn.transductive._annealing import anneal, probabilities, pulled, standardized
from sidelearn.transductive._balance import Shares, is_given
from sidelearn.transductive._features import Features
from sidelearn.transductive._graph import Graph, resolvent
from sidelearn.transductive._shares import Expectation
from sidelearn.transductive._start import ENOUGH_LABELS, Start, StartSelection

_HELD_OUT_LABELS = (1, 4)  # a class; without one of so few, a fit is far worse than with it
_POISSON_RESTART = 0.01

# The hardness of the first and the last step: with few labels, and over the calibrated one.
_FEW_LABELS_HARDNESS = np.array([4.0, 10.0])
_HARDNESS_BY_LOG_CLASSES = 1.5  # more rivals need a wider margin
_RELATIVE_HARDNESS = np.array([1.0, 2.0])

_PULL_TO_CHOSEN = 0.3
_PULL_TO_SAMPLE = 0.8
_SAMPLE_LABELS = (5, 10)  # a class, between which labels come to be taken for a random sample
_LEAST_POWER = 0.15  # to which the shares of few labels are raised, to even them out

_ANNEALING_GAIN = 0.25  # the share of a good start's errors that it removes

_FULL_SUPPORT = 0.6  # of the median; a row with less is made doubtful
_LEAST_SUPPORT = 0.6  # with flatter logits, the ELM would lose the row's class

_MAX_LOG_FACTOR = 3.0
_CONFIDENCE_ROWS = 700  # on which the confidence is matched


class _Calibrated(NamedTuple):
    """The start's logits, as ``slope * scores + bias`` for standardised scores."""

    scores: Array
    slope: float
    bias: Array

    @property
    def logits(self) -> Array:
        return self.slope * self.scores + self.bias


def soft_labels(
    selection: StartSelection,
    start: Start,
    expectation: Expectation,
    shares: Array,
    C_unlabeled: float,
    log_weights: Callable[[Array], Array],
) -> Array:
    """Return the logits of all rows, in a population that has about these class ``shares``.

    ``log_weights`` returns for such logits what the classes' weights add to them.
    """
    rows = expectation.rows
    unlabeled = ~rows.labeled
    labels_a_class = np.count_nonzero(rows.labeled) / rows.n_classes
    trust = _trust(rows, selection.n_held_out)

    graph = None
    if selection.chooses_graph:
        graph = selection.graph

    # Blend the two starts.
    plain = selection.plain
    plain_scores = standardized(class_scores(plain.outputs))
    shares, pull = _expected_shares(rows, expectation.setting, shares)
    calibrated = _calibrate(start, rows, shares)
    guessed = calibrated.scores
    if graph is not None and trust < 1:
        guessed = _poisson_scores(graph, rows)

    scores = standardized(trust * calibrated.scores + (1 - trust) * guessed)
    bias = trust * calibrated.bias
    if pull < _PULL_TO_SAMPLE:  # the odds of a few chosen labels are mostly noise
        bias *= np.interp(labels_a_class, _SAMPLE_LABELS, [0, 1])

    by_rule = _FEW_LABELS_HARDNESS + _HARDNESS_BY_LOG_CLASSES * np.log(rows.n_classes / 2)
    hardness = trust * calibrated.slope * _RELATIVE_HARDNESS + (1 - trust) * by_rule

    # Anneal them.
    kept = 1.0
    if expectation.separating_scores is not None:
        # Nothing is left to find, and annealing would even out the shares. The start is the better
        # model only if every class has enough labels.
        share = caution(rows.y[rows.labeled], rows.n_classes)
        separating = hardness[-1] * standardized(expectation.separating_scores)
        logits = share * separating + (1 - share) * calibrated.logits
    else:
        kept = _kept_share(start, plain, labels_a_class, trust)
        scores = anneal(
            scores,
            rows.y,
            features=start.features,
            graph=graph,
            C_unlabeled=C_unlabeled,
            hardness=hardness,
            bias=bias,
            kept=kept,
            shares=shares,
            pull=pull,
        )

        # Where the shares are known, the scores go back to their calibrated hardness, at which the
        # prior odds count in full.
        as_known = trust * np.interp(pull, [_PULL_TO_CHOSEN, _PULL_TO_SAMPLE], [0, 1])
        final = as_known * calibrated.slope + (1 - as_known) * hardness[-1]
        logits = pulled(final * scores + bias, unlabeled, shares, pull)

    # Annealing is sure of its own guesses, so the confidence is that of an estimated accuracy.
    found = logits.argmax(axis=1)
    by_labels = _expected_accuracy(calibrated.logits[unlabeled], kept)
    by_agreement = _agreement(found, guessed, plain_scores, rows)
    accuracy = trust * by_labels + (1 - trust) * by_agreement

    logits = logits - logits.mean(axis=1, keepdims=True)
    support = _support(found, plain_scores, graph)
    factor = _factor_for_confidence((support * logits)[unlabeled], accuracy)

    # Doubt weakens the weights too, or a heavy class would take every row of which we are unsure.
    shifts = min(factor, 1) * log_weights(factor * support * logits)
    return support * (factor * logits + shifts)


def fit_to_logits(features: Features, logits: Array) -> tuple[Array, Array, PlattScaler]:
    """Return the output weights, intercepts and calibration of an ELM with these probabilities.

    Two kinds of target are tried. The logits suit smooth risks, of which they keep even the
    smallest. The expected values of the paper's +1 and -1 suit classes with sharp, ragged borders.
    """
    n_classes = logits.shape[1]
    Q = probabilities(logits)
    kinds = [logits - logits.mean(axis=1, keepdims=True), 2 * Q - 1]
    if n_classes == 2:
        kinds = [targets[:, 1:] for targets in kinds]

    spreads = [targets.std() or 1.0 for targets in kinds]
    stacked = np.hstack([targets / spread for targets, spread in zip(kinds, spreads, strict=True)])
    coef, intercept = features.imitate(stacked)
    outputs = features.outputs(coef) + intercept

    fits = []
    errors = []
    for columns, spread in zip(np.split(np.arange(len(intercept)), 2), spreads, strict=True):
        scores = spread * class_scores(outputs[:, columns])
        platt = PlattScaler()
        platt.slope_ = _factor_for_confidence(scores, Q.max(axis=1).mean())
        platt.intercepts_ = np.zeros(n_classes)

        fits.append((spread * coef[:, columns], spread * intercept[columns], platt))
        errors.append(((probabilities(platt.slope_ * scores) - Q) ** 2).sum())
    return fits[int(np.argmin(errors))]


def _trust(rows: Rows, n_held_out: int) -> float:
    """Return 1 if held-out scores can be relied on, falling to 0 at one label a class."""
    n_labels = np.count_nonzero(rows.labeled)
    by_count = min(n_held_out / ENOUGH_LABELS, 1)
    by_share = n_held_out / n_labels
    by_class_size = np.interp(n_labels / rows.n_classes, _HELD_OUT_LABELS, [0, 1])
    return float(by_count * by_share * by_class_size)


def _calibrate(start: Start, rows: Rows, shares: Array) -> _Calibrated:
    """Fit Platt scaling to the held-out scores, and change its prior odds to the ``shares``."""
    labeled = rows[rows.labeled]
    held_out = class_scores(start.held_out)
    platt = PlattScaler().fit(held_out, labeled.y, labeled.weights, class_size=len(labeled))

    totals = np.bincount(labeled.y, labeled.weights, rows.n_classes)
    intercepts = platt.intercepts_ - safe_log(totals) + np.log(shares + 1e-3)
    logits = platt.slope_ * class_scores(start.outputs) + intercepts

    # A class whose labels all have weight 0 has no finite intercept.
    logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -60)
    logits -= logits.mean(axis=1, keepdims=True)

    bias = logits.mean(axis=0)
    slope = float((logits - bias).max(axis=1).mean())
    return _Calibrated(standardized(logits - bias), slope, bias)


def _poisson_scores(graph: Graph, rows: Rows) -> Array:
    """Spread each class's labels along the graph, as sources that sum to 0."""
    members = np.eye(rows.n_classes)[rows.y[rows.labeled]]
    sources = members / np.maximum(members.sum(axis=0), 1)
    sources -= sources.mean(axis=1, keepdims=True)

    labeled = np.flatnonzero(rows.labeled)
    [scores] = graph.diffuse(labeled, sources.astype(np.float32), [resolvent(_POISSON_RESTART)])
    return standardized(scores - scores.mean(axis=0))


def _expected_shares(rows: Rows, setting: object, shares: Array) -> tuple[Array, float]:
    """Return the shares to pull the classes towards, and how far to pull them.

    ``setting`` is that of an `Expectation`. Under "auto", ``shares`` are those of the labels.
    """
    if setting is None:
        return shares, 0.0
    if is_given(setting):
        return shares, 1.0

    counts = np.bincount(rows.y[rows.labeled], minlength=rows.n_classes)
    pull = float(np.interp(counts.mean(), _SAMPLE_LABELS, [_PULL_TO_CHOSEN, _PULL_TO_SAMPLE]))
    if isinstance(setting, Shares):
        return shares, pull

    # Equal counts of labels were chosen. So are a few labels a class, mostly: a class is added
    # with one, and doubtful rows are labelled next. Only many are taken for a random sample.
    if np.ptp(counts) <= 1:
        return shares, _PULL_TO_CHOSEN
    evened = shares ** np.interp(counts.mean(), _SAMPLE_LABELS, [_LEAST_POWER, 1])
    return evened / evened.sum(), pull


def _kept_share(start: Start, plain: Start, labels_a_class: float, trust: float) -> float:
    """Return the start's share of the annealed scores.

    Annealing helps where the classes are clusters. With up to five labels a class, they are taken
    to be, unless no kernel beats the plain one. With twenty, the start already follows any graph,
    so only clouds gain: those that the sharpened kernels fit best.
    """
    # With many classes the errors are near 1, and their ratio hides a gain that the R² shows.
    by_error = np.interp(start.error / (plain.error or 1.0), [0.8, 1], [0, 1])
    by_r_squared = np.interp((1 - start.error) / max(1 - plain.error, 0.05), [1, 1.3], [1, 0])
    lacks_structure = min(by_error, by_r_squared)
    with_few = 0.15 + 0.65 * trust * lacks_structure

    sharpened = sum(share for share, kernel in start.terms if kernel.sharpen)
    with_many = 1 - 0.7 * sharpened
    return float(np.interp(np.log(labels_a_class), np.log([5, 20]), [with_few, with_many]))


def _expected_accuracy(start_logits: Array, kept: float) -> float:
    """Return the accuracy that the calibrated start expects, and what annealing adds to it."""
    proba = probabilities(start_logits)
    error = 1 - proba.max(axis=1).mean()
    error_by_prior = 1 - proba.mean(axis=0).max()

    skill = 1 - error / max(error_by_prior, 1e-9)
    return float(1 - error * (1 - _ANNEALING_GAIN * (1 - kept) * skill))


def _agreement(found: Array, guessed: Array, plain_scores: Array, rows: Rows) -> float:
    """Estimate the accuracy of the classes ``found`` without any held-out label.

    They grew from the first guess, so they agree with it more often than with the truth. The plain
    ELM has errors of its own, so they agree with it less often.
    """
    unlabeled = ~rows.labeled
    with_guess = np.mean((guessed.argmax(axis=1) == found)[unlabeled])
    with_plain = np.mean((plain_scores.argmax(axis=1) == found)[unlabeled])
    agreement = (2 * with_guess + with_plain) / 3

    # By Laplace's rule of succession, a few labels never make us sure.
    chance = 1 / rows.n_classes
    n_labels = np.count_nonzero(rows.labeled)
    return float(chance + (agreement - chance) * (n_labels + 1) / (n_labels + 2))


def _support(found: Array, plain_scores: Array, graph: Graph | None) -> Array:
    """Return a factor on each row's logits, which is under 1 where no label supports its class.

    A cluster of a class that nobody labelled agrees with itself, but is unlike all labelled rows.
    """
    support = np.take_along_axis(plain_scores, found[:, None], axis=1)
    if graph is not None:
        support = graph.smooth(support, share=0.9, n_steps=10)

    full = _FULL_SUPPORT * max(np.median(support), 1e-9)
    return np.clip(support / full, _LEAST_SUPPORT, 1) ** 2


def _factor_for_confidence(logits: Array, confidence: float) -> float:
    """Return the factor on the logits at which the best class has this mean probability."""
    sample = logits[:: 1 + len(logits) // _CONFIDENCE_ROWS]

    def excess(log_factor: float) -> float:
        best = probabilities(np.exp(log_factor) * sample).max(axis=1)
        return float(best.mean() - confidence)

    if excess(-_MAX_LOG_FACTOR) >= 0:
        return float(np.exp(-_MAX_LOG_FACTOR))
    if excess(_MAX_LOG_FACTOR) <= 0:
        return float(np.exp(_MAX_LOG_FACTOR))
    return float(np.exp(brentq(excess, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR, xtol=1e-4)))
