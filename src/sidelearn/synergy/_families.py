"""The built-in members. A family is a function that fits some of them, and returns them by name."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sidelearn._core.children import fit_child
from sidelearn._core.platt import PlattScaler
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import typical_weight
from sidelearn._core.scaling import RobustScaler, Standardizer
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.lupi._ridge import TunedRidge
from sidelearn.lupi._transfer import Transfer
from sidelearn.synergy._forest import Forest
from sidelearn.synergy._kernel_average import KernelAverage
from sidelearn.synergy._logistic_average import LogisticAverage
from sidelearn.synergy._member import Member, TargetCoding
from sidelearn.synergy._views import IndexKernels, WeightedKernels
from sidelearn.transductive._telm import TELMClassifier
from sidelearn.transductive._telm_regressor import TELMRegressor

Family: TypeAlias = Callable[[Rows, "Budget"], dict[str, Any]]

_SMALL_LAYER = 300
_TEACHER_SHARE = 0.5  # of a labelled row's target; the rest is its label
# X_priv must predict y with a held-out R² of so much over the number of rows to count at all, and
# to count in full. Shuffled rows seldom reach the first.
_EVIDENCE_RANGE = (3.0, 8.0)


class Budget(NamedTuple):
    seed: int
    n_trees: int


def plain_members(rows: Rows, budget: Budget) -> dict[str, Any]:
    """Learn from the labelled rows of ``X`` alone."""
    rows = rows[rows.labeled]
    coding = TargetCoding().fit(rows)
    learners = {
        "linear": _linear_learner(rows),
        "kernel": WeightedKernels(),
        "index_kernel": IndexKernels(),
        "forest": _forest(rows, budget, extra=False),
    }
    Y = coding.encode(rows.y)
    members = _fit_members(learners, rows, Y, coding, RobustScaler())
    if rows.classes is None:  # a target in proportion to a skewed column needs it unsquashed
        unsquashed = {"standard_linear": KernelAverage("linear")}
        members |= _fit_members(unsquashed, rows, Y, coding, Standardizer())
    return members


def transfer_members(rows: Rows, budget: Budget) -> dict[str, Any]:
    """Learn from ``X`` and the estimates of ``X_priv``, which unlabelled rows improve."""
    transfer = Transfer(TunedRidge(), scale="robust", guarded=True)
    augmented = transfer.fit_augment(rows, np.ones(len(rows), dtype=bool), rows.labeled)
    coding = TargetCoding().fit(rows)
    forest = _forest(rows, budget, extra=True).fit(
        augmented.X, coding.encode(augmented.y), _weights(augmented)
    )
    return {"transfer": Member(transfer, forest, coding)}


def student_members(rows: Rows, budget: Budget, *, many: bool) -> dict[str, Any]:
    """Learn from the soft labels of a teacher that sees ``X`` and ``X_priv``.

    The unlabelled rows with ``X_priv`` are worth ``many`` kinds of student. Their soft labels are
    smooth, so RBF kernels suffice for them.
    """
    learners: dict[str, Any] = {"student": WeightedKernels("rbf" if many else "all")}
    if many:
        learners["index_student"] = IndexKernels("rbf")
        learners["forest_student"] = _forest(rows, budget, extra=True)
    return _fit_students(learners, rows, sees_X=True)


def blind_student_members(rows: Rows, budget: Budget) -> dict[str, Any]:
    """Learn from a teacher that sees ``X_priv`` alone, whose errors are not the student's."""
    return _fit_students({"privileged_student": WeightedKernels("rbf")}, rows, sees_X=False)


def telm_members(rows: Rows, budget: Budget, *, small: bool) -> dict[str, Any]:
    """Learn from the shape of all rows. A ``small`` layer does where that adds little."""
    n_hidden = _SMALL_LAYER if small else None
    if rows.classes is None:
        model: Any = TELMRegressor(n_hidden, random_state=budget.seed)
    else:
        model = TELMClassifier(n_hidden, unlabeled=None, random_state=budget.seed)
    return {"telm": fit_child(model, rows.with_features(rows.X))}


