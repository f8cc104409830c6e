"""The mathematics of survival, against brute force and scikit-survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from sidelearn._data.survival import Survival, complete_curves
from sidelearn._solvers.survival import (
    RiskSets,
    concordance,
    held_out_scores,
    kaplan_meier,
    solve_cox,
)
from sidelearn.datasets import make_survival

X, _, Y = make_survival(80, random_state=0)
TIME, EVENT = np.ceil(Y["time"] * 2), 1.0 * Y["event"]  # with heavy ties
ONES, WEIGHTS = np.ones(80), np.random.default_rng(0).uniform(0.2, 3, 80)


def solve(ridge, weights=ONES, rows=slice(None)):
    sets = RiskSets(TIME[rows], EVENT[rows], weights[rows])
    return sets, solve_cox(X[rows][sets.order], sets, ridge, np.zeros(5), 1e-14)


def efron_loss(coef, weights, ridge):
    risks = weights * np.exp(X @ coef)
    loss = ridge * coef @ coef / 2 - (weights * EVENT) @ X @ coef
    for time in np.unique(TIME[EVENT == 1]):
        tied = (time == TIME) & (EVENT == 1)
        for share in np.arange(tied.sum()) / tied.sum():
            at_risk = risks[time <= TIME].sum() - share * risks[tied].sum()
            loss += weights[tied].mean() * np.log(at_risk)
    return loss


@pytest.mark.parametrize("ridge", [0, 5])
def test_weighted_cox_minimises_efrons_loss(ridge):
    expected = minimize(efron_loss, np.zeros(5), (WEIGHTS, ridge), jac="cs", tol=1e-10).x
    assert_allclose(solve(ridge, WEIGHTS)[1].coef, expected, atol=1e-6)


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
    assert concordance(risks, TIME, EVENT, ONES) == pytest.approx(expected)

    target = Survival()
    y = target.read(Y, 80)
    target.settle(y, ONES)
    curves = np.exp(-np.outer(np.exp(X[:, 0]), np.append(0, target.times)) / 5)
    scored = target.n_scored
    expected = metrics.brier_score(Y, Y, curves[:, 1 : scored + 1], target.times[:scored])[1]
    assert target.losses(curves, y).mean() == pytest.approx(expected.mean())


def test_completed_curves_average_to_kaplan_meier():
    steps, surviving, _ = kaplan_meier(TIME, EVENT, WEIGHTS)
    curves = complete_curves(np.c_[TIME, EVENT], steps, np.append(1, surviving))
    assert_allclose(np.average(curves, axis=0, weights=WEIGHTS)[1:], surviving, atol=1e-12)
