import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cohorta as co
from cohorta.auditing.discriminators import placements
from tests.reference import path_of


def mixture(rng, weight, mean, rows=6000):
    return np.where(rng.random((rows, 1)) < weight, mean, -1) + 0.5 * rng.standard_normal((rows, 2))


def test_the_mixture_pair_gives_its_values_by_quadrature():
    rng = np.random.default_rng(0)
    result = co.divergence(mixture(rng, 0.7, 1), mixture(rng, 0.5, 0), random_state=0)
    assert result.js == pytest.approx(0.4221, abs=0.02)
    assert result.kl == pytest.approx(2.830, rel=0.15)
    assert result.js_interval[0] < 0.4221 < result.js_interval[1]
    assert result.js == result.by_discriminator["js"].max()
    assert (list(result.by_discriminator.index), result.too_few_rows) == (["trees", "network"], False)


def test_labels_and_missing_cells_give_the_divergence_of_their_shares():
    rng, p, q = np.random.default_rng(0), np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.3, 0.5])
    real, made = (pd.DataFrame({"stage": rng.choice(["I", "II", None], 4000, p=shares)}) for shares in (p, q))
    result = co.divergence(real, made, discriminator="trees", random_state=0)
    assert result.kl == pytest.approx(p @ np.log(p / q), abs=0.05)
    assert result.js == pytest.approx(sum(s @ np.log2(2 * s / (p + q)) for s in (p, q)) / 2, abs=0.02)


def test_two_halves_of_a_real_table_are_alike_and_a_seed_repeats():
    table = co.read_table(path_of("gbsg2")).sample(frac=1, random_state=0)
    first, second = (co.divergence(table[:343], table[343:], random_state=0) for _ in range(2))
    assert first.js < 0.01
    assert (first.js, first.kl) == (second.js, second.kl)


def test_a_patients_repeated_rows_are_not_mistaken_for_a_difference():
    rng = np.random.default_rng(0)
    real, other = (
        pd.DataFrame(rng.normal(size=(200, 3))).rename_axis("patient_id").reset_index().loc[np.arange(200).repeat(8)]
        for _ in range(2)
    )
    assert co.divergence(real, other, discriminator="trees", random_state=0).js < 0.02


def test_too_few_rows_are_said_to_be_too_few():
    rng = np.random.default_rng(0)
    with pytest.warns(co.CohortaWarning, match="too few rows to tell"):
        result = co.divergence(
            rng.normal(size=(10, 2)), rng.normal(size=(500, 2)), discriminator="trees", random_state=0
        )
    assert (result.too_few_rows, result.rows, "too few" in repr(result)) == (True, 10, True)


def test_placements_average_to_the_auc():
    rng = np.random.default_rng(0)
    scores, positive = rng.integers(5, size=60) * 1.0, rng.random(60) < 0.3
    shares = placements(scores, positive)
    assert [shares[positive].mean(), shares[~positive].mean()] == pytest.approx([roc_auc_score(positive, scores)] * 2)
