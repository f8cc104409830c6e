"""Times to an event are read as people hold them, or refused with the cause."""

from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sidelearn._validation.labels import refuse_other_order
from sidelearn._validation.outcomes import indexed_part, is_outcome, read_outcomes, read_times

EVENT, TIME = [1, 0, 1, np.nan], [1.5, 2, 12, np.nan]
DURATIONS = pd.to_timedelta(TIME, unit="D")


def read(**columns):
    return read_outcomes(columns, len(columns["time"]))


@pytest.mark.parametrize(
    ("y", "is_in_days"),
    [
        (pd.DataFrame({" Duration": TIME, "EVENT ": EVENT}), False),
        (pl.DataFrame({"Cause": ["1", "0", "1", None], "time": ["1,5", "2", "12", "N/A"]}), False),
        ({"event": ["Yes", "no", "TRUE", "n/a"], "time": ["1.5 mo", "2 mo", "12 mo", ""]}, False),
        (np.rec.fromarrays([TIME, [1, 0, 1, 0], [0] * 4], names="Time,event,entry"), False),
        (np.rec.fromarrays([[True, False, True, False], TIME], names="died,years"), False),
        (np.rec.fromarrays([TIME, [1, 0, 1, 0]], names="time,died"), False),
        ({"status": ["Y", "N", "y", ""], "time": TIME}, False),
        ({"event": pd.array(EVENT, "boolean"), "time": DURATIONS}, True),
        ({"event": EVENT, "time": DURATIONS.to_numpy()}, True),
        (pd.read_csv(StringIO(pd.DataFrame({"event": EVENT, "time": DURATIONS}).to_csv()),
                     index_col=0), True),
    ],
)  # fmt: skip
def test_forms(y, is_in_days):
    assert is_outcome(y)
    outcomes = read_outcomes(y, 4)
    assert_array_equal(outcomes[:2], [TIME, EVENT])
    assert not outcomes.entry.any()
    assert outcomes.is_in_days == is_in_days


@pytest.mark.parametrize(
    ("columns", "causes", "positions"),
    [
        ({"event": [0, 5, 2]}, [2, 5], [0, 2, 1]),
        ({"event": [1, 1, 1]}, [1], [1, 1, 1]),
        ({"cause": [1, 2, 2]}, [1, 2], [1, 2, 2]),
        ({"event": ["censored", "2", "1"]}, [1, 2], [0, 2, 1]),
        ({"event": ["relapse", "CENSORED ", "death"]}, ["death", "relapse"], [2, 0, 1]),
        ({"event": ["Death", "death", "death", "no event"]}, ["death"], [1, 1, 1, 0]),
        ({"event": [0, "relapse", "death"]}, ["death", "relapse"], [0, 2, 1]),
        ({"status": ["Alive", "Dead", "Alive"]}, ["Dead"], [0, 1, 0]),
        ({"event": ["censored", "not censored"]}, ["not censored"], [0, 1]),
        ({"cause": pd.Categorical(["N", "none", "Y2"])}, ["N", "Y2"], [1, 0, 2]),
        ({"event": pl.Series(["b", "censored", "a"], dtype=pl.Categorical)}, ["a", "b"], [2, 0, 1]),
        # A boolean beside the cause determines whatever else is in doubt.
        ({"event": [0, 0, 1], "cause": ["alive", "moved", "dead"]}, ["dead"], [0, 0, 1]),
        ({"event": [1, 1, 0], "cause": ["won", "lost", None]}, ["lost", "won"], [2, 1, 0]),
        ({"event": [True, True], "cause": ["wear", "shock"]}, ["shock", "wear"], [2, 1]),
        ({"event": [False, True, True], "cause": [1, 2, 3]}, [2, 3], [0, 1, 2]),
    ],
)
def test_causes(columns, causes, positions):
    outcomes = read(time=3 + np.arange(len(positions)), **columns)
    assert outcomes.causes.tolist() == causes
    assert_array_equal(outcomes.event, positions)


@pytest.mark.parametrize("names", [["alive", "dead", "moved"], ["relapse", "death", "death"]])
def test_the_heading_cause_does_not_say_which_name_is_censored(names):
    with pytest.raises(ValueError, match="one of them means censored"):
        read(cause=names, time=[3, 4, 5])


def test_the_heading_cause_lifts_the_doubt_about_swapped_columns():
    assert len(read(cause=np.arange(30), time=np.arange(30) % 3).causes) == 29


def test_test_rows_without_a_0_are_read_only_if_the_fit_has_all_their_causes():
    y = {"event": [1, 2, 2], "time": [3, 4, 5]}
    assert_array_equal(read_outcomes(y, 3, fitted_causes=np.array([1, 2, 3])).event, [1, 2, 2])
    with pytest.raises(ValueError, match="and no 0"):
        read_outcomes(y, 3, fitted_causes=np.array([1]))


@pytest.mark.parametrize(
    ("names", "message"),
    [("censored,time", "may mean censored or an event"), ("entry,time", "has the columns")],
)
def test_two_fields_are_not_read_against_their_names(names, message):
    with pytest.raises(ValueError, match=message):
        read_outcomes(np.rec.fromarrays([[1, 0, 1], [3, 4, 5]], names=names), 3)


