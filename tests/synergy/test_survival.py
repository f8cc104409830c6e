"""SynergySurvival, as users meet it."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sidelearn import SynergySurvival
from sidelearn.datasets import make_survival
from sidelearn.exceptions import ExtrapolationWarning
from sidelearn.model_selection import (
    LabeledKFold,
    compare_privileged,
    compare_unlabeled,
    privileged_importance,
    privileged_learning_curve,
)
from sidelearn.model_selection._results.calibration import calibration_line
from sidelearn.model_selection._study import read_study_rows
from tests.estimators import quick

X, X_priv, y = make_survival(90, random_state=0)
EVENT, TIME = y["event"], y["time"]
TIMES = np.array([0.2, 0.5, 1, 1.5])


def fitted(event=EVENT, time=TIME, **options):
    return quick(SynergySurvival).fit(X, {"event": event, "time": time}, **options)


def check_curves(model, wild=1e6):
    with pytest.warns(ExtrapolationWarning, match="follow-up of the fit ends at"):
        found = model.predict_cumulative_incidence(
            np.vstack([X, wild * X]), [*np.linspace(0, 30, 200), 1e9]
        )
    assert (np.diff(found[:, 1:]) >= 0).all()
    assert (found >= 0).all()
    assert_allclose(found.sum(axis=1), 1)
    curves = found[:, 0]
    return curves[: len(X)]


@pytest.mark.parametrize(
    "outcomes",
    [
        pd.DataFrame({"time": TIME, "event": EVENT.astype(int)}),
        pd.DataFrame({"event": pd.array(EVENT, "boolean"), "time": pd.array(TIME, "Float64")}),
        pl.DataFrame({"event": EVENT, "time": TIME}),
        pa.table({"event": EVENT, "time": TIME}),
        pd.DataFrame({"event": EVENT, "time": pd.to_timedelta(TIME, unit="D")}),
        np.rec.fromarrays([EVENT, TIME], names="died,years"),
    ],
)
def test_every_form_of_y_gives_the_same_model(outcomes):
    model = quick(SynergySurvival).fit(X, outcomes)
    assert_allclose(model.predict_survival(X, TIMES), fitted().predict_survival(X, TIMES), 1e-6)


def test_times_may_be_durations_only_after_a_fit_to_durations():
    model = fitted(time=pd.to_timedelta(TIME, unit="D"))
    hours = pd.to_timedelta([48, 24], unit="h")
    assert_array_equal(model.predict_survival(X, hours), model.predict_survival(X, [2, 1]))
    with pytest.raises(ValueError, match="unit is unknown"):
        fitted().predict_survival(X, hours)


@pytest.mark.parametrize(
    ("event", "time", "message"),
    [
        (EVENT, np.r_[-1, TIME[1:]], "negative at position 0"),
        (EVENT, np.r_[np.inf, TIME[1:]], "infinite"),
        (0 * EVENT, TIME, "no event"),
        (TIME, EVENT, "swapped"),
        (EVENT + 1, TIME, "R's coding.*competing risks"),
        (np.where(EVENT, "failed", "running"), TIME, "one of them means censored"),
        (np.r_[np.nan, EVENT[1:]], TIME, "a time but no event in row 0"),
        (EVENT, pd.date_range("2020", periods=90), "is a date"),
        (EVENT, TIME * np.nan, "no labelled row"),
    ],
)
def test_bad_outcomes_name_the_cause(event, time, message):
    with pytest.raises(ValueError, match=message):
        fitted(event, time)


@pytest.mark.parametrize(
    ("event", "time"),
    [
        (EVENT, TIME),
        (EVENT, np.where(TIME < 1, 0, TIME)),
        (EVENT, np.ceil(TIME / 4) + 1),
        (EVENT, np.full(90, 2.0)),
        (np.ones(90), TIME),
        (np.arange(90) < 4, TIME),
        (np.arange(90) < 1, TIME),
        (EVENT, np.where(np.arange(90) < 8, TIME, np.nan)),
    ],
)
def test_awkward_outcomes_give_curves_whose_mean_is_near_kaplan_meier(event, time):
    model = fitted(event, time, X_priv=X_priv)
    curves = check_curves(model)
    product = 1.0
    for moment in np.unique(time[(event == 1) & (time <= 3)]):
        product *= 1 - np.sum((time == moment) & (event == 1)) / np.sum(time >= moment)
    assert curves[:, 20].mean() == pytest.approx(product, abs=0.15)


@pytest.mark.parametrize("error", [-1e-15, 1e-15])
def test_rounding_in_the_weights_or_a_baseline_leaves_true_curves(error):
    model = fitted()
    model._blend_.weights_ = {"linear": 1 + error}
    baseline = model._blend_.members_["linear"].learner.baseline_
    baseline[0, 0] = np.append(0.5, error * (np.arange(baseline.shape[2] - 1) % 2))
    check_curves(model)
    assert (model.predict_survival(X, [TIME.min() / 2]) == 1).all()


def test_privileged_values_in_unlabelled_rows_alone_get_no_weight():
    known = np.arange(90) < 50
    priv = np.where(known[:, None], np.nan, X_priv)
    model = fitted(time=np.where(known, TIME, np.nan), X_priv=priv)
    assert model.weights_["student"] == 0
    check_curves(model)


def test_raw_table_weights_and_groups():
    table = pd.DataFrame(X).add_prefix("x").assign(site=[f"s{k % 60}" for k in range(90)])
    table = pd.concat([table] * 3, ignore_index=True).assign(day=pd.date_range("2020", periods=270))
    options = {"groups": np.arange(270) % 90, "sample_weight": np.arange(270) % 4}
    model = quick(SynergySurvival).fit(table, np.tile(y, 3), **options)
    assert model.score(table[:90], y) > 0.65


def weibull_study(n_rows, seed, crossing):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, 4))
    shape = np.exp(0.7 * rows[:, :1]) if crossing else 1.3
    scale = np.exp(0.3 * rows[:, 1:2] + (0 if crossing else 0.7 * rows[:, :1]))
    time = (scale * rng.weibull(shape, scale.shape))[:, 0]
    end = rng.exponential(3 if crossing else 1.5 * np.exp(1.2 * rows[:, 0]), n_rows)
    outcomes = {"event": time < end, "time": np.minimum(time, end)}
    return rows, outcomes, np.exp(-((TIMES / scale) ** shape))


@pytest.mark.full_size
def test_crossing_hazards_are_learned_where_cox_fails():
    model = SynergySurvival(random_state=0).fit(*weibull_study(800, 0, True)[:2])
    rows, _, truth = weibull_study(500, 1, True)
    on_grid = model._target_.incidences(model.estimators_["linear"].predict(rows))
    cox = 1 - model._target_.timeline.incidences_at(on_grid, TIMES)[:, 0]
    assert np.mean((model.predict_survival(rows, TIMES) - truth) ** 2) < 0.4 * np.var(cox - truth)


@pytest.mark.slow
def test_censoring_that_depends_on_X_leaves_the_curves_true():
    model = SynergySurvival(random_state=0).fit(*weibull_study(1000, 0, False)[:2])
    rows, _, truth = weibull_study(500, 1, False)
    errors = model.predict_survival(rows, TIMES) - truth
    assert np.abs(errors.mean(axis=0)).max() < 0.04
    assert np.sqrt(np.mean(errors**2)) < 0.05


def test_held_out_scores_are_honest_on_noise():
    noise = np.random.default_rng(0).normal(size=(90, 300))
    model = quick(SynergySurvival).fit(noise, y, X_priv=np.c_[TIME, EVENT])
    target = model._target_
    outcomes = target.read(y, 90)
    constant = target.losses(target.constant(outcomes, np.ones(90))[None], outcomes).mean()
    assert max(model.held_out_scores_.values()) < -0.95 * constant


@pytest.mark.slow
def test_with_scikit_survival():
    pytest.importorskip("sksurv")
    from sksurv import ensemble, linear_model, metrics, svm

    extras = [
        ("trees", ensemble.RandomSurvivalForest(5)),
        ("cox", make_pipeline(StandardScaler(), linear_model.CoxPHSurvivalAnalysis(1.0))),
        ("risks", svm.FastSurvivalSVM(max_iter=1000)),
        ("lean", ensemble.RandomSurvivalForest(5, low_memory=True)),
        ("wrapped", metrics.as_concordance_index_ipcw_scorer(linear_model.CoxPHSurvivalAnalysis())),
        (
            "frozen",
            FrozenEstimator(
                linear_model.CoxPHSurvivalAnalysis().fit(*make_survival(90, random_state=1)[::2])
            ),
        ),
        ("net", linear_model.CoxnetSurvivalAnalysis()),
    ]
    model = quick(SynergySurvival, extra_estimators=extras).fit(X, y)
    check_curves(model, wild=3)
    scores = model.held_out_scores_
    assert_allclose(
        [scores[name] for name in ("cox", "risks", "wrapped")], scores["linear"], rtol=0.1
    )
    expected = metrics.concordance_index_censored(EVENT, TIME, model.predict(X))[0]
    assert model.score(X, y) == pytest.approx(expected)

    scorer = metrics.as_integrated_brier_score_scorer(quick(SynergySurvival), TIMES).fit(X, y)
    expected = metrics.integrated_brier_score(y, y, fitted().predict_survival(X, TIMES), TIMES)
    assert scorer.score(X, y) == pytest.approx(-expected)
    assert metrics.as_cumulative_dynamic_auc_scorer(model, TIMES).fit(X, y).score(X, y) > 0.6

    options = {"X_priv": X_priv, "baselines": dict(extras[1:3]), "cv": 2, "random_state": 0}
    result = compare_privileged(quick(SynergySurvival), X, y, **options)
    assert result.scores["risks"].mean() > 0.6
    by_times = {"times": svm.FastSurvivalSVM(rank_ratio=0.0, fit_intercept=True, max_iter=1000)}
    found = compare_privileged(quick(SynergySurvival), X, y, **options | {"baselines": by_times})
    assert found.scores["times"].mean() > 0.6
    assert list(result.calibration().slopes)[-1] == "cox"
    options["scoring"] = "neg_integrated_brier_score"
    with pytest.raises(ValueError, match="gives only risks"):
        compare_privileged(quick(SynergySurvival), X, y, **options)


def test_a_regressor_is_no_extra():
    with pytest.raises(ValueError, match="must be a survival estimator"):
        SynergySurvival([("ridge", Ridge())]).fit(X, y)


def test_cross_validation_with_a_table_as_y():
    params = {"X_priv": X_priv}
    scores = cross_val_score(quick(SynergySurvival), X, pd.DataFrame(y), cv=3, params=params)
    first = quick(SynergySurvival).fit(X[30:], y[30:], X_priv=X_priv[30:])
    assert scores[0] == first.score(X[:30], y[:30])


@pytest.mark.slow
def test_comparison_scores_are_those_of_plain_fits():
    splits = [(np.arange(45), np.arange(45, 90)), (np.arange(45, 90), np.arange(45))]
    pipeline = make_pipeline(StandardScaler(), quick(SynergySurvival))
    search = GridSearchCV(pipeline, {"synergysurvival__cv": [3]}, cv=2)
    scoring = ["concordance", "neg_integrated_brier_score"]
    result = compare_privileged(search, X, y, X_priv=X_priv, cv=splits, scoring=scoring)
    assert_allclose(result.scores["standard"], cross_val_score(pipeline, X, y, cv=splits))
    assert result.by_metric["neg_integrated_brier_score"].test == "rows"
    assert result.difference("all_features", "standard").mean > 0
    assert result.predictions["lupi"].shape == (90, len(result.times))
    assert "by 3" in result.plot_calibration(horizon=3).get_xlabel()
    with pytest.raises(ValueError, match="outside the follow-up"):
        result.calibration(300)


@pytest.mark.slow
def test_the_other_comparisons():
    model, options = quick(SynergySurvival), {"X_priv": X_priv, "cv": 2, "random_state": 0}
    few = pd.DataFrame({"event": EVENT, "time": np.where(np.arange(90) < 60, TIME, np.nan)})
    result = compare_unlabeled(model, X, few, **options)
    assert -0.25 < result.scores["semi_supervised"].mean() < -0.05
    assert privileged_importance(model, X, y, **options).metric == "neg_integrated_brier_score"
    curve = privileged_learning_curve(model, X, y, train_sizes=[20, 45], **options)
    assert curve.scores["lupi"][-1].mean() > 0.6
    with pytest.raises(ValueError, match="scoring must be one of 'neg_integrated_brier_score'"):
        compare_privileged(model, X, y, scoring="r2", **options)


def competing(n_rows, late=False):
    """Constant hazards of two causes, coded 1 and 3. Return the true incidences at `TIMES` too."""
    rng = np.random.default_rng(n_rows)
    rows = rng.normal(size=(n_rows, 3))
    hazards = np.exp(rows[:, :2] * [0.8, -0.6]) * [0.5, 0.3]
    total = hazards.sum(axis=1)
    time, end = rng.exponential(1 / total), rng.uniform(1, 5, n_rows)
    cause = np.where(rng.random(n_rows) < hazards[:, 0] / total, 1, 3)
    outcomes = pd.DataFrame({"event": cause * (time < end), "time": np.minimum(time, end)})
    truth = (hazards / total[:, None])[..., None] * -np.expm1(-np.outer(total, TIMES))[:, None]
    if not late:
        return rows, outcomes, truth
    outcomes["entry"] = rng.uniform(-0.3, 1, n_rows).clip(0)
    seen = (outcomes["entry"] < outcomes["time"]).to_numpy()
    return rows[seen], outcomes[seen], truth[seen]


@pytest.mark.parametrize("late", [False, True])
def test_competing_risks_and_late_entry_give_the_true_incidences(late):
    rows, outcomes, _ = competing(900, late)
    model = quick(SynergySurvival).fit(rows, outcomes, X_priv=rows[:, 0] + rows[:, 2])
    new, later, truth = competing(500)
    found = model.predict_cumulative_incidence(new, TIMES)
    assert model.causes_.tolist() == [1, 3]
    assert np.abs((found[:, 1:] - truth).mean(axis=0)).max() < 0.04
    assert np.sqrt(np.mean((found[:, 1:] - truth) ** 2)) < 0.05
    assert model.score(new, later) > 0.62
    assert "with cause 3" in str(model.summary())
    assert_array_equal(model.compact().predict_cumulative_incidence(new, TIMES), found)
    check_curves(quick(SynergySurvival).fit(X, outcomes[:90]))


def test_comparisons_take_causes_late_entry_and_unlabelled_rows():
    rows, outcomes, _ = competing(150, late=True)
    outcomes = outcomes.where(pd.Series(np.arange(len(rows)) % 6 > 0, outcomes.index), axis=0)
    options = {"cv": 2, "scoring": ["neg_integrated_brier_score", "concordance"], "random_state": 0}
    model = quick(SynergySurvival, cv=2)
    result = compare_privileged(model, rows[:, 1:], outcomes, X_priv=rows[:, 0], **options)
    assert result.difference("all_features", "standard").mean > 0
    assert result.predictions["lupi"].shape == (len(rows), 2 * len(result.times))
    assert np.isfinite(result.calibration().slopes["all_features"].mean)


NAMES = {0: "censored", 1: "relapse", 3: "death"}


def test_named_causes_give_the_incidences_of_coded_ones_in_sorted_order():
    rows, coded, _ = competing(200)
    named = coded.assign(event=coded["event"].map(NAMES))
    by_code = quick(SynergySurvival).fit(rows, coded)
    by_name = quick(SynergySurvival).fit(rows, named)

    assert by_name.causes_.tolist() == ["death", "relapse"]
    assert "with cause relapse" in str(by_name.summary())
    expected = by_code.predict_cumulative_incidence(rows, TIMES)[:, [0, 2, 1]]
    assert_allclose(by_name.predict_cumulative_incidence(rows, TIMES), expected, atol=0.02)
    assert by_name.score(rows, named) == by_name.score(rows, coded)


@pytest.mark.parametrize("names", [NAMES, {0: 0, 1: 1, 3: 2}])
def test_test_rows_need_no_censored_one(names):
    rows, outcomes, _ = competing(120)
    has_event = (outcomes["event"] > 0).to_numpy()
    given = outcomes.assign(event=outcomes["event"].map(names))
    model = quick(SynergySurvival).fit(rows, given)

    expected = model.score(rows[has_event], outcomes[has_event].assign(event=True))
    assert model.score(rows[has_event], given[has_event]) == expected


def test_folds_spread_named_causes():
    rows, outcomes, _ = competing(120)
    named = outcomes.assign(event=outcomes["event"].map(NAMES))
    counts = [named["event"][test].value_counts() for _, test in LabeledKFold(4).split(rows, named)]
    assert np.ptp(pd.DataFrame(counts).to_numpy(), axis=0).max() <= 1


@pytest.mark.parametrize("names", [NAMES, {0: "censored", 1: "death", 3: "death"}])
def test_comparisons_take_names_even_where_a_training_set_has_no_censored_row(names):
    rows, outcomes, _ = competing(120)
    named = outcomes.assign(event=outcomes["event"].map(names))
    is_tested = (outcomes["event"] == 0) | (np.arange(120) < 30)
    cv = [(np.flatnonzero(~is_tested), np.flatnonzero(is_tested))]

    options = {"X_priv": rows[:, 0] ** 2, "cv": cv, "scoring": "neg_integrated_brier_score"}
    result = compare_privileged(quick(SynergySurvival), rows, named, **options)
    assert np.isfinite(result.calibration().intercepts["standard"].mean)
    if names is NAMES:
        assert result.y["cause"].tolist() == named["event"].tolist()


def test_a_fitted_extra_is_matched_by_the_names_of_its_causes():
    rows, coded, _ = competing(120)
    named = coded.assign(event=coded["event"].map(NAMES))
    of_relapse = quick(SynergySurvival).fit(rows, named.replace("death", "censored"))
    model = quick(SynergySurvival, extra_estimators=[("old", FrozenEstimator(of_relapse))])

    target = model.fit(rows, named)._target_
    death, relapse = target.incidences(target.predictions_of(of_relapse, rows)).swapaxes(0, 1)
    assert not death.any()
    assert relapse.any()
    with pytest.raises(ValueError, match=r"predicts the causes \['relapse'\], but y has \[1, 3\]"):
        model.fit(rows, coded)


def cohort_with_cures(seed):
    """All events come in the first year, and every other row is followed for five to ten."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(400, 2))
    is_cured = rng.random(400) < 0.7 + 0.1 * np.sign(rows[:, 0])
    time = np.where(is_cured, rng.uniform(5, 10, 400), rng.uniform(0, 1, 400))
    return rows, pd.DataFrame({"event": ~is_cured, "time": time})


