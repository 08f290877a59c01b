"""DP-SGD on the one training loop: Poisson batches, a clipped gradient for each row, and Gaussian noise."""

import secrets
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network, Privacy
from cohorta.neural.training import Member, Run, Schedule


class Together(Network):
    """Several networks with one summed loss, so that one clipped gradient a row pays for all. Data is a tuple."""

    networks: tuple[Any, ...]

    def loss(self, rows: tuple[Any, ...], noise: Noise) -> Float[Array, ""]:
        return jnp.stack([network.loss(own, noise) for network, own in zip(self.networks, rows, strict=True)]).sum()

    def validation_loss(self, rows: tuple[Any, ...], counted: Array) -> Float[Array, ""]:
        parts = zip(self.networks, rows, strict=True)
        return jnp.stack([network.validation_loss(own, counted) for network, own in parts]).sum()


def train_privately(
    network: Any, data: Any, schedule: Schedule, rate: float, steps: int, noise_multiplier: float
) -> Any:
    """Take exactly `steps` steps, each row joining each with chance `rate`. No loss is read or returned.

    `schedule.batch_size` is the public size by which the noisy sum is divided. All chance comes from the system.
    """
    rng, rows = np.random.default_rng(secrets.randbits(128)), len(jax.tree.leaves(data)[0])
    sizes = rng.binomial(rows, rate, steps)
    batches = np.full((steps, max(1, -(-sizes.max() // 64)) * 64), -1)
    for batch, size in zip(batches, sizes, strict=True):
        batch[:size] = rng.choice(rows, size, replace=False)
    key = jax.random.wrap_key_data(jnp.asarray(np.frombuffer(secrets.token_bytes(8), np.uint32)), impl="threefry2x32")
    privacy = Privacy(key, np.float32(noise_multiplier), np.float32(schedule.batch_size))
    run = Run(Member(network, np.arange(1), np.arange(0)), Run.on_device(data, rng), schedule, rng, privacy)
    for batch in np.array_split(batches, -(-steps // 16)):
        run.advance(batch, validate=False)
    return run.network(run.state.average)
