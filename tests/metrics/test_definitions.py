import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cohorta as co
from cohorta import metrics
from cohorta.table.outcome import Outcome
from tests.reference import frame

patients = st.lists(st.tuples(st.integers(1, 8), st.integers(0, 2), st.integers(0, 7)), min_size=2, max_size=25)


def by_every_pair(y, risk_at, last=np.inf, weight=lambda time: 1.0):
    agree = total = 0.0
    for i in np.flatnonzero((y.event == 1) & (y.time <= last)):
        risk = risk_at(y.time[i])
        for j in range(len(y)):
            if y.entry is not None and y.entry[j] >= y.time[i]:
                continue
            if y.time[j] > y.time[i] or (y.time[j] == y.time[i] and y.event[j] == 0):
                pair = weight(y.time[i]) ** 2
            elif y.event[j] == 2:
                pair = weight(y.time[i]) * weight(y.time[j])
            else:
                continue
            agree, total = agree + pair * (np.sign(risk[i] - risk[j]) + 1) / 2, total + pair
    assume(total > 0)
    return agree / total


def outcome_of(rows, delayed):
    time, event, entry = np.array(rows).T
    return Outcome(time * 1.0, event, ("1", "2"), entry % time * 1.0 if delayed else None)


@given(patients, st.booleans(), st.integers(0, 99))
def test_harrell_and_antolini_equal_a_count_of_every_pair(rows, delayed, seed):
    y, times = outcome_of(rows, delayed), np.array([2.0, 3.5, 6.0])
    curves = np.random.default_rng(seed).integers(0, 4, (len(y), 3)).cumsum(axis=1) / 10
    expected = by_every_pair(y, lambda time: curves[:, 0])
    assert metrics.concordance(y, curves[:, 0]) == pytest.approx(expected)
    expected = by_every_pair(y, lambda time: curves[:, np.searchsorted(times, time)], last=6)
    assert metrics.antolini_concordance(y, curves, times) == pytest.approx(expected)


@given(patients, st.integers(0, 99))
def test_uno_equals_a_weighted_count_of_every_pair(rows, seed):
    y = outcome_of(rows, delayed=False)
    risk = np.random.default_rng(seed).integers(0, 5, len(y))

    def weight(time):
        earlier = np.unique(y.time[y.time < time])
        return np.prod([1 + ((y.time == t) & (y.event == 0)).sum() / (y.time > t).sum() for t in earlier])

    expected = by_every_pair(y, lambda time: risk, 6, weight)
    assert metrics.uno_concordance(y, risk, 6) == pytest.approx(expected)


def test_brier_by_hand_keeps_a_competing_event_as_a_non_case():
    # G is 1 before time 2 and 3/4 from then, so at 3.5 the weights are 1, 0, 4/3, 4/3 and 4/3.
    y, risk = frame([1, 2, 3, 4, 5], [1, 0, 2, 1, 0]), np.array([0.8, 0.5, 0.3, 0.4, 0.1])
    late, early = (0.04 + 4 / 3 * (0.09 + 0.16 + 0.01)) / 5, (0.04 + 0.25 + 0.09 + 0.16 + 0.01) / 5
    assert metrics.brier_score(y, risk, 3.5) == pytest.approx([late])
    score = metrics.integrated_brier_score(y, np.tile(risk[:, None], 3), [1.25, 1.5, 3.5])
    assert score == pytest.approx((0.25 * early + 2 * (early + late) / 2) / 2.25)


@pytest.mark.parametrize("metric", [metrics.brier_score, metrics.auc])
def test_a_test_patient_followed_past_the_training_rows(metric):
    rng = np.random.default_rng(0)
    training = frame(np.append(rng.uniform(0, 100, 80), 100), np.append(rng.integers(0, 2, 80), 0))
    time, event, risk = rng.uniform(0, 98, 40), np.append(1, rng.integers(0, 2, 39)), rng.random(40)
    long, short = (frame(np.append(last, time[1:]), event) for last in (150, 99))
    for censoring in (training, None):
        assert_allclose(*(metric(y, risk, 50, censoring=censoring) for y in (long, short)), equal_nan=False)
    with pytest.raises(co.InputError, match=r"usable times run from 0 up to.* 100"):
        metric(long, risk, 200, censoring=training)


def test_wrong_predictions_are_refused():
    y = frame([1, 2, 3], [1, 0, 1])
    with pytest.raises(co.InputError, match="like survival"):
        metrics.brier_score(y, [[0.9, 0.5]] * 3, [1, 2])
    with pytest.raises(co.InputError, match="each of 3"):
        metrics.concordance(y, [1, 2])
    with pytest.raises(co.InputError, match="missing"):
        metrics.concordance(y, [1, 2, np.nan])
    with pytest.raises(co.InputError, match="no cause 2"):
        metrics.concordance(y, [1, 2, 3], cause=2)


def test_memory_grows_with_rows_and_not_with_pairs():
    rows, rng = 50_000, np.random.default_rng(0)
    y, risk = frame(rng.exponential(size=rows), rng.integers(0, 3, rows)), rng.random(rows)
    curves = np.outer(risk, [0.5, 1])
    tracemalloc.start()
    results = [metrics.concordance_summary(y, risk, uno=True, horizon=2)["c"], *metrics.auc(y, curves, [1, 2])]
    results.append(metrics.antolini_concordance(y, curves, [1, 2]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(results, 0.5, atol=0.02)
    assert peak < 500 * rows