def test_entry():
    entry = np.array([0, 0, 2, 7.0])
    outcomes = read(event=[1, 1, 0, None], time=[0, 4, 5, None], entry=entry)
    assert_array_equal(outcomes.entry, [0, 0, 2, 0])
    assert_array_equal(entry, [0, 0, 2, 7])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"event": [1, 2, 2]}, 'R\'s coding.*event == 2.*"cause"'),
        ({"event": [1, 0.5, 0]}, "0.5, which is no code"),
        ({"event": [1, -1, 0]}, "-1, which is no code"),
        ({"event": [1, 2, 3]}, "1, 2, 3, and no 0.*censored.*competing"),
        ({"event": ["2", "7", "7"]}, "2, 7, and no 0"),
        ({"event": [0, 2, 1], "time": [None, 4, 5]}, "1, 2, and no 0"),
        ({"event": ["active", "left", "left"]}, "one of them means censored, or no row is"),
        ({"event": ["alive", "dead", "moved"]}, "one of them means censored"),
        ({"event": ["alive"] * 3}, "one of them means censored"),
        ({"event": ["censored", "dead", "Alive"]}, "'Alive', 'censored', each of which"),
        ({"event": ["censored", "dead", "lost to follow-up"]}, "each of which may mean censored"),
        ({"event": ["censored", "dead", "unknown"]}, "each of which may mean censored"),
        ({"event": [0, 1, "none"]}, "each of which may mean censored"),
        ({"event": ["no", "yes", "maybe"]}, "mixes codes and names"),
        ({"event": ["censored", "CO", "Co"]}, "'CO' and 'Co'.*spell them alike"),
        ({"event": ["relapse", None, "death"]}, "no event in row 1"),
        ({"cause": ["relapse", None, None]}, "row 2, but 'cause' gives it no cause"),
        ({"cause": [1, 0, 0]}, "row 2, but 'cause' gives it no cause"),
        ({"event": [1, 0, 2], "cause": [1, 0, 2]}, "must be True for an event"),
        ({"event": [30, 41, 5], "time": [1, 0, 1]}, "swapped"),
        ({"event": [1, 0, 0], "time": [3, 4, None]}, "censored row the time"),
        ({"event": [2, 1, 2], "time": [3, None, 5]}, "censored row the time"),
        ({"event": ["dead", "alive", "Alive"], "time": [3, 4, None]}, "censored row the time"),
        ({"entry": [0, None, 2]}, "no entry in row 1.*write 0.*unknown"),
        ({"entry": ["1 week"] * 3}, "differ in unit"),
        ({"event": ["yes", "N/A", "no"]}, "no event in row 1"),
        ({"event": [3.5, 4, 5], "time": ["yes", "no", "no"]}, "swapped"),
        ({"event": np.arange(30), "time": np.arange(30) % 3}, "swapped"),
        ({"time": [3, None, 5]}, "censored row the time.*event missing too"),
        ({"time": ["3 weeks", "4 months", "5 weeks"]}, "mixes units"),
        ({"time": ["-1 days +23:00:00", "2 days", "3 days"]}, "negative"),
        ({"duration": [3, 4, 5]}, "has the columns"),
        ({"entry": [0, -1, 0]}, "entry in y is negative"),
        ({"entry": [0, 4, 0]}, "entry in row 1"),
        ({"entry": pd.to_timedelta([1, 1, 1], unit="D")}, "differ in unit"),
        ({"entry": ["1 week"] * 3, "time": ["3 years"] * 3}, "differ in unit"),
        ({"event": pd.Series([1, 0, 1], [2, 1, 0]), "time": pd.Series([3, 4, 5])}, "index"),
    ],
)
def test_refusals(columns, message):
    with pytest.raises(ValueError, match=message):
        read(**{"event": [1, 0, 1], "time": [3, 4, 5]} | columns)


@pytest.mark.parametrize(
    "y",
    [
        {"event": [1, 1, None], "time": [3, 4, None]},
        {"event": [1, 1, 1], "time": [3, 4, None]},
        {"event": [1, 0, -1], "time": [3, 4, None]},
        {"event": ["dead", "censored", ""], "time": [3, 4, None]},
        np.rec.fromarrays([[True, True, False], [3, 4, np.nan]], names="event,time"),
    ],
)
def test_a_row_without_a_time_is_unlabelled(y):
    assert_array_equal(np.isnan(read_outcomes(y, 3).event), [False, False, True])


def test_series_in_a_dict_are_checked_against_the_index_of_x():
    y = {"event": [1, 0], "time": pd.Series([3, 4], [1, 0])}
    with pytest.raises(ValueError, match="index of y"):
        refuse_other_order(pd.DataFrame({"x": [1, 2]}), y=indexed_part(y))


def test_times_to_predict_at():
    values, is_in_days = read_times(["12 days", "0 days 06:00:00"], "times")
    assert (values.tolist(), is_in_days) == ([12, 0.25], True)
    with pytest.raises(ValueError, match="unit 'year'"):
        read_times("2 years", "times")
