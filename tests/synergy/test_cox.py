"""The mathematics of survival, against brute force and scikit-survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from sidelearn._solvers.cox import held_out_scores, solve_cox
from sidelearn._solvers.risk_sets import RiskSets
from sidelearn._solvers.survival import aalen_johansen, concordance
from sidelearn._targets.survival import Survival
from sidelearn.datasets import make_survival

X, _, Y = make_survival(80, random_state=0)
TIME, EVENT = np.ceil(Y["time"] * 2), 1.0 * Y["event"]  # with heavy ties
ONES, WEIGHTS = np.ones(80), np.random.default_rng(0).uniform(0.2, 3, 80)


START = np.full(80, -1.0)
LATE = np.where(np.arange(80) % 2, np.floor(TIME * WEIGHTS / 3.1), -1)


def solve(ridge, weights=ONES, rows=slice(None), entry=START):
    sets = RiskSets(np.c_[TIME, EVENT, entry][rows], weights[rows])
    return sets, solve_cox(X[rows][sets.order], sets, ridge, np.zeros(5), 1e-14)


def efron_loss(coef, weights, ridge, entry):
    risks = weights * np.exp(X @ coef)
    loss = ridge * coef @ coef / 2 - (weights * EVENT) @ X @ coef
    for time in np.unique(TIME[EVENT == 1]):
        tied = (time == TIME) & (EVENT == 1)
        for share in np.arange(tied.sum()) / tied.sum():
            at_risk = risks[(entry < time) & (time <= TIME)].sum() - share * risks[tied].sum()
            loss += weights[tied].mean() * np.log(at_risk)
    return loss


@pytest.mark.parametrize("ridge", [0, 5])
@pytest.mark.parametrize("entry", [START, LATE])
def test_weighted_cox_minimises_efrons_loss(ridge, entry):
    expected = minimize(efron_loss, np.zeros(5), (WEIGHTS, ridge, entry), jac="cs", tol=1e-10).x
    assert_allclose(solve(ridge, WEIGHTS, entry=entry)[1].coef, expected, atol=1e-6)


@pytest.mark.parametrize("ridge", [0, 5])
def test_cox_equals_scikit_survivals(ridge):
    peer = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis(ridge, ties="efron")
    tied = Y.copy()
    tied["time"] = TIME
    assert_allclose(solve(ridge)[1].coef, peer.fit(X, tied).coef_, atol=1e-6)


def test_held_out_scores_are_near_those_of_refits():
    sets, fit = solve(5)
    cheap = held_out_scores(X[sets.order], sets, 5, fit, None)[np.argsort(sets.order)]
    exact = np.array([X[k] @ solve(5, rows=np.arange(80) != k)[1].coef for k in range(80)])
    assert np.std(cheap - exact) < 0.3 * np.std(X @ fit.coef - exact)


def test_concordance_and_brier_score_equal_scikit_survivals():
    metrics = pytest.importorskip("sksurv.metrics")
    risks = X[:, 0].round()
    expected = metrics.concordance_index_censored(EVENT == 1, TIME, risks)[0]
    assert concordance(risks, np.c_[TIME, EVENT, START], ONES) == pytest.approx(expected)

    target = Survival()
    y = target.read(Y, 80)
    target.adapt_to(y, ONES)
    curves = np.exp(-np.outer(np.exp(X[:, 0]), np.append(0, target.times)) / 5)
    scored = target.censoring.weights(y, target.times)[1][0].sum()
    expected = metrics.brier_score(Y, Y, curves[:, 1 : scored + 1], target.times[:scored])[1]
    assert target.losses(curves, y).mean() == pytest.approx(expected.mean())


CAUSES = EVENT * (1 + (X[:, 1] > 0))


def test_incidences_equal_scikit_survivals():
    peer = pytest.importorskip("sksurv.nonparametric")
    expected = peer.cumulative_incidence_competing_risks(CAUSES.astype(int), TIME)[1][1:]
    assert_allclose(aalen_johansen(np.c_[TIME, CAUSES, START], ONES, 2)[1], expected)
    entry = np.where(LATE > 0, LATE + 0.5, 0).clip(max=TIME - 0.25)
    times, surviving = peer.kaplan_meier_estimator(EVENT == 1, TIME, entry)
    steps, incidences = aalen_johansen(np.c_[TIME, EVENT, entry], ONES, 1)
    assert_allclose(1 - incidences[0], surviving[np.searchsorted(times, steps)])


@pytest.mark.parametrize("entry", [START, LATE])
@pytest.mark.parametrize("event", [EVENT, CAUSES])
def test_the_rows_own_curves_average_to_the_aalen_johansen_estimate(event, entry):
    target = Survival()
    y = target.read({"event": event, "time": TIME, "entry": entry.clip(0)}, 80)
    target.adapt_to(y, WEIGHTS)
    target.timeline.grid = np.unique(TIME)
    mean = target.constant(y, WEIGHTS)
    own = np.average(target.own_curves(y, mean), axis=0, weights=WEIGHTS)
    assert_allclose(own, mean, atol=1e-12 if entry is START else 0.03)
