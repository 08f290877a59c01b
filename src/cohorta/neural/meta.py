"""Model-agnostic meta-learning, as a loss that the one training loop can minimise."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cohorta.neural.flat import split_trained
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network


class MetaNetwork(Network):
    """The loss of `network` on half of each task's batch, after plain gradient steps on the other half.

    A row of data holds one row of every task. Gradients pass through the inner steps, to second order.
    """

    network: Any
    inner_steps: int = eqx.field(static=True)
    inner_rate: float = eqx.field(static=True)

    def loss(self, rows: Array, noise: Noise) -> Float[Array, ""]:
        start, rebuild = split_trained(self.network)

        def task_loss(task: Array) -> Array:
            support, query = task[: len(task) // 2], task[len(task) // 2 :]

            def step(weights: Any, _: None) -> tuple[Any, None]:
                slope = jax.grad(lambda own: rebuild(own).loss(support, noise.copy()))(weights)
                return jax.tree.map(lambda weight, part: weight - self.inner_rate * part, weights, slope), None

            return rebuild(jax.lax.scan(step, start, length=self.inner_steps)[0]).loss(query, noise.copy())

        return jnp.mean(jax.vmap(task_loss, 1)(rows))

    def validation_loss(self, rows: Array, counted: Array) -> Float[Array, ""]:
        return self.loss(rows, Noise.fixed()) * counted.sum()
