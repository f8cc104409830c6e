"""The built-in members for classes and numbers, and the data that each needs.

A member is a function from a `TrainingSet` to a fitted member. Those that learn from the labels
alone are here, and the students of a privileged teacher are in `sidelearn.synergy._students`.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from sidelearn._base.rows import Header
from sidelearn._solvers.scaling import Standardizer, affine_scaler
from sidelearn._targets.values import ValueCoding
from sidelearn.synergy import _students
from sidelearn.synergy._fitted import ExternalMember, FittedMember
from sidelearn.synergy._learners.gaussian_process import GaussianProcess, OnLogScale
from sidelearn.synergy._learners.kernels import IndexKernels, WeightedKernels
from sidelearn.synergy._learners.linear import LassoAverage, RidgeAverage
from sidelearn.synergy._learners.trees import Boosting
from sidelearn.synergy._training import (
    DataProfile,
    Member,
    Task,
    TrainingSet,
    fit_guard,
    label_task,
    rank_scaler,
    robust_task,
)
from sidelearn.transductive._telm import TELMClassifier
from sidelearn.transductive._telm_regressor import TELMRegressor
from sidelearn.transductive._unlabeled import limit_unlabeled

# With fewer labels, boosting adds noise and no accuracy. With more, the transfers add little.
MANY_LABELS = 200
_MAX_BOOSTED_CLASSES = 10  # each is boosted apart

# Past so many labels T-ELM adds little, and a small layer saves most of its time.
_MANY_TELM_LABELS = 1000
_SMALL_LAYER = 200
_TELM_UNLABELED_ON_SPLITS = 600  # a split only scores the member, so a sample will do


def built_in_members(data: DataProfile) -> dict[str, Member]:
    """Return by name the members that suit the data."""
    members = _supervised_members(data)
    if data.has_privileged:
        members |= _privileged_members(data)

    # Where a teacher can label the unlabelled rows, their positions add nothing more.
    can_be_taught = data.has_unlabeled_privileged and data.priv_r2.any()
    if data.has_unlabeled and not can_be_taught:
        members["telm"] = Member(_telm, takes_unlabeled=True)
    return members


def _supervised_members(data: DataProfile) -> dict[str, Member]:
    classes = data.target.classes

    members = {"linear": Member(_linear)}
    if classes is None:
        members["standard_linear"] = Member(_standard_linear)
    if data.is_wide:
        members["lasso"] = Member(_lasso)

    members["kernel"] = Member(_kernel)
    members["index_kernel"] = Member(_index_kernel)
    members["gaussian_process"] = Member(_gaussian_process)

    has_many_classes = classes is not None and len(classes) > _MAX_BOOSTED_CLASSES
    if data.n_labels < MANY_LABELS or has_many_classes:
        members["forest"] = Member(_forest)
    else:
        members["boosting"] = Member(_boosting)

    if data.target.variance_power > 0:
        members["log_gaussian_process"] = Member(_log_gaussian_process)
    return members


def _privileged_members(data: DataProfile) -> dict[str, Member]:
    fits = {
        "student": _students.kernel_student,
        "gaussian_student": _students.gaussian_student,
    }
    if data.n_labels < MANY_LABELS:
        if data.has_unlabeled_privileged:
            fits["privileged_student"] = _students.privileged_student
        fits["transfer"] = _students.ridge_transfer
        fits["gaussian_transfer"] = _students.gaussian_transfer

    return {name: Member(fit, privileged="required") for name, fit in fits.items()}


def _linear(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    return task.fit(_students.linear_learner(training.rows))


def _standard_linear(training: TrainingSet) -> FittedMember:
    """Robust scaling would bend a target that is in proportion to a skewed column."""
    task = label_task(training, Standardizer())
    return task.fit(RidgeAverage())


def _lasso(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    return task.fit(LassoAverage())


def _kernel(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    return task.fit(WeightedKernels())


def _index_kernel(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    return task.fit(IndexKernels())


def _ranked_task(training: TrainingSet) -> Task:
    return label_task(training, rank_scaler(training))


def _fit_gaussian_process(training: TrainingSet) -> FittedMember:
    block_rows = _students.BLOCK_ROWS_ON_SPLITS
    if training.is_final:
        block_rows = _students.BLOCK_ROWS

    task = training.shared(_ranked_task)
    return task.fit(GaussianProcess(block_rows))


def _gaussian_process(training: TrainingSet) -> FittedMember:
    return training.shared(_fit_gaussian_process)


def _log_gaussian_process(training: TrainingSet) -> FittedMember:
    """Start from the settings that suit the amounts themselves, and so search half as long."""
    plain = cast(GaussianProcess, _gaussian_process(training).learner)
    process = GaussianProcess(plain.block_rows, effort=0.5, start=plain.log_settings_)

    task = _in_multiples_of_the_mean(training.shared(_ranked_task), training)
    return task.fit(OnLogScale(process))


def _forest(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    return task.fit(_students.new_forest(training))


def _boosting(training: TrainingSet) -> FittedMember:
    task = training.shared(robust_task)
    boosting = Boosting(loss="squared_error", random_state=training.seed)

    if training.rows.n_classes:
        boosting.loss = "log_loss"
    elif training.rows.target.variance_power > 0:
        boosting.loss = "poisson"
        task = _in_multiples_of_the_mean(task, training)

    if not training.is_final:  # a split only scores the member, so half the rounds will do
        boosting.rate_multiplier = 2
    return task.fit(boosting)


def _in_multiples_of_the_mean(task: Task, training: TrainingSet) -> Task:
    """Code amounts without centring them, so that 0 stays 0 for a log scale."""
    y = training.labeled.y
    unit = y.mean() or 1.0

    coding = ValueCoding()
    coding.scaler_ = affine_scaler(offsets=np.zeros(1), units=np.array([unit]))
    return task.with_targets(coding.encode(y), coding)


def _telm(training: TrainingSet) -> ExternalMember:
    rows = training.rows
    if not training.is_final:
        rows = rows[limit_unlabeled(rows, training.seed, most=_TELM_UNLABELED_ON_SPLITS)]

    n_hidden = None
    if training.profile.n_labels > _MANY_TELM_LABELS:
        n_hidden = _SMALL_LAYER

    model: Any = TELMRegressor(n_hidden, random_state=training.seed)
    if rows.n_classes:
        model = TELMClassifier(n_hidden, unlabeled=None, random_state=training.seed)
    model.fit_rows(replace(rows, header=Header()))

    return ExternalMember(model, rows.target, source="ours", guard=training.shared(fit_guard))
