import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cohorta as co
from cohorta.neural.layers import Architecture, Linear
from cohorta.neural.noise import Noise, noise_pool
from cohorta.neural.steps import Network
from cohorta.neural.training import Member, Schedule, train


class Regression(Network):
    line: Linear

    def errors(self, rows):
        return (self.line(rows["x"])[:, 0] - rows["y"]) ** 2

    def loss(self, rows, noise):
        return self.errors(rows).mean()

    def validation_loss(self, rows, counted):
        return jnp.where(counted, self.errors(rows), 0).sum()


def fit(y, threads=1):
    members = [
        Member(Regression(Linear.new(2, 1, np.random.default_rng(i))), np.arange(700), np.arange(700, 1000))
        for i in range(2)
    ]
    data = {"x": X, "y": y.astype(np.float32)}
    return train(members, data, Schedule(0.02, 0.0, 50, 200, 5, True), np.random.default_rng(0), threads)


X = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
TRUTH = X @ [2.0, -1.0] + 0.5


def test_the_loop_finds_the_least_squares_line_on_any_number_of_threads():
    alone, together = fit(TRUTH), fit(TRUTH, threads=2)
    np.testing.assert_allclose(alone[0].network.line.weight[:, 0], [2, -1], atol=0.01)
    np.testing.assert_array_equal(alone[1].network.line.weight, together[1].network.line.weight)


def test_validation_rows_only_stop_training_and_the_best_epoch_is_kept():
    y = np.where(np.arange(1000) < 700, TRUTH, TRUTH / 2)
    trained = fit(y)[0]
    kept = np.mean((X[700:] @ trained.network.line.weight[:, 0] + trained.network.line.bias - y[700:]) ** 2)
    assert kept == pytest.approx(trained.losses[:, 1].min(), rel=1e-4)
    assert kept < trained.losses[-1, 1]
    np.testing.assert_array_equal(trained.losses[:3, 0], fit(TRUTH)[0].losses[:3, 0])


def test_a_loss_that_is_never_finite_is_an_error():
    with pytest.raises(co.FitError):
        fit(np.full(1000, np.nan))


def test_the_hand_written_gradient_equals_the_automatic_one():
    network = Architecture([5], "silu", 0.0, skip=False).build(2, 3, np.random.default_rng(0))

    def plain(network, x):
        first, last = network.layers
        return jax.nn.silu(x @ first.weight + first.bias[None]) @ last.weight + last.bias[None]

    ours, automatic = (
        jax.tree.leaves(
            jax.grad(lambda *given, call=call: (call(*given) ** 2).sum(), (0, 1))(network, jnp.asarray(X[:9]))
        )
        for call in (type(network).__call__, plain)
    )
    for one, other in zip(ours, automatic, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_dropout_keeps_the_mean_and_each_draw_is_new():
    noise = Noise(noise_pool(np.random.default_rng(0)), jnp.asarray(17))
    first, second = (np.asarray(noise.dropout(jnp.ones((300, 100)), 0.2)).ravel() for _ in range(2))
    assert ((first == 0).mean(), first.mean()) == pytest.approx((0.2, 1), abs=0.01)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize(("batch", "epochs"), [(10, 6), (2, 3)])
def test_a_long_epoch_counts_as_several_in_the_wait(batch, epochs):
    """Nothing is learned, so the first epoch is the best. A wait of 5 is 5 epochs of 500 steps, or 2 of 2,500."""
    member = Member(Regression(Linear.new(2, 1, np.random.default_rng(0))), np.arange(5000) % 700, np.arange(700, 1000))
    data, schedule = {"x": X, "y": TRUTH.astype(np.float32)}, Schedule(0.0, 0.0, batch, 50, 5, False)
    assert len(train([member], data, schedule, np.random.default_rng(0))[0].losses) == epochs
