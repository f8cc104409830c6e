"""An encoder of release 0.4 reads later tables as it did, also where a new fit would not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sidelearn import TableEncoder
from sidelearn._legacy.readers import NumberFormat
from sidelearn._storage import new


def stored_in_format_4(cells, **reader_state):
    encoder = TableEncoder(fill=False).fit({"c": cells})
    vars(encoder.readers_[0]).update(reader_state)
    opened = new("TableEncoder")
    state = vars(encoder) | vars(encoder.encoding_) | {"_sidelearn_format": 4}
    del state["encoding_"]
    opened.__setstate__(state)
    return pickle.loads(pickle.dumps(opened))


@pytest.mark.parametrize(
    ("order", "later", "meant"),
    [
        ("ymd", ["21-03-04"], ["2021-03-04"]),
        ("", ["03/04/21", "13.04.2021"], ["2021-04-03", "2021-04-13"]),
        ("mdy", ["01/31/35", "01/31/45"], ["2035-01-31", "1945-01-31"]),
    ],
)
def test_dates(order, later, meant):
    encoder = stored_in_format_4(["2021-01-01", "2021-01-02"], order_=order)
    days = (pd.to_datetime(meant) - pd.Timestamp("2001")).days
    assert_allclose(encoder.transform({"c": later})[:, 0], days)


@pytest.mark.parametrize(
    ("stored", "later", "meant"),
    [
        (("", "mw", 0.0), ["950 MW", "1,250"], [950, 1250]),
        ((".", "", 0.0), ["1,5", "1,250"], [1.5, 1.25]),
        (("", "%", 0.0), [0.25, 0.5], [25, 50]),
        (("", "", 1.0), ["25%"], [0.25]),
    ],
)
def test_numbers(stored, later, meant):
    encoder = stored_in_format_4([2.0, 3.0], format_=NumberFormat(*stored))
    assert_allclose(encoder.transform({"c": later})[:, 0], meant)


def test_codes_and_tags_in_another_case():
    assert_allclose(stored_in_format_4(["CO", "Fe"]).transform({"c": ["Co", "FE"]}), np.eye(2))
    tags = stored_in_format_4([["co"], ["fe"]])
    assert_allclose(tags.transform({"c": [["Co"], ["FE"]]}), np.eye(2))
