"""What a Synergy fit did, as tables. They hold no value of any row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sidelearn._base.report import Report, Table
from sidelearn._base.rows import Rows
from sidelearn.synergy._blend import Blend

_MAX_LISTED_COLUMNS = 60  # past which columns that are read alike share a line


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
    readings: dict[str, str], priv_readings: dict[str, str], counts: dict[str, int], blend: Blend
) -> Summary:
    """Return the summary, given how each column of ``X`` and of ``X_priv`` was read."""
    tables = [column_table("X", readings)]
    if priv_readings:
        tables.append(column_table("X_priv", priv_readings))
    tables.append([["rows", "count"], *([name, f"{n:,}"] for name, n in counts.items())])
    members = [[*row, _sources(row[0], blend)] for row in member_rows(blend)]
    tables.append([["member", "weight", "held-out score", "learned from"], *members])
    tables.append(_score_table(blend))
    sentences = [_share("X_priv", bool(priv_readings), blend.privileged_, blend)]
    sentences += [_share("unlabelled rows", blend.n_unlabeled_ > 0, blend.unlabeled_, blend)]
    if blend.n_unpredictable_:
        unseen = f"{blend.n_unpredictable_} of the encoded columns of X_priv"
        sentences.append(f"X does not predict {unseen}, so no built-in member saw those.")
    if blend.score_ <= blend.constant_score_:
        sentences.append("On held-out rows, the blend is no better than a constant.")
    if any(blend.weights_[name] for name in blend.privileged_ + blend.unlabeled_):
        sentences.append("Weight is no proof of a gain. The comparisons test that.")
    return Summary(tables, sentences)


def column_table(name: str, readings: dict[str, str]) -> Table:
    rows = [list(pair) for pair in readings.items()]
    if len(rows) > _MAX_LISTED_COLUMNS:
        plain = [title for title, reading in rows if reading in ("numbers", "yes or no")]
        rows = [row for row in rows if row[1] not in ("numbers", "yes or no")]
        rows += [[f"{len(plain):,} columns, from {plain[0]} on", "numbers"]] if plain else []
    return [[f"column of {name}", "read as"], *rows]


def member_rows(blend: Blend) -> Table:
    ranked = sorted(blend.weights_.items(), key=lambda item: -item[1])
    return [[name, f"{weight:.3f}", f"{blend.scores_[name]:.4g}"] for name, weight in ranked]


def _sources(name: str, blend: Blend) -> str:
    uses = {"X": True, "X_priv": name in blend.privileged_, "unlabelled": name in blend.unlabeled_}
    return ", ".join(source for source, is_used in uses.items() if is_used)


def _score_table(blend: Blend) -> Table:
    scores = {"blend": blend.score_, "linear member": blend.scores_["linear"]}
    scores["constant"] = blend.constant_score_
    rows = [["model", f"held-out {blend.target_.loss_metric}", "loss over the constant's"]]
    for name, score in scores.items():
        rows.append([name, f"{score:.4g}", f"{score / (blend.constant_score_ or np.nan):.2f}"])
    return rows


def _share(subject: str, is_given: bool, users: list[str], blend: Blend) -> str:
    if not is_given:
        return f"The fit had no {subject}."
    weight = sum(blend.weights_[name] for name in users)
    amount = f"{weight:.1%} of the weight" if weight else "no weight"
    return f"Members that learned from {subject} got {amount}."
