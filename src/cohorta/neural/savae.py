"""SAVAE's network: covariates to a latent code, and the code to the covariates, a cause and a time."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cohorta import store
from cohorta.arrays import Floats
from cohorta.likelihood.censored import Mixture, Observation, log_likelihood
from cohorta.likelihood.columns import ColumnHeads, split_missing
from cohorta.likelihood.distributions import TimeDistribution
from cohorta.neural.layers import Architecture, Frozen, Mlp
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network
from cohorta.neural.vae import Encoder, Latent

Families = tuple[type[TimeDistribution], ...]

# Bounds the ratio of a component's shape to the cohort's by exp(3), so no component collapses to a spike.
_MAX_LOG_SHAPE = 3.0
# Reconstructing a wide table takes most of a step, so that term's mean is taken over a part of the shuffled batch.
_MANY_INPUTS, _RECONSTRUCTED_ROWS = 512, 32


class SavaeRows(NamedTuple):
    inputs: Any  # NaN where a cell is missing.
    seen: Observation


@store.register
class TimeDecoder(eqx.Module):
    """From z to a mixture: p(cause | z) times p(component | cause, z), and each component's parameters.

    The networks' outputs, joined, hold for each cause and then each family a block of (1 + parameters,
    components): a logit first, then the parameters. The causes' logits come last. `start` is added to them all.
    """

    networks: tuple[Mlp, ...]
    start: Float[Array, " outputs"]
    spread: Frozen  # Of log event times; it makes the outputs' sizes independent of the time scale's origin.
    causes: int = eqx.field(static=True)
    families: Families = eqx.field(static=True)
    components: int = eqx.field(static=True)

    @classmethod
    def new(
        cls,
        seen: Observation,
        families: Families,
        components: int,
        latent: int,
        architecture: Architecture,
        shared: bool,
        rng: np.random.Generator,
    ) -> "TimeDecoder":
        """Start near the cohort's own distribution. If not `shared`, each cause and the classifier get a network."""
        start, spread, causes = _starting_outputs(seen, families, components)
        per_cause = len(start) // causes - 1
        sizes = [len(start)] if shared or causes == 1 else [per_cause] * causes + [causes]
        networks = tuple(architecture.build(latent, size, rng) for size in sizes)
        return cls(networks, jnp.asarray(start.astype(np.float32)), Frozen.of(spread), causes, families, components)

    def __call__(self, z: Latent, noise: Noise | None = None) -> Mixture:
        """A mixture for each row, stacked on a first axis."""
        outputs = jnp.concatenate([network(z, noise) for network in self.networks], axis=1)
        return jax.vmap(self._mixture)(outputs + self.start[None])

    def _mixture(self, outputs: Float[Array, " outputs"]) -> Mixture:
        blocks = iter(jnp.unstack(outputs[: -self.causes].reshape(self.causes, -1, self.components), axis=1))
        logits, parts = [], []
        for family in self.families:
            logits.append(next(blocks))
            fields = {name: next(blocks) for name in family.parameters()}
            fields["log_scale"] *= self.spread.value
            if "log_shape" in fields:
                bounded = _MAX_LOG_SHAPE * jnp.tanh(fields["log_shape"] / _MAX_LOG_SHAPE)
                fields["log_shape"] = bounded - jnp.log(self.spread.value)
            parts.append(family(**fields))
        log_weight = jax.nn.log_softmax(jnp.concatenate(logits, axis=1), axis=1)
        if self.causes > 1:
            log_weight += jax.nn.log_softmax(outputs[-self.causes :])[:, None]
        return Mixture(log_weight, tuple(parts))


def _starting_outputs(seen: Observation, families: Families, components: int) -> tuple[Floats, float, int]:
    """Components at quantiles of the event times, the last one at the end of follow-up for those still waiting."""
    event, end = seen.event, seen.upper
    counts = np.bincount(event)[1:]
    log_times = np.log(end[event > 0])
    spread = float(np.clip(log_times.std(), 0.05, 1.0)) if len(log_times) > 4 else 1.0
    total = len(families) * components
    scales = np.quantile(log_times, (np.arange(total) + 0.5) / total)
    scales[-1] = np.log(end.max())
    logits = np.zeros(total)
    logits[-1] = np.log1p(total * (len(event) / counts.sum() - 1))
    cause = []
    for index, family in enumerate(families):
        own = slice(index, None, len(families))
        starts = {"log_scale": scales[own] / spread, "log_shape": np.full(components, 0.2)}
        cause += [logits[own], *(starts.get(name, np.zeros(components)) for name in family.parameters())]
    return np.concatenate([*cause * len(counts), np.log(counts / counts.sum())]), spread, len(counts)


@store.register
class SavaeNetwork(Network):
    """The loss is the negative ELBO, with weights on its KL and reconstruction terms; both 1 give the plain one."""

    encoder: Encoder
    covariate_decoder: Mlp
    heads: ColumnHeads
    time_decoder: TimeDecoder
    kl_weight: Frozen
    reconstruction_weight: Frozen

    def loss(self, rows: SavaeRows, noise: Noise) -> Float[Array, ""]:
        observed, inputs = split_missing(rows.inputs)
        z, kl = self.encoder.draw(inputs, noise)
        some = min(len(z), _RECONSTRUCTED_ROWS) if inputs.shape[1] > _MANY_INPUTS else len(z)
        covariates = self.heads.log_likelihood(self.covariate_decoder(z[:some], noise), inputs[:some], observed[:some])
        time = jax.vmap(log_likelihood)(self.time_decoder(z, noise), rows.seen)
        return jnp.mean(self.kl_weight.value * kl - time) - self.reconstruction_weight.value * covariates / some

    def validation_loss(self, rows: SavaeRows, counted: Array) -> Float[Array, ""]:
        """Only the time likelihood, since that is what the model is for."""
        return -jnp.where(counted, jax.vmap(log_likelihood)(self(split_missing(rows.inputs)[1]), rows.seen), 0).sum()

    def __call__(self, inputs: Float[Array, "batch inputs"]) -> Mixture:
        """Each row's mixture at its latent mean, so a prediction involves no random draw."""
        return self.time_decoder(self.encoder(inputs)[0])
