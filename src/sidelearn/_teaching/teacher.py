"""The answers by which a teacher that sees privileged columns teaches a student that does not."""

from typing import Protocol

import numpy as np

from sidelearn._core.rows import Rows
from sidelearn._typing import Array


class Teacher(Protocol):
    """A model of the target, on rows whose ``X`` is all that it sees."""

    def fit_held_out(self, rows: Rows) -> Array:
        """Fit to labelled rows, and return each one's answer by a fit without its label."""
        ...

    def predict(self, X: Array) -> Array: ...


def teach(teacher: Teacher, rows: Rows) -> Array:
    """Return the teacher's answer for each row, labelled or not.

    A labelled row's answer is held out. One that had seen the label would only repeat it.
    """
    labeled = rows.labeled
    held_out = teacher.fit_held_out(rows[labeled])
    answers = np.empty((len(rows), held_out.shape[1]))
    answers[labeled] = held_out
    if not labeled.all():
        answers[~labeled] = teacher.predict(rows.X[~labeled])
    return answers
