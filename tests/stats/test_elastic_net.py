import numpy as np
import pytest

from cohorta.stats.elastic_net import coefficient_path, penalty_grid
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.table.outcome import Outcome


@pytest.mark.parametrize("seed", range(12))
def test_every_point_of_a_path_meets_the_conditions_for_an_optimum(seed):
    rng = np.random.default_rng(seed)
    rows, columns, l1_ratio = rng.choice([30, 150]), rng.choice([4, 40, 160]), rng.choice([0.2, 1.0])
    terms = rng.normal(size=(rows, columns)) + rng.choice([0, 3]) * rng.normal(size=(rows, 1))
    terms[:, 1] = terms[:, 0]
    time = np.ceil(10 * rng.exponential(np.exp(terms[:, 2] - terms[:, 0])))
    sets = RiskSets(Outcome(time, (rng.random(rows) < 0.7).astype(int)), 1, efron=True)
    penalties = penalty_grid(sets, terms, l1_ratio, 8)
    for penalty, coef in zip(penalties, coefficient_path(sets, terms, penalties, l1_ratio, 1e-8), strict=True):
        slope = PartialLikelihood(sets, terms @ coef).martingale @ terms / rows - penalty * (1 - l1_ratio) * coef
        np.testing.assert_allclose(slope[coef != 0], penalty * l1_ratio * np.sign(coef[coef != 0]), rtol=1e-4)
        assert np.abs(slope).max() <= penalty * l1_ratio * (1 + 1e-4)
