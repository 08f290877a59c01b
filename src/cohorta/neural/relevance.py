"""Learned scales with a price on each, which switch off what a table's rows do not support."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cohorta import store
from cohorta.neural.layers import Frozen

# The cost of scaling every pair grows with the square of the columns.
_MAX_PAIRED_COLUMNS = 128
# Scales are exponentials of these multiples, so that they move faster than the weights beneath them.
_PAIR_SPEED, _FEATURE_SPEED = 5.0, 4.0
# In nats for the whole table, per unit of scale.
_PAIR_PRICE, _FEATURE_PRICE = 6.0, 25.0


@store.register
class Relevance(eqx.Module):
    """How much each column hears of each earlier one, and how much each feature counts as an input and an output."""

    raw_pairs: Float[Array, "columns columns"] | None
    raw_features: Float[Array, "2 columns features"]
    prices: Frozen

    @classmethod
    def new(cls, columns: int, features: int, rows: float) -> "Relevance":
        pairs = jnp.asarray(np.zeros((columns, columns), np.float32)) if columns <= _MAX_PAIRED_COLUMNS else None
        prices = np.array([_PAIR_PRICE, _FEATURE_PRICE]) / rows
        return cls(pairs, jnp.asarray(np.zeros((2, columns, features), np.float32)), Frozen.of(prices))

    def pairs(self) -> Float[Array, "later earlier"] | None:
        if self.raw_pairs is None:
            return None
        return jnp.tril(jnp.exp(_PAIR_SPEED * self.raw_pairs) / 2, k=-1)

    def features(self) -> Float[Array, "2 columns features"]:
        return jnp.exp(_FEATURE_SPEED * self.raw_features)

    def penalty(self) -> Float[Array, ""]:
        """For one row."""
        pairs, (pair_price, feature_price) = self.pairs(), self.prices.value
        return feature_price * self.features().sum() + (0 if pairs is None else pair_price * pairs.sum())
