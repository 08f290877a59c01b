"""Layers. Their starting weights come from NumPy, so building a network compiles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cohorta import store
from cohorta.neural.noise import Noise

ACTIVATIONS = {"silu": jax.nn.silu, "relu": jax.nn.relu}


def padded_width(width: int) -> int:
    """Tables of similar width share one compiled program."""
    return max(1, -(-width // 16)) * 16


@jax.custom_vjp
def _product(x: Array, weight: Array) -> Array:
    return x @ weight


def _product_backward(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    """The usual gradient. XLA's quick CPU kernel takes no transposed left side, so the barrier makes it a copy."""
    x, weight = saved
    return slope @ weight.T, jax.lax.optimization_barrier(x.T) @ slope


_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _product_backward)


@store.register
class Frozen(eqx.Module):
    """Numbers that training leaves alone. Unlike Python floats, new values need no new compilation."""

    value: Float[Array, "..."]

    @classmethod
    def of(cls, value: Any) -> "Frozen":
        return cls(jnp.asarray(np.asarray(value, np.float32)))


@store.register
class Linear(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    @classmethod
    def new(cls, inputs: int, outputs: int, rng: np.random.Generator, padded: int = 0, size: float = 1.0) -> "Linear":
        """Uniform weights within size / sqrt(inputs), and zero weights for padding up to `padded` inputs."""
        weight = np.zeros((max(inputs, padded), outputs), np.float32)
        weight[:inputs] = rng.uniform(-size, size, (inputs, outputs)) / max(inputs, 1) ** 0.5
        return cls(jnp.asarray(weight), jnp.asarray(np.zeros(outputs, np.float32)))

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        return _product(x, self.weight) + self.bias[None]


@store.register
class Mlp(eqx.Module):
    """Hidden layers with dropout, then a linear output. `skip` adds a linear path around them."""

    layers: tuple[Linear, ...]
    skip: Linear | None
    activation: str = eqx.field(static=True)
    dropout: float = eqx.field(static=True)

    def __call__(self, x: Float[Array, "batch inputs"], noise: Noise | None = None) -> Float[Array, "batch outputs"]:
        """Without `noise` there is no dropout."""
        hidden = x
        for layer in self.layers[:-1]:
            hidden = ACTIVATIONS[self.activation](layer(hidden))
            hidden = hidden if noise is None else noise.dropout(hidden, self.dropout)
        output = self.layers[-1](hidden)
        return output if self.skip is None else output + self.skip(x)


@dataclass(frozen=True)
class Architecture:
    """The choices that an `Mlp` makes apart from its inputs and outputs."""

    hidden: Sequence[int]
    activation: str
    dropout: float
    skip: bool

    def build(self, inputs: int, outputs: int, rng: np.random.Generator, padded: int = 0, start: float = 1.0) -> Mlp:
        """`start` scales the weights that lead straight to the outputs."""
        layers = tuple(
            Linear.new(a, b, rng, 0 if depth else padded, start if depth == len(self.hidden) else 1.0)
            for depth, (a, b) in enumerate(pairwise([inputs, *self.hidden, outputs]))
        )
        skip = Linear.new(inputs, outputs, rng, padded, start) if self.skip else None
        return Mlp(layers, skip, self.activation, float(self.dropout))
