"""The changes that bring the state of a stored object from each format to the next.

A migration changes the dict of an object's attributes in place. `MIGRATIONS`, at the end, enters it
under the format that it reads and the class that it is for; it then serves that class's subclasses
too. An object of format 1 passes through those of formats 1, 2, 3 and 4 in turn. The objects that
it holds are already up to date by then.

The functions stand by area, and within an area by format.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sidelearn._base.estimators import Estimator
from sidelearn._legacy.retired import NoHeldOutErrors, NoReference
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._solvers.survival import TINY
from sidelearn._storage import Part, State
from sidelearn._targets.base import Calibration, Target
from sidelearn._targets.classes import ClassCoding, Classes
from sidelearn._targets.survival import Survival
from sidelearn._targets.values import ValueCoding, Values
from sidelearn._validation import features, spelling
from sidelearn.elm._elm import ELMClassifier, ELMRegressor
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._summary import RowSummary, Sample, Sums
from sidelearn.lupi._distillation import DistillationClassifier
from sidelearn.lupi._kt import KTLUPIClassifier, KTLUPIRegressor
from sidelearn.model_selection._results import Comparison, PrivilegedLearningCurve
from sidelearn.model_selection._statistics import RowScores
from sidelearn.preprocessing._columns import LeftOut, Numbers, Reader
from sidelearn.preprocessing._dates import Dates
from sidelearn.preprocessing._encoder import TableEncoder
from sidelearn.preprocessing._imputation import Imputer
from sidelearn.preprocessing._target_encoding import TargetEncoding
from sidelearn.preprocessing._text import Categories, Text
from sidelearn.svm._scaled import ScaledSVC
from sidelearn.svm._tuned import TunedSVC
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._conformal import Intervals, Nonconformity, Sets
from sidelearn.synergy._fitted import ExternalMember, FittedMember
from sidelearn.synergy._learners.trees import Boosting
from sidelearn.synergy._summary import Summary, column_table, member_rows, summarize
from sidelearn.synergy._survival import SynergySurvival
from sidelearn.synergy._synergy import Synergy, SynergyRegressor
from sidelearn.transductive._telm import TELMClassifier
from sidelearn.transductive._telm_regressor import TELMRegressor

# Any estimator


def _add_number_formats(state: State) -> None:
    """Numbers that came as text had no format of their own."""
    if "n_features_in_" in state:
        state.setdefault("_formats_", {})


# The ELMs


def _extend_elm_summary(state: State) -> None:
    if "_summary_" not in state:
        return
    summary = state["_summary_"]
    weights = summary["weights"]
    summary["keys"] = summary["keys"] / weights
    summary["groups"] = np.full(len(weights), -1)
    state["_first_rows_"] = None


def _name_elm_sums(state: State) -> None:
    """The summary was a dict, whose sums were the one matrix A'WA for A = [H, T, 1]."""
    if "_summary_" not in state:
        return
    old = state["_summary_"]
    width, matrix = old["width"], old["sums"]
    sums = None
    if matrix is not None:
        sums = Sums(
            gram=matrix[:width, :width],
            cross_products=matrix[:width, width:-1],
            outputs=matrix[-1, :width],
            targets=matrix[-1, width:-1],
            target_squares=matrix.diagonal()[width:-1],
            weight=matrix[-1, -1],
        )
    sample = Sample(old["X"], old["y"], old["weights"], old["keys"], old["groups"])
    state["_summary_"] = RowSummary(old["n_rows"], width, sample, sums, old["single"])


def _add_layer_variance(state: State) -> None:
    if "weights_" in state:
        state["_variance_"] = float(state["n_features_in_"])


def _add_intercept(state: State) -> None:
    if "coef_" in state:
        state["intercept_"] = np.zeros(state["coef_"].shape[:-1])[()]
        state["_layer_"] = state["hidden_layer_"]
        state.setdefault("_offsets_", np.zeros(1))
        state.setdefault("_single_", False)
        state.setdefault("_formats_", {})


# The tuned SVM, and learning with privileged data


def _move_scalers_into_transfer(state: State) -> None:
    if "transfer_" in state:
        transfer = state["transfer_"]
        transfer.scale = state["scaler_"].enabled
        transfer.scaler_ = transfer.input_scaler_ = state["scaler_"]
        transfer.estimate_scaler_ = state.pop("_estimate_scaler_")


def _leave_student_uncalibrated(state: State) -> None:
    if "student_" in state:
        state["_platt_"] = None


def _leave_unguarded(state: State) -> None:
    if "final_regressor_" in state:
        state.setdefault("_guard_", None)


def _scale_in_best_estimator(state: State) -> None:
    """The best estimator was a plain SVC, which read scaled rows."""
    if "best_estimator_" not in state:
        return

    scaler = state["scaler_"]
    features.record_columns(scaler, state["n_features_in_"], state.get("feature_names_in_"), {})
    scaler._fitted_sparse_ = state.get("_fitted_sparse_", False)

    svc = ScaledSVC(scale=scaler.enabled)
    if isinstance(scaler, RobustScaler):
        svc.scale = "robust"
    svc.__setstate__(state["best_estimator_"].__dict__ | {"scaler_": scaler})
    state["best_estimator_"] = svc


