"""What the transductive classifiers do with their guesses of the missing labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sidelearn._core.search import PlattScaler
from sidelearn._data.parameters import check_grid
from sidelearn._data.rows import Rows
from sidelearn._data.splits import DEFAULT_FOLDS
from sidelearn._typing import Array, Grid
from sidelearn.transductive._balance import Balance, class_balance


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
    rows: Rows,
    used: Array,
    guesses: Array | None,
    predict_proba: Callable[[Array], Array],
    balance_setting: Any,
) -> Array:
    """Return each row's given label, else its guess, else its prediction.

    ``guesses`` are for the unlabelled rows among those ``used``. The other unlabelled rows of
    positive weight then keep the class balance too.
    """
    codes = rows.y.copy()
    if guesses is not None:
        codes[~rows.labeled & used] = guesses
    rest = codes < 0
    if not rest.any():
        return replace(rows, y=codes).labels
    proba = predict_proba(rows.X[rest])
    codes[rest] = proba.argmax(axis=1)
    balanced = rest & (rows.weights > 0)
    if guesses is not None and balanced.any():
        counted = rows.with_features(rows.X_priv)[balanced | (rows.labeled & used)]
        codes[balanced] = class_balance(balance_setting, counted).assign(proba[balanced[rest]])
    return replace(rows, y=codes).labels
