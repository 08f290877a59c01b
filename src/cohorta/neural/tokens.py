"""The default generator's network: a VAE that decodes each column's token from z and the columns before it.

Each column is decoded from a sum of the earlier columns' embeddings, weighted by their relevance to it.
"""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cohorta import store
from cohorta.arrays import Floats
from cohorta.neural.layers import Architecture, Frozen, Linear
from cohorta.neural.noise import Noise
from cohorta.neural.relevance import Relevance
from cohorta.neural.steps import Network
from cohorta.neural.vae import Encoder, Latent

Tokens = Int[Array, "batch columns"]

# Stands for the log of 0, where an infinity would give NaN gradients.
NEVER = -1e4
_GROUP = 16


@store.register
class Columns(eqx.Module):
    """Each column's own weights, stacked on a first axis."""

    basis: Frozen  # (columns, tokens + 1, features). The last row is zeros, for an unknown token.
    offset: Frozen  # (columns, tokens): log shares.
    embed: Array
    shift: Array
    read: Array
    bias: Array


@store.register
class TokenNetwork(Network):
    encoder: Encoder
    from_latent: Linear
    mix: Linear
    columns: Columns
    dropout: float = eqx.field(static=True)
    relevance: Relevance | None = None

    @classmethod
    def new(
        cls, basis: Floats, offset: Floats, latent: int, hidden: int, dropout: float, rng: np.random.Generator
    ) -> "TokenNetwork":
        """It starts by drawing each column alone, from its shares."""
        count, _, features = basis.shape
        weights = (
            rng.normal(0, (2 * count) ** -0.5, (count, features, hidden)),
            rng.normal(0, 0.3, (count, hidden)),
            np.zeros((count, 2 * hidden, features)),
            np.zeros(offset.size),
        )
        embed, shift, read, bias = (jnp.asarray(part.astype(np.float32)) for part in weights)
        columns = Columns(Frozen.of(basis), Frozen.of(offset), embed, shift, read, bias.reshape(offset.shape))
        encoder = Encoder(
            Architecture([hidden], "silu", 0.0, False).build(count * features, 2 * latent, rng, start=0.1)
        )
        return cls(
            encoder, Linear.new(latent, hidden, rng, size=0.1), Linear.new(hidden, hidden, rng), columns, dropout
        )

    def encode(self, tokens: Tokens) -> tuple[Latent, Latent]:
        return self.encoder(_side_by_side(self._features(tokens)))

    def loss(self, rows: Tokens, noise: Noise) -> Float[Array, ""]:
        features = self._features(rows)
        z, kl = self.encoder.draw(_side_by_side(features), noise)
        loss = jnp.mean(kl - self._log_likelihood(rows, features, z, noise))
        if self.relevance is None:
            return loss
        # With this term the biases learn to keep the smoothed shares, and not the rows' chance departures from them.
        seen = self._chosen(rows).mean(axis=1)
        excess = seen - seen.sum(axis=1, keepdims=True) * jnp.exp(self.columns.offset.value)
        return loss + jnp.sum(excess * self.columns.bias) + self.relevance.penalty()

    def validation_loss(self, rows: Tokens, counted: Array) -> Float[Array, ""]:
        features = self._features(rows)
        z, kl = self.encoder.draw(_side_by_side(features), Noise.fixed())
        return jnp.where(counted, kl - self._log_likelihood(rows, features, z, None), 0).sum()

    def draw(
        self, z: Latent, uniform: Float[Array, "batch columns"], allowed: Array
    ) -> tuple[Tokens, Float[Array, " batch"]]:
        """Tokens among those `allowed` (columns, tokens), and the log chance that they would have been so anyway."""
        (columns, pairs), start, count = self._scaled(), self.from_latent(z), len(allowed)

        def step(earlier: Array, column: Any) -> tuple[Array, tuple[Array, Array]]:
            """`earlier` is the sum of the embeddings so far or, where pairs are scaled, each of them."""
            own, chance, permitted, index = column
            total = start + (earlier if pairs is None else jnp.tensordot(pairs[index], earlier, 1))
            weights = jnp.where(permitted[None], jax.nn.softmax(self._logits(own, total, None)), 0)
            cumulative = jnp.cumsum(weights, axis=1)
            token = jnp.argmax(cumulative > chance[:, None] * cumulative[:, -1:], axis=1)
            embedded = own.basis.value[token] @ own.embed
            earlier = earlier + embedded if pairs is None else earlier.at[index].set(embedded)
            return earlier, (token, jnp.log(cumulative[:, -1]))

        nothing = jnp.zeros(start.shape if pairs is None else (count, *start.shape), start.dtype)
        tokens, chances = jax.lax.scan(step, nothing, (columns, uniform.T, allowed, jnp.arange(count)))[1]
        return tokens.T, chances.sum(axis=0)

    def _scaled(self) -> tuple[Columns, Array | None]:
        """The columns' weights times their features' relevance, and the relevance of the pairs."""
        if self.relevance is None:
            return self.columns, None
        inputs, outputs = self.relevance.features()
        embed, read = self.columns.embed * inputs[:, :, None], self.columns.read * (outputs[:, None] / 2)
        return replace(self.columns, embed=embed, read=read), self.relevance.pairs()

    def _chosen(self, tokens: Tokens) -> Float[Array, "columns batch tokens"]:
        return jax.nn.one_hot(tokens.T, self.columns.bias.shape[1], dtype=self.columns.bias.dtype)

    def _features(self, tokens: Tokens) -> Float[Array, "columns batch features"]:
        return jax.vmap(lambda basis, own: basis[own], (0, 1))(self.columns.basis.value, tokens)

    def _logits(self, own: Columns, total: Array, keep: Array | None) -> Array:
        """One column's logits. The path around the hidden layers carries the linear effects."""
        hidden = jax.nn.silu(total + own.shift[None])
        hidden = hidden + jax.nn.silu(hidden @ self.mix.weight + self.mix.bias[None])
        outputs = jnp.concatenate([total, hidden], axis=1)
        outputs = outputs if keep is None else outputs * keep
        return outputs @ own.read @ own.basis.value[:-1].T + (own.bias + own.offset.value)[None]

    def _log_likelihood(
        self, tokens: Tokens, features: Array, z: Latent, noise: Noise | None
    ) -> Float[Array, " batch"]:
        (columns, pairs), start, count = self._scaled(), self.from_latent(z), len(features)
        keep = None if noise is None else noise.dropout(jnp.ones((len(z), 2 * start.shape[1]), z.dtype), self.dropout)

        def score(before: Array, group: Any) -> tuple[Array, Array]:
            """`before` is what the group's first column is decoded from, and the result begins with the next's."""
            own, own_features, own_tokens = group
            embedded = own_features @ own.embed
            heard = np.tri(len(embedded), k=-1, dtype=embedded.dtype) if pairs is None else pairs
            logits = jax.vmap(self._logits, (0, 0, None))(own, jnp.tensordot(heard, embedded, 1) + before[None], keep)
            chosen = self._chosen(own_tokens.T)
            return before + embedded.sum(axis=0), jnp.sum(chosen * jax.nn.log_softmax(logits), axis=(0, 2))

        if pairs is not None or count <= 4 * _GROUP:
            return score(start, (columns, features, tokens.T))[1]
        # A wide table goes in groups that stay in the processor's cache, even though the gradient repeats their work.
        groups = jax.tree.map(_grouped, (columns, features))
        return jax.lax.scan(jax.checkpoint(score), start, (*groups, _grouped(tokens.T, -1)))[1].sum(axis=0)


def _grouped(by_column: Array, filler: int = 0) -> Array:
    padding = [(0, -len(by_column) % _GROUP)] + [(0, 0)] * (by_column.ndim - 1)
    return jnp.pad(by_column, padding, constant_values=filler).reshape(-1, _GROUP, *by_column.shape[1:])


def _side_by_side(features: Array) -> Array:
    return features.swapaxes(0, 1).reshape(features.shape[1], -1)
