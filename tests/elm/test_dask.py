import os

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_approximation import RBFSampler
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sidelearn import (
    ELMClassifier,
    ELMRegressor,
    KTLUPIClassifier,
    SKTLUPIClassifier,
    SynergyClassifier,
)
from sidelearn.model_selection import compare_privileged
from tests.estimators import quick
from tests.helpers import make_problem

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dask")]
X, X_priv, y = make_problem(5000, 3)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_classifier_on_an_array_matches_the_local_fit(client):
    labels, weights = np.array(["a", "b", "c"])[y], np.arange(5000) % 3 / 2
    weights[:30] = 0
    lazy = da.from_array(X, chunks=((30, 0, 2470, 2500), (3, 1)))
    options = {"class_weight": "balanced", "random_state": 0}
    local = ELMClassifier(80, **options).fit(X, labels, weights)
    model = ELMClassifier(80, **options).fit(
        lazy, da.from_array(labels, 999), da.from_array(weights)
    )
    assert model.best_params_ == pytest.approx(local.best_params_)
    assert isinstance(model.predict(lazy), da.Array)
    assert_array_equal(model.predict(lazy).compute(), local.predict(X))
    assert_allclose(model.predict_proba(lazy).compute(), local.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("layer", [None, RBFSampler(n_components=30)])
def test_regressor_on_a_dataframe_matches_the_local_fit(client, layer):
    table = dd.from_pandas(
        FRAME.assign(target=X_priv[:, 0], part=np.arange(5000) // 1000), npartitions=5
    )
    table, kept = table[table["part"] != 1], np.r_[:1000, 2000:5000]
    lazy = table[list("abcd")]
    local = ELMRegressor(80, hidden_layer=layer, random_state=0).fit(
        FRAME.iloc[kept], X_priv[kept, 0]
    )
    model = ELMRegressor(80, hidden_layer=layer, random_state=0).fit(lazy, table["target"])
    assert_allclose(model.predict(lazy).compute(), local.predict(FRAME.iloc[kept]), atol=1e-6)
    assert model.score(lazy, table["target"]) == pytest.approx(
        local.score(FRAME.iloc[kept], X_priv[kept, 0])
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[list("dcba")])


def test_rows_are_read_on_the_workers_and_predictions_wait(client, tmp_path):
    here = os.getpid()

    def read(block):
        assert os.getpid() != here
        (tmp_path / "read").touch()
        return block

    lazy = da.from_array(X, (1000, 4)).map_blocks(read, meta=X[:0])
    model = ELMRegressor(20).fit(lazy, y)
    assert len(model._summary_.sample.X) == 2000
    (tmp_path / "read").unlink()
    model.predict(lazy)
    assert not (tmp_path / "read").exists()


def test_nan_in_a_block_is_an_error(client):
    with pytest.raises(ValueError, match="NaN"):
        ELMRegressor(20).fit(da.from_array(np.where(X.max() == X, np.nan, X), 1000), y)


def test_folds_and_comparisons_on_the_joblib_back_end(client):
    data, priv = (X[:60], y[:60]), X_priv[:60]

    def run(n_jobs):
        skt = quick(SKTLUPIClassifier, n_jobs=n_jobs).fit(*data, X_priv=priv)
        result = compare_privileged(
            quick(KTLUPIClassifier), *data, X_priv=priv, cv=2, n_jobs=n_jobs, random_state=0
        )
        return np.append(skt.predict_proba(X[:20]), list(result.scores.values()))

    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_done()
    with joblib.parallel_config(backend="dask"):
        remote = run(2)
    assert tasks_done() > before
    assert_allclose(remote, run(None))


def test_fit_survives_a_killed_worker(client, tmp_path):
    def read(block, block_id=None):
        if block_id[0] == 3:
            with open(tmp_path / "reads", "a") as log:
                log.write(".")
            if (tmp_path / "reads").read_text() == "...":  # the third pass takes the sums
                os._exit(1)
        return block

    lazy = da.from_array(X, (1000, 4)).map_blocks(read, meta=X[:0])
    model = ELMClassifier(80, random_state=0).fit(lazy, y)
    assert len((tmp_path / "reads").read_text()) > 3
    assert_allclose(model.coef_, ELMClassifier(80, random_state=0).fit(X, y).coef_, atol=1e-6)
    client.wait_for_workers(2)


class Counted(float):
    """A cell that logs each time that it is pickled."""

    def __reduce__(self):
        with open(self.path, "a") as log:
            log.write(".")
        return float, (float(self),)


def study(n_jobs, table, extras=None):
    labels = np.where(np.arange(80) < 60, y[:80], np.nan)
    model = quick(SynergyClassifier, extra_estimators=extras)
    options = {"X_priv": X_priv[:80], "cv": 2, "n_jobs": n_jobs, "random_state": 0}
    scores = compare_privileged(model, table, labels, **options).scores
    model.set_params(n_jobs=n_jobs).fit(table, labels, X_priv=X_priv[:80])
    return np.append(model.predict_proba(X[:20]), list(scores.values()))


@pytest.mark.full_size
def test_synergy_and_a_comparison_equal_the_serial_ones_and_send_the_table_once(client, tmp_path):
    table = X[:80].astype(object)
    table[0, 0] = Counted(X[0, 0])
    Counted.path = tmp_path / "sent"
    with joblib.parallel_config(backend="dask"):
        remote = study(2, table)
    assert_allclose(remote, study(None, X[:80]), atol=1e-9)
    assert len(Counted.path.read_text()) == 2  # for 8 tasks of each


@pytest.mark.full_size
def test_synergy_and_a_comparison_survive_killed_workers(client, tmp_path):
    home = os.getpid()

    def pass_or_die(rows):
        # Once within the comparison, and once in a split of the last fit, which has more rows.
        flag = tmp_path / str(len(rows) > 35)
        if os.getpid() != home and not flag.exists():
            flag.touch()
            os._exit(1)
        return rows

    extras = [("mortal", make_pipeline(FunctionTransformer(pass_or_die), GaussianNB()))]
    with joblib.parallel_config(backend="dask"):
        remote = study(2, X[:80], extras)
    assert len(list(tmp_path.iterdir())) == 2
    assert_allclose(remote, study(None, X[:80], extras), atol=1e-9)
    client.wait_for_workers(2)
