"""A pull toward other weights, as in FedProx (Li et al. 2020)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cohorta.neural.flat import split_trained
from cohorta.neural.layers import Frozen
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network


class Anchored(Network):
    """A network's loss, plus `strength` / 2 times the squared distance of its weights from where they began."""

    network: Any
    anchor: tuple[Frozen, ...]
    strength: Frozen

    @classmethod
    def at(cls, network: Any, strength: float) -> "Anchored":
        return cls(network, tuple(map(Frozen.of, jax.tree.leaves(split_trained(network)[0]))), Frozen.of(strength))

    def loss(self, rows: Any, noise: Noise) -> Float[Array, ""]:
        pairs = zip(jax.tree.leaves(split_trained(self.network)[0]), self.anchor, strict=True)
        distance = jnp.stack([jnp.sum((weights - anchor.value) ** 2) for weights, anchor in pairs]).sum()
        return self.network.loss(rows, noise) + self.strength.value / 2 * distance

    def validation_loss(self, rows: Any, counted: Array) -> Float[Array, ""]:
        return self.network.validation_loss(rows, counted)
