import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils import resample

import cohorta as co
from tests.federated.sites import OUTCOME, shuffled
from tests.reference import clinical


@pytest.fixture(scope="module")
def workers():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def test_a_comparison_outlives_a_killed_worker(workers):
    (X, y), models = clinical("gbsg2"), [co.CoxPH(), co.CoxPH(penalty=0.1)]

    def kill_one_at_work():
        for _ in range(60_000):
            for worker in list(workers.scheduler.workers.values()):
                if worker.processing:
                    os.kill(
                        next(own.pid for own in workers.workers.values() if own.worker_address == worker.address),
                        signal.SIGKILL,
                    )
                    return True
            time.sleep(0.002)
        return False

    with ThreadPoolExecutor(1) as pool, co.cluster(workers.scheduler_address):
        killed = pool.submit(kill_one_at_work)
        found = co.compare(X, y, models, random_state=0).scores
    assert killed.result()
    pd.testing.assert_frame_equal(found, co.compare(X, y, models, random_state=0).scores)


def test_searches_bootstraps_and_federated_simulations_run_unchanged(workers):
    X, y = clinical("gbsg2")

    def work():
        search = GridSearchCV(co.CoxPH(), {"penalty": [0.01, 1.0]}, cv=2).fit(X, y)
        scores = co.simulate_federation(shuffled("gbsg2"), co.CoxPH(), scenario=1, **OUTCOME)
        draws = (resample(X, y, random_state=seed) for seed in range(4))
        fits = joblib.Parallel()(joblib.delayed(co.CoxPH().fit)(*rows) for rows in draws)
        effects = [round(fit.summary()["coef"].iloc[0], 10) for fit in fits]
        return search.cv_results_["mean_test_score"].tolist(), effects, scores.round(10).to_dict()

    before = workers.scheduler.n_tasks
    with co.cluster(workers):
        found = work()
    assert workers.scheduler.n_tasks > before + 8
    assert found == work()


def test_a_wrong_address_is_named():
    with pytest.raises(co.InputError, match="No Dask scheduler answers at ftp://127"), co.cluster("ftp://127.0.0.1:1"):
        pass
