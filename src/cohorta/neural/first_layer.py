"""A trained network in two parts: the weighted sums that it first takes of its inputs, and all the rest."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from cohorta.arrays import Floats
from cohorta.neural.layers import Mlp


class _Summed(eqx.Module):
    """Stands for a linear layer whose sums are among its inputs, from position `start`."""

    bias: Floats
    start: int = eqx.field(static=True)

    def __call__(self, sums: Array) -> Array:
        return sums[:, self.start : self.start + len(self.bias)] + self.bias[None]


def split_off_sums(network: Any) -> tuple[Floats, Any]:
    """`weights` and `rest`, where `rest(x @ weights)` is `network(x)`. Only the first `Mlp` may read x."""

    def entries(network: Any) -> list[Any]:
        parts = jax.tree.leaves(network, lambda part: isinstance(part, Mlp))
        first = next(part for part in parts if isinstance(part, Mlp))
        return [first.layers[0], *([] if first.skip is None else [first.skip])]

    layers = entries(network)
    summed = [_Summed(layer.bias, index * len(layers[0].bias)) for index, layer in enumerate(layers)]
    return np.hstack([layer.weight for layer in layers], dtype=float), eqx.tree_at(entries, network, summed)
