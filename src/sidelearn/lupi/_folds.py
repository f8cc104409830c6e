"""The steps of split knowledge transfer. A rule is a KT classifier or regressor."""

from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from sidelearn._data.held_out import fold_groups
from sidelearn._data.labels import or_ones, take
from sidelearn._data.parameters import check_count, check_option, draw_seed
from sidelearn._data.rows import Rows
from sidelearn._data.splits import deal_folds, restrict_cv
from sidelearn._runtime import parallel_map
from sidelearn._typing import Array
from sidelearn.lupi._transfer import by_name, pooled_r2


def _deal_folds(rows: Rows, n_folds: int, rng: np.random.RandomState) -> Array:
    """Return the fold of each row; -1 for a row of weight 0 or without a label."""
    check_count(n_folds, "n_folds", 2)
    used = np.flatnonzero(or_ones(rows.sample_weight, len(rows)) * rows.labeled)
    groups = take(rows.groups, used)
    count = len(used if groups is None else np.unique(groups))
    if n_folds > count:
        unit = "rows" if groups is None else "groups"
        raise ValueError(
            f"n_folds={n_folds} is more than the {count} {unit} (n_samples={len(used)}). "
            "Lower n_folds, or use KT, which has no folds."
        )
    folds = np.full(len(rows), -1)
    folds[used] = deal_folds(rows.strata[used], fold_groups(rows[used], n_folds), n_folds, rng)
    return folds


def _threads_by_rule(n_rules: int, n_jobs: int | None) -> list[int]:
    """Let the rules of a last, incomplete round share out the workers that would stand idle."""
    n_workers = effective_n_jobs(n_jobs) if n_jobs else 1
    n_late = n_rules % n_workers
    return [1] * (n_rules - n_late) + [n_workers // max(n_late, 1)] * n_late


def fit_rules(
    model: Any, kind: type, rows: Rows, prefer: str | None = None
) -> tuple[Array, list[Any]]:
    """Deal the folds of an SKT ``model``, and return them with a fitted KT ``kind`` for each."""
    check_option(model.transfer_on, "transfer_on", ("fold", "rest"))
    rng = check_random_state(model.random_state)
    folds = _deal_folds(rows, model.n_folds, rng)
    tasks = []
    for k, n_threads in enumerate(_threads_by_rule(model.n_folds, model.n_jobs)):
        own = {"random_state": draw_seed(rng), "n_jobs": n_threads, "verbose": 0}
        params = vars(model) | own
        rule = kind(**{name: params[name] for name in kind().get_params()})
        tasks.append((rule, rows, folds, k, model.transfer_on))
    options = {"n_jobs": model.n_jobs, "verbose": model.verbose, "prefer": prefer}
    return folds, parallel_map(_fit_on_fold, tasks, label="Folds", **options)


def _fit_on_fold(rule: Any, rows: Rows, folds: Array, k: int, transfer_on: str) -> Any:
    """Fit rule k, whose final model learns from the other folds."""
    rest = (folds != k) & (folds >= 0)
    unseen = _unseen_rows(folds, k, transfer_on)
    rule.set_params(cv=restrict_cv(rows.cv, np.flatnonzero(rest), len(rows)))
    rule._record_inputs(rows)
    rule._record_privileged(rows)
    rule._fit_rule(rows, ~unseen & ((folds >= 0) | ~rows.labeled), rest, unseen)
    return rule


def score_transfers(
    rules: list[Any], rows: Rows, folds: Array, transfer_on: str
) -> dict[str, float]:
    """Return each privileged column's R², over the rows that each rule's transfer did not see."""
    unseen = [np.flatnonzero(_unseen_rows(folds, k, transfer_on)) for k in range(len(rules))]
    held_out = (
        (test, rule.transfer_.estimate(rows.X[test]))
        for rule, test in zip(rules, unseen, strict=True)
    )
    return by_name(rows, pooled_r2(rows.X_priv, rows.sample_weight, held_out))


def _unseen_rows(folds: Array, k: int, transfer_on: str) -> Array:
    """Mark the labelled rows that the transfer of rule k does not learn from."""
    return ((folds == k) == (transfer_on == "rest")) & (folds >= 0)


def chosen_by_rule(rules: list[Any]) -> dict[str, list[Any]]:
    """Return for each setting the value that each rule's search chose."""
    chosen = [rule.best_params_ for rule in rules]
    return {name: [settings.get(name) for settings in chosen] for name in max(chosen, key=len)}
