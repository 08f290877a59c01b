import numpy as np
import pytest

from cohorta.arrays import cached_blocks, places_in, products_of


@pytest.mark.parametrize("side", ["left", "right"])
def test_many_places_equal_numpys(side):
    rng = np.random.default_rng(0)
    ordered, values = np.sort(rng.integers(0, 900, 3000)), rng.integers(-5, 905, 4000)
    np.testing.assert_array_equal(places_in(ordered, values, side), np.searchsorted(ordered, values, side))


def test_products_over_blocks_equal_those_of_the_whole():
    values = np.random.default_rng(0).normal(size=(5000, 40))
    blocks = [values[rows] for rows in cached_blocks(*values.shape)]
    assert len(blocks) > 1
    np.testing.assert_allclose(products_of(blocks), values.T @ values)
