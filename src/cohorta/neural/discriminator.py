"""The thesis's network for telling two samples apart. Its logit estimates the log ratio of their densities."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cohorta.arrays import Bools, Floats, Ints, row_blocks
from cohorta.neural.layers import Linear, padded_width
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network
from cohorta.neural.training import Member, Schedule, train

_HIDDEN = (256, 64, 32)
_DROPOUT, _LEAK, _VARIANCE_FLOOR = 0.5, 0.2, 1e-5
_SCHEDULE = Schedule(0.01, weight_decay=0.0, batch_size=256, max_epochs=200, patience=6, average_weights=True)
_NORMALISING_ROWS = 8192


class Discriminator(Network):
    """Each hidden layer is linear, then batch normalisation, dropout and a leaky ReLU."""

    layers: tuple[Linear, ...]
    gains: tuple[Any, ...]
    shifts: tuple[Any, ...]

    @classmethod
    def new(cls, inputs: int, rng: np.random.Generator) -> "Discriminator":
        layers = tuple(Linear.new(a, b, rng) for a, b in pairwise([inputs, *_HIDDEN, 1]))
        gains, shifts = (tuple(np.full((1, size), start, np.float32) for size in _HIDDEN) for start in (1, 0))
        return cls(layers, gains, shifts)

    def loss(self, rows: Any, noise: Noise) -> Float[Array, ""]:
        return self._losses(rows, noise).mean()

    def validation_loss(self, rows: Any, counted: Array) -> Float[Array, ""]:
        return jnp.where(counted, self._losses(rows, None), 0).sum()

    def _losses(self, rows: Any, noise: Noise | None) -> Float[Array, " batch"]:
        hidden, sign = rows
        for layer, gain, shift in zip(self.layers, self.gains, self.shifts, strict=False):
            hidden = layer(hidden)
            hidden = hidden - hidden.mean(axis=0, keepdims=True)
            hidden = hidden * gain * jax.lax.rsqrt((hidden**2).mean(axis=0, keepdims=True) + _VARIANCE_FLOOR) + shift
            hidden = jax.nn.leaky_relu(hidden if noise is None else noise.dropout(hidden, _DROPOUT), _LEAK)
        return jax.nn.softplus(-sign * self.layers[-1](hidden)[:, 0])

    def settled(self, inputs: Floats) -> Callable[[Floats], Floats]:
        """The logit, normalised by these training rows and not by a batch, so that it depends on one row alone."""
        affine = []
        for layer, gain, shift in zip(self.layers, self.gains, self.shifts, strict=False):
            raw = inputs @ layer.weight
            factor = gain / np.sqrt(raw.var(axis=0) + _VARIANCE_FLOOR)
            affine.append((layer.weight * factor, shift - raw.mean(axis=0) * factor))
            inputs = _leaky(raw * factor + affine[-1][1])

        def logits(hidden: Floats) -> Floats:
            for weight, bias in affine:
                hidden = _leaky(hidden @ weight + bias)
            return (hidden @ self.layers[-1].weight + self.layers[-1].bias)[:, 0]

        return logits


def _leaky(values: Floats) -> Floats:
    return np.maximum(values, _LEAK * values)


def fit_discriminator(
    inputs: Floats, first: Bools, training: Ints, stopping: Ints, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Learn to tell the rows that are `first` from the others. Returns the function from inputs to logits."""

    def padded(rows: Floats) -> Floats:
        return np.pad(rows, ((0, 0), (0, padded_width(rows.shape[1]) - rows.shape[1])))

    data = padded(inputs), np.where(first, 1, -1).astype(np.float32)
    (trained,) = train([Member(Discriminator.new(data[0].shape[1], rng), training, stopping)], data, _SCHEDULE, rng)
    logits = trained.network.settled(data[0][rng.permutation(training)[:_NORMALISING_ROWS]])
    return lambda rows: np.concatenate([logits(padded(rows[block])) for block in row_blocks(len(rows), _HIDDEN[0])])
