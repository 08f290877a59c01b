"""The published generator's network: a VAE whose columns are independent given z."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from cohorta import store
from cohorta.likelihood.columns import ColumnHeads, split_missing
from cohorta.neural.layers import Mlp
from cohorta.neural.noise import Noise
from cohorta.neural.steps import Network
from cohorta.neural.vae import Encoder, Latent

Inputs = Float[Array, "batch inputs"]


@store.register
class PlainVae(Network):
    """Its rows are inputs, with NaN where a cell is missing."""

    encoder: Encoder
    decoder: Mlp
    heads: ColumnHeads

    def encode(self, rows: Inputs) -> tuple[Latent, Latent]:
        return self.encoder(split_missing(rows)[1])

    def loss(self, rows: Inputs, noise: Noise) -> Float[Array, ""]:
        return self._total(rows, jnp.ones(len(rows), bool), noise, noise) / len(rows)

    def validation_loss(self, rows: Inputs, counted: Array) -> Float[Array, ""]:
        return self._total(rows, counted, Noise.fixed(), None)

    def _total(self, rows: Inputs, counted: Array, latent_noise: Noise, dropout: Noise | None) -> Float[Array, ""]:
        observed, inputs = split_missing(rows)
        z, kl = self.encoder.draw(inputs, latent_noise)
        return kl @ counted - self.heads.log_likelihood(self.decoder(z, dropout), inputs, observed & counted[:, None])
