"""The changes that bring the state of a stored object from each format to the next."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sidelearn._base.estimators import Estimator
from sidelearn._legacy import readers
from sidelearn._legacy.retired import NoHeldOutErrors, NoReference
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._storage import Part, State
from sidelearn._targets.base import Calibration
from sidelearn._targets.classes import ClassCoding, Classes
from sidelearn._targets.survival import Survival
from sidelearn._targets.values import ValueCoding, Values
from sidelearn._validation import features, spelling
from sidelearn.elm._elm import ELMClassifier, ELMRegressor
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._output import HiddenLayerModel
from sidelearn.elm._summary import RowSummary, Sample, Sums
from sidelearn.lupi._distillation import DistillationClassifier
from sidelearn.lupi._kt import KTLUPIClassifier, KTLUPIRegressor
from sidelearn.model_selection._results import Comparison, PrivilegedLearningCurve
from sidelearn.model_selection._statistics import RowScores
from sidelearn.preprocessing._columns import LeftOut, Numbers
from sidelearn.preprocessing._dates import Dates, TimesOfDay
from sidelearn.preprocessing._encoder import TableEncoder
from sidelearn.preprocessing._imputation import Imputer
from sidelearn.preprocessing._target_encoding import TargetEncoding
from sidelearn.preprocessing._text import Categories, Tags, Text
from sidelearn.svm._tuned import ScaledSVC, TunedSVC
from sidelearn.synergy._blend import Blend
from sidelearn.synergy._conformal import Intervals, Nonconformity, Sets
from sidelearn.synergy._fitted import ExternalMember, FittedMember
from sidelearn.synergy._learners.trees import Boosting
from sidelearn.synergy._summary import Summary, column_table, member_rows, summarize
from sidelearn.synergy._survival import SynergySurvival
from sidelearn.synergy._synergy import Synergy, SynergyRegressor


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


def _scale_in_best_estimator(state: State) -> None:
    if "best_estimator_" not in state:
        return
    scaler = state["scaler_"]
    features.record_columns(scaler, state["n_features_in_"], state.get("feature_names_in_"), {})
    scaler._fitted_sparse_ = state.get("_fitted_sparse_", False)
    svc = ScaledSVC(scale="robust" if isinstance(scaler, RobustScaler) else scaler.enabled)
    svc.__setstate__(vars(state["best_estimator_"]) | {"scaler_": scaler})
    state["best_estimator_"] = svc


def _move_scalers_into_transfer(state: State) -> None:
    if "transfer_" in state:
        transfer = state["transfer_"]
        transfer.scale = state["scaler_"].enabled
        transfer.scaler_ = transfer.input_scaler_ = state["scaler_"]
        transfer.estimate_scaler_ = state.pop("_estimate_scaler_")


def _leave_unguarded(state: State) -> None:
    if "final_regressor_" in state:
        state.setdefault("_guard_", None)


def _leave_student_uncalibrated(state: State) -> None:
    if "student_" in state:
        state["_platt_"] = None


def _give_columns_readers(state: State) -> None:
    kinds = state.pop("kinds_")
    one_hot = state.pop("one_hot_")
    n_columns = len(kinds) if kinds else 0 if state["medians_"] is None else len(state["medians_"])
    if state["reduction_"] is not None:
        n_columns = max(state["fullest_"].max(), state["used_"].max()) + 1
    state |= {"titles_": list(range(n_columns)), "gap_shares_": np.ones(n_columns), "scores_": None}
    categories = _old_categories(one_hot)
    makers: Any = {"number": Numbers, "ids": partial(LeftOut, "it looks like an id")}
    state["readers_"] = kinds and [makers[k]() if k in makers else next(categories) for k in kinds]


def _old_categories(one_hot: Any) -> Iterator[Categories]:
    """Yield the readers that do what a ``OneHotEncoder`` did: its rare values share the last."""
    for values, rare in zip(one_hot.categories_, one_hot.infrequent_categories_, strict=True):
        reader = Categories()
        reader.codes_ = {value: code for code, value in enumerate(values)}
        common = ~np.isin(values, [] if rare is None else rare)
        reader.indicators_ = np.where(common, np.cumsum(common) - 1, common.sum())
        reader.novelty_ = 0.5
        reader.kept_marks_ = sorted(spelling.GAP_MARKS - {""})
        yield reader


def _keep_marks(state: State) -> None:
    """A text such as "N/A" was a value like any other."""
    state["kept_marks_"] = sorted(spelling.GAP_MARKS - {""})
    if "is_scored" in state:
        state["is_target_encoded"] = state.pop("is_scored")


def _rename_target_encoding(state: State) -> None:
    state["target_encoding_"] = state.pop("scores_")
    if all(isinstance(title, str) for title in state["titles_"]):
        state["feature_names_in_"] = np.array(state["titles_"], dtype=object)
    state["imputed_"] = False


def _keep_lenient_readers(state: State) -> None:
    successors: dict[type, type] = {
        Dates: readers.DatesByDateutil,
        TimesOfDay: readers.TimesByDateutil,
        Categories: readers.CategoriesInAnyCase,
        Tags: readers.TagsInAnyCase,
    }
    for reader in state.get("readers_") or []:
        reader.__class__ = successors.get(type(reader), type(reader))
        if type(reader) is Numbers:
            reader.__dict__.setdefault("format_", readers.NumberFormat())


def _add_number_formats(state: State) -> None:
    if "n_features_in_" in state:
        state.setdefault("_formats_", {})


def _specialize_coding(state: State) -> None:
    old = state["coding"]
    state["coding"] = ValueCoding() if old.order_ is None else ClassCoding()
    state["coding"].__dict__.update(vars(old))


def _wrap_members(state: State) -> None:
    classes = state.pop("classes_")
    target = state["target_"] = Values() if classes is None else Classes(classes)
    raw_readers = state.pop("raw_readers_")
    voices = state["voices_"] = state.pop("members_")
    for name in [name for name in voices if not isinstance(voices[name], FittedMember)]:
        voices[name] = ExternalMember(voices[name], target, name in raw_readers)
    calibrators = state.pop("calibrators_")
    state["calibrations_"] = {name: calibrators.get(name, Calibration()) for name in voices}


def _rename_blend(state: State) -> None:
    state["members_"] = state.pop("voices_")
    state["predictions_"] = state.pop("answers_", np.empty(0))
    state["mean_prediction_"] = state.pop("mean_answer_", None)
    state["n_unpredictable_"] = 0
    state.pop("held_out_", None)


def _store_summary(state: State) -> None:
    """A model of format 2 has no census, also if release 0.3 stored it again."""
    if "_blend_" not in state:
        return
    blend, readings = state["_blend_"], state["encoder_"].describe()
    if census := state.pop("_census_", None):
        state["_summary_"] = summarize(readings, census.priv_readings_, census.counts_, blend)
        return
    members = [["member", "weight", "held-out score"], *member_rows(blend)]
    note = "This model is from release 0.2. Refit it for more."
    state["_summary_"] = Summary([column_table("X", readings), members], [note])
    state["_intervals_"] = state["_sets_"] = NoHeldOutErrors()


def _keep_copied_trees(state: State) -> None:
    state["models_"] = None
    state["rate_multiplier"] = state.pop("haste")


def _keep_level_curves(state: State) -> None:
    """Curves were 1 at time 0, and level past the last event. All rows were censored alike."""
    state.update({name: np.maximum(state[name], 1e-300) for name in ("steps", "times")})
    state["log_followed"] = np.log(np.maximum(state.pop("followed"), 1e-300))
    state.update(causes=np.ones(1, int), tail_start=0, tail_span=np.inf)


def _name_one_cause(state: State) -> None:
    if "_blend_" in state:
        state["causes_"] = np.ones(1, int)


def _name_real_target(state: State) -> None:
    if "_blend_" in state:
        state["target_"] = "real"


def _rename_scores(state: State) -> None:
    state["scores_"] = state.pop("misses_")


def _keep_plain_intervals(state: State) -> None:
    _rename_scores(state)
    state.update(reference_=NoReference(), power_=0.0, unit_=1.0)


def _complete_comparison(state: State) -> None:
    """Release 0.1 kept only each split's score, and 0.2 no losses by row and no kind of target."""
    for name in ("row_scores", "shares", "predictions", "y", "classes", "_losses"):
        state.setdefault(name, None)
    for name in ("baselines", "further"):
        state.setdefault(name, ())
    is_regression = state["predictions"] is not None and state["classes"] is None
    inferred = Values() if is_regression else Classes(state["classes"])
    state["_target"] = state.pop("_predicted", None) or inferred


