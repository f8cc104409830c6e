import sys

import numpy as np
import pytest
from sklearn import config_context

from problems.files import DEFAULT_FOLDER
from sidelearn.synergy import _students
from sidelearn.synergy._learners import trees


@pytest.fixture(autouse=True)
def _seed_global_generator():
    """Estimators with ``random_state=None`` draw from it."""
    np.random.seed(0)


@pytest.fixture(autouse=True)
def _small_forests(request, monkeypatch):
    """Trees take most of a small Synergy fit, and only its accuracy depends on their number."""
    if not request.node.get_closest_marker("full_size"):
        monkeypatch.setattr(_students, "N_TREES", 8)
        monkeypatch.setattr(_students, "N_TREES_ON_SPLITS", 4)
        monkeypatch.setattr(trees, "N_ROUNDS", 30)


@pytest.fixture(params=[False, True], ids=["routing_off", "routing_on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def data_folder():
    if not DEFAULT_FOLDER.is_dir():
        pytest.skip("The benchmark data is absent: set SIDELEARN_DATA to its folder.")
    return DEFAULT_FOLDER


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
