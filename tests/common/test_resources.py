"""Memory, imports and interruption."""

import signal
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.datasets import make_blobs

from sidelearn import ELMClassifier, KTLUPIRegressor, SKTLUPIClassifier, TELMClassifier, TunedSVC
from tests.estimators import answers, fit, quick
from tests.helpers import make_problem


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize("cls", [TunedSVC, SKTLUPIClassifier, KTLUPIRegressor])
def test_kernel_models_predict_within_working_memory(cls):
    X, _, y = make_problem(20_000)
    model = fit(quick(cls), X[:400], np.random.default_rng(0).permutation(y[:400]))
    expected = answers(model, X)
    with config_context(working_memory=0.1):
        assert peak_megabytes(lambda: answers(model, X)) < 8  # the whole kernel is over 40
        assert_allclose(answers(model, X), expected)


def test_many_classes_predict_within_working_memory():
    X, y = make_blobs(120, 5, centers=40, random_state=0)
    model, rows = TunedSVC(4, gamma=0.2, cv=2).fit(X, y), np.resize(X, (5000, 5))
    with config_context(working_memory=4):
        assert peak_megabytes(lambda: model.predict(rows)) < 12  # all pairs' decisions take 30


def test_elm_never_holds_the_hidden_features_of_all_rows(tmp_path):
    X, _, y = make_problem(200_000)
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_megabytes(lambda: ELMClassifier(200).fit(X, y).predict(X)) < 100  # they take 305


def test_telm_holds_no_matrix_of_rows_by_rows():
    X, _, y = make_problem(12_000)
    model = TELMClassifier(50, random_state=0)
    few = np.where(np.arange(12_000) < 200, y, -1)
    model.fit(X[:400], few[:400])  # loads the compiled code, which is not the fit's memory

    assert peak_megabytes(lambda: model.fit(X, few)) < 100
    assert model.score(X, y) > 0.95


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_jobs_that_cannot_fit_are_refused_under_a_memory_cap():
    output, _ = python("""
        import resource
        import numpy as np
        import sidelearn
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
        X = np.random.default_rng(0).normal(size=(300_000, 2))
        y = np.arange(len(X)) % 3
        for fit in [
            lambda: sidelearn.SVMPlusClassifier().fit(X[:30_000], y[:30_000], X_priv=X[:30_000]),
            lambda: sidelearn.TSVMClassifier().fit(X[:30_000], y[:30_000] - 1),
            lambda: sidelearn.TELMClassifier(10_000).fit(X, y - 1),
            lambda: sidelearn.ELMClassifier(30_000).fit(X, y),
        ]:
            try:
                fit()
            except MemoryError as error:
                print(error)
    """).communicate()
    remedies = ["KTLUPIClassifier", "TELMClassifier", "sample of the unlabelled", "n_hidden"]
    for line, remedy in zip(output.splitlines(), remedies, strict=True):
        assert "GiB" in line
        assert remedy in line


def test_import_loads_no_compiler_and_no_extra():
    code = (
        "import sys, sidelearn; print({'numba', 'matplotlib', 'dask', 'tqdm'} & set(sys.modules))"
    )
    assert python(code).communicate()[0].strip() == "set()"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_script_that_is_inside_libsvm():
    process = python("""
        import signal
        import numpy as np
        from sklearn.svm import SVC
        from sidelearn import TunedSVC
        signal.signal(signal.SIGINT, signal.default_int_handler)
        fit = SVC.fit
        SVC.fit = lambda *args: print("refitting", flush=True) or fit(*args)
        X = np.random.default_rng(0).normal(size=(300_000, 20))  # hours of work
        TunedSVC(1, gamma=0.1).fit(X, np.arange(len(X)) % 2)
    """)
    try:
        assert process.stdout.readline() == "refitting\n"
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()
