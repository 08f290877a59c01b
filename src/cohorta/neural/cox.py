"""DeepSurv's network: a log relative hazard for each cause, trained on Cox's partial likelihood within a batch."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from cohorta import store
from cohorta.neural.layers import Mlp
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network

# A log hazard is held within this bound, so that its exponential is safe in float32.
_MAX_LOG_HAZARD = 20


class RankedRows(NamedTuple):
    """`time` and `entry` are ranks on one scale, with entry -1 for the start."""

    inputs: Any
    time: Any
    event: Any
    entry: Any


@store.register
class CoxNetwork(Network):
    network: Mlp

    def __call__(
        self, inputs: Float[Array, "batch inputs"], noise: Noise | None = None
    ) -> Float[Array, "batch causes"]:
        return _MAX_LOG_HAZARD * jnp.tanh(self.network(inputs, noise) / _MAX_LOG_HAZARD)

    def loss(self, rows: RankedRows, noise: Noise) -> Float[Array, ""]:
        return _breslow_loss(self(rows.inputs, noise), rows, jnp.ones(len(rows.time), bool)) / len(rows.time)

    def validation_loss(self, rows: RankedRows, counted: Array) -> Float[Array, ""]:
        return _breslow_loss(self(rows.inputs), rows, counted)


def _breslow_loss(log_hazard: Array, rows: RankedRows, counted: Array) -> Array:
    at_risk = (rows.time[None] >= rows.time[:, None]) & (rows.entry[None] < rows.time[:, None]) & counted[None]
    totals = at_risk.astype(log_hazard.dtype) @ jnp.exp(log_hazard)
    failed = (rows.event[:, None] == jnp.arange(1, log_hazard.shape[1] + 1)[None]) & counted[:, None]
    return jnp.where(failed, jnp.log(jnp.where(failed, totals, 1)) - log_hazard, 0).sum()
