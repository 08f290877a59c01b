import numpy as np
import pytest

import cohorta as co
from cohorta.stats.risk_sets import RiskTable, step_values
from cohorta.table.outcome import as_outcome


@pytest.mark.parametrize("censoring", ["right", "entry", "discrete"])
@pytest.mark.parametrize("proportional", [False, True])
def test_the_stated_truth_is_what_the_simulator_draws(censoring, proportional):
    simulation = co.datasets.simulate(40_000, causes=3, censoring=censoring, proportional=proportional, random_state=0)
    everyone, times = co.datasets.simulate(10_000, random_state=1).X, np.array([1.0, 3.0])
    table = RiskTable.of(as_outcome(simulation.y))
    observed = step_values(table.times, table.incidence, times, 0.0)
    np.testing.assert_allclose(observed, simulation.incidence(everyone, times).mean(axis=0), atol=0.012)


def test_the_bundled_table():
    table = co.datasets.gbsg2()
    assert (table.shape, table["cens"].sum()) == ((686, 10), 299)