@pytest.mark.parametrize("seed", range(3))
def test_curves_are_level_from_the_last_event_to_the_end_of_follow_up(seed):
    rows, outcomes = cohort_with_cures(seed)
    model = quick(SynergySurvival).fit(rows, outcomes)
    end = outcomes["time"].max()
    kaplan_meier = 1 - outcomes["event"].mean()  # nobody is censored before the last event

    curves = model.predict_survival(rows, [1, 5, end])
    assert not np.ptp(curves, axis=1).any()
    assert curves.mean() == pytest.approx(kaplan_meier, abs=0.02)
    function = model.predict_survival_function(rows)[0]
    assert_allclose(function.y[function.x > 1], curves[0, 0])

    with pytest.warns(ExtrapolationWarning):
        medians = model.predict_time(rows)
    assert_array_equal(medians > end, curves[:, 0] > 0.5)
    with pytest.warns(ExtrapolationWarning):
        just_after, much_later = model.predict_survival(rows, [end + 1e-9, 2 * end]).T
    assert_allclose(just_after, curves[:, 0])
    assert 0 < np.mean(curves[:, 0] - much_later) < 0.02


def test_one_cause_is_level_while_another_goes_on():
    rows, outcomes = cohort_with_cures(0)
    death = np.random.default_rng(0).exponential(60, 400)
    cause = np.where(outcomes["event"], "relapse", "censored")
    cause[death < outcomes["time"]] = "death"
    outcomes = {"event": cause, "time": np.minimum(death, outcomes["time"])}
    model = quick(SynergySurvival).fit(rows, outcomes)

    times = np.linspace(1, 5, 30)
    _, died, relapsed = model.predict_cumulative_incidence(rows, times).swapaxes(0, 1)
    assert_allclose(np.ptp(relapsed, axis=1), 0, atol=1e-9)
    # Before any censoring, the Aalen-Johansen estimate is the plain share.
    has_died = (cause == "death") & (outcomes["time"].to_numpy() <= times[:, None])
    assert_allclose(died.mean(axis=0), has_died.mean(axis=1), atol=0.01)
    assert relapsed.mean() == pytest.approx(np.mean(cause == "relapse"), abs=0.02)


