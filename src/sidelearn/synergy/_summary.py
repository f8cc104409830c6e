"""What a Synergy fit did, as tables. They hold no value of any row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._base.rows import Rows
from sidelearn.synergy._blend import Blend

_MAX_LISTED_COLUMNS = 60  # past which columns that are read alike share a line
_PLAIN_READINGS = ("numbers", "yes or no")


@dataclass(repr=False, eq=False)
class Summary(Report):
    """The result of ``summary``: it prints as text, and shows as tables in a notebook."""

    tables: list[Table]
    sentences: list[str] = field(default_factory=list)

    def _tables(self) -> list[Table]:
        return self.tables

    def _conclusions(self) -> list[str]:
        return self.sentences


def count_rows(rows: Rows, n_sampled: int) -> dict[str, int]:
    """Count the rows of each kind. The members got ``n_sampled`` of the unlabelled ones."""
    used = rows.weights > 0
    labeled = used & rows.labeled
    unlabeled = used & ~rows.labeled

    counts: dict[str, Any] = {"labelled": labeled.sum()}
    if rows.has_privileged:
        counts["labelled, with X_priv"] = (labeled & rows.measured).sum()

    counts["unlabelled"] = unlabeled.sum()
    if rows.has_privileged and unlabeled.any():
        counts["unlabelled, with X_priv"] = (unlabeled & rows.measured).sum()
    if n_sampled < unlabeled.sum():
        counts["unlabelled, sampled to learn from"] = n_sampled

    if not used.all():
        counts["left out: empty, or of weight 0"] = np.sum(~used)
    if rows.groups is not None:
        counts["groups of the labelled"] = len(np.unique(rows.groups[labeled]))
    return counts | rows.target.tally(rows.y[labeled])


def summarize(
    readings: dict[str, str],
    priv_readings: dict[str, str],
    counts: dict[str, int],
    blend: Blend,
) -> Summary:
    """Return the summary, given how each column of ``X`` and of ``X_priv`` was read."""
    tables = [column_table("X", readings)]
    if priv_readings:
        tables.append(column_table("X_priv", priv_readings))
    tables += [_count_table(counts), _member_table(blend), _score_table(blend)]

    return Summary(tables, _sentences(blend, has_privileged=bool(priv_readings)))


def column_table(name: str, readings: dict[str, str]) -> Table:
    """Return how each column of the argument ``name`` was read."""
    plain = []
    table = [[f"column of {name}", "read as"]]
    for title, reading in readings.items():
        if len(readings) > _MAX_LISTED_COLUMNS and reading in _PLAIN_READINGS:
            plain.append(title)
        else:
            table.append([title, reading])

    if plain:
        table.append([f"{len(plain):,} columns, from {plain[0]} on", "numbers"])
    return table


def member_rows(blend: Blend) -> Table:
    """Return each member's name, weight and score, the heaviest first."""
    ranked = sorted(blend.weights_.items(), key=lambda item: -item[1])

    rows = []
    for name, weight in ranked:
        rows.append([name, f"{weight:.3f}", f"{blend.scores_[name]:.4g}"])
    return rows


def _count_table(counts: dict[str, int]) -> Table:
    table = [["rows", "count"]]
    for name, count in counts.items():
        table.append([name, f"{count:,}"])
    return table


def _member_table(blend: Blend) -> Table:
    table = [["member", "weight", "held-out score", "learned from"]]
    for name, weight, score in member_rows(blend):
        sources = ["X"]
        if name in blend.privileged_:
            sources.append("X_priv")
        if name in blend.unlabeled_:
            sources.append("unlabelled")
        table.append([name, weight, score, ", ".join(sources)])
    return table


def _score_table(blend: Blend) -> Table:
    scores = {"blend": blend.score_}
    if "linear" in blend.scores_:
        scores["linear member"] = blend.scores_["linear"]
    scores["constant"] = blend.constant_score_

    table = [["model", f"held-out {blend.target_.loss_metric}", "loss over the constant's"]]
    for name, score in scores.items():
        ratio = score / (blend.constant_score_ or np.nan)
        table.append([name, f"{score:.4g}", f"{ratio:.2f}"])
    return table


def _sentences(blend: Blend, *, has_privileged: bool) -> list[str]:
    has_unlabeled = blend.n_unlabeled_ > 0
    sentences = [
        _weight_sentence("X_priv", has_privileged, blend.privileged_, blend),
        _weight_sentence("unlabelled rows", has_unlabeled, blend.unlabeled_, blend),
    ]

    if blend.n_unpredictable_:
        sentences.append(
            f"X does not predict {blend.n_unpredictable_} of the encoded columns of X_priv, so no "
            "built-in member saw those."
        )
    if blend.score_ <= blend.constant_score_:
        sentences.append("On held-out rows, the blend is no better than a constant.")

    with_side_data = blend.privileged_ + blend.unlabeled_
    if any(blend.weights_[name] > 0 for name in with_side_data):
        sentences.append("Weight is no proof of a gain. The comparisons test that.")
    return sentences


def _weight_sentence(subject: str, is_given: bool, members: list[str], blend: Blend) -> str:
    """Say how much weight went to the ``members``, which learned from some side data."""
    if not is_given:
        return f"The fit had no {subject}."

    weight = sum(blend.weights_[name] for name in members)
    if weight == 0:
        return f"Members that learned from {subject} got no weight."
    return f"Members that learned from {subject} got {weight:.1%} of the weight."
