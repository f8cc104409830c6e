"""Split knowledge transfer: one rule per fold, for classification and regression alike."""

from typing import ClassVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from sidelearn._delegation import draw_seed
from sidelearn._parameters import check_count, check_option
from sidelearn._resources import parallel_map
from sidelearn._splits import deal_folds
from sidelearn._targets import take
from sidelearn._typing import Array
from sidelearn.lupi._rule import Rule, TrainingSet, TransferEstimator
from sidelearn.lupi._transfer import pooled_r2

# What a rule takes over from the ensemble, so that it predicts on its own.
_SHARED = (
    "classes_",
    "n_features_in_",
    "feature_names_in_",
    "priv_feature_names_in_",
    "priv_transformer_",
)


class FoldEnsemble(TransferEstimator):
    """Fits a rule of ``_rule_type`` for each fold."""

    _rule_type: ClassVar[type[Rule]]
    n_folds: int
    transfer_on: str
    n_jobs: int | None
    verbose: int

    def _fit_checked(self, data: TrainingSet) -> None:
        check_option(self.transfer_on, "transfer_on", ("fold", "rest"))
        rng = check_random_state(self.random_state)
        self.folds_ = self._deal(data, rng)
        # Rules of a last, incomplete round share out the workers that would stand idle.
        n_workers = effective_n_jobs(self.n_jobs) if self.n_jobs else 1
        n_late = self.n_folds % n_workers
        threads = [1] * (self.n_folds - n_late) + [n_workers // max(n_late, 1)] * n_late
        tasks = [
            (self._new_rule(draw_seed(rng), threads[k]), data, self.folds_, k, self.transfer_on)
            for k in range(self.n_folds)
        ]
        self.estimators_ = parallel_map(
            _fit_fold,
            tasks,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            label="Folds",
            prefer=self._prefer(data),
        )
        chosen = [rule.best_params_ for rule in self.estimators_]
        self.best_params_ = {name: [c.get(name) for c in chosen] for name in max(chosen, key=len)}
        unseen = [_unseen_rows(self.folds_, k, self.transfer_on) for k in range(self.n_folds)]
        held_out = (
            (rows, rule._estimate_privileged(data.X[rows]))
            for rule, rows in zip(self.estimators_, unseen, strict=True)
        )
        self.transfer_scores_ = data.by_name(pooled_r2(data.priv, data.sample_weight, held_out))

    def _deal(self, data: TrainingSet, rng: np.random.RandomState) -> Array:
        n_folds = check_count(self.n_folds, "n_folds", 2)
        rows = np.arange(len(data.X))
        rows = rows if data.sample_weight is None else rows[data.sample_weight > 0]
        groups = take(data.groups, rows)
        count, unit = (len(rows), "rows") if groups is None else (len(np.unique(groups)), "groups")
        if n_folds > count:
            raise ValueError(
                f"n_folds={n_folds} is more than the {count} {unit} (n_samples={len(rows)}). "
                "Lower n_folds, or use KT, which has no folds."
            )
        folds = np.full(len(data.X), -1)
        folds[rows] = deal_folds(data.strata[rows], groups, n_folds, rng)
        return folds

    def _prefer(self, data: TrainingSet) -> str | None:
        """Return joblib's hint for the kind of workers."""
        return None

    def _new_rule(self, seed: int, n_jobs: int) -> Rule:
        rule = self._rule_type()
        own = {"n_jobs": n_jobs, "verbose": 0, "random_state": seed}
        rule.set_params(**{name: own.get(name, getattr(self, name)) for name in rule.get_params()})
        rule.__dict__.update({name: vars(self)[name] for name in _SHARED if name in vars(self)})
        return rule

    def _estimate_privileged(self, X: Array) -> Array:
        total = sum(np.nan_to_num(rule._estimate_privileged(X)) for rule in self.estimators_)
        counts = np.sum([rule.transfer_.learned_ for rule in self.estimators_], axis=0)
        return total / np.where(counts > 0, counts, np.nan)


def _unseen_rows(folds: Array, k: int, transfer_on: str) -> Array:
    """Return the rows that the transfer of rule k does not learn from."""
    return np.flatnonzero((folds == k) == (transfer_on == "rest"))


def _fit_fold(rule: Rule, data: TrainingSet, folds: Array, k: int, transfer_on: str) -> Rule:
    rest = data.subset(np.flatnonzero((folds != k) & (folds >= 0)))
    rule.set_params(cv=rest.cv)
    rule._fit_rule(data.subset(np.flatnonzero(folds == k)) if transfer_on == "fold" else rest, rest)
    rows = _unseen_rows(folds, k, transfer_on)
    held_out = [(rows, rule._estimate_privileged(data.X[rows]))]
    rule.transfer_scores_ = data.by_name(pooled_r2(data.priv, data.sample_weight, held_out))
    return rule
