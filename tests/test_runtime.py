"""Parallel jobs, progress bars and the cache of compiled code."""

import warnings

import joblib
from numba.core.caching import FunctionCache

from sidelearn import KTLUPIClassifier, KTLUPIRegressor, SKTLUPIClassifier, SKTLUPIRegressor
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


def test_progress_bar_under_multiprocessing(capsys):
    with joblib.parallel_config(backend="multiprocessing"):
        quick(SKTLUPIRegressor, n_jobs=2, verbose=1).fit(X, y, X_priv=X_priv)
    assert "5/5" in capsys.readouterr().err


def test_a_full_disk_under_the_compiler_cache_is_no_error(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    def double(x):
        return 2 * x

    monkeypatch.setattr(FunctionCache, "save_overload", full)
    assert jit(double)(2) == 4
