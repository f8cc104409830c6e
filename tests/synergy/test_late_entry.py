"""Under late entry, scores and calibration are those that no censoring would give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sidelearn._targets.censoring import CENSORING_SCORES
from sidelearn._targets.survival import Survival
from sidelearn.model_selection._results.calibration import calibration_line
from tests.estimators import slow_after

N_ROWS = 1200
HORIZON = 15

# When follow-up ends, from a generator, the entry times and X.
DESIGNS = {
    "some years from entry": lambda rng, entry, X: entry + rng.uniform(2, 8, len(X)),
    "five years from entry": lambda rng, entry, X: entry + 5,
    "from the origin": lambda rng, entry, X: rng.uniform(0, 30, len(X)),
    "whichever is first": lambda rng, entry, X: np.minimum(entry + rng.uniform(2, 8, len(X)), 16),
    "the sick leave": lambda rng, entry, X: entry + 6 * rng.weibull(3, len(X)) / 1.3 ** X[:, 0],
    "the late leave": lambda rng, entry, X: entry + rng.exponential(20 * np.exp(-entry / 8)),
    "by site": lambda rng, entry, X: entry + rng.uniform(1, 4, len(X)) * (1 + 2 * X[:, 1]),
}


def fit_target(X, outcomes):
    target = Survival()
    weights = np.ones(len(X))
    y = target.read(outcomes, len(X))
    target.adapt_to(y, weights)
    y = target.with_features(y, X, weights)
    target.censoring_by_row = y[:, CENSORING_SCORES]
    return target, y


def cohort(design, seed, in_whole_years=False):
    """Return the target and y, and each row's true hazard, uncensored time, and entry."""
    rng = np.random.default_rng(seed)
    size = 5 * N_ROWS
    X = np.column_stack([rng.normal(size=size), rng.integers(2, size=size)])
    hazard = np.exp(0.7 * X[:, 0]) / 20
    time = rng.exponential(1 / hazard)
    entry = rng.uniform(-2, 20, size).clip(0)
    if in_whole_years:
        time, entry = np.ceil(time), np.floor(entry)
    end = DESIGNS[design](rng, entry, X)
    if in_whole_years:
        end = np.ceil(end)

    seen = np.flatnonzero(np.minimum(time, end) > entry)[:N_ROWS]
    X, hazard, time, entry, end = (values[seen] for values in (X, hazard, time, entry, end))
    target, y = fit_target(X, {"event": time <= end, "time": np.minimum(time, end), "entry": entry})
    return target, y, hazard, time, entry


def exponential_curves(target, hazard):
    return np.exp(-np.outer(hazard, np.append(0, target.times)))


def intercept(target, y, hazard):
    rows = np.arange(len(y))
    curves = exponential_curves(target, hazard)
    data = target.calibration_data(curves, target.as_given(y), HORIZON, rows)
    return calibration_line(data, rows)[1].mean


@pytest.mark.parametrize("in_whole_years", [False, True])
@pytest.mark.parametrize("design", slow_after(1, DESIGNS))
def test_the_true_model_is_calibrated_and_has_its_uncensored_score(design, in_whole_years):
    intercepts, too_low, ratios = [], [], []
    for seed in range(16):
        target, y, hazard, time, entry = cohort(design, seed, in_whole_years)
        intercepts.append(intercept(target, y, hazard))
        too_low.append(intercept(target, y, hazard / 2))

        risks = -np.expm1(-hazard[:, None] * (target.times - entry[:, None]).clip(0))
        errors = (risks - (time[:, None] <= target.times)) ** 2
        is_scored = target.censoring.weights(y, target.times)[1]
        uncensored = (errors * is_scored).sum(axis=1) / is_scored.sum(axis=1).clip(1)
        losses = target.losses(exponential_curves(target, hazard), y)
        ratios.append(losses.mean() / uncensored.mean())

    # One cohort's intercept has a standard deviation of up to 0.28, so that of their mean is 0.07.
    assert abs(np.mean(intercepts)) < 0.15
    assert np.mean(too_low) > np.log(2) - 0.15
    # The sites' hazards of censoring are far from proportional, so a Cox model only comes near.
    tolerance = 0.05 if design == "by site" else 0.03
    assert np.mean(ratios) == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_length_of_follow_up_needs_no_weights_however_it_is_rounded(dtype):
    rng = np.random.default_rng(0)
    entry = rng.integers(0, 100, 600)
    duration = rng.integers(1, 60, 600)  # in tenths, like the entry
    outcomes = {
        "event": duration <= 30,
        "time": ((entry + duration.clip(max=30)) / 10).astype(dtype),
        "entry": (entry / 10).astype(dtype),
    }
    target, y = fit_target(rng.normal(size=(600, 1)), outcomes)

    weights, is_scored = target.censoring.weights(y, target.times)
    since_entry = np.round(10 * target.times) - entry[:, None]
    assert (is_scored == ((since_entry > 0) & (since_entry <= 30))).all()
    assert_allclose(weights[is_scored], 1, atol=1e-6)


@pytest.mark.parametrize("n_rows", [2, 3, 8, 30])
def test_few_rows_with_ties_give_finite_losses(n_rows):
    rng = np.random.default_rng(n_rows)
    for _ in range(50):
        entry = rng.integers(0, 3, n_rows)
        time = entry + rng.integers(0, 3, n_rows) + (entry > 0)
        event = np.append(True, rng.random(n_rows - 1) < rng.random())
        X = rng.normal(size=(n_rows, 2))
        target, y = fit_target(X, {"event": event, "time": time, "entry": entry})

        constant = target.constant(y, np.ones(n_rows))
        assert np.isfinite(target.losses(constant[None], y)).all()
