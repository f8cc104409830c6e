"""The best labelling of a few rows, by trying all of them."""

import numpy as np

from sidelearn._typing import Array
from sidelearn.transductive._objective import LabelObjective

_MAX_LABELINGS = 2**22
_BATCH = 2**12


def check_enumerable(n_rows: int, n_classes: int) -> None:
    limit = int(np.log2(_MAX_LABELINGS) / np.log2(n_classes))
    if n_rows > limit:
        raise ValueError(
            f"solver='exact' tries every labelling, so with {n_classes} classes it takes at most "
            f"{limit} unlabelled rows, not {n_rows}. Use solver='genetic'."
        )


def exact_search(objective: LabelObjective) -> tuple[Array, Array]:
    """Return the best balanced labelling, and a history that holds its objective."""
    total = objective.n_classes**objective.n_rows
    places = objective.n_classes ** np.arange(objective.n_rows)
    best = places
    least = np.inf
    for first in range(0, total, _BATCH):
        numbers = np.arange(first, min(first + _BATCH, total))
        labelings = numbers[:, None] // places % objective.n_classes
        labelings = labelings[objective.balance.holds(labelings)]
        if len(labelings) and (values := objective.values(labelings)).min() < least:
            best = labelings[values.argmin()]
            least = values.min()
    return best, np.array([least])