def privileged_evidence(rows: Rows) -> float:
    """Return from 0 to 1 how sure it is that ``X_priv`` has to do with ``y``."""
    rows = rows[rows.labeled & has_values(rows.X_priv)]
    if len(rows) <= _EVIDENCE_RANGE[0]:
        return 0.0
    weights = _weights(rows)
    Y = TargetCoding().fit(rows).encode(rows.y)
    held_out = KernelAverage().fit_held_out(_scaled_privileged(rows), Y, weights, _units(rows))
    r2 = 1 - np.average(((held_out - Y) ** 2).sum(axis=1), weights=weights) * reference_gamma(
        Y, weights
    )
    return float(np.interp(r2 * weights.sum(), _EVIDENCE_RANGE, (0, 1)))


def has_values(priv: Array) -> Array:
    return np.count_nonzero(~np.isnan(priv), axis=1) > 0


def _fit_students(learners: dict[str, Any], rows: Rows, *, sees_X: bool) -> dict[str, Any]:
    coding = TargetCoding().fit(rows)
    measured = has_values(rows.X_priv)
    if not (rows.labeled & measured).any():  # there is nothing to teach
        measured[:] = False
    kept = rows.labeled | measured
    rows = rows[kept]
    measured = measured[kept]
    Y = coding.encode(rows.y)
    if measured.any():
        Y[measured] = _soft_labels(rows[measured], Y[measured], sees_X)
    return _fit_members(learners, rows, Y, coding, RobustScaler())


def _soft_labels(rows: Rows, Y: Array, sees_X: bool) -> Array:
    """Return the teacher's answers, for a labelled row held out and mixed with its label."""
    V = _scaled_privileged(rows)
    if sees_X:  # with equal say, or a few privileged columns drown among many others
        Z = RobustScaler().fit(rows.X, rows.sample_weight).transform(rows.X)
        V = np.hstack([Z * np.sqrt(reference_gamma(Z)), V * np.sqrt(reference_gamma(V))])
    known = rows.labeled
    labeled = rows[known]
    weights = _weights(labeled)
    teachers = [
        _linear_learner(rows) if rows.n_classes == 2 else KernelAverage(),
        WeightedKernels(),
    ]
    answers = np.zeros_like(Y)
    for teacher in teachers:
        answers[known] += teacher.fit_held_out(V[known], Y[known], weights, _units(labeled)) / len(
            teachers
        )
        answers[~known] += teacher.predict(V[~known]) / len(teachers)
    if rows.n_classes > 2:  # least squares on indicators is far from probabilities
        answers = (
            PlattScaler()
            .fit(answers[known], Y[known].argmax(axis=1), weights)
            .predict_proba(answers)
        )
    answers[known] += (1 - _TEACHER_SHARE) * (Y[known] - answers[known])
    return answers


def _scaled_privileged(rows: Rows) -> Array:
    """Return ``X_priv`` robustly scaled, with a gap at its column's median."""
    return np.nan_to_num(RobustScaler().fit(rows.X_priv, rows.sample_weight).transform(rows.X_priv))


def _fit_members(
    learners: dict[str, Any], rows: Rows, Y: Array, coding: TargetCoding, scaler: Standardizer
) -> dict[str, Any]:
    scaler.fit(rows.X, rows.sample_weight)
    Z = scaler.transform(rows.X)
    weights = _weights(rows)
    units = _units(rows)
    for learner in learners.values():
        if isinstance(learner, Forest):
            learner.fit(Z, Y, weights)
        else:
            learner.fit_held_out(Z, Y, weights, units)
    return {name: Member(scaler, learner, coding) for name, learner in learners.items()}


def _linear_learner(rows: Rows) -> Any:
    return LogisticAverage() if rows.n_classes == 2 else KernelAverage("linear")


def _forest(rows: Rows, budget: Budget, *, extra: bool) -> Forest:
    return Forest(
        budget.n_trees, classify=rows.classes is not None, extra=extra, random_state=budget.seed
    )


def _weights(rows: Rows) -> Array:
    """Return the weights in units of one row."""
    return rows.weights / typical_weight(rows.weights)


def _units(rows: Rows) -> Array | None:
    """Return what leave-one-out error leaves out together, if that leaves anything in."""
    units = rows.units()
    return None if units is None or np.ptp(units) == 0 else units