# Reading tables


def _give_columns_readers(state: State) -> None:
    """The encoder held a word for each column's kind, and one ``OneHotEncoder`` for them all."""
    kinds = state.pop("kinds_")
    one_hot = state.pop("one_hot_")

    state["readers_"] = None
    if kinds:
        state["readers_"] = _old_readers(kinds, one_hot)

    n_columns = _count_old_columns(state)
    state["titles_"] = list(range(n_columns))
    state["gap_shares_"] = np.ones(n_columns)
    state["scores_"] = None


def _count_old_columns(state: State) -> int:
    if state["reduction_"] is not None:
        return max(state["fullest_"].max(), state["used_"].max()) + 1
    if state["readers_"]:
        return len(state["readers_"])
    if state["medians_"] is not None:
        return len(state["medians_"])
    return 0


def _old_readers(kinds: list[str], one_hot: Any) -> list[Reader]:
    categories = _old_categories(one_hot)

    by_column: list[Reader] = []
    for kind in kinds:
        if kind == "number":
            by_column.append(Numbers())
        elif kind == "ids":
            by_column.append(LeftOut("it looks like an id"))
        else:
            by_column.append(next(categories))
    return by_column


def _old_categories(one_hot: Any) -> Iterator[Categories]:
    """Yield the readers that do what a ``OneHotEncoder`` did: its rare values share the last."""
    for values, rare in zip(one_hot.categories_, one_hot.infrequent_categories_, strict=True):
        is_common = np.ones(len(values), dtype=bool)
        if rare is not None:
            is_common = ~np.isin(values, rare)

        reader = Categories()
        reader.codes_ = {value: code for code, value in enumerate(values)}
        reader.indicators_ = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
        reader.novelty_ = 0.5
        reader.kept_marks_ = sorted(spelling.GAP_MARKS - {""})
        yield reader


def _keep_marks(state: State) -> None:
    """A text such as "N/A" was a value like any other."""
    state["kept_marks_"] = sorted(spelling.GAP_MARKS - {""})
    if "is_scored" in state:
        state["is_target_encoded"] = state.pop("is_scored")


def _leave_date_order_open(state: State) -> None:
    state["order_"] = ""


def _rename_target_encoding(state: State) -> None:
    state["target_encoding_"] = state.pop("scores_")
    if all(isinstance(title, str) for title in state["titles_"]):
        state["feature_names_in_"] = np.array(state["titles_"], dtype=object)
    state["imputed_"] = False


def _keep_narrow_imputer(state: State) -> None:
    state["is_wide_"] = False


# Synergy


def _specialize_coding(state: State) -> None:
    """One class coded both labels and values."""
    old = state["coding"]
    if old.order_ is None:
        state["coding"] = ValueCoding()
    else:
        state["coding"] = ClassCoding()
    state["coding"].__dict__.update(old.__dict__)


def _wrap_members(state: State) -> None:
    """The blend had classes in place of a target, and held the user's estimators bare."""
    classes = state.pop("classes_")
    target: Target = Values()
    if classes is not None:
        target = Classes(classes)

    raw_readers = state.pop("raw_readers_")
    calibrators = state.pop("calibrators_")
    members = {}
    for name, member in state.pop("members_").items():
        if not isinstance(member, FittedMember):
            member = ExternalMember(member, target, reads_raw=name in raw_readers)
        members[name] = member

    state["target_"] = target
    state["voices_"] = members
    state["calibrations_"] = {name: calibrators.get(name, Calibration()) for name in members}


def _name_real_target(state: State) -> None:
    if "_blend_" in state:
        state["target_"] = "real"


def _rename_blend(state: State) -> None:
    state["members_"] = state.pop("voices_")
    state["predictions_"] = state.pop("answers_", np.empty(0))
    state["mean_prediction_"] = state.pop("mean_answer_", None)
    state["n_unpredictable_"] = 0
    state.pop("held_out_", None)


def _store_summary(state: State) -> None:
    """A summary was made on each call, from a census of the rows.

    A model of format 2 has no census, also if release 0.3 stored it again.
    """
    if "_blend_" not in state:
        return

    blend = state["_blend_"]
    readings = state["encoder_"].describe()
    census = state.pop("_census_", None)
    if census is not None:
        state["_summary_"] = summarize(readings, census.priv_readings_, census.counts_, blend)
        return

    members = [["member", "weight", "held-out score"], *member_rows(blend)]
    state["_summary_"] = Summary(
        tables=[column_table("X", readings), members],
        sentences=["This model is from release 0.2. Refit it for more."],
    )
    state["_intervals_"] = NoHeldOutErrors()
    state["_sets_"] = NoHeldOutErrors()


