import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, norm

from cohorta.synthesis.codec import STEPS, Codec
from cohorta.synthesis.smoothing import smoothed

RNG = np.random.default_rng(0)


def round_trip(values, patients=None, copies=20):
    codec = Codec.of_numbers(values, np.arange(len(values)) if patients is None else patients, 24)
    codec = smoothed(codec, values, STEPS, 24)
    return codec, codec.decode(np.tile(codec.encode(values), copies), np.random.default_rng(0))


@given(st.lists(st.integers(-3000, 3000) | st.sampled_from([0, 0, 7]), min_size=10, max_size=150), st.integers(0, 3))
def test_any_column_keeps_its_precision_and_hides_its_rare_extremes(whole, decimals):
    values = np.array(whole) / 10**decimals
    codec, drawn = round_trip(values)
    low, high = np.sort(values)[[4, -5]]
    assert low <= drawn.min() <= drawn.max() <= high
    assert (drawn == np.round(drawn, decimals)).all()
    cells = Codec.of_numbers(values, np.arange(len(values)), 24).rows
    assert cells.min() >= 5
    assert cells.sum() > len(values) - 5
    assert codec.rows.sum() == pytest.approx(cells.sum(), rel=0.2)


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(size=3000),
        np.where(RNG.random(3000) < 0.9, 0, RNG.exponential(500, 3000).round()),
        RNG.normal(140, 5, 3000).round(),
        RNG.integers(0, 400, 3000) * 5.0,
        np.append(np.full(9, -0.0), RNG.normal(size=3000)),
    ],
)
def test_the_shape_of_a_column_survives(values):
    drawn = round_trip(values)[1]
    assert ks_2samp(values, drawn, method="asymp").statistic < 0.02
    assert (drawn == 0).mean() == pytest.approx((values == 0).mean(), abs=0.002)
    assert (drawn % 5 == 0).all() == (values % 5 == 0).all()


def test_one_patients_many_rows_count_once():
    values = np.append(np.random.default_rng(0).normal(size=200), np.full(30, 99.0))
    assert round_trip(values, np.minimum(np.arange(230), 200))[1].max() < 3
    assert round_trip(values)[1].max() == 99


def test_no_cell_is_the_exact_value_of_a_few_patients():
    for values in (np.random.default_rng(0).normal(size=200), np.array([0.0] * 50 + [0.37] * 2 + [1.0] * 50)):
        codec, (distinct, rows) = round_trip(values)[0], np.unique(values, return_counts=True)
        assert not np.isin(distinct[rows < 5], [codec.low, codec.high]).any()


def test_a_column_of_four_values_is_only_missing():
    assert np.isnan(round_trip(np.append([1.0, 2, 3, 4], np.full(50, np.nan)))[1]).all()


def test_smoothing_comes_nearer_to_the_truth_than_the_rows_and_keeps_round_numbers():
    rng, ages = np.random.default_rng(1), np.arange(0, 121)
    truth = norm.pdf(ages, 60, 12) * np.where(ages % 5, 1, 4)
    truth /= truth.sum()
    values = rng.choice(ages, 400, p=truth) * 1.0
    drawn = round_trip(values, copies=500)[1]
    raw, smooth = (
        np.abs(np.bincount(own.astype(int), minlength=121) / len(own) - truth).sum() for own in (values, drawn)
    )
    assert smooth < 0.9 * raw
    assert (drawn % 5 == 0).mean() == pytest.approx(0.5, abs=0.06)


def test_smoothing_keeps_a_spike_and_fills_no_gap():
    values = np.concatenate([np.random.default_rng(1).normal(50, 10, 1000).round(), [53.0] * 60, [999.0] * 20])
    drawn = round_trip(values)[1]
    assert [(drawn == 53).mean(), (drawn == 999).mean()] == pytest.approx([(values == 53).mean(), 20 / 1080], rel=0.15)
    assert not ((drawn > 110) & (drawn < 999)).any()


def test_one_patients_many_rows_raise_no_peak():
    values = np.append(np.random.default_rng(1).integers(0, 400, 200), np.full(40, 201)) * 1.0
    codec = round_trip(values, np.minimum(np.arange(240), 200))[0]
    assert codec.rows[codec.low == 201] < 1.5 * codec.rows[codec.low == 199]


def test_a_float32_stays_one_and_has_the_token_of_its_decimal():
    values = np.random.default_rng(1).normal(3, 0.5, 500).round(1)
    single = values.astype(np.float32).astype(float)
    codec, drawn = round_trip(single)
    assert (drawn == drawn.astype(np.float32)).all()
    np.testing.assert_array_equal(codec.encode(single), codec.encode(values))
