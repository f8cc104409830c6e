"""Survival curves, which hold for each of some rising times the chance of no event by then."""

import numpy as np

from sidelearn._typing import Array


def kaplan_meier(time: Array, event: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the distinct times, and by each the chances of no event and of no censoring.

    At one time the events come first, so a row that is censored then has outlived them.
    """
    times, codes = np.unique(time, return_inverse=True)
    events = np.bincount(codes, weights * event)
    censored = np.bincount(codes, weights * (1 - event))
    later = np.append(np.cumsum((events + censored)[::-1])[::-1][1:], 0)
    surviving = (later + censored) / (later + censored + events)
    staying = np.divide(later, later + censored, out=np.ones(len(times)), where=censored > 0)
    return times, np.cumprod(surviving), np.cumprod(staying)


def step_values(steps: Array, values: Array, times: Array, *, before: bool = False) -> Array:
    """Read a curve that falls from 1 at its steps: at the times, or just ``before`` them."""
    return np.append(1.0, values)[np.searchsorted(steps, times, "left" if before else "right")]


def mean_curve(time: Array, event: Array, weights: Array, times: Array) -> Array:
    """Return Kaplan-Meier's chance of no event at the start, and by each of ``times``."""
    steps, surviving, _ = kaplan_meier(time, event, weights)
    return np.append(1.0, step_values(steps, surviving, times))


def as_curves(values: Array) -> Array:
    """Return curves near some estimates of them: between 0 and 1, starting at 1, never rising."""
    values = values.clip(0, 1)
    below = np.minimum.accumulate(values, axis=1)
    above = np.maximum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
    curves = (below + above) / 2
    curves[:, 0] = 1
    return curves


def interpolate(curves: Array, knots: Array, points: Array) -> Array:
    """Read each line of ``curves`` linearly between its rising knots, and level beyond them."""
    places = np.interp(points, knots, np.arange(len(knots)))
    left = places.astype(int)
    right = np.minimum(left + 1, len(knots) - 1)
    values = curves[:, left] + (places - left) * (curves[:, right] - curves[:, left])
    return values.clip(curves[:, right], curves[:, left])  # so that rounding cannot make it rise