def _keep_copied_trees(state: State) -> None:
    """Boosting always copied the trees, and kept none of scikit-learn's models."""
    state["models_"] = None
    state["rate_multiplier"] = state.pop("haste")


def _rename_units(state: State) -> None:
    state["n_groups_"] = state.pop("n_units_")
    state["noun_"] = state.pop("unit_")


def _rename_scores(state: State) -> None:
    state["scores_"] = state.pop("misses_")


def _keep_plain_intervals(state: State) -> None:
    """Intervals did not grow with the prediction, nor away from the training rows."""
    _rename_scores(state)
    state["reference_"] = NoReference()
    state["power_"] = 0.0
    state["unit_"] = 1.0


def _keep_level_curves(state: State) -> None:
    """Curves were 1 at time 0, and level past the last event. All rows were censored alike."""
    state["steps"] = np.maximum(state["steps"], TINY)
    state["times"] = np.maximum(state["times"], TINY)
    state["log_followed"] = np.log(np.maximum(state.pop("followed"), TINY))

    state["causes"] = np.ones(1, int)
    state["tail_start"] = 0
    state["tail_span"] = np.inf


def _name_one_cause(state: State) -> None:
    if "_blend_" in state:
        state["causes_"] = np.ones(1, int)


# The results of comparisons


def _complete_comparison(state: State) -> None:
    """Release 0.1 kept only each split's score, and 0.2 no losses by row and no kind of target."""
    for name in ("row_scores", "shares", "predictions", "y", "classes", "_losses"):
        state.setdefault(name, None)
    for name in ("baselines", "further"):
        state.setdefault(name, ())

    target = state.pop("_predicted", None)
    if target is not None:
        state["_target"] = target
    elif state["predictions"] is not None and state["classes"] is None:
        state["_target"] = Values()
    else:
        state["_target"] = Classes(state["classes"])


def _complete_row_scores(state: State) -> None:
    state["groups"] = state.pop("units")
    state.setdefault("rows", None)
    state.setdefault("weights", None)


def _complete_curve(state: State) -> None:
    """Release 0.1 kept too little for a test of the gains, so their intervals are NaN."""
    state.setdefault("shares", None)
    if state.get("gains") is not None:
        return

    means = {arm: scores.mean(axis=1) for arm, scores in state["scores"].items()}
    standard = means.pop("standard")
    unknown = np.full((len(standard), 3), np.nan)

    state["gains"] = {}
    for arm, mean in means.items():
        state["gains"][arm] = np.column_stack([mean - standard, unknown])


# The names under which classes were stored before they got their present ones.
OTHER_NAMES: dict[str, type] = {
    "Guest": ExternalMember,
    "LabelScores": TargetEncoding,
    "Member": FittedMember,
    "Misses": Nonconformity,
    "Rule": FittedMember,
}

MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    # Any estimator
    (3, Part): _add_number_formats,
    (3, Estimator): _add_number_formats,
    # The ELMs
    (1, ELMClassifier): _extend_elm_summary,
    (1, ELMRegressor): _extend_elm_summary,
    (3, ELMClassifier): _add_intercept,
    (3, ELMRegressor): _add_intercept,
    (3, TELMClassifier): _add_intercept,
    (3, TELMRegressor): _add_intercept,
    (4, ELMClassifier): _name_elm_sums,
    (4, ELMRegressor): _name_elm_sums,
    (4, RandomHiddenLayer): _add_layer_variance,
    # The tuned SVM, and learning with privileged data
    (1, KTLUPIClassifier): _move_scalers_into_transfer,
    (1, KTLUPIRegressor): _move_scalers_into_transfer,
    (1, DistillationClassifier): _leave_student_uncalibrated,
    (3, KTLUPIRegressor): _leave_unguarded,
    (3, TunedSVC): _scale_in_best_estimator,
    # Reading tables
    (2, TableEncoder): _give_columns_readers,
    (3, Categories): _keep_marks,
    (3, Text): _keep_marks,
    (3, Dates): _leave_date_order_open,
    (3, TableEncoder): _rename_target_encoding,
    (4, Imputer): _keep_narrow_imputer,
    # Synergy
    (2, FittedMember): _specialize_coding,
    (2, Blend): _wrap_members,
    (2, SynergyRegressor): _name_real_target,
    (3, Blend): _rename_blend,
    (3, Synergy): _store_summary,
    (3, Boosting): _keep_copied_trees,
    (3, Nonconformity): _rename_units,
    (3, Sets): _rename_scores,
    (3, Intervals): _keep_plain_intervals,
    (3, Survival): _keep_level_curves,
    (3, SynergySurvival): _name_one_cause,
    # The results of comparisons
    (3, Comparison): _complete_comparison,
    (3, RowScores): _complete_row_scores,
    (3, PrivilegedLearningCurve): _complete_curve,
}
