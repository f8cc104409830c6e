"""Parallel jobs, progress bars and the cache of compiled code."""

import runpy
import sys
import time
import warnings

import joblib
import numba
import pytest

from sidelearn import KTLUPIClassifier, KTLUPIRegressor, SKTLUPIClassifier, SKTLUPIRegressor
from sidelearn._runtime import parallel_map
from sidelearn._solvers.compiled import jit
from sidelearn.model_selection import compare_privileged
from tests.estimators import quick
from tests.helpers import make_problem

X, X_priv, y = make_problem(60)


def test_no_warning_filter_is_set_while_scorers_and_arms_run():
    """Threads would leave such a filter behind."""
    before, seen = list(warnings.filters), []

    def scorer(model, rows, labels):
        seen.extend(rule[2] for rule in warnings.filters if rule[0] == "ignore")
        seen.append(None)
        return 0.0

    for cls in (KTLUPIClassifier, KTLUPIRegressor):
        compare_privileged(quick(cls, scoring=scorer), X, y, X_priv=X_priv, cv=2)
    assert set(seen) == {None} | {rule[2] for rule in before if rule[0] == "ignore"}
    with joblib.parallel_config(backend="threading"):
        quick(SKTLUPIClassifier, scoring="precision", n_jobs=2).fit(X, y, X_priv=X_priv)
    assert warnings.filters == before


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_progress_bar_under_other_back_ends(backend, n_jobs, capsys):
    with joblib.parallel_config(backend=backend):
        quick(SKTLUPIRegressor, n_jobs=n_jobs, verbose=1).fit(X, y, X_priv=X_priv)
    assert "5/5" in capsys.readouterr().err


def test_progress_bar_moves_while_tasks_run(capsys):
    def bar_so_far():
        time.sleep(0.15)  # the bar is drawn at most ten times a second
        return capsys.readouterr().err

    seen = parallel_map(bar_so_far, [()] * 3, n_jobs=1, verbose=1, label="Waiting")
    assert "2/3" in seen[2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE")
@pytest.mark.parametrize("disk", ["free", "full", "unwritable"])
def test_code_is_compiled_on_any_disk_and_cached_where_it_can_be(disk, tmp_path, monkeypatch):
    import resource

    source = tmp_path / "loops.py"
    source.write_text("def double(x):\n    return 2 * x\n")
    double = runpy.run_path(str(source))["double"]
    double.__module__ = __name__
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    if disk == "unwritable":  # files stand where the folders would be, which stops root too
        (tmp_path / "__pycache__").touch()
        monkeypatch.setenv("XDG_CACHE_HOME", str(source))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        if disk == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        result = jit(double)(2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == 4
    assert bool(list(tmp_path.rglob("*.nbc"))) == (disk == "free")
