import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cohorta as co
from cohorta import arrays
from cohorta.threads import in_threads


def test_results_keep_their_order_and_the_callers_settings():
    with np.errstate(divide="ignore"):
        assert in_threads(lambda n: 1 / np.float64(n), range(5), 2) == [np.inf, 1, 1 / 2, 1 / 3, 1 / 4]


def test_one_job_starts_no_thread_and_neither_does_a_thread():
    def threads(n_jobs):
        return set(in_threads(lambda _: threading.get_ident(), range(9), n_jobs)) - {threading.get_ident()}

    assert threads(2)
    assert not threads(1)
    assert not any(in_threads(threads, [2] * 4, 2))


def test_an_error_in_any_block_is_raised():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda n: 1 / (n - 7), range(9), 2)


def test_small_blocks_give_the_fit_and_bands_of_one_block(monkeypatch):
    cohort = co.datasets.simulate(400, random_state=0)

    def results():
        model = co.CoxPH().fit(cohort.X, cohort.y)
        return model.summary(), model.predict_survival(cohort.X, [1, 3]), model.predict_interval(cohort.X, [1, 3])

    whole = results()
    monkeypatch.setattr(arrays, "_CELLS_PER_BLOCK", 2**10)
    for found, expected in zip(results(), whole, strict=True):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-12)
