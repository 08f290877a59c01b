from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cohorta.stats.shapley import Game


def bent(x):
    x = np.nan_to_num(x, nan=0.3)
    return np.tanh(x @ np.linspace(1, -0.5, x.shape[1])) + x[:, 0] * x[:, 1] * x[:, -1]


def by_definition(predict, row, background, players):
    values = np.zeros(players.max() + 1)
    orders = list(permutations(range(len(values))))
    for order in orders:
        worth = [predict(np.where(np.isin(players, order[:k]), row, background)).mean() for k in range(len(order) + 1)]
        values[list(order)] += np.diff(worth) / len(orders)
    return values


def test_exact_values_are_the_mean_over_every_order():
    rng, players = np.random.default_rng(0), np.array([0, 1, 1, 2, 3])
    rows, background = rng.normal(size=(2, 5)), rng.normal(size=(6, 5))
    expected = [by_definition(bent, row, background, players) for row in rows]
    assert_allclose(Game(bent, background, players).exact(rows), expected, atol=1e-12)


@given(st.integers(3, 12), st.integers(1, 4), st.integers(0, 1000))
def test_sampled_values_sum_to_the_difference_and_leave_out_unused_columns(columns, orders, seed):
    rng = np.random.default_rng(seed)
    cells = np.where(rng.random((9, columns + 1)) < 0.2, np.nan, rng.integers(3, size=(9, columns + 1)))
    game = Game(lambda x: bent(x[:, :-1]), cells[3:], np.arange(columns + 1))
    values = game.shapley(cells[:4], orders, rng)
    assert_allclose(values.sum(axis=1), game.predict(cells[:4]) - game.predict(cells[3:]).mean(), atol=1e-12)
    assert_allclose(values[:, -1], 0, atol=1e-12)


def test_one_order_is_exact_for_pairs_and_more_orders_converge_for_the_rest():
    rng = np.random.default_rng(1)
    rows, background, pairs = rng.normal(size=(3, 10)), rng.normal(size=(20, 10)), rng.normal(size=(10, 10))
    game = Game(lambda x: np.sum(x @ pairs * x, axis=1), background, np.arange(10))
    assert_allclose(game.shapley(rows, 1, rng), game.exact(rows), atol=1e-9)
    game = Game(bent, background, np.arange(10))
    few, many = (np.std(game.shapley(rows, orders, rng) - game.exact(rows)) for orders in (2, 32))
    assert many < few / 3 < 0.02


def test_sage_of_a_linear_model_is_each_columns_explained_variance():
    rng, coef = np.random.default_rng(2), np.array([2.0, 1.0, 0.0])
    x, background = rng.normal(size=(20_000, 3)), np.array([[1.0] * 3, [-1.0] * 3])
    gains = Game(lambda x: x @ coef, background, np.arange(3)).sage(x, x @ coef + rng.normal(size=len(x)), rng)
    assert gains.mean(axis=0) == pytest.approx(coef**2, abs=0.12)


def test_three_orders_nearly_cancel_the_error_that_a_smooth_link_brings():
    rng = np.random.default_rng(3)
    rows, background = rng.normal(size=(5, 10)), rng.normal(size=(20, 10))
    game = Game(lambda x: np.exp(x @ np.linspace(0.25, -0.1, 10)), background, np.arange(10))
    one, three = (np.std(game.shapley(rows, orders, rng) - game.exact(rows)) for orders in (1, 3))
    assert three < one / 6