def test_the_hazard_goes_on_and_times_invert_the_curves():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 1))
    time = rng.exponential(np.exp(-0.5 * rows[:, 0]))
    model = quick(SynergySurvival).fit(rows, {"event": time < 0.8, "time": time.clip(max=0.8)})
    new, rates = np.array([[-1.0], [0], [1]]), np.exp([-0.5, 0, 0.5])
    with pytest.warns(ExtrapolationWarning, match="ends at 0.8"):
        assert_allclose(model.predict_survival(new, [2])[:, 0], np.exp(-2 * rates), atol=0.08)
    for quantile in (0.2, 0.9):
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            times = model.predict_time(new, quantile)
            assert_allclose(model.predict_survival(new, times).diagonal(), 1 - quantile, atol=0.01)
        assert_allclose(times, -np.log1p(-quantile) / rates, rtol=0.3)
    with pytest.raises(ValueError, match="quantile must be"):
        model.predict_time(new, 50)


def test_events_at_time_zero_count_at_time_zero():
    months = np.floor(TIME)
    expected = 1 - np.mean(EVENT & (months == 0))
    assert fitted(time=months).predict_survival(X, [0]).mean() == pytest.approx(expected, abs=0.03)


def test_a_few_genes_among_many():
    rng = np.random.default_rng(2)
    genes = rng.normal(size=(500, 600))
    time = rng.exponential(np.exp(-genes[:, :3].sum(axis=1)))
    outcomes = pd.DataFrame({"event": time < 3, "time": time.clip(max=3)})
    model = quick(SynergySurvival).fit(genes[:150], outcomes[:150])
    truth = np.sign(np.subtract.outer(*[genes[150:, :3].sum(axis=1)] * 2))
    best = np.mean(truth[np.less.outer(time[150:], time[150:].clip(max=3))] > 0)
    assert model.score(genes[150:], outcomes[150:]) > best - 0.04


