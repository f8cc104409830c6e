"""The built-in members for classes and numbers, and the data that each needs.

A member is a function from a `TrainingSet` to a fitted member. Those that learn from the labels
alone are here, and the students of a privileged teacher are in `sidelearn.synergy._students`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sidelearn._base.rows import Header
from sidelearn._learners.kernels import IndexKernels, WeightedKernels
from sidelearn._learners.linear import LassoAverage, RidgeAverage
from sidelearn._solvers.scaling import Standardizer, affine_scaler
from sidelearn._targets.values import ValueCoding
from sidelearn.synergy import _students, _training
from sidelearn.synergy._learners.gaussian_process import GaussianProcess, OnLogScale
from sidelearn.synergy._learners.trees import Boosting
from sidelearn.synergy._training import DataProfile, FittedMember, Member, Task, TrainingSet
from sidelearn.transductive._telm import TELMClassifier, TELMRegressor, limit_unlabeled

# With fewer labels, boosting adds noise and no accuracy. With more, the transfers add little.
MANY_LABELS = 200
_MAX_BOOSTED_CLASSES = 10  # each is boosted apart


def built_in_members(data: DataProfile) -> dict[str, Member]:
    """Return by name the members that suit the data."""
    has_many_labels = data.n_labels >= MANY_LABELS
    n_classes = 0 if data.target.classes is None else len(data.target.classes)
    members = {"linear": Member(_linear)}
    if not n_classes:
        members["standard_linear"] = Member(_standard_linear)
    if data.is_wide:
        members["lasso"] = Member(_lasso)
    members["kernel"] = Member(_kernel)
    members["index_kernel"] = Member(_index_kernel)
    members["gaussian_process"] = Member(_shared_gaussian_process)
    if has_many_labels and n_classes <= _MAX_BOOSTED_CLASSES:
        members["boosting"] = Member(_boosting)
    else:
        members["forest"] = Member(_forest)
    if data.target.variance_power:
        members["log_gaussian_process"] = Member(_log_gaussian_process)

    if len(data.priv_r2):
        members["student"] = Member(_students.kernel_student, "required")
        members["gaussian_student"] = Member(_students.gaussian_student, "required")
    if len(data.priv_r2) and not has_many_labels:
        if data.has_unlabeled_privileged:
            members["privileged_student"] = Member(_students.privileged_student, "required")
        members["transfer"] = Member(_students.ridge_transfer, "required")
        members["gaussian_transfer"] = Member(_students.gaussian_transfer, "required")
    # Where a teacher can label the unlabelled rows, their positions add nothing more.
    if data.has_unlabeled and not (data.has_unlabeled_privileged and data.priv_r2.any()):
        members["telm"] = Member(_telm, takes_unlabeled=True)
    return members


def _linear(training: TrainingSet) -> FittedMember:
    return training.shared(_training.robust_task).fit(_students.linear_learner(training.rows))


def _standard_linear(training: TrainingSet) -> FittedMember:
    """Robust scaling would bend a target that is in proportion to a skewed column."""
    return _training.label_task(training, Standardizer()).fit(RidgeAverage())


def _lasso(training: TrainingSet) -> FittedMember:
    return training.shared(_training.robust_task).fit(LassoAverage())


def _kernel(training: TrainingSet) -> FittedMember:
    return training.shared(_training.robust_task).fit(WeightedKernels())


def _index_kernel(training: TrainingSet) -> FittedMember:
    return training.shared(_training.robust_task).fit(IndexKernels())


def _ranked_task(training: TrainingSet) -> Task:
    return _training.label_task(training, _training.rank_scaler(training))


def _gaussian_process(training: TrainingSet) -> FittedMember:
    block_rows = 500 if training.is_final else 250
    return training.shared(_ranked_task).fit(GaussianProcess(block_rows))


def _shared_gaussian_process(training: TrainingSet) -> FittedMember:
    return training.shared(_gaussian_process)


def _log_gaussian_process(training: TrainingSet) -> FittedMember:
    """Start from the settings that suit the amounts themselves."""
    plain: Any = training.shared(_gaussian_process).learner
    learner = OnLogScale(GaussianProcess(plain.block_rows, effort=0.5, start=plain.log_settings_))
    return _in_multiples_of_the_mean(training.shared(_ranked_task), training).fit(learner)


def _forest(training: TrainingSet) -> FittedMember:
    return training.shared(_training.robust_task).fit(_students.new_forest(training))


def _boosting(training: TrainingSet) -> FittedMember:
    task = training.shared(_training.robust_task)
    loss: Any = "log_loss" if training.rows.n_classes else "squared_error"
    if training.rows.target.variance_power:
        task, loss = _in_multiples_of_the_mean(task, training), "poisson"
    return task.fit(Boosting(loss, training.seed, rate_multiplier=1 if training.is_final else 2))


def _in_multiples_of_the_mean(task: Task, training: TrainingSet) -> Task:
    """Code amounts without centring them, so that 0 stays 0 for a log scale."""
    y = training.labeled.y
    coding = ValueCoding()
    coding.scaler_ = affine_scaler(np.zeros(1), np.array([y.mean() or 1.0]))
    return task.with_targets(coding.encode(y), coding)


def _telm(training: TrainingSet) -> _training.ExternalMember:
    """Fit a T-ELM. Past 1,000 labels it adds little, and a small layer saves most of its time.

    A split only scores the member, so there a sample of the unlabelled rows will do.
    """
    rows = training.rows
    rows = rows if training.is_final else rows[limit_unlabeled(rows, training.seed, most=600)]
    n_hidden = 200 if training.profile.n_labels > 1000 else None
    model: Any = TELMRegressor(n_hidden, random_state=training.seed)
    if rows.n_classes:
        model = TELMClassifier(n_hidden, unlabeled=None, random_state=training.seed)
    model.fit_rows(replace(rows, header=Header()))
    guard = training.shared(_training.fit_guard)
    return _training.ExternalMember(model, rows.target, source="ours", guard=guard)
