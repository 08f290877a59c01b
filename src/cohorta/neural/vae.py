"""The Gaussian latent space shared by every variational autoencoder here."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from cohorta import store
from cohorta.neural.layers import Mlp
from cohorta.neural.noise import Noise

Latent = Float[Array, "batch latent"]


@store.register
class Encoder(eqx.Module):
    """q(z | x) = N(mean, diag(variance)). Both outputs pass through 10 tanh(. / 10), which keeps them finite."""

    network: Mlp

    def __call__(self, x: Float[Array, "batch inputs"], noise: Noise | None = None) -> tuple[Latent, Latent]:
        """The mean and the log variance."""
        mean, log_variance = jnp.split(10 * jnp.tanh(self.network(x, noise) / 10), 2, axis=1)
        return mean, log_variance

    def draw(self, x: Float[Array, "batch inputs"], noise: Noise) -> tuple[Latent, Float[Array, " batch"]]:
        """One reparameterised z a row, and each row's KL divergence from N(0, I)."""
        mean, log_variance = self(x, noise)
        spread = jnp.exp(log_variance / 2)
        kl = 0.5 * jnp.sum(mean**2 + spread**2 - log_variance - 1, axis=1)
        return mean + spread * noise.normal(mean.shape), kl
