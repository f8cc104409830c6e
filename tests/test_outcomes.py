"""Times to an event are read as people hold them, or refused with the cause."""

from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sidelearn._data.labels import refuse_other_order
from sidelearn._data.outcomes import by_row, is_outcome, read_outcomes, read_times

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
    assert outcomes[2:] == (None, is_in_days)


def test_causes_are_returned_as_they_are():
    assert_array_equal(read(event=[0, 5, 2], time=[3, 4, 5]).event, [0, 5, 2])
    assert_array_equal(read(cause=[1, 2, 2], time=[3, 4, 5]).event, [1, 2, 2])


def test_entry():
    outcomes = read(event=[1, 1, 0, 0], time=[0, 4, 5, None], entry=[0, None, 2, 7])
    assert_array_equal(outcomes.entry, [0, 0, 2, 0])
    assert read(event=[1, 0, 0], time=[3, 4, None], entry=[0, None, 7]).entry is None


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"event": [1, 2, 2]}, 'R\'s coding.*event == 2.*"cause"'),
        ({"event": [1, 0.5, 0]}, "0.5, not as booleans"),
        ({"event": [1, -1, 0]}, "-1, not as booleans"),
        ({"event": ["dead", "no", "no"]}, "'dead', not as booleans"),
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
        {"event": [1, 0, 0], "time": [3, 4, None]},
        np.rec.fromarrays([[True, True, False], [3, 4, np.nan]], names="event,time"),
    ],
)
def test_a_row_without_a_time_is_unlabelled(y):
    assert_array_equal(np.isnan(read_outcomes(y, 3).event), [False, False, True])


def test_series_in_a_dict_are_checked_against_the_index_of_x():
    y = {"event": [1, 0], "time": pd.Series([3, 4], [1, 0])}
    with pytest.raises(ValueError, match="index of y"):
        refuse_other_order(pd.DataFrame({"x": [1, 2]}), **by_row(y))


def test_times_to_predict_at():
    values, is_in_days = read_times(["12 days", "0 days 06:00:00"], "times")
    assert (values.tolist(), is_in_days) == ([12, 0.25], True)
    with pytest.raises(ValueError, match="unit 'year'"):
        read_times("2 years", "times")