def _complete_row_scores(state: State) -> None:
    state.update(groups=state.pop("units"), rows=state.get("rows"), weights=state.get("weights"))


def _complete_curve(state: State) -> None:
    """Release 0.1 kept too little for a test of the gains, so their intervals are NaN."""
    state.setdefault("shares", None)
    if state.get("gains") is None:
        means = {arm: scores.mean(axis=1) for arm, scores in state["scores"].items()}
        standard = means.pop("standard")
        unknown = np.full((len(standard), 3), np.nan)
        state["gains"] = {arm: np.c_[mean - standard, unknown] for arm, mean in means.items()}


OTHER_NAMES: dict[str, type] = {"Member": FittedMember, "Rule": FittedMember}
OTHER_NAMES |= {"Guest": ExternalMember, "Misses": Nonconformity, "LabelScores": TargetEncoding}

MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {
    (1, ELMClassifier): _extend_elm_summary,
    (1, ELMRegressor): _extend_elm_summary,
    (1, DistillationClassifier): _leave_student_uncalibrated,
    (1, KTLUPIClassifier): _move_scalers_into_transfer,
    (1, KTLUPIRegressor): _move_scalers_into_transfer,
    (2, TableEncoder): _give_columns_readers,
    (2, Blend): _wrap_members,
    (3, Boosting): _keep_copied_trees,
    (3, Survival): _keep_level_curves,
    (3, SynergySurvival): _name_one_cause,
    (3, Blend): _rename_blend,
    (3, Synergy): _store_summary,
    (2, SynergyRegressor): _name_real_target,
    (2, FittedMember): _specialize_coding,
    (3, HiddenLayerModel): _add_intercept,
    (3, KTLUPIRegressor): _leave_unguarded,
    (3, TunedSVC): _scale_in_best_estimator,
    (3, Categories): _keep_marks,
    (3, Text): _keep_marks,
    (3, Comparison): _complete_comparison,
    (3, RowScores): _complete_row_scores,
    (3, PrivilegedLearningCurve): _complete_curve,
    (3, Dates): lambda state: state.update(order_=""),
    (3, Part): _add_number_formats,
    (3, Estimator): _add_number_formats,
    (3, TableEncoder): _rename_target_encoding,
    (3, Nonconformity): lambda s: s.update(n_groups_=s.pop("n_units_"), noun_=s.pop("unit_")),
    (3, Sets): _rename_scores,
    (3, Intervals): _keep_plain_intervals,
    (4, ELMClassifier): _name_elm_sums,
    (4, ELMRegressor): _name_elm_sums,
    (4, TableEncoder): _keep_lenient_readers,
    (4, Imputer): lambda state: state.update(is_wide_=False),
    (4, RandomHiddenLayer): _add_layer_variance,
}
