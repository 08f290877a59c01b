import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from cohorta.likelihood.censored import Mixture, Observation, log_likelihood
from cohorta.likelihood.columns import ColumnHeads
from cohorta.likelihood.distributions import FAMILIES, TimeDistribution

LAWS = {
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "exponential": lambda shape, scale: stats.expon(scale=scale),
    "lognormal": lambda shape, scale: stats.lognorm(1 / shape, scale=scale),
    "loglogistic": lambda shape, scale: stats.fisk(shape, scale=scale),
}
WEIGHT = np.array([[0.1, 0.3], [0.4, 0.2]])
SHAPE, SCALE = np.array([[0.7, 2.0], [1.3, 3.0]]), np.array([[1.0, 2.5], [0.6, 4.0]])


def mixture(name, weight=WEIGHT, shape=SHAPE, scale=SCALE):
    fields = {"log_scale": jnp.log(scale), "log_shape": jnp.log(shape)}
    family = FAMILIES[name]
    return Mixture(jnp.log(weight), (family(**{key: fields[key] for key in family.parameters()}),))


def seen(time, event, upper=None, entry=None):
    return jax.tree.map(jnp.asarray, Observation(time, event, upper, entry))


@pytest.mark.parametrize("name", FAMILIES)
def test_every_kind_of_censoring_against_scipy(name):
    law = LAWS[name](SHAPE, SCALE)

    def survival(time):
        return (WEIGHT * law.sf(time)).sum()

    def incidence(time):
        return (WEIGHT * law.cdf(time))[1].sum()

    density = (WEIGHT * law.pdf(1.5))[1].sum()
    with jax.enable_x64(True):
        for observation, expected in [
            (seen(1.5, 0), survival(1.5)),
            (seen(0.0, 0), 1.0),
            (seen(1.5, 2), density),
            (seen(1.5, 2, upper=1.5), density),
            (seen(0.0, 2, upper=1.5), incidence(1.5)),
            (seen(1.0, 2, upper=1.5), incidence(1.5) - incidence(1.0)),
            (seen(1.5, 2, entry=0.5), density / survival(0.5)),
            (seen(1.5, 0, upper=1.5, entry=0.0), survival(1.5)),
        ]:
            assert float(log_likelihood(mixture(name), observation)) == pytest.approx(np.log(expected), abs=1e-9)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_are_finite_far_in_both_tails(name):
    slope = jax.jit(jax.value_and_grad(log_likelihood))
    times = [(0.0, 1e-6), (1e-6, 1e-6), (1e6, 1e6), (1e6, 2e6), (0.0, 1e6)]
    for (time, upper), event, shape in itertools.product(times, (0, 1), (0.05, 20.0)):
        model = mixture(name, shape=np.full((2, 2), shape))
        value, gradient = slope(model, seen(time, event, upper if event else time, time / 2))
        assert all(np.isfinite(part).all() for part in (value, *jax.tree.leaves(gradient)))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_default_hazard_equals_the_closed_form(name):
    part, time = mixture(name).families[0], jnp.asarray(1.5)
    np.testing.assert_allclose(TimeDistribution.log_hazard(part, time), part.log_hazard(time), atol=1e-5)


def test_column_heads_against_scipy_with_missing_cells_left_out():
    heads = ColumnHeads.of(np.arange(5) == 0, np.arange(5) == 1, np.array([-1, -1, 2, 2, 2]), 6)
    output = jnp.array([[0.5, 1.0, 0.1, 0.2, 0.3, 9.0]] * 2)
    value = jnp.array([[1.5, -0.4, -0.3, 0.7, -0.4, 0.0], [0.0, 0.6, 0.0, 0.0, 0.0, 0.0]])
    observed = jnp.array([[True] * 6, [False, True, False, False, False, True]])
    first = stats.norm.logpdf(1.5, 0.5) - np.log1p(np.e) + 0.2 - np.log(np.exp([0.1, 0.2, 0.3]).sum())
    assert float(heads.log_likelihood(output, value, observed)) == pytest.approx(first - np.log1p(1 / np.e), rel=1e-5)
