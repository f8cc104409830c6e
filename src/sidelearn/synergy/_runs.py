"""Fitting the members on each split and on all rows, as parallel tasks."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from sidelearn._runtime import parallel_map
from sidelearn._typing import Array
from sidelearn.synergy._entry import Member
from sidelearn.synergy._training import Supply, Tables, TrainingSet
from sidelearn.synergy._voices import Question


def run_members(
    members: Sequence[Member],
    tables: Tables,
    runs: list[Any],
    supply: Supply,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> list[dict[str, Any]]:
    """Return what `_run` does for each pair of training and test rows.

    Members that differ in their use of ``X_priv`` share nothing, so they are separate tasks.
    """
    teams: dict[str, list[Member]] = {}
    for member in members:
        teams.setdefault(member.privileged, []).append(member)
    tasks = [(team, *run) for run in runs for team in teams]
    shared = (teams, tables, supply, seed)
    results = parallel_map(
        _run, tasks, n_jobs=n_jobs, verbose=verbose, label="Members", shared=shared
    )
    by_run = (ChainMap(*results[k : k + len(teams)]) for k in range(0, len(tasks), len(teams)))
    return [{member.name: found[member.name] for member in members} for found in by_run]


def _run(
    teams: dict[str, list[Member]],
    tables: Tables,
    supply: Supply,
    seed: int,
    team: str,
    train: Array,
    test: Array | None,
) -> dict[str, Any]:
    """Return by name a team's fitted members, or given test rows their answers for those."""
    scored, scores = tables.take(train).with_scores()
    training = TrainingSet(scored, supply, seed, is_final=test is None)
    if test is None:
        return {member.name: member.fit(training) for member in teams[team]}
    raw, encoded, details, _ = tables.take(test)
    question = Question(raw.X, scores.append(encoded.X, details))
    return {member.name: member.fit(training).answer(question) for member in teams[team]}
