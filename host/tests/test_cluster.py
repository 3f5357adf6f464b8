"""The searches on a real Dask cluster of local processes. Monte Carlo's test is with those of design."""

import joblib
import numpy as np
import pytest
from distributed import Client, get_task_stream
from scipy.signal import lfilter

import rigloop


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


def on(cluster, call):
    with get_task_stream(cluster) as tasks, joblib.parallel_config("dask", n_jobs=-1):
        result = call()
    assert len({task["worker"] for task in tasks.data}) == 2
    return result


def test_auto_gives_the_same_model_under_a_budget_that_cuts_it_short(cluster, monkeypatch):
    monkeypatch.setattr("rigloop.tasks.fit.PARALLEL_BUDGET_S", 0)
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 320), 10)
    log = {"u": u, "y": np.tanh(lfilter([0, 0.5], [1, -0.7], u)) + rng.normal(0, 0.01, len(u))}
    with joblib.parallel_config("sequential"):
        here = rigloop.fit(log, "u", "y", budget=2)
    there = on(cluster, lambda: rigloop.fit(log, "u", "y", budget=2))
    assert there.info["ranking"] == here.info["ranking"]
    assert (there.graph.parameter_values == here.graph.parameter_values).all()


def test_tune_searches_on_the_workers(cluster, tmp_path):
    rigloop.init(tmp_path, "dc-motor")
    assert on(cluster, lambda: rigloop.tune(tmp_path, "sim:native")).trial.passed