class TrueModel(BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return 0.4 * np.exp(0.8 * X[:, 0])

    def predict_survival(self, X, times):
        return np.exp(-np.outer(self.predict(X), times))


def cohort_whose_sick_drop_out(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(1500, 2))
    time = rng.exponential(1 / TrueModel().predict(rows))
    end = rng.exponential(4 * np.exp(-rows[:, 0]))
    return rows, {"event": time < end, "time": np.minimum(time, end)}


def slope_of_the_true_model(X, y):
    rows = read_study_rows(SynergySurvival(), X, y, X[:, 1], None, None, 2)
    curves = rows.target.predictions_of(TrueModel(), X)
    data = rows.target.calibration_data(curves, rows.labels_with_missing, 2, np.arange(len(X)))
    return calibration_line(data, np.arange(len(X)))[0].mean


def test_the_true_model_has_a_slope_of_one_where_the_sick_drop_out():
    # One cohort's slope has a standard deviation of 0.13.
    slopes = [slope_of_the_true_model(*cohort_whose_sick_drop_out(seed)) for seed in range(20)]
    assert abs(np.mean(slopes) - 1) < 0.08


@pytest.mark.slow
def test_scores_stay_valid_where_the_sick_drop_out():
    rows, outcomes = cohort_whose_sick_drop_out(0)
    options = {
        "cv": 2,
        "scoring": "neg_integrated_brier_score",
        "baselines": {"truth": TrueModel()},
    }
    model = quick(SynergySurvival, cv=2)
    result = compare_privileged(model, rows, outcomes, X_priv=rows[:, 1], random_state=0, **options)
    slope = result.calibration(horizon=2).slopes["truth"]
    assert_allclose(slope.mean, slope_of_the_true_model(rows, outcomes), rtol=1e-3)
    assert result.difference("truth", "standard").high > 0
