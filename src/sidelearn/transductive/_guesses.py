"""What the transductive classifiers do with their guesses of the missing labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sidelearn._checks.parameters import check_grid
from sidelearn._core.platt import PlattScaler
from sidelearn._core.rows import Rows
from sidelearn._core.splits import DEFAULT_FOLDS
from sidelearn._typing import Array, Grid
from sidelearn.transductive._balance import Balance


def choose_C_unlabeled(
    setting: Grid,
    default: float,
    rows: Rows,
    balance: Balance,
    guess: Callable[[Rows, Balance, float], Array],
) -> float:
    """Search a grid by withholding folds of labels. ``guess`` scores the unlabelled rows."""
    grid = np.unique(check_grid(setting, "C_unlabeled", default, allow_zero=True))
    errors = np.zeros(len(grid))
    labeled = np.flatnonzero(rows.labeled)
    splits = replace(rows[labeled], cv=DEFAULT_FOLDS).splits() if len(grid) > 1 else []
    for train, test in splits:
        withheld = labeled[np.setdiff1d(test, train)]
        if not len(withheld):
            continue
        hidden = rows.without_labels(withheld)
        places = np.searchsorted(np.flatnonzero(~hidden.labeled), withheld)
        for k, value in enumerate(grid.tolist()):
            scores = guess(hidden, balance.with_more_rows(len(withheld)), value)[places]
            errors[k] += rows.weights[withheld] @ (scores.argmax(axis=1) != rows.y[withheld])
    return float(grid[np.lexsort((np.abs(grid - default), errors))[0]])


def fit_boundary(rows: Rows, guesses: Array, scores: Array) -> PlattScaler:
    """Calibrate on the scores of all rows, since a few labels place the boundary badly.

    A model is always sure of its own guesses, so the caller must then temper the result with
    held-out scores of labelled rows.
    """
    codes = rows.y.copy()
    codes[~rows.labeled] = guesses
    return PlattScaler().fit(scores, codes, replace(rows, y=codes).weights)


def complete_labels(
    rows: Rows, guesses: Array | None, predict_proba: Callable[[Array], Array]
) -> Array:
    """Return each row's given label, else its guess, else its prediction.

    ``guesses`` are for the unlabelled rows of positive weight.
    """
    codes = rows.y.copy()
    if guesses is not None:
        codes[~rows.labeled & (rows.weights > 0)] = guesses
    if (codes < 0).any():
        codes[codes < 0] = predict_proba(rows.X[codes < 0]).argmax(axis=1)
    return replace(rows, y=codes).labels
