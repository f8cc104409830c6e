"""The member that learns from a taught pool, as `sidelearn.lupi._pool` describes.

It takes the place of all other built-in members. With so few labels their weights would be chance,
and on words they read only a dense summary of the columns.
"""

from dataclasses import replace
from functools import partial
from typing import Self

from sidelearn._base.rows import Header, Rows
from sidelearn._learners.words import holds_words
from sidelearn._storage import Part
from sidelearn._targets.base import Source
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data, Seed
from sidelearn.lupi._pool import (
    Student,
    has_few_labels,
    has_pool,
    learn_labels_alone,
    student_scores,
    teach_pool,
)
from sidelearn.preprocessing._table_encoding import TableEncoding
from sidelearn.synergy._fitted import NewRows
from sidelearn.synergy._tables import Tables
from sidelearn.synergy._training import Member, TrainingSet


def pool_member(tables: Tables, encoding: TableEncoding, random_state: Seed) -> Member | None:
    """Return the member, if it suits the data better than the usual ones."""
    rows = tables.encoded
    if not rows.n_classes:
        return None

    if not has_few_labels(rows) and not rows.measured[~rows.labeled].any():
        return None

    member = Member(partial(_fit, None), privileged="pool", takes_unlabeled=True)
    if encoding.has_free_text or (encoding.readers_ is None and holds_words(tables.raw.X)):
        member = member._replace(fit=partial(_fit, encoding))
        if has_few_labels(rows):
            return member
        rows = replace(rows, X=encoding.transform_in_detail(tables.raw.X))

    if not has_pool(rows):
        return None
    if has_few_labels(rows) or teach_pool(_plain(rows), random_state=random_state) is not None:
        return member
    return None


def _fit(encoding: TableEncoding | None, training: TrainingSet) -> "PoolMember":
    rows = _plain(training.rows)
    if encoding is not None:
        rows = replace(rows, X=encoding.transform_in_detail(training.raw.X))

    student = None
    if has_pool(rows):
        student = teach_pool(rows, random_state=training.seed)
    if student is None:
        student = learn_labels_alone(rows, random_state=training.seed)
    return PoolMember(student, rows.classes, encoding)


def _plain(rows: Rows) -> Rows:
    """Return the rows without the names of the raw table's columns."""
    return replace(rows, header=Header())


class PoolMember(Part):
    """A fitted student. With an ``encoding`` it reads the raw table's words, and else numbers."""

    source: Source = "ours"

    def __init__(self, student: Student, classes: Array, encoding: TableEncoding | None) -> None:
        self.model = student.model
        self.platt = student.platt
        self.is_taught = student.teacher_proba is not None
        self.classes = classes
        self.encoding = encoding
        self.reads_raw = encoding is not None

    def predict_rows(self, new: NewRows) -> Array:
        X: Data = new.X
        if self.encoding is not None:
            X = self.encoding.transform_in_detail(new.table)

        if self.platt is None:
            return Classes(self.classes).predictions_of(self.model, X)
        return self.platt.predict_proba(student_scores(self.model, self.classes, X))

    def compact(self) -> Self:
        return self
