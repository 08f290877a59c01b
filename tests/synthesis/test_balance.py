import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import cohorta as co
from cohorta.synthesis.balance import SURPLUS, balanced_rows


def balanced(rows, rng):
    """Two normal columns that correlate at 0.6, a label with shares 0.7, 0.2 and 0.1, and a column 30% empty."""
    size = rows * SURPLUS
    x, noise, gappy = rng.normal(size=(3, size))
    label = rng.choice([0.0, 1, 2], size, p=[0.7, 0.2, 0.1])
    pool = np.array([x, 0.6 * x + 0.8 * noise, label, np.where(rng.random(size) < 0.3, np.nan, gappy)])
    chosen = balanced_rows(zip(pool, [True, True, False, True], strict=True))
    assert len(set(chosen)) == len(chosen) == rows
    return pool[:, chosen]


def test_estimates_are_unbiased_with_a_third_of_the_variance_of_independent_rows():
    rng, rows = np.random.default_rng(0), 200
    samples = (balanced(rows, rng) for _ in range(300))
    found = [
        np.mean([x, x * y, label == 2, np.isnan(gappy), x * (label == 1)], axis=1) for x, y, label, gappy in samples
    ]
    truth, variance = np.array([0, 0.6, 0.1, 0.3, 0]), np.array([1, 1 + 0.6**2, 0.1 * 0.9, 0.3 * 0.7, 0.2]) / rows
    assert (np.abs(np.mean(found, axis=0) - truth) < 3 * np.std(found, axis=0) / 300**0.5).all()
    # The rows are chosen from four times as many, whose own error remains.
    np.testing.assert_allclose(np.var(found, axis=0) / variance, 0.33, atol=0.13)


@pytest.mark.parametrize("rows", [1, 3])
def test_even_the_smallest_sample_has_the_true_distribution_and_not_its_typical_rows(rows):
    rng = np.random.default_rng(0)
    x, _, label, _ = np.transpose([balanced(rows, rng)[:, -1] for _ in range(1000)])
    assert kstest(x, "norm").pvalue > 0.01
    assert (x.var(), np.mean(label == 2)) == pytest.approx((1, 0.1), rel=0.25)


def test_a_generators_samples_vary_less_unless_it_is_told_to_draw_independent_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ward": rng.choice(["a", "b"], 600), "treated": rng.random(600) < 0.5})
    table = table.assign(time=rng.exponential(100, 600).round(1), event=rng.integers(0, 2, 600))
    model = co.VAEBGM(time="time", event="event", max_epochs=2, random_state=0).fit(table)

    def variance(conditions):
        shares = [model.sample(100, conditions)[["treated", "event"]].mean() for _ in range(60)]
        return np.var(shares, axis=0).mean() / (0.25 / 100)

    assert max(variance(None), variance({"ward": "a"})) < 0.4
    model.set_params(balanced=False)
    assert variance(None) == pytest.approx(1, abs=0.3)
