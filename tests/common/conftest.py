from pathlib import Path

import pytest

from tests.estimators import TWO_STAGE

FOLDER = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Two stages are two Synergy fits. Here, the quick tests check only their contract."""
    for item in items:
        if item.path.parent != FOLDER or item.path.name == "test_contract.py":
            continue
        if hasattr(item, "callspec") and item.callspec.params.get("cls") in TWO_STAGE:
            item.add_marker(pytest.mark.slow)
