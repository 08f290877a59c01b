"""The compiled part of training: a run of AdamW steps, then the validation loss.

Row counts, step counts and optimiser settings are passed as data, so tables of similar size share the program.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from cohorta.neural.flat import Layout
from cohorta.neural.noise import Noise

VALIDATION_BATCH = 256
_MAX_GRADIENT_NORM = 5.0

ADAM = optax.chain(optax.clip_by_global_norm(_MAX_GRADIENT_NORM), optax.scale_by_adam())


class Network(eqx.Module):
    """What the loop trains. `rows` is a batch of the data given to `train`, in the same structure."""

    @abstractmethod
    def loss(self, rows: Any, noise: Noise) -> Float[Array, ""]:
        """The mean over a batch, which is always full."""

    @abstractmethod
    def validation_loss(self, rows: Any, counted: Array) -> Float[Array, ""]:
        """The sum over the `counted` rows; the others are padding."""


class Privacy(NamedTuple):
    """Each row's gradient is clipped to norm 1, and noise of `multiplier` is added to their sum."""

    key: Any
    multiplier: Any
    expected_batch: Any


class State(NamedTuple):
    weights: Any
    average: Any
    optimiser: Any
    steps: Any


class Setup(NamedTuple):
    data: Any
    fixed: Any
    pool: Array
    learning_rate: Any
    decay: Any
    memory: Any
    validation_rows: Any
    validation_count: Any
    privacy: Privacy | None


@partial(jax.jit, static_argnums=0)
def take_steps(layout: Layout, state: State, setup: Setup, plan: Array, counts: Array) -> tuple[State, Array]:
    """`plan` has a row for each step: where its noise starts, then its batch."""

    zero = jnp.zeros((), jnp.float32)

    def take(rows: Array) -> Any:
        return jax.tree.map(lambda array: array.at[rows].get(mode="promise_in_bounds"), setup.data)

    def loss(weights: Array, step: Array) -> Array:
        return layout.rebuild(weights, setup.fixed).loss(take(step[1:]), Noise(setup.pool, step[0]))

    def step(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        (weights, average, optimiser, steps), total = carry
        if setup.privacy is None:
            value, gradient = jax.value_and_grad(loss)(weights, plan[index])
        else:
            value, gradient = zero, _private_gradient(loss, weights, plan[index], steps, setup.privacy)
        update, optimiser = ADAM.update(gradient, optimiser)
        weights -= setup.learning_rate * (update + setup.decay * weights)
        memory = jnp.minimum(setup.memory, (steps + 1) / (steps + 6))  # Forget the starting weights quickly.
        return State(weights, memory * average + (1 - memory) * weights, optimiser, steps + 1), total + value

    state, training = jax.lax.fori_loop(0, counts[0], step, (state, zero))
    network = layout.rebuild(state.average, setup.fixed)

    def validate(index: Array, total: Array) -> Array:
        counted = index * VALIDATION_BATCH + jnp.arange(VALIDATION_BATCH, dtype=index.dtype) < setup.validation_count
        return total + network.validation_loss(take(setup.validation_rows[index]), counted)

    return state, jnp.stack([training, jax.lax.fori_loop(0, counts[1], validate, zero)])


def _private_gradient(
    loss: Callable[[Array, Array], Array], weights: Array, step: Array, count: Array, privacy: Privacy
) -> Array:
    """A row of -1 in `step` is padding. `count` is the number of steps so far, which gives each its own noise."""

    def clipped(row: Array) -> Array:
        gradient = jnp.nan_to_num(
            jax.grad(loss)(weights, jnp.stack([step[0], jnp.maximum(row, 0)])), posinf=0, neginf=0
        )
        return gradient * (row >= 0) / jnp.maximum(jnp.linalg.norm(gradient), 1)

    # Sixty-four rows at a time keeps their gradients in the processor's cache.
    total = jax.lax.map(lambda rows: jax.vmap(clipped)(rows).sum(axis=0), step[1:].reshape(-1, 64)).sum(axis=0)
    noise = jax.random.normal(jax.random.fold_in(privacy.key, count.astype(jnp.int32)), total.shape, total.dtype)
    return (total + privacy.multiplier * noise) / privacy.expected_batch
